//! The gradients of pools, and the check of a max pool's indices.

mod check;
mod cost;
mod describe;
mod gather;
mod placement;
mod scatter;

pub(super) use check::offer as check;
pub(super) use gather::offer as gather;
pub(super) use scatter::offer as scatter;
