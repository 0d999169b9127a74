//! Waiting for a device, and managing its memory.

use std::fmt;
use std::sync::Arc;

use super::engine::{Engine, by_backend};
use super::{DeviceInfo, DeviceKind};
use crate::runtime::{Waiting, host_vec};
use crate::{Error, MemoryStats, Result};

/// Where tensors live and operations run. Clones are handles to the same device, and threads may share it.
///
/// On a GPU, calls are recorded and submitted in batches, so they return before their work is done. An error that only
/// the work itself can find comes later: once from [`flush`], [`wait`] or [`take_errors`] unless a read has returned
/// it, and from every read of elements that came from it, until those are overwritten. All other elements stay readable.
///
/// [`flush`]: Self::flush
/// [`wait`]: Self::wait
/// [`take_errors`]: Self::take_errors
#[derive(Clone)]
#[must_use]
pub struct Device(Arc<Shared>);

struct Shared {
    info: DeviceInfo,
    engine: Engine,
}

impl Device {
    pub(super) fn new(engine: Engine, name: String, kind: DeviceKind, reason: String) -> Self {
        let chunk_bytes = by_backend!(Engine, &engine, Cpu(_) => None, Gpu(gpu) => Some(gpu.chunk_bytes));
        Self(Arc::new(Shared { info: DeviceInfo { name, kind, reason, chunk_bytes }, engine }))
    }

    /// Which device this is, and why it was taken.
    #[must_use]
    pub fn info(&self) -> &DeviceInfo {
        &self.0.info
    }

    /// Submits the recorded calls without waiting for them. Fails with the oldest late error that is known by now.
    pub fn flush(&self) -> Result<()> {
        by_backend!(Engine, self.engine(), Cpu(_) => Ok(()), Gpu(gpu) => gpu.flush())
    }

    /// Waits until all calls so far have finished. Fails with the oldest late error; any others stay pending.
    #[cfg(not(target_family = "wasm"))]
    pub fn wait(&self) -> Result<()> {
        pollster::block_on(self.wait_by(Waiting::Block))
    }

    /// The asynchronous form of [`wait`](Self::wait).
    pub async fn wait_async(&self) -> Result<()> {
        self.wait_by(Waiting::Yield).await
    }

    async fn wait_by(&self, waiting: Waiting) -> Result<()> {
        by_backend!(Engine, self.engine(), Cpu(_) => (), Gpu(gpu) => gpu.settle(waiting).await?);
        self.flush()
    }

    /// Takes the late errors that are known by now, oldest first, without submitting or waiting.
    ///
    /// The device keeps 256. If there were more, [`Error::ErrorsDropped`] follows them.
    pub fn take_errors(&self) -> Vec<Error> {
        by_backend!(Engine, self.engine(), Cpu(_) => Vec::new(), Gpu(gpu) => gpu.take_errors())
    }

    /// The memory that this device has allocated.
    #[must_use]
    pub fn memory(&self) -> MemoryStats {
        by_backend!(Engine, self.engine(), Cpu(ledger) => ledger.stats(0), Gpu(gpu) => gpu.memory())
    }

    /// Starts [`MemoryStats::peak`] afresh from what is allocated now.
    pub fn reset_peak(&self) {
        by_backend!(Engine, self.engine(), Cpu(ledger) => ledger, Gpu(gpu) => gpu.ledger()).reset_peak();
    }

    /// Limits the bytes of freed buffers that are kept for reuse.
    ///
    /// The default is the most that has been in use at once, and at least 1 GiB. Whatever the limit, the cache is given
    /// back before an allocation fails. This call waits for any work that still uses what no longer fits.
    pub fn set_cache_limit(&self, bytes: u64) {
        by_backend!(Engine, self.engine(), Cpu(_) => (), Gpu(gpu) => gpu.set_cache_limit(bytes));
    }

    /// Gives the cached buffers back to the driver, and waits for any work that still uses them.
    pub fn trim_cache(&self) {
        by_backend!(Engine, self.engine(), Cpu(_) => (), Gpu(gpu) => gpu.trim_cache());
    }

    /// Has later calls choose their kernels by the prices in `profile`. The CPU device has no choice to make.
    ///
    /// Results stay within the same bounds, but sums may be added in another order. An operation that has been prepared
    /// keeps its kernels.
    ///
    /// ```
    /// # use longstride::{Device, Profile};
    /// // What benches/fit_profile.py prints.
    /// let profile: Profile = serde_json::from_str(r#"{"bytes": 2.5, "instructions": 0.2}"#)?;
    /// Device::best()?.set_profile(profile)?;
    /// # Ok::<_, Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] if a price is not from 1e-6 to 1e12 picoseconds.
    pub fn set_profile(&self, profile: crate::Profile) -> Result<()> {
        profile.check()?;
        by_backend!(Engine, self.engine(), Cpu(_) => (), Gpu(gpu) => gpu.tune(|tuning| tuning.profile = profile));
        Ok(())
    }

    /// Replaces the planner's thresholds, and forgets the plans made with the old ones.
    #[cfg(feature = "tuning")]
    #[doc(hidden)]
    pub fn set_tuning(&self, tuning: crate::Tuning) {
        by_backend!(Engine, self.engine(), Cpu(_) => (), Gpu(gpu) => gpu.tune(|old| *old = tuning));
    }

    /// `len` zeros on the host. The cache goes first where memory is short, since it may lie there too.
    pub(super) fn host_vec<T: bytemuck::Zeroable>(&self, len: u64) -> Result<Vec<T>> {
        by_backend!(Engine, self.engine(), Cpu(_) => host_vec(len), Gpu(gpu) => gpu.with_room(|| host_vec(len)))
    }

    pub(super) fn engine(&self) -> &Engine {
        &self.0.engine
    }
}

/// Devices are equal if their tensors can be used together: if one is a clone of the other.
impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Device {}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Device").field(&self.info().name).finish()
    }
}
