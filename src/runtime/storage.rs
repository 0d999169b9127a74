//! Storage in our own buffers or in an engine's.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::buffers::Lease;
use super::chunks::{Chunked, check_chunk_count};
use super::history::History;
use super::{Driver, Extent, Gpu};
use crate::layout::View;
use crate::{DType, Error, Result};

/// A thread of an engine's may have seen work finish and be about to say so. It gets this many milliseconds.
const CALLBACK_MILLISECONDS: u32 = if cfg!(target_family = "wasm") { 0 } else { 500 };

pub(crate) struct Storage<D: Driver> {
    pub(super) gpu: Arc<Gpu<D>>,
    pub(super) chunked: Chunked<D::Buffer>,
    pub(super) history: Mutex<History>,
    /// `None` for an engine's buffers.
    lease: Option<Lease<D>>,
}

impl<D: Driver> Storage<D> {
    /// `len` elements that hold anything.
    pub fn allocate(gpu: &Arc<Gpu<D>>, dtype: DType, len: u64) -> Result<Self> {
        let total = len * dtype.size();
        check_chunk_count(total, gpu.chunk_bytes)?;
        let full = if D::FLAT_MEMORY { total.max(1) } else { gpu.chunk_bytes };
        let sizes = (0..total.div_ceil(full)).map(|buffer| full.min(total - buffer * full));
        let lease = gpu.lease(sizes.clone(), total)?;
        let extents = lease.buffers().zip(sizes).map(|(buffer, bytes)| Extent {
            buffer: buffer.clone(),
            // Not the buffer's true size, which would tie a plan to the pool's size classes.
            buffer_bytes: bytes.next_multiple_of(16),
            bytes: 0..bytes,
        });
        let chunked = Chunked::new(dtype, extents, gpu.chunk_bytes);
        Ok(Self { gpu: gpu.clone(), chunked, history: Mutex::default(), lease: Some(lease) })
    }

    /// The elements of `extents`, one after another.
    pub fn adopt(gpu: &Arc<Gpu<D>>, dtype: DType, extents: Vec<Extent<D::Buffer>>) -> Result<Self> {
        check_chunk_count(extents.iter().map(|it| it.bytes.end - it.bytes.start).sum(), gpu.chunk_bytes)?;
        let chunked = Chunked::new(dtype, extents, gpu.chunk_bytes);
        Ok(Self { gpu: gpu.clone(), chunked, history: Mutex::new(History::adopted()), lease: None })
    }

    /// Where the first element lies, if there is one and memory is flat.
    pub fn address(&self) -> Option<u64> {
        let (_, buffer, bytes) = self.chunked.locate(0..1).next()?;
        Some(D::address(buffer)? + bytes.start)
    }

    /// The buffers, and their bytes, that hold `bytes` of this storage.
    pub fn extents(&self, bytes: Range<u64>) -> impl Iterator<Item = (&D::Buffer, Range<u64>)> {
        self.chunked.locate(bytes).map(|(_, buffer, bytes)| (buffer, bytes))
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
        match self.address().zip(other.address()) {
            _ if !self.is_adopted() && !other.is_adopted() => false,
            Some((ours, theirs)) => view.overlaps(other_view, theirs as i64 - ours as i64),
            None => self.chunked.overlaps(view, &other.chunked, other_view),
        }
    }

    /// The failure, if any, of the work that the contents depend on. The device must have been waited for.
    pub fn report(&self) -> Result<()> {
        let mut patience = 0..CALLBACK_MILLISECONDS;
        while self.history.lock().awaits_an_engine() {
            if patience.next().is_none() {
                return Err(Error::invalid("encoder", "it holds work on this tensor, and has not been submitted"));
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        self.history.lock().report()
    }
}
