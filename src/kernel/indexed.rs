//! The constants of the kernels of index operations.

use serde::Serialize;

/// The constants of `indexed.wgsl`, which explains the terms.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Indexed {
    pub pass: Pass,
    pub update: Updating,
    /// The type of the indices, if the pass reads them.
    pub index: Option<&'static str>,
    /// Every good index fits an `i32`.
    pub short: bool,
    /// One value of an index names nothing.
    pub ignores: bool,
    pub workgroup: u64,
    pub rank: usize,
    pub span_rank: usize,
    pub items: u64,
    pub ragged: bool,
    /// Rows start anywhere in a word of the output.
    pub skewed: bool,
    pub lines: Option<Lines>,
    /// Elements that no index names become zero.
    pub clears: bool,
    pub bundle: u64,
    pub batch: u64,
    pub run: u64,
    pub fan: u64,
    /// The offsets that a slot has.
    pub offsets: Vec<String>,
    /// Those of them that an index adds to.
    pub addressed: Vec<String>,
}

/// The constants of `lines.wgsl`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Lines {
    /// The elements that a workgroup has memory for.
    pub cells: u64,
    /// A bundle has sources of neighbouring lines.
    pub across: bool,
    pub rows: Rows,
}

/// The rows in which a workgroup rewrites its lines.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Rows {
    /// One, since the lines lie back to back.
    Joined,
    Along,
    Across,
}

/// Each is a file in `shaders/index`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Pass {
    Check,
    Search,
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
    /// Finds the range of each group of equal keys.
    Ranges,
}
