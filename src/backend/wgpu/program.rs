//! A plan made ready for one device: pipelines compiled and parameters uploaded, to be encoded any number of times.

use std::sync::Arc;

use wgpu::{BufferBindingType, BufferUsages};

use super::guarded::Guarded;
use crate::Result;
use crate::kernel::Kernel;
use crate::plan::{Binding, Dispatch, Plan, Slot};
use crate::runtime::{Cache, Region, Slots};

const CACHED_PIPELINES: usize = 512;

/// A loop's buffers come back from the pool in a cycle that is at most as long as a batch.
const CACHED_BINDINGS: usize = 80;

/// A longer plan takes far longer to run than to bind.
const MAX_DISPATCHES_WITH_CACHED_BINDINGS: usize = 64;

/// The bind group of each dispatch.
pub(super) type BindGroups = Arc<[wgpu::BindGroup]>;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Access {
    writable: bool,
    /// The status slot differs from call to call, so its offset is not part of the bind group.
    dynamic: bool,
}

#[derive(Clone)]
struct Pipeline {
    pipeline: wgpu::ComputePipeline,
    layout: wgpu::BindGroupLayout,
}

pub(super) struct Pipelines(Cache<(Arc<Kernel>, Vec<Access>), Pipeline>);

impl Pipelines {
    pub fn new() -> Self {
        Self(Cache::new(CACHED_PIPELINES, |_| 1))
    }

    fn of(&self, guarded: &Guarded, plan: &Plan) -> Result<Vec<Pipeline>> {
        let access = |binding: &Binding| Access { writable: binding.writable, dynamic: binding.slot == Slot::Status };
        let key = |dispatch: &Dispatch| (dispatch.kernel.clone(), dispatch.bindings.iter().map(access).collect());
        self.0.get_all(&Vec::from_iter(plan.dispatches.iter().map(key)), guarded, |guarded, (kernel, accesses)| {
            let label = kernel.label();
            let _span = tracing::debug_span!("compile", kernel = label).entered();
            let source = kernel.source()?;
            guarded.call(|device| compile(device, Some(&label), &source, accesses))
        })
    }
}

fn compile(device: &wgpu::Device, label: Option<&str>, source: &str, accesses: &[Access]) -> Pipeline {
    let storage = accesses.iter().map(|it| (BufferBindingType::Storage { read_only: !it.writable }, it.dynamic));
    let entry = |((ty, has_dynamic_offset), binding)| wgpu::BindGroupLayoutEntry {
        binding,
        visibility: wgpu::ShaderStages::COMPUTE,
        ty: wgpu::BindingType::Buffer { ty, has_dynamic_offset, min_binding_size: None },
        count: None,
    };
    let entries: Vec<_> =
        [(BufferBindingType::Uniform, false)].into_iter().chain(storage).zip(0..).map(entry).collect();
    let layout = device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label, entries: &entries });
    let layouts = wgpu::PipelineLayoutDescriptor { label, bind_group_layouts: &[Some(&layout)], immediate_size: 0 };
    // The module has no label, since DXC takes that for the name of a file and fails on many.
    let module = wgpu::ShaderModuleDescriptor { label: None, source: wgpu::ShaderSource::Wgsl(source.into()) };
    let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label,
        layout: Some(&device.create_pipeline_layout(&layouts)),
        module: &device.create_shader_module(module),
        entry_point: Some("main"),
        compilation_options: wgpu::PipelineCompilationOptions {
            zero_initialize_workgroup_memory: false,
            ..Default::default()
        },
        cache: None,
    });
    Pipeline { pipeline, layout }
}

pub(crate) struct Program {
    /// For each dispatch, its pipeline and its bytes of `params`.
    steps: Vec<(Pipeline, std::ops::Range<u64>)>,
    params: wgpu::Buffer,
    recent_bindings: Cache<Vec<Region<wgpu::Buffer>>, BindGroups>,
}

impl Program {
    pub(super) fn new(guarded: &Guarded, pipelines: &Pipelines, plan: &Plan) -> Result<Self> {
        let alignment = guarded.device.limits().min_uniform_buffer_offset_alignment.max(16) as usize;
        let (mut steps, mut contents) = (Vec::new(), Vec::<u8>::new());
        for (dispatch, pipeline) in plan.dispatches.iter().zip(pipelines.of(guarded, plan)?) {
            let start = contents.len();
            contents.extend_from_slice(bytemuck::cast_slice(&dispatch.params));
            let end = contents.len().max(start + 1).next_multiple_of(16);
            contents.resize(end.next_multiple_of(alignment), 0);
            steps.push((pipeline, start as u64..end as u64));
        }
        let params = guarded.create_buffer(
            "longstride parameters",
            contents.len() as u64,
            BufferUsages::UNIFORM | BufferUsages::COPY_DST,
        )?;
        // This overtakes recorded work, none of which can know the new buffer.
        guarded.call(|_| guarded.queue.write_buffer(&params, 0, &contents))?;
        let recent_bindings = Cache::new((CACHED_BINDINGS / steps.len().max(1)).max(4), |_| 1);
        Ok(Self { steps, params, recent_bindings })
    }

    /// Our own buffers may be held on to, since they are destroyed when freed, whoever holds them.
    pub(super) fn bind(&self, guarded: &Guarded, plan: &Plan, slots: &Slots<wgpu::Buffer>) -> Result<BindGroups> {
        if slots.adopted || self.steps.len() > MAX_DISPATCHES_WITH_CACHED_BINDINGS {
            return self.bind_anew(guarded, plan, slots);
        }
        let regions = slots.buffers.iter().chain(slots.scratch);
        self.recent_bindings.get_or_make(
            (slots.buffers, slots.scratch),
            |key| key.iter().map(Region::as_ref).eq(regions.clone().copied()),
            || Ok((regions.clone().map(Region::cloned).collect(), self.bind_anew(guarded, plan, slots)?)),
        )
    }

    /// Binds every dispatch before any is encoded, so that a bad buffer fails its own call and no other.
    fn bind_anew(&self, guarded: &Guarded, plan: &Plan, slots: &Slots<wgpu::Buffer>) -> Result<BindGroups> {
        guarded.call(|device| {
            let groups = plan.dispatches.iter().zip(&self.steps).map(|(dispatch, (pipeline, params))| {
                let storage = dispatch.bindings.iter().map(|binding| (slots.get(binding.slot), &binding.bytes));
                let ranges = [((&self.params, 0), params)].into_iter().chain(storage);
                let entries = ranges.zip(0..).map(|(((buffer, start), bytes), binding)| {
                    // An empty range must be refused, not read as "all the rest".
                    let size = wgpu::BufferSize::new(bytes.end - bytes.start).or(Some(wgpu::BufferSize::MIN));
                    let resource = wgpu::BindingResource::Buffer(wgpu::BufferBinding {
                        buffer,
                        offset: start + bytes.start,
                        size,
                    });
                    wgpu::BindGroupEntry { binding, resource }
                });
                let entries = &entries.collect::<Vec<_>>();
                device.create_bind_group(&wgpu::BindGroupDescriptor {
                    label: Some("longstride"),
                    layout: &pipeline.layout,
                    entries,
                })
            });
            groups.collect()
        })
    }

    pub fn pipeline(&self, at: usize) -> &wgpu::ComputePipeline {
        &self.steps[at].0.pipeline
    }
}
