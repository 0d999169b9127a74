//! longstride's operations on burn's tensors: in burn's buffers, on burn's queue, and in burn's autodiff graph.

use anyhow::{Context, Result, anyhow};
use burn::backend::autodiff::checkpoint::{base::Checkpointer, strategy::NoCheckpointing};
use burn::backend::autodiff::grads::Gradients;
use burn::backend::autodiff::ops::{Backward, Ops, OpsKind, unary};
use burn::backend::fusion::{NoOp, get_client, stream::StreamId};
use burn::backend::ir::{InitOperationIr, OperationIr};
use burn::backend::{Autodiff, TensorMetadata, Wgpu, tensor::FloatTensor};
use burn::tensor::{DType, Int, Tensor};
use burn_cubecl::cubecl::wgpu::{AutoCompiler, WgpuServer, WgpuSetup};
use burn_cubecl::cubecl::zspace::metadata::Metadata;
use burn_cubecl::{CubeBackend, kernel::untile, tensor::CubeTensor};
use longstride::{DeviceOptions, Operation, TensorSpec};

const TYPES: [(DType, longstride::DType); 6] = [
    (DType::F16, longstride::DType::F16),
    (DType::F32, longstride::DType::F32),
    (DType::U8, longstride::DType::U8),
    (DType::U32, longstride::DType::U32),
    (DType::I32, longstride::DType::I32),
    (DType::I64, longstride::DType::I64),
];

/// longstride on burn's wgpu device. Make one and clone it, since it holds the compiled kernels.
#[derive(Clone, Debug)]
pub struct Longstride(longstride::Device);

impl Longstride {
    pub fn new(setup: &WgpuSetup) -> Result<Self> {
        Ok(Self(longstride::Device::from_wgpu(&setup.device, &setup.queue, &DeviceOptions::default())?))
    }

    /// Runs an average pool, or a max pool with indices, on a tensor of an autodiff device.
    pub fn pool<const D: usize>(&self, pool: &Operation, x: Tensor<D>) -> Result<Tensor<D>> {
        let (x, node) = x.try_into_primitive::<Autodiff<Wgpu>>().map_err(|error| anyhow!("{error:?}"))?.into_parts();
        let x = resolve(x);
        let backward = pool.backward(&spec(&x)?)?;
        let mut outputs = self.run(pool, &[x])?;
        let y = register(outputs.remove(0));
        let step = PoolBackward { on: self.clone(), backward, saved: outputs };
        let y = match step.prepare::<NoCheckpointing>([node]).compute_bound().stateful() {
            OpsKind::Tracked(step) => step.finish((), y),
            OpsKind::UnTracked(step) => step.finish(y),
        };
        Ok(Tensor::from_primitive::<Autodiff<Wgpu>>(y))
    }

    /// `x.select(dim, index)` with no gradient, where an index out of range is an error.
    pub fn select<const D: usize>(&self, x: Tensor<D>, dim: isize, index: Tensor<1, Int>) -> Result<Tensor<D>> {
        let x = x.without_autodiff().try_into_primitive::<Wgpu>().map_err(|error| anyhow!("{error:?}"))?;
        let index = index.without_autodiff().try_into_primitive::<Wgpu>().map_err(|error| anyhow!("{error:?}"))?;
        let index = index.client.clone().resolve_tensor_int::<CubeBackend>(index);
        let y = self.run(&Operation::index_select(dim), &[resolve(x), index])?.remove(0);
        // Only the GPU can find a bad index, and burn's tensors cannot carry our errors.
        self.0.wait()?;
        Ok(Tensor::from_primitive::<Wgpu>(register(y)))
    }

    /// Runs any operation, after burn's work so far and before its later work.
    fn run(&self, operation: &Operation, inputs: &[CubeTensor]) -> Result<Vec<CubeTensor>> {
        let specs = inputs.iter().map(spec).collect::<Result<Vec<_>>>()?;
        let specs = operation.outputs(&Vec::from_iter(&specs))?;
        let outputs = specs.iter().map(|spec| allocate(spec, &inputs[0])).collect::<Result<Vec<_>>>()?;
        // On burn's device thread, since each question to it from another takes longer than a small pool.
        inputs[0].client.exclusive(|| -> Result<()> {
            let tensors = inputs.iter().chain(&outputs).map(|tensor| self.adopt(tensor)).collect::<Result<Vec<_>>>()?;
            let (sources, destinations) = tensors.split_at(inputs.len());
            operation.run_into(&Vec::from_iter(sources), &Vec::from_iter(destinations))?;
            Ok(self.0.flush()?)
        })??;
        Ok(outputs)
    }

    /// The same memory as a tensor of ours, once burn has submitted its work on it.
    fn adopt(&self, tensor: &CubeTensor) -> Result<longstride::Tensor> {
        let memory = tensor.client.get_resource::<WgpuServer<AutoCompiler>>(tensor.handle.clone())?;
        tensor.handle.stream.executes(|| tensor.client.flush())?;
        let memory = memory.resource();
        Ok(longstride::Tensor::from_wgpu_buffer(&self.0, &spec(tensor)?, &memory.buffer, memory.offset)?)
    }
}

#[derive(Debug)]
struct PoolBackward {
    on: Longstride,
    backward: Operation,
    /// A max pool's indices.
    saved: Vec<CubeTensor>,
}

impl Backward<Wgpu, 1> for PoolBackward {
    type State = ();

    fn backward(self, ops: Ops<(), 1>, grads: &mut Gradients, _: &mut Checkpointer) {
        unary::<Wgpu, _>(ops.parents, ops.node, grads, |grad| {
            let outputs = self.on.run(&self.backward, &[vec![resolve(grad)], self.saved].concat());
            register(outputs.expect("burn's backward pass cannot return an error").remove(0))
        });
    }
}

fn spec(tensor: &CubeTensor) -> Result<TensorSpec> {
    let types = TYPES.iter().find(|types| types.0 == tensor.dtype).context("add the tensor's type to TYPES")?;
    let widen = |values: &[usize]| Vec::from_iter(values.iter().map(|&value| value as u64));
    Ok(TensorSpec::new(types.1, &widen(tensor.meta.shape()))?.with_strides(&widen(tensor.meta.strides()))?)
}

/// A tensor from burn's memory pool, on the device of `beside`.
fn allocate(spec: &TensorSpec, beside: &CubeTensor) -> Result<CubeTensor> {
    let types = TYPES.iter().find(|types| types.1 == spec.dtype()).context("add the output's type to TYPES")?;
    let shape = Vec::from_iter(spec.shape().iter().map(|&len| len as usize));
    let strides = Vec::from_iter(spec.strides().iter().map(|&stride| stride as usize));
    let handle = beside.client.empty(spec.bytes() as usize);
    Ok(CubeTensor::new(beside.client.clone(), handle, Metadata::new(shape, strides), beside.device.clone(), types.0))
}

/// Has burn's fusion compute a lazy tensor.
fn resolve(tensor: FloatTensor<Wgpu>) -> CubeTensor {
    untile(tensor.client.clone().resolve_tensor_float::<CubeBackend>(tensor))
}

/// Hands a computed tensor to burn's fusion.
fn register(tensor: CubeTensor) -> FloatTensor<Wgpu> {
    let client = get_client::<CubeBackend>(&tensor.device);
    let init = InitOperationIr::create(tensor.shape(), tensor.dtype, || client.register_tensor_handle(tensor.into()));
    client.register(StreamId::current(), OperationIr::Init(init), NoOp::<CubeBackend>::new()).remove(0)
}
