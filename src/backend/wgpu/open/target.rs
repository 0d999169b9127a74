//! Describing a device to the planner.

use wgpu::{AdapterInfo, Features as Offered, Limits};

use crate::kernel::Features;
use crate::plan::{Target, Tuning};
use crate::runtime::{PIECE_BYTES, Settings};
use crate::{Error, Result};

/// What our kernels need, and `limits` do not allow. WebGPU's default limits allow it all.
pub(super) fn lack(limits: &Limits) -> Option<&'static str> {
    type Limit = fn(&Limits) -> u32;
    let needs: [(&str, Limit); 4] = [
        ("room for 8 storage buffers in a shader", |limits| limits.max_storage_buffers_per_shader_stage),
        ("workgroups of 256 invocations", |limits| limits.max_compute_invocations_per_workgroup),
        ("workgroups 256 invocations wide", |limits| limits.max_compute_workgroup_size_x),
        ("16 KiB of workgroup memory", |limits| limits.max_compute_workgroup_storage_size),
    ];
    let unmet = needs.iter().find(|(_, limit)| limit(limits) < limit(&Limits::default())).map(|&(need, _)| need);
    unmet.or((binding_bytes(limits) < PIECE_BYTES).then_some("storage bindings of 16 MiB"))
}

fn binding_bytes(limits: &Limits) -> u64 {
    limits.max_storage_buffer_binding_size.min(limits.max_buffer_size)
}

pub(super) fn target(info: &AdapterInfo, offered: Offered, limits: Limits, settings: Settings) -> Result<Target> {
    let baseline = Limits::default();
    // An adopted device does not name its compiler, but only DXC has 64-bit integers.
    let slow_compiler = info.backend == wgpu::Backend::Dx12 && !offered.contains(Offered::SHADER_INT64);
    let (offered, limits) = match settings.portable {
        true => (Offered::empty(), limits.or_worse_values_from(&baseline)),
        false => (offered, limits),
    };
    if let Some(feature) = lack(&limits) {
        return Err(Error::MissingFeature { feature, remedy: "request it with at least `wgpu::Limits::default()`" });
    }
    // Metal counts the uniform parameters against the same limit.
    let storage_bindings =
        limits.max_storage_buffers_per_shader_stage - u32::from(info.backend == wgpu::Backend::Metal);
    // The fast paths rest on how one compiler treats floats. Other drivers run the same GPUs, such as Mesa's NVK.
    let nvidia_vulkan = !settings.portable && info.driver == "NVIDIA" && info.backend == wgpu::Backend::Vulkan;
    // On Metal and on mobile GPUs, the limit does not hold for a kernel that needs many registers.
    let keeps_limit = info.backend == wgpu::Backend::Vulkan
        && matches!(info.device_type, wgpu::DeviceType::DiscreteGpu | wgpu::DeviceType::Cpu);
    let sure = if keeps_limit { &limits } else { &baseline };
    Ok(Target {
        storage_bindings: storage_bindings
            .min(limits.max_bindings_per_bind_group.saturating_sub(1))
            .max(baseline.max_storage_buffers_per_shader_stage),
        binding_bytes: binding_bytes(&limits),
        binding_alignment: limits.min_storage_buffer_offset_alignment.max(16).into(),
        workgroups_per_dimension: limits.max_compute_workgroups_per_dimension,
        workgroup_bytes: limits.max_compute_workgroup_storage_size,
        largest_workgroup: 1
            << sure.max_compute_invocations_per_workgroup.min(sure.max_compute_workgroup_size_x).ilog2(),
        scarce_workgroup_memory: true,
        twin_bindings: !settings.portable && info.backend == wgpu::Backend::Vulkan,
        features: Features {
            int64: offered.contains(Offered::SHADER_INT64),
            float64: offered.contains(Offered::SHADER_INT64 | Offered::SHADER_F64),
            native_half: nvidia_vulkan,
            strict_math: nvidia_vulkan,
        },
        slow_compiler,
        force_wide: settings.wide,
        tuning: Tuning::default(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_nvidias_own_driver_gets_its_fast_paths() {
        for (driver, fast) in [("NVIDIA", true), ("NVK", false), ("Dozen", false), ("venus", false)] {
            let unnamed = AdapterInfo::new(wgpu::DeviceType::DiscreteGpu, wgpu::Backend::Vulkan);
            let info = AdapterInfo { vendor: 0x10de, driver: driver.into(), ..unnamed };
            let features = target(&info, Offered::empty(), Limits::default(), Settings::default()).unwrap().features;
            assert_eq!([features.native_half, features.strict_math], [fast; 2], "{driver}");
        }
    }
}
