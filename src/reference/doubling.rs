//! Folds boxes that overlap heavily, in time that grows with the logarithm of their size, and in bounded scratch.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{array, mem};

use rayon::prelude::*;

use super::allocator::{Allocator, Counted, PIECE};
use super::planes::{PerAxis, Ranges, fold_box, unravel};
use super::region::{halves, len, longest_dim, volume};
use crate::Result;
use crate::op::Run;

/// A block of this many states stays in the cache.
const BLOCK_STATES: u64 = 1 << 14;

/// A block is at least this many boxes long, since the points near its ends are folded for its neighbours too.
const BLOCK_SPANS: u64 = 4;

/// The points of a target's box along an axis. Along one axis, all runs have the same step.
type Runs<'a> = &'a (dyn Fn(usize, u64) -> Run + Sync);

/// The shape of the blocks in which targets are taken, and a workspace for each thread that takes them.
pub(super) struct Doubling<S> {
    block: PerAxis<u64>,
    workspaces: Vec<Workspace<S>>,
}

pub(super) struct Workspace<S> {
    /// Three arrays that take turns.
    states: [Counted<S>; 3],
    /// For each target of a block.
    totals: Counted<S>,
    runs: Counted<Run>,
}

/// For each target, a box of points whose terms are combined.
pub(super) struct Boxes<'a, S> {
    pub run: Runs<'a>,
    pub term: &'a (dyn Fn(PerAxis<u64>) -> S + Sync),
    pub identity: S,
    pub combine: &'a (dyn Fn(S, S) -> S + Sync),
    pub store: &'a (dyn Fn(PerAxis<u64>, S) + Sync),
}

/// What the runs of some targets cover along one axis.
struct Reach {
    points: Range<u64>,
    /// The shortest and the longest distance from the first point of a run to just past its last.
    spans: [u64; 2],
}

impl<S: Copy + Send + Sync> Doubling<S> {
    /// For so many `planes` of `targets`, whose runs are about those of `run`.
    pub fn new(allocator: &Allocator, planes: u64, targets: PerAxis<u64>, run: Runs, identity: S) -> Result<Self> {
        let room = allocator.room_for(4 * size_of::<S>() + size_of::<Run>());
        let (block, points) = choose_block(targets, run, room);
        // Other blocks may reach a little further than the one that was measured.
        let (block_targets, capacity) = (block.iter().product(), (points + points / 8).min(room));
        let capacity = capacity.max(block_targets);
        let blocks = (0..3).fold(planes, |count, axis| count * targets[axis].div_ceil(block[axis]));
        let workspace = |_| {
            let states = |len| allocator.filled(len, || identity);
            Ok(Workspace {
                states: [states(capacity)?, states(capacity)?, states(capacity)?],
                totals: states(block_targets)?,
                runs: allocator.filled(block.into_iter().fold(0, u64::max), Run::default)?,
            })
        };
        let workers = (room / capacity).min(blocks).min(rayon::current_num_threads() as u64);
        Ok(Self { block, workspaces: (0..workers).map(workspace).collect::<Result<_>>()? })
    }

    /// Visits each block of `targets` in each of so many `planes`, in parallel.
    pub fn each_block(
        &mut self,
        planes: u64,
        targets: Ranges,
        visit: &(dyn Fn(u64, Ranges, &mut Workspace<S>) + Sync),
    ) {
        let (block, taken) = (self.block, AtomicU64::new(0));
        let grid = array::from_fn(|axis| len(&targets[axis]).div_ceil(block[axis]));
        let per_plane: u64 = grid.iter().product();
        self.workspaces.par_iter_mut().for_each(|workspace| {
            while let Some(number) = Some(taken.fetch_add(1, Relaxed)).filter(|&number| number < planes * per_plane) {
                let place = unravel(number % per_plane, grid);
                let range = |axis: usize| {
                    let start = targets[axis].start + place[axis] * block[axis];
                    start..targets[axis].end.min(start + block[axis])
                };
                visit(number / per_plane, array::from_fn(range), workspace);
            }
        });
    }
}

/// The shape of a block of at most `room` targets, and the number of points that one in the middle reaches.
fn choose_block(targets: PerAxis<u64>, run: Runs, room: u64) -> (PerAxis<u64>, u64) {
    let mut block = targets;
    loop {
        let reaches: PerAxis<Reach> = array::from_fn(|axis| {
            let first = (targets[axis] - block[axis]) / 2;
            Reach::of(first..first + block[axis], &|target| run(axis, target))
        });
        let points: u64 = reaches.iter().map(|reach| len(&reach.points)).product();
        let spans = |axis: usize| len(&reaches[axis].points) / reaches[axis].spans[1].max(1);
        let wanted = |&axis: &usize| {
            let too_many = block.iter().product::<u64>() > room;
            too_many || points > BLOCK_STATES && spans(axis) >= 2 * BLOCK_SPANS
        };
        match (0..3).filter(|&axis| block[axis] > 1).max_by_key(|&axis| (spans(axis), block[axis])).filter(wanted) {
            Some(axis) => block[axis] = block[axis].div_ceil(2),
            None => return (block, points),
        }
    }
}

