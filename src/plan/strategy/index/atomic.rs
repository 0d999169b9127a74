//! Writes by index through integer atomics, whose result does not depend on their order.
//!
//! Each element of the table has a cell, which is a word in scratch. Each source folds a word into its cell: its place
//! in the list where the last one wins, its key for an extreme, or its value for an integer sum. Then the table is updated
//! from the cells.
//!
//! It wins over a sort as long as the table is not much larger than the list.

use super::stages::{CELLS_PER_INDEX, LONG_ROW, dispatches, unplanned, visiting_sources};
use crate::DType;
use crate::kernel::{Atomic, Holds, Kind, Operator, Pass, Role, SECTOR, Updating, WORD};
use crate::plan::device::Tuning;
use crate::plan::ir::{Axis, Bounds, Cut, IndexAxis, IndexJob, Job, Operand, Side, Storage};
use crate::plan::strategy::sort::partition::WORDS;
use crate::plan::tile::{Offer, Stages, Tile};

/// An invocation of a large dispatch moves about this many elements. For less, a further dispatch does not pay.
const INVOCATION_ELEMENTS: u64 = 8;

/// Up to this many elements for each index, a table fetches its sources in order. That is up to 2.3 times as fast on the
/// fresh scatters of single elements, on an H100.
const FETCHED_PER_INDEX: u64 = 12;

/// Cells that do not fit in scratch are taken in up to this many passes over the list, which cost less than a sort.
const MOST_PASSES: u64 = 8;

/// The sources that each cell of an extreme gets before the first bounds are found, and how often they are. Tuned on
/// `index/scatter-amax`, which gains 34% on an H100.
const SOURCES_BEFORE_BOUNDS: u64 = 7;
const BOUND_ROUNDS: u64 = 2;

pub fn offer(tile: &Tile) -> Option<Offer> {
    let job =
        unplanned(tile).filter(|&job| fits_a_word(job) && has_few_cells(job, tile.scratch.usual_bytes() / WORD))?;
    let work = visiting_sources(job) + dispatches(3);
    let last_wins = job.operator.describe().copies;

    // Where the last source wins, all elements of a slice have the same winner.
    let table = job.operand(Role::Table);
    let strides = job.strides_on(table, |kind| !last_wins || kind != IndexAxis::Slice);
    let cells = Operand { role: Role::Cells, holds: Holds::Plain("atomic<u32>", WORD), strides, ..table.clone() };
    if let Some(cut) = cut_for_cells(job, cells.bytes(&job.axes).div_ceil(tile.scratch.room())) {
        return Some(Offer::cut(work, cut));
    }

    let mut stages = Stages::new(tile.scratch);
    let cells = stages.zeroed(&cells, &job.axes);
    let folding = if last_wins { job.first_of(IndexAxis::Slice).without(Role::Source) } else { job.job.clone() };
    let folding = folding.without(Role::Table).with(cells.clone()).in_pass(Pass::Atomic);
    fold_into_cells(&mut stages, job, folding, &tile.target.tuning);
    let cells = Operand { holds: WORDS, writes: false, ..cells };
    if !last_wins || fetches_in_order(job) {
        stages.apply(job, &[cells], last_wins);
    } else {
        stages.clear_if_unpooling(job);
        stages.job(job.job.clone().with(cells).in_pass(Pass::Store));
    }
    Some(Offer::stages(work, stages))
}

/// Whether the operator is a maximum of words, with a value to spare if cells must show that they were named.
pub fn is_maximum(job: IndexJob) -> bool {
    let spare_value = !matches!(job.operator.input, DType::I32 | DType::U32);
    job.operator.describe().atomic == Some(Atomic::Max) && (job.indexed.update.include_self || spare_value)
}

/// Whether a word can stand for a source.
fn fits_a_word(job: IndexJob) -> bool {
    let (operator, dtype) = (job.operator.describe(), job.operator.input);
    if operator.copies {
        return job.has(Role::Source) && job.count(IndexAxis::List) < u64::from(u32::MAX);
    }
    let Updating { scaled, include_self, mean } = job.indexed.update;
    let adds = operator.atomic == Some(Atomic::Add) && include_self && !mean && !(scaled && dtype == DType::Bool);
    (adds || is_maximum(job)) && dtype.size() <= WORD && job.count(IndexAxis::Slice) < LONG_ROW
}

