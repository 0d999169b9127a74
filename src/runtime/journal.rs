//! Errors that are found after their call has returned: late, but never lost, and never wider than the damage.
//!
//! Each call, upload and read is a [`Step`]. Once its work has ended, the journal applies it to the damage of its
//! storages, in the order in which the device ran them. So a failure reaches just what came from it, and ends where it
//! is overwritten. Runs in an engine's encoders take their place in that order by the count of marks that they saw.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::inbox::{Failure, Inbox};
use super::step::{Origin, Step, Verdict};
use crate::{Error, Result};

/// No more steps than this wait for one that may come before them.
const MAX_WAITING_STEPS: usize = 1 << 12;

#[derive(Default)]
pub(super) struct Journal {
    next_number: AtomicU64,
    /// No call into a driver is made under this lock, so an engine's callbacks may take it.
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The steps of our batches that have ended and are yet to be applied.
    ended: VecDeque<Ended>,
    /// Likewise the runs in an engine's encoders and graphs, in the order in which they ran.
    finished: VecDeque<Ended>,
    /// Runs in an engine's encoders that have not finished, by their number.
    awaited: BTreeMap<u64, Step>,
    /// Runs whose encoder was dropped, each with the number of the first step after that.
    dropped: Vec<(Step, u64)>,
    /// The count of marks after the latest batch that went well.
    marks: u32,
    /// The number after that of the latest step of ours that has ended.
    ended_before: u64,
    /// Until a step fails there is no damage, so most steps need not be applied.
    any_failed: bool,
    inbox: Inbox,
}

pub(super) struct Ended {
    pub step: Step,
    pub verdict: Verdict,
    /// The device's count of marks after the step's batch or run, if that is known.
    pub marks: Option<u32>,
}

impl Journal {
    pub fn take_number(&self) -> u64 {
        self.next_number.fetch_add(1, Relaxed)
    }

    pub fn next_number(&self) -> u64 {
        self.next_number.load(Relaxed)
    }

    /// A failure for the device to tell of.
    pub fn add_failure(&self, error: Error) -> Arc<Failure> {
        self.state.lock().inbox.add(error)
    }

    /// The oldest error that nobody has been told of.
    pub fn take_error(&self) -> Option<Error> {
        self.state.lock().inbox.pop(self.next_number())
    }

