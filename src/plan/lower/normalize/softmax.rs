//! Softmax and its gradient, and the gradient of its hard counterpart, the extreme of a line.

use super::lines::{Folded, Lines};
use crate::Expr;
use crate::kernel::Kind;
use crate::op::Part;
use crate::plan::ir::{FirstStage, Job};

pub fn forward(lines: &Lines, log: bool, scale: Option<f64>) -> Job {
    let logit = lines.plus(scaled(lines.argument().cast(lines.task.wide), scale), Part::Mask);
    let [peak, sum] = Expr::inputs();
    let passed = &[peak, if log { sum.log() } else { sum.reciprocal() }];
    let kind = Kind::Softmax { targets: None };
    let statistics = lines.fold(Folded { kind, terms: std::slice::from_ref(&logit), results: 2, stored: &[], passed });

    let [peak, of_sum] = lines.passed();
    let output = if log { logit - peak - of_sum } else { (logit - peak).exp() * of_sum };
    statistics.then(lines.map(&[(Part::Output, lines.finished(output))]))
}

pub fn backward(lines: &Lines, log: bool, scale: Option<f64>) -> Job {
    let (grad, output, [sum]) = (lines.input(Part::Grad), lines.input(Part::Output), lines.passed());
    let (term, slope) =
        if log { (grad.clone(), grad - output.exp() * sum) } else { (&grad * &output, output * (grad - sum)) };
    sum_of(lines, term).then(lines.map(&[(Part::GradInput, scaled(slope, scale))]))
}

pub fn extreme_backward(lines: &Lines) -> Job {
    let chosen = lines.input(Part::Input(0)).equal(lines.input(Part::Output)).cast(lines.task.wide);
    let [ties] = lines.passed();
    sum_of(lines, chosen.clone()).then(lines.map(&[(Part::GradInput, lines.input(Part::Grad) / ties * chosen)]))
}

fn sum_of(lines: &Lines, term: Expr) -> FirstStage {
    lines.fold(Folded::sums(&[term], &[], &[Expr::input(0)]))
}

fn scaled(value: Expr, scale: Option<f64>) -> Expr {
    scale.map_or(value.clone(), |scale| value * scale)
}
