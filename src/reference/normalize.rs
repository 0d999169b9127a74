//! Softmax, the norms and cross-entropy, and their backward passes, by their definitions in `f64`.

use super::fold::Wide;
use super::lines::{Element, Lines};
use super::statistics::{ExpSum, Norm, Variance};
use super::{Operand, index};
use crate::op::{Indexing, Method, Normalization, Part, Real};
use crate::{DType, LossReduction, Result, Scalar};

pub(super) fn run(task: &Normalization, inputs: &[Operand], outputs: &[Operand]) -> Result<()> {
    let lines = Lines::new(task, inputs, outputs, |dim| task.along[dim]);
    match task.method {
        Method::Softmax { log, scale } => {
            let pass = if task.backward { softmax_backward } else { softmax };
            lines.for_each(|line| pass(line, log, scale.map_or(1.0, Real::get)));
        }
        Method::Standardize { centred, eps } if task.backward => {
            // These come first, since the gradient of the input may overwrite what they read.
            if let Some(weights) = outputs.get(1) {
                let by_weight = Lines::new(task, inputs, outputs, |dim| weights.layout().shape[dim] == 1);
                by_weight.for_each(|line| weight_gradients(line, eps.get()));
            }
            lines.for_each(|line| standardize_backward(&lines, line, centred, eps.get()));
        }
        Method::Standardize { centred, eps } => lines.for_each(|line| standardize(&lines, line, centred, eps.get())),
        Method::CrossEntropy { reduction, smoothing, ref labels } => {
            let target = inputs[task.input(Part::Target).unwrap_or_default()];
            index::check(labels, &target.layout().narrow(labels.dims.start, 0..1), target)?;
            let loss = CrossEntropy { reduction, smoothing: smoothing.get(), labels };
            if task.backward {
                lines.for_each(|line| loss.backward(line));
            } else {
                loss.forward(&lines, outputs);
            }
        }
        Method::Extreme => lines.for_each(extreme_backward),
    }
    Ok(())
}

fn sums<const N: usize>(line: Element, terms: impl Fn(Element) -> [f64; N] + Sync) -> [f64; N] {
    line.sums(|it| terms(it).map(Wide::new)).map(Wide::get)
}

fn softmax(line: Element, log: bool, scale: f64) {
    // A large mask swallows the digits of its logit, as it does in every other library.
    let rounded = |value: f64| if line.wide() == DType::F32 { f64::from(value as f32) } else { value };
    let logit = |it: Element| rounded(rounded(it.argument() * rounded(scale)) + it.get_or(Part::Mask, 0.0));
    let [peak, sum] = line.fold(&ExpSum, logit);
    line.for_each(|it| it.finish(if log { logit(it) - peak - sum.ln() } else { (logit(it) - peak).exp() / sum }));
}

fn softmax_backward(line: Element, log: bool, scale: f64) {
    let [sum] = sums(line, |it| [it.real(Part::Grad) * if log { 1.0 } else { it.real(Part::Output) }]);
    line.for_each(|it| {
        let (grad, output) = (it.real(Part::Grad), it.real(Part::Output));
        it.set(Part::GradInput, scale * if log { grad - output.exp() * sum } else { output * (grad - sum) });
    });
}

/// Halves first, since the difference can be out of range.
fn standardized(x: f64, mean: f64, deviation: f64) -> f64 {
    (x / 2.0 - mean / 2.0) / (deviation / 2.0)
}

/// The mean and deviation that are among the inputs, or that follow from them.
fn given_statistics(it: Element, eps: f64) -> (f64, f64) {
    let from_variance = it.get(Part::Variance).map(|variance| (variance.real() + eps).sqrt());
    (it.get_or(Part::Mean, 0.0), from_variance.unwrap_or_else(|| it.real(Part::Deviation)))
}

fn standardize(lines: &Lines, line: Element, centred: bool, eps: f64) {
    let statistics = (!lines.task.has_given_statistics()).then(|| {
        let moments = Variance { dtype: DType::F64, correction: 0.0, root: true, skip_nan: false };
        let (mean, spread) = if centred {
            let [spread, mean] = line.fold(&moments, |it| it.argument());
            (mean, spread)
        } else {
            let norm = Norm { dtype: DType::F64, p: 2.0 };
            let [spread, _] = line.fold(&norm, |it| it.argument() / lines.len().sqrt());
            (0.0, if lines.len() > 0.0 { spread } else { f64::NAN })
        };
        let deviation = spread.hypot(eps.sqrt());
        line.set(Part::Mean, mean);
        line.set(Part::Deviation, deviation);
        line.set(Part::Variance, spread * spread);
        (mean, deviation)
    });
    line.for_each(|it| {
        let (x, (mean, deviation)) = (it.argument(), statistics.unwrap_or_else(|| given_statistics(it, eps)));
        it.finish(standardized(x, mean, deviation) * it.get_or(Part::Weight, 1.0) + it.get_or(Part::Bias, 0.0));
        it.set(Part::Argument, x);
    });
}

