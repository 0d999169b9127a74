//! Softmax, norm and loss methods.

use super::Tensor;
use crate::layout::Few;
use crate::{LossOptions, NormOptions, Operation, Result, SoftmaxOptions};

/// # Normalisations
///
/// Each takes `f16`, `bf16`, `f32` or `f64`, computes in `f32` or `f64`, and rounds once. Weights and biases have the
/// input's type or `f32`. The [`Operation`] of the same name can also return statistics, fuse
/// [expressions](crate::Expr), and give a [backward pass](Operation::backward).
///
/// Each fails for other types, for shapes that do not match, and for an `eps` that is negative or not finite.
impl Tensor {
    /// `exp(x) / sum(exp(x))` along a dimension. For a mask, use [`Operation::softmax`].
    ///
    /// ```
    /// # use longstride::{Device, Tensor};
    /// let x = Tensor::from_slice(&Device::cpu(), &[3], &[1000., f32::NEG_INFINITY, 1000.])?;
    /// assert_eq!(x.softmax(-1)?.to_vec::<f32>()?, [0.5, 0., 0.5]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    pub fn softmax(&self, options: impl Into<SoftmaxOptions>) -> Result<Tensor> {
        Operation::softmax(options).single(&[self])
    }

    /// The logarithm of [`softmax`](Self::softmax), also where that would round to 0.
    ///
    /// ```
    /// # use longstride::{Device, Tensor};
    /// let x = Tensor::from_slice(&Device::cpu(), &[2], &[1000f32, 0.])?;
    /// assert_eq!(x.log_softmax(-1)?.to_vec::<f32>()?, [0., -1000.]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    pub fn log_softmax(&self, options: impl Into<SoftmaxOptions>) -> Result<Tensor> {
        Operation::log_softmax(options).single(&[self])
    }

    /// `(x - mean) / sqrt(variance + eps) * weight + bias`, with the biased statistics of the last `dims` dimensions.
    /// `weight` and `bias` have the shape of those.
    ///
    /// ```
    /// # use longstride::{Device, Tensor};
    /// let x = Tensor::from_slice(&Device::cpu(), &[2, 2], &[1f32, 3., 20., 10.])?;
    /// assert_eq!(x.layer_norm(1, None, None, 0.0)?.to_vec::<f32>()?, [-1., 1., 1., -1.]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    pub fn layer_norm(&self, dims: usize, weight: Option<&Tensor>, bias: Option<&Tensor>, eps: f64) -> Result<Tensor> {
        normalize(|options| Operation::layer_norm(dims, options), &[self], weight, bias, eps)
    }

    /// `x / sqrt(mean(x^2) + eps) * weight` over the last `dims` dimensions, whose shape `weight` has.
    ///
    /// ```
    /// # use longstride::{Device, Tensor};
    /// let x = Tensor::from_slice(&Device::cpu(), &[4], &[0f32, 6., 0., 0.])?;
    /// assert_eq!(x.rms_norm(1, None, 0.0)?.to_vec::<f32>()?, [0., 2., 0., 0.]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    pub fn rms_norm(&self, dims: usize, weight: Option<&Tensor>, eps: f64) -> Result<Tensor> {
        normalize(|options| Operation::rms_norm(dims, options), &[self], weight, None, eps)
    }

    /// As [`layer_norm`](Self::layer_norm), over each of so many `groups` of channels in each sample of
    /// `[batch, channels, ...]`. `weight` and `bias` have an element for each channel. The rank is at most 7.
    ///
    /// ```
    /// # use longstride::{Device, Tensor};
    /// let x = Tensor::from_slice(&Device::cpu(), &[1, 4], &[1f32, 3., 20., 10.])?;
    /// assert_eq!(x.group_norm(2, None, None, 0.0)?.to_vec::<f32>()?, [-1., 1., 1., -1.]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    pub fn group_norm(&self, groups: u64, weight: Option<&Tensor>, bias: Option<&Tensor>, eps: f64) -> Result<Tensor> {
        normalize(|options| Operation::group_norm(groups, options), &[self], weight, bias, eps)
    }

    /// As [`layer_norm`](Self::layer_norm), over each channel of `[batch, channels, ...]`. `weight` and `bias` have an
    /// element for each channel.
    ///
    /// ```
    /// # use longstride::{Device, Tensor};
    /// let x = Tensor::from_slice(&Device::cpu(), &[2, 2], &[1f32, 20., 3., 10.])?;
    /// assert_eq!(x.batch_norm(None, None, 0.0)?.to_vec::<f32>()?, [-1., 1., 1., -1.]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    pub fn batch_norm(&self, weight: Option<&Tensor>, bias: Option<&Tensor>, eps: f64) -> Result<Tensor> {
        normalize(Operation::batch_norm, &[self], weight, bias, eps)
    }

    /// [`batch_norm`](Self::batch_norm) with a given `mean` and `variance` of each channel, in the input's type or `f32`.
    ///
    /// ```
    /// # use longstride::{Device, Tensor};
    /// let x = Tensor::from_slice(&Device::cpu(), &[2, 1], &[1f32, 9.])?;
    /// let [mean, variance] = [1f32, 4.].map(|value| Tensor::from_slice(x.device(), &[1], &[value]));
    /// assert_eq!(x.batch_norm_inference(&mean?, &variance?, None, None, 0.0)?.to_vec::<f32>()?, [0., 4.]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    pub fn batch_norm_inference(
        &self,
        mean: &Tensor,
        variance: &Tensor,
        weight: Option<&Tensor>,
        bias: Option<&Tensor>,
        eps: f64,
    ) -> Result<Tensor> {
        normalize(Operation::batch_norm_inference, &[self, mean, variance], weight, bias, eps)
    }

    /// The cross-entropy of logits `[batch, classes, ...]` or `[classes]`. `target` has the label of each sample, in the
    /// shape without the classes, as `i32`, `u32` or `i64`. For class weights, use [`Operation::cross_entropy`].
    ///
    /// ```
    /// use longstride::{Device, LossOptions, LossReduction, Tensor};
    ///
    /// let logits = Tensor::from_slice(&Device::cpu(), &[2, 2], &[0f32, 100., 3., 4.])?;
    /// let labels = Tensor::from_slice(logits.device(), &[2], &[0, -100])?;
    /// let loss = logits.cross_entropy(&labels, LossOptions::from(LossReduction::Mean).ignore(-100))?;
    /// assert_eq!(loss.to_vec::<f32>()?, [100.]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    ///
    /// # Errors
    /// Also [`Error::IndexOutOfRange`](crate::Error::IndexOutOfRange), which
    /// [can be late](crate::manual::tensors#when-errors-surface), for a label that is neither a class nor ignored.
    pub fn cross_entropy(&self, target: &Tensor, options: impl Into<LossOptions>) -> Result<Tensor> {
        Operation::cross_entropy(options).single(&[self, target])
    }
}

fn normalize(
    operation: impl FnOnce(NormOptions) -> Operation,
    inputs: &[&Tensor],
    weight: Option<&Tensor>,
    bias: Option<&Tensor>,
    eps: f64,
) -> Result<Tensor> {
    let inputs: Few<_> = inputs.iter().copied().chain(weight).chain(bias).collect();
    operation(NormOptions::new(eps).weight(weight.is_some()).bias(bias.is_some())).single(&inputs)
}
