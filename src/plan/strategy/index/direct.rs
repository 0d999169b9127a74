//! The dispatches of the passes that visit each result of their tile directly, with no sort or box in between.

use super::walk::{FOLDED_ITEMS, UNROLLED, Walk};
use super::walker::Walker;
use crate::kernel::{Collected, Offset, Param, Role, Visit, WORD, uniform, word, wrapping};
use crate::plan::ir::{IndexAxis, IndexJob, len};
use crate::plan::output::{Dispatch, Slot};
use crate::plan::strategy::sort::partition::WORDS;
use crate::plan::tile::{Runs, Tile};

/// The turns of a pass that has nothing to do unless a check has failed, and so should start few workgroups.
const IDLE_TURNS: u64 = 1024;

/// A gather joins the elements of shorter rows if those are not whole words. Tuned on gathers of rows on an H100.
const SKEWED_ROW_BYTES: u64 = 32;

uniform! {
    struct BoundsParams {
        pub bounds_len: u32,
        /// Each bound serves `1 << bounds_shift` cells.
        pub bounds_shift: u32,
    }
}

uniform! {
    /// The part of the list that a tile has, and the stride of the sources along it.
    struct WinnersParams {
        pub list_first: u32,
        pub list_len: u32,
        pub source_list_stride: u32,
    }
}

/// A walker with all operands of the job, and the status words, to which it `reports` bad indices or not.
fn bind_all<'a>(tile: &Tile<'a>, job: IndexJob<'a>, walk: Walk, reports: bool) -> Walker<'a> {
    let mut walker = Walker::new(tile, job, walk);
    job.operands.iter().for_each(|operand| walker.bind(operand));
    walker.launch.status(reports);
    walker
}

pub fn check(tile: &Tile, job: IndexJob) -> Dispatch {
    let walk = Walk::of_results(job, job.operand(Role::Index)).unrolled(tile, UNROLLED);
    bind_all(tile, job, walk, true).finish(Visit::Check, Param::Absent)
}

pub fn search(tile: &Tile, job: IndexJob) -> Dispatch {
    let walk = Walk { turns: IDLE_TURNS, ..Walk::of_results(job, job.operand(Role::Index)) };
    bind_all(tile, job, walk, true).finish(Visit::Search, Param::Absent)
}

pub fn wipe(tile: &Tile, job: IndexJob) -> Dispatch {
    let walk = Walk { turns: IDLE_TURNS, ..Walk::of_results(job, job.operand(Role::Output(0))) };
    bind_all(tile, job, walk, false).finish(Visit::Wipe, Param::Absent)
}

pub fn gather(tile: &Tile, job: IndexJob) -> Dispatch {
    let walk = gather_walk(tile, job);
    let (joined, points) = (walk.joined, walk.points());
    let mut walker = Walker::new(tile, job, walk);
    for operand in &job.operands {
        if operand.writes && joined > 1 {
            let words =
                Runs { items: joined, stride: 1, ragged: !points.is_multiple_of(joined), steps: vec![joined as i64] };
            walker.bind_runs(operand, words, false);
        } else {
            walker.bind(operand);
        }
    }
    walker.launch.status(true);
    walker.finish(Visit::Gather, Param::Absent)
}

fn gather_walk(tile: &Tile, job: IndexJob) -> Walk {
    let output = job.operand(Role::Output(0));
    let single = Walk::of_results(job, output);
    let mut walk = single.clone().moving_slices(tile, job, output);

    // Small elements of a dense output can be joined into words, whatever their indices: up to 2.6 times as fast.
    let dense = output.is_dense(single.axes.iter().copied());
    let poor_rows = walk.items == 1 || (walk.skew > 0 && walk.row_len() * output.size() < SKEWED_ROW_BYTES);
    if output.size() < WORD && dense && job.has_whole_lines() && poor_rows {
        walk = Walk { joined: WORD / output.size(), ..single };
    }

    // Under a list that every row shares, indices come from the cache, and a workgroup should cover more of a row.
    let shared_list = job.kind_of(walk.row_axis()) == IndexAxis::List && job.count(IndexAxis::Slice) > 1;
    walk.unrolled(tile, if shared_list { 2 * UNROLLED } else { UNROLLED })
}

pub fn store(tile: &Tile, job: IndexJob) -> Dispatch {
    let table = job.operand(Role::Table);
    let walk = Walk::of_results(job, table).moving_slices(tile, job, table).unrolled(tile, UNROLLED);
    let (mut walker, only_winners) = (bind_all(tile, job, walk, false), job.has(Role::Cells));
    if only_winners {
        track_order(&mut walker, job);
    }
    let visit = Visit::Store { has_source: job.has(Role::Source), only_winners };
    walker.finish(visit, Param::Absent)
}

pub fn atomic(tile: &Tile, job: IndexJob) -> Dispatch {
    let walk = Walk::of_results(job, job.operand(Role::Index)).unrolled(tile, UNROLLED);
    let mut walker = bind_all(tile, job, walk, true);
    if job.operator.describe().copies {
        track_order(&mut walker, job);
    }
    let bounds = job.indexed.bounds.map(|bounds| {
        walker.launch.array(Role::Bounds, WORDS, Slot::Scratch(bounds.slot), bounds.len, false);
        BoundsParams { bounds_len: word(bounds.len), bounds_shift: bounds.shift }
    });
    let visit = Visit::Atomic { update: job.indexed.update, bounded: bounds.is_some() };
    walker.finish(visit, bounds)
}

/// Gives each point its place in the whole list.
fn track_order(walker: &mut Walker, job: IndexJob) {
    let strides = job.numbering(IndexAxis::List, 1, |axis| job.whole(axis));
    let origin = job.axes.iter().zip(&strides).map(|(axis, stride)| axis.results.start as i64 * stride).sum();
    walker.track(Offset::Order, origin, &strides);
}

/// Its results are the elements of the table, so any axis can have the items.
pub fn apply(tile: &Tile, job: IndexJob) -> Dispatch {
    let (table, update, clears) = (job.operand(Role::Table), job.indexed.update, job.clears());
    let mut walk = Walk::of_results(job, table);
    if table.strides[walk.row_axis()] == 1 {
        walk = walk.in_words(tile, table, FOLDED_ITEMS);
    }
    let mut walker = Walker::new(tile, job, walk);
    for operand in &job.operands {
        let runs = if operand.writes { walker.walk.runs(job, operand) } else { Runs::single() };
        walker.bind_runs(operand, runs, operand.writes && !clears);
    }
    walker.launch.status(false);

    let collected = match (job.has(Role::Cells), job.has(Role::Source)) {
        (true, true) => Collected::Winners,
        (true, false) => Collected::Words,
        (false, _) => Collected::States,
    };
    let list = job.axes_of(IndexAxis::List)[0];
    let winners = (collected == Collected::Winners).then(|| WinnersParams {
        list_first: word(job.axes[list].taps.start),
        list_len: word(len(&job.axes[list].taps)),
        source_list_stride: wrapping(job.operand(Role::Source).strides[list]),
    });
    walker.finish(Visit::Apply { update, collected, clears }, winners)
}
