//! Turns the status words that a plan's checks leave behind into an error.

use crate::Error;
use crate::op::{Indexing, bad_offset};

pub(crate) const STATUS_WORDS: usize = 64;

/// `status.wgsl` finds the first bad index among this many in one round, and among more in two.
pub(super) const ONE_ROUND_POSITIONS: u64 = 1 << 30;

/// Reads the status words that a plan left behind.
pub(crate) trait Check: std::fmt::Debug + Send + Sync {
    fn error(&self, status: [u32; STATUS_WORDS]) -> Option<Error>;

    /// Whether a failure leaves zeros in the outputs, instead of what they held.
    fn wipes_outputs(&self) -> bool {
        false
    }
}

/// The value and the position of the bad index that `status.wgsl` has recorded, if any.
fn first_bad_index(status: [u32; STATUS_WORDS]) -> Option<(i64, u64)> {
    let position = u64::from(!status[0]) * ONE_ROUND_POSITIONS + u64::from(!status[1] >> 2);
    let value = status[1..=32].iter().rfold(0, |value, word| value << 2 | i64::from(word & 3));
    (status[0] != 0).then_some((value, position))
}

/// For an index operation: an index names no position.
#[derive(Debug)]
pub(super) struct RangeCheck {
    pub indexing: Indexing,
    pub wipes: bool,
}

impl Check for RangeCheck {
    fn error(&self, status: [u32; STATUS_WORDS]) -> Option<Error> {
        first_bad_index(status).map(|(value, position)| self.indexing.out_of_range(value, position))
    }

    fn wipes_outputs(&self) -> bool {
        self.wipes
    }
}

/// The entries of an order are reported from this position on, so that a bad offset comes before all of them.
pub(super) const FIRST_ENTRY: u64 = 1 << 60;

/// For a reduction over segments: an entry of the order names no position, or an offset is bad.
#[derive(Debug)]
pub(super) struct SegmentsCheck {
    pub order: Indexing,
    /// The length of what the offsets cut.
    pub list_len: u64,
}

impl Check for SegmentsCheck {
    fn error(&self, status: [u32; STATUS_WORDS]) -> Option<Error> {
        first_bad_index(status).map(|(value, position)| match position.checked_sub(FIRST_ENTRY) {
            Some(position) => self.order.out_of_range(value, position),
            None => bad_offset(value, position, self.list_len),
        })
    }
}

/// For the gradient of a max pool: an index names no input of its window.
#[derive(Debug)]
pub(super) struct InWindowCheck;

impl Check for InWindowCheck {
    fn error(&self, status: [u32; STATUS_WORDS]) -> Option<Error> {
        first_bad_index(status).map(|(value, position)| Error::IndexOutsideWindow { value, position })
    }
}
