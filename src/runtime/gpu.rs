//! A GPU device: it plans tasks, keeps their programs and records them.

use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use tracing::Instrument;

use super::buffers::Buffers;
use super::chunks::{MAX_CHUNK_BYTES, request, sharers};
use super::flights::{Fence, Flights, STATUS_BYTES};
use super::journal::Journal;
use super::step::Step;
use super::stream::Stream;
use super::{Cache, Call, Driver, Ledger, Purpose, Storage, Waiting};
use crate::layout::{Few, View};
use crate::op::Task;
use crate::plan::{Plan, Request, Slot, Target, plan};
use crate::{Error, Result};

/// The plan cache holds this many dispatches, and counts each plan as `PLAN_WEIGHT` more: a thousand short plans.
const CACHED_DISPATCHES: usize = 1 << 16;
const PLAN_WEIGHT: usize = 64;

pub(crate) type Operand<'a, D> = (&'a View, &'a Storage<D>);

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
    pub(super) stream: Mutex<Stream<D>>,
    pub(super) status: D::Buffer,
    pub(super) flights: Arc<Flights<D>>,
    pub(super) journal: Arc<Journal>,
    planner: Mutex<Arc<Planner<D>>>,
    pub(super) buffers: Arc<Buffers<D>>,
    pub driver: Arc<D>,
}

/// A target, and the programs that were planned for it.
struct Planner<D: Driver> {
    target: Target,
    /// `None` where the regions that share a buffer make writable bindings overlap.
    programs: Cache<ProgramKey, Option<Arc<Program<D>>>>,
}

/// A request, and which of its regions share a buffer, if any can.
type ProgramKey = (Request, Option<Vec<u32>>);

impl<D: Driver> Planner<D> {
    fn new(target: Target) -> Arc<Self> {
        let weigh =
            |program: &Option<Arc<Program<D>>>| PLAN_WEIGHT + program.as_ref().map_or(0, |it| it.plan.dispatches.len());
        Arc::new(Self { target, programs: Cache::new(CACHED_DISPATCHES, weigh) })
    }
}

impl<D: Driver> Gpu<D> {
    pub fn new(driver: D, target: Target, chunk_bytes: Option<u64>) -> Result<Arc<Self>> {
        let largest_chunk = MAX_CHUNK_BYTES.min(1 << target.binding_bytes.ilog2());
        let (driver, buffers) = (Arc::new(driver), Arc::new(Buffers::new()));
        let status = driver.create_buffer(Purpose::Storage, STATUS_BYTES)?;
        let journal = Arc::<Journal>::default();
        let flights = Arc::new(Flights::new(driver.clone(), buffers.clone(), journal.clone())?);
        Ok(Arc::new(Self {
            chunk_bytes: chunk_bytes.map_or(largest_chunk, |bytes| bytes.min(largest_chunk)),
            stream: Mutex::new(Stream::new(flights.clone(), journal.clone(), buffers.clone(), status.clone())),
            status,
            flights,
            journal,
            planner: Mutex::new(Planner::new(target)),
            buffers,
            driver,
        }))
    }

    /// A new device with the same limits.
    #[cfg(test)]
    pub fn on_driver<E: Driver>(&self, driver: E) -> Arc<Gpu<E>> {
        Gpu::new(driver, self.planner.lock().target.clone(), None).unwrap()
    }

    pub fn ledger(&self) -> &Arc<Ledger> {
        &self.buffers.ledger
    }

