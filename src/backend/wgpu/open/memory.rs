//! What bounds the memory of each kind of adapter.

use std::path::Path;

use wgpu::{AdapterInfo, Backend, DeviceType};

use super::budget;
use crate::runtime::Ledger;

const AMD: u32 = 0x1002;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Bound {
    /// The host's free memory.
    Host,
    /// The host's free memory, and the RAM that the firmware sets aside for an AMD APU. That can be most of it.
    HostAndCarveOut,
    /// The driver's budget.
    Budget,
    /// Nothing tells. The driver refuses what does not fit.
    Unknown,
}

impl Bound {
    pub fn of(info: &AdapterInfo, has_budget: bool) -> Self {
        match (info.device_type, info.backend, info.vendor) {
            (DeviceType::IntegratedGpu, Backend::Metal, _) | (DeviceType::IntegratedGpu, Backend::Dx12, AMD)
                if has_budget =>
            {
                Self::Budget
            }
            (DeviceType::IntegratedGpu, Backend::Vulkan, AMD) => Self::HostAndCarveOut,
            // Their heaps are nominal: lavapipe may show one of 2 GiB, and use all of the host's memory.
            (DeviceType::IntegratedGpu | DeviceType::Cpu, ..) => Self::Host,
            _ if has_budget => Self::Budget,
            _ => Self::Unknown,
        }
    }

    /// Tells the `ledger` of `device` what to ask.
    pub fn apply(self, device: &wgpu::Device, ledger: &Ledger) {
        match self {
            Self::Host => {}
            Self::Unknown => ledger.leave_to_driver(),
            Self::HostAndCarveOut if cfg!(target_os = "linux") => {
                let folder = Path::new("/sys/bus/pci/devices").join(device.adapter_info().device_pci_bus_id);
                ledger.set_carve_out(move || amdgpu_carve_out(&folder));
            }
            // On Windows, the carve-out is in the heap whose budget Vulkan reports.
            Self::HostAndCarveOut => ledger.set_carve_out(budget::gauge(device)),
            Self::Budget => ledger.set_budget(budget::gauge(device)),
        }
    }
}

/// Its size and the bytes used, from the GPU's `folder` in sysfs. Mesa's heaps mix it with the host's memory.
fn amdgpu_carve_out(folder: &Path) -> Option<(u64, u64)> {
    let read = |name| std::fs::read_to_string(folder.join(name)).ok()?.trim().parse().ok();
    read("mem_info_vram_total").zip(read("mem_info_vram_used"))
}

#[cfg(test)]
mod tests {
    use {Backend::*, DeviceType::*};

    use super::*;

    #[test]
    fn each_kind_of_adapter_has_its_bound() {
        let of = |kind, api, vendor, has_budget| {
            Bound::of(&AdapterInfo { vendor, ..AdapterInfo::new(kind, api) }, has_budget)
        };
        for api in [Vulkan, Dx12, Metal] {
            assert_eq!(of(DiscreteGpu, api, AMD, true), Bound::Budget);
            assert_eq!(of(Cpu, api, 0, true), Bound::Host);
        }
        assert_eq!([true, false].map(|known| of(IntegratedGpu, Metal, 0, known)), [Bound::Budget, Bound::Host]);
        assert_eq!(
            [Vulkan, Dx12].map(|api| of(IntegratedGpu, api, AMD, true)),
            [Bound::HostAndCarveOut, Bound::Budget]
        );
        assert_eq!([Vulkan, Dx12].map(|api| of(IntegratedGpu, api, 0x8086, true)), [Bound::Host; 2]);
        assert_eq!(of(Other, BrowserWebGpu, 0, false), Bound::Unknown);
    }

    #[test]
    fn the_carve_out_is_read_from_sysfs() {
        let folder = tempfile::tempdir().unwrap();
        assert_eq!(amdgpu_carve_out(folder.path()), None);
        std::fs::write(folder.path().join("mem_info_vram_total"), "103079215104\n").unwrap();
        std::fs::write(folder.path().join("mem_info_vram_used"), "1048576\n").unwrap();
        assert_eq!(amdgpu_carve_out(folder.path()), Some((96 << 30, 1 << 20)));
    }
}
