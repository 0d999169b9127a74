//! The jobs of a pool's backward pass, and of the check of its indices.

use super::common::{operands, operator, zeros};
use super::pool::{self, needs_long_products, sample_operands};
use super::{index, reduce};
use crate::kernel::{Divide, Kind, Operator, Power, Role, SavedIndices, Share, Term};
use crate::op::{AxisWindow, Combine, Divisor, IndexForm, Indexing, Pool, Pooling, Sliding, Update, WindowRule};
use crate::plan::device::Target;
use crate::plan::ir::{Axis, AxisKind, FirstStage, Gradient, Job, Operand, Pattern, Side, Status, WindowCheck};
use crate::plan::request::Request;
use crate::plan::status::ONE_ROUND_POSITIONS;

/// A sum by index slows down on large planes: they leave workgroup memory, and at last take several passes. So the
/// overlap from which it wins grows with each this many elements. On an H100 it loses to 11 x 11 on planes of 1024 x 1024.
const ELEMENTS_PER_STEP: u64 = 1 << 16;

pub fn jobs(pool: &Pool, request: &Request, target: &Target) -> Vec<Job> {
    if let Some(forward) = as_forward(pool) {
        return pool::jobs(&forward, request, target);
    }
    let mut job = summing_job(pool, request, target);
    let gradient = |share, counted| Pattern::PoolGrad(Gradient { share, indices: None, counted });
    match pool.pooling {
        Pooling::Max { .. } => max_jobs(job, pool, request, target),
        Pooling::Average { divisor } => {
            let constant = constant_divisor(divisor, &pool.axes);
            job.constants.divisor = constant.unwrap_or(1.0);
            let share = if constant.is_some() { Share::ByConstant } else { Share::ByCount };
            vec![finished(job, gradient(share, divisor), None)]
        }
        Pooling::Lp { p } => {
            job.operands.insert(1, Operand::new(Role::PoolInput, &request.inputs[1], Side::Results));
            job.constants.power = p.get();
            let kind = if p.get().is_finite() { reduce::norm(p.get(), job.operator.input) } else { Kind::Peak };
            let job = finished(job, gradient(Share::Lp(power_of(kind)), Divisor::TapsInInput), None);
            vec![Job { first_stage: Some(norms(kind, &job).into()), ..job }]
        }
    }
}

/// The job that sums, for each input of the pool, over the windows that read it.
fn summing_job(pool: &Pool, request: &Request, target: &Target) -> Job {
    let layout = &request.outputs[0].view.layout;
    let batch = layout.shape[..layout.rank() - pool.axes.len()].iter().map(|&len| Axis::kept(0..len));
    let axes = batch.chain(pool.axes.iter().map(|&window| Axis::readers(window))).collect();
    let sum = operator(Kind::Sum { term: Term::Value, divide: Divide::No }, 0, request, target);
    // Only the general kernel places windows with u32 pairs, so they are forced on small tensors alone.
    let forced = target.force_wide && layout.len() < target.tuning.specialize_from;
    Job::new(Operator { long: forced || is_long(&pool.axes), ..sum }, axes, operands(request))
}

fn finished(job: Job, pattern: Pattern, status: Option<Status>) -> Job {
    let mut job = Job { pattern, status, ..job }.simplified();
    // The kernels read several planes at once along a batch axis, so there must be one.
    if job.axes.iter().all(Axis::has_windows) {
        job.push_axis(Axis::kept(0..1), 0);
    }
    job
}

/// The stage that finds the norm of each window of an Lp pool, in the accumulator of `sum`.
fn norms(kind: Kind, gradient: &Job) -> FirstStage {
    let (sum, roles) =
        (&gradient.operator, if kind == Kind::Peak { &[Role::Norms, Role::Ties][..] } else { &[Role::Norms] });
    let dtypes = vec![sum.input.accumulator(sum.outputs[0]); roles.len()];
    let operator = Operator { kind, outputs: dtypes, saves_norm: true, ..sum.clone() };
    let axes = gradient.axes.iter().map(|axis| match axis.kind {
        AxisKind::Readers(window) => Axis::windowed(window, axis.taps.clone()),
        _ => axis.clone(),
    });
    let job = Job::new(operator, axes.collect(), vec![gradient.operand(Role::PoolInput).as_input()]);
    FirstStage { job: Job { constants: gradient.constants, ..job }, feeds: roles.iter().copied().enumerate().collect() }
}

fn power_of(norm: Kind) -> Power {
    match norm {
        Kind::Sum { term: Term::Magnitude, .. } => Power::One,
        Kind::Sum { .. } => Power::Whole(2),
        Kind::PowerSum { power } => Power::Whole(power),
        Kind::Peak => Power::Infinite,
        _ => Power::Other,
    }
}

fn max_jobs(mut job: Job, pool: &Pool, request: &Request, target: &Target) -> Vec<Job> {
    let saved = &request.inputs[1];
    let samples = request.inputs.get(2).map_or_else(Vec::new, |samples| sample_operands(pool, samples));
    job.operands.splice(1..1, [Operand::new(Role::Index, saved, Side::Taps)].into_iter().chain(samples));
    let in_window = pool.pooling == Pooling::Max { indices: Some(IndexForm::Window) };
    let indices = SavedIndices { dtype: saved.view.dtype.name(), in_window };
    let gradient = Gradient { share: Share::Named, indices: Some(indices), counted: Divisor::TapsInInput };
    let summing = |status| vec![finished(job.clone(), Pattern::PoolGrad(gradient), Some(status))];

    if saved.view.layout.is_empty() {
        summing(if request.fresh { Status::Reports } else { Status::Guards })
    } else if suits_sum_by_index(pool, target) {
        [checks(&job, indices, false), sum_by_index(pool, request, target)].concat()
    } else if request.fresh {
        // Nobody can read a fresh output after a failure, so the indices are checked on the way.
        [summing(Status::Reports), checks(&job, indices, true)].concat()
    } else {
        [checks(&job, indices, false), summing(Status::Guards)].concat()
    }
}

