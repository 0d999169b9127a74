//! The constants of `spread.wgsl` and `audit.wgsl`, which explain the terms.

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
    /// Sums in workgroup memory, a power of two.
    pub capacity: u64,
    /// For each line.
    pub turns: Vec<Turns>,
    pub overlapping: bool,
    /// Colours that are loaded together.
    pub batch: u64,
    pub lanes: u64,
    pub lane_line: usize,
    pub ragged_lanes: bool,
    /// The lines that a row of the output runs through.
    pub row_rank: usize,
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
    Lp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Turns {
    pub colours: Colours,
    pub pieces: bool,
}

/// How windows are kept apart along one line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Colours {
    One,
    ByWindow,
    /// By the one tap that they have in the box, which is shorter than the dilation.
    ByTap,
}
