//! The route on which a workgroup folds the sources of a few short lines in its own memory.

use super::atomic::is_maximum;
use super::stages::{CELLS_PER_INDEX, LONG_ROW, dispatches, unplanned};
use super::walk::{WORKGROUP, Walker};
use crate::kernel::{Atomic, Lines, Param, Pass, Role, Rows, SECTOR, VEC4, WORD, alignment};
use crate::plan::device::Work;
use crate::plan::ir::{IndexAxis, IndexJob, Operand, Side};
use crate::plan::output::Dispatch;
use crate::plan::tile::{Bound, Offer, Runs, Stages, Tile};

/// `fixed_point.wgsl` has room for this many terms. It also keeps a workgroup's loops short.
const LONGEST_LIST: u64 = 1 << 16;

/// The most elements that an invocation rewrites at once, which are all unrolled.
const SWEPT_ITEMS: u64 = 8;

/// The most sources that an invocation reads at once.
const BUNDLE: u64 = 4;

/// Each this many lines make a sort as much slower again, while workgroups fold them side by side.
const LINES_PER_LIST: u64 = 32;

/// The most cells of a workgroup, a power of two; more leave room for few workgroups.
const MOST_CELLS: u64 = 8192;

/// Fewer workgroups than this take no less time.
const BUSY_WORKGROUPS: u64 = 128;

/// To look up an index and fold its source into a cell, in one pass.
const INSTRUCTIONS_PER_SOURCE: u64 = 90;

/// What one workgroup takes of a tile.
#[derive(Clone, Copy)]
struct Share {
    /// Its lines lie along this axis. A tile with only one has the list's here.
    axis: usize,
    lines: u64,
    /// The elements of each line.
    piece: u64,
}

fn cell_bytes(job: IndexJob) -> u64 {
    if matches!(job.operator.describe().atomic, Some(Atomic::Add | Atomic::FixedPoint)) { 3 * WORD } else { WORD }
}

/// The sectors that hold a box of `operand`, which has these axes and lengths.
fn sectors(operand: &Operand, sides: [(usize, u64); 2]) -> u64 {
    let mut sides = sides.map(|(axis, len)| (operand.strides[axis].unsigned_abs() * operand.size(), len));
    sides.sort();
    let bytes = sides.iter().fold(operand.size(), |bytes, &(step, len)| {
        (bytes + (len - 1) * step).min(bytes.next_multiple_of(SECTOR) * len)
    });
    bytes.div_ceil(SECTOR)
}

/// It applies where the order of the sources need not matter, and lines are short.
pub fn offer(tile: &Tile) -> Option<Offer> {
    let job = unplanned(tile)?;
    let (&[list], &[span]) = (&job.axes_of(IndexAxis::List)[..], &job.axes_of(IndexAxis::Indexed)[..]) else {
        return None;
    };
    let operator = job.operator.describe();
    let order_free =
        operator.copies || matches!(operator.atomic, Some(Atomic::Add | Atomic::FixedPoint)) || is_maximum(job);
    let (indices, table) = (job.extent(list), job.operand(Role::Table));
    let inside = |axis: &usize| table.strides[*axis].abs() < table.strides[span].abs();
    let row: u64 = job.axes_of(IndexAxis::Slice).into_iter().filter(inside).map(|axis| job.extent(axis)).product();
    let lines = job.results() / indices;
    let applies = order_free
        && row < LONG_ROW
        && job.extent(span) <= CELLS_PER_INDEX * indices
        && indices <= LONGEST_LIST.min(tile.target.tuning.line_list * lines.div_ceil(LINES_PER_LIST));
    applies.then(|| {
        let mut stages = Stages::new(tile.scratch);
        let checked = stages.check(job);
        stages.job(checked.in_pass(Pass::Lines));
        Offer::stages(work(job, share(tile, job)) + dispatches(1), stages)
    })
}

