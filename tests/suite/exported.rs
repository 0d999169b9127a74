//! Exported plans, launched as an engine would: from one pooled buffer, with layouts that wgpu derives.

use std::iter::zip;
use std::sync::Arc;

use longstride::export::{ExportedPlan, Exporter, Input, Launch, Memory, STATUS_BYTES};
use longstride::wgpu::{self, util::DeviceExt};
use longstride::{Backend, Combine, DType, Device, DeviceOptions, Error, Expr, Indices, LossOptions, LossReduction};
use longstride::{NormOptions, Operation, Result, Tensor, TensorSpec, Window};

use crate::support::{noise, open, tiny_chunks};

const POOL_BYTES: u64 = 32 << 20;

struct Engine {
    device: Device,
    exporter: Exporter,
}

impl Engine {
    fn new(options: DeviceOptions) -> Self {
        let options = DeviceOptions { backend: Some(Backend::Wgpu), ..options };
        let exporter_of = |device: &Device| Exporter::wgsl(device.as_wgpu().unwrap().0, &options).unwrap();
        let device = open(DeviceOptions { chunk_bytes: None, ..options.clone() });
        Self { exporter: exporter_of(&device), device }
    }

    fn values(&self, dtype: DType, shape: &[u64], below: u8) -> Tensor {
        let bytes = Vec::from_iter(noise(shape.iter().product()).iter().map(|byte| byte % below));
        Tensor::from_slice(&self.device, shape, &bytes).unwrap().cast(dtype).unwrap()
    }

    fn plan(&self, operation: &Operation, inputs: &[Tensor], consumed: bool) -> Arc<ExportedPlan> {
        let inputs = Vec::from_iter(inputs.iter().map(|tensor| Input { spec: tensor.spec(), consumed }));
        self.exporter.plan(operation, &inputs).unwrap()
    }

    /// The outputs of a plan, or its first input if it works in place.
    fn run(&self, plan: &ExportedPlan, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let (device, queue) = self.device.as_wgpu().unwrap();
        let usage = wgpu::BufferUsages::STORAGE | wgpu::BufferUsages::COPY_SRC | wgpu::BufferUsages::COPY_DST;
        let pool = buffer(device, &vec![0xab; POOL_BYTES as usize], usage);
        let mut used = 0;
        let mut allocate = |bytes: u64| {
            let start = used;
            used += bytes.next_multiple_of(256);
            start
        };
        let input_starts = Vec::from_iter(inputs.iter().map(|tensor| allocate(tensor.spec().bytes())));
        let output_starts = Vec::from_iter(
            plan.outputs
                .iter()
                .map(|it| it.overwrites.map_or_else(|| allocate(it.spec.bytes()), |at| input_starts[at])),
        );
        let scratch_starts = Vec::from_iter(plan.scratch.iter().map(|&bytes| allocate(bytes)));
        let status_start = allocate(STATUS_BYTES as u64);

        let adopt = |spec: &TensorSpec, start| Tensor::from_wgpu_buffer(&self.device, spec, &pool, start).unwrap();
        for (tensor, &start) in zip(inputs, &input_starts) {
            Operation::cast(tensor.dtype()).run_into(&[tensor], &[&adopt(&tensor.spec(), start)])?;
        }
        self.device.flush()?;
        queue.write_buffer(&pool, status_start, &[0; STATUS_BYTES]);
        let start_of = |memory| match memory {
            Memory::Input(at) => input_starts[at],
            Memory::Output(at) => output_starts[at],
            Memory::Scratch(at) => scratch_starts[at],
            Memory::Status => status_start,
        };
        queue.submit([encode(device, plan, &pool, start_of)]);

        let status = adopt(&TensorSpec::new(DType::U8, &[STATUS_BYTES as u64])?, status_start).to_bytes()?;
        plan.error(&status.try_into().unwrap()).map_or(Ok(()), Err)?;
        Ok(match plan.outputs.is_empty() {
            true => vec![adopt(&inputs[0].spec(), 0)],
            false => zip(&plan.outputs, &output_starts).map(|(output, &start)| adopt(&output.spec, start)).collect(),
        })
    }

