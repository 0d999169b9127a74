//! The routes on which sources bid for elements with integer atomics, whose result does not depend on their order.

use super::sort::WORDS;
use super::{Planner, Role};
use crate::DType;
use crate::kernel::{Holds, Kind, Operator, Pass, Updating, WORD};
use crate::plan::cut::Cut;
use crate::plan::job::{Axis, Home, Job, Operand, Side};
use crate::plan::launch::SECTOR;

/// Clearing and reading this many cells costs about as much as sorting one index.
pub(super) const CELLS_PER_INDEX: u64 = 32;

/// Rows of this many elements are folded faster in groups than element by element.
pub(super) const GROUPED_ROW: u64 = 8;

/// An invocation of a large dispatch moves about this many elements. For less, a further dispatch does not pay.
const INVOCATION_ELEMENTS: u64 = 8;

/// A fill of this many elements for each busy invocation takes so long that a further dispatch does not count.
const CLAIMED_FILL: u64 = 256;

/// Long fills of rows of this many bytes first find out which indices repeat.
const CLAIMED_ROW_BYTES: u64 = 256;

/// Up to this many elements for each index, a destination fetches its sources in order.
const SWEPT_PER_INDEX: u64 = 12;

/// A fill that names one in this many rows, and would store parts of sectors, rewrites the table in order.
const SWEPT_PER_FILLED: u64 = 4;

/// Cells that do not fit in scratch are taken in up to this many passes over the list, which cost less than a sort.
const MOST_PASSES: u64 = 8;

/// Bids for an extreme that each cell gets before the first floors are found.
const BIDS_BEFORE_FLOORS: u64 = 7;

/// How often floors are found.
const FLOOR_ROUNDS: u64 = 2;

/// The least that each block of `1 << shift` cells holds.
#[derive(Clone, Copy)]
pub(super) struct Floors {
    pub slot: u32,
    pub len: u64,
    pub shift: u32,
}

