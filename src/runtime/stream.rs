//! One ordered stream of commands, recorded as calls come and submitted in batches.

use std::collections::VecDeque;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::Shared;
use parking_lot::Mutex;

use super::buffers::{Block, Buffers};
use super::history::{Batch, CHECKS_PER_BATCH, CheckTicket, History, Inbox};
use super::marks::{Expected, MARK_BYTES, Marks};
use super::{Answer, Driver, Gpu, PIECE_BYTES, PIECES_IN_FLIGHT, Purpose, Run, Submitted, Waiting};
use crate::plan::{Check, STATUS_WORDS};
use crate::{Error, Result};

/// A submission costs about as much as ten small dispatches.
const BATCH_COMMANDS: usize = 64;

/// A millisecond on the fastest GPUs, and far below a watchdog's two seconds on the slowest.
pub(crate) const BATCH_WORK: u64 = 4 << 30;

/// Work that is worth a submission of its own if the device would otherwise run dry.
const PROMPT_WORK: u64 = 32 << 20;

/// One batch that runs and one that waits keep the device busy.
const BUSY_BATCHES: usize = 2;

const MAX_BATCHES_IN_FLIGHT: usize = 8;

/// Every device can bind at multiples of this.
const STATUS_STRIDE: u32 = 256;
pub(super) const STATUS_BYTES: u64 = (CHECKS_PER_BATCH * STATUS_STRIDE) as u64;

/// A batch's marks, and after them the status words of its checks.
const RECEIPT_BYTES: u64 = MARK_BYTES + STATUS_BYTES;

/// Checks, each with its status slot.
type Checks = Vec<(u32, Arc<dyn Check>)>;

/// The batch that is being recorded.
struct Recording<D: Driver> {
    commands: D::Commands,
    receipt: D::Buffer,
    batch: Arc<Batch>,
    checks: Checks,
    uploads: Vec<Block<D>>,
    count: usize,
    work: u64,
}

struct InFlight<D: Driver> {
    index: Option<D::Submission>,
    arrival: Shared<Answer>,
    marks: Expected,
    receipt: D::Buffer,
    batch: Arc<Batch>,
    checks: Checks,
    uploads: Vec<Block<D>>,
}

/// All that had been submitted at some moment.
pub(super) struct Fence<D: Driver> {
    index: Option<D::Submission>,
    arrivals: Vec<Shared<Answer>>,
}

impl<D: Driver> Fence<D> {
    pub fn with_all_submitted(self) -> Self {
        Self { index: None, ..self }
    }

    /// Waits until the next [`Stream::retire`] will settle all that work. Its failures are reported there.
    pub async fn reached(self, gpu: &Gpu<D>, waiting: Waiting) -> Result<()> {
        let driver = &gpu.driver;
        match waiting {
            #[cfg(not(target_family = "wasm"))]
            Waiting::Yield => {
                let driver = driver.clone();
                let (task, result) = async move { driver.block(self.index) }.remote_handle();
                let spawned = std::thread::Builder::new().spawn(|| pollster::block_on(task));
                spawned.map_err(|error| Error::Driver(format!("no thread to wait on: {error}")))?;
                result.await?;
            }
            // In a browser this returns at once, and the event loop brings the answers.
            _ => driver.block(self.index)?,
        }
        // A shared future that another thread is polling stays pending, and `retire` would never poll it again.
        let mut arrivals = futures::future::join_all(self.arrivals);
        std::future::poll_fn(|context| {
            let _alone = gpu.stream.lock();
            arrivals.poll_unpin(context)
        })
        .await;
        driver.check_alive()
    }
}

pub(super) struct Stream<D: Driver> {
    recording: Option<Recording<D>>,
    in_flight: VecDeque<InFlight<D>>,
    last_index: Option<D::Submission>,
    /// Where checked plans leave their status words.
    status: D::Buffer,
    /// The status slot of the checked plan that is being recorded, or else of the next.
    slot: u32,
    /// Made in advance, so that no call runs out of memory after it has begun to write.
    spare_receipts: Vec<D::Buffer>,
    marks: Marks,
    inbox: Arc<Mutex<Inbox>>,
    driver: Arc<D>,
    buffers: Arc<Buffers<D>>,
}

