//! Steps through several layouts of one shape together.

use std::array;
use std::ops::Range;

use rayon::prelude::*;

use crate::layout::{Layout, MAX_RANK, PerDim};

/// How many neighbouring lines an operation along one dimension takes together, so that they share cache lines.
pub(super) const LINES: u64 = 64;

/// The most elements that a thread takes at a time.
const PIECE: u64 = 1 << 12;

/// Dimensions, outermost first.
pub(super) trait Order: IntoIterator<Item = usize, IntoIter: DoubleEndedIterator> {}

impl<T: IntoIterator<Item = usize, IntoIter: DoubleEndedIterator>> Order for T {}

/// The offsets in `N` layouts of each element of a shape. A layout need not belong to any storage: one whose strides
/// are those of a dense array yields positions, and one with a single stride of 1 yields a coordinate.
pub(super) struct Walk<const N: usize> {
    /// Lengths and strides, innermost first; never empty.
    dims: PerDim<(u64, [i64; N])>,
    origin: [u64; N],
}

impl<const N: usize> Walk<N> {
    /// Walks the dimensions in `order`, with the lengths that they have in the first layout. The
    /// others stay at coordinate 0.
    pub fn new(layouts: [&Layout; N], order: impl Order) -> Self {
        let mut dims = PerDim::<(u64, [i64; N])>::new();
        for dim in order.into_iter().rev().filter(|&dim| layouts[0].shape[dim] != 1) {
            let (len, strides) = (layouts[0].shape[dim], layouts.map(|layout| layout.strides[dim]));
            match dims.last_mut() {
                Some((run, steps)) if steps.map(|step| step.wrapping_mul(*run as i64)) == strides => *run *= len,
                _ => dims.push((len, strides)),
            }
        }
        if dims.is_empty() {
            dims.push((1, [0; N]));
        }
        Self { dims, origin: layouts.map(|layout| layout.offset) }
    }

    /// Walks every dimension in the memory order of the first layout.
    pub fn in_memory_order(layouts: [&Layout; N]) -> Self {
        Self::new(layouts, layouts[0].memory_order())
    }

    /// The same walk, with offsets relative to the first element: see [`shift`].
    pub fn relative(self) -> Self {
        Self { origin: [0; N], ..self }
    }

    pub fn len(&self) -> u64 {
        self.dims.iter().map(|dim| dim.0).product()
    }

    /// The steps along the innermost dimension.
    pub fn row_strides(&self) -> [i64; N] {
        self.dims[0].1
    }

    /// The element with this number.
    pub fn at(&self, number: u64) -> [u64; N] {
        let mut found = self.origin;
        self.visit(number..number + 1, |at| found = at);
        found
    }

    /// Visits the elements whose numbers are in `range`, in order.
    #[inline]
    pub fn visit(&self, range: Range<u64>, mut visit: impl FnMut([u64; N])) {
        let strides = self.row_strides();
        self.visit_rows(range, u64::MAX, |row, len| {
            (0..len).for_each(|step| visit(advance(row, strides, step as i64)))
        });
    }

    /// Cuts `range` into runs of at most `longest` along the innermost dimension, and visits each start and length.
    #[inline]
    pub fn visit_rows(&self, range: Range<u64>, longest: u64, mut visit: impl FnMut([u64; N], u64)) {
        let (mut at, mut coordinates, mut rest) = (self.origin, [0; MAX_RANK], range.start);
        for (coordinate, &(len, strides)) in coordinates.iter_mut().zip(&self.dims) {
            if rest > 0 {
                (*coordinate, rest) = (rest % len, rest / len);
                at = advance(at, strides, *coordinate as i64);
            }
        }
        let mut left = range.end - range.start;
        while left > 0 {
            let mut steps = left.min(longest).min(self.dims[0].0 - coordinates[0]);
            visit(at, steps);
            left -= steps;
            for (coordinate, &(len, strides)) in coordinates.iter_mut().zip(&self.dims) {
                if *coordinate + steps < len {
                    (*coordinate, at) = (*coordinate + steps, advance(at, strides, steps as i64));
                    break;
                }
                (*coordinate, at, steps) = (0, advance(at, strides, -(*coordinate as i64)), 1);
            }
        }
    }

    /// The numbers of all elements, in consecutive pieces for rayon's threads.
    pub fn pieces(&self, size: u64) -> impl ParallelIterator<Item = Range<u64>> {
        let len = self.len();
        (0..len.div_ceil(size)).into_par_iter().map(move |piece| piece * size..len.min((piece + 1) * size))
    }

    /// Pieces small enough to keep every thread busy, however much work one element is.
    pub fn fine_pieces(&self) -> impl ParallelIterator<Item = Range<u64>> {
        self.pieces((self.len() / 256).clamp(1, PIECE))
    }

    pub fn par_visit(&self, visit: impl Fn([u64; N]) + Sync) {
        self.fine_pieces().for_each(|piece| self.visit(piece, &visit));
    }

    /// Visits all elements in parallel, up to `size` consecutive ones at a time.
    pub fn par_batches(&self, size: u64) -> impl ParallelIterator<Item = Vec<[u64; N]>> {
        self.pieces(size).map(|piece| self.batch(piece))
    }

    /// The elements whose numbers are in `range`.
    pub fn batch(&self, range: Range<u64>) -> Vec<[u64; N]> {
        let mut batch = Vec::with_capacity((range.end - range.start) as usize);
        self.visit(range, |at| batch.push(at));
        batch
    }

    /// The number of the first element for which `found` gives something, and that.
    pub fn find_first<T: Send>(&self, found: impl Fn([u64; N]) -> Option<T> + Sync) -> Option<(u64, T)> {
        self.pieces(PIECE).find_map_first(|piece| {
            let (mut number, mut first) = (piece.start, None);
            self.visit(piece, |at| {
                if first.is_none() {
                    first = found(at).map(|value| (number, value));
                    number += 1;
                }
            });
            first
        })
    }
}

#[inline]
fn advance<const N: usize>(at: [u64; N], strides: [i64; N], steps: i64) -> [u64; N] {
    array::from_fn(|operand| shift(at[operand], steps as u64, strides[operand]))
}

/// `offset + steps * stride`. Offsets wrap, so a relative one may stand for a negative number.
#[inline]
pub(super) fn shift(offset: u64, steps: u64, stride: i64) -> u64 {
    offset.wrapping_add(steps.wrapping_mul(stride as u64))
}

/// A layout of `shape` whose offsets are row-major positions among the `counted` dimensions.
pub(super) fn positions(shape: &PerDim<u64>, counted: impl Fn(usize) -> bool) -> Layout {
    let inner = |dim: usize| (dim + 1..shape.len()).filter(|&dim| counted(dim)).map(|dim| shape[dim] as i64).product();
    let strides = (0..shape.len()).map(|dim| if counted(dim) { inner(dim) } else { 0 }).collect();
    Layout { shape: shape.clone(), strides, offset: 0 }
}
