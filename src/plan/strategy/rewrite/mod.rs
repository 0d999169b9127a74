//! Strategies that turn a job into other jobs.
//!
//! Most of them guard against work that would grow with the square of the tensor. `separable` competes with
//! kernels, so the selector asks it with those, once the tile is bound.

mod broadcast;
mod common_taps;
mod long_rows;
mod passes;
mod separable;
mod separable_grad;

pub(super) use broadcast::offer as broadcast;
pub(super) use common_taps::offer as common_taps;
pub(super) use long_rows::offer as long_rows;
pub(super) use separable::offer as separable;
pub(super) use separable_grad::offer as separable_grad;
