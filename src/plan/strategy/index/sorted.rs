//! Writes by index through a stable radix sort and a segmented reduction.
//!
//! Each index becomes an entry: a key that names its element, and its source or the offset of that. After the sort, the
//! sources of each element are a segment, which is folded in the order of the list. So any operator gives the same bits on
//! each run.
//!
//! A list that is too long for one sort is cut. Later parts resume from the table where that loses nothing, and otherwise
//! carry states in scratch, so that each element is rounded once.

use super::sort::{self, ENTRY, Segments, Sorted, WORDS};
use super::stages::{dispatches, unplanned, visiting_sources};
use super::walk::Walker;
use crate::kernel::{Holds, Operator, Param, Pass, Role, WORD};
use crate::plan::device::Work;
use crate::plan::ir::{Cut, IndexAxis, IndexJob, Job, Operand};
use crate::plan::output::{Dispatch, Slot};
use crate::plan::tile::{Offer, Stage, Stages, Tile};

/// Keys are divided, which is exact below this.
const MAX_KEYS: u64 = 1 << 31;

/// The children of a node of partial results, and the same where nodes with fewer would not fit in scratch.
const FAN: u64 = 16;
const WIDEST_FAN: u64 = 64;

/// The entries of a sort, and the states that are carried, take up to so many scratch buffers of the usual size.
const ENTRY_BUFFERS: u64 = 2;
const CARRIED_BUFFERS: u64 = 3;

/// The dispatches of a sort on two digits, with those of its keys and its segments.
const DISPATCHES: u64 = 9;

/// What the passes of a sort take for an entry, as accesses out of order.
const ACCESSES_PER_ENTRY: f64 = 2.0;

pub fn offer(tile: &Tile) -> Option<Offer> {
    let job = tile.job.by_index()?;
    if job.indexed.pass == Some(Pass::Groups) {
        return cut_for_room(tile, job).map(|cut| Offer::cut(work(job), cut));
    }
    let job = unplanned(tile).filter(|job| job.has(Role::Source))?;
    let mut stages = Stages::new(tile.scratch);
    stages.clear_if_unpooling(job);
    let mut sorting = job.job.clone();
    if job.count(IndexAxis::List) > most_entries(tile) && !can_resume(job) && resumes_with_self(job) {
        // Named elements that start as the identity may as well include themselves.
        sorting = stages.check(job);
        stages.job(sorting.clone().without(Role::Source).in_pass(Pass::Store));
        sorting = sorting.changed(|indexed| indexed.update.include_self = true);
    }
    stages.job(sorting.in_pass(Pass::Groups));
    Some(Offer::stages(work(job), stages))
}

fn work(job: IndexJob) -> Work {
    let sorting = Work { random_accesses: ACCESSES_PER_ENTRY * entries(job) as f64, ..dispatches(DISPATCHES) };
    visiting_sources(job) + sorting
}

fn entries(job: IndexJob) -> u64 {
    job.count(IndexAxis::Batch) * job.count(IndexAxis::List)
}

fn most_entries(tile: &Tile) -> u64 {
    ENTRY_BUFFERS * tile.scratch.usual_bytes() / ENTRY.size()
}

/// One for each element of a line, and a spare one if a good index can name none of them.
fn keys_per_line(job: IndexJob) -> u64 {
    job.count(IndexAxis::Indexed) + u64::from(job.indexed.indexing.ignore.is_some() || !job.has_whole_lines())
}

/// Whether an element of the table holds all of the operator's state.
fn resumes_with_self(job: IndexJob) -> bool {
    job.operator.describe().resumes && !job.indexed.update.mean
}

/// Whether a later part of a list loses nothing by starting from what an earlier one has stored.
pub fn can_resume(job: IndexJob) -> bool {
    let keeps_earlier_parts = job.indexed.update.include_self || job.operator.describe().copies;
    (resumes_with_self(job) && keeps_earlier_parts) || job.has(Role::Carried)
}

/// A cut for a tile that is too large to be sorted and folded at once. The list is cut last.
fn cut_for_room(tile: &Tile, job: IndexJob) -> Option<Cut> {
    use IndexAxis::{Batch, Indexed, List, Slice};
    if entries(job) > most_entries(tile) {
        return Cut::of_kind(job, &[Batch, List]);
    }
    if job.count(Batch) * keys_per_line(job) >= MAX_KEYS {
        return Cut::of_kind(job, &[Batch, Indexed]);
    }
    let (tree, [entries, spare, histogram]) = (Tree::of(tile, job), sort::buffers(entries(job)));
    if tree.bytes() > tile.scratch.usual_bytes() {
        return Cut::of_kind(job, &[Batch, Slice, List]);
    }
    Cut::of_kind(job, &[Batch, List]).filter(|_| !tile.scratch.fits(&[entries, spare, histogram, tree.bytes()]))
}

