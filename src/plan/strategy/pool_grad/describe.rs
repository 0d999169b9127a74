//! What the kernels of gradients and of the check of indices have in common.

use std::cmp::Reverse;

use crate::kernel::{Param, Params, SavedIndices, Windows};
use crate::plan::ir::{self, Job, Operand, len};

/// Invocations per workgroup. Their many registers leave room for more small workgroups than large ones.
pub const WORKGROUP: u64 = 128;

/// The job's axes in the memory order of `operand`, the fastest first.
pub fn line_order(job: &Job, operand: &Operand) -> Vec<usize> {
    let mut order: Vec<usize> = (0..job.axes.len()).collect();
    order.sort_by_key(|&axis| (len(&job.axes[axis].results) == 1, operand.strides[axis].unsigned_abs()));
    order
}

/// The constants of `placement.wgsl`, and its parameters.
pub fn describe_windows(job: &Job, indices: Option<SavedIndices>, order: &[usize], params: &mut Params) -> Windows {
    let placements = Vec::from_iter(order.iter().map(|&axis| job.axes[axis].windows()));
    let mut plane = Vec::from_iter(placements.iter().enumerate().filter_map(|(line, it)| Some((line, it.as_ref()?))));
    plane.sort_by_key(|&(line, _)| Reverse(order[line]));
    let mut positions = 1u64;
    for &(line, placement) in &plane {
        let radix = placement.radix(indices.is_some_and(|indices| indices.in_window));
        placement.describe(line, radix, &job.operator, params);
        params.set(format!("line{line}_unit"), job.operator.count(positions));
        positions = positions.saturating_mul(radix);
    }
    params.set("positions", job.operator.count(positions));
    for (line, &axis) in order.iter().enumerate() {
        for operand in &job.operands {
            params.set(format!("{}_line{line}", operand.role), Param::wrapping(operand.strides[axis]));
        }
    }
    let plane = plane.into_iter().map(|(line, _)| line).collect();
    let lines = placements.iter().map(|placement| placement.as_ref().map(ir::Windows::key)).collect();
    Windows { lines, plane, indices }
}
