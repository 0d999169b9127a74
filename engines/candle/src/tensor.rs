//! The methods that candle's tensors gain.

use candle_core::shape::Dim;
use candle_core::{Result, Tensor, bail};
use longstride::{DType, Divisor, Indices, LossOptions, LossReduction, NormOptions, Operation};
use longstride::{ScanOptions, SortOptions, TopkOptions, Window};

use crate::autograd::{differentiable, record};
use crate::gradients;
use crate::storage::{our_type, run, run_one, widened};

/// longstride's operations as methods of candle's `Tensor`. Each has a backward pass, and takes any strides.
///
/// Results are contiguous, and positions are `u32`. NaN, infinity and ties follow PyTorch.
pub trait LongstrideExt {
    /// The largest element of each window, in the last one to three dimensions.
    fn max_pool(&self, window: &Window) -> Result<Tensor>;

    /// The average of each window, in the last one to three dimensions.
    fn avg_pool(&self, window: &Window, divisor: Divisor) -> Result<Tensor>;

    /// A max pool whose windows divide the last dimensions into `output_size`.
    fn adaptive_max_pool(&self, output_size: &[usize]) -> Result<Tensor>;

    /// An average pool whose windows divide the last dimensions into `output_size`.
    fn adaptive_avg_pool(&self, output_size: &[usize]) -> Result<Tensor>;

    /// The softmax along `dim`.
    fn softmax(&self, dim: impl Dim) -> Result<Tensor>;

    /// The logarithm of the softmax along `dim`.
    fn log_softmax(&self, dim: impl Dim) -> Result<Tensor>;

    /// A layer norm over as many of the last dimensions as `weight` has. Weights may be `f32` beside 16-bit data.
    fn layer_norm(&self, weight: &Tensor, bias: Option<&Tensor>, eps: f64) -> Result<Tensor>;

    /// An RMS norm over as many of the last dimensions as `weight` has.
    fn rms_norm(&self, weight: &Tensor, eps: f64) -> Result<Tensor>;

    /// A norm of each of so many `groups` of the channels, which are dimension 1.
    fn group_norm(&self, groups: usize, weight: Option<&Tensor>, bias: Option<&Tensor>, eps: f64) -> Result<Tensor>;

    /// A norm of each channel by the statistics of this batch. Also returns their means and biased variances.
    fn batch_norm(&self, weight: Option<&Tensor>, bias: Option<&Tensor>, eps: f64) -> Result<(Tensor, Tensor, Tensor)>;

    /// The mean loss of these logits, whose classes are dimension 1. A bad label is an error, on a GPU a
    /// [late one](crate::synchronize).
    fn cross_entropy(&self, labels: &Tensor) -> Result<Tensor>;

    /// The same with a weight for each class, which gets no gradient, and with an ignored label, smoothing or another
    /// reduction in `options`.
    fn cross_entropy_with(&self, labels: &Tensor, weights: Option<&Tensor>, options: LossOptions) -> Result<Tensor>;

    /// The cumulative sum along `dim`, in this tensor's type. A method named `cumsum` would be hidden by candle's.
    fn running_sum(&self, dim: impl Dim) -> Result<Tensor>;

    /// The cumulative product along `dim`, in this tensor's type.
    fn running_product(&self, dim: impl Dim) -> Result<Tensor>;

    /// The logarithm of the cumulative sum of exponentials along `dim`.
    fn running_log_sum_exp(&self, dim: impl Dim) -> Result<Tensor>;

    /// The cumulative maximum along `dim`, and where each came from.
    fn running_max(&self, dim: impl Dim) -> Result<(Tensor, Tensor)>;

    /// The cumulative minimum along `dim`, and where each came from.
    fn running_min(&self, dim: impl Dim) -> Result<(Tensor, Tensor)>;

    /// The `k` largest along `dim`, from the largest down, and where each came from.
    fn topk(&self, k: usize, dim: impl Dim) -> Result<(Tensor, Tensor)>;

    /// A stable sort along `dim`, and where each element came from.
    fn sort(&self, dim: impl Dim, descending: bool) -> Result<(Tensor, Tensor)>;

    /// The positions of [`sort`](Self::sort) alone.
    fn argsort(&self, dim: impl Dim, descending: bool) -> Result<Tensor>;
}

impl LongstrideExt for Tensor {
    fn max_pool(&self, window: &Window) -> Result<Tensor> {
        unary(self, Operation::max_pool(window, self.track_op().then_some(Indices::Compact)))
    }

    fn avg_pool(&self, window: &Window, divisor: Divisor) -> Result<Tensor> {
        unary(self, Operation::avg_pool(window, divisor))
    }

    fn adaptive_max_pool(&self, output_size: &[usize]) -> Result<Tensor> {
        unary(self, Operation::adaptive_max_pool(&widened(output_size), self.track_op().then_some(Indices::Compact)))
    }

    fn adaptive_avg_pool(&self, output_size: &[usize]) -> Result<Tensor> {
        unary(self, Operation::adaptive_avg_pool(&widened(output_size)))
    }

    fn softmax(&self, dim: impl Dim) -> Result<Tensor> {
        unary(self, Operation::softmax(index(self, dim, "softmax")?))
    }

    fn log_softmax(&self, dim: impl Dim) -> Result<Tensor> {
        unary(self, Operation::log_softmax(index(self, dim, "log_softmax")?))
    }

    fn layer_norm(&self, weight: &Tensor, bias: Option<&Tensor>, eps: f64) -> Result<Tensor> {
        Ok(norm(self, [Some(weight), bias], eps, |options| Operation::layer_norm(weight.rank(), options))?.0)
    }

