//! Failures that are found after the call that caused them.

use longstride::{Backend, DType, DeviceKind, DeviceOptions, Error, Tensor};

use crate::adoption::{Engine, adopt};
use crate::support::{open, ramp};

#[test]
fn results_of_a_refused_batch_stay_failed_until_overwritten_and_the_device_goes_on() {
    let engine = Engine::new();
    let (device, buffer) = (engine.adopt(Default::default()).unwrap(), engine.buffer(&[1; 16]));
    let earlier = ramp(&device, &[4]);
    device.wait().unwrap();

    let result = adopt(&device, DType::U32, &[(&buffer, 0, 4)]).unwrap().cast(DType::F32).unwrap();
    buffer.destroy();
    let error = device.wait().unwrap_err();
    assert!(matches!(error, Error::Driver(_)), "{error}");
    let cause = std::error::Error::source(&error).and_then(|cause| cause.downcast_ref());
    assert!(matches!(cause, Some(wgpu::Error::Validation { .. })), "{cause:?}");
    assert_eq!(device.wait(), Ok(()));

    for failed in [&result, &result, &result.cast(DType::U32).unwrap(), &result.flip(&[0]).unwrap()] {
        assert_eq!(failed.to_bytes(), Err(error.clone()));
    }
    result.copy_from(&earlier).unwrap();
    assert_eq!(result.to_vec::<f32>().unwrap(), [0., 1., 2., 3.]);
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

#[test]
fn whichever_call_meets_a_destroyed_device_first_gives_no_result() {
    let calls: [fn(&Tensor) -> longstride::Result<Tensor>; 5] = [
        |x| Ok(x.clone()),
        |x| x.cast(DType::F32),
        |x| x.index_select(0, x),
        |x| Tensor::zeros(x.device(), DType::U8, &[1 << 20]),
        |x| Tensor::from_slice(x.device(), &[4], &[1u32; 4]),
    ];
    for (call, warm) in calls.into_iter().flat_map(|call| [(call, false), (call, true)]) {
        let engine = Engine::new();
        let x = ramp(&engine.adopt(Default::default()).unwrap(), &[4]);
        if warm {
            call(&x).unwrap().to_bytes().unwrap();
        }
        engine.device.destroy();
        let result = call(&x).and_then(|y| y.to_bytes());
        assert!(matches!(result, Err(Error::DeviceLost(_))), "{result:?}");
    }
}

#[test]
#[ignore = "takes all the memory of a real GPU, so it must run alone"]
fn a_full_gpu_gives_errors_and_recovers() {
    const LEN: u64 = 1 << 24;
    let device = open(Default::default());
    assert_eq!(device.info().kind, DeviceKind::Gpu);
    let (index, table) = (ramp(&device, &[LEN]), Tensor::zeros(&device, DType::F32, &[LEN]).unwrap());
    let values = index.cast(DType::F32).unwrap();
    device.wait().unwrap();

    let mut ballast = Vec::new();
    for bytes in [1 << 30, 1 << 24, 1 << 20] {
        // No GPU has more, and a driver that spills to the host must not exhaust that.
        ballast.extend((0..160).map_while(|_| Tensor::zeros(&device, DType::U8, &[bytes]).ok()));
    }
    let results = [
        Tensor::zeros(&device, DType::U32, &[LEN]).map(drop),
        Tensor::from_slice(&device, &[LEN], &vec![1u32; LEN as usize]).map(drop),
        index.cast(DType::I64).map(drop),
        table.index_add(0, &index, &values, 1),
    ];
    assert!(results.iter().all(|result| matches!(result, Err(Error::OutOfMemory { .. }))), "{results:#?}");
    assert_eq!(device.wait(), Ok(()));

    drop(ballast);
    table.index_add(0, &index, &values, 1).unwrap();
    assert!(table.to_vec::<f32>().unwrap() == Vec::from_iter((0..LEN).map(|at| at as f32)));
}