/// The cheapest share. Lines that interleave in memory may be worth taking together, even in more pieces.
fn share(tile: &Tile, job: IndexJob) -> Share {
    let (list, span) = (job.axes_of(IndexAxis::List)[0], job.count(IndexAxis::Indexed));
    let most_cells = MOST_CELLS.min(1 << (u64::from(tile.target.workgroup_bytes) / cell_bytes(job)).ilog2());
    let usual = tile.target.tuning.line_share;
    let cells = if cell_bytes(job) == WORD { 2 * usual } else { usual };
    let usual = (cells.min(most_cells) / span).min(2 * usual / job.extent(list)).max(1);
    // Enough lines fill whole vec4s, whatever their length.
    let grain = (VEC4 / alignment(job.operand(Role::Table).size(), [span as i64])).min(1 << usual.ilog2());
    let share = |axis: usize, lines: u64| {
        let pieces = span.div_ceil(most_cells / lines.next_power_of_two());
        let whole = lines * span <= most_cells;
        Share { axis, lines, piece: if whole { span } else { span.div_ceil(pieces).next_multiple_of(SWEPT_ITEMS) } }
    };
    let shares = job.axes_of(IndexAxis::Batch).into_iter().chain(job.axes_of(IndexAxis::Slice)).flat_map(|axis| {
        let interleaved = is_across(job, axis) || rows_are_across(job, axis);
        let more = [2, 4, 8, 16].into_iter().filter(move |&lines| interleaved && lines > usual);
        [usual / grain * grain].into_iter().chain(more).map(move |lines| share(axis, lines.min(job.extent(axis))))
    });
    shares.min_by_key(|&share| tile.price(&work(job, share)) as u64).unwrap_or(share(list, 1))
}

/// Whether the indices and sources of neighbouring lines along `axis` lie nearer than those along the list.
fn is_across(job: IndexJob, axis: usize) -> bool {
    let walked = || job.operands.iter().filter(|operand| operand.side == Side::Results);
    let cost = |axis: usize| walked().map(|it| sectors(it, [(axis, SECTOR), (axis, 1)])).sum::<u64>();
    job.extent(axis) > 1 && cost(axis) < cost(job.axes_of(IndexAxis::List)[0])
}

fn rows_are_across(job: IndexJob, axis: usize) -> bool {
    let strides = &job.operand(Role::Table).strides;
    strides[axis].abs() < strides[job.axes_of(IndexAxis::Indexed)[0]].abs()
}

fn workgroups(job: IndexJob, Share { axis, lines, piece }: Share) -> u64 {
    let along = if job.kind_of(axis) == IndexAxis::List { 1 } else { job.extent(axis) };
    let others = job.results() / job.count(IndexAxis::List) / along;
    others * along.div_ceil(lines) * job.count(IndexAxis::Indexed).div_ceil(piece)
}

fn work(job: IndexJob, share: Share) -> Work {
    let [list, span] = [IndexAxis::List, IndexAxis::Indexed].map(|kind| job.axes_of(kind)[0]);
    let lines = (share.axis, share.lines);
    let passes = if job.operator.describe().atomic == Some(Atomic::FixedPoint) { 2 } else { 1 };
    let traffic = job.operands.iter().map(|operand| match operand.side {
        Side::Results => passes * sectors(operand, [lines, (list, job.extent(list))]),
        Side::Taps => 2 * sectors(operand, [lines, (span, share.piece)]),
    });
    let each = Work {
        bytes: (traffic.sum::<u64>() * SECTOR) as f64,
        barriers: 1.0,
        ..Work::instructions(passes * share.lines * job.extent(list) * INSTRUCTIONS_PER_SOURCE)
    };
    each * workgroups(job, share).max(BUSY_WORKGROUPS) as f64 + dispatches(1)
}

