//! The keys of `segments.wgsl` and `offset_check.wgsl`. `src/plan/strategy/segments/mod.rs` explains the terms.

use std::fmt;

use serde::Serialize;

use super::indexed::Updating;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Segments {
    pub workgroup: u64,
    /// The axes along which vectors are counted, and the one of those that has the segments or nodes.
    pub rank: usize,
    pub range_axis: usize,
    pub items: u64,
    pub run: u64,
    pub ragged_items: bool,
    pub teamwork: bool,
    pub adjacent_teammates: bool,
    pub offsets_type: &'static str,
    pub order_type: Option<&'static str>,
    pub has_tree: bool,
    /// It makes a level of the tree, and no results.
    pub makes_nodes: bool,
    /// Earlier tiles have carried a state for each result.
    pub resumes: bool,
    pub update: Updating,
}

impl fmt::Display for Segments {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}x{}", if self.makes_nodes { "nodes" } else { "segments" }, self.items, self.run)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct OffsetCheck {
    pub workgroup: u64,
    pub offsets_type: &'static str,
    /// The segments that an invocation checks.
    pub turns: u64,
}
