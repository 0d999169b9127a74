//! A device and its storages, on whichever back end.

use std::any::Any;
use std::sync::Arc;

use super::Device;
#[cfg(all(feature = "cuda", any(target_os = "linux", windows)))]
use crate::backend::cuda::Cuda;
use crate::backend::{cpu, wgpu::Wgpu};
use crate::op::Task;
use crate::runtime::{self, Call, Driver, Gpu, Ledger};
use crate::{DType, Result};

pub(super) enum Engine {
    Cpu(Arc<Ledger>),
    Wgpu(Arc<Gpu<Wgpu>>),
    #[cfg(all(feature = "cuda", any(target_os = "linux", windows)))]
    Cuda(Arc<Gpu<Cuda>>),
}

#[allow(clippy::large_enum_variant, reason = "a box would cost every call on a GPU an allocation")]
pub(super) enum Data {
    Cpu(cpu::Storage),
    Wgpu(runtime::Storage<Wgpu>),
    #[cfg(all(feature = "cuda", any(target_os = "linux", windows)))]
    Cuda(runtime::Storage<Cuda>),
}

/// What a prepared operation runs.
#[allow(clippy::large_enum_variant, reason = "a box would cost every call on a GPU an allocation")]
pub(super) enum Work {
    Cpu(Box<Task>),
    Wgpu(Call<Wgpu>),
    #[cfg(all(feature = "cuda", any(target_os = "linux", windows)))]
    Cuda(Call<Cuda>),
}

impl From<Call<Wgpu>> for Work {
    fn from(call: Call<Wgpu>) -> Self {
        Self::Wgpu(call)
    }
}

#[cfg(all(feature = "cuda", any(target_os = "linux", windows)))]
impl From<Call<Cuda>> for Work {
    fn from(call: Call<Cuda>) -> Self {
        Self::Cuda(call)
    }
}

/// Matches an [`Engine`], [`Data`] or [`Work`], with one arm for all GPU back ends.
macro_rules! by_backend {
    ($kind:ident, $value:expr, Cpu($cpu:pat) => $on_cpu:expr, Gpu($gpu:pat) => $on_gpu:expr $(,)?) => {
        match $value {
            $crate::api::engine::$kind::Cpu($cpu) => $on_cpu,
            $crate::api::engine::$kind::Wgpu($gpu) => $on_gpu,
            #[cfg(all(feature = "cuda", any(target_os = "linux", windows)))]
            $crate::api::engine::$kind::Cuda($gpu) => $on_gpu,
        }
    };
}
pub(super) use by_backend;

/// The elements behind a tensor.
pub(super) struct Storage {
    pub device: Device,
    pub len: u64,
    pub data: Data,
}

impl Storage {
    /// `len` elements that hold anything.
    pub fn allocate(device: &Device, dtype: DType, len: u64) -> Result<Self> {
        let data = match device.engine() {
            Engine::Cpu(ledger) => Data::Cpu(cpu::Storage::zeroed(ledger, dtype, len)?),
            Engine::Wgpu(gpu) => Data::Wgpu(runtime::Storage::allocate(gpu, dtype, len)?),
            #[cfg(all(feature = "cuda", any(target_os = "linux", windows)))]
            Engine::Cuda(gpu) => Data::Cuda(runtime::Storage::allocate(gpu, dtype, len)?),
        };
        Ok(Self { device: device.clone(), len, data })
    }

    pub fn on_cpu(&self) -> Option<&cpu::Storage> {
        by_backend!(Data, &self.data, Cpu(storage) => Some(storage), Gpu(_) => None)
    }

    pub fn on_gpu<D: Driver>(&self) -> Option<&runtime::Storage<D>> {
        by_backend!(Data, &self.data, Cpu(_) => None, Gpu(storage) => (storage as &dyn Any).downcast_ref())
    }
}
