//! Floating-point sums of single elements by index, with no more of a sort than they need.
//!
//! ```text
//! indices --partition, once or twice--> buckets of a few thousand cells --sum in workgroup memory--> table
//! ```
//!
//! Sums in fixed point do not depend on the order of their terms, so the low digits of the keys are left unsorted.
//! `index/buckets.wgsl` says how a bucket with most of the entries is shared out.

use super::segments::entries;
use super::sort::ENTRY;
use super::walk::Walk;
use super::walker::Walker;
use crate::kernel::{Atomic, Buckets, FastDivisor, Offset, Param, Role, SortSource, SortStep, Terms, Uniform, Visit};
use crate::kernel::{Holds, Sort, WORD, uniform, word};
use crate::plan::device::Target;
use crate::plan::ir::{Axis, IndexAxis, IndexJob, Operand, len};
use crate::plan::output::{Dispatch, Slot};
use crate::plan::strategy::sort::partition::{BOX_ENTRIES, DIGIT_BITS, Partition, WORDS, histogram_bytes};
use crate::plan::strategy::sort::steps::{Digit, Entries, Step, work};
use crate::plan::tile::{Offer, Stages, Tile};

/// The entries on both sides of a bucket's slabs are under the 2^16 terms that `fixed_point.wgsl` has room for.
const SLAB: u64 = 1 << 15;
const MOST_ENTRIES: u64 = 1 << 26;

/// The bytes of a cell, and the most cells of a workgroup.
const CELL_BYTES: u64 = 3 * WORD;
const MOST_CELLS: u64 = 4096;

/// The cells of an invocation. After several partitions a bucket has just so many for a usual workgroup.
const OWNED_CELLS: u64 = 4;

/// The most terms that an invocation loads before it adds any.
const MOST_LOADED: u64 = 4;

uniform! {
    struct ListingParams {
        /// The key of an index that names no element of the tile.
        pub spare_key: u32,
        pub bucket_shift: u32,
    }
}

uniform! {
    struct BucketParams {
        pub workgroups: u32,
        pub entries: u32,
        pub buckets: u32,
        pub bucket_shift: u32,
        /// The pieces of a bucket, and the cells of each. Both are powers of two.
        pub pieces: FastDivisor,
        pub piece_cells: u32,
    }
}

#[derive(Clone, Copy)]
pub struct Shape {
    entries: u64,
    cells: u64,
    /// A key has so many bits, of which the lowest give its cell within a bucket.
    key_bits: u32,
    bucket_shift: u32,
    piece_cells: u64,
}

impl Shape {
    pub fn of(target: &Target, job: IndexJob) -> Option<Self> {
        let (entries, cells) =
            (entries(job), job.count(IndexAxis::Batch).saturating_mul(job.count(IndexAxis::Indexed)));
        let plain_sum = job.operator.describe().atomic == Some(Atomic::FixedPoint)
            && job.operator.terms() == Terms::Plain
            && !job.indexed.update.mean;
        let dense = cells <= target.tuning.cells_per_entry.saturating_mul(entries.min(MOST_ENTRIES));
        if !(plain_sum && dense && job.count(IndexAxis::Slice) == 1 && entries > BOX_ENTRIES) {
            return None;
        }
        let has_spare = job.indexed.indexing.ignore.is_some() || !job.has_whole_lines();
        let key_bits = (cells + u64::from(has_spare)).next_power_of_two().ilog2().max(1);
        let most_cells = MOST_CELLS.min(1 << (u64::from(target.workgroup_bytes) / CELL_BYTES).ilog2());
        // One partition is enough if that leaves few pieces, each of which has to read all of its bucket.
        let after_one = key_bits.saturating_sub(DIGIT_BITS);
        let fits_pieces = 1 << after_one <= most_cells * target.tuning.bucket_pieces;
        let after_two = after_one.saturating_sub(DIGIT_BITS).max((OWNED_CELLS * target.tuning.workgroup).ilog2());
        let bucket_shift = if fits_pieces { after_one } else { after_one.min(after_two).min(most_cells.ilog2()) };
        Some(Self { entries, cells, key_bits, bucket_shift, piece_cells: most_cells.min(1 << bucket_shift) })
    }

