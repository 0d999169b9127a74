//! What all steps of a sort have: where their entries come from, the tensors that they bind, and their parameters.

use std::ops::Range;

use crate::kernel::{FastDivisor, Param, Role, Sort, SortSource, SortStep, SortedLines, Strides, Traversal, Uniform};
use crate::kernel::{SECTOR, VEC4, entries_of, uniform, word};
use crate::plan::device::Work;
use crate::plan::ir::{Operand, SortJob, len};
use crate::plan::output::{Dispatch, Slot};
use crate::plan::tile::{Launch, Runs, Tile};

/// Fewer invocations than this take no less time on an H100, which has a multiprocessor for each 1024 of them.
const BUSY_INVOCATIONS: u64 = 1 << 17;

uniform! {
    pub struct StepParams {
        pub workgroups: u32,
        /// Those of each line.
        pub entries: u32,
        pub lines: Option<Lines>,
        /// The digit that the step goes by, if it goes by one.
        pub digit: Digit,
    }
}

uniform! {
    pub struct Lines {
        pub count: u32,
        /// For the axes that number the lines, of which the first varies fastest.
        pub lens: Vec<FastDivisor>,
        pub across: Vec<Strides>,
        pub along: Strides,
        pub kept: u32,
        pub first_position: u64,
        pub block_shift: u32,
        pub whole_blocks: u32,
    }
}

uniform! {
    /// Adjacent bits in one word of an entry. Each word has a mask, and all but one are 0.
    #[derive(Clone, Copy, Default)]
    pub struct Digit {
        pub x: u32,
        pub y: u32,
        pub z: u32,
        pub shift: u32,
    }
}

impl Digit {
    /// The `bits` of a word in as few digits of up to `most` bits as can be, the least significant first.
    pub fn split(word: u64, bits: Range<u32>, most: u32) -> impl Iterator<Item = Self> {
        let (total, count) = (bits.end - bits.start, (bits.end - bits.start).div_ceil(most));
        (0..count).map(move |nth| {
            let [shift, end] = [nth, nth + 1].map(|nth| bits.start + total * nth / count);
            let [x, y, z] = [0, 1, 2].map(|it| if it == word { ((1 << (end - shift)) - 1) << shift } else { 0 });
            Self { x, y, z, shift }
        })
    }

    pub fn of_keys(job: SortJob, most: u32) -> impl Iterator<Item = Self> {
        let size = job.sorting.dtype.size();
        (0..size.div_ceil(4)).rev().flat_map(move |word| Self::split(word, 32 - 8 * size.min(4) as u32..32, most))
    }

    pub fn of_positions(job: SortJob, most: u32) -> impl Iterator<Item = Self> {
        Self::split(job.entry_words() - 1, 0..job.position_bits(), most)
    }

    pub fn values(self) -> u64 {
        1 << (self.x | self.y | self.z).count_ones()
    }
}

/// The entries of so many lines.
#[derive(Clone, Copy)]
pub struct Entries {
    pub lines: u64,
    pub each: u64,
    pub words: u64,
    /// Without one, they are made from the elements of the tile.
    pub slot: Option<Slot>,
}

impl Entries {
    pub fn of(job: SortJob) -> Self {
        Self { lines: job.lines(), each: job.candidates(), words: job.entry_words(), slot: None }
    }

    pub fn count(self) -> u64 {
        self.lines * self.each
    }

    pub fn entry_bytes(self) -> u64 {
        entries_of(self.words).size()
    }

    pub fn bytes(self) -> u64 {
        self.count() * self.entry_bytes()
    }

    pub fn bind(self, launch: &mut Launch, role: Role) {
        if let Some(slot) = self.slot {
            launch.array(role, entries_of(self.words), slot, self.count(), role == Role::Sorted);
        }
    }

    /// How many an invocation that holds so many loads at once.
    pub fn run(self, tile: &Tile, held: u64) -> u64 {
        if self.slot.is_some() { 1 } else { held.min(VEC4 / tile.job.x().size()) }
    }

    /// The traffic of loading them once. Neighbouring invocations may take different lines, and load `across` those.
    pub fn loaded_bytes(self, tile: &Tile, across: bool) -> u64 {
        match (self.slot, tile.job.as_sort()) {
            (None, Some(job)) => self.count() * traffic(job, job.x(), across),
            _ => self.bytes(),
        }
    }
}

/// The traffic for each element of `operand`.
fn traffic(job: SortJob, operand: &Operand, across: bool) -> u64 {
    let stride = if across { 1 } else { operand.strides[job.along()].unsigned_abs().max(1) };
    stride.saturating_mul(operand.size()).min(SECTOR)
}

