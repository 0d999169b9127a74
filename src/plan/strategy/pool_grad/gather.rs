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

use std::rc::Rc;

use super::axes::{Pool, PoolAxis, WORKGROUP, has_samples, memory_order, results_along};
use super::cost::{self, MicrotileAxis};
use super::reach::Cover;
use crate::kernel::{
    Bits, FastDivisor, GatheredTerm, GatheredWindow, GradGather, Holds, Power, Role, Share, Traversal,
};
use crate::kernel::{WORD, alignment, uniform, word, wrapping};
use crate::plan::device::Work;
use crate::plan::ir::{Gradient, Job, Operand, Pattern, Side, Status};
use crate::plan::output::Dispatch;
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

/// One way to cut a tile into microtiles.
struct Gather {
    gradient: Gradient,
    axes: Vec<Rc<MicrotileAxis>>,
    /// A run is the part of a microtile that is adjacent in the output. It passes through so many axes.
    run_rank: usize,
    store_items: u64,
}

pub fn offer(tile: &Tile) -> Option<Offer> {
    let job = tile.job;
    let Pattern::PoolGrad(gradient) = job.pattern else { return None };
    let (y, order) = (job.y(), memory_order(job, job.y()));
    let stores_vectors =
        matches!(y.holds, Holds::Elements(_)) && y.strides[order[0]] == 1 && tile.bounds.last()?.whole_vec4s;
    if tile.is_small() || job.operator.long || !stores_vectors {
        return None;
    }
    // A few channels and their pixels can make one run, which is up to 2.8 times as fast on an H100.
    let channels = results_along(job, order[0]);
    let joins =
        channels <= WIDEST / 2 && y.strides[order[1]] == channels as i64 && !matches!(gradient.share, Share::Lp(_));
    let candidates = (1..=if joins { 2 } else { 1 }).filter_map(|run_rank| cheapest(tile, gradient, &order, run_rank));
    let (work, gather) = candidates.min_by_key(|(work, _)| tile.price(work) as u64)?;
    Some(tile.offer(gather.dispatch(tile, work)))
}

