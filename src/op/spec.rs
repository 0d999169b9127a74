//! A tensor's description without its storage, and the checks that operations make on one.

use crate::layout::{Layout, View};
use crate::{DType, Error, MAX_ELEMENTS, Result};

/// The type, shape and strides of a tensor. It keeps no memory alive.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct TensorSpec(pub(crate) View);

impl TensorSpec {
    /// Describes a row-major tensor.
    ///
    /// # Errors
    /// [`Error::TooLarge`] if the rank or the number of elements is above the limit.
    pub fn new(dtype: DType, shape: &[u64]) -> Result<Self> {
        Ok(Self(View { dtype, layout: Layout::dense(shape)? }))
    }

    /// Describes a tensor with these `strides`, in elements.
    ///
    /// # Errors
    /// If there is not one stride per dimension, or they reach over more than [`MAX_ELEMENTS`].
    pub fn with_strides(self, strides: &[u64]) -> Result<Self> {
        let strides: Vec<i64> = strides.iter().map(|&stride| stride.try_into().unwrap_or(i64::MAX)).collect();
        Ok(Self(View { layout: Layout::strided(self.shape(), &strides, 0, MAX_ELEMENTS)?, ..self.0 }))
    }

    /// The type of the elements.
    #[must_use]
    pub fn dtype(&self) -> DType {
        self.0.dtype
    }

    /// The length of each dimension.
    #[must_use]
    pub fn shape(&self) -> &[u64] {
        &self.0.layout.shape
    }

    /// The distance, in elements, between neighbours along each dimension.
    #[must_use]
    pub fn strides(&self) -> &[i64] {
        &self.0.layout.strides
    }

    /// The bytes from the lowest element to the end of the highest: the memory that such a tensor needs.
    #[must_use]
    pub fn bytes(&self) -> u64 {
        let span = self.0.layout.span();
        (span.end - span.start) * self.dtype().size()
    }
}

impl View {
    /// The same layout in a storage that starts with its lowest element.
    pub fn lowest_first(&self) -> Self {
        let mut view = self.clone();
        view.layout.offset -= self.layout.span().start;
        view
    }

    pub fn expect(&self, argument: &'static str, dtype: DType, shape: &[u64]) -> Result<()> {
        if self.layout.shape[..] != *shape {
            return Err(Error::ShapeMismatch { argument, expected: shape.into(), actual: self.layout.shape.to_vec() });
        }
        if self.dtype != dtype {
            return Err(Error::TypeMismatch { argument, expected: dtype, actual: self.dtype });
        }
        Ok(())
    }
}

/// A family of element types that an operation takes.
#[derive(Clone, Copy)]
pub(super) enum Types {
    Ordered,
    Float,
    Inexact,
}

impl Types {
    pub fn check(self, operation: &'static str, dtype: DType) -> Result<()> {
        let (holds, supported) = match self {
            Self::Ordered => (!dtype.is_complex(), "any type that is not complex"),
            Self::Float => (dtype.is_float(), "f16, bf16, f32 and f64"),
            Self::Inexact => (!dtype.is_integral(), "floating-point and complex types, or such an output type"),
        };
        if holds { Ok(()) } else { Err(Error::UnsupportedType { operation, dtype, supported }) }
    }
}

/// Checks that `dtype`, the type of `argument`, is an index type that can address `len` positions.
pub(super) fn check_index_type(argument: &'static str, dtype: DType, len: u64) -> Result<()> {
    let use_instead = if len <= 1 << 32 { DType::U32 } else { DType::I64 };
    match dtype {
        DType::I64 => Ok(()),
        DType::U32 if len <= 1 << 32 => Ok(()),
        DType::I32 if len <= 1 << 31 => Ok(()),
        DType::U32 | DType::I32 => Err(Error::IndexTypeTooNarrow { dtype, len, use_instead }),
        _ => Err(Error::invalid(argument, format!("{dtype} is not an index type; use i32, u32 or i64"))),
    }
}

/// The dimension that `dim` names. As in PyTorch, a tensor of rank 0 counts as having one.
pub(super) fn resolve_dim(argument: &'static str, layout: &Layout, dim: isize) -> Result<usize> {
    if layout.rank() == 0 && matches!(dim, -1 | 0) { Ok(0) } else { layout.dim(argument, dim) }
}
