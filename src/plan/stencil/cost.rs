//! Estimates the instructions that a shape of block takes, so that the cheapest can be chosen.

use super::Tile;
use super::line::Blocking;
use super::shape::Shape;
use crate::kernel::{QUAD, Relay, WORD};
use crate::plan::launch::alignment;

/// The numbers that a block's taps can have, which is what `rank.wgsl` has room for.
const TAP_NUMBERS: u64 = 1 << 15;

/// To find a block's coordinate on one line.
const PER_LINE: u64 = 14;

/// To find a window that does not slide.
const PER_SPREAD: u64 = 60;

/// An access with its address and bounds check.
const PER_ACCESS: u64 = 6;

/// To decode one tap, for each word of its state.
const PER_LIFT: u64 = 4;

/// To pass one word through workgroup memory.
const PER_STAGED_WORD: u64 = 9;

/// To store or load one relayed word.
const PER_RELAYED_WORD: u64 = 3;

/// A store that fills part of a sector occupies the memory system as if it filled all of it.
const PER_PARTIAL_STORE: u64 = 64;

/// Two atomics, where a word is shared with a neighbour.
const PER_MASKED_STORE: u64 = 256;

/// The bytes that the cache serves at once, and that memory moves at once.
const CACHE_LINE: u64 = 128;
const SECTOR: u64 = 32;

/// Workgroup memory is spread over this many banks.
const BANKS: u64 = 32;

impl Shape<'_> {
    /// The instructions for the whole tile, unless a block is too much for an invocation.
    pub fn cost(&self) -> Option<u64> {
        let (tuning, words) = (&self.tile.target.tuning, self.tile.job.operator.state_bytes() / WORD);
        let (last, others) = self.lines.split_last()?;
        let unrolled = if self.relay.is_some() { others } else { &self.lines };
        let (loads, reading) = self.reading();
        let loads = unrolled[1..].iter().fold(loads, |loads, line| loads.saturating_mul(line.taps));
        if loads > tuning.stencil_loads || (self.tile.numbered() && self.numbers_below(u64::MAX) > TAP_NUMBERS) {
            return None;
        }
        let (mut folding, mut volume) = (reading + self.lines[0].taps * (PER_LIFT + words - 1), 1);
        for (index, line) in unrolled.iter().enumerate() {
            folding = folding * if index > 0 { line.taps } else { 1 } + volume * self.combining(line);
            volume *= line.width;
        }
        let finding: u64 =
            self.lines.iter().map(|it| if it.line.spread.is_some() { PER_SPREAD } else { PER_LINE }).sum();
        let lanes = self.lines[0].width;
        let finishing = lanes * PER_LIFT * words
            + match self.band {
                // An even number of lanes sends neighbours to the same bank.
                Some(_) => lanes * words * (tuning.staged_word + 2 * ((1 << (lanes | BANKS).trailing_zeros()) - 1)),
                None => self.writing(),
            };
        let workgroup = match self.relay {
            Some(Relay { columns, blocks, rows }) => {
                let row = folding + volume * words * PER_RELAYED_WORD;
                let run = finding
                    + lanes * (last.taps * words * PER_RELAYED_WORD + self.combining(last))
                    + last.width * finishing;
                let runs = (columns * blocks * volume / lanes).next_multiple_of(self.workgroup());
                (self.workgroup() * finding + columns * rows * row + runs * run) * tuning.relay_percent / 100
            }
            None => self.workgroup() * (finding + folding + volume / lanes * finishing),
        };
        Some(workgroup * self.workgroups())
    }

    /// The cost of a line's steps for one lane.
    fn combining(&self, line: &Blocking) -> u64 {
        (line.steps.len() as u64 - line.taps) * (self.tile.partial_bytes() / WORD).pow(2)
    }

    /// The loads for one run along line 0, and their cost.
    fn reading(&self) -> (u64, u64) {
        let (x, line, tuning) = (self.tile.job.x(), &self.lines[0], &self.tile.target.tuning);
        let (lanes, alignment) = (self.run().end - self.run().start, alignment(x.size(), self.read_steps()));
        let bytes = lanes as u64 * x.size();
        let (loads, shifts) = match self.adjacent(x, &self.tile.bounds[0]) && lanes > 1 {
            true if bytes <= alignment => (1, 0),
            true => ((bytes + 2 * QUAD - alignment - 1) / QUAD, bytes / WORD * u64::from((QUAD / alignment).ilog2())),
            false => (lanes as u64, 0),
        };
        // Neighbours that are far apart are served one after another.
        let step = self.lines.iter().map(|line| line.tap_step(x)).find(|&step| step != 0).unwrap_or(0);
        let spacing = step
            .unsigned_abs()
            .saturating_mul(x.size())
            .clamp(self.relay.map_or(0, |it| CACHE_LINE / it.columns), CACHE_LINE);
        (loads, loads.min(line.taps) * (tuning.access + spacing / 2) + shifts)
    }

    /// The cost of storing one run along line 0 straight from registers.
    fn writing(&self) -> u64 {
        let (Tile { job, target, .. }, line) = (self.tile, &self.lines[0]);
        let tuning = &target.tuning;
        let cost = self.tile.outputs().map(|(y, bound)| {
            let starts = self.write_steps(y).chain([y.origin(&job.axes) - bound.base, line.width as i64]);
            let bytes = line.width * y.size();
            let whole = self.adjacent(y, bound) && !line.ragged();
            let unit = if whole { alignment(y.size(), starts).max(y.size()) } else { y.size() };
            let scattered = line.line.results * y.size() < SECTOR && self.lines.get(1).is_some_and(|it| it.width > 1);
            match unit {
                ..WORD => bytes.div_ceil(WORD) * PER_MASKED_STORE,
                _ if unit < bytes || scattered => bytes / unit * (PER_ACCESS + tuning.partial_store),
                _ => PER_ACCESS,
            }
        });
        cost.sum()
    }
}
