//! The constants of `spread.wgsl`, `unrolled.wgsl` and `audit.wgsl`, which explain the terms.

use serde::Serialize;

use super::Rule;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Spread {
    #[serde(flatten)]
    pub windows: Windows,
    pub share: Share,
    /// Whether it looks out for bad indices.
    pub checks: bool,
    pub workgroup: u64,
    /// Sums in workgroup memory.
    pub capacity: u64,
    /// For each line, whether windows are coloured by their tap in the box.
    pub by_tap: Vec<bool>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Unrolled {
    #[serde(flatten)]
    pub windows: Windows,
    pub share: Share,
    pub checks: bool,
    pub workgroup: u64,
    pub blocking: Vec<Blocking>,
    pub ragged_items: bool,
    pub reads: Vec<Read>,
    pub runs: Vec<Run>,
    /// The lines that a run passes through.
    pub run_rank: usize,
    pub run_len: u64,
    /// The elements of a run that the block owns.
    pub stored_len: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Blocking {
    pub width: u64,
    pub fixed: bool,
}

/// One of the windows that can reach a block.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Read {
    /// Along each line, from the block's first window.
    pub at: Vec<u64>,
    /// Whether this block checks the window's index.
    pub checked: bool,
    pub terms: Vec<WindowTerm>,
}

/// An element of a block that a window can cover.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct WindowTerm {
    pub element: u64,
    /// Along each line, from the block's corner.
    pub at: Vec<u64>,
    /// Which tap it is along each fixed line, and `at` along the others.
    pub taps: Vec<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Run {
    /// Along each line, from the block's corner.
    pub at: Vec<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Audit {
    #[serde(flatten)]
    pub windows: Windows,
    pub workgroup: u64,
}

/// The constants of `placement.wgsl`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Windows {
    /// None for a batch axis.
    pub lines: Vec<Option<WindowLine>>,
    /// The lines of the pooled dimensions, the last one first.
    pub plane: Vec<usize>,
    pub indices: Option<SavedIndices>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct WindowLine {
    pub rule: Rule,
    pub dilated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct SavedIndices {
    pub dtype: &'static str,
    pub in_window: bool,
}

/// What a window gives to one of its inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Share {
    /// The whole gradient, if the index names that input.
    Named,
    /// The gradient over the parameter `divisor`.
    ByConstant,
    /// The gradient over the number of the window's taps.
    ByCount,
    /// The gradient times the derivative of a norm.
    Lp(Power),
}

/// The exponents whose norms have a simpler derivative.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Power {
    One,
    Whole(u32),
    Infinite,
    Other,
}
