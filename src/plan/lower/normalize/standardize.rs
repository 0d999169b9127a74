//! Layer, RMS, group and batch norm, which differ only in their axes and in whether they subtract the mean.

use std::iter::zip;

use super::lines::{Folded, Lines};
use crate::Expr;
use crate::kernel::Kind;
use crate::op::Part;
use crate::plan::ir::{FirstStage, Job};

/// Values are scaled by this, so that their difference is finite and the reciprocal of a deviation is a normal number.
const SHRINK: f64 = 0.125;

pub fn forward(lines: &Lines, centred: bool, eps: f64) -> Job {
    let x = lines.argument();
    let outputs = |(mean, deviation): (Option<Expr>, Expr)| {
        let weighted = lines.times(standardized(x.cast(lines.task.wide), mean, &deviation), Part::Weight);
        lines.map(&[(Part::Output, lines.finished(lines.plus(weighted, Part::Bias))), (Part::Argument, x.clone())])
    };
    if lines.task.has_given_statistics() {
        return outputs(given_statistics(lines, eps)).simplified();
    }
    if lines.shape().contains(&0) {
        return statistics(lines, centred, eps, false).alone();
    }
    let [deviation, mean] = lines.passed();
    statistics(lines, centred, eps, true).then(outputs((centred.then_some(mean), deviation)))
}

/// The fold that stores the statistics. If they are `needed`, it passes on the deviation, and then any mean.
fn statistics(lines: &Lines, centred: bool, eps: f64, needed: bool) -> FirstStage {
    let ([root, mean], len) = (Expr::inputs(), lines.len() as f64);
    // The norm of the whole line could overflow where its root mean square does not.
    let shrink = len.max(1.0).sqrt().log2().ceil().exp2().recip();
    let (kind, term, spread) = match centred {
        true => (Kind::Moments { root: true, skip_nan: false, centres: true }, lines.argument(), root),
        false => (
            Kind::PowerSum { power: 2 },
            lines.argument().cast(lines.task.wide) * shrink,
            root * (len.sqrt() * shrink).recip(),
        ),
    };
    let deviation = hypot(&spread, &lines.constant(eps.sqrt()));
    let stored =
        &[(Part::Mean, mean.clone()), (Part::Deviation, deviation.clone()), (Part::Variance, &spread * &spread)];
    let results = 1 + usize::from(centred);
    let passed = &[deviation, mean][..if needed { results } else { 0 }];
    let mut stage = lines.fold(Folded { kind, terms: &[term], results, stored, passed });
    stage.job.constants.divisor = len;
    stage
}

/// `sqrt(a^2 + b^2)` of two numbers that are not negative, with no overflow on the way.
fn hypot(a: &Expr, b: &Expr) -> Expr {
    let larger = a.max(b);
    let ratio = larger.equal(0.0).select(0.0, a.min(b) / &larger);
    larger * (&ratio * &ratio + 1.0).sqrt()
}

/// The mean and deviation that are among the inputs, or that follow from them.
fn given_statistics(lines: &Lines, eps: f64) -> (Option<Expr>, Expr) {
    let from_variance = lines.optional(Part::Variance).map(|variance| (variance + eps).sqrt());
    (lines.optional(Part::Mean), from_variance.unwrap_or_else(|| lines.input(Part::Deviation)))
}

fn standardized(x: Expr, mean: Option<Expr>, deviation: &Expr) -> Expr {
    let shrunk = x * SHRINK;
    mean.map_or(shrunk.clone(), |mean| shrunk - mean * SHRINK) * (deviation * SHRINK).reciprocal()
}

pub fn backward(lines: &Lines, centred: bool, eps: f64) -> Vec<Job> {
    let (mean, deviation) = given_statistics(lines, eps);
    let (grad, y) = (lines.input(Part::Grad), standardized(lines.input(Part::Input(0)), mean, &deviation));
    let map = |slope: Expr| lines.map(&[(Part::GradInput, standardized(slope, None, &deviation))]);
    let ([of_products, of_grads], [slope, shift]) = (Expr::inputs(), lines.passed());
    let weight_gradients = &[(Part::GradWeight, of_products.clone()), (Part::GradBias, of_grads.clone())];
    let (kind, plain_terms) = (Kind::Sums, &[&grad * &y, grad.clone()]);

    // The gradients of the weights come first, since that of the input may overwrite what they read.
    let weights = lines.request.outputs.get(1).map(|output| &output.view.layout.shape);
    let by_weight = weights.map(|shape| {
        let sums = Folded { kind, terms: plain_terms, results: 2, stored: weight_gradients, passed: &[] };
        lines.fold_along(|dim| shape[dim] == 1, sums).alone()
    });
    if lines.task.has_given_statistics() || lines.shape().contains(&0) {
        return by_weight.into_iter().chain([map(lines.times(grad, Part::Weight)).simplified()]).collect();
    }

    let share = (lines.len() as f64).recip();
    let means = &[of_products * share, of_grads * share];
    let centre = |grad: Expr| if centred { grad - &y * &slope - &shift } else { grad - &y * &slope };
    let is_one_line = |((&len, &whole), &along): ((&u64, &u64), &bool)| len == if along { 1 } else { whole };
    if weights.is_some_and(|shape| zip(zip(shape, lines.shape()), &lines.task.along).all(is_one_line)) {
        // Each line has one weight, as in batch norm, so the same two sums serve all gradients.
        let sums = lines.fold(Folded { kind, terms: plain_terms, results: 2, stored: weight_gradients, passed: means });
        return vec![sums.then(map(lines.times(centre(grad), Part::Weight)))];
    }
    let (weighted, results) = (lines.times(grad, Part::Weight), 1 + usize::from(centred));
    let terms = &[&weighted * &y, weighted.clone()][..results];
    let sums = lines.fold(Folded { kind, terms, results, stored: &[], passed: &means[..results] });
    by_weight.into_iter().chain([sums.then(map(centre(weighted)))]).collect()
}
