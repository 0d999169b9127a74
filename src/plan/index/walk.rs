//! Dispatches of `indexed.wgsl`, which explains slots, lanes and spans.

use super::sort::WORDS;
use super::tile::access_bytes;
use super::{Planner, Role};
use crate::kernel::{Holds, Indexed, Kind, Lines, Param, Pass, QUAD, Traversal, Updating, WORD};
use crate::plan::bind::Bound;
use crate::plan::job::{Job, Operand, Side, len};
use crate::plan::launch::{Launch, Runs, alignment};
use crate::plan::{Dispatch, Slot};

/// `claim.wgsl` has a desk for each invocation.
pub(super) const WORKGROUP: u64 = 256;

/// Slots per invocation of a pass that has nothing to do unless a check has failed, and should start few workgroups.
const IDLE_BATCH: u64 = 1024;

/// The most states that an invocation keeps in registers.
const FOLDED_LANES: u64 = 8;

/// Ragged rows that are shorter are gathered in bundles.
const SKEWED_ROW_BYTES: u64 = 32;

/// Indices that an invocation requests before it uses the first.
const INDEX_BATCH: u64 = 4;

/// Elements that share the lookup of their group where they are not adjacent.
const STRIDED_LANES: u64 = 4;

/// Bytes that an invocation writes of an indexed row that is not made of whole words.
const RAGGED_ROW_BYTES: u64 = 8;

/// Sources of one element that are requested before the first is folded.
const GROUP_RUN: u64 = 4;

/// The invocations of a band, which store a whole cache line; and the bands of a row, of which the last may be idle.
const BAND: u64 = 32;
const FEWEST_BANDS: u64 = 4;

/// One dispatch, while its operands are being added.
pub(super) struct Walker<'a> {
    planner: &'a Planner<'a>,
    job: &'a Job,
    bounds: &'a [Bound],
    /// The axes that are walked and their lengths, the fastest first.
    walked: Vec<(usize, u64)>,
    /// The lines in a slot of `lines.wgsl`.
    lines: Option<u64>,
    key: Indexed,
    pub launch: Launch<'a>,
}

impl Planner<'_> {
    /// A pass that visits each coordinate of a tile, and binds all its operands.
    pub(super) fn walk(&self, job: &Job, bounds: &[Bound], pass: Pass) -> Dispatch {
        let lens: Vec<u64> = job.axes.iter().map(|axis| len(&axis.results)).collect();
        let mut walk = Walker::new(self, job, bounds, pass, &lens);
        job.operands.iter().for_each(|operand| walk.bind(operand.name, &operand.strides));
        walk.launch.status(matches!(pass, Pass::Check | Pass::Search | Pass::Gather | Pass::Claim));
        if job.operator.kind == Kind::Cast && job.has("cells") && (pass != Pass::Settle || job.has("source")) {
            walk.describe_order();
        }
        if let Some(floors) = self.floors {
            walk.launch.array("floors", WORDS, Slot::Scratch(floors.slot), floors.len, false);
            walk.launch.params.set("floors", Param::word(floors.len));
            walk.launch.params.set("floor_shift", Param::Word(floors.shift));
        }
        walk.finish(job.results())
    }
}

