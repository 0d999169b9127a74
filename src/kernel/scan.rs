//! The key of `scan.wgsl`. `src/plan/strategy/scan/mod.rs` explains the terms.

use std::fmt;

use serde::Serialize;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Scan {
    pub workgroup: u64,
    /// The axes along which lines are counted.
    pub rank: usize,
    pub items: u64,
    pub run: u64,
    /// The microtiles that an invocation holds in a step.
    pub held: u64,
    /// Accesses run along a line, and neighbouring invocations take neighbouring runs. Otherwise both go across lines.
    pub rows: bool,
    /// Without it, each invocation has a vector to itself.
    pub teamwork: bool,
    /// The invocations that can be teammates.
    pub mates: u64,
    /// All microtiles of an invocation lie in one line, which saves registers.
    pub one_line: bool,
    /// The states between one total of a teammate and its next, in workgroup memory.
    pub pitch: u64,
    pub ragged_items: bool,
    pub ragged_runs: bool,
    /// Runs start where those of the output are aligned, so the first of a line may be short.
    pub skewed: bool,
    pub exclusive: bool,
    pub reverse: bool,
}

impl fmt::Display for Scan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (skewed, way) = (if self.skewed { "skewed " } else { "" }, if self.rows { "rows" } else { "columns" });
        write!(f, "scan {skewed}{way} {}x{} held {}", self.items, self.run, self.held)
    }
}
