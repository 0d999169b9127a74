//! Cross-entropy.

use burn::config::Config;
use burn::nn::loss;
use burn::tensor::{Device, Int, Tensor};
use longstride::{LossOptions, LossReduction, Operation};

use super::wrapper::wraps;
use crate::autodiff::Layer;
use crate::dispatch::cube_device;

/// As [`burn::nn::loss::CrossEntropyLossConfig`].
#[derive(Config, Debug)]
pub struct CrossEntropyLossConfig {
    /// Labels whose samples are left out.
    pub pad_tokens: Option<Vec<usize>>,
    /// A weight for each class.
    pub weights: Option<Vec<f32>>,
    /// The share of each label that is spread over all classes.
    pub smoothing: Option<f32>,
    /// Whether the input has logits. A loss of probabilities is left to burn.
    #[config(default = true)]
    pub logits: bool,
}

impl CrossEntropyLossConfig {
    /// A new module.
    pub fn init(&self, device: &Device) -> CrossEntropyLoss {
        let Self { pad_tokens, weights, smoothing, logits } = self.clone();
        CrossEntropyLoss { inner: loss::CrossEntropyLossConfig { pad_tokens, weights, smoothing, logits }.init(device) }
    }
}

/// As [`burn::nn::loss::CrossEntropyLoss`], with no temporary of the logits' size.
///
/// A label that is neither a class nor a pad token is an error of the next [`sync`](crate::sync).
#[derive(Clone, Debug)]
pub struct CrossEntropyLoss {
    inner: loss::CrossEntropyLoss,
}

wraps!(CrossEntropyLoss, loss::CrossEntropyLoss);

impl CrossEntropyLoss {
    /// A loss that leaves out the samples whose label is `pad_index`.
    pub fn new(pad_index: Option<usize>, device: &Device) -> Self {
        Self { inner: loss::CrossEntropyLoss::new(pad_index, device) }
    }

    /// The mean loss of `[samples, classes]` logits.
    pub fn forward(&self, logits: Tensor<2>, targets: Tensor<1, Int>) -> Tensor<1> {
        // The replays of a graph could not report a bad label.
        let is_captured = cube_device(&logits.device()).is_some_and(|device| device.client().is_capturing());
        if !self.logits || is_captured {
            return self.inner.forward(logits, targets);
        }
        let smoothing = self.smoothing.unwrap_or(0.0).into();
        let mut options = LossOptions::from(LossReduction::Mean).smoothing(smoothing).weight(self.weights.is_some());
        let mut labels = targets.clone();
        if let Some([ignored, others @ ..]) = self.pad_tokens.as_deref() {
            options = options.ignore(*ignored as i64);
            for &other in others {
                labels = labels.clone().mask_fill(labels.equal_scalar(other as i64), *ignored as i64);
            }
        }
        let layer = Layer {
            names: ["cross_entropy", "cross_entropy_backward"],
            operation: |trains| Operation::cross_entropy(options.statistics(trains)),
            parameters: Vec::new(),
            constants: [labels.into_dispatch()]
                .into_iter()
                .chain(self.weights.clone().map(Tensor::into_dispatch))
                .collect(),
        };
        layer
            .apply(logits)
            .map_or_else(|logits| self.inner.forward(logits, targets), |it| Tensor::from_dispatch(it.first))
    }
}
