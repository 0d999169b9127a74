//! The planner's thresholds that can be changed at run time.

use serde::Deserialize;

use super::profile::Profile;

/// The ways to compute a tile. Each is described where it is planned, in `src/plan/strategy`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub enum Strategy {
    /// Folds results that a broadcast makes equal only once.
    Broadcast,
    /// Folds the taps that very long windows have in common only once.
    CommonTaps,
    /// Folds windows in two passes.
    Separable,
    /// Folds short windows with every tap unrolled.
    Stencil,
    /// Maps one input through workgroup memory.
    Transpose,
    /// The general kernel for reductions and pools.
    Fold,
    /// Folds lines and applies the results to them in one kernel, which holds them in registers.
    OnChip,
    /// The same for longer lines, which it reads a second time from the cache.
    InCache,
    /// Joins the short rows of a map.
    LongRows,
    /// The kernel for maps.
    Map,
    /// The kernel for scans.
    Scan,
    /// The kernel for reductions over segments.
    Segments,
    /// Checks the offsets of segments.
    OffsetCheck,
    /// The gradient of an average, in two passes.
    SeparableGrad,
    /// A pool's gradient, in which each input gathers from its windows.
    GradGather,
    /// The general kernel for a pool's gradient, in which windows take turns adding to their inputs.
    GradScatter,
    /// Checks the indices that a max pool has saved.
    WindowCheck,
    /// Writes by index through atomics in workgroup memory.
    ScatterShared,
    /// Writes by index through atomics in scratch.
    ScatterAtomic,
    /// Stores a constant by index.
    ScatterFill,
    /// The general way to write by index: a sort and a segmented reduction.
    ScatterSorted,
    /// A gather, or one pass of a write by index.
    IndexPass,
    /// Sorts lines in workgroup memory, or keeps the first few of each in registers.
    MergeSort,
    /// The general way to sort: a partition by each digit.
    RadixSort,
    /// Top-k that counts digits until few entries are left to sort.
    RadixSelect,
    /// Top-k that reads again only the blocks with the best maxima.
    BestBlocks,
    /// Splits a sort that cannot be bound.
    SortPieces,
}

/// The thresholds that tests and benchmarks vary. Not part of the stable interface.
///
/// Those that give no other source were tuned on an H100 or H200, by the fixed and fresh benchmark workloads.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Tuning {
    /// The prices by which strategies are chosen.
    pub profile: Profile,
    /// These strategies are taken wherever they apply, whatever their price.
    pub force: Vec<Strategy>,
    /// These are left out, except for the general ones.
    pub forbid: Vec<Strategy>,
    /// Tiles that visit fewer elements share a generic kernel, since compiling takes longer than they ever will.
    pub specialize_from: u64,
    /// The most elements that one dispatch visits, since kernels divide only numbers below 2^31.
    pub dispatch_visits: u64,
    /// A tile that loads up to this many bytes runs wide across a seam; cutting it would cost more in dispatches.
    /// Never cutting makes the huge max pools take up to 1.15 times as long.
    pub wide_bytes: u64,
    /// From this size, an output's ragged end is worth a dispatch of its own, so that the rest is stored in whole units.
    /// Without that, a cast of odd length takes up to 1.9 times as long.
    pub peeled_bytes: u64,
    /// The usual size of a scratch buffer. Most plans have less than eight times as much, which is the manual's bound.
    pub scratch_bytes: u64,
    /// Invocations per workgroup, a power of two up to 256.
    pub workgroup: u64,
    /// Invocations that keep a large GPU's memory busy.
    pub busy_invocations: u64,
    /// Bytes that one invocation folds: enough to hide the cost of merging with its team.
    pub invocation_bytes: u64,
    /// It also folds at least this many times the bytes of its states.
    pub merge_ratio: u64,
    /// An invocation folds up to this many times more if that saves a second pass.
    pub stretch: u64,
    /// The most bytes in a dense microtile; neighbours that are further apart strain the cache.
    pub dense_bytes: u64,
    /// The most bytes of a line that one invocation holds. The `normalize` workloads are no faster with 64, 96 or 256.
    pub held_bytes: u64,
    /// The most that it reads twice. With more, the lines of all running workgroups do not fit the cache.
    pub cached_bytes: u64,
    /// The bytes that an invocation of a map loads or stores.
    pub map_bytes: u64,
    /// The most lines over which a team sums the gradients of weights.
    pub summed_lines: u64,
    /// The input bytes of a box that a workgroup transposes; larger ones leave room for few workgroups.
    pub box_bytes: u64,
    /// A workgroup folds a list of this many indices in about the time that the passes of a sort take to start.
    pub line_list: u64,
    /// A workgroup takes short lines together up to this many sums, or twice as many indices or cells of one word.
    pub shared_sums: u64,
    /// The most lower bounds on the cells of an extreme by index. They should stay in the nearest cache.
    /// Without them, `index/scatter-amax` takes 1.3 times as long.
    pub bounds: u64,
    /// A sum of single elements by index goes by buckets if its table has at most this many elements for each index.
    pub cells_per_entry: u64,
    /// It saves a partition if a bucket then needs at most this many workgroups.
    pub bucket_pieces: u64,
    /// The entries that an invocation of a merge sort usually holds, a power of two up to 16.
    pub sorted_entries: u64,
    /// The longest line that is sorted in one piece. A pass over it then takes about a millisecond on an H100.
    pub sorted_line: u64,
    /// A partition with more boxes in a line has a step that adds up their counts.
    pub unscanned_boxes: u64,
    /// A radix select may list this share of what is kept. With more to sort, it less often reads its lines again.
    pub selected_percent: u64,
    /// The most elements that an invocation owns when it gathers the gradient of a pool.
    pub grad_elements: u64,
    /// The most windows that it reads, which are all unrolled.
    pub grad_windows: u64,
    /// The gradient of a max pool is a sum by index if more windows than this read one input. On an H100, with planes
    /// of 20 x 20, that is slower for 5 x 5 windows at stride 1, and 1.4 times as fast for 7 x 7.
    pub by_index_readers: u64,
    /// The most loads for a stencil's microtile, which are all unrolled.
    pub stencil_loads: u64,
    /// The most taps in a microtile for FXC, which took 62 s for a stencil of 600 in f16.
    pub slow_compiler_taps: u64,
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            profile: Profile::default(),
            force: Vec::new(),
            forbid: Vec::new(),
            by_index_readers: 48,
            specialize_from: 1 << 17,
            dispatch_visits: (1 << 31) - 1,
            wide_bytes: 640 << 20,
            peeled_bytes: 1 << 20,
            scratch_bytes: 32 << 20,
            workgroup: 256,
            busy_invocations: 1 << 18,
            invocation_bytes: 1024,
            merge_ratio: 16,
            stretch: 4,
            dense_bytes: 64,
            held_bytes: 128,
            cached_bytes: 512,
            map_bytes: 128,
            summed_lines: 128,
            box_bytes: 16 << 10,
            line_list: 1 << 13,
            shared_sums: 2048,
            bounds: 1 << 13,
            cells_per_entry: 8,
            bucket_pieces: 2,
            sorted_entries: 8,
            sorted_line: 1 << 27,
            unscanned_boxes: 32,
            selected_percent: 200,
            grad_elements: 32,
            grad_windows: 128,
            stencil_loads: 96,
            slow_compiler_taps: 96,
        }
    }
}
