//! The CPU device: the reference, on host memory. Its calls finish before they return, so no error is late.

use std::sync::Arc;

use crate::reference::{Allocator, Memory};
use crate::runtime::Ledger;
use crate::{DType, Result};

pub(crate) struct Storage {
    pub memory: Memory,
}

impl Storage {
    /// The scratch of operations on this storage is counted in `ledger` too.
    pub fn zeroed(ledger: &Arc<Ledger>, dtype: DType, len: u64) -> Result<Self> {
        let ledger = ledger.clone();
        let allocator = Allocator::new(move |bytes| {
            ledger.check_host(bytes)?;
            Ok(Box::new(ledger.charge(bytes)))
        });
        Ok(Self { memory: Memory::zeroed(allocator, dtype, len)? })
    }
}
