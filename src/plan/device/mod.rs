//! What the planner knows of a device: its limits, the price of its work, and thresholds.

mod profile;
mod target;
mod tuning;

pub use profile::Profile;
pub(super) use profile::Work;
pub(crate) use target::Target;
pub use tuning::{Strategy, Tuning};
