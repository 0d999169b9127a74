//! One way to cut a tile into blocks, and the accesses that follow from it.

use std::ops::{Range, RangeInclusive};

use super::Tile;
use super::line::Blocking;
use crate::kernel::Relay;
use crate::plan::bind::Bound;
use crate::plan::job::Operand;
use crate::plan::launch::alignment;

/// What a workgroup reads of each row that it relays: at least a sector, and no more than leaves room for many rows.
const RELAYED_ROW_BYTES: RangeInclusive<u64> = 32..=512;

#[derive(Clone)]
pub(super) struct Shape<'a> {
    pub tile: Tile<'a>,
    pub lines: Vec<&'a Blocking>,
    /// If the results are staged, the line of which a band has one block.
    pub band: Option<usize>,
    pub relay: Option<Relay>,
}

impl<'a> Shape<'a> {
    /// The ways to relay the outermost windows, with the blocks of the lines before them as they are.
    pub fn relayed(&self, blockings: &'a [Vec<Blocking>]) -> Vec<Self> {
        let Tile { job, target, .. } = self.tile;
        let suits = self.lines.iter().skip(2).all(|line| line.width == 1) && !self.tile.numbered();
        let outermost = self.lines.iter().rposition(|it| it.line.sliding.kernel > 1);
        let Some(index) = outermost
            .filter(|&it| suits && it > 0 && self.lines[it].width == 1 && self.lines[it].line.spread.is_none())
        else {
            return Vec::new();
        };
        let room =
            target.tuning.relay_bytes.min(target.workgroup_bytes.into()) / job.operator.state_bytes() / self.volume();
        let run_bytes = self.lines[0].width * job.x().size();
        let columns = (0..=self.workgroup().ilog2())
            .map(|bits| 1 << bits)
            .filter(|it| RELAYED_ROW_BYTES.contains(&(it * run_bytes)));
        let lasts = blockings[index].iter().filter(|last| last.width * self.lines[0].width <= self.tile.room());
        let relay = |last: &'a Blocking, columns: u64| {
            let step = last.width * last.line.sliding.stride;
            let most = (room / columns).checked_sub(last.offsets.end)? / step + 1;
            let blocks = last.blocks().div_ceil(last.blocks().div_ceil(most));
            let lines = [&self.lines[..index], &self.lines[index + 1..], &[last]].concat();
            Some(Self {
                lines,
                relay: Some(Relay { columns, blocks, rows: (blocks - 1) * step + last.offsets.end }),
                ..*self
            })
        };
        lasts.flat_map(|last| columns.clone().filter_map(move |columns| relay(last, columns))).collect()
    }

    /// The same blocks with staged results, if the outputs are dense and a workgroup can hold a band.
    pub fn staged(&self) -> Option<Self> {
        let Tile { job, target, .. } = self.tile;
        let lines = || self.lines.iter().map(|it| it.line).filter(|line| line.results > 1);
        let dense = |y| lines().try_fold(1, |pitch, it| (it.pitch(y) == pitch).then_some(pitch * it.results as i64));
        let band = self.lines.iter().rposition(|line| line.width > 1).unwrap_or(0);
        let fits = job.outputs().all(|y| dense(y).is_some())
            && self.blocks(band) <= self.workgroup()
            && self.workgroup() * self.volume() * job.operator.state_bytes() <= target.workgroup_bytes.into()
            && self.volume() * job.operator.state_bytes() <= target.tuning.staged_bytes;
        fits.then(|| Self { band: Some(band), ..self.clone() })
    }

    pub fn workgroup(&self) -> u64 {
        let tuning = &self.tile.target.tuning;
        if self.relay.is_some() { tuning.relay_workgroup } else { tuning.stencil_workgroup }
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
        self.workgroup() - self.band.map_or(0, |band| self.workgroup() % self.blocks(band))
    }

    pub fn workgroups(&self) -> u64 {
        let last = self.lines.len() - 1;
        match self.relay {
            Some(relay) => self.blocks(last).div_ceil(relay.columns) * self.lines[last].blocks().div_ceil(relay.blocks),
            None => self.blocks(last + 1).div_ceil(self.seats()),
        }
    }

    /// How many numbers the taps of a block take on the lines whose positions are less than `stride` apart.
    pub fn numbers_below(&self, stride: u64) -> u64 {
        let finer = |it: &&&Blocking| (1..stride).contains(&self.tile.job.axes[it.line.axis].position_stride);
        self.lines.iter().filter(finer).fold(1, |count, line| line.numbers.saturating_mul(count))
    }

    /// Whether runs along line 0 can be accessed in whole units.
    pub fn adjacent(&self, operand: &Operand, bound: &Bound) -> bool {
        bound.whole_quads && self.lines[0].line.pitch(operand) == 1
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
