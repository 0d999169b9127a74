//! Sorts and top-k, which is a sort that keeps only the first results.
//!
//! | Strategy | Does | Wins for |
//! | --- | --- | --- |
//! | [`merge_sort`] | sorts lines in workgroup memory, or keeps the first few of a long one in registers | short lines |
//! | [`radix`] | makes a [`partition`] of each line by each digit in turn | all else |
//! | [`select`] | lists the entries that can be kept, for one of those two | keeping a small part of a line |
//! | [`blocks`] | looks only at the blocks of a line whose best elements are kept | keeping a tiny part of it |
//! | [`pieces`] | splits what cannot be bound | |
//!
//! Each works on entries, as `shaders/sort/entry.wgsl` defines them. [`steps`] makes the dispatches.

mod blocks;
mod merge_sort;
pub(super) mod partition;
mod pieces;
mod radix;
mod rows;
mod select;
pub(super) mod steps;

pub(super) use blocks::offer as blocks;
pub(super) use merge_sort::offer as merge_sort;
pub(super) use pieces::offer as pieces;
pub(super) use radix::offer as radix;
pub(super) use select::offer as select;
