//! The operator and axes of each forward pool.

use super::common::{number_positions, operands, operator, without_repeated_taps};
use super::reduce;
use crate::DType;
use crate::kernel::{CombineCost, Divide, Kind, Role, Term, Ties, VEC4, alignment};
use crate::op::{AxisWindow, Divisor, IndexForm, Pool, Pooling, Sliding, WindowRule};
use crate::plan::device::Target;
use crate::plan::ir::{Axis, AxisKind, Cut, Job, Operand, Side};
use crate::plan::request::{Placed, Request};

/// The taps of a window that a stencil unrolls in any layout: up to 3x3x3.
const SMALL_WINDOW: std::ops::RangeInclusive<u64> = 2..=27;

/// Up to this many taps, decoding them costs an f16 max pool more than holding two words per state. Windows that do not
/// overlap hold few states. Measured on an H100, where `pool/sppf-5x5` gains 14%.
const HALF_MAX_TAPS: u64 = 27;
const DISJOINT_HALF_MAX_TAPS: u64 = 256;

pub fn jobs(pool: &Pool, request: &Request, target: &Target) -> Vec<Job> {
    let job = windowed_job(pool, request, target);
    let disjoint = as_disjoint(pool).filter(|_| !suits_stencil(pool, &job)).unwrap_or_default();
    let jobs = match pool.pooling {
        Pooling::Average { divisor } if !counts_taps(divisor, &pool.axes) => with_divisors(job, divisor),
        _ => vec![job],
    };
    let finished = |job| match without_windows(job, &disjoint) {
        // The index of a NaN is that of its last repeat.
        job if job.operator.describe().reports_positions => job.simplified(),
        job => without_repeated_taps(job, target).simplified(),
    };
    jobs.into_iter().map(finished).collect()
}

/// The pool with a kept axis for each batch dimension, and then its windows.
fn windowed_job(pool: &Pool, request: &Request, target: &Target) -> Job {
    let input = &request.inputs[0].view;
    let batch = &input.layout.shape[..input.layout.rank() - pool.axes.len()];
    let windows = pool.axes.iter().map(|&window| Axis::windowed(window, 0..window.outputs));
    let axes = batch.iter().map(|&len| Axis::kept(0..len)).chain(windows).collect();

    let form = if let Pooling::Max { indices: Some(form) } = pool.pooling { form } else { IndexForm::Plane };
    let numbered = |window: &AxisWindow| if form == IndexForm::Window { window.longest() } else { window.inputs };
    let lens: Vec<u64> = batch.iter().map(|_| 1).chain(pool.axes.iter().map(numbered)).collect();
    let positions = lens.iter().copied().fold(1, u64::saturating_mul);

    let operator = operator(kind(pool, input.dtype, target), positions, request, target);
    let mut job = Job { position_form: form, ..Job::new(operator, axes, operands(request)) };
    job.operator.long |= pool.axes.iter().any(needs_long_products);
    if let Some(samples) = request.inputs.get(1) {
        job.operands.splice(1..1, sample_operands(pool, samples));
    }
    if let Pooling::Lp { p } = pool.pooling {
        job.constants.power = p.get();
    }
    number_positions(&mut job, &lens);
    job
}

fn kind(pool: &Pool, dtype: DType, target: &Target) -> Kind {
    let most_taps = if as_disjoint(pool).is_some() { DISJOINT_HALF_MAX_TAPS } else { HALF_MAX_TAPS };
    let by_floats = dtype == DType::F16 && target.features.native_half && taps(pool) <= most_taps;
    let average = |divide| Kind::Sum { term: Term::Value, divide };
    match pool.pooling {
        Pooling::Max { indices: None } if by_floats => Kind::HalfMax,
        Pooling::Max { indices: None } => Kind::Extreme { smallest: false, magnitudes: false },
        Pooling::Max { .. } => Kind::ArgExtreme { smallest: false, ties: Ties::LastNan },
        Pooling::Average { divisor } if counts_taps(divisor, &pool.axes) => average(Divide::ByCount),
        Pooling::Average { .. } => average(Divide::ByConstant),
        Pooling::Lp { p } => reduce::norm(p.get(), dtype),
    }
}

/// Those of the largest window.
fn taps(pool: &Pool) -> u64 {
    pool.axes.iter().map(AxisWindow::longest).fold(1, u64::saturating_mul)
}

/// Whether the products that place adaptive or fractional windows can reach 2^31.
pub fn needs_long_products(axis: &AxisWindow) -> bool {
    !matches!(axis.rule, WindowRule::Sliding(_)) && (axis.inputs + 4).saturating_mul(axis.outputs + 4) >= 1 << 31
}

