//! How indices name positions.

use std::ops::Range;

use crate::Error;
use crate::layout::Layout;

/// How the values of an index operand, of type `i32`, `u32` or `i64`, name positions. All operands of the task have
/// one rank, at least 1. A write in place checks every index first.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Indexing {
    /// The name to report in an error.
    pub operation: &'static str,
    /// An index is a row-major position in these dimensions. Only an unpool has more than one.
    pub dims: Range<usize>,
    /// The number of those positions, which the index type can address.
    pub len: u64,
    /// The caller gave a list, which has been broadcast over the other dimensions.
    pub list: bool,
    /// Indices from `-len` up to -1 count from the end.
    pub wrap: bool,
    /// This value, as stored and before any wrapping, is valid and names no position.
    pub ignore: Option<i64>,
}

impl Indexing {
    pub fn valid(&self) -> Range<i64> {
        (if self.wrap { -(self.len as i64) } else { 0 })..self.len as i64
    }

    /// The index operand without the repetitions of a list. Errors give row-major positions in this.
    pub fn as_given(&self, index: &Layout) -> Layout {
        let repeated = (0..index.rank()).filter(|dim| self.list && !self.dims.contains(dim));
        let mut given = index.clone();
        repeated.for_each(|dim| given.shape[dim] = 1);
        given
    }

    /// The error for the first index that is neither valid nor ignored.
    pub fn out_of_range(&self, value: i64, position: u64) -> Error {
        Error::IndexOutOfRange { operation: self.operation, value, position, valid: self.valid() }
    }
}
