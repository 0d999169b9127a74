//! Chooses the block that an invocation loads at once, so that accesses are wide and neighbours' accesses adjacent.

use super::space::{ResultLine, Space};
use crate::kernel::{Block, Holds, Rule, VEC4, WORD, alignment};
use crate::plan::device::Tuning;
use crate::plan::ir::{Job, Operand};

/// The most items, and the longest run: longer ones cost registers and compile time, and gain nothing.
const WIDEST: u64 = 16;

/// From this many runs on, it does not matter that the last is partly empty.
const LONG_ROW_RUNS: u64 = 8;

/// Past this many bytes of taps per result, stores are too rare for their width to matter.
const RARE_STORES: u64 = 1024;

/// The most bytes of states that an invocation holds for full-width reads of columns.
const ITEM_STATE_BYTES: u64 = 64;

/// Rows that an invocation requests from its columns before it uses the first.
const COLUMN_RUN: u64 = 8;

/// The most rows where all are unpacked at once to find their scale. With 16, an H100 has registers for half as many
/// workgroups, and takes a fifth longer on CUDA.
const SCALED_RUN: u64 = 12;

/// The most bytes that an invocation stores in a row where stores are much of the traffic.
const STORE_BYTES: u64 = 16;

#[derive(Clone, Copy, Debug)]
pub(super) struct BlockShape {
    pub block: Block,
    pub items: u64,
    pub run: u64,
    /// Whether neighbouring invocations take neighbouring blocks of a slot, rather than neighbouring slots.
    pub adjacent_teammates: bool,
    pub generic: bool,
}

struct Chooser<'a> {
    job: &'a Job,
    tuning: &'a Tuning,
    /// Bytes per element of the input.
    size: u64,
    /// The fewest items that fill a word of every output.
    word_items: u64,
    /// The most items whose stores still reach memory in whole sectors, or are too few to matter.
    store_items: u64,
}

impl BlockShape {
    fn new(block: Block, items: u64, run: u64) -> Self {
        Self { block, items, run, adjacent_teammates: block == Block::Rows, generic: false }
    }

    /// May regroup the lines of `space` to suit the block.
    pub fn choose(job: &Job, space: &mut Space, tuning: &Tuning) -> Self {
        let (x, taps) = (job.x(), job.taps_per_result());
        let merges = matches!(x.holds, Holds::States(_));
        if !merges && job.visits() < tuning.specialize_from.max(1) {
            space.fill_to(3, 2);
            // Results without taps can still be many, and are then stored in whole vec4s.
            let items = if job.results() < tuning.specialize_from { 1 } else { VEC4.div_ceil(job.y().size()) };
            return Self { generic: true, ..Self::new(Block::Rows, items, 1) };
        }
        let sizes = || job.outputs().map(Operand::size);
        let (narrowest, widest) = (sizes().min().unwrap_or(WORD), sizes().max().unwrap_or(WORD));
        let word_items = WORD.div_ceil(narrowest);
        let store_items = match taps * x.size() >= 4 * widest {
            true => WIDEST,
            false => (STORE_BYTES / widest).max(word_items),
        };
        let chooser = Chooser { job, tuning, size: x.size(), word_items, store_items };
        let (result, tap) = (space.results[0], space.taps[0]);
        // Broadcast axes and fillers count as the farthest.
        let distance = |stride: i64| stride.unsigned_abs().wrapping_sub(1);
        if merges {
            Self::new(Block::Columns, 1, COLUMN_RUN.min(taps.next_power_of_two()))
        } else if space.taps.iter().filter_map(|tap| tap.window).any(|it| matches!(it.rule, Rule::Fractional { .. })) {
            // Samples give each result a window of its own.
            Self::new(Block::Columns, 1, COLUMN_RUN.min(tap.len))
        } else if let Some(shape) = chooser.whole_groups(space).or_else(|| chooser.narrow_columns(space)) {
            shape
        } else if tap.axis.is_some() && distance(tap.stride(x)) <= distance(result.stride(x)) {
            chooser.rows(space)
        } else {
            chooser.columns(space)
        }
    }
}