impl<'a> Walker<'a> {
    /// Walks `lens` coordinates of each axis of a tile.
    pub fn new(planner: &'a Planner, job: &'a Job, bounds: &'a [Bound], pass: Pass, lens: &[u64]) -> Self {
        let tuning = &planner.target.tuning;
        let written = job.operands.iter().position(|it| it.writes).filter(|_| pass != Pass::Claim);
        let leader = &job.operands[written.unwrap_or(0)];
        // A list moves through the table as its indices do.
        let span_stride = planner.axes(Role::Span).last().map_or(0, |&axis| leader.strides[axis].unsigned_abs());
        let distance = |axis: usize| match (planner.roles[axis], leader.side) {
            _ if pass == Pass::Keys => (job.axes[axis].position_stride, 0),
            (Role::List, Side::Taps) => (span_stride, job.axes[axis].position_stride),
            _ => (leader.strides[axis].unsigned_abs(), 0),
        };
        let mut walked: Vec<(usize, u64)> = lens.iter().copied().enumerate().filter(|&(_, len)| len > 1).collect();
        walked.sort_by_key(|&(axis, _)| distance(axis));
        if walked.is_empty() {
            walked.push((planner.axes(Role::List)[0], 1));
        }

        let span = planner.count(job, Role::Span);
        let short_groups = planner.count(job, Role::List) / GROUP_RUN < span;
        let group_run = GROUP_RUN.div_ceil(if short_groups { 2 } else { 1 });
        let updates = matches!(pass, Pass::Lines | Pass::Claim | Pass::Groups | Pass::Settle);
        let key = Indexed {
            pass,
            update: if updates { planner.update } else { Updating::default() },
            index: None,
            short: planner.indexing.len < 1 << 31 && !planner.target.force_wide,
            ignores: false,
            workgroup: WORKGROUP,
            rank: 0,
            span_rank: 0,
            lane_axis: 0,
            lanes: 1,
            ragged: false,
            skewed: false,
            lines: None,
            clears: planner.clears(job, pass),
            band: 0,
            bundle: 1,
            batch: 1,
            run: if pass == Pass::Groups { group_run } else { 1 },
            fan: if pass == Pass::Groups { planner.fan(job) } else { 0 },
            offsets: Vec::new(),
            addressed: Vec::new(),
        };
        let mut walk =
            Self { planner, job, bounds, walked, lines: None, key, launch: Launch::new(job, planner.target) };
        if let (Pass::Gather | Pass::Store | Pass::Groups | Pass::Settle, Some(written)) = (pass, written) {
            walk.widen(leader, &bounds[written]);
        }
        // Under a list that every row shares, indices come from the cache, and a workgroup should cover more of a row.
        let in_columns = planner.roles[walk.walked[0].0] == Role::List && planner.count(job, Role::Column) > 1;
        walk.key.batch = match pass {
            Pass::Wipe | Pass::Search => IDLE_BATCH,
            Pass::Groups | Pass::Settle | Pass::Lines => 1,
            _ if walk.slots() < tuning.busy_invocations => 1,
            _ if walk.key.skewed => INDEX_BATCH.div_ceil(2),
            Pass::Gather if in_columns => (2 * INDEX_BATCH).div_ceil(walk.key.bundle),
            _ => INDEX_BATCH.div_ceil(walk.key.bundle),
        };
        walk
    }

    /// Walks the lines of a tile, in slots of so many `lines` along `axis`.
    pub fn of_lines(
        planner: &'a Planner,
        job: &'a Job,
        bounds: &'a [Bound],
        axis: usize,
        lines: u64,
        key: Lines,
        [workgroup, bundle]: [u64; 2],
    ) -> Self {
        let lens = Vec::from_iter(planner.collapsed(job, Role::List).axes.iter().map(|axis| len(&axis.results)));
        let mut walk = Self::new(planner, job, bounds, Pass::Lines, &lens);
        walk.walked.retain(|&(other, _)| other != axis);
        walk.walked.insert(0, (axis, lens[axis]));
        walk.key = Indexed { lines: Some(key), workgroup, bundle, ragged: true, ..walk.key };
        walk.launch.params.set("lines", Param::word(lines));
        Self { lines: Some(lines), ..walk }
    }

    /// Chooses lanes or bundles, so that `output` is stored in whole units and one index serves several elements.
    fn widen(&mut self, output: &Operand, bound: &Bound) {
        let (size, pass) = (self.job.operator.input.size(), self.key.pass);
        let stride = |nth: usize| output.strides[self.walked[nth].0];
        let has_lanes = |&nth: &usize| pass == Pass::Settle || self.planner.roles[self.walked[nth].0] == Role::Column;
        let column = (0..self.walked.len()).find(has_lanes);
        let row = self.walked[0].1;
        let in_rows = column == Some(0) && stride(0) == 1;
        let others = output.steps(&self.job.axes).filter(|&(len, stride)| len > 1 && stride != 1).map(|it| it.1);
        let unit = alignment(size, others.chain([row as i64, output.origin(&self.job.axes) - bound.base]));
        let dense = self
            .walked
            .iter()
            .try_fold(1, |step, &(axis, len)| (output.strides[axis] == step).then_some(step * len as i64));
        let bundles = pass == Pass::Gather && size < WORD && dense.is_some() && self.planner.spans_all(self.job);
        let lanes = match column {
            _ if in_rows && pass == Pass::Groups => (QUAD / size).min(FOLDED_LANES),
            _ if in_rows && pass == Pass::Settle && unit >= WORD => (unit / size).min(FOLDED_LANES),
            _ if in_rows && unit >= WORD => unit / size,
            _ if bundles && !(in_rows && row * size >= SKEWED_ROW_BYTES) => return self.key.bundle = WORD / size,
            _ if in_rows => {
                (self.key.lanes, self.key.ragged, self.key.skewed) = (RAGGED_ROW_BYTES / size, true, true);
                return;
            }
            Some(1..) if pass == Pass::Groups => STRIDED_LANES,
            _ => return,
        };
        let len = self.walked[column.unwrap_or(0)].1;
        self.key.lane_axis = column.unwrap_or(0);
        self.key.lanes = lanes.min(len.next_power_of_two());
        self.key.ragged = !len.is_multiple_of(self.key.lanes);
    }

