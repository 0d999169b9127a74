//! A job of an index operation, with its axes by what they do.

use std::ops::Deref;

use super::axis::Side;
use super::job::Job;
use super::operand::Operand;
use super::pattern::{IndexAxis, Indexed, Pattern};
use super::window::len;
use crate::kernel::{Operator, Pass, Role, WORD};

/// A line this short stays in a core's own cache. On an H100, a sum by index into lines of 256 bytes takes a fifth of the
/// time that accesses out of order would.
const NEARBY_BYTES: u64 = 16 << 10;

#[derive(Clone, Copy)]
pub struct IndexJob<'a> {
    pub job: &'a Job,
    pub indexed: &'a Indexed,
}

impl Deref for IndexJob<'_> {
    type Target = Job;

    fn deref(&self) -> &Job {
        self.job
    }
}

impl Job {
    pub fn by_index(&self) -> Option<IndexJob<'_>> {
        let Pattern::Indexed(indexed) = &self.pattern else { return None };
        Some(IndexJob { job: self, indexed })
    }

    /// This job of an index operation, with a `change` to its description.
    pub fn changed(mut self, change: impl FnOnce(&mut Indexed)) -> Self {
        if let Pattern::Indexed(indexed) = &mut self.pattern {
            change(indexed);
        }
        self
    }

    pub fn in_pass(self, pass: Pass) -> Self {
        self.changed(|indexed| indexed.pass = Some(pass))
    }
}

impl<'a> IndexJob<'a> {
    pub fn kind_of(&self, axis: usize) -> IndexAxis {
        self.indexed.axes[axis].0
    }

    /// The length of an axis before any cut.
    pub fn whole(&self, axis: usize) -> u64 {
        self.indexed.axes[axis].1
    }

    /// Its length in this tile.
    pub fn extent(&self, axis: usize) -> u64 {
        len(self.axes[axis].range(Side::Taps))
    }

    /// From the outermost in. There is always a list axis and an indexed one.
    pub fn axes_of(&self, kind: IndexAxis) -> Vec<usize> {
        (0..self.axes.len()).filter(|&axis| self.kind_of(axis) == kind).collect()
    }

    /// The coordinates that the tile has on all axes of a kind.
    pub fn count(&self, kind: IndexAxis) -> u64 {
        self.axes_of(kind).into_iter().map(|axis| self.extent(axis)).product()
    }

    /// The tile with only the first coordinate on the axes of a kind.
    pub fn first_of(&self, kind: IndexAxis) -> Job {
        self.collapsed(self.axes_of(kind))
    }

    /// The strides of `operand` along the `wanted` axes, and 0 along the others.
    pub fn strides_on(&self, operand: &Operand, wanted: impl Fn(IndexAxis) -> bool) -> Vec<i64> {
        let stride = |axis: usize| if wanted(self.kind_of(axis)) { operand.strides[axis] } else { 0 };
        (0..self.axes.len()).map(stride).collect()
    }

    /// Strides that number the axes of a kind in row-major order, in steps of `step`, and are 0 on the others.
    pub fn numbering(&self, kind: IndexAxis, mut step: u64, len: impl Fn(usize) -> u64) -> Vec<i64> {
        let mut strides = vec![0; self.axes.len()];
        for axis in self.axes_of(kind).into_iter().rev() {
            strides[axis] = step as i64;
            step *= len(axis);
        }
        strides
    }

    /// What an index addresses: the table, or what stands in for it.
    pub fn addressed(&self) -> Option<&'a Operand> {
        self.job.operands.iter().find(|operand| operand.side == Side::Taps)
    }

    /// Whether every valid index names an element of this tile.
    pub fn has_whole_lines(&self) -> bool {
        self.count(IndexAxis::Indexed) == self.indexed.indexing.len
    }

    /// Whether the pass rewrites all of its tile of the table, and stores an unpool's zeros on its way.
    pub fn clears(&self) -> bool {
        let whole_list = self.axes_of(IndexAxis::List).into_iter().all(|axis| self.extent(axis) == self.whole(axis));
        self.indexed.unpools && whole_list && matches!(self.indexed.pass, Some(Pass::Shared | Pass::Apply))
    }

    /// The rows or single elements of the tile that are each addressed by themselves, and far from the one before.
    pub fn random_accesses(&self) -> u64 {
        let Some(addressed) = self.addressed() else { return 0 };
        let reach = |axis: usize| self.extent(axis).saturating_mul(addressed.strides[axis].unsigned_abs());
        if self.axes_of(IndexAxis::Indexed).into_iter().all(|axis| reach(axis) <= NEARBY_BYTES / addressed.size()) {
            return 0;
        }
        let row = self.axes_of(IndexAxis::Slice).into_iter().find(|&axis| addressed.strides[axis].abs() == 1);
        self.results() / row.map_or(1, |axis| self.extent(axis))
    }

    /// The job that visits each index once, in a pass that only checks.
    pub fn only_indices(&self, pass: Pass) -> Job {
        let index = self.operand(Role::Index);
        let listed = self.collapsed((0..self.axes.len()).filter(|&axis| index.strides[axis] == 0));
        // Its kernels serve every type of table.
        Job { operator: Operator::moving(WORD), operands: vec![index.clone()], ..listed }.in_pass(pass)
    }
}
