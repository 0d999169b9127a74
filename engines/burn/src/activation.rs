//! Replacements for the functions of the same names in `burn::tensor::activation`.

use burn::tensor::{AsIndex, Tensor, activation};
use longstride::Operation;

use crate::autodiff::Layer;

/// As [`burn::tensor::activation::softmax`], in one pass where a line fits on the chip, and with one for its gradient.
pub fn softmax<const D: usize>(tensor: Tensor<D>, dim: impl AsIndex) -> Tensor<D> {
    let operation = Operation::softmax(dim.as_index());
    apply(["softmax", "softmax_backward"], operation, tensor).unwrap_or_else(|tensor| activation::softmax(tensor, dim))
}

/// As [`burn::tensor::activation::log_softmax`], in the passes of [`softmax`].
pub fn log_softmax<const D: usize>(tensor: Tensor<D>, dim: impl AsIndex) -> Tensor<D> {
    let operation = Operation::log_softmax(dim.as_index());
    apply(["log_softmax", "log_softmax_backward"], operation, tensor)
        .unwrap_or_else(|tensor| activation::log_softmax(tensor, dim))
}

fn apply<const D: usize>(
    names: [&'static str; 2],
    operation: Operation,
    tensor: Tensor<D>,
) -> Result<Tensor<D>, Tensor<D>> {
    let layer = Layer { names, operation: |_| operation, parameters: Vec::new(), constants: Vec::new() };
    layer.apply(tensor).map(|outputs| Tensor::from_dispatch(outputs.first))
}
