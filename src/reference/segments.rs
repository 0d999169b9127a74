//! Reductions of segments.

use std::ops::Range;

use super::fold::{Fold, in_blocks, with_combining_fold};
use super::walk::{Walk, positions, shift};
use super::{Operand, index};
use crate::op::{bad_offset, order_indexing};
use crate::{Combine, Result};

pub(super) fn run(dim: usize, combine: Combine, inputs: &[Operand], output: Operand) -> Result<()> {
    let (input, offsets, order) = (inputs[0], inputs[1], inputs.get(2).copied());
    let slices = input.layout().shape[dim];
    let len = order.map_or(slices, |order| order.layout().len());
    check_offsets(offsets, len)?;
    if let Some(order) = order {
        index::check(&order_indexing(slices), order.layout(), order)?;
    }
    let segments = Segments { dim, input, offsets, order, len };
    with_combining_fold!(combine, input.dtype(), |fold| segments.reduce(fold, output));
    Ok(())
}

/// Fails for the first offset that is below the one before it or outside `0..=len`.
fn check_offsets(offsets: Operand, len: u64) -> Result<()> {
    let bad = |[position]: [u64; 1]| {
        let least = position.checked_sub(1).map_or(0, |before| entry(offsets, before));
        Some(entry(offsets, position)).filter(|value| !(least..=len as i64).contains(value))
    };
    match Walk::new([&positions(&offsets.layout().shape, |_| true)], [0]).find_first(bad) {
        Some((position, value)) => Err(bad_offset(value, position, len)),
        None => Ok(()),
    }
}

#[inline]
fn entry(list: Operand, position: u64) -> i64 {
    list.get(shift(list.layout().offset, position, list.layout().strides[0])).integer()
}

/// Checked offsets and entries. Another thread may have changed them since, so each is clamped where it is used.
struct Segments<'a> {
    dim: usize,
    input: Operand<'a>,
    offsets: Operand<'a>,
    order: Option<Operand<'a>>,
    /// The length of what the offsets cut.
    len: u64,
}

impl Segments<'_> {
    fn reduce(&self, fold: impl Fold, output: Operand) {
        let mut lines = self.input.layout().clone();
        let stride = std::mem::take(&mut lines.strides[self.dim]);
        let numbers = positions(&output.layout().shape, |dim| dim == self.dim);
        Walk::in_memory_order([output.layout(), &lines, &numbers]).par_visit(|[at, line, segment]| {
            let [start, end] =
                [segment, segment + 1].map(|at| entry(self.offsets, at).clamp(0, self.len as i64) as u64);
            if start >= end {
                return output.memory.store(at, 0);
            }
            let block = |places: Range<u64>| {
                let bits = places.map(|place| self.input.memory.load(shift(line, self.slice(place), stride)));
                bits.fold(fold.identity(), |state, bits| fold.push(state, bits, 0))
            };
            output.set(at, fold.finish(in_blocks(start..end, &block, &|a, b| fold.combine(a, b)))[0]);
        });
    }

    /// The position along the dimension that belongs to a place between two offsets.
    #[inline]
    fn slice(&self, place: u64) -> u64 {
        let last = self.input.layout().shape[self.dim] - 1;
        self.order.map_or(place, |order| last.min(entry(order, place) as u64))
    }
}
