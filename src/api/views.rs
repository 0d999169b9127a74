//! Views, which share their tensor's storage and cost no device work. A negative dimension counts from the end.

use std::ops::RangeBounds;

use super::Tensor;
use crate::Result;
use crate::layout::{Layout, View};

impl Tensor {
    /// A view whose dimension `i` is this tensor's dimension `order[i]`.
    pub fn permute(&self, order: &[isize]) -> Result<Self> {
        Ok(self.with_layout(self.view().layout.permute(order)?))
    }

    /// A view of every `step`th position of `range` in dimension `dim`. Fails if the range leaves the dimension.
    pub fn slice(&self, dim: isize, range: impl RangeBounds<u64>, step: u64) -> Result<Self> {
        Ok(self.with_layout(self.view().layout.slice(dim, range, step)?))
    }

    /// A view in which each of `dims` runs backwards.
    pub fn flip(&self, dims: &[isize]) -> Result<Self> {
        Ok(self.with_layout(self.view().layout.flip(dims)?))
    }

    /// A view of `shape` that repeats dimensions of length 1 and adds dimensions in front, as NumPy does.
    pub fn broadcast(&self, shape: &[u64]) -> Result<Self> {
        Ok(self.with_layout(self.view().layout.broadcast(shape)?))
    }

    /// A view of `shape` with the same row-major order. It never copies, and fails where strides cannot express that.
    pub fn reshape(&self, shape: &[u64]) -> Result<Self> {
        Ok(self.with_layout(self.view().layout.reshape(shape)?))
    }

    /// Any view of the whole storage, from whose start `offset` counts. Fails if it would reach outside.
    pub fn as_strided(&self, shape: &[u64], strides: &[i64], offset: u64) -> Result<Self> {
        Ok(self.with_layout(Layout::strided(shape, strides, offset, self.storage.len)?))
    }

    pub(super) fn with_layout(&self, layout: Layout) -> Self {
        self.with_view(View { dtype: self.dtype(), layout })
    }
}
