//! Where to cut a tile in two.

use std::ops::Range;

use super::axis::{Axis, AxisKind, Side};
use super::index_job::IndexJob;
use super::job::Job;
use super::operand::Operand;
use super::pattern::{IndexAxis, Pattern, Segmenting};
use super::sort_job::SortJob;
use super::window::{Clipped, len};
use crate::kernel::{Pass, VEC4, alignment};

/// A cut of the results gives two independent tiles; a cut of the taps gives two whose states must be merged.
#[derive(Clone, Copy, Debug)]
pub struct Cut {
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
        first.tighten();
        second.tighten();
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

    /// Halves a tile that takes too long for one dispatch, if it can be halved.
    pub fn shorter(job: &Job) -> Option<Self> {
        if let Some(job) = job.as_sort() {
            return Self::fewer_lines(job);
        }
        if let Some(stage) = &job.companion.as_deref().unwrap_or(job).first_stage {
            return Self::between_lines(job, &stage.for_tile(job));
        }
        if let Pattern::Segments(segmenting) = job.pattern {
            return (job.visits() > 1).then(|| Self::fewer_visits(job, segmenting));
        }
        let Some(job) = job.by_index() else {
            return (job.visits() > 1).then(|| Self::between_windows(job).unwrap_or_else(|| Self::smaller(job)));
        };
        // A pass that folds a list cuts it last, since the states of its parts would have to be carried over.
        let folds_list = matches!(job.indexed.pass, Some(Pass::Shared | Pass::Segments));
        let is_free = |axis: usize| !folds_list || job.kind_of(axis) != IndexAxis::List;
        let long = (0..job.axes.len()).filter(|&axis| len(&job.axes[axis].results) > 1);
        let axis = long.max_by_key(|&axis| (is_free(axis), len(&job.axes[axis].results)))?;
        Some(Self::middle(&job, axis, Side::Results))
    }

    /// Halves the lines of a sort, if it has several.
    pub fn fewer_lines(job: SortJob) -> Option<Self> {
        let axis = job.axes_by_span(job.x()).into_iter().find(|&axis| axis != job.along())?;
        Some(Self::middle(&job, axis, Side::Results))
    }

    /// Halves a reduction over segments. Fewer segments may have just as many taps, so that is for when they outnumber those.
    fn fewer_visits(job: &Job, Segmenting { axis, list, .. }: Segmenting) -> Self {
        let (segments, taps) = (len(&job.axes[axis].results), len(&job.axes[list].taps));
        let stride = |axis: usize| job.x().strides[axis].unsigned_abs();
        // A cut outside the rows carries no states, and leaves the rows whole.
        let is_free = |&other: &usize| other != axis && (taps == 1 || stride(other) > stride(job.axes.len() - 1));
        match job.axes_by_span(job.y()).into_iter().find(is_free) {
            Some(other) => Self::middle(job, other, Side::Results),
            None if taps > segments => Self::middle(job, list, Side::Taps),
            None => Self::middle(job, axis, Side::Results),
        }
    }

    /// Halves a fold along an axis that its `first` stage keeps, so that no line is folded twice.
    pub fn between_lines(job: &Job, first: &Job) -> Option<Self> {
        let axis = first.axes_by_span(first.x()).into_iter().find(|&axis| first.axes[axis].kind == AxisKind::Kept)?;
        Some(Self::middle(job, axis, if job.axes[axis].kind == AxisKind::Kept { Side::Results } else { Side::Taps }))
    }

    /// Halves the results along the widest axis on which that also takes away many of the taps.
    pub fn between_windows(job: &Job) -> Option<Self> {
        let short = |axis: &Axis| axis.clipped().is_none_or(|window| 2 * window.span() <= len(&axis.taps) + 1);
        let axis = job.axes_by_span(job.y()).into_iter().find(|&axis| short(&job.axes[axis]))?;
        Some(Self::middle(job, axis, Side::Results))
    }

    /// Leaves each half of a gradient with fewer windows, of which there are several.
    ///
    /// Where it can, it passes through few windows, and parts the chunks of the operand that has most, so that the
    /// tiles do not each reach into all of those.
    pub fn fewer_windows(job: &Job) -> Self {
        let leader = job.seamed().max_by_key(|(_, chunks)| chunks.len()).map_or(job.x(), |(operand, _)| operand);
        let several = job.axes_by_span(job.x());
        let span = |axis: usize| job.axes[axis].windows().map_or(0, |windows| windows.span());
        let short = |axis: &usize| several.contains(axis) && 2 * span(*axis) <= len(&job.axes[*axis].results);
        let axis = job.axes_by_span(leader).into_iter().find(short).unwrap_or(several[0]);
        let long = job.x().side == Side::Taps && span(axis) >= len(&job.axes[axis].results);
        Self::middle(job, axis, if long { Side::Taps } else { Side::Results })
    }