impl<D: Driver> Stream<D> {
    pub fn new(driver: Arc<D>, buffers: Arc<Buffers<D>>, status: D::Buffer, inbox: Arc<Mutex<Inbox>>) -> Result<Self> {
        let receipts = (0..MAX_BATCHES_IN_FLIGHT).map(|_| driver.create_buffer(Purpose::Download, RECEIPT_BYTES));
        let spare_receipts = receipts.collect::<Result<_>>()?;
        let (recording, in_flight, last_index, slot, marks) = Default::default();
        Ok(Self { recording, in_flight, last_index, status, slot, spare_receipts, marks, inbox, driver, buffers })
    }

    /// Records a program, and notes in `work` the batches that it is part of.
    pub fn run(&mut self, run: &Run<D>, work: &mut History) -> Result<Option<CheckTicket>> {
        let (slot, status) = (self.slot, &self.status.clone());
        if run.plan.check.is_some() && slot == 0 {
            D::clear(&mut self.recording(work)?.commands, status, 0..STATUS_BYTES);
        }
        for (at, dispatch) in run.plan.dispatches.iter().enumerate() {
            if self.is_full(dispatch.work) {
                self.submit();
            }
            // Until the first dispatch, the outputs are as they were.
            let recording = self.recording(work).inspect_err(|error| {
                if at > 0 {
                    work.spoil(error)
                }
            })?;
            D::dispatch(&mut recording.commands, run, at, slot * STATUS_STRIDE);
            recording.count(dispatch.work);
        }
        let mut ticket = None;
        if let Some(check) = &run.plan.check {
            let recording = self.recording(work)?;
            recording.checks.push((slot, check.clone()));
            ticket = Some(CheckTicket { batch: recording.batch.clone(), slot, wipes: check.wipes_outputs() });
            self.slot += 1;
        }
        self.submit_if_due();
        Ok(ticket)
    }

    /// Records copies or clears of `bytes` in all. An `upload` buffer that they read is kept until they have run.
    pub fn transfer(
        &mut self,
        bytes: u64,
        upload: Option<Block<D>>,
        work: &mut History,
        encode: impl FnOnce(&mut D::Commands),
    ) -> Result<()> {
        if self.is_full(bytes) {
            self.submit_between_calls();
        }
        let recording = self.recording(work)?;
        encode(&mut recording.commands);
        recording.count(bytes);
        recording.uploads.extend(upload);
        self.submit_if_due();
        Ok(())
    }

    /// Submits what is recorded and settles what has finished, without waiting.
    pub fn flush(&mut self) {
        self.submit_between_calls();
        self.poll();
    }

    /// Submits what is recorded.
    pub fn fence(&mut self) -> Fence<D> {
        self.submit_between_calls();
        Fence { index: self.last_index.clone(), arrivals: self.in_flight.iter().map(|it| it.arrival.clone()).collect() }
    }

    pub fn poll(&mut self) {
        // A loss fails every batch below.
        _ = self.driver.poll();
        self.retire();
    }

    /// Settles the batches that are known to have finished.
    pub fn retire(&mut self) {
        while let Some(oldest) = self.in_flight.front()
            && let Some(arrival) = oldest.arrival.clone().now_or_never().or(self.driver.check_alive().err().map(Err))
            && let Some(InFlight { receipt, marks, batch, checks, uploads, .. }) = self.in_flight.pop_front()
        {
            self.marks.expect(marks);
            let outcome = arrival.and_then(|()| self.read_receipt(&receipt, marks, &checks));
            if outcome.is_ok() {
                self.spare_receipts.push(receipt);
                // To be used again they must be mapped again, for which a browser cannot wait.
                if cfg!(not(target_family = "wasm")) {
                    self.buffers.give_back(uploads);
                }
            }
            self.inbox.lock().settle(&batch, outcome);
        }
        self.free_evicted();
    }

    pub fn free_evicted(&self) {
        if self.recording.is_none() {
            self.buffers.destroy_evicted(&self.driver);
        }
    }

