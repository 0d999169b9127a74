//! The runtime on each real driver, below the public API.

/// Runs each test on a device of each back end.
macro_rules! on_all_backends {
    ($($test:ident),*) => {
        $(mod $test {
            #[test]
            fn on_wgpu() {
                super::$test(super::Bench::new(crate::backend::tests::on_wgpu()));
            }

            #[test]
            #[cfg(all(feature = "cuda", any(target_os = "linux", windows)))]
            #[ignore = "needs an NVIDIA GPU"]
            fn on_cuda() {
                super::$test(super::Bench::new(crate::backend::cuda::open(Default::default()).unwrap()));
            }
        })*
    };
}

mod engines;
mod faults;
mod faulty;
mod killer;
mod late_errors;

use std::sync::Arc;

pub(super) use killer::Killer;

use super::wgpu::{Wgpu, request_device, start};
use crate::runtime::{Gpu, Settings};

pub(super) fn on_wgpu() -> Arc<Gpu<Wgpu>> {
    let (device, queue) = pollster::block_on(request_device(wgpu::Backends::PRIMARY, false)).unwrap();
    start(device, queue, Settings::default(), false).unwrap()
}