/// The cheapest of the microtiles whose runs pass through `run_rank` axes.
fn cheapest(tile: &Tile, gradient: Gradient, order: &[usize], run_rank: usize) -> Option<(Work, Gather)> {
    let (job, size) = (tile.job, tile.job.y().size());
    let row_alignment = row_alignment(tile, order, run_rank)?;
    let most_windows = most_windows(tile, gradient.share);
    let choices = Vec::from_iter(order.iter().enumerate().map(|(place, &axis)| {
        // Where rows start inside a word, a run has a spare element to fill its last word with.
        let spare = u64::from(row_alignment < WORD && place + 1 == run_rank);
        choices_along(job, axis, place + 1 < run_rank, spare, most_windows)
    }));

    let mut best: Option<(Work, Gather)> = None;
    each_microtile(&choices, &mut Vec::new(), tile.target.tuning.grad_elements, &mut |axes| {
        let run_bytes = axes[..run_rank].iter().map(|axis| axis.width).product::<u64>() * size;
        let store_items = alignment(run_bytes, [1]).min(row_alignment.max(WORD)) / size;
        let gather = Gather { gradient, axes: axes.to_vec(), run_rank, store_items };
        if run_bytes.is_multiple_of(WORD)
            && gather.product(|axis| axis.cover.terms) <= tile.target.most_unrolled_taps()
            && let Some(work) = gather.work(job, most_windows)
            && best.as_ref().is_none_or(|(least, _)| tile.price(&work) < tile.price(least))
        {
            best = Some((work, gather));
        }
    });
    best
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
fn choices_along(job: &Job, axis: usize, whole: bool, spare: u64, most_windows: u64) -> Vec<Rc<MicrotileAxis>> {
    let (len, windows) = (results_along(job, axis), job.axes[axis].windows());
    let choice = |width: u64| {
        let elements = width + spare;
        let cover = match &windows {
            Some(windows) => Cover::of_windows(windows, width, elements, most_windows),
            // Planes with different samples have different windows.
            None if has_samples(job) => (elements == 1).then(|| Cover::of_batch(width, elements)),
            None => (whole || width.is_power_of_two()).then(|| Cover::of_batch(width, elements)),
        };
        Some(Rc::new(MicrotileAxis { axis, len, width, elements, windowed: windows.is_some(), cover: cover? }))
    };
    let widths = if whole { len..=len } else { 1..=WIDEST.min(len + spare) };
    widths.filter_map(choice).collect()
}

/// Calls `visit` with each microtile of at most `room` elements that has one of the choices along every axis.
fn each_microtile(
    choices: &[Vec<Rc<MicrotileAxis>>],
    chosen: &mut Vec<Rc<MicrotileAxis>>,
    room: u64,
    visit: &mut impl FnMut(&[Rc<MicrotileAxis>]),
) {
    let Some(next) = choices.get(chosen.len()) else { return visit(chosen) };
    for axis in next.iter().filter(|axis| axis.width <= room) {
        chosen.push(axis.clone());
        each_microtile(choices, chosen, room / axis.width, visit);
        chosen.pop();
    }
}

impl Gather {
    fn product(&self, factor: impl Fn(&MicrotileAxis) -> u64) -> u64 {
        self.axes.iter().fold(1, |product, axis| factor(axis).saturating_mul(product))
    }

    /// The work of the whole tile, unless a microtile has too much to unroll.
    fn work(&self, job: &Job, most_windows: u64) -> Option<Work> {
        let (windows, terms) = (self.product(|axis| axis.cover.read), self.product(|axis| axis.cover.terms));
        let most_terms = if self.gradient.share == Share::Lp(Power::Other) { MOST_POWER_TERMS } else { MOST_TERMS };
        let microtile = cost::Microtile { axes: &self.axes, run_rank: self.run_rank, store_items: self.store_items };
        (windows <= most_windows && terms <= most_terms).then(|| cost::of_gather(job, self.gradient.share, &microtile))
    }

    /// The planes that are read at once.
    fn items(&self) -> u64 {
        if self.axes[0].windowed { 1 } else { self.axes[0].elements }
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
            (0..count as u64).filter(|&step| !axis.cover.windows[step as usize].is_empty()).collect()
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

    fn key(&self, pool: &Pool, workgroup: u64) -> GradGather {
        let (axes, checks) = (pool.key(), pool.job.status == Some(Status::Reports));
        let (periodic, searched) = axes.pooled.iter().partition(|&&axis| self.axes[axis].cover.periodic);
        let (first, row_axis) = (&self.axes[0], self.run_rank - 1);
        let widths = Vec::from_iter(self.axes.iter().map(|axis| axis.width));
        let row_pitch: u64 = widths[..row_axis].iter().product();
        let run_starts = |axis: usize| if axis <= row_axis { vec![0] } else { (0..widths[axis]).collect() };
        GradGather {
            share: self.gradient.share,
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

    fn dispatch(&self, &Tile { job, bounds, target, .. }: &Tile, work: Work) -> Dispatch {
        let mut launch = Launch::new(job, target);
        for (operand, bound) in job.operands.iter().zip(bounds) {
            launch.access(operand, bound, self.runs_of(operand));
        }
        let pool = Pool { job, order: &memory_order(job, job.y()), indices: self.gradient.indices };
        let (microtiles, workgroup) = (self.product(MicrotileAxis::microtiles), target.tuning.workgroup.min(WORKGROUP));
        let period = |cover: &Cover| Period { first: wrapping(cover.first), step: word(cover.step) };
        let params = GatherParams {
            axes: pool.params(self.gradient.counted),
            index_values: pool.index_values(0),
            microtiles: word(microtiles),
            microtiles_along: self.axes.iter().map(|axis| FastDivisor(axis.microtiles())).collect(),
            periods: self.axes.iter().map(|axis| period(&axis.cover)).collect(),
        };
        launch.finish(Traversal::GradGather(self.key(&pool, workgroup)), params, microtiles.div_ceil(workgroup), work)
    }
}

/// Every way to pick one entry from each list. That of the first list varies fastest.
fn combinations<T: Copy>(lists: impl Iterator<Item = Vec<T>>) -> Vec<Vec<T>> {
    lists.fold(vec![Vec::new()], |picks, list| {
        list.iter().flat_map(|&entry| picks.iter().map(move |pick| [&pick[..], &[entry]].concat())).collect()
    })
}