    /// Waits until the work in flight is within its bounds. A browser cannot wait, and has its own.
    pub fn throttle(&mut self) -> Result<()> {
        let staged = |stream: &Self| stream.in_flight.iter().map(|it| total_bytes(&it.uploads)).sum::<u64>();
        while cfg!(not(target_family = "wasm"))
            && (self.in_flight.len() >= MAX_BATCHES_IN_FLIGHT || staged(self) >= PIECES_IN_FLIGHT as u64 * PIECE_BYTES)
        {
            self.driver.block(self.in_flight[0].index.clone())?;
            self.retire();
        }
        self.driver.check_alive()
    }

    fn is_full(&self, more_work: u64) -> bool {
        let is_full = |it: &Recording<D>| it.count >= BATCH_COMMANDS || it.work.saturating_add(more_work) > BATCH_WORK;
        self.recording.as_ref().is_some_and(is_full)
    }

    fn recording(&mut self, work: &mut History) -> Result<&mut Recording<D>> {
        let recording = match self.recording.take() {
            Some(recording) => recording,
            None => self.begin()?,
        };
        work.depend_on(&recording.batch);
        Ok(self.recording.insert(recording))
    }

    fn begin(&mut self) -> Result<Recording<D>> {
        self.throttle()?;
        let create = || self.driver.create_buffer(Purpose::Download, RECEIPT_BYTES);
        let receipt = self.spare_receipts.pop().map_or_else(create, Ok)?;
        let (batch, checks, uploads) = Default::default();
        Ok(Recording { commands: self.driver.begin(&receipt)?, receipt, batch, checks, uploads, count: 0, work: 0 })
    }

    fn submit_if_due(&mut self) {
        let Some(recording) = &self.recording else { return };
        let due = self.is_full(0) || self.slot == CHECKS_PER_BATCH || total_bytes(&recording.uploads) >= PIECE_BYTES;
        let worthwhile = recording.work >= PROMPT_WORK;
        if worthwhile && !due && self.in_flight.len() >= BUSY_BATCHES {
            self.poll();
        }
        if due || worthwhile && self.in_flight.len() < BUSY_BATCHES {
            self.submit_between_calls();
        }
    }

    /// No plan is using a status slot now, so the next batch can start again from the first.
    fn submit_between_calls(&mut self) {
        self.submit();
        self.slot = 0;
    }

    fn submit(&mut self) {
        self.buffers.pool.lock().start_batch();
        let Some(Recording { mut commands, receipt, batch, checks, uploads, count, work }) = self.recording.take()
        else {
            return;
        };
        let _span = tracing::trace_span!("submit", commands = count, bytes = work).entered();
        let status_bytes = status_bytes(&checks);
        if status_bytes > 0 {
            D::copy(&mut commands, &self.status, 0..status_bytes, &receipt, MARK_BYTES);
        }
        let Submitted { index, arrival, marks } = self.driver.submit(commands, &receipt, MARK_BYTES + status_bytes);
        self.last_index = index.clone();
        self.in_flight.push_back(InFlight { index, arrival: arrival.shared(), marks, receipt, batch, checks, uploads });
        self.retire();
    }

    /// The checks that failed, unless the batch has not left all of its `marks`.
    fn read_receipt(&mut self, receipt: &D::Buffer, marks: Expected, checks: &Checks) -> Result<Vec<(u32, Error)>> {
        self.driver.lend(receipt, MARK_BYTES + status_bytes(checks), |bytes| {
            self.marks.check(bytes, marks)?;
            let failed = checks.iter().filter_map(|(slot, check)| {
                let status =
                    &bytes[MARK_BYTES as usize + (slot * STATUS_STRIDE) as usize..][..size_of::<[u32; STATUS_WORDS]>()];
                Some((*slot, check.error(bytemuck::pod_read_unaligned(status))?))
            });
            Ok(failed.collect())
        })?
    }
}

/// An engine may still read what was recorded into its buffers.
impl<D: Driver> Drop for Stream<D> {
    fn drop(&mut self) {
        self.submit();
    }
}

impl<D: Driver> Recording<D> {
    fn count(&mut self, work: u64) {
        self.count += 1;
        self.work = self.work.saturating_add(work);
    }
}

fn status_bytes(checks: &Checks) -> u64 {
    checks.last().map_or(0, |(slot, _)| ((slot + 1) * STATUS_STRIDE).into())
}

fn total_bytes<D: Driver>(blocks: &[Block<D>]) -> u64 {
    blocks.iter().map(|block| block.bytes).sum()
}
