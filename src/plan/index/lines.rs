//! The route on which a workgroup folds the sources of a few short lines in its own memory.

use super::claims::CELLS_PER_INDEX;
use super::walk::WORKGROUP;
use super::{Planner, Role};
use crate::DType;
use crate::kernel::{Kind, QUAD, Term, WORD};
use crate::plan::bind::Bound;
use crate::plan::job::{Job, Side};
use crate::plan::launch::{Runs, alignment};

/// A line is folded in at most this many pieces, each of which reads all its indices. More pay where they save a sort.
const LINE_PIECES: u64 = 2;
const SUMMED_PIECES: u64 = 4;

/// `fixed_point.wgsl` has room for this many terms. It also keeps a workgroup's loops short.
const LONGEST_LIST: u64 = 1 << 16;

/// The most elements that an invocation rewrites at once, which are all unrolled.
const SWEPT_LANES: u64 = 8;

/// Indices and sources that are further apart along a list would each cost a sector.
const LIST_STRIDE: u64 = 2;

/// Each this many lines make a sort as much slower again, while workgroups fold them side by side.
const LINES_PER_LIST: u64 = 32;

/// The most elements of a line that a workgroup folds, a power of two; more leave room for few workgroups.
const PIECE_ELEMENTS: u64 = 8192;

pub(super) fn cell_bytes(job: &Job) -> u64 {
    if matches!(job.operator.kind, Kind::Cast | Kind::Extreme { .. }) { WORD } else { 3 * WORD }
}

impl Planner<'_> {
    /// Whether the order of the sources need not matter, and lines are adjacent elements that keep the device busy.
    pub(super) fn suits_lines(&self, job: &Job) -> bool {
        let (&[list], &[span]) = (&self.axes(Role::List)[..], &self.axes(Role::Span)[..]) else { return false };
        let (tuning, indices) = (&self.target.tuning, job.extent(list));
        let order_free = match job.operator.kind {
            Kind::Cast | Kind::Integer { multiply: false } => true,
            Kind::Sum { term: Term::Value, .. } => job.operator.accumulator() == Some(DType::F32),
            _ => self.bids_for_extreme(job),
        };
        let sorts_each_line = matches!(job.operator.kind, Kind::Sum { .. }) && self.count(job, Role::Column) == 1;
        let pieces = if sorts_each_line { SUMMED_PIECES } else { LINE_PIECES };
        let mut walked = job.operands.iter().filter(|operand| operand.side == Side::Results);
        order_free
            && job.operand("table").strides[span] == 1
            && walked.all(|operand| operand.strides[list].unsigned_abs() <= LIST_STRIDE)
            && job.extent(span) <= (pieces * self.most_cells(job)).min(CELLS_PER_INDEX * indices)
            && indices <= LONGEST_LIST
            && indices <= tuning.line_list * (job.results() / indices).div_ceil(LINES_PER_LIST)
    }

    /// The elements that one workgroup has cells for.
    pub(super) fn most_cells(&self, job: &Job) -> u64 {
        PIECE_ELEMENTS.min(1 << (u64::from(self.target.workgroup_bytes) / cell_bytes(job)).ilog2())
    }

    /// How many lines a workgroup takes, if `outer` are the axes that count them. Several must lie back to back.
    pub(super) fn lines_together(&self, job: &Job, outer: &[(usize, u64)]) -> u64 {
        let (span, table) = (self.count(job, Role::Span), job.operand("table"));
        let back_to_back =
            |step: u64, &(axis, len): &(usize, u64)| (table.strides[axis] == step as i64).then_some(step * len);
        let share = self.target.tuning.line_share;
        let lines = (share.min(self.most_cells(job)) / span).min(2 * share / self.count(job, Role::List)).max(1);
        // Enough lines fill whole quads, whatever their length.
        let grain = (QUAD / alignment(table.size(), [span as i64])).min(1 << lines.ilog2());
        outer.iter().try_fold(span, back_to_back).map_or(1, |all| (lines / grain * grain).min(all / span))
    }

    pub(super) fn cells(&self, job: &Job, lines: u64) -> u64 {
        (lines * self.count(job, Role::Span)).next_power_of_two().max(WORKGROUP)
    }

    /// How the table is rewritten, by workgroups that take `lines` each.
    pub(super) fn sweep(&self, job: &Job, bound: &Bound, outer: &[(usize, u64)], lines: u64) -> Runs {
        let (table, span) = (job.operand("table"), self.count(job, Role::Span));
        let mut edges = vec![table.origin(&job.axes) - bound.base, (lines * span) as i64];
        match lines {
            1 => edges.extend(outer.iter().map(|&(axis, _)| table.strides[axis])),
            _ => edges.push(outer.iter().fold(span, |all, (_, len)| all * len) as i64),
        }
        let unit = alignment(table.size(), edges).min(SWEPT_LANES * table.size());
        Runs::in_units(table.size(), unit)
    }
}
