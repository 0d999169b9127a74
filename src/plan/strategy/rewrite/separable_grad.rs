//! The gradient of an average that has many more windows than inputs along some axes, and many fewer along others.
//!
//! In one pass, each input would sum a long row of windows for itself. In two, each row is summed once.

use super::passes::Passes;
use crate::kernel::{Holds, Share};
use crate::plan::ir::{Axis, AxisKind, Operand, Pattern, Side, len};
use crate::plan::tile::{Offer, Tile};

/// The first pass takes the axes that have this many times more windows than inputs.
const GROWTH: u64 = 4;

/// Two passes must visit this many times fewer elements than one.
const SAVING: u64 = 4;

pub fn offer(tile: &Tile) -> Option<Offer> {
    let job = tile.job;
    let Pattern::PoolGrad(gradient) = job.pattern else { return None };
    let grows = |axis: &Axis| len(&axis.taps) / GROWTH >= len(&axis.results);
    let averages = matches!(gradient.share, Share::ByConstant | Share::ByCount);
    // The second pass has another input type, so its states could not be merged with those of other tiles.
    let is_final = matches!(job.y().holds, Holds::Elements(_));
    if tile.is_small() || !(averages && is_final && job.axes.iter().any(grows)) {
        return None;
    }

    let (mut first, mut second, sum) = (job.clone(), job.clone(), job.operator.accumulator()?);
    for (index, axis) in job.axes.iter().enumerate().filter(|(_, axis)| axis.has_windows()) {
        let (pass, side) = if grows(axis) { (&mut second, Side::Results) } else { (&mut first, Side::Taps) };
        pass.axes[index] = Axis::kept(axis.range(side).clone());
    }
    let sums = Operand { holds: Holds::Elements(sum.size()), ..job.y().unbroadcast() };
    let between = sums.in_scratch(&first.axes, tile.scratch.next_slot());
    first.operator.outputs = vec![sum];
    first.operands = vec![job.x().clone(), between.clone()];
    second.operator.input = sum;
    second.operands[0] = between.as_input();

    // The job's divisor counts once. Where each pass also divides by the taps along its own axes, the first borrows those
    // of the second, as a power of two, so that its sums are no larger than the results.
    let taps = |axis: &Axis| match axis.kind {
        AxisKind::Readers(window) if gradient.share == Share::ByCount => window.longest().next_power_of_two() as f64,
        _ => 1.0,
    };
    let borrowed: f64 = second.axes.iter().map(taps).product();
    first.constants.divisor *= borrowed;
    second.constants.divisor = borrowed.recip();

    let passes = Passes([first, second]);
    (passes.visits() <= job.visits() / SAVING).then(|| passes.offer(tile))?
}
