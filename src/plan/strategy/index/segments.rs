//! The dispatches of a tile that is sorted and folded at once.
//!
//! ```text
//! indices --keys--> entries --sort--> segments --partials--> tree --segments--> table
//! ```

use super::sort::{self, ENTRY, Lists, Sorted};
use super::walk::{self, FOLDED_ITEMS, UNROLLED, Walk};
use super::walker::Walker;
use crate::kernel::{FastDivisor, Holds, Offset, Operator, Role, SegmentFold, VEC4, Visit, WORD};
use crate::kernel::{uniform, word, wrapping};
use crate::plan::ir::{IndexAxis, IndexJob, Job, len};
use crate::plan::output::{Dispatch, Slot};
use crate::plan::tile::{Offer, Stages, Tile};

/// The children of a node of partial results, and the same where nodes with fewer would not fit in scratch. Tuned on an
/// H100, against sums by index in which a few elements get most of the sources.
const ARITY: u64 = 16;
const WIDEST_ARITY: u64 = 64;

uniform! {
    struct KeysParams {
        /// The key of an index that names no element of the tile, counted from the first of its line.
        pub spare_key: u32,
    }
}

uniform! {
    struct TreeParams {
        pub keys_per_line: FastDivisor,
        pub entries: u32,
        /// The elements of a slice, each of which has a state in each node.
        pub columns: u32,
        /// The levels of nodes that have been made.
        pub levels: u32,
        /// For the level that is being made, the entries below each node, and the number of the first node.
        pub node_entries: u32,
        pub first_node: u32,
        pub by_entry: bool,
    }
}

pub fn entries(job: IndexJob) -> u64 {
    job.count(IndexAxis::Batch) * job.count(IndexAxis::List)
}

/// One for each element of a line, and a spare one if a good index can name none of them.
pub fn keys_per_line(job: IndexJob) -> u64 {
    job.count(IndexAxis::Indexed) + u64::from(job.indexed.indexing.ignore.is_some() || !job.has_whole_lines())
}

/// Whether an entry can hold its source instead of the offset, which saves reading the sources in random order.
fn sorts_sources(job: IndexJob) -> bool {
    job.count(IndexAxis::Slice) == 1 && job.operator.input.size() <= WORD
}

/// The partial results over the sorted entries, which keep a long segment from falling to one invocation.
#[derive(Clone, Copy)]
pub struct Tree {
    /// An invocation folds up to twice as many values of each level in turn, so a low one makes long segments quick.
    arity: u64,
    levels: u32,
    states: u64,
    state_bytes: u64,
}

impl Tree {
    pub fn of(tile: &Tile, job: IndexJob) -> Self {
        let narrow = Self::with_arity(job, ARITY);
        if narrow.bytes() <= tile.scratch.usual_bytes() { narrow } else { Self::with_arity(job, WIDEST_ARITY) }
    }

    fn with_arity(job: IndexJob, arity: u64) -> Self {
        // Where the last source wins, nothing is folded.
        let longest_segment = if job.operator.describe().copies { 1 } else { job.count(IndexAxis::List) };
        let levels = (longest_segment / 2).max(1).ilog(arity);
        let states = nodes(job, arity, levels) * job.count(IndexAxis::Slice);
        Self { arity, levels, states, state_bytes: job.operator.state_bytes() }
    }

    pub fn bytes(&self) -> u64 {
        self.states.saturating_mul(self.state_bytes)
    }
}

/// The nodes in the lowest so many `levels` of a tree.
fn nodes(job: IndexJob, arity: u64, levels: u32) -> u64 {
    (1..=levels).map(|level| entries(job) / arity.pow(level)).sum()
}

pub fn sort_and_reduce(tile: &Tile, job: IndexJob) -> Offer {
    let mut stages = Stages::new(tile.scratch);
    let slots = sort::buffers(entries(job)).map(|bytes| Slot::Scratch(stages.buffer(bytes)));
    stages.dispatch(list_entries(tile, job, slots[0]));

    // Lines whose entries lie one after the other can be sorted each by itself.
    let (lines, list_axis) = (job.count(IndexAxis::Batch), job.axes_of(IndexAxis::List)[0]);
    let interleaved = job.axes_of(IndexAxis::Batch).into_iter().any(|axis| axis > list_axis && job.extent(axis) > 1);
    let count = if interleaved { 1 } else { lines };
    let lists = Lists { count, entries: entries(job) / count, keys: lines / count * keys_per_line(job) };
    let sorted = sort::sort(tile, &mut stages, slots, lists);

    let tree = Tree::of(tile, job);
    let partials = (tree.levels > 0).then(|| Slot::Scratch(stages.buffer(tree.bytes())));
    let reduction = Reduction { tile: *tile, job, sorted, tree, partials };
    (0..tree.levels).for_each(|level| stages.dispatch(reduction.partials(level)));
    stages.dispatch(reduction.segments());
    Offer::stages(stages.work(), stages)
}

