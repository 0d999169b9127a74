//! Folds windows that are too long for passes through scratch.
//!
//! Neighbouring results have nearly all of their taps in common. Those are cut out and folded once, which leaves short
//! windows at both ends.
//!
//! ```text
//! window 0   x x x [x x x x x x x x]
//! window 1     x x [x x x x x x x x] x
//! window 2       x [x x x x x x x x] x x
//! window 3         [x x x x x x x x] x x x
//! ```

use std::ops::Range;

use super::passes::{self, Passes};
use crate::op::IndexForm;
use crate::plan::ir::{Axis, Cut, Job, Side, len};
use crate::plan::tile::{Offer, Tile};

/// Passes nest, and the inner ones have less scratch. The short windows fill only one of this many parts of a buffer.
const SCRATCH_PARTS: u64 = 4;

/// Windows that overlap less than this many times are folded each by itself.
const LEAST_OVERLAP: u64 = 16;

pub fn offer(tile: &Tile) -> Option<Offer> {
    let job = tile.job;
    // A position in the window differs from result to result, so no state that holds one is common.
    if !job.is_fold() || tile.is_small() || job.position_form != IndexForm::Plane {
        return None;
    }
    let short = tile.scratch.usual_bytes() / SCRATCH_PARTS / job.operator.state_bytes();
    let axis = job.axes.iter().position(|axis| has_long_windows(axis, short))?;
    let taps = &job.axes[axis].taps;
    let cut = match common_taps(&job.axes[axis], short) {
        None => Cut::middle(job, axis, Side::Results),
        Some(common) if common.start > taps.start => Cut { axis, side: Side::Taps, at: common.start },
        Some(common) if common.end < taps.end => Cut { axis, side: Side::Taps, at: common.end },
        Some(_) => return folded_once(job, axis, tile.scratch.next_slot()).offer(tile),
    };
    Some(Offer::cut(passes::work(job, 0), cut))
}

/// This pays only for windows that fill a whole buffer, which still have as much once a `short` end is cut off.
fn has_long_windows(axis: &Axis, short: u64) -> bool {
    let Some(window) = axis.sliding() else { return false };
    let overlap = len(&axis.results) > 1 && window.dilation == 1 && window.kernel / LEAST_OVERLAP > window.stride;
    let parts = if common_taps(axis, short).is_some() { SCRATCH_PARTS - 1 } else { SCRATCH_PARTS };
    overlap && axis.taps_per_result() > parts * short
}

/// The taps that all windows have, if the ends that this leaves are `short`.
fn common_taps(axis: &Axis, short: u64) -> Option<Range<u64>> {
    let window = axis.sliding()?;
    let travel = (len(&axis.results) - 1) * window.stride;
    let tap =
        |offset: u64| axis.taps.start + (window.origin + i128::from(offset)).clamp(0, len(&axis.taps).into()) as u64;
    Some(tap(travel)..tap(window.kernel)).filter(|common| travel <= short && !common.is_empty())
}

/// For a tile of only common taps: one job folds them into scratch, and one hands the states to every result.
fn folded_once(job: &Job, axis: usize, slot: u32) -> Passes {
    let once = job.collapsed([axis]);
    let mut states = once.states(slot);
    states.offset += once.axes[axis].results.start as i64 * states.strides[axis];
    states.strides[axis] = 0;
    Passes([once.emitting(states.clone()), job.merging(&states, 1)])
}
