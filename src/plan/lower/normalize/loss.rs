//! Cross-entropy and its gradient. Each reads the logits once, and finds a label's class by comparing positions.

use super::lines::{Folded, Lines};
use crate::kernel::Kind;
use crate::layout::View;
use crate::op::{Indexing, Part, Task};
use crate::plan::ir::{Axis, FirstStage, Job, Status};
use crate::plan::lower::index;
use crate::plan::request::{Placed, Request};
use crate::{DType, Expr, LossReduction};

/// What the label of a sample means for one of its classes.
struct Class {
    ignored: Expr,
    /// How much the logarithm of the class's probability counts.
    share: Expr,
    /// Its weight if the label names it, and otherwise 0.
    own_weight: Expr,
}

pub fn jobs(lines: &Lines, reduction: LossReduction, smoothing: f64, labels: &Indexing) -> Vec<Job> {
    let place = lines.task.input(Part::Target).unwrap_or_default();
    let label = Expr::input(place).cast(DType::I64);
    // No label that passes the check is negative, unless it is the ignored one.
    let ignored = label.equal(labels.ignore.unwrap_or(-1));
    let weight = lines.optional(Part::Weight).unwrap_or_else(|| lines.constant(1.0));
    let own_weight = (Expr::position().equal(label) & !&ignored).select(&weight, 0.0);
    let share = match smoothing {
        0.0 => own_weight.clone(),
        _ => ignored.select(0.0, &own_weight * (1.0 - smoothing) + weight * (smoothing / labels.len as f64)),
    };
    let class = Class { ignored, share, own_weight };

    let mut job = if lines.task.backward { backward(lines, class, labels) } else { forward(lines, class, reduction) };
    job.status = Some(Status::Guards);
    job.first_stage.iter_mut().for_each(|stage| stage.job.status = job.status);
    check(lines, &lines.request.inputs[place], labels).into_iter().chain([job]).collect()
}

/// Labels are checked as the indices of a gather would be.
fn check(lines: &Lines, target: &Placed, labels: &Indexing) -> Vec<Job> {
    let view = View { layout: target.view.layout.narrow(labels.dims.start, 0..1), ..target.view };
    let index = Placed { view, chunks: target.chunks.clone() };
    let logits = lines.request.inputs[lines.task.input(Part::Input(0)).unwrap_or_default()].clone();
    let gather = Request {
        task: Task::Gather(labels.clone()),
        inputs: vec![index.clone(), logits],
        outputs: vec![index],
        fresh: true,
    };
    index::checks(labels, &gather, lines.target)
}

fn forward(lines: &Lines, Class { ignored, share, own_weight }: Class, reduction: LossReduction) -> Job {
    let terms = &[ignored.select(0.0, lines.input(Part::Input(0))), share, own_weight];
    let [peak, sum, mass, gap, weight] = Expr::inputs();
    let (kind, loss) = (Kind::Softmax { targets: true }, gap + &mass * sum.log());
    let stored = &[(Part::Peak, peak), (Part::Scale, mass / sum), (Part::Loss, loss.clone())];
    if reduction == LossReduction::None {
        return lines.fold(Folded { kind, terms, results: 5, stored, passed: &[] }).alone();
    }
    // The mean can fit where the sum does not, so its terms are scaled first, which is exact.
    let count = lines.shape().iter().product::<u64>() / lines.len();
    let factor = if reduction == LossReduction::Mean { (count.next_power_of_two() as f64).recip() } else { 1.0 };
    let samples =
        lines.fold(Folded { kind, terms, results: 5, stored: &stored[..2], passed: &[loss * factor, weight * factor] });

    let [losses, weights] = Expr::inputs();
    let loss = if reduction == LossReduction::Mean { losses / &weights } else { losses };
    let stored = &[(Part::Loss, loss), (Part::Total, weights * factor.recip())];
    let sums = Folded { kind: Kind::Sums, terms: &lines.passed::<2>(), results: 2, stored, passed: &[] };
    let mut all = lines.fold_along(|_| true, sums).job;
    // The first stage has folded the classes.
    for (axis, _) in all.axes.iter_mut().zip(&lines.task.along).filter(|(_, along)| **along) {
        *axis = Axis::kept(0..1);
    }
    samples.then(all)
}

fn backward(lines: &Lines, Class { ignored, share, .. }: Class, labels: &Indexing) -> Job {
    let probability = (lines.input(Part::Input(0)) - lines.input(Part::Peak)).exp();
    let slope = lines.input(Part::Scale) * probability - share;
    let map = |grad: Expr| {
        let mut job = lines.map(&[(Part::GradInput, ignored.select(0.0, &slope * grad))]);
        job.axes[labels.dims.start].position_stride = 1;
        job.operator.long = labels.len >= u64::from(u32::MAX) || lines.target.force_wide;
        job
    };
    let Some(total) = lines.optional(Part::Total) else { return map(lines.input(Part::Grad)).simplified() };

    // The map has no binding left for the total, so a stage of one element divides the gradient by it.
    let terms = &[lines.input(Part::Grad) / total];
    let FirstStage { mut job, feeds } = lines
        .fold_along(|_| true, Folded { kind: Kind::Sums, terms, results: 1, stored: &[], passed: &[Expr::input(0)] });
    job.axes.iter_mut().for_each(|axis| axis.taps.end = 1);
    let [grad] = lines.passed();
    FirstStage { job, feeds }.then(map(grad))
}