    fn rms_norm(&self, weight: &Tensor, eps: f64) -> Result<Tensor> {
        Ok(norm(self, [Some(weight), None], eps, |options| Operation::rms_norm(weight.rank(), options))?.0)
    }

    fn group_norm(&self, groups: usize, weight: Option<&Tensor>, bias: Option<&Tensor>, eps: f64) -> Result<Tensor> {
        Ok(norm(self, [weight, bias], eps, |options| Operation::group_norm(groups as u64, options))?.0)
    }

    fn batch_norm(&self, weight: Option<&Tensor>, bias: Option<&Tensor>, eps: f64) -> Result<(Tensor, Tensor, Tensor)> {
        let (y, statistics) =
            norm(self, [weight, bias], eps, |options| Operation::batch_norm(options.statistics(true)))?;
        let [("mean", mean), .., ("variance", variance)] = &statistics[..] else { bail!("there are no statistics") };
        Ok((y, mean.clone(), variance.clone()))
    }

    fn cross_entropy(&self, labels: &Tensor) -> Result<Tensor> {
        self.cross_entropy_with(labels, None, LossReduction::Mean.into())
    }

    fn cross_entropy_with(&self, labels: &Tensor, weights: Option<&Tensor>, options: LossOptions) -> Result<Tensor> {
        let loss = Operation::cross_entropy(options.weight(weights.is_some()).statistics(self.track_op()));
        Ok(differentiable(loss, &[self], &Vec::from_iter([labels].into_iter().chain(weights)))?.0)
    }

    fn running_sum(&self, dim: impl Dim) -> Result<Tensor> {
        scan(self, dim, Operation::cumsum, |_, _, grad, dim| gradients::of_running_sum(grad, dim))
    }

    fn running_product(&self, dim: impl Dim) -> Result<Tensor> {
        scan(self, dim, Operation::cumprod, |x, _, grad, dim| gradients::of_running_product(x, grad, dim))
    }

    fn running_log_sum_exp(&self, dim: impl Dim) -> Result<Tensor> {
        scan(self, dim, Operation::logcumsumexp, gradients::of_running_log_sum_exp)
    }

    fn running_max(&self, dim: impl Dim) -> Result<(Tensor, Tensor)> {
        select(self, dim, |dim| Operation::cummax(ScanOptions::from(dim).dtype(DType::U32)))
    }

    fn running_min(&self, dim: impl Dim) -> Result<(Tensor, Tensor)> {
        select(self, dim, |dim| Operation::cummin(ScanOptions::from(dim).dtype(DType::U32)))
    }

    fn topk(&self, k: usize, dim: impl Dim) -> Result<(Tensor, Tensor)> {
        select(self, dim, |dim| Operation::topk(k as u64, TopkOptions::from(dim).dtype(DType::U32)))
    }

    fn sort(&self, dim: impl Dim, descending: bool) -> Result<(Tensor, Tensor)> {
        select(self, dim, |dim| Operation::sort(SortOptions::from(dim).descending(descending).dtype(DType::U32)))
    }

    fn argsort(&self, dim: impl Dim, descending: bool) -> Result<Tensor> {
        let options = SortOptions::from(index(self, dim, "argsort")?).descending(descending).dtype(DType::U32);
        run_one(&Operation::argsort(options), &[self])
    }
}

fn index(x: &Tensor, dim: impl Dim, operation: &'static str) -> Result<isize> {
    Ok(dim.to_index(x.shape(), operation)? as isize)
}

fn unary(x: &Tensor, operation: Operation) -> Result<Tensor> {
    Ok(differentiable(operation, &[x], &[])?.0)
}

fn norm(
    x: &Tensor,
    [weight, bias]: [Option<&Tensor>; 2],
    eps: f64,
    operation: impl FnOnce(NormOptions) -> Operation,
) -> Result<(Tensor, Vec<(&'static str, Tensor)>)> {
    let parents = Vec::from_iter([Some(x), weight, bias].into_iter().flatten());
    let trains = parents.iter().any(|parent| parent.track_op());
    let options = NormOptions::new(eps).weight(weight.is_some()).bias(bias.is_some()).statistics(trains);
    differentiable(operation(options), &parents, &[])
}

/// `gradient` is given the input, the result, its gradient and the dimension.
fn scan(
    x: &Tensor,
    dim: impl Dim,
    operation: fn(ScanOptions) -> Operation,
    gradient: fn(&Tensor, &Tensor, &Tensor, isize) -> Result<Tensor>,
) -> Result<Tensor> {
    let dim = index(x, dim, "scan")?;
    let (_, y) = run(&operation(ScanOptions::from(dim).dtype(our_type(x.dtype())?)), &[x])?.remove(0);
    record(y, &[x], move |x, y, grad| Ok(vec![gradient(x[0], y, grad, dim)?]))
}

/// For an operation that gives elements of `x` and their positions.
fn select(x: &Tensor, dim: impl Dim, operation: impl FnOnce(isize) -> Operation) -> Result<(Tensor, Tensor)> {
    let dim = index(x, dim, "select")?;
    let mut outputs = run(&operation(dim), &[x])?;
    let ((_, values), indices) = (outputs.remove(0), outputs.remove(0).1.without_gradient());
    let saved = indices.clone();
    let values = record(values, &[x], move |x, _, grad| Ok(vec![gradients::of_selection(x[0], &saved, grad, dim)?]))?;
    Ok((values, indices))
}
