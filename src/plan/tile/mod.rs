//! What a strategy is given, and what it makes its offer from.

mod bind;
mod budget;
mod launch;
mod offer;
mod scratch;

#[cfg(test)]
pub(super) use bind::STEPS_LEFT;
pub(super) use bind::{Bound, Misfit, bind};
pub(super) use budget::Budget;
pub(super) use launch::{Launch, Runs};
pub(super) use offer::{Offer, Stage, Stages, Step, Tile};
pub(super) use scratch::Scratch;
