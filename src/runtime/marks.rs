//! Noticing work that a driver drops without saying so. Work leaves marks, and each receipt has their count.

use crate::{Error, Result};

#[derive(Default)]
pub(super) struct Marks {
    /// The count on the last receipt that was written.
    seen: u32,
    /// The marks of all batches since then. Those that failed may or may not have left theirs.
    possible: u32,
}

impl Marks {
    pub fn expect(&mut self, marks: u32) {
        self.possible = self.possible.saturating_add(marks);
    }

    /// Fails unless `count` shows the `marks` that were expected last.
    pub fn check(&mut self, count: u32, marks: u32) -> Result<()> {
        let found = count.wrapping_sub(self.seen);
        // A receipt that was never written holds what it held before.
        let written = (1..=self.possible).contains(&found);
        if written {
            *self = Self { seen: count, possible: 0 };
        }
        if !written || found < marks {
            return Err(Error::Driver("it dropped submitted work, as a watchdog or a reset of the GPU does".into()));
        }
        Ok(())
    }
}
