//! Devices and data that the tests share.

use std::iter::zip;
use std::sync::LazyLock;

use burn::tensor::{Device, Int, Tensor, TensorData};
use burn_cubecl::cubecl::wgpu::WgpuSetup;

static SETUP: LazyLock<WgpuSetup> = LazyLock::new(|| {
    let (device, setup) = Device::wgpu_options().init_with_setup().unwrap();
    longstride_burn::attach(&device, &setup).unwrap();
    setup
});

/// Plain burn, on the same adapter.
pub static PLAIN: LazyLock<Device> = LazyLock::new(another);

fn another() -> Device {
    Device::wgpu_options().setup(SETUP.clone()).init().unwrap()
}

/// A device of the caller's own, with its own count of calls.
pub fn attached() -> Device {
    let device = another();
    longstride_burn::attach(&device, &SETUP).unwrap();
    device
}

/// The operations that longstride has run.
pub fn taken(device: &Device) -> Vec<&'static str> {
    longstride_burn::sync(device).unwrap();
    longstride_burn::calls(device).unwrap().into_keys().collect()
}

/// The same numbers between -2 and 2 on every device. None repeats, so there are no ties.
pub fn floats<const D: usize>(shape: [usize; D], device: &Device) -> Tensor<D> {
    let len: usize = shape.iter().product();
    let mut values = Vec::from_iter((0..len).map(|at| (at as f32 + 0.37) / len as f32 * 4.0 - 2.0));
    fastrand::Rng::with_seed(len as u64).shuffle(&mut values);
    Tensor::from_data(TensorData::new(values, shape), device)
}

pub fn indices<const D: usize>(shape: [usize; D], below: i32, device: &Device) -> Tensor<D, Int> {
    let mut random = fastrand::Rng::with_seed(1);
    let values = Vec::from_iter((0..shape.iter().product()).map(|_: usize| random.i32(..below).rem_euclid(below)));
    Tensor::from_data(TensorData::new(values, shape), device)
}

/// The result of `layer` on `x`, and the gradient of `x` under unequal weights.
pub fn with_gradient<const D: usize, const E: usize>(
    x: Tensor<D>,
    layer: impl FnOnce(Tensor<D>) -> Tensor<E>,
) -> Vec<TensorData> {
    let x = x.detach().require_grad();
    let y = layer(x.clone());
    let grads = (y.clone() * floats(y.dims(), &x.device()).cast(y.dtype())).sum().backward();
    vec![y.into_data(), x.grad(&grads).unwrap().into_data()]
}

#[track_caller]
pub fn assert_close(ours: &[TensorData], theirs: &[TensorData], tolerance: f64) {
    assert_eq!(ours.len(), theirs.len());
    for (at, (ours, theirs)) in zip(ours, theirs).enumerate() {
        assert_eq!((ours.shape(), ours.dtype()), (theirs.shape(), theirs.dtype()), "result {at}");
        let largest = theirs.iter::<f64>().fold(0.0, |largest, value| value.abs().max(largest));
        assert!(largest > 0.0, "result {at} is all zeros");
        for (ours, theirs) in zip(ours.iter::<f64>(), theirs.iter::<f64>()) {
            assert!((ours - theirs).abs() <= tolerance * largest, "result {at} has {ours}, where burn has {theirs}");
        }
    }
}

/// Runs `code` on both devices with autodiff, and compares. Returns the operations that longstride took.
#[track_caller]
pub fn compare(code: impl Fn(&Device) -> Vec<TensorData>) -> Vec<&'static str> {
    let ours = attached();
    assert_close(&code(&ours.clone().autodiff()), &code(&PLAIN.clone().autodiff()), 2e-5);
    taken(&ours)
}
