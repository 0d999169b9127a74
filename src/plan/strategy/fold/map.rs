//! The general kernel for maps, which include copies. It takes any, and wins unless a transposition applies.
//!
//! One axis counts as taps, so that an invocation makes several elements and loads only once what they share:
//!
//! | The taps run along | When | Shared |
//! | --- | --- | --- |
//! | an axis on which some operand is contiguous | that is not the row of the first input | each operand's vectors |
//! | the axis after the row | an input repeats along it, and rows are aligned | a value for each column |
//! | the row | otherwise | a value for each row |

use super::axes::{Axes, TapAxis};
use super::cost;
use super::dispatch::Folding;
use super::microtile::{Microtile, evened};
use super::peel::peel;
use super::stores::row_alignment;
use super::team::Teams;
use crate::kernel::{Applying, Kind, Loading, Role, Traversal, VEC4, WORD};
use crate::plan::device::Target;
use crate::plan::ir::{Axis, Cut, Job, Operand};
use crate::plan::tile::{Offer, Tile};

/// A copy has no arithmetic to hide, so it takes this many times fewer bytes at once. With all of them, the fresh copies
/// and casts take 1.04 times as long on an H100.
const COPY_SHARE: u64 = 4;

pub fn offer(tile: &Tile) -> Option<Offer> {
    let (map, target) = (tile.job, tile.target);
    if map.operator.kind != Kind::Map {
        return None;
    }
    if map.results() > target.tuning.dispatch_visits {
        return Some(Offer::cut(cost::of_any(map), Cut::smaller(map)));
    }
    let mut job = Job { operands: map.operands.iter().map(Operand::as_applied).collect(), ..map.clone() };
    let mut axes = Axes::of(map);
    let microtile = if tile.is_small() {
        axes.pad_to(3, 1);
        Microtile { generic: true, ..Microtile::new(Loading::Rows, 1, 1) }
    } else {
        let width = width(&job, &axes, target);
        if let Some(cut) = peel(tile, &axes, width) {
            return Some(Offer::cut(cost::of_any(map), cut));
        }
        choose(&mut job, &mut axes, width, target)
    };
    let teams = Teams::mapping(&axes, &microtile, most_taps(&job, target), target);
    let applied_together = teams.unroll;
    let folding = Folding { axes, microtile, teams };
    let mut bounds = tile.bounds.to_vec();
    bounds.iter_mut().for_each(|bound| bound.through = bound.through.map(Role::applied));
    Some(tile.offer(folding.dispatch(&Tile { job: &job, bounds: &bounds, ..*tile }, |fold| {
        Traversal::Map(Applying { fold: fold.without_loop(), applied_together, feeds: Vec::new() })
    })))
}

/// The elements of a row that are accessed at once.
fn width(job: &Job, axes: &Axes, target: &Target) -> u64 {
    let sizes = || job.outputs().map(Operand::size);
    let (narrowest, widest) = (sizes().fold(WORD, u64::min), sizes().fold(job.x().size(), u64::max));
    let by_compiler = 1 << target.most_taps_through(&job.operator.formulas).ilog2();
    (VEC4 / widest).max(WORD / narrowest).min(by_compiler).min(axes.results[0].len.next_power_of_two())
}

/// The elements that one invocation should make, if enough others are left to keep the device busy.
fn most_taps(job: &Job, target: &Target) -> u64 {
    let bytes = target.tuning.map_bytes / if job.operator.only_copies() { COPY_SHARE } else { 1 };
    let by_bytes = bytes / job.tap_bytes().max(job.y().size());
    // With a power of two, another size seldom needs another kernel.
    let to_stay_busy = 1 << (job.visits() / target.tuning.busy_invocations).max(1).ilog2();
    by_bytes.min(to_stay_busy).min(target.most_taps_through(&job.operator.formulas))
}

fn choose(job: &mut Job, axes: &mut Axes, width: u64, target: &Target) -> Microtile {
    let (row, by_compiler) = (axes.results[0], target.most_taps_through(&job.operator.formulas));
    let runs_along = |place: &usize| {
        let is_contiguous = |it: &Operand| axes.results[*place].stride(it) == 1 && row.stride(it).abs() > 1;
        job.operands.iter().any(is_contiguous)
    };
    if let Some(place) = (1..axes.results.len()).find(runs_along) {
        let run = width.min(by_compiler / width).min(axes.results[place].len);
        take_as_taps(job, axes, place);
        return Microtile::new(Loading::Columns, width, run);
    }

    let shares_columns = axes.results.get(1).is_some_and(|next| {
        job.operands.iter().any(|input| !input.writes && row.stride(input) != 0 && next.stride(input) == 0)
    });
    let is_aligned = |z: &Operand| row_alignment(job, z, row.axis) >= (width * z.size()).min(VEC4);
    if shares_columns && row.len.is_multiple_of(width) && row.len > width && job.outputs().all(is_aligned) {
        take_as_taps(job, axes, 1);
        return Microtile::new(
            Loading::Columns,
            width,
            evened(axes.taps[0].len, (most_taps(job, target) / width).max(1)),
        );
    }
    take_as_taps(job, axes, 0);
    Microtile::new(Loading::Rows, 1, width.min(row.len)).storing_rows(job, axes, target)
}

fn take_as_taps(job: &mut Job, axes: &mut Axes, place: usize) {
    let result = axes.results.remove(place);
    axes.taps = vec![TapAxis { axis: result.axis, len: result.len, window: None }];
    axes.pad_to(1, 1);
    if let Some(axis) = result.axis.map(|axis| &mut job.axes[axis]) {
        *axis = Axis { position_stride: axis.position_stride, ..Axis::reduced(axis.results.clone()) };
    }
}
