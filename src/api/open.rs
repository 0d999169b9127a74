//! Choosing and opening a device.

use super::engine::Engine;
use super::{Backend, Device, DeviceKind, DeviceOptions};
use crate::backend::wgpu::{request_device, start};
use crate::{Error, Result};

impl Device {
    /// Takes a real GPU through wgpu, else through CUDA, else a software adapter, else the CPU.
    /// [`info`](Self::info) says which, and why.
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
            Some(Backend::Cuda) => return Self::open_cuda(options, "it was asked for"),
            Some(Backend::Vulkan) => wgpu::Backends::VULKAN,
            Some(Backend::Metal) => wgpu::Backends::METAL,
            Some(Backend::Dx12) => wgpu::Backends::DX12,
            Some(Backend::Wgpu) | None => wgpu::Backends::PRIMARY.with_env(),
        };
        let found = request_device(apis, options.portable).await;
        let mut reason = match &found {
            Ok((device, _)) if kind(device) == DeviceKind::Gpu => "the preferred GPU".into(),
            Ok(_) => "a software adapter, since no GPU was found".into(),
            Err(reason) => reason.clone(),
        };
        if options.backend.is_none() && !found.as_ref().is_ok_and(|(device, _)| kind(device) == DeviceKind::Gpu) {
            match Self::open_cuda(options, "CUDA, since wgpu found no GPU") {
                Ok(device) => return Ok(device),
                Err(error) => reason = format!("{reason} ({error})"),
            }
        }
        match (found, options.backend) {
            (Ok((device, queue)), _) => Self::on_wgpu(device, queue, options, false, reason),
            (Err(_), Some(backend)) => Err(Error::BackendUnavailable { backend: backend.name(), reason }),
            (Err(_), None) => Ok(Self::on_cpu(reason)),
        }
    }

    /// The CPU device, which runs the reference that the shaders are tested against.
    pub fn cpu() -> Self {
        Self::on_cpu("it was asked for".into())
    }

    fn on_cpu(reason: String) -> Self {
        let name = format!("CPU ({} threads)", rayon::current_num_threads());
        Self::new(Engine::Cpu(Default::default()), name, DeviceKind::Cpu, reason)
    }

    pub(super) fn on_wgpu(
        device: wgpu::Device,
        queue: wgpu::Queue,
        options: &DeviceOptions,
        adopted: bool,
        reason: String,
    ) -> Result<Self> {
        let (adapter, kind) = (device.adapter_info(), kind(&device));
        let engine = Engine::Wgpu(start(device, queue, options.settings(), adopted)?);
        Ok(Self::new(engine, format!("{} on {:?}", adapter.name, adapter.backend), kind, reason))
    }

    #[cfg(not(all(feature = "cuda", any(target_os = "linux", windows))))]
    fn open_cuda(_: &DeviceOptions, _: &str) -> Result<Self> {
        let reason = "it needs Linux or Windows, and this crate's feature `cuda`".into();
        Err(Error::BackendUnavailable { backend: Backend::Cuda.name(), reason })
    }
}

fn kind(device: &wgpu::Device) -> DeviceKind {
    if device.adapter_info().device_type == wgpu::DeviceType::Cpu { DeviceKind::Software } else { DeviceKind::Gpu }
}