    fn digits(self) -> Vec<Digit> {
        Digit::split(0, self.bucket_shift..self.key_bits, DIGIT_BITS).collect()
    }

    fn pieces(self) -> u64 {
        (1 << self.bucket_shift) / self.piece_cells
    }

    fn buckets(self) -> u64 {
        self.cells.div_ceil(1 << self.bucket_shift)
    }

    fn partials(self) -> u64 {
        (self.entries / SLAB).max(1) << self.bucket_shift
    }

    fn listed(self, slot: Option<Slot>) -> Entries {
        Entries { lines: 1, each: self.entries, words: 2, slot }
    }

    /// The bytes of its scratch buffers: the entries, spare ones and then the partial sums, and the histograms and then the
    /// starts of the buckets.
    fn buffers(self) -> [u64; 3] {
        let (all, spare) = (self.listed(None), u64::from(self.digits().len() > 1));
        [
            all.bytes(),
            (spare * all.bytes()).max(self.partials() * WORD),
            histogram_bytes(all).max((self.buckets() + 1) * WORD),
        ]
    }

    pub fn fits(self, tile: &Tile) -> bool {
        self.entries <= MOST_ENTRIES && tile.scratch.fits(&[&self.buffers()[..], &[WORD]].concat())
    }
}

pub fn partition_and_sum(tile: &Tile, job: IndexJob, shape: Shape) -> Offer {
    let (mut stages, digits) = (Stages::new(tile.scratch), shape.digits());
    let [full, spare, histogram] = shape.buffers().map(|bytes| Slot::Scratch(stages.buffer(bytes)));
    let noted = Operand { holds: WORDS, offset: 0, strides: vec![1], ..job.operand(Role::Index).clone() };
    let disorder = Some(Slot::Scratch(tile.scratch.next_slot() + stages.buffers.len() as u32));
    stages.zeroed(&noted, &[Axis::kept(0..1)]);
    let mut source = None;
    for (nth, &digit) in digits.iter().enumerate() {
        let to = Some(if (digits.len() - nth) % 2 == 1 { full } else { spare });
        let partition = Partition { source: shape.listed(source), digit, histogram, to, disorder };
        for step in partition.steps(tile) {
            let lists = source.is_none() && step.step != SortStep::Scan;
            stages.dispatch(if lists {
                listing(tile, job, shape, partition, step, full)
            } else {
                partition.dispatch(tile, step)
            });
        }
        source = to;
    }
    for slabs in [true, false] {
        stages.dispatch(summing(tile, job, shape, slabs, [full, spare, histogram]));
    }
    Offer::stages(stages.work(), stages)
}

/// What the sums go to.
fn destination(job: IndexJob<'_>) -> &Operand {
    job.job.operand(if job.has(Role::Carried) { Role::Carried } else { Role::Table })
}

/// The walk whose points are the elements of the table, in the order of their keys. That is the order of memory.
fn walk_of_cells(job: IndexJob) -> Walk {
    let len = |axis: usize| if job.kind_of(axis) == IndexAxis::List { 1 } else { job.extent(axis) };
    Walk::new(job, (0..job.axes.len()).map(len), |axis| destination(job).strides[axis].unsigned_abs())
}

