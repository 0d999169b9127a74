//! How a kernel walks its operands. Each traversal is a file in `shaders/traversal`.

use std::fmt;

use serde::Serialize;

use super::{Audit, Indexed, Lines, Sort, Spread, Stencil, Unrolled};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(tag = "name", rename_all = "snake_case")]
pub(crate) enum Traversal {
    Fold(Fold),
    Transpose(Transpose),
    Indexed(Indexed),
    Sort(Sort),
    Spread(Spread),
    Unrolled(Unrolled),
    Audit(Audit),
    Stencil(Stencil),
}

impl Traversal {
    /// The most elements that the operator is given at once.
    pub(super) fn run(&self) -> u64 {
        match self {
            Self::Fold(fold) => fold.run,
            Self::Transpose(_) => 1,
            Self::Indexed(indexed) => indexed.run,
            Self::Sort(_) | Self::Spread(_) | Self::Unrolled(_) | Self::Audit(_) | Self::Stencil(_) => 1,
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
            Self::Indexed(Indexed { lines: Some(Lines { cells, across, rows }), .. }) => {
                write!(f, "Lines {}in {cells} cells, to rows {rows:?}", if *across { "interleaved " } else { "" })
            }
            Self::Indexed(Indexed { pass, skewed, band, items, bundle, batch, .. }) => {
                let [skewed, banded] =
                    [(*skewed, "skewed "), (*band > 0, "banded ")].map(|(is, word)| if is { word } else { "" });
                write!(f, "{pass:?} {skewed}{banded}{}x{batch}", items * bundle)
            }
            Self::Sort(Sort { step, .. }) => write!(f, "Sort {step:?}"),
            Self::Spread(Spread { tally_turns: Some(_), .. }) => write!(f, "tallied spread"),
            Self::Spread(_) => write!(f, "spread"),
            Self::Unrolled(Unrolled { blocking, .. }) => {
                write!(f, "unrolled {}", Vec::from_iter(blocking.iter().map(|line| line.width.to_string())).join("x"))
            }
            Self::Audit(_) => write!(f, "audit"),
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
    /// Blocks that are loaded together.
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