    /// Whole numbers keep most results exact, whatever the order of a sum.
    fn assert_matches_a_device(&self, operation: &Operation, inputs: &[Tensor], consumed: bool) {
        let actual = self.run(&self.plan(operation, inputs, consumed), inputs).unwrap();
        let mut expected = operation.run(&Vec::from_iter(inputs)).unwrap();
        expected.extend(expected.is_empty().then(|| inputs[0].clone()));
        assert_eq!(actual.len(), expected.len());
        for (actual, expected) in zip(actual, expected) {
            assert_eq!(actual.spec(), expected.spec());
            let [actual, expected] = [actual, expected].map(|it| it.cast(DType::F32).unwrap().to_vec::<f32>().unwrap());
            let is_close = |(a, b): (&f32, &f32)| (a - b).abs() <= 1e-5 * b.abs().max(1.0);
            assert!(zip(&actual, &expected).all(is_close), "{operation:?}");
        }
    }
}

fn buffer(device: &wgpu::Device, contents: &[u8], usage: wgpu::BufferUsages) -> wgpu::Buffer {
    device.create_buffer_init(&wgpu::util::BufferInitDescriptor { label: None, contents, usage })
}

fn encode(
    device: &wgpu::Device,
    plan: &ExportedPlan,
    pool: &wgpu::Buffer,
    start_of: impl Fn(Memory) -> u64,
) -> wgpu::CommandBuffer {
    let mut encoder = device.create_command_encoder(&Default::default());
    for launch in &plan.launches {
        let source = wgpu::ShaderSource::Wgsl(launch.shader.source.as_str().into());
        let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: None,
            module: &device.create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source }),
            entry_point: Some(&launch.shader.entry_point),
            compilation_options: wgpu::PipelineCompilationOptions {
                zero_initialize_workgroup_memory: false,
                ..Default::default()
            },
            cache: None,
        });
        let parameters = buffer(device, &launch.parameters, wgpu::BufferUsages::UNIFORM);
        let storage = launch.bindings.iter().map(|binding| {
            let (offset, len) =
                (start_of(binding.memory) + binding.bytes.start, binding.bytes.end - binding.bytes.start);
            wgpu::BindingResource::Buffer(wgpu::BufferBinding {
                buffer: pool,
                offset,
                size: wgpu::BufferSize::new(len),
            })
        });
        let resources = storage.chain([parameters.as_entire_binding()]).zip(0..);
        let entries = &Vec::from_iter(resources.map(|(resource, binding)| wgpu::BindGroupEntry { binding, resource }));
        let layout = &pipeline.get_bind_group_layout(0);
        let mut pass = encoder.begin_compute_pass(&Default::default());
        pass.set_pipeline(&pipeline);
        pass.set_bind_group(
            0,
            &device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries }),
            &[],
        );
        let [x, y, z] = launch.workgroups;
        pass.dispatch_workgroups(x, y, z);
    }
    encoder.finish()
}

#[test]
fn each_kind_of_operation_gives_what_a_device_gives() {
    let engine = Engine::new(DeviceOptions::default());
    let (floats, index) =
        (|shape: &[u64]| engine.values(DType::F32, shape, 9), |len| engine.values(DType::I32, &[len], 7));
    let pixels = engine.values(DType::F16, &[2, 9, 11, 3], 50).permute(&[0, 3, 1, 2]).unwrap();
    let calls = [
        (Operation::cast(DType::U8), vec![floats(&[5, 7]).flip(&[1]).unwrap()]),
        (Operation::sum([0, 1]), vec![floats(&[300, 1000])]),
        (Operation::sum(0), vec![floats(&[0, 3])]),
        (Operation::sum(1), vec![floats(&[0, 3])]),
        (Operation::max_pool(&Window::new([3, 3]).padding([1, 1]), Some(Indices::I32)), vec![pixels]),
        (Operation::cumsum(1), vec![floats(&[2, 5000])]),
        (Operation::sort(1), vec![floats(&[2, 20_000])]),
        (Operation::index_select(0), vec![floats(&[7, 5]), index(30)]),
        (Operation::index_add(0, 1), vec![floats(&[7, 5]), index(300), floats(&[300, 5])]),
        (Operation::index_reduce(0, Combine::Sum, true), vec![floats(&[7]), index(3000), floats(&[3000])]),
        (
            Operation::cross_entropy(LossOptions::from(LossReduction::Mean).statistics(true)),
            vec![floats(&[6, 7]), index(6)],
        ),
    ];
    calls.iter().for_each(|(operation, inputs)| engine.assert_matches_a_device(operation, inputs, false));
}

