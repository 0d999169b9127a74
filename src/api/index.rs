//! Methods that read and write by index.

use super::Tensor;
use crate::{Combine, IndexDim, Operation, Result, Scalar};

/// # Indexing
///
/// An index is `i32`, `u32` or `i64`, and is read as its [`IndexDim`] says. Methods named `index_*` take a list of
/// whole slices; the others take one index per element. Those that write do so in place, from a `source` of the same
/// type, with the same bits on every run.
///
/// Each fails for shapes or types that do not match, for a destination that overlaps an operand or itself, and with
/// [`IndexTypeTooNarrow`](crate::Error::IndexTypeTooNarrow). An index that names no position gives
/// [`IndexOutOfRange`](crate::Error::IndexOutOfRange), and a write in place then leaves its destination as it was.
///
/// The CPU device returns that error from the call. A GPU finds it later, and returns it from a read of the destination
/// or the output, or else from the [`Device`](crate::Device). By then it has written the output of `index_select`,
/// `gather` or `max_unpool`, so reading that fails until it is overwritten. If the caller gave that output to
/// [`Operation::run_into`], it holds zeros.
impl Tensor {
    /// The slices along `dim` that the list `index` names.
    ///
    /// ```
    /// use longstride::{Device, IndexDim, Tensor};
    ///
    /// let device = Device::cpu();
    /// let table = Tensor::from_slice(&device, &[3, 2], &[1u8, 2, 3, 4, 5, 6])?;
    /// let tokens = Tensor::from_slice(&device, &[2], &[2, -100])?;
    /// let rows = table.index_select(IndexDim::from(0).ignore(-100), &tokens)?;
    /// assert_eq!(rows.to_vec::<u8>()?, [5, 6, 0, 0]);
    /// assert!(table.index_select(0, &tokens).is_err());
    /// # Ok::<(), longstride::Error>(())
    /// ```
    pub fn index_select(&self, dim: impl Into<IndexDim>, index: &Tensor) -> Result<Tensor> {
        Operation::index_select(dim).single(&[self, index])
    }

    /// Sets the slices that `index` names to `value`, in place.
    ///
    /// ```
    /// # use longstride::{Device, Tensor};
    /// let x = Tensor::from_slice(&Device::cpu(), &[2, 2], &[1, 2, 3, 4])?;
    /// let index = Tensor::from_slice(x.device(), &[1], &[1])?;
    /// x.index_fill(1, &index, 0)?;
    /// assert_eq!(x.to_vec::<i32>()?, [1, 0, 3, 0]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    ///
    /// # Errors
    /// If this tensor's type could hold `value` only by wrapping, truncating or dropping an imaginary part.
    pub fn index_fill(&self, dim: impl Into<IndexDim>, index: &Tensor, value: impl Into<Scalar>) -> Result<()> {
        Operation::index_fill(dim, value).run_into(&[self, index], &[])
    }

