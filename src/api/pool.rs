//! Pooling methods.

use super::Tensor;
use crate::{Divisor, Indices, Operation, Result, TensorSpec, Window};

/// # Pooling
///
/// A pool works on the last one to three dimensions, as many as its kernel or output size has entries; the others are
/// batch. The output keeps the input's memory order. [`Operation::backward`] gives the gradient of every pool.
///
/// Each method fails if a pooled dimension is missing or empty, or if its [`Window`] breaks the rules given there.
impl Tensor {
    /// The largest element of each window. NaN beats every number, and +0 beats -0.
    ///
    /// ```
    /// use longstride::{Device, Tensor, Window};
    ///
    /// let x = Tensor::from_slice(&Device::cpu(), &[2, 3], &[1, 5, 2, 4, 3, 6])?;
    /// let y = x.max_pool(&Window::new([2, 2]).stride([1, 1]))?;
    /// assert_eq!(y.to_vec::<i32>()?, [5, 6]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    ///
    /// # Errors
    /// For a complex type.
    pub fn max_pool(&self, window: &Window) -> Result<Tensor> {
        Operation::max_pool(window, None).single(&[self])
    }

    /// The largest element of each window, and where it is: the first of equals (-0 equals +0), or the last NaN.
    ///
    /// ```
    /// # use longstride::{Device, Indices, Tensor, Window};
    /// let x = Tensor::from_slice(&Device::cpu(), &[5], &[1f32, 5., 3., 2., 4.])?;
    /// let (y, indices) = x.max_pool_with_indices(&Window::new([3]).stride([2]), Indices::I64)?;
    /// assert_eq!(y.to_vec::<f32>()?, [5., 4.]);
    /// assert_eq!(indices.to_vec::<i64>()?, [1, 4]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    ///
    /// # Errors
    /// For a complex type, or `indices` too narrow for the plane.
    pub fn max_pool_with_indices(&self, window: &Window, indices: Indices) -> Result<(Tensor, Tensor)> {
        Operation::max_pool(window, Some(indices)).pair(&[self])
    }

    /// The sum of each window over `divisor`, rounded once.
    ///
    /// ```
    /// use longstride::{Device, Divisor, Tensor, Window};
    ///
    /// let x = Tensor::from_slice(&Device::cpu(), &[3], &[2f32, 4., 8.])?;
    /// let y = x.avg_pool(&Window::new([2]).padding([1]), Divisor::TapsInInput)?;
    /// assert_eq!(y.to_vec::<f32>()?, [2., 6.]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    ///
    /// # Errors
    /// For a type that is not floating-point, or a divisor of 0.
    pub fn avg_pool(&self, window: &Window, divisor: Divisor) -> Result<Tensor> {
        Operation::avg_pool(window, divisor).single(&[self])
    }

    /// The `p`-norm of the absolute values in each window. A partial window is not rescaled; `p` may be infinite.
    ///
    /// ```
    /// # use longstride::{Device, Tensor, Window};
    /// let x = Tensor::from_slice(&Device::cpu(), &[4], &[3f32, -4., 5., 12.])?;
    /// assert_eq!(x.lp_pool(&Window::new([2]), 2.0)?.to_vec::<f32>()?, [5., 13.]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    ///
    /// # Errors
    /// For a type that is not floating-point, or a `p` that is not above 0.
    pub fn lp_pool(&self, window: &Window, p: f64) -> Result<Tensor> {
        Operation::lp_pool(window, p).single(&[self])
    }

    /// As [`max_pool`](Self::max_pool), where output `o` of `n` reads from `floor(o * len / n)` up to
    /// `ceil((o + 1) * len / n)`.
    ///
    /// ```
    /// # use longstride::{Device, Tensor};
    /// let x = Tensor::from_slice(&Device::cpu(), &[5], &[1f32, 5., 3., 2., 4.])?;
    /// assert_eq!(x.adaptive_max_pool(&[2])?.to_vec::<f32>()?, [5., 4.]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    ///
    /// # Errors
    /// For a complex type.
    pub fn adaptive_max_pool(&self, output_size: &[u64]) -> Result<Tensor> {
        Operation::adaptive_max_pool(output_size, None).single(&[self])
    }

    /// As [`max_pool_with_indices`](Self::max_pool_with_indices), over adaptive windows.
    ///
    /// ```
    /// # use longstride::{Device, Indices, Tensor};
    /// let x = Tensor::from_slice(&Device::cpu(), &[5], &[1f32, 5., 3., 2., 4.])?;
    /// let (y, indices) = x.adaptive_max_pool_with_indices(&[2], Indices::U32)?;
    /// assert_eq!(y.to_vec::<f32>()?, [5., 4.]);
    /// assert_eq!(indices.to_vec::<u32>()?, [1, 4]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    ///
    /// # Errors
    /// For a complex type, or `indices` too narrow for the plane.
    pub fn adaptive_max_pool_with_indices(&self, output_size: &[u64], indices: Indices) -> Result<(Tensor, Tensor)> {
        Operation::adaptive_max_pool(output_size, Some(indices)).pair(&[self])
    }

