//! The wgpu back end: Vulkan, Metal, DX12 and WebGPU.

mod buffers;
mod driver;
mod open;
mod program;
mod storage;
mod stream;
#[cfg(test)]
mod tests;
mod transfer;

use std::sync::Arc;

use parking_lot::Mutex;

pub(crate) use open::request_device;
pub use storage::BufferRange;
pub(crate) use storage::Storage;
pub(crate) use transfer::Readback;

use crate::layout::View;
use crate::op::Task;
use crate::plan::{Plan, Request, Target, plan};
use crate::runtime::{Cache, CheckTicket, History, Ledger, MAX_CHUNK_BYTES, Waiting, request};
use crate::{Error, Result, Tuning};
use buffers::Buffers;
use driver::Driver;
use program::{Pipelines, Program, Slots};
use stream::{Fence, Stream};

/// The plan cache holds this many dispatches, and counts each plan as `PLAN_WEIGHT` more: a thousand short plans.
const CACHED_DISPATCHES: usize = 1 << 16;
const PLAN_WEIGHT: usize = 64;

type Operand<'a> = (&'a View, &'a Storage);

/// How the back end is asked to use its device.
pub(crate) struct Settings {
    pub chunk_bytes: Option<u64>,
    pub wide: bool,
    pub portable: bool,
    /// The device is an engine's, and so are its callbacks.
    pub adopted: bool,
}

pub(crate) struct Gpu {
    pub chunk_bytes: u64,
    shares_host_memory: bool,
    stream: Mutex<Stream>,
    status: wgpu::Buffer,
    planner: Mutex<Arc<Planner>>,
    pipelines: Pipelines,
    buffers: Arc<Buffers>,
    driver: Arc<Driver>,
}

/// A target, and the programs that were planned for it.
struct Planner {
    target: Target,
    programs: Cache<Request, Arc<Program>>,
}

impl Planner {
    fn new(target: Target) -> Arc<Self> {
        let weigh = |program: &Arc<Program>| PLAN_WEIGHT + program.plan.dispatches.len();
        Arc::new(Self { target, programs: Cache::new(CACHED_DISPATCHES, weigh) })
    }
}

impl Gpu {
    pub fn new(device: wgpu::Device, queue: wgpu::Queue, ledger: Arc<Ledger>, settings: Settings) -> Result<Self> {
        let target = open::target(&device, settings.portable, settings.wide)?;
        let largest_chunk = MAX_CHUNK_BYTES.min(1 << target.binding_bytes.ilog2());
        let device_type = device.adapter_info().device_type;
        let (driver, buffers) = (Arc::new(Driver::new(device, queue)), Arc::new(Buffers::new(ledger)));
        if !settings.adopted {
            driver.watch_for_loss();
        }
        let status = stream::status_buffer(&driver)?;
        Ok(Self {
            chunk_bytes: settings.chunk_bytes.map_or(largest_chunk, |bytes| bytes.min(largest_chunk)),
            shares_host_memory: matches!(device_type, wgpu::DeviceType::Cpu | wgpu::DeviceType::IntegratedGpu),
            stream: Mutex::new(Stream::new(driver.clone(), buffers.clone(), status.clone())),
            status,
            planner: Mutex::new(Planner::new(target)),
            pipelines: Pipelines::new(),
            buffers,
            driver,
        })
    }

    pub fn handles(&self) -> (&wgpu::Device, &wgpu::Queue) {
        (&self.driver.device, &self.driver.queue)
    }

    pub fn set_tuning(&self, tuning: Tuning) {
        let mut planner = self.planner.lock();
        *planner = Planner::new(Target { tuning, ..planner.target.clone() });
    }

    /// Records `task`, and shows its plan to `observe`.
    pub fn run(
        self: &Arc<Self>,
        task: Task,
        inputs: &[Operand],
        outputs: &[Operand],
        observe: impl FnOnce(&Plan),
    ) -> Result<()> {
        self.driver.check_alive()?;
        let [sources, destinations] = [inputs, outputs].map(|side| side.iter().map(|(view, it)| (*view, &it.chunked)));
        let (mut request, buffers) = request(task, sources, destinations);
        request.fresh = outputs.iter().all(|(_, output)| !output.history.lock().has_contents());
        let planner = self.planner.lock().clone();
        let program = planner.programs.get_or_make(request, |request| {
            let plan = tracing::debug_span!("plan").in_scope(|| plan(request, &planner.target))?;
            Program::new(&self.driver, &self.pipelines, plan).map(Arc::new)
        })?;
        observe(&program.plan);
        self.run_program(&program, &buffers, inputs, outputs)
    }

    fn run_program(
        self: &Arc<Self>,
        program: &Program,
        buffers: &[&wgpu::Buffer],
        inputs: &[Operand],
        outputs: &[Operand],
    ) -> Result<()> {
        let scratch = self.lease(program.plan.scratch.iter().copied(), program.plan.scratch.iter().sum())?;
        let slots = Slots { buffers, scratch: &Vec::from_iter(scratch.buffers()), status: &self.status };
        let groups = match inputs.iter().chain(outputs).any(|(_, storage)| storage.is_adopted()) {
            true => program.bind(&self.driver, &slots)?,
            false => program.bind_cached(&self.driver, &slots)?,
        };

        self.record(inputs, outputs, |stream, work| stream.run(program, &groups, work))
    }

    /// For a task with nothing to do: its outputs still depend on its inputs.
    pub fn skip(&self, inputs: &[Operand], outputs: &[Operand]) -> Result<()> {
        self.record(inputs, outputs, |_, _| self.driver.check_alive().map(|()| None))
    }

    /// Hands the histories of `inputs`, and that of the work which `encode` adds, on to `outputs`.
    fn record(
        &self,
        inputs: &[Operand],
        outputs: &[Operand],
        encode: impl FnOnce(&mut Stream, &mut History) -> Result<Option<CheckTicket>>,
    ) -> Result<()> {
        // Histories change under the stream's lock, so that they follow the order of the work.
        let mut stream = self.stream.lock();
        let mut work = History::default();
        for (_, input) in inputs {
            work.derive_from(&mut input.history.lock());
        }
        let check = encode(&mut stream, &mut work);
        for (_, output) in outputs {
            output.history.lock().written_by(&mut work, check.as_ref().ok().and_then(Option::as_ref));
        }
        check.map(drop)
    }

    /// Submits what is recorded, and returns the oldest error that is known by now.
    pub fn flush(&self) -> Result<()> {
        let mut stream = self.stream.lock();
        stream.flush();
        self.driver.check_alive()?;
        stream.inbox.pop().map_or(Ok(()), Err)
    }

    pub fn take_errors(&self) -> Vec<Error> {
        let mut stream = self.stream.lock();
        stream.poll();
        std::iter::from_fn(|| stream.inbox.pop()).collect()
    }

    /// Waits until all that is recorded has been settled.
    pub async fn settle(&self, waiting: Waiting) -> Result<()> {
        let fence = self.stream.lock().fence();
        self.pass(fence, waiting).await
    }

    async fn pass(&self, fence: Fence, waiting: Waiting) -> Result<()> {
        let reached = fence.reached(&self.driver, waiting).await;
        self.stream.lock().retire();
        reached
    }
}
