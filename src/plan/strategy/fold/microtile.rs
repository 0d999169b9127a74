//! Chooses what an invocation loads at once, so that its accesses are wide and adjacent to those of its neighbours.
//!
//! The constants here were tuned on the benchmark's reductions, casts and pools without overlap, on an H100 or H200.

use super::axes::{Axes, ResultAxis, TapAxis};
use crate::kernel::{Holds, Loading, Rule, VEC4, WORD, alignment};
use crate::op::gcd;
use crate::plan::device::Target;
use crate::plan::ir::{Job, Operand, Side};

/// The most items, and the most rows of a dense microtile. More cost registers and compile time, and gain nothing.
pub const WIDEST: u64 = 16;

/// From this many runs in a row on, it does not matter that the last is partly empty.
const LONG_ROW_RUNS: u64 = 8;

/// From this many bytes of taps for each result on, stores are too rare for their width to matter.
const RARE_STORES: u64 = 1024;

/// The most bytes of states that an invocation holds while it reads columns a vec4 at a time.
const VECTOR_STATE_BYTES: u64 = 64;

/// The vec4s that an invocation requests from its columns before it uses the first.
const COLUMN_RUN: u64 = 8;

/// The longest run of columns for an operator that unpacks all of it to find a scale. With 16, an H100 has registers
/// for half as many workgroups, and takes a fifth longer on CUDA.
const SCALED_RUN: u64 = 12;

#[derive(Clone, Copy)]
pub struct Microtile {
    pub loading: Loading,
    pub items: u64,
    pub run: u64,
    /// A dense microtile lies in memory as `[items / columns][run][columns]`.
    pub columns: u64,
    /// Whether neighbouring invocations take neighbouring microtiles of one vector, rather than neighbouring vectors.
    pub adjacent_teammates: bool,
    /// Whether this is the one shape that all small tiles use, so that they share a kernel.
    pub generic: bool,
    /// As [`Fold::staged`](crate::kernel::Fold::staged).
    pub staged: bool,
}

impl Microtile {
    pub fn new(loading: Loading, items: u64, run: u64) -> Self {
        Self {
            loading,
            items,
            run,
            columns: 1,
            adjacent_teammates: loading == Loading::Rows,
            generic: false,
            staged: false,
        }
    }

    /// Takes the first rule that applies. It may pad or join `axes` to suit the microtile.
    pub fn choose(job: &Job, axes: &mut Axes, target: &Target) -> Self {
        let (x, result, tap, tuning) = (job.x(), axes.results[0], axes.taps[0], &target.tuning);
        if let Holds::States(_) = x.holds {
            return Self::new(Loading::Columns, 1, COLUMN_RUN.min(job.taps_per_result().next_power_of_two()));
        }
        if job.visits() < tuning.specialize_from.max(1) {
            axes.pad_to(3, 2);
            // Results without taps can still be many, and are then stored in whole vec4s.
            let items = if job.results() < tuning.specialize_from { 1 } else { VEC4.div_ceil(job.y().size()) };
            return Self { generic: true, ..Self::new(Loading::Rows, items, 1) };
        }
        let is_fractional = |tap: &TapAxis| tap.window.is_some_and(|it| matches!(it.rule, Rule::Fractional { .. }));
        if axes.taps.iter().any(is_fractional) {
            // Samples give each result a window of its own.
            return Self::new(Loading::Columns, 1, COLUMN_RUN.min(tap.len));
        }

        let rules = Rules::new(job, target, result, tap);
        if let Some(dense) = rules.whole_groups(axes).or_else(|| rules.narrow_columns()) {
            return dense;
        }
        // A stride of 0 wraps around, and so counts as the farthest.
        let distance = |stride: i64| stride.unsigned_abs().wrapping_sub(1);
        let taps_are_nearer = tap.axis.is_some() && distance(tap.stride(x)) <= distance(result.stride(x));
        if taps_are_nearer { rules.rows() } else { rules.columns(axes) }
    }
}

/// What the rules for large tiles look at.
struct Rules<'a> {
    job: &'a Job,
    /// The innermost axes, along which a microtile extends.
    result: ResultAxis,
    tap: TapAxis,
    /// The bytes of an element of the input.
    size: u64,
    dense_bytes: u64,
    /// Whether the kernel also writes an element for each tap, in the runs in which it reads.
    applies: bool,
    /// The most taps in a microtile, as far as a formula is concerned.
    most_taps: u64,
    most_held: u64,
    /// The fewest items that fill a word of every output. With fewer, stores are masked.
    fewest_items: u64,
    /// The most items whose stores are adjacent to those of the next invocation, or are too few to matter.
    most_items: u64,
}

