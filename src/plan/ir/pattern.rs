//! What a job does with its taps.

use crate::DType;
use crate::kernel::{Pass, SavedIndices, Share, Updating};
use crate::op::{Divisor, Indexing};

#[derive(Clone, Debug)]
pub enum Pattern {
    /// Each result is the operator's fold of its taps. A copy has one tap for each.
    Fold,
    /// Each result is the sum of its share of the gradient of each window that reads it.
    PoolGrad(Gradient),
    /// Nothing is written. Each result is an index that must name an input of its window.
    WindowCheck(WindowCheck),
    /// Each result is the operator's fold of the taps of its line up to its own. All axes are kept.
    Scan(Scanning),
    /// Each result is the operator's fold of the taps between two offsets.
    Segments(Segmenting),
    /// Nothing is written. Each result is a segment, whose offsets must be in order and within its list.
    OffsetCheck(OffsetCheck),
    /// Indices choose the taps, which are the elements of a table.
    Indexed(Indexed),
    /// The results are the first taps of each line, in order.
    Sort(Sorting),
}

/// As the [task](crate::op::Scan) has it.
#[derive(Clone, Copy, Debug)]
pub struct Scanning {
    pub axis: usize,
    pub exclusive: bool,
    pub reverse: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Segmenting {
    /// The kept axis of the segments, along which the input does not move.
    pub axis: usize,
    /// The reduced axis that offsets cut. The input's rows lie along the last axis, which is another if there is an order.
    pub list: usize,
    pub offsets_type: DType,
    pub order_type: Option<DType>,
    pub mean: bool,
    /// Earlier tiles have left a state for each result in the operand `Carried`.
    pub resumes: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct OffsetCheck {
    pub offsets_type: DType,
    pub list_len: u64,
    /// It can report all of the position of a bad offset.
    pub first_round_done: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Gradient {
    pub share: Share,
    /// Those of a max pool.
    pub indices: Option<SavedIndices>,
    /// The taps that [`Share::ByCount`] counts.
    pub counted: Divisor,
}

#[derive(Clone, Copy, Debug)]
pub struct Sorting {
    pub dtype: DType,
    pub descending: bool,
    /// The results are known to lie in the blocks of this length that `index` names, or after the last whole block.
    pub block: Option<u64>,
}

/// One round of the search for the first bad index. `lib/status.wgsl` says why there can be two.
#[derive(Clone, Copy, Debug)]
pub struct WindowCheck {
    pub indices: SavedIndices,
    pub round: u32,
    /// It runs only if there is known to be a bad index.
    pub after_failure: bool,
}

#[derive(Clone, Debug)]
pub struct Indexed {
    /// A write has none until a strategy has turned it into passes.
    pub pass: Option<Pass>,
    pub indexing: Indexing,
    pub index_type: DType,
    /// What each axis of the job is, and its length before any cut.
    pub axes: Vec<(IndexAxis, u64)>,
    pub update: Updating,
    /// Elements of the table that no index names become zero.
    pub unpools: bool,
    /// An earlier pass has looked at every index, so the table may be written before this one has.
    pub checked: bool,
    /// A pass that meets a bad index can report all of its position.
    pub first_round_done: bool,
    pub bounds: Option<Bounds>,
}

/// What moving along an axis of an index operation does.
///
/// For `output[b, i, s] = table[b, index[b, i], s]`, `b` is a batch axis, `i` a list axis and `s` a slice axis. The
/// table's second dimension is the indexed axis. A line is the elements of the table along that.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum IndexAxis {
    /// Moves through the table, under the same index.
    Slice,
    /// Moves through the table, to a line with indices of its own.
    Batch,
    /// Moves to the next index of a line.
    List,
    /// Moves along a line. A tile skips the indices outside its part of it, so offsets fit a word in any table.
    Indexed,
}

/// A scratch buffer with the least value in each group of `1 << shift` cells.
#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    pub slot: u32,
    pub len: u64,
    pub shift: u32,
}
