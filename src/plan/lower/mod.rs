//! Turns each task into jobs. Lowering picks the operator and lays out the axes, and knows no kernel.

mod array;
mod common;
mod index;
mod index_backward;
mod normalize;
mod pool;
mod pool_grad;
mod reduce;
mod scan;
mod segments;
mod sort;

use std::sync::Arc;

pub(super) use self::array::shared_scratch;
use super::device::Target;
use super::ir::{Axis, Job};
use super::request::Request;
use super::status::{Check, InWindowCheck, RangeCheck};
use crate::op::{Method, Pool, Pooling, Task, Update};
use crate::{DType, Error, Result};

/// The jobs of a task in order, and what reads their status words if they check their data.
type Lowered = (Vec<Job>, Option<Arc<dyn Check>>);

pub(super) fn lower(request: &Request, target: &Target) -> Result<Lowered> {
    let jobs = match &request.task {
        Task::Copy => vec![copy(request)],
        Task::Map(formula) => vec![common::map(formula.clone(), &request.inputs, &[&request.outputs[0]]).simplified()],
        Task::Reduce { reduction, reduced, terms } => {
            vec![reduce::job(*reduction, reduced, terms.as_ref(), request, target)]
        }
        Task::Normalize(normalization) => normalize::jobs(normalization, request, target),
        Task::Scan(scan) => vec![scan::job(scan, request, target)],
        Task::Segments { dim, combine } => segments::jobs(*dim, *combine, request, target),
        Task::Pool(pool) => pool::jobs(pool, request, target),
        Task::PoolBackward(pool) => pool_grad::jobs(pool, request, target),
        Task::Gather(indexing) => index::jobs(indexing, None, request, target),
        Task::Scatter(indexing, update) => index::jobs(indexing, Some(*update), request, target),
        Task::Sort(order) => vec![sort::job(*order, request)],
        Task::ScatterBackward { indexing, include_self } => {
            index_backward::jobs(indexing, *include_self, request, target)?
        }
    };
    if !target.features.float64 && jobs.iter().any(needs_f64) {
        let remedy = "cast to f32 first, or use the CPU device";
        return Err(Error::MissingFeature { feature: "f64 arithmetic", remedy });
    }
    let checks = jobs.iter().any(|job| job.results() > 0 && (job.status.is_some() || job.by_index().is_some()));
    Ok((jobs, check(request).filter(|_| checks)))
}

fn needs_f64(job: &Job) -> bool {
    job.operator.accumulator() == Some(DType::F64)
        || job.first_stage.as_ref().is_some_and(|stage| needs_f64(&stage.job))
}

fn copy(request: &Request) -> Job {
    let (input, output) = (&request.inputs[0].view, &request.outputs[0].view);
    let axes = input.layout.shape.iter().map(|&len| Axis::kept(0..len)).collect();
    Job::cast(input.dtype, output.dtype, axes, common::operands(request)).simplified()
}

fn check(request: &Request) -> Option<Arc<dyn Check>> {
    Some(match &request.task {
        Task::Segments { dim, .. } => Arc::new(segments::check(*dim, request)),
        Task::PoolBackward(Pool { pooling: Pooling::Max { .. }, .. }) => Arc::new(InWindowCheck),
        Task::Gather(indexing) => Arc::new(RangeCheck { indexing: indexing.clone(), wipes: true }),
        Task::Scatter(indexing, update) => {
            Arc::new(RangeCheck { indexing: indexing.clone(), wipes: *update == Update::Unpool })
        }
        Task::ScatterBackward { indexing, .. } => Arc::new(RangeCheck { indexing: indexing.clone(), wipes: false }),
        Task::Normalize(normalization) => {
            let Method::CrossEntropy { labels, .. } = &normalization.method else { return None };
            Arc::new(RangeCheck { indexing: labels.clone(), wipes: false })
        }
        _ => return None,
    })
}
