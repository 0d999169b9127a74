//! Dispatches of `audit.wgsl`.

use super::describe::{describe_windows, line_order};
use crate::kernel::{Audit, Param, Traversal, VEC4};
use crate::plan::device::Work;
use crate::plan::ir::{Pattern, WindowCheck, len};
use crate::plan::output::Dispatch;
use crate::plan::tile::{Launch, Offer, Runs, Tile};

const WORKGROUP: u64 = 256;

/// Enough to read memory at its full speed; and few enough to cost next to nothing when there is nothing to find.
const BUSY_WORKGROUPS: u64 = 1 << 14;
const IDLE_WORKGROUPS: u64 = 1024;

/// The most indices that an invocation reads at once, whose checks are unrolled.
const MOST_ITEMS: u64 = 16;

pub fn offer(tile: &Tile) -> Option<Offer> {
    let Pattern::WindowCheck(check) = tile.job.pattern else { return None };
    Some(tile.offer(dispatch(tile, check)))
}

fn dispatch(&Tile { job, bounds, target, .. }: &Tile, check: WindowCheck) -> Dispatch {
    let mut launch = Launch::new(job, target);
    let (index, order) = (job.x(), line_order(job, job.x()));
    let (row, stride) = (len(&job.axes[order[0]].results), index.strides[order[0]]);
    // A search that seldom runs is not worth a kernel for each alignment.
    let busy = !check.after_failure && job.results() >= target.tuning.specialize_from;
    let items = if busy { (2 * VEC4 / index.size()).min(MOST_ITEMS).min(row.next_power_of_two()) } else { 1 };
    let others = order[1..].iter().filter(|&&axis| len(&job.axes[axis].results) > 1);
    let steps = others.map(|&axis| index.strides[axis]).chain([stride * items as i64]).collect();
    launch.access(index, &bounds[0], Runs { items, stride, ragged: true, steps });
    for (samples, bound) in job.operands.iter().zip(bounds).skip(1) {
        launch.access(samples, bound, Runs { items: 1, stride: 0, ragged: false, steps: Vec::new() });
    }
    let (runs, params) = (job.results() / row * row.div_ceil(items), &mut launch.params);
    let windows = describe_windows(job, Some(check.indices), &order, params);
    for (line, axis) in order.iter().map(|&axis| &job.axes[axis]).enumerate() {
        let runs = len(&axis.results).div_ceil(if line == 0 { items } else { 1 });
        params.set(format!("line{line}_runs"), Param::divisor(runs));
        params.set(format!("line{line}_position"), Param::Pair(axis.position_stride));
    }
    let starts = job.axes.iter().map(|axis| axis.results.start * axis.position_stride);
    params.set("position_origin", Param::Pair(job.position + starts.sum::<u64>()));
    let workgroups = runs.div_ceil(WORKGROUP).min(if busy { BUSY_WORKGROUPS } else { IDLE_WORKGROUPS });
    params.set("line0_len", Param::word(row));
    params.set("runs", Param::word(runs));
    params.set("invocations", Param::word(workgroups * WORKGROUP));
    params.set("round", Param::Word(check.round));
    params.set("after_failure", Param::Word(check.after_failure.into()));
    launch.finish(
        Traversal::Audit(Audit { windows, workgroup: WORKGROUP }),
        Param::Absent,
        workgroups,
        Work::streaming(if check.after_failure { 0 } else { job.bytes() }),
    )
}
