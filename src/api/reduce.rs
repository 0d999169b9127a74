//! Reduction methods.

use super::Tensor;
use crate::{Dims, Operation, Result};

/// # Reductions
///
/// Each takes anything that converts into [`Dims`], accumulates in [`DType::accumulator`](crate::DType::accumulator)
/// or wider, and rounds once. A result that fits its type is not lost to a step that does not.
/// The result keeps the memory order of the dimensions that remain.
///
/// Each fails if a dimension is out of range or named twice, or if the list of dimensions is empty.
impl Tensor {
    /// The sum. Integers and `bool` give `i64`, and wrap.
    ///
    /// ```
    /// use longstride::{DType, Device, Dims, Tensor};
    ///
    /// let x = Tensor::from_slice(&Device::cpu(), &[2, 2], &[100u8, 200, 3, 4])?;
    /// assert_eq!(x.sum(-1)?.to_vec::<i64>()?, [300, 7]);
    /// assert_eq!(x.sum(Dims::ALL.dtype(DType::F32))?.to_vec::<f32>()?, [307.]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    ///
    /// # Errors
    /// For a complex input with a real output type.
    pub fn sum(&self, dims: impl Into<Dims>) -> Result<Tensor> {
        Operation::sum(dims).single(&[self])
    }

    /// The sum of the elements that are not NaN.
    ///
    /// ```
    /// # use longstride::{Device, Tensor};
    /// let x = Tensor::from_slice(&Device::cpu(), &[3], &[1., f32::NAN, 3.])?;
    /// assert_eq!(x.nansum(0)?.to_vec::<f32>()?, [4.]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`sum`](Self::sum).
    pub fn nansum(&self, dims: impl Into<Dims>) -> Result<Tensor> {
        Operation::nansum(dims).single(&[self])
    }

    /// The mean; NaN over nothing.
    ///
    /// ```
    /// # use longstride::{Device, Dims, Tensor};
    /// let x = Tensor::from_slice(&Device::cpu(), &[2, 2], &[1f32, 7., 4., 2.])?;
    /// assert_eq!(x.mean(1)?.to_vec::<f32>()?, [4., 3.]);
    /// assert_eq!(x.mean(Dims::from(1).keepdim(true))?.shape(), [2, 1]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    ///
    /// # Errors
    /// For an integer output type, so integers need [`Dims::dtype`]; or a complex input with a real output type.
    pub fn mean(&self, dims: impl Into<Dims>) -> Result<Tensor> {
        Operation::mean(dims).single(&[self])
    }

    /// The mean of the elements that are not NaN.
    ///
    /// ```
    /// # use longstride::{Device, Tensor};
    /// let x = Tensor::from_slice(&Device::cpu(), &[3], &[1., f32::NAN, 3.])?;
    /// assert_eq!(x.nanmean(0)?.to_vec::<f32>()?, [2.]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`mean`](Self::mean).
    pub fn nanmean(&self, dims: impl Into<Dims>) -> Result<Tensor> {
        Operation::nanmean(dims).single(&[self])
    }

    /// The product. Integers and `bool` give `i64`, and wrap.
    ///
    /// ```
    /// # use longstride::{Device, Tensor};
    /// let x = Tensor::from_slice(&Device::cpu(), &[2, 2], &[1, 7, 4, 2])?;
    /// assert_eq!(x.prod(1)?.to_vec::<i64>()?, [7, 8]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`sum`](Self::sum).
    pub fn prod(&self, dims: impl Into<Dims>) -> Result<Tensor> {
        Operation::prod(dims).single(&[self])
    }

    /// The largest element, or NaN if there is one. +0 is above -0.
    ///
    /// ```
    /// # use longstride::{Device, Tensor};
    /// let x = Tensor::from_slice(&Device::cpu(), &[2, 2], &[1, 7, 4, 2])?;
    /// assert_eq!(x.amax(0)?.to_vec::<i32>()?, [4, 7]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    ///
    /// # Errors
    /// For a complex type, an empty reduced dimension, or another output type.
    pub fn amax(&self, dims: impl Into<Dims>) -> Result<Tensor> {
        Operation::amax(dims).single(&[self])
    }

    /// The smallest element, or NaN if there is one. -0 is below +0.
    ///
    /// ```
    /// # use longstride::{Device, Tensor};
    /// let x = Tensor::from_slice(&Device::cpu(), &[2, 2], &[1, 7, 4, 2])?;
    /// assert_eq!(x.amin(0)?.to_vec::<i32>()?, [1, 2]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`amax`](Self::amax).
    pub fn amin(&self, dims: impl Into<Dims>) -> Result<Tensor> {
        Operation::amin(dims).single(&[self])
    }