impl<S: Copy + Send + Sync> Boxes<'_, S> {
    pub fn fold(&self, targets: Ranges, workspace: &mut Workspace<S>) {
        let (count, shape) = (volume(&targets) as usize, targets.each_ref().map(len));
        workspace.totals[..count].fill(self.identity);
        self.add(&targets, array::from_fn(|_| 0..u64::MAX), workspace);
        let totals = workspace.totals[..count].par_iter().enumerate();
        totals.for_each(|(at, &total)| (self.store)(point(&targets, unravel(at as u64, shape)), total));
    }

    /// Combines the points that lie `within` a box into the totals, in as many parts as the workspace needs.
    fn add(&self, targets: &Ranges, within: Ranges, workspace: &mut Workspace<S>) {
        let run = |axis: usize, target| (self.run)(axis, target).within(&within[axis]);
        let reaches: PerAxis<_> = array::from_fn(|axis| Reach::of(targets[axis].clone(), &|target| run(axis, target)));
        let points = reaches.each_ref().map(|reach| reach.points.clone());
        let Workspace { states, totals, runs } = workspace;
        let totals = totals[..volume(targets) as usize].par_iter_mut().with_min_len(PIECE);
        if volume(&points) == 0 {
            return;
        }
        if reaches.iter().all(|reach| reach.spans[0] == len(&reach.points)) {
            // Every target has all of these points.
            let runs = array::from_fn(|axis| run(axis, targets[axis].start));
            let common = fold_box(runs, self.identity, &self.term, &self.combine);
            return totals.for_each(|total| *total = (self.combine)(*total, common));
        }
        if volume(&points) > states[0].len() as u64 {
            return halves(&points, longest_dim(&points))
                .into_iter()
                .for_each(|half| self.add(targets, half, workspace));
        }
        let (mut shape, counts) = (points.each_ref().map(len), targets.each_ref().map(len));
        let terms = states[0][..volume(&points) as usize].par_iter_mut().with_min_len(PIECE).enumerate();
        terms.for_each(|(at, state)| *state = (self.term)(point(&points, unravel(at as u64, shape))));
        // The axes that shrink go first, so that no array is larger than the first or the last.
        let mut axes = [0, 1, 2];
        axes.sort_by_key(|&axis| counts[axis] > shape[axis]);
        for axis in axes {
            let runs = &mut runs[..counts[axis] as usize];
            runs.par_iter_mut().with_min_len(PIECE).enumerate().for_each(|(at, relative)| {
                let run = run(axis, targets[axis].start + at as u64);
                *relative = Run { first: run.first.wrapping_sub(points[axis].start), ..run };
            });
            let lines = [shape[..axis].iter().product(), shape[axis], shape[axis + 1..].iter().product()];
            self.fold_runs(states, lines, runs);
            shape[axis] = counts[axis];
        }
        totals.zip(&states[0][..]).for_each(|(total, &part)| *total = (self.combine)(*total, part));
    }

    /// Replaces the middle axis of the first array by `runs` of it. In round `r`, a state stands for the `2^r` points
    /// from its own on, and each run whose count has that bit takes one.
    fn fold_runs(&self, [states, spare, folded]: &mut [Counted<S>; 3], [outer, len, inner]: [u64; 3], runs: &[Run]) {
        let (count, results) = ((outer * len * inner) as usize, (outer * inner) as usize * runs.len());
        folded[..results].fill(self.identity);
        let longest = runs.iter().copied().max_by_key(|run| run.count).unwrap_or_default();
        for points in (0..u64::BITS).map(|round| 1 << round).take_while(|&points| points <= longest.count) {
            if points > 1 {
                // What this makes of the end of one line and the start of the next is never taken.
                let (halves, gap) = (&states[..count], (points / 2 * longest.step * inner) as usize);
                spare[..count].par_iter_mut().with_min_len(PIECE).enumerate().for_each(|(at, state)| {
                    *state = halves.get(at + gap).map_or(halves[at], |&next| (self.combine)(halves[at], next));
                });
                mem::swap(states, spare);
            }
            folded[..results].par_chunks_mut(inner as usize).enumerate().for_each(|(row, folded)| {
                let (line, run) = ((row / runs.len()) as u64, runs[row % runs.len()]);
                if run.count & points != 0 {
                    let start = (line * len + run.first + run.count % points * run.step) * inner;
                    let taken = folded.iter_mut().zip(&states[start as usize..]);
                    taken.for_each(|(sum, &next)| *sum = (self.combine)(*sum, next));
                }
            });
        }
        mem::swap(states, folded);
    }
}

fn point(ranges: &Ranges, within: PerAxis<u64>) -> PerAxis<u64> {
    array::from_fn(|axis| ranges[axis].start + within[axis])
}

impl Reach {
    fn of(targets: Range<u64>, run: &(dyn Fn(u64) -> Run + Sync)) -> Self {
        let no_points = || Range { start: u64::MAX, end: 0 };
        let of_run = |run: Run| match run.count.checked_sub(1).map(|gaps| gaps * run.step + 1) {
            Some(span) => Self { points: run.first..run.first + span, spans: [span; 2] },
            None => Self { points: no_points(), spans: [0; 2] },
        };
        let both = |a: Self, b: Self| Self {
            points: a.points.start.min(b.points.start)..a.points.end.max(b.points.end),
            spans: [a.spans[0].min(b.spans[0]), a.spans[1].max(b.spans[1])],
        };
        targets.into_par_iter().map(run).map(of_run).reduce(|| Self { points: no_points(), spans: [u64::MAX, 0] }, both)
    }
}
