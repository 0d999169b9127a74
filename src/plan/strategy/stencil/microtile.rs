//! One way to cut a tile into microtiles, and the accesses that follow from it.

use std::ops::Range;

use super::axis::AxisFold;
use super::partial::Partials;
use crate::kernel::{WORD, alignment};
use crate::plan::ir::Operand;
use crate::plan::tile::{Bound, Tile};

/// The invocations of a workgroup. They take many registers, so more of them fit a GPU in small workgroups.
pub(super) const WORKGROUP: u64 = 128;

#[derive(Clone)]
pub(super) struct Microtile<'a> {
    pub tile: &'a Tile<'a>,
    pub partials: Partials,
    /// The axes, from the innermost in the input outwards.
    pub axes: Vec<&'a AxisFold>,
    /// If results are staged, a strip has one microtile along this axis and all of them along those inside it.
    pub strip_axis: Option<usize>,
}

impl Microtile<'_> {
    /// The same microtile with its results staged in workgroup memory, if a workgroup can hold a strip.
    ///
    /// A strip is a set of microtiles whose results are adjacent in the outputs, so a workgroup can store it in whole
    /// words however odd its rows are. On an H100, pools with such rows take up to 2.6 times as long without this.
    pub fn staged(&self) -> Option<Self> {
        let strip_axis = self.axes.iter().rposition(|axis| axis.width > 1).unwrap_or(0);
        let staged_bytes = (WORKGROUP + 1) * (self.volume() + WORD) * self.staged_result_bytes();
        let long_axes = self.axes.iter().filter(|axis| axis.results > 1).map(|axis| (axis.index, axis.results));
        let fits = self.tile.job.outputs().all(|y| y.is_dense(long_axes.clone()))
            && self.count_inside(strip_axis) <= WORKGROUP
            && staged_bytes <= u64::from(self.tile.target.workgroup_bytes);
        fits.then(|| Self { strip_axis: Some(strip_axis), ..self.clone() })
    }

    pub fn staged_result_bytes(&self) -> u64 {
        self.tile.job.outputs().map(|y| y.size().max(WORD)).sum()
    }

    /// The results of one microtile along the axes inside `axis`.
    pub fn results_inside(&self, axis: usize) -> u64 {
        self.axes[..axis].iter().map(|axis| axis.width).product()
    }

    pub fn volume(&self) -> u64 {
        self.results_inside(self.axes.len())
    }

    /// Counts the microtiles along the axes inside `axis`.
    pub fn count_inside(&self, axis: usize) -> u64 {
        self.axes[..axis].iter().map(|axis| axis.microtiles()).product()
    }

    /// Counts those of the whole tile.
    pub fn count(&self) -> u64 {
        self.count_inside(self.axes.len())
    }

    /// Counts those of a workgroup, which takes only whole strips.
    pub fn per_workgroup(&self) -> u64 {
        WORKGROUP - self.strip_axis.map_or(0, |axis| WORKGROUP % self.count_inside(axis))
    }

    pub fn workgroups(&self) -> u64 {
        self.count().div_ceil(self.per_workgroup())
    }

    pub fn position_stride(&self, axis: &AxisFold) -> u64 {
        self.tile.job.axes[axis.index].position_stride
    }

    /// How many numbers the taps take on the axes whose positions are less than `stride` apart.
    pub fn numbers_below(&self, stride: u64) -> u64 {
        let finer = self.axes.iter().filter(|axis| (1..stride).contains(&self.position_stride(axis)));
        finer.map(|axis| axis.numbers).fold(1, u64::saturating_mul)
    }

    pub fn outputs(&self) -> impl Iterator<Item = (&Operand, &Bound)> {
        self.tile.job.operands.iter().zip(self.tile.bounds).skip(1)
    }

    /// Whether runs along axis 0 can be accessed in whole units.
    pub fn adjacent(&self, operand: &Operand, bound: &Bound) -> bool {
        bound.whole_vec4s && self.axes[0].stride(operand) == 1
    }

    /// The distances between the runs that are read.
    pub fn read_steps(&self) -> impl Iterator<Item = i64> {
        let x = self.tile.job.x();
        let rows = self.axes[1..].iter().filter(|axis| axis.offsets.end > 1).map(|axis| axis.stride(x));
        self.axes.iter().map(|axis| axis.tap_step(x)).chain(rows)
    }

    /// The distances between the runs that are written.
    pub fn write_steps(&self, y: &Operand) -> impl Iterator<Item = i64> {
        let rows = self.axes[1..].iter().filter(|axis| axis.results > 1).map(|axis| axis.stride(y));
        rows.chain([self.axes[0].result_step(y)])
    }

    /// The distance in the input from the tile's first tap to offset 0 of its first microtile, which may be padding.
    pub fn overhang(&self) -> i64 {
        let along = |axis: &&AxisFold| axis.stride(self.tile.job.x()).wrapping_mul(axis.sliding.origin as i64);
        self.axes.iter().map(along).fold(0, i64::wrapping_add)
    }

    /// The offsets along axis 0 that are read: those of the taps, and before them as many as align the run.
    pub fn run(&self) -> Range<i64> {
        let (job, bound) = (self.tile.job, &self.tile.bounds[0]);
        let (x, start, end) = (job.x(), self.axes[0].offsets.start as i64, self.axes[0].offsets.end as i64);
        let packed = self.adjacent(x, bound) && end - start > 1;
        let grain = if packed { alignment(x.size(), self.read_steps()) / x.size() } else { 1 };
        let first_tap = (x.origin(&job.axes) - bound.base + start).wrapping_add(self.overhang());
        start - first_tap.rem_euclid(grain as i64)..end
    }
}
