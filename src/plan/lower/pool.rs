//! The operator and axes of each forward pool.

use super::{number_positions, operands, operator, reduce};
use crate::DType;
use crate::kernel::{Divide, Kind, QUAD, Term};
use crate::layout::View;
use crate::op::{AxisWindow, Divisor, IndexForm, Pool, Pooling, Sliding, WindowRule};
use crate::plan::broadcast::without_repeated_taps;
use crate::plan::cut::Cut;
use crate::plan::job::{Axis, Job, Operand, Reach, Side};
use crate::plan::launch::alignment;
use crate::plan::{Placed, Request, Target};

/// The taps of a window that a stencil unrolls in any layout.
const SMALL_WINDOW: std::ops::RangeInclusive<u64> = 2..=27;

/// Up to this many taps, decoding them costs an f16 max pool more than holding two words per state. Windows that do not
/// overlap hold few states.
const HALF_MAX_TAPS: u64 = 27;
const PLAIN_HALF_MAX_TAPS: u64 = 256;

pub(in crate::plan) fn jobs(pool: &Pool, request: &Request, target: &Target) -> Vec<Job> {
    let input = &request.inputs[0].view;
    let batch = &input.layout.shape[..input.layout.rank() - pool.axes.len()];
    let axes = batch.iter().map(|&len| Axis::kept(len)).chain(pool.axes.iter().map(|&it| Axis::windowed(it))).collect();
    let form = if let Pooling::Max { indices: Some(form) } = pool.pooling { form } else { IndexForm::Plane };
    let numbered = |window: &AxisWindow| if form == IndexForm::Window { window.longest() } else { window.inputs };
    let lens: Vec<u64> = batch.iter().map(|_| 1).chain(pool.axes.iter().map(numbered)).collect();
    let positions = lens.iter().fold(1, |count: u64, &len| count.saturating_mul(len));

    let average = |divide| Kind::Sum { term: Term::Value, divide };
    let taps = pool.axes.iter().map(AxisWindow::longest).fold(1, u64::saturating_mul);
    let plain = pool.axes.iter().map(as_plain).collect::<Option<Vec<_>>>();
    let most_taps = if plain.is_some() { PLAIN_HALF_MAX_TAPS } else { HALF_MAX_TAPS };
    let by_floats = input.dtype == DType::F16 && target.features.native_half && taps <= most_taps;
    let kind = match pool.pooling {
        Pooling::Max { indices: None } if by_floats => Kind::HalfMax,
        Pooling::Max { indices: None } => Kind::Extreme { smallest: false, magnitudes: false },
        Pooling::Max { .. } => Kind::ArgExtreme { smallest: false, last_nan: true },
        Pooling::Average { divisor } if counts_taps(divisor, &pool.axes) => average(Divide::ByCount),
        Pooling::Average { .. } => average(Divide::ByConstant),
        Pooling::Lp { p } => reduce::norm(p.get(), input.dtype),
    };
    // A stencil combines tap by tap, which costs a scaled sum more than narrow stores do.
    let by_stencil = suits_stencil(pool, taps, input) && !matches!(kind, Kind::ScaledSum { .. });
    let plain = plain.filter(|_| !by_stencil);
    let mut job = Job::new(operator(kind, positions, request, target), axes, operands(request));
    job.operands.splice(1..1, request.inputs.get(1).into_iter().flat_map(|samples| sample_operands(pool, samples)));
    job.position_form = form;
    job.operator.long |= pool.axes.iter().any(spreads_far);
    number_positions(&mut job, &lens);
    let jobs = match pool.pooling {
        Pooling::Average { divisor } if kind == average(Divide::ByConstant) => with_divisors(job, divisor),
        Pooling::Lp { p } => {
            job.constants.set("power", job.operator.real(p.get()));
            vec![job]
        }
        _ => vec![job],
    };
    let finished = |job| match without_windows(job, plain.as_deref().unwrap_or_default()) {
        // The index of a NaN is that of its last repeat.
        job if matches!(kind, Kind::ArgExtreme { .. }) => job.simplified(),
        job => without_repeated_taps(job, &target.tuning).simplified(),
    };
    jobs.into_iter().map(finished).collect()
}

