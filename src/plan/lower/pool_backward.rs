//! The jobs of a pool's backward pass, and of the check of its indices.

use super::pool::{self, sample_operands, spreads_far};
use super::{operands, operator, reduce};
use crate::kernel::{Divide, Kind, Operator, QUAD, SavedIndices, Term};
use crate::op::{AxisWindow, Divisor, IndexForm, Pool, Pooling, Sliding, WindowRule};
use crate::plan::backward::{Auditing, Backward};
use crate::plan::job::{Axis, Job, Operand, Reach, Side, Status};
use crate::plan::{Request, Target};

/// Windows along an axis that is shorter than this are placed in 32 bits.
const SHORT_AXIS: u64 = 1 << 28;

pub fn jobs(pool: &Pool, request: &Request, target: &Target) -> Vec<Job> {
    if let Some(forward) = as_forward(pool) {
        return pool::jobs(&forward, request, target);
    }
    let shape = &request.outputs[0].view.layout.shape;
    let batch = shape[..shape.len() - pool.axes.len()].iter().map(|&len| Axis::kept(len));
    let axes = batch.chain(pool.axes.iter().map(|&window| Axis::readers(window))).collect();
    let sum = operator(Kind::Sum { term: Term::Value, divide: Divide::No }, 0, request, target);
    // Only the general kernel places windows with u32 pairs, so they are forced on small tensors alone.
    let forced = sum.long && request.outputs[0].view.layout.len() < target.tuning.specialize_from;
    let operator = Operator { long: forced || is_long(&pool.axes), ..sum };
    let mut job = Job::new(operator, axes, operands(request));
    let (backward, constants) = match pool.pooling {
        Pooling::Max { indices } => return max_jobs(job, pool, indices == Some(IndexForm::Window), request),
        Pooling::Average { divisor } => match constant_divisor(divisor, &pool.axes) {
            Some(value) => {
                job = if is_global(pool) { with_one_window_axis(job) } else { job };
                (Backward::Average(Divisor::Fixed(1)), vec![("divisor", value)])
            }
            None => (Backward::Average(divisor), vec![("divisor", 1.0)]),
        },
        Pooling::Lp { p } => {
            job.operands.insert(1, Operand { side: Side::Results, ..Operand::input("input", &request.inputs[1]) });
            let norm = if p.get().is_finite() { reduce::norm(p.get(), job.operator.input) } else { Kind::Peak };
            // WGSL has no constant for either of the last two.
            (Backward::Lp(norm), vec![("power", p.get()), ("infinity", f64::INFINITY), ("nan", f64::NAN)])
        }
    };
    constants.into_iter().for_each(|(name, value)| job.constants.set(name, job.operator.real(value)));
    vec![finished(job, backward, None)]
}

fn is_global(pool: &Pool) -> bool {
    pool.axes.iter().all(|axis| axis.outputs == 1 && axis.inputs > 0 && axis.taps(0, 0).count == axis.inputs)
}

/// A global average repeats each gradient over its plane. Odd planes that lie back to back are the windows of one long
/// row, which is stored in whole units.
fn with_one_window_axis(original: Job) -> Job {
    let mut job = original.clone();
    for (index, axis) in job.axes.iter_mut().enumerate().filter(|(_, axis)| axis.reach != Reach::Kept) {
        (*axis, job.operands[0].strides[index]) = (Axis::kept(axis.results.end), 0);
    }
    let mut job = job.simplified();
    let mut axes = Vec::from_iter(0..job.axes.len());
    axes.sort_by_key(|&axis| job.y().strides[axis].abs());
    let Some(plane) = axes.iter().copied().find(|&axis| job.x().strides[axis] == 0 && job.results() > 0) else {
        return original;
    };
    let (kernel, pitch) = (job.axes[plane].results.end, job.y().strides[plane]);
    let odd = pitch == 1 && !(kernel * job.y().size()).is_multiple_of(QUAD);
    let follows = |&axis: &usize| {
        odd && job.y().strides[axis] == kernel as i64 && kernel * job.axes[axis].results.end < SHORT_AXIS
    };
    let mut outputs = 1;
    if let Some(planes) = axes.into_iter().find(follows) {
        outputs = std::mem::replace(&mut job.axes[planes].results.end, 1);
        job.operands[0].strides[plane] = job.x().strides[planes];
    }
    let rule = WindowRule::Sliding(Sliding { kernel, stride: kernel, dilation: 1, before: 0, after: 0 });
    let window = AxisWindow { inputs: kernel * outputs, outputs, rule };
    job.axes[plane] = Axis::readers(window);
    job.operator.long |= is_long(&[window]);
    job
}

/// Into a fresh output, the indices are checked on the way, and searched only if one is bad.
fn max_jobs(mut job: Job, pool: &Pool, in_window: bool, request: &Request) -> Vec<Job> {
    let index = Operand::input("index", &request.inputs[1]);
    let samples = request.inputs.get(2).map_or_else(Vec::new, |samples| sample_operands(pool, samples));
    job.operands.splice(1..1, [index.clone()].into_iter().chain(samples.clone()));
    let indices = SavedIndices { dtype: request.inputs[1].view.dtype.name(), in_window };
    let status = if request.fresh { Status::Reports } else { Status::Guards };

    let spread = finished(job.clone(), Backward::Max(indices), Some(status));
    if request.inputs[1].view.layout.is_empty() {
        return vec![spread];
    }

    let mut search = job;
    search.operands = [Operand { side: Side::Results, ..index }].into_iter().chain(samples).collect();
    let mut windows = 1;
    for axis in search.axes.iter_mut().rev() {
        if let Reach::Readers(window) = axis.reach {
            *axis = Axis::windowed(window);
        }
        axis.position_stride = windows;
        windows *= axis.results.end;
    }
    let first_round = u32::from(windows <= crate::plan::ONE_ROUND_POSITIONS);
    let round = |round| {
        let after_failure = request.fresh || round > first_round;
        finished(search.clone(), Backward::Audit(Auditing { indices, round, after_failure }), Some(Status::Reports))
    };
    let mut jobs: Vec<Job> = (first_round..=1).map(round).collect();
    jobs.insert(if request.fresh { 0 } else { jobs.len() }, spread);
    jobs
}

fn finished(job: Job, backward: Backward, status: Option<Status>) -> Job {
    let mut job = Job { backward: Some(backward), status, ..job }.simplified();
    // Lanes lie along a batch axis, so there must be one.
    if job.axes.iter().all(|axis| axis.reach != Reach::Kept) {
        job.push_axis(Axis::kept(1), 0);
    }
    job
}

/// Whether a position or a step in the placing of windows can reach 2^31.
fn is_long(axes: &[AxisWindow]) -> bool {
    let largest = |axis: &AxisWindow| match axis.rule {
        WindowRule::Sliding(it) => (axis.inputs + it.extent()).saturating_add(it.stride).saturating_mul(2),
        _ => 0,
    };
    let positions = axes.iter().fold(1, |count, axis| axis.inputs.max(axis.longest()).saturating_mul(count));
    axes.iter().map(largest).fold(positions, u64::max) >= 1 << 31 || axes.iter().any(spreads_far)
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
