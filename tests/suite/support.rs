//! Devices and data that the tests share.

use std::sync::LazyLock;

use longstride::{Backend, Device, DeviceOptions, Tensor};
use proptest::test_runner::{Config, RngSeed};

/// The GPU back end under test: wgpu, unless `LONGSTRIDE_TEST_BACKEND` names another.
pub fn backend() -> Backend {
    std::env::var("LONGSTRIDE_TEST_BACKEND").map_or(Backend::Wgpu, |name| name.parse().unwrap())
}

/// A device of the caller's own. With no adapter the test fails, and the error says what to install.
pub fn open(options: DeviceOptions) -> Device {
    let options = DeviceOptions { backend: options.backend.or(Some(backend())), ..options };
    Device::open(&options).unwrap_or_else(|error| panic!("{error}"))
}

pub static DEFAULT: LazyLock<Device> = LazyLock::new(|| open(DeviceOptions::default()));
pub static TINY_CHUNKS: LazyLock<Device> = LazyLock::new(|| open(tiny_chunks()));
pub static WIDE: LazyLock<Device> = LazyLock::new(|| open(DeviceOptions { wide: true, ..Default::default() }));
pub static PORTABLE: LazyLock<Device> = LazyLock::new(|| open(DeviceOptions { portable: true, ..Default::default() }));
pub static CPU: LazyLock<Device> = LazyLock::new(Device::cpu);

pub fn tiny_chunks() -> DeviceOptions {
    DeviceOptions { chunk_bytes: Some(256), ..Default::default() }
}

/// The GPU device in each mode, and the CPU device.
pub fn devices() -> [&'static Device; 5] {
    [&DEFAULT, &TINY_CHUNKS, &WIDE, &PORTABLE, &CPU]
}

/// A `u32` tensor whose elements are their own positions.
pub fn ramp(device: &Device, shape: &[u64]) -> Tensor {
    Tensor::from_slice(device, shape, &Vec::from_iter(0..shape.iter().product::<u64>() as u32)).unwrap()
}

/// The element of the storage that each element of `tensor` is, in row-major order.
pub fn addresses(tensor: &Tensor) -> Vec<u32> {
    tensor.shape().iter().zip(tensor.strides()).fold(vec![tensor.offset() as u32], |outer, (&len, &stride)| {
        outer.iter().flat_map(|&start| (0..len as i64).map(move |at| (i64::from(start) + at * stride) as u32)).collect()
    })
}

/// Bytes that do not repeat with any short period.
pub fn noise(len: u64) -> Vec<u8> {
    (1..=len).map(|at| (at.wrapping_mul(at).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as u8).collect()
}

/// The same `cases` on every run.
pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
