//! Scans: their arguments, and the types of their results.

use super::index::at_least_rank_1;
use super::lowered::Lowered;
use super::spec::resolve_dim;
use super::task::{Reduction, Scan, Task};
use crate::layout::{Layout, View};
use crate::{DType, Error, Result};

/// The dimension of a scan, its direction and the form of its result. A dimension converts into this.
///
/// ```
/// use longstride::{DType, ScanOptions};
///
/// let elements_before = ScanOptions::from(-1).exclusive(true).dtype(DType::I32);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct ScanOptions {
    dim: isize,
    exclusive: bool,
    reverse: bool,
    dtype: Option<DType>,
}

impl ScanOptions {
    /// Whether each result leaves out its own element. The first is then that of no elements: 0 for a sum, 1 for a
    /// product and negative infinity for `logcumsumexp`. `cummax` and `cummin` have no such result, and refuse this.
    pub fn exclusive(self, exclusive: bool) -> Self {
        Self { exclusive, ..self }
    }

    /// Whether the scan runs from the end of the dimension. Positions still count from its start.
    pub fn reverse(self, reverse: bool) -> Self {
        Self { reverse, ..self }
    }

    /// Sets the type of the result; for `cummax` and `cummin`, that of the indices.
    pub fn dtype(self, dtype: DType) -> Self {
        Self { dtype: Some(dtype), ..self }
    }

    pub(super) fn lower(self, name: &'static str, reduction: Reduction, input: &View) -> Result<Lowered> {
        let Self { exclusive, reverse, .. } = self;
        if exclusive && matches!(reduction, Reduction::Max | Reduction::Min) {
            return Err(Error::invalid("exclusive", format!("{name} has no value before the first element")));
        }
        let dim = resolve_dim("dim", &input.layout, self.dim)?;
        let lines = at_least_rank_1(input)?;
        let outputs = reduction.outputs(name, input.dtype, self.dtype, lines.layout.shape[dim])?;
        let layout = Layout::dense_like(&input.layout.shape, &input.layout)?;
        let task = Task::Scan(Scan { reduction, dim, exclusive, reverse });
        Ok(Lowered::new(task, &[&lines], &layout, &outputs).with_outputs_of_rank_1())
    }
}

impl From<isize> for ScanOptions {
    fn from(dim: isize) -> Self {
        Self { dim, exclusive: false, reverse: false, dtype: None }
    }
}
