//! The arguments of softmax, the norms and cross-entropy.

use crate::DType;

/// The dimension of a softmax, and what is done to its input first. A dimension converts into this.
///
/// ```
/// use longstride::{DType, SoftmaxOptions};
///
/// let attention = SoftmaxOptions::from(-1).scale(0.125).mask(true).dtype(DType::F32);
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct SoftmaxOptions {
    pub(super) dim: isize,
    pub(super) scale: Option<f64>,
    pub(super) mask: bool,
    pub(super) dtype: Option<DType>,
}

impl SoftmaxOptions {
    /// Multiplies the input by `scale`.
    pub fn scale(self, scale: f64) -> Self {
        Self { scale: Some(scale), ..self }
    }

    /// Whether there is an input `mask`, which is broadcast and added after the scale. It has the input's type or `f32`.
    pub fn mask(self, mask: bool) -> Self {
        Self { mask, ..self }
    }

    /// Sets the type of the result, which is otherwise that of the input.
    pub fn dtype(self, dtype: DType) -> Self {
        Self { dtype: Some(dtype), ..self }
    }
}

impl From<isize> for SoftmaxOptions {
    fn from(dim: isize) -> Self {
        Self { dim, scale: None, mask: false, dtype: None }
    }
}

/// The `eps` of a norm, and which further inputs and outputs it has.
///
/// ```
/// let for_training = longstride::NormOptions::new(1e-5).weight(true).bias(true).statistics(true);
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct NormOptions {
    pub(super) eps: f64,
    pub(super) weight: bool,
    pub(super) bias: bool,
    pub(super) statistics: bool,
    pub(super) argument: bool,
}

impl NormOptions {
    /// `eps` is added to the variance, or to the mean square, before its root is taken.
    pub fn new(eps: f64) -> Self {
        Self { eps, weight: false, bias: false, statistics: false, argument: false }
    }

    /// Whether there is an input `weight`, which multiplies the normalised values. It has the input's type or `f32`.
    pub fn weight(self, weight: bool) -> Self {
        Self { weight, ..self }
    }

    /// Whether there is an input `bias`, which is added last. It has the input's type or `f32`.
    pub fn bias(self, bias: bool) -> Self {
        Self { bias, ..self }
    }

    /// Whether the [statistics](crate::manual::normalizations#statistics) are outputs, as the backward pass needs.
    pub fn statistics(self, statistics: bool) -> Self {
        Self { statistics, ..self }
    }

    /// Whether the values that are normalised are an output, `argument`. Under [`of`](crate::Operation::of), that keeps
    /// a residual sum for the next layer.
    pub fn argument(self, argument: bool) -> Self {
        Self { argument, ..self }
    }
}

/// How the losses of all samples become a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum LossReduction {
    /// Each sample keeps its own.
    None,
    /// Their sum, over that of the weights of their labels.
    Mean,
    /// Their sum.
    Sum,
}

/// The arguments of cross-entropy. A [`LossReduction`] converts into this.
///
/// ```
/// use longstride::{DType, LossOptions, LossReduction};
///
/// let options = LossOptions::from(LossReduction::Mean).ignore(-100).smoothing(0.1).dtype(DType::F32);
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct LossOptions {
    pub(super) reduction: LossReduction,
    pub(super) ignore: Option<i64>,
    pub(super) smoothing: f64,
    pub(super) weight: bool,
    pub(super) statistics: bool,
    pub(super) dtype: Option<DType>,
}

impl LossOptions {
    /// Samples with this label have no loss, no weight and no gradient. By default, no label is ignored.
    pub fn ignore(self, label: i64) -> Self {
        Self { ignore: Some(label), ..self }
    }

    /// Takes this share, from 0 to 1, away from each label and spreads it evenly over all classes.
    pub fn smoothing(self, smoothing: f64) -> Self {
        Self { smoothing, ..self }
    }

    /// Whether there is an input `weight`, with an element for each class. It has the logits' type or `f32`.
    pub fn weight(self, weight: bool) -> Self {
        Self { weight, ..self }
    }

    /// Whether the [statistics](crate::manual::normalizations#statistics) are outputs, as the backward pass needs.
    pub fn statistics(self, statistics: bool) -> Self {
        Self { statistics, ..self }
    }

    /// Sets the type of the loss, which is otherwise that of the logits.
    pub fn dtype(self, dtype: DType) -> Self {
        Self { dtype: Some(dtype), ..self }
    }
}

impl From<LossReduction> for LossOptions {
    fn from(reduction: LossReduction) -> Self {
        Self { reduction, ignore: None, smoothing: 0.0, weight: false, statistics: false, dtype: None }
    }
}
