//! Folds large windows that overlap in two passes, so that neighbouring results share most of the work.

use super::job::{Axis, Job, Operand, Reach, Side, len};
use super::window::{TileSliding, TileWindow, tighten};
use crate::kernel::{Divide, Holds, Kind, Operator, Rule, Term, Terms};
use crate::op::{AxisWindow, IndexForm, Sliding, WindowRule};

/// A pass per axis must visit this many times fewer elements than one pass.
const SEPARATE_SAVING: u64 = 2;

/// The same for two passes along one axis, which save less time than visits.
const NESTED_SAVING: u64 = 4;

/// An axis grows if it has this many times more results than taps.
const GROWTH: u64 = 4;

/// The taps of the inner one of two nested windows.
const INNER_TAPS: std::ops::RangeInclusive<u64> = 4..=32;

/// Windows that must be split to fit scratch take a dispatch for this many times more taps than those visited one by one.
const SPLIT_SAVING: u64 = 256;

pub(super) enum Factoring {
    /// The first leaves partial results in scratch, and the second folds windows of those.
    Passes(Box<[Job; 2]>),
    /// Only the first taps of the windows can be folded in passes.
    Split(Split),
}

/// Splits each window along `axis` after `taps` taps.
#[derive(Clone, Copy)]
pub(super) struct Split {
    axis: usize,
    sliding: TileSliding,
    taps: u64,
}

impl Factoring {
    /// A factoring through scratch buffer `slot`, if one saves enough.
    pub fn of(job: &Job, slot: u32) -> Option<Self> {
        let windows =
            job.axes_by_stride().into_iter().filter_map(|axis| Some((axis, TileWindow::of(&job.axes[axis])?)));
        if windows.clone().any(|(_, window)| matches!(window.rule(), Rule::Fractional { .. })) {
            return Self::chosen(job, slot);
        }
        let mut moving = windows.filter(|&(axis, _)| len(&job.axes[axis].results) > 1);
        // An axis with many more results than taps would multiply the work of the others, so it is left to the last.
        let grows = |&axis: &usize| len(&job.axes[axis].results) / GROWTH >= len(&job.axes[axis].taps);
        let axes = moving.clone().map(|(axis, _)| axis);
        let growing_last = Self::separate(job, axes.clone().filter(grows), slot);
        growing_last.or_else(|| Self::separate(job, axes.skip(1), slot)).or_else(|| {
            moving.find_map(|(axis, window)| match window {
                TileWindow::Sliding(sliding) => Self::nested(job, axis, sliding, slot),
                TileWindow::Spread(_) => None,
            })
        })
    }

    /// Leaves the windows of the `later` axes to the second pass.
    fn separate(job: &Job, later: impl Iterator<Item = usize>, slot: u32) -> Option<Self> {
        let (mut first, mut second) = (job.axes.clone(), kept_results(job));
        for axis in later {
            (first[axis], second[axis]) = (kept(job, axis, Side::Taps), job.axes[axis].clone());
        }
        let passes = passes(job, [first, second], slot);
        saves(job, passes[0].visits(), &passes[1], SEPARATE_SAVING).then_some(Self::Passes(passes))
    }

    /// Samples choose among the windows at every start, and those can be factored.
    fn chosen(job: &Job, slot: u32) -> Option<Self> {
        let (mut first, mut second, mut factored_taps) = (job.axes.clone(), kept_results(job), 0);
        for (index, axis) in job.axes.iter().enumerate() {
            let Reach::Window(window) = axis.reach else { continue };
            let WindowRule::Fractional { kernel, sample } = window.rule else { return None };
            let (starts, rule) = (window.inputs - kernel + 1, WindowRule::Fractional { kernel: 1, sample });
            second[index] = Axis::of_windows(AxisWindow { inputs: starts, rule, ..window }, axis.results.clone());
            let rule = WindowRule::Sliding(Sliding { kernel, stride: 1, dilation: 1, before: 0, after: 0 });
            first[index].reach = Reach::Window(AxisWindow { outputs: starts, rule, ..window });
            first[index].results = second[index].taps.clone();
            factored_taps += kernel.min(2 * INNER_TAPS.end());
        }
        let passes = passes(job, [first, second], slot);
        let visits = passes[0].results().saturating_mul(factored_taps + job.taps_per_result() / SPLIT_SAVING);
        saves(job, visits, &passes[1], SEPARATE_SAVING).then_some(Self::Passes(passes))
    }

    /// A long window is a dilated window of short ones.
    fn nested(job: &Job, axis: usize, sliding: TileSliding, slot: u32) -> Option<Self> {
        let TileSliding { stride, dilation, kernel, .. } = sliding;
        let inner = INNER_TAPS.rev().filter(|taps| taps * taps <= kernel).min_by_key(|&taps| kernel % taps > 0)?;
        let outer = TileSliding { origin: 0, dilation: inner * dilation, kernel: kernel / inner, ..sliding };
        let job = with_windows(job, axis, sliding);
        let between = (len(&job.axes[axis].results) - 1) * stride + outer.span();
        let (mut first, mut second) = (job.axes.clone(), kept_results(&job));
        let inner_windows = TileSliding { stride: 1, kernel: inner, ..sliding };
        first[axis] = windowed(&job.axes[axis], inner_windows, job.axes[axis].taps.end, between);
        second[axis] = windowed(&job.axes[axis], outer, between, job.axes[axis].results.end);
        second[axis].position_stride *= if job.position_form == IndexForm::Window { inner } else { 1 };
        let passes = passes(&job, [first, second], slot);
        saves(&job, passes[0].visits(), &passes[1], NESTED_SAVING).then_some(match kernel % inner {
            0 => Self::Passes(passes),
            _ => Self::Split(Split { axis, sliding, taps: outer.kernel * inner }),
        })
    }
}

