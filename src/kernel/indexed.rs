//! The constants of the kernels of index operations.

use serde::Serialize;

/// The constants of `indexed.wgsl`, which explains the terms.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Indexed {
    pub pass: Pass,
    pub update: Updating,
    /// The type of the indices, if the pass reads them.
    pub index: Option<&'static str>,
    pub workgroup: u64,
    pub rank: usize,
    pub span_rank: usize,
    pub lane_axis: usize,
    pub lanes: u64,
    pub ragged: bool,
    /// Rows start anywhere in a word of the output.
    pub skewed: bool,
    /// The elements that a workgroup has memory for; 0 unless each takes whole lines.
    pub cells: u64,
    pub bundle: u64,
    pub batch: u64,
    pub run: u64,
    pub fan: u64,
    /// The offsets that a slot has.
    pub offsets: Vec<&'static str>,
    /// Those of them that an index adds to.
    pub addressed: Vec<&'static str>,
}

/// Each is a file in `shaders/index`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Pass {
    Check,
    Gather,
    Wipe,
    Lines,
    Store,
    Claim,
    Keys,
    Groups,
    Settle,
}

/// What `update.wgsl` does with the state of an element's sources, in this order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Updating {
    /// Multiplies it by the parameter `scalar`.
    pub scaled: bool,
    pub include_self: bool,
    pub mean: bool,
}

/// The constants of `sort.wgsl`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Sort {
    pub step: SortStep,
    /// Entries per invocation.
    pub rounds: u64,
    /// The step that came before, for this digit.
    pub after: Option<SortStep>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum SortStep {
    Count,
    Scan,
    Place,
    /// Finds where each group of equal keys starts.
    Starts,
}