impl Planner<'_> {
    /// Whether the operator is an extreme whose keys fit a bid, with a value to spare if cells must be marked.
    pub(super) fn bids_for_extreme(&self, job: &Job) -> bool {
        let dtype = job.operator.input;
        matches!(job.operator.kind, Kind::Extreme { .. })
            && dtype.size() <= WORD
            && (self.update.include_self || !matches!(dtype, DType::I32 | DType::U32))
    }

    /// Whether the bids fit a word, and the cells are few enough.
    pub(super) fn suits_claims(&self, job: &Job) -> bool {
        let (dtype, Updating { scaled, include_self, mean }) = (job.operator.input, self.update);
        let elementwise = dtype.size() <= WORD && self.count(job, Role::Column) < GROUPED_ROW;
        let order_free = match job.operator.kind {
            Kind::Cast if self.sweeps_fill(job) => true,
            // A constant needs no order. Bids only save writing a long row once for each time that it is named.
            Kind::Cast if !job.has("source") => {
                self.count(job, Role::Column) * dtype.size() >= CLAIMED_ROW_BYTES
                    && job.results() >= self.target.tuning.busy_invocations * CLAIMED_FILL
            }
            Kind::Cast => self.count(job, Role::List) < u64::from(u32::MAX),
            Kind::Extreme { .. } => elementwise && self.bids_for_extreme(job),
            Kind::Integer { multiply } => {
                elementwise && include_self && !(multiply || mean || scaled && dtype == DType::Bool)
            }
            _ => false,
        };
        let (span, room) = (self.count(job, Role::Span), self.scratch_bytes() / WORD);
        let few = span.saturating_mul(self.count(job, Role::Line)) <= room / CELLS_PER_INDEX;
        let per_index = if span <= room { CELLS_PER_INDEX } else { SWEPT_PER_INDEX };
        order_free && span <= MOST_PASSES * room && (few || span / per_index <= self.count(job, Role::List))
    }

    fn sweeps_fill(&self, job: &Job) -> bool {
        let (columns, size) = (self.count(job, Role::Column), job.operator.input.size());
        let row = job.results() / self.accesses(job) * size;
        !job.has("source")
            && columns > 1
            && row < CLAIMED_ROW_BYTES
            && !row.is_multiple_of(SECTOR)
            && (self.indexing.len / SWEPT_PER_FILLED..u32::MAX.into()).contains(&self.count(job, Role::List))
            && job.results() >= self.target.tuning.busy_invocations * INVOCATION_ELEMENTS
    }

    /// A cut for a tile whose `cells` do not fit. Lines that share their sectors of the table stay together if they can.
    fn cut_for_cells(&self, job: &Job, cells: &Operand) -> Option<Cut> {
        let (table, passes) = (job.operand("table"), cells.bytes(&job.axes).div_ceil(self.scratch_bytes()));
        let roles: &[Role] = if job.operator.kind == Kind::Cast { &[Role::Line] } else { &[Role::Line, Role::Column] };
        let apart = |cut: &Cut| table.strides[cut.axis].unsigned_abs() * table.size() * (job.extent(cut.axis) / 2);
        let between_lines = self.halve(job, roles).filter(|cut| apart(cut) >= 2 * SECTOR || passes > MOST_PASSES);
        between_lines
            .or_else(|| self.halve(job, &[Role::Span]))
            .or_else(|| self.halve(job, roles))
            .filter(|_| passes > 1)
    }

    pub(super) fn claim(&mut self, job: Job) {
        let by_position = job.operator.kind == Kind::Cast;
        let mut bidding = job.without("table");
        let mut cells = job.operand("table").clone();
        if by_position {
            bidding = self.collapsed(&bidding.without("source"), Role::Column);
            cells.strides = self.strides_on(&cells, |role| role != Role::Column);
        }
        (cells.name, cells.holds) = ("cells", Holds::Plain("atomic<u32>", WORD));
        if let Some(cut) = self.cut_for_cells(&job, &cells) {
            self.check_first();
            return cut.apply(&job).into_iter().for_each(|half| self.claim(half));
        }
        let cells = self.zeroed(&job, &cells);
        self.bid(bidding.with(cells.clone()));
        let cells = Operand { holds: WORDS, writes: false, ..cells };
        match by_position {
            false => self.settle(&job.without("source"), &[cells]),
            true if self.suits_sweep(&job) || self.sweeps_fill(&job) => self.settle(&job, &[cells]),
            true => {
                self.clear_if_unpooling(&job);
                self.cover(job.with(cells), Pass::Store);
            }
        }
    }

    /// Whether the table should fetch its winners in order, since they would write many single elements out of order.
    fn suits_sweep(&self, job: &Job) -> bool {
        let &[list] = &self.axes(Role::List)[..] else { return false };
        let table = job.operand("table");
        let innermost = job.axes_by_span(table).into_iter().rfind(|&axis| table.strides[axis] != 0);
        job.has("source")
            && innermost.is_some_and(|axis| self.roles[axis] != Role::Column)
            && self.indexing.len <= SWEPT_PER_INDEX * job.extent(list)
    }

    /// Once each cell has had a few bids for an extreme, most later ones lose. So a long list bids in growing rounds,
    /// each of which drops the bids that are below the floors left by the last.
    fn bid(&mut self, mut job: Job) {
        let (tuning, axis) = (&self.target.tuning, self.axes(Role::List)[0]);
        let (list, busy) = (job.extent(axis), tuning.busy_invocations * INVOCATION_ELEMENTS);
        let mut at = (BIDS_BEFORE_FLOORS * self.count(&job, Role::Span)).max(busy / (job.results() / list));
        let rounds = if matches!(job.operator.kind, Kind::Extreme { .. }) { FLOOR_ROUNDS } else { 0 };
        for _ in 0..rounds {
            if at + at / 4 >= list {
                break;
            }
            let [round, rest] = Cut { axis, side: Side::Results, at }.apply(&job);
            self.cover(round, Pass::Claim);
            self.find_floors(&job);
            (job, at) = (rest, 2 * at);
        }
        self.cover(job, Pass::Claim);
        self.floors = None;
    }

    fn find_floors(&mut self, job: &Job) {
        let cells = job.operand("cells");
        let count = cells.bytes(&job.axes) / WORD;
        let block = count.div_ceil(self.target.tuning.floors).next_power_of_two();
        let floors = Floors { slot: self.slot("floors"), len: count / block, shift: block.ilog2() };
        let words = Operand { holds: Holds::Elements(WORD), offset: 0, ..cells.clone() };
        let x = Operand { name: "x", writes: false, strides: vec![block as i64, 1], ..words.clone() };
        let y =
            Operand { name: "y", home: Home::Scratch(floors.slot), side: Side::Results, strides: vec![1, 0], ..words };
        let kind = Kind::Extreme { smallest: true, magnitudes: false };
        let least = Operator { kind, input: DType::U32, outputs: vec![DType::U32], long: false };
        self.tiler.cover(Job::new(least, vec![Axis::kept(floors.len), Axis::reduced(block)], vec![x, y]).simplified());
        self.floors = Some(floors);
    }
}
