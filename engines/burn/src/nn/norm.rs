//! Layer, RMS, group and batch norms.

use burn::config::Config;
use burn::module::{Param, RunningState};
use burn::nn;
use burn::tensor::{Device, Tensor};
use longstride::{NormOptions, Operation};

use super::wrapper::wraps;
use crate::autodiff::{Layer, Outputs};

type Weight = Param<Tensor<1>>;

/// `operation` is told whether a backward pass will follow, through its options.
fn normalize<const D: usize>(
    names: [&'static str; 2],
    operation: impl FnOnce(NormOptions) -> Operation,
    epsilon: f64,
    [gamma, beta]: [Option<&Weight>; 2],
    input: Tensor<D>,
) -> Result<Outputs, Tensor<D>> {
    let options = NormOptions::new(epsilon).weight(gamma.is_some()).bias(beta.is_some());
    let parameters = [gamma, beta].into_iter().flatten().map(|weight| weight.val().into_dispatch()).collect();
    Layer { names, operation: |trains| operation(options.statistics(trains)), parameters, constants: Vec::new() }
        .apply(input)
}

fn first<const D: usize>(outputs: Outputs) -> Tensor<D> {
    Tensor::from_dispatch(outputs.first)
}

/// As [`burn::nn::LayerNormConfig`].
#[derive(Config, Debug)]
pub struct LayerNormConfig {
    /// The length of the last dimension.
    pub d_model: usize,
    /// Added to the variance.
    #[config(default = 1e-5)]
    pub epsilon: f64,
    /// Whether there is a `beta`.
    #[config(default = true)]
    pub bias: bool,
}

impl LayerNormConfig {
    /// A new module.
    pub fn init(&self, device: &Device) -> LayerNorm {
        let Self { d_model, epsilon, bias } = *self;
        LayerNorm { inner: nn::LayerNormConfig { d_model, epsilon, bias }.init(device), epsilon }
    }
}

/// As [`burn::nn::LayerNorm`].
#[derive(Clone, Debug)]
pub struct LayerNorm {
    inner: nn::LayerNorm,
    /// burn's is private.
    epsilon: f64,
}

wraps!(LayerNorm, nn::LayerNorm);

impl LayerNorm {
    /// Normalises the last dimension.
    pub fn forward<const D: usize>(&self, input: Tensor<D>) -> Tensor<D> {
        let (names, weights) = (["layer_norm", "layer_norm_backward"], [Some(&self.gamma), self.beta.as_ref()]);
        let outputs = normalize(names, |options| Operation::layer_norm(1, options), self.epsilon, weights, input);
        outputs.map_or_else(|input| self.inner.forward(input), first)
    }
}

/// As [`burn::nn::RmsNormConfig`].
#[derive(Config, Debug)]
pub struct RmsNormConfig {
    /// The length of the last dimension.
    pub d_model: usize,
    /// Added to the mean square.
    #[config(default = 1e-5)]
    pub epsilon: f64,
}

impl RmsNormConfig {
    /// A new module.
    pub fn init(&self, device: &Device) -> RmsNorm {
        RmsNorm { inner: nn::RmsNormConfig { d_model: self.d_model, epsilon: self.epsilon }.init(device) }
    }
}

/// As [`burn::nn::RmsNorm`].
#[derive(Clone, Debug)]
pub struct RmsNorm {
    inner: nn::RmsNorm,
}

wraps!(RmsNorm, nn::RmsNorm);

impl RmsNorm {
    /// Normalises the last dimension.
    pub fn forward<const D: usize>(&self, input: Tensor<D>) -> Tensor<D> {
        let (names, weights) = (["rms_norm", "rms_norm_backward"], [Some(&self.gamma), None]);
        let outputs = normalize(names, |options| Operation::rms_norm(1, options), self.epsilon, weights, input);
        outputs.map_or_else(|input| self.inner.forward(input), first)
    }
}

/// As [`burn::nn::GroupNormConfig`].
#[derive(Config, Debug)]
pub struct GroupNormConfig {
    /// It must divide `num_channels`.
    pub num_groups: usize,
    /// The length of dimension 1.
    pub num_channels: usize,
    /// Added to the variance.
    #[config(default = 1e-5)]
    pub epsilon: f64,
    /// Whether there are a `gamma` and a `beta`.
    #[config(default = true)]
    pub affine: bool,
}

impl GroupNormConfig {
    /// A new module.
    pub fn init(&self, device: &Device) -> GroupNorm {
        let Self { num_groups, num_channels, epsilon, affine } = *self;
        GroupNorm { inner: nn::GroupNormConfig { num_groups, num_channels, epsilon, affine }.init(device) }
    }
}

/// As [`burn::nn::GroupNorm`].
#[derive(Clone, Debug)]
pub struct GroupNorm {
    inner: nn::GroupNorm,
}

wraps!(GroupNorm, nn::GroupNorm);

impl GroupNorm {
    /// Normalises each group of channels of each sample.
    pub fn forward<const D: usize>(&self, input: Tensor<D>) -> Tensor<D> {
        // Without weights, nothing else would notice the wrong number of channels.
        if input.dims().get(1) != Some(&self.num_channels) {
            return self.inner.forward(input);
        }
        let weights = [&self.gamma, &self.beta].map(|weight| weight.as_ref().filter(|_| self.affine));
        let operation = |options| Operation::group_norm(self.num_groups as u64, options);
        let outputs = normalize(["group_norm", "group_norm_backward"], operation, self.epsilon, weights, input);
        outputs.map_or_else(|input| self.inner.forward(input), first)
    }
}

/// As [`burn::nn::BatchNormConfig`].
#[derive(Config, Debug)]
pub struct BatchNormConfig {
    /// The length of dimension 1.
    pub num_features: usize,
    /// Added to the variance.
    #[config(default = 1e-5)]
    pub epsilon: f64,
    /// The share of a batch in the running statistics.
    #[config(default = 0.1)]
    pub momentum: f64,
}

impl BatchNormConfig {
    /// A new module.
    pub fn init(&self, device: &Device) -> BatchNorm {
        let Self { num_features, epsilon, momentum } = *self;
        BatchNorm { inner: nn::BatchNormConfig { num_features, epsilon, momentum }.init(device) }
    }
}

/// As [`burn::nn::BatchNorm`].
#[derive(Clone, Debug)]
pub struct BatchNorm {
    inner: nn::BatchNorm,
}

wraps!(BatchNorm, nn::BatchNorm);

impl BatchNorm {
    /// Normalises each channel. In inference that is elementwise, and is left to burn to fuse with what follows.
    pub fn forward<const D: usize>(&self, input: Tensor<D>) -> Tensor<D> {
        if !(input.device().is_autodiff() && self.training.is_enabled()) {
            return self.inner.forward(input);
        }
        let (names, weights) = (["batch_norm", "batch_norm_backward"], [Some(&self.gamma), Some(&self.beta)]);
        let operation = |options: NormOptions| Operation::batch_norm(options.statistics(true));
        match normalize(names, operation, self.epsilon, weights, input) {
            Ok(outputs) => {
                self.track(&self.running_mean, outputs.statistic("mean"));
                self.track(&self.running_var, outputs.statistic("variance"));
                first(outputs)
            }
            Err(input) => self.inner.forward(input),
        }
    }

    fn track(&self, running: &RunningState<Tensor<1>>, of_batch: Tensor<1>) {
        let old = running.value_sync().to_device(&of_batch.device());
        let share = of_batch.cast(old.dtype()) * self.momentum;
        running.update((old * (1.0 - self.momentum) + share).detach());
    }
}
