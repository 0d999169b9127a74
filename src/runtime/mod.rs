//! What the back ends share, free of any GPU API: chunks, caches, memory accounts and late errors.

mod cache;
mod chunks;
mod history;
mod memory;
mod pool;

pub(crate) use cache::Cache;
pub(crate) use chunks::{Chunked, Extent, MAX_CHUNK_BYTES, MIN_CHUNK_BYTES, request};
pub(crate) use history::{Batch, CHECKS_PER_BATCH, CheckTicket, History, Inbox};
pub use memory::MemoryStats;
pub(crate) use memory::{Charge, Ledger, host_vec};
pub(crate) use pool::{Pool, size_class};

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
