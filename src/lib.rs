//! Pooling, reduction and index kernels that stay right past 2^32 elements, on any GPU.
#![cfg_attr(target_family = "wasm", allow(clippy::arc_with_non_send_sync, reason = "elsewhere they cross threads"))]

mod api;
mod backend;
mod dtype;
mod error;
mod kernel;
mod layout;
mod op;
mod plan;
mod reference;
mod runtime;
mod scalar;

#[cfg(all(feature = "cuda", any(target_os = "linux", windows)))]
pub use api::CudaHandles;
pub use api::{Backend, Device, DeviceInfo, DeviceKind, DeviceOptions, Prepared, Tensor, explain};
pub use backend::wgpu::BufferRange;
pub use dtype::{DType, DTypes, Element};
pub use error::{Error, Result};
pub use layout::{MAX_ELEMENTS, MAX_RANK};
pub use op::{Combine, Dims, Divisor, IndexDim, Indices, Operation, TensorSpec, Window};
#[cfg(feature = "tuning")]
pub use plan::Tuning;
#[cfg(not(feature = "tuning"))]
use plan::Tuning;
pub use runtime::MemoryStats;
pub use scalar::Scalar;
/// The version of wgpu whose devices and buffers can be adopted.
pub use wgpu;

/// Runs the Rust blocks of the manual as tests.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/tensors.md")]
#[doc = include_str!("../docs/integration.md")]
#[doc = include_str!("../docs/reductions.md")]
struct Manual;