impl<'a> Rules<'a> {
    fn new(job: &'a Job, target: &Target, result: ResultAxis, tap: TapAxis) -> Self {
        let size = job.x().size();
        let sizes = || job.outputs().filter(|output| output.side == Side::Results).map(Operand::size);
        let (narrowest, widest) = (sizes().min().unwrap_or(WORD), sizes().max().unwrap_or(WORD));
        let fewest_items = WORD.div_ceil(narrowest);
        let mostly_loads = job.taps_per_result() * size >= 4 * widest;
        let most_items = if mostly_loads { WIDEST } else { (VEC4 / widest).max(fewest_items) };
        // Several inputs share the registers that one would have.
        let dense_bytes = target.tuning.dense_bytes * size / job.tap_bytes();
        let formulas = &job.operator.formulas;
        let (applies, most_taps) = (formulas.apply.is_some(), target.most_taps_through(formulas));
        let most_held = most_held(job, target);
        Self { job, result, tap, size, dense_bytes, applies, most_taps, most_held, fewest_items, most_items }
    }

    /// If the input holds a matrix without gaps, with a row for each tap and a column for each result, its columns.
    fn dense_columns(&self) -> Option<u64> {
        let (x, tap) = (self.job.x(), self.tap);
        let columns = if self.result.stride(x) == 1 { self.result.len } else { 1 };
        let suits_formulas = !self.applies && self.most_taps >= self.dense_bytes / self.size;
        (suits_formulas && tap.window.is_none() && tap.len > 1 && tap.stride(x) == columns as i64).then_some(columns)
    }

    /// For short rows, or tiny matrices, that lie back to back, a microtile is several whole ones. That is up to 1.4
    /// times as fast on an H100.
    fn whole_groups(&self, axes: &mut Axes) -> Option<Microtile> {
        let (columns, run) = (self.dense_columns()?, self.tap.len);
        let outer_place = usize::from(columns > 1);
        let outer = *axes.results.get(outer_place)?;
        let back_to_back = outer.stride(self.job.x()) == (run * columns) as i64;
        if !back_to_back || (columns > 1 && !self.can_join(outer)) {
            return None;
        }

        let fits = |items: u64, bytes: u64| items * run * self.size <= bytes && items <= WIDEST;
        // The fewest matrices whose results fill whole words.
        let mut items = columns * (self.fewest_items / gcd(columns, self.fewest_items));
        if !fits(items, self.dense_bytes) {
            return None;
        }
        while fits(2 * items, self.dense_bytes * 3 / 4) && 2 * items <= self.most_items {
            items *= 2;
        }
        axes.results.splice(..=outer_place, [ResultAxis { len: outer.len * columns, group: columns, ..outer }]);
        Some(Microtile { columns, ..Microtile::new(Loading::Dense, items, run) })
    }

    /// Whether the innermost result axis and `outer` can be counted as one.
    fn can_join(&self, outer: ResultAxis) -> bool {
        let no_position = |it: ResultAxis| it.axis.is_some_and(|axis| self.job.axes[axis].position_stride == 0);
        let contiguous = |y: &Operand| self.result.stride(y) == 1 && outer.stride(y) == self.result.len as i64;
        let follows = |it: &Operand| {
            if it.writes { contiguous(it) } else { it.side == Side::Results || it.strides == self.job.x().strides }
        };
        no_position(self.result) && no_position(outer) && self.job.operands.iter().all(follows)
    }

    /// For a matrix whose rows are shorter than a vec4, a microtile is several rows. That is up to 2.4 times as fast on
    /// an H100.
    fn narrow_columns(&self) -> Option<Microtile> {
        let columns = self.dense_columns().filter(|&columns| columns > 1 && columns * self.size < VEC4)?;
        let rows = 1 << (self.dense_bytes / (columns * self.size)).max(1).ilog2();
        let run = self.tap.len.min(rows).min(WIDEST);
        Some(Microtile { columns, adjacent_teammates: true, ..Microtile::new(Loading::Dense, columns, run) })
    }

