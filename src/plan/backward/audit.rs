//! Dispatches of `audit.wgsl`.

use super::{describe_windows, line_order};
use crate::kernel::{Audit, Param, QUAD, SavedIndices, Traversal};
use crate::plan::bind::Bound;
use crate::plan::job::{Job, len};
use crate::plan::launch::{Launch, Runs, Walk};
use crate::plan::{Dispatch, Target};

const WORKGROUP: u64 = 256;

/// Enough to read memory at its full speed; and few enough to cost next to nothing when there is nothing to find.
const BUSY_WORKGROUPS: u64 = 1 << 14;
const IDLE_WORKGROUPS: u64 = 1024;

/// The most indices that an invocation reads at once, whose checks are unrolled.
const MOST_LANES: u64 = 16;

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
        let (index, order) = (job.x(), line_order(job, job.x()));
        let (row, stride) = (len(&job.axes[order[0]].results), index.strides[order[0]]);
        // A search that seldom runs is not worth a kernel for each alignment.
        let busy = !self.after_failure && job.results() >= target.tuning.specialize_from;
        let lanes = if busy { (2 * QUAD / index.size()).min(MOST_LANES).min(row.next_power_of_two()) } else { 1 };
        let others = order[1..].iter().filter(|&&axis| len(&job.axes[axis].results) > 1);
        let steps = others.map(|&axis| index.strides[axis]).chain([stride * lanes as i64]).collect();
        launch.access(index, &bounds[0], Runs { lanes, stride, ragged: true, steps });
        for (samples, bound) in job.operands.iter().zip(bounds).skip(1) {
            launch.access(samples, bound, Runs { lanes: 1, stride: 0, ragged: false, steps: Vec::new() });
        }
        let (runs, params) = (job.results() / row * row.div_ceil(lanes), &mut launch.params);
        let windows = describe_windows(job, Some(self.indices), &order, params);
        for (line, axis) in order.iter().map(|&axis| &job.axes[axis]).enumerate() {
            let runs = len(&axis.results).div_ceil(if line == 0 { lanes } else { 1 });
            params.set(format!("line{line}_runs"), Param::divisor(runs));
            params.set(format!("line{line}_position"), Param::Pair(axis.position_stride));
        }
        let starts = job.axes.iter().map(|axis| axis.results.start * axis.position_stride);
        params.set("position_origin", Param::Pair(job.position + starts.sum::<u64>()));
        let workgroups = runs.div_ceil(WORKGROUP).min(if busy { BUSY_WORKGROUPS } else { IDLE_WORKGROUPS });
        params.set("line0_len", Param::word(row));
        params.set("runs", Param::word(runs));
        params.set("invocations", Param::word(workgroups * WORKGROUP));
        params.set("round", Param::Word(self.round));
        params.set("after_failure", Param::Word(self.after_failure.into()));
        launch.finish(Traversal::Audit(Audit { windows, workgroup: WORKGROUP }), workgroups, job.results())
    }
}
