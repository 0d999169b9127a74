//! The wgpu back end: Vulkan, Metal, DX12 and WebGPU.

mod adopt;
mod commands;
mod encode;
mod guarded;
mod open;
mod parameters;
mod program;

use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;
use wgpu::{Buffer, BufferUsages, MapMode, WriteOnly};

pub use adopt::BufferRange;
pub(crate) use adopt::extents;
pub(crate) use encode::encode;
#[cfg(not(target_family = "wasm"))]
pub(crate) use open::target_of;
pub(crate) use open::{request_device, start};

use crate::Result;
use crate::layout::Few;
use crate::plan::{Dispatch, Plan, Slot};
use crate::runtime::{Answer, COPY_BYTES, Driver, Expected, Purpose, Run, Slots, Submitted};
use commands::{Commands, Marks};
use guarded::Guarded;
use program::{BindGroups, Pipelines, Program};

/// DX12 places every buffer at a multiple of this.
const DX12_GRANULARITY: u64 = 64 << 10;

/// wgpu loses a Metal device that has 4096 command buffers unsubmitted. A run takes up to four, and others need some.
const METAL_UNSUBMITTED_RUNS: usize = 900;

pub(crate) struct Wgpu {
    pipelines: Pipelines,
    marks: Arc<Marks>,
    guarded: Guarded,
}

impl Wgpu {
    pub fn handles(&self) -> (&wgpu::Device, &wgpu::Queue) {
        (&self.guarded.device, &self.guarded.queue)
    }
}

impl Driver for Wgpu {
    type Buffer = Buffer;
    type Program = Program;
    type Bindings = BindGroups;
    type Commands = Commands;
    type Submission = wgpu::SubmissionIndex;

    const FLAT_MEMORY: bool = false;

    fn address(_: &Buffer) -> Option<u64> {
        None
    }

    fn check_alive(&self) -> Result<()> {
        self.guarded.check_alive()
    }

    fn granularity(&self) -> u64 {
        if self.guarded.backend == wgpu::Backend::Dx12 { DX12_GRANULARITY } else { 1 }
    }

    fn max_unsubmitted_runs(&self) -> usize {
        if self.guarded.backend == wgpu::Backend::Metal { METAL_UNSUBMITTED_RUNS } else { usize::MAX }
    }

    fn create_buffer(&self, purpose: Purpose, bytes: u64) -> Result<Buffer> {
        let (label, usage) = match purpose {
            Purpose::Storage => {
                ("longstride storage", BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST)
            }
            Purpose::Upload => ("longstride upload", BufferUsages::MAP_WRITE | BufferUsages::COPY_SRC),
            Purpose::Download => ("longstride download", BufferUsages::MAP_READ | BufferUsages::COPY_DST),
        };
        self.guarded.create_buffer(label, bytes, usage)
    }

    fn destroy_buffer(&self, buffer: Buffer) {
        buffer.destroy();
    }

    fn fill(&self, buffer: &Buffer, fresh: bool, bytes: &[u8]) -> Result<()> {
        let len = mappable(bytes.len() as u64);
        if !fresh {
            // Its work has finished, so this does not wait for the device.
            let mapping = self.guarded.map(buffer, MapMode::Write, len);
            self.guarded.poll()?;
            pollster::block_on(mapping)?;
        }
        let mut mapped = buffer.get_mapped_range_mut(..len).map_err(|error| self.guarded.unmapped(error))?;
        fill(mapped.slice(..bytes.len()), bytes);
        drop(mapped);
        self.guarded.call(|_| buffer.unmap())
    }

    fn fetch(&self, buffer: &Buffer, len: u64) -> Answer {
        self.guarded.map(buffer, MapMode::Read, mappable(len))
    }

    fn lend<T>(&self, buffer: &Buffer, len: u64, consume: impl FnOnce(&[u8]) -> T) -> Result<T> {
        let mapped = buffer.get_mapped_range(..mappable(len)).map_err(|error| self.guarded.unmapped(error));
        let result = mapped.map(|mapped| consume(&mapped[..len as usize]))?;
        self.guarded.call(|_| buffer.unmap()).map(|()| result)
    }

    fn compile(&self, plan: &Plan) -> Result<Program> {
        let program = Program::new(&self.guarded, &self.pipelines, plan)?;
        self.marks.parameters.add(&self.guarded).map(|()| program)
    }

    fn bind(&self, plan: &Plan, program: &Program, slots: &Slots<Buffer>) -> Result<BindGroups> {
        program.bind(&self.guarded, plan, slots)
    }

    fn begin(&self, receipt: &Buffer) -> Result<Commands> {
        Commands::new(&self.guarded, Some((self.marks.clone(), receipt.clone())))
    }

    fn dispatch(commands: &mut Commands, run: &Run<Self>, at: usize, status_offset: u32) {
        let Dispatch { bindings, workgroups: [x, y, z], .. } = &run.plan.dispatches[at];
        let statuses = bindings.iter().filter(|binding| binding.slot == Slot::Status);
        let pass = commands.pass();
        pass.set_pipeline(run.program.pipeline(at));
        pass.set_bind_group(0, &run.bindings[at], &statuses.map(|_| status_offset).collect::<Few<_>>());
        pass.dispatch_workgroups(*x, *y, *z);
    }

    fn copy(commands: &mut Commands, from: &Buffer, bytes: Range<u64>, to: &Buffer, offset: u64) {
        commands.encoder().copy_buffer_to_buffer(from, bytes.start, to, offset, bytes.end - bytes.start);
    }

    fn clear(commands: &mut Commands, buffer: &Buffer, bytes: Range<u64>) {
        commands.encoder().clear_buffer(buffer, bytes.start, Some(bytes.end - bytes.start));
    }

    fn submit(&self, mut commands: Commands, receipt: &Buffer, len: u64) -> Submitted<Self::Submission> {
        let parameters = self.marks.parameters.ask(&self.guarded, &mut commands, receipt);
        let ((index, passes), submitted) = self.guarded.scoped(|_| {
            let (commands, passes) = commands.finish();
            (Some(self.guarded.queue.submit([commands])), passes)
        });
        let mut answers = self.guarded.take_unanswered();
        answers.extend([submitted, self.fetch(receipt, len)]);
        let marks = Expected { growth: passes, copies: passes as usize + 1 };
        let arrival = async {
            Result::<()>::from_iter(futures::future::join_all(answers).await)?;
            futures::future::OptionFuture::from(parameters).await.unwrap_or(Ok(()))
        };
        Submitted { index, arrival: Box::pin(arrival), marks }
    }

    fn poll(&self) -> Result<()> {
        self.guarded.poll()
    }

    fn block(&self, submission: Option<Self::Submission>) -> Result<()> {
        self.guarded.block(submission)
    }
}

/// The shortest mapping that holds `len` bytes.
fn mappable(len: u64) -> u64 {
    len.max(1).next_multiple_of(wgpu::COPY_BUFFER_ALIGNMENT)
}

/// Copies on all cores, since one cannot saturate the bus.
fn fill(mapped: WriteOnly<[u8]>, bytes: &[u8]) {
    // wgpu lets arrays of mapped memory go to other threads, but not slices.
    let (blocks, mut rest) = mapped.into_chunks::<COPY_BYTES>();
    let (sources, tail) = bytes.as_chunks::<COPY_BYTES>();
    let blocks = Vec::from_iter(blocks).into_par_iter();
    blocks.zip(sources).for_each(|(block, source)| WriteOnly::<[u8]>::from(block).copy_from_slice(source));
    rest.copy_from_slice(tail);
}
