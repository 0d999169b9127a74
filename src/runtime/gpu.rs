//! A GPU device: it plans tasks, keeps their programs and records them.

use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

use super::buffers::Buffers;
use super::chunks::{MAX_CHUNK_BYTES, request};
use super::history::{CheckTicket, History};
use super::stream::{Fence, STATUS_BYTES, Stream};
use super::{Cache, Driver, Ledger, Purpose, Run, Slots, Storage, Waiting};
use crate::layout::View;
use crate::op::Task;
use crate::plan::{Plan, Request, Target, plan};
use crate::{Error, Result, Tuning};

/// The plan cache holds this many dispatches, and counts each plan as `PLAN_WEIGHT` more: a thousand short plans.
const CACHED_DISPATCHES: usize = 1 << 16;
const PLAN_WEIGHT: usize = 64;

type Operand<'a, D> = (&'a View, &'a Storage<D>);

/// A program, and the buffers that its plan's numbers stand for.
type Planned<'a, D> = (Arc<Program<D>>, Vec<&'a <D as Driver>::Buffer>);

/// How a back end is asked to use its device.
#[derive(Clone, Copy, Default)]
pub(crate) struct Settings {
    pub chunk_bytes: Option<u64>,
    pub wide: bool,
    pub portable: bool,
}

pub(crate) struct Program<D: Driver> {
    pub plan: Plan,
    pub compiled: D::Program,
}

pub(crate) struct Gpu<D: Driver> {
    pub chunk_bytes: u64,
    pub(super) shares_host_memory: bool,
    pub(super) stream: Mutex<Stream<D>>,
    status: D::Buffer,
    planner: Mutex<Arc<Planner<D>>>,
    pub(super) buffers: Arc<Buffers<D>>,
    pub driver: Arc<D>,
}

/// A target, and the programs that were planned for it.
struct Planner<D: Driver> {
    target: Target,
    programs: Cache<Request, Arc<Program<D>>>,
}

impl<D: Driver> Planner<D> {
    fn new(target: Target) -> Arc<Self> {
        let weigh = |program: &Arc<Program<D>>| PLAN_WEIGHT + program.plan.dispatches.len();
        Arc::new(Self { target, programs: Cache::new(CACHED_DISPATCHES, weigh) })
    }
}

impl<D: Driver> Gpu<D> {
    pub fn new(driver: D, target: Target, chunk_bytes: Option<u64>, shares_host_memory: bool) -> Result<Arc<Self>> {
        let largest_chunk = MAX_CHUNK_BYTES.min(1 << target.binding_bytes.ilog2());
        let (driver, buffers) = (Arc::new(driver), Arc::new(Buffers::new()));
        let status = driver.create_buffer(Purpose::Storage, STATUS_BYTES)?;
        Ok(Arc::new(Self {
            chunk_bytes: chunk_bytes.map_or(largest_chunk, |bytes| bytes.min(largest_chunk)),
            shares_host_memory,
            stream: Mutex::new(Stream::new(driver.clone(), buffers.clone(), status.clone())),
            status,
            planner: Mutex::new(Planner::new(target)),
            buffers,
            driver,
        }))
    }

    pub fn ledger(&self) -> &Arc<Ledger> {
        &self.buffers.ledger
    }

    pub(super) fn stream(&self) -> Result<MutexGuard<'_, Stream<D>>> {
        self.driver.check_available().map(|()| self.stream.lock())
    }

    pub fn set_tuning(&self, tuning: Tuning) {
        let mut planner = self.planner.lock();
        *planner = Planner::new(Target { tuning, ..planner.target.clone() });
    }

    /// Records `task`, and shows its plan to `observe`.
    pub fn run(
        self: &Arc<Self>,
        task: Task,
        inputs: &[Operand<D>],
        outputs: &[Operand<D>],
        observe: impl FnOnce(&Plan),
    ) -> Result<()> {
        let fresh = outputs.iter().all(|(_, output)| !output.history.lock().has_contents());
        let (program, buffers) = self.program(task, inputs, outputs, fresh)?;
        observe(&program.plan);
        self.run_program(&program, &buffers, inputs, outputs)
    }

    /// Plans and compiles `task`, unless that has been done. See [`Request::fresh`].
    pub fn program<'a>(
        &self,
        task: Task,
        inputs: &[Operand<'a, D>],
        outputs: &[Operand<'a, D>],
        fresh: bool,
    ) -> Result<Planned<'a, D>> {
        self.driver.check_alive()?;
        let [sources, destinations] = [inputs, outputs].map(|side| side.iter().map(|(view, it)| (*view, &it.chunked)));
        let (request, buffers) = request(task, sources, destinations);
        let planner = self.planner.lock().clone();
        let program = planner.programs.get_or_make(Request { fresh, ..request }, |request| {
            self.driver.check_available()?;
            let plan = tracing::debug_span!("plan").in_scope(|| plan(request, &planner.target))?;
            Ok(Arc::new(Program { compiled: self.driver.compile(&plan)?, plan }))
        })?;
        Ok((program, buffers))
    }

    pub fn run_program(
        self: &Arc<Self>,
        Program { plan, compiled }: &Program<D>,
        buffers: &[&D::Buffer],
        inputs: &[Operand<D>],
        outputs: &[Operand<D>],
    ) -> Result<()> {
        self.driver.check_available()?;
        let scratch = self.lease(plan.scratch.iter().copied(), plan.scratch.iter().sum())?;
        let adopted = inputs.iter().chain(outputs).any(|(_, storage)| storage.is_adopted());
        let slots = Slots { buffers, scratch: &Vec::from_iter(scratch.buffers()), status: &self.status, adopted };
        let run = Run { plan, program: compiled, bindings: self.driver.bind(plan, compiled, &slots)? };
        self.record(inputs, outputs, |stream, work| stream.run(&run, work))
    }

    /// For a task with nothing to do, or whose work runs outside our batches: its outputs still depend on its inputs.
    pub fn skip(&self, inputs: &[Operand<D>], outputs: &[Operand<D>]) -> Result<()> {
        self.record(inputs, outputs, |_, _| self.driver.check_alive().map(|()| None))
    }

    /// Hands the histories of `inputs`, and that of the work which `encode` adds, on to `outputs`.
    fn record(
        &self,
        inputs: &[Operand<D>],
        outputs: &[Operand<D>],
        encode: impl FnOnce(&mut Stream<D>, &mut History) -> Result<Option<CheckTicket>>,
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
        let mut stream = self.stream()?;
        stream.flush();
        self.driver.check_alive()?;
        stream.inbox.pop().map_or(Ok(()), Err)
    }

    pub fn take_errors(&self) -> Vec<Error> {
        let Ok(mut stream) = self.stream() else { return Vec::new() };
        stream.poll();
        std::iter::from_fn(|| stream.inbox.pop()).collect()
    }

    /// Waits until all that is recorded has been settled.
    pub async fn settle(&self, waiting: Waiting) -> Result<()> {
        let fence = self.stream()?.fence();
        self.pass(fence, waiting).await
    }

    pub(super) async fn pass(&self, fence: Fence<D>, waiting: Waiting) -> Result<()> {
        let reached = fence.reached(self, waiting).await;
        self.stream()?.retire();
        reached
    }
}
