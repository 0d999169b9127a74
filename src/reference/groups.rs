//! Folds the entries of a list that name the same position, in bounded scratch.
//!
//! A list that fits is sorted at once. A longer one takes a pass for each range of positions. Either a range has so few
//! entries that they can be sorted together, or it is so narrow that it can carry a state for each position.

use std::ops::Range;

use rayon::prelude::*;

use super::allocator::{Allocator, Counted};
use super::fold::{BLOCK, in_blocks};
use super::walk::{LINES, Walk};
use crate::Result;

/// A position, and what to fold there.
pub(super) type Entry = (u64, u64);

/// In the place of an entry that names no position.
const NO_ENTRY: Entry = (u64::MAX, 0);

/// A list is read in pieces, this many of which fill a sort.
const PIECES_PER_SORT: u64 = 8;

/// Lists, each of which serves some lines. A line is known by its offsets in `N` layouts.
pub(super) struct Groups<'a, const N: usize, S> {
    pub lines: &'a Walk<N>,
    /// So many lines in a row have one list.
    pub lines_per_list: u64,
    /// The length of a list.
    pub entries: u64,
    /// Every position is below this.
    pub positions: u64,
    /// An entry of a line's list, by its number.
    pub entry: &'a (dyn Fn(&[u64; N], u64) -> Option<Entry> + Sync),
    /// The state of a few entries in a line.
    pub fold: &'a (dyn Fn(&[u64; N], &[Entry]) -> S + Sync),
    pub combine: &'a (dyn Fn(S, S) -> S + Sync),
    /// Gets the state of each position that an entry names.
    pub store: &'a (dyn Fn(&[u64; N], u64, S) + Sync),
}

/// The scratch of one thread.
pub(super) struct Workspace<S> {
    sorted: Counted<Entry>,
    /// How many entries are read at a time.
    piece: u64,
    /// A state for each position of a bucket, in each of a few lines.
    carried: Counted<Option<S>>,
    /// The entries in each bucket of positions.
    counts: Counted<u64>,
}

