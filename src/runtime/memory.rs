//! The account of a device's memory, and the guard against overcommitting the host's.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rayon::prelude::*;

use super::COPY_BYTES;
use crate::{Error, Result};

/// Asking the system takes tens of microseconds, so it is done once per this many bytes.
const HOST_CHECK_BYTES: u64 = 64 << 20;

/// The bytes that a device has allocated for tensors, scratch and staging. Adopted buffers are not counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryStats {
    /// Held by tensors and by unfinished work.
    pub in_use: u64,
    /// Free, and kept for reuse.
    pub cached: u64,
    /// The most that both came to since the device was opened, or since [`reset_peak`](crate::Device::reset_peak).
    pub peak: u64,
}

#[derive(Default)]
pub(crate) struct Ledger {
    held: AtomicU64,
    peak: AtomicU64,
}

/// Bytes that count in a [`Ledger`] until this is dropped.
pub(crate) struct Charge {
    ledger: Arc<Ledger>,
    bytes: u64,
}

impl Ledger {
    pub fn charge(self: &Arc<Self>, bytes: u64) -> Charge {
        self.peak.fetch_max(self.held.fetch_add(bytes, Relaxed) + bytes, Relaxed);
        Charge { ledger: self.clone(), bytes }
    }

    pub fn stats(&self, cached: u64) -> MemoryStats {
        MemoryStats { in_use: self.held.load(Relaxed).saturating_sub(cached), cached, peak: self.peak.load(Relaxed) }
    }

    pub fn reset_peak(&self) {
        self.peak.store(self.held.load(Relaxed), Relaxed);
    }

    /// Refuses `requested` further bytes of host memory unless they are there. The allocator would grant them, and the
    /// process be killed on touching them.
    pub fn check_host(&self, requested: u64) -> Result<()> {
        let held = self.held.load(Relaxed);
        if held % HOST_CHECK_BYTES + requested < HOST_CHECK_BYTES {
            return Ok(());
        }
        match free_host_bytes(held) {
            Some(free) if requested > free => {
                Err(Error::OutOfMemory { requested, reason: format!("the host has {free} bytes free") })
            }
            _ => Ok(()),
        }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.ledger.held.fetch_sub(self.bytes, Relaxed);
    }
}

/// `len` zeros on the host.
pub(crate) fn host_vec<T: bytemuck::Zeroable>(len: u64) -> Result<Vec<T>> {
    let requested = len * size_of::<T>() as u64;
    Ledger::default().check_host(requested)?;
    bytemuck::allocation::try_zeroed_vec(usize::try_from(len).unwrap_or(usize::MAX))
        .map_err(|()| Error::OutOfMemory { requested, reason: "the host refused the allocation".into() })
}

/// One core cannot keep up with the bus, least of all into pages that it has to fault in.
pub(crate) fn copy_in_parallel(to: &mut [u8], from: &[u8]) {
    to.par_chunks_mut(COPY_BYTES).zip(from.par_chunks(COPY_BYTES)).for_each(|(to, from)| to.copy_from_slice(from));
}

/// `held` bytes are ours already, although the system counts as free those that nothing has touched yet.
#[cfg(not(target_family = "wasm"))]
fn free_host_bytes(held: u64) -> Option<u64> {
    let mut system = sysinfo::System::new().ok()?;
    system.refresh_memory();
    let (mut total, mut free) = (system.total_memory(), system.available_memory());
    if total == 0 {
        return None;
    }
    if let Some(container) = system.cgroup_limits() {
        total = total.min(container.total_memory);
        free = free.min(total.saturating_sub(container.rss));
    }
    Some(free.min(total.saturating_sub(held)))
}

/// WebAssembly does not overcommit.
#[cfg(target_family = "wasm")]
fn free_host_bytes(_held: u64) -> Option<u64> {
    None
}
