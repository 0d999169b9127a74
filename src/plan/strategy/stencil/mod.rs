//! Folds short windows with every tap unrolled, so that neighbouring windows share their loads and their work.
//!
//! An invocation holds a microtile: a few adjacent results along each axis. It loads each of their taps once, and folds
//! one axis after another. For 3 x 3 windows and a microtile of 4 x 2, that is 24 taps in the place of 72:
//!
//! ```text
//! x x x x x x              p p p p
//! x x x x x x    axis 0    p p p p    axis 1    y y y y
//! x x x x x x    ----->    p p p p    ----->    y y y y
//! x x x x x x              p p p p
//! ```
//!
//! The planner prices every microtile that fits an invocation's registers, and offers the cheapest. It wins for small
//! windows that overlap: on an H100, a 5 x 5 max pool at stride 1 takes 8.6 times as long without it.
//!
//! Adaptive windows are unevenly spaced, so a microtile has one along their axis. They gain only from the unrolling.

mod axis;
mod cost;
mod dispatch;
mod microtile;
mod partial;

use self::axis::AxisFold;
use self::microtile::Microtile;
use self::partial::Partials;
use super::combinations::combinations_within;
use crate::kernel::{Holds, Rule};
use crate::op::IndexForm;
use crate::plan::ir::{Axis, len};
use crate::plan::tile::{Offer, Tile};

// These bound the search. They were tuned on an H100 or H200, against pools over one to three axes.

/// A microtile has several results only along so many of the innermost axes: the channels and those of a volume.
const WIDE_AXES: usize = 4;

/// The most results of a microtile along one axis.
const WIDEST: u64 = 24;

/// The most taps of a window along one axis. They are added up in sequence, so rounding errors grow with this.
const LONGEST_WINDOW: u64 = 64;

/// The bytes of partial results in a small microtile and in a large one. They live in registers.
const SMALL_BYTES: u64 = 64;
const LARGE_BYTES: u64 = 160;

/// Small microtiles let more invocations run, so they are kept while they take at most this many times as long as
/// their traffic alone. Without that preference, a moving average takes 1.6 times as long on an H100.
const SMALL_SLOWDOWN: f64 = 1.28;

pub fn offer(tile: &Tile) -> Option<Offer> {
    let job = tile.job;
    let unrolls = |axis: &Axis| axis.clipped().is_none_or(|it| matches!(it.rule, Rule::Sliding | Rule::Adaptive));
    let suits = job.is_fold()
        && !tile.is_small()
        && job.axes.iter().any(Axis::has_windows)
        && job.axes.iter().all(|axis| unrolls(axis) && (1..=LONGEST_WINDOW).contains(&axis.taps_per_result()))
        && (job.position_form == IndexForm::Plane || matches!(job.x().holds, Holds::Elements(_)))
        && job.operands[1..].iter().all(|operand| operand.writes)
        && job.results() <= tile.target.tuning.dispatch_visits;
    suits.then(|| tile.budget.stencil(|| cheapest(tile)))?
}

/// Offers the cheapest microtile, if an invocation can hold any.
fn cheapest(tile: &Tile) -> Option<Offer> {
    let (job, tuning) = (tile.job, &tile.target.tuning);
    let axes = job.axes_by_stride();
    // Even a microtile of one result loads a run for each tap of the outer axes.
    let fewest_loads = axes[1..].iter().map(|&axis| AxisFold::new(job, axis, 1).taps).fold(1, u64::saturating_mul);
    if fewest_loads > tuning.stencil_loads {
        return None;
    }
    let choices = Vec::from_iter(axes.iter().enumerate().map(|(depth, &axis)| {
        let evenly_spaced = job.axes[axis].clipped().is_none_or(|windows| windows.rule == Rule::Sliding);
        let widest = if depth < WIDE_AXES && evenly_spaced { WIDEST.min(len(&job.axes[axis].results)) } else { 1 };
        Vec::from_iter((1..=widest).map(|width| AxisFold::new(job, axis, width)))
    }));
    let partials = Partials::of(job);
    let cheapest_within = |bytes: u64| {
        combinations_within((bytes / partials.bytes).max(1), &choices, |axis| axis.width)
            .into_iter()
            .map(|axes| Microtile { tile, partials, axes, strip_axis: None })
            .flat_map(|direct| direct.staged().into_iter().chain([direct]))
            .filter_map(|microtile| Some((microtile.work()?, microtile)))
            .min_by_key(|(work, _)| tile.price(work) as u64)
    };
    let quick = (SMALL_SLOWDOWN * job.bytes() as f64) as u64;
    let small = cheapest_within(SMALL_BYTES).filter(|(work, _)| tuning.profile.as_bytes(work) <= quick);
    let (work, microtile) = small.or_else(|| cheapest_within(LARGE_BYTES))?;
    Some(tile.offer(microtile.dispatch(work)))
}
