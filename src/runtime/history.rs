//! Errors that are found after their call has returned: late, but never lost.
//!
//! Work runs in batches. A storage's [`History`] names the unfinished batches that its contents depend on, an operation
//! hands the histories of its inputs to its outputs, and a read reports what they came to.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use crate::layout::Few;
use crate::{Error, Result};

/// A history holds a batch's checks as the bits of a `u64`, so it is never longer than the batches in flight.
pub(crate) const CHECKS_PER_BATCH: u32 = u64::BITS;

/// Errors beyond these are still reported by the tensors that they spoiled.
const INBOX_CAPACITY: usize = 256;

pub(super) struct Failure {
    error: Error,
    /// Whether a read has returned it, so that the device need not.
    read: AtomicBool,
}

impl Failure {
    fn new(error: Error) -> Arc<Self> {
        Arc::new(Self { error, read: AtomicBool::new(false) })
    }
}

/// Work that is submitted together and, once it has finished, how it went.
#[derive(Default)]
pub(crate) struct Batch {
    failures: OnceLock<Vec<(Cause, Arc<Failure>)>>,
    /// An engine submits it, so waiting for the device may not end it.
    of_an_engine: bool,
}

/// Either the slots and errors of the checks that failed, or a fault of all the work.
type Outcome = Result<Vec<(u32, Error)>>;

impl Batch {
    pub fn of_an_engine() -> Arc<Self> {
        Arc::new(Self { of_an_engine: true, ..Self::default() })
    }

    /// Ends the batch unless it has ended, and tells only the histories that depend on it.
    pub fn end(&self, outcome: impl FnOnce() -> Outcome) {
        self.failures.get_or_init(|| match outcome() {
            Ok(checks) => checks.into_iter().map(|(slot, error)| (Cause::Check(slot), Failure::new(error))).collect(),
            Err(error) => vec![(Cause::WholeBatch, Failure::new(error))],
        });
    }
}

#[derive(Clone, Copy)]
enum Cause {
    WholeBatch,
    Check(u32),
}

/// The check that one call made of its data.
pub(crate) struct CheckTicket {
    pub batch: Arc<Batch>,
    pub slot: u32,
    /// A failure does not leave the call's outputs as they were.
    pub wipes: bool,
}

/// The failures of one device that nobody has been told of, oldest first.
#[derive(Default)]
pub(crate) struct Inbox(VecDeque<Arc<Failure>>);

impl Inbox {
    pub fn settle(&mut self, batch: &Batch, outcome: Outcome) {
        batch.end(|| outcome);
        batch.failures.get().into_iter().flatten().for_each(|(_, failure)| self.push(failure));
    }

    /// Adds a failure of work that is in no batch.
    #[cfg(all(feature = "cuda", any(target_os = "linux", windows)))]
    pub(super) fn add(&mut self, error: Error) -> Arc<Failure> {
        let failure = Failure::new(error);
        self.push(&failure);
        failure
    }

    fn push(&mut self, failure: &Arc<Failure>) {
        self.0.retain(|failure| !failure.read.load(Relaxed));
        self.0.push_back(failure.clone());
        self.0.truncate(INBOX_CAPACITY);
    }

    pub fn pop(&mut self) -> Option<Error> {
        let unread = std::iter::from_fn(|| self.0.pop_front()).find(|failure| !failure.read.load(Relaxed));
        unread.map(|failure| failure.error.clone())
    }
}

/// Whether the contents of a storage can be trusted.
#[derive(Default)]
pub(crate) struct History {
    /// The contents came from this failure, and stay failed.
    spoiled: Option<Arc<Failure>>,
    /// This failure left the contents as they were. It is reported once.
    skipped: Option<Arc<Failure>>,
    pending: Few<Pending, 2>,
    has_contents: bool,
}

/// An unfinished batch, and masks of its checks by what their failure would mean.
struct Pending {
    batch: Arc<Batch>,
    spoiling: u64,
    skipping: u64,
}

impl History {
    /// The history of contents that were there before we saw them.
    pub fn adopted() -> Self {
        Self { has_contents: true, ..Self::default() }
    }

    pub fn has_contents(&self) -> bool {
        self.has_contents
    }

    pub fn depend_on(&mut self, batch: &Arc<Batch>) {
        self.pending_in(batch);
    }

    pub fn spoil(&mut self, error: &Error) {
        self.spoiled.get_or_insert_with(|| Failure::new(error.clone()));
    }

    /// Makes any failure of `source` a lasting one here.
    pub fn derive_from(&mut self, source: &mut History) {
        source.settle();
        self.spoiled = self.spoiled.take().or_else(|| source.spoiled.clone()).or_else(|| source.skipped.clone());
        for pending in &source.pending {
            self.pending_in(&pending.batch).spoiling |= pending.spoiling | pending.skipping;
        }
    }

    /// Notes that `work` wrote here, unless its `check` fails.
    pub fn written_by(&mut self, work: &mut History, check: Option<&CheckTicket>) {
        self.derive_from(work);
        let had_contents = std::mem::replace(&mut self.has_contents, true);
        if let Some(CheckTicket { batch, slot, wipes }) = check {
            let pending = self.pending_in(batch);
            *(if had_contents && !wipes { &mut pending.skipping } else { &mut pending.spoiling }) |= 1 << slot;
        }
    }

    /// Makes the next read report `failure`.
    #[cfg(all(feature = "cuda", any(target_os = "linux", windows)))]
    pub(super) fn skipped_by(&mut self, failure: &Arc<Failure>) {
        self.skipped.get_or_insert_with(|| failure.clone());
    }

    /// Whether the contents depend on unfinished work in an engine's encoder.
    pub fn awaits_an_engine(&mut self) -> bool {
        self.settle();
        self.pending.iter().any(|pending| pending.batch.of_an_engine)
    }

    /// What a read returns, as far as the work has finished.
    pub fn report(&mut self) -> Result<()> {
        self.settle();
        let Some(failure) = self.spoiled.clone().or(self.skipped.take()) else { return Ok(()) };
        failure.read.store(true, Relaxed);
        Err(failure.error.clone())
    }

    fn pending_in(&mut self, batch: &Arc<Batch>) -> &mut Pending {
        let known = self.pending.iter().rposition(|pending| Arc::ptr_eq(&pending.batch, batch));
        let at = known.unwrap_or_else(|| {
            self.settle();
            self.pending.push(Pending { batch: batch.clone(), spoiling: 0, skipping: 0 });
            self.pending.len() - 1
        });
        &mut self.pending[at]
    }

    fn settle(&mut self) {
        self.pending.retain(|pending| {
            let Some(failures) = pending.batch.failures.get() else { return true };
            for (cause, failure) in failures {
                let effect = match cause {
                    Cause::WholeBatch => &mut self.spoiled,
                    Cause::Check(slot) if pending.spoiling >> slot & 1 == 1 => &mut self.spoiled,
                    Cause::Check(slot) if pending.skipping >> slot & 1 == 1 => &mut self.skipped,
                    Cause::Check(_) => continue,
                };
                effect.get_or_insert_with(|| failure.clone());
            }
            false
        });
    }
}
