//! Dispatches of `indexed.wgsl`, which explains slots, items and spans.

use super::sort::WORDS;
use crate::kernel::{Holds, Indexed, Lines, Param, Pass, Role, Traversal, Updating, VEC4, WORD, alignment};
use crate::plan::device::Work;
use crate::plan::ir::{IndexAxis, IndexJob, Operand, Side, len};
use crate::plan::output::{Dispatch, Slot};
use crate::plan::tile::{Bound, Launch, Runs, Tile};

/// `claim.wgsl` has a desk for each invocation.
pub const WORKGROUP: u64 = 256;

/// Slots per invocation of a pass that has nothing to do unless a check has failed, and should start few workgroups.
const IDLE_BATCH: u64 = 1024;

/// The most states that an invocation keeps in registers.
const FOLDED_ITEMS: u64 = 8;

/// Ragged rows that are shorter are gathered in bundles.
const SKEWED_ROW_BYTES: u64 = 32;

/// Indices that an invocation requests before it uses the first.
const INDEX_BATCH: u64 = 4;

/// Bytes that an invocation writes of an indexed row that is not made of whole words.
const RAGGED_ROW_BYTES: u64 = 8;

/// Sources of one element that are requested before the first is folded.
const GROUP_RUN: u64 = 4;

/// One dispatch, while its operands are being added.
pub struct Walker<'a> {
    job: IndexJob<'a>,
    bounds: &'a [Bound],
    /// The axes that are walked and their lengths, the fastest first.
    walked: Vec<(usize, u64)>,
    /// The lines in a slot of `lines.wgsl`.
    lines: Option<u64>,
    pub key: Indexed,
    pub launch: Launch<'a>,
}

/// A pass that visits each coordinate of a tile, and binds all its operands.
pub fn dispatch(tile: &Tile, job: IndexJob, pass: Pass) -> Dispatch {
    let lens: Vec<u64> = job.axes.iter().map(|axis| len(&axis.results)).collect();
    let mut walk = Walker::new(tile, job, pass, &lens);
    job.operands.iter().for_each(|operand| walk.bind(operand.role, &operand.strides));
    walk.launch.status(matches!(pass, Pass::Check | Pass::Search | Pass::Gather | Pass::Claim));
    if job.operator.describe().copies && job.has(Role::Cells) {
        walk.describe_order();
    }
    if let Some(floors) = job.indexed.bounds {
        walk.launch.array(Role::Bounds, WORDS, Slot::Scratch(floors.slot), floors.len, false);
        walk.launch.params.set("floors", Param::word(floors.len));
        walk.launch.params.set("floor_shift", Param::Word(floors.shift));
    }
    walk.finish(job.results())
}

impl<'a> Walker<'a> {
    /// Walks `lens` coordinates of each axis of a tile.
    pub fn new(tile: &Tile<'a>, job: IndexJob<'a>, pass: Pass, lens: &[u64]) -> Self {
        let bounds = tile.bounds;
        let tuning = &tile.target.tuning;
        let written = job.operands.iter().position(|it| it.writes).filter(|_| pass != Pass::Claim);
        let leader = &job.job.operands[written.unwrap_or(0)];
        // A list moves through the table as its indices do.
        let span_stride = job.axes_of(IndexAxis::Indexed).last().map_or(0, |&axis| leader.strides[axis].unsigned_abs());
        let distance = |axis: usize| match (job.kind_of(axis), leader.side) {
            _ if pass == Pass::Keys => (job.axes[axis].position_stride, 0),
            (IndexAxis::List, Side::Taps) => (span_stride, job.axes[axis].position_stride),
            _ => (leader.strides[axis].unsigned_abs(), 0),
        };
        let mut walked: Vec<(usize, u64)> = lens.iter().copied().enumerate().filter(|&(_, len)| len > 1).collect();
        walked.sort_by_key(|&(axis, _)| distance(axis));
        if walked.is_empty() {
            walked.push((job.axes_of(IndexAxis::List)[0], 1));
        }

        let span = job.count(IndexAxis::Indexed);
        let short_groups = job.count(IndexAxis::List) / GROUP_RUN < span;
        let group_run = GROUP_RUN.div_ceil(if short_groups { 2 } else { 1 });
        let updates = matches!(pass, Pass::Lines | Pass::Claim | Pass::Groups | Pass::Settle);
        let key = Indexed {
            pass,
            update: if updates { job.indexed.update } else { Updating::default() },
            index: None,
            short: job.indexed.indexing.len < 1 << 31 && !tile.target.force_wide,
            ignores: false,
            workgroup: WORKGROUP,
            rank: 0,
            span_rank: 0,
            items: 1,
            ragged: false,
            skewed: false,
            lines: None,
            clears: job.clears(),
            bundle: 1,
            batch: 1,
            run: if pass == Pass::Groups { group_run } else { 1 },
            fan: 0,
            offsets: Vec::new(),
            addressed: Vec::new(),
        };
        let mut walk = Self { job, bounds, walked, lines: None, key, launch: Launch::new(job.job, tile.target) };
        if let (Pass::Gather | Pass::Store | Pass::Groups | Pass::Settle, Some(written)) = (pass, written) {
            walk.widen(leader, &bounds[written]);
        }
        // Under a list that every row shares, indices come from the cache, and a workgroup should cover more of a row.
        let in_columns = job.kind_of(walk.walked[0].0) == IndexAxis::List && job.count(IndexAxis::Slice) > 1;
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
        tile: &Tile<'a>,
        job: IndexJob<'a>,
        axis: usize,
        lines: u64,
        key: Lines,
        [workgroup, bundle]: [u64; 2],
    ) -> Self {
        let lens = Vec::from_iter(job.first_of(IndexAxis::List).axes.iter().map(|axis| len(&axis.results)));
        let mut walk = Self::new(tile, job, Pass::Lines, &lens);
        walk.walked.retain(|&(other, _)| other != axis);
        walk.walked.insert(0, (axis, lens[axis]));
        walk.key = Indexed { lines: Some(key), workgroup, bundle, ragged: true, ..walk.key };
        walk.launch.params.set("lines", Param::word(lines));
        Self { lines: Some(lines), ..walk }
    }

