//! Folds windows that are too long for passes through scratch. Neighbouring results have nearly all of their taps in
//! common, so those are cut out and folded once, which leaves short windows at both ends.

use std::ops::Range;

use super::Tuning;
use super::cut::Cut;
use super::job::{Job, Side, len};
use super::window::TileWindow;
use crate::op::IndexForm;

/// Passes nest, and the inner ones have less scratch. The short windows fill only one of this many parts of a buffer.
const SCRATCH_PARTS: u64 = 4;

/// Windows that overlap less than this many times are folded each by itself.
const LEAST_OVERLAP: u64 = 16;

/// An axis of a tile with several long windows.
pub(super) struct LongWindows {
    axis: usize,
    /// The taps that all of them have, if the ends that this leaves are short.
    common: Option<Range<u64>>,
}

impl LongWindows {
    /// A position in the window differs from result to result, so no state that holds one is common.
    pub fn of(job: &Job, tuning: &Tuning) -> Option<Self> {
        let short = tuning.scratch_bytes / SCRATCH_PARTS / job.operator.state_bytes();
        let long = job.axes.iter().enumerate().find_map(|(index, axis)| {
            let TileWindow::Sliding(sliding) = TileWindow::of(axis)? else { return None };
            let travel = (len(&axis.results) - 1) * sliding.stride;
            let overlap = travel > 0 && sliding.dilation == 1 && sliding.kernel / LEAST_OVERLAP > sliding.stride;
            let tap = |offset: u64| (sliding.origin + i128::from(offset)).clamp(0, len(&axis.taps).into()) as u64;
            let common = axis.taps.start + tap(travel)..axis.taps.start + tap(sliding.kernel);
            let common = Some(common).filter(|common| travel <= short && !common.is_empty());
            // This pays only for windows that fill a whole buffer, which still have as much once an end is cut off.
            let longest = (SCRATCH_PARTS - u64::from(common.is_some())) * short;
            (overlap && axis.taps_per_result() > longest).then_some(Self { axis: index, common })
        });
        long.filter(|_| job.position_form == IndexForm::Plane)
    }

    /// The next cut towards a tile of only common taps, unless this is one.
    pub fn cut(&self, job: &Job) -> Option<Cut> {
        let (axis, taps) = (self.axis, &job.axes[self.axis].taps);
        let Some(common) = &self.common else { return Some(Cut::middle(job, axis, Side::Results)) };
        let at = if common.start > taps.start { common.start } else { common.end };
        (common != taps).then_some(Cut { axis, side: Side::Taps, at })
    }

    /// For a tile of only common taps: one job folds them into scratch, and one hands the states to every result.
    pub fn passes(&self, job: &Job, slot: u32) -> Box<[Job; 2]> {
        let [once, _] =
            Cut { axis: self.axis, side: Side::Results, at: job.axes[self.axis].results.start + 1 }.apply(job);
        let mut states = once.states(slot);
        states.offset += once.axes[self.axis].results.start as i64 * states.strides[self.axis];
        states.strides[self.axis] = 0;
        Box::new([once.emitting(states.clone()), job.merging(&states, 1)])
    }
}
