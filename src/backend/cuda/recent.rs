//! The driver's functions that came with CUDA 11.7 and 11.8.
//!
//! Every driver that we accept has them. cudarc's bindings may not, since they follow the `nvcc` of the build machine.

use std::ffi::{c_uint, c_void};
use std::sync::LazyLock;

use cudarc::driver::sys::{CUdeviceptr, CUfunction, CUresult, CUstream};
use libloading::Library;

use super::context::DRIVER;

/// `CUlaunchConfig`.
#[repr(C)]
pub(super) struct LaunchConfig<'a> {
    pub grid: [c_uint; 3],
    pub block: [c_uint; 3],
    pub shared_bytes: c_uint,
    pub stream: CUstream,
    pub attributes: &'a LaunchAttribute,
    pub attribute_count: c_uint,
}

/// `CUlaunchAttribute`, whose value is a union of 64 bytes.
#[repr(C, align(8))]
pub(super) struct LaunchAttribute {
    id: c_uint,
    padding: c_uint,
    value: [c_uint; 16],
}

/// `CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION`, switched on.
pub(super) static START_EARLY: LaunchAttribute = {
    let mut value = [0; 16];
    value[0] = 1;
    LaunchAttribute { id: 6, padding: 0, value }
};

/// # Safety
/// As for `cuLaunchKernelEx`.
pub(super) unsafe fn launch_kernel(
    config: &LaunchConfig,
    function: CUfunction,
    arguments: *mut *mut c_void,
) -> CUresult {
    type Launch = unsafe extern "C" fn(&LaunchConfig, CUfunction, *mut *mut c_void, *mut *mut c_void) -> CUresult;
    // SAFETY: the signature is that of cuda.h.
    static LAUNCH: LazyLock<Option<Launch>> = LazyLock::new(|| unsafe { symbol("cuLaunchKernelEx") });
    // SAFETY: the caller vouches for the arguments.
    LAUNCH.map_or(MISSING, |launch| unsafe { launch(config, function, arguments, std::ptr::null_mut()) })
}

/// # Safety
/// As for `cuStreamWriteValue32`.
pub(super) unsafe fn write_word(stream: CUstream, address: CUdeviceptr, word: u32) -> CUresult {
    type Write = unsafe extern "C" fn(CUstream, CUdeviceptr, u32, c_uint) -> CUresult;
    // SAFETY: the signature is that of cuda.h.
    static WRITE: LazyLock<Option<Write>> = LazyLock::new(|| unsafe { symbol("cuStreamWriteValue32_v2") });
    // SAFETY: the caller vouches for the arguments.
    WRITE.map_or(MISSING, |write| unsafe { write(stream, address, word, 0) })
}

const MISSING: CUresult = CUresult::CUDA_ERROR_NOT_FOUND;

/// # Safety
/// `F` must be the type of the function.
unsafe fn symbol<F: Copy>(name: &str) -> Option<F> {
    // SAFETY: NVIDIA's driver may be loaded at any time, and this never unloads it.
    static LIBRARY: LazyLock<Option<Library>> = LazyLock::new(|| unsafe { Library::new(DRIVER) }.ok());
    // SAFETY: the caller vouches for the type.
    unsafe { LIBRARY.as_ref()?.get::<F>(name) }.ok().map(|function| *function)
}

#[cfg(test)]
mod tests {
    use std::alloc::Layout;
    use std::mem::offset_of;

    use cudarc::driver::sys::{CUlaunchAttribute, CUlaunchAttributeID, CUlaunchConfig};

    use super::*;

    #[test]
    fn the_declarations_match_cudarcs() {
        assert_eq!(Layout::new::<LaunchConfig>(), Layout::new::<CUlaunchConfig>());
        assert_eq!(offset_of!(LaunchConfig, block), offset_of!(CUlaunchConfig, blockDimX));
        assert_eq!(offset_of!(LaunchConfig, stream), offset_of!(CUlaunchConfig, hStream));
        assert_eq!(offset_of!(LaunchConfig, attributes), offset_of!(CUlaunchConfig, attrs));
        assert_eq!(offset_of!(LaunchConfig, attribute_count), offset_of!(CUlaunchConfig, numAttrs));
        assert_eq!(Layout::new::<LaunchAttribute>(), Layout::new::<CUlaunchAttribute>());
        assert_eq!(offset_of!(LaunchAttribute, value), offset_of!(CUlaunchAttribute, value));
        assert_eq!(START_EARLY.id, CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION as u32);
    }
}
