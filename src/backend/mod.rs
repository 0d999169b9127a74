//! The back ends: the CPU device, and a driver for each GPU API.

pub(crate) mod cpu;
#[cfg(all(feature = "cuda", any(target_os = "linux", windows)))]
pub(crate) mod cuda;
#[cfg(test)]
mod tests;
pub(crate) mod wgpu;
