//! The gradient of a pool, gathered in registers.
//!
//! An invocation owns a microtile of the pool's inputs. It reads each window that can reach them once, and every term
//! is unrolled. Where that fits, it is 1.7 to 5.4 times as fast as scattering on the fixed workloads, on an H100.
//!
//! ```text
//! inputs     . . .[a b c d]. .      kernel 3, stride 2, width 4
//! window 0     x x x                gives to a
//! window 1         x x x            gives to a, b and c
//! window 2             x x x        gives to c and d
//! ```
//!
//! Along a *periodic* axis a microtile is whole strides wide, so this picture is the same for all of them. Along a
//! *searched* axis the kernel finds the windows and tests each term, which gains adaptive pools a factor of 4.

use super::axes::{Pool, PoolAxis, WORKGROUP, has_samples, results_along};
use super::microtile::{Microtile, MicrotileAxis};
use super::reach::Cover;
use crate::kernel::{Bits, FastDivisor, GatheredTerm, GatheredWindow, GradGather, Holds, Power, Role, Share};
use crate::kernel::{Traversal, WORD, alignment, uniform, word, wrapping};
use crate::plan::device::Work;
use crate::plan::ir::{Gradient, Job, Operand, Pattern, Side, Status};
use crate::plan::output::Dispatch;
use crate::plan::strategy::combinations::{combinations, combinations_within};
use crate::plan::tile::{Launch, Offer, Runs, Tile};

/// A microtile with more terms takes too long to compile. Those of a general power have a logarithm each.
const MOST_TERMS: u64 = 512;
const MOST_POWER_TERMS: u64 = 48;

/// Each window of an Lp pool keeps several values in registers.
const MOST_LP_WINDOWS: u64 = 48;

/// A tile under this many times [`Tuning::specialize_from`](crate::Tuning::specialize_from) is not worth compiling more
/// than a few windows for.
const MODEST_TILE: u64 = 64;
const FEW_WINDOWS: u64 = 18;

/// The most elements of a microtile along one axis. It was tuned on the gradients among the benchmarks, on an H100.
const WIDEST: u64 = 10;

uniform! {
    struct GatherParams {
        pub axes: Vec<PoolAxis>,
        pub index_values: Bits,
        pub microtiles: u32,
        pub microtiles_along: Vec<FastDivisor>,
        pub periods: Vec<Period>,
    }
}

uniform! {
    /// As [`Cover`] has them.
    struct Period {
        pub first: u32,
        pub step: u32,
    }
}

pub fn offer(tile: &Tile) -> Option<Offer> {
    let job = tile.job;
    let Pattern::PoolGrad(gradient) = job.pattern else { return None };
    let pool = Pool::new(job, gradient.indices);
    let (y, order) = (job.y(), &pool.order);
    let stores_vectors =
        matches!(y.holds, Holds::Elements(_)) && y.strides[order[0]] == 1 && tile.bounds.last()?.whole_vec4s;
    if tile.is_small() || job.operator.long || !stores_vectors {
        return None;
    }
    // A few channels and their pixels can make one run, which is up to 2.8 times as fast on an H100.
    let channels = results_along(job, order[0]);
    let joins =
        channels <= WIDEST / 2 && y.strides[order[1]] == channels as i64 && !matches!(gradient.share, Share::Lp(_));
    let candidates = (1..=if joins { 2 } else { 1 }).filter_map(|run_rank| cheapest(tile, &pool, gradient, run_rank));
    Some(tile.offer(candidates.min_by_key(|dispatch| tile.price(&dispatch.work) as u64)?))
}

