//! The gradient of a max pool whose windows overlap heavily, as a sum by index. That visits each window once, where
//! the other traversals have each input look at every window that reads it.

use std::sync::Arc;

use super::{Verdict, readers};
use crate::Result;
use crate::op::{Combine, IndexForm, Indexing, Pool, Pooling, Update};
use crate::plan::job::{Axis, Job, Operand, Status};
use crate::plan::tile::Tiler;
use crate::plan::{Plan, Request, Target, index, lower};

/// One pass of a sum by index costs less than looking at this many windows for each input.
const READERS_PER_PASS: u64 = 1 << 11;

/// A sum by index may take a pass for each this many elements of a plane.
const ELEMENTS_PER_PASS: u64 = 1 << 22;

/// Only positions in the plane are indices that a sum by index can take.
pub(in crate::plan) fn suits(pool: &Pool) -> bool {
    let most_readers = || pool.axes.iter().map(|&axis| readers(&Axis::readers(axis))).fold(1, u64::saturating_mul);
    pool.pooling == Pooling::Max { indices: Some(IndexForm::Plane) }
        && plane(pool) > 0
        && most_readers() > READERS_PER_PASS * plane(pool).div_ceil(ELEMENTS_PER_PASS)
}

fn plane(pool: &Pool) -> u64 {
    pool.axes.iter().map(|axis| axis.inputs).product()
}

/// Checks the indices against their windows, and unless one is bad, clears the output and adds the gradients to it.
pub(in crate::plan) fn plan(mut tiler: Tiler, pool: &Pool, request: &Request, target: &Target) -> Result<Plan> {
    let (grad, indices, output) = (&request.inputs[0], &request.inputs[1], &request.outputs[0]);
    let checked_first = Request { fresh: false, ..request.clone() };
    let jobs = lower::pool_backward::jobs(pool, &checked_first, target).into_iter();
    jobs.filter(|job| job.status == Some(Status::Reports)).for_each(|audit| tiler.cover(audit));
    let shape = &output.view.layout.shape;
    let zeroing = index::zeroing(output.view.dtype, shape, Operand::output("y", output));
    tiler.cover(Job { status: Some(Status::Guards), ..zeroing });

    let dims = shape.len() - pool.axes.len()..shape.len();
    let indexing =
        Indexing { operation: "max pool backward", dims, len: plane(pool), list: false, wrap: false, ignore: None };
    let sum = Update::Combine { combine: Combine::Sum, include_self: true };
    let by_index = Request { inputs: vec![indices.clone(), grad.clone()], ..checked_first };
    let plan = index::plan(tiler, &indexing, Some(sum), &by_index, target)?;
    Ok(Plan { check: Some(Arc::new(Verdict)), ..plan })
}