impl Chooser<'_> {
    /// The adjacent results of which the fastest taps are adjacent rows, if the taps are laid out so.
    fn dense_columns(&self, space: &Space) -> Option<u64> {
        let (x, result, tap) = (self.job.x(), space.results[0], space.taps[0]);
        let columns = if result.stride(x) == 1 { result.len } else { 1 };
        (tap.window.is_none() && tap.len > 1 && tap.stride(x) == columns as i64).then_some(columns)
    }

    /// Short rows, or tiny matrices, that lie back to back: a block is several whole ones.
    fn whole_groups(&self, space: &mut Space) -> Option<BlockShape> {
        let (columns, run) = (self.dense_columns(space)?, space.taps[0].len);
        let inner = usize::from(columns > 1);
        let outer = *space.results.get(inner)?;
        let plain = |line: &ResultLine| line.axis.is_some_and(|axis| self.job.axes[axis].position_stride == 0);
        let in_step = |y: &Operand| space.results[0].stride(y) == 1 && outer.stride(y) == columns as i64;
        let regroups = plain(&space.results[0]) && plain(&outer) && self.job.outputs().all(in_step);
        if outer.stride(self.job.x()) != (run * columns) as i64 || (columns > 1 && !regroups) {
            return None;
        }
        let fits = |groups: u64, bytes: u64| groups * columns * run * self.size <= bytes && groups * columns <= WIDEST;
        let mut groups = self.word_items >> columns.trailing_zeros().min(self.word_items.ilog2());
        if !fits(groups, self.tuning.dense_bytes) {
            return None;
        }
        while fits(2 * groups, self.tuning.dense_bytes * 3 / 4) && 2 * groups * columns <= self.store_items {
            groups *= 2;
        }
        space.results.splice(..=inner, [ResultLine { len: outer.len * columns, group: columns, ..outer }]);
        Some(BlockShape::new(Block::Dense { columns }, groups * columns, run))
    }

    /// Rows too short to fill an access by themselves: a block is several rows.
    fn narrow_columns(&self, space: &Space) -> Option<BlockShape> {
        let columns = self.dense_columns(space).filter(|&columns| columns > 1 && columns * self.size < VEC4)?;
        let rows = 1 << (self.tuning.dense_bytes / (columns * self.size)).max(1).ilog2();
        let run = space.taps[0].len.min(rows).min(WIDEST);
        Some(BlockShape { adjacent_teammates: true, ..BlockShape::new(Block::Dense { columns }, columns, run) })
    }

    fn rows(&self, space: &Space) -> BlockShape {
        let tap = space.taps[0];
        // Longer runs spread the cost of combining large states, and of shifting rows that are not aligned.
        let (row_bytes, costly) = (tap.len * self.size, self.job.operator.bare_state_bytes() > WORD);
        let shifted = !row_bytes.is_multiple_of(VEC4);
        let longest = if shifted || (costly && row_bytes > 4 * VEC4) { 2 * VEC4 } else { VEC4 } / self.size;
        let runs = tap.len.div_ceil(longest);
        let run = match tap.stride(self.job.x()) {
            1 if shifted && runs < LONG_ROW_RUNS => tap.len.div_ceil(runs),
            1 => longest.min(tap.len),
            _ => 1,
        };
        let many_stores = self.job.taps_per_result() * self.size < RARE_STORES && !space.results[0].windowed;
        BlockShape::new(Block::Rows, if many_stores { self.word_items } else { 1 }, run)
    }

    fn columns(&self, space: &Space) -> BlockShape {
        let (result, taps) = (space.results[0], space.taps[0].len);
        let wanted = match result.stride(self.job.x()) {
            _ if result.windowed => 1,
            1 => (VEC4 / self.size).min(self.store_items),
            // Each element is a load of its own; a few are needed to keep memory busy.
            _ => WORD.div_ceil(taps).next_power_of_two(),
        };
        let mut items = wanted.max(self.word_items).min(result.len.next_power_of_two());
        // Half as many items are better if those are aligned, or if the states of all would crowd out the loads.
        let misaligned = space.results.len() + usize::from(taps > 1) > 1 && result.len % items == items / 2;
        let crowded = items * self.job.operator.bare_state_bytes() > ITEM_STATE_BYTES && taps > COLUMN_RUN;
        if (misaligned || crowded) && items * self.size == VEC4 && items > self.word_items {
            items /= 2;
        }
        // A run holds the same number of registers whether its reads are narrow, whole or shifted.
        let (x, bytes) = (self.job.x(), items * self.size);
        let shifted = alignment(self.size, [x.origin(&self.job.axes), space.taps[0].stride(x)]) < bytes;
        let longest = (COLUMN_RUN << u32::from(bytes < VEC4) >> u32::from(shifted)).max(1);
        let scales_run = self.job.operator.describe().scales_runs;
        let run = taps.div_ceil(taps.div_ceil(if scales_run { longest.min(SCALED_RUN) } else { longest }));
        BlockShape::new(Block::Columns, items, run)
    }
}
