//! The general kernel for reductions and pools. It takes any fold, and wins unless windows overlap.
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
mod peel;
mod stores;
mod team;

use self::dispatch::Folding;
pub use self::dispatch::{WindowParams, window_params};
pub use self::lines::in_cache;
pub use self::map::offer as map;
use self::peel::peel;
use crate::kernel::{Kind, Traversal};
use crate::plan::ir::Cut;
use crate::plan::tile::{Offer, Tile};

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