    /// Copies slice `i` of `source` to slice `index[i]`, in place. Where indices repeat, the last wins.
    ///
    /// ```
    /// # use longstride::{Device, Tensor};
    /// let x = Tensor::from_slice(&Device::cpu(), &[3], &[1, 2, 3])?;
    /// let index = Tensor::from_slice(x.device(), &[3], &[2, 0, 2])?;
    /// let source = Tensor::from_slice(x.device(), &[3], &[10, 20, 30])?;
    /// x.index_copy(0, &index, &source)?;
    /// assert_eq!(x.to_vec::<i32>()?, [20, 2, 30]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    pub fn index_copy(&self, dim: impl Into<IndexDim>, index: &Tensor, source: &Tensor) -> Result<()> {
        Operation::index_copy(dim).run_into(&[self, index, source], &[])
    }

    /// Adds `alpha` times slice `i` of `source` to slice `index[i]`, in place. Each element is rounded once.
    ///
    /// ```
    /// # use longstride::{Device, Tensor};
    /// let x = Tensor::from_slice(&Device::cpu(), &[3], &[1, 2, 3])?;
    /// let index = Tensor::from_slice(x.device(), &[3], &[2, 0, 2])?;
    /// let source = Tensor::from_slice(x.device(), &[3], &[10, 20, 30])?;
    /// x.index_add(0, &index, &source, 2)?;
    /// assert_eq!(x.to_vec::<i32>()?, [41, 2, 83]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    ///
    /// # Errors
    /// For a fractional `alpha` on integers, or a complex one on real numbers.
    pub fn index_add(
        &self,
        dim: impl Into<IndexDim>,
        index: &Tensor,
        source: &Tensor,
        alpha: impl Into<Scalar>,
    ) -> Result<()> {
        Operation::index_add(dim, alpha).run_into(&[self, index, source], &[])
    }

    /// Sets each slice that `index` names, in place, to the combination of its slices of `source`, and of itself if
    /// `include_self`.
    ///
    /// ```
    /// # use longstride::{Combine, Device, Tensor};
    /// let x = Tensor::from_slice(&Device::cpu(), &[3], &[1, 2, 3])?;
    /// let index = Tensor::from_slice(x.device(), &[3], &[2, 0, 2])?;
    /// let source = Tensor::from_slice(x.device(), &[3], &[10, 20, 30])?;
    /// x.index_reduce(0, &index, &source, Combine::Amin, false)?;
    /// assert_eq!(x.to_vec::<i32>()?, [20, 2, 10]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    ///
    /// # Errors
    /// For a maximum or minimum of complex numbers.
    pub fn index_reduce(
        &self,
        dim: impl Into<IndexDim>,
        index: &Tensor,
        source: &Tensor,
        combine: Combine,
        include_self: bool,
    ) -> Result<()> {
        Operation::index_reduce(dim, combine, include_self).run_into(&[self, index, source], &[])
    }

    /// For each element of `index`, the element of `self` at the same coordinates but with that index along `dim`.
    /// `index` has this tensor's rank, and is no longer in any other dimension.
    ///
    /// ```
    /// # use longstride::{Device, Tensor};
    /// let x = Tensor::from_slice(&Device::cpu(), &[2, 2], &[1, 2, 3, 4])?;
    /// let index = Tensor::from_slice(x.device(), &[2, 1], &[1, 0])?;
    /// assert_eq!(x.gather(1, &index)?.to_vec::<i32>()?, [2, 3]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    pub fn gather(&self, dim: impl Into<IndexDim>, index: &Tensor) -> Result<Tensor> {
        Operation::gather(dim).single(&[self, index])
    }

    /// Writes `source`, in place, to the elements that [`gather`](Self::gather) would read. `source` is at least as
    /// long as `index` in every dimension. Where indices repeat, the last wins.
    ///
    /// ```
    /// # use longstride::{Device, Tensor};
    /// let x = Tensor::from_slice(&Device::cpu(), &[2, 2], &[1, 2, 3, 4])?;
    /// let index = Tensor::from_slice(x.device(), &[2, 2], &[1, 1, 0, 1])?;
    /// let source = Tensor::from_slice(x.device(), &[2, 2], &[10, 20, 30, 40])?;
    /// x.scatter(1, &index, &source)?;
    /// assert_eq!(x.to_vec::<i32>()?, [1, 20, 30, 40]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    pub fn scatter(&self, dim: impl Into<IndexDim>, index: &Tensor, source: &Tensor) -> Result<()> {
        Operation::scatter(dim).run_into(&[self, index, source], &[])
    }

    /// As [`scatter`](Self::scatter), but adds in place. Each element is rounded once.
    ///
    /// ```
    /// # use longstride::{Device, Tensor};
    /// let x = Tensor::from_slice(&Device::cpu(), &[2, 2], &[1, 2, 3, 4])?;
    /// let index = Tensor::from_slice(x.device(), &[2, 2], &[1, 1, 0, 1])?;
    /// let source = Tensor::from_slice(x.device(), &[2, 2], &[10, 20, 30, 40])?;
    /// x.scatter_add(1, &index, &source)?;
    /// assert_eq!(x.to_vec::<i32>()?, [1, 32, 33, 44]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    pub fn scatter_add(&self, dim: impl Into<IndexDim>, index: &Tensor, source: &Tensor) -> Result<()> {
        Operation::scatter_add(dim).run_into(&[self, index, source], &[])
    }

    /// As [`scatter`](Self::scatter), but combines in place as [`index_reduce`](Self::index_reduce) does.
    ///
    /// ```
    /// # use longstride::{Combine, Device, Tensor};
    /// let x = Tensor::from_slice(&Device::cpu(), &[2, 2], &[1, 2, 3, 4])?;
    /// let index = Tensor::from_slice(x.device(), &[2, 2], &[1, 1, 0, 1])?;
    /// let source = Tensor::from_slice(x.device(), &[2, 2], &[10, 20, 30, 40])?;
    /// x.scatter_reduce(1, &index, &source, Combine::Prod, true)?;
    /// assert_eq!(x.to_vec::<i32>()?, [1, 400, 90, 160]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    ///
    /// # Errors
    /// For a maximum or minimum of complex numbers.
    pub fn scatter_reduce(
        &self,
        dim: impl Into<IndexDim>,
        index: &Tensor,
        source: &Tensor,
        combine: Combine,
        include_self: bool,
    ) -> Result<()> {
        Operation::scatter_reduce(dim, combine, include_self).run_into(&[self, index, source], &[])
    }

    /// Planes of `output_size` that are zero, except that each element of `self` is put at the row-major position that
    /// `indices`, of the same shape, gives for it. Where indices repeat, the last wins.
    ///
    /// ```
    /// # use longstride::{Device, Tensor};
    /// let x = Tensor::from_slice(&Device::cpu(), &[2], &[5, 4])?;
    /// let indices = Tensor::from_slice(x.device(), &[2], &[1, 3])?;
    /// assert_eq!(x.max_unpool(&indices, &[4])?.to_vec::<i32>()?, [0, 5, 0, 4]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    pub fn max_unpool(&self, indices: &Tensor, output_size: &[u64]) -> Result<Tensor> {
        Operation::max_unpool(output_size).single(&[self, indices])
    }
}
