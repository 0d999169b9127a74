//! Sorts and top-k: their arguments, and the shapes of their results.

use super::index::{at_least_rank_1, gathered_shape};
use super::lowered::Lowered;
use super::spec::{Types, check_index_type, resolve_dim};
use super::task::{Sort, Task};
use crate::layout::{Layout, View};
use crate::{DType, Error, Result};

/// The dimension of a sort, its direction and the type of its indices. A dimension converts into this.
///
/// ```
/// use longstride::{DType, SortOptions};
///
/// let best_first = SortOptions::from(-1).descending(true).dtype(DType::U32);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct SortOptions {
    dim: isize,
    descending: bool,
    dtype: DType,
}

impl SortOptions {
    /// Whether the largest comes first. Equal values keep their order either way.
    pub fn descending(self, descending: bool) -> Self {
        Self { descending, ..self }
    }

    /// Sets the type of the indices: `i64`, which is the default, `i32` or `u32`.
    pub fn dtype(self, dtype: DType) -> Self {
        Self { dtype, ..self }
    }
}

impl From<isize> for SortOptions {
    fn from(dim: isize) -> Self {
        Self { dim, descending: false, dtype: DType::I64 }
    }
}

/// The dimension of a top-k, the end that it takes and the type of its indices. A dimension converts into this.
///
/// ```
/// use longstride::{DType, TopkOptions};
///
/// let nearest = TopkOptions::from(-1).largest(false).dtype(DType::I32);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct TopkOptions(pub(super) SortOptions);

impl TopkOptions {
    /// Whether to take the largest elements, which is the default, or the smallest.
    pub fn largest(self, largest: bool) -> Self {
        Self(self.0.descending(largest))
    }

    /// Sets the type of the indices: `i64`, which is the default, `i32` or `u32`.
    pub fn dtype(self, dtype: DType) -> Self {
        Self(self.0.dtype(dtype))
    }
}

impl From<isize> for TopkOptions {
    fn from(dim: isize) -> Self {
        Self(SortOptions::from(dim).descending(true))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct SortOperation {
    pub options: SortOptions,
    /// How many elements of each line are returned, if not all.
    pub k: Option<u64>,
    /// Whether the values are returned beside their positions.
    pub values: bool,
}

impl SortOperation {
    pub fn lower(self, name: &'static str, input: &View) -> Result<Lowered> {
        let SortOptions { dim, descending, dtype } = self.options;
        Types::Ordered.check(name, input.dtype)?;
        let dim = resolve_dim("dim", &input.layout, dim)?;
        let lines = at_least_rank_1(input)?;
        let mut shape = lines.layout.shape.clone();
        let len = shape[dim];
        check_index_type("dtype", dtype, len)?;
        let k = self.k.unwrap_or(len);
        if k > len {
            return Err(Error::invalid("k", format!("it is {k}, but dimension {dim} has length {len}")));
        }
        shape[dim] = k;

        let layout = Layout::dense_like(gathered_shape(input, &shape), &input.layout)?;
        let outputs: &[_] =
            if self.values { &[("output", input.dtype), ("indices", dtype)] } else { &[("output", dtype)] };
        Ok(Lowered::new(Task::Sort(Sort { dim, descending }), &[&lines], &layout, outputs).with_outputs_of_rank_1())
    }
}
