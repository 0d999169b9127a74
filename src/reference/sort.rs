//! Sorts and top-k.

use std::ops::Range;

use rayon::prelude::*;

use super::Operand;
use super::allocator::PIECE;
use super::extreme::Extreme;
use super::fold::BLOCK;
use super::walk::{Walk, shift};
use crate::Result;
use crate::op::Sort;

/// A key and a position. No two of a line are equal, and the result has them in ascending order.
type Entry = (i64, u64);

/// After the entry of any element.
const NO_ENTRY: Entry = (i64::MAX, u64::MAX);

pub(super) fn run(sort: Sort, input: Operand, outputs: &[Operand]) -> Result<()> {
    let layouts = [input, outputs[0], outputs[outputs.len() - 1]].map(Operand::layout);
    let [len, k, _] = layouts.map(|layout| layout.shape[sort.dim]);
    let lines = Walk::new(layouts, input.layout().memory_order().into_iter().filter(|&dim| dim != sort.dim));
    // With room for twice the winners, a selection is paid for by the entries that it drops.
    let capacity = len.min(2 * k + BLOCK);
    let sorter = Sorter {
        input,
        outputs,
        strides: layouts.map(|layout| layout.strides[sort.dim]),
        order: Extreme::new(input.dtype(), false),
        descending: sort.descending,
        len,
        k: k as usize,
        capacity: capacity as usize,
    };

    // Threads that have no line of their own share those of the others.
    let (allocator, threads) = (outputs[0].allocator(), rayon::current_num_threads() as u64);
    let buffers = threads.min(allocator.room_for(size_of::<Entry>()) / capacity).max(1);
    let workers = buffers.min(lines.len());
    let parts = (buffers / workers).min(len / (4 * capacity)).max(1);
    let mut scratch = allocator.filled(workers * parts * capacity, || NO_ENTRY)?;

    let share = lines.len().div_ceil(workers);
    scratch.par_chunks_mut((parts * capacity) as usize).enumerate().for_each(|(worker, entries)| {
        let [first, end] = [worker, worker + 1].map(|worker| lines.len().min(worker as u64 * share));
        lines.visit(first..end, |line| sorter.sort_line(line, entries));
    });
    Ok(())
}

struct Sorter<'a> {
    input: Operand<'a>,
    outputs: &'a [Operand<'a>],
    /// Along a line of the input, and of the first and last output.
    strides: [i64; 3],
    order: Extreme,
    descending: bool,
    len: u64,
    k: usize,
    /// The entries that are held for each part of a line.
    capacity: usize,
}

impl Sorter<'_> {
    fn sort_line(&self, line: [u64; 3], entries: &mut [Entry]) {
        let parts = entries.len() / self.capacity;
        let share = self.len.div_ceil(parts as u64);
        entries.par_chunks_mut(self.capacity).enumerate().for_each(|(part, entries)| {
            let first = part as u64 * share;
            self.collect(line[0], first..self.len.min(first + share), entries);
        });
        if self.k < entries.len() {
            entries.select_nth_unstable(self.k);
        }
        let winners = &mut entries[..self.k];
        winners.par_sort_unstable();

        winners.par_iter().with_min_len(PIECE).enumerate().for_each(|(rank, &(_, position))| {
            let at = |operand: usize| shift(line[operand], rank as u64, self.strides[operand]);
            if let [values, _] = self.outputs {
                values.memory.store(at(1), self.bits(line[0], position));
            }
            self.outputs[self.outputs.len() - 1].set(at(2), position as i64);
        });
    }

    /// Fills `entries` with some of those at these `positions` of a line, among them the first `k` in order.
    fn collect(&self, line: u64, positions: Range<u64>, entries: &mut [Entry]) {
        let (mut held, mut threshold) = (0, NO_ENTRY);
        for position in positions {
            let key = self.order.key_with_one_zero(self.bits(line, position));
            let entry = (if self.descending { !key } else { key }, position);
            if entry > threshold {
                continue;
            }
            if held == entries.len() {
                threshold = *entries.select_nth_unstable(self.k - 1).1;
                held = self.k;
            }
            entries[held] = entry;
            held += 1;
        }
        entries[held..].fill(NO_ENTRY);
    }

    #[inline]
    fn bits(&self, line: u64, position: u64) -> u64 {
        self.input.memory.load(shift(line, position, self.strides[0]))
    }
}
