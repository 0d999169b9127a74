//! One way to cut a tile into blocks, and the accesses that follow from it.

use std::ops::Range;

use super::Tile;
use super::line::Blocking;
use crate::kernel::{WORD, alignment};
use crate::plan::ir::Operand;
use crate::plan::tile::Bound;

/// Invocations per workgroup. Their many registers leave room for more small workgroups than large ones.
pub(super) const WORKGROUP: u64 = 128;

#[derive(Clone)]
pub(super) struct Shape<'a> {
    pub tile: Tile<'a>,
    pub lines: Vec<&'a Blocking>,
    /// If the results are staged, the line of which a band has one block.
    pub band: Option<usize>,
}

impl Shape<'_> {
    /// The same blocks with staged results, if the outputs are dense and a workgroup can hold a band.
    pub fn staged(&self) -> Option<Self> {
        let Tile { job, target, .. } = self.tile;
        let lines = || self.lines.iter().map(|it| it.line).filter(|line| line.results > 1);
        let dense = |y| lines().try_fold(1, |pitch, it| (it.pitch(y) == pitch).then_some(pitch * it.results as i64));
        let band = self.lines.iter().rposition(|line| line.width > 1).unwrap_or(0);
        let fits = job.outputs().all(|y| dense(y).is_some())
            && self.blocks(band) <= WORKGROUP
            && (WORKGROUP + 1) * (self.volume() + WORD) * self.tile.result_bytes() <= u64::from(target.workgroup_bytes);
        fits.then(|| Self { band: Some(band), ..self.clone() })
    }

    /// The results of a block.
    pub fn volume(&self) -> u64 {
        self.lines.iter().map(|line| line.width).product()
    }

    /// The blocks in the first `lines` lines.
    pub fn blocks(&self, lines: usize) -> u64 {
        self.lines[..lines].iter().map(|line| line.blocks()).product()
    }

    /// The blocks of a workgroup.
    pub fn seats(&self) -> u64 {
        WORKGROUP - self.band.map_or(0, |band| WORKGROUP % self.blocks(band))
    }

    pub fn workgroups(&self) -> u64 {
        self.blocks(self.lines.len()).div_ceil(self.seats())
    }

    /// How many numbers the taps of a block take on the lines whose positions are less than `stride` apart.
    pub fn numbers_below(&self, stride: u64) -> u64 {
        let finer = |it: &&&Blocking| (1..stride).contains(&self.tile.job.axes[it.line.axis].position_stride);
        self.lines.iter().filter(finer).fold(1, |count, line| line.numbers.saturating_mul(count))
    }

    /// Whether runs along line 0 can be accessed in whole units.
    pub fn adjacent(&self, operand: &Operand, bound: &Bound) -> bool {
        bound.whole_vec4s && self.lines[0].line.pitch(operand) == 1
    }

    /// The distances between the runs that are read.
    pub fn read_steps(&self) -> impl Iterator<Item = i64> {
        let x = self.tile.job.x();
        let rows = self.lines[1..].iter().filter(|line| line.offsets.end > 1).map(|line| line.line.pitch(x));
        self.lines.iter().map(|line| line.tap_step(x)).chain(rows)
    }

    /// From the tile's first tap to offset 0 of its first block.
    pub fn overhang(&self) -> i64 {
        let reaches =
            self.lines.iter().map(|it| it.line.pitch(self.tile.job.x()).wrapping_mul(it.line.sliding.origin as i64));
        reaches.fold(0, i64::wrapping_add)
    }

    /// The offsets along line 0 that are read: those of the taps, and before them as many as align the run.
    pub fn run(&self) -> Range<i64> {
        let (job, bound) = (self.tile.job, &self.tile.bounds[0]);
        let (x, start, end) = (job.x(), self.lines[0].offsets.start as i64, self.lines[0].offsets.end as i64);
        let packed = self.adjacent(x, bound) && end - start > 1;
        let grain = if packed { alignment(x.size(), self.read_steps()) / x.size() } else { 1 };
        start - (x.origin(&job.axes) - bound.base + start).wrapping_add(self.overhang()).rem_euclid(grain as i64)..end
    }

    /// The distances between the runs that are written.
    pub fn write_steps(&self, y: &Operand) -> impl Iterator<Item = i64> {
        let rows = self.lines[1..].iter().filter(|line| line.line.results > 1).map(|line| line.line.pitch(y));
        rows.chain([self.lines[0].result_step(y)])
    }
}
