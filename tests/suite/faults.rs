//! Failures that are found after the call that caused them.

use longstride::{Backend, DType, DeviceOptions, Error, Tensor};

use crate::adoption::{Engine, adopt};
use crate::support::{open, ramp};

#[test]
fn results_of_a_refused_batch_stay_failed_and_the_device_goes_on() {
    let engine = Engine::new();
    let (device, buffer) = (engine.adopt(Default::default()).unwrap(), engine.buffer(&[1; 16]));
    let earlier = ramp(&device, &[4]);
    device.wait().unwrap();

    let result = adopt(&device, DType::U32, &[(&buffer, 0, 4)]).unwrap().cast(DType::F32).unwrap();
    buffer.destroy();
    let error = device.wait().unwrap_err();
    assert!(matches!(error, Error::Driver(_)), "{error}");
    assert_eq!(device.wait(), Ok(()));

    let nothing = result.slice(0, ..0, 1).unwrap().cast(DType::U8).unwrap();
    for failed in [&result, &result, &result.cast(DType::U32).unwrap(), &result.flip(&[0]).unwrap(), &nothing] {
        assert_eq!(failed.to_bytes(), Err(error.clone()));
    }
    assert_eq!(earlier.cast(DType::F32).unwrap().to_vec::<f32>().unwrap(), [0., 1., 2., 3.]);
}

#[test]
fn a_destroyed_device_gives_errors() {
    let on_wgpu = DeviceOptions { backend: Some(Backend::Wgpu), ..Default::default() };
    for device in [open(on_wgpu), Engine::new().adopt(Default::default()).unwrap()] {
        let x = ramp(&device, &[4]);
        let recorded = x.cast(DType::F32).unwrap();
        device.as_wgpu().unwrap().0.destroy();
        let results = [
            recorded.to_bytes().map(drop),
            x.to_bytes().map(drop),
            x.cast(DType::F32).map(drop),
            Tensor::from_slice(&device, &[1], &[1u8]).map(drop),
            device.flush(),
            device.wait(),
        ];
        assert!(results.iter().all(|result| matches!(result, Err(Error::DeviceLost(_)))), "{results:#?}");
    }
}
