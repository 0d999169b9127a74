//! The constants of `stencil.wgsl`, which explains the terms.

use std::fmt;

use serde::Serialize;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Stencil {
    pub workgroup: u64,
    pub lines: Vec<StencilLine>,
    /// Where offset 0 of line 0 lies in the run that is read for it.
    pub lead: i64,
    pub staged: bool,
    /// Whether results are finished after they are staged, which is faster if a state takes no more room.
    pub stages_states: bool,
    /// Whether taps are numbered, and whether their states are those of `rank.wgsl`.
    pub numbered: bool,
    pub ranked: bool,
    pub positions_in_window: bool,
}

/// How a block folds its windows along one line.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct StencilLine {
    pub steps: Vec<Step>,
    pub results: Vec<StepResult>,
    /// The results of a block in this line and those before it.
    pub volume: u64,
    /// A tap's number on this line is below `numbers` and counts `number_unit` times, which may be 0.
    pub numbers: u64,
    pub number_unit: u64,
    /// Whether the last block has fewer results.
    pub ragged: bool,
}

/// Makes a state, to which later steps refer by the number of this one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Step {
    /// `offset` and `number` count from the first tap of the block's first window. A tap that can be missing is so
    /// just when the one at offset `probe` is.
    Tap {
        offset: u64,
        number: u64,
        probe: Option<u64>,
    },
    Combine(usize, usize),
    Identity {},
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct StepResult {
    pub step: usize,
    /// That of the window's first tap.
    pub number: u64,
}

impl fmt::Display for Stencil {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let block: Vec<String> = self.lines.iter().map(|line| line.results.len().to_string()).collect();
        write!(f, "{}stencil {}", if self.staged { "staged " } else { "" }, block.join("x"))
    }
}