fn standardized_again(it: Element, eps: f64) -> f64 {
    let (mean, deviation) = given_statistics(it, eps);
    standardized(it.argument(), mean, deviation)
}

fn weight_gradients(line: Element, eps: f64) {
    let [weight, bias] = sums(line, |it| [it.real(Part::Grad) * standardized_again(it, eps), it.real(Part::Grad)]);
    line.set(Part::GradWeight, weight);
    line.set(Part::GradBias, bias);
}

fn standardize_backward(lines: &Lines, line: Element, centred: bool, eps: f64) {
    let grad = |it: Element| it.real(Part::Grad) * it.get_or(Part::Weight, 1.0);
    let means = (!lines.task.has_given_statistics())
        .then(|| sums(line, |it| [grad(it) * standardized_again(it, eps), grad(it)]).map(|sum| sum / lines.len()));
    line.for_each(|it| {
        let through_statistics =
            |[slope, shift]: [f64; 2]| standardized_again(it, eps) * slope + if centred { shift } else { 0.0 };
        it.set(Part::GradInput, (grad(it) - means.map_or(0.0, through_statistics)) / given_statistics(it, eps).1);
    });
}

fn extreme_backward(line: Element) {
    let chosen = |it: Element| f64::from(it.argument() == it.real(Part::Output));
    let [ties] = sums(line, |it| [chosen(it)]);
    line.for_each(|it| it.set(Part::GradInput, it.real(Part::Grad) / ties * chosen(it)));
}

struct CrossEntropy<'a> {
    reduction: LossReduction,
    smoothing: f64,
    labels: &'a Indexing,
}

impl CrossEntropy<'_> {
    /// The label of a line, unless it is ignored.
    fn label(&self, line: Element) -> Option<u64> {
        line.get(Part::Target)
            .map(Scalar::integer)
            .filter(|&label| Some(label) != self.labels.ignore)
            .map(|it| it as u64)
    }

    /// How much the logarithm of a class's probability counts, unless that is not at all.
    fn share(&self, it: Element, label: u64) -> Option<Wide<f64>> {
        let own = if it.position() == label { 1.0 - self.smoothing } else { 0.0 };
        let (share, weight) = (own + self.smoothing / self.labels.len as f64, it.get_or(Part::Weight, 1.0));
        (share != 0.0 && weight != 0.0).then(|| Wide::new(share) * weight)
    }

    fn forward(&self, lines: &Lines, outputs: &[Operand]) {
        if self.reduction == LossReduction::None {
            return lines.for_each(|line| line.set(Part::Loss, self.sample(line)[0].get()));
        }
        let [loss, total] = lines.sums(|line| self.sample(line));
        let set = |part, value: Wide<f64>| {
            lines.task.output(part).map(|place| outputs[place].set(outputs[place].layout().offset, value.get()))
        };
        set(Part::Loss, if self.reduction == LossReduction::Mean { loss / total } else { loss });
        set(Part::Total, total);
    }

    /// Saves the statistics of a sample, and returns its loss and the weight of its label.
    ///
    /// A mean does not depend on the size of the weights, so it can fit where its terms are too large or too small.
    fn sample(&self, line: Element) -> [Wide<f64>; 2] {
        let Some(label) = self.label(line) else {
            line.set(Part::Peak, 0.0);
            line.set(Part::Scale, 0.0);
            return Default::default();
        };
        let [peak, sum] = line.fold(&ExpSum, |it| it.argument());
        let [gap, mass, weight] = line.sums(|it| {
            let share = self.share(it, label);
            let weight = (it.position() == label).then(|| Wide::new(it.get_or(Part::Weight, 1.0)));
            [share.map(|share| share * (peak - it.argument())), share, weight].map(Option::unwrap_or_default)
        });
        line.set(Part::Peak, peak);
        line.set(Part::Scale, mass.get() / sum);
        [gap + mass * sum.ln(), weight]
    }

    fn backward(&self, line: Element) {
        let label = self.label(line);
        line.for_each(|it| {
            let slope = |label| {
                let predicted = Wide::new(it.real(Part::Scale)) * (it.argument() - it.real(Part::Peak)).exp();
                predicted + -self.share(it, label).unwrap_or_default()
            };
            let gradient = |label| slope(label) * it.real(Part::Grad) / Wide::new(it.get_or(Part::Total, 1.0));
            it.set(Part::GradInput, label.map_or(0.0, |label| gradient(label).get()));
        });
    }
}
