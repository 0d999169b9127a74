//! Writes by index through privatised atomics, in workgroup memory.
//!
//! A workgroup holds a box of cells, one for each element of a few lines of the table. It folds all sources of those
//! lines into the cells, and then stores the lines in order. A line that is too long for a box is cut into pieces, and
//! the workgroup of each piece reads the whole list.
//!
//! It applies where the order of the sources need not matter, and wins where lines are short: without it, such scatters
//! take from 1.2 to 12 times as long on an H100. The thresholds that are not limits were tuned on those.

use super::atomic::is_maximum;
use super::stages::{CELLS_PER_INDEX, LONG_ROW, dispatches, unplanned};
use super::walk::{UNROLLED, WORKGROUP, Walk};
use super::walker::Walker;
use crate::kernel::{Atomic, FastDivisor, Offset, Pass, Role, Rows, SECTOR, Shared, VEC4, Visit, WORD};
use crate::kernel::{alignment, uniform, word, wrapping};
use crate::plan::device::Work;
use crate::plan::ir::{IndexAxis, IndexJob, Operand, Side, len};
use crate::plan::output::Dispatch;
use crate::plan::tile::{Offer, Runs, Stages, Tile};

/// `fixed_point.wgsl` has room for this many terms. It also keeps a workgroup's loops short.
const LONGEST_LIST: u64 = 1 << 16;

/// The most elements that an invocation stores at once, which are all unrolled.
const STORED_ITEMS: u64 = 8;

/// A sort slows down with the number of lines, while workgroups fold this many side by side in the time of one.
const LINES_PER_LIST: u64 = 32;

/// The most cells of a workgroup, a power of two; more leave room for few workgroups.
const MOST_CELLS: u64 = 8192;

/// Fewer workgroups than this take no less time.
const BUSY_WORKGROUPS: u64 = 128;

/// To look up an index and fold its source into a cell, in one pass.
const INSTRUCTIONS_PER_SOURCE: u64 = 90;

uniform! {
    struct SharedParams {
        pub box_lines: u32,
        /// The pieces of a line, and the elements of each but the last.
        pub pieces: FastDivisor,
        pub piece_len: u32,
        /// The strides of the cells from one line to the next, along a line, and from one row to the next.
        pub line_cells: u32,
        pub element_cells: u32,
        pub row_cells: u32,
        pub list_len: u32,
        pub index_list_stride: u32,
        pub source_list_stride: Option<u32>,
        /// The runs in a row of the indices, and in a row of the table.
        pub row_loads: FastDivisor,
        pub row_stores: FastDivisor,
    }
}

/// The part of the table that one workgroup holds.
#[derive(Clone, Copy)]
struct BoxShape {
    /// Its lines lie side by side along this axis. A tile with only one line has the list's axis here.
    axis: usize,
    lines: u64,
    /// The elements of each line.
    piece: u64,
}

pub fn offer(tile: &Tile) -> Option<Offer> {
    let job = unplanned(tile)?;
    let (&[list], &[indexed]) = (&job.axes_of(IndexAxis::List)[..], &job.axes_of(IndexAxis::Indexed)[..]) else {
        return None;
    };
    let order_free = job.operator.describe().copies || sums(job) || is_maximum(job);
    let slice_axes = job.axes_of(IndexAxis::Slice).into_iter();
    let row: u64 = slice_axes.filter(|&axis| lines_interleave(job, axis)).map(|axis| job.extent(axis)).product();
    let indices = job.extent(list);
    let lines = job.results() / indices;
    let applies = order_free
        && row < LONG_ROW
        && job.extent(indexed) <= CELLS_PER_INDEX * indices
        && indices <= LONGEST_LIST.min(tile.target.tuning.line_list * lines.div_ceil(LINES_PER_LIST));
    applies.then(|| {
        let mut stages = Stages::new(tile.scratch);
        let checked = stages.check(job);
        stages.job(checked.in_pass(Pass::Shared));
        Offer::stages(work(job, cheapest_box(tile, job)) + dispatches(1), stages)
    })
}

fn sums(job: IndexJob) -> bool {
    matches!(job.operator.describe().atomic, Some(Atomic::Add | Atomic::FixedPoint))
}

fn cell_bytes(job: IndexJob) -> u64 {
    if sums(job) { 3 * WORD } else { WORD }
}

