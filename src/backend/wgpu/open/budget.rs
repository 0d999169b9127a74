//! Asking a driver how much of the GPU's memory this process may use.
//!
//! wgpu's own thresholds would not do. They miss Metal and adopted devices, and on Vulkan they refuse uploads when the
//! small heap that the host can write is full, although the allocator would go on to another.

#![allow(unsafe_code, reason = "wgpu has no safe way to ask")]

use crate::runtime::Gauge;

/// The size of the budget and how much of it is used, in bytes, if the driver tells.
pub(super) fn read(device: &wgpu::Device) -> Option<(u64, u64)> {
    let budget = match device.adapter_info().backend {
        #[cfg(any(target_os = "linux", windows))]
        wgpu::Backend::Vulkan => vulkan(device),
        #[cfg(windows)]
        wgpu::Backend::Dx12 => dx12(device),
        #[cfg(target_os = "macos")]
        wgpu::Backend::Metal => metal(device),
        _ => None,
    };
    budget.filter(|&(size, _)| size > 0)
}

/// [`read`], for any thread to call later.
#[cfg(not(target_family = "wasm"))]
pub(super) fn gauge(device: &wgpu::Device) -> impl Gauge + use<> {
    let device = device.clone();
    move || read(&device)
}

/// A browser tells no budget, and its devices stay on their thread.
#[cfg(target_family = "wasm")]
pub(super) fn gauge(_: &wgpu::Device) -> impl Gauge + use<> {
    || None
}

/// Of the heap that storage goes to. Without `VK_EXT_memory_budget`, the budget is the whole heap.
#[cfg(any(target_os = "linux", windows))]
fn vulkan(device: &wgpu::Device) -> Option<(u64, u64)> {
    use ash::vk;

    // SAFETY: the device is only asked questions.
    let device = unsafe { device.as_hal::<wgpu::hal::api::Vulkan>() }?;
    let (instance, physical) = (device.shared_instance(), device.raw_physical_device());
    // SAFETY: the physical device belongs to the instance, which the device keeps alive.
    let memory = unsafe { instance.raw_instance().get_physical_device_memory_properties(physical) };
    let is_local = |it: &&vk::MemoryType| it.property_flags.contains(vk::MemoryPropertyFlags::DEVICE_LOCAL);
    let heap = memory.memory_types_as_slice().iter().find(is_local)?.heap_index as usize;
    let has_budget = device.enabled_device_extensions().contains(&ash::ext::memory_budget::NAME);
    if !has_budget || instance.instance_api_version() < vk::API_VERSION_1_1 {
        return Some((memory.memory_heaps[heap].size, 0));
    }
    let mut budget = vk::PhysicalDeviceMemoryBudgetPropertiesEXT::default();
    let mut properties = vk::PhysicalDeviceMemoryProperties2::default().push_next(&mut budget);
    // SAFETY: as above. The function is part of Vulkan 1.1, and the extension is enabled.
    unsafe { instance.raw_instance().get_physical_device_memory_properties2(physical, &mut properties) };
    Some((budget.heap_budget[heap], budget.heap_usage[heap]))
}

/// On an integrated GPU this covers both its own memory and its share of the host's.
#[cfg(windows)]
fn dx12(device: &wgpu::Device) -> Option<(u64, u64)> {
    use windows::Win32::Graphics::Dxgi::*;

    let mut memory = DXGI_QUERY_VIDEO_MEMORY_INFO::default();
    // SAFETY: the device is only asked questions, and the last call gets a place for its result.
    unsafe {
        let id = device.as_hal::<wgpu::hal::api::Dx12>()?.raw_device().GetAdapterLuid();
        let adapter: IDXGIAdapter3 = CreateDXGIFactory1::<IDXGIFactory4>().ok()?.EnumAdapterByLuid(id).ok()?;
        adapter.QueryVideoMemoryInfo(0, DXGI_MEMORY_SEGMENT_GROUP_LOCAL, &mut memory).ok()?;
    }
    Some((memory.Budget, memory.CurrentUsage))
}

#[cfg(target_os = "macos")]
fn metal(device: &wgpu::Device) -> Option<(u64, u64)> {
    use objc2_metal::MTLDevice;

    // SAFETY: the device is only asked questions.
    let device = unsafe { device.as_hal::<wgpu::hal::api::Metal>() }?;
    let raw = device.raw_device();
    Some((raw.recommendedMaxWorkingSetSize(), raw.currentAllocatedSize() as u64))
}

#[cfg(all(test, any(target_os = "linux", target_os = "macos")))]
mod tests {
    #[test]
    fn the_driver_tells_its_budget() {
        let gpu = crate::backend::tests::on_wgpu();
        let (size, used) = super::read(gpu.driver.handles().0).unwrap();
        assert!(size >= 64 << 20 && used < size, "{used} of {size} bytes are used");
    }
}
