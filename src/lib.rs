//! Pooling, reduction, normalisation, scan, sort and index kernels that stay right past 2^32 elements, on wgpu and CUDA.
//!
//! longstride is for authors of portable ML engines. Its kernels are WGSL on [wgpu] (Vulkan, Metal, DX12, WebGPU) and,
//! lowered from the same WGSL, on CUDA, beside a threaded CPU reference. They take strided tensors of any size that fits
//! the device, in its own memory or [in an engine's](manual::integration), with no copy.
//!
//! ```
//! use longstride::{Device, Tensor, Window};
//!
//! // The best device there is, down to the CPU.
//! let device = Device::best()?;
//! let values: Vec<f32> = (0..32u8).map(f32::from).collect();
//! // One 4x4 image with two channels, stored channels-last.
//! let x = Tensor::from_slice(&device, &[1, 4, 4, 2], &values)?.permute(&[0, 3, 1, 2])?;
//! let y = x.max_pool(&Window::new([3, 3]).stride([2, 2]).padding([1, 1]))?;
//! assert_eq!(y.mean([0, 2, 3])?.to_vec::<f32>()?, [20.0, 21.0]);
//! # Ok::<(), longstride::Error>(())
//! ```
//!
//! Open a [`Device`], and find the operations among the methods of [`Tensor`]. An [`Operation`] is such a call as a
//! value, which can write into tensors of your own or be [`Prepared`] once and run many times.
//!
//! # Guarantees
//!
//! 1. **No offset wraps.** Size is bounded by device memory and the [limits](#limits), never by a binding or a 32-bit
//!    integer.
//! 2. **Every element is visited**, whatever the limits on grids, bindings and loops.
//! 3. **A bad index is an error** with its value and position. A destination that is updated in place stays as it was.
//! 4. **Accumulate wide, round once.** A mean, variance, norm or product that fits its type is
//!    [not lost on the way](manual::reductions#range).
//! 5. **NaN, infinity and ties follow PyTorch.**
//! 6. **Same device, same input in the same layout, same bits**, backward passes and repeated indices included.
//! 7. **Failure is an `Err`**: no panic, no silent zeros, no write outside the output view.
//!
//! They are meant to hold on every back end, but [the evidence](manual::guarantees) differs:
//!
//! | Back end | Has run on |
//! | --- | --- |
//! | Vulkan | an NVIDIA H100 and two software drivers; no AMD, Intel or mobile GPU |
//! | CUDA | an H100 |
//! | WebGPU | Chromium with a software driver, on a sample of the cases |
//! | DX12 | Wine, but not Windows or a vendor's driver |
//! | Metal | **nothing**: its shaders are generated, but Apple's compiler has not seen them |
//!
//! # Limits
//!
//! - A tensor has up to 8 dimensions and 2^40 elements.
//! - On a GPU, a call may take 32,768 dispatches, and 1,024 more for each chunk of its operands; a write by index may
//!   take one more for every 32 KiB of them. A chunk is a piece of storage that one binding holds, up to 1 GiB.
//! - f64 arithmetic needs a device that has it, which on wgpu means Vulkan. Moving, casting and comparing f64 works
//!   everywhere.
//!
//! # Features
//!
//! | Cargo feature | Default | Adds |
//! | --- | --- | --- |
//! | `cuda` | on | the CUDA back end; building needs no toolkit |
//! | `ndarray` | off | `Tensor::from_ndarray` and `to_ndarray`, for ndarray 0.17 |
//! | `tuning` | off | hooks for this crate's own tests and benchmarks, which are not stable |
//!
//! # Manual
//!
//! | Page | Topic |
//! | --- | --- |
//! | [Devices and tensors](manual::tensors) | devices, types, views, transfers, memory, errors |
//! | [Platforms](manual::platforms) | how a device is chosen, DX12's compilers, memory limits, cudarc's version |
//! | [Integration](manual::integration) | an engine's own device, buffers and encoder; prepared operations |
//! | [Names](manual::names) | from PyTorch, ONNX and burn to longstride |
//! | [Pooling](manual::pooling) | windows, indices, backward passes, differences from PyTorch and ONNX |
//! | [Reductions](manual::reductions) | result and accumulator types, special values, measured error |
//! | [Index operations](manual::indexing) | gather and scatter, index types, when errors surface |
//! | [Expressions](manual::expressions) | elementwise steps, by themselves or fused; type rules |
//! | [Softmax, norms and cross-entropy](manual::normalizations) | statistics, backward passes, measured error |
//! | [Scans, sorts and segments](manual::order) | scans, top-k, sorts, CSR segments, grouping an index once |
//! | [burn and candle](manual::engines) | the packages for these engines, their checks and their benchmarks |
//! | [CUDA](manual::cuda) | requirements, an engine's own stream and memory, graphs |
//! | [Guarantees](manual::guarantees) | the evidence on each back end, and a check of your own GPU |
//! | [Other pages](manual#other-pages) | performance, architecture, the steps to upgrade |
#![cfg_attr(target_family = "wasm", allow(clippy::arc_with_non_send_sync, reason = "elsewhere they cross threads"))]

// The tests read workloads with the parser of `examples/replay`, which knows the crate by its name.
#[cfg(test)]
extern crate self as longstride;

mod api;
mod backend;
mod dtype;
mod error;
#[cfg(not(target_family = "wasm"))]
pub mod export;
mod kernel;
mod layout;
#[cfg(doc)]
pub mod manual;
mod op;
mod plan;
mod reference;
mod runtime;
mod scalar;

#[cfg(all(feature = "cuda", any(target_os = "linux", windows)))]
pub use api::CudaHandles;
pub use api::{Backend, Device, DeviceInfo, DeviceKind, DeviceOptions, Groups, Prepared, Tensor, explain};
pub use backend::wgpu::BufferRange;
pub use dtype::{DType, DTypes, Element};
pub use error::{DriverError, Error, Result};
pub use layout::{MAX_ELEMENTS, MAX_RANK};
pub use op::{Combine, Dims, Divisor, IndexDim, Indices, Operation, TensorSpec, Window};
pub use op::{Expr, LossOptions, LossReduction, MAX_EXPR_INPUTS, MAX_EXPR_STEPS, NormOptions, SoftmaxOptions};
pub use op::{ScanOptions, SegmentOptions, SortOptions, TopkOptions};
pub use plan::Profile;
#[cfg(feature = "tuning")]
#[doc(hidden)]
pub use plan::{Strategy, Tuning};
pub use runtime::MemoryStats;
pub use scalar::Scalar;
/// The version of wgpu whose devices and buffers can be adopted.
pub use wgpu;

/// Runs the program of the README as a test.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
