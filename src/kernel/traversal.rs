//! How a kernel walks its operands. Each traversal is a file in `shaders/traversal`.

use std::fmt;

use serde::Serialize;

use super::{GradGather, GradScatter, Indexed, Sort, Stencil, WindowCheck};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(tag = "name", rename_all = "snake_case")]
pub(crate) enum Traversal {
    Fold(Fold),
    Transpose(Transpose),
    Indexed(Indexed),
    Sort(Sort),
    GradScatter(GradScatter),
    GradGather(GradGather),
    WindowCheck(WindowCheck),
    Stencil(Stencil),
}

impl Traversal {
    /// The most elements that the operator is given at once.
    pub(super) fn run(&self) -> u64 {
        match self {
            Self::Fold(fold) => fold.run,
            Self::Transpose(_) => 1,
            Self::Indexed(indexed) => indexed.run(),
            Self::Sort(_) | Self::GradScatter(_) | Self::GradGather(_) | Self::WindowCheck(_) | Self::Stencil(_) => 1,
        }
    }
}

impl fmt::Display for Traversal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fold(Fold { block, items, run, .. }) => write!(f, "{} {items}x{run}", block.name()),
            Self::Transpose(Transpose { extents, skewed, .. }) => {
                let extents = Vec::from_iter(extents.iter().map(u64::to_string)).join("x");
                write!(f, "transpose {}{extents}", if *skewed { "skewed " } else { "" })
            }
            Self::Indexed(indexed) => indexed.fmt(f),
            Self::Sort(Sort { step, .. }) => write!(f, "Sort {step:?}"),
            Self::GradScatter(_) => write!(f, "grad scatter"),
            Self::GradGather(GradGather { widths, .. }) => {
                write!(f, "grad gather {}", Vec::from_iter(widths.iter().map(u64::to_string)).join("x"))
            }
            Self::WindowCheck(_) => write!(f, "window check"),
            Self::Stencil(stencil) => stencil.fmt(f),
        }
    }
}

/// The constants of `fold.wgsl`, which explains the terms.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Fold {
    pub workgroup: u64,
    pub block: Block,
    pub items: u64,
    pub run: u64,
    pub weave: u64,
    /// Blocks that are loaded together while that many whole ones are left; 0 for no such loop.
    pub whole_batch: u64,
    /// Blocks that are loaded together after that.
    pub batch: u64,
    pub result_rank: usize,
    pub taps: Vec<TapAxis>,
    pub ragged_items: bool,
    pub ragged_runs: bool,
    pub one_block: bool,
    pub teamwork: bool,
    pub adjacent_teammates: bool,
    pub positions_in_window: bool,
}

/// The constants of `transpose.wgsl`, which explains the terms.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Transpose {
    pub workgroup: u64,
    /// The box's length along each axis.
    pub extents: Vec<u64>,
    pub input: BoxSide,
    pub output: BoxSide,
    /// The box's strides in workgroup memory, in elements.
    pub held_strides: Vec<u64>,
    /// The size of that memory, which has a gap after every `1 << gap_shift` words.
    pub words: u64,
    pub gap_shift: Option<u32>,
    /// Runs start anywhere in a word of the output.
    pub skewed: bool,
    /// A box reads enough of the next to finish the last word of each run.
    pub overlaps: bool,
}

/// How a box lies in the input or in the output. Axes are listed from the innermost outwards.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct BoxSide {
    pub run: Vec<usize>,
    pub rows: Vec<usize>,
    /// The elements of a run.
    pub len: u64,
    pub items: u64,
    pub row_slots: u64,
    pub slots: u64,
}

/// How a block is loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Block {
    /// One read per item, along the taps.
    Rows,
    /// One read per tap, along the items.
    Columns,
    /// One read of the whole block, which is laid out as `[items / columns][run][columns]`.
    Dense { columns: u64 },
}

impl Block {
    fn name(self) -> &'static str {
        match self {
            Self::Rows => "rows",
            Self::Columns => "columns",
            Self::Dense { .. } => "dense",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct TapAxis {
    /// Without it, every result has the same taps.
    pub window: Option<TapWindow>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct TapWindow {
    pub rule: Rule,
    /// The result axis along which the window moves.
    pub result_axis: usize,
}

/// A rule of `window.wgsl`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Rule {
    Sliding,
    Adaptive,
    /// Placed by the operand `samples0`, `samples1` or `samples2`.
    Fractional {
        sample: u64,
    },
}