    /// Halves an axis of the first of `kinds` that has a long one.
    ///
    /// That is the outermost in the memory of the operand with the most chunks, or of the table. Of several list axes it
    /// is the outermost in the list, which keeps its order.
    pub fn of_kind(job: IndexJob, kinds: &[IndexAxis]) -> Option<Self> {
        let table = job.addressed()?;
        let widest = job.job.seamed().max_by_key(|(_, chunks)| chunks.len()).map_or(table, |(operand, _)| operand);
        kinds.iter().find_map(|&kind| {
            let leader = if matches!(kind, IndexAxis::Batch | IndexAxis::Slice) { widest } else { table };
            let place = |axis: usize| [leader, table].map(|operand| operand.strides[axis].unsigned_abs());
            let long = job.axes_of(kind).into_iter().filter(|&axis| job.extent(axis) > 1);
            let axis = long.max_by_key(|&axis| (place(axis), job.axes[axis].position_stride))?;
            Some(Self::middle(&job, axis, if kind == IndexAxis::Indexed { Side::Taps } else { Side::Results }))
        })
    }

    /// A cut at the middle seam of the operand with the most chunks, if any has a seam.
    ///
    /// The lines of a table are cut last, since each of their pieces has to read all the indices again.
    pub fn at_middle_seam(job: &Job) -> Option<Self> {
        let along_lines = |cut: &Self| job.by_index().is_some_and(|job| job.kind_of(cut.axis) == IndexAxis::Indexed);
        let cuts = job.seamed().map(|(operand, chunks)| {
            let cut = Self::at_seam(job, operand, chunks[chunks.len() / 2].first);
            (cut, chunks.len())
        });
        cuts.max_by_key(|(cut, chunks)| (!along_lines(cut), *chunks)).map(|(cut, _)| cut)
    }

    /// A cut after which as much of `operand` as possible lies wholly on one side of the element `seam`.
    fn at_seam(job: &Job, operand: &Operand, seam: u64) -> Self {
        let index = job.axes_by_span(operand)[0];
        let (axis, stride) = (&job.axes[index], operand.strides[index]);
        let (range, footprint) = (axis.range(operand.side), operand.footprint(&job.axes));

        // The coordinates whose slices of the operand lie across the seam.
        let slices_before = |distance: u64| distance.div_ceil(stride.unsigned_abs()).min(len(range));
        let thickness = len(&footprint) - 1 - (len(range) - 1) * stride.unsigned_abs();
        let below = slices_before((seam - footprint.start).saturating_sub(thickness));
        let not_above = slices_before(seam - footprint.start);
        let across = if stride < 0 {
            range.end - not_above..range.end - below
        } else {
            range.start + below..range.start + not_above
        };
        if operand.side == Side::Results || axis.kind == AxisKind::Kept {
            return Self::near(job, index, Side::Results, across);
        }

        // Fewer results have fewer taps only while the windows are short beside the tile.
        let after = across.start.min(range.end - 1)..range.end;
        let before = range.start..across.end.max(range.start + 1);
        let is_short = |window: Clipped| 2 * window.span() <= len(range);
        let results = match axis.kind {
            AxisKind::Window(window) if len(&axis.results) > 1 && axis.clipped().is_some_and(is_short) => {
                window.outputs_reading(after).start..window.outputs_reading(before).end
            }
            AxisKind::Readers(window)
                if 4 * len(&window.inputs_read(range.start..range.start + 1)) <= len(&axis.results) =>
            {
                window.inputs_read(after).start..window.inputs_read(before).end
            }
            _ => return Self::near(job, index, Side::Taps, across),
        };
        Self::near(job, index, Side::Results, results)
    }

    /// Cuts just before or after `across`, or else in the middle, where possible without spoiling alignment.
    fn near(job: &Job, axis: usize, side: Side, across: Range<u64>) -> Self {
        let range = if side == Side::Taps { &job.axes[axis].taps } else { &job.axes[axis].results };
        let aligned = job.operands.iter().map(|operand| alignment(operand.size(), [operand.strides[axis]]));
        let grain = VEC4 / aligned.fold(VEC4, u64::min);
        let (before, after) = (across.start.saturating_sub(range.start), across.end.saturating_sub(range.start));
        let middle = len(range) / 2;
        let choices = [before / grain * grain, after.next_multiple_of(grain), before, after, middle / grain * grain];
        let at = choices.into_iter().find(|&at| 0 < at && at < len(range)).unwrap_or(middle);
        Self { axis, side, at: range.start + at }
    }
}
