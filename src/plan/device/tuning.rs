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
    /// Copies through workgroup memory.
    Transpose,
    /// The general kernel for copies, reductions and pools.
    Fold,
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
}

/// The thresholds that tests and benchmarks vary. Not part of the stable interface.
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
    pub wide_bytes: u64,
    /// From this size, an output's ragged end is worth a dispatch of its own, so that the rest is stored in whole units.
    pub peeled_bytes: u64,
    /// The usual size of a scratch buffer. A plan has less than eight times as much in all.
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
    /// The input bytes of a box that a workgroup transposes; larger ones leave room for few workgroups.
    pub box_bytes: u64,
    /// A workgroup folds a list of this many indices in about the time that the passes of a sort take to start.
    pub line_list: u64,
    /// The sums of short lines that a workgroup takes together; it takes twice as many indices, or cells of one word.
    pub line_share: u64,
    /// Accesses out of order within this many bytes are served by a large GPU's last cache.
    pub cache_bytes: u64,
    /// The most floors; they should stay in the nearest cache.
    pub floors: u64,
    /// Up to this many tiles of a sort add up each other's counts, which saves a dispatch.
    pub unscanned_tiles: u64,
    /// The most elements that an invocation of a backward pass owns.
    pub block_elements: u64,
    /// The most windows that it reads, which are all unrolled.
    pub block_windows: u64,
    /// The gradient of a max pool is a sum by index if more windows than this read one input.
    pub by_index_readers: u64,
    /// The most loads for a stencil's block, which are all unrolled.
    pub stencil_loads: u64,
    /// The most taps in a block for FXC, which took 62 s for a stencil of 600 in f16.
    pub slow_compiler_taps: u64,
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            profile: Profile::default(),
            force: Vec::new(),
            forbid: Vec::new(),
            by_index_readers: 1 << 11,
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
            box_bytes: 16 << 10,
            line_list: 1 << 13,
            line_share: 2048,
            cache_bytes: 8 << 20,
            floors: 1 << 13,
            unscanned_tiles: 32,
            block_elements: 32,
            block_windows: 128,
            stencil_loads: 96,
            slow_compiler_taps: 96,
        }
    }
}
