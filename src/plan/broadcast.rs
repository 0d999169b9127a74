//! Keeps the work on a broadcast input to what its distinct elements need.

use super::cut::Cut;
use super::job::{Axis, Job, Reach, Side, len};
use super::tile::Tiler;
use super::{Target, Tuning};
use crate::kernel::{Kind, Param};
use crate::op::{AxisWindow, WindowRule};

/// The axes of a kind along which every input repeats itself, if the job is large enough for that to matter.
fn repeating(job: &Job, kind: impl Fn(&Axis) -> bool, tuning: &Tuning) -> Vec<usize> {
    let repeats = |&index: &usize| {
        let axis = &job.axes[index];
        kind(axis)
            && len(&axis.results).saturating_mul(len(&axis.taps)) > 1
            && job.operands.iter().all(|operand| operand.writes || operand.strides[index] == 0)
    };
    (0..job.axes.len()).filter(repeats).filter(|_| job.visits() >= tuning.specialize_from.max(1)).collect()
}

/// A reduction that folds repeated taps once. The operator then combines each state with itself, `repeats` times over.
pub(super) fn without_repeated_taps(mut job: Job, tuning: &Tuning) -> Job {
    let axes = repeating(&job, |axis| axis.reach == Reach::Reduced, tuning);
    let repeats: u64 = axes.into_iter().map(|axis| std::mem::replace(&mut job.axes[axis].taps.end, 1)).product();
    if repeats > 1 {
        job.constants.set("repeats", Param::Pair(repeats));
    }
    job
}

/// Whether there are several results along an axis, and equal taps would make them equal.
fn results_alike(axis: &Axis, operator: Kind) -> bool {
    let alike = match axis.reach {
        Reach::Window(window @ AxisWindow { rule: WindowRule::Sliding(sliding), .. }) => {
            let selects = matches!(operator, Kind::Extreme { .. } | Kind::HalfMax) && sliding.dilation == 1;
            let enough = |output| window.taps(output, 0).count >= if selects { 1 } else { sliding.kernel };
            len(&axis.results) > 1 && enough(axis.results.start) && enough(axis.results.end - 1)
        }
        reach => reach == Reach::Kept,
    };
    alike && axis.position_stride == 0
}

/// Covers `job`. Results that repeat are folded once, into scratch, and copied from there.
pub(super) fn cover(tiler: &mut Tiler, job: Job, target: &Target) {
    let axes = repeating(&job, |axis| results_alike(axis, job.operator.kind), &target.tuning);
    if tiler.budget.is_spent() || axes.is_empty() || job.backward.is_some() || job.operator.kind == Kind::Cast {
        return tiler.cover(job);
    }
    let mut once = job.clone();
    for &axis in &axes {
        [once, _] = Cut { axis, side: Side::Results, at: job.axes[axis].results.start + 1 }.apply(&once);
    }
    let room = target.tuning.scratch_bytes.min(target.binding_bytes);
    if once.results() > 1 && once.outputs().any(|y| y.bytes(&once.axes) > room) {
        return Cut::smaller(&once).apply(&job).into_iter().for_each(|half| cover(tiler, half, target));
    }
    let outputs = Vec::from_iter((0..job.operands.len()).filter(|&operand| job.operands[operand].writes));
    tiler.with_scratch(|tiler, first| {
        tiler.with_scratch(|tiler, second| {
            let mut copies = Vec::new();
            for (output, slot) in outputs.into_iter().zip([first, second]) {
                let mut shared = job.operands[output].clone();
                axes.iter().for_each(|&axis| shared.strides[axis] = 0);
                once.operands[output] = shared.in_scratch(&once.axes, slot);
                copies.push(job.copying(&once.operands[output], &job.operands[output]));
            }
            [once].into_iter().chain(copies).for_each(|step| tiler.cover(step));
        });
    });
}
