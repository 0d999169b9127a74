//! The buffers that we allocate, and their way through the pool.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, MutexGuard};

use super::flights::MAX_BATCHES_IN_FLIGHT;
use super::pool::{Pool, size_class};
use super::{Charge, Driver, Gpu, Ledger, Purpose};
use crate::layout::Few;
use crate::{Error, MemoryStats, Result};

/// Evicted buffers that unfinished work still uses may come to this much before an allocation waits for them.
const LINGERING_BYTES: u64 = 32 << 20;

/// One of our buffers. In the pool it is never mapped.
pub(super) struct Block<D: Driver> {
    pub buffer: D::Buffer,
    pub bytes: u64,
    purpose: Purpose,
    _charge: Charge,
}

/// The buffers of one storage, or the scratch of one run.
pub(super) type Blocks<D> = Few<Block<D>, 1>;

type BlockPool<D> = Pool<Purpose, Block<D>>;

pub(super) struct Buffers<D: Driver> {
    pub pool: Mutex<BlockPool<D>>,
    pub ledger: Arc<Ledger>,
    /// The threads that are freeing buffers.
    freeing: AtomicUsize,
}

impl<D: Driver> Buffers<D> {
    pub fn new() -> Self {
        Self { pool: Mutex::new(Pool::new()), ledger: Arc::default(), freeing: 0.into() }
    }

    pub fn stats(&self) -> MemoryStats {
        self.ledger.stats(self.pool.lock().cached())
    }

    pub fn reuse(&self, driver: &D, purpose: Purpose, bytes: u64) -> Option<Block<D>> {
        let (mut pool, bytes) = (self.pool.lock(), buffer_bytes(driver, bytes));
        if purpose == Purpose::Storage { pool.take_rested(purpose, bytes) } else { pool.take(purpose, bytes) }
    }

    fn create(&self, driver: &D, purpose: Purpose, bytes: u64) -> Result<Block<D>> {
        let bytes = buffer_bytes(driver, bytes);
        let _span = tracing::debug_span!("allocate", ?purpose, bytes).entered();
        Ok(Block { buffer: driver.create_buffer(purpose, bytes)?, bytes, purpose, _charge: self.ledger.charge(bytes) })
    }

    /// Puts `blocks` in the pool, and frees nothing.
    pub fn give_back(&self, blocks: impl IntoIterator<Item = Block<D>>) {
        self.put(&mut self.pool.lock(), blocks);
    }

    /// As [`Self::give_back`] and then [`Self::destroy_evicted`].
    pub fn release(&self, driver: &D, blocks: impl IntoIterator<Item = Block<D>>) {
        let mut pool = self.pool.lock();
        self.put(&mut pool, blocks);
        self.destroy_unused(driver, pool);
    }

    fn put(&self, pool: &mut BlockPool<D>, blocks: impl IntoIterator<Item = Block<D>>) {
        let in_use = self.ledger.stats(pool.cached() + pool.evicted()).in_use;
        pool.note_in_use(in_use);
        for block in blocks {
            pool.put(block.purpose, block.bytes, block);
        }
    }

    /// Frees the evicted buffers that no unfinished work uses. The others stay in the accounts.
    pub fn destroy_evicted(&self, driver: &D) {
        self.destroy_unused(driver, self.pool.lock());
    }

    fn destroy_unused(&self, driver: &D, pool: MutexGuard<BlockPool<D>>) {
        let any_unused = pool.has_unused();
        // The driver may take long, and other threads need the pool meanwhile.
        drop(pool);
        if any_unused && driver.check_available().is_ok() {
            self.freeing.fetch_add(1, Relaxed);
            std::iter::from_fn(|| self.pool.lock().take_unused()).for_each(|block| driver.destroy_buffer(block.buffer));
            self.freeing.fetch_sub(1, Relaxed);
        }
    }

    /// wgpu frees no buffer while a thread waits for the device, and meanwhile holds up all that poll it.
    pub fn is_freeing(&self) -> bool {
        self.freeing.load(Relaxed) > 0
    }
}

/// The size of the buffer that serves `bytes`, which is all that the driver takes for it.
fn buffer_bytes(driver: &impl Driver, bytes: u64) -> u64 {
    size_class(bytes).next_multiple_of(driver.granularity())
}

/// Storage buffers that go back to the pool when dropped. They do not keep their device.
pub(super) struct Lease<D: Driver> {
    gpu: Weak<Gpu<D>>,
    blocks: Blocks<D>,
}

