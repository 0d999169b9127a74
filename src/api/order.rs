//! Methods that scan, sort and reduce segments.

use super::Tensor;
use crate::{Combine, Operation, Result, ScanOptions, SortOptions, TopkOptions};

/// # Scans
///
/// Each takes a dimension or [`ScanOptions`]. A result is that of the reduction of the elements up to its own: it has
/// that reduction's type, is accumulated as wide, and is rounded once. It keeps the input's memory order.
///
/// Each fails if the dimension is out of range, and for the types that its reduction refuses.
impl Tensor {
    /// The running sum. Integers and `bool` give `i64`, and wrap.
    ///
    /// ```
    /// use longstride::{Device, ScanOptions, Tensor};
    ///
    /// let x = Tensor::from_slice(&Device::cpu(), &[3], &[100u8, 200, 3])?;
    /// assert_eq!(x.cumsum(0)?.to_vec::<i64>()?, [100, 300, 303]);
    /// assert_eq!(x.cumsum(ScanOptions::from(0).exclusive(true).reverse(true))?.to_vec::<i64>()?, [203, 3, 0]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    pub fn cumsum(&self, options: impl Into<ScanOptions>) -> Result<Tensor> {
        Operation::cumsum(options).single(&[self])
    }

    /// The running product. Integers and `bool` give `i64`, and wrap.
    ///
    /// ```
    /// # use longstride::{Device, Tensor};
    /// let x = Tensor::from_slice(&Device::cpu(), &[3], &[2f32, 0.25, 6.])?;
    /// assert_eq!(x.cumprod(0)?.to_vec::<f32>()?, [2., 0.5, 3.]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    pub fn cumprod(&self, options: impl Into<ScanOptions>) -> Result<Tensor> {
        Operation::cumprod(options).single(&[self])
    }

    /// The logarithm of the running sum of exponentials, also where those would overflow. Integers give `f32`.
    ///
    /// ```
    /// # use longstride::{Device, Tensor};
    /// let x = Tensor::from_slice(&Device::cpu(), &[3], &[0f32, 1000., 0.])?;
    /// assert_eq!(x.logcumsumexp(0)?.to_vec::<f32>()?, [0., 1000., 1000.]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    pub fn logcumsumexp(&self, options: impl Into<ScanOptions>) -> Result<Tensor> {
        Operation::logcumsumexp(options).single(&[self])
    }

    /// The running maximum and its position. NaN beats every number. Of equal values, the one that is met last wins.
    ///
    /// ```
    /// # use longstride::{Device, Tensor};
    /// let (values, indices) = Tensor::from_slice(&Device::cpu(), &[4], &[1, 5, 2, 5])?.cummax(0)?;
    /// assert_eq!(values.to_vec::<i32>()?, [1, 5, 5, 5]);
    /// assert_eq!(indices.to_vec::<i64>()?, [0, 1, 1, 3]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    ///
    /// # Errors
    /// Also for an [exclusive](ScanOptions::exclusive) scan, and with
    /// [`IndexTypeTooNarrow`](crate::Error::IndexTypeTooNarrow).
    pub fn cummax(&self, options: impl Into<ScanOptions>) -> Result<(Tensor, Tensor)> {
        Operation::cummax(options).pair(&[self])
    }

    /// The running minimum and its position. NaN beats every number. Of equal values, the one that is met last wins.
    ///
    /// ```
    /// # use longstride::{Device, Tensor};
    /// let (values, indices) = Tensor::from_slice(&Device::cpu(), &[3], &[4, 1, 2])?.cummin(0)?;
    /// assert_eq!(values.to_vec::<i32>()?, [4, 1, 1]);
    /// assert_eq!(indices.to_vec::<i64>()?, [0, 1, 1]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`cummax`](Self::cummax).
    pub fn cummin(&self, options: impl Into<ScanOptions>) -> Result<(Tensor, Tensor)> {
        Operation::cummin(options).pair(&[self])
    }
}