    /// The mean of each window of [`adaptive_max_pool`](Self::adaptive_max_pool).
    ///
    /// ```
    /// # use longstride::{Device, Tensor};
    /// let x = Tensor::from_slice(&Device::cpu(), &[2, 1, 2], &[1f32, 5., 3., 2.])?;
    /// assert_eq!(x.adaptive_avg_pool(&[1, 1])?.to_vec::<f32>()?, [3., 2.5]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    ///
    /// # Errors
    /// For a type that is not floating-point.
    pub fn adaptive_avg_pool(&self, output_size: &[u64]) -> Result<Tensor> {
        Operation::adaptive_avg_pool(output_size).single(&[self])
    }

    /// As [`max_pool_with_indices`](Self::max_pool_with_indices), over windows spread out by `samples`.
    ///
    /// `samples` is `f32` of shape `[batch.., kernel.len()]`, in PyTorch's order: (W, H) in two dimensions and
    /// (D, H, W) in three. Each is clamped to `0..=1`.
    ///
    /// ```
    /// # use longstride::{Device, Indices, Tensor};
    /// let x = Tensor::from_slice(&Device::cpu(), &[5], &[1f32, 5., 3., 2., 4.])?;
    /// let samples = Tensor::from_slice(x.device(), &[1], &[0.5f32])?;
    /// let (y, indices) = x.fractional_max_pool(&[2], &[2], &samples, Indices::I64)?;
    /// assert_eq!(y.to_vec::<f32>()?, [5., 4.]);
    /// assert_eq!(indices.to_vec::<i64>()?, [1, 4]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    ///
    /// # Errors
    /// For a complex type, other `samples`, `indices` too narrow for the plane, or if `output_size + kernel - 1` is
    /// longer than a dimension.
    pub fn fractional_max_pool(
        &self,
        kernel: &[u64],
        output_size: &[u64],
        samples: &Tensor,
        indices: Indices,
    ) -> Result<(Tensor, Tensor)> {
        Operation::fractional_max_pool(kernel, output_size, Some(indices)).pair(&[self, samples])
    }

    /// Given the gradient of a max pool's output as `self`, that of its input. `saved` are the pool's indices.
    ///
    /// ```
    /// # use longstride::{Device, Indices, Tensor, Window};
    /// let x = Tensor::from_slice(&Device::cpu(), &[3], &[1f32, 5., 3.])?;
    /// let window = Window::new([2]).stride([1]);
    /// let (_, saved) = x.max_pool_with_indices(&window, Indices::Compact)?;
    /// let dy = Tensor::from_slice(x.device(), &[2], &[10f32, 20.])?;
    /// let dx = dy.max_pool_backward(&x.spec(), &window, Indices::Compact, &saved)?;
    /// assert_eq!(dx.to_vec::<f32>()?, [0., 30., 0.]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    ///
    /// # Errors
    /// See [`Operation::backward`].
    pub fn max_pool_backward(
        &self,
        input: &TensorSpec,
        window: &Window,
        indices: Indices,
        saved: &Tensor,
    ) -> Result<Tensor> {
        Operation::max_pool(window, Some(indices)).backward(input)?.single(&[self, saved])
    }

    /// Given the gradient of an average pool's output as `self`, that of its input.
    ///
    /// ```
    /// # use longstride::{DType, Device, Divisor, Tensor, TensorSpec, Window};
    /// let dy = Tensor::from_slice(&Device::cpu(), &[2], &[10f32, 20.])?;
    /// let input = TensorSpec::new(DType::F32, &[4])?;
    /// let dx = dy.avg_pool_backward(&input, &Window::new([2]), Divisor::TapsInInput)?;
    /// assert_eq!(dx.to_vec::<f32>()?, [5., 5., 10., 10.]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    ///
    /// # Errors
    /// See [`Operation::backward`].
    pub fn avg_pool_backward(&self, input: &TensorSpec, window: &Window, divisor: Divisor) -> Result<Tensor> {
        Operation::avg_pool(window, divisor).backward(input)?.single(&[self])
    }

    /// Given the gradient of an Lp pool's output as `self`, that of its `input`. It is 0 for an element that is 0.
    ///
    /// ```
    /// # use longstride::{Device, Tensor, Window};
    /// let x = Tensor::from_slice(&Device::cpu(), &[2], &[3f32, -4.])?;
    /// let dy = Tensor::from_slice(x.device(), &[1], &[10f32])?;
    /// assert_eq!(dy.lp_pool_backward(&x, &Window::new([2]), 2.0)?.to_vec::<f32>()?, [6., -8.]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    ///
    /// # Errors
    /// See [`Operation::backward`].
    pub fn lp_pool_backward(&self, input: &Tensor, window: &Window, p: f64) -> Result<Tensor> {
        Operation::lp_pool(window, p).backward(&input.spec())?.single(&[self, input])
    }
}
