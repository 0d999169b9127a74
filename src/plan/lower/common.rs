//! The parts that the jobs of several tasks have.

use crate::kernel::{Kind, Operator, Role};
use crate::plan::device::Target;
use crate::plan::ir::{Axis, AxisKind, Job, Operand, Side};
use crate::plan::request::{Placed, Request};

/// The first input, and every output.
pub fn operands(request: &Request) -> Vec<Operand> {
    let outputs = request.outputs.iter().enumerate().map(|(number, placed)| output(number, placed));
    [Operand::new(Role::Input(0), &request.inputs[0], Side::Taps)].into_iter().chain(outputs).collect()
}

pub fn output(number: usize, placed: &Placed) -> Operand {
    Operand::new(Role::Output(number), placed, Side::Results).as_output(number)
}

/// The job that stores zeros in all of a tensor.
pub fn zeros(placed: &Placed) -> Job {
    Job::zeros(&output(0, placed), placed.view.layout.shape.iter().map(|&len| Axis::kept(0..len)).collect())
}

/// The operator from the first input to the outputs, with room for `positions` positions or as high a count.
pub fn operator(kind: Kind, positions: u64, request: &Request, target: &Target) -> Operator {
    let outputs = request.outputs.iter().map(|output| output.view.dtype).collect();
    let long = positions >= u64::from(u32::MAX) || target.force_wide;
    Operator { long, ..Operator::new(kind, request.inputs[0].view.dtype, outputs) }
}

/// Numbers the taps in row-major order over `lens`, one for each axis, if the operator reports positions.
pub fn number_positions(job: &mut Job, lens: &[u64]) {
    if job.operator.describe().reports_positions {
        let mut stride = 1u64;
        for (axis, &len) in job.axes.iter_mut().zip(lens).rev().filter(|(_, len)| **len > 1) {
            axis.position_stride = stride;
            stride = stride.saturating_mul(len);
        }
    }
}

/// A large reduction folds the taps of a broadcast axis once. The operator then combines each state with itself.
pub fn without_repeated_taps(mut job: Job, target: &Target) -> Job {
    if job.visits() < target.tuning.specialize_from.max(1) {
        return job;
    }
    let mut repeats = 1;
    for axis in 0..job.axes.len() {
        if job.axes[axis].kind == AxisKind::Reduced && job.is_broadcast_along(axis) {
            repeats *= std::mem::replace(&mut job.axes[axis].taps.end, 1);
        }
    }
    job.constants.repeats = repeats;
    job.operator.repeated = repeats > 1;
    job
}
