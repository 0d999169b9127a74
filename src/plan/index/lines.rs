//! The route on which a workgroup folds the sources of a few short lines in its own memory.

use super::claims::{CELLS_PER_INDEX, GROUPED_ROW};
use super::walk::{WORKGROUP, Walker};
use super::{Planner, Role};
use crate::DType;
use crate::kernel::{Kind, Lines, Param, QUAD, Rows, Term, WORD};
use crate::plan::Dispatch;
use crate::plan::bind::Bound;
use crate::plan::job::{Job, Operand, Side};
use crate::plan::launch::{Runs, SECTOR, alignment};

/// `fixed_point.wgsl` has room for this many terms. It also keeps a workgroup's loops short.
const LONGEST_LIST: u64 = 1 << 16;

/// The most elements that an invocation rewrites at once, which are all unrolled.
const SWEPT_LANES: u64 = 8;

/// The most sources that an invocation reads at once.
const BUNDLE: u64 = 4;

/// Each this many lines make a sort as much slower again, while workgroups fold them side by side.
const LINES_PER_LIST: u64 = 32;

/// The most cells of a workgroup, a power of two; more leave room for few workgroups.
const MOST_CELLS: u64 = 8192;

/// Fewer workgroups than this take no less time.
const BUSY_WORKGROUPS: u64 = 128;

/// About the picoseconds that a large GPU takes here for a sector, to look at an index, and to start a workgroup.
const PER_SECTOR: u64 = 10;
const PER_INDEX: u64 = 3;
const PER_WORKGROUP: u64 = 1500;

/// Those that the other routes take for a source, an element of the table, a sorted index, and their further dispatches.
const PER_SOURCE: u64 = 24;
const PER_ELEMENT: u64 = 4;
const PER_SORTED: u64 = 48;
const PER_ROUTE: u64 = 20_000_000;

/// Those for a source under a list that many lines share, where one lookup serves several and nothing is cleared.
const PER_SHARED_SOURCE: u64 = 4;

/// What one workgroup takes of a tile.
#[derive(Clone, Copy)]
struct Share {
    /// Its lines lie along this axis. A tile with only one has the list's here.
    axis: usize,
    lines: u64,
    /// The elements of each line.
    piece: u64,
}