    /// For taps that lie closer together than results.
    fn rows(&self) -> Microtile {
        let many_stores = self.job.taps_per_result() * self.size < RARE_STORES;
        let items = if many_stores && !self.result.windowed { self.fewest_items } else { 1 };
        let run = if self.tap.stride(self.job.x()) == 1 { self.row_run() } else { 1 };
        Microtile::new(Loading::Rows, items, run.min(self.longest_run(items)))
    }

    /// It is a power of two, so that runs stay aligned.
    fn longest_run(&self, items: u64) -> u64 {
        1 << (self.most_taps / items).max(1).ilog2()
    }

    fn row_run(&self) -> u64 {
        let (taps, row_bytes) = (self.tap.len, self.tap.len * self.size);
        // A longer run dilutes the cost of shifting rows that are not aligned, and that of combining large states.
        let shifted = !row_bytes.is_multiple_of(VEC4);
        let combines_often = self.job.operator.bare_state_bytes() > WORD && row_bytes > 4 * VEC4;
        // A formula is costly to check for missing taps.
        let combines_often =
            combines_often && (self.job.operator.formulas.before.is_none() || row_bytes.is_multiple_of(2 * VEC4));
        // Neighbours would write only parts of their sectors at once with such a run.
        let longest =
            if (shifted || combines_often) && !self.applies { 2 * VEC4 / self.size } else { VEC4 / self.size };
        if shifted && !self.applies && taps.div_ceil(longest) < LONG_ROW_RUNS {
            evened(taps, longest)
        } else {
            longest.min(taps)
        }
    }

    /// For results that lie closer together than taps.
    fn columns(&self, axes: &Axes) -> Microtile {
        let (x, items) = (self.job.x(), self.column_items(axes));
        // A formula is costly to check for missing taps, so a short line is one run, even if its vectors are then narrow.
        let whole_lines = self.most_held / self.job.taps_per_result().max(1);
        if self.job.operator.formulas.before.is_some() && whole_lines >= WORD.div_ceil(self.size).max(self.fewest_items)
        {
            return Microtile::new(Loading::Columns, items.min(1 << whole_lines.ilog2()), self.tap.len);
        }
        // A run fills about as many registers whether its reads are narrow, whole or shifted.
        let mut longest = if items * self.size < VEC4 { 2 * COLUMN_RUN } else { COLUMN_RUN };
        if alignment(self.size, [x.origin(&self.job.axes), self.tap.stride(x)]) < items * self.size {
            longest /= 2;
        }
        if self.job.operator.describe().scales_runs {
            longest = longest.min(SCALED_RUN);
        }
        longest = (longest * self.size / self.job.tap_bytes()).clamp(1, self.longest_run(items));
        Microtile::new(Loading::Columns, items, evened(self.tap.len, longest))
    }

    fn column_items(&self, axes: &Axes) -> u64 {
        let (result, taps) = (self.result, self.tap.len);
        let wanted = if result.windowed {
            1
        } else if result.stride(self.job.x()) == 1 {
            (VEC4 / self.size).min(self.most_items)
        } else {
            // Each element is a load of its own, and it takes about four to keep memory busy.
            4u64.div_ceil(taps).next_power_of_two()
        };
        let items = wanted.max(self.fewest_items).min(result.len.next_power_of_two());

        // Half a vec4 is better if only that is aligned in every row, or if the states of a whole one would crowd out
        // the loads. That is up to twice as fast on an H100.
        let has_many_rows = axes.results.len() > 1 || taps > 1;
        let misaligned = has_many_rows && result.len % items == items / 2;
        let crowded = items * self.job.operator.bare_state_bytes() > VECTOR_STATE_BYTES && taps > COLUMN_RUN;
        let can_halve = items * self.size == VEC4 && items > self.fewest_items;
        if can_halve && (misaligned || crowded) { items / 2 } else { items }
    }
}

/// The most taps that one invocation can hold. Each takes a register or two, however narrow it is.
pub fn most_held(job: &Job, target: &Target) -> u64 {
    let by_registers = target.tuning.held_bytes / job.tap_bytes().max(2);
    by_registers.min(target.most_taps_through(&job.operator.formulas)).max(1)
}

/// The shortest step that covers `total` in as few steps as `longest` does.
pub fn evened(total: u64, longest: u64) -> u64 {
    total.div_ceil(total.div_ceil(longest))
}