    fn steps(&self, nth: usize) -> u64 {
        let skew = if self.key.skewed { WORD / self.job.operator.input.size() - 1 } else { 0 };
        if nth == self.key.lane_axis {
            (self.walked[nth].1 + skew).div_ceil(self.lines.unwrap_or(self.key.lanes))
        } else {
            self.walked[nth].1
        }
    }

    fn slots(&self) -> u64 {
        (0..self.walked.len()).map(|nth| self.steps(nth)).product()
    }

    /// Binds an operand of the tile, through which the slots move by `strides`.
    pub fn bind(&mut self, name: &'static str, strides: &[i64]) {
        self.bind_runs(name, strides, self.runs(self.job.operand(name)));
    }

    pub fn bind_runs(&mut self, name: &'static str, strides: &[i64], runs: Runs) {
        let at = self.job.operands.iter().take_while(|operand| operand.name != name).count();
        let (operand, bound) = (&self.job.operands[at], &self.bounds[at]);
        let sweeps = matches!(self.key.pass, Pass::Lines | Pass::Settle);
        let reads_old = self.key.update.include_self || (sweeps && !self.key.clears);
        if operand.writes && reads_old && matches!(operand.holds, Holds::Elements(_)) {
            self.launch.update(operand, bound, runs);
        } else {
            self.launch.access(operand, bound, runs);
        }
        self.step(name, strides, operand.side == Side::Taps && self.key.pass != Pass::Settle);
        if name == "index" {
            self.describe_indices();
        }
    }

    /// Gives each slot a number that is not the offset of a bound operand.
    pub fn number(&mut self, name: &'static str, strides: &[i64], addressed: bool) {
        self.launch.params.set(format!("{name}_origin"), Param::Word(0));
        self.step(name, strides, addressed);
    }

    fn step(&mut self, name: &'static str, strides: &[i64], addressed: bool) {
        self.key.offsets.push(name);
        for (nth, &(axis, _)) in self.walked.iter().enumerate() {
            self.launch.params.set(format!("{name}_axis{nth}"), Param::wrapping(strides[axis]));
        }
        if addressed {
            self.key.addressed.push(name);
            for (span, axis) in self.planner.axes(Role::Span).into_iter().rev().enumerate() {
                self.launch.params.set(format!("{name}_span{span}"), Param::wrapping(strides[axis]));
            }
        }
    }

    fn runs(&self, operand: &Operand) -> Runs {
        let Indexed { lanes, bundle, ragged, lane_axis, .. } = self.key;
        if bundle > 1 && operand.writes {
            let ragged = !self.slots().is_multiple_of(bundle);
            return Runs { lanes: bundle, stride: 1, ragged, steps: vec![bundle as i64] };
        }
        let (lanes, lane_axis, ragged) = match operand.name {
            "index" => (1, 0, false),
            _ if self.key.pass == Pass::Settle && !operand.writes => (1, 0, false),
            _ => (lanes, self.walked[lane_axis].0, ragged),
        };
        let step = |(axis, (len, stride)): (usize, (u64, i64))| {
            let lanes = if axis == lane_axis && !self.key.skewed { lanes } else { 1 };
            (len > lanes).then_some(stride * lanes as i64)
        };
        let steps = operand.steps(&self.job.axes).enumerate().filter_map(step).collect();
        Runs { lanes, stride: operand.strides[lane_axis], ragged, steps }
    }

    /// Where each slot is in its list or, for a pass that walks the table, which part of the list the tile has.
    fn describe_order(&mut self) {
        let (axes, lists) = (&self.job.axes, self.planner.axes(Role::List));
        if self.key.pass == Pass::Settle {
            let (taps, stride) = (&axes[lists[0]].taps, self.job.operand("source").strides[lists[0]]);
            self.launch.params.set("list_first", Param::word(taps.start));
            self.launch.params.set("list_len", Param::word(len(taps)));
            return self.launch.params.set("source_list", Param::wrapping(stride));
        }
        let (mut strides, mut step, mut origin) = (vec![0; axes.len()], 1, 0);
        for &axis in lists.iter().rev() {
            strides[axis] = step as i64;
            origin += axes[axis].results.start * step;
            step *= self.planner.whole[axis];
        }
        self.launch.params.set("order_origin", Param::word(origin));
        self.step("order", &strides, false);
    }