#[test]
fn steps_of_a_sort_find_in_writable_scratch_whether_to_run() {
    let engine = Engine::new(DeviceOptions::default());
    let assert_matches_with = |operand: &str, operation: Operation, inputs: &[Tensor]| {
        let plan = engine.plan(&operation, inputs, false);
        let agrees =
            |it: &Launch| it.shader.label.contains(operand) && it.shader.source.contains("workgroupUniformLoad(");
        assert!(plan.launches.iter().any(agrees), "{plan:?}");
        engine.assert_matches_a_device(&operation, inputs, false);
    };
    let (len, floats) = (1 << 18, |shape: &[u64]| engine.values(DType::F32, shape, 251));
    for step in [1, 40_503] {
        let index = Tensor::from_slice(
            &engine.device,
            &[len],
            &Vec::from_iter((0..len).map(|at| (at * step % len * 2) as u32)),
        );
        assert_matches_with(
            "disorder",
            Operation::index_add(0, 1),
            &[floats(&[2 * len]), index.unwrap(), floats(&[len])],
        );
    }
    assert_matches_with("counts", Operation::topk(1000, 1), &[floats(&[64, 20_000])]);
}

#[test]
fn a_tensor_of_many_chunks_is_bound_in_ranges_of_its_buffer() {
    let engine = Engine::new(tiny_chunks());
    let x = [engine.values(DType::F32, &[9, 50], 9)];
    assert!(engine.plan(&Operation::cumsum(0), &x, false).launches.len() > 1);
    engine.assert_matches_a_device(&Operation::cumsum(0), &x, false);
}

#[test]
fn only_a_consumed_input_of_the_same_layout_is_overwritten() {
    let engine = Engine::new(DeviceOptions::default());
    let (x, row) = (engine.values(DType::F32, &[4, 6, 5], 9), engine.values(DType::F32, &[5], 9));
    let sum = Operation::map(Expr::input(0) + Expr::input(1)).unwrap();
    let cases = [
        (Operation::softmax(1), vec![x.clone()], Some(0)),
        (Operation::group_norm(2, NormOptions::new(1e-5)), vec![x.clone()], Some(0)),
        (sum, vec![row, x.clone()], Some(1)),
        (Operation::softmax(1), vec![x.slice(1, .., 2).unwrap()], None),
        (Operation::cumsum(1), vec![x], None),
    ];
    for (operation, inputs, overwritten) in cases {
        assert_eq!(engine.plan(&operation, &inputs, false).outputs[0].overwrites, None);
        assert_eq!(engine.plan(&operation, &inputs, true).outputs[0].overwrites, overwritten, "{operation:?}");
        engine.assert_matches_a_device(&operation, &inputs, true);
    }
}

#[test]
fn a_bad_index_is_read_from_the_status() {
    let engine = Engine::new(DeviceOptions::default());
    let inputs = [engine.values(DType::F32, &[3, 2], 9), Tensor::from_slice(&engine.device, &[3], &[2, 0, 3]).unwrap()];
    let plan = engine.plan(&Operation::index_select(0), &inputs, false);
    let error = Error::IndexOutOfRange { operation: "index_select", value: 3, position: 2, valid: 0..3 };
    assert_eq!((plan.is_checked(), engine.run(&plan, &inputs).err()), (true, Some(error)));
}

#[test]
fn plans_are_kept_and_a_destination_must_not_overlap_itself() {
    let engine = Engine::new(DeviceOptions::default());
    let x = [engine.values(DType::F32, &[3, 2], 9)];
    let plan = |operation| engine.plan(&operation, &x, false);
    assert!(Arc::ptr_eq(&plan(Operation::sum(1)), &plan(Operation::sum(1))));
    assert_eq!(plan(Operation::sum(longstride::Dims::from(1).keepdim(true))).outputs[0].spec.shape(), [3, 1]);

    let repeated = TensorSpec::new(DType::F32, &[3]).unwrap().with_strides(&[0]).unwrap();
    let inputs = [repeated, TensorSpec::new(DType::I32, &[1]).unwrap()].map(|spec| Input { spec, consumed: false });
    let refusal = engine.exporter.plan(&Operation::index_fill(0, 1), &inputs).err();
    assert_eq!(refusal, Some(Error::Overlap { output: "input", other: "itself" }));
}
