//! A GPU device on top of any [`Driver`]: storage, caches, memory accounts, batches of work and their late errors.

mod buffers;
mod cache;
mod call;
mod chunks;
mod damage;
mod detached;
mod driver;
mod flights;
mod gpu;
mod inbox;
mod journal;
mod lookup;
mod marks;
mod memory;
mod pool;
mod step;
mod storage;
mod stream;
mod transfer;

pub(crate) use cache::Cache;
pub(crate) use call::Call;
pub(crate) use chunks::{Extent, MIN_CHUNK_BYTES};
#[cfg(not(target_family = "wasm"))]
pub(crate) use chunks::{chunk_bytes_of, chunks_of_buffer};
#[cfg(all(feature = "cuda", any(target_os = "linux", windows)))]
pub(crate) use detached::Replays;
pub(crate) use detached::{Awaited, DETACHED_RECEIPT_BYTES, Detached};
pub(crate) use driver::{Answer, Driver, Purpose, Region, Run, Shareable, Slots, Submitted};
#[cfg(test)]
pub(crate) use flights::CHECKS_PER_BATCH;
#[cfg(test)]
pub(crate) use gpu::Program;
#[cfg(not(target_family = "wasm"))]
pub(crate) use gpu::{CACHED_DISPATCHES, PLAN_WEIGHT};
pub(crate) use gpu::{Gpu, Operand, Settings};
pub(crate) use marks::{Expected, MARK_BYTES, dropped_work};
pub use memory::MemoryStats;
pub(crate) use memory::{Charge, Gauge, Ledger, copy_in_parallel, host_vec};
pub(crate) use storage::Storage;
#[cfg(test)]
pub(crate) use stream::BATCH_TRAFFIC;
pub(crate) use transfer::Readback;

/// Uploads and downloads move this many bytes at a time: enough to hide a submission, and few enough to keep several.
pub(crate) const PIECE_BYTES: u64 = 16 << 20;

/// The pieces of a transfer that are under way at once, so that the host and the device both stay busy.
pub(crate) const PIECES_IN_FLIGHT: usize = 3;

/// The bytes that one thread copies at a time on the host.
pub(crate) const COPY_BYTES: usize = 256 << 10;

/// How a caller waits for the device.
#[derive(Clone, Copy)]
pub(crate) enum Waiting {
    /// The calling thread sleeps in the driver, which wakes it soonest.
    #[cfg(not(target_family = "wasm"))]
    Block,
    /// The future stays pending, and its thread is free.
    Yield,
}
