//! Reductions of segments: their arguments, and the errors that their offsets can give.

use super::index::{at_least_rank_1, check_addressable, check_list};
use super::indexing::Indexing;
use super::lowered::Lowered;
use super::spec::{Types, check_index_type, resolve_dim};
use super::task::{Combine, Task};
use crate::layout::{Layout, View};
use crate::{Error, Result};

pub(super) const SEGMENT_REDUCE: &str = "segment_reduce";

/// The dimension that is cut into segments, and whether it is read through a list. A dimension converts into this.
///
/// ```
/// let edges_by_node = longstride::SegmentOptions::from(0).order(true);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct SegmentOptions {
    dim: isize,
    order: bool,
}

impl SegmentOptions {
    /// Whether there is a third input `order`, a list of positions along the dimension. The offsets then cut that list,
    /// and a segment has the elements that its entries name.
    pub fn order(self, order: bool) -> Self {
        Self { order, ..self }
    }

    pub(super) fn inputs(self) -> &'static [&'static str] {
        if self.order { &["input", "offsets", "order"] } else { &["input", "offsets"] }
    }

    pub(super) fn lower(self, combine: Combine, inputs: &[&View]) -> Result<Lowered> {
        let (offsets, order) = (inputs[1], inputs.get(2));
        if matches!(combine, Combine::Amax | Combine::Amin) {
            Types::Ordered.check(SEGMENT_REDUCE, inputs[0].dtype)?;
        }
        let dim = resolve_dim("dim", &inputs[0].layout, self.dim)?;
        let input = at_least_rank_1(inputs[0])?;
        let mut shape = input.layout.shape.clone();
        if let Some(order) = order {
            check_list("order", &order.layout)?;
            check_index_type("order", order.dtype, shape[dim])?;
            check_addressable("order", shape[dim], &order.layout)?;
        }
        let len = order.map_or(shape[dim], |order| order.layout.len());
        check_list("offsets", &offsets.layout)?;
        // An offset can also name the end.
        check_index_type("offsets", offsets.dtype, len + 1)?;
        if offsets.layout.is_empty() {
            return Err(Error::invalid("offsets", "it is empty, but must have one entry more than there are segments"));
        }
        shape[dim] = offsets.layout.len() - 1;

        let layout = Layout::dense_like(&shape, &input.layout)?;
        let mut lowered = Lowered::new(Task::Segments { dim, combine }, inputs, &layout, &[("output", input.dtype)]);
        lowered.inputs[0] = input;
        Ok(lowered)
    }
}

impl From<isize> for SegmentOptions {
    fn from(dim: isize) -> Self {
        Self { dim, order: false }
    }
}

/// The error for the first offset that is below the one before it or outside `0..=len`. With an `order`, `len` is the
/// length of that, and otherwise that of the dimension.
pub(crate) fn bad_offset(value: i64, position: u64, len: u64) -> Error {
    Error::InvalidOffset { value, position, len }
}

/// How the entries of an `order`, which is a vector, name the `len` positions of a dimension.
pub(crate) fn order_indexing(len: u64) -> Indexing {
    Indexing { operation: SEGMENT_REDUCE, dims: 0..1, len, list: false, wrap: false, ignore: None }
}
