//! The account of a device's memory, and the guard against overcommitting it.

#[cfg(target_os = "linux")]
mod cgroup;
mod host;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use rayon::prelude::*;

use super::{COPY_BYTES, Purpose};
use crate::{Error, Result};

/// Asking the system takes tens of microseconds, so it is done once per this many bytes.
const CHECK_BYTES: u64 = 64 << 20;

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
    /// Without one, the memory is the host's.
    source: OnceLock<Source>,
}

/// Where a GPU's memory comes from.
enum Source {
    /// What its driver lets this process use. Beyond that, the system pages, or work fails after it was accepted.
    Budget(Box<dyn Gauge>),
    /// The host's memory, and a part of the RAM that the firmware has set aside and the host does not count.
    CarveOut(Box<dyn Gauge>),
    /// Memory that only the driver knows of, which refuses what does not fit.
    Driver,
}

/// Reads the size of some memory and how much of it is used, in bytes.
pub(crate) trait Gauge: Fn() -> Option<(u64, u64)> + Send + Sync + 'static {}

impl<T: Fn() -> Option<(u64, u64)> + Send + Sync + 'static> Gauge for T {}

/// Some memory, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Space {
    total: u64,
    free: u64,
}

impl Space {
    fn new((total, used): (u64, u64)) -> Self {
        Self { total, free: total.saturating_sub(used) }
    }

    fn plus(self, other: Self) -> Self {
        Self { total: self.total + other.total, free: self.free + other.free }
    }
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

    /// Has [`Self::check_gpu`] ask a driver's budget instead of the host.
    pub fn set_budget(&self, gauge: impl Gauge) {
        self.source.get_or_init(|| Source::Budget(Box::new(gauge)));
    }

    /// Has [`Self::check_gpu`] add a carve-out to the host's memory.
    pub fn set_carve_out(&self, gauge: impl Gauge) {
        self.source.get_or_init(|| Source::CarveOut(Box::new(gauge)));
    }

    /// Has [`Self::check_gpu`] refuse nothing.
    pub fn leave_to_driver(&self) {
        self.source.get_or_init(|| Source::Driver);
    }

    /// Refuses `requested` further bytes for a GPU's buffers unless they are there.
    pub fn check_gpu(&self, purpose: Purpose, requested: u64) -> Result<()> {
        match self.source.get() {
            // Tensors must stay readable when the budget is spent or has shrunk, and staging is small.
            Some(Source::Budget(_)) if purpose != Purpose::Storage => Ok(()),
            _ => self.check(requested, host::space),
        }
    }

    /// Refuses `requested` further bytes of host memory unless they are there. The allocator would grant them, and the
    /// process be killed on touching them.
    pub fn check_host(&self, requested: u64) -> Result<()> {
        self.check(requested, host::space)
    }

    fn check(&self, requested: u64, host: impl Fn() -> Option<Space>) -> Result<()> {
        let held = self.held.load(Relaxed);
        if held % CHECK_BYTES + requested < CHECK_BYTES {
            return Ok(());
        }
        let (owner, space) = match self.source.get() {
            None => ("the host", host()),
            Some(Source::Driver) => return Ok(()),
            Some(Source::Budget(gauge)) => ("the GPU's budget", gauge().map(Space::new)),
            Some(Source::CarveOut(gauge)) => {
                let carved = gauge().map(Space::new).unwrap_or_default();
                ("the host, with the GPU's own share,", host().map(|host| host.plus(carved)))
            }
        };
        // `held` bytes are ours already, although the system counts as free those that nothing has touched yet.
        match space.map(|space| space.free.min(space.total.saturating_sub(held))) {
            Some(free) if requested > free => {
                Err(Error::OutOfMemory { requested, reason: format!("{owner} has {free} bytes free") })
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

#[cfg(test)]
mod tests {
    use super::*;

    const GIB: u64 = 1 << 30;

    /// Checks that `ledger` grants `most` bytes and no more, on a host with 6 of 32 GiB free.
    #[track_caller]
    fn assert_grants(ledger: &Ledger, most: u64) {
        let check = |requested| ledger.check(requested, || Some(Space { total: 32 * GIB, free: 6 * GIB }));
        assert_eq!(check(most), Ok(()));
        let error = check(most + 1).unwrap_err().to_string();
        assert!(error.ends_with(&format!("has {most} bytes free")), "{error}");
    }

    #[test]
    fn memory_that_is_held_but_untouched_is_not_free() {
        let ledger = Arc::<Ledger>::default();
        assert_grants(&ledger, 6 * GIB);
        let _held = ledger.charge(30 * GIB);
        assert_grants(&ledger, 2 * GIB);
    }

    #[test]
    fn a_carve_out_adds_to_the_hosts_memory() {
        let ledger = Arc::<Ledger>::default();
        ledger.set_carve_out(|| Some((96 * GIB, 40 * GIB)));
        let _held = ledger.charge(40 * GIB);
        assert_grants(&ledger, 62 * GIB);
    }

    #[test]
    fn a_budget_takes_the_hosts_place() {
        let ledger = Ledger::default();
        ledger.set_budget(|| Some((24 * GIB, 4 * GIB)));
        assert_grants(&ledger, 20 * GIB);
    }

    #[test]
    fn a_spent_budget_leaves_room_for_staging() {
        let ledger = Arc::<Ledger>::default();
        ledger.set_budget(|| Some((2 * GIB, 8 * GIB)));
        let _held = ledger.charge(8 * GIB - 1);
        assert_eq!(ledger.check_gpu(Purpose::Download, 4096), Ok(()));
        assert!(matches!(ledger.check_gpu(Purpose::Storage, 4096), Err(Error::OutOfMemory { .. })));
    }
}
