//! Finding an adapter, and describing a device to the planner.

use std::sync::Arc;

use wgpu::{Features as Offered, Limits};

use super::{Guarded, Marks, Pipelines, Wgpu};
use crate::kernel::Features;
use crate::plan::Target;
use crate::runtime::{Gpu, PIECE_BYTES, Settings};
use crate::{Error, Result, Tuning};

const NVIDIA: u32 = 0x10de;

/// Opens the fastest adapter of `backends`, or says why there is none.
pub(crate) async fn request_device(
    backends: wgpu::Backends,
    portable: bool,
) -> Result<(wgpu::Device, wgpu::Queue), String> {
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor {
        backends,
        // By default a debug build would get validation layers and unoptimised shaders.
        flags: wgpu::InstanceFlags::empty().with_env(),
        ..wgpu::InstanceDescriptor::new_without_display_handle_from_env()
    });
    let power_preference = wgpu::PowerPreference::from_env().unwrap_or(wgpu::PowerPreference::HighPerformance);
    let adapter = instance.request_adapter(&wgpu::RequestAdapterOptions { power_preference, ..Default::default() });
    let adapter = adapter.await.map_err(
        |_| "no adapter was found; install your GPU's driver, or a software one such as Debian's mesa-vulkan-drivers",
    )?;
    let (required_features, required_limits) = match portable {
        true => (Offered::empty(), Limits::default()),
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
    adapter.request_device(&descriptor).await.map_err(|error| format!("{}: {error}", adapter.get_info().name))
}

/// Runs on `device`. If it is `adopted` from an engine, so are its callbacks.
pub(crate) fn start(
    device: wgpu::Device,
    queue: wgpu::Queue,
    settings: Settings,
    adopted: bool,
) -> Result<Arc<Gpu<Wgpu>>> {
    let target = target(&device, settings.portable, settings.wide)?;
    let shares_host_memory =
        matches!(device.adapter_info().device_type, wgpu::DeviceType::Cpu | wgpu::DeviceType::IntegratedGpu);
    let guarded = Guarded::new(device, queue);
    if !adopted {
        guarded.watch_for_loss();
    }
    Gpu::new(
        Wgpu { pipelines: Pipelines::new(), marks: Marks::new(&guarded)?, guarded },
        target,
        settings.chunk_bytes,
        shares_host_memory,
    )
}

fn target(device: &wgpu::Device, portable: bool, force_wide: bool) -> Result<Target> {
    let (info, baseline) = (device.adapter_info(), Limits::default());
    let (offered, limits) = match portable {
        true => (Offered::empty(), device.limits().or_worse_values_from(&baseline)),
        false => (device.features(), device.limits()),
    };
    type Limit = fn(&Limits) -> u32;
    let needs: [(&str, Limit); 4] = [
        ("room for 8 storage buffers in a shader", |limits| limits.max_storage_buffers_per_shader_stage),
        ("workgroups of 256 invocations", |limits| limits.max_compute_invocations_per_workgroup),
        ("workgroups 256 invocations wide", |limits| limits.max_compute_workgroup_size_x),
        ("16 KiB of workgroup memory", |limits| limits.max_compute_workgroup_storage_size),
    ];
    let remedy = "request it with at least `wgpu::Limits::default()`";
    if let Some(&(feature, _)) = needs.iter().find(|(_, limit)| limit(&limits) < limit(&baseline)) {
        return Err(Error::MissingFeature { feature, remedy });
    }
    let binding_bytes = limits.max_storage_buffer_binding_size.min(limits.max_buffer_size);
    if binding_bytes < PIECE_BYTES {
        return Err(Error::MissingFeature { feature: "storage bindings of 16 MiB", remedy });
    }
    // Metal counts the uniform parameters against the same limit.
    let storage_bindings =
        limits.max_storage_buffers_per_shader_stage - u32::from(info.backend == wgpu::Backend::Metal);
    let nvidia_vulkan = !portable && info.vendor == NVIDIA && info.backend == wgpu::Backend::Vulkan;
    // On Metal and on mobile GPUs, the limit does not hold for a kernel that needs many registers.
    let keeps_limit = info.backend == wgpu::Backend::Vulkan
        && matches!(info.device_type, wgpu::DeviceType::DiscreteGpu | wgpu::DeviceType::Cpu);
    let sure = if keeps_limit { &limits } else { &baseline };
    Ok(Target {
        storage_bindings: storage_bindings
            .min(limits.max_bindings_per_bind_group.saturating_sub(1))
            .max(baseline.max_storage_buffers_per_shader_stage),
        binding_bytes,
        binding_alignment: limits.min_storage_buffer_offset_alignment.max(16).into(),
        workgroups_per_dimension: limits.max_compute_workgroups_per_dimension,
        workgroup_bytes: limits.max_compute_workgroup_storage_size,
        largest_workgroup: 1
            << sure.max_compute_invocations_per_workgroup.min(sure.max_compute_workgroup_size_x).ilog2(),
        features: Features {
            int64: offered.contains(Offered::SHADER_INT64),
            float64: offered.contains(Offered::SHADER_INT64 | Offered::SHADER_F64),
            native_half: nvidia_vulkan,
            strict_math: nvidia_vulkan,
        },
        force_wide,
        tuning: Tuning::default(),
    })
}