    /// [`amin`](Self::amin) and [`amax`](Self::amax) in one pass.
    ///
    /// ```
    /// # use longstride::{Device, Tensor};
    /// let x = Tensor::from_slice(&Device::cpu(), &[2, 2], &[1, 7, 4, 2])?;
    /// let (low, high) = x.aminmax(..)?;
    /// assert_eq!(low.to_vec::<i32>()?, [1]);
    /// assert_eq!(high.to_vec::<i32>()?, [7]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    ///
    /// # Errors
    /// As `amax`.
    pub fn aminmax(&self, dims: impl Into<Dims>) -> Result<(Tensor, Tensor)> {
        Operation::aminmax(dims).pair(&[self])
    }

    /// The row-major position, among the reduced dimensions, of the first NaN or else the first largest element.
    ///
    /// ```
    /// use longstride::{Device, Tensor};
    ///
    /// let x = Tensor::from_slice(&Device::cpu(), &[2, 2], &[1f32, 7., 7., 2.])?;
    /// assert_eq!(x.argmax(1)?.to_vec::<i64>()?, [1, 0]);
    /// assert_eq!(x.argmax(..)?.to_vec::<i64>()?, [1]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    ///
    /// # Errors
    /// For a complex type, an empty reduced dimension, or an index type too narrow for the positions.
    pub fn argmax(&self, dims: impl Into<Dims>) -> Result<Tensor> {
        Operation::argmax(dims).single(&[self])
    }

    /// As [`argmax`](Self::argmax), for the smallest element.
    ///
    /// ```
    /// # use longstride::{Device, Tensor};
    /// let x = Tensor::from_slice(&Device::cpu(), &[2, 2], &[1, 7, 4, 2])?;
    /// assert_eq!(x.argmin(1)?.to_vec::<i64>()?, [0, 1]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    ///
    /// # Errors
    /// As `argmax`.
    pub fn argmin(&self, dims: impl Into<Dims>) -> Result<Tensor> {
        Operation::argmin(dims).single(&[self])
    }

    /// The element that [`argmax`](Self::argmax) finds, and its position.
    ///
    /// ```
    /// # use longstride::{Device, Tensor};
    /// let x = Tensor::from_slice(&Device::cpu(), &[2, 2], &[1, 7, 4, 2])?;
    /// let (values, positions) = x.max(1)?;
    /// assert_eq!(values.to_vec::<i32>()?, [7, 4]);
    /// assert_eq!(positions.to_vec::<i64>()?, [1, 0]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    ///
    /// # Errors
    /// As `argmax`.
    pub fn max(&self, dims: impl Into<Dims>) -> Result<(Tensor, Tensor)> {
        Operation::max(dims).pair(&[self])
    }

    /// The element that [`argmin`](Self::argmin) finds, and its position.
    ///
    /// ```
    /// # use longstride::{Device, Tensor};
    /// let x = Tensor::from_slice(&Device::cpu(), &[2, 2], &[1, 7, 4, 2])?;
    /// let (values, positions) = x.min(1)?;
    /// assert_eq!(values.to_vec::<i32>()?, [1, 2]);
    /// assert_eq!(positions.to_vec::<i64>()?, [0, 1]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    ///
    /// # Errors
    /// As `argmin`.
    pub fn min(&self, dims: impl Into<Dims>) -> Result<(Tensor, Tensor)> {
        Operation::min(dims).pair(&[self])
    }

    /// The sum of squared deviations from the mean, over `max(count - correction, 0)`.
    ///
    /// ```
    /// # use longstride::{Device, Tensor};
    /// let x = Tensor::from_slice(&Device::cpu(), &[2, 2], &[1f32, 7., 4., 2.])?;
    /// assert_eq!(x.var(1, 1.0)?.to_vec::<f32>()?, [18., 2.]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    ///
    /// # Errors
    /// For an output type that is not real floating-point, so integers need [`Dims::dtype`]; or a `correction` that is
    /// not finite.
    pub fn var(&self, dims: impl Into<Dims>, correction: f64) -> Result<Tensor> {
        Operation::var(dims, correction).single(&[self])
    }

    /// [`var`](Self::var) of the elements that are not NaN. The `correction` is subtracted from their count.
    ///
    /// ```
    /// # use longstride::{Device, Tensor};
    /// let x = Tensor::from_slice(&Device::cpu(), &[3], &[1., f32::NAN, 7.])?;
    /// assert_eq!(x.nanvar(0, 1.0)?.to_vec::<f32>()?, [18.]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    ///
    /// # Errors
    /// As `var`.
    pub fn nanvar(&self, dims: impl Into<Dims>, correction: f64) -> Result<Tensor> {
        Operation::nanvar(dims, correction).single(&[self])
    }

    /// The square root of [`var`](Self::var).
    ///
    /// ```
    /// # use longstride::{Device, Tensor};
    /// let x = Tensor::from_slice(&Device::cpu(), &[2, 2], &[1f32, 7., 4., 2.])?;
    /// assert_eq!(x.std(1, 0.0)?.to_vec::<f32>()?, [3., 1.]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    ///
    /// # Errors
    /// As `var`.
    pub fn std(&self, dims: impl Into<Dims>, correction: f64) -> Result<Tensor> {
        Operation::std(dims, correction).single(&[self])
    }