/// Lines that interleave in memory may be worth taking together, even in more pieces. That gains up to 2.6 times.
fn cheapest_box(tile: &Tile, job: IndexJob) -> BoxShape {
    let (list, line_len) = (job.axes_of(IndexAxis::List)[0], job.count(IndexAxis::Indexed));
    let most_cells = MOST_CELLS.min(1 << (u64::from(tile.target.workgroup_bytes) / cell_bytes(job)).ilog2());
    let shape = |axis: usize, lines: u64| {
        if lines * line_len <= most_cells {
            return BoxShape { axis, lines, piece: line_len };
        }
        let pieces = line_len.div_ceil(most_cells / lines.next_power_of_two());
        BoxShape { axis, lines, piece: line_len.div_ceil(pieces).next_multiple_of(STORED_ITEMS) }
    };

    let usual_sums = tile.target.tuning.shared_sums;
    let usual_cells = most_cells.min(if sums(job) { usual_sums } else { 2 * usual_sums });
    let usual_lines = (usual_cells / line_len).min(2 * usual_sums / job.extent(list)).max(1);
    // A multiple of this many lines fills whole vec4s, whatever their length.
    let multiple = (VEC4 / alignment(job.operand(Role::Table).size(), [line_len as i64])).min(1 << usual_lines.ilog2());
    let mut shapes = Vec::new();
    for axis in [job.axes_of(IndexAxis::Batch), job.axes_of(IndexAxis::Slice)].concat() {
        let mut counts = vec![usual_lines / multiple * multiple];
        if lists_interleave(job, axis) || lines_interleave(job, axis) {
            counts.extend([2, 4, 8, 16].into_iter().filter(|&lines| lines > usual_lines));
        }
        shapes.extend(counts.into_iter().map(|lines| shape(axis, lines.min(job.extent(axis)))));
    }
    shapes.into_iter().min_by_key(|&shape| tile.price(&work(job, shape)) as u64).unwrap_or(shape(list, 1))
}

/// Whether the indices and sources of neighbouring lines along `axis` lie nearer than those along the list.
fn lists_interleave(job: IndexJob, axis: usize) -> bool {
    let listed = || job.operands.iter().filter(|operand| operand.side == Side::Results);
    let cost = |axis: usize| listed().map(|it| sectors(it, [(axis, SECTOR), (axis, 1)])).sum::<u64>();
    job.extent(axis) > 1 && cost(axis) < cost(job.axes_of(IndexAxis::List)[0])
}

/// Whether neighbouring lines along `axis` lie nearer in the table than the elements of one line.
fn lines_interleave(job: IndexJob, axis: usize) -> bool {
    let strides = &job.operand(Role::Table).strides;
    strides[axis].abs() < strides[job.axes_of(IndexAxis::Indexed)[0]].abs()
}

/// The sectors that hold a rectangle of `operand`, which has these axes and lengths.
fn sectors(operand: &Operand, sides: [(usize, u64); 2]) -> u64 {
    let mut sides = sides.map(|(axis, len)| (operand.strides[axis].unsigned_abs() * operand.size(), len));
    sides.sort();
    let bytes = sides.iter().fold(operand.size(), |bytes, &(step, len)| {
        (bytes + (len - 1) * step).min(bytes.next_multiple_of(SECTOR) * len)
    });
    bytes.div_ceil(SECTOR)
}

fn workgroups(job: IndexJob, BoxShape { axis, lines, piece }: BoxShape) -> u64 {
    let along = if job.kind_of(axis) == IndexAxis::List { 1 } else { job.extent(axis) };
    let others = job.results() / job.count(IndexAxis::List) / along;
    others * along.div_ceil(lines) * job.count(IndexAxis::Indexed).div_ceil(piece)
}

fn work(job: IndexJob, shape: BoxShape) -> Work {
    let [list, indexed] = [IndexAxis::List, IndexAxis::Indexed].map(|kind| job.axes_of(kind)[0]);
    let lines = (shape.axis, shape.lines);
    let passes = if job.operator.describe().atomic == Some(Atomic::FixedPoint) { 2 } else { 1 };
    let traffic = job.operands.iter().map(|operand| match operand.side {
        Side::Results => passes * sectors(operand, [lines, (list, job.extent(list))]),
        Side::Taps => 2 * sectors(operand, [lines, (indexed, shape.piece)]),
    });
    let each = Work {
        bytes: (traffic.sum::<u64>() * SECTOR) as f64,
        barriers: 1.0,
        ..Work::instructions(passes * shape.lines * job.extent(list) * INSTRUCTIONS_PER_SOURCE)
    };
    each * workgroups(job, shape).max(BUSY_WORKGROUPS) as f64 + dispatches(1)
}

/// How a workgroup moves through its indices or its part of the table: in `rows` of `len` elements, `items` at a time.
struct Rectangle {
    /// The axis along which a row lies.
    axis: usize,
    rows: u64,
    len: u64,
    items: u64,
    /// How far into a word a row can start, in elements.
    skew: u64,
}

impl Rectangle {
    fn row_runs(&self) -> u64 {
        (self.len + self.skew).div_ceil(self.items)
    }

    fn runs(&self) -> u64 {
        self.rows * self.row_runs()
    }
}