/// # Sorting
///
/// NaN is above every number. Equal values keep their order in either direction, as do -0 and +0. Values are moved as
/// bits, and the results keep the input's memory order.
///
/// Each fails if the dimension is out of range, for complex numbers, and with
/// [`IndexTypeTooNarrow`](crate::Error::IndexTypeTooNarrow).
impl Tensor {
    /// Each line along a dimension in order, and the position that each of its elements came from.
    ///
    /// ```
    /// use longstride::{Device, SortOptions, Tensor};
    ///
    /// let x = Tensor::from_slice(&Device::cpu(), &[4], &[3, 7, 1, 7])?;
    /// let (values, indices) = x.sort(SortOptions::from(0).descending(true))?;
    /// assert_eq!(values.to_vec::<i32>()?, [7, 7, 3, 1]);
    /// assert_eq!(indices.to_vec::<i64>()?, [1, 3, 0, 2]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    pub fn sort(&self, options: impl Into<SortOptions>) -> Result<(Tensor, Tensor)> {
        Operation::sort(options).pair(&[self])
    }

    /// The indices of [`sort`](Self::sort) alone.
    ///
    /// ```
    /// # use longstride::{Device, Tensor};
    /// let x = Tensor::from_slice(&Device::cpu(), &[3], &[f32::NAN, 2., -1.])?;
    /// assert_eq!(x.argsort(0)?.to_vec::<i64>()?, [2, 1, 0]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    pub fn argsort(&self, options: impl Into<SortOptions>) -> Result<Tensor> {
        Operation::argsort(options).single(&[self])
    }

    /// The `k` largest elements of each line along a dimension, or the smallest, and their positions. They are the first
    /// `k` of a [`sort`](Self::sort).
    ///
    /// ```
    /// use longstride::{Device, Tensor, TopkOptions};
    ///
    /// let x = Tensor::from_slice(&Device::cpu(), &[4], &[3, 7, 1, 7])?;
    /// assert_eq!(x.topk(3, -1)?.1.to_vec::<i64>()?, [1, 3, 0]);
    /// assert_eq!(x.topk(2, TopkOptions::from(-1).largest(false))?.0.to_vec::<i32>()?, [1, 3]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    ///
    /// # Errors
    /// Also if `k` is above the length of the dimension.
    pub fn topk(&self, k: u64, options: impl Into<TopkOptions>) -> Result<(Tensor, Tensor)> {
        Operation::topk(k, options).pair(&[self])
    }
}

/// # Segments
impl Tensor {
    /// Along `dim`, result `i` combines the slices `offsets[i]..offsets[i + 1]`, or is 0 if there are none. It has this
    /// tensor's type, and is rounded once. `offsets` is a list of `i32`, `u32` or `i64`, as in a CSR matrix.
    ///
    /// ```
    /// use longstride::{Combine, Device, Tensor};
    ///
    /// let x = Tensor::from_slice(&Device::cpu(), &[5], &[1f32, 2., 6., 4., 5.])?;
    /// let offsets = Tensor::from_slice(x.device(), &[4], &[0, 3, 3, 5])?;
    /// assert_eq!(x.segment_reduce(0, &offsets, Combine::Mean)?.to_vec::<f32>()?, [3., 0., 4.5]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    ///
    /// # Errors
    /// For a dimension out of range; `offsets` that are empty, no list, or of a type that cannot hold the length of the
    /// dimension; and a maximum or minimum of complex numbers. An offset that decreases or leaves the dimension gives
    /// [`InvalidOffset`](crate::Error::InvalidOffset), which [can be late](crate::manual::tensors#when-errors-surface),
    /// and nothing is written.
    pub fn segment_reduce(&self, dim: isize, offsets: &Tensor, combine: Combine) -> Result<Tensor> {
        Operation::segment_reduce(dim, combine).single(&[self, offsets])
    }
}
