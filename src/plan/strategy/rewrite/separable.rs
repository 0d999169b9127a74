//! Folds overlapping windows in two passes through scratch, so that neighbouring results share most of the work.
//!
//! A k x k window becomes a pass of k x 1 and one of 1 x k. A long window along one axis becomes a dilated window of
//! short ones:
//!
//! ```text
//! 12 taps   x x x x x x x x x x x x
//! first     [- - - -]                    at every start
//! second     ^       ^       ^           3 taps, 4 apart
//! ```
//!
//! It wins where a stencil would have too many taps to unroll, from about 7 x 7 at stride 1.

use super::passes::{self, Passes};
use crate::kernel::{Holds, Rule};
use crate::op::{AxisWindow, IndexForm, Sliding, WindowRule};
use crate::plan::device::Work;
use crate::plan::ir::{Axis, AxisKind, Clipped, Cut, Job, Operand, Side, len};
use crate::plan::tile::{Offer, Stages, Tile};

/// A pass per axis must visit this many times fewer elements than one pass.
const SEPARATE_SAVING: u64 = 2;

/// The same for two passes along one axis, which save less time than visits.
const NESTED_SAVING: u64 = 4;

/// An axis grows if it has this many times more results than taps.
const GROWTH: u64 = 4;

/// The taps of the inner one of two nested windows, which a stencil can unroll.
const INNER_TAPS: std::ops::RangeInclusive<u64> = 4..=32;

/// Windows that must be split to fit scratch take a dispatch for this many times more taps than those visited one by one.
const SPLIT_SAVING: u64 = 256;

/// A split leaves room for this many states of each result, since its halves may be split again.
const SPLIT_STATES: u64 = 4;

/// What the general kernel takes for a tap of a window.
const INSTRUCTIONS_PER_FOLDED_TAP: u64 = 40;

/// Splits each window along `axis` after so many `taps`.
#[derive(Clone, Copy)]
struct Split {
    axis: usize,
    window: Clipped,
    taps: u64,
}

pub fn offer(tile: &Tile) -> Option<Offer> {
    let job = tile.job;
    if !job.is_fold() || tile.is_small() || !job.axes.iter().any(Axis::has_windows) {
        return None;
    }
    let windows = job.axes_by_stride().into_iter().filter_map(|axis| Some((axis, job.axes[axis].clipped()?)));
    if windows.clone().any(|(_, window)| matches!(window.rule, Rule::Fractional { .. })) {
        return at_every_start(tile);
    }
    let moving = Vec::from_iter(windows.map(|(axis, _)| axis).filter(|&axis| len(&job.axes[axis].results) > 1));
    // An axis with many more results than taps would multiply the work of the others, so it is left to the last.
    let grows = |&axis: &usize| len(&job.axes[axis].results) / GROWTH >= len(&job.axes[axis].taps);
    by_axes(tile, moving.iter().copied().filter(grows))
        .or_else(|| by_axes(tile, moving.iter().copied().skip(1)))
        .or_else(|| moving.iter().find_map(|&axis| nested(tile, axis)))
}

/// The offer of `passes`, or of what brings the tile nearer to them if their scratch is too large.
fn offer_of(tile: &Tile, passes: Passes) -> Offer {
    let job = tile.job;
    let mut work = passes::work(job, passes.between());
    if job.position_form == IndexForm::Window {
        // A stencil cannot merge positions in a window, so the second pass falls to the general kernel.
        let taps = passes.0[1].taps_per_result().min(2 * INNER_TAPS.end());
        work = work + Work::instructions(job.results().saturating_mul(taps * INSTRUCTIONS_PER_FOLDED_TAP));
    }
    if passes.between() <= tile.scratch.ample_room() {
        Offer::stages(work, passes.stages(tile))
    } else if let Some(cut) = Cut::between_windows(job) {
        Offer::cut(work, cut)
    } else if let Some(split) = Split::of_longest(job) {
        split.offer(tile, work)
    } else {
        Offer::cut(work, Cut::smaller(job))
    }
}