    /// Chooses items or bundles, so that `output` is stored in whole units and one index serves several elements.
    fn widen(&mut self, output: &Operand, bound: &Bound) {
        let (size, pass) = (self.job.operator.input.size(), self.key.pass);
        let stride = |nth: usize| output.strides[self.walked[nth].0];
        let has_items = |&nth: &usize| pass == Pass::Settle || self.job.kind_of(self.walked[nth].0) == IndexAxis::Slice;
        let column = (0..self.walked.len()).find(has_items);
        let row = self.walked[0].1;
        let in_rows = column == Some(0) && stride(0) == 1;
        let others = output.steps(&self.job.axes).filter(|&(len, stride)| len > 1 && stride != 1).map(|it| it.1);
        let unit = alignment(size, others.chain([row as i64, output.origin(&self.job.axes) - bound.base]));
        let dense = self
            .walked
            .iter()
            .try_fold(1, |step, &(axis, len)| (output.strides[axis] == step).then_some(step * len as i64));
        let bundles = pass == Pass::Gather && size < WORD && dense.is_some() && self.job.has_whole_lines();
        let items = match column {
            _ if in_rows && pass == Pass::Groups => (VEC4 / size).min(FOLDED_ITEMS),
            _ if in_rows && pass == Pass::Settle && unit >= WORD => (unit / size).min(FOLDED_ITEMS),
            _ if in_rows && unit >= WORD => unit / size,
            _ if bundles && !(in_rows && row * size >= SKEWED_ROW_BYTES) => return self.key.bundle = WORD / size,
            _ if in_rows => {
                (self.key.items, self.key.ragged, self.key.skewed) = (RAGGED_ROW_BYTES / size, true, true);
                return;
            }
            _ => return,
        };
        self.key.items = items.min(row.next_power_of_two());
        self.key.ragged = !row.is_multiple_of(self.key.items);
    }

    fn steps(&self, nth: usize) -> u64 {
        let skew = if self.key.skewed { WORD / self.job.operator.input.size() - 1 } else { 0 };
        if nth == 0 {
            (self.walked[nth].1 + skew).div_ceil(self.lines.unwrap_or(self.key.items))
        } else {
            self.walked[nth].1
        }
    }

    fn slots(&self) -> u64 {
        (0..self.walked.len()).map(|nth| self.steps(nth)).product()
    }

    /// Binds an operand of the tile, through which the slots move by `strides`.
    pub fn bind(&mut self, name: Role, strides: &[i64]) {
        self.bind_runs(name, strides, self.runs(self.job.operand(name)));
    }

    pub fn bind_runs(&mut self, name: Role, strides: &[i64], runs: Runs) {
        let at = self.job.place_of(name);
        let (operand, bound) = (&self.job.job.operands[at], &self.bounds[at]);
        let sweeps = matches!(self.key.pass, Pass::Lines | Pass::Settle);
        let reads_old = self.key.update.include_self || (sweeps && !self.key.clears);
        if operand.writes && reads_old && matches!(operand.holds, Holds::Elements(_)) {
            self.launch.update(operand, bound, runs);
        } else {
            self.launch.access(operand, bound, runs);
        }
        self.step(name.to_string(), strides, operand.side == Side::Taps && self.key.pass != Pass::Settle);
        if name == Role::Index {
            self.describe_indices();
        }
    }

    /// Gives each slot a number that is not the offset of a bound operand.
    pub fn number(&mut self, name: &'static str, strides: &[i64], addressed: bool) {
        self.launch.params.set(name, Param::Struct("Numbering".into(), vec![("origin".into(), Param::Word(0))]));
        self.step(name.into(), strides, addressed);
    }

