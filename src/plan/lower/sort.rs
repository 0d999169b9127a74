//! The job of a sort or a top-k.

use super::common::output;
use crate::kernel::{Operator, Role};
use crate::op::Sort;
use crate::plan::ir::{Axis, Job, Operand, Pattern, Side, Sorting};
use crate::plan::request::Request;

pub fn job(Sort { dim, descending }: Sort, request: &Request) -> Job {
    let (input, outputs) = (&request.inputs[0], &request.outputs);
    let (shape, dtype) = (&input.view.layout.shape, input.view.dtype);
    let mut operands = vec![Operand::new(Role::Input(0), input, Side::Taps)];
    // Positions are the second output, also where there is no first.
    operands.extend((2 - outputs.len()..).zip(outputs).map(|(number, placed)| output(number, placed)));
    let along = Vec::from_iter(operands.iter().map(|operand| operand.strides[dim]));

    let lines = (0..shape.len()).map(|other| Axis::kept(0..if other == dim { 1 } else { shape[other] }));
    let mut job = Job::new(Operator::moving(dtype.size()), lines.collect(), operands).simplified();
    if job.axes.is_empty() {
        job.push_axis(Axis::kept(0..1), 0);
    }
    job.axes.push(Axis { results: 0..outputs[0].view.layout.shape[dim], ..Axis::reduced(0..shape[dim]) });
    job.operands.iter_mut().zip(along).for_each(|(operand, stride)| operand.strides.push(stride));
    Job { pattern: Pattern::Sort(Sorting { dtype, descending, block: None }), ..job }
}
