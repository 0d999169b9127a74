//! Where the elements of a view lie in its storage.

mod difference;
mod overlap;
mod views;

use std::cmp::Reverse;
use std::ops::Range;

use arrayvec::ArrayVec;
use smallvec::SmallVec;

use crate::{DType, Error, Result};

/// The most dimensions that a tensor can have.
pub const MAX_RANK: usize = 8;

/// The most elements that a tensor or a storage can have.
pub const MAX_ELEMENTS: u64 = 1 << 40;

/// One value per dimension.
pub(crate) type PerDim<T> = ArrayVec<T, MAX_RANK>;

/// A list that a small call keeps off the heap, since dozens of allocations would take as long as its launch.
pub(crate) type Few<T, const N: usize = 4> = SmallVec<[T; N]>;

/// Shape, strides and offset, in elements.
///
/// A layout is checked when it is made: it has at most [`MAX_ELEMENTS`] elements and, unless it is empty, addresses
/// only elements below that limit. Sums of `coordinate * stride` therefore cannot overflow an `i64`. Lengths of
/// zero aside, the shape of an empty layout keeps to the same limit.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Layout {
    pub shape: PerDim<u64>,
    pub strides: PerDim<i64>,
    pub offset: u64,
}

impl Layout {
    /// Any layout within the limits, checked against a storage of `storage_len` elements.
    pub fn strided(shape: &[u64], strides: &[i64], offset: u64, storage_len: u64) -> Result<Self> {
        let dense = Self::dense(shape)?;
        if strides.len() != shape.len() {
            return Err(Error::invalid("strides", format!("{strides:?} must have one entry for each of {shape:?}")));
        }
        if dense.is_empty() {
            return Ok(dense);
        }
        // A stride that is never taken may be anything, but later arithmetic needs it bounded.
        let bounded = |(&len, &stride): (&u64, &i64)| {
            if len == 1 && stride.unsigned_abs() > MAX_ELEMENTS { 0 } else { stride }
        };
        let layout = Self { strides: shape.iter().zip(strides).map(bounded).collect(), offset, ..dense };
        let (first, last) = layout.extremes();
        if first < 0 || last >= storage_len.min(MAX_ELEMENTS).into() {
            return Err(Error::ViewOutOfBounds { first, last, len: storage_len });
        }
        Ok(layout)
    }

    /// The row-major layout of `shape`.
    pub fn dense(shape: &[u64]) -> Result<Self> {
        Self::dense_in_order(shape, 0..shape.len())
    }

    /// Consecutive `elements` of a storage.
    pub fn run(elements: Range<u64>) -> Self {
        let (shape, strides) = [(elements.end - elements.start, 1)].into_iter().unzip();
        Self { shape, strides, offset: elements.start }
    }

    /// A layout of `shape` without gaps, in the memory order of `like`; row-major if their ranks differ.
    pub fn dense_like(shape: &[u64], like: &Layout) -> Result<Self> {
        if shape.len() == like.rank() { Self::dense_in_order(shape, like.memory_order()) } else { Self::dense(shape) }
    }

    fn dense_in_order(
        shape: &[u64],
        outermost_first: impl IntoIterator<Item = usize, IntoIter: DoubleEndedIterator>,
    ) -> Result<Self> {
        let too_large = |what, limit| Error::TooLarge { what, limit };
        let shape = PerDim::try_from(shape).map_err(|_| too_large(format!("rank {}", shape.len()), MAX_RANK as u64))?;
        let mut strides: PerDim<i64> = shape.iter().map(|_| 0).collect();
        let mut stride = 1u64;
        for dim in outermost_first.into_iter().rev() {
            strides[dim] = stride as i64;
            stride = stride.saturating_mul(shape[dim].max(1));
            if stride > MAX_ELEMENTS {
                return Err(too_large(format!("the number of elements in shape {shape:?}"), MAX_ELEMENTS));
            }
        }
        Ok(Self { shape, strides, offset: 0 })
    }

    /// The dimensions by falling stride. Those of length 1 or stride 0 say nothing of order, and keep their places.
    pub fn memory_order(&self) -> PerDim<usize> {
        let moves = |&dim: &usize| self.shape[dim] > 1 && self.strides[dim] != 0;
        let mut sorted: PerDim<usize> = (0..self.rank()).filter(moves).collect();
        sorted.sort_by_key(|&dim| Reverse(self.strides[dim].abs()));
        let mut order: PerDim<usize> = (0..self.rank()).collect();
        for (place, dim) in (0..self.rank()).filter(moves).zip(sorted) {
            order[place] = dim;
        }
        order
    }

    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The number of elements.
    pub fn len(&self) -> u64 {
        self.shape.iter().product()
    }

    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    /// The length and stride of each dimension.
    pub fn dims(&self) -> impl DoubleEndedIterator<Item = (u64, i64)> {
        self.shape.iter().copied().zip(self.strides.iter().copied())
    }

    /// Whether the elements lie in row-major order without gaps.
    pub fn is_contiguous(&self) -> bool {
        let next = |expected, (len, stride)| (len == 1 || stride == expected).then_some(expected * len as i64);
        self.is_empty() || self.dims().rev().try_fold(1, next).is_some()
    }

    /// The elements of the storage from the lowest that is addressed to the highest.
    pub fn span(&self) -> Range<u64> {
        if self.is_empty() {
            return 0..0;
        }
        let (first, last) = self.extremes();
        first as u64..last as u64 + 1
    }

    fn extremes(&self) -> (i128, i128) {
        self.dims().fold((self.offset.into(), self.offset.into()), |(first, last), (len, stride)| {
            let reach = i128::from(len - 1) * i128::from(stride);
            (first + reach.min(0), last + reach.max(0))
        })
    }
}

/// A tensor without its storage.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct View {
    pub dtype: DType,
    pub layout: Layout,
}
