//! CUDA tensors, in candle's memory and in the order of its stream.
#![allow(unsafe_code, reason = "candle's handles and addresses are adopted")]

use std::iter::zip;
use std::ptr::null_mut;
use std::sync::Arc;

use candle_core::backend::BackendDevice;
use candle_core::cuda::cudarc::driver::{CudaStream, DevicePtr, DevicePtrMut};
use candle_core::cuda::{CudaDevice, CudaStorageSlice};
use candle_core::{Error, Result, Storage, Tensor, bail};
use longstride::{CudaHandles, Device, TensorSpec};
use parking_lot::Mutex;

use super::{by_type, shape, spec};

/// The handle by which CUDA names the calling thread's own stream, which `Device::new_cuda` uses.
const PER_THREAD_STREAM: usize = 2;

/// longstride on each of candle's streams. A device comes first, since it must be dropped before its stream.
static DEVICES: Mutex<Vec<(Device, Arc<CudaStream>)>> = Mutex::new(Vec::new());

fn device_on(stream: &Arc<CudaStream>) -> Result<Device> {
    let mut devices = DEVICES.lock();
    devices.retain(|(_, stream)| Arc::strong_count(stream) > 1);
    if let Some((device, _)) = devices.iter().find(|(_, known)| Arc::ptr_eq(known, stream)) {
        return Ok(device.clone());
    }
    // CUDA orders the null stream after and before the work of every thread's own.
    let ordered = if stream.cu_stream().addr() == PER_THREAD_STREAM { null_mut() } else { stream.cu_stream() };
    let handles = CudaHandles { context: stream.context().cu_ctx().cast(), stream: ordered.cast() };
    // SAFETY: the list keeps the stream and its context for longer than the device, and a caller holds them too.
    let device = unsafe { Device::from_cuda(handles, &Default::default()) }.map_err(Error::wrap)?;
    devices.push((device.clone(), stream.clone()));
    Ok(device)
}

pub fn wait(candle: &CudaDevice) -> Result<()> {
    device_on(&candle.cuda_stream())?.wait().map_err(Error::wrap)
}

pub fn compute<T>(
    candle: &CudaDevice,
    inputs: &[&Tensor],
    outputs: &[TensorSpec],
    work: impl FnOnce(&[longstride::Tensor], &[longstride::Tensor]) -> longstride::Result<T>,
) -> Result<(T, Vec<Storage>)> {
    let stream = candle.cuda_stream();
    let device = device_on(&stream)?;
    if let Some(error) = device.take_errors().first() {
        bail!("an earlier call failed: {error}");
    }
    let sources = Vec::from_iter(inputs.iter().map(|input| input.storage_and_layout()));
    // SAFETY: `work` writes every element before anything reads it.
    let allocate =
        |it: &TensorSpec| unsafe { candle.alloc_uninit(&shape(it), it.dtype().name().parse().map_err(Error::wrap)?) };
    let mut results = outputs.iter().map(allocate).collect::<Result<Vec<_>>>()?;

    // SAFETY: candle frees memory after the events that the guards below record, and so after our work on it.
    let adopt = |spec: &TensorSpec, address| {
        unsafe { longstride::Tensor::from_cuda(&device, spec, address) }.map_err(Error::wrap)
    };
    let (mut guards, mut ours_in, mut ours_out) = (Vec::new(), Vec::new(), Vec::new());
    for (input, (storage, layout)) in zip(inputs, &sources) {
        let (Storage::Cuda(storage), spec) = (&**storage, spec(input)?) else { bail!("the tensor is not on CUDA") };
        let (address, guard) = by_type!(CudaStorageSlice, &storage.slice, slice => slice.device_ptr(&stream));
        ours_in.push(adopt(&spec, address + layout.start_offset() as u64 * spec.dtype().size())?);
        guards.push(guard);
    }
    for (spec, result) in zip(outputs, &mut results) {
        let (address, guard) = by_type!(CudaStorageSlice, &mut result.slice, slice => slice.device_ptr_mut(&stream));
        ours_out.push(adopt(&TensorSpec::new(spec.dtype(), spec.shape()).map_err(Error::wrap)?, address)?);
        guards.push(guard);
    }
    let result = work(&ours_in, &ours_out).map_err(Error::wrap)?;
    // Each records a read or a write on the stream, which must follow the launches.
    drop(guards);
    Ok((result, results.into_iter().map(Storage::Cuda).collect()))
}
