//! A real driver that fails on demand.

use std::ops::Range;
use std::sync::Arc;

use futures::channel::oneshot;
use futures::future::Shared;
use parking_lot::Mutex;

use crate::plan::Plan;
use crate::runtime::{Answer, Driver, Expected, Purpose, Run, Slots, Submitted};
use crate::{Error, Result};

pub(super) struct Faulty<D> {
    pub real: Arc<D>,
    pub script: Mutex<Script>,
}

#[derive(Default)]
pub(super) struct Script {
    /// How many more allocations succeed, those for programs included.
    pub allocations: Option<u32>,
    /// After so many more submissions, the device is lost.
    pub lifetime: Option<u32>,
    /// What happens to the next submission, although the driver says that it went well.
    pub mishap: Option<Mishap>,
    /// See [`Driver::granularity`].
    pub granularity: Option<u64>,
    /// See [`Driver::max_unsubmitted_runs`].
    pub unsubmitted_runs: Option<usize>,
    /// No work seems to finish until the sender of this is dropped.
    pub gate: Option<Shared<oneshot::Receiver<()>>>,
    /// Whether a thread has waited for the device.
    pub waited: bool,
    /// The work of each command of each submission so far.
    pub submissions: Vec<Vec<u64>>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Mishap {
    Dropped,
    CutShort,
}

impl<D> Faulty<D> {
    fn allocate(&self) -> Result<()> {
        let mut script = self.script.lock();
        let full = Error::OutOfMemory { requested: 0, reason: "the test says so".into() };
        script.allocations = script.allocations.map(|left| left.checked_sub(1).ok_or(full)).transpose()?;
        Ok(())
    }
}

impl<D: Driver> Driver for Faulty<D> {
    type Buffer = D::Buffer;
    type Program = D::Program;
    type Bindings = D::Bindings;
    type Commands = (D::Commands, Vec<u64>);
    type Submission = D::Submission;

    const FLAT_MEMORY: bool = D::FLAT_MEMORY;

    fn address(buffer: &D::Buffer) -> Option<u64> {
        D::address(buffer)
    }

    fn check_alive(&self) -> Result<()> {
        if self.script.lock().lifetime == Some(0) { Err(Error::DeviceLost("the test says so".into())) } else { Ok(()) }
    }

    fn granularity(&self) -> u64 {
        self.script.lock().granularity.unwrap_or(self.real.granularity())
    }

    fn max_unsubmitted_runs(&self) -> usize {
        self.script.lock().unsubmitted_runs.unwrap_or(self.real.max_unsubmitted_runs())
    }

    fn create_buffer(&self, purpose: Purpose, bytes: u64) -> Result<D::Buffer> {
        self.allocate().and_then(|()| self.real.create_buffer(purpose, bytes))
    }

    fn destroy_buffer(&self, buffer: D::Buffer) {
        self.real.destroy_buffer(buffer);
    }

    fn fill(&self, buffer: &D::Buffer, fresh: bool, bytes: &[u8]) -> Result<()> {
        self.real.fill(buffer, fresh, bytes)
    }

    fn fetch(&self, buffer: &D::Buffer, len: u64) -> Answer {
        self.real.fetch(buffer, len)
    }

    fn lend<T>(&self, buffer: &D::Buffer, len: u64, consume: impl FnOnce(&[u8]) -> T) -> Result<T> {
        self.real.lend(buffer, len, consume)
    }

    fn compile(&self, plan: &Plan) -> Result<D::Program> {
        self.allocate().and_then(|()| self.real.compile(plan))
    }

    fn bind(&self, plan: &Plan, program: &D::Program, slots: &Slots<D::Buffer>) -> Result<D::Bindings> {
        // A browser refuses these, although native wgpu does not look.
        for dispatch in plan.dispatches.iter().filter(|_| !D::FLAT_MEMORY) {
            let written = dispatch.bindings.iter().filter(|binding| binding.writable).map(|binding| {
                let (buffer, start) = slots.get(binding.slot);
                (buffer, start + binding.bytes.start, start + binding.bytes.end)
            });
            let mut written = Vec::from_iter(written);
            written.sort();
            if written.windows(2).any(|pair| pair[0].0 == pair[1].0 && pair[0].2 > pair[1].1) {
                return Err(Error::Driver(format!("writable bindings overlap in\n{plan}").into()));
            }
        }
        self.real.bind(plan, program, slots)
    }

    fn begin(&self, receipt: &D::Buffer) -> Result<Self::Commands> {
        Ok((self.real.begin(receipt)?, Vec::new()))
    }

    fn dispatch((commands, work): &mut Self::Commands, run: &Run<Self>, at: usize, status_offset: u32) {
        work.push(run.plan.dispatches[at].traffic);
        D::dispatch(commands, &Run { plan: run.plan, program: run.program, bindings: run.bindings }, at, status_offset);
    }

    fn copy((commands, work): &mut Self::Commands, from: &D::Buffer, bytes: Range<u64>, to: &D::Buffer, offset: u64) {
        work.push(bytes.end - bytes.start);
        D::copy(commands, from, bytes, to, offset);
    }

    fn clear((commands, work): &mut Self::Commands, buffer: &D::Buffer, bytes: Range<u64>) {
        work.push(bytes.end - bytes.start);
        D::clear(commands, buffer, bytes);
    }

    fn end_step((commands, _): &mut Self::Commands, number: u64) {
        D::end_step(commands, number);
    }

    fn submit(&self, (commands, work): Self::Commands, receipt: &D::Buffer, len: u64) -> Submitted<D::Submission> {
        let marks = Expected { growth: 1, copies: 1 };
        let mut script = self.script.lock();
        script.submissions.push(work);
        script.lifetime = script.lifetime.map(|left| left.saturating_sub(1));
        match script.mishap.take() {
            // A lost device never answers.
            _ if script.lifetime == Some(0) => {
                Submitted { index: None, arrival: Box::pin(std::future::pending()), marks }
            }
            Some(Mishap::Dropped) => Submitted { index: None, arrival: self.fetch(receipt, len), marks },
            Some(Mishap::CutShort) => {
                let submitted = self.real.submit(commands, receipt, len);
                Submitted { marks: Expected { growth: submitted.marks.growth + 1, ..submitted.marks }, ..submitted }
            }
            None => {
                let (Submitted { index, arrival, marks }, gate) =
                    (self.real.submit(commands, receipt, len), script.gate.clone());
                let arrival = async {
                    futures::future::OptionFuture::from(gate).await;
                    arrival.await
                };
                Submitted { index, arrival: Box::pin(arrival), marks }
            }
        }
    }

    fn poll(&self) -> Result<()> {
        self.check_alive().and_then(|()| self.real.poll())
    }

    fn block(&self, submission: Option<D::Submission>) -> Result<()> {
        self.script.lock().waited = true;
        let gate = self.script.lock().gate.clone();
        gate.map(pollster::block_on);
        self.check_alive().and_then(|()| self.real.block(submission))
    }
}
