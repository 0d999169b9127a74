//! Adapts a microtile to a kernel that also stores an element for each tap. Loads can be shifted into place, but a store
//! is fast only if it fills an aligned vec4.

use super::axes::Axes;
use super::microtile::{Microtile, WIDEST, most_held};
use super::team::small_workgroup;
use crate::kernel::{Loading, Role, VEC4, WORD, alignment};
use crate::plan::device::Target;
use crate::plan::ir::{Job, Operand, len};

/// The most bytes that an invocation stores directly. With 104, a softmax takes over twice as long on an H200.
const DIRECT_BYTES: u64 = 48;

/// The bytes to which the rows of `operand` along the axis `row` are all aligned.
pub fn row_alignment(job: &Job, operand: &Operand, row: Option<usize>) -> u64 {
    let others = (0..job.axes.len()).filter(|&axis| Some(axis) != row && len(job.axes[axis].range(operand.side)) > 1);
    alignment(operand.size(), others.map(|axis| operand.strides[axis]).chain([operand.origin(&job.axes)]))
}

impl Microtile {
    /// For one that runs along rows. It may skew `axes`.
    pub fn storing_rows(self, job: &Job, axes: &mut Axes, target: &Target) -> Self {
        let (z, row) = (job.operand(Role::Applied(0)), axes.taps[0]);
        if let Some(dense) = whole_rows(job, axes, target) {
            return dense;
        }
        let is_unaligned = row_alignment(job, z, row.axis) < (self.run * z.size()).min(VEC4);
        // Each row then has a whole microtile, wherever it starts.
        let is_long = self.run.is_power_of_two() && row.len >= 2 * self.run;
        axes.skewed = row.stride(z) == 1 && is_unaligned && is_long && axes.taps.len() == 1 && self.items == 1;
        self
    }
}

/// Short rows that lie back to back are taken so many at once that they fill whole units.
fn whole_rows(job: &Job, axes: &Axes, target: &Target) -> Option<Microtile> {
    let ([row], outer) = (&axes.taps[..], axes.results[0]) else { return None };
    let (x, z) = (job.x(), job.operand(Role::Applied(0)));
    let aligned = alignment(z.size(), [row.len as i64]);
    if row.stride(x) != 1 || outer.stride(x) != row.len as i64 || x.strides != z.strides || aligned == VEC4 {
        return None;
    }
    let filling = |unit: u64| {
        Some(unit.div_ceil(aligned)).filter(|&items| items * row.len <= most_held(job, target) && items <= WIDEST)
    };
    let bytes = |items: u64| items * row.len * z.size();
    let dense = |items: u64| Microtile::new(Loading::Dense, items, row.len);
    if let Some(items) = filling(VEC4).filter(|&items| bytes(items) <= DIRECT_BYTES) {
        return Some(dense(items));
    }
    // An output that is also read must be read in the runs in which it is written.
    let is_plain = job.operands.iter().all(|it| it.role != Role::Applied(1) && job.overwriter_of(it).is_none());
    let can_stage = is_plain && axes.results.len() == 1 && matches!(z.size(), 2 | WORD);
    let fits = |items: &u64| can_stage && bytes(*items) * small_workgroup(target) <= u64::from(target.workgroup_bytes);
    let staged = filling(WORD).filter(fits).map(|items| Microtile { staged: true, ..dense(items) });
    staged.or_else(|| filling(VEC4).map(dense))
}
