//! A padded, overlapping max pool for candle, with a backward pass. It runs on candle's stream, in candle's memory.

use std::sync::OnceLock;

use candle_core::backend::{BackendDevice, BackendStorage};
use candle_core::cuda::cudarc::driver::DevicePtr;
use candle_core::cuda::{CudaDevice, CudaStorageSlice};
use candle_core::op::BackpropOp;
use candle_core::{CpuStorage, CudaStorage, CustomOp1, DType, Error, Layout, Result, Shape, Storage, Tensor, bail};
use longstride::{CudaHandles, DeviceOptions, Indices, Operation, TensorSpec, Window};

/// longstride on a device of candle. Make one and clone it, since it holds the compiled kernels.
#[derive(Clone)]
pub struct Longstride {
    device: longstride::Device,
    // Dropped last, because `device` borrows its context and stream.
    candle: CudaDevice,
}

impl Longstride {
    pub fn new(candle: &candle_core::Device) -> Result<Self> {
        let candle = candle.as_cuda_device()?.clone();
        let stream = candle.cuda_stream();
        let handles = CudaHandles { context: stream.context().cu_ctx().cast(), stream: stream.cu_stream().cast() };
        // SAFETY: `candle` keeps both handles alive.
        let device = unsafe { longstride::Device::from_cuda(handles, &DeviceOptions::default()) };
        Ok(Self { device: device.map_err(Error::wrap)?, candle })
    }

    /// The largest element of each window, in the last one to three dimensions of `x`.
    pub fn max_pool(&self, x: &Tensor, window: &Window) -> Result<Tensor> {
        let operation = Operation::max_pool(window, Some(Indices::U32));
        x.apply_op1(MaxPool { on: self.clone(), operation, saved: OnceLock::new() })
    }

    /// Runs any operation. Its outputs are contiguous, as candle wants them.
    fn run(&self, operation: &Operation, inputs: &[(&CudaStorage, &Layout)]) -> Result<Vec<(CudaStorage, Layout)>> {
        let inputs = inputs.iter().map(|(storage, layout)| self.adopt(storage, layout)).collect::<Result<Vec<_>>>()?;
        let specs = Vec::from_iter(inputs.iter().map(longstride::Tensor::spec));
        let specs = operation.outputs(&Vec::from_iter(&specs)).map_err(Error::wrap)?;
        let results = specs.iter().map(|spec| self.allocate(spec)).collect::<Result<Vec<_>>>()?;
        let outputs =
            results.iter().map(|(storage, layout)| self.adopt(storage, layout)).collect::<Result<Vec<_>>>()?;
        operation.run_into(&Vec::from_iter(&inputs), &Vec::from_iter(&outputs)).map_err(Error::wrap)?;
        Ok(results)
    }

    fn allocate(&self, spec: &TensorSpec) -> Result<(CudaStorage, Layout)> {
        let shape = Shape::from(Vec::from_iter(spec.shape().iter().map(|&len| len as usize)));
        let dtype: DType = spec.dtype().name().parse().map_err(Error::wrap)?;
        // SAFETY: the operation writes every element before anything reads it.
        Ok((unsafe { self.candle.alloc_uninit(&shape, dtype) }?, Layout::contiguous(shape)))
    }

    fn adopt(&self, storage: &CudaStorage, layout: &Layout) -> Result<longstride::Tensor> {
        if !storage.device.same_device(&self.candle) {
            bail!("the tensor is on another device than longstride");
        }
        let stream = self.candle.cuda_stream();
        let (dtype, address) = match &storage.slice {
            CudaStorageSlice::U32(slice) => (longstride::DType::U32, slice.device_ptr(&stream).0),
            CudaStorageSlice::F16(slice) => (longstride::DType::F16, slice.device_ptr(&stream).0),
            CudaStorageSlice::BF16(slice) => (longstride::DType::BF16, slice.device_ptr(&stream).0),
            CudaStorageSlice::F32(slice) => (longstride::DType::F32, slice.device_ptr(&stream).0),
            CudaStorageSlice::F64(slice) => (longstride::DType::F64, slice.device_ptr(&stream).0),
            _ => bail!("the type is {:?}, but must be u32, f16, bf16, f32 or f64", storage.dtype()),
        };
        let widen = |values: &[usize]| Vec::from_iter(values.iter().map(|&value| value as u64));
        let spec =
            TensorSpec::new(dtype, &widen(layout.dims())).and_then(|it| it.with_strides(&widen(layout.stride())));
        let address = address + layout.start_offset() as u64 * dtype.size();
        // SAFETY: candle frees memory in the order of the stream, and so after our work on it.
        spec.and_then(|spec| unsafe { longstride::Tensor::from_cuda(&self.device, &spec, address) })
            .map_err(Error::wrap)
    }
}

struct MaxPool {
    on: Longstride,
    operation: Operation,
    /// The backward pass, and the indices that it reads.
    saved: OnceLock<(Operation, (CudaStorage, Layout))>,
}

impl CustomOp1 for MaxPool {
    fn name(&self) -> &'static str {
        "longstride-max-pool"
    }

    fn cpu_fwd(&self, _: &CpuStorage, _: &Layout) -> Result<(CpuStorage, Shape)> {
        bail!("{} needs a tensor on a CUDA device", self.name())
    }

    fn cuda_fwd(&self, x: &CudaStorage, layout: &Layout) -> Result<(CudaStorage, Shape)> {
        let backward = self.operation.backward(&self.on.adopt(x, layout)?.spec()).map_err(Error::wrap)?;
        let mut outputs = self.on.run(&self.operation, &[(x, layout)])?;
        let (y, layout) = outputs.remove(0);
        self.saved.get_or_init(|| (backward, outputs.remove(0)));
        Ok((y, layout.shape().clone()))
    }

    fn bwd(&self, _: &Tensor, _: &Tensor, grad: &Tensor) -> Result<Option<Tensor>> {
        let (grad, grad_layout) = grad.storage_and_layout();
        let (Storage::Cuda(grad), Some((backward, (indices, layout)))) = (&*grad, self.saved.get()) else {
            bail!("{} needs a gradient on a CUDA device", self.name())
        };
        let (dx, layout) = self.on.run(backward, &[(grad, grad_layout), (indices, layout)])?.remove(0);
        Ok(Some(Tensor::from_storage(Storage::Cuda(dx), layout.shape(), BackpropOp::none(), false)))
    }
}
