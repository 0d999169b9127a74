//! Noticing work that a driver drops without saying so.
//!
//! A device counts the marks that its work leaves. A receipt starts with copies of that count, taken along the batch.

use crate::{Error, Result};

/// The room for marks at the start of a receipt: a batch has fewer runs of copies than this has words.
pub(crate) const MARK_BYTES: u64 = 256;

/// The marks of one batch, if all of it runs.
#[derive(Clone, Copy)]
pub(crate) struct Expected {
    /// How much the count grows. It is at least 1.
    pub growth: u32,
    /// How many copies the receipt has. Each is 1 above the one before, and the last is the count at the end.
    pub copies: usize,
}

#[derive(Default)]
pub(super) struct Marks {
    /// The count on the last receipt that was written.
    seen: u32,
    /// The marks of all batches since then. Those that failed may or may not have left theirs.
    possible: u32,
}

impl Marks {
    pub fn expect(&mut self, expected: Expected) {
        self.possible = self.possible.saturating_add(expected.growth);
    }

    /// Fails unless `receipt` shows the marks that were expected last. Returns the count at their end.
    pub fn check(&mut self, receipt: &[u8], expected: Expected) -> Result<u32> {
        let words: [u32; MARK_BYTES as usize / 4] = bytemuck::pod_read_unaligned(&receipt[..MARK_BYTES as usize]);
        let (copies, count) = (&words[..expected.copies], words[expected.copies - 1]);
        let found = count.wrapping_sub(self.seen);
        // A word that was never written holds what it held before.
        let written = (1..=self.possible).contains(&found);
        if written {
            *self = Self { seen: count, possible: 0 };
        }
        let unbroken = copies.windows(2).all(|pair| pair[0].wrapping_add(1) == pair[1]);
        if written && unbroken && found >= expected.growth { Ok(count) } else { Err(dropped_work()) }
    }
}

pub(crate) fn dropped_work() -> Error {
    Error::Driver("it dropped submitted work, as a watchdog or a reset of the GPU does".into())
}
