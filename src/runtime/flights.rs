//! The batches that have been submitted, until they end.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::Shared;
use parking_lot::Mutex;

use super::buffers::{Block, Buffers};
use super::inbox::Failure;
use super::journal::{Ended, Journal};
use super::marks::{Expected, MARK_BYTES, Marks};
use super::step::{Step, Verdict};
use super::{Answer, Driver, PIECE_BYTES, PIECES_IN_FLIGHT, Purpose, Submitted, Waiting};
use crate::plan::Check;
use crate::{Error, Result};

pub(super) const MAX_BATCHES_IN_FLIGHT: usize = 8;

/// Each check of a batch has a slot for its status words.
pub(crate) const CHECKS_PER_BATCH: u32 = 64;

/// Every device can bind at multiples of this.
pub(super) const STATUS_STRIDE: u32 = 256;
pub(super) const STATUS_BYTES: u64 = (CHECKS_PER_BATCH * STATUS_STRIDE) as u64;

/// A batch's marks, and after them the status words of its checks.
const RECEIPT_BYTES: u64 = MARK_BYTES + STATUS_BYTES;

/// A thread of an engine's may have seen work finish and be about to say so. It gets this many milliseconds.
const CALLBACK_MILLISECONDS: u32 = if cfg!(target_family = "wasm") { 0 } else { 500 };

/// A browser cannot wait for a batch to end, so it is given the buffers at once, and frees them when it can.
const FREES_AT_SUBMISSION: bool = cfg!(target_family = "wasm");

/// What a batch holds besides its commands.
pub(super) struct Batch<D: Driver> {
    pub number: u64,
    pub receipt: D::Buffer,
    /// The steps that end in this batch.
    pub steps: Vec<(Step, Work)>,
    pub uploads: Vec<Block<D>>,
}

/// What the device does for a step.
pub(super) enum Work {
    Nothing,
    /// Commands in the batches from number `first` on, and perhaps a check with its status slot.
    Commands {
        first: u64,
        check: Option<(u32, Arc<dyn Check>)>,
    },
    /// Only some of its commands could be recorded.
    Broken(Error),
}

impl<D: Driver> Batch<D> {
    /// The bytes of status slots that its checks reach up to.
    pub fn status_bytes(&self) -> u64 {
        let last = self.steps.iter().rev().find_map(|(_, work)| match work {
            Work::Commands { check: Some((slot, _)), .. } => Some(slot),
            _ => None,
        });
        last.map_or(0, |slot| ((slot + 1) * STATUS_STRIDE).into())
    }

    pub fn upload_bytes(&self) -> u64 {
        self.uploads.iter().map(|block| block.bytes).sum()
    }
}

struct InFlight<D: Driver> {
    batch: Batch<D>,
    index: Option<D::Submission>,
    arrival: Shared<Answer>,
    marks: Expected,
}

pub(super) struct Flights<D: Driver> {
    /// Nobody waits for the device under this lock, so one thread can collect errors while another is held up.
    state: Mutex<State<D>>,
    driver: Arc<D>,
    buffers: Arc<Buffers<D>>,
    journal: Arc<Journal>,
}

struct State<D: Driver> {
    in_flight: VecDeque<InFlight<D>>,
    /// How many batches have begun, and how many of them have ended.
    begun: u64,
    ended: u64,
    /// Made in advance, so that no call runs out of memory after it has begun to write.
    spare_receipts: Vec<D::Buffer>,
    marks: Marks,
    /// The latest batch that faulted, and how.
    fault: Option<(u64, Arc<Failure>)>,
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
}

impl<D: Driver> Flights<D> {
    pub fn new(driver: Arc<D>, buffers: Arc<Buffers<D>>, journal: Arc<Journal>) -> Result<Self> {
        let receipts = (0..MAX_BATCHES_IN_FLIGHT).map(|_| driver.create_buffer(Purpose::Download, RECEIPT_BYTES));
        let spare_receipts = receipts.collect::<Result<_>>()?;
        let (in_flight, begun, ended, marks, fault) = Default::default();
        let state = Mutex::new(State { in_flight, begun, ended, spare_receipts, marks, fault });
        Ok(Self { state, driver, buffers, journal })
    }

    /// Starts the next batch, once there is room for it. It must be given to [`Self::submit`].
    pub fn begin(&self) -> Result<(Batch<D>, D::Commands)> {
        self.throttle()?;
        let spare = self.state.lock().spare_receipts.pop();
        let receipt = spare.map_or_else(|| self.driver.create_buffer(Purpose::Download, RECEIPT_BYTES), Ok)?;
        let commands = self.driver.begin(&receipt)?;
        self.buffers.pool.lock().begin_batch();
        let mut state = self.state.lock();
        state.begun += 1;
        Ok((Batch { number: state.begun, receipt, steps: Vec::new(), uploads: Vec::new() }, commands))
    }

    pub fn submit(&self, batch: Batch<D>, commands: D::Commands) -> Option<D::Submission> {
        let Submitted { index, arrival, marks } =
            self.driver.submit(commands, &batch.receipt, MARK_BYTES + batch.status_bytes());
        self.state.lock().in_flight.push_back(InFlight {
            batch,
            index: index.clone(),
            arrival: arrival.shared(),
            marks,
        });
        if FREES_AT_SUBMISSION {
            self.buffers.pool.lock().end_batch();
        }
        index
    }

    pub fn count(&self) -> usize {
        self.state.lock().in_flight.len()
    }

    /// The fence after submission `index`, which must be the latest.
    pub fn fence(&self, index: Option<D::Submission>) -> Fence<D> {
        Fence { index, arrivals: self.state.lock().in_flight.iter().map(|it| it.arrival.clone()).collect() }
    }