/// Whether the products that place adaptive or fractional windows can reach 2^31.
pub(super) fn spreads_far(axis: &AxisWindow) -> bool {
    !matches!(axis.rule, WindowRule::Sliding(_)) && (axis.inputs + 4).saturating_mul(axis.outputs + 4) >= 1 << 31
}

/// One operand for each fractional axis whose windows depend on a sample.
pub(super) fn sample_operands(pool: &Pool, samples: &Placed) -> Vec<Operand> {
    let operand = |window: &AxisWindow| {
        let (WindowRule::Fractional { sample, .. }, 2..) = (window.rule, window.outputs) else { return None };
        let mut operand = Operand::input(["samples0", "samples1", "samples2"][sample as usize], samples);
        operand.offset += sample as i64 * operand.strides.pop()?;
        operand.strides.extend(pool.axes.iter().map(|_| 0));
        Some(Operand { side: Side::Results, ..operand })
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
    let window_of = |axis: &Axis| if let Reach::Window(window) = axis.reach { Some(window) } else { None };
    let mut jobs = vec![job.clone()];
    for (axis, window) in job.axes.iter().enumerate().filter_map(|(index, axis)| Some((index, window_of(axis)?))) {
        let last = window.outputs - 1;
        if divisor == Divisor::TapsInPaddedInput && window.padded_taps(last) != window.padded_taps(0) {
            jobs = jobs.iter().flat_map(|job| Cut { axis, side: Side::Results, at: last }.apply(job)).collect();
        }
    }
    for job in &mut jobs {
        let taps = job.axes.iter().filter_map(|axis| Some(window_of(axis)?.padded_taps(axis.results.start) as f64));
        let value = if let Divisor::Fixed(value) = divisor { value as f64 } else { taps.product() };
        job.constants.set("divisor", job.operator.real(value));
    }
    jobs
}

/// The windows as sliding ones, if all of them lie wholly in the input.
fn as_unpadded(window: &AxisWindow) -> Option<Sliding> {
    let sliding = window.as_sliding()?;
    (sliding.before == 0 && window.taps(window.outputs - 1, 0).count == sliding.kernel).then_some(sliding)
}

/// The same, if the windows do not overlap either.
fn as_plain(window: &AxisWindow) -> Option<Sliding> {
    as_unpadded(window).filter(|it| it.stride >= it.extent() || window.outputs == 1)
}

/// Whether the windows are small and their rows unaligned. A stencil then stores whole words, and a reduction does not.
fn suits_stencil(pool: &Pool, taps: u64, input: &View) -> bool {
    let rows = input.layout.strides.iter().copied().filter(|&stride| stride != 1);
    SMALL_WINDOW.contains(&taps)
        && pool.axes.iter().any(|axis| axis.outputs > 1)
        && alignment(input.dtype.size(), rows) < QUAD
}

/// Makes each of the last axes, whose windows are `plain`, a kept axis and a reduced one: a reduction is simpler.
fn without_windows(mut job: Job, plain: &[Sliding]) -> Job {
    for (index, sliding) in (job.axes.len() - plain.len()..).zip(plain) {
        let Axis { results, taps, position_stride, .. } = job.axes[index].clone();
        // Neither matters for a lone window or a lone tap, where they may be too large to multiply.
        let (stride, dilation) = (sliding.stride.min(taps.end), sliding.dilation.min(taps.end));
        let (moves, spacing) = if job.position_form == IndexForm::Plane { (stride, dilation) } else { (0, 1) };
        let pitch = job.x().strides[index];
        job.axes[index] = Axis { results, position_stride: position_stride * moves, ..Axis::kept(0) };
        job.operands[0].strides[index] = pitch * stride as i64;
        job.push_axis(
            Axis { position_stride: position_stride * spacing, ..Axis::reduced(sliding.kernel) },
            pitch * dilation as i64,
        );
    }
    job
}
