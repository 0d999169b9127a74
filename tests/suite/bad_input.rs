//! What callers are told about tensors, views and devices that cannot be.

use longstride::wgpu::{BufferUsages, Limits};
use longstride::{Backend, BufferRange, DType, Device, DeviceOptions, Tensor};

use crate::adoption::{Engine, adopt};
use crate::support::{CPU, DEFAULT, TINY_CHUNKS, ramp};

/// Each call and its error.
macro_rules! messages {
    ($($call:expr),* $(,)?) => {
        [$(format!("{}\n    {}", stringify!($call).replace('\n', " "), $call.unwrap_err())),*].join("\n")
    };
}

#[test]
fn tensors() {
    let x = ramp(&DEFAULT, &[2, 3]);
    insta::assert_snapshot!(messages![
        Tensor::zeros(&DEFAULT, DType::U8, &[1; 9]),
        Tensor::zeros(&DEFAULT, DType::U8, &[(1 << 40) + 1]),
        Tensor::zeros(&DEFAULT, DType::U8, &[u64::MAX, u64::MAX]),
        Tensor::zeros(&DEFAULT, DType::U8, &[0, u64::MAX]),
        Tensor::zeros(&TINY_CHUNKS, DType::U8, &[1 << 40]),
        Tensor::from_slice(&DEFAULT, &[2, 2], &[1f32; 3]),
        Tensor::from_bytes(&DEFAULT, DType::F16, &[2], &[0; 3]),
        x.to_vec::<f32>(),
        x.copy_from(&ramp(&DEFAULT, &[3, 2])),
        x.copy_from(&ramp(&CPU, &[2, 3])),
        x.copy_from(&ramp(&TINY_CHUNKS, &[2, 3])),
        x.copy_from(&x),
        ramp(&DEFAULT, &[3]).broadcast(&[2, 3]).unwrap().copy_from(&x),
    ]);
    assert_eq!(x.to_vec::<u32>().unwrap(), [0, 1, 2, 3, 4, 5]);
}

#[test]
fn views() {
    let x = ramp(&CPU, &[2, 3]);
    insta::assert_snapshot!(messages![
        x.permute(&[0]),
        x.permute(&[0, -2]),
        x.permute(&[0, isize::MIN]),
        x.slice(2, .., 1),
        x.slice(1, 1..4, 1),
        x.slice(1, u64::MAX..=u64::MAX, 1),
        x.slice(1, .., 0),
        x.flip(&[1, 1]),
        x.broadcast(&[3]),
        x.broadcast(&[4, 3]),
        x.broadcast(&[1 << 40, 2, 3]),
        x.reshape(&[4]),
        x.permute(&[1, 0]).unwrap().reshape(&[6]),
        x.as_strided(&[2], &[1, 1], 0),
        x.as_strided(&[2, 3], &[3, 1], 1),
        x.as_strided(&[2], &[-1], 0),
        x.as_strided(&[1 << 40], &[i64::MIN], u64::MAX),
    ]);
}

#[test]
fn devices() {
    let open = |chunk_bytes| Device::open(&DeviceOptions { chunk_bytes: Some(chunk_bytes), ..Default::default() });
    let absent = if cfg!(target_vendor = "apple") { Backend::Dx12 } else { Backend::Metal };
    let open_absent = || Device::open(&DeviceOptions { backend: Some(absent), ..Default::default() });
    let messages = messages![open(128), open(1000), "opengl".parse::<Backend>(), open_absent()];
    insta::assert_snapshot!(messages.replace(&format!("the {absent} back"), "the [absent] back"));
}

#[test]
fn adoption() {
    let engine = Engine::new();
    let device = engine.adopt(Default::default()).unwrap();
    let (buffer, ragged) = (engine.buffer(&[0; 16]), engine.empty_buffer(6, BufferUsages::STORAGE));
    let uniform = engine.empty_buffer(16, BufferUsages::UNIFORM);
    let whole = BufferRange { buffer: &buffer, offset: 0, len: 4 };
    insta::assert_snapshot!(messages![
        Engine::with_limits(Limits::downlevel_defaults()).adopt(Default::default()),
        adopt(&CPU, DType::F32, &[(&buffer, 0, 4)]),
        adopt(&device, DType::F32, &[(&buffer, 0, 4), (&uniform, 0, 4)]),
        adopt(&device, DType::F32, &[(&buffer, 1, 4)]),
        adopt(&device, DType::F32, &[(&buffer, u64::MAX, 4)]),
        adopt(&device, DType::F16, &[(&ragged, 0, 3)]),
        adopt(&device, DType::F32, &[(&buffer, 2, 2), (&buffer, 0, 3)]),
        Tensor::from_wgpu(&device, DType::F32, &[5], &[whole]),
    ]);
}