/// The traffic of storing the results.
pub fn stored_bytes(job: SortJob, across: bool) -> u64 {
    job.results() * job.outputs().map(|output| traffic(job, output, across)).sum::<u64>()
}

/// A dispatch that moves so many bytes, and takes so many integer instructions, each of which counts as two.
pub fn work(bytes: u64, instructions: u64, invocations: u64) -> Work {
    let idle = (BUSY_INVOCATIONS as f64 / invocations as f64).max(1.0);
    Work { bytes: bytes as f64 * (idle / 2.0).max(1.0), ..Work::instructions(2 * instructions) * idle }
        + Work::streaming(0)
}

/// One dispatch.
pub struct Step {
    pub step: SortStep,
    pub source: Entries,
    pub digit: Digit,
    /// It writes the outputs of the tile.
    pub stores: bool,
    pub workgroups: u64,
    pub workgroup: u64,
    pub held: u64,
    pub run: u64,
    pub work: Work,
}

impl Step {
    /// `bind` adds the step's own arrays, and `own` is the struct of its parameters.
    pub fn dispatch(self, tile: &Tile, own: impl Uniform, bind: impl FnOnce(&mut Launch)) -> Dispatch {
        let reads_elements = self.source.slot.is_none() && self.step != SortStep::Scan;
        let job = tile.job.as_sort().filter(|_| reads_elements || self.stores);
        let mut launch = job.map_or(Launch::without_job(tile.target), |job| Launch::new(job.job, tile.target));
        let lines = job.map(|job| self.bind_tensors(tile, job, &mut launch));
        if self.step != SortStep::Scan {
            self.source.bind(&mut launch, Role::Entries);
        }
        bind(&mut launch);
        let source = match job.filter(|_| reads_elements).map(|job| job.sorting.block) {
            None => SortSource::Entries,
            Some(None) => SortSource::Elements,
            Some(Some(_)) => SortSource::Blocks,
        };
        let params = Param::joined([self.params(lines).param(), own.param()]);
        launch.finish(Traversal::Sort(self.key(source, job.map(describe))), params, self.workgroups, self.work)
    }

    pub fn key(&self, source: SortSource, lines: Option<SortedLines>) -> Sort {
        let Self { step, workgroup, held, run, .. } = *self;
        Sort { step, workgroup, held, run, words: self.source.words, source, lines }
    }

    pub fn params(&self, lines: Option<Lines>) -> StepParams {
        StepParams { workgroups: word(self.workgroups), entries: word(self.source.each), lines, digit: self.digit }
    }

    fn bind_tensors(&self, tile: &Tile, job: SortJob, launch: &mut Launch) -> Lines {
        let (along, mut bound) = (job.along(), Vec::new());
        let mut axes = Vec::from_iter((0..along).filter(|&axis| len(&job.axes[axis].results) > 1));
        axes.sort_by_key(|&axis| job.x().strides[axis].unsigned_abs());
        axes.resize(axes.len().max(1), 0);
        for (operand, bindings) in job.operands.iter().zip(tile.bounds) {
            let is_used = match operand.role {
                Role::Input(0) => true,
                Role::Index => self.source.slot.is_none(),
                _ => self.stores,
            };
            if is_used {
                let (items, stride) =
                    (if operand.role == Role::Input(0) { self.run } else { 1 }, operand.strides[along]);
                let steps = axes.iter().map(|&axis| operand.strides[axis]).chain([stride * items as i64]).collect();
                launch.access(operand, bindings, Runs { items, stride, ragged: true, steps });
                bound.push(operand);
            }
        }
        let strides = |axis: usize| Strides(bound.iter().map(|it| (it.role, it.strides[axis])).collect());
        let block = job.sorting.block.unwrap_or(1);
        Lines {
            count: word(job.lines()),
            lens: axes.iter().map(|&axis| FastDivisor(len(&job.axes[axis].results))).collect(),
            across: axes.iter().map(|&axis| strides(axis)).collect(),
            along: strides(along),
            kept: word(job.kept()),
            first_position: job.line().taps.start,
            block_shift: block.ilog2(),
            whole_blocks: word(job.line_len() / block),
        }
    }
}

pub fn describe(job: SortJob) -> SortedLines {
    SortedLines {
        element: job.sorting.dtype.name(),
        descending: job.sorting.descending,
        rank: job.axes[..job.along()].iter().filter(|axis| len(&axis.results) > 1).count().max(1),
        long_positions: job.operand(Role::Output(1)).size() == 8,
    }
}