/// The jobs that find the first index of `summing` that is outside its window.
fn checks(summing: &Job, indices: SavedIndices, after_failure: bool) -> Vec<Job> {
    let mut job = summing.clone().without(Role::Input(0)).without(Role::Output(0));
    job.operands[0].side = Side::Results;
    let mut windows = 1;
    for axis in job.axes.iter_mut().rev() {
        if let AxisKind::Readers(window) = axis.kind {
            *axis = Axis::windowed(window, 0..window.outputs);
        }
        axis.position_stride = windows;
        windows *= axis.results.end;
    }
    let first_round = if windows > ONE_ROUND_POSITIONS { 0 } else { 1 };
    let in_round = |round| {
        let check = WindowCheck { indices, round, after_failure: after_failure || round > first_round };
        finished(job.clone(), Pattern::WindowCheck(check), Some(Status::Reports))
    };
    (first_round..=1).map(in_round).collect()
}

/// A sum by index visits each window once, where the other ways have each input look at every window that reads it.
fn suits_sum_by_index(pool: &Pool, target: &Target) -> bool {
    let readers = pool.axes.iter().map(|&axis| Axis::readers(axis).taps_per_result()).fold(1, u64::saturating_mul);
    // Only positions in the plane are indices that it can take.
    pool.pooling == Pooling::Max { indices: Some(IndexForm::Plane) }
        && readers > target.tuning.by_index_readers.saturating_mul(plane(pool).div_ceil(ELEMENTS_PER_STEP))
}

fn plane(pool: &Pool) -> u64 {
    pool.axes.iter().map(|axis| axis.inputs).product()
}

/// Unless an index is bad, these jobs clear the output and add the gradients to it.
fn sum_by_index(pool: &Pool, request: &Request, target: &Target) -> Vec<Job> {
    let (grad, indices, output) = (&request.inputs[0], &request.inputs[1], &request.outputs[0]);
    let rank = output.view.layout.rank();
    let dims = rank - pool.axes.len()..rank;
    let indexing =
        Indexing { operation: "max pool backward", dims, len: plane(pool), list: false, wrap: false, ignore: None };
    let sum = Update::Combine { combine: Combine::Sum, include_self: true };
    let by_index = Request { inputs: vec![indices.clone(), grad.clone()], ..request.clone() };
    // An index that is inside its window is inside the plane.
    let adding = index::job(&indexing, Some(sum), &by_index, target).changed(|indexed| indexed.checked = true);
    vec![Job { status: Some(Status::Guards), ..zeros(output) }, adding]
}

/// Whether a position or a step in the placing of windows can reach 2^31.
fn is_long(axes: &[AxisWindow]) -> bool {
    let largest = |axis: &AxisWindow| match axis.rule {
        WindowRule::Sliding(it) => (axis.inputs + it.extent()).saturating_add(it.stride).saturating_mul(2),
        _ => 0,
    };
    let positions = axes.iter().fold(1, |count, axis| axis.inputs.max(axis.longest()).saturating_mul(count));
    axes.iter().map(largest).fold(positions, u64::max) >= 1 << 31 || axes.iter().any(needs_long_products)
}

/// The divisor, if it is the same for every window.
fn constant_divisor(divisor: Divisor, axes: &[AxisWindow]) -> Option<f64> {
    let taps = |axis: &AxisWindow| {
        let count = |output| {
            if divisor == Divisor::TapsInInput { axis.taps(output, 0).count } else { axis.padded_taps(output) }
        };
        let regular = axis.rule != WindowRule::Adaptive || axis.inputs.is_multiple_of(axis.outputs);
        let whole = regular && [0, axis.outputs.checked_sub(1)?].map(count) == [axis.longest(); 2];
        whole.then_some(axis.longest() as f64)
    };
    if let Divisor::Fixed(value) = divisor { Some(value as f64) } else { axes.iter().map(taps).product() }
}

/// At stride 1 and with one divisor, the gradient of an average is the same average with the padding turned around.
/// Long windows can then be folded in passes, which keeps their time in proportion to the tensor.
fn as_forward(pool: &Pool) -> Option<Pool> {
    let Pooling::Average { divisor } = pool.pooling else { return None };
    constant_divisor(divisor, &pool.axes)?;
    let transposed = |axis: &AxisWindow| {
        let WindowRule::Sliding(sliding @ Sliding { stride: 1, .. }) = axis.rule else { return None };
        let [before, after] = [sliding.before, sliding.after].map(|padding| sliding.extent() - 1 - padding);
        let rule = WindowRule::Sliding(Sliding { before, after, ..sliding });
        // With fewer windows, most of a turned one would be padding, and with a dilation maybe all of it.
        (axis.outputs >= sliding.extent().div_ceil(2))
            .then_some(AxisWindow { inputs: axis.outputs, outputs: axis.inputs, rule })
            .filter(|_| axis.outputs >= sliding.dilation)
    };
    let divisor = if divisor == Divisor::TapsInInput { Divisor::TapsInPaddedInput } else { divisor };
    Some(Pool { pooling: Pooling::Average { divisor }, axes: pool.axes.iter().map(transposed).collect::<Option<_>>()? })
}