/// Writes an entry for each index into `slot`, in row-major order.
fn list_entries(tile: &Tile, job: IndexJob, slot: Slot) -> Dispatch {
    let listed = Job { operator: Operator::moving(WORD), ..job.first_of(IndexAxis::Slice) };
    let lens = listed.axes.iter().map(|axis| len(&axis.results));
    let listed = IndexJob { job: &listed, ..job };
    let walk = Walk::new(listed, lens, |axis| job.axes[axis].position_stride).unrolled(tile, UNROLLED);
    let mut walker = Walker::new(tile, listed, walk);
    walker.bind(job.operand(Role::Index));

    let lines = job.numbering(IndexAxis::Batch, keys_per_line(job), |axis| job.extent(axis));
    let along = job.numbering(IndexAxis::Indexed, 1, |axis| job.extent(axis));
    walker.track(Offset::Key, 0, &Vec::from_iter(lines.iter().zip(along).map(|(line, along)| line + along)));
    let (source, sorts_sources) = (job.operand(Role::Source), sorts_sources(job));
    if sorts_sources {
        walker.bind(source);
    } else {
        walker.track(Offset::Of(Role::Source), 0, &source.strides);
    }
    walker.launch.array(Role::Entries, ENTRY, slot, listed.results(), true);
    walker.launch.status(true);
    walker.work = walk::work(listed, 2 * listed.results());
    walker.finish(Visit::Keys { sorts_sources }, KeysParams { spare_key: word(keys_per_line(job) - 1) })
}

/// What follows the sort.
struct Reduction<'a> {
    tile: Tile<'a>,
    job: IndexJob<'a>,
    sorted: Sorted,
    tree: Tree,
    partials: Option<Slot>,
}

impl<'a> Reduction<'a> {
    /// Makes the nodes of the level above so many finished `levels`.
    fn partials(&self, levels: u32) -> Dispatch {
        let (job, node_entries) = (self.job, self.tree.arity.pow(levels + 1));
        let mut walker = self.walker(entries(job) / node_entries, &[IndexAxis::Slice], true);
        walker.work = walk::work(job, job.results() / node_entries);
        walker.finish(Visit::Partials { fold: self.fold() }, self.params(levels))
    }

    /// Folds each segment into the table, or into the states that are carried.
    fn segments(&self) -> Dispatch {
        let (job, update) = (self.job, self.job.indexed.update);
        let per_line = job.count(IndexAxis::List).min(keys_per_line(job));
        let mut walker = self.walker(per_line, &[IndexAxis::Slice, IndexAxis::Batch], false);
        walker.launch.array(Role::Ranges, ENTRY, self.sorted.ranges, job.count(IndexAxis::Batch) * per_line, false);
        for output in job.outputs() {
            let runs = walker.walk.runs(job, output);
            walker.bind_runs(output, runs, output.role == Role::Table && update.include_self);
        }
        let visit = Visit::Segments { fold: self.fold(), update, carries: job.has(Role::Carried) };
        walker.finish(visit, self.params(self.tree.levels))
    }

    /// Walks `count` segments or nodes in the place of the list, at each coordinate of the axes of some `kinds`.
    fn walker(&self, count: u64, kinds: &[IndexAxis], makes_nodes: bool) -> Walker<'a> {
        let (job, list_axis) = (self.job, self.job.axes_of(IndexAxis::List)[0]);
        let len = |axis: usize| if kinds.contains(&job.kind_of(axis)) { job.extent(axis) } else { 1 };
        let mut lens = Vec::from_iter((0..job.axes.len()).map(len));
        lens[list_axis] = count;
        let output = job.operand(if job.has(Role::Carried) { Role::Carried } else { Role::Table });
        let mut walk = Walk::following(job, output, lens);
        if walk.has_slice_rows(job, output) {
            walk = walk.with_items((VEC4 / job.operator.input.size()).min(FOLDED_ITEMS));
        }

        let mut walker = Walker::new(&self.tile, job, walk);
        let mut segments = job.numbering(IndexAxis::Batch, count, |axis| job.extent(axis));
        segments[list_axis] = 1;
        walker.track(Offset::Segment, 0, &segments);
        walker.track(Offset::Column, 0, &job.numbering(IndexAxis::Slice, 1, |axis| job.extent(axis)));
        if !sorts_sources(job) {
            // Each entry has the offset of its source along the other axes.
            walker.bind(job.operand(Role::Source));
            walker.confine(job.operand(Role::Source), IndexAxis::Slice);
        }
        walker.launch.array(Role::Entries, ENTRY, self.sorted.entries, entries(job), false);
        if let Some(partials) = self.partials {
            let state = Holds::Plain("State", self.tree.state_bytes);
            walker.launch.array(Role::Partials, state, partials, self.tree.states, makes_nodes);
        }
        walker
    }

    fn fold(&self) -> SegmentFold {
        let short_segments = self.job.count(IndexAxis::List) / UNROLLED < self.job.count(IndexAxis::Indexed);
        SegmentFold {
            sorts_sources: sorts_sources(self.job),
            run: if short_segments { UNROLLED / 2 } else { UNROLLED },
            has_tree: self.partials.is_some(),
            arity: self.tree.arity,
        }
    }

    fn params(&self, levels: u32) -> TreeParams {
        TreeParams {
            keys_per_line: FastDivisor(keys_per_line(self.job)),
            entries: word(entries(self.job)),
            columns: word(self.job.count(IndexAxis::Slice)),
            levels,
            node_entries: wrapping(self.tree.arity.pow(levels + 1) as i64),
            first_node: word(nodes(self.job, self.tree.arity, levels)),
            by_entry: self.sorted.by_entry,
        }
    }
}
