//! Starting on a context, and describing its GPU to the planner.

use std::ffi::c_int;
use std::sync::Arc;

use cudarc::driver::sys::CUdevice_attribute::*;
use cudarc::driver::sys::{CUcontext, CUstream};

use super::context::{Context, start_driver};
use super::nvrtc::Nvrtc;
use super::{CACHED_KERNELS, Cuda, unavailable};
use crate::Result;
use crate::kernel::{Features, VEC4};
use crate::plan::{Target, Tuning};
use crate::runtime::{Cache, Gpu, Settings};

/// For tests, with the feature `tuning`. If it is set, an access outside its array faults instead of being clamped.
const UNGUARDED: &str = "LONGSTRIDE_CUDA_UNGUARDED";

/// Opens the first GPU.
pub(crate) fn open(settings: Settings) -> Result<Arc<Gpu<Cuda>>> {
    let version = start_driver()?;
    start(version, Context::open()?, settings)
}

/// # Safety
/// `stream` must be null or belong to `context`, and both must outlive the result.
pub(crate) unsafe fn adopt(context: CUcontext, stream: CUstream, settings: Settings) -> Result<Arc<Gpu<Cuda>>> {
    let version = start_driver()?;
    // SAFETY: the caller vouches for the handles.
    start(version, unsafe { Context::adopt(context, stream) }?, settings)
}

fn start(version: c_int, context: Context, settings: Settings) -> Result<Arc<Gpu<Cuda>>> {
    if context.attribute(CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING)? == 0 {
        return Err(unavailable("the GPU does not share an address space with the host; run a 64-bit program".into()));
    }
    let capability = 10 * context.attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
        + context.attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
    let shares_host_memory = context.attribute(CU_DEVICE_ATTRIBUTE_INTEGRATED)? != 0;
    let unguarded = cfg!(feature = "tuning") && std::env::var_os(UNGUARDED).is_some();
    let cuda = Cuda {
        name: format!("{} on CUDA{}", context.name()?, if unguarded { ", unguarded" } else { "" }),
        nvrtc: Nvrtc::load(version, capability, unguarded)?,
        kernels: Cache::new(CACHED_KERNELS, |_| 1),
        marks: Default::default(),
        context: Arc::new(context),
    };
    let gpu = Gpu::new(cuda, target(settings), settings.chunk_bytes)?;
    if !shares_host_memory {
        gpu.ledger().leave_to_driver();
    }
    Ok(gpu)
}

/// Every GPU that CUDA 12 supports has these limits.
pub(crate) fn target(Settings { wide, portable, .. }: Settings) -> Target {
    let native = Target {
        storage_bindings: 32,
        binding_bytes: 2 << 30,
        binding_alignment: VEC4,
        workgroups_per_dimension: 65_535,
        workgroup_bytes: 48 << 10,
        largest_workgroup: 1024,
        scarce_workgroup_memory: false,
        twin_bindings: true,
        features: Features { int64: true, float64: true, native_half: true, strict_math: true },
        slow_compiler: false,
        force_wide: wide,
        tuning: Tuning::default(),
    };
    if !portable {
        return native;
    }
    Target {
        storage_bindings: 8,
        binding_bytes: 128 << 20,
        binding_alignment: 256,
        workgroup_bytes: 16 << 10,
        largest_workgroup: 256,
        twin_bindings: false,
        features: Features::default(),
        ..native
    }
}
