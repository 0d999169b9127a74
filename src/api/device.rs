//! Opening a device, waiting for it, and managing its memory.

use std::fmt;
use std::sync::Arc;

use super::{Backend, DeviceInfo, DeviceKind, DeviceOptions};
use crate::backend::wgpu::{Gpu, Settings, request_device};
use crate::runtime::{Ledger, Waiting};
use crate::{Error, MemoryStats, Result, Tuning};

/// Where tensors live and operations run. Clones are handles to the same device, and threads may share it.
///
/// On a GPU, calls are recorded and submitted in batches, so they return before their work is done. An error that only
/// the work itself can find comes later: from reading any tensor that depends on it, and once from [`flush`],
/// [`wait`] or [`take_errors`] unless a read has returned it before.
///
/// [`flush`]: Self::flush
/// [`wait`]: Self::wait
/// [`take_errors`]: Self::take_errors
#[derive(Clone)]
pub struct Device(Arc<Shared>);

struct Shared {
    info: DeviceInfo,
    ledger: Arc<Ledger>,
    /// `None` on the CPU device.
    gpu: Option<Arc<Gpu>>,
}

impl Device {
    /// Takes a real GPU, else a software adapter, else the CPU. [`info`](Self::info) says which, and why.
    #[cfg(not(target_family = "wasm"))]
    pub fn best() -> Result<Self> {
        Self::open(&DeviceOptions::default())
    }

    /// Opens a device, or fails with [`Error::BackendUnavailable`] if the back end that `options` name is not there.
    #[cfg(not(target_family = "wasm"))]
    pub fn open(options: &DeviceOptions) -> Result<Self> {
        pollster::block_on(Self::open_async(options))
    }

    /// The asynchronous form of [`open`](Self::open).
    pub async fn open_async(options: &DeviceOptions) -> Result<Self> {
        options.validate()?;
        let apis = match options.backend {
            Some(Backend::Cpu) => return Ok(Self::cpu()),
            Some(Backend::Vulkan) => wgpu::Backends::VULKAN,
            Some(Backend::Metal) => wgpu::Backends::METAL,
            Some(Backend::Dx12) => wgpu::Backends::DX12,
            Some(Backend::Wgpu) | None => wgpu::Backends::PRIMARY.with_env(),
        };
        match (request_device(apis, options.portable).await, options.backend) {
            (Ok((device, queue)), _) => Self::on_wgpu(device, queue, options, false),
            (Err(reason), Some(backend)) => Err(Error::BackendUnavailable { backend: backend.name(), reason }),
            (Err(reason), None) => Ok(Self::on_cpu(reason)),
        }
    }

    /// The CPU device, which runs the reference that the shaders are tested against.
    pub fn cpu() -> Self {
        Self::on_cpu("it was asked for".into())
    }

    fn on_cpu(reason: String) -> Self {
        let name = format!("CPU ({} threads)", rayon::current_num_threads());
        let info = DeviceInfo { name, kind: DeviceKind::Cpu, reason, chunk_bytes: None };
        Self(Arc::new(Shared { info, ledger: Arc::default(), gpu: None }))
    }

    pub(super) fn on_wgpu(
        device: wgpu::Device,
        queue: wgpu::Queue,
        &DeviceOptions { chunk_bytes, wide, portable, .. }: &DeviceOptions,
        adopted: bool,
    ) -> Result<Self> {
        let adapter = device.adapter_info();
        let kind = if adapter.device_type == wgpu::DeviceType::Cpu { DeviceKind::Software } else { DeviceKind::Gpu };
        let reason = match kind {
            _ if adopted => "it was adopted",
            DeviceKind::Software => "a software adapter, since no GPU was found",
            _ => "the preferred GPU",
        };
        let ledger = Arc::<Ledger>::default();
        let gpu = Gpu::new(device, queue, ledger.clone(), Settings { chunk_bytes, wide, portable, adopted })?;
        let name = format!("{} on {:?}", adapter.name, adapter.backend);
        let info = DeviceInfo { name, kind, reason: reason.into(), chunk_bytes: Some(gpu.chunk_bytes) };
        Ok(Self(Arc::new(Shared { info, ledger, gpu: Some(Arc::new(gpu)) })))
    }

    /// Which device this is, and why it was taken.
    pub fn info(&self) -> &DeviceInfo {
        &self.0.info
    }

    /// Submits the recorded calls without waiting for them. Fails with the oldest late error that is known by now.
    pub fn flush(&self) -> Result<()> {
        self.gpu().map_or(Ok(()), |gpu| gpu.flush())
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
        if let Some(gpu) = self.gpu() {
            gpu.settle(waiting).await?;
        }
        self.flush()
    }

    /// Takes the late errors that are known by now, oldest first, without submitting or waiting. The device keeps 256.
    pub fn take_errors(&self) -> Vec<Error> {
        self.gpu().map_or(Vec::new(), |gpu| gpu.take_errors())
    }

    /// The memory that this device has allocated.
    pub fn memory(&self) -> MemoryStats {
        self.gpu().map_or_else(|| self.0.ledger.stats(0), |gpu| gpu.memory())
    }

    /// Starts [`MemoryStats::peak`] afresh from what is allocated now.
    pub fn reset_peak(&self) {
        self.0.ledger.reset_peak();
    }

    /// Limits the bytes of freed buffers that are kept for reuse.
    ///
    /// The default is the most that has been in use at once, and at least 1 GiB. Whatever the limit, the cache is given
    /// back before an allocation fails.
    pub fn set_cache_limit(&self, bytes: u64) {
        self.gpu().inspect(|gpu| gpu.set_cache_limit(bytes));
    }

    /// Gives the cached buffers back to the driver.
    pub fn trim_cache(&self) {
        self.gpu().inspect(|gpu| gpu.trim_cache());
    }

    /// Replaces the planner's thresholds, and forgets the plans made with the old ones.
    #[doc(hidden)]
    pub fn set_tuning(&self, tuning: Tuning) {
        if let Some(gpu) = self.gpu() {
            gpu.set_tuning(tuning);
        }
    }

    pub(super) fn gpu(&self) -> Option<&Arc<Gpu>> {
        self.0.gpu.as_ref()
    }

    pub(super) fn ledger(&self) -> &Arc<Ledger> {
        &self.0.ledger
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
