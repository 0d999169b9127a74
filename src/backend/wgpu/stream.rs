//! One ordered stream of commands, recorded as calls come and submitted in batches.

use std::collections::VecDeque;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::Shared;
use wgpu::BufferUsages;

use super::buffers::{Block, Buffers};
use super::driver::{BoxedAnswer, Driver, unmapped};
use super::program::{BindGroups, Program};
use crate::plan::{Check, STATUS_WORDS};
use crate::runtime::{Batch, CHECKS_PER_BATCH, CheckTicket, History, Inbox, PIECE_BYTES, PIECES_IN_FLIGHT, Waiting};
use crate::{Error, Result};

/// A submission costs about as much as ten small dispatches.
const BATCH_COMMANDS: usize = 64;

/// A millisecond on the fastest GPUs, and far below a watchdog's two seconds on the slowest.
const BATCH_WORK: u64 = 4 << 30;

/// Work that is worth a submission of its own if the device would otherwise run dry.
const PROMPT_WORK: u64 = 32 << 20;

/// One batch that runs and one that waits keep the device busy.
const BUSY_BATCHES: usize = 2;

const MAX_BATCHES_IN_FLIGHT: usize = 8;

/// Every device can bind at multiples of this.
const STATUS_STRIDE: u32 = 256;
const STATUS_BYTES: u64 = (CHECKS_PER_BATCH * STATUS_STRIDE) as u64;

/// Checks, each with its status slot.
type Checks = Vec<(u32, Arc<dyn Check>)>;

/// The batch that is being recorded.
struct Recording {
    /// Stays open from call to call. It is declared first because it must end before its encoder.
    pass: Option<wgpu::ComputePass<'static>>,
    encoder: wgpu::CommandEncoder,
    /// Takes the status words when the batch ends. That it can be mapped shows that the device got there.
    receipt: wgpu::Buffer,
    batch: Arc<Batch>,
    checks: Checks,
    uploads: Vec<Block>,
    commands: usize,
    work: u64,
}

struct InFlight {
    index: wgpu::SubmissionIndex,
    arrival: Shared<BoxedAnswer>,
    receipt: wgpu::Buffer,
    batch: Arc<Batch>,
    checks: Checks,
    uploads: Vec<Block>,
}

/// All that had been submitted at some moment.
pub(super) struct Fence {
    index: Option<wgpu::SubmissionIndex>,
    arrivals: Vec<Shared<BoxedAnswer>>,
}

impl Fence {
    /// Waits until the next [`Stream::retire`] will settle all that work. Its failures are reported there.
    pub async fn reached(self, driver: &Arc<Driver>, waiting: Waiting) -> Result<()> {
        driver.drive(self.index, waiting).await?;
        futures::future::join_all(self.arrivals).await;
        driver.check_alive()
    }
}

pub(super) struct Stream {
    recording: Option<Recording>,
    in_flight: VecDeque<InFlight>,
    last_index: Option<wgpu::SubmissionIndex>,
    status: wgpu::Buffer,
    /// The status slot of the checked plan that is being recorded, or else of the next.
    slot: u32,
    spare_receipts: Vec<wgpu::Buffer>,
    pub inbox: Inbox,
    driver: Arc<Driver>,
    buffers: Arc<Buffers>,
}

/// The buffer in which checked plans leave their status words.
pub(super) fn status_buffer(driver: &Driver) -> Result<wgpu::Buffer> {
    driver.create_buffer(
        "status",
        STATUS_BYTES,
        BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST,
    )
}

impl Stream {
    pub fn new(driver: Arc<Driver>, buffers: Arc<Buffers>, status: wgpu::Buffer) -> Self {
        let (recording, in_flight, last_index, spare_receipts, inbox) = Default::default();
        Self { recording, in_flight, last_index, status, slot: 0, spare_receipts, inbox, driver, buffers }
    }

