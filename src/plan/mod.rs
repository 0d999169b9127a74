//! The planner: a pure function from a task, its layouts and a device's limits to a list of dispatches.
//!
//! A task is lowered to a [`job::Job`], which [`tile`] cuts until each piece can be bound, and each piece becomes a
//! dispatch of the traversal that suits its strides.

mod backward;
mod bind;
mod broadcast;
mod budget;
mod common_taps;
mod cut;
mod data;
mod display;
mod factor;
mod fold;
mod index;
mod job;
mod launch;
mod lower;
#[cfg(any(test, feature = "tuning"))]
mod pretend;
mod sharing;
mod stencil;
#[cfg(test)]
pub(crate) mod tests;
mod tile;
mod transpose;
mod tuning;
mod window;

pub(crate) use data::*;
pub use tuning::Tuning;

use crate::op::Task;
use crate::{DType, Error, Result};

pub(crate) fn plan(request: &Request, target: &Target) -> Result<Plan> {
    let mut tiler = tile::Tiler::new(request, target);
    let jobs = match &request.task {
        Task::Copy => vec![lower::copy(request)],
        Task::Reduce { reduction, reduced } => vec![lower::reduce::job(*reduction, reduced, request, target)],
        Task::Pool(pool) => lower::pool::jobs(pool, request, target),
        Task::PoolBackward(pool) if backward::scattered::suits(pool) => {
            return backward::scattered::plan(tiler, pool, request, target);
        }
        Task::PoolBackward(pool) => lower::pool_backward::jobs(pool, request, target),
        Task::Gather(indexing) => return index::plan(tiler, indexing, None, request, target),
        Task::Scatter(indexing, update) => return index::plan(tiler, indexing, Some(*update), request, target),
    };
    for job in jobs {
        require_features(&job, target)?;
        broadcast::cover(&mut tiler, job, target);
    }
    let mut plan = tiler.finish()?;
    if plan.dispatches.iter().flat_map(|dispatch| &dispatch.bindings).any(|binding| binding.slot == Slot::Status) {
        plan.check = Some(std::sync::Arc::new(backward::Verdict));
    }
    Ok(plan)
}

fn require_features(job: &job::Job, target: &Target) -> Result<()> {
    if job.operator.accumulator() == Some(DType::F64) && !target.features.float64 {
        return Err(Error::MissingFeature {
            feature: "f64 arithmetic",
            remedy: "cast to f32 first, or use the CPU device",
        });
    }
    Ok(())
}
