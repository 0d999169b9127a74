//! Late errors, and who has been told of them.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use crate::Error;

/// The device keeps this many errors, and counts any more.
pub(super) const KEPT_ERRORS: usize = 256;

pub(super) struct Failure {
    pub error: Error,
    /// The number of the first step that was recorded after the caller was told.
    told_before: OnceLock<u64>,
    /// A read of an untouched destination has returned an older error, and reads have nothing more to say.
    hushed: AtomicBool,
    /// Where it is counted, if the inbox had no room for it.
    overflow: OnceLock<Arc<Overflow>>,
}

/// The errors that were dropped since the caller last heard of any.
#[derive(Default)]
struct Overflow {
    count: AtomicU64,
    /// As in a [`Failure`], once the caller has been told the count.
    told_before: OnceLock<u64>,
}

impl Failure {
    pub fn new(error: Error) -> Arc<Self> {
        let (told_before, hushed, overflow) = Default::default();
        Arc::new(Self { error, told_before, hushed, overflow })
    }

    /// Whether the caller knew of it when step number `step` was recorded.
    pub fn was_told_before(&self, step: u64) -> bool {
        self.first_informed_step().is_some_and(|first| first <= step)
    }

    /// The caller may have been told of it by itself, or as one of a count.
    fn first_informed_step(&self) -> Option<u64> {
        let counted = self.overflow.get().and_then(|overflow| overflow.told_before.get());
        self.told_before.get().into_iter().chain(counted).copied().min()
    }

    /// Whether a read of sound elements should still return it.
    pub fn is_news(&self) -> bool {
        self.first_informed_step().is_none() && !self.hushed.load(Relaxed)
    }

    pub fn hush(&self) {
        self.hushed.store(true, Relaxed);
    }

    /// The error, for a caller who is told of it before step number `next_step`.
    pub fn tell(&self, next_step: u64) -> Error {
        if self.told_before.set(next_step).is_ok() {
            self.overflow.get().inspect(|overflow| _ = overflow.count.fetch_sub(1, Relaxed));
        }
        self.error.clone()
    }
}

/// The failures of one device that nobody has been told of, oldest first.
#[derive(Default)]
pub(super) struct Inbox {
    kept: VecDeque<Arc<Failure>>,
    overflow: Arc<Overflow>,
}

impl Inbox {
    pub fn add(&mut self, error: Error) -> Arc<Failure> {
        let failure = Failure::new(error);
        self.kept.retain(|failure| failure.told_before.get().is_none());
        if self.kept.len() < KEPT_ERRORS {
            self.kept.push_back(failure.clone());
        } else {
            failure.overflow.get_or_init(|| self.overflow.clone()).count.fetch_add(1, Relaxed);
        }
        failure
    }

    /// Tells the oldest error, and after the last how many were dropped.
    pub fn pop(&mut self, next_step: u64) -> Option<Error> {
        let untold = std::iter::from_fn(|| self.kept.pop_front()).find(|it| it.told_before.get().is_none());
        if let Some(failure) = untold {
            return Some(failure.tell(next_step));
        }
        let count = self.overflow.count.load(Relaxed);
        (count > 0).then(|| {
            _ = std::mem::take(&mut self.overflow).told_before.set(next_step);
            Error::ErrorsDropped { count, kept: KEPT_ERRORS as u64 }
        })
    }
}
