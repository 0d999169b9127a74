//! A GPU device: it plans tasks, keeps their programs and records them.

use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use tracing::Instrument;

use super::buffers::Buffers;
use super::call::CallRef;
use super::chunks::chunk_bytes_of;
use super::flights::{Fence, Flights, STATUS_BYTES};
use super::journal::Journal;
use super::lookup::{Lookup, ProgramKey, any_adopted};
use super::step::Step;
use super::stream::Stream;
use super::{Cache, Call, Driver, Ledger, Purpose, Region, Storage, Waiting};
use crate::layout::{Few, View};
use crate::op::Task;
use crate::plan::{Plan, Slot, Target, Tuning, plan};
use crate::{Error, Result};

/// The plan cache holds this many dispatches, and counts each plan as `PLAN_WEIGHT` more: a thousand short plans.
pub(crate) const CACHED_DISPATCHES: usize = 1 << 16;
pub(crate) const PLAN_WEIGHT: usize = 64;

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

/// A program, and the regions that its slots stand for.
type Planned<'a, D> = (Arc<Program<D>>, Few<Region<&'a <D as Driver>::Buffer>>);

impl<D: Driver> Planner<D> {
    fn new(target: Target) -> Arc<Self> {
        let weigh =
            |program: &Option<Arc<Program<D>>>| PLAN_WEIGHT + program.as_ref().map_or(0, |it| it.plan.dispatches.len());
        Arc::new(Self { target, programs: Cache::new(CACHED_DISPATCHES, weigh) })
    }
}

impl<D: Driver> Gpu<D> {
    pub fn new(driver: D, target: Target, chunk_bytes: Option<u64>) -> Result<Arc<Self>> {
        let (driver, buffers) = (Arc::new(driver), Arc::new(Buffers::new()));
        let status = driver.create_buffer(Purpose::Storage, STATUS_BYTES)?;
        let journal = Arc::<Journal>::default();
        let flights = Arc::new(Flights::new(driver.clone(), buffers.clone(), journal.clone())?);
        Ok(Arc::new(Self {
            chunk_bytes: chunk_bytes_of(&target, chunk_bytes),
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

    /// Changes the planner's prices or thresholds, and forgets the plans made with the old ones.
    pub fn tune(&self, change: impl FnOnce(&mut Tuning)) {
        let mut planner = self.planner.lock();
        let mut target = planner.target.clone();
        change(&mut target.tuning);
        *planner = Planner::new(target);
    }

    /// Records `task`, and shows its plan to `observe`.
    pub fn run(
        self: &Arc<Self>,
        task: &Task,
        inputs: &[Operand<D>],
        outputs: &[Operand<D>],
        observe: impl FnOnce(&Plan),
    ) -> Result<()> {
        let fresh = outputs.iter().all(|(_, output)| !output.has_contents());
        let (program, buffers) = &self.program(task, inputs, outputs, fresh)?;
        observe(&program.plan);
        let (adopted, in_place) = (any_adopted(inputs, outputs), task.is_in_place());
        CallRef { gpu: self, program, buffers, scratch: None, adopted, in_place }.run(inputs, outputs)
    }

    /// A call that can be kept and run many times. Without a `task`, it does nothing.
    pub fn call(
        self: &Arc<Self>,
        task: Option<Task>,
        inputs: &[Operand<D>],
        outputs: &[Operand<D>],
        fresh: bool,
    ) -> Result<Call<D>> {
        let (program, regions) = match &task {
            Some(task) => self.program(task, inputs, outputs, fresh)?,
            None => (Program::compile(self, &Plan::default())?, Few::new()),
        };
        let buffers = regions.iter().map(Region::cloned).collect();
        let (adopted, in_place) = (any_adopted(inputs, outputs), task.as_ref().is_some_and(Task::is_in_place));
        Ok(Call { gpu: self.clone(), program, buffers, scratch: None, adopted, in_place })
    }

    /// Plans and compiles `task`, unless that has been done. See [`Request::fresh`](crate::plan::Request::fresh).
    fn program<'a>(
        &self,
        task: &Task,
        inputs: &[Operand<'a, D>],
        outputs: &[Operand<'a, D>],
        fresh: bool,
    ) -> Result<Planned<'a, D>> {
        self.driver.check_alive()?;
        let planner = self.planner.lock().clone();
        for whole_buffers in [false, true] {
            let (lookup, regions) = Lookup::new(task, inputs, outputs, fresh, whole_buffers);
            let make = || {
                let key = lookup.to_key();
                self.make(&key, &planner.target).map(|program| (key, program))
            };
            if let Some(program) = planner.programs.get_or_make(&lookup, |key| lookup.matches(key), make)? {
                return Ok((program, regions));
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
    let mut step = Step::new(Few::new(), inputs.len());
    for (view, storage) in inputs.iter().chain(outputs) {
        step.places.push(storage.place(view.layout.clone()));
    }
    step
}
