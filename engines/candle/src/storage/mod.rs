//! Running longstride on the storages of candle's tensors.

mod cpu;
#[cfg(feature = "cuda")]
mod cuda;

use std::iter::zip;

use candle_core::op::BackpropOp;
use candle_core::{DType, Device, DeviceLocation, Error, Result, Shape, Storage, Tensor, bail};
use longstride::{Operation, TensorSpec};

/// Waits as `device.synchronize()` does, and fails with the oldest bad label or index that no call has returned yet.
///
/// Only a GPU finds those after a call has returned. The outputs of that call hold anything.
pub fn synchronize(device: &Device) -> Result<()> {
    #[cfg(feature = "cuda")]
    if let Device::Cuda(device) = device {
        cuda::wait(device)?;
    }
    device.synchronize()
}

/// A contiguous result that is not yet part of candle's graph.
pub struct Computed {
    pub storage: Storage,
    pub shape: Shape,
}

impl Computed {
    pub fn without_gradient(self) -> Tensor {
        Tensor::from_storage(self.storage, self.shape, BackpropOp::none(), false)
    }
}

/// Runs `operation`, and returns its outputs by name.
pub fn run(operation: &Operation, inputs: &[&Tensor]) -> Result<Vec<(&'static str, Computed)>> {
    let specs = inputs.iter().map(|input| spec(input)).collect::<Result<Vec<_>>>()?;
    let outputs = operation.named_outputs(&Vec::from_iter(&specs)).map_err(Error::wrap)?;
    let (names, specs): (Vec<_>, Vec<_>) = outputs.into_iter().unzip();
    let ((), outputs) = compute(inputs, &specs, |inputs, outputs| {
        operation.run_into(&Vec::from_iter(inputs), &Vec::from_iter(outputs))
    })?;
    Ok(zip(names, outputs).collect())
}

/// The first output of `operation`, with no gradient.
pub fn run_one(operation: &Operation, inputs: &[&Tensor]) -> Result<Tensor> {
    Ok(run(operation, inputs)?.remove(0).1.without_gradient())
}

/// Lends `work` the `inputs`, and new tensors of the types and shapes of `outputs`, all of which it must write.
pub fn compute<T>(
    inputs: &[&Tensor],
    outputs: &[TensorSpec],
    work: impl FnOnce(&[longstride::Tensor], &[longstride::Tensor]) -> longstride::Result<T>,
) -> Result<(T, Vec<Computed>)> {
    let device = inputs[0].device();
    check_location(device.location())?;
    if let Some(other) = inputs.iter().map(|input| input.device()).find(|other| !other.same_device(device)) {
        return Err(
            Error::DeviceMismatchBinaryOp { lhs: device.location(), rhs: other.location(), op: "longstride" }.bt()
        );
    }
    let (result, storages) = match device {
        #[cfg(feature = "cuda")]
        Device::Cuda(device) => cuda::compute(device, inputs, outputs, work)?,
        _ => cpu::compute(inputs, outputs, work)?,
    };
    Ok((result, zip(storages, outputs).map(|(storage, spec)| Computed { storage, shape: shape(spec) }).collect()))
}

fn check_location(location: DeviceLocation) -> Result<()> {
    match location {
        DeviceLocation::Cpu => Ok(()),
        DeviceLocation::Cuda { .. } if cfg!(feature = "cuda") => Ok(()),
        DeviceLocation::Cuda { .. } => bail!("the tensor is on CUDA, so longstride-candle needs its feature `cuda`"),
        DeviceLocation::Metal { .. } => {
            bail!(
                "the tensor is on Metal, but longstride-candle runs only on CUDA and the CPU; use candle's own operation"
            )
        }
    }
}

pub fn spec(tensor: &Tensor) -> Result<TensorSpec> {
    let spec = TensorSpec::new(our_type(tensor.dtype())?, &widened(tensor.dims()));
    spec.and_then(|spec| spec.with_strides(&widened(tensor.stride()))).map_err(Error::wrap)
}

pub fn our_type(dtype: DType) -> Result<longstride::DType> {
    match longstride::DType::ALL.into_iter().find(|ours| ours.name() == dtype.as_str()) {
        Some(ours) => Ok(ours),
        None => bail!("the type is {}, but longstride takes u8, u32, i32, i64, f16, bf16, f32 and f64", dtype.as_str()),
    }
}

pub fn widened(values: &[usize]) -> Vec<u64> {
    values.iter().map(|&value| value as u64).collect()
}

fn shape(spec: &TensorSpec) -> Shape {
    Vec::from_iter(spec.shape().iter().map(|&len| len as usize)).into()
}

/// Matches an enum of candle that has a variant for each type, with one arm for those of [`our_type`].
macro_rules! by_type {
    ($kind:ident, $value:expr, $elements:ident => $arm:expr) => {
        by_type!($kind, $value, $elements => $arm; U8, U32, I32, I64, F16, BF16, F32, F64)
    };
    ($kind:ident, $value:expr, $elements:ident => $arm:expr; $($variant:ident),*) => {
        match $value {
            $($kind::$variant($elements) => $arm,)*
            _ => candle_core::bail!("longstride does not take the type of this tensor"),
        }
    };
}
use by_type;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tensor_on_metal_is_refused_by_name() {
        let message = check_location(DeviceLocation::Metal { gpu_id: 0 }).unwrap_err().to_string();
        assert!(message.starts_with("the tensor is on Metal"), "{message}");
    }
}