/// The stages of a tile that needs `cut`, which do not round once for each part of a list.
pub fn cut(tile: &Tile, job: IndexJob, mut cut: Cut) -> Stages {
    let mut stages = Stages::new(tile.scratch);
    let checked = stages.check(job);
    if job.kind_of(cut.axis) == IndexAxis::List {
        // Only a cut of the outermost list axis keeps the order of the list.
        cut = Cut::of_kind(job, &[IndexAxis::List]).filter(|outermost| outermost.axis != cut.axis).unwrap_or(cut);
        if !can_resume(job) {
            let carried = carried(job);
            let sizes = carried.each_ref().map(|operand| operand.bytes(&job.axes));
            let fits =
                sizes.iter().sum::<u64>() <= CARRIED_BUFFERS * tile.scratch.usual_bytes() && tile.scratch.fits(&sizes);
            match Cut::of_kind(job, &[IndexAxis::Batch, IndexAxis::Indexed, IndexAxis::Slice]) {
                Some(smaller) if !fits => cut = smaller,
                _ => return carrying(stages, job, checked, carried),
            }
        }
    }
    stages.pieces(cut.apply(&checked));
    stages
}

/// A count and a state for each element of the table.
fn carried(job: IndexJob) -> [Operand; 2] {
    let count = if job.operator.long { Holds::Plain("U64", 2 * WORD) } else { WORDS };
    let state = Holds::Plain("State", job.operator.state_bytes());
    [(Role::Counts, count), (Role::Carried, state)].map(|(role, holds)| Operand {
        role,
        holds,
        ..job.operand(Role::Table).clone()
    })
}

/// Collects the counts and states in scratch, and updates the table once at the end.
fn carrying(mut stages: Stages, job: IndexJob, checked: Job, [counts, states]: [Operand; 2]) -> Stages {
    let counts = stages.zeroed(&counts, &job.axes);
    let states = stages.pack(&states, &job.axes);
    stages.job(checked.without(Role::Table).with(states.clone()).with(counts.clone()));
    stages.settle(job, &[states, counts], false);
    stages
}

/// The partial results over the sorted entries, which keep a long segment from falling to one invocation.
#[derive(Clone, Copy)]
struct Tree {
    /// An invocation folds fewer than twice as many on each level, one after the other, so few make a long segment quick.
    fan: u64,
    levels: u32,
    states: u64,
    state_bytes: u64,
}

impl Tree {
    fn of(tile: &Tile, job: IndexJob) -> Self {
        let narrow = Self::with_fan(job, FAN);
        if narrow.bytes() <= tile.scratch.usual_bytes() { narrow } else { Self::with_fan(job, WIDEST_FAN) }
    }

    fn with_fan(job: IndexJob, fan: u64) -> Self {
        // Where the last source wins, nothing is folded.
        let longest_segment = if job.operator.describe().copies { 1 } else { job.count(IndexAxis::List) };
        let levels = (longest_segment / 2).max(1).ilog(fan);
        let nodes: u64 = (1..=levels).map(|level| entries(job) / fan.pow(level)).sum();
        Self { fan, levels, states: nodes * job.count(IndexAxis::Slice), state_bytes: job.operator.state_bytes() }
    }

    fn bytes(&self) -> u64 {
        self.states.saturating_mul(self.state_bytes)
    }
}

/// The dispatches of a tile that fits: the keys, the sort, each level of the tree, and the segments.
pub fn sort_and_reduce(tile: &Tile, job: IndexJob) -> Offer {
    let mut stages = Stages::new(tile.scratch);
    let slots = sort::buffers(entries(job)).map(|bytes| Slot::Scratch(stages.buffer(bytes)));
    stages.dispatch(list_entries(tile, job, slots[0]));

    // Lines whose entries lie one after the other can be sorted each by itself.
    let (lines, list_axis) = (job.count(IndexAxis::Batch), job.axes_of(IndexAxis::List)[0]);
    let interleaved = job.axes_of(IndexAxis::Batch).into_iter().any(|axis| axis > list_axis && job.extent(axis) > 1);
    let count = if interleaved { 1 } else { lines };
    let segments = Segments { count, entries: entries(job) / count, keys: lines / count * keys_per_line(job) };
    let sorted = sort::sort(&mut stages, tile.target, slots, segments);

    let tree = Tree::of(tile, job);
    let partials = (tree.levels > 0).then(|| Slot::Scratch(stages.buffer(tree.bytes())));
    for level in 0..=tree.levels {
        stages.dispatch(reduce_level(tile, job, &sorted, tree, partials, level));
    }
    let counts =
        stages.stages.iter().filter_map(|stage| if let Stage::Dispatch(it) = stage { Some(it.counts) } else { None });
    Offer::stages(counts.fold(Work::default(), |all, work| all + work), stages)
}

