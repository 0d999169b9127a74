//! Host storage that many threads can read and write without locks.

use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, Ordering::Relaxed};

use rayon::prelude::*;

use crate::{DType, Error, Result};

/// Elements that one thread initialises or transfers at a time.
const PIECE: usize = 1 << 16;

/// One relaxed atomic per element: plain loads and stores, but safe for strided writes from many threads and for an
/// input and an output in one storage.
pub(crate) enum Memory {
    Bytes1(Vec<AtomicU8>),
    Bytes2(Vec<AtomicU16>),
    Bytes4(Vec<AtomicU32>),
    Bytes8(Vec<AtomicU64>),
}

/// Evaluates `$body` with the cells of `$memory`, and with `$word` naming the integer that they hold.
macro_rules! with_cells {
    ($memory:expr, |$cells:ident: $word:ident| $body:expr) => {
        with_cells!($memory, $cells, $word, $body, Bytes1 u8, Bytes2 u16, Bytes4 u32, Bytes8 u64)
    };
    ($memory:expr, $cells:ident, $word:ident, $body:expr, $($variant:ident $integer:ty),*) => {
        match $memory {$(
            Memory::$variant($cells) => {
                type $word = $integer;
                $body
            }
        )*}
    };
}

impl Memory {
    /// `len` zeros of `dtype`'s width.
    pub fn zeroed(dtype: DType, len: u64) -> Result<Self> {
        Ok(match dtype.size() {
            1 => Self::Bytes1(zeros(len)?),
            2 => Self::Bytes2(zeros(len)?),
            4 => Self::Bytes4(zeros(len)?),
            _ => Self::Bytes8(zeros(len)?),
        })
    }

    /// The bits of one element, extended with zeros.
    #[inline(always)]
    pub fn load(&self, at: u64) -> u64 {
        with_cells!(self, |cells: Word| Word::into(cells[at as usize].load(Relaxed)))
    }

    /// Sets one element to the low bits of `bits`.
    #[inline(always)]
    pub fn store(&self, at: u64, bits: u64) {
        with_cells!(self, |cells: Word| cells[at as usize].store(bits as Word, Relaxed))
    }

    /// Overwrites the elements from `first` on with little-endian `bytes`.
    pub fn write(&self, first: u64, bytes: &[u8]) {
        with_cells!(self, |cells: Word| {
            let words = bytes.as_chunks().0.par_iter().zip(&cells[first as usize..]);
            words.with_min_len(PIECE).for_each(|(word, cell)| cell.store(Word::from_le_bytes(*word), Relaxed))
        })
    }

    /// Fills `bytes` with the elements from `first` on, in little-endian order.
    pub fn read(&self, first: u64, bytes: &mut [u8]) {
        with_cells!(self, |cells: Word| {
            let words = bytes.as_chunks_mut().0.par_iter_mut().zip(&cells[first as usize..]);
            words.with_min_len(PIECE).for_each(|(word, cell)| *word = Word::to_le_bytes(cell.load(Relaxed)))
        })
    }
}

fn zeros<T: Default + Send>(len: u64) -> Result<Vec<T>> {
    tabulate(len, |_| T::default())
}

/// The `value` at each position below `len`, or an error where the allocator refuses.
pub(super) fn tabulate<T: Send>(len: u64, value: impl Fn(u64) -> T + Sync) -> Result<Vec<T>> {
    let mut values = Vec::new();
    let count = usize::try_from(len).unwrap_or(usize::MAX);
    values.try_reserve_exact(count).map_err(|_| Error::OutOfMemory {
        requested: len.saturating_mul(size_of::<T>() as u64),
        reason: "the host refused the allocation".into(),
    })?;
    values.par_extend((0..count).into_par_iter().with_min_len(PIECE).map(|at| value(at as u64)));
    Ok(values)
}
