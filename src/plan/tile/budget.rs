//! What planning one call may cost. That is bounded by the memory of its operands, whatever the call asks for.

use std::cell::Cell;

use crate::op::Task;
use crate::plan::ir::Job;
use crate::plan::request::{Placed, Request};
use crate::{Error, Result};

/// The dispatches that any plan may have, and the further ones for each chunk of its operands.
const DISPATCHES: [u64; 2] = [1 << 15, 1 << 10];

/// A write by index may take a further dispatch for this many bytes of its operands. One that carries states passes over
/// its list once for each part of its destination.
const BYTES_PER_WRITE_DISPATCH: u64 = 32 << 10;

/// As [`DISPATCHES`], for searches for a stencil, each of which takes as long as planning a hundred dispatches.
const STENCIL_SEARCHES: [u64; 2] = [1 << 8, 1 << 7];

/// A piece of a job with this many dispatches tells what the like pieces will take, within a factor of [`DOUBT`].
const SAMPLE: u64 = 256;
const DOUBT: u64 = 4;

pub struct Budget {
    limit: u64,
    dispatches: u64,
    /// How many pieces like the one that is being planned make up the job.
    like_pieces: u64,
    /// Whether it is clear that the plan will pass the limit.
    hopeless: Cell<bool>,
    searches_left: Cell<u64>,
}

/// The state of a budget when a piece of the job was begun.
pub struct Begun {
    dispatches: u64,
    like_pieces: u64,
}

impl Budget {
    pub fn of(request: &Request) -> Self {
        let operands = || request.inputs.iter().chain(&request.outputs);
        let chunks: usize = operands().map(|placed| placed.chunks.len()).sum();
        let [mut limit, searches] =
            [DISPATCHES, STENCIL_SEARCHES].map(|[base, per_chunk]| base + per_chunk * chunks as u64);
        if let Task::Scatter(..) | Task::ScatterBackward { .. } | Task::Segments { .. } = request.task {
            let stored =
                |placed: &Placed| placed.chunks.iter().map(|chunk| chunk.len).sum::<u64>() * placed.view.dtype.size();
            limit += operands().map(stored).sum::<u64>() / BYTES_PER_WRITE_DISPATCH;
        }
        Self { limit, dispatches: 0, like_pieces: 1, hopeless: false.into(), searches_left: searches.into() }
    }

    pub fn count_dispatch(&mut self) {
        self.dispatches += 1;
    }

    /// Begins `piece`, which is one of the `pieces` of the current tile. Those that are about as large, or larger, are
    /// taken to need as many dispatches.
    pub fn begin(&mut self, piece: &Job, pieces: &[Job]) -> Begun {
        let count = pieces.iter().filter(|other| other.visits() >= piece.visits() - piece.visits() / 8).count() as u64;
        let begun = Begun { dispatches: self.dispatches, like_pieces: self.like_pieces };
        self.like_pieces = self.like_pieces.saturating_mul(count);
        begun
    }

    pub fn end(&mut self, begun: Begun) {
        let taken = self.dispatches - begun.dispatches;
        if taken >= SAMPLE {
            self.foresee(taken.saturating_mul(self.like_pieces) / DOUBT);
        }
        self.like_pieces = begun.like_pieces;
    }

    /// Notes that the plan will need at least so many dispatches.
    pub fn foresee(&self, dispatches: u64) {
        self.hopeless.set(self.hopeless.get() || dispatches > self.limit);
    }

    /// Whether the plan will be refused, so that nothing more need be planned.
    pub fn is_spent(&self) -> bool {
        self.hopeless.get() || self.dispatches > self.limit
    }

    pub fn check(&self) -> Result<()> {
        if self.is_spent() {
            let what = "the number of GPU dispatches that these windows or indices need".into();
            return Err(Error::TooLarge { what, limit: self.limit });
        }
        Ok(())
    }

    /// What `search` finds, unless the plan has had its searches. Further tiles then take the general traversal.
    pub fn stencil<T>(&self, search: impl FnOnce() -> Option<T>) -> Option<T> {
        self.searches_left.set(self.searches_left.get().checked_sub(1)?);
        search()
    }
}
