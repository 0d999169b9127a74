//! Working in an engine's own CUDA context, stream and memory, with no copy.
#![allow(unsafe_code, reason = "an engine's handles and addresses cannot be checked")]

use std::ffi::c_void;
use std::fmt;
use std::sync::Arc;

use super::engine::{Data, Engine, Storage};
use super::execute::{Named, check_operands, is_idle, operands};
use super::{Device, DeviceKind, DeviceOptions, Tensor};
use crate::backend::cuda::{self, Buffer, Cuda, Detached, STATUS};
use crate::kernel::{QUAD, WORD};
use crate::layout::{Layout, View};
use crate::runtime::{self, Extent, Gpu};
use crate::{DType, Error, Operation, Result};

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
    /// The handles must be valid until this device, its tensors and its prepared operations are dropped.
    pub unsafe fn from_cuda(CudaHandles { context, stream }: CudaHandles, options: &DeviceOptions) -> Result<Self> {
        options.validate()?;
        // SAFETY: the caller vouches for the handles.
        let gpu = unsafe { cuda::adopt(context.cast(), stream.cast(), options.settings()) }?;
        Ok(Self::on_cuda(gpu, "it was adopted"))
    }

    /// The context and the stream underneath, if the back end is CUDA. They are valid while the device is.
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
    /// A row-major tensor over the elements at `address`, a `CUdeviceptr` that is a multiple of their size.
    ///
    /// For another layout, adopt the elements as one dimension and call [`as_strided`](Self::as_strided).
    ///
    /// # Safety
    /// The elements must be memory that the device's context can use, until the work of all calls on this tensor and its
    /// views has finished. Kernels also read from the 16-byte boundary before them up to the 4-byte boundary after
    /// them, and leave those further bytes as they are.
    pub unsafe fn from_cuda(device: &Device, dtype: DType, shape: &[u64], address: u64) -> Result<Self> {
        let (gpu, layout, size) = (device.cuda()?, Layout::dense(shape)?, dtype.size());
        let len = layout.len();
        if len > 0 && !((1..ADDRESS_LIMIT).contains(&address) && address.is_multiple_of(size)) {
            let reason = format!("{address:#x} is not a multiple of {size} above 0 and below {ADDRESS_LIMIT:#x}");
            return Err(Error::invalid("address", reason));
        }
        // The buffer starts just before the elements, so that one plan serves all addresses that are aligned alike.
        let bytes = address % QUAD..address % QUAD + len * size;
        // SAFETY: the caller vouches for the memory.
        let buffer = unsafe { Buffer::borrowed(address - bytes.start) };
        let extent = (len > 0).then(|| Extent { buffer, buffer_bytes: bytes.end.next_multiple_of(WORD), bytes });
        let data = Data::Cuda(runtime::Storage::adopt(gpu, dtype, Vec::from_iter(extent))?);
        Ok(Self::new(View { dtype, layout }, Storage { device: device.clone(), len, data }))
    }

    /// The `CUdeviceptr` of the element whose coordinates are all zero, if the back end is CUDA and there is one.
    ///
    /// The others lie at [`strides`](Self::strides) from it. Use them on the device's stream, while the tensor or a view
    /// of it is alive.
    pub fn cuda_address(&self) -> Option<u64> {
        let storage = self.storage.on_gpu::<Cuda>().filter(|_| !self.is_empty())?;
        Some(storage.address()? + self.offset() * self.dtype().size())
    }
}

