//! Operations as data: validation, and the shape, layout and type of each output.

mod geometry;
mod index;
mod lowered;
mod modular;
mod operation;
mod pool;
mod reduce;
mod spec;
mod task;
mod window;

pub(crate) use geometry::*;
pub use index::IndexDim;
pub(crate) use lowered::Lowered;
pub(crate) use modular::gcd;
pub use operation::Operation;
pub use pool::Indices;
pub use reduce::Dims;
pub use spec::TensorSpec;
pub(crate) use task::*;
pub use task::{Combine, Divisor};
pub(crate) use window::MAX_POOL_RANK;
pub use window::Window;
