//! One call or transfer, as far as failures are concerned: what it reads, what it writes, and how it went.

use std::sync::{Arc, OnceLock};

use super::damage::Place;
use super::inbox::{Failure, Inbox};
use super::marks::MARK_BYTES;
use crate::Error;
use crate::layout::Few;
use crate::plan::{Check, STATUS_WORDS};

#[derive(Clone)]
pub(super) struct Step {
    /// Steps are numbered in the order in which they are recorded.
    pub number: u64,
    /// The inputs, and after them the outputs.
    pub places: Few<Place, 3>,
    pub inputs: usize,
    /// The outputs keep some of what they held.
    pub in_place: bool,
    /// A failed check does not leave the outputs as they were.
    pub wipes: bool,
    /// Where a read is given what its input came from.
    pub reader: Option<Arc<OnceLock<Origin>>>,
}

/// How the work of a step went.
pub(super) enum Verdict {
    Done,
    /// Its check found this.
    Refused(Error),
    /// It may have written anything to its outputs.
    Faulted(Arc<Failure>),
}

impl Verdict {
    /// What `check` makes of the status words that lie `offset` bytes after the marks of `receipt`.
    pub fn of(check: &dyn Check, receipt: &[u8], offset: u32) -> Self {
        let status = &receipt[MARK_BYTES as usize + offset as usize..][..size_of::<[u32; STATUS_WORDS]>()];
        check.error(bytemuck::pod_read_unaligned(status)).map_or(Self::Done, Self::Refused)
    }
}

/// The failures that some elements depend on.
#[derive(Default)]
pub(super) struct Origin {
    /// They came from this one.
    pub failed: Option<Arc<Failure>>,
    /// They lack the writes that failed with these.
    pub skipped: Vec<Arc<Failure>>,
}

impl Step {
    /// A step that overwrites the `places` after its `inputs`. It gets its number when it is recorded.
    pub fn new(places: Few<Place, 3>, inputs: usize) -> Self {
        Self { number: 0, places, inputs, in_place: false, wipes: false, reader: None }
    }

    pub fn outputs(&self) -> &[Place] {
        &self.places[self.inputs..]
    }

    /// Whether what this step leaves depends on what `other` writes.
    pub fn depends_on(&self, other: &Step) -> bool {
        let read = if self.in_place { &self.places[..] } else { &self.places[..self.inputs] };
        read.iter().any(|place| other.outputs().iter().any(|output| output.meets(place)))
    }

    /// Whether this step writes what `other` reads or writes.
    pub fn overwrites(&self, other: &Step) -> bool {
        self.outputs().iter().any(|output| other.places.iter().any(|place| place.meets(output)))
    }

    /// Whether a failure has reached anything that it reads or writes.
    pub fn meets_failure(&self) -> bool {
        self.places.iter().any(|Place { damage, layout }| damage.lock().failed.within(layout).next().is_some())
    }

    /// Brings the damage of the outputs up to date.
    pub fn apply(&self, verdict: Verdict, inbox: &mut Inbox) {
        let mut origin = self.origin();
        match verdict {
            Verdict::Done => {}
            Verdict::Faulted(failure) => origin.failed = origin.failed.or(Some(failure)),
            Verdict::Refused(error) => {
                // One bad index is one error, although it also fails the calls that were made on its results.
                let cause = origin.failed.take().filter(|earlier| !earlier.was_told_before(self.number));
                let failure = cause.unwrap_or_else(|| inbox.add(error));
                if !self.wipes {
                    return self.outputs().iter().for_each(|it| it.damage.lock().skip(&it.layout, &failure));
                }
                origin.failed = Some(failure);
            }
        }
        for Place { damage, layout } in self.outputs() {
            let mut damage = damage.lock();
            if !self.in_place {
                damage.overwrite(layout);
            }
            match (&origin.failed, origin.skipped.first()) {
                (Some(failure), _) => damage.fail(layout, failure),
                (None, Some(failure)) => damage.skip(layout, failure),
                (None, None) => {}
            }
        }
        if let Some(reader) = &self.reader {
            _ = reader.set(origin);
        }
    }

    fn origin(&self) -> Origin {
        let mut origin = Origin::default();
        // Outputs are told of the oldest skipped write alone, so that the cost of a call does not grow with them.
        let wanted = if self.reader.is_some() { usize::MAX } else { 1 };
        for Place { damage, layout } in &self.places[..self.inputs] {
            let damage = damage.lock();
            origin.failed = origin.failed.or_else(|| damage.failed.within(layout).next().cloned());
            origin.skipped.extend(damage.skipped.within(layout).filter(|it| it.is_news()).take(wanted).cloned());
        }
        origin
    }
}
