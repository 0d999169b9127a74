//! Counts the work of a microtile, so that the cheapest can be chosen.

use super::microtile::{Microtile, WORKGROUP};
use crate::kernel::{CACHE_LINE, SECTOR, VEC4, WORD, alignment};
use crate::plan::device::Work;
use crate::plan::ir::AxisKind;
use crate::plan::tile::Tile;

/// The numbers that a microtile's taps can have, which is what `packed_argmax.wgsl` has room for.
const TAP_NUMBERS: u64 = 1 << 14;

/// Planes share no taps, so a microtile takes several only while it has few loads to hold in registers.
const FEW_LOADS: u64 = 40;

/// To find a microtile's coordinate on one axis, and then an adaptive window.
const INSTRUCTIONS_PER_AXIS: u64 = 14;
const INSTRUCTIONS_PER_WINDOW: u64 = 46;

/// To decode a tap, or to finish a word of a state.
const INSTRUCTIONS_PER_LIFT: u64 = 4;

/// Workgroup memory keeps other invocations from running. For each this many bytes that an invocation stages, a byte of
/// traffic takes as long as one more instruction would.
const STAGED_BYTES_PER_WAIT: u64 = 6;

/// Workgroup memory is spread over this many banks.
const BANKS: u64 = 32;

impl Microtile<'_> {
    /// That of the whole tile, unless a microtile is too much for an invocation.
    pub fn work(&self) -> Option<Work> {
        let Tile { job, .. } = *self.tile;
        let (run_loads, reading) = self.reading();
        let runs = self.axes[1..].iter().map(|axis| axis.taps).fold(1, u64::saturating_mul);
        if !self.fits(run_loads.saturating_mul(runs)) {
            return None;
        }
        let microtile = reading * runs as f64 + self.folding() + self.writing();
        let mut work = microtile * (self.workgroups() * WORKGROUP) as f64 + Work::streaming(job.bytes());
        if self.strip_axis.is_some() {
            let waiting = job.bytes() * self.volume() * self.staged_result_bytes() / STAGED_BYTES_PER_WAIT;
            let profile = &self.tile.target.tuning.profile;
            let waited = Work::streaming(job.bytes()) + Work::instructions(waiting);
            if profile.picoseconds(&waited) > profile.picoseconds(&work) {
                work = waited;
            }
        }
        Some(work)
    }

    fn fits(&self, loads: u64) -> bool {
        let Tile { job, target, .. } = *self.tile;
        let shares_nothing = self.axes[1..].iter().any(|it| it.width > 1 && job.axes[it.index].kind == AxisKind::Kept);
        let taps = self.axes.iter().map(|axis| axis.taps).fold(1, u64::saturating_mul);
        loads <= target.tuning.stencil_loads
            && (loads <= FEW_LOADS || !shares_nothing)
            && taps <= target.most_unrolled_taps()
            && (!self.partials.numbered || self.numbers_below(u64::MAX) <= TAP_NUMBERS)
    }

    /// The loads for one run along axis 0, and their work.
    fn reading(&self) -> (u64, Work) {
        let (x, axis) = (self.tile.job.x(), &self.axes[0]);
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
        let apart = |index: usize| self.axes[index].tap_step(x).unsigned_abs().saturating_mul(x.size()).min(CACHE_LINE);
        let spacing = (0..self.axes.len()).map(|index| apart(index) / self.count_inside(index)).max().unwrap_or(0);
        let accesses = loads.min(axis.taps) as f64;
        let cache_lines = accesses * spacing as f64 / CACHE_LINE as f64;
        (loads, Work { accesses, cache_lines, ..Work::instructions(shifts) })
    }

    /// Finding a microtile, folding its axes one after another, and finishing its results.
    fn folding(&self) -> Work {
        let words = self.partials.state_bytes / WORD;
        let per_combine = (self.partials.bytes / WORD).pow(2);
        let (mut folding, mut volume) = (INSTRUCTIONS_PER_LIFT + words - 1, 1);
        for axis in &self.axes {
            let combines = axis.steps.len() as u64 - axis.taps;
            folding = folding * axis.taps + volume * combines * per_combine;
            volume *= axis.width;
        }
        let windows = self.axes.iter().filter(|axis| axis.is_adaptive()).count() as u64;
        let finding = self.axes.len() as u64 * INSTRUCTIONS_PER_AXIS + windows * INSTRUCTIONS_PER_WINDOW;
        Work::instructions(finding + folding + volume * words * INSTRUCTIONS_PER_LIFT)
    }

    /// Storing the results of a microtile.
    fn writing(&self) -> Work {
        let (job, axis) = (self.tile.job, &self.axes[0]);
        if self.strip_axis.is_some() {
            // An even number of items sends neighbours to the same bank.
            let conflicts = (1 << (axis.width | BANKS).trailing_zeros()) - 1;
            let words = self.volume() * self.partials.state_bytes / WORD;
            return Work { shared_words: words as f64 * (2.0 + conflicts as f64 / 2.0), ..Work::default() };
        }
        let run = self.outputs().map(|(y, bound)| {
            let starts = self.write_steps(y).chain([y.origin(&job.axes) - bound.base, axis.width as i64]);
            let bytes = axis.width * y.size();
            let whole = self.adjacent(y, bound) && !axis.ragged();
            let unit = if whole { alignment(y.size(), starts).max(y.size()) } else { y.size() };
            let short_rows = axis.results * y.size() < SECTOR && self.axes.get(1).is_some_and(|it| it.width > 1);
            let stores = bytes.div_ceil(unit.max(WORD)) as f64;
            if unit < WORD {
                // A word that is shared with a neighbour is cleared and then set.
                Work { atomics: 2.0 * stores, ..Work::default() }
            } else {
                let partial_stores = if unit < bytes || short_rows { stores } else { 0.0 };
                Work { accesses: stores, partial_stores, ..Work::default() }
            }
        });
        run.fold(Work::default(), |all, work| all + work) * (self.volume() / axis.width) as f64
    }
}