impl Operation {
    /// Plans and compiles [`run_into`](Self::run_into) for these tensors of a CUDA device, without running it.
    ///
    /// # Errors
    /// Those of `run_into`, and a device of another back end.
    pub fn prepare(&self, inputs: &[&Tensor], outputs: &[&Tensor]) -> Result<Prepared> {
        let gpu = inputs.first().map(|first| first.device().cuda()).transpose()?;
        self.with_task(inputs, outputs, |task, inputs, outputs| {
            check_operands(inputs, outputs)?;
            let [sources, destinations] = [inputs, outputs].map(|side| Vec::from_iter(operands(side, Storage::on_gpu)));
            let work = gpu.filter(|_| !is_idle(&task, outputs));
            let work = work.map(|gpu| gpu.program(task, &sources, &destinations, false)).transpose()?;
            let work = work.map(|(program, buffers)| Detached::new(program, &buffers));
            let [inputs, outputs] =
                [inputs, outputs].map(|side| side.iter().map(|&(name, it)| (name, it.clone())).collect());
            Ok(Prepared { work, inputs, outputs })
        })
    }
}

/// An operation that is bound to its tensors and compiled. Running it allocates no device memory and never waits, so a
/// CUDA graph can capture it. It and its scratch must outlive that graph.
pub struct Prepared {
    /// `None` if there is nothing to do.
    work: Option<Detached>,
    inputs: Vec<(&'static str, Tensor)>,
    outputs: Vec<(&'static str, Tensor)>,
}

impl Prepared {
    /// The size of the scratch memory that a run needs.
    pub fn scratch_bytes(&self) -> u64 {
        self.work.as_ref().map_or(0, |work| work.scratch_bytes)
    }

    /// Puts the operation on the device's stream. Only [`check`](Self::check) tells of a bad index, which leaves a
    /// destination as it was and fills an output with zeros.
    ///
    /// # Errors
    /// Unless `scratch` is a contiguous `u8` tensor of at least [`scratch_bytes`](Self::scratch_bytes) on the same
    /// device, which starts on a 16-byte boundary and overlaps no other tensor of the operation.
    pub fn run(&self, scratch: &Tensor) -> Result<()> {
        let (gpu, address) = (scratch.device().cuda()?, self.locate(scratch)?);
        let [inputs, outputs] = [&self.inputs, &self.outputs].map(|side| named(side));
        if let Some(work) = &self.work {
            // SAFETY: the tensors are alive, and memory that one frees is next used later in the same stream.
            unsafe { work.enqueue(&gpu.driver, address) }?;
        }
        let [inputs, outputs] = [inputs, outputs].map(|side| Vec::from_iter(operands(&side, Storage::on_gpu)));
        gpu.skip(&inputs, &outputs)
    }

    /// The bad index, if any, of the latest run or replay on `scratch`. It waits for that if there are indices to check.
    pub fn check(&self, scratch: &Tensor) -> Result<()> {
        self.locate(scratch)?;
        let Some(check) = self.work.as_ref().and_then(|work| work.program.plan.check.as_ref()) else { return Ok(()) };
        let status = scratch.reshape(&[scratch.len()])?.slice(0, STATUS, 1)?.to_bytes()?;
        check.error(bytemuck::pod_read_unaligned(&status)).map_or(Ok(()), Err)
    }

    /// The address of `scratch`, if it is fit for a run.
    fn locate(&self, scratch: &Tensor) -> Result<u64> {
        check_operands(&[named(&self.inputs), named(&self.outputs)].concat(), &[("scratch", scratch)])?;
        let (needed, address) = (self.scratch_bytes(), scratch.cuda_address().unwrap_or(0));
        if scratch.dtype() != DType::U8 || !scratch.is_contiguous() || scratch.len() < needed || address % QUAD != 0 {
            let reason = format!("it must be {needed} or more contiguous u8 elements from a 16-byte boundary on");
            return Err(Error::invalid("scratch", reason));
        }
        Ok(address)
    }
}

impl fmt::Debug for Prepared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Prepared");
        fields.field("inputs", &self.inputs).field("outputs", &self.outputs);
        fields.field("scratch_bytes", &self.scratch_bytes()).finish()
    }
}

fn named<'a>(tensors: &'a [(&'static str, Tensor)]) -> Vec<Named<'a>> {
    tensors.iter().map(|(name, tensor)| (*name, tensor)).collect()
}
