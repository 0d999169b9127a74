//! The route that sorts the indices of a tile, and folds the sources of each element in the order of the list.

use super::sort::{ENTRY, Segments, Sorted, WORDS};
use super::walk::Walker;
use super::{Planner, Role, no_operator};
use crate::DType;
use crate::kernel::{Holds, Kind, Param, Pass, Updating, WORD};
use crate::plan::Slot;
use crate::plan::bind::Bound;
use crate::plan::cut::Cut;
use crate::plan::job::{Job, Operand};

/// The children of a node of partial results, where nodes with fewer would not fit in scratch.
const WIDEST_FAN: u64 = 64;

/// Keys are divided, which is exact below this.
const MAX_KEYS: u64 = 1 << 31;

/// The children of a node of partial results.
const FAN: u64 = 16;

impl Planner<'_> {
    pub(super) fn sort_and_fold(&mut self, job: Job) {
        self.clear_if_unpooling(&job);
        if self.count(&job, Role::List) > self.most_entries() && !self.can_resume(&job) {
            if resumes_with_self(&job, self.update) {
                // Named elements that start as the identity may as well include themselves.
                self.write_after_check(job.without("source"), Pass::Store);
                self.update.include_self = true;
            } else {
                self.short_sorts = true;
            }
        }
        // A list that is short anyway leaves the room too, for when the chunks of its source force a cut.
        self.short_sorts |=
            self.count(&job, Role::Line) * self.count(&job, Role::List) <= self.scratch_bytes() / ENTRY.size();
        self.cover(job, Pass::Groups);
    }

    fn most_entries(&self) -> u64 {
        self.scratch_bytes() * if self.short_sorts { 1 } else { 2 } / ENTRY.size()
    }

    /// A cut for a tile that is too large to be sorted and folded at once. The list is cut last.
    pub(super) fn cut_for_sorting(&self, job: &Job) -> Option<Cut> {
        let lines = self.count(job, Role::Line);
        let entries = lines * self.count(job, Role::List);
        let roles: &[Role] = if entries > self.most_entries() {
            &[Role::Line, Role::List]
        } else if lines * self.keys_per_line(job) >= MAX_KEYS {
            &[Role::Line, Role::Span]
        } else if self.partials(job, self.fan(job)) * job.operator.state_bytes() > self.scratch_bytes()
            || job.results() > self.target.tuning.dispatch_visits
        {
            &[Role::Line, Role::Column, Role::List]
        } else {
            &[]
        };
        self.halve(job, roles)
    }

    /// Covers a tile that needs `cut`, without rounding once for each part of a list.
    pub(super) fn cut_groups(&mut self, job: &Job, mut cut: Cut) {
        self.check_first();
        if self.roles[cut.axis] == Role::List {
            cut = self.halve(job, &[Role::List]).filter(|outermost| outermost.axis != cut.axis).unwrap_or(cut);
            if !self.can_resume(job) {
                let table = job.operand("table");
                let count = if job.operator.long { Holds::Plain("U64", 2 * WORD) } else { WORDS };
                let state = Holds::Plain("State", job.operator.state_bytes());
                let bytes = table.bytes(&job.axes) / table.size() * (state.size() + count.size());
                match self.halve(job, &[Role::Line, Role::Span, Role::Column]) {
                    Some(smaller) if bytes > self.scratch_bytes() * if self.short_sorts { 3 } else { 1 } => {
                        cut = smaller
                    }
                    _ => return self.carry(job, state, count),
                }
            }
        }
        self.cover_halves(job, cut, Pass::Groups);
    }

    /// Whether a later part of a list loses nothing by starting from what an earlier one has stored.
    pub(super) fn can_resume(&self, job: &Job) -> bool {
        let needs_self = job.operator.kind != Kind::Cast;
        (resumes_with_self(job, self.update) && (self.update.include_self || !needs_self)) || job.has("carried")
    }

    /// Collects a state and a count for each element of the tile in scratch, and updates the table once at the end.
    fn carry(&mut self, job: &Job, state: Holds, count: Holds) {
        let table = job.operand("table");
        let counts = self.zeroed(job, &Operand { name: "counts", holds: count, ..table.clone() });
        let carried = Operand { name: "carried", holds: state, ..table.in_scratch(&job.axes, self.slot("cells")) };
        self.cover(job.without("table").with(carried.clone()).with(counts.clone()), Pass::Groups);
        self.settle(&job.without("source"), &[carried, counts]);
    }

    pub(super) fn fold_groups(&mut self, job: &Job, bounds: &[Bound]) {
        let (lines, list) = (self.count(job, Role::Line), self.count(job, Role::List));
        let (entries, keys_per_line) = (lines * list, self.keys_per_line(job));
        let groups_per_line = list.min(keys_per_line);
        self.list_entries(job, bounds);
        let interleaved =
            self.axes(Role::Line).into_iter().any(|axis| axis > self.axes(Role::List)[0] && job.extent(axis) > 1);
        let count = if interleaved { 1 } else { lines };
        let segments = Segments { count, entries: entries / count, keys: lines / count * keys_per_line };
        let Sorted { entries: sorted, ranges, by_entry } = self.sort(segments);
        let fan = self.fan(job);
        let (levels, partials) = (self.levels(job, fan), self.partials(job, fan));
        let tree = (levels > 0).then(|| Slot::Scratch(self.slot("partials")));

        // The groups of a line, or the nodes of a level, are walked in the place of the list.
        let list_axis = self.axes(Role::List)[0];
        let mut first_node = 0;
        for level in 0..=levels {
            let (last, node_entries) = (level == levels, fan.pow(level + 1));
            let len = |axis: usize| match self.roles[axis] {
                _ if axis == list_axis && last => groups_per_line,
                _ if axis == list_axis => entries / node_entries,
                Role::Column => job.extent(axis),
                Role::Line if last => job.extent(axis),
                _ => 1,
            };
            let mut walk = Walker::new(self, job, bounds, Pass::Groups, &Vec::from_iter((0..job.axes.len()).map(len)));
            let mut groups = self.numbering(job, Role::Line, groups_per_line);
            groups[list_axis] = 1;
            walk.number("group", &groups, false);
            walk.number("column", &self.numbering(job, Role::Column, 1), false);
            if !self.sorts_sources(job) {
                walk.bind("source", &self.strides_on(job.operand("source"), |role| role == Role::Column));
            }
            walk.launch.array("entries", ENTRY, sorted, entries, false);
            if let Some(tree) = tree {
                walk.launch.array("partials", Holds::Plain("State", job.operator.state_bytes()), tree, partials, !last);
            }
            if last {
                walk.launch.array("ranges", ENTRY, ranges, lines * groups_per_line, false);
                walk.launch.params.set("by_entry", Param::Word(by_entry.into()));
                job.outputs().for_each(|output| walk.bind(output.name, &output.strides));
            }
            let params = &mut walk.launch.params;
            params.set("keys_per_line", Param::divisor(keys_per_line));
            params.set("levels", Param::Word(level));
            params.set("entries", Param::word(entries));
            params.set("columns", Param::word(self.count(job, Role::Column)));
            params.set("node_entries", Param::wrapping(node_entries as i64));
            params.set("first_node", Param::word(first_node));
            let dispatch = walk.finish(if last { job.results() } else { job.results() / node_entries });
            self.tiler.push(dispatch);
            first_node += entries / node_entries;
        }
    }

    /// Whether an entry can hold its source instead of the offset, which saves reading the sources in random order.
    fn sorts_sources(&self, job: &Job) -> bool {
        self.count(job, Role::Column) == 1 && job.operator.input.size() <= WORD
    }

    /// Writes an entry for each index, in row-major order.
    fn list_entries(&mut self, job: &Job, bounds: &[Bound]) {
        let slot = Slot::Scratch(self.slot("entries"));
        let listed = Job { operator: no_operator(), ..self.collapsed(job, Role::Column) };
        let lens: Vec<u64> = listed.axes.iter().map(|axis| axis.results.end - axis.results.start).collect();
        let lines = self.numbering(job, Role::Line, self.keys_per_line(job));
        let keys: Vec<i64> =
            lines.iter().zip(self.numbering(job, Role::Span, 1)).map(|(line, span)| line + span).collect();
        let mut walk = Walker::new(self, &listed, bounds, Pass::Keys, &lens);
        walk.bind("index", &job.operand("index").strides);
        walk.number("key", &keys, true);
        let sources = &job.operand("source").strides;
        if self.sorts_sources(job) {
            walk.bind("source", sources)
        } else {
            walk.number("source", sources, false)
        }
        walk.launch.array("entries", ENTRY, slot, listed.results(), true);
        walk.launch.status(true);
        walk.launch.params.set("spare_key", Param::word(self.keys_per_line(job) - 1));
        let dispatch = walk.finish(2 * listed.results());
        self.tiler.push(dispatch);
    }

    /// One for each element of the span, and a spare one if a good index can name none of them.
    fn keys_per_line(&self, job: &Job) -> u64 {
        self.count(job, Role::Span) + u64::from(self.indexing.ignore.is_some() || !self.spans_all(job))
    }

    /// The children of a node of partial results. An invocation folds fewer than twice as many on each level, one run
    /// after the other, so few children make a long group quick.
    pub(super) fn fan(&self, job: &Job) -> u64 {
        let fits = self.partials(job, FAN).saturating_mul(job.operator.state_bytes()) <= self.scratch_bytes();
        if fits { FAN } else { WIDEST_FAN }
    }

    /// Levels of partial results. Where the last source wins, nothing is folded.
    fn levels(&self, job: &Job, fan: u64) -> u32 {
        let longest_group = if job.operator.kind == Kind::Cast { 1 } else { self.count(job, Role::List) };
        (longest_group / 2).max(1).ilog(fan)
    }

    /// The states of all levels.
    fn partials(&self, job: &Job, fan: u64) -> u64 {
        let entries = self.count(job, Role::Line) * self.count(job, Role::List);
        (1..=self.levels(job, fan)).map(|level| entries / fan.pow(level)).sum::<u64>() * self.count(job, Role::Column)
    }

    /// Strides that number the axes of a role in row-major order, in steps of `step`, and are 0 on the others.
    fn numbering(&self, job: &Job, role: Role, mut step: u64) -> Vec<i64> {
        let mut strides = vec![0; job.axes.len()];
        for axis in self.axes(role).into_iter().rev() {
            strides[axis] = step as i64;
            step *= job.extent(axis);
        }
        strides
    }
}

/// Whether an element of the table holds all of the operator's state.
fn resumes_with_self(job: &Job, update: Updating) -> bool {
    let rounds = matches!(job.operator.input, DType::F16 | DType::BF16 | DType::C32 | DType::Bool);
    match job.operator.kind {
        Kind::Cast | Kind::Extreme { .. } => true,
        // A partial product can be out of range.
        Kind::Product => false,
        _ => !(update.mean || rounds),
    }
}
