//! Dispatches of `unrolled.wgsl`, `spread.wgsl` and `audit.wgsl`: the backward pass of a pool, and the check of its indices.

mod audit;
mod choice;
mod placement;
pub(super) mod scattered;
pub(super) mod separate;
mod spread;
mod unrolled;

use std::cmp::Reverse;

pub(super) use audit::Auditing;
pub(super) use placement::readers;

use self::placement::Placement;
use super::bind::{Bound, seamed};
use super::cut::Cut;
use super::job::{Axis, Job, Operand, Reach, Side, len};
use super::launch::Walk;
use super::{Check, STATUS_WORDS, Target, first_bad_index};
use crate::Error;
use crate::kernel::{Holds, Kind, Operator, Param, Params, Power, SavedIndices, Share, Term, Windows};
use crate::op::Divisor;

/// Invocations per workgroup. Their many registers leave room for more small workgroups than large ones.
const WORKGROUP: u64 = 128;

/// What a job does instead of folding its taps.
#[derive(Clone, Copy, Debug)]
pub(super) enum Backward {
    Max(SavedIndices),
    Average(Divisor),
    /// With the operator that finds the norms.
    Lp(Kind),
    Audit(Auditing),
}

/// The error that an audit has found.
#[derive(Debug)]
pub(super) struct Verdict;

impl Check for Verdict {
    fn error(&self, status: [u32; STATUS_WORDS]) -> Option<Error> {
        first_bad_index(status).map(|(value, position)| Error::IndexOutsideWindow { value, position })
    }
}

impl Backward {
    /// Fails with a cut if the tile is too large for one dispatch.
    pub fn walk(self, job: &Job, bounds: &[Bound], target: &Target) -> Result<Box<dyn Walk>, Cut> {
        let most = target.tuning.dispatch_visits;
        match (self, for_arithmetic(job, most)) {
            (_, Some(cut)) => Err(cut),
            (Self::Audit(auditing), _) => Ok(Box::new(auditing)),
            _ if job.visits() > most => Err(Cut::smaller(job)),
            _ => choice::cheapest(job, self, bounds, target),
        }
    }

    fn indices(self) -> Option<SavedIndices> {
        if let Self::Max(indices) = self { Some(indices) } else { None }
    }

    fn divisor(self) -> Divisor {
        if let Self::Average(divisor) = self { divisor } else { Divisor::TapsInInput }
    }

    fn share(self) -> Share {
        match self {
            Self::Average(Divisor::Fixed(_)) => Share::ByConstant,
            Self::Average(_) => Share::ByCount,
            Self::Lp(Kind::Sum { term: Term::Magnitude, .. }) => Share::Lp(Power::One),
            Self::Lp(Kind::Sum { .. }) => Share::Lp(Power::Whole(2)),
            Self::Lp(Kind::PowerSum { power }) => Share::Lp(Power::Whole(power)),
            Self::Lp(Kind::Peak) => Share::Lp(Power::Infinite),
            Self::Lp(_) => Share::Lp(Power::Other),
            _ => Share::Named,
        }
    }
}

/// The job's axes in the memory order of `operand`, the fastest first.
fn line_order(job: &Job, operand: &Operand) -> Vec<usize> {
    let mut order: Vec<usize> = (0..job.axes.len()).collect();
    order.sort_by_key(|&axis| (len(&job.axes[axis].results) == 1, operand.strides[axis].unsigned_abs()));
    order
}

/// The constants of `placement.wgsl`, and its parameters.
fn describe_windows(job: &Job, indices: Option<SavedIndices>, order: &[usize], params: &mut Params) -> Windows {
    let placements = Vec::from_iter(order.iter().map(|&axis| Placement::of(&job.axes[axis])));
    let mut plane = Vec::from_iter(placements.iter().enumerate().filter_map(|(line, it)| Some((line, it.as_ref()?))));
    plane.sort_by_key(|&(line, _)| Reverse(order[line]));
    let mut positions = 1u64;
    for &(line, placement) in &plane {
        let radix = placement.radix(indices.is_some_and(|indices| indices.in_window));
        placement.describe(line, radix, &job.operator, params);
        params.set(format!("line{line}_unit"), job.operator.count(positions));
        positions = positions.saturating_mul(radix);
    }
    params.set("positions", job.operator.count(positions));
    for (line, &axis) in order.iter().enumerate() {
        for operand in &job.operands {
            params.set(format!("{}_line{line}", operand.name), Param::wrapping(operand.strides[axis]));
        }
    }
    let plane = plane.into_iter().map(|(line, _)| line).collect();
    let lines = placements.iter().map(|placement| placement.as_ref().map(Placement::key)).collect();
    Windows { lines, plane, indices }
}

