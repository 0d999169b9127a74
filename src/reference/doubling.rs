//! Folds boxes that overlap heavily, in time that grows with the logarithm of their size.

use std::array;
use std::ops::Range;

use rayon::prelude::*;

use super::memory::tabulate;
use super::planes::{PerAxis, unravel};
use crate::Result;
use crate::op::Run;

/// A block of this many states stays in the cache.
const BLOCK_STATES: u64 = 1 << 14;

/// A block is at least this many boxes long, since the points near its ends are folded for its neighbours too.
const BLOCK_SPANS: u64 = 4;

/// For each target, a box of points whose terms are combined.
pub(super) struct Boxes<'a, S> {
    /// The points of a target's box along an axis. Along one axis, all runs have the same step.
    pub run: &'a (dyn Fn(usize, u64) -> Run + Sync),
    pub term: &'a (dyn Fn(PerAxis<u64>) -> S + Sync),
    pub identity: S,
    pub combine: &'a (dyn Fn(S, S) -> S + Sync),
    pub store: &'a (dyn Fn(PerAxis<u64>, S) + Sync),
}

impl<S: Copy + Send + Sync> Boxes<'_, S> {
    pub fn fold(&self, targets: PerAxis<Range<u64>>) -> Result<()> {
        let reaches: PerAxis<_> = array::from_fn(|axis| reach(targets[axis].clone(), &|at| (self.run)(axis, at)));
        let shape = reaches.clone().map(|(points, _)| points.end.saturating_sub(points.start));
        let long = (0..3).filter(|&axis| shape[axis] > 2 * BLOCK_SPANS * reaches[axis].1);
        let long = long.max_by_key(|&axis| shape[axis] / reaches[axis].1);
        let Some(axis) = long.filter(|_| shape.iter().product::<u64>() > BLOCK_STATES) else {
            return self.fold_block(&targets, reaches.map(|(points, _)| points.start), shape);
        };
        let middle = targets[axis].start.midpoint(targets[axis].end);
        let (mut low, mut high) = (targets.clone(), targets);
        (low[axis].end, high[axis].start) = (middle, middle);
        let (low, high) = rayon::join(|| self.fold(low), || self.fold(high));
        low.and(high)
    }

    fn fold_block(&self, targets: &PerAxis<Range<u64>>, origin: PerAxis<u64>, mut shape: PerAxis<u64>) -> Result<()> {
        let point = |origin: PerAxis<u64>, within: PerAxis<u64>| array::from_fn(|axis| origin[axis] + within[axis]);
        let mut states = tabulate(shape.iter().product(), |at| (self.term)(point(origin, unravel(at, shape))))?;
        let counts = targets.clone().map(|targets| targets.end - targets.start);
        // The axes that shrink go first, so that no array is larger than the first or the last.
        let mut axes = [0, 1, 2];
        axes.sort_by_key(|&axis| counts[axis] > shape[axis]);
        for axis in axes {
            let within = |run: Run| Run { first: run.first.wrapping_sub(origin[axis]), ..run };
            let runs = tabulate(counts[axis], |target| within((self.run)(axis, targets[axis].start + target)))?;
            let lines = [shape[..axis].iter().product(), shape[axis], shape[axis + 1..].iter().product()];
            states = fold_runs(states, lines, &runs, self.identity, self.combine)?;
            shape[axis] = counts[axis];
        }
        let first = targets.clone().map(|targets| targets.start);
        let states = states.into_par_iter().enumerate();
        states.for_each(|(at, state)| (self.store)(point(first, unravel(at as u64, shape)), state));
        Ok(())
    }
}

/// Replaces the middle axis of `states` by `runs` of it. In round `r`, a state stands for the `2^r` points from its
/// own on, and each run whose count has that bit takes one.
fn fold_runs<S: Copy + Send + Sync>(
    mut states: Vec<S>,
    [outer, len, inner]: [u64; 3],
    runs: &[Run],
    identity: S,
    combine: &(dyn Fn(S, S) -> S + Sync),
) -> Result<Vec<S>> {
    let mut folded = tabulate(outer * runs.len() as u64 * inner, |_| identity)?;
    let longest = runs.iter().copied().max_by_key(|run| run.count).unwrap_or_default();
    for points in (0..u64::BITS).map(|round| 1 << round).take_while(|&points| points <= longest.count) {
        if points > 1 {
            // What this makes of the end of one line and the start of the next is never taken.
            let with_next = |at: u64| {
                let own = states[at as usize];
                states.get((at + points / 2 * longest.step * inner) as usize).map_or(own, |&next| combine(own, next))
            };
            states = tabulate(states.len() as u64, with_next)?;
        }
        folded.par_chunks_mut(inner.max(1) as usize).enumerate().for_each(|(row, folded)| {
            let (line, run) = ((row / runs.len()) as u64, runs[row % runs.len()]);
            if run.count & points != 0 {
                let start = (line * len + run.first + run.count % points * run.step) * inner;
                folded.iter_mut().zip(&states[start as usize..]).for_each(|(sum, &next)| *sum = combine(*sum, next));
            }
        });
    }
    Ok(folded)
}

/// The points that the runs of `targets` lie among, and the span of the longest.
fn reach(targets: Range<u64>, run: &(dyn Fn(u64) -> Run + Sync)) -> (Range<u64>, u64) {
    let runs = targets.into_par_iter().map(run).filter(|run| run.count > 0);
    let spans = runs.map(|run| (run.first, (run.count - 1) * run.step + 1));
    let reaches = spans.map(|(first, span)| (first..first + span, span));
    reaches.reduce_with(|a, b| (a.0.start.min(b.0.start)..a.0.end.max(b.0.end), a.1.max(b.1))).unwrap_or((0..0, 1))
}
