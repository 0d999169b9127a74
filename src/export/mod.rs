//! Plans for an engine to launch by itself, in its own stream: shaders, grids, parameters and bindings.
//!
//! This is for engines that own their encoder and never lend a buffer, but do launch source text, as burn does. An
//! [`Exporter`] makes no call to any GPU. The shaders and the guarantees are those of a [`Device`](crate::Device),
//! except that the engine must notice a lost device or a failed launch, and [read the status](ExportedPlan::error).
//!
//! ```
//! use longstride::export::{Exporter, Input, Memory};
//! use longstride::{DType, DeviceOptions, Operation, TensorSpec};
//!
//! # let ours = longstride::Device::open(&DeviceOptions { backend: Some(longstride::Backend::Wgpu), ..Default::default() })?;
//! # let (device, _) = ours.as_wgpu().unwrap();
//! let exporter = Exporter::wgsl(device, &DeviceOptions::default())?;
//! let x = Input { spec: TensorSpec::new(DType::F32, &[8, 100])?, consumed: false };
//! let plan = exporter.plan(&Operation::sum(1), &[x])?;
//! assert_eq!(plan.outputs[0].spec.shape(), [8]);
//! for launch in &plan.launches {
//!     assert!(launch.shader.source.contains("@compute"));
//!     assert!(launch.bindings.iter().any(|binding| binding.memory == Memory::Input(0)));
//! }
//! # Ok::<(), longstride::Error>(())
//! ```
//!
//! # What the engine does
//!
//! 1. It allocates each [`Output`] that overwrites no input, and each buffer of scratch. They may hold anything.
//! 2. If the plan [is checked](ExportedPlan::is_checked), it provides [`STATUS_BYTES`] of zeros.
//! 3. It runs each [`Launch`] in order, so that each sees what the one before has written.
//! 4. When they have finished, it gives the bytes of the status to [`ExportedPlan::error`].
//!
//! Each of these memories must start where a binding can, which on CUDA is at a multiple of 16 bytes, and reach to the
//! next multiple of 16 bytes after its end. A tensor starts with its lowest element. Memories may lie in one buffer, but
//! only inputs that are not written may overlap. The shaders keep within their bindings, and need neither bounds checks
//! nor zeroed workgroup memory.

mod exporter;
mod plan;
mod shader;

pub use exporter::{Exporter, Input};
pub use plan::{Binding, ExportedPlan, Launch, Memory, Output, STATUS_BYTES};
pub use shader::Shader;
