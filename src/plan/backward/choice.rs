//! Picks the traversal for one tile of a backward pass, by the instructions that each is estimated to take.

use super::spread::Spreading;
use super::unrolled::Unrolling;
use super::{Backward, fewer_windows};
use crate::kernel::{Divide, Holds, Kind, Operator, Share, Term};
use crate::plan::bind::Bound;
use crate::plan::cut::Cut;
use crate::plan::job::Job;
use crate::plan::launch::Walk;
use crate::plan::{Dispatch, Target, stencil};

/// Fails with a cut if no traversal can take the tile.
pub(super) fn cheapest(job: &Job, backward: Backward, bounds: &[Bound], target: &Target) -> Result<Box<dyn Walk>, Cut> {
    let favoured = |name: &str| target.tuning.favoured_backward.as_deref() == Some(name);
    let offer = |name: &str, cost: u64, walk: Box<dyn Walk>| (if favoured(name) { 0 } else { cost }, walk);
    let spread = |name: &str, it: Spreading| offer(name, it.cost(job, &bounds[bounds.len() - 1]), Box::new(it));
    let offers = [
        Unrolling::choose(job, backward, bounds, target).map(|(cost, it)| offer("unrolled", cost, Box::new(it))),
        as_stencil(job, backward, bounds, target).map(|(it, cost)| offer("stencil", cost, Box::new(it))),
        Spreading::tallied(job, backward, target).map(|it| spread("tallied", it)),
        Spreading::coloured(job, backward, target).map(|it| spread("spread", it)),
    ];
    let best = offers.into_iter().flatten().min_by_key(|(cost, _)| *cost);
    best.map(|(_, walk)| walk).ok_or_else(|| fewer_windows(job))
}

/// With one divisor, an input's gradient is an average of the windows that read it. Its states, which are not yet
/// divided, could not be merged with those of the other traversals.
fn as_stencil(job: &Job, backward: Backward, bounds: &[Bound], target: &Target) -> Option<(Dispatch, u64)> {
    let suits = backward.share() == Share::ByConstant
        && job.visits() >= target.tuning.specialize_from
        && !job.operator.long
        && matches!(job.y().holds, Holds::Elements(_));
    let kind = Kind::Sum { term: Term::Value, divide: Divide::ByConstant };
    let average = suits.then(|| Job { operator: Operator { kind, ..job.operator.clone() }, ..job.clone() })?;
    stencil::cheapest(&average, bounds, target)
}
