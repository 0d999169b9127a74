//! Assembles a dispatch: an accessor for each bound operand, the parameters and the grid.

use std::sync::Arc;

use super::bind::Bound;
use super::job::{Job, Operand, Status};
use super::{Binding, Dispatch, STATUS_WORDS, Slot, Target};
use crate::kernel::{Accessor, Holds, Kernel, Packing, Param, Params, QUAD, Traversal, WORD};

/// The bytes that the cache serves at once, and that memory does.
pub(super) const CACHE_LINE: u64 = 128;
pub(super) const SECTOR: u64 = 32;

/// A traversal, fitted to one tile.
pub(super) trait Walk {
    /// With more than one part, the dispatch emits the states of each.
    fn parts(&self) -> u64 {
        1
    }

    fn dispatch(&self, job: &Job, bounds: &[Bound], target: &Target) -> Dispatch;
}

/// A traversal that has been fitted all the way.
impl Walk for Dispatch {
    fn dispatch(&self, _: &Job, _: &[Bound], _: &Target) -> Dispatch {
        self.clone()
    }
}

impl Dispatch {
    /// Counts the time for so many instructions as work.
    pub(super) fn taking(self, instructions: u64) -> Self {
        /// What a GPU executes while its memory moves a byte.
        const INSTRUCTIONS_PER_BYTE: u64 = 10;
        Self { work: self.work.max(instructions / INSTRUCTIONS_PER_BYTE), ..self }
    }
}

/// The runs in which a traversal accesses an operand.
pub(super) struct Runs {
    pub lanes: u64,
    /// Between the elements of a run.
    pub stride: i64,
    /// Whether some runs are shorter than `lanes`.
    pub ragged: bool,
    /// Each run starts at the tile's origin plus multiples of these.
    pub steps: Vec<i64>,
}

impl Runs {
    /// For rows of adjacent elements that start and end at multiples of `unit` bytes. If that is less than a word, the
    /// traversal shifts its runs to whole words, and only those at the ends of a row are short.
    pub fn in_units(size: u64, unit: u64) -> Self {
        let (lanes, ragged) = (unit.max(WORD) / size, unit < WORD);
        Self { lanes, stride: 1, ragged, steps: vec![if ragged { 1 } else { lanes as i64 }] }
    }
}

pub(super) struct Launch<'a> {
    job: &'a Job,
    target: &'a Target,
    operands: Vec<Accessor>,
    bindings: Vec<Binding>,
    pub params: Params,
}

/// The largest power of two up to 16 that divides the bytes of each of `elements`.
pub(super) fn alignment(size: u64, elements: impl IntoIterator<Item = i64>) -> u64 {
    1 << elements.into_iter().fold(QUAD, |bits, count| bits | count.unsigned_abs().wrapping_mul(size)).trailing_zeros()
}

impl<'a> Launch<'a> {
    pub fn new(job: &'a Job, target: &'a Target) -> Self {
        Self { job, target, operands: Vec::new(), bindings: Vec::new(), params: job.constants.clone() }
    }

    /// Binds an operand. The parameter `NAME_origin` is the offset of the tile's first coordinates.
    pub fn access(&mut self, operand: &Operand, bound: &Bound, runs: Runs) {
        let name = operand.name;
        let origin = operand.origin(&self.job.axes) - bound.base;
        self.params.set(format!("{name}_origin"), Param::wrapping(origin));
        if bound.wide {
            self.params.set(format!("{name}_base"), Param::Pair(bound.base as u64));
            for (index, chunk) in bound.chunks.iter().enumerate() {
                self.params.set(format!("{name}_first{index}"), Param::Pair(chunk.first));
                self.params.set(format!("{name}_shift{index}"), Param::wrapping(chunk.shift));
            }
        }
        let adjacent = bound.whole_quads && runs.stride == 1 && runs.lanes > 1;
        let alignment = alignment(operand.size(), runs.steps.iter().copied().chain([origin]));
        self.operands.push(Accessor {
            name,
            holds: operand.holds,
            writes: operand.writes,
            updates: false,
            clamped: false,
            writable: bound.chunks[0].binding.writable,
            wide: bound.wide,
            chunks: bound.chunks.len() as u32,
            lanes: runs.lanes,
            packing: adjacent.then(|| packing(operand, &runs, alignment)).flatten(),
        });
        self.bindings.extend(bound.chunks.iter().map(|chunk| chunk.binding.clone()));
    }

