//! The keys of the kernels of index operations.

use std::fmt;

use serde::Serialize;

use super::role::Role;
use super::sort::Sort;

/// What a job of an index operation does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pass {
    /// Looks for bad indices before anything is written.
    Check,
    /// Finds the first bad index, if an earlier pass has met one that it could not place.
    Search,
    Gather,
    /// After a failed check, zeroes what a gather has written.
    Wipe,
    /// Writes by index where the order of the writes does not matter.
    Store,
    /// Folds sources into cells in workgroup memory, and updates the table from those.
    Shared,
    /// Folds sources into cells in scratch.
    Atomic,
    /// Sorts the indices, and folds each segment of equal ones.
    Segments,
    /// Updates the table from what `Atomic` or `Segments` has left in scratch.
    Apply,
}

/// The key of `traversal/indexed.wgsl`, which explains points.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Indexed {
    #[serde(flatten)]
    pub visit: Visit,
    pub workgroup: u64,
    /// The number of axes that are walked, and of those that an index addresses.
    pub rank: usize,
    pub indexed_rank: usize,
    /// The offsets that each point has.
    pub offsets: Vec<Offset>,
    /// The elements of a point.
    pub items: u64,
    /// The last point of a row may have fewer.
    pub ragged: bool,
    /// Rows start anywhere in a word of the output.
    pub skewed: bool,
    /// The neighbouring points that an invocation takes in one turn, which fill a word of the output.
    pub joined: u64,
    /// The turns of an invocation.
    pub turns: u64,
    /// The type of the indices, if the kernel reads them.
    pub index_type: Option<&'static str>,
    /// Every good index fits an `i32`.
    pub short: bool,
    /// One value of an index names nothing.
    pub ignores: bool,
}

/// What a kernel does at each point. Each is a file in `shaders/index`, which finds these fields in its `key`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(tag = "pass", rename_all = "snake_case")]
pub(crate) enum Visit {
    Check,
    Search,
    Gather,
    Wipe,
    Store {
        /// Otherwise it stores a constant.
        has_source: bool,
        /// An index writes only if its place in the list is in its cell.
        only_winners: bool,
    },
    Shared(Shared),
    Atomic {
        update: Updating,
        /// There are lower bounds on the cells.
        bounded: bool,
    },
    /// The first of the three kernels of [`Pass::Segments`], which lists the entries to be sorted.
    Keys {
        sorts_sources: bool,
    },
    /// Makes one level of the tree of partial results.
    Partials {
        fold: SegmentFold,
    },
    Segments {
        fold: SegmentFold,
        update: Updating,
        /// The states are carried in scratch, and the table is left to [`Pass::Apply`].
        carries: bool,
    },
    /// In the place of those three for a sum by buckets: a step of its first partition, and its sums.
    Partition {
        sort: Sort,
    },
    Buckets(Buckets),
    Apply {
        update: Updating,
        collected: Collected,
        /// Elements that no index names become zero.
        clears: bool,
    },
}

/// A number that moves by a stride along each axis. A shader finds it as a member of its `Offsets`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Offset {
    Of(Role),
    /// The place of an index in its list.
    Order,
    /// The place of an element along its line.
    Along,
    /// The number under which an element is sorted.
    Key,
    /// The number of a segment, or of a node in one level of the tree.
    Segment,
    /// The place of an element in its slice.
    Column,
}

/// The key of `index/shared.wgsl`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Shared {
    pub update: Updating,
    /// Otherwise it stores a constant.
    pub has_source: bool,
    /// Elements that no index names become zero.
    pub clears: bool,
    /// The elements that a workgroup has memory for.
    pub cells: u64,
    /// The indices that an invocation loads at once.
    pub loaded: u64,
    /// Those belong to neighbouring lines. Otherwise they follow each other in one list.
    pub across: bool,
    pub rows: Rows,
    /// The elements of the table that an invocation stores at once.
    pub stored: u64,
    /// The rows start anywhere in a word.
    pub skewed_rows: bool,
}

/// The key of `index/buckets.wgsl`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Buckets {
    /// It is the first of the two dispatches.
    pub slabs: bool,
    pub update: Updating,
    /// The sums are carried in scratch, and the table is left to [`Pass::Apply`].
    pub carries: bool,
    /// The cells that a workgroup has memory for, the entries of a slab, and the terms that an invocation loads at once.
    pub cells: u64,
    pub slab: u64,
    pub loaded: u64,
}

/// The rows in which a workgroup stores its lines.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Rows {
    /// There is one, since the lines lie back to back.
    Joined,
    /// Each line is a row.
    Along,
    /// A row has one element of each line.
    Across,
}

/// The key of `index/tree.wgsl`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct SegmentFold {
    /// An entry holds its source. Otherwise it holds the offset of that.
    pub sorts_sources: bool,
    /// The sources of one element that are loaded before the first is folded.
    pub run: u64,
    pub has_tree: bool,
    /// The children of a node of the tree.
    pub arity: u64,
}

/// What scratch holds for each element of the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Collected {
    /// A cell with the place in the list of the source that has won.
    Winners,
    /// A cell with an extreme or an integer sum.
    Words,
    /// The operator's state, and the number of the sources.
    States,
}

/// What `index/update.wgsl` does with the state of an element's sources, in this order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Updating {
    /// Multiplies it by the parameter `scalar`.
    pub scaled: bool,
    pub include_self: bool,
    pub mean: bool,
}

impl Indexed {
    /// The most elements that the operator is given at once.
    pub(super) fn run(&self) -> u64 {
        match self.visit {
            Visit::Partials { fold } | Visit::Segments { fold, .. } => fold.run,
            _ => 1,
        }
    }
}

impl fmt::Display for Indexed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match self.visit {
            Visit::Check => "Check",
            Visit::Search => "Search",
            Visit::Gather => "Gather",
            Visit::Wipe => "Wipe",
            Visit::Store { .. } => "Store",
            Visit::Atomic { .. } => "Atomic",
            Visit::Keys { .. } => "Keys",
            Visit::Partials { .. } => "Partials",
            Visit::Segments { .. } => "Segments",
            Visit::Apply { .. } => "Apply",
            Visit::Partition { sort } => return write!(f, "{sort} of indices"),
            Visit::Buckets(Buckets { slabs, cells, .. }) => {
                return write!(f, "{} in {cells} cells", if slabs { "Slabs" } else { "Buckets" });
            }
            Visit::Shared(Shared { cells, across, rows, .. }) => {
                let interleaved = if across { "interleaved " } else { "" };
                return write!(f, "Shared {interleaved}in {cells} cells, to rows {rows:?}");
            }
        };
        let skewed = if self.skewed { "skewed " } else { "" };
        write!(f, "{name} {skewed}{}x{}", self.items * self.joined, self.turns)
    }
}

impl fmt::Display for Offset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Of(role) => return role.fmt(f),
            Self::Order => "order",
            Self::Along => "along",
            Self::Key => "key",
            Self::Segment => "segment",
            Self::Column => "column",
        })
    }
}

impl Serialize for Offset {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
