//! What the driver and NVRTC say when they fail.

use cudarc::driver::sys::CUresult;

use crate::backend::cuda::open;
use crate::runtime::{Storage, Waiting};
use crate::{DType, Error};

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn on_cuda_a_launch_that_the_watchdog_ends_loses_the_device() {
    let gpu = open(Default::default()).unwrap();
    let storage = Storage::allocate(&gpu, DType::U32, 4).unwrap();
    storage.clear(16).unwrap();
    // The driver's answer to each call after that, without harm to a real context.
    let timeout = gpu.driver.context.call(|_| CUresult::CUDA_ERROR_LAUNCH_TIMEOUT);
    assert!(matches!(&timeout, Err(Error::DeviceLost(text)) if text.contains("LAUNCH_TIMEOUT")), "{timeout:?}");
    let read = storage.start_read(0..16).and_then(|it| pollster::block_on(it.finish(Waiting::Block, |_| ())));
    for result in [read, storage.write(0, &[0; 16]), gpu.flush(), pollster::block_on(gpu.settle(Waiting::Yield))] {
        assert_eq!(result, timeout);
    }
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn on_cuda_code_that_does_not_compile_gives_its_log() {
    let error = open(Default::default()).unwrap().driver.nvrtc.compile("NoSuchType value;", "CUBIN").err();
    assert!(matches!(&error, Some(Error::Driver(text)) if text.contains("NoSuchType")), "{error:?}");
}
