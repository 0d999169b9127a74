//! The general kernel for copies, reductions and pools. It takes any fold, and wins unless windows overlap or the input
//! and the output run differently through memory.
//!
//! A *vector* is a few adjacent results, its *items*. An invocation loads a *microtile* at once: a *run* of adjacent
//! taps for each item. A *team* of invocations shares out the microtiles of one vector, and merges its states in
//! workgroup memory. If that leaves the device idle, the taps are cut into *splits*, whose states a second job merges.
//!
//! ```text
//!             taps ->
//!            |<----------- split 0 ----------->|<-- split 1 ...
//! item 0     [x x x] [x x x] [x x x] [x x x]    [x x x]           2 items, a run of 3, a team of 2
//! item 1     [x x x] [x x x] [x x x] [x x x]    [x x x]
//! teammate      0       1       0       1          0
//! ```
//!
//! `axes.rs` orders the axes, `microtile.rs` and `team.rs` make the choices, and `dispatch.rs` hands them to
//! `fold.wgsl`. `map.rs` and `lines.rs` make further strategies from the same parts, which write an element for each tap.

mod across;
mod axes;
mod cost;
mod dispatch;
mod lines;
mod map;
mod microtile;
mod stores;
mod team;

use self::axes::Axes;
use self::dispatch::Folding;
pub use self::dispatch::{WindowParams, window_params};
pub use self::lines::in_cache;
pub use self::map::offer as map;
use crate::kernel::{Kind, Traversal, VEC4, alignment};
use crate::plan::device::Work;
use crate::plan::ir::{Cut, Job, Side};
use crate::plan::tile::{Offer, Tile};

/// An output is peeled only if the tile's traffic is at most this many times its size. Tuned on casts on an H100, where
/// peeling is up to 1.9 times as fast.
const TRAFFIC_PER_PEELED_BYTE: u64 = 6;

pub fn offer(tile: &Tile) -> Option<Offer> {
    let job = tile.job;
    if !job.is_fold() || job.operator.kind == Kind::Map {
        return None;
    }
    if job.visits().max(job.results()) > tile.target.tuning.dispatch_visits {
        return Some(Offer::cut(cost::of_any(job), Cut::smaller(job)));
    }
    let folding = Folding::choose(job, tile.target);
    let work = folding.work(job);
    if let Some(cut) = peel(tile, &folding.axes, folding.microtile.items) {
        return Some(Offer::cut(work, cut));
    }
    Some(tile.offer_in_splits(folding.teams.splits, work, |tile| folding.dispatch(tile, Traversal::Fold)))
}

pub fn on_chip(tile: &Tile) -> Option<Offer> {
    if tile.job.companion.is_some() { across::offer(tile) } else { lines::on_chip(tile) }
}

impl Folding {
    fn work(&self, job: &Job) -> Work {
        cost::of_microtiles(
            job,
            self.microtile.items * self.microtile.run,
            job.outputs().map(|y| (y, self.runs(job, y))),
        )
    }
}

/// A cut that takes the unaligned start, or else the ragged end, off the output's rows, so that the rest of each
/// row is stored in whole vectors.
fn peel(&Tile { job, bounds, target, .. }: &Tile, axes: &Axes, items: u64) -> Option<Cut> {
    let y = job.y();
    let (row, outer) = axes.results.split_first()?;
    let unit = (items * y.size()).min(VEC4);

    let stores_matter = y.bytes(&job.axes) >= target.tuning.peeled_bytes.max(job.bytes() / TRAFFIC_PER_PEELED_BYTE);
    let has_whole_vectors = items.is_power_of_two() && row.len > 2 * items && row.stride(y) == 1 && row.group == 1;
    let rows_start_alike = outer.iter().all(|axis| axis.len <= 1 || alignment(y.size(), [axis.stride(y)]) >= unit);
    let axis = row.axis.filter(|_| stores_matter && has_whole_vectors && rows_start_alike)?;

    let start = y.origin(&job.axes) - bounds[job.place_of(y.role)].base;
    let unaligned = (-start).rem_euclid((unit / y.size()).max(1) as i64) as u64;
    let at = if unaligned > 0 { unaligned } else { row.len / items * items };
    (at < row.len).then(|| Cut { axis, side: Side::Results, at: job.axes[axis].results.start + at })
}
