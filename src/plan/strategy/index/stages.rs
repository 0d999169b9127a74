//! The stages that several ways to write by index have, and what they are estimated to take.

use crate::kernel::{Holds, Pass, Role, WORD};
use crate::plan::device::Work;
use crate::plan::ir::{Axis, IndexAxis, IndexJob, Job, Operand, Side};
use crate::plan::tile::{Stages, Tile};

/// Rows of this many elements are folded faster together than element by element: a sector of f32.
pub const LONG_ROW: u64 = 8;

/// Clearing and reading this many cells costs about as much as sorting one index, on an H100.
pub const CELLS_PER_INDEX: u64 = 32;

/// The job of a write by index for which no strategy has been chosen yet.
pub fn unplanned<'a>(tile: &Tile<'a>) -> Option<IndexJob<'a>> {
    tile.job.by_index().filter(|job| job.indexed.pass.is_none())
}

/// What a strategy takes that goes to the table, or to its stand-in, for each source or each long row of them.
pub fn visiting_sources(job: IndexJob) -> Work {
    let element = job.operator.input.size();
    if job.count(IndexAxis::Slice) >= LONG_ROW {
        return Work::streaming(job.results().saturating_mul(3 * element));
    }
    let table = (job.results() / job.count(IndexAxis::List)).saturating_mul(job.count(IndexAxis::Indexed));
    // Each element of the table is cleared in its stand-in, read from there, and written.
    Work { random_accesses: job.results() as f64, ..Work::streaming(table.saturating_mul(2 * WORD + element)) }
}

pub fn dispatches(count: u64) -> Work {
    Work { dispatches: count as f64, ..Work::default() }
}

impl Stages {
    /// Checks every index, unless that has been done, and returns the job that may then write at once.
    ///
    /// Passes that read indices check them too, which is enough unless the table is written before the last is read.
    pub(super) fn check(&mut self, job: IndexJob) -> Job {
        if !job.indexed.checked {
            self.job(job.only_indices(Pass::Check));
        }
        job.job.clone().changed(|indexed| indexed.checked = true)
    }

    /// For an unpool, stores zeros in this tile of the table.
    pub(super) fn clear_if_unpooling(&mut self, job: IndexJob) {
        if job.indexed.unpools {
            let tile = job.first_of(IndexAxis::List);
            let axes = tile.axes.iter().map(|axis| Axis::kept(axis.range(Side::Taps).clone()));
            self.job(Job::zeros(job.operand(Role::Table), axes.collect()));
        }
    }

    /// A scratch buffer of zeros for a tile of `operand`.
    pub(super) fn zeroed(&mut self, operand: &Operand, axes: &[Axis]) -> Operand {
        let packed = self.pack(operand, axes);
        let words = Operand { holds: Holds::Elements(WORD), offset: 0, strides: vec![1], ..packed.clone() };
        self.job(Job::zeros(&words, vec![Axis::kept(0..packed.bytes(axes) / WORD)]));
        packed
    }

    /// Updates this tile of the table, in order, from what has been `collected` in scratch.
    ///
    /// If that names the winning sources, they are fetched.
    pub(super) fn apply(&mut self, job: IndexJob, collected: &[Operand], fetches_sources: bool) {
        let mut applying = job.job.clone().without(Role::Index).in_pass(Pass::Apply);
        if !fetches_sources {
            applying = applying.without(Role::Source);
        }
        // The elements of the table are now the results, and the list has the taps.
        for (number, axis) in applying.axes.iter_mut().enumerate() {
            match job.kind_of(number) {
                IndexAxis::Indexed => *axis = Axis::kept(axis.taps.clone()),
                IndexAxis::List => *axis = Axis::reduced(axis.results.clone()),
                IndexAxis::Slice | IndexAxis::Batch => {}
            }
        }
        applying.operands.extend(collected.iter().map(|operand| Operand { writes: false, ..operand.clone() }));
        for operand in &mut applying.operands {
            operand.side = if operand.role == Role::Source { Side::Taps } else { Side::Results };
        }
        self.job(applying);
    }
}
