//! A process of its own, since burn's first operation fixes its fusers for good.

use burn::tensor::{Device, Tensor};

#[test]
fn attaching_after_the_first_tensor_is_refused() {
    let (device, setup) = Device::wgpu_options().init_with_setup().unwrap();
    assert_eq!((Tensor::<1>::ones([1], &device) + 1.0).into_scalar::<f32>(), 2.0);
    assert_eq!(longstride_burn::attach(&device, &setup), Err(longstride_burn::Error::TooLate));
}
