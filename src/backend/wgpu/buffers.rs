//! The buffers that we allocate, and their way through the pool.

use std::sync::Arc;

use parking_lot::Mutex;
use wgpu::BufferUsages;

use super::Gpu;
use super::driver::Driver;
use crate::runtime::{Charge, Ledger, Pool, size_class};
use crate::{Error, MemoryStats, Result};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Purpose {
    Storage,
    Upload,
    Download,
}

/// One of our buffers. In the pool it is never mapped.
pub(super) struct Block {
    pub buffer: wgpu::Buffer,
    purpose: Purpose,
    _charge: Charge,
}

pub(super) struct Buffers {
    pub pool: Mutex<Pool<Purpose, Block>>,
    pub ledger: Arc<Ledger>,
}

impl Buffers {
    pub fn new(ledger: Arc<Ledger>) -> Self {
        Self { pool: Mutex::new(Pool::new()), ledger }
    }

    pub fn stats(&self) -> MemoryStats {
        self.ledger.stats(self.pool.lock().cached())
    }

    pub fn reuse(&self, purpose: Purpose, bytes: u64) -> Option<Block> {
        let (mut pool, bytes) = (self.pool.lock(), size_class(bytes));
        if purpose == Purpose::Storage { pool.take_rested(purpose, bytes) } else { pool.take(purpose, bytes) }
    }

    fn create(&self, driver: &Driver, purpose: Purpose, bytes: u64) -> Result<Block> {
        let (label, usage) = match purpose {
            Purpose::Storage => ("storage", BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST),
            Purpose::Upload => ("upload", BufferUsages::MAP_WRITE | BufferUsages::COPY_SRC),
            Purpose::Download => ("download", BufferUsages::MAP_READ | BufferUsages::COPY_DST),
        };
        let buffer = driver.create_buffer(label, size_class(bytes), usage)?;
        Ok(Block { _charge: self.ledger.charge(buffer.size()), buffer, purpose })
    }

    pub fn give_back(&self, blocks: impl IntoIterator<Item = Block>) {
        let mut pool = self.pool.lock();
        let in_use = self.ledger.stats(pool.cached()).in_use;
        pool.note_in_use(in_use);
        for block in blocks {
            pool.put(block.purpose, block.buffer.size(), block);
        }
    }

    /// Only for when nothing is recorded but not submitted. wgpu holds back what submitted work still uses.
    pub fn destroy_evicted(&self) {
        let evicted = self.pool.lock().take_evicted();
        evicted.iter().for_each(|block| block.buffer.destroy());
    }
}

/// Storage buffers that go back to the pool when dropped. All their uses are in one ordered stream, so the next holder
/// need not wait for the work of the last.
pub(super) struct Lease {
    gpu: Arc<Gpu>,
    blocks: Vec<Block>,
}

impl Lease {
    pub fn buffers(&self) -> impl Iterator<Item = &wgpu::Buffer> {
        self.blocks.iter().map(|block| &block.buffer)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if self.blocks.is_empty() {
            return;
        }
        // In reverse, so that a like request gets each buffer in its old place and finds its bind groups.
        self.gpu.buffers.give_back(self.blocks.drain(..).rev());
        // An engine's callback may drop a tensor while the stream is polling.
        if let Some(stream) = self.gpu.stream.try_lock() {
            stream.free_evicted();
        }
    }
}

impl Gpu {
    /// A storage buffer of at least each of `sizes`, which add up to `total`. They hold anything.
    pub(super) fn lease(self: &Arc<Self>, sizes: impl Iterator<Item = u64>, total: u64) -> Result<Lease> {
        let mut lease = Lease { gpu: self.clone(), blocks: Vec::new() };
        // The first fresh buffer asks for room for all the rest, so that a hopeless request fails at once.
        let mut unasked = total;
        for bytes in sizes {
            let reused = self.buffers.reuse(Purpose::Storage, bytes);
            let fresh = || self.create(Purpose::Storage, bytes, bytes.max(std::mem::take(&mut unasked)));
            match reused.map_or_else(fresh, Ok) {
                Ok(block) => lease.blocks.push(block),
                Err(error) => {
                    drop(lease);
                    self.reclaim()?;
                    return Err(error.for_request(total));
                }
            }
            unasked = unasked.saturating_sub(bytes);
        }
        Ok(lease)
    }

    /// A fresh buffer of `bytes`, the first of `needed` in all. Where memory is short, the cache goes first.
    pub(super) fn create(&self, purpose: Purpose, bytes: u64, needed: u64) -> Result<Block> {
        let attempt = || {
            self.driver.check_alive()?;
            if self.shares_host_memory {
                self.buffers.ledger.check_host(needed)?;
            }
            self.buffers.create(&self.driver, purpose, bytes)
        };
        match attempt() {
            Err(Error::OutOfMemory { .. }) => self.reclaim().and_then(|()| attempt()),
            result => result,
        }
    }

    /// Frees all that is cached, and all that only unfinished work holds.
    fn reclaim(&self) -> Result<()> {
        self.trim_cache();
        self.driver.block(None)?;
        self.trim_cache();
        self.driver.poll()
    }

    pub fn memory(&self) -> MemoryStats {
        self.buffers.stats()
    }

    pub fn set_cache_limit(&self, bytes: u64) {
        self.buffers.pool.lock().set_limit(bytes);
        self.stream.lock().flush();
    }

    pub fn trim_cache(&self) {
        let mut stream = self.stream.lock();
        stream.flush();
        self.buffers.pool.lock().evict_down_to(0);
        stream.free_evicted();
    }
}
