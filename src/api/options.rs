//! Which device to open, and which was opened.

use std::fmt;
use std::str::FromStr;

use crate::runtime::{MIN_CHUNK_BYTES, Settings};
use crate::{Error, Result};

/// A way of running operations. Asking for one never yields another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Backend {
    /// wgpu on whichever API has the fastest adapter, among those that `WGPU_BACKEND` allows if it is set.
    Wgpu,
    /// wgpu on Vulkan.
    Vulkan,
    /// wgpu on Metal.
    Metal,
    /// wgpu on DirectX 12.
    Dx12,
    /// The first NVIDIA GPU that `CUDA_VISIBLE_DEVICES` allows, through its driver and NVRTC.
    Cuda,
    /// Plain Rust on all cores.
    Cpu,
}

impl Backend {
    const ALL: [Self; 6] = [Self::Wgpu, Self::Vulkan, Self::Metal, Self::Dx12, Self::Cuda, Self::Cpu];

    /// The lower-case name, which [`str::parse`] accepts.
    #[must_use]
    pub const fn name(self) -> &'static str {
        match self {
            Self::Wgpu => "wgpu",
            Self::Vulkan => "vulkan",
            Self::Metal => "metal",
            Self::Dx12 => "dx12",
            Self::Cuda => "cuda",
            Self::Cpu => "cpu",
        }
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Backend {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let unknown = || format!("`{name}` is not one of {}", Self::ALL.map(Self::name).join(", "));
        Self::ALL.into_iter().find(|it| it.name() == name).ok_or_else(|| Error::invalid("backend", unknown()))
    }
}

/// How to open a [`Device`](crate::Device). The CPU device has no chunks or shaders, and uses only `backend`.
///
/// Fields will be added, so end a literal with `..Default::default()`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DeviceOptions {
    /// `None` takes the best there is, as [`Device::best`](crate::Device::best) does.
    pub backend: Option<Backend>,
    /// The largest chunk of storage, a power of two from 256 up. By default, and at most, it is the largest that the
    /// device can bind, up to 1 GiB.
    pub chunk_bytes: Option<u64>,
    /// Address through pairs of `u32` even where one would do.
    pub wide: bool,
    /// Use no optional feature, and only WebGPU's default limits.
    pub portable: bool,
}

impl DeviceOptions {
    pub(crate) fn settings(&self) -> Settings {
        Settings { chunk_bytes: self.chunk_bytes, wide: self.wide, portable: self.portable }
    }

    pub(crate) fn validate(&self) -> Result<()> {
        match self.chunk_bytes {
            Some(bytes) if bytes < MIN_CHUNK_BYTES || !bytes.is_power_of_two() => {
                Err(Error::invalid("chunk_bytes", format!("{bytes} is not a power of two from {MIN_CHUNK_BYTES} up")))
            }
            _ => Ok(()),
        }
    }
}

/// What does a device's work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DeviceKind {
    /// A real GPU.
    Gpu,
    /// A driver that runs shaders on the CPU, such as lavapipe or WARP.
    Software,
    /// Plain Rust on all cores.
    Cpu,
}

/// Which device was opened, and why. It displays as one line.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// The adapter and its API, or the CPU and its threads. On DX12 it ends in `with FXC` or `with DXC`, the shader
    /// compiler, unless the device was adopted.
    pub name: String,
    /// What does the work.
    pub kind: DeviceKind,
    /// Why this device was taken.
    pub reason: String,
    /// The size of a full chunk of storage. The CPU device keeps each storage in one piece.
    pub chunk_bytes: Option<u64>,
}

impl fmt::Display for DeviceInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.name, self.reason)
    }
}
