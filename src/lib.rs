//! Pooling, reduction and index kernels that stay right past 2^32 elements, on any GPU.

mod dtype;
mod error;
mod kernel;
mod layout;
mod op;
mod plan;
mod reference;
mod scalar;

pub use dtype::{DType, Element};
pub use error::{Error, Result};
pub use layout::{MAX_ELEMENTS, MAX_RANK};
pub use op::{Combine, Dims, Divisor, IndexDim, Indices, Operation, TensorSpec, Window};
pub use plan::Tuning;
pub use scalar::Scalar;
