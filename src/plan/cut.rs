//! Where to cut a tile in two.

use std::ops::Range;

use super::bind::seamed;
use super::job::{Axis, Job, Operand, Reach, Side, len};
use super::launch::alignment;
use super::window::{self, TileWindow};
use crate::kernel::QUAD;

/// A cut of the results gives two independent tiles; a cut of the taps gives two whose states must be merged.
#[derive(Clone, Copy, Debug)]
pub(super) struct Cut {
    pub axis: usize,
    pub side: Side,
    pub at: u64,
}

impl Cut {
    pub fn apply(self, job: &Job) -> [Job; 2] {
        let mut halves = [job.clone(), job.clone()];
        let [first, second] = halves.each_mut().map(|half| &mut half.axes[self.axis]);
        match self.side {
            Side::Results => (first.results.end, second.results.start) = (self.at, self.at),
            Side::Taps => (first.taps.end, second.taps.start) = (self.at, self.at),
        }
        window::tighten(first);
        window::tighten(second);
        halves
    }

    /// Halves an axis that has more than one coordinate on `side`.
    pub fn middle(job: &Job, axis: usize, side: Side) -> Self {
        Self::near(job, axis, side, 0..0)
    }

    /// Halves the results if there are several, and otherwise the taps.
    pub fn smaller(job: &Job) -> Self {
        match job.axes_by_span(job.y()).first() {
            Some(&axis) => Self::middle(job, axis, Side::Results),
            None => Self::middle(job, job.axes_by_span(job.x())[0], Side::Taps),
        }
    }

    /// A cut for a tile in which some window's arithmetic would overflow.
    pub fn for_windows(job: &Job) -> Option<Self> {
        let axis = job.axes.iter().position(|axis| TileWindow::of(axis).is_some_and(|window| !window.fits(axis)))?;
        Some(Self::middle(job, axis, if len(&job.axes[axis].results) > 1 { Side::Results } else { Side::Taps }))
    }

    /// Halves the results along the widest axis on which that also takes away many of the taps.
    pub fn between_windows(job: &Job) -> Option<Self> {
        let short = |axis: &Axis| TileWindow::of(axis).is_none_or(|window| 2 * window.span() <= len(&axis.taps) + 1);
        let axis = job.axes_by_span(job.y()).into_iter().find(|&axis| short(&job.axes[axis]))?;
        Some(Self::middle(job, axis, Side::Results))
    }

    /// A cut in the middle of the operand with the most chunks, if any has a seam.
    pub fn at_middle_seam(job: &Job) -> Option<Self> {
        let (operand, chunks) = seamed(job).max_by_key(|(_, chunks)| chunks.len())?;
        Some(Self::at_seam(job, &job.operands[operand], chunks[chunks.len() / 2].first))
    }

    /// A cut after which as much of `operand` as possible lies wholly on one side of the element `seam`.
    pub fn at_seam(job: &Job, operand: &Operand, seam: u64) -> Self {
        let index = job.axes_by_span(operand)[0];
        let (axis, stride) = (&job.axes[index], operand.strides[index]);
        let (range, footprint) = (axis.range(operand.side), operand.footprint(&job.axes));
        let slices_before = |distance: u64| distance.div_ceil(stride.unsigned_abs()).min(len(range));
        let thickness = len(&footprint) - 1 - (len(range) - 1) * stride.unsigned_abs();
        let below = slices_before((seam - footprint.start).saturating_sub(thickness));
        let not_above = slices_before(seam - footprint.start);
        let across = match stride {
            ..0 => range.end - not_above..range.end - below,
            _ => range.start + below..range.start + not_above,
        };
        match (operand.side, axis.reach) {
            (Side::Results, _) | (_, Reach::Kept) => Self::near(job, index, Side::Results, across),
            // Fewer results read fewer taps only while the windows are short beside the tile.
            (_, Reach::Window(window))
                if len(&axis.results) > 1 && TileWindow::of(axis).is_some_and(|it| 2 * it.span() <= len(range)) =>
            {
                let first = window.outputs_reading(across.start.min(range.end - 1)..range.end).start;
                let end = window.outputs_reading(range.start..across.end.max(range.start + 1)).end;
                Self::near(job, index, Side::Results, first..end)
            }
            (_, Reach::Readers(window))
                if len(&window.inputs_read(range.start..range.start + 1)) * 4 <= len(&axis.results) =>
            {
                let first = window.inputs_read(across.start.min(range.end - 1)..range.end).start;
                let end = window.inputs_read(range.start..across.end.max(range.start + 1)).end;
                Self::near(job, index, Side::Results, first..end)
            }
            _ => Self::near(job, index, Side::Taps, across),
        }
    }

    /// Cuts just before or after `across`, or else in the middle, where possible without spoiling alignment.
    fn near(job: &Job, axis: usize, side: Side, across: Range<u64>) -> Self {
        let range = if side == Side::Taps { &job.axes[axis].taps } else { &job.axes[axis].results };
        let aligned = job.operands.iter().map(|operand| alignment(operand.size(), [operand.strides[axis]]));
        let grain = QUAD / aligned.fold(QUAD, u64::min);
        let (before, after) = (across.start.saturating_sub(range.start), across.end.saturating_sub(range.start));
        let middle = len(range) / 2;
        let choices = [before / grain * grain, after.next_multiple_of(grain), before, after, middle / grain * grain];
        let at = choices.into_iter().find(|&at| 0 < at && at < len(range)).unwrap_or(middle);
        Self { axis, side, at: range.start + at }
    }
}
