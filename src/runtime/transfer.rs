//! Moving bytes between the host and our own buffers, through staging buffers from the pool.

use std::ops::Range;
use std::sync::Arc;

use super::buffers::Block;
use super::flights::Fence;
use super::step::Step;
use super::storage::Inquiry;
use super::{Answer, Driver, Gpu, Purpose, Storage, Waiting};
use crate::Result;
use crate::kernel::WORD;
use crate::layout::{Few, Layout};

impl<D: Driver> Storage<D> {
    /// Overwrites a piece that starts at byte `start`, on a word. Only the storage's last piece may end inside one.
    pub fn write(&self, start: u64, bytes: &[u8]) -> Result<()> {
        let (gpu, len) = (&self.gpu, bytes.len() as u64);
        let _span = tracing::trace_span!("upload", bytes = len).entered();
        gpu.driver.check_available()?;
        gpu.flights.throttle()?;
        let (block, fresh) = gpu.staging(Purpose::Upload, len)?;
        let staging = block.buffer.clone();
        gpu.driver.fill(&staging, fresh, bytes)?;
        self.overwrite(start..start + len, Some(block), |commands| {
            for (distance, buffer, part) in self.words(start..start + len) {
                D::copy(commands, &staging, distance..distance + part.end - part.start, buffer, part.start);
            }
        })
    }

    /// Sets the first `len` bytes, which must be all of them, to zero.
    pub fn clear(&self, len: u64) -> Result<()> {
        let chunk_bytes = self.gpu.chunk_bytes;
        for bytes in (0..len).step_by(chunk_bytes as usize).map(|at| at..len.min(at + chunk_bytes)) {
            self.overwrite(bytes.clone(), None, |commands| {
                self.words(bytes).for_each(|(_, buffer, part)| D::clear(commands, buffer, part));
            })?;
        }
        Ok(())
    }

    /// Starts to fetch a piece that is not empty, as the work recorded so far leaves it.
    pub fn start_read(&self, bytes: Range<u64>) -> Result<Readback<D>> {
        let (gpu, skip) = (&self.gpu, bytes.start % WORD);
        let len = skip + bytes.end - bytes.start;
        let _span = tracing::trace_span!("download", bytes = len).entered();
        let (block, _) = gpu.staging(Purpose::Download, len)?;
        let (step, inquiry) = self.reading(self.elements(&bytes));
        let mut stream = gpu.stream()?;
        stream.transfer(step, len, None, |commands| {
            for (distance, buffer, part) in self.words(bytes.start - skip..bytes.end) {
                D::copy(commands, buffer, part, &block.buffer, distance);
            }
        })?;
        let (fence, fetched) = (stream.fence(), gpu.driver.fetch(&block.buffer, len));
        Ok(Readback { gpu: gpu.clone(), block, wanted: skip..len, fence, fetched, inquiry })
    }

    /// Where `bytes` lie, up to the end of their last word; our buffers are padded for that.
    fn words(&self, bytes: Range<u64>) -> impl Iterator<Item = (u64, &D::Buffer, Range<u64>)> {
        self.chunked.locate(bytes).map(|(at, buffer, part)| (at, buffer, part.start..part.end.next_multiple_of(WORD)))
    }

    fn elements(&self, bytes: &Range<u64>) -> Layout {
        Layout::run(bytes.start / self.dtype.size()..bytes.end / self.dtype.size())
    }

    fn overwrite(
        &self,
        bytes: Range<u64>,
        upload: Option<Block<D>>,
        encode: impl FnOnce(&mut D::Commands),
    ) -> Result<()> {
        self.note_contents();
        let step = Step::new(Few::from_iter([self.place(self.elements(&bytes))]), 0);
        self.gpu.stream()?.transfer(step, bytes.end - bytes.start, upload, encode)
    }
}

impl<D: Driver> Gpu<D> {
    /// A buffer for `bytes`, and whether it is fresh.
    fn staging(&self, purpose: Purpose, bytes: u64) -> Result<(Block<D>, bool)> {
        match self.buffers.reuse(&self.driver, purpose, bytes) {
            Some(block) => Ok((block, false)),
            None => Ok((self.create(purpose, bytes, bytes)?, true)),
        }
    }
}

/// A piece on its way to the host. If it is dropped, its buffer is freed, since it may be left mapped.
pub(crate) struct Readback<D: Driver> {
    gpu: Arc<Gpu<D>>,
    block: Block<D>,
    wanted: Range<u64>,
    fence: Fence<D>,
    fetched: Answer,
    inquiry: Inquiry,
}

impl<D: Driver> Readback<D> {
    /// Waits for the piece and for all work before it, and lends the bytes to `consume`.
    pub async fn finish<T>(self, waiting: Waiting, consume: impl FnOnce(&[u8]) -> T) -> Result<T> {
        let (gpu, Range { start, end }) = (self.gpu, self.wanted);
        gpu.pass(self.fence, waiting).await?;
        self.inquiry.check()?;
        self.fetched.await?;
        let result = gpu.driver.lend(&self.block.buffer, end, |bytes| consume(&bytes[start as usize..]))?;
        gpu.buffers.release(&gpu.driver, [self.block]);
        Ok(result)
    }
}
