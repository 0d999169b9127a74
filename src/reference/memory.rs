//! Host storage that many threads can read and write without locks.

use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, Ordering::Relaxed};

use rayon::prelude::*;

use super::allocator::{Allocator, Counted, PIECE};
use crate::{DType, Result};

pub(crate) struct Memory {
    cells: Cells,
    /// Operations that write this memory take their scratch from where it came from.
    pub(super) allocator: Allocator,
}

/// One relaxed atomic per element: plain loads and stores, but safe for strided writes from many threads and for an
/// input and an output in one storage.
enum Cells {
    Bytes1(Counted<AtomicU8>),
    Bytes2(Counted<AtomicU16>),
    Bytes4(Counted<AtomicU32>),
    Bytes8(Counted<AtomicU64>),
}

/// Evaluates `$body` with the cells of `$memory`, and with `$word` naming the integer that they hold.
macro_rules! with_cells {
    ($memory:expr, |$cells:ident: $word:ident| $body:expr) => {
        with_cells!($memory, $cells, $word, $body, Bytes1 u8, Bytes2 u16, Bytes4 u32, Bytes8 u64)
    };
    ($memory:expr, $cells:ident, $word:ident, $body:expr, $($variant:ident $integer:ty),*) => {
        match &$memory.cells {$(
            Cells::$variant($cells) => {
                type $word = $integer;
                $body
            }
        )*}
    };
}

impl Memory {
    /// `len` zeros of `dtype`'s width.
    pub fn zeroed(allocator: Allocator, dtype: DType, len: u64) -> Result<Self> {
        let cells = match dtype.size() {
            1 => Cells::Bytes1(allocator.filled(len, Default::default)?),
            2 => Cells::Bytes2(allocator.filled(len, Default::default)?),
            4 => Cells::Bytes4(allocator.filled(len, Default::default)?),
            _ => Cells::Bytes8(allocator.filled(len, Default::default)?),
        };
        Ok(Self { cells, allocator })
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
