//! Working on an engine's own wgpu device and buffers, with no copy.

use std::ops::Range;

use super::engine::{Data, Engine, Storage};
use super::{Device, DeviceOptions, Tensor};
use crate::backend::wgpu::{Wgpu, extents};
use crate::layout::{Layout, View};
use crate::runtime;
use crate::{BufferRange, DType, Error, Result, TensorSpec};

impl Device {
    /// Runs on an engine's device, with the limits and features that it has. Its error handler and its callback for
    /// loss are left alone, and `options.backend` is not used.
    ///
    /// Our calls reach `queue` in batches. Submit your work before a call that reads its results, and
    /// [`flush`](Self::flush) before you submit or write anything that touches the buffers of a call.
    pub fn from_wgpu(device: &wgpu::Device, queue: &wgpu::Queue, options: &DeviceOptions) -> Result<Self> {
        options.validate()?;
        Self::on_wgpu(device.clone(), queue.clone(), options)
    }

    /// The wgpu device and queue underneath, if that is the back end.
    #[must_use]
    pub fn as_wgpu(&self) -> Option<(&wgpu::Device, &wgpu::Queue)> {
        if let Engine::Wgpu(gpu) = self.engine() { Some(gpu.driver.handles()) } else { None }
    }
}

impl Tensor {
    /// A row-major tensor over the elements of `ranges`, one after another, in buffers of `device`'s wgpu device.
    ///
    /// Ranges may have any length and start at any element, and several tensors may lie in one buffer. For another
    /// layout, adopt the elements as one dimension and call [`as_strided`](Self::as_strided).
    ///
    /// Fails if a buffer lacks `STORAGE` usage or does not hold its range up to a multiple of 4 bytes, if ranges
    /// overlap, or if they have fewer elements than `shape`.
    pub fn from_wgpu(device: &Device, dtype: DType, shape: &[u64], ranges: &[BufferRange]) -> Result<Self> {
        let Engine::Wgpu(gpu) = device.engine() else {
            return Err(Error::invalid("device", "only a device of the wgpu back end can use wgpu buffers"));
        };
        let layout = Layout::dense(shape)?;
        let (extents, len) = extents(dtype, ranges)?;
        if len < layout.len() {
            let reason = format!("they hold {len} elements, but shape {shape:?} has {}", layout.len());
            return Err(Error::invalid("ranges", reason));
        }
        let data = Data::Wgpu(runtime::Storage::adopt(gpu, dtype, extents)?);
        Ok(Self::new(View { dtype, layout }, Storage { device: device.clone(), len, data }))
    }

    /// A tensor of the type, shape and strides of `spec`, whose lowest element lies `byte_offset` into `buffer`.
    ///
    /// Fails as [`from_wgpu`](Self::from_wgpu) does, or if `byte_offset` is not a multiple of an element's size.
    pub fn from_wgpu_buffer(
        device: &Device,
        spec: &TensorSpec,
        buffer: &wgpu::Buffer,
        byte_offset: u64,
    ) -> Result<Self> {
        let (dtype, size) = (spec.dtype(), spec.dtype().size());
        if !byte_offset.is_multiple_of(size) {
            return Err(Error::invalid(
                "byte_offset",
                format!("{byte_offset} is not a multiple of {size}, the size of {dtype}"),
            ));
        }
        let range = BufferRange { buffer, offset: byte_offset / size, len: spec.bytes() / size };
        Self::from_wgpu(device, dtype, &[range.len], &[range])?.laid_out_as(spec)
    }

    /// The ranges that hold this tensor's whole storage, one after another, if the back end is wgpu.
    /// [`offset`](Self::offset) and [`strides`](Self::strides) count their elements.
    ///
    /// Our own buffers have the usages `STORAGE`, `COPY_SRC` and `COPY_DST`, and may be longer than their range.
    /// [`flush`](Device::flush) before you submit work on them, and keep the tensor until you have.
    #[must_use]
    pub fn wgpu_ranges(&self) -> Option<Vec<BufferRange<'_>>> {
        let size = self.dtype().size();
        let extents = self.storage.on_gpu::<Wgpu>()?.extents(0..self.storage.len * size);
        let range =
            |(buffer, Range { start, end })| BufferRange { buffer, offset: start / size, len: (end - start) / size };
        Some(extents.map(range).collect())
    }
}
