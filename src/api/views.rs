//! Views, which share their tensor's storage and cost no device work. A negative dimension counts from the end.

use std::ops::RangeBounds;

use super::Tensor;
use crate::Result;
use crate::layout::{Layout, View};

impl Tensor {
    /// A view whose dimension `i` is this tensor's dimension `order[i]`.
    ///
    /// ```
    /// # use longstride::{Device, Tensor};
    /// let x = Tensor::from_slice(&Device::cpu(), &[2, 3], &[1, 2, 3, 4, 5, 6])?;
    /// assert_eq!(x.permute(&[1, 0])?.to_vec::<i32>()?, [1, 4, 2, 5, 3, 6]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    pub fn permute(&self, order: &[isize]) -> Result<Self> {
        Ok(self.with_layout(self.view().layout.permute(order)?))
    }

    /// A view of every `step`th position of `range` in dimension `dim`. Fails if the range leaves the dimension.
    ///
    /// ```
    /// # use longstride::{Device, Tensor};
    /// let x = Tensor::from_slice(&Device::cpu(), &[2, 3], &[1, 2, 3, 4, 5, 6])?;
    /// assert_eq!(x.slice(-1, .., 2)?.to_vec::<i32>()?, [1, 3, 4, 6]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    pub fn slice(&self, dim: isize, range: impl RangeBounds<u64>, step: u64) -> Result<Self> {
        Ok(self.with_layout(self.view().layout.slice(dim, range, step)?))
    }

    /// A view in which each of `dims` runs backwards.
    ///
    /// ```
    /// # use longstride::{Device, Tensor};
    /// let x = Tensor::from_slice(&Device::cpu(), &[2, 3], &[1, 2, 3, 4, 5, 6])?;
    /// assert_eq!(x.flip(&[0])?.to_vec::<i32>()?, [4, 5, 6, 1, 2, 3]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    pub fn flip(&self, dims: &[isize]) -> Result<Self> {
        Ok(self.with_layout(self.view().layout.flip(dims)?))
    }

    /// A view of `shape` that repeats dimensions of length 1 and adds dimensions in front, as NumPy does.
    ///
    /// ```
    /// # use longstride::{Device, Tensor};
    /// let x = Tensor::from_slice(&Device::cpu(), &[3], &[1, 2, 3])?;
    /// assert_eq!(x.broadcast(&[2, 3])?.to_vec::<i32>()?, [1, 2, 3, 1, 2, 3]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    pub fn broadcast(&self, shape: &[u64]) -> Result<Self> {
        Ok(self.with_layout(self.view().layout.broadcast(shape)?))
    }

    /// A view of `shape` with the same row-major order. It never copies, and fails where strides cannot express that.
    ///
    /// ```
    /// # use longstride::{Device, Tensor};
    /// let x = Tensor::from_slice(&Device::cpu(), &[2, 3], &[1, 2, 3, 4, 5, 6])?;
    /// assert_eq!(x.reshape(&[3, 2])?.strides(), [2, 1]);
    /// assert!(x.permute(&[1, 0])?.reshape(&[6]).is_err());
    /// # Ok::<(), longstride::Error>(())
    /// ```
    pub fn reshape(&self, shape: &[u64]) -> Result<Self> {
        Ok(self.with_layout(self.view().layout.reshape(shape)?))
    }

    /// Any view of the whole storage, from whose start `offset` counts. Fails if it would reach outside.
    ///
    /// ```
    /// # use longstride::{Device, Tensor};
    /// let x = Tensor::from_slice(&Device::cpu(), &[3], &[1, 2, 3])?;
    /// assert_eq!(x.as_strided(&[2, 2], &[1, 1], 0)?.to_vec::<i32>()?, [1, 2, 2, 3]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    pub fn as_strided(&self, shape: &[u64], strides: &[i64], offset: u64) -> Result<Self> {
        Ok(self.with_layout(Layout::strided(shape, strides, offset, self.storage.len)?))
    }

    pub(super) fn with_layout(&self, layout: Layout) -> Self {
        self.with_view(View { dtype: self.dtype(), layout })
    }
}
