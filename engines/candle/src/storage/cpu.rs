//! CPU tensors, which are copied to longstride's CPU device and back.

use std::sync::LazyLock;

use candle_core::backend::BackendDevice;
use candle_core::cpu_backend::CpuDevice;
use candle_core::{CpuStorage, DType, Error, Result, Storage, Tensor, bail};
use longstride::{Device, TensorSpec};

use super::{by_type, spec};

static CPU: LazyLock<Device> = LazyLock::new(Device::cpu);

pub fn compute<T>(
    inputs: &[&Tensor],
    outputs: &[TensorSpec],
    work: impl FnOnce(&[longstride::Tensor], &[longstride::Tensor]) -> longstride::Result<T>,
) -> Result<(T, Vec<Storage>)> {
    let inputs = inputs.iter().map(|input| copy_in(input)).collect::<Result<Vec<_>>>()?;
    let allocate = |spec: &TensorSpec| longstride::Tensor::zeros(&CPU, spec.dtype(), spec.shape()).map_err(Error::wrap);
    let outputs = outputs.iter().map(allocate).collect::<Result<Vec<_>>>()?;
    let result = work(&inputs, &outputs).map_err(Error::wrap)?;
    Ok((result, outputs.iter().map(copy_out).collect::<Result<_>>()?))
}

fn copy_in(tensor: &Tensor) -> Result<longstride::Tensor> {
    let (spec, (storage, layout)) = (spec(tensor)?, tensor.storage_and_layout());
    let Storage::Cpu(storage) = &*storage else { bail!("the tensor is not on the CPU") };
    let len = spec.bytes() / spec.dtype().size();
    // An empty view can start past the end of its storage.
    let start = if len == 0 { 0 } else { layout.start_offset() };
    let spanned = by_type!(CpuStorage, storage, all => longstride::Tensor::from_slice(&CPU, &[len], &all[start..][..len as usize]));
    spanned.and_then(|it| it.as_strided(spec.shape(), spec.strides(), 0)).map_err(Error::wrap)
}

fn copy_out(tensor: &longstride::Tensor) -> Result<Storage> {
    let dtype: DType = tensor.dtype().name().parse().map_err(Error::wrap)?;
    let mut storage = CpuDevice.zeros_impl(&0.into(), dtype)?;
    by_type!(CpuStorage, &mut storage, elements => *elements = tensor.to_vec().map_err(Error::wrap)?);
    Ok(Storage::Cpu(storage))
}
