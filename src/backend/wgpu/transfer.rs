//! Moving bytes between the host and our own buffers, through staging buffers from the pool.

use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;
use wgpu::{COPY_BUFFER_ALIGNMENT as WORD, MapMode, WriteOnly};

use super::buffers::{Block, Purpose};
use super::driver::{BoxedAnswer, unmapped};
use super::stream::Fence;
use super::{Gpu, Storage};
use crate::Result;
use crate::runtime::{COPY_BYTES, History, Waiting};

impl Storage {
    /// Overwrites a piece that starts at byte `start`, on a word. Only the storage's last piece may end inside one.
    pub fn write(&self, start: u64, bytes: &[u8]) -> Result<()> {
        let (gpu, len) = (&self.gpu, bytes.len() as u64);
        let block = gpu.mapped_for_upload(len.next_multiple_of(WORD))?;
        let staging = block.buffer.clone();
        let mut mapped = staging.get_mapped_range_mut(..len.next_multiple_of(WORD)).map_err(unmapped)?;
        fill(mapped.slice(..bytes.len()), bytes);
        drop(mapped);
        gpu.driver.guarded(|_| staging.unmap())?;
        self.overwrite(len, Some(block), |encoder| {
            for (distance, buffer, part) in self.words(start..start + len) {
                encoder.copy_buffer_to_buffer(&staging, distance, buffer, part.start, part.end - part.start);
            }
        })
    }

    /// Sets the first `len` bytes, which must be all of them, to zero.
    pub fn clear(&self, len: u64) -> Result<()> {
        self.words(0..len).try_for_each(|(_, buffer, part)| {
            self.overwrite(part.end, None, |encoder| encoder.clear_buffer(buffer, 0, Some(part.end)))
        })
    }

    /// Starts to fetch a piece that is not empty, as the work recorded so far leaves it.
    pub fn start_read(&self, bytes: Range<u64>) -> Result<Readback> {
        let (gpu, skip) = (&self.gpu, bytes.start % WORD);
        let len = skip + bytes.end - bytes.start;
        let size = len.next_multiple_of(WORD);
        let block = gpu.buffers.reuse(Purpose::Download, size);
        let block = block.map_or_else(|| gpu.create(Purpose::Download, size, size), Ok)?;
        let mut work = History::default();
        let mut stream = gpu.stream.lock();
        stream.transfer(size, None, &mut work, |encoder| {
            for (distance, buffer, part) in self.words(bytes.start - skip..bytes.end) {
                encoder.copy_buffer_to_buffer(buffer, part.start, &block.buffer, distance, part.end - part.start);
            }
        })?;
        let fence = stream.fence();
        let mapping = Box::pin(gpu.driver.map(&block.buffer, MapMode::Read, size));
        Ok(Readback { gpu: gpu.clone(), block, wanted: skip..len, fence, mapping, work })
    }

    /// Where `bytes` lie, up to the end of their last word; our buffers are padded for that.
    fn words(&self, bytes: Range<u64>) -> impl Iterator<Item = (u64, &wgpu::Buffer, Range<u64>)> {
        self.chunked.locate(bytes).map(|(at, buffer, part)| (at, buffer, part.start..part.end.next_multiple_of(WORD)))
    }

    fn overwrite(&self, len: u64, upload: Option<Block>, encode: impl FnOnce(&mut wgpu::CommandEncoder)) -> Result<()> {
        let mut work = History::default();
        self.gpu.stream.lock().transfer(len, upload, &mut work, encode)?;
        self.history.lock().written_by(&mut work, None);
        Ok(())
    }
}

impl Gpu {
    fn mapped_for_upload(&self, bytes: u64) -> Result<Block> {
        self.stream.lock().throttle()?;
        let Some(block) = self.buffers.reuse(Purpose::Upload, bytes) else {
            return self.create(Purpose::Upload, bytes, bytes);
        };
        // It came back to the pool when its batch ended, so this does not wait for the device.
        let mapping = self.driver.map(&block.buffer, MapMode::Write, bytes);
        self.driver.poll()?;
        pollster::block_on(mapping)?;
        Ok(block)
    }
}

/// Copies on all cores, since one cannot saturate the bus.
fn fill(mapped: WriteOnly<[u8]>, bytes: &[u8]) {
    // wgpu lets arrays of mapped memory go to other threads, but not slices.
    let (blocks, mut rest) = mapped.into_chunks::<COPY_BYTES>();
    let (sources, tail) = bytes.as_chunks::<COPY_BYTES>();
    let blocks = Vec::from_iter(blocks).into_par_iter();
    blocks.zip(sources).for_each(|(block, source)| WriteOnly::<[u8]>::from(block).copy_from_slice(source));
    rest.copy_from_slice(tail);
}

/// A piece on its way to the host. If it is dropped, its buffer is freed, since it may be left mapped.
pub(crate) struct Readback {
    gpu: Arc<Gpu>,
    block: Block,
    wanted: Range<u64>,
    fence: Fence,
    mapping: BoxedAnswer,
    work: History,
}

impl Readback {
    /// Waits for the piece and for all work before it, and lends the bytes to `consume`.
    pub async fn finish<T>(mut self, waiting: Waiting, consume: impl FnOnce(&[u8]) -> T) -> Result<T> {
        let (gpu, Range { start, end }) = (self.gpu, self.wanted);
        gpu.pass(self.fence, waiting).await?;
        self.work.report()?;
        self.mapping.await?;
        let mapped = self.block.buffer.get_mapped_range(..end.next_multiple_of(WORD)).map_err(unmapped)?;
        let result = consume(&mapped[start as usize..end as usize]);
        drop(mapped);
        gpu.driver.guarded(|_| self.block.buffer.unmap())?;
        gpu.buffers.give_back([self.block]);
        gpu.stream.lock().free_evicted();
        Ok(result)
    }
}
