//! Opening a device on an adapter, and starting on it.

mod adapters;
mod budget;
mod dx12;
mod memory;
mod target;

use std::sync::Arc;

use wgpu::{Features as Offered, Limits};

use super::{Guarded, Marks, Pipelines, Wgpu};
use crate::Result;
use crate::plan::Target;
use crate::runtime::{Gpu, Settings};
use adapters::Candidate;

/// Opens a device on an adapter, or says why that cannot run our kernels.
pub(crate) async fn request_device(
    candidate: impl Into<Candidate>,
    portable: bool,
) -> Result<(wgpu::Device, wgpu::Queue), String> {
    let adapter = candidate.into().adapter;
    if let Some(need) = target::lack(&adapter.limits()) {
        return Err(format!("it has no {need}"));
    }
    let (required_features, required_limits) = match portable {
        true => (Offered::empty(), adapter.limits().or_worse_values_from(&Limits::default())),
        false => (adapter.features() & (Offered::SHADER_INT64 | Offered::SHADER_F64), adapter.limits()),
    };
    let descriptor = wgpu::DeviceDescriptor {
        label: Some("longstride"),
        required_features,
        required_limits,
        // Large buffers get allocations of their own, which really go back when they are freed.
        memory_hints: wgpu::MemoryHints::MemoryUsage,
        ..Default::default()
    };
    adapter.request_device(&descriptor).await.map_err(|error| error.to_string())
}

pub(crate) fn target_of(device: &wgpu::Device, settings: Settings) -> Result<Target> {
    target::target(&device.adapter_info(), device.features(), device.limits(), settings)
}

/// Runs on `device`. If it is `adopted` from an engine, so are its callbacks.
pub(crate) fn start(
    device: wgpu::Device,
    queue: wgpu::Queue,
    settings: Settings,
    adopted: bool,
) -> Result<Arc<Gpu<Wgpu>>> {
    let target = target_of(&device, settings)?;
    let bound = memory::Bound::of(&device.adapter_info(), budget::read(&device).is_some());
    let guarded = Guarded::new(device, queue);
    if !adopted {
        guarded.watch_for_loss();
    }
    let gpu = Gpu::new(
        Wgpu { pipelines: Pipelines::new(), marks: Marks::new(&guarded)?, guarded },
        target,
        settings.chunk_bytes,
    )?;
    bound.apply(&gpu.driver.guarded.device, gpu.ledger());
    Ok(gpu)
}