impl Split {
    /// Halves the longest sliding windows, for a tile in which they alone leave too much between two passes.
    pub fn longest(job: &Job) -> Option<Self> {
        let halved = job.axes.iter().enumerate().filter_map(|(index, axis)| match TileWindow::of(axis)? {
            TileWindow::Sliding(sliding) if sliding.kernel > 1 && len(&axis.results) > 1 => {
                Some(Self { axis: index, sliding, taps: sliding.kernel.next_power_of_two() / 2 })
            }
            _ => None,
        });
        halved.max_by_key(|split| split.sliding.span())
    }

    pub fn apply(self, job: &Job) -> [Job; 2] {
        let Self { axis, sliding, taps } = self;
        let origin = sliding.origin + i128::from(taps * sliding.dilation);
        let rest = TileSliding { origin, kernel: sliding.kernel - taps, skipped: sliding.skipped + taps, ..sliding };
        [TileSliding { kernel: taps, ..sliding }, rest].map(|part| with_windows(job, axis, part))
    }
}

/// Whether two passes visit `saving` times fewer elements than `job`.
fn saves(job: &Job, first_visits: u64, second: &Job, saving: u64) -> bool {
    first_visits.saturating_add(second.visits()) <= job.visits() / saving
}

/// The job as two passes over these axes. Only the second has samples.
fn passes(job: &Job, [first, second]: [Vec<Axis>; 2], slot: u32) -> Box<[Job; 2]> {
    let inner_taps = first.iter().map(Axis::taps_per_result).fold(1, u64::saturating_mul);
    let (inner, outer, holds) = operators(job, inner_taps);
    let between = Operand { name: "y", holds, ..job.y().in_scratch(&first, slot) };
    let mut operands = job.operands.clone();
    operands[0] = Operand { name: "x", side: Side::Taps, writes: false, ..between.clone() };
    let first = Job { operator: inner, axes: first, operands: vec![job.x().clone(), between], ..job.clone() };
    let second = Job { operator: outer, axes: second, operands, position: 0, ..job.clone() };
    Box::new([first.simplified(), second.simplified()])
}

/// The tile with other windows along an axis, whose coordinates start anew at 0.
fn with_windows(job: &Job, index: usize, sliding: TileSliding) -> Job {
    let (mut job, axis) = (job.clone(), &job.axes[index]);
    let first_tap = axis.taps.end.min(axis.taps.start + sliding.origin.max(0) as u64);
    for operand in &mut job.operands {
        let start = if operand.side == Side::Taps { first_tap } else { axis.results.start };
        operand.offset += start as i64 * operand.strides[index];
    }
    let first_position = if job.position_form == IndexForm::Window { sliding.skipped } else { first_tap };
    job.position += first_position * axis.position_stride;
    job.axes[index] = windowed(axis, sliding, axis.taps.end - first_tap, len(&axis.results));
    job
}

/// `axis` with these windows, of which the first starts at or before input 0. Some may lie wholly outside.
fn windowed(axis: &Axis, sliding: TileSliding, inputs: u64, outputs: u64) -> Axis {
    let TileSliding { origin, stride, dilation, kernel, .. } = sliding;
    let rule = WindowRule::Sliding(Sliding { kernel, stride, dilation, before: (-origin).max(0) as u64, after: 0 });
    let mut axis =
        Axis { position_stride: axis.position_stride, ..Axis::windowed(AxisWindow { inputs, outputs, rule }) };
    tighten(&mut axis);
    axis
}

fn kept_results(job: &Job) -> Vec<Axis> {
    (0..job.axes.len()).map(|axis| kept(job, axis, Side::Results)).collect()
}

/// An axis that keeps the coordinates which `axis` has on `side`. A position in a window does not depend on them.
fn kept(job: &Job, axis: usize, side: Side) -> Axis {
    let axis = &job.axes[axis];
    let position_stride = if job.position_form == IndexForm::Window { 0 } else { axis.position_stride };
    Axis { results: axis.range(side).clone(), position_stride, ..Axis::kept(0) }
}

/// The operator of each pass, and what lies between them: plain elements where those lose nothing, as they load faster.
fn operators(job: &Job, inner_taps: u64) -> (Operator, Operator, Holds) {
    let whole = job.operator.clone();
    let (inner, outer, between) = match (whole.kind, job.x().holds, whole.accumulator()) {
        (Kind::Extreme { magnitudes: false, .. }, Holds::Elements(_), _) => (whole.kind, whole.kind, whole.input),
        (Kind::Sum { term: term @ (Term::Value | Term::Halved(_)), divide }, Holds::Elements(_), Some(sum))
            if divide != Divide::ByCount =>
        {
            // Sums that could overflow are halved until they are no larger than a mean, which is exact.
            let needed = (inner_taps.max(1) - 1).checked_ilog2().map_or(0, |bits| bits + 1);
            let halvings = if whole.terms() == Terms::FullRange { needed } else { 0 };
            let earlier = if let Term::Halved(earlier) = term { earlier } else { 0 };
            let inner = Kind::Sum { term: Term::Value, divide: Divide::ByHalving(halvings) };
            (inner, Kind::Sum { term: Term::Halved(earlier + halvings), divide }, sum)
        }
        _ => return (whole.clone(), whole.clone(), Holds::States(whole.state_bytes())),
    };
    let inner = Operator { kind: inner, outputs: vec![between], ..whole.clone() };
    (inner, Operator { kind: outer, input: between, ..whole }, Holds::Elements(between.size()))
}