    fn describe_indices(&mut self) {
        let (indexing, axes, params) = (self.planner.indexing, &self.job.axes, &mut self.launch.params);
        (self.key.index, self.key.ignores) = (Some(self.planner.index_type.name()), indexing.ignore.is_some());
        params.set("len", Param::Pair(indexing.len));
        params.set("wrap", Param::Pair(indexing.valid().start.unsigned_abs()));
        params.set("ignore", Param::Pair(indexing.ignore.unwrap_or(0) as u64));
        let origin = axes.iter().map(|axis| axis.results.start * axis.position_stride).sum();
        params.set("position_origin", Param::Pair(origin));
        for (nth, &(axis, _)) in self.walked.iter().enumerate() {
            params.set(format!("position_axis{nth}"), Param::Pair(axes[axis].position_stride));
        }
    }

    /// Groups are named by keys, which count from the start of the tile's span; indices count from that of the table.
    fn describe_spans(&mut self) {
        for axis in self.planner.axes(Role::Span).into_iter().rev() {
            let (span, taps) = (self.key.span_rank, &self.job.axes[axis].taps);
            let (first, whole) =
                if self.key.pass == Pass::Groups { (0, len(taps)) } else { (taps.start, self.planner.whole[axis]) };
            for (name, value) in [("first", first), ("len", len(taps)), ("whole", whole)] {
                self.launch.params.set(format!("span{span}_{name}"), Param::Pair(value));
            }
            self.key.span_rank += 1;
        }
    }

    /// Where the list is walked and the slots before it, if their lines reach more of the table than the cache holds.
    fn banded_list(&self) -> Option<(usize, u64)> {
        let list = self.walked.iter().position(|&(axis, _)| self.planner.roles[axis] == Role::List)?;
        let row: u64 = (0..list).map(|nth| self.steps(nth)).product();
        let reached = row.saturating_mul(self.planner.count(self.job, Role::Span) * self.job.operator.input.size());
        let suits = matches!(self.key.pass, Pass::Gather | Pass::Store)
            && self.planner.roles[self.walked[0].0] == Role::Line
            && row >= FEWEST_BANDS * BAND * self.key.bundle
            && reached > self.planner.target.tuning.cache_bytes;
        suits.then_some((list, row))
    }

    /// `elements` is about how many the kernel moves.
    pub fn finish(mut self, elements: u64) -> Dispatch {
        let mut turns = self.slots().div_ceil(self.key.bundle);
        if let Some((list, row)) = self.banded_list() {
            let (rows, bands) = (self.slots() / row, row.div_ceil(BAND * self.key.bundle));
            (self.key.band, turns) = (BAND, rows * bands * BAND);
            self.launch.params.set("row_slots", Param::word(row));
            self.launch.params.set("lists", Param::word(rows / self.steps(list)));
            self.launch.params.set("list_rows", Param::divisor(self.steps(list)));
            self.launch.params.set("bands", Param::divisor(bands));
        }
        let workgroups = turns.div_ceil(WORKGROUP * self.key.batch);
        self.finish_as(workgroups, elements)
    }

    pub fn finish_as(mut self, workgroups: u64, elements: u64) -> Dispatch {
        self.key.rank = self.walked.len();
        if !self.key.addressed.is_empty() || self.key.pass == Pass::Groups {
            self.describe_spans();
        }
        for nth in 0..self.walked.len() - 1 {
            self.launch.params.set(format!("axis{nth}_steps"), Param::divisor(self.steps(nth)));
        }
        self.launch.params.set("slots", Param::word(self.slots()));
        self.launch.params.set("lane_axis_len", Param::word(self.walked[self.key.lane_axis].1));
        // The table counts only as far as it is touched.
        let moved = 2 * elements * self.job.operator.input.size();
        let scattered = access_bytes(self.key.pass) * self.planner.accesses(self.job).min(elements);
        let work = if matches!(self.key.pass, Pass::Wipe | Pass::Search) { 0 } else { moved.max(scattered) };
        Dispatch { work, ..self.launch.finish(Traversal::Indexed(self.key), workgroups, 0) }
    }
}
