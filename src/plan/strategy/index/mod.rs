//! Gathers and scatters.
//!
//! A gather is one pass. A write by index is turned into passes by one of four strategies:
//!
//! | Strategy | Does | Wins for |
//! | --- | --- | --- |
//! | [`shared`] | folds the sources of a few lines with atomics in workgroup memory | short lines |
//! | [`atomic`] | folds sources into a word for each element, with atomics in scratch | long lines, where order does not matter |
//! | [`fill`] | stores a constant | fills |
//! | [`sorted`] | sorts the indices, and reduces each segment of equal ones; for a plain sum of single elements, only into [`buckets`] | all else |
//!
//! The dispatches of the passes are made in [`direct`], [`shared`] and [`segments`]. Each describes its [`walk`], and
//! hands that and its operands to a [`walker`].

mod atomic;
mod buckets;
mod direct;
mod passes;
mod segments;
mod shared;
mod sort;
mod sorted;
mod stages;
mod walk;
mod walker;

pub(super) use atomic::offer as atomic;
pub(in crate::plan) use passes::cut_by_index;
pub(super) use passes::{fill, pass};
pub(super) use shared::offer as shared;
pub(super) use sorted::offer as sorted;
