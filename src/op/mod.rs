//! Operations as data: validation, and the shape, layout and type of each output.

mod geometry;
mod task;

pub(crate) use geometry::*;
pub(crate) use task::*;
