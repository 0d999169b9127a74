//! Finds the bindings through which a tile reaches its operands.

use std::ops::Range;

use crate::kernel::{Holds, Role, VEC4};
use crate::plan::device::Target;
use crate::plan::ir::{Job, Operand, Pattern, Storage, len};
use crate::plan::output::{Binding, Slot};
use crate::plan::request::Chunk;

/// The most bindings that the pass of an index operation has beside the operands of its job.
const INDEX_PASS_BINDINGS: usize = 3;

/// The same for a step of a sort.
const SORT_STEP_BINDINGS: usize = 2;

/// The most chunks that a wide accessor chooses among; each costs a comparison per access.
const WIDE_CHUNKS: usize = 4;

/// One operand of a tile, bound.
#[derive(Clone, Debug)]
pub struct Bound {
    pub chunks: Vec<BoundChunk>,
    pub wide: bool,
    /// The element of the storage that the kernel's u32 offsets count from. It lies on a 16-byte boundary.
    pub base: i64,
    /// Whether each 16 bytes from `base` on can be accessed at once, or are not needed at all.
    pub whole_vec4s: bool,
    /// The output that overwrites this input, and whose bindings serve both.
    pub through: Option<Role>,
}

#[derive(Clone, Debug)]
pub struct BoundChunk {
    pub binding: Binding,
    /// The first element of the storage that is reached through this binding.
    pub first: u64,
    /// Added to an element's number in the storage, gives its index in the binding.
    pub shift: i64,
}

impl Bound {
    /// The first `len` elements of a scratch buffer.
    pub fn scratch(slot: u32, operand: &Operand, len: u64) -> Self {
        let bytes = 0..(len * operand.size()).next_multiple_of(VEC4);
        let binding = Binding { slot: Slot::Scratch(slot), bytes, writable: operand.writes };
        let whole_vec4s = matches!(operand.holds, Holds::Elements(_));
        Self {
            chunks: vec![BoundChunk { binding, first: 0, shift: 0 }],
            wide: false,
            base: 0,
            whole_vec4s,
            through: None,
        }
    }
}

/// Why a tile cannot run as it is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Misfit {
    TooManyChunks,
    /// The operands in these places would have writable bindings that overlap.
    Aliased([usize; 2]),
}

#[cfg(test)]
thread_local! {
    /// Tests bound the planner's own work by the tiles that it may try to bind.
    pub static STEPS_LEFT: std::cell::Cell<u64> = const { std::cell::Cell::new(u64::MAX) };
}

pub fn bind(job: &Job, target: &Target) -> Result<Vec<Bound>, Misfit> {
    #[cfg(test)]
    STEPS_LEFT.set(STEPS_LEFT.get().checked_sub(1).expect("planning takes too many steps"));
    let mut bounds =
        job.operands.iter().map(|operand| bind_operand(job, operand, target)).collect::<Result<Vec<_>, _>>()?;
    let bindings: Vec<(usize, Binding)> = (bounds.iter().enumerate())
        .filter(|(_, bound)| bound.through.is_none())
        .flat_map(|(operand, bound)| bound.chunks.iter().map(move |chunk| (operand, chunk.binding.clone())))
        .collect();
    let further = match job.pattern {
        Pattern::Indexed(_) => INDEX_PASS_BINDINGS,
        // These may add partial results.
        Pattern::Scan(_) | Pattern::Segments(_) => 1 + usize::from(job.status.is_some()),
        // A sort that can be bound can also be given a list of blocks.
        Pattern::Sort(_) => SORT_STEP_BINDINGS + usize::from(!job.has(Role::Index)),
        _ => usize::from(job.status.is_some()),
    };
    if bindings.len() + further > target.storage_bindings as usize {
        return Err(Misfit::TooManyChunks);
    }
    // A buffer cannot be bound both read-only and writable, so an output makes writable all that shares a buffer with
    // it, directly or through other operands. Writable bindings must not overlap.
    for output in (0..bounds.len()).filter(|&operand| job.operands[operand].writes) {
        let mut spreading = vec![output];
        while let Some(operand) = spreading.pop() {
            for (neighbour, overlap) in neighbours(&bindings, operand) {
                if overlap {
                    return Err(if neighbour == operand {
                        Misfit::TooManyChunks
                    } else {
                        Misfit::Aliased([operand, neighbour])
                    });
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
    if let Storage::Scratch(slot) = operand.storage {
        return Ok(Bound::scratch(slot, operand, footprint.end));
    }
    let touched = operand.chunks(&job.axes);
    if touched.len() > WIDE_CHUNKS || len(&footprint) > u64::from(u32::MAX) - target.binding_alignment {
        return Err(Misfit::TooManyChunks);
    }
    let chunks: Vec<BoundChunk> = touched.iter().map(|chunk| bind_chunk(chunk, operand, &footprint, target)).collect();
    let base = -chunks[0].shift;
    let on_boundary = |element: i64| element * operand.size() as i64 % VEC4 as i64 == 0;
    let seams_align = |chunk: &BoundChunk| on_boundary(chunk.first as i64 - base) && on_boundary(base + chunk.shift);
    let whole_vec4s = chunks[1..].iter().all(seams_align) && chunks.iter().all(|it| it.binding.bytes.end % VEC4 == 0);
    let through = job.overwriter_of(operand).map(|output| output.role);
    Ok(Bound { wide: chunks.len() > 1 || target.force_wide, chunks, base, whole_vec4s, through })
}

/// Binds no more of a chunk than the tile needs, so that neighbours in one buffer seldom overlap.
fn bind_chunk(chunk: &Chunk, operand: &Operand, footprint: &Range<u64>, target: &Target) -> BoundChunk {
    let byte = |element: u64| chunk.byte_offset + (element - chunk.first) * operand.size();
    let first = footprint.start.max(chunk.first);
    let start = byte(first) / target.binding_alignment * target.binding_alignment;
    let end = byte(footprint.end.min(chunk.first + chunk.len)).next_multiple_of(VEC4).min(chunk.buffer_bytes);
    let binding = Binding { slot: Slot::Buffer(chunk.buffer), bytes: start..end, writable: operand.writes };
    BoundChunk { binding, first, shift: ((byte(first) - start) / operand.size()) as i64 - first as i64 }
}
