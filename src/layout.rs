//! Where the elements of a view lie in its storage.

use arrayvec::ArrayVec;

use crate::DType;

/// The most dimensions that a tensor can have.
pub const MAX_RANK: usize = 8;

/// The most elements that a tensor or a storage can have.
pub const MAX_ELEMENTS: u64 = 1 << 40;

/// One value per dimension.
pub(crate) type PerDim<T> = ArrayVec<T, MAX_RANK>;

/// Shape, strides and offset, in elements.
///
/// A layout is checked when it is made: it has at most [`MAX_ELEMENTS`] elements and, unless it is empty, addresses
/// only elements below that limit. Sums of `coordinate * stride` therefore cannot overflow an `i64`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Layout {
    pub shape: PerDim<u64>,
    pub strides: PerDim<i64>,
    pub offset: u64,
}

impl Layout {
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The number of elements.
    pub fn len(&self) -> u64 {
        if self.shape.contains(&0) { 0 } else { self.shape.iter().product() }
    }
}

/// A tensor without its storage.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct View {
    pub dtype: DType,
    pub layout: Layout,
}
