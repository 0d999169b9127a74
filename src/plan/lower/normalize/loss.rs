//! Cross-entropy and its gradient. Each reads the logits once, and finds a label's class by comparing positions.

use super::lines::{Folded, Lines};
use crate::kernel::{Kind, Targets};
use crate::layout::View;
use crate::op::{Indexing, Part};
use crate::plan::ir::{Axis, FirstStage, Job, Status};
use crate::plan::lower::index::Indices;
use crate::plan::request::Placed;
use crate::{DType, Expr, LossReduction};

/// What the label of a sample means for one of its classes.
struct Class {
    ignored: Expr,
    /// How much the logarithm of the class's probability counts.
    share: Expr,
    /// The same for the operator, in the form that is cheapest.
    targets: (Targets, [Expr; 2]),
}

pub fn jobs(lines: &Lines, reduction: LossReduction, smoothing: f64, labels: &Indexing) -> Vec<Job> {
    let place = lines.task.input(Part::Target).unwrap_or_default();
    let label = Expr::input(place).cast(DType::I64);
    // No label that passes the check is negative, unless it is the ignored one.
    let ignored = label.equal(labels.ignore.unwrap_or(-1));
    let weight = lines.optional(Part::Weight).unwrap_or_else(|| lines.constant(1.0));
    let is_labelled = Expr::position().equal(label) & !&ignored;
    let own_weight = is_labelled.select(&weight, 0.0);
    let class = if smoothing == 0.0 {
        Class { ignored, share: own_weight, targets: (Targets::Label, [is_labelled, weight]) }
    } else {
        let share = ignored.select(0.0, &own_weight * (1.0 - smoothing) + weight * (smoothing / labels.len as f64));
        Class { ignored, share: share.clone(), targets: (Targets::Shares, [share, own_weight]) }
    };

    let mut job = if lines.task.backward { backward(lines, class, labels) } else { forward(lines, class, reduction) };
    job.status = Some(Status::Guards);
    job.first_stage.iter_mut().for_each(|stage| stage.job.status = job.status);
    check(lines, &lines.request.inputs[place], labels).into_iter().chain([job]).collect()
}

/// Labels are checked as indices are.
fn check(lines: &Lines, target: &Placed, labels: &Indexing) -> Vec<Job> {
    let view = View { layout: target.view.layout.narrow(labels.dims.start, 0..1), ..target.view };
    let placed = &Placed { view, chunks: target.chunks.clone() };
    Indices { indexing: labels, placed, target: lines.target }.checks()
}

fn forward(lines: &Lines, Class { ignored, targets, .. }: Class, reduction: LossReduction) -> Job {
    let (targets, [second, third]) = targets;
    let terms = &[ignored.select(0.0, lines.input(Part::Input(0))), second, third];
    let [peak, sum, mass, gap, weight] = Expr::inputs();
    let (kind, loss) = (Kind::Softmax { targets: Some(targets) }, gap + &mass * sum.log());
    let stored = &[(Part::Peak, peak), (Part::Scale, mass / sum), (Part::Loss, loss.clone())];
    if reduction == LossReduction::None {
        return lines.fold(Folded { kind, terms, results: 5, stored, passed: &[] }).alone();
    }
    let samples = lines.fold(Folded { kind, terms, results: 5, stored: &stored[..2], passed: &[loss, weight] });

    // The mean can fit where the sums do not. Scaled terms serve only then, since scaling would flush tiny weights.
    let count = lines.shape().iter().product::<u64>() / lines.len();
    let factor = (count.next_power_of_two() as f64).recip();
    let [loss, weight] = lines.passed();
    let terms = &[loss.clone(), weight.clone(), loss * factor, weight * factor];
    let [losses, weights, scaled_losses, scaled_weights] = Expr::inputs();
    let fits = losses.abs().less(f64::INFINITY) & weights.abs().less(f64::INFINITY);
    let mean = fits.select(&losses, scaled_losses) / fits.select(&weights, scaled_weights);
    let stored = &[(Part::Loss, if reduction == LossReduction::Mean { mean } else { losses }), (Part::Total, weights)];
    let mut all = lines.fold_along(|_| true, Folded::sums(terms, stored, &[])).job;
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
        job.operator.long = lines.target.counts_in_pairs(labels.len);
        job
    };
    let Some(total) = lines.optional(Part::Total) else { return map(lines.input(Part::Grad)).simplified() };

    // The map has no binding left for the total, so a stage of one element divides the gradient by it.
    let terms = &[lines.input(Part::Grad) / total];
    let FirstStage { mut job, feeds } = lines.fold_along(|_| true, Folded::sums(terms, &[], &[Expr::input(0)]));
    job.axes.iter_mut().for_each(|axis| axis.taps.end = 1);
    let [grad] = lines.passed();
    FirstStage { job, feeds }.then(map(grad))
}
