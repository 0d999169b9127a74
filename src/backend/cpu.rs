//! The CPU device: the reference, on host memory. Its calls finish before they return, so no error is late.

use std::sync::Arc;

use crate::reference::Memory;
use crate::runtime::{Charge, Ledger};
use crate::{DType, Result};

pub(crate) struct Storage {
    pub memory: Memory,
    _charge: Charge,
}

impl Storage {
    pub fn zeroed(ledger: &Arc<Ledger>, dtype: DType, len: u64) -> Result<Self> {
        let bytes = len * dtype.size();
        ledger.check_host(bytes)?;
        Ok(Self { memory: Memory::zeroed(dtype, len)?, _charge: ledger.charge(bytes) })
    }
}
