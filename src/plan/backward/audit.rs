//! Dispatches of `audit.wgsl`.

use super::{describe_windows, line_order};
use crate::kernel::{Audit, Param, SavedIndices, Traversal};
use crate::plan::bind::Bound;
use crate::plan::job::{Job, len};
use crate::plan::launch::{Launch, Runs, Walk};
use crate::plan::{Dispatch, Target};

const WORKGROUP: u64 = 256;

/// Enough to read memory at most of its speed, and few enough to cost next to nothing when there is nothing to find.
const MOST_WORKGROUPS: u64 = 1024;

/// One round of the search for a bad index.
#[derive(Clone, Copy, Debug)]
pub(in crate::plan) struct Auditing {
    pub indices: SavedIndices,
    pub round: u32,
    /// It runs only if there is known to be one.
    pub after_failure: bool,
}

impl Walk for Auditing {
    fn dispatch(&self, job: &Job, bounds: &[Bound], target: &Target) -> Dispatch {
        let mut launch = Launch::new(job, target);
        for (operand, bound) in job.operands.iter().zip(bounds) {
            launch.access(operand, bound, Runs { lanes: 1, stride: 0, ragged: false, steps: Vec::new() });
        }
        let (order, params) = (line_order(job, job.x()), &mut launch.params);
        let windows = describe_windows(job, Some(self.indices), &order, params);
        for (line, axis) in order.iter().map(|&axis| &job.axes[axis]).enumerate() {
            params.set(format!("line{line}_windows"), Param::divisor(len(&axis.results)));
            params.set(format!("line{line}_position"), Param::Pair(axis.position_stride));
        }
        let starts = job.axes.iter().map(|axis| axis.results.start * axis.position_stride);
        params.set("position_origin", Param::Pair(job.position + starts.sum::<u64>()));
        let workgroups = job.results().div_ceil(WORKGROUP).min(MOST_WORKGROUPS);
        params.set("windows", Param::word(job.results()));
        params.set("invocations", Param::word(workgroups * WORKGROUP));
        params.set("round", Param::Word(self.round));
        params.set("after_failure", Param::Word(self.after_failure.into()));
        launch.finish(Traversal::Audit(Audit { windows, workgroup: WORKGROUP }), workgroups, job.results())
    }
}
