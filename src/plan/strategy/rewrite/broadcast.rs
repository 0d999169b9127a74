//! Results that a broadcast input makes equal are folded once, into scratch, and copied from there.
//!
//! It wins whenever it applies: the work follows the distinct elements, and not their repeats.

use super::passes;
use crate::kernel::Holds;
use crate::op::WindowRule;
use crate::plan::ir::{Axis, AxisKind, Cut, len};
use crate::plan::tile::{Offer, Stages, Tile};

pub fn offer(tile: &Tile) -> Option<Offer> {
    let job = tile.job;
    let of_elements = job.operands.iter().all(|operand| matches!(operand.holds, Holds::Elements(_)));
    let is_alone = job.first_stage.is_none() && job.companion.is_none();
    if !job.is_fold() || !is_alone || !of_elements || tile.is_small() || job.visits() == 0 {
        return None;
    }
    let operator = job.operator.describe();
    let repeats = |&axis: &usize| job.is_broadcast_along(axis) && are_alike(&job.axes[axis], operator.idempotent);
    let axes = Vec::from_iter((0..job.axes.len()).filter(repeats));
    if axes.is_empty() || operator.copies {
        return None;
    }

    let mut once = job.collapsed(axes.iter().copied());
    let (mut stages, mut copies) = (Stages::new(tile.scratch), Vec::new());
    for (place, output) in job.operands.iter().enumerate().filter(|(_, operand)| operand.writes) {
        let mut repeated = output.clone();
        axes.iter().for_each(|&axis| repeated.strides[axis] = 0);
        once.operands[place] = stages.pack(&repeated, &once.axes);
        copies.push(job.copying(&once.operands[place], output));
    }
    let work = passes::work(job, stages.buffers[0]);
    let fits = stages.buffers.iter().all(|&bytes| bytes <= tile.scratch.room()) && tile.scratch.fits(&stages.buffers);
    if !fits && once.results() > 1 {
        return Some(Offer::cut(work, Cut::smaller(&once)));
    }
    [once].into_iter().chain(copies).for_each(|job| stages.job(job));
    Some(Offer::stages(work, stages))
}

/// Whether an axis has several results, which equal taps would make equal.
fn are_alike(axis: &Axis, idempotent: bool) -> bool {
    if len(&axis.results) < 2 || axis.position_stride != 0 {
        return false;
    }
    let AxisKind::Window(window) = axis.kind else { return true };
    let WindowRule::Sliding(sliding) = window.rule else { return false };
    // If any window is short of taps, one at an end is.
    let needed = if idempotent && sliding.dilation == 1 { 1 } else { sliding.kernel };
    let has_enough = |output| window.taps(output, 0).within(&axis.taps).count >= needed;
    has_enough(axis.results.start) && has_enough(axis.results.end - 1)
}