/// Whether clearing and reading the cells costs less than a sort, if scratch has `room` for so many.
fn has_few_cells(job: IndexJob, room: u64) -> bool {
    let line = job.count(IndexAxis::Indexed);
    let negligible = line.saturating_mul(job.count(IndexAxis::Batch)) <= room / CELLS_PER_INDEX;
    let per_index = if line <= room { CELLS_PER_INDEX } else { FETCHED_PER_INDEX };
    line <= MOST_PASSES * room && (negligible || line / per_index <= job.count(IndexAxis::List))
}

/// A cut for a tile whose cells take several `passes`. Lines that share their sectors stay together if they can.
fn cut_for_cells(job: IndexJob, passes: u64) -> Option<Cut> {
    if passes == 1 {
        return None;
    }
    let table = job.operand(Role::Table);
    let kinds: &[_] =
        if job.operator.describe().copies { &[IndexAxis::Batch] } else { &[IndexAxis::Batch, IndexAxis::Slice] };
    let between_lines = Cut::of_kind(job, kinds);
    let bytes_apart = |cut: &Cut| table.strides[cut.axis].unsigned_abs() * table.size() * (job.extent(cut.axis) / 2);
    let worthwhile = between_lines.filter(|cut| bytes_apart(cut) >= 2 * SECTOR || passes > MOST_PASSES);
    worthwhile.or_else(|| Cut::of_kind(job, &[IndexAxis::Indexed])).or(between_lines)
}

/// Whether the table should fetch its winners in order, since they would write many single elements out of order.
fn fetches_in_order(job: IndexJob) -> bool {
    let &[list] = &job.axes_of(IndexAxis::List)[..] else { return false };
    let table = job.operand(Role::Table);
    let innermost = job.axes_by_span(table).into_iter().rfind(|&axis| table.strides[axis] != 0);
    innermost.is_some_and(|axis| job.kind_of(axis) != IndexAxis::Slice)
        && job.indexed.indexing.len <= FETCHED_PER_INDEX * job.extent(list)
}

/// Once each cell of an extreme has had a few sources, most later ones lose. So a long list goes in growing rounds,
/// each of which drops the sources that are below the bounds left by the last.
fn fold_into_cells(stages: &mut Stages, job: IndexJob, mut rest: Job, tuning: &Tuning) {
    let axis = job.axes_of(IndexAxis::List)[0];
    let (first, list) = (job.axes[axis].results.start, job.extent(axis));
    let worth_a_dispatch = tuning.busy_invocations * INVOCATION_ELEMENTS / (rest.results() / list);
    let mut taken = (SOURCES_BEFORE_BOUNDS * job.count(IndexAxis::Indexed)).max(worth_a_dispatch);
    let mut found = None;
    for _ in 0..if is_maximum(job) { BOUND_ROUNDS } else { 0 } {
        if taken + taken / 4 >= list {
            break;
        }
        let (finding, bounds) = found.get_or_insert_with(|| find_bounds(stages, &rest, tuning)).clone();
        let [round, later] = Cut { axis, side: Side::Results, at: first + taken }.apply(&rest);
        stages.job(round);
        stages.job(finding);
        rest = later.changed(|indexed| indexed.bounds = Some(bounds));
        taken *= 2;
    }
    stages.job(rest);
}

/// The job that finds the least value in each group of cells, and where it leaves them.
fn find_bounds(stages: &mut Stages, job: &Job, tuning: &Tuning) -> (Job, Bounds) {
    let cells = job.operand(Role::Cells);
    let count = cells.bytes(&job.axes) / WORD;
    let group = count.div_ceil(tuning.bounds).next_power_of_two();
    let len = count / group;
    let bounds = Bounds { slot: stages.buffer(len * WORD), len, shift: group.ilog2() };

    let words = Operand { holds: Holds::Elements(WORD), offset: 0, ..cells.clone() };
    let x = Operand { strides: vec![group as i64, 1], ..words.as_input() };
    let y = Operand { storage: Storage::Scratch(bounds.slot), strides: vec![1, 0], ..words.as_output(0) };
    let least = Operator::new(Kind::Extreme { smallest: true, magnitudes: false }, DType::U32, vec![DType::U32]);
    (Job::new(least, vec![Axis::kept(0..len), Axis::reduced(0..group)], vec![x, y]).simplified(), bounds)
}
