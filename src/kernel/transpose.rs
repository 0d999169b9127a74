//! The key of `transpose.wgsl`. `src/plan/strategy/transpose.rs` explains the terms.

use std::fmt;

use serde::Serialize;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Transpose {
    pub workgroup: u64,
    /// The box's length along each axis.
    pub extents: Vec<u64>,
    pub input: BoxOrder,
    pub output: BoxOrder,
    /// The runs of the input that each invocation loads, and the words of one.
    pub loads: u64,
    pub run_words: u64,
    /// An element of the input is two words.
    pub pairs: bool,
    /// The size of workgroup memory. If that has `gaps`, one follows every `1 << gap_shift` words.
    pub words: u64,
    pub gaps: bool,
    pub gap_shift: u32,
    /// Rows of the output start anywhere in a word.
    pub skewed: bool,
}

/// How a box is counted through in the input, or in the output.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct BoxOrder {
    /// The coordinates that an element's place in its row stands for, and those that a row's number does.
    pub in_row: Vec<BoxDigit>,
    pub of_row: Vec<BoxDigit>,
    /// The elements of a row, and those of a run.
    pub row_len: u64,
    pub items: u64,
    /// The runs of a row, and those of the box.
    pub row_runs: u64,
    pub runs: u64,
}

/// The coordinate along `axis` that a number stands for is `number / unit % extent`. Lists start with the lowest digit.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct BoxDigit {
    pub axis: usize,
    pub unit: u64,
    pub extent: u64,
    /// The axis's stride in workgroup memory, in elements.
    pub held_stride: u64,
}

impl fmt::Display for Transpose {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let extents = Vec::from_iter(self.extents.iter().map(u64::to_string)).join("x");
        write!(f, "transpose {}{extents}", if self.skewed { "skewed " } else { "" })
    }
}
