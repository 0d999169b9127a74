//! Operations as data: validation, and the shape, layout and type of each output.

mod expr;
mod formula;
mod geometry;
mod index;
mod index_backward;
mod indexing;
mod lowered;
mod map;
mod modular;
mod normalize;
mod operation;
mod pool;
mod real;
mod reduce;
mod spec;
mod task;
mod typing;
mod window;

pub use expr::{Expr, MAX_EXPR_INPUTS, MAX_EXPR_STEPS};
pub(crate) use formula::{Action, Formula, Function, Step};
pub(crate) use geometry::*;
pub use index::IndexDim;
pub(crate) use indexing::Indexing;
pub(crate) use lowered::Lowered;
pub(crate) use modular::gcd;
pub use normalize::options::{LossOptions, LossReduction, NormOptions, SoftmaxOptions};
pub(crate) use normalize::task::{Method, Normalization, Part};
pub use operation::Operation;
pub use pool::Indices;
pub(crate) use real::Real;
pub use reduce::Dims;
pub use spec::TensorSpec;
pub(crate) use task::*;
pub use task::{Combine, Divisor};
pub(crate) use window::MAX_POOL_RANK;
pub use window::Window;