    /// The square root of [`nanvar`](Self::nanvar).
    ///
    /// ```
    /// # use longstride::{Device, Tensor};
    /// let x = Tensor::from_slice(&Device::cpu(), &[3], &[1., f32::NAN, 7.])?;
    /// assert_eq!(x.nanstd(0, 0.0)?.to_vec::<f32>()?, [3.]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    ///
    /// # Errors
    /// As `var`.
    pub fn nanstd(&self, dims: impl Into<Dims>, correction: f64) -> Result<Tensor> {
        Operation::nanstd(dims, correction).single(&[self])
    }

    /// [`var`](Self::var) and [`mean`](Self::mean) in one pass.
    ///
    /// ```
    /// # use longstride::{Device, Tensor};
    /// let x = Tensor::from_slice(&Device::cpu(), &[2, 2], &[1f32, 7., 4., 2.])?;
    /// let (variance, mean) = x.var_mean(1, 0.0)?;
    /// assert_eq!(variance.to_vec::<f32>()?, [9., 1.]);
    /// assert_eq!(mean.to_vec::<f32>()?, [4., 3.]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    ///
    /// # Errors
    /// As `var`.
    pub fn var_mean(&self, dims: impl Into<Dims>, correction: f64) -> Result<(Tensor, Tensor)> {
        Operation::var_mean(dims, correction).pair(&[self])
    }

    /// The vector `p`-norm. A `p` of 0 counts the elements that are not zero; an infinite one gives the largest or
    /// smallest magnitude.
    ///
    /// ```
    /// # use longstride::{Device, Tensor};
    /// let x = Tensor::from_slice(&Device::cpu(), &[2], &[3f32, -4.])?;
    /// assert_eq!(x.norm(0, 2.0)?.to_vec::<f32>()?, [5.]);
    /// assert_eq!(x.norm(0, f64::INFINITY)?.to_vec::<f32>()?, [4.]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    ///
    /// # Errors
    /// For an output type that is not real floating-point, a `p` that is NaN, or a negative or infinite `p` over an
    /// empty dimension.
    pub fn norm(&self, dims: impl Into<Dims>, p: f64) -> Result<Tensor> {
        Operation::norm(dims, p).single(&[self])
    }

    /// The logarithm of the sum of exponentials, without overflow. Integers give `f32`.
    ///
    /// ```
    /// # use longstride::{Device, Tensor};
    /// let x = Tensor::from_slice(&Device::cpu(), &[2], &[1000f32, 0.])?;
    /// assert_eq!(x.logsumexp(0)?.to_vec::<f32>()?, [1000.]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    ///
    /// # Errors
    /// For a complex input, or an output type that is not floating-point.
    pub fn logsumexp(&self, dims: impl Into<Dims>) -> Result<Tensor> {
        Operation::logsumexp(dims).single(&[self])
    }

    /// Whether any element is not zero: `u8` for a `u8` input, as in PyTorch, and otherwise `bool`.
    ///
    /// ```
    /// # use longstride::{Device, Tensor};
    /// let x = Tensor::from_slice(&Device::cpu(), &[2, 2], &[0, 0, 0, 2])?;
    /// assert_eq!(x.any(1)?.to_vec::<bool>()?, [false, true]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    ///
    /// # Errors
    /// For an output type other than those two.
    pub fn any(&self, dims: impl Into<Dims>) -> Result<Tensor> {
        Operation::any(dims).single(&[self])
    }

    /// Whether no element is zero, in the type that [`any`](Self::any) gives.
    ///
    /// ```
    /// # use longstride::{Device, Tensor};
    /// let x = Tensor::from_slice(&Device::cpu(), &[2, 2], &[0, 7, 4, 2])?;
    /// assert_eq!(x.all(1)?.to_vec::<bool>()?, [false, true]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    ///
    /// # Errors
    /// As `any`.
    pub fn all(&self, dims: impl Into<Dims>) -> Result<Tensor> {
        Operation::all(dims).single(&[self])
    }

    /// How many elements are not zero, as `i64`.
    ///
    /// ```
    /// # use longstride::{Device, Tensor};
    /// let x = Tensor::from_slice(&Device::cpu(), &[2, 2], &[0, 7, 4, 2])?;
    /// assert_eq!(x.count_nonzero(..)?.to_vec::<i64>()?, [3]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    ///
    /// # Errors
    /// For an output type other than `i64`, or an `i32` or `u32` that can hold any count.
    pub fn count_nonzero(&self, dims: impl Into<Dims>) -> Result<Tensor> {
        Operation::count_nonzero(dims).single(&[self])
    }
}
