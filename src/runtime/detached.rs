//! Calls that an engine submits itself, from its own encoder or graph.
//!
//! The engine's queue keeps what reports their end, and a device keeps that queue. So none of it may keep the device.

use std::sync::Arc;

use super::buffers::{Block, Lease};
use super::flights::STATUS_STRIDE;
use super::gpu::Operand;
use super::journal::Journal;
use super::marks::MARK_BYTES;
use super::step::{Step, Verdict};
use super::storage::Hold;
use super::{Call, Driver, Purpose};
use crate::plan::Check;
use crate::{Error, Result};

/// A receipt has room for marks, and after it the status words.
pub(crate) const DETACHED_RECEIPT_BYTES: u64 = MARK_BYTES + STATUS_STRIDE as u64;

/// A call with all the memory that it needs, which stays out of the pool until this is dropped.
pub(crate) struct Detached<D: Driver> {
    pub call: Call<D>,
    /// Laid out as a receipt, and copied to it at the end of each run.
    pub status: D::Buffer,
    bindings: D::Bindings,
    held: Arc<Held<D>>,
}

struct Held<D: Driver> {
    receipt: Block<D>,
    _leases: (Lease<D>, Option<Lease<D>>),
}

impl<D: Driver> Detached<D> {
    pub fn new(call: &Call<D>) -> Result<Self> {
        let mut call = call.clone();
        call.adopted = true;
        let lease = call.gpu.lease([DETACHED_RECEIPT_BYTES].into_iter(), DETACHED_RECEIPT_BYTES)?;
        let status = Vec::from_iter(lease.buffers())[0].clone();
        let (bindings, scratch) = call.lend(|call| call.bind(&status))?;
        let receipt = call.gpu.create(Purpose::Download, DETACHED_RECEIPT_BYTES, DETACHED_RECEIPT_BYTES)?;
        Ok(Self { call, status, bindings, held: Arc::new(Held { receipt, _leases: (lease, scratch) }) })
    }

    pub fn receipt(&self) -> &D::Buffer {
        &self.held.receipt.buffer
    }

    pub fn clear_status(&self, commands: &mut D::Commands) {
        D::clear(commands, &self.status, 0..DETACHED_RECEIPT_BYTES);
    }

    pub fn record(&self, commands: &mut D::Commands) {
        let run = self.call.program.with(&self.bindings);
        (0..run.plan.dispatches.len()).for_each(|at| D::dispatch(commands, &run, at, MARK_BYTES as u32));
    }

    pub fn record_receipt(&self, commands: &mut D::Commands) {
        D::copy(commands, &self.status, 0..DETACHED_RECEIPT_BYTES, self.receipt(), 0);
    }

    /// Announces a single run, which comes after all calls so far. Until it ends, its operands and `scratch` stay out of
    /// the pool.
    pub fn once(
        &self,
        inputs: &[Operand<D>],
        outputs: &[Operand<D>],
        scratch: Option<&super::Storage<D>>,
    ) -> Result<Awaited<D>> {
        let gpu = &self.call.gpu;
        let limit = gpu.driver.max_unsubmitted_runs();
        let too_many = || gpu.journal.awaited_runs() >= limit;
        // Only their end shows which runs have been submitted.
        if too_many() && gpu.driver.block(None).map(|()| too_many())? {
            let what = "the number of runs in encoders that have not been submitted".into();
            return Err(Error::TooLarge { what, limit: limit as u64 });
        }
        let mut stream = gpu.stream()?;
        stream.flush();
        gpu.driver.check_alive()?;
        let number = gpu.journal.take_number();
        gpu.journal.await_run(Step { number, ..self.call.lend(|call| call.step(inputs, outputs)) });
        let storages = inputs.iter().chain(outputs).map(|&(_, storage)| storage).chain(scratch);
        Ok(Awaited {
            journal: gpu.journal.clone(),
            number,
            check: self.call.program.plan.check.clone(),
            _held: (self.held.clone(), storages.map(super::Storage::hold).collect()),
        })
    }
}

/// A run that the engine has yet to submit or finish. Dropping it means that it will never happen.
pub(crate) struct Awaited<D: Driver> {
    journal: Arc<Journal>,
    number: u64,
    check: Option<Arc<dyn Check>>,
    _held: (Arc<Held<D>>, Vec<Hold<D>>),
}

impl<D: Driver> Awaited<D> {
    /// Ends the run, with its receipt and the device's count of marks at the time.
    pub fn finish(self, receipt: &[u8], marks: u32) {
        self.journal.finish_run(self.number, verdict(&self.check, receipt), Some(marks));
    }

    pub fn fail(self, error: Error) {
        self.journal.finish_run(self.number, Verdict::Faulted(self.journal.add_failure(error)), None);
    }
}

impl<D: Driver> Drop for Awaited<D> {
    fn drop(&mut self) {
        self.journal.drop_run(self.number);
    }
}

fn verdict(check: &Option<Arc<dyn Check>>, receipt: &[u8]) -> Verdict {
    check.as_ref().map_or(Verdict::Done, |check| Verdict::of(&**check, receipt, 0))
}

/// Tells the journal of each replay of a call in a graph.
#[cfg(all(feature = "cuda", any(target_os = "linux", windows)))]
pub(crate) struct Replays {
    journal: Arc<Journal>,
    step: Step,
    check: Option<Arc<dyn Check>>,
}

#[cfg(all(feature = "cuda", any(target_os = "linux", windows)))]
impl Replays {
    pub fn new<D: Driver>(call: &Call<D>, inputs: &[Operand<D>], outputs: &[Operand<D>]) -> Self {
        Self {
            journal: call.gpu.journal.clone(),
            step: call.lend(|call| call.step(inputs, outputs)),
            check: call.program.plan.check.clone(),
        }
    }

    pub fn is_checked(&self) -> bool {
        self.check.is_some()
    }

    /// Notes that a graph captures the call, and tells whether its replays must be reported.
    ///
    /// A report takes the graph some microseconds. So only those calls make one that can fail, or that use a storage to
    /// which a reported call writes. Any other hands on the failures that its inputs have by now.
    pub fn capture<D: Driver>(&self, gpu: &super::Gpu<D>) -> bool {
        let reports = self.is_checked() || self.step.places.iter().any(|place| place.damage.lock().replayed);
        if reports {
            self.step.outputs().iter().for_each(|place| place.damage.lock().replayed = true);
        } else {
            gpu.stream.lock().note(Step { in_place: true, ..self.step.clone() }, || false);
        }
        reports
    }

    /// The number of steps that have been recorded.
    pub fn steps(&self) -> u64 {
        self.journal.next_number()
    }

    /// Reports a replay that came after as many `steps`, a number of which only the low word is known.
    pub fn report(&self, receipt: &[u8], steps: u32) {
        let recorded = self.steps();
        let number = recorded.saturating_sub((recorded as u32).wrapping_sub(steps).into());
        self.journal.add_replay(Step { number, ..self.step.clone() }, verdict(&self.check, receipt));
    }
}