    /// Records a program, and notes in `work` the batches that it is part of.
    pub fn run(&mut self, program: &Program, groups: &BindGroups, work: &mut History) -> Result<Option<CheckTicket>> {
        let (slot, status) = (self.slot, &self.status.clone());
        if program.plan.check.is_some() && slot == 0 {
            self.recording(work)?.encoder().clear_buffer(status, 0, None);
        }
        for (at, dispatch) in program.plan.dispatches.iter().enumerate() {
            if self.recording.as_ref().is_some_and(|it| it.is_full(dispatch.work)) {
                self.submit();
            }
            let recording = self.recording(work)?;
            program.encode(recording.pass(), at, groups, slot * STATUS_STRIDE);
            recording.count(dispatch.work);
        }
        let mut ticket = None;
        if let Some(check) = &program.plan.check {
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
        upload: Option<Block>,
        work: &mut History,
        encode: impl FnOnce(&mut wgpu::CommandEncoder),
    ) -> Result<()> {
        let recording = self.recording(work)?;
        encode(recording.encoder());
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
    pub fn fence(&mut self) -> Fence {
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
            && let Some(InFlight { receipt, batch, checks, uploads, .. }) = self.in_flight.pop_front()
        {
            let outcome = arrival.and_then(|()| self.failed_checks(&receipt, &checks));
            if outcome.is_ok() {
                self.spare_receipts.push(receipt);
                // To be used again they must be mapped again, for which a browser cannot wait.
                if cfg!(not(target_family = "wasm")) {
                    self.buffers.give_back(uploads);
                }
            }
            self.inbox.settle(&batch, outcome);
        }
        self.free_evicted();
    }

    pub fn free_evicted(&self) {
        if self.recording.is_none() {
            self.buffers.destroy_evicted();
        }
    }

    /// Waits until the work in flight is within its bounds. A browser cannot wait, and has its own.
    pub fn throttle(&mut self) -> Result<()> {
        let staged = |stream: &Self| stream.in_flight.iter().map(|it| total_bytes(&it.uploads)).sum::<u64>();
        while cfg!(not(target_family = "wasm"))
            && (self.in_flight.len() >= MAX_BATCHES_IN_FLIGHT || staged(self) >= PIECES_IN_FLIGHT as u64 * PIECE_BYTES)
        {
            self.driver.block(Some(self.in_flight[0].index.clone()))?;
            self.retire();
        }
        self.driver.check_alive()
    }

    fn recording(&mut self, work: &mut History) -> Result<&mut Recording> {
        let recording = match self.recording.take() {
            Some(recording) => recording,
            None => self.begin().inspect_err(|error| work.spoil(error))?,
        };
        work.depend_on(&recording.batch);
        Ok(self.recording.insert(recording))
    }

    fn begin(&mut self) -> Result<Recording> {
        self.throttle()?;
        let usage = BufferUsages::MAP_READ | BufferUsages::COPY_DST;
        let receipt =
            self.spare_receipts.pop().map_or_else(|| self.driver.create_buffer("receipt", STATUS_BYTES, usage), Ok)?;
        let descriptor = wgpu::CommandEncoderDescriptor { label: Some("longstride") };
        let encoder = self.driver.guarded(|device| device.create_command_encoder(&descriptor))?;
        let (batch, checks, uploads) = Default::default();
        Ok(Recording { pass: None, encoder, receipt, batch, checks, uploads, commands: 0, work: 0 })
    }

    fn submit_if_due(&mut self) {
        let Some(recording) = &self.recording else { return };
        let due =
            recording.is_full(0) || self.slot == CHECKS_PER_BATCH || total_bytes(&recording.uploads) >= PIECE_BYTES;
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
        let Some(Recording { pass, mut encoder, receipt, batch, checks, uploads, .. }) = self.recording.take() else {
            return;
        };
        let bytes = receipt_bytes(&checks);
        let (index, submitted) = self.driver.scoped(|_| {
            drop(pass);
            encoder.copy_buffer_to_buffer(&self.status, 0, &receipt, 0, bytes);
            self.driver.queue.submit([encoder.finish()])
        });
        let mut answers = self.driver.take_unanswered();
        answers.extend([submitted, Box::pin(self.driver.map(&receipt, wgpu::MapMode::Read, bytes))]);
        let arrival: BoxedAnswer = Box::pin(futures::future::join_all(answers).map(Result::from_iter));
        self.last_index = Some(index.clone());
        self.in_flight.push_back(InFlight { index, arrival: arrival.shared(), receipt, batch, checks, uploads });
        self.retire();
    }

    fn failed_checks(&self, receipt: &wgpu::Buffer, checks: &Checks) -> Result<Vec<(u32, Error)>> {
        let bytes = receipt.get_mapped_range(..receipt_bytes(checks)).map_err(unmapped)?;
        let failed = checks.iter().filter_map(|(slot, check)| {
            let status = &bytes[(slot * STATUS_STRIDE) as usize..][..size_of::<[u32; STATUS_WORDS]>()];
            Some((*slot, check.error(bytemuck::pod_read_unaligned(status))?))
        });
        let failed = failed.collect();
        drop(bytes);
        self.driver.guarded(|_| receipt.unmap())?;
        Ok(failed)
    }
}

/// An engine may still read what was recorded into its buffers.
impl Drop for Stream {
    fn drop(&mut self) {
        self.submit();
    }
}

impl Recording {
    fn pass(&mut self) -> &mut wgpu::ComputePass<'static> {
        self.pass.get_or_insert_with(|| self.encoder.begin_compute_pass(&Default::default()).forget_lifetime())
    }

    fn encoder(&mut self) -> &mut wgpu::CommandEncoder {
        self.pass = None;
        &mut self.encoder
    }

    fn count(&mut self, work: u64) {
        self.commands += 1;
        self.work = self.work.saturating_add(work);
    }

    fn is_full(&self, more_work: u64) -> bool {
        self.commands >= BATCH_COMMANDS || self.work.saturating_add(more_work) > BATCH_WORK
    }
}

fn receipt_bytes(checks: &Checks) -> u64 {
    checks.last().map_or(wgpu::MAP_ALIGNMENT, |(slot, _)| ((slot + 1) * STATUS_STRIDE).into())
}

fn total_bytes(blocks: &[Block]) -> u64 {
    blocks.iter().map(|block| block.buffer.size()).sum()
}
