//! Keeps the work on a broadcast input to what its distinct elements need.

use super::cut::Cut;
use super::job::{Job, Reach, len};
use super::tile::Tiler;
use super::{Target, Tuning};
use crate::kernel::Param;

/// The axes of this kind along which every input repeats itself, if the job is large enough for that to matter.
fn repeating(job: &Job, reach: Reach, tuning: &Tuning) -> Vec<usize> {
    let repeats = |&index: &usize| {
        let axis = &job.axes[index];
        axis.reach == reach
            && len(&axis.results) * len(&axis.taps) > 1
            && job.operands.iter().all(|operand| operand.writes || operand.strides[index] == 0)
    };
    (0..job.axes.len()).filter(repeats).filter(|_| job.visits() >= tuning.specialize_from.max(1)).collect()
}

/// A reduction that folds repeated taps once. The operator then combines each state with itself, `repeats` times over.
pub(super) fn without_repeated_taps(mut job: Job, tuning: &Tuning) -> Job {
    let axes = repeating(&job, Reach::Reduced, tuning);
    let repeats: u64 = axes.into_iter().map(|axis| std::mem::replace(&mut job.axes[axis].taps.end, 1)).product();
    if repeats > 1 {
        job.constants.set("repeats", Param::Pair(repeats));
    }
    job
}

/// Covers `job`. Results that repeat are folded once, into scratch, and copied from there.
pub(super) fn cover(tiler: &mut Tiler, job: Job, target: &Target) {
    let mut axes = repeating(&job, Reach::Kept, &target.tuning);
    axes.retain(|&axis| job.axes[axis].position_stride == 0);
    if axes.is_empty() || job.backward.is_some() || job.taps_per_result() == 1 {
        return tiler.cover(job);
    }
    let mut once = job.clone();
    for &axis in &axes {
        once.axes[axis].results.end = job.axes[axis].results.start + 1;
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
