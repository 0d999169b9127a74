//! Every family as the compiler of a real device takes it. `scripts/test-dx12` runs these with FXC and with DXC.

use super::families::{accelerated, family_plans, highest_rank_plans};
use crate::backend::wgpu::{request_device, start};
use crate::kernel::Features;
use crate::plan::tests::workloads;
use crate::plan::{Plan, Target};
use crate::runtime::{Driver, Settings};

/// Compiles the plans for a target with the limits of DX12, and fails with every error.
fn compile_all(plans: fn(&Target) -> Vec<Plan>) {
    let (device, queue) = pollster::block_on(request_device(wgpu::Backends::PRIMARY.with_env(), false)).unwrap();
    let int64 = device.features().contains(wgpu::Features::SHADER_INT64);
    let target = Target {
        largest_workgroup: 256,
        twin_bindings: false,
        slow_compiler: !int64,
        ..accelerated(Features { int64, ..Features::default() })
    };
    let gpu = start(device, queue, Settings::default(), false).unwrap();
    let errors = Vec::from_iter(plans(&target).iter().filter_map(|plan| gpu.driver.compile(plan).err()));
    assert!(errors.is_empty(), "{errors:#?}");
}

#[test]
#[ignore = "slow"]
fn the_device_compiles_every_family() {
    compile_all(family_plans);
}

#[test]
#[ignore = "slow"]
fn the_device_compiles_kernels_of_the_highest_rank() {
    compile_all(highest_rank_plans);
}

#[test]
#[ignore = "slow"]
fn the_device_compiles_the_benchmark_workloads() {
    compile_all(|target| workloads::plans(workloads::FIXED, target).into_iter().map(|(_, plan)| plan).collect());
}
