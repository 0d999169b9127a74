//! Turns each task into jobs: an operator, axes and operands.

pub(super) mod pool;
pub(super) mod pool_backward;
pub(super) mod reduce;

use super::job::{Axis, Job, Operand};
use super::{Request, Target};
use crate::kernel::{Kind, Operator};

pub(super) fn copy(request: &Request) -> Job {
    let (input, output) = (&request.inputs[0].view, &request.outputs[0].view);
    let axes = input.layout.shape.iter().map(|&len| Axis::kept(len)).collect();
    Job::new(Operator::cast(input.dtype, output.dtype), axes, operands(request)).simplified()
}

/// The first input as `x`, and the outputs as `y` and `z`.
fn operands(request: &Request) -> Vec<Operand> {
    let outputs = ["y", "z"].into_iter().zip(&request.outputs).map(|(name, output)| Operand::output(name, output));
    [Operand::input("x", &request.inputs[0])].into_iter().chain(outputs).collect()
}

/// The operator from the first input to the outputs, with room for `positions` positions or as high a count.
fn operator(kind: Kind, positions: u64, request: &Request, target: &Target) -> Operator {
    let outputs = request.outputs.iter().map(|output| output.view.dtype).collect();
    Operator {
        kind,
        input: request.inputs[0].view.dtype,
        outputs,
        long: positions >= u64::from(u32::MAX) || target.force_wide,
    }
}

/// Numbers the taps in row-major order over `lens`, one for each axis, if the operator reports positions.
fn number_positions(job: &mut Job, lens: &[u64]) {
    if matches!(job.operator.kind, Kind::ArgExtreme { .. }) {
        let mut stride = 1u64;
        for (axis, &len) in job.axes.iter_mut().zip(lens).rev().filter(|(_, len)| **len > 1) {
            axis.position_stride = stride;
            stride = stride.saturating_mul(len);
        }
    }
}
