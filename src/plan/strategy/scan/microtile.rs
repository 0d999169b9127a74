//! Chooses the microtile of a scan. It suits the output, since stray stores cost more than stray loads.

use crate::kernel::{Role, SECTOR, VEC4, WORD, alignment};
use crate::plan::ir::{Job, Operand, Scanning, len};
use crate::plan::tile::Tile;

/// The most totals that an invocation leaves in a step.
pub const MOST_TOTALS: u64 = 4;

/// The most taps in a run along a row, and in one down a column.
const ROW_RUN: u64 = 8;
const COLUMN_RUN: u64 = 16;

/// The bytes of the widest operand in a run along a row, and in all that an invocation holds. Each run costs a total.
const ROW_RUN_BYTES: u64 = 32;
const HELD_BYTES: u64 = 64;

/// The taps in a microtile of columns, and the same if no operand is wider than a word and the input is narrower.
const COLUMN_TAPS: u64 = 16;
const NARROW_COLUMN_TAPS: u64 = 32;

/// Skewed runs would be mostly edges in a row of fewer bytes.
const SHORT_ROW: u64 = 256;

/// Across fewer bytes of adjacent lines, neighbouring invocations must take neighbouring taps to fill a sector.
const THIN_COLUMNS: u64 = SECTOR / 2;

/// As the [key](crate::kernel::Scan) has them.
#[derive(Clone, Copy)]
pub struct Microtile {
    pub rows: bool,
    pub items: u64,
    pub run: u64,
    pub held: u64,
    pub skewed: bool,
}

impl Microtile {
    pub fn choose(lines: &Lines) -> Self {
        let stride = |axis: usize| lines.job().y().strides[axis].unsigned_abs();
        let rows = lines.across.first().is_none_or(|&axis| lines.len > 1 && stride(lines.scanning.axis) < stride(axis));
        match rows {
            _ if lines.tile.is_small() => Self { rows, items: 1, run: 1, held: MOST_TOTALS, skewed: false },
            true => Self::along_rows(lines),
            false => Self::down_columns(lines),
        }
    }

    /// The totals that an invocation leaves in a step.
    pub fn totals(&self) -> u64 {
        self.items * self.held
    }

    /// The most runs in so many taps.
    pub fn runs(&self, taps: u64) -> u64 {
        (taps + if self.skewed { self.run - 1 } else { 0 }).div_ceil(self.run)
    }

    fn along_rows(lines: &Lines) -> Self {
        let Scanning { axis, reverse, .. } = lines.scanning;
        // The splits of a reverse scan are counted from the end.
        let aligned = lines.aligned(axis, if reverse { lines.len } else { 0 });
        let vec4 = (VEC4 / lines.widest).min(ROW_RUN);
        let usual = (ROW_RUN_BYTES / lines.widest).min(ROW_RUN);
        let run = if lines.len * lines.widest < SHORT_ROW { aligned.min(vec4) } else { usual }.max(lines.per_word());
        let most_held = (HELD_BYTES / (run * lines.widest)).clamp(1, MOST_TOTALS);
        let skewed = lines.job().y().strides[axis] == 1 && aligned < run.min(vec4);
        let microtile = Self { rows: true, items: 1, run, held: most_held, skewed };
        let runs = microtile.runs(lines.len);
        Self { held: runs.div_ceil(runs.div_ceil(most_held)), ..microtile }
    }

    fn down_columns(lines: &Lines) -> Self {
        let (job, axis) = (lines.job(), lines.across[0]);
        let row = lines.extent(axis);
        let items = match lines.aligned(axis, row) {
            _ if job.y().strides[axis] != 1 => 1,
            aligned if aligned < lines.per_word() => row.next_power_of_two().min(MOST_TOTALS),
            aligned => aligned.min(MOST_TOTALS),
        };
        if row * lines.narrowest < THIN_COLUMNS {
            return Self { rows: false, items, run: 1, held: MOST_TOTALS / items, skewed: false };
        }
        let taps = if job.x().size() < WORD && lines.widest <= WORD { NARROW_COLUMN_TAPS } else { COLUMN_TAPS };
        let run = (taps / items).min(lines.len.next_power_of_two()).min(COLUMN_RUN);
        Self { rows: false, items, run, held: 1, skewed: false }
    }
}

/// The lines of a tile.
pub struct Lines<'a> {
    pub tile: &'a Tile<'a>,
    pub scanning: Scanning,
    pub len: u64,
    /// The axes along which they are counted, from the innermost in the output.
    pub across: Vec<usize>,
    /// The bytes of the widest element, and of the narrowest that is stored.
    pub widest: u64,
    pub narrowest: u64,
}

impl<'a> Lines<'a> {
    pub fn of(tile: &'a Tile<'a>, scanning: Scanning) -> Self {
        let job = tile.job;
        let mut across = job.collapsed([scanning.axis]).axes_by_span(job.y());
        across.sort_by_key(|&axis| job.y().strides[axis].unsigned_abs());
        let stored = || job.outputs().filter(|output| output.role != Role::CarryOut).map(Operand::size);
        let (widest, narrowest) = (stored().fold(job.x().size(), u64::max), stored().fold(VEC4, u64::min));
        Self { tile, scanning, len: len(&job.axes[scanning.axis].results), across, widest, narrowest }
    }

    pub fn job(&self) -> &'a Job {
        self.tile.job
    }

    pub fn count(&self) -> u64 {
        self.job().results() / self.len
    }

    pub fn extent(&self, axis: usize) -> u64 {
        len(&self.job().axes[axis].results)
    }

    /// How many vectors of so many `items` there are along each axis across the lines.
    pub fn vectors_along(&self, items: u64) -> impl Iterator<Item = u64> {
        let widths = [items].into_iter().chain(std::iter::repeat(1));
        self.across.iter().zip(widths).map(|(&axis, width)| self.extent(axis).div_ceil(width))
    }

    /// The most elements that divide `count` and the start of each row of the output along `axis`, up to a vec4 of the
    /// widest operand.
    fn aligned(&self, axis: usize, count: u64) -> u64 {
        let (job, y) = (self.job(), self.job().y());
        let others = self.across.iter().chain([&self.scanning.axis]).filter(|&&other| other != axis);
        let origin = y.origin(&job.axes) - self.tile.bounds[job.place_of(y.role)].base;
        alignment(self.widest, others.map(|&other| y.strides[other]).chain([origin, count as i64])) / self.widest
    }

    /// Stores of less than a word take atomics.
    fn per_word(&self) -> u64 {
        WORD.div_ceil(self.narrowest)
    }
}
