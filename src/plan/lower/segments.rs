//! The jobs of a reduction over segments.

use super::common::{operands, operator, zeros};
use super::index::{Indices, kind};
use crate::kernel::{Operator, Role, WORD};
use crate::op::{Combine, Update, order_indexing};
use crate::plan::device::Target;
use crate::plan::ir::{Axis, Job, OffsetCheck, Operand, Pattern, Segmenting, Side, Status};
use crate::plan::request::{Placed, Request};
use crate::plan::status::{FIRST_ENTRY, ONE_ROUND_POSITIONS, SegmentsCheck};

/// What makes the offsets and the order valid.
pub fn check(dim: usize, request: &Request) -> SegmentsCheck {
    let len = request.inputs[0].view.layout.shape[dim];
    SegmentsCheck {
        order: order_indexing(len),
        list_len: request.inputs.get(2).map_or(len, |order| order.view.layout.len()),
    }
}

pub fn jobs(dim: usize, combine: Combine, request: &Request, target: &Target) -> Vec<Job> {
    let SegmentsCheck { order: indexing, list_len } = check(dim, request);
    let mut jobs = offset_checks(&request.inputs[1], list_len, target);
    if let Some(placed) = request.inputs.get(2) {
        let checks = Indices { indexing: &indexing, placed, target }.checks();
        jobs.extend(checks.into_iter().map(|check| Job { position: FIRST_ENTRY + check.position, ..check }));
    }
    let empty = list_len == 0 || request.inputs[0].view.layout.is_empty() || request.outputs[0].view.layout.is_empty();
    let job = if empty { zeros(&request.outputs[0]) } else { reduction(dim, combine, list_len, request, target) };
    jobs.push(Job { status: Some(Status::Guards), ..job });
    jobs
}

fn reduction(dim: usize, combine: Combine, list_len: u64, request: &Request, target: &Target) -> Job {
    let (input, offsets, order) = (&request.inputs[0].view, &request.inputs[1], request.inputs.get(2));
    let kind = kind(Some(Update::Combine { combine, include_self: false }), input.dtype.is_integral());
    let axes = Vec::from_iter(request.outputs[0].view.layout.shape.iter().map(|&len| Axis::kept(0..len)));
    let mut operands = operands(request);
    let row_stride = std::mem::take(&mut operands[0].strides[dim]);
    operands.extend(bounds(offsets, dim, axes.len()));
    let (mut job, axis) = Job::new(operator(kind, list_len, request, target), axes, operands).simplified_around(dim);

    let list = job.axes.len();
    job.push_axis(Axis::reduced(0..list_len), if order.is_some() { 0 } else { row_stride });
    if let Some(order) = order {
        job.push_axis(Axis::reduced(0..input.layout.shape[dim]), row_stride);
        job.operands.push(along(Operand::new(Role::Order, order, Side::Taps), list, job.axes.len()));
    }
    let (offsets_type, order_type) = (offsets.view.dtype, order.map(|order| order.view.dtype));
    let mean = combine == Combine::Mean;
    Job { pattern: Pattern::Segments(Segmenting { axis, list, offsets_type, order_type, mean, resumes: false }), ..job }
}

/// The start and the end of each segment, which lie along one of so many axes. A lone offset is its own end.
fn bounds(offsets: &Placed, axis: usize, rank: usize) -> [Operand; 2] {
    let starts = along(Operand::new(Role::Starts, offsets, Side::Results), axis, rank);
    let next = if offsets.view.layout.len() > 1 { starts.strides[axis] } else { 0 };
    let ends = Operand { role: Role::Ends, offset: starts.offset + next, ..starts.clone() };
    [starts, ends]
}

/// A vector as an operand that moves along one of so many axes.
fn along(vector: Operand, axis: usize, rank: usize) -> Operand {
    let stride = vector.strides.first().copied().unwrap_or(0);
    Operand { strides: (0..rank).map(|other| if other == axis { stride } else { 0 }).collect(), ..vector }
}

fn offset_checks(offsets: &Placed, list_len: u64, target: &Target) -> Vec<Job> {
    let count = offsets.view.layout.len();
    let segments = Axis::kept(0..(count - 1).max(1));
    let job = Job::new(Operator::moving(WORD), vec![segments], bounds(offsets, 0, 1).into());
    let round = |first_round_done: &bool| {
        let check = OffsetCheck { offsets_type: offsets.view.dtype, list_len, first_round_done: *first_round_done };
        Job { pattern: Pattern::OffsetCheck(check), status: Some(Status::Reports), ..job.clone() }
    };
    let rounds: &[bool] = if count <= ONE_ROUND_POSITIONS && !target.force_wide { &[true] } else { &[false, true] };
    rounds.iter().map(round).collect()
}
