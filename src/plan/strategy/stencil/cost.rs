//! Counts the work of a shape of block, so that the cheapest can be chosen.

use super::Tile;
use super::shape::{Shape, WORKGROUP};
use crate::kernel::{CACHE_LINE, SECTOR, VEC4, WORD, alignment};
use crate::plan::device::Work;
use crate::plan::ir::AxisKind;

/// The numbers that a block's taps can have, which is what `rank.wgsl` has room for.
const TAP_NUMBERS: u64 = 1 << 14;

/// Planes share no taps, so a block takes several only while it has few loads to hold in registers.
const FEW_LOADS: u64 = 40;

/// To find a block's coordinate on one line.
const INSTRUCTIONS_PER_LINE: u64 = 14;

/// To decode a tap, or to finish a word of a state.
const INSTRUCTIONS_PER_LIFT: u64 = 4;

/// Workgroup memory keeps other invocations from running. For each this many bytes that an invocation stages, a byte of
/// traffic takes as long as one more instruction would.
const STAGED_BYTES_PER_WAIT: u64 = 6;

/// Workgroup memory is spread over this many banks.
const BANKS: u64 = 32;

impl Shape<'_> {
    /// That of the whole tile, unless a block is too much for an invocation.
    pub fn work(&self) -> Option<Work> {
        let Tile { job, .. } = self.tile;
        let (run_loads, reading) = self.reading();
        let runs = self.lines[1..].iter().map(|line| line.taps).fold(1, u64::saturating_mul);
        if !self.fits(run_loads.saturating_mul(runs)) {
            return None;
        }
        let block = reading * runs as f64 + self.folding() + self.writing();
        let mut work = block * (self.workgroups() * WORKGROUP) as f64 + Work::streaming(job.bytes());
        if self.band.is_some() {
            let waiting = job.bytes() * self.volume() * self.tile.result_bytes() / STAGED_BYTES_PER_WAIT;
            let profile = &self.tile.target.tuning.profile;
            let waited = Work::streaming(job.bytes()) + Work::instructions(waiting);
            if profile.picoseconds(&waited) > profile.picoseconds(&work) {
                work = waited;
            }
        }
        Some(work)
    }

    fn fits(&self, loads: u64) -> bool {
        let Tile { job, target, .. } = self.tile;
        let shares_nothing =
            self.lines[1..].iter().any(|it| it.width > 1 && job.axes[it.line.axis].kind == AxisKind::Kept);
        let taps = self.lines.iter().map(|line| line.taps).fold(1, u64::saturating_mul);
        loads <= target.tuning.stencil_loads
            && (loads <= FEW_LOADS || !shares_nothing)
            && taps <= target.most_unrolled_taps()
            && (!self.tile.numbered() || self.numbers_below(u64::MAX) <= TAP_NUMBERS)
    }

    /// The loads for one run along line 0, and their work.
    fn reading(&self) -> (u64, Work) {
        let (x, line) = (self.tile.job.x(), &self.lines[0]);
        let (items, alignment) = ((self.run().end - self.run().start) as u64, alignment(x.size(), self.read_steps()));
        let bytes = items * x.size();
        let (loads, shifts) = if !self.adjacent(x, &self.tile.bounds[0]) || items == 1 {
            (items, 0)
        } else if bytes <= alignment {
            (1, 0)
        } else {
            ((bytes + 2 * VEC4 - alignment - 1) / VEC4, bytes / WORD * u64::from((VEC4 / alignment).ilog2()))
        };
        // Neighbouring invocations that are far apart touch cache lines of their own.
        let apart =
            |index: usize| self.lines[index].tap_step(x).unsigned_abs().saturating_mul(x.size()).min(CACHE_LINE);
        let spacing = (0..self.lines.len()).map(|index| apart(index) / self.blocks(index)).max().unwrap_or(0);
        let accesses = loads.min(line.taps) as f64;
        let cache_lines = accesses * spacing as f64 / CACHE_LINE as f64;
        (loads, Work { accesses, cache_lines, ..Work::instructions(shifts) })
    }

    /// Finding a block, folding its lines one after another, and finishing its results.
    fn folding(&self) -> Work {
        let words = self.tile.state_bytes() / WORD;
        let per_combine = (self.tile.partial_bytes() / WORD).pow(2);
        let (mut folding, mut volume) = (INSTRUCTIONS_PER_LIFT + words - 1, 1);
        for line in &self.lines {
            let combines = line.steps.len() as u64 - line.taps;
            folding = folding * line.taps + volume * combines * per_combine;
            volume *= line.width;
        }
        let finding = self.lines.len() as u64 * INSTRUCTIONS_PER_LINE;
        Work::instructions(finding + folding + volume * words * INSTRUCTIONS_PER_LIFT)
    }

    /// Storing the results of a block.
    fn writing(&self) -> Work {
        let (job, line) = (self.tile.job, &self.lines[0]);
        if self.band.is_some() {
            // An even number of items sends neighbours to the same bank.
            let conflicts = (1 << (line.width | BANKS).trailing_zeros()) - 1;
            let words = self.volume() * self.tile.state_bytes() / WORD;
            return Work { shared_words: words as f64 * (2.0 + conflicts as f64 / 2.0), ..Work::default() };
        }
        let run = self.tile.outputs().map(|(y, bound)| {
            let starts = self.write_steps(y).chain([y.origin(&job.axes) - bound.base, line.width as i64]);
            let bytes = line.width * y.size();
            let whole = self.adjacent(y, bound) && !line.ragged();
            let unit = if whole { alignment(y.size(), starts).max(y.size()) } else { y.size() };
            let short_rows = line.line.results * y.size() < SECTOR && self.lines.get(1).is_some_and(|it| it.width > 1);
            let stores = bytes.div_ceil(unit.max(WORD)) as f64;
            if unit < WORD {
                // A word that is shared with a neighbour is cleared and then set.
                Work { atomics: 2.0 * stores, ..Work::default() }
            } else {
                let partial_stores = if unit < bytes || short_rows { stores } else { 0.0 };
                Work { accesses: stores, partial_stores, ..Work::default() }
            }
        });
        run.fold(Work::default(), |all, work| all + work) * (self.volume() / line.width) as f64
    }
}
