//! One ordered stream of commands, recorded as calls come and submitted in batches.

use std::sync::Arc;

use super::buffers::{Block, Buffers};
use super::flights::{Batch, CHECKS_PER_BATCH, Fence, Flights, STATUS_BYTES, STATUS_STRIDE, Work};
use super::journal::Journal;
use super::marks::MARK_BYTES;
use super::step::Step;
use super::{Driver, PIECE_BYTES, Run};
use crate::Result;

/// A submission costs about as much as ten small dispatches.
const BATCH_COMMANDS: usize = 64;

/// Steps without commands take memory too, so they also fill a batch.
const BATCH_STEPS: usize = 4 * BATCH_COMMANDS;

/// A millisecond on the fastest GPUs, and far below a watchdog's two seconds on the slowest.
pub(crate) const BATCH_TRAFFIC: u64 = 4 << 30;

/// Work that is worth a submission of its own if the device would otherwise run dry.
const PROMPT_TRAFFIC: u64 = 32 << 20;

/// One batch that runs and one that waits keep the device busy.
const BUSY_BATCHES: usize = 2;

/// The batch that is being recorded.
struct Recording<D: Driver> {
    commands: D::Commands,
    batch: Batch<D>,
    count: usize,
    traffic: u64,
}

pub(super) struct Stream<D: Driver> {
    recording: Option<Recording<D>>,
    /// The steps that go with the next submission.
    steps: Vec<(Step, Work)>,
    last_index: Option<D::Submission>,
    /// Where checked plans leave their status words.
    status: D::Buffer,
    /// The status slot of the checked plan that is being recorded, or else of the next.
    slot: u32,
    flights: Arc<Flights<D>>,
    journal: Arc<Journal>,
    buffers: Arc<Buffers<D>>,
}

impl<D: Driver> Stream<D> {
    pub fn new(flights: Arc<Flights<D>>, journal: Arc<Journal>, buffers: Arc<Buffers<D>>, status: D::Buffer) -> Self {
        Self { recording: None, steps: Vec::new(), last_index: None, status, slot: 0, flights, journal, buffers }
    }

    /// Records a program as the work of `step`.
    pub fn run(&mut self, run: &Run<D>, step: Step) -> Result<()> {
        let mut first = None;
        let work = match self.dispatch_all(run, &mut first) {
            Ok(first) => Work::Commands { first, check: run.plan.check.clone().map(|check| (self.slot, check)) },
            Err(error) => {
                self.slot = 0;
                // Until the first dispatch, the outputs are as they were.
                first.inspect(|_| self.add(step, Work::Broken(error.clone())));
                return Err(error);
            }
        };
        self.slot += u32::from(run.plan.check.is_some());
        self.add(step, work);
        self.submit_if_due();
        Ok(())
    }

    /// Returns the number of the first batch that the program is part of, which `first` has from its first dispatch on.
    fn dispatch_all(&mut self, run: &Run<D>, first: &mut Option<u64>) -> Result<u64> {
        let slot = self.slot;
        let mut cleared_in = None;
        if run.plan.check.is_some() && slot == 0 {
            let status = self.status.clone();
            let recording = self.recording()?;
            D::clear(&mut recording.commands, &status, 0..STATUS_BYTES);
            cleared_in = Some(recording.batch.number);
        }
        for (at, dispatch) in run.plan.dispatches.iter().enumerate() {
            if self.is_full(dispatch.traffic) {
                self.submit();
            }
            let recording = self.recording()?;
            D::dispatch(&mut recording.commands, run, at, slot * STATUS_STRIDE);
            recording.count(dispatch.traffic);
            first.get_or_insert(recording.batch.number);
        }
        let last = self.recording()?.batch.number;
        Ok(cleared_in.or(*first).unwrap_or(last))
    }