/// Leaves the windows of the `later` axes to the second pass.
fn by_axes(tile: &Tile, later: impl Iterator<Item = usize>) -> Option<Offer> {
    let job = tile.job;
    let (mut first, mut second) = (job.axes.clone(), kept_results(job));
    for axis in later {
        first[axis] = kept(job, axis, Side::Taps);
        second[axis] = job.axes[axis].clone();
    }
    let passes = in_passes(job, [first, second], tile.scratch.next_slot());
    (passes.visits() <= job.visits() / SEPARATE_SAVING).then(|| offer_of(tile, passes))
}

/// For fractional windows: the first pass folds a window at every start, and the samples choose among those.
fn at_every_start(tile: &Tile) -> Option<Offer> {
    let job = tile.job;
    let (mut first, mut second, mut factored_taps) = (job.axes.clone(), kept_results(job), 0);
    for (index, axis) in job.axes.iter().enumerate() {
        let AxisKind::Window(window) = axis.kind else { continue };
        let WindowRule::Fractional { kernel, sample } = window.rule else { return None };
        let starts = window.inputs - kernel + 1;
        let choosing = AxisWindow { inputs: starts, rule: WindowRule::Fractional { kernel: 1, sample }, ..window };
        second[index] = Axis::windowed(choosing, axis.results.clone());
        let rule = WindowRule::Sliding(Sliding { kernel, stride: 1, dilation: 1, before: 0, after: 0 });
        first[index].kind = AxisKind::Window(AxisWindow { outputs: starts, rule, ..window });
        first[index].results = second[index].taps.clone();
        factored_taps += kernel.min(2 * INNER_TAPS.end());
    }
    let passes = in_passes(job, [first, second], tile.scratch.next_slot());
    // The first pass is factored in its turn, so it visits fewer taps than it has.
    let first_visits = passes.0[0].results().saturating_mul(factored_taps + job.taps_per_result() / SPLIT_SAVING);
    let visits = first_visits.saturating_add(passes.0[1].visits());
    (visits <= job.visits() / SEPARATE_SAVING).then(|| offer_of(tile, passes))
}

/// A long window as a dilated window of short ones.
fn nested(tile: &Tile, axis: usize) -> Option<Offer> {
    let window @ Clipped { stride, dilation, kernel, .. } = tile.job.axes[axis].sliding()?;
    // The longest inner window that divides the kernel, or else the longest.
    let inner_taps = INNER_TAPS.rev().filter(|taps| taps * taps <= kernel).min_by_key(|&taps| kernel % taps > 0)?;
    let inner = Clipped { stride: 1, kernel: inner_taps, ..window };
    let outer = Clipped { origin: 0, dilation: inner_taps * dilation, kernel: kernel / inner_taps, ..window };

    let job = with_windows(tile.job, axis, window);
    let Axis { results, taps, .. } = &job.axes[axis];
    let between = (len(results) - 1) * stride + outer.span();
    let (mut first, mut second) = (job.axes.clone(), kept_results(&job));
    first[axis] = windowed(&job.axes[axis], inner, taps.end, between);
    second[axis] = windowed(&job.axes[axis], outer, between, results.end);
    if job.position_form == IndexForm::Window {
        second[axis].position_stride *= inner_taps;
    }
    let passes = in_passes(&job, [first, second], tile.scratch.next_slot());
    (passes.visits() <= job.visits() / NESTED_SAVING).then(|| match kernel % inner_taps {
        0 => offer_of(tile, passes),
        // Only the first taps of the windows can be folded in passes.
        _ => Split { axis, window, taps: outer.kernel * inner_taps }
            .offer(tile, passes::work(tile.job, tile.job.bytes())),
    })
}

impl Split {
    /// Halves the longest sliding windows, for a tile in which they alone leave too much between two passes.
    fn of_longest(job: &Job) -> Option<Self> {
        let halved = job.axes.iter().enumerate().filter_map(|(index, axis)| {
            let window = axis.sliding().filter(|window| window.kernel > 1 && len(&axis.results) > 1)?;
            Some(Self { axis: index, window, taps: window.kernel.next_power_of_two() / 2 })
        });
        halved.max_by_key(|split| split.window.span())
    }