impl<D: Driver> Lease<D> {
    pub fn new(gpu: &Arc<Gpu<D>>, blocks: Blocks<D>) -> Self {
        Self { gpu: Arc::downgrade(gpu), blocks }
    }

    pub fn buffers(&self) -> impl Iterator<Item = &D::Buffer> {
        self.blocks.iter().map(|block| &block.buffer)
    }
}

impl<D: Driver> Drop for Lease<D> {
    fn drop(&mut self) {
        if let Some(gpu) = self.gpu.upgrade() {
            gpu.release(std::mem::take(&mut self.blocks));
        }
    }
}

impl<D: Driver> Gpu<D> {
    /// As [`Self::acquire`], for buffers that release themselves.
    pub(super) fn lease(self: &Arc<Self>, sizes: impl Iterator<Item = u64> + Clone, total: u64) -> Result<Lease<D>> {
        self.acquire(sizes, total).map(|blocks| Lease::new(self, blocks))
    }

    /// A storage buffer of at least each of `sizes`, which add up to `total`. They hold anything, and must be given to
    /// [`Self::release`].
    pub(super) fn acquire(&self, mut sizes: impl Iterator<Item = u64> + Clone, total: u64) -> Result<Blocks<D>> {
        let (mut blocks, mut asked) = (Blocks::new(), false);
        while let Some(bytes) = sizes.next() {
            // The first fresh buffer asks for room for all the rest, so that a hopeless request fails at once.
            let fresh = || {
                let rest = sizes.clone().chain([bytes]).map(|bytes| buffer_bytes(&*self.driver, bytes));
                let needed = if std::mem::replace(&mut asked, true) { bytes } else { rest.sum() };
                self.create(Purpose::Storage, bytes, needed)
            };
            match self.buffers.reuse(&self.driver, Purpose::Storage, bytes).map_or_else(fresh, Ok) {
                Ok(block) => blocks.push(block),
                Err(error) => {
                    self.release(blocks);
                    self.reclaim()?;
                    return Err(error.for_request(total));
                }
            }
        }
        Ok(blocks)
    }

    /// Gives storage buffers back to the pool. All their uses are in one ordered stream, so the next holder need not
    /// wait for the work of the last.
    pub(super) fn release(&self, blocks: Blocks<D>) {
        if !blocks.is_empty() {
            // In reverse, so that a like request gets each buffer in its old place and finds its bind groups.
            self.buffers.release(&self.driver, blocks.into_iter().rev());
        }
    }

    /// A fresh buffer of `bytes`, the first of `needed` in all.
    pub(super) fn create(&self, purpose: Purpose, bytes: u64, needed: u64) -> Result<Block<D>> {
        self.with_room(|| {
            self.free_evicted(LINGERING_BYTES)?;
            self.buffers.ledger.check_gpu(purpose, needed)?;
            self.buffers.create(&self.driver, purpose, bytes)
        })
    }

    /// Does something that allocates. Where memory is short, the cache goes first.
    pub fn with_room<T>(&self, attempt: impl Fn() -> Result<T>) -> Result<T> {
        self.driver.check_alive()?;
        self.driver.check_available()?;
        match attempt() {
            Err(Error::OutOfMemory { .. }) => self.reclaim().and_then(|()| attempt()),
            result => result,
        }
    }

    /// Frees all that is cached, and all that only unfinished work holds.
    fn reclaim(&self) -> Result<()> {
        self.driver.check_available()?;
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
        // The next call meets whatever stops this.
        _ = self.free_evicted(0);
    }

    pub fn trim_cache(&self) {
        let Ok(mut stream) = self.stream() else { return };
        stream.flush();
        drop(stream);
        // Work that ends meanwhile gives its staging buffers to the cache.
        for _ in 0..2 {
            self.buffers.pool.lock().evict_down_to(0);
            _ = self.free_evicted(0);
        }
    }

    /// Frees evicted buffers until at most `left` bytes remain, and waits for their work if it must. A browser cannot.
    fn free_evicted(&self, left: u64) -> Result<()> {
        let too_many = || self.buffers.pool.lock().evicted() > left;
        self.buffers.destroy_evicted(&self.driver);
        if too_many() {
            self.stream()?.flush();
            let waits = if cfg!(target_family = "wasm") { 0 } else { MAX_BATCHES_IN_FLIGHT };
            (0..waits).take_while(|_| too_many()).try_for_each(|_| self.flights.wait_for_oldest())?;
        }
        Ok(())
    }
}
