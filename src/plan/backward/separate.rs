//! The gradient of an average that has many more windows than inputs along some axes, and many fewer along others.
//! In one pass, each input would sum a long row of windows for itself. In two, each row is summed once.

use super::Backward;
use crate::kernel::{Holds, Operator, Params, Share};
use crate::plan::job::{Axis, Job, Operand, Reach, Side, len};

/// The first pass takes the axes that have this many times more windows than inputs.
const GROWTH: u64 = 4;

/// Two passes must visit this many times fewer elements than one.
const SAVING: u64 = 4;

/// The job as two passes through scratch buffer `slot`, if they save enough.
pub(in crate::plan) fn passes(job: &Job, slot: u32) -> Option<Box<[Job; 2]>> {
    let grows = |axis: &Axis| len(&axis.taps) / GROWTH >= len(&axis.results);
    // The second pass has another input type, so its states could not be merged with those of other tiles.
    let is_final = matches!(job.y().holds, Holds::Elements(_));
    if !(matches!(job.backward, Some(Backward::Average(_))) && is_final && job.axes.iter().any(grows)) {
        return None;
    }
    let (mut first, mut second, sum) = (job.clone(), job.clone(), job.operator.accumulator()?);
    for (index, axis) in job.axes.iter().enumerate().filter(|(_, axis)| axis.reach != Reach::Kept) {
        let (pass, side) = if grows(axis) { (&mut second, Side::Results) } else { (&mut first, Side::Taps) };
        pass.axes[index] = Axis { results: axis.range(side).clone(), ..Axis::kept(0) };
    }
    let strides = job.y().strides.iter().map(|stride| stride.abs().max(1)).collect();
    let between =
        Operand { holds: Holds::Elements(sum.size()), strides, ..job.y().clone() }.in_scratch(&first.axes, slot);
    first.operator = Operator { outputs: vec![sum], ..job.operator.clone() };
    first.operands = vec![job.x().clone(), between.clone()];
    second.operator.input = sum;
    second.operands[0] = Operand { name: "x", side: Side::Taps, writes: false, ..between };
    // The job's divisor counts once. Where each pass also divides by the taps along its own axes, the first borrows those
    // of the second, as a power of two, so that its sums are no larger than the results.
    let counts_taps = job.backward?.share() == Share::ByCount;
    let borrowed = second.axes.iter().map(|axis| match axis.reach {
        Reach::Readers(window) if counts_taps => window.longest().next_power_of_two() as f64,
        _ => 1.0,
    });
    let borrowed: f64 = borrowed.product();
    set_divisor(&mut first, job.constants.real("divisor")? * borrowed);
    set_divisor(&mut second, borrowed.recip());
    (first.visits().saturating_add(second.visits()) <= job.visits() / SAVING).then(|| Box::new([first, second]))
}

fn set_divisor(job: &mut Job, divisor: f64) {
    job.constants = Params::default();
    job.constants.set("divisor", job.operator.real(divisor));
}