pub fn dispatch(tile: &Tile, job: IndexJob) -> Dispatch {
    let shape @ BoxShape { axis, lines, piece } = cheapest_box(tile, job);
    let [list, indexed] = [IndexAxis::List, IndexAxis::Indexed].map(|kind| job.axes_of(kind)[0]);
    let loads = loads(job, shape);
    let (rows, stores, table_runs) = stores(tile, job, shape);
    let key = Shared {
        update: job.indexed.update,
        has_source: job.has(Role::Source),
        clears: job.clears(),
        cells: (lines * piece).next_power_of_two().max(WORKGROUP),
        loaded: loads.items,
        across: loads.axis != list,
        rows,
        stored: stores.items,
        skewed_rows: stores.skew > 0,
    };
    let busy = loads.runs().max(stores.runs()).next_power_of_two().max(WORKGROUP);
    let workgroup = tile.target.workgroup_for(key.cells * cell_bytes(job), WORKGROUP).min(busy);

    let mut walker = Walker::new(tile, job, Walk { workgroup, ..walk_of_boxes(job, axis, lines) });
    for operand in job.operands.iter().filter(|operand| !operand.writes) {
        walker.bind_runs(operand, loaded_runs(job, operand, &loads), false);
    }
    walker.bind_runs(job.operand(Role::Table), table_runs, !key.clears);
    walker.track(Offset::Along, 0, &Vec::from_iter((0..job.axes.len()).map(|axis| i64::from(axis == indexed))));
    walker.launch.status(false);

    let [line_cells, element_cells] = if rows == Rows::Across { [1, lines] } else { [piece, 1] };
    let params = SharedParams {
        box_lines: word(lines),
        pieces: FastDivisor(job.extent(indexed).div_ceil(piece)),
        piece_len: word(piece),
        line_cells: word(line_cells),
        element_cells: word(element_cells),
        row_cells: word(stores.len),
        list_len: word(job.extent(list)),
        index_list_stride: wrapping(job.operand(Role::Index).strides[list]),
        source_list_stride: key.has_source.then(|| wrapping(job.operand(Role::Source).strides[list])),
        row_loads: FastDivisor(loads.row_runs()),
        row_stores: FastDivisor(stores.row_runs()),
    };
    (walker.workgroups, walker.work) = (workgroups(job, shape), work(job, shape));
    walker.finish(Visit::Shared(key), params)
}

/// A walk in which each point is so many `lines` along `axis`.
fn walk_of_boxes(job: IndexJob, axis: usize, lines: u64) -> Walk {
    let lens = Vec::from_iter(job.first_of(IndexAxis::List).axes.iter().map(|axis| len(&axis.results)));
    let mut walk = Walk::following(job, job.operand(Role::Table), lens.clone());
    walk.axes.retain(|&(other, _)| other != axis);
    walk.axes.insert(0, (axis, lens[axis]));
    Walk { width: lines, ragged: true, ..walk }
}

/// Indices are loaded along the list, or across the lines if they lie nearer that way.
fn loads(job: IndexJob, BoxShape { axis, lines, .. }: BoxShape) -> Rectangle {
    let list = job.axes_of(IndexAxis::List)[0];
    let across = lines > 1 && lists_interleave(job, axis);
    let (axis, rows, len) = if across { (axis, job.extent(list), lines) } else { (list, lines, job.extent(list)) };
    Rectangle { axis, rows, len, items: UNROLLED.min(len.next_power_of_two()), skew: 0 }
}

fn loaded_runs(job: IndexJob, operand: &Operand, loads: &Rectangle) -> Runs {
    // Where the last source wins, only that one is fetched.
    let fetched = operand.role == Role::Source && job.operator.describe().copies;
    let (items, stride) = (if fetched { 1 } else { loads.items }, operand.strides[loads.axis]);
    let others = (0..job.axes.len()).filter(|&other| other != loads.axis && job.extent(other) > 1);
    let mut steps = Vec::from_iter(others.map(|other| operand.strides[other]));
    steps.push(stride * items as i64);
    if job.kind_of(loads.axis) != IndexAxis::List {
        steps.push(stride * loads.len as i64);
    }
    Runs { items, stride, ragged: true, steps }
}

/// A box is stored in rows that follow the table's memory.
fn stores(tile: &Tile, job: IndexJob, BoxShape { axis, lines, piece }: BoxShape) -> (Rows, Rectangle, Runs) {
    let (table, indexed) = (job.operand(Role::Table), job.axes_of(IndexAxis::Indexed)[0]);
    let back_to_back = table.strides[indexed] == 1 && table.strides[axis] == piece as i64;
    // The last box along a row ends where the `whole` row of the tile does.
    let (rows, along, len, whole) = if lines > 1 && back_to_back {
        (Rows::Joined, indexed, lines * piece, job.extent(axis) * piece)
    } else if lines > 1 && lines_interleave(job, axis) {
        (Rows::Across, axis, lines, job.extent(axis))
    } else {
        (Rows::Along, indexed, piece, job.extent(indexed))
    };
    let mut runs = Runs::single();
    if table.strides[along] == 1 {
        let apart = |&other: &usize| other != along && job.extent(other) > 1 && (rows != Rows::Joined || other != axis);
        let between_rows = (0..job.axes.len()).filter(apart).map(|other| table.strides[other]);
        let origin = table.origin(&job.axes) - tile.bounds[job.place_of(Role::Table)].base;
        let unit = alignment(table.size(), between_rows.chain([len as i64, whole as i64, origin]));
        runs = Runs::in_units(table.size(), unit.min(STORED_ITEMS * table.size()));
    }
    let skew = if runs.ragged { runs.items - 1 } else { 0 };
    (rows, Rectangle { axis: along, rows: lines * piece / len, len, items: runs.items, skew }, runs)
}
