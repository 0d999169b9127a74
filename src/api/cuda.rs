//! Working in an engine's own CUDA context, stream and memory, with no copy.
#![allow(unsafe_code, reason = "an engine's handles and addresses cannot be checked")]

use std::ffi::c_void;
use std::sync::Arc;

use super::engine::{Data, Engine, Storage};
use super::{Device, DeviceKind, DeviceOptions, Tensor};
use crate::backend::cuda::{self, Buffer, Cuda};
use crate::kernel::{VEC4, WORD};
use crate::layout::{Layout, View};
use crate::runtime::{self, Extent, Gpu};
use crate::{Error, Result, TensorSpec};

/// No GPU has addresses beyond this.
const ADDRESS_LIMIT: u64 = 1 << 57;

/// A context and a stream of CUDA's driver API.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CudaHandles {
    /// A `CUcontext`.
    pub context: *mut c_void,
    /// A `CUstream` or `cudaStream_t` of that context. Null is its default stream.
    pub stream: *mut c_void,
}

impl Device {
    /// Runs in an engine's context, on its stream. `options.backend` is not used.
    ///
    /// A call's work is on the stream when the call returns, after the engine's earlier work there and before its later.
    ///
    /// # Safety
    /// The handles must be valid until this device, its tensors and its prepared operations are dropped. A graph that
    /// has captured a [`Prepared`](crate::Prepared) must not be launched after that is dropped or given other scratch.
    pub unsafe fn from_cuda(CudaHandles { context, stream }: CudaHandles, options: &DeviceOptions) -> Result<Self> {
        options.validate()?;
        // SAFETY: the caller vouches for the handles.
        let gpu = unsafe { cuda::adopt(context.cast(), stream.cast(), options.settings()) }?;
        Ok(Self::on_cuda(gpu, "it was adopted"))
    }

    /// The context and the stream underneath, if the back end is CUDA. They are valid while the device is.
    #[must_use]
    pub fn as_cuda(&self) -> Option<CudaHandles> {
        let (context, stream) = self.cuda().ok()?.driver.handles();
        Some(CudaHandles { context: context.cast(), stream: stream.cast() })
    }

    pub(super) fn open_cuda(options: &DeviceOptions, reason: &str) -> Result<Self> {
        cuda::open(options.settings()).map(|gpu| Self::on_cuda(gpu, reason))
    }

    fn on_cuda(gpu: Arc<Gpu<Cuda>>, reason: &str) -> Self {
        let name = gpu.driver.name.clone();
        Self::new(Engine::Cuda(gpu), name, DeviceKind::Gpu, reason.into())
    }

    fn cuda(&self) -> Result<&Arc<Gpu<Cuda>>> {
        let Engine::Cuda(gpu) = self.engine() else {
            return Err(Error::invalid("device", "it is not a device of the CUDA back end"));
        };
        Ok(gpu)
    }
}

impl Tensor {
    /// A tensor of the type, shape and strides of `spec`, whose lowest element lies at `address`: a `CUdeviceptr` that is
    /// a multiple of an element's size.
    ///
    /// # Safety
    /// The elements must be memory that the device's context can use, until the work of all calls on this tensor and its
    /// views has finished. Kernels also read from the 16-byte boundary before them up to the 4-byte boundary after
    /// them, and leave those further bytes as they are.
    pub unsafe fn from_cuda(device: &Device, spec: &TensorSpec, address: u64) -> Result<Self> {
        let (gpu, dtype, size) = (device.cuda()?, spec.dtype(), spec.dtype().size());
        let len = spec.bytes() / size;
        if len > 0 && !((1..ADDRESS_LIMIT).contains(&address) && address.is_multiple_of(size)) {
            let reason = format!("{address:#x} is not a multiple of {size} above 0 and below {ADDRESS_LIMIT:#x}");
            return Err(Error::invalid("address", reason));
        }
        // The buffer starts just before the elements, so that one plan serves all addresses that are aligned alike.
        let bytes = address % VEC4..address % VEC4 + len * size;
        // SAFETY: the caller vouches for the memory.
        let buffer = unsafe { Buffer::borrowed(address - bytes.start) };
        let extent = (len > 0).then(|| Extent { buffer, buffer_bytes: bytes.end.next_multiple_of(WORD), bytes });
        let data = Data::Cuda(runtime::Storage::adopt(gpu, dtype, Vec::from_iter(extent))?);
        let storage = Storage { device: device.clone(), len, data };
        Self::new(View { dtype, layout: Layout::dense(&[len])? }, storage).laid_out_as(spec)
    }

    /// The `CUdeviceptr` of the element whose coordinates are all zero, if the back end is CUDA and there is one.
    ///
    /// The others lie at [`strides`](Self::strides) from it. Use them on the device's stream, while the tensor or a view
    /// of it is alive.
    #[must_use]
    pub fn cuda_address(&self) -> Option<u64> {
        let storage = self.storage.on_gpu::<Cuda>().filter(|_| !self.is_empty())?;
        Some(storage.address()? + self.offset() * self.dtype().size())
    }
}
