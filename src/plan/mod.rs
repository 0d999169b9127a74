//! The planner: a pure function from a task, its layouts and a device's limits to a list of dispatches.
//!
//! | Module | Job |
//! | --- | --- |
//! | [`lower`] | turns the task into jobs, which [`ir`] defines |
//! | [`tiler`] | cuts each job into tiles that can be bound, and carries out the strategy that is selected for each |
//! | [`strategy`] | the ways to compute a tile, and the selector that takes the cheapest |
//! | [`tile`] | what a strategy is given, and what it makes its offer from |
//! | [`device`] | limits, prices and thresholds |
//!
//! docs/architecture.md has a figure and a glossary.

mod device;
mod display;
mod ir;
mod lower;
mod output;
#[cfg(any(test, feature = "tuning"))]
mod pretend;
mod request;
mod sharing;
mod status;
mod strategy;
#[cfg(test)]
pub(crate) mod tests;
mod tile;
mod tiler;

#[cfg(feature = "tuning")]
pub use device::Strategy;
pub(crate) use device::Target;
pub use device::{Profile, Tuning};
pub(crate) use output::{Binding, Dispatch, Plan, Slot};
pub(crate) use request::{Chunk, Placed, Request};
pub(crate) use status::{Check, STATUS_WORDS};
pub(crate) use tiler::plan;
