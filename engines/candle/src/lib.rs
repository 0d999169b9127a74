#![doc = include_str!("../README.md")]

mod autograd;
mod gradients;
mod sampler;
mod storage;
mod tensor;

pub use longstride::{Divisor, LossOptions, LossReduction, Window};
pub use sampler::{LogitsProcessor, Sampling};
pub use storage::synchronize;
pub use tensor::LongstrideExt;
