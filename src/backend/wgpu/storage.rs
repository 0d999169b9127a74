//! Storage in our own buffers or in an engine's.

use std::sync::Arc;

use parking_lot::Mutex;

use super::Gpu;
use super::buffers::Lease;
use crate::layout::View;
use crate::runtime::{Chunked, Extent, History};
use crate::{DType, Error, MAX_ELEMENTS, Result};

/// Consecutive elements in a buffer that an engine owns.
#[derive(Clone, Copy, Debug)]
pub struct BufferRange<'a> {
    /// A buffer with [`wgpu::BufferUsages::STORAGE`].
    pub buffer: &'a wgpu::Buffer,
    /// Where the range starts, in elements from the start of the buffer.
    pub offset: u64,
    /// The number of elements.
    pub len: u64,
}

pub(crate) struct Storage {
    pub(super) gpu: Arc<Gpu>,
    pub(super) chunked: Chunked<wgpu::Buffer>,
    pub(super) history: Mutex<History>,
    /// `None` for an engine's buffers.
    lease: Option<Lease>,
}

impl Storage {
    /// `len` elements that hold anything.
    pub fn allocate(gpu: &Arc<Gpu>, dtype: DType, len: u64) -> Result<Self> {
        let (total, chunk_bytes) = (len * dtype.size(), gpu.chunk_bytes);
        let count = Chunked::<wgpu::Buffer>::count(total, chunk_bytes)?;
        let sizes = (0..count as u64).map(|chunk| chunk_bytes.min(total - chunk * chunk_bytes));
        let lease = gpu.lease(sizes.clone(), total)?;
        let extents = lease.buffers().zip(sizes).map(|(buffer, bytes)| Extent {
            buffer: buffer.clone(),
            // Not the buffer's true size, which would tie a plan to the pool's size classes.
            buffer_bytes: bytes.next_multiple_of(16),
            bytes: 0..bytes,
        });
        let chunked = Chunked::new(dtype, extents, chunk_bytes);
        Ok(Self { gpu: gpu.clone(), chunked, history: Mutex::default(), lease: Some(lease) })
    }

    /// The elements of `ranges`, one after another, and their number.
    pub fn adopt(gpu: &Arc<Gpu>, dtype: DType, ranges: &[BufferRange]) -> Result<(Self, u64)> {
        let extents = ranges.iter().enumerate().map(|(number, range)| {
            extent(range, dtype).map_err(|reason| Error::invalid("ranges", format!("range {number} {reason}")))
        });
        let mut extents = extents.collect::<Result<Vec<_>>>()?;
        extents.retain(|extent| !extent.bytes.is_empty());

        let mut sorted: Vec<_> = extents.iter().map(|it| (&it.buffer, it.bytes.start, it.bytes.end)).collect();
        sorted.sort();
        if sorted.windows(2).any(|pair| pair[0].0 == pair[1].0 && pair[0].2 > pair[1].1) {
            return Err(Error::invalid("ranges", "two of them overlap"));
        }
        let len = ranges.iter().fold(0, |len, range| range.len.saturating_add(len));
        if len > MAX_ELEMENTS {
            return Err(Error::TooLarge { what: format!("a storage of {len} elements"), limit: MAX_ELEMENTS });
        }
        Chunked::<wgpu::Buffer>::count(len * dtype.size(), gpu.chunk_bytes)?;
        let chunked = Chunked::new(dtype, extents, gpu.chunk_bytes);
        Ok((Self { gpu: gpu.clone(), chunked, history: Mutex::new(History::adopted()), lease: None }, len))
    }

    /// An engine's buffers are reached through kernels alone: they may not allow copies, or be aligned for them.
    pub fn is_adopted(&self) -> bool {
        self.lease.is_none()
    }

    pub fn chunk_count(&self) -> usize {
        self.chunked.chunk_count()
    }

    /// Whether `view` may share a byte with `other_view` of another storage.
    pub fn overlaps(&self, view: &View, other: &Self, other_view: &View) -> bool {
        self.is_adopted() && other.is_adopted() && self.chunked.overlaps(view, &other.chunked, other_view)
    }

    /// The failure, if any, of the finished work that the contents depend on.
    pub fn report(&self) -> Result<()> {
        self.history.lock().report()
    }
}

fn extent(&BufferRange { buffer, offset, len }: &BufferRange, dtype: DType) -> Result<Extent<wgpu::Buffer>, String> {
    if !buffer.usage().contains(wgpu::BufferUsages::STORAGE) {
        return Err("is in a buffer that was created without `BufferUsages::STORAGE`".into());
    }
    // Shaders see whole words.
    let usable = buffer.size() - buffer.size() % 4;
    let needed = ((u128::from(offset) + u128::from(len)) * u128::from(dtype.size())).next_multiple_of(4);
    if needed > usable.into() {
        let size = buffer.size();
        return Err(format!(
            "needs a buffer of {needed} bytes for {len} {dtype} elements at offset {offset}, but has one of {size}"
        ));
    }
    Ok(Extent {
        buffer: buffer.clone(),
        buffer_bytes: usable.min(needed as u64 + 16),
        bytes: offset * dtype.size()..(offset + len) * dtype.size(),
    })
}
