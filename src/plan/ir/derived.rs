//! The jobs that do a part of another's work: emitting and merging states, and copying through scratch.

use super::axis::Axis;
use super::job::{Job, Status};
use super::operand::{Operand, Storage};
use super::pattern::Pattern;
use crate::kernel::{Holds, bits_of_size};

impl Job {
    /// One state per result in a scratch buffer. Further arrays of them follow at multiples of [`Self::results`].
    pub fn states(&self, slot: u32) -> Operand {
        Operand { holds: Holds::States(self.operator.state_bytes()), ..self.y().in_scratch(&self.axes, slot) }
    }

    /// The job with its outputs replaced by `states`.
    pub fn emitting(&self, states: Operand) -> Self {
        let inputs = self.operands.iter().filter(|operand| !operand.writes).cloned();
        Self { operands: inputs.chain([states]).collect(), ..self.clone() }
    }

    /// The job that merges so many arrays of `states` into this job's outputs.
    pub fn merging(&self, states: &Operand, arrays: u64) -> Self {
        self.folding(states.as_input(), arrays, self.results() as i64)
    }

    /// The job that gives every result the operator's identity. It binds a scratch buffer, but never reads it.
    pub fn without_taps(&self, slot: u32) -> Self {
        let strides = vec![0; self.axes.len()];
        let mut x = Operand { storage: Storage::Scratch(slot), offset: 0, strides, ..self.x().clone() };
        if self.operator.formulas.before.is_some() {
            // The formula is left out, so there are no terms to stand in for.
            x = Operand { holds: Holds::States(self.operator.state_bytes()), ..x.as_input() };
        }
        self.folding(x, 0, 0)
    }

    /// Whether this is, or is like, a job that [`Self::without_taps`] gives.
    pub fn reads_nothing(&self) -> bool {
        let x = self.x();
        let is_placeholder = matches!(x.storage, Storage::Scratch(_)) && x.strides.iter().all(|&stride| stride == 0);
        is_placeholder && self.is_fold() && !self.axes.iter().any(Axis::has_windows) && self.taps_per_result() == 0
    }

    /// The same results, each folded from so many `taps` of `x`.
    fn folding(&self, x: Operand, taps: u64, stride: i64) -> Self {
        let mut job = Self {
            pattern: Pattern::Fold,
            axes: self.axes.iter().map(|axis| Axis::kept(axis.results.clone())).collect(),
            operands: [x].into_iter().chain(self.outputs().cloned()).collect(),
            first_stage: None,
            companion: None,
            position: 0,
            status: self.guard(),
            ..self.clone()
        };
        job.operator.formulas.before = None;
        job.push_axis(Axis::reduced(0..taps), stride);
        job.simplified()
    }

    /// The status of the jobs that finish this one's work.
    fn guard(&self) -> Option<Status> {
        self.status.filter(|&status| status == Status::Guards)
    }

    /// The job that copies this tile of an operand from one storage to another. Positions may get narrower.
    pub fn copying(&self, from: &Operand, to: &Operand) -> Self {
        let axes = self.axes.iter().zip(&to.strides).map(|(axis, &stride)| {
            let range = axis.range(from.side);
            Axis::kept(range.start..if stride == 0 { range.start + 1 } else { range.end })
        });
        let [from_type, to_type] = [from, to].map(|operand| bits_of_size(operand.size()));
        let copy = Self::cast(from_type, to_type, axes.collect(), vec![from.as_input(), to.as_output(0)]);
        Self { status: self.guard(), ..copy }.simplified()
    }
}
