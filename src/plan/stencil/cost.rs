//! Estimates the instructions that a shape of block takes, so that the cheapest can be chosen.

use super::Tile;
use super::shape::{Shape, WORKGROUP};
use crate::kernel::{QUAD, WORD};
use crate::plan::job::Reach;
use crate::plan::launch::{CACHE_LINE, SECTOR, alignment};

/// The numbers that a block's taps can have, which is what `rank.wgsl` has room for.
const TAP_NUMBERS: u64 = 1 << 14;

/// Planes share no taps, so a block takes several only while it has few loads to hold in registers.
const FEW_LOADS: u64 = 40;

/// To find a block's coordinate on one line.
const PER_LINE: u64 = 14;

/// To find a window that does not slide.
const PER_SPREAD: u64 = 60;

/// A store with its address and bounds check; a load is clamped and waited for as well.
const PER_STORE: u64 = 6;
const PER_LOAD: u64 = 12;

/// To decode a tap, or to finish a word of a state.
const PER_LIFT: u64 = 4;

/// To pass one word through workgroup memory.
const PER_STAGED_WORD: u64 = 7;

/// Workgroup memory keeps other invocations from running. For each this many bytes that an invocation stages, a byte of
/// traffic takes as long as one more instruction would.
const STAGED_BYTES_PER_WAIT: u64 = 6;

/// A store that fills part of a sector occupies the memory system as if it filled all of it.
const PER_PARTIAL_STORE: u64 = 64;

/// Two atomics, where a word is shared with a neighbour.
const PER_MASKED_STORE: u64 = 256;

/// Workgroup memory is spread over this many banks.
const BANKS: u64 = 32;

impl Shape<'_> {
    /// The instructions for the whole tile, unless a block is too much for an invocation.
    pub fn cost(&self) -> Option<u64> {
        let Tile { job, target, .. } = self.tile;
        let (loads, reading) = self.reading();
        let loads = self.lines[1..].iter().fold(loads, |loads, line| loads.saturating_mul(line.taps));
        let shares_nothing =
            self.lines[1..].iter().any(|it| it.width > 1 && job.axes[it.line.axis].reach == Reach::Kept);
        let most_loads = target.tuning.stencil_loads.min(if shares_nothing { FEW_LOADS } else { u64::MAX });
        let taps = self.lines.iter().fold(1, |taps, line| line.taps.saturating_mul(taps));
        if loads > most_loads
            || taps > target.most_unrolled_taps()
            || (self.tile.numbered() && self.numbers_below(u64::MAX) > TAP_NUMBERS)
        {
            return None;
        }
        let (words, per_combine) = (self.tile.state_bytes() / WORD, (self.tile.partial_bytes() / WORD).pow(2));
        let (mut finding, mut folding, mut volume) = (0, reading + self.lines[0].taps * (PER_LIFT + words - 1), 1);
        for (index, line) in self.lines.iter().enumerate() {
            finding += if line.line.spread.is_some() { PER_SPREAD } else { PER_LINE };
            folding *= if index > 0 { line.taps } else { 1 };
            folding += volume * (line.steps.len() as u64 - line.taps) * per_combine;
            volume *= line.width;
        }
        let lanes = self.lines[0].width;
        let (storing, staged_bytes) = match self.band {
            Some(_) => {
                // An even number of lanes sends neighbours to the same bank.
                let conflicts = (1 << (lanes | BANKS).trailing_zeros()) - 1;
                (volume * words * (PER_STAGED_WORD + 2 * conflicts), volume * self.tile.result_bytes())
            }
            None => (volume / lanes * self.writing(), 0),
        };
        let block = finding + folding + volume * words * PER_LIFT + storing;
        Some((block * self.workgroups() * WORKGROUP).max(job.bytes() * staged_bytes / STAGED_BYTES_PER_WAIT))
    }

    /// The loads for one run along line 0, and their cost.
    fn reading(&self) -> (u64, u64) {
        let (x, line) = (self.tile.job.x(), &self.lines[0]);
        let (lanes, alignment) = (self.run().end - self.run().start, alignment(x.size(), self.read_steps()));
        let bytes = lanes as u64 * x.size();
        let (loads, shifts) = match self.adjacent(x, &self.tile.bounds[0]) && lanes > 1 {
            true if bytes <= alignment => (1, 0),
            true => ((bytes + 2 * QUAD - alignment - 1) / QUAD, bytes / WORD * u64::from((QUAD / alignment).ilog2())),
            false => (lanes as u64, 0),
        };
        // Neighbours that are far apart are served one after another.
        let apart =
            |index: usize| self.lines[index].tap_step(x).unsigned_abs().saturating_mul(x.size()).min(CACHE_LINE);
        let spacing = (0..self.lines.len()).map(|index| apart(index) / self.blocks(index)).max().unwrap_or(0);
        (loads, loads.min(line.taps) * (PER_LOAD + spacing / 2) + shifts)
    }

    /// The cost of storing one run along line 0 straight from registers.
    fn writing(&self) -> u64 {
        let (job, line) = (self.tile.job, &self.lines[0]);
        let cost = self.tile.outputs().map(|(y, bound)| {
            let starts = self.write_steps(y).chain([y.origin(&job.axes) - bound.base, line.width as i64]);
            let bytes = line.width * y.size();
            let whole = self.adjacent(y, bound) && !line.ragged();
            let unit = if whole { alignment(y.size(), starts).max(y.size()) } else { y.size() };
            let scattered = line.line.results * y.size() < SECTOR && self.lines.get(1).is_some_and(|it| it.width > 1);
            match unit {
                ..WORD => bytes.div_ceil(WORD) * PER_MASKED_STORE,
                _ if unit < bytes || scattered => bytes / unit * (PER_STORE + PER_PARTIAL_STORE),
                _ => PER_STORE,
            }
        });
        cost.sum()
    }
}