/// The dispatch with the cheapest of the microtiles whose runs pass through `run_rank` axes.
fn cheapest(tile: &Tile, pool: &Pool, gradient: Gradient, run_rank: usize) -> Option<Dispatch> {
    let (job, size, share) = (tile.job, tile.job.y().size(), gradient.share);
    let row_alignment = row_alignment(tile, &pool.order, run_rank)?;
    let most_windows = most_windows(tile, share);
    let most_terms = if share == Share::Lp(Power::Other) { MOST_POWER_TERMS } else { MOST_TERMS };
    let choices = Vec::from_iter(pool.order.iter().enumerate().map(|(place, &axis)| {
        // Where rows start inside a word, a run has a spare element to fill its last word with.
        let spare = u64::from(row_alignment < WORD && place + 1 == run_rank);
        choices_along(job, axis, place + 1 < run_rank, spare, most_windows)
    }));

    let all = combinations_within(tile.target.tuning.grad_elements, &choices, |axis| axis.width);
    let fitting = all.into_iter().filter_map(|axes| {
        let run_bytes = axes[..run_rank].iter().map(|axis| axis.width).product::<u64>() * size;
        let store_items = alignment(run_bytes, [1]).min(row_alignment.max(WORD)) / size;
        let microtile = Microtile { axes, run_rank, store_items };
        let fits = run_bytes.is_multiple_of(WORD)
            && microtile.product(|axis| axis.cover.read) <= most_windows
            && microtile.product(|axis| axis.cover.terms) <= most_terms.min(tile.target.most_unrolled_taps());
        fits.then(|| (microtile.work(job, share), microtile))
    });
    // Of equally cheap microtiles, that with the narrowest inner axes is taken.
    let (work, microtile) = fitting.min_by(|(a, first), (b, second)| {
        tile.price(a).total_cmp(&tile.price(b)).then_with(|| first.widths().cmp(&second.widths()))
    })?;
    Some(microtile.dispatch(tile, pool, gradient, work))
}

/// The bytes at whose multiples all rows of the output start and end, if a row passes through `run_rank` axes.
fn row_alignment(tile: &Tile, order: &[usize], run_rank: usize) -> Option<u64> {
    let (job, y) = (tile.job, tile.job.y());
    let row: u64 = order[..run_rank].iter().map(|&axis| results_along(job, axis)).product();
    let strides = order[run_rank..].iter().filter(|&&axis| results_along(job, axis) > 1).map(|&axis| y.strides[axis]);
    Some(alignment(y.size(), strides.chain([row as i64, y.origin(&job.axes) - tile.bounds.last()?.base])))
}

fn most_windows(tile: &Tile, share: Share) -> u64 {
    let tuning = &tile.target.tuning;
    let most = if tile.job.visits() / MODEST_TILE < tuning.specialize_from { FEW_WINDOWS } else { tuning.grad_windows };
    if matches!(share, Share::Lp(_)) { most.min(MOST_LP_WINDOWS) } else { most }
}

/// The widths that are worth trying along an axis. One that is `whole` lies inside each run.
fn choices_along(job: &Job, axis: usize, whole: bool, spare: u64, most_windows: u64) -> Vec<MicrotileAxis> {
    let (len, windows) = (results_along(job, axis), job.axes[axis].windows());
    let choice = |width: u64| {
        let elements = width + spare;
        let cover = match &windows {
            Some(windows) => Cover::of_windows(windows, width, elements, most_windows),
            // Planes with different samples have different windows.
            None if has_samples(job) => (elements == 1).then(|| Cover::of_batch(width, elements)),
            None => (whole || width.is_power_of_two()).then(|| Cover::of_batch(width, elements)),
        };
        Some(MicrotileAxis { axis, len, width, elements, windowed: windows.is_some(), cover: cover? })
    };
    let widths = if whole { len..=len } else { 1..=WIDEST.min(len + spare) };
    widths.filter_map(choice).collect()
}

