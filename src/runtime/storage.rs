//! Storage in our own buffers or in an engine's.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::buffers::{Blocks, Lease};
use super::chunks::{Chunked, check_chunk_count};
use super::damage::{Damage, Place};
use super::journal::Journal;
use super::step::{Origin, Step};
use super::{Driver, Extent, Gpu};
use crate::layout::{Few, Layout, View};
use crate::{DType, Result};

pub(crate) struct Storage<D: Driver> {
    pub(super) chunked: Chunked<D::Buffer>,
    pub(super) dtype: DType,
    damage: Arc<Mutex<Damage>>,
    has_contents: AtomicBool,
    /// `None` for an engine's buffers.
    blocks: Option<Blocks<D>>,
    /// Most storages are never held, so this is made on demand.
    hold: OnceLock<Hold<D>>,
    pub(super) gpu: Arc<Gpu<D>>,
}

/// Keeps the buffers of a storage out of the pool, but does not keep their device. A storage leaves them here when it is
/// dropped.
pub(super) type Hold<D> = Arc<OnceLock<Lease<D>>>;

impl<D: Driver> Drop for Storage<D> {
    fn drop(&mut self) {
        let Some(blocks) = self.blocks.take() else { return };
        // CUDA frees a buffer with its last handle, which must be the pool's.
        self.chunked.clear();
        match self.hold.get() {
            Some(hold) => _ = hold.set(Lease::new(&self.gpu, blocks)),
            None => self.gpu.release(blocks),
        }
    }
}

/// The question whether some elements were sound at one point of the stream.
pub(crate) struct Inquiry {
    journal: Arc<Journal>,
    origin: Arc<OnceLock<Origin>>,
}

impl Inquiry {
    /// The failure that the elements came from, or else an error that their reader has yet to hear of. The work up to
    /// that point must have been waited for.
    pub fn report(&self) -> Result<()> {
        self.journal.report(&self.origin)
    }

    /// As [`Self::report`], but sound elements are always `Ok`.
    pub(super) fn check(&self) -> Result<()> {
        self.journal.check(&self.origin).map(drop)
    }
}

impl<D: Driver> Storage<D> {
    /// `len` elements that hold anything.
    pub fn allocate(gpu: &Arc<Gpu<D>>, dtype: DType, len: u64) -> Result<Self> {
        let total = len * dtype.size();
        check_chunk_count(total, gpu.chunk_bytes)?;
        let full = if D::FLAT_MEMORY { total.max(1) } else { gpu.chunk_bytes };
        let sizes = (0..total.div_ceil(full)).map(|buffer| full.min(total - buffer * full));
        let blocks = gpu.acquire(sizes.clone(), total)?;
        let extents = blocks.iter().zip(sizes).map(|(block, bytes)| Extent {
            buffer: block.buffer.clone(),
            // Not the buffer's true size, which would tie a plan to the pool's size classes.
            buffer_bytes: bytes.next_multiple_of(16),
            bytes: 0..bytes,
        });
        Ok(Self::new(gpu, dtype, Chunked::new(dtype, extents, gpu.chunk_bytes), Some(blocks)))
    }

    /// The elements of `extents`, one after another.
    pub fn adopt(gpu: &Arc<Gpu<D>>, dtype: DType, extents: Vec<Extent<D::Buffer>>) -> Result<Self> {
        check_chunk_count(extents.iter().map(|it| it.bytes.end - it.bytes.start).sum(), gpu.chunk_bytes)?;
        Ok(Self::new(gpu, dtype, Chunked::new(dtype, extents, gpu.chunk_bytes), None))
    }

    fn new(gpu: &Arc<Gpu<D>>, dtype: DType, chunked: Chunked<D::Buffer>, blocks: Option<Blocks<D>>) -> Self {
        let has_contents = blocks.is_none().into();
        Self { chunked, dtype, damage: Arc::default(), has_contents, blocks, hold: OnceLock::new(), gpu: gpu.clone() }
    }

    pub(super) fn hold(&self) -> Hold<D> {
        self.hold.get_or_init(Hold::default).clone()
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
        self.blocks.is_none()
    }

    pub fn chunk_count(&self) -> usize {
        self.chunked.chunk_count()
    }

    /// Whether `view` may share a byte with `other_view` of another storage.
    pub fn overlaps(&self, view: &View, other: &Self, other_view: &View) -> bool {
        if !self.is_adopted() && !other.is_adopted() {
            return false;
        }
        match self.address().zip(other.address()) {
            Some((ours, theirs)) => view.overlaps(other_view, theirs as i64 - ours as i64),
            None => self.chunked.overlaps(view, &other.chunked, other_view),
        }
    }

    /// Whether anything has been written here, or may have been by an engine.
    pub(super) fn has_contents(&self) -> bool {
        self.has_contents.load(Relaxed)
    }

    pub fn note_contents(&self) {
        self.has_contents.store(true, Relaxed);
    }

    pub(super) fn place(&self, layout: Layout) -> Place {
        Place { damage: self.damage.clone(), layout }
    }

    /// Asks whether the elements of `layout` are sound after the work recorded so far.
    pub fn inquire(&self, layout: &Layout) -> Result<Inquiry> {
        let (step, inquiry) = self.reading(layout.clone());
        self.gpu.driver.check_available()?;
        self.gpu.note(step).map(|()| inquiry)
    }

    /// The step that reads `layout`, and what it finds.
    pub(super) fn reading(&self, layout: Layout) -> (Step, Inquiry) {
        let inquiry = Inquiry { journal: self.gpu.journal.clone(), origin: Arc::default() };
        (Step { reader: Some(inquiry.origin.clone()), ..Step::new(Few::from_iter([self.place(layout)]), 1) }, inquiry)
    }
}
