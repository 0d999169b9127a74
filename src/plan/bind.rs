//! Finds the bindings through which a tile reaches its operands.

use std::ops::Range;

use super::job::{Home, Job, Operand, len};
use super::{Binding, Chunk, Slot, Target};
use crate::kernel::{Holds, QUAD};

/// The most chunks that a wide accessor chooses among; each costs a comparison per access.
pub(super) const WIDE_CHUNKS: usize = 4;

/// One operand of a tile, bound.
#[derive(Clone, Debug)]
pub(super) struct Bound {
    pub chunks: Vec<BoundChunk>,
    pub wide: bool,
    /// The element of the storage that the kernel's u32 offsets count from. It lies on a 16-byte boundary.
    pub base: i64,
    /// Whether each 16 bytes from `base` on can be accessed at once, or are not needed at all.
    pub whole_quads: bool,
}

#[derive(Clone, Debug)]
pub(super) struct BoundChunk {
    pub binding: Binding,
    /// The first element of the storage that is reached through this binding.
    pub first: u64,
    /// Added to an element's number in the storage, gives its index in the binding.
    pub shift: i64,
}

impl Bound {
    /// The first `len` elements of a scratch buffer.
    pub fn scratch(slot: u32, operand: &Operand, len: u64) -> Self {
        let bytes = 0..(len * operand.size()).next_multiple_of(QUAD);
        let binding = Binding { slot: Slot::Scratch(slot), bytes, writable: operand.writes };
        let whole_quads = matches!(operand.holds, Holds::Elements(_));
        Self { chunks: vec![BoundChunk { binding, first: 0, shift: 0 }], wide: false, base: 0, whole_quads }
    }
}

/// Why a tile cannot run as it is.
#[derive(Clone, Copy, Debug)]
pub(super) enum Misfit {
    TooManyChunks,
    /// Bindings that this output makes writable would overlap.
    Aliased(usize),
}

/// The chunks that a tile of `operand` touches; none for scratch.
pub(super) fn touched<'a>(job: &Job, operand: &'a Operand) -> &'a [Chunk] {
    let Home::Chunks(chunks) = &operand.home else { return &[] };
    let footprint = operand.footprint(&job.axes);
    let first = chunks.partition_point(|chunk| chunk.first + chunk.len <= footprint.start);
    &chunks[first..chunks.partition_point(|chunk| chunk.first < footprint.end)]
}

/// The number and the chunks of each operand that has a seam in the tile.
pub(super) fn seamed(job: &Job) -> impl DoubleEndedIterator<Item = (usize, &[Chunk])> {
    job.operands.iter().map(|operand| touched(job, operand)).enumerate().filter(|(_, chunks)| chunks.len() > 1)
}

pub(super) fn bind(job: &Job, target: &Target) -> Result<Vec<Bound>, Misfit> {
    #[cfg(test)]
    super::tests::take_step();
    let mut bounds =
        job.operands.iter().map(|operand| bind_operand(job, operand, target)).collect::<Result<Vec<_>, _>>()?;
    let bindings: Vec<(usize, Binding)> = (bounds.iter().enumerate())
        .flat_map(|(operand, bound)| bound.chunks.iter().map(move |chunk| (operand, chunk.binding.clone())))
        .collect();
    if bindings.len() + usize::from(job.status.is_some()) > target.storage_bindings as usize {
        return Err(Misfit::TooManyChunks);
    }
    // A buffer cannot be bound both read-only and writable, so an output makes writable all that shares a buffer with
    // it, directly or through other operands. Writable bindings must not overlap.
    for output in (0..bounds.len()).filter(|&operand| job.operands[operand].writes) {
        let mut spreading = vec![output];
        while let Some(operand) = spreading.pop() {
            for (neighbour, overlap) in neighbours(&bindings, operand) {
                if overlap {
                    return Err(if neighbour == operand { Misfit::TooManyChunks } else { Misfit::Aliased(output) });
                }
                spreading.extend((!bounds[neighbour].chunks[0].binding.writable).then_some(neighbour));
                bounds[neighbour].chunks.iter_mut().for_each(|chunk| chunk.binding.writable = true);
            }
        }
    }
    Ok(bounds)
}

/// For each other binding of a buffer that `operand` uses: its operand, and whether the two overlap.
fn neighbours(bindings: &[(usize, Binding)], operand: usize) -> impl Iterator<Item = (usize, bool)> {
    bindings.iter().filter(move |(owner, _)| *owner == operand).flat_map(move |(_, own)| {
        let others = bindings.iter().filter(move |(_, other)| other.slot == own.slot && !std::ptr::eq(other, own));
        others.map(|(owner, other)| (*owner, other.bytes.start < own.bytes.end && own.bytes.start < other.bytes.end))
    })
}

fn bind_operand(job: &Job, operand: &Operand, target: &Target) -> Result<Bound, Misfit> {
    let footprint = operand.footprint(&job.axes);
    if let Home::Scratch(slot) = operand.home {
        return Ok(Bound::scratch(slot, operand, footprint.end));
    }
    let touched = touched(job, operand);
    if touched.len() > WIDE_CHUNKS || len(&footprint) > u64::from(u32::MAX) - target.binding_alignment {
        return Err(Misfit::TooManyChunks);
    }
    let chunks: Vec<BoundChunk> = touched.iter().map(|chunk| bind_chunk(chunk, operand, &footprint, target)).collect();
    let base = -chunks[0].shift;
    let on_boundary = |element: i64| element * operand.size() as i64 % QUAD as i64 == 0;
    let seams_align = |chunk: &BoundChunk| on_boundary(chunk.first as i64 - base) && on_boundary(base + chunk.shift);
    let whole_quads = chunks[1..].iter().all(seams_align) && chunks.iter().all(|it| it.binding.bytes.end % QUAD == 0);
    Ok(Bound { wide: chunks.len() > 1 || target.force_wide, chunks, base, whole_quads })
}

/// Binds no more of a chunk than the tile needs, so that neighbours in one buffer seldom overlap.
fn bind_chunk(chunk: &Chunk, operand: &Operand, footprint: &Range<u64>, target: &Target) -> BoundChunk {
    let byte = |element: u64| chunk.byte_offset + (element - chunk.first) * operand.size();
    let first = footprint.start.max(chunk.first);
    let start = byte(first) / target.binding_alignment * target.binding_alignment;
    let end = byte(footprint.end.min(chunk.first + chunk.len)).next_multiple_of(QUAD).min(chunk.buffer_bytes);
    let binding = Binding { slot: Slot::Buffer(chunk.buffer), bytes: start..end, writable: operand.writes };
    BoundChunk { binding, first, shift: ((byte(first) - start) / operand.size()) as i64 - first as i64 }
}