/// One operand for each fractional axis whose windows depend on a sample.
pub fn sample_operands(pool: &Pool, samples: &Placed) -> Vec<Operand> {
    let operand = |window: &AxisWindow| {
        let (WindowRule::Fractional { sample, .. }, 2..) = (window.rule, window.outputs) else { return None };
        let mut operand = Operand::new(Role::Samples(sample), samples, Side::Results);
        operand.offset += sample as i64 * operand.strides.pop()?;
        operand.strides.extend(pool.axes.iter().map(|_| 0));
        Some(operand)
    };
    pool.axes.iter().filter_map(operand).collect()
}

/// Whether the divisor is each window's number of inputs, and that differs between windows.
fn counts_taps(divisor: Divisor, axes: &[AxisWindow]) -> bool {
    let padded = |axis: &AxisWindow| matches!(axis.rule, WindowRule::Sliding(it) if it.before > 0 || it.after > 0);
    let by_inputs =
        divisor == Divisor::TapsInInput || (divisor == Divisor::TapsInPaddedInput && !axes.iter().any(padded));
    by_inputs && axes.iter().any(|axis| as_unpadded(axis).is_none())
}

/// One job for each divisor: under `ceil_mode` the last window of an axis can be shorter than the others.
fn with_divisors(job: Job, divisor: Divisor) -> Vec<Job> {
    let window_of = |axis: &Axis| if let AxisKind::Window(window) = axis.kind { Some(window) } else { None };
    let mut jobs = vec![job.clone()];
    for (axis, window) in job.axes.iter().enumerate().filter_map(|(index, axis)| Some((index, window_of(axis)?))) {
        let last = window.outputs - 1;
        if divisor == Divisor::TapsInPaddedInput && window.padded_taps(last) != window.padded_taps(0) {
            jobs = jobs.iter().flat_map(|job| Cut { axis, side: Side::Results, at: last }.apply(job)).collect();
        }
    }
    for job in &mut jobs {
        let taps = job.axes.iter().filter_map(|axis| Some(window_of(axis)?.padded_taps(axis.results.start) as f64));
        job.constants.divisor = if let Divisor::Fixed(value) = divisor { value as f64 } else { taps.product() };
    }
    jobs
}

/// The windows as sliding ones, if all of them lie wholly in the input.
fn as_unpadded(window: &AxisWindow) -> Option<Sliding> {
    let sliding = window.as_sliding()?;
    (sliding.before == 0 && window.taps(window.outputs - 1, 0).count == sliding.kernel).then_some(sliding)
}

/// The same for all axes, if the windows do not overlap either.
fn as_disjoint(pool: &Pool) -> Option<Vec<Sliding>> {
    let disjoint = |window| as_unpadded(window).filter(|it| it.stride >= it.extent() || window.outputs == 1);
    pool.axes.iter().map(disjoint).collect()
}

/// Whether the windows are small and their rows unaligned. A stencil then stores whole words, and a reduction does not.
fn suits_stencil(pool: &Pool, job: &Job) -> bool {
    let rows = job.x().strides.iter().copied().filter(|&stride| stride != 1);
    SMALL_WINDOW.contains(&taps(pool))
        && pool.axes.iter().any(|axis| axis.outputs > 1)
        && alignment(job.x().size(), rows) < VEC4
        // A stencil combines tap by tap.
        && job.operator.describe().combine != CombineCost::High
}

/// Makes each of the last axes, whose windows are `disjoint`, a kept axis and a reduced one: a reduction is simpler.
fn without_windows(mut job: Job, disjoint: &[Sliding]) -> Job {
    for (index, sliding) in (job.axes.len() - disjoint.len()..).zip(disjoint) {
        let Axis { results, taps, position_stride, .. } = job.axes[index].clone();
        // Neither matters for a lone window or a lone tap, where they may be too large to multiply.
        let (stride, dilation) = (sliding.stride.min(taps.end), sliding.dilation.min(taps.end));
        let (per_window, per_tap) = if job.position_form == IndexForm::Plane { (stride, dilation) } else { (0, 1) };
        let pitch = job.x().strides[index];
        job.axes[index] = Axis { position_stride: position_stride * per_window, ..Axis::kept(results) };
        job.operands[0].strides[index] = pitch * stride as i64;
        let within = Axis { position_stride: position_stride * per_tap, ..Axis::reduced(0..sliding.kernel) };
        job.push_axis(within, pitch * dilation as i64);
    }
    job
}
