//! Small shaders on a GPU: where C++ differs from WGSL, and faults for compute-sanitizer to find.

use std::sync::Arc;

use crate::backend::cuda::kernel::Loaded;
use crate::backend::cuda::open;
use crate::layout::{Layout, View};
use crate::op::Task;
use crate::runtime::{Program, Settings, Storage, Waiting};
use crate::{DType, Error, Result};

const THREADS: usize = 64;

/// Runs `body` in one workgroup, with the bindings of a copy from `input` to `output`.
fn run(input: [u32; THREADS], body: &str) -> Result<Vec<u32>> {
    let wgsl = format!(
        "@group(0) @binding(0) var<uniform> params: u32;
        @group(0) @binding(1) var<storage> input: array<u32>;
        @group(0) @binding(2) var<storage, read_write> output: array<u32>;
        var<workgroup> cells: array<u32, {THREADS}>;
        @compute @workgroup_size({THREADS}) fn main(@builtin(local_invocation_index) i: u32) {{
            let unused = params;
            {body}
        }}"
    );
    let gpu = open(Settings::default())?;
    let view = View { dtype: DType::U32, layout: Layout::dense(&[THREADS as u64])? };
    let [source, destination] = [(); 2].map(|()| Storage::allocate(&gpu, DType::U32, THREADS as u64).unwrap());
    source.write(0, bytemuck::cast_slice(&input))?;
    let [inputs, outputs] = [&source, &destination].map(|storage| [(&view, storage)]);
    let mut call = gpu.call(Some(Task::Copy), &inputs, &outputs, true)?;
    let compiled = vec![Arc::new(Loaded::new(&gpu.driver.context, &gpu.driver.nvrtc, &wgsl, "test", None)?)];
    call.program = Arc::new(Program { plan: call.program.plan.clone(), compiled });
    call.run(&inputs, &outputs)?;
    let readback = destination.start_read(0..size_of_val(&input) as u64)?;
    pollster::block_on(readback.finish(Waiting::Block, bytemuck::pod_collect_to_vec))
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn integers_mean_what_they_do_in_wgsl() {
    type Oracle = fn(i32, i32) -> i32;
    let expressions: [(&str, Oracle); 10] = [
        ("i32(a + 1 > a)", |a, _| (a.wrapping_add(1) > a).into()),
        ("a * b / 2", |a, b| a.wrapping_mul(b) / 2),
        ("i32(-a < 0) + i32(abs(a) < 0)", |a, _| i32::from(a.wrapping_neg() < 0) + i32::from(a == i32::MIN)),
        ("a << u32(b)", |a, b| a.wrapping_shl(b as u32)),
        ("a >> u32(b)", |a, b| a.wrapping_shr(b as u32)),
        ("a / b", |a, b| a.checked_div(b).unwrap_or(a)),
        ("a % b", |a, b| a.checked_rem(b).unwrap_or(0)),
        ("i32(u32(a) / u32(b))", |a, b| (a as u32).checked_div(b as u32).map_or(a, |it| it as i32)),
        ("i32(u32(f32(min(a, 33))))", |a, _| a.clamp(0, 33)),
        ("i32(countLeadingZeros(u32(a)) * countTrailingZeros(u32(b)))", |a, b| {
            (a.leading_zeros() * b.trailing_zeros()) as i32
        }),
    ];
    let values = [0, 1, -1, 7, 32, 33, i32::MAX, i32::MIN];
    let input = std::array::from_fn(|at| values[at % 8] as u32);
    for (expression, oracle) in expressions {
        let body = format!("let a = i32(input[i / 8]); let b = i32(input[i % 8]); output[i] = u32({expression});");
        let expected = (0..THREADS).map(|at| oracle(values[at / 8], values[at % 8]) as u32);
        assert_eq!(run(input, &body), Ok(expected.collect()), "{expression}");
    }
}

/// The next invocation's input, which the last would find past the end of the binding.
const STRAY_READ: &str = "output[i] = input[i + 1];";

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn a_stray_access_stays_in_its_binding() {
    let expected = (1..=THREADS as u32).map(|next| next.min(THREADS as u32 - 1));
    assert_eq!(run(std::array::from_fn(|at| at as u32), STRAY_READ), Ok(expected.collect()));
}

#[test]
#[ignore = "loses the context, so scripts/test-cuda runs it alone and unguarded"]
fn planted_stray_read() {
    let result = run([0; THREADS], STRAY_READ);
    assert!(matches!(result, Err(Error::DeviceLost(_))), "{result:?}");
}

#[test]
#[ignore = "scripts/test-cuda runs it under the race checker"]
fn planted_race() {
    run([0; THREADS], "cells[i] = input[i]; output[i] = cells[63 - i];").unwrap();
}