    fn step(&mut self, name: String, strides: &[i64], addressed: bool) {
        self.key.offsets.push(name.clone());
        for (nth, &(axis, _)) in self.walked.iter().enumerate() {
            self.launch.params.set(format!("{name}_axis{nth}"), Param::wrapping(strides[axis]));
        }
        if addressed {
            self.key.addressed.push(name.clone());
            for (span, axis) in self.job.axes_of(IndexAxis::Indexed).into_iter().rev().enumerate() {
                self.launch.params.set(format!("{name}_span{span}"), Param::wrapping(strides[axis]));
            }
        }
    }

    fn runs(&self, operand: &Operand) -> Runs {
        let Indexed { items, bundle, ragged, .. } = self.key;
        if bundle > 1 && operand.writes {
            let ragged = !self.slots().is_multiple_of(bundle);
            return Runs { items: bundle, stride: 1, ragged, steps: vec![bundle as i64] };
        }
        let (items, item_axis, ragged) = match operand.role {
            Role::Index => (1, 0, false),
            _ if self.key.pass == Pass::Settle && !operand.writes => (1, 0, false),
            _ => (items, self.walked[0].0, ragged),
        };
        let step = |(axis, (len, stride)): (usize, (u64, i64))| {
            let items = if axis == item_axis && !self.key.skewed { items } else { 1 };
            (len > items).then_some(stride * items as i64)
        };
        let steps = operand.steps(&self.job.axes).enumerate().filter_map(step).collect();
        Runs { items, stride: operand.strides[item_axis], ragged, steps }
    }

    /// Where each slot is in its list or, for a pass that walks the table, which part of the list the tile has.
    fn describe_order(&mut self) {
        let (axes, lists) = (&self.job.job.axes, self.job.axes_of(IndexAxis::List));
        if self.key.pass == Pass::Settle {
            let (taps, stride) = (&axes[lists[0]].taps, self.job.operand(Role::Source).strides[lists[0]]);
            self.launch.params.set("list_first", Param::word(taps.start));
            self.launch.params.set("list_len", Param::word(len(taps)));
            return self.launch.params.set("source_list", Param::wrapping(stride));
        }
        let (mut strides, mut step, mut origin) = (vec![0; axes.len()], 1, 0);
        for &axis in lists.iter().rev() {
            strides[axis] = step as i64;
            origin += axes[axis].results.start * step;
            step *= self.job.whole(axis);
        }
        self.launch
            .params
            .set("order", Param::Struct("Numbering".into(), vec![("origin".into(), Param::word(origin))]));
        self.step("order".into(), &strides, false);
    }

    fn describe_indices(&mut self) {
        let (indexing, axes, params) = (&self.job.indexed.indexing, &self.job.job.axes, &mut self.launch.params);
        (self.key.index, self.key.ignores) = (Some(self.job.indexed.index_type.name()), indexing.ignore.is_some());
        params.set("first_round_done", self.job.indexed.first_round_done);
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
        for axis in self.job.axes_of(IndexAxis::Indexed).into_iter().rev() {
            let (span, taps) = (self.key.span_rank, &self.job.job.axes[axis].taps);
            let (first, whole) =
                if self.key.pass == Pass::Groups { (0, len(taps)) } else { (taps.start, self.job.whole(axis)) };
            for (name, value) in [("first", first), ("len", len(taps)), ("whole", whole)] {
                self.launch.params.set(format!("span{span}_{name}"), Param::Pair(value));
            }
            self.key.span_rank += 1;
        }
    }

    /// `elements` is about how many the kernel moves.
    pub fn finish(self, elements: u64) -> Dispatch {
        let turns = self.slots().div_ceil(self.key.bundle);
        let workgroups = turns.div_ceil(WORKGROUP * self.key.batch);
        let work = work(self.job, self.key.pass, elements);
        self.finish_as(workgroups, work)
    }

    pub fn finish_as(mut self, workgroups: u64, work: Work) -> Dispatch {
        self.key.rank = self.walked.len();
        if !self.key.addressed.is_empty() || self.key.pass == Pass::Groups {
            self.describe_spans();
        }
        for nth in 0..self.walked.len() - 1 {
            self.launch.params.set(format!("axis{nth}_steps"), Param::divisor(self.steps(nth)));
        }
        self.launch.params.set("slots", Param::word(self.slots()));
        self.launch.params.set("item_axis_len", Param::word(self.walked[0].1));
        self.launch.finish(Traversal::Indexed(self.key), Param::Absent, workgroups, work)
    }
}

/// What a pass takes that moves about so many `elements`. The table counts only as far as it is touched.
pub fn work(job: IndexJob, pass: Pass, elements: u64) -> Work {
    let accesses = job.accesses().min(elements) as f64;
    let moving = Work::streaming(elements.saturating_mul(2 * job.operator.input.size()));
    match pass {
        Pass::Wipe | Pass::Search => Work::streaming(0),
        // A store out of order also fetches its sector, and writes it back.
        Pass::Store => Work { random_accesses: 3.0 * accesses, ..moving },
        _ => Work { random_accesses: accesses, ..moving },
    }
}
