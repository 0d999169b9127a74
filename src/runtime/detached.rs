//! Calls that an engine submits itself, from its own encoder or graph.

use std::sync::Arc;

use super::buffers::Lease;
use super::gpu::Operand;
use super::history::{Batch, CheckTicket};
use super::{Call, Driver, Purpose};
use crate::plan::STATUS_WORDS;
use crate::{Error, Result};

/// A call with all the memory that it needs, which stays out of the pool until this is dropped.
pub(crate) struct Detached<D: Driver> {
    pub call: Call<D>,
    /// Takes the status words at the end of each run.
    pub receipt: D::Buffer,
    bindings: D::Bindings,
    status: D::Buffer,
    _leases: [Lease<D>; 2],
}

impl<D: Driver> Detached<D> {
    pub const RECEIPT_BYTES: u64 = size_of::<[u32; STATUS_WORDS]>() as u64;

    pub fn new(call: &Call<D>) -> Result<Self> {
        let mut call = call.clone();
        call.adopted = true;
        let lease = call.gpu.lease([Self::RECEIPT_BYTES].into_iter(), Self::RECEIPT_BYTES)?;
        let status = Vec::from_iter(lease.buffers())[0].clone();
        let (bindings, scratch) = call.bind(&status)?;
        let receipt = call.gpu.with_room(|| call.gpu.driver.create_buffer(Purpose::Download, Self::RECEIPT_BYTES))?;
        Ok(Self { call, receipt, bindings, status, _leases: [lease, scratch] })
    }

    pub fn is_checked(&self) -> bool {
        self.call.program.plan.check.is_some()
    }

    pub fn record(&self, commands: &mut D::Commands) {
        if self.is_checked() {
            D::clear(commands, &self.status, 0..Self::RECEIPT_BYTES);
        }
        let run = self.call.with(&self.bindings);
        (0..run.plan.dispatches.len()).for_each(|at| D::dispatch(commands, &run, at, 0));
    }

    pub fn record_receipt(&self, commands: &mut D::Commands) {
        D::copy(commands, &self.status, 0..Self::RECEIPT_BYTES, &self.receipt, 0);
    }

    /// What the check found, once the receipt has been fetched.
    fn finding(&self) -> Result<Option<Error>> {
        let Some(check) = &self.call.program.plan.check else { return Ok(None) };
        let read = |bytes: &[u8]| check.error(bytemuck::pod_read_unaligned(bytes));
        self.call.gpu.driver.lend(&self.receipt, Self::RECEIPT_BYTES, read)
    }

    /// Hands what one of many runs has found to the device, and once to each of `outputs`.
    #[cfg(all(feature = "cuda", any(target_os = "linux", windows)))]
    pub fn report<'a>(&self, outputs: impl Iterator<Item = &'a super::Storage<D>>) {
        if let Some(error) = self.finding().unwrap_or_else(Some) {
            let failure = self.call.gpu.inbox.lock().add(error);
            outputs.for_each(|output| output.history.lock().skipped_by(&failure));
        }
    }

    /// Makes `outputs` depend on a single run, which comes after all calls so far.
    pub fn once(self, inputs: &[Operand<D>], outputs: &[Operand<D>]) -> Result<Awaited<D>> {
        let awaited = Awaited { _counted: self.call.gpu.encoded.clone(), detached: self, batch: Batch::of_an_engine() };
        let Awaited { detached: Self { call, .. }, batch, .. } = &awaited;
        let limit = call.gpu.driver.max_unsubmitted_runs();
        let too_many = || Arc::strong_count(&call.gpu.encoded) - 1 > limit;
        // Only their end shows which runs have been submitted.
        if too_many() && call.gpu.driver.block(None).map(|()| too_many())? {
            let what = "the number of runs in encoders that have not been submitted".into();
            return Err(Error::TooLarge { what, limit: limit as u64 });
        }
        call.gpu.record(inputs, outputs, |stream, work| {
            stream.flush();
            call.gpu.driver.check_alive()?;
            work.depend_on(batch);
            let check = call.program.plan.check.as_ref();
            Ok(check.map(|check| CheckTicket { batch: batch.clone(), slot: 0, wipes: check.wipes_outputs() }))
        })?;
        Ok(awaited)
    }
}

/// A run that the engine has yet to submit or finish. Dropping it means that it will never happen.
pub(crate) struct Awaited<D: Driver> {
    pub detached: Detached<D>,
    batch: Arc<Batch>,
    _counted: Arc<()>,
}

impl<D: Driver> Awaited<D> {
    /// Ends the run, once its receipt has been `fetched`.
    pub fn settle(self, fetched: Result<()>) {
        let finding = fetched.and_then(|()| self.detached.finding());
        let outcome = finding.map(|error| Vec::from_iter(error.map(|error| (0, error))));
        self.detached.call.gpu.inbox.lock().settle(&self.batch, outcome);
    }
}

impl<D: Driver> Drop for Awaited<D> {
    fn drop(&mut self) {
        self.batch.end(|| Err(Error::invalid("encoder", "it was dropped before its work was submitted")));
    }
}