    /// Folds both parts of the windows into states, and merges those.
    fn offer(self, tile: &Tile, work: Work) -> Offer {
        let (Self { axis, window, taps }, job) = (self, tile.job);
        if tile.states_that_fit() < SPLIT_STATES && job.results() > 1 {
            return Offer::cut(work, Cut::between_windows(job).unwrap_or_else(|| Cut::smaller(job)));
        }
        let origin = window.origin + i128::from(taps * window.dilation);
        let rest = Clipped { origin, kernel: window.kernel - taps, skipped: window.skipped + taps, ..window };
        let emitting = job.emitting(job.states(tile.scratch.next_slot()));
        let pieces = [Clipped { kernel: taps, ..window }, rest].map(|part| with_windows(&emitting, axis, part));
        Offer::stages(work, Stages::merging(tile.scratch, job, pieces.into()))
    }
}

/// The job as two passes over these axes. Only the second has samples.
fn in_passes(job: &Job, [first, second]: [Vec<Axis>; 2], slot: u32) -> Passes {
    let first_taps = first.iter().map(Axis::taps_per_result).fold(1, u64::saturating_mul);
    let of_elements = matches!(job.x().holds, Holds::Elements(_));
    let (holds, [inner, outer]) = match job.operator.in_two_passes(first_taps).filter(|_| of_elements) {
        Some(operators) => (Holds::Elements(operators[1].input.size()), operators),
        None => (Holds::States(job.operator.state_bytes()), [job.operator.clone(), job.operator.clone()]),
    };
    let between = Operand { holds, ..job.y().in_scratch(&first, slot) };
    let mut operands = job.operands.clone();
    operands[0] = between.as_input();
    let first = Job { operator: inner, axes: first, operands: vec![job.x().clone(), between], ..job.clone() };
    let second = Job { operator: outer, axes: second, operands, position: 0, ..job.clone() };
    Passes([first.simplified(), second.simplified()])
}

/// The tile with other windows along an axis, whose coordinates start anew at 0.
fn with_windows(job: &Job, index: usize, window: Clipped) -> Job {
    let (mut job, axis) = (job.clone(), &job.axes[index]);
    let first_tap = axis.taps.end.min(axis.taps.start + window.origin.max(0) as u64);
    for operand in &mut job.operands {
        let start = if operand.side == Side::Taps { first_tap } else { axis.results.start };
        operand.offset += start as i64 * operand.strides[index];
    }
    let first_position = if job.position_form == IndexForm::Window { window.skipped } else { first_tap };
    job.position += first_position * axis.position_stride;
    job.axes[index] = windowed(axis, window, axis.taps.end - first_tap, len(&axis.results));
    job
}

/// `axis` with these windows, of which the first starts at or before input 0. Some may lie wholly outside.
fn windowed(axis: &Axis, window: Clipped, inputs: u64, outputs: u64) -> Axis {
    let Clipped { origin, stride, dilation, kernel, .. } = window;
    let rule = WindowRule::Sliding(Sliding { kernel, stride, dilation, before: (-origin).max(0) as u64, after: 0 });
    let mut windowed = Axis::windowed(AxisWindow { inputs, outputs, rule }, 0..outputs);
    windowed.position_stride = axis.position_stride;
    windowed.tighten();
    windowed
}

fn kept_results(job: &Job) -> Vec<Axis> {
    (0..job.axes.len()).map(|axis| kept(job, axis, Side::Results)).collect()
}

/// An axis that keeps the coordinates which `axis` has on `side`. A position in a window does not depend on them.
fn kept(job: &Job, axis: usize, side: Side) -> Axis {
    let axis = &job.axes[axis];
    let position_stride = if job.position_form == IndexForm::Window { 0 } else { axis.position_stride };
    Axis { position_stride, ..Axis::kept(axis.range(side).clone()) }
}
