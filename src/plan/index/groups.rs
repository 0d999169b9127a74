//! The route that sorts the indices of a tile, and folds the sources of each element in the order of the list.

use super::sort::{ENTRY, Segments, Sorted, WORDS};
use super::walk::Walker;
use super::{Planner, Role, no_operator};
use crate::DType;
use crate::kernel::{Holds, Kind, Param, Pass, WORD};
use crate::plan::Slot;
use crate::plan::bind::Bound;
use crate::plan::cut::Cut;
use crate::plan::job::{Job, Operand};

/// The children of a node of partial results. An invocation folds fewer than twice as many on each level.
pub(super) const FAN: u64 = 64;

/// Keys are divided, which is exact below this.
const MAX_KEYS: u64 = 1 << 31;

impl Planner<'_> {
    /// A cut for a tile that is too large to be sorted and folded at once. The list is cut last.
    pub(super) fn cut_for_sorting(&self, job: &Job) -> Option<Cut> {
        let lines = self.count(job, Role::Line);
        let entries = lines * self.count(job, Role::List);
        let roles: &[Role] = if entries > 2 * self.scratch_bytes() / ENTRY.size() {
            &[Role::Line, Role::List]
        } else if lines * self.keys_per_line(job) >= MAX_KEYS {
            &[Role::Line, Role::Span]
        } else if self.partials(job) * job.operator.state_bytes() > self.scratch_bytes()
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
                    Some(smaller) if bytes > self.scratch_bytes() => cut = smaller,
                    _ => return self.carry(job, state, count),
                }
            }
        }
        self.cover_halves(job, cut, Pass::Groups);
    }

    /// Whether a later part of a list loses nothing by starting from what an earlier one has stored.
    fn can_resume(&self, job: &Job) -> bool {
        let rounds = matches!(job.operator.input, DType::F16 | DType::BF16 | DType::C32 | DType::Bool);
        let exact = match job.operator.kind {
            Kind::Cast => true,
            Kind::Extreme { .. } => self.update.include_self,
            _ => self.update.include_self && !self.update.mean && !rounds,
        };
        exact || carries(job)
    }

    /// Collects a state and a count for each element of the tile in scratch, and updates the table once at the end.
    fn carry(&mut self, job: &Job, state: Holds, count: Holds) {
        let table = job.operand("table");
        let counts = self.zeroed(job, &Operand { name: "counts", holds: count, ..table.clone() });
        let carried = Operand { name: "carried", holds: state, ..table.in_scratch(&job.axes, self.slot("cells")) };
        self.cover(job.without("table").with(carried.clone()).with(counts.clone()), Pass::Groups);
        self.settle(job, &[carried, counts]);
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
        let Sorted { entries: sorted, starts } = self.sort(segments);
        let (levels, partials) = (self.levels(job), self.partials(job));
        let tree = (levels > 0).then(|| Slot::Scratch(self.slot("partials")));

        // The groups of a line, or the nodes of a level, are walked in the place of the list.
        let list_axis = self.axes(Role::List)[0];
        let mut first_node = 0;
        for level in 0..=levels {
            let (last, node_entries) = (level == levels, FAN.pow(level + 1));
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
                walk.launch.array("starts", WORDS, starts, lines * groups_per_line + 1, false);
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

    /// Levels of partial results. Where the last source wins, nothing is folded.
    fn levels(&self, job: &Job) -> u32 {
        let longest_group = if job.operator.kind == Kind::Cast { 1 } else { self.count(job, Role::List) };
        (longest_group / 2).max(1).ilog(FAN)
    }

    /// The states of all levels.
    fn partials(&self, job: &Job) -> u64 {
        let entries = self.count(job, Role::Line) * self.count(job, Role::List);
        (1..=self.levels(job)).map(|level| entries / FAN.pow(level)).sum::<u64>() * self.count(job, Role::Column)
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

fn carries(job: &Job) -> bool {
    job.outputs().any(|output| output.name == "carried")
}