pub fn dispatch(tile: &Tile, job: IndexJob) -> Dispatch {
    let share @ Share { axis, lines, piece } = share(tile, job);
    let [list, span] = [IndexAxis::List, IndexAxis::Indexed].map(|role| job.axes_of(role)[0]);
    let across = lines > 1 && is_across(job, axis);
    let (row_len, bundled, bundle_rows) =
        if across { (lines, axis, job.extent(list)) } else { (job.extent(list), list, lines) };
    let bundle = BUNDLE.min(row_len.next_power_of_two());
    let at = job.operands.iter().take_while(|operand| !operand.writes).count();
    let (rows, swept) = sweep(job, &tile.bounds[at], share);
    let (row_cells, table_rows) = match rows {
        Rows::Joined => (lines * piece, 1),
        Rows::Along => (piece, lines),
        Rows::Across => (lines, piece),
    };
    let row_units = (row_cells + if swept.ragged { swept.items - 1 } else { 0 }).div_ceil(swept.items);
    let cells = (lines * piece).next_power_of_two().max(WORKGROUP);
    let busy = (row_len.div_ceil(bundle) * bundle_rows).max(row_units * table_rows).next_power_of_two();
    let workgroup = tile.target.workgroup_for(cells * cell_bytes(job), WORKGROUP).min(busy.max(WORKGROUP));

    let mut walk = Walker::of_lines(tile, job, axis, lines, Lines { cells, across, rows }, [workgroup, bundle]);
    for operand in job.operands.iter().filter(|operand| !operand.writes) {
        let fetched = operand.role == Role::Source && job.operator.describe().copies;
        let (items, stride) = (if fetched { 1 } else { bundle }, operand.strides[bundled]);
        let others = (0..job.axes.len()).filter(|&other| other != bundled && job.extent(other) > 1);
        let along = [items].into_iter().chain(across.then_some(lines)).map(|step| stride * step as i64);
        let steps = others.map(|other| operand.strides[other]).chain(along).collect();
        walk.bind_runs(operand.role, &operand.strides, Runs { items, stride, ragged: true, steps });
        walk.launch.params.set(format!("{}_list", operand.role), Param::wrapping(operand.strides[list]));
    }
    walk.bind_runs(Role::Table, &job.operands[at].strides, swept);
    walk.number("along", &Vec::from_iter((0..job.axes.len()).map(|axis| i64::from(axis == span))), true);
    walk.launch.status(false);
    let [line_cells, span_cells] = if rows == Rows::Across { [1, lines] } else { [piece, 1] };
    let (params, pieces) = (&mut walk.launch.params, job.extent(span).div_ceil(piece));
    let words = [("list_len", job.extent(list)), ("piece_len", piece), ("row_cells", row_cells)];
    for (name, value) in words.into_iter().chain([("line_cells", line_cells), ("span_cells", span_cells)]) {
        params.set(name, Param::word(value));
    }
    for (name, value) in [("row_bundles", row_len.div_ceil(bundle)), ("row_units", row_units), ("pieces", pieces)] {
        params.set(name, Param::divisor(value));
    }
    walk.finish_as(workgroups(job, share), work(job, share))
}

/// How a share of the table is rewritten.
fn sweep(job: IndexJob, bound: &Bound, Share { axis, lines, piece }: Share) -> (Rows, Runs) {
    let (table, span) = (job.operand(Role::Table), job.axes_of(IndexAxis::Indexed)[0]);
    let (rows, along, edges) = match (table.strides[axis], table.strides[span]) {
        (step, 1) if lines > 1 && step == piece as i64 => {
            (Rows::Joined, span, [lines * piece, job.extent(axis) * piece])
        }
        _ if lines > 1 && rows_are_across(job, axis) => (Rows::Across, axis, [lines, job.extent(axis)]),
        _ => (Rows::Along, span, [piece, job.extent(span)]),
    };
    if table.strides[along] != 1 {
        return (rows, Runs { items: 1, stride: 0, ragged: false, steps: Vec::new() });
    }
    let apart = |&other: &usize| other != along && job.extent(other) > 1 && (rows != Rows::Joined || other != axis);
    let steps = (0..job.axes.len()).filter(apart).map(|other| table.strides[other]);
    let edges = steps.chain(edges.map(|edge| edge as i64)).chain([table.origin(&job.axes) - bound.base]);
    (rows, Runs::in_units(table.size(), alignment(table.size(), edges).min(SWEPT_ITEMS * table.size())))
}
