//! What comes out of the planner.

use std::ops::Range;
use std::sync::Arc;

use super::device::{Strategy, Work};
use super::status::Check;
use crate::kernel::Kernel;

/// Dispatches to run in order. Scratch holds anything at the start.
#[derive(Clone, Debug, Default)]
pub(crate) struct Plan {
    pub dispatches: Vec<Dispatch>,
    /// The size in bytes of each scratch buffer.
    pub scratch: Vec<u64>,
    /// Present when the dispatches check their data and report through [`Slot::Status`].
    pub check: Option<Arc<dyn Check>>,
    /// The tiles for which more than one strategy made an offer.
    pub(super) choices: Vec<Choice>,
    /// The time that the device's profile predicts.
    pub(super) picoseconds: f64,
}

#[derive(Clone, Debug)]
pub(super) struct Choice {
    /// The number of the first dispatch that came of it.
    pub dispatch: usize,
    /// Each strategy with its predicted picoseconds, the winner first.
    pub offers: Vec<(Strategy, f64)>,
}

/// One run of a kernel's `main`. In group 0, binding 0 is the uniform `params` and `bindings` follow from 1.
#[derive(Clone, Debug)]
pub(crate) struct Dispatch {
    pub kernel: Arc<Kernel>,
    pub params: Vec<u32>,
    pub bindings: Vec<Binding>,
    pub workgroups: [u32; 3],
    /// Its predicted time, as the bytes that memory could move meanwhile. This keeps watchdogs from waking.
    pub traffic: u64,
    pub(super) work: Work,
    #[cfg(test)]
    pub(super) tile: Box<super::ir::Job>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Binding {
    pub slot: Slot,
    pub bytes: Range<u64>,
    pub writable: bool,
}

/// A buffer that is named by a plan and supplied when it runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Slot {
    /// See [`Chunk::buffer`].
    Buffer(u32),
    Scratch(u32),
    /// [`STATUS_WORDS`](super::status::STATUS_WORDS) words that are zero at the start and read back after the last dispatch.
    Status,
}
