//! Searches the saved indices of a max pool for the first that names no input of its window.

use super::axes::{Pool, PoolAxis, has_samples, results_along};
use crate::kernel::{Bits, FastDivisor, Traversal, VEC4, WindowCheck, uniform, word};
use crate::op::Divisor;
use crate::plan::device::Work;
use crate::plan::ir::Pattern;
use crate::plan::tile::{Launch, Offer, Runs, Tile};

const WORKGROUP: u64 = 256;

/// The first is enough to read memory at its full speed. The second costs little when there is nothing to find.
const BUSY_WORKGROUPS: u64 = 1 << 14;
const IDLE_WORKGROUPS: u64 = 1024;

/// The most indices that an invocation reads at once, whose checks are unrolled.
const MOST_ITEMS: u64 = 16;

uniform! {
    struct CheckParams {
        pub axes: Vec<PoolAxis>,
        pub index_values: Bits,
        pub runs: u32,
        pub runs_along: Vec<FastDivisor>,
        pub invocations: u32,
        /// A bad index is reported by its position among all indices of the operation.
        pub first_position: u64,
        pub positions: Vec<PositionAxis>,
        pub round: u32,
        pub after_failure: bool,
    }
}

uniform! {
    struct PositionAxis {
        pub stride: u64,
    }
}

pub fn offer(tile: &Tile) -> Option<Offer> {
    let job = tile.job;
    let Pattern::WindowCheck(check) = job.pattern else { return None };
    let pool = Pool::new(job, Some(check.indices));
    let (index, order) = (job.x(), &pool.order);
    let (row, stride) = (results_along(job, order[0]), index.strides[order[0]]);
    // A search that seldom runs is not worth a kernel for each alignment.
    let busy = !check.after_failure && job.results() >= tile.target.tuning.specialize_from;
    let items = if busy { (2 * VEC4 / index.size()).min(MOST_ITEMS).min(row.next_power_of_two()) } else { 1 };

    let mut launch = Launch::new(job, tile.target);
    let outer_axes = order[1..].iter().filter(|&&axis| results_along(job, axis) > 1);
    let steps = outer_axes.map(|&axis| index.strides[axis]).chain([stride * items as i64]).collect();
    launch.access(index, &tile.bounds[0], Runs { items, stride, ragged: true, steps });
    for (samples, bound) in job.operands.iter().zip(tile.bounds).skip(1) {
        launch.access(samples, bound, Runs::single());
    }

    let mut runs_along = Vec::from_iter(order.iter().map(|&axis| results_along(job, axis)));
    runs_along[0] = row.div_ceil(items);
    let runs: u64 = runs_along.iter().product();
    let workgroups = runs.div_ceil(WORKGROUP).min(if busy { BUSY_WORKGROUPS } else { IDLE_WORKGROUPS });
    let tile_start: u64 = job.axes.iter().map(|axis| axis.results.start * axis.position_stride).sum();
    let params = CheckParams {
        axes: pool.params(Divisor::TapsInInput),
        index_values: pool.index_values(0),
        runs: word(runs),
        runs_along: runs_along.into_iter().map(FastDivisor).collect(),
        invocations: word(workgroups * WORKGROUP),
        first_position: job.position + tile_start,
        positions: order.iter().map(|&axis| PositionAxis { stride: job.axes[axis].position_stride }).collect(),
        round: check.round,
        after_failure: check.after_failure,
    };
    let spans_differ = job.axes[order[0]].has_windows() || has_samples(job);
    let key = WindowCheck { pool: pool.key(), workgroup: WORKGROUP, items, spans_differ };
    let work = Work::streaming(if check.after_failure { 0 } else { job.bytes() });
    Some(tile.offer(launch.finish(Traversal::WindowCheck(key), params, workgroups, work)))
}