    /// Waits until the work before `fence` has ended, and its steps are applied. Its failures are reported by those.
    pub async fn pass(&self, fence: Fence<D>, waiting: Waiting) -> Result<()> {
        let reached = self.reach(fence, waiting).await;
        self.driver.check_available()?;
        let mut patience = 0..CALLBACK_MILLISECONDS;
        while !self.retire(patience.next().is_some()) {
            std::thread::sleep(Duration::from_millis(1));
        }
        self.buffers.destroy_evicted(&self.driver);
        reached
    }

    async fn reach(&self, fence: Fence<D>, waiting: Waiting) -> Result<()> {
        match waiting {
            #[cfg(not(target_family = "wasm"))]
            Waiting::Yield => {
                let driver = self.driver.clone();
                let (task, result) = async move { driver.block(fence.index) }.remote_handle();
                let spawned = std::thread::Builder::new().spawn(|| pollster::block_on(task));
                spawned.map_err(|error| Error::caused(format!("no thread to wait on: {error}"), error))?;
                result.await?;
            }
            // In a browser this returns at once, and the event loop brings the answers.
            _ => self.driver.block(fence.index)?,
        }
        // A shared future that another thread is polling stays pending, and `retire` would never poll it again.
        let mut arrivals = futures::future::join_all(fence.arrivals);
        std::future::poll_fn(|context| {
            let _alone = self.state.lock();
            arrivals.poll_unpin(context)
        })
        .await;
        self.driver.check_alive()
    }

    /// Waits until the work in flight is within its bounds. A browser cannot wait, and has its own.
    pub fn throttle(&self) -> Result<()> {
        let is_full = || {
            let in_flight = &self.state.lock().in_flight;
            let staged: u64 = in_flight.iter().map(|it| it.batch.upload_bytes()).sum();
            in_flight.len() >= MAX_BATCHES_IN_FLIGHT || staged >= PIECES_IN_FLIGHT as u64 * PIECE_BYTES
        };
        while cfg!(not(target_family = "wasm")) && is_full() {
            self.wait_for_oldest()?;
        }
        self.driver.check_alive()
    }

    /// Waits until the oldest batch in flight has ended, if there is one.
    pub fn wait_for_oldest(&self) -> Result<()> {
        let oldest = self.state.lock().in_flight.front().map(|it| it.index.clone());
        oldest.map_or(Ok(()), |index| self.driver.block(index))?;
        self.settle();
        Ok(())
    }

    /// Ends the batches that have finished, without waiting.
    pub fn poll(&self) {
        // A loss fails every batch.
        _ = self.driver.poll();
        self.retire(true);
    }

    /// Ends the batches that are known to have finished, and frees the buffers that waited for them.
    pub fn settle(&self) {
        self.retire(true);
        self.buffers.destroy_evicted(&self.driver);
    }

    /// Ends the batches that are known to have finished. For the rest, see [`Journal::advance`].
    fn retire(&self, patient: bool) -> bool {
        let mut state = self.state.lock();
        while let Some(oldest) = state.in_flight.front()
            && let Some(arrival) = oldest.arrival.clone().now_or_never().or(self.driver.check_alive().err().map(Err))
            && let Some(InFlight { batch, marks, .. }) = state.in_flight.pop_front()
        {
            state.marks.expect(marks);
            let read = |receipt: &[u8]| Ok((state.marks.check(receipt, marks)?, verdicts(&batch, receipt)));
            let outcome =
                arrival.and_then(|()| self.driver.lend(&batch.receipt, MARK_BYTES + batch.status_bytes(), read)?);
            self.end(&mut state, batch, outcome);
        }
        self.journal.advance(state.begun == state.ended, patient)
    }

    /// Ends `batch`, with the count of marks after it and a verdict for each step, or else with its fault.
    fn end(&self, state: &mut State<D>, batch: Batch<D>, outcome: Result<(u32, Vec<Verdict>)>) {
        state.ended += 1;
        if !FREES_AT_SUBMISSION {
            self.buffers.pool.lock().end_batch();
        }
        let (marks, verdicts) = match outcome {
            Ok((marks, verdicts)) => {
                state.spare_receipts.push(batch.receipt);
                // A browser may have had any number of batches in flight.
                state.spare_receipts.truncate(MAX_BATCHES_IN_FLIGHT + 1);
                // To be used again they must be mapped again, for which a browser cannot wait.
                if cfg!(not(target_family = "wasm")) {
                    self.buffers.give_back(batch.uploads);
                }
                (Some(marks), verdicts)
            }
            Err(error) => {
                state.fault = Some((batch.number, self.journal.add_failure(error)));
                (None, Vec::new())
            }
        };
        let mut verdicts = verdicts.into_iter();
        let ended = batch.steps.into_iter().map(|(step, work)| {
            let verdict = match (work, &state.fault, verdicts.next()) {
                (Work::Broken(error), ..) => {
                    // The call itself has returned it.
                    let failure = Failure::new(error);
                    failure.tell(step.number + 1);
                    Verdict::Faulted(failure)
                }
                (Work::Commands { first, .. }, Some((faulted, failure)), _) if first <= *faulted => {
                    Verdict::Faulted(failure.clone())
                }
                (.., verdict) => verdict.unwrap_or(Verdict::Done),
            };
            Ended { step, verdict, marks }
        });
        self.journal.end_batch(ended, marks);
    }
}

/// What the check of each step has found.
fn verdicts<D: Driver>(batch: &Batch<D>, receipt: &[u8]) -> Vec<Verdict> {
    let verdict = |(_, work): &(Step, Work)| match work {
        Work::Commands { check: Some((slot, check)), .. } => Verdict::of(&**check, receipt, slot * STATUS_STRIDE),
        _ => Verdict::Done,
    };
    batch.steps.iter().map(verdict).collect()
}
