//! The integer libraries of the shaders, run on a device against Rust's u64.

use minijinja::context;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use wgpu::util::{BufferInitDescriptor, DeviceExt};

use crate::kernel::render::render;
use crate::kernel::{FastDivisor, Features, Uniform};
use crate::{Backend, BufferRange, DType, Device, DeviceOptions, Tensor};

type Oracle = fn(u64, u64) -> u64;

/// Expressions in `a`, `b`, and `d`: a divisor made from `b`.
const FUNCTIONS: [(&str, Oracle); 14] = [
    ("u64_add(a, b)", u64::wrapping_add),
    ("u64_sub(a, b)", u64::wrapping_sub),
    ("u64_mul(a, b)", u64::wrapping_mul),
    ("u64_product(a.x, b.x)", |a, b| (a & 0xffff_ffff) * (b & 0xffff_ffff)),
    ("u64_negate_if(a, b.x % 2u == 1u)", |a, b| if b % 2 == 1 { a.wrapping_neg() } else { a }),
    ("u64_from_i32(bitcast<i32>(a.x))", |a, _| a as i32 as u64),
    ("u64_shl(a, b.x % 64u)", |a, b| a << (b % 64)),
    ("u64_shr(a, b.x % 64u)", |a, b| a >> (b % 64)),
    ("u64_divide(a, b | U64(1u, 0u)).quotient", |a, b| a / (b | 1)),
    ("u64_divide(a, b | U64(1u, 0u)).remainder", |a, b| a % (b | 1)),
    ("U64(u32(u64_less(a, b)), 0u)", |a, b| (a < b).into()),
    ("U64(u64_leading_zeros(a), 0u)", |a, _| a.leading_zeros().into()),
    ("U64(divide(a.y >> 1u, d).remainder, 0u)", |a, b| (a >> 33) % divisor(b)),
    ("U64(divide_up(a.y >> 1u, d), 0u)", |a, b| (a >> 33).div_ceil(divisor(b))),
];

const PAIRS: usize = 1024;

fn divisor(b: u64) -> u64 {
    b % (1 << 31) + 1
}

/// Words at which carries and borrows happen, and any others.
fn numbers() -> impl Strategy<Value = u64> {
    let edges = prop::sample::select(vec![0, 1, 2, 0xffff, 0x1_0000, 0x7fff_ffff, 0x8000_0000, u32::MAX - 1, u32::MAX]);
    let words = prop_oneof![edges, any::<u32>(), (any::<u32>(), 0..32u32).prop_map(|(word, shift)| word >> shift)];
    (words.clone(), words).prop_map(|(high, low)| u64::from(high) << 32 | u64::from(low))
}

fn shader(features: Features) -> String {
    let libraries = ["lib/u64.wgsl", "lib/index.wgsl"].map(|path| render(path, context! { features }).unwrap());
    let results = FUNCTIONS.map(|(expression, _)| expression).join(", ");
    let main = format!(
        "struct Params {{ grid_width: u32 }}
        const params = Params(1u);
        struct Case {{ a: U64, b: U64, d: Divisor }}
        @group(0) @binding(0) var<storage> cases: array<Case>;
        @group(0) @binding(1) var<storage, read_write> results: array<array<U64, {}>>;
        @compute @workgroup_size(1) fn main(@builtin(workgroup_id) id: vec3<u32>) {{
            let a = cases[id.x].a; let b = cases[id.x].b; let d = cases[id.x].d;
            results[id.x] = array<U64, {0}>({results});
        }}",
        FUNCTIONS.len()
    );
    libraries.concat() + &main
}

fn evaluate(device: &Device, pipeline: &wgpu::ComputePipeline, pairs: &[(u64, u64)]) -> Vec<i64> {
    let (gpu, queue) = device.as_wgpu().unwrap();
    let case = |&(a, b): &(u64, u64)| {
        [bytemuck::cast_slice(&[a, b]), &FastDivisor(divisor(b)).param().lay_out().1[..]].concat()
    };
    let cases: Vec<u32> = pairs.iter().flat_map(case).collect();
    let len = pairs.len() * FUNCTIONS.len();
    let buffers = [bytemuck::cast_slice(&cases), &vec![0; 8 * len][..]].map(|contents| {
        gpu.create_buffer_init(&BufferInitDescriptor { label: None, contents, usage: wgpu::BufferUsages::STORAGE })
    });
    let entries =
        [0, 1].map(|at| wgpu::BindGroupEntry { binding: at, resource: buffers[at as usize].as_entire_binding() });
    let layout = &pipeline.get_bind_group_layout(0);
    let group = gpu.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries: &entries });
    let mut encoder = gpu.create_command_encoder(&Default::default());
    let mut pass = encoder.begin_compute_pass(&Default::default());
    pass.set_pipeline(pipeline);
    pass.set_bind_group(0, &group, &[]);
    pass.dispatch_workgroups(pairs.len() as u32, 1, 1);
    drop(pass);
    queue.submit([encoder.finish()]);
    let results = BufferRange { buffer: &buffers[1], offset: 0, len: len as u64 };
    Tensor::from_wgpu(device, DType::I64, &[results.len], &[results]).unwrap().to_vec().unwrap()
}

#[test]
fn pairs_of_words_behave_as_u64() {
    let device = Device::open(&DeviceOptions { backend: Some(Backend::Wgpu), ..Default::default() });
    let device = device.unwrap_or_else(|error| panic!("{error}"));
    let gpu = device.as_wgpu().unwrap().0;
    for int64 in [false, gpu.features().contains(wgpu::Features::SHADER_INT64)] {
        let source = wgpu::ShaderSource::Wgsl(shader(Features { int64, ..Features::default() }).into());
        let pipeline = gpu.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: None,
            module: &gpu.create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source }),
            entry_point: None,
            compilation_options: Default::default(),
            cache: None,
        });
        let config = Config { cases: 32, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
        let outcome = TestRunner::new(config).run(&prop::collection::vec((numbers(), numbers()), 1..PAIRS), |pairs| {
            for (&(a, b), results) in pairs.iter().zip(evaluate(&device, &pipeline, &pairs).chunks(FUNCTIONS.len())) {
                for (&(expression, oracle), &result) in FUNCTIONS.iter().zip(results) {
                    prop_assert_eq!(result as u64, oracle(a, b), "{} with a = {:#x}, b = {:#x}", expression, a, b);
                }
            }
            Ok(())
        });
        outcome.unwrap();
    }
}
