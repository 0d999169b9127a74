//! The tensor: a view of a storage.

use std::fmt;
use std::sync::Arc;

use super::engine::{Storage, by_backend};
use super::{Device, execute};
use crate::layout::{Layout, View};
use crate::op::Task;
use crate::{DType, Error, Result, TensorSpec};

/// Elements of one type on one device, seen through a shape, signed strides and an offset.
///
/// Clones and views share their storage, so a write through one shows in all.
#[derive(Clone)]
#[must_use = "a method that returns a tensor leaves its input as it was"]
pub struct Tensor {
    view: View,
    pub(super) storage: Arc<Storage>,
}

impl Tensor {
    pub(super) fn new(view: View, storage: Storage) -> Self {
        Self { view, storage: Arc::new(storage) }
    }

    /// A tensor for a task to fill; until then it holds anything. The view must have no gaps.
    pub(crate) fn allocate(device: &Device, view: View) -> Result<Self> {
        Storage::allocate(device, view.dtype, view.layout.len()).map(|storage| Self::new(view, storage))
    }

    pub(super) fn allocate_dense(device: &Device, dtype: DType, shape: &[u64]) -> Result<Self> {
        Self::allocate(device, View { dtype, layout: Layout::dense(shape)? })
    }

    /// The layout of `spec` over a whole storage, which has just the elements that it spans.
    pub(super) fn laid_out_as(&self, spec: &TensorSpec) -> Result<Self> {
        let layout = spec.0.lowest_first().layout;
        self.as_strided(&layout.shape, &layout.strides, layout.offset)
    }

    pub(crate) fn view(&self) -> &View {
        &self.view
    }

    /// The same storage through `view`, which must lie within it and have its type.
    pub(crate) fn with_view(&self, view: View) -> Self {
        Self { view, storage: self.storage.clone() }
    }

    /// The device that holds the elements.
    #[must_use = "this only tells which device the tensor is on"]
    pub fn device(&self) -> &Device {
        &self.storage.device
    }

    /// The type of the elements.
    #[must_use]
    pub fn dtype(&self) -> DType {
        self.view.dtype
    }

    /// The length of each dimension.
    #[must_use]
    pub fn shape(&self) -> &[u64] {
        &self.view.layout.shape
    }

    /// The step along each dimension, in elements of the storage.
    #[must_use]
    pub fn strides(&self) -> &[i64] {
        &self.view.layout.strides
    }

    /// The element of the storage at which all coordinates are zero.
    #[must_use]
    pub fn offset(&self) -> u64 {
        self.view.layout.offset
    }

    /// The number of dimensions.
    #[must_use]
    pub fn rank(&self) -> usize {
        self.view.layout.rank()
    }

    /// The number of elements.
    #[must_use]
    pub fn len(&self) -> u64 {
        self.view.layout.len()
    }

    /// Whether a dimension has length zero.
    #[must_use]
    pub fn is_empty(&self) -> bool {
        self.view.layout.is_empty()
    }

    /// Whether the elements lie in row-major order without gaps.
    #[must_use]
    pub fn is_contiguous(&self) -> bool {
        self.view.layout.is_contiguous()
    }

    /// The number of chunks in the whole storage; 1 on the CPU device.
    #[must_use]
    pub fn chunk_count(&self) -> usize {
        by_backend!(Data, &self.storage.data, Cpu(_) => 1, Gpu(storage) => storage.chunk_count())
    }

    /// This tensor if it is contiguous, and otherwise a row-major copy.
    ///
    /// ```
    /// # use longstride::{Device, Tensor};
    /// let x = Tensor::from_slice(&Device::cpu(), &[2, 3], &[1, 2, 3, 4, 5, 6])?;
    /// assert_eq!(x.permute(&[1, 0])?.contiguous()?.strides(), [2, 1]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    pub fn contiguous(&self) -> Result<Self> {
        if self.is_contiguous() { Ok(self.clone()) } else { self.cast(self.dtype()) }
    }

    /// A row-major copy with elements of `dtype`, even if that is their type already. Floats round to nearest even.
    ///
    /// ```
    /// # use longstride::{DType, Device, Tensor};
    /// let x = Tensor::from_slice(&Device::cpu(), &[2], &[2.9f32, -2.9])?;
    /// assert_eq!(x.cast(DType::I32)?.to_vec::<i32>()?, [2, -2]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    pub fn cast(&self, dtype: DType) -> Result<Self> {
        let output = Self::allocate_dense(self.device(), dtype, self.shape())?;
        output.copy_from(self)?;
        Ok(output)
    }

    /// Overwrites the elements of this view with those of `source`, cast as by [`cast`](Self::cast).
    ///
    /// Fails if the shapes differ, or if this view overlaps itself or `source`.
    ///
    /// ```
    /// # use longstride::{Device, Tensor};
    /// let x = Tensor::from_slice(&Device::cpu(), &[3], &[1, 2, 3])?;
    /// x.slice(0, 1.., 1)?.copy_from(&Tensor::from_slice(x.device(), &[2], &[8u8, 9])?)?;
    /// assert_eq!(x.to_vec::<i32>()?, [1, 8, 9]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    pub fn copy_from(&self, source: &Tensor) -> Result<()> {
        if source.shape() != self.shape() {
            let (expected, actual) = (self.shape().into(), source.shape().into());
            return Err(Error::ShapeMismatch { argument: "source", expected, actual });
        }
        execute(Task::Copy, &[("source", source)], &[("destination", self)])
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tensor")
            .field("dtype", &self.dtype())
            .field("shape", &self.shape())
            .field("strides", &self.strides())
            .field("offset", &self.offset())
            .field("device", self.device())
            .finish()
    }
}
