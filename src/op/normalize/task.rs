//! A normalisation whose arguments have been checked.

use super::options::LossReduction;
use crate::DType;
use crate::layout::PerDim;
use crate::op::expr::{INPUT_NAMES, MAX_EXPR_INPUTS};
use crate::op::formula::Formula;
use crate::op::indexing::Indexing;
use crate::op::real::Real;

/// A fold of each *line* of elements, whose result is applied to that line again.
///
/// All operands have one rank. Inputs are broadcast to the whole shape, and an output has length 1 along each dimension
/// that it sums over.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Normalization {
    pub method: Method,
    pub backward: bool,
    /// The dimensions along which a line runs.
    pub along: PerDim<bool>,
    /// The type of the arithmetic and of the statistics.
    pub wide: DType,
    pub inputs: Vec<Part>,
    pub outputs: Vec<Part>,
    /// Makes the values that are normalised, from the first inputs. Without it, they are `Input(0)`.
    pub before: Option<Formula>,
    /// Makes the output. Its input 0 is the normalised value, and the others are `Extra`.
    pub after: Option<Formula>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Method {
    Softmax {
        log: bool,
        scale: Option<Real>,
    },
    /// `(x - mean) / deviation * weight + bias`, with a mean of 0 unless it is `centred`.
    Standardize {
        centred: bool,
        eps: Real,
    },
    /// Its lines are the classes of a sample. Labels are checked before anything is written.
    CrossEntropy {
        reduction: LossReduction,
        smoothing: Real,
        labels: Indexing,
    },
    /// Only a backward pass: the elements that equal the line's extreme share its gradient.
    Extreme,
}

/// What an operand is to a normalisation. The manual defines each under its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Part {
    Input(usize),
    Extra(usize),
    Mask,
    Weight,
    Bias,
    Target,
    Output,
    Argument,
    Loss,
    Mean,
    Deviation,
    Variance,
    Peak,
    Scale,
    Total,
    Grad,
    GradInput,
    GradWeight,
    GradBias,
}

impl Part {
    pub fn name(self) -> &'static str {
        const EXTRA_NAMES: [&str; MAX_EXPR_INPUTS - 1] = ["extra1", "extra2", "extra3", "extra4", "extra5"];
        match self {
            Self::Input(number) => INPUT_NAMES[number],
            Self::Extra(number) => EXTRA_NAMES[number - 1],
            Self::Mask => "mask",
            Self::Weight => "weight",
            Self::Bias => "bias",
            Self::Target => "target",
            Self::Output => "output",
            Self::Argument => "argument",
            Self::Loss => "loss",
            Self::Mean => "mean",
            Self::Deviation => "deviation",
            Self::Variance => "variance",
            Self::Peak => "peak",
            Self::Scale => "scale",
            Self::Total => "total",
            Self::Grad => "grad",
            Self::GradInput => "grad_input",
            Self::GradWeight => "grad_weight",
            Self::GradBias => "grad_bias",
        }
    }

    /// Whether an output has an element for each of the input.
    pub fn is_elementwise(self) -> bool {
        matches!(self, Self::Output | Self::Argument | Self::GradInput)
    }
}

impl Normalization {
    pub fn input(&self, part: Part) -> Option<usize> {
        self.inputs.iter().position(|&it| it == part)
    }

    pub fn output(&self, part: Part) -> Option<usize> {
        self.outputs.iter().position(|&it| it == part)
    }

    /// Whether the mean and the variance are inputs, so that nothing depends on the rest of a line.
    pub fn has_given_statistics(&self) -> bool {
        self.inputs.contains(&Part::Variance)
    }
}
