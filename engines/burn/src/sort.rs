//! Replacements for the methods of the same names on burn's tensors, which sort on the CPU.
//!
//! These stay on the GPU and wait for nothing. They are stable, and NaN sorts above all numbers.

use burn::backend::DispatchTensor;
use burn::tensor::kind::Ordered;
use burn::tensor::{AsIndex, Int, Tensor};
use longstride::{Operation, SortOptions};

use crate::dispatch::{constant, is_tracked, lazy};
use crate::lazy::{Call, Value};
use crate::stream::our_type;

/// As `tensor.sort(dim)`.
pub fn sort<const D: usize, K: Ordered>(tensor: Tensor<D, K>, dim: impl AsIndex) -> Tensor<D, K> {
    sort_with_indices(tensor, dim).0
}

/// As `tensor.sort_descending(dim)`.
pub fn sort_descending<const D: usize, K: Ordered>(tensor: Tensor<D, K>, dim: impl AsIndex) -> Tensor<D, K> {
    sort_descending_with_indices(tensor, dim).0
}

/// As `tensor.sort_with_indices(dim)`.
pub fn sort_with_indices<const D: usize, K: Ordered>(
    tensor: Tensor<D, K>,
    dim: impl AsIndex,
) -> (Tensor<D, K>, Tensor<D, Int>) {
    with_indices(&tensor, dim.as_index(), false).unwrap_or_else(|| tensor.sort_with_indices(dim))
}

/// As `tensor.sort_descending_with_indices(dim)`.
pub fn sort_descending_with_indices<const D: usize, K: Ordered>(
    tensor: Tensor<D, K>,
    dim: impl AsIndex,
) -> (Tensor<D, K>, Tensor<D, Int>) {
    with_indices(&tensor, dim.as_index(), true).unwrap_or_else(|| tensor.sort_descending_with_indices(dim))
}

/// As `tensor.argsort(dim)`.
pub fn argsort<const D: usize, K: Ordered>(tensor: Tensor<D, K>, dim: impl AsIndex) -> Tensor<D, Int> {
    indices(&tensor, dim.as_index(), false).unwrap_or_else(|| tensor.argsort(dim))
}

/// As `tensor.argsort_descending(dim)`.
pub fn argsort_descending<const D: usize, K: Ordered>(tensor: Tensor<D, K>, dim: impl AsIndex) -> Tensor<D, Int> {
    indices(&tensor, dim.as_index(), true).unwrap_or_else(|| tensor.argsort_descending(dim))
}

fn with_indices<const D: usize, K: Ordered>(
    tensor: &Tensor<D, K>,
    dim: isize,
    descending: bool,
) -> Option<(Tensor<D, K>, Tensor<D, Int>)> {
    if is_tracked(&tensor.clone().into_dispatch()) {
        // burn knows the gradient of a gather.
        let indices = indices(tensor, dim, descending)?;
        return Some((tensor.clone().gather(dim, indices.clone()), indices));
    }
    let mut outputs = run("sort", Operation::sort, tensor, dim, descending)?;
    Some((Tensor::from_dispatch(outputs.remove(0)), Tensor::from_dispatch(outputs.remove(0))))
}

fn indices<const D: usize, K: Ordered>(tensor: &Tensor<D, K>, dim: isize, descending: bool) -> Option<Tensor<D, Int>> {
    Some(Tensor::from_dispatch(run("argsort", Operation::argsort, tensor, dim, descending)?.remove(0)))
}

/// `None` if the sort is left to burn.
fn run<const D: usize, K: Ordered>(
    name: &'static str,
    make: fn(SortOptions) -> Operation,
    tensor: &Tensor<D, K>,
    dim: isize,
    descending: bool,
) -> Option<Vec<DispatchTensor>> {
    let options =
        SortOptions::from(dim).descending(descending).dtype(our_type(tensor.device().settings().int_dtype.into())?);
    let tensor = tensor.clone().into_dispatch();
    let input = lazy(&tensor)?;
    let outputs = Call::new(name, make(options), &[input])?.enqueue(vec![Value::new(input.clone())]);
    Some(outputs.into_iter().map(|(_, value)| constant(value.tensor, tensor.autodiff)).collect())
}
