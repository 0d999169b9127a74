//! The elements behind a tensor, on whichever back end.

use super::Device;
use crate::backend::{cpu, wgpu};
use crate::{DType, Result};

pub(super) struct Storage {
    pub device: Device,
    pub len: u64,
    pub data: Data,
}

pub(super) enum Data {
    Cpu(cpu::Storage),
    Wgpu(wgpu::Storage),
}

impl Storage {
    /// `len` elements that hold anything.
    pub fn allocate(device: &Device, dtype: DType, len: u64) -> Result<Self> {
        let data = match device.gpu() {
            Some(gpu) => Data::Wgpu(wgpu::Storage::allocate(gpu, dtype, len)?),
            None => Data::Cpu(cpu::Storage::zeroed(device.ledger(), dtype, len)?),
        };
        Ok(Self { device: device.clone(), len, data })
    }

    pub fn on_cpu(&self) -> Option<&cpu::Storage> {
        match &self.data {
            Data::Cpu(storage) => Some(storage),
            Data::Wgpu(_) => None,
        }
    }

    pub fn on_wgpu(&self) -> Option<&wgpu::Storage> {
        match &self.data {
            Data::Cpu(_) => None,
            Data::Wgpu(storage) => Some(storage),
        }
    }
}
