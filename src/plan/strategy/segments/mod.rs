//! Reductions over segments of a *list*: the positions along a dimension, or the entries of `order` that name them.
//!
//! A team folds each segment, with vectors and microtiles as in a [fold](super::fold). Its size suits the mean length. So
//! that a long segment costs its team little more than a short one, earlier dispatches make a tree. Each *node* has the
//! state of an aligned block of taps, or of nodes below it. A segment takes whole nodes from the highest level that it
//! can, and only its two ends from each level below.
//!
//! ```text
//! nodes    |   .   |   x   |   x   |   .   |        nodes of 4 taps
//! taps     |. . x x|. . . .|. . . .|x . . .|
//!               ^ start               ^ end
//! ```
//!
//! A node is made only if it lies in one segment, so each tap is read once.
//!
//! `shape.rs` makes the choices, `dispatch.rs` hands them to `segments.wgsl`, and `check.rs` looks for bad offsets.

mod check;
mod dispatch;
mod shape;

pub use self::check::offer as check;
use self::shape::Shape;
use crate::kernel::Role;
use crate::plan::ir::{Cut, Job, Operand, Pattern, Segmenting, Side};
use crate::plan::tile::{Offer, Stages, Tile};

pub fn offer(tile: &Tile) -> Option<Offer> {
    let Pattern::Segments(segmenting) = tile.job.pattern else { return None };
    let shape = Shape::choose(tile, segmenting);
    let mut stages = Stages::new(tile.scratch);
    let tree = (shape.tree.levels > 0).then(|| stages.buffer(shape.tree_states() * tile.job.operator.state_bytes()));
    for level in 0..=shape.tree.levels {
        stages.dispatch(dispatch::dispatch(tile, segmenting, &shape, tree, level));
    }
    Some(Offer::stages(stages.work(), stages))
}

/// After a cut between taps, the pieces add to a state for each result in turn, and the last stores the results.
pub fn cut_segments(tile: &Tile, segmenting: Segmenting, cut: Cut) -> Stages {
    let (job, mut stages) = (tile.job, Stages::new(tile.scratch));
    let bytes = job.results().saturating_mul(job.operator.state_bytes());
    let has_room = job.has(Role::Carried) || job.results() == 1 || bytes <= tile.scratch.ample_room();
    if cut.side == Side::Results || !has_room {
        stages.pieces(if cut.side == Side::Results { cut } else { Cut::smaller(job) }.apply(job));
        return stages;
    }
    let mut job = job.clone();
    if !job.has(Role::Carried) {
        job.operands.push(Operand { role: Role::Carried, ..job.states(stages.buffer(bytes)) });
    }
    let [first, second] = cut.apply(&job);
    let second = Job { pattern: Pattern::Segments(Segmenting { resumes: true, ..segmenting }), ..second };
    stages.pieces([first.without(Role::Output(0)), second]);
    stages
}
