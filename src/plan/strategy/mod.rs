//! The ways to compute a tile, and the one selector.
//!
//! A strategy is a function from a tile to an offer: the work that it would take, and the steps that do it. It makes
//! none if it does not apply.

mod combinations;
mod fold;
mod index;
mod pool_grad;
mod rewrite;
mod scan;
mod segments;
mod selector;
mod sort;
mod stencil;
mod transpose;

pub(super) use index::cut_by_index;
pub(super) use scan::cut_scan;
pub(super) use segments::cut_segments;
pub(super) use selector::{Selection, select_kernel, select_rewrite};
