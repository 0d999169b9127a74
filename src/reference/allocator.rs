//! Host memory that a device counts.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use rayon::prelude::*;

use crate::{Error, Result};

/// The scratch of one operation. Tables of a few megabytes come on top, and the promised 256 MiB has room for them.
const SCRATCH_BYTES: u64 = 192 << 20;

/// The fewest elements that are worth a thread when each is only initialised or moved.
pub(super) const PIECE: usize = 1 << 16;

/// Keeps some bytes counted until it is dropped.
type Receipt = Box<dyn Send + Sync>;

/// The source of storage and scratch. An operation takes all of its scratch before its first write, so that running out
/// leaves the destination as it was.
#[derive(Clone)]
pub(crate) struct Allocator {
    reserve: Arc<dyn Fn(u64) -> Result<Receipt> + Send + Sync>,
    pub(super) scratch_bytes: u64,
}

/// An array from an [`Allocator`].
pub(super) struct Counted<T> {
    values: Vec<T>,
    _receipt: Receipt,
}

impl Allocator {
    /// `reserve` counts a number of bytes, or refuses them.
    pub fn new(reserve: impl Fn(u64) -> Result<Receipt> + Send + Sync + 'static) -> Self {
        Self { reserve: Arc::new(reserve), scratch_bytes: SCRATCH_BYTES }
    }

    /// The allocator for one of `parts` users that share the scratch equally.
    pub(super) fn part(&self, parts: u64) -> Self {
        Self { scratch_bytes: self.scratch_bytes / parts, ..self.clone() }
    }

    /// How many items of this size fit the scratch; at least one.
    pub(super) fn room_for(&self, item_bytes: usize) -> u64 {
        (self.scratch_bytes / item_bytes as u64).max(1)
    }

    /// `len` results of `value`.
    pub(super) fn filled<T: Send>(&self, len: u64, value: impl Fn() -> T + Sync) -> Result<Counted<T>> {
        let requested = len.saturating_mul(size_of::<T>() as u64);
        let (receipt, mut values) = ((self.reserve)(requested)?, Vec::new());
        let count = usize::try_from(len).unwrap_or(usize::MAX);
        let refused = |_| Error::OutOfMemory { requested, reason: "the host refused the allocation".into() };
        values.try_reserve_exact(count).map_err(refused)?;
        values.par_extend((0..count).into_par_iter().with_min_len(PIECE).map(|_| value()));
        Ok(Counted { values, _receipt: receipt })
    }
}

impl<T> Deref for Counted<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        &self.values
    }
}

impl<T> DerefMut for Counted<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.values
    }
}