    pub(super) fn stream(&self) -> Result<MutexGuard<'_, Stream<D>>> {
        self.driver.check_available().map(|()| self.stream.lock())
    }

    #[cfg(any(test, feature = "tuning"))]
    pub fn set_tuning(&self, tuning: crate::Tuning) {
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
        let fresh = outputs.iter().all(|(_, output)| !output.has_contents());
        let call = self.call(Some(task), inputs, outputs, fresh)?;
        observe(&call.program.plan);
        call.run(inputs, outputs)
    }

    /// Plans and compiles `task`, unless that has been done. Without one, the call does nothing. See [`Request::fresh`].
    pub fn call(
        self: &Arc<Self>,
        task: Option<Task>,
        inputs: &[Operand<D>],
        outputs: &[Operand<D>],
        fresh: bool,
    ) -> Result<Call<D>> {
        self.driver.check_alive()?;
        let adopted = inputs.iter().chain(outputs).any(|(_, storage)| storage.is_adopted());
        let in_place = task.as_ref().is_some_and(Task::is_in_place);
        let call = |program, buffers| Call { gpu: self.clone(), program, buffers, scratch: None, adopted, in_place };
        let Some(task) = task else { return Ok(call(Program::compile(self, &Plan::default())?, Few::new())) };
        let [sources, destinations] =
            [inputs, outputs].map(|side| side.iter().map(|(view, it)| (*view, &it.chunked)).collect::<Few<_>>());
        let planner = self.planner.lock().clone();
        for whole_buffers in [false, true] {
            let (request, regions) = request(task.clone(), [&sources, &destinations], fresh, whole_buffers);
            let sharers = (adopted && !D::FLAT_MEMORY && !whole_buffers).then(|| sharers(&regions));
            if let Some(program) =
                planner.programs.get_or_make((request, sharers), |key| self.make(key, &planner.target))?
            {
                return Ok(call(program, regions));
            }
        }
        Err(Error::Driver("the operands cannot be bound without overlap".into()))
    }

    fn make(&self, (request, sharers): &ProgramKey, target: &Target) -> Result<Option<Arc<Program<D>>>> {
        let mut plan = tracing::debug_span!("plan").in_scope(|| plan(request, target))?;
        let shared = plan.share(|slot| match (slot, sharers) {
            (Slot::Buffer(number), Some(firsts)) => Slot::Buffer(firsts[number as usize]),
            _ => slot,
        });
        // The bindings of two regions never meet, so only those of one slot can.
        if shared && plan.aliases(|slot| (slot, 0)) {
            return Ok(None);
        }
        Program::compile(self, &plan).map(Some)
    }

    /// For a task with nothing to do: its outputs still depend on its inputs.
    pub fn skip(&self, inputs: &[Operand<D>], outputs: &[Operand<D>]) -> Result<()> {
        self.note(step(inputs, outputs))
    }

    /// Records a step that has no work.
    pub(super) fn note(&self, step: Step) -> Result<()> {
        self.driver.check_alive()?;
        self.stream.lock().note(step, || self.driver.check_available().is_ok());
        Ok(())
    }

    /// Submits what is recorded, and returns the oldest error that is known by now.
    pub fn flush(&self) -> Result<()> {
        self.stream()?.flush();
        self.driver.check_alive()?;
        self.journal.take_error().map_or(Ok(()), Err)
    }

    /// Leaves the stream alone, which another thread may hold while it waits for the device.
    pub fn take_errors(&self) -> Vec<Error> {
        if self.driver.check_available().is_ok() && !self.buffers.is_freeing() {
            self.flights.poll();
        }
        std::iter::from_fn(|| self.journal.take_error()).collect()
    }

    /// Waits until all that is recorded has ended, and all that an engine has submitted.
    pub async fn settle(&self, waiting: Waiting) -> Result<()> {
        let fence = self.stream()?.fence().with_all_submitted();
        self.pass(fence, waiting).await
    }

    pub(super) async fn pass(&self, fence: Fence<D>, waiting: Waiting) -> Result<()> {
        self.flights.pass(fence, waiting).instrument(tracing::trace_span!("wait")).await
    }
}

/// The step that computes `outputs` from `inputs`. From now on they count as having contents.
pub(super) fn step<D: Driver>(inputs: &[Operand<D>], outputs: &[Operand<D>]) -> Step {
    outputs.iter().for_each(|(_, output)| output.note_contents());
    Step::new(inputs.iter().chain(outputs).map(|(view, it)| it.place(view.layout.clone())).collect(), inputs.len())
}
