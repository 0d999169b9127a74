//! Layouts made from other layouts, which address the same elements or fewer.

use std::ops::{Bound, Range, RangeBounds};

use super::{Layout, PerDim};
use crate::{Error, Result};

impl Layout {
    /// The dimension that `dim` names; a negative one counts from the end.
    pub fn dim(&self, argument: &'static str, dim: isize) -> Result<usize> {
        let rank = self.rank() as isize;
        if !(-rank..rank).contains(&dim) {
            return Err(Error::invalid(argument, format!("a tensor of rank {rank} has no dimension {dim}")));
        }
        Ok(dim.rem_euclid(rank) as usize)
    }

    fn distinct_dims(&self, argument: &'static str, dims: &[isize]) -> Result<PerDim<usize>> {
        let mut found = PerDim::new();
        for &dim in dims {
            let dim = self.dim(argument, dim)?;
            if found.contains(&dim) {
                return Err(Error::invalid(argument, format!("dimension {dim} is named twice")));
            }
            found.push(dim);
        }
        Ok(found)
    }

    pub fn permute(&self, order: &[isize]) -> Result<Self> {
        let dims = self.distinct_dims("order", order)?;
        if dims.len() != self.rank() {
            return Err(Error::invalid("order", format!("{order:?} must name all {} dimensions", self.rank())));
        }
        let (shape, strides) = dims.iter().map(|&dim| (self.shape[dim], self.strides[dim])).unzip();
        Ok(Self { shape, strides, offset: self.offset })
    }

    pub fn slice(&self, dim: isize, range: impl RangeBounds<u64>, step: u64) -> Result<Self> {
        let dim = self.dim("dim", dim)?;
        let len = self.shape[dim];
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&last) => last.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => len,
        };
        if start > end || end > len {
            return Err(Error::invalid(
                "range",
                format!("{start}..{end} is not a part of 0..{len} in dimension {dim}"),
            ));
        }
        if step == 0 {
            return Err(Error::invalid("step", "it is 0, but must be at least 1"));
        }
        let mut layout = self.narrow(dim, start..end);
        layout.shape[dim] = (end - start).div_ceil(step);
        if layout.shape[dim] > 1 {
            layout.strides[dim] *= step as i64;
        }
        Ok(layout)
    }

    /// The part with coordinates in `range`, which must lie within dimension `dim`.
    pub fn narrow(&self, dim: usize, range: Range<u64>) -> Self {
        let mut layout = self.clone();
        layout.shape[dim] = range.end - range.start;
        if !layout.is_empty() {
            layout.offset = self.offset.wrapping_add_signed(range.start as i64 * self.strides[dim]);
        }
        layout
    }

    /// Consecutive parts of the row-major order, each of at most `limit` elements, which must be 1 or more.
    pub fn pieces(&self, limit: u64) -> impl Iterator<Item = Layout> {
        let mut done = 0;
        std::iter::from_fn(move || {
            if done == self.len() {
                return None;
            }
            let mut piece = self.clone();
            for dim in 0..self.rank() {
                let inner: u64 = self.shape[dim + 1..].iter().product();
                let start = done / inner % self.shape[dim];
                piece = piece.narrow(dim, start..self.shape[dim].min(start + (limit / inner).max(1)));
                if inner <= limit {
                    break;
                }
            }
            done += piece.len();
            Some(piece)
        })
    }

    pub fn flip(&self, dims: &[isize]) -> Result<Self> {
        let mut layout = self.clone();
        for dim in self.distinct_dims("dims", dims)? {
            if !self.is_empty() {
                layout.offset = layout.narrow(dim, self.shape[dim] - 1..self.shape[dim]).offset;
                layout.strides[dim] = -self.strides[dim];
            }
        }
        Ok(layout)
    }

    /// Repeats dimensions of length 1, and adds dimensions in front, as NumPy does.
    pub fn broadcast(&self, shape: &[u64]) -> Result<Self> {
        let mut layout = Self { offset: self.offset, ..Self::dense(shape)? };
        let refused = || Error::invalid("shape", format!("{:?} cannot be broadcast to {shape:?}", self.shape));
        let added = shape.len().checked_sub(self.rank()).ok_or_else(refused)?;
        layout.strides.fill(0);
        for (dim, (len, stride)) in (added..).zip(self.dims()) {
            if len == shape[dim] {
                layout.strides[dim] = stride;
            } else if len != 1 {
                return Err(refused());
            }
        }
        Ok(layout)
    }

    /// The same elements in the same row-major order, if strides can express that.
    pub fn reshape(&self, shape: &[u64]) -> Result<Self> {
        let mut layout = Self { offset: self.offset, ..Self::dense(shape)? };
        if layout.len() != self.len() {
            let reason = format!("{shape:?} has {} elements, but the tensor has {}", layout.len(), self.len());
            return Err(Error::invalid("shape", reason));
        }
        if self.is_contiguous() {
            return Ok(layout);
        }
        // Each new dimension, innermost first, is cut from a run of old ones that have a common step.
        let mut old = self.dims().rev().filter(|&(len, _)| len > 1);
        let (mut left, mut stride) = old.next().unwrap_or((1, 1));
        for dim in (0..shape.len()).rev() {
            while left % shape[dim] != 0 {
                match old.next() {
                    Some(next) if left == 1 => (left, stride) = next,
                    Some((len, outer)) if outer == stride * left as i64 => left *= len,
                    _ => {
                        let Self { shape: from, strides, .. } = self;
                        let reason = format!(
                            "{from:?} with strides {strides:?} has no view of shape {shape:?}; call `contiguous` first"
                        );
                        return Err(Error::invalid("shape", reason));
                    }
                }
            }
            layout.strides[dim] = stride;
            left /= shape[dim];
            stride *= shape[dim] as i64;
        }
        Ok(layout)
    }
}
