//! Layer, RMS, group and batch norm, which differ only in their axes and in whether they subtract the mean.

use super::lines::{Folded, Lines};
use crate::Expr;
use crate::kernel::Kind;
use crate::op::Part;
use crate::plan::ir::{FirstStage, Job};

/// Values are scaled by this, so that their difference is finite and the reciprocal of a deviation is a normal number.
const SHRINK: f64 = 0.125;

pub fn forward(lines: &Lines, centred: bool, eps: f64) -> Job {
    let x = lines.argument();
    let outputs = |scaling: Scaling| {
        let weighted = lines.times(scaling.standardized(x.cast(lines.task.wide)), Part::Weight);
        lines.map(&[(Part::Output, lines.finished(lines.plus(weighted, Part::Bias))), (Part::Argument, x.clone())])
    };
    if lines.task.has_given_statistics() {
        return outputs(Scaling::given(lines, eps)).simplified();
    }
    if lines.shape().contains(&0) {
        return statistics(lines, centred, eps, false).alone();
    }
    let [factor, centre] = lines.passed();
    statistics(lines, centred, eps, true).then(outputs(Scaling { factor, centre: centred.then_some(centre) }))
}

/// What standardizes a value that has been shrunk.
struct Scaling {
    factor: Expr,
    centre: Option<Expr>,
}

impl Scaling {
    fn new(deviation: Expr, mean: Option<Expr>) -> Self {
        Self { factor: (deviation * SHRINK).reciprocal(), centre: mean.map(|mean| mean * SHRINK) }
    }

    /// From the statistics among the inputs.
    fn given(lines: &Lines, eps: f64) -> Self {
        let from_variance = lines.optional(Part::Variance).map(|variance| (variance + eps).sqrt());
        Self::new(from_variance.unwrap_or_else(|| lines.input(Part::Deviation)), lines.optional(Part::Mean))
    }

    fn standardized(&self, x: Expr) -> Expr {
        let shrunk = x * SHRINK;
        self.centre.as_ref().map_or(shrunk.clone(), |centre| shrunk - centre) * &self.factor
    }

    fn over_deviation(&self, x: Expr) -> Expr {
        x * SHRINK * &self.factor
    }
}

/// The fold that stores the statistics. If they are `needed`, it passes on their [`Scaling`].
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
    let deviation = spread.hypot(lines.constant(eps.sqrt()));
    let stored =
        &[(Part::Mean, mean.clone()), (Part::Deviation, deviation.clone()), (Part::Variance, &spread * &spread)];
    let results = 1 + usize::from(centred);
    let Scaling { factor, centre } = Scaling::new(deviation, Some(mean));
    let passed = &Vec::from_iter([factor].into_iter().chain(centre))[..if needed { results } else { 0 }];
    let mut stage = lines.fold(Folded { kind, terms: &[term], results, stored, passed });
    stage.job.constants.divisor = len;
    stage
}

pub fn backward(lines: &Lines, centred: bool, eps: f64) -> Vec<Job> {
    let scaling = Scaling::given(lines, eps);
    let (grad, y) = (lines.input(Part::Grad), scaling.standardized(lines.input(Part::Input(0))));
    let map = |slope: Expr| lines.map(&[(Part::GradInput, scaling.over_deviation(slope))]);
    let ([of_products, of_grads], [slope, shift]) = (Expr::inputs(), lines.passed());
    let weight_gradients = &[(Part::GradWeight, of_products.clone()), (Part::GradBias, of_grads.clone())];
    let plain_terms = &[&grad * &y, grad.clone()];

    // The gradients of the weights come first, since that of the input may overwrite what they read.
    let weights = lines.request.outputs.get(1).map(|output| &output.view.layout.shape[..]);
    let by_weight = |shape: &[u64], terms: &[Expr]| {
        let terms = &terms[..1 + usize::from(lines.output(Part::GradBias).is_some())];
        lines.fold_along(|dim| shape[dim] == 1, Folded::sums(terms, weight_gradients, &[]))
    };
    if lines.task.has_given_statistics() || lines.shape().contains(&0) {
        let sums = weights.map(|shape| by_weight(shape, plain_terms).alone());
        return sums.into_iter().chain([map(lines.times(grad, Part::Weight)).simplified()]).collect();
    }

    let share = (lines.len() as f64).recip();
    let means = &[&of_products * share, &of_grads * share];
    let centre = |grad: Expr| if centred { grad - &y * &slope - &shift } else { grad - &y * &slope };
    let weighted = lines.times(grad.clone(), Part::Weight);
    let by_line = |terms: &[Expr]| {
        let sums = 1 + usize::from(centred);
        lines.fold(Folded::sums(&terms[..sums], &[], &means[..sums]))
    };
    let of_input = || by_line(&[&weighted * &y, weighted.clone()]).then(map(centre(weighted.clone())));
    let Some(shape) = weights else { return vec![of_input()] };

    let mut long_dims = (0..shape.len()).filter(|&dim| lines.shape()[dim] > 1);
    let is_summed_by_both = |dim: usize| shape[dim] == 1 && lines.task.along[dim];
    if long_dims.clone().all(|dim| (shape[dim] == 1) == lines.task.along[dim]) {
        // Each line has one weight, as in batch norm, so the same two sums serve all gradients.
        let sums = lines.fold(Folded::sums(plain_terms, weight_gradients, means));
        return vec![sums.then(map(lines.times(centre(grad), Part::Weight)))];
    }
    if long_dims.all(|dim| (shape[dim] == 1) != lines.task.along[dim]) {
        // Each element of a line has a weight, as in layer norm.
        return vec![Job { companion: Some(of_input().into()), ..by_weight(shape, plain_terms).job }];
    }
    // In group norm, all sums start with those over each plane.
    let planes = lines.fold_along(is_summed_by_both, Folded::sums(plain_terms, &[], &[of_products, of_grads]));
    let Some((planes, sums)) = planes.into_temporaries(lines.target) else {
        return vec![by_weight(shape, plain_terms).alone(), of_input()];
    };
    let passed = lines.passed::<2>();
    let [for_weights, for_lines] =
        [by_weight(shape, &passed), by_line(&passed.map(|sum| lines.times(sum, Part::Weight)))]
            .map(|stage| stage.continuing(&sums, is_summed_by_both));
    vec![planes, for_weights.alone(), for_lines.then(map(centre(weighted)))]
}