impl<const N: usize, S: Copy + Send + Sync> Groups<'_, N, S> {
    fn lists(&self) -> u64 {
        self.lines.len() / self.lines_per_list
    }

    pub fn workspaces(&self, allocator: &Allocator) -> Result<Vec<Workspace<S>>> {
        let room = allocator.part(2).room_for(size_of::<Entry>());
        let (mut workers, mut carried, mut buckets) = (room / self.entries, 0, 0);
        if self.entries > room {
            let lines = self.lines_per_list.min(LINES);
            let bucket = allocator.part(2 * lines).room_for(size_of::<Option<S>>()).min(self.positions);
            (workers, carried, buckets) = (1, bucket * lines, self.positions.div_ceil(bucket));
        }
        let workspace = |_| {
            Ok(Workspace {
                sorted: allocator.filled(self.entries.min(room), || NO_ENTRY)?,
                piece: room.div_ceil(PIECES_PER_SORT),
                carried: allocator.filled(carried, || None)?,
                counts: allocator.filled(buckets, || 0)?,
            })
        };
        (0..workers.min(self.lists()).min(rayon::current_num_threads() as u64)).map(workspace).collect()
    }

    pub fn run(&self, mut workspaces: Vec<Workspace<S>>) {
        let lists_per_worker = self.lists().div_ceil(workspaces.len() as u64);
        workspaces.par_iter_mut().enumerate().for_each(|(worker, workspace)| {
            let first = worker as u64 * lists_per_worker;
            for list in first..self.lists().min(first + lists_per_worker) {
                let lines = list * self.lines_per_list..(list + 1) * self.lines_per_list;
                if workspace.counts.is_empty() {
                    self.sort_range(lines, 0..self.positions, workspace);
                } else {
                    self.run_in_passes(lines, workspace);
                }
            }
        });
    }

    fn run_in_passes(&self, lines: Range<u64>, workspace: &mut Workspace<S>) {
        let Workspace { sorted, piece, carried, counts } = workspace;
        let (bucket, buckets) = (carried.len() as u64 / self.lines_per_list.min(LINES), counts.len());
        counts.fill(0);
        self.collect(lines.start, 0..self.positions, sorted, *piece, |entries| {
            entries.iter().for_each(|(position, _)| counts[(position / bucket) as usize] += 1);
        });
        // With room for a piece to spare, `collect` hands all entries over together.
        let (sortable, mut next) = (sorted.len() as u64 - *piece, 0);
        while next < buckets {
            let (first, mut entries) = (next, workspace.counts[next]);
            next += 1;
            while next < buckets && entries + workspace.counts[next] <= sortable {
                entries += workspace.counts[next];
                next += 1;
            }
            let positions = first as u64 * bucket..self.positions.min(next as u64 * bucket);
            if entries > sortable {
                self.carry_range(lines.clone(), positions, workspace);
            } else if entries > 0 {
                self.sort_range(lines.clone(), positions, workspace);
            }
        }
    }

    fn sort_range(&self, lines: Range<u64>, positions: Range<u64>, workspace: &mut Workspace<S>) {
        self.collect(lines.start, positions, &mut workspace.sorted, workspace.piece, |entries| {
            entries.par_sort_unstable();
            (0..self.lines_per_list.div_ceil(LINES)).into_par_iter().for_each(|batch| {
                let lines = self.batch(lines.start + batch * LINES, lines.end);
                entries.par_chunk_by(|a, b| a.0 == b.0).for_each(|group| {
                    lines.iter().for_each(|line| (self.store)(line, group[0].0, self.fold_group(line, group)));
                });
            });
        });
    }

    fn carry_range(&self, lines: Range<u64>, positions: Range<u64>, workspace: &mut Workspace<S>) {
        let Workspace { sorted, piece, carried, .. } = workspace;
        for first in lines.clone().step_by(LINES as usize) {
            let lines = self.batch(first, lines.end);
            let carried = &mut carried[..(positions.end - positions.start) as usize * lines.len()];
            carried.fill(None);
            self.collect(first, positions.clone(), sorted, *piece, |entries| {
                entries.par_sort_unstable();
                self.carry(&lines, entries, positions.start, carried);
            });
            carried.par_chunks(lines.len()).enumerate().for_each(|(at, states)| {
                for (line, state) in lines.iter().zip(states) {
                    state.iter().for_each(|&state| (self.store)(line, positions.start + at as u64, state));
                }
            });
        }
    }

    /// Combines sorted `entries` into `carried`, which has a state for each line at each position from `first` on.
    fn carry(&self, lines: &[[u64; N]], entries: &[Entry], first: u64, carried: &mut [Option<S>]) {
        let half = carried.len() / lines.len() / 2;
        if entries.len() as u64 > BLOCK && half > 0 {
            let middle = first + half as u64;
            let (low, high) = entries.split_at(entries.partition_point(|entry| entry.0 < middle));
            let (below, above) = carried.split_at_mut(half * lines.len());
            rayon::join(|| self.carry(lines, low, first, below), || self.carry(lines, high, middle, above));
            return;
        }
        for group in entries.chunk_by(|a, b| a.0 == b.0) {
            for (line, state) in lines.iter().zip(&mut carried[(group[0].0 - first) as usize * lines.len()..]) {
                let next = self.fold_group(line, group);
                *state = Some(state.map_or(next, |state| (self.combine)(state, next)));
            }
        }
    }

    /// The line `first` and its next neighbours before `end`.
    fn batch(&self, first: u64, end: u64) -> Vec<[u64; N]> {
        self.lines.batch(first..end.min(first + LINES))
    }

    /// Reads the list of a line, and hands the entries that name `wanted` positions to `take`, each time that `buffer`
    /// has no room for another piece and at the end.
    fn collect(
        &self,
        line: u64,
        wanted: Range<u64>,
        buffer: &mut [Entry],
        piece: u64,
        mut take: impl FnMut(&mut [Entry]),
    ) {
        let (line, mut kept) = (self.lines.at(line), 0);
        for first in (0..self.entries).step_by(piece as usize) {
            let count = piece.min(self.entries - first) as usize;
            if kept + count > buffer.len() {
                take(&mut buffer[..kept]);
                kept = 0;
            }
            let read = kept..kept + count;
            let entries = buffer[read.clone()].par_iter_mut().with_min_len(BLOCK as usize).enumerate();
            entries.for_each(|(at, entry)| *entry = (self.entry)(&line, first + at as u64).unwrap_or(NO_ENTRY));
            for at in read {
                buffer[kept] = buffer[at];
                kept += usize::from(wanted.contains(&buffer[at].0));
            }
        }
        take(&mut buffer[..kept]);
    }

    fn fold_group(&self, line: &[u64; N], group: &[Entry]) -> S {
        let block = |range: Range<u64>| (self.fold)(line, &group[range.start as usize..range.end as usize]);
        in_blocks(0..group.len() as u64, &block, self.combine)
    }
}