    /// Fails if what a read has taken came from a failure. Otherwise returns the failures of the writes that it lacks.
    pub fn check<'a>(&self, reader: &'a OnceLock<Origin>) -> Result<&'a [Arc<Failure>]> {
        let Origin { failed, skipped } = reader.get().ok_or_else(|| Error::Driver("it took no further work".into()))?;
        let Some(failure) = failed else { return Ok(skipped) };
        let _state = self.state.lock();
        Err(failure.tell(self.next_number()))
    }

    /// What a read returns, once its step has been applied.
    pub fn report(&self, reader: &OnceLock<Origin>) -> Result<()> {
        let skipped = self.check(reader)?;
        // Under the lock, only one of two threads finds an error to be news.
        let _state = self.state.lock();
        let oldest = skipped.iter().find(|failure| failure.is_news()).map(|it| it.tell(self.next_number()));
        skipped.iter().for_each(|failure| failure.hush());
        oldest.map_or(Ok(()), Err)
    }

    pub fn end_batch(&self, steps: impl Iterator<Item = Ended>, marks: Option<u32>) {
        let mut state = self.state.lock();
        for ended in steps {
            state.ended_before = ended.step.number + 1;
            if state.must_apply(&ended) {
                state.ended.push_back(ended);
            }
        }
        state.marks = marks.unwrap_or(state.marks);
    }

    pub fn await_run(&self, step: Step) {
        self.state.lock().awaited.insert(step.number, step);
    }

    pub fn awaited_runs(&self) -> usize {
        self.state.lock().awaited.len()
    }

    pub fn finish_run(&self, number: u64, verdict: Verdict, marks: Option<u32>) {
        let mut state = self.state.lock();
        if let Some(step) = state.awaited.remove(&number) {
            state.finished.push_back(Ended { step, verdict, marks });
        }
    }

    /// Notes that a run will never happen, unless it has finished.
    pub fn drop_run(&self, number: u64) {
        let mut state = self.state.lock();
        if let Some(step) = state.awaited.remove(&number) {
            state.dropped.push((step, self.next_number()));
        }
    }

    /// Adds a replay of a graph, which came before the step that has its number.
    #[cfg(all(feature = "cuda", any(target_os = "linux", windows)))]
    pub fn add_replay(&self, step: Step, verdict: Verdict) {
        self.state.lock().finished.push_back(Ended { step, verdict, marks: None });
        self.advance(false, true);
    }

    /// Applies what has ended, and tells whether that was all. `idle` says that no batch of ours is in flight.
    ///
    /// Another thread may be about to say that a run has finished. If we are `patient`, what depends on one waits.
    pub fn advance(&self, idle: bool, patient: bool) -> bool {
        let mut state = self.state.lock();
        loop {
            let from_engine = state.finished.front().is_some_and(|run| state.comes_first(run, idle));
            let Some(next) = (if from_engine { &state.finished } else { &state.ended }).front() else {
                // No step is left that could have counted on these.
                state.dropped.retain(|_| !idle);
                return true;
            };
            let waits = state.awaited.range(..next.step.number).any(|(_, run)| next.step.depends_on(run));
            if (waits || state.would_mislead_a_run(next))
                && patient
                && state.ended.len() + state.finished.len() < MAX_WAITING_STEPS
            {
                return false;
            }
            // An engine may submit its encoders in any order, but our own steps were to come after them.
            let too_early = !from_engine && (waits || state.ran_before_its_inputs(&next.step));
            let queue = if from_engine { &mut state.finished } else { &mut state.ended };
            let Some(Ended { step, mut verdict, .. }) = queue.pop_front() else { return true };
            if too_early {
                let is_read = step.reader.is_some();
                verdict = Verdict::Faulted(if is_read {
                    Failure::new(unsubmitted())
                } else {
                    state.inbox.add(unsubmitted())
                });
            }
            state.any_failed |= !matches!(verdict, Verdict::Done);
            if state.any_failed || step.reader.is_some() {
                step.apply(verdict, &mut state.inbox);
            }
            if !from_engine {
                state.dropped.retain(|&(_, dropped_before)| dropped_before > step.number + 1);
            }
        }
    }
}

impl State {
    /// Whether a step of ours may have any effect. Most have none: nothing has failed, and nothing comes before them.
    fn must_apply(&self, Ended { step, verdict, .. }: &Ended) -> bool {
        let alone =
            self.ended.is_empty() && self.finished.is_empty() && self.awaited.is_empty() && self.dropped.is_empty();
        !alone || self.any_failed || !matches!(verdict, Verdict::Done) || step.reader.is_some()
    }

    /// Whether `run` comes before all of our own steps that have not been applied.
    fn comes_first(&self, run: &Ended, idle: bool) -> bool {
        let is_after = |ours: u32, theirs: u32| (ours.wrapping_sub(theirs) as i32) > 0;
        match self.ended.front() {
            // Graphs may be replayed without end while earlier steps are not even submitted.
            _ if run.marks.is_none() && self.finished.len() >= MAX_WAITING_STEPS => true,
            Some(ours) if ours.step.number < run.step.number => false,
            Some(ours) => ours.marks.zip(run.marks).is_none_or(|(ours, theirs)| is_after(ours, theirs)),
            None => {
                idle || run.marks.map_or(run.step.number <= self.ended_before, |theirs| !is_after(theirs, self.marks))
            }
        }
    }

    /// Whether `next` changes the damage of what an earlier run uses. That run may have finished without our knowing yet.
    fn would_mislead_a_run(&self, next: &Ended) -> bool {
        let mut earlier = self.awaited.range(..next.step.number).map(|(_, run)| run);
        earlier.any(|run| next.step.overwrites(run))
            && (!matches!(next.verdict, Verdict::Done) || next.step.meets_failure())
    }

    /// Whether `step` was recorded on the outputs of a run that then came later, or never.
    fn ran_before_its_inputs(&self, step: &Step) -> bool {
        let late = self.finished.iter().filter(|run| run.marks.is_some()).map(|run| &run.step);
        let never = self.dropped.iter().filter(|&&(_, before)| step.number < before).map(|(run, _)| run);
        late.chain(never).any(|run| run.number < step.number && step.depends_on(run))
    }
}

fn unsubmitted() -> Error {
    Error::invalid("encoder", "it holds work on this tensor, and has not been submitted")
}