    /// Records copies or clears of `bytes` in all, as the work of `step`. An `upload` buffer that they read is kept
    /// until they have run.
    pub fn transfer(
        &mut self,
        step: Step,
        bytes: u64,
        upload: Option<Block<D>>,
        encode: impl FnOnce(&mut D::Commands),
    ) -> Result<()> {
        if self.is_full(bytes) {
            self.submit_between_calls();
        }
        let recording = self.recording()?;
        encode(&mut recording.commands);
        recording.count(bytes);
        recording.batch.uploads.extend(upload);
        let first = recording.batch.number;
        self.add(step, Work::Commands { first, check: None });
        self.submit_if_due();
        Ok(())
    }

    /// Records a step that has no work of ours. Nothing is submitted unless the driver is `available`.
    pub fn note(&mut self, step: Step, available: impl FnOnce() -> bool) {
        self.add(step, Work::Nothing);
        if self.steps.len() >= BATCH_STEPS && available() {
            self.submit_between_calls();
        }
    }

    /// Submits what is recorded and ends what has finished, without waiting for it.
    pub fn flush(&mut self) {
        self.submit_between_calls();
        self.flights.poll();
        self.flights.settle();
    }

    /// Submits what is recorded.
    pub fn fence(&mut self) -> Fence<D> {
        self.submit_between_calls();
        self.flights.fence(self.last_index.clone())
    }

    fn add(&mut self, mut step: Step, work: Work) {
        step.number = self.journal.take_number();
        if let (Work::Commands { .. }, Some(recording)) = (&work, &mut self.recording) {
            D::end_step(&mut recording.commands, step.number);
        }
        self.steps.push((step, work));
    }

    fn is_full(&self, more_traffic: u64) -> bool {
        let is_full =
            |it: &Recording<D>| it.count >= BATCH_COMMANDS || it.traffic.saturating_add(more_traffic) > BATCH_TRAFFIC;
        self.recording.as_ref().is_some_and(is_full)
    }

    fn recording(&mut self) -> Result<&mut Recording<D>> {
        match self.recording {
            Some(ref mut recording) => Ok(recording),
            None => {
                let (batch, commands) = self.flights.begin()?;
                Ok(self.recording.insert(Recording { commands, batch, count: 0, traffic: 0 }))
            }
        }
    }

    fn submit_if_due(&mut self) {
        let Some(recording) = &self.recording else { return };
        let due = self.is_full(0)
            || self.slot == CHECKS_PER_BATCH
            || self.steps.len() >= BATCH_STEPS
            || recording.batch.upload_bytes() >= PIECE_BYTES;
        let worthwhile = recording.traffic >= PROMPT_TRAFFIC;
        if worthwhile && !due && self.flights.count() >= BUSY_BATCHES {
            self.flights.poll();
        }
        if due || worthwhile && self.flights.count() < BUSY_BATCHES {
            self.submit_between_calls();
        }
    }

    /// No plan is using a status slot now, so the next batch can start again from the first.
    fn submit_between_calls(&mut self) {
        if !self.steps.is_empty() {
            // If no batch can begin, the steps wait for one, and a read that is among them fails.
            _ = self.recording();
        }
        self.submit();
        self.slot = 0;
    }

    fn submit(&mut self) {
        self.buffers.pool.lock().start_resting();
        let Some(Recording { mut commands, mut batch, count, traffic }) = self.recording.take() else { return };
        let _span = tracing::trace_span!("submit", commands = count, bytes = traffic).entered();
        let room = Vec::with_capacity(self.steps.len());
        batch.steps = std::mem::replace(&mut self.steps, room);
        if batch.status_bytes() > 0 {
            D::copy(&mut commands, &self.status, 0..batch.status_bytes(), &batch.receipt, MARK_BYTES);
        }
        self.last_index = self.flights.submit(batch, commands);
        self.flights.settle();
    }
}

/// An engine may still read what was recorded into its buffers.
impl<D: Driver> Drop for Stream<D> {
    fn drop(&mut self) {
        self.submit();
    }
}

impl<D: Driver> Recording<D> {
    fn count(&mut self, traffic: u64) {
        self.count += 1;
        self.traffic = self.traffic.saturating_add(traffic);
    }
}
