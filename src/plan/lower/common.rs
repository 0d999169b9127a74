//! The parts that the jobs of several tasks have.

use std::cmp::Reverse;
use std::sync::Arc;

use crate::kernel::{Kind, Operator, Role};
use crate::op::Formula;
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

/// Those of `inputs` that `formula` reads. The one with the most bytes comes first.
pub fn inputs_of(formula: &Formula, inputs: &[Placed]) -> Vec<Operand> {
    let mut used = Vec::from_iter(formula.inputs().filter_map(|(number, _)| Some((number, inputs.get(number)?))));
    used.sort_by_key(|&(number, Placed { view, .. })| {
        let elements: u64 = view.layout.dims().filter(|&(_, stride)| stride != 0).map(|(len, _)| len).product();
        (Reverse(elements * view.dtype.size()), number)
    });
    used.into_iter().map(|(number, placed)| Operand::new(Role::Input(number), placed, Side::Taps)).collect()
}

/// The job that stores each result of `formula` in one of `outputs`.
pub fn map(formula: Arc<Formula>, inputs: &[Placed], outputs: &[&Placed]) -> Job {
    let axes = outputs[0].view.layout.shape.iter().map(|&len| Axis::kept(0..len)).collect();
    let mut operands = inputs_of(&formula, inputs);
    operands.extend(outputs.iter().enumerate().map(|(number, placed)| output(number, placed)));
    Job::map(formula, axes, operands)
}

/// A reduced axis for each dimension of `shape` that is `reduced`, and a kept one for each other.
pub fn reducing_axes(shape: &[u64], reduced: impl Fn(usize) -> bool) -> Vec<Axis> {
    shape
        .iter()
        .enumerate()
        .map(|(dim, &len)| if reduced(dim) { Axis::reduced(0..len) } else { Axis::kept(0..len) })
        .collect()
}

/// The job that stores zeros in all of a tensor.
pub fn zeros(placed: &Placed) -> Job {
    Job::zeros(&output(0, placed), placed.view.layout.shape.iter().map(|&len| Axis::kept(0..len)).collect())
}

/// The operator from the first input to the outputs, with room for `positions` positions or as high a count.
pub fn operator(kind: Kind, positions: u64, request: &Request, target: &Target) -> Operator {
    let outputs = request.outputs.iter().map(|output| output.view.dtype).collect();
    let long = target.counts_in_pairs(positions);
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
