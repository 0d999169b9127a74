//! [`Device`] and [`Tensor`], and their thin methods.

mod adopt;
#[cfg(all(feature = "cuda", any(target_os = "linux", windows)))]
mod cuda;
mod device;
mod display;
mod download;
mod engine;
mod execute;
mod groups;
mod index;
mod map;
#[cfg(feature = "ndarray")]
mod ndarray;
mod normalize;
mod open;
mod operation;
mod options;
mod order;
mod pool;
mod prepared;
mod reduce;
mod tensor;
mod upload;
mod views;

#[cfg(all(feature = "cuda", any(target_os = "linux", windows)))]
pub use cuda::CudaHandles;
pub use device::Device;
pub(crate) use execute::execute;
pub use execute::explain;
pub use groups::Groups;
pub use options::{Backend, DeviceInfo, DeviceKind, DeviceOptions};
pub use prepared::Prepared;
pub use tensor::Tensor;