/// Makes the nodes of a `level` of the tree. Past the last, it folds the segments into the table.
fn reduce_level(
    tile: &Tile,
    job: IndexJob,
    sorted: &Sorted,
    tree: Tree,
    partials: Option<Slot>,
    level: u32,
) -> Dispatch {
    let (entries, keys_per_line) = (entries(job), keys_per_line(job));
    let groups_per_line = job.count(IndexAxis::List).min(keys_per_line);
    let (last, node_entries) = (level == tree.levels, tree.fan.pow(level + 1));
    let first_node: u64 = (1..=level).map(|below| entries / tree.fan.pow(below)).sum();

    // The groups of a line, or the nodes of a level, are walked in the place of the list.
    let list_axis = job.axes_of(IndexAxis::List)[0];
    let len = |axis: usize| match job.kind_of(axis) {
        _ if axis == list_axis && last => groups_per_line,
        _ if axis == list_axis => entries / node_entries,
        IndexAxis::Slice => job.extent(axis),
        IndexAxis::Batch if last => job.extent(axis),
        _ => 1,
    };
    let mut walk = Walker::new(tile, job, Pass::Groups, &Vec::from_iter((0..job.axes.len()).map(len)));
    walk.key.fan = tree.fan;
    let mut groups = numbering(job, IndexAxis::Batch, groups_per_line);
    groups[list_axis] = 1;
    walk.number("group", &groups, false);
    walk.number("column", &numbering(job, IndexAxis::Slice, 1), false);
    if !sorts_sources(job) {
        walk.bind(Role::Source, &job.strides_on(job.operand(Role::Source), |kind| kind == IndexAxis::Slice));
    }
    walk.launch.array(Role::Entries, ENTRY, sorted.entries, entries, false);
    if let Some(partials) = partials {
        walk.launch.array(Role::Partials, Holds::Plain("State", tree.state_bytes), partials, tree.states, !last);
    }
    if last {
        walk.launch.array(Role::Ranges, ENTRY, sorted.ranges, job.count(IndexAxis::Batch) * groups_per_line, false);
        walk.launch.params.set("by_entry", sorted.by_entry);
        job.outputs().for_each(|output| walk.bind(output.role, &output.strides));
    }
    let params = &mut walk.launch.params;
    params.set("keys_per_line", Param::divisor(keys_per_line));
    params.set("levels", level);
    params.set("entries", Param::word(entries));
    params.set("columns", Param::word(job.count(IndexAxis::Slice)));
    params.set("node_entries", Param::wrapping(node_entries as i64));
    params.set("first_node", Param::word(first_node));
    walk.finish(if last { job.results() } else { job.results() / node_entries })
}

/// Whether an entry can hold its source instead of the offset, which saves reading the sources in random order.
fn sorts_sources(job: IndexJob) -> bool {
    job.count(IndexAxis::Slice) == 1 && job.operator.input.size() <= WORD
}

/// Writes an entry for each index into `slot`, in row-major order.
fn list_entries(tile: &Tile, job: IndexJob, slot: Slot) -> Dispatch {
    let listed = Job { operator: Operator::moving(WORD), ..job.first_of(IndexAxis::Slice) };
    let lens: Vec<u64> = listed.axes.iter().map(|axis| axis.results.end - axis.results.start).collect();
    let lines = numbering(job, IndexAxis::Batch, keys_per_line(job));
    let keys: Vec<i64> =
        lines.iter().zip(numbering(job, IndexAxis::Indexed, 1)).map(|(line, along)| line + along).collect();
    let mut walk = Walker::new(tile, IndexJob { job: &listed, ..job }, Pass::Keys, &lens);
    walk.bind(Role::Index, &job.operand(Role::Index).strides);
    walk.number("key", &keys, true);
    let sources = &job.operand(Role::Source).strides;
    if sorts_sources(job) {
        walk.bind(Role::Source, sources)
    } else {
        walk.number("source", sources, false)
    }
    walk.launch.array(Role::Entries, ENTRY, slot, listed.results(), true);
    walk.launch.status(true);
    walk.launch.params.set("spare_key", Param::word(keys_per_line(job) - 1));
    walk.finish(2 * listed.results())
}

/// Strides that number the axes of a kind in row-major order, in steps of `step`, and are 0 on the others.
fn numbering(job: IndexJob, kind: IndexAxis, mut step: u64) -> Vec<i64> {
    let mut strides = vec![0; job.axes.len()];
    for axis in job.axes_of(kind).into_iter().rev() {
        strides[axis] = step as i64;
        step *= job.extent(axis);
    }
    strides
}
