#![doc = include_str!("../README.md")]

pub mod activation;
mod autodiff;
mod dispatch;
mod error;
mod fusion;
mod lazy;
pub mod nn;
mod setup;
pub mod sort;
mod stream;

pub use error::{Error, Result};
#[cfg(feature = "cuda")]
pub use setup::cuda;
pub use setup::{attach, calls, sync, wgpu};
