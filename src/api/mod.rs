//! [`Device`] and [`Tensor`], and their thin methods.

mod adopt;
mod device;
mod download;
mod execute;
mod index;
mod operation;
mod options;
mod pool;
mod reduce;
mod storage;
mod tensor;
mod upload;
mod views;

pub use device::Device;
pub(crate) use execute::execute;
pub use execute::explain;
pub use options::{Backend, DeviceInfo, DeviceKind, DeviceOptions};
pub use tensor::Tensor;