    /// As [`Self::access`], for an output that is read as well.
    pub fn update(&mut self, operand: &Operand, bound: &Bound, runs: Runs) {
        self.access(operand, bound, runs);
        self.operands.iter_mut().rev().take(1).for_each(|accessor| accessor.updates = true);
    }

    /// As [`Self::access`], for an input whose runs start `shift` elements further on and may stray from the tile.
    pub fn access_around(&mut self, operand: &Operand, bound: &Bound, shift: i64, runs: Runs) {
        let footprint = operand.footprint(&self.job.axes);
        for (name, element) in [("lowest", footprint.start), ("highest", footprint.end - 1)] {
            self.params.set(format!("{}_{name}", operand.name), Param::wrapping(element as i64 - bound.base));
        }
        self.access(&Operand { offset: operand.offset + shift, ..operand.clone() }, bound, runs);
        let Some(accessor) = self.operands.last_mut() else { return };
        accessor.clamped = true;
        // Such runs overlap those of their neighbours, so the cache serves narrow loads faster than wide ones are shifted.
        if let Some(packing) = accessor.packing.as_mut().filter(|_| accessor.lanes * operand.size() <= 2 * QUAD) {
            packing.unit = packing.alignment.max(WORD);
        }
    }

    /// Binds the first `len` values of a scratch buffer, or of the status words, as the plain array `name`.
    pub fn array(&mut self, name: &'static str, holds: Holds, slot: Slot, len: u64, writes: bool) {
        let (updates, writable, wide, clamped, chunks, lanes, packing) = (false, writes, false, false, 1, 1, None);
        self.operands.push(Accessor { name, holds, writes, updates, writable, wide, clamped, chunks, lanes, packing });
        self.bindings.push(Binding { slot, bytes: 0..(len * holds.size()).next_multiple_of(QUAD), writable });
    }

    /// Binds the words of `status.wgsl`. A kernel that only asks whether a check has failed reads them from its cache.
    pub fn status(&mut self, writes: bool) {
        let holds = Holds::Plain(if writes { "atomic<u32>" } else { "u32" }, WORD);
        self.array("status", holds, Slot::Status, STATUS_WORDS as u64, writes);
    }

    /// `visits` is the number of elements that the kernel folds.
    pub fn finish(mut self, traversal: Traversal, workgroups: u64, visits: u64) -> Dispatch {
        let height = workgroups.div_ceil(self.target.workgroups_per_dimension.into());
        let width = workgroups.div_ceil(height);
        self.params.set("grid_width", Param::word(width));
        // No compiler can know its value, which `lib/real.wgsl` relies on.
        self.params.set("zero", Param::Word(0));
        if let Some(status) = self.job.status {
            self.status(status == Status::Reports);
        }
        let (fields, params) = self.params.lay_out();
        let kernel = Kernel {
            traversal,
            operator: self.job.operator.clone(),
            operands: self.operands,
            guarded: self.job.status == Some(Status::Guards),
            params: fields,
            features: self.target.features,
        };
        Dispatch {
            kernel: Arc::new(kernel),
            params,
            bindings: self.bindings,
            workgroups: [width as u32, height as u32, 1],
            work: self.job.bytes().max(visits),
            #[cfg(test)]
            tile: self.job.clone(),
        }
    }
}

fn packing(operand: &Operand, runs: &Runs, aligned_to: u64) -> Option<Packing> {
    let bytes = runs.lanes * operand.size();
    if !operand.writes {
        let unit = if bytes > QUAD / 2 { QUAD } else { aligned_to.clamp(WORD, bytes.next_power_of_two().max(WORD)) };
        return Some(Packing { unit, alignment: aligned_to.min(unit), masked: false });
    }
    let unit = aligned_to.min(alignment(bytes, [1]));
    if unit >= WORD && !runs.ragged {
        return Some(Packing { unit, alignment: unit, masked: false });
    }
    (operand.size() < WORD).then_some(Packing { unit: WORD, alignment: aligned_to.min(WORD), masked: true })
}
