//! The gradients of pools: each input of a pool gets a share from every window that reads it.
//!
//! `gather` has each input collect its shares in registers, and wins where few windows read an input. `scatter` has
//! each window add its shares in workgroup memory, and takes any pool. `check` finds a max pool's first bad index.

mod axes;
mod check;
mod gather;
mod microtile;
mod reach;
mod scatter;

pub(super) use check::offer as check;
pub(super) use gather::offer as gather;
pub(super) use scatter::offer as scatter;
