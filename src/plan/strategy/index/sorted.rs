//! Writes by index through a stable radix sort and a segmented reduction.
//!
//! Each index becomes an entry: a key that names its element, and its source or the offset of that. After the sort, the
//! sources of each element are a segment, which is folded in the order of the list. So any operator gives the same bits
//! on each run.
//!
//! A list that is too long for one sort is cut. Later parts resume from the table where that loses nothing, and
//! otherwise carry states in scratch, so that each element is rounded once.

use super::buckets;
use super::segments::{Tree, entries, keys_per_line};
use super::sort::{self, ENTRY};
use super::stages::{dispatches, unplanned, visiting_sources};
use crate::kernel::{Holds, Pass, Role, WORD};
use crate::plan::device::Work;
use crate::plan::ir::{Cut, IndexAxis, IndexJob, Job, Operand};
use crate::plan::strategy::sort::partition::{BOX_ENTRIES, WORDS};
use crate::plan::tile::{Offer, Stages, Tile};

/// Keys are divided, which is exact below this.
const MAX_KEYS: u64 = 1 << 31;

/// The entries of a sort, and the states that are carried, take up to so many scratch buffers of the usual size.
const ENTRY_BUFFERS: u64 = 2;
const CARRIED_BUFFERS: u64 = 3;

/// The dispatches of a sort, with those of its keys and its segments: within one box, and on two digits.
const LOCAL_DISPATCHES: u64 = 5;
const DISPATCHES: u64 = 9;

/// What the passes of a sort take for an entry, as accesses out of order.
const ACCESSES_PER_ENTRY: f64 = 2.0;

pub fn offer(tile: &Tile) -> Option<Offer> {
    let job = tile.job.by_index()?;
    if job.indexed.pass == Some(Pass::Segments) {
        return cut_for_room(tile, job).map(|cut| Offer::cut(work(job), cut));
    }
    let job = unplanned(tile).filter(|job| job.has(Role::Source))?;
    let mut stages = Stages::new(tile.scratch);
    stages.clear_if_unpooling(job);
    let mut sorting = job.job.clone();
    let fits_buckets = buckets::Shape::of(tile.target, job).is_some_and(|shape| shape.fits(tile));
    if job.count(IndexAxis::List) > most_entries(tile) && !fits_buckets && !can_resume(job) && resumes_with_self(job) {
        // Named elements that start as the identity may as well include themselves.
        sorting = stages.check(job);
        stages.job(sorting.clone().without(Role::Source).in_pass(Pass::Store));
        sorting = sorting.changed(|indexed| indexed.update.include_self = true);
    }
    stages.job(sorting.in_pass(Pass::Segments));
    Some(Offer::stages(work(job), stages))
}

fn work(job: IndexJob) -> Work {
    let starting = dispatches(if job.count(IndexAxis::List) <= BOX_ENTRIES { LOCAL_DISPATCHES } else { DISPATCHES });
    let sorting = Work { random_accesses: ACCESSES_PER_ENTRY * entries(job) as f64, ..starting };
    visiting_sources(job) + sorting
}

fn most_entries(tile: &Tile) -> u64 {
    ENTRY_BUFFERS * tile.scratch.usual_bytes() / ENTRY.size()
}

/// Whether an element of the table holds all of the operator's state.
fn resumes_with_self(job: IndexJob) -> bool {
    job.operator.describe().resumes && !job.indexed.update.mean
}

/// Whether a later part of a list loses nothing by starting from what an earlier one has stored.
pub fn can_resume(job: IndexJob) -> bool {
    let keeps_earlier_parts = job.indexed.update.include_self || job.operator.describe().copies;
    (resumes_with_self(job) && keeps_earlier_parts) || job.has(Role::Carried)
}

/// A cut for a tile that is too large to be sorted and folded at once. The list is cut last.
fn cut_for_room(tile: &Tile, job: IndexJob) -> Option<Cut> {
    use IndexAxis::{Batch, Indexed, List, Slice};
    if let Some(shape) = buckets::Shape::of(tile.target, job) {
        return Cut::of_kind(job, &[Batch, List]).filter(|_| !shape.fits(tile));
    }
    if entries(job) > most_entries(tile) {
        return Cut::of_kind(job, &[Batch, List]);
    }
    if job.count(Batch) * keys_per_line(job) >= MAX_KEYS {
        return Cut::of_kind(job, &[Batch, Indexed]);
    }
    let (tree, [entries, spare, histogram]) = (Tree::of(tile, job), sort::buffers(entries(job)));
    if tree.bytes() > tile.scratch.usual_bytes() {
        return Cut::of_kind(job, &[Batch, Slice, List]);
    }
    Cut::of_kind(job, &[Batch, List]).filter(|_| !tile.scratch.fits(&[entries, spare, histogram, tree.bytes()]))
}

/// The stages of a tile that needs `cut`, which do not round once for each part of a list.
pub fn cut(tile: &Tile, job: IndexJob, mut cut: Cut) -> Stages {
    let mut stages = Stages::new(tile.scratch);
    let checked = stages.check(job);
    if job.kind_of(cut.axis) == IndexAxis::List {
        // Only a cut of the outermost list axis keeps the order of the list.
        cut = Cut::of_kind(job, &[IndexAxis::List]).filter(|outermost| outermost.axis != cut.axis).unwrap_or(cut);
        if !can_resume(job) {
            let carried = carried(job);
            let sizes = carried.each_ref().map(|operand| operand.bytes(&job.axes));
            let is_usual = sizes.iter().sum::<u64>() <= CARRIED_BUFFERS * tile.scratch.usual_bytes();
            let fits = (is_usual || buckets::Shape::of(tile.target, job).is_some()) && tile.scratch.fits(&sizes);
            match Cut::of_kind(job, &[IndexAxis::Batch, IndexAxis::Indexed, IndexAxis::Slice]) {
                Some(smaller) if !fits => cut = smaller,
                _ => return carrying(stages, job, checked, carried),
            }
        }
    }
    stages.pieces(cut.apply(&checked));
    stages
}

/// A count and a state for each element of the table.
fn carried(job: IndexJob) -> [Operand; 2] {
    let count = if job.operator.long { Holds::Plain("U64", 2 * WORD) } else { WORDS };
    let state = Holds::Plain("State", job.operator.state_bytes());
    [(Role::Counts, count), (Role::Carried, state)].map(|(role, holds)| Operand {
        role,
        holds,
        ..job.operand(Role::Table).clone()
    })
}

/// Collects the counts and states in scratch, and updates the table once at the end.
fn carrying(mut stages: Stages, job: IndexJob, checked: Job, [counts, states]: [Operand; 2]) -> Stages {
    let counts = stages.zeroed(&counts, &job.axes);
    let states = stages.pack(&states, &job.axes);
    stages.job(checked.without(Role::Table).with(states.clone()).with(counts.clone()));
    stages.apply(job, &[states, counts], false);
    stages
}
