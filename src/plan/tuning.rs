//! The planner's thresholds.

use serde::Deserialize;

/// The planner's thresholds, open to benchmarks and tests. Not part of the stable interface.
#[doc(hidden)]
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Tuning {
    /// Tiles that visit fewer elements share a generic kernel, since compiling takes longer than they ever will.
    pub specialize_from: u64,
    /// The most elements that one dispatch visits, which keeps indices below 2^31 and watchdogs asleep.
    pub dispatch_visits: u64,
    /// A tile of up to this many bytes runs wide across a seam; cutting it would cost more in dispatches.
    pub wide_bytes: u64,
    /// From this size, an output's ragged end is worth a dispatch of its own, so that the rest is stored in whole units.
    pub peeled_bytes: u64,
    /// The size of one scratch buffer.
    pub scratch_bytes: u64,
    /// Invocations per workgroup, a power of two up to 256.
    pub workgroup: u64,
    /// Invocations that keep a large GPU's memory busy.
    pub busy_invocations: u64,
    /// Beyond this many invocations, each does more instead.
    pub plenty_invocations: u64,
    /// Bytes that one invocation folds: enough to hide the cost of merging with its team.
    pub invocation_bytes: u64,
    /// It also folds at least this many times the bytes of its states.
    pub handover_ratio: u64,
    /// The most bytes of states that an invocation holds for full-width reads of columns.
    pub lane_state_bytes: u64,
    /// An invocation folds up to this many times more if that saves a second pass.
    pub stretch: u64,
    /// Bytes that an invocation requests from a row before it uses the first.
    pub row_batch_bytes: u64,
    /// TEMP
    pub shared_bytes: u64,
    /// TEMP
    pub summed_pieces: u64,
    /// TEMP
    pub line_pieces: u64,
    /// The most instructions in one dispatch of a stencil: some milliseconds on a large GPU, far from a small one's watchdog.
    pub dispatch_instructions: u64,
    /// Bytes of narrow rows that neighbouring invocations read side by side.
    pub weave_bytes: u64,
    /// Teammates that read a long row side by side, to cover whole cache lines.
    pub row_team: u64,
    /// Rows that an invocation requests from its columns before it uses the first.
    pub column_run: u64,
    /// Bytes of each row that a workgroup reads side by side.
    pub column_bytes: u64,
    /// The most bytes in a dense block; neighbours that are further apart strain the cache.
    pub dense_bytes: u64,
    /// The most bytes that an invocation stores in a row where stores are much of the traffic.
    pub store_bytes: u64,
    /// The input bytes of a box that a workgroup transposes; larger ones leave room for few workgroups.
    pub box_bytes: u64,
    /// Indices that an invocation requests before it uses the first.
    pub index_batch: u64,
    /// Elements that share the lookup of their group where they are not adjacent.
    pub strided_lanes: u64,
    /// Bytes that an invocation writes of an indexed row that is not made of whole words.
    pub ragged_row_bytes: u64,
    /// Sources of one element that are requested before the first is folded.
    pub group_run: u64,
    /// A workgroup folds a list of this many indices in about the time that the passes of a sort take to start.
    pub line_list: u64,
    /// Each this many lines make a sort as much slower again, while workgroups fold them side by side.
    pub lines_per_list: u64,
    /// The elements of short lines that a workgroup takes together; it takes at most twice as many indices.
    pub line_share: u64,
    /// The most elements of a line that a workgroup folds, a power of two; more leave room for few workgroups.
    pub line_piece: u64,
    /// Long fills of rows of this many bytes first find out which indices repeat.
    pub claimed_row_bytes: u64,
    /// Up to this many elements for each index, a destination fetches its sources in order.
    pub swept_per_index: u64,
    /// The children of a node of partial results.
    pub fan: u64,
    /// Bids for an extreme that each cell gets before the first floors are found.
    pub bids_before_floors: u64,
    /// How often floors are found.
    pub floor_rounds: u64,
    /// The most floors; they should stay in the nearest cache.
    pub floors: u64,
    /// Up to this many tiles of a sort add up each other's counts, which saves a dispatch.
    pub unscanned_tiles: u64,
    /// The most elements that an invocation of a backward pass owns.
    pub block_elements: u64,
    /// The most windows that it reads, which are all unrolled.
    pub block_windows: u64,
    /// Invocations per workgroup of a backward pass.
    pub block_workgroup: u64,
    /// The registers for each element of a block past the 16th are taken to cost this many percent.
    pub block_pressure: u64,
    /// What a load or store of a block costs, in instructions.
    pub block_access: u64,
    /// What it costs that a store ends inside a sector.
    pub block_row_end: u64,
    /// The most elements that a workgroup of a backward pass spreads into, a power of two from 2048 up.
    pub box_elements: u64,
    /// The traversal that backward passes take wherever it can: `unrolled`, `stencil`, `tallied` or `spread`.
    pub favoured_backward: Option<String>,
    /// Invocations per workgroup of a stencil.
    pub stencil_workgroup: u64,
    /// The most bytes of states in a stencil's block, which live in registers.
    pub stencil_state_bytes: u64,
    /// The most loads for a stencil's block, which are all unrolled.
    pub stencil_loads: u64,
    /// Two passes are faster than a stencil that takes more instructions than this for each byte that they move.
    pub stencil_instructions: u64,
    /// A stencil keeps to small blocks while they take at most this many instructions for each byte of traffic.
    pub small_block_instructions: u64,
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            specialize_from: 1 << 17,
            dispatch_visits: (1 << 31) - 1,
            wide_bytes: 128 << 20,
            peeled_bytes: 1 << 20,
            scratch_bytes: 32 << 20,
            workgroup: 256,
            busy_invocations: 1 << 18,
            plenty_invocations: 1 << 19,
            invocation_bytes: 1024,
            handover_ratio: 16,
            lane_state_bytes: 64,
            stretch: 4,
            row_batch_bytes: 64,
            shared_bytes: 32,
            summed_pieces: 8,
            line_pieces: 2,
            dispatch_instructions: 1 << 36,
            weave_bytes: 256,
            row_team: 8,
            column_run: 8,
            column_bytes: 256,
            dense_bytes: 64,
            store_bytes: 16,
            box_bytes: 16 << 10,
            index_batch: 4,
            strided_lanes: 4,
            ragged_row_bytes: 8,
            group_run: 4,
            line_list: 1 << 13,
            lines_per_list: 32,
            line_share: 2048,
            line_piece: 8192,
            claimed_row_bytes: 256,
            swept_per_index: 12,
            fan: 16,
            bids_before_floors: 7,
            floor_rounds: 2,
            floors: 1 << 13,
            unscanned_tiles: 32,
            block_elements: 32,
            block_windows: 128,
            block_workgroup: 128,
            block_pressure: 2,
            block_access: 30,
            block_row_end: 10,
            box_elements: 4096,
            favoured_backward: None,
            stencil_workgroup: 128,
            stencil_state_bytes: 160,
            stencil_loads: 96,
            stencil_instructions: 16,
            small_block_instructions: 8,
        }
    }
}
