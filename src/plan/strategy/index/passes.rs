//! How the passes of index operations run, and what it takes to cut one.

use super::stages::{dispatches, unplanned};
use super::{buckets, direct, segments, shared, sorted, walk};
use crate::kernel::{Pass, Role};
use crate::plan::ir::{Cut, IndexAxis, IndexJob};
use crate::plan::tile::{Offer, Stages, Tile};

pub fn pass(tile: &Tile) -> Option<Offer> {
    let job = tile.job.by_index()?;
    let dispatch = match job.indexed.pass? {
        Pass::Check => direct::check,
        Pass::Search => direct::search,
        Pass::Gather => direct::gather,
        Pass::Wipe => direct::wipe,
        Pass::Store => direct::store,
        Pass::Atomic => direct::atomic,
        Pass::Apply => direct::apply,
        Pass::Shared => shared::dispatch,
        Pass::Segments => {
            return Some(match buckets::Shape::of(tile.target, job) {
                Some(shape) => buckets::partition_and_sum(tile, job, shape),
                None => segments::sort_and_reduce(tile, job),
            });
        }
    };
    Some(tile.offer(dispatch(tile, job)))
}

/// A constant needs no order, so it is stored as it is.
pub fn fill(tile: &Tile) -> Option<Offer> {
    let job = unplanned(tile).filter(|job| !job.has(Role::Source))?;
    let mut stages = Stages::new(tile.scratch);
    let storing = stages.check(job).in_pass(Pass::Store);
    let work = walk::work(storing.by_index()?, job.results()) + dispatches(1);
    stages.job(storing);
    Some(Offer::stages(work, stages))
}

/// The stages of a job that is cut. Its halves are independent, except that those of a list follow each other.
pub fn cut_by_index(tile: &Tile, job: IndexJob, cut: Cut) -> Stages {
    let mut stages = Stages::new(tile.scratch);
    let along_list = job.kind_of(cut.axis) == IndexAxis::List;
    match job.indexed.pass {
        Some(Pass::Segments) => return sorted::cut(tile, job, cut),
        // Only a sort can carry states from one part of a list to the next.
        Some(Pass::Shared) if along_list && !sorted::can_resume(job) => {
            stages.job(job.job.clone().in_pass(Pass::Segments))
        }
        // Each half writes the table, so all indices are checked before the first.
        None => {
            let checked = stages.check(job);
            stages.pieces(cut.apply(&checked));
        }
        Some(_) => {
            if along_list && job.clears() {
                stages.clear_if_unpooling(job);
            }
            stages.pieces(cut.apply(&job));
        }
    }
    stages
}