impl Microtile<'_> {
    fn widths(&self) -> Vec<u64> {
        self.axes.iter().map(|axis| axis.width).collect()
    }

    fn run_len(&self) -> u64 {
        self.axes[..self.run_rank].iter().map(|axis| axis.elements).product()
    }

    fn starts_inside_words(&self) -> bool {
        self.axes.iter().any(|axis| axis.elements > axis.width)
    }

    /// The windows of a microtile, each with its terms. The items of a window have the same terms, so they count once.
    fn windows(&self, pool: &Pool, checks: bool) -> Vec<GatheredWindow> {
        let reads = self.axes.iter().enumerate().map(|(place, axis)| {
            let count = if place == 0 && !axis.windowed { 1 } else { axis.cover.windows.len() };
            (0..count as u64).filter(|&step| !axis.cover.windows[step as usize].is_empty())
        });
        let window = |steps: Vec<u64>| {
            let along = || self.axes.iter().zip(&steps);
            let covered = combinations(along().map(|(axis, &step)| axis.cover.windows[step as usize].clone()));
            let terms = covered.iter().map(|covered| self.term(covered, pool.index_in_window())).collect();
            let checked = checks && along().all(|(axis, step)| axis.cover.owned.contains(step));
            GatheredWindow { steps, checked, terms }
        };
        combinations(reads).into_iter().map(window).collect()
    }

    /// The term for an element, given its coordinate and its tap along each axis.
    fn term(&self, covered: &[(u64, u64)], index_in_window: bool) -> GatheredTerm {
        let number = self.axes.iter().zip(covered).rfold(0, |outer, (axis, (at, _))| outer * axis.elements + at);
        let digits = covered.iter().map(|&(at, tap)| if index_in_window { tap } else { at }).collect();
        GatheredTerm { run: number / self.run_len(), element: number % self.run_len(), digits }
    }

    fn runs_of(&self, operand: &Operand) -> Runs {
        if operand.writes {
            let items = self.store_items;
            return Runs { items, stride: 1, ragged: self.starts_inside_words(), steps: vec![items as i64] };
        }
        let (first, stride) = (&self.axes[0], operand.strides[self.axes[0].axis]);
        let items = match (operand.side, operand.role) {
            (Side::Taps, _) => self.items(),
            (Side::Results, Role::PoolInput) => first.elements,
            (Side::Results, _) => return Runs { items: 1, stride: 0, ragged: true, steps: Vec::new() },
        };
        let outer_axes = self.axes[1..].iter().filter(|axis| axis.windowed || axis.len > 1);
        let mut steps = Vec::from_iter(outer_axes.map(|axis| operand.strides[axis.axis]));
        steps.extend((first.microtiles() > 1).then(|| stride * first.width as i64));
        Runs { items, stride, ragged: true, steps }
    }

    fn key(&self, pool: &Pool, share: Share, workgroup: u64) -> GradGather {
        let (axes, checks) = (pool.key(), pool.job.status == Some(Status::Reports));
        let (periodic, searched) = axes.pooled.iter().partition(|&&axis| self.axes[axis].cover.periodic);
        let (first, row_axis, widths) = (self.axes[0], self.run_rank - 1, self.widths());
        let row_pitch: u64 = widths[..row_axis].iter().product();
        let run_starts = |axis: usize| if axis <= row_axis { 0..1 } else { 0..widths[axis] };
        GradGather {
            share,
            checks,
            workgroup,
            periodic,
            searched,
            // A valid index into the plane can only name an input of its window.
            tests_taps: !axes.has_indices || axes.index_in_window,
            windows: self.windows(pool, checks),
            items: self.items(),
            ragged_items: self.items() > 1 && (first.elements > first.width || !first.len.is_multiple_of(first.width)),
            runs: combinations((0..axes.rank).map(run_starts)),
            run_len: self.run_len(),
            row_axis,
            row_pitch,
            outer_axes: (self.run_rank..axes.rank).collect(),
            stores: (0..row_pitch * widths[row_axis]).step_by(self.store_items as usize).collect(),
            store_items: self.store_items,
            starts_inside_words: self.starts_inside_words(),
            widths,
            pool: axes,
        }
    }

    fn dispatch(&self, tile: &Tile, pool: &Pool, gradient: Gradient, work: Work) -> Dispatch {
        let Tile { job, bounds, target, .. } = *tile;
        let mut launch = Launch::new(job, target);
        for (operand, bound) in job.operands.iter().zip(bounds) {
            launch.access(operand, bound, self.runs_of(operand));
        }
        let (microtiles, workgroup) = (self.product(MicrotileAxis::microtiles), target.tuning.workgroup.min(WORKGROUP));
        let period = |cover: &Cover| Period { first: wrapping(cover.first), step: word(cover.step) };
        let params = GatherParams {
            axes: pool.params(gradient.counted),
            index_values: pool.index_values(0),
            microtiles: word(microtiles),
            microtiles_along: self.axes.iter().map(|axis| FastDivisor(axis.microtiles())).collect(),
            periods: self.axes.iter().map(|axis| period(&axis.cover)).collect(),
        };
        let key = self.key(pool, gradient.share, workgroup);
        launch.finish(Traversal::GradGather(key), params, microtiles.div_ceil(workgroup), work)
    }
}