/// A step of the first partition, which makes its entries from the indices and the sources.
fn listing(tile: &Tile, job: IndexJob, shape: Shape, partition: Partition, step: Step, last: Slot) -> Dispatch {
    let (index, counts) = (job.operand(Role::Index), step.step == SortStep::Count);
    let walk =
        Walk::new(job, job.axes.iter().map(|axis| len(&axis.results)), |axis| index.strides[axis].unsigned_abs());
    let mut walker = Walker::new(tile, job, Walk { turns: step.held, workgroup: step.workgroup, ..walk });
    let (mut keys, mut cells) = (vec![0; job.axes.len()], 1);
    for (axis, len) in walk_of_cells(job).axes {
        (keys[axis], cells) = (cells, cells * len as i64);
    }
    // A table of one element has a list axis in its walk.
    job.axes_of(IndexAxis::List).into_iter().for_each(|axis| keys[axis] = 0);
    walker.track(Offset::Key, 0, &keys);
    walker.bind(index);
    if let Some(disorder) = partition.disorder.filter(|_| counts) {
        walker.launch.array(Role::Disorder, Holds::Plain("atomic<u32>", WORD), disorder, 1, true);
        Partition { disorder: None, ..partition }.bind(step.step, &mut walker.launch);
    } else {
        walker.bind(job.operand(Role::Source));
        partition.bind(step.step, &mut walker.launch);
        if partition.to != Some(last) {
            walker.launch.array(Role::Entries, ENTRY, last, shape.entries, true);
        }
    }
    walker.launch.status(counts);
    walker.work = step.work;
    let own = [
        step.params(None).param(),
        partition.params(tile).param(),
        ListingParams { spare_key: word(shape.cells), bucket_shift: shape.bucket_shift }.param(),
    ];
    let sort = Sort { run: 1, ..step.key(SortSource::Indices, None) };
    walker.finish(Visit::Partition { sort }, Param::joined(own))
}

/// Sums the `slabs` and finds the starts of the buckets, or else sums the buckets.
fn summing(tile: &Tile, job: IndexJob, shape: Shape, slabs: bool, [full, partials, ranges]: [Slot; 3]) -> Dispatch {
    let cells = shape.piece_cells.max(tile.target.tuning.workgroup);
    // After one partition there are few buckets, whose workgroups would leave the GPU idle unless they were large.
    let wanted = if shape.digits().len() == 1 { u64::MAX } else { cells / OWNED_CELLS };
    let workgroup = wanted.clamp(tile.target.tuning.workgroup, tile.target.large_workgroup());
    let loaded = (shape.entries / shape.buckets()).div_ceil(workgroup).next_power_of_two().min(MOST_LOADED);
    let mut walker = Walker::new(tile, job, Walk { workgroup, ..walk_of_cells(job) });
    walker.track(Offset::Key, 0, &vec![0; job.axes.len()]);
    for output in job.outputs().filter(|_| !slabs) {
        let runs = walker.walk.runs(job, output);
        walker.bind_runs(output, runs, output.role == Role::Table && job.indexed.update.include_self);
    }
    walker.launch.array(Role::Entries, ENTRY, full, shape.entries, false);
    walker.launch.array(Role::Partials, WORDS, partials, shape.partials(), slabs);
    walker.launch.array(Role::Ranges, WORDS, ranges, shape.buckets() + 1, slabs);
    walker.launch.status(false);
    let workgroups = match slabs {
        true => ((shape.entries / SLAB).max(1) * shape.pieces()).max((shape.buckets() + 1).div_ceil(workgroup)),
        false => shape.cells.div_ceil(shape.piece_cells),
    };
    // Between them, the two dispatches read each entry twice for each piece.
    let bytes = shape.pieces() * shape.listed(None).bytes()
        + if slabs { 0 } else { 2 * shape.cells * job.operator.input.size() };
    (walker.workgroups, walker.work) = (workgroups, work(bytes, 0, workgroups * workgroup));
    let params = BucketParams {
        workgroups: word(workgroups),
        entries: word(shape.entries),
        buckets: word(shape.buckets()),
        bucket_shift: shape.bucket_shift,
        pieces: FastDivisor(shape.pieces()),
        piece_cells: word(shape.piece_cells),
    };
    let key = Buckets {
        slabs,
        update: job.indexed.update,
        carries: job.has(Role::Carried),
        cells,
        slab: SLAB,
        loaded: if slabs { MOST_LOADED } else { loaded },
    };
    walker.finish(Visit::Buckets(key), params)
}
