//! The planner: a pure function from a task, its layouts and a device's limits to a list of dispatches.

mod data;

pub(crate) use data::*;

use crate::Result;

/// The planner's thresholds.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tuning {}

pub(crate) fn plan(_request: &Request, _target: &Target) -> Result<Plan> {
    Ok(Plan::default())
}

impl std::fmt::Display for Plan {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{self:?}")
    }
}