fn cell_bytes(job: &Job) -> u64 {
    if matches!(job.operator.kind, Kind::Cast | Kind::Extreme { .. }) { WORD } else { 3 * WORD }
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

impl Planner<'_> {
    /// Whether the order of the sources need not matter, and lines are short enough to beat the other routes.
    pub(super) fn suits_lines(&self, job: &Job) -> bool {
        let (&[list], &[span]) = (&self.axes(Role::List)[..], &self.axes(Role::Span)[..]) else { return false };
        let order_free = match job.operator.kind {
            Kind::Cast | Kind::Integer { multiply: false } => true,
            Kind::Sum { term: Term::Value, .. } => job.operator.accumulator() == Some(DType::F32),
            _ => self.bids_for_extreme(job),
        };
        let (indices, table) = (job.extent(list), job.operand("table"));
        let inside = |axis: &usize| table.strides[*axis].abs() < table.strides[span].abs();
        let row: u64 =
            self.axes(Role::Column).iter().filter(|axis| inside(axis)).map(|&axis| job.extent(axis)).product();
        let lines = job.results() / indices;
        let possible = order_free
            && row < GROUPED_ROW
            && job.extent(span) <= CELLS_PER_INDEX * indices
            && indices <= LONGEST_LIST.min(self.target.tuning.line_list * lines.div_ceil(LINES_PER_LIST));
        possible && {
            let sorted = if self.suits_claims(job) { 0 } else { self.count(job, Role::Line) * indices };
            let shared = self.count(job, Role::Column) >= GROUPED_ROW;
            let line = if shared {
                indices * PER_SHARED_SOURCE
            } else {
                indices * PER_SOURCE + job.extent(span) * PER_ELEMENT
            };
            let elsewhere = lines * line + sorted * PER_SORTED;
            self.picoseconds(job, self.share(job)) <= PER_ROUTE + elsewhere
        }
    }

    /// The cheapest share. Lines that interleave in memory may be worth taking together, even in more pieces.
    fn share(&self, job: &Job) -> Share {
        let (list, span) = (self.axes(Role::List)[0], self.count(job, Role::Span));
        let most_cells = MOST_CELLS.min(1 << (u64::from(self.target.workgroup_bytes) / cell_bytes(job)).ilog2());
        let usual = self.target.tuning.line_share;
        let cells = if cell_bytes(job) == WORD { 2 * usual } else { usual };
        let usual = (cells.min(most_cells) / span).min(2 * usual / job.extent(list)).max(1);
        // Enough lines fill whole quads, whatever their length.
        let grain = (QUAD / alignment(job.operand("table").size(), [span as i64])).min(1 << usual.ilog2());
        let share = |axis: usize, lines: u64| {
            let pieces = span.div_ceil(most_cells / lines.next_power_of_two());
            let whole = lines * span <= most_cells;
            Share { axis, lines, piece: if whole { span } else { span.div_ceil(pieces).next_multiple_of(SWEPT_LANES) } }
        };
        let shares = self.axes(Role::Line).into_iter().chain(self.axes(Role::Column)).flat_map(|axis| {
            let interleaved = self.is_across(job, axis) || self.rows_are_across(job, axis);
            let more = [2, 4, 8, 16].into_iter().filter(move |&lines| interleaved && lines > usual);
            [usual / grain * grain].into_iter().chain(more).map(move |lines| share(axis, lines.min(job.extent(axis))))
        });
        shares.min_by_key(|&share| self.picoseconds(job, share)).unwrap_or(share(list, 1))
    }

    /// Whether the indices and sources of neighbouring lines along `axis` lie nearer than those along the list.
    fn is_across(&self, job: &Job, axis: usize) -> bool {
        let walked = || job.operands.iter().filter(|operand| operand.side == Side::Results);
        let cost = |axis: usize| walked().map(|it| sectors(it, [(axis, SECTOR), (axis, 1)])).sum::<u64>();
        job.extent(axis) > 1 && cost(axis) < cost(self.axes(Role::List)[0])
    }

    fn rows_are_across(&self, job: &Job, axis: usize) -> bool {
        let strides = &job.operand("table").strides;
        strides[axis].abs() < strides[self.axes(Role::Span)[0]].abs()
    }

    fn workgroups(&self, job: &Job, Share { axis, lines, piece }: Share) -> u64 {
        let along = if self.roles[axis] == Role::List { 1 } else { job.extent(axis) };
        let others = job.results() / self.count(job, Role::List) / along;
        others * along.div_ceil(lines) * self.count(job, Role::Span).div_ceil(piece)
    }

    fn picoseconds(&self, job: &Job, share: Share) -> u64 {
        let ([list, span], lines) =
            ([Role::List, Role::Span].map(|role| self.axes(role)[0]), (share.axis, share.lines));
        let passes = if matches!(job.operator.kind, Kind::Sum { .. }) { 2 } else { 1 };
        let traffic = job.operands.iter().map(|operand| match operand.side {
            Side::Results => passes * sectors(operand, [lines, (list, job.extent(list))]),
            Side::Taps => 2 * sectors(operand, [lines, (span, share.piece)]),
        });
        let each =
            PER_WORKGROUP + traffic.sum::<u64>() * PER_SECTOR + passes * share.lines * job.extent(list) * PER_INDEX;
        each.saturating_mul(self.workgroups(job, share).max(BUSY_WORKGROUPS))
    }

    pub(super) fn fold_lines(&self, job: &Job, bounds: &[Bound]) -> Dispatch {
        let share @ Share { axis, lines, piece } = self.share(job);
        let [list, span] = [Role::List, Role::Span].map(|role| self.axes(role)[0]);
        let across = lines > 1 && self.is_across(job, axis);
        let (row_len, bundled, bundle_rows) =
            if across { (lines, axis, job.extent(list)) } else { (job.extent(list), list, lines) };
        let bundle = BUNDLE.min(row_len.next_power_of_two());
        let at = job.operands.iter().take_while(|operand| !operand.writes).count();
        let (rows, swept) = self.sweep(job, &bounds[at], share);
        let (row_cells, table_rows) = match rows {
            Rows::Joined => (lines * piece, 1),
            Rows::Along => (piece, lines),
            Rows::Across => (lines, piece),
        };
        let row_units = (row_cells + if swept.ragged { swept.lanes - 1 } else { 0 }).div_ceil(swept.lanes);
        let cells = (lines * piece).next_power_of_two().max(WORKGROUP);
        let busy = (row_len.div_ceil(bundle) * bundle_rows).max(row_units * table_rows).next_power_of_two();
        let workgroup = self.target.workgroup_for(cells * cell_bytes(job), WORKGROUP).min(busy.max(WORKGROUP));

        let mut walk =
            Walker::of_lines(self, job, bounds, axis, lines, Lines { cells, across, rows }, [workgroup, bundle]);
        for operand in job.operands.iter().filter(|operand| !operand.writes) {
            let fetched = operand.name == "source" && job.operator.kind == Kind::Cast;
            let (lanes, stride) = (if fetched { 1 } else { bundle }, operand.strides[bundled]);
            let others = (0..job.axes.len()).filter(|&other| other != bundled && job.extent(other) > 1);
            let along = [lanes].into_iter().chain(across.then_some(lines)).map(|step| stride * step as i64);
            let steps = others.map(|other| operand.strides[other]).chain(along).collect();
            walk.bind_runs(operand.name, &operand.strides, Runs { lanes, stride, ragged: true, steps });
            walk.launch.params.set(format!("{}_list", operand.name), Param::wrapping(operand.strides[list]));
        }
        walk.bind_runs("table", &job.operands[at].strides, swept);
        walk.number("along", &Vec::from_iter((0..job.axes.len()).map(|axis| i64::from(axis == span))), true);
        walk.launch.status(self.lines_check);
        let [line_cells, span_cells] = if rows == Rows::Across { [1, lines] } else { [piece, 1] };
        let (params, pieces) = (&mut walk.launch.params, job.extent(span).div_ceil(piece));
        let words = [("list_len", job.extent(list)), ("piece_len", piece), ("row_cells", row_cells)];
        for (name, value) in words.into_iter().chain([("line_cells", line_cells), ("span_cells", span_cells)]) {
            params.set(name, Param::word(value));
        }
        for (name, value) in [("row_bundles", row_len.div_ceil(bundle)), ("row_units", row_units), ("pieces", pieces)] {
            params.set(name, Param::divisor(value));
        }
        let dispatch = walk.finish_as(self.workgroups(job, share), job.results());
        Dispatch {
            work: dispatch.work.max(self.picoseconds(job, share).saturating_mul(SECTOR) / PER_SECTOR),
            ..dispatch
        }
    }

    /// How a share of the table is rewritten.
    fn sweep(&self, job: &Job, bound: &Bound, Share { axis, lines, piece }: Share) -> (Rows, Runs) {
        let (table, span) = (job.operand("table"), self.axes(Role::Span)[0]);
        let (rows, along, edges) = match (table.strides[axis], table.strides[span]) {
            (step, 1) if lines > 1 && step == piece as i64 => {
                (Rows::Joined, span, [lines * piece, job.extent(axis) * piece])
            }
            _ if lines > 1 && self.rows_are_across(job, axis) => (Rows::Across, axis, [lines, job.extent(axis)]),
            _ => (Rows::Along, span, [piece, job.extent(span)]),
        };
        if table.strides[along] != 1 {
            return (rows, Runs { lanes: 1, stride: 0, ragged: false, steps: Vec::new() });
        }
        let apart = |&other: &usize| other != along && job.extent(other) > 1 && (rows != Rows::Joined || other != axis);
        let steps = (0..job.axes.len()).filter(apart).map(|other| table.strides[other]);
        let edges = steps.chain(edges.map(|edge| edge as i64)).chain([table.origin(&job.axes) - bound.base]);
        (rows, Runs::in_units(table.size(), alignment(table.size(), edges).min(SWEPT_LANES * table.size())))
    }
}
