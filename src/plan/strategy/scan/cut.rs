//! Cuts a scan. After a cut along its lines, one piece carries a state for each over to the next.

use crate::kernel::{Holds, Role};
use crate::plan::ir::{Cut, Job, Operand, Scanning, Side};
use crate::plan::tile::{Stages, Tile};

/// Each level of cuts along a line keeps a buffer of carries, so they get only this share of the usual size.
const CARRY_SHARE: u64 = 4;

pub fn cut_scan(tile: &Tile, scanning: Scanning, cut: Cut) -> Stages {
    let (job, mut stages) = (tile.job, Stages::new(tile.scratch));
    let lines = job.collapsed([scanning.axis]);
    let bytes = lines.results().saturating_mul(job.operator.state_bytes());
    let fits = lines.results() == 1 || bytes <= tile.scratch.room().min(tile.scratch.usual_bytes() / CARRY_SHARE);
    if cut.axis != scanning.axis {
        stages.pieces(cut.apply(job));
    } else if !fits {
        stages.pieces(Cut::middle(job, lines.axes_by_span(job.y())[0], Side::Results).apply(job));
    } else {
        let carry = line_states(job, scanning, stages.buffer(bytes), Role::CarryOut);
        let [low, high] = cut.apply(job);
        let [first, second] = if scanning.reverse { [high, low] } else { [low, high] };
        let carried = Operand { role: Role::CarryIn, writes: false, ..carry.clone() };
        stages.pieces([first.without(Role::CarryOut).with(carry), second.without(Role::CarryIn).with(carried)]);
    }
    stages
}

/// An output with a state for each line of a tile, in a scratch buffer.
pub fn line_states(job: &Job, scanning: Scanning, slot: u32, role: Role) -> Operand {
    let mut like = job.y().unbroadcast();
    like.strides[scanning.axis] = 0;
    Operand { role, holds: Holds::States(job.operator.state_bytes()), ..like.in_scratch(&job.axes, slot) }
}