/// For an Lp pool whose norms are still to be found, the operator that finds them.
pub(super) fn missing_norms(job: &Job) -> Option<Operator> {
    let Some(Backward::Lp(kind)) = job.backward else { return None };
    let outputs = vec![job.operator.accumulator()?; if kind == Kind::Peak { 2 } else { 1 }];
    job.operands.iter().all(|it| it.name != "norm").then(|| Operator { kind, outputs, ..job.operator.clone() })
}

/// The forward pool of a tile's windows into scratch buffers, and the tile reading them from there.
pub(super) fn with_norms(mut job: Job, operator: Operator, slots: [u32; 2]) -> [Job; 2] {
    let forward = |axis: &Axis| match axis.reach {
        Reach::Readers(window) => Axis::of_windows(window, axis.taps.clone()),
        _ => axis.clone(),
    };
    let mut operands = vec![Operand { name: "x", side: Side::Taps, ..job.operands[1].clone() }];
    for ((dtype, slot), [written, read]) in operator.outputs.iter().zip(slots).zip([["y", "norm"], ["z", "ties"]]) {
        let strides = job.y().strides.iter().map(|stride| stride.abs().max(1)).collect();
        let holds = Holds::Elements(dtype.size());
        let norms = Operand { name: read, holds, strides, ..job.x().clone() }.in_scratch(&job.axes, slot);
        operands.push(Operand { name: written, side: Side::Results, writes: true, ..norms.clone() });
        job.operands.insert(job.operands.len() - 1, norms);
    }
    let axes = job.axes.iter().map(forward).collect();
    [Job { constants: job.constants.clone(), ..Job::new(operator, axes, operands) }.simplified(), job]
}

/// The windows of a tile, in all of its planes.
fn windows(job: &Job) -> u64 {
    job.x().steps(&job.axes).fold(1, |count, (len, _)| len.saturating_mul(count))
}

/// For a tile of a gradient, a low estimate of how often a window meets one of its inputs.
pub(super) fn fewest_terms(job: &Job) -> u64 {
    /// Both counts below take every window to be whole, though those at the ends of each axis are not.
    const EXCESS: u64 = 16;
    if matches!(job.backward, None | Some(Backward::Audit(_))) {
        return 0;
    }
    let taps = job.axes.iter().filter_map(|axis| Some(Placement::of(axis)?.taps_in(len(&axis.results))));
    job.visits().min(taps.fold(windows(job), u64::saturating_mul)) / EXCESS
}

/// A cut that leaves each half with fewer windows, of which there are several. Where it can, it passes through few of
/// them, and parts the chunks of the operand that has most, so that the tiles do not each reach into all of those.
fn fewer_windows(job: &Job) -> Cut {
    let (operand, _) = seamed(job).max_by_key(|(_, chunks)| chunks.len()).unwrap_or_default();
    let several = job.axes_by_span(job.x());
    let span = |axis: usize| Placement::of(&job.axes[axis]).map_or(0, |placement| placement.span());
    let short = |axis: &usize| several.contains(axis) && 2 * span(*axis) <= len(&job.axes[*axis].results);
    let axis = job.axes_by_span(&job.operands[operand]).into_iter().find(short).unwrap_or(several[0]);
    let long = job.x().side == Side::Taps && span(axis) >= len(&job.axes[axis].results);
    Cut::middle(job, axis, if long { Side::Taps } else { Side::Results })
}

/// A cut for a tile whose windows are too many to number, or to place in 64 bits.
pub(super) fn for_arithmetic(job: &Job, most_windows: u64) -> Option<Cut> {
    if windows(job) > most_windows {
        return Some(fewer_windows(job));
    }
    let axis = job.axes.iter().position(|axis| Placement::of(axis).is_some_and(|placement| !placement.fits()))?;
    Some(Cut::middle(job, axis, job.x().side))
}
