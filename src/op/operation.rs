//! An operation before it meets its operands, and the constructor of each.

use super::expr::{Expr, INPUT_NAMES, Listing};
use super::index::{Action, IndexDim, IndexOperation, SUM};
use super::index_backward::IndexBackward;
use super::lowered::Lowered;
use super::normalize::operands::{Family, Norm, NormalizeOperation};
use super::normalize::options::{LossOptions, NormOptions, SoftmaxOptions};
use super::pool::{BACKWARD, Indices, PoolOperation};
use super::real::Real;
use super::reduce::Dims;
use super::scan::ScanOptions;
use super::segments::{SEGMENT_REDUCE, SegmentOptions};
use super::sort::{SortOperation, SortOptions, TopkOptions};
use super::spec::TensorSpec;
use super::task::{Combine, Divisor, IndexForm, Pooling, Reduction, Task, Update};
use super::window::{Window, Windows};
use crate::layout::{Layout, View};
use crate::{DType, Error, Result, Scalar};

/// An operation and its arguments, as a value: run it many times, into tensors of your own, or ask what it would give.
///
/// Each constructor has a [`Tensor`](crate::Tensor) method of the same name, which documents its results and errors.
/// Arguments are checked when the operation meets its inputs.
///
/// ```
/// use longstride::{Device, Operation, Tensor};
///
/// let device = Device::cpu();
/// let x = Tensor::from_slice(&device, &[2, 2], &[1f32, 2., 3., 4.])?;
/// let sums = Tensor::from_slice(&device, &[4], &[0f32; 4])?;
/// Operation::sum(1).run_into(&[&x], &[&sums.slice(0, .., 2)?])?;
/// assert_eq!(sums.to_vec::<f32>()?, [3., 0., 7., 0.]);
/// # Ok::<(), longstride::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use = "an operation does nothing until it is run"]
pub struct Operation {
    name: &'static str,
    kind: Kind,
}

#[derive(Clone, Debug, PartialEq)]
enum Kind {
    Cast(DType),
    Map(Listing),
    Reduce(Reduction, Dims),
    ReduceOf(Reduction, Dims, Listing),
    Normalize(Box<NormalizeOperation>),
    Pool(PoolOperation),
    PoolBackward(PoolOperation, TensorSpec),
    Index(IndexOperation),
    IndexBackward(IndexBackward),
    Scan(Reduction, ScanOptions),
    Sort(SortOperation),
    Segments(Combine, SegmentOptions),
}

impl Operation {
    /// [`Tensor::cast`](crate::Tensor::cast) of `[input]`.
    pub fn cast(dtype: DType) -> Self {
        Self { name: "cast", kind: Kind::Cast(dtype) }
    }

    /// The names of the tensors that the operation takes, in order.
    #[must_use]
    pub fn inputs(&self) -> &'static [&'static str] {
        match &self.kind {
            Kind::Cast(_) | Kind::Reduce(..) | Kind::Scan(..) | Kind::Sort(_) => &["input"],
            Kind::Map(expression) | Kind::ReduceOf(.., expression) => &INPUT_NAMES[..expression.inputs()],
            Kind::Normalize(normalize) => normalize.lasting_input_names(),
            Kind::Pool(pool) => pool.inputs(),
            Kind::PoolBackward(pool, _) => pool.backward_inputs(),
            Kind::Index(index) => index.inputs(),
            Kind::IndexBackward(backward) => backward.inputs(),
            Kind::Segments(_, options) => options.inputs(),
        }
    }

    /// As [`inputs`](Self::inputs), but it takes no lock.
    pub(crate) fn input_names(&self) -> &[&'static str] {
        if let Kind::Normalize(normalize) = &self.kind { &normalize.names } else { self.inputs() }
    }

    /// Describes the tensors that [`run`](Self::run) would return. An operation that works in place returns none.
    ///
    /// # Errors
    /// Those of the operation that do not depend on a device or on the inputs' elements.
    pub fn outputs(&self, inputs: &[&TensorSpec]) -> Result<Vec<TensorSpec>> {
        Ok(self.named_outputs(inputs)?.into_iter().map(|(_, spec)| spec).collect())
    }

    /// As [`outputs`](Self::outputs), each with the name that [`run_named`](Self::run_named) gives it.
    ///
    /// # Errors
    /// As `outputs`.
    pub fn named_outputs(&self, inputs: &[&TensorSpec]) -> Result<Vec<(&'static str, TensorSpec)>> {
        let inputs: Vec<&View> = inputs.iter().map(|input| &input.0).collect();
        Ok(self.lower(&inputs)?.outputs.into_iter().map(|(name, view)| (name, TensorSpec(view))).collect())
    }

    pub(crate) fn lower(&self, inputs: &[&View]) -> Result<Lowered> {
        let names = self.input_names();
        if inputs.len() != names.len() {
            let reason = format!("{} takes {names:?}, but was given {}", self.name, inputs.len());
            return Err(Error::invalid("inputs", reason));
        }
        match &self.kind {
            Kind::Cast(dtype) => {
                let layout = Layout::dense(&inputs[0].layout.shape)?;
                Ok(Lowered::new(Task::Copy, inputs, &layout, &[("output", *dtype)]))
            }
            Kind::Reduce(reduction, dims) => dims.lower(self.name, *reduction, inputs[0]),
            Kind::Map(expression) => expression.lower_map(inputs),
            Kind::ReduceOf(reduction, dims, terms) => terms.lower_reduction(self.name, *reduction, dims, inputs),
            Kind::Normalize(normalize) => normalize.lower(self.name, inputs),
            Kind::Pool(pool) => pool.lower(self.name, inputs),
            Kind::PoolBackward(pool, input) => pool.lower_backward(&input.0, inputs),
            Kind::Index(index) => index.lower(self.name, inputs),
            Kind::IndexBackward(backward) => backward.lower(self.name, inputs),
            Kind::Scan(reduction, options) => options.lower(self.name, *reduction, inputs[0]),
            Kind::Sort(sort) => sort.lower(self.name, inputs[0]),
            Kind::Segments(combine, options) => options.lower(*combine, inputs),
        }
    }
}

impl Operation {
    /// [`Tensor::map`](crate::Tensor::map) of `[input, input1, ...]`, up to the last input that `expression` uses.
    ///
    /// Under [`run_into`](Self::run_into), the output may be one of the inputs.
    ///
    /// # Errors
    /// [`Error::TooLarge`] past [`MAX_EXPR_STEPS`](crate::MAX_EXPR_STEPS) or [`MAX_EXPR_INPUTS`](crate::MAX_EXPR_INPUTS).
    pub fn map(expression: impl Into<Expr>) -> Result<Self> {
        Ok(Self { name: "map", kind: Kind::Map(Listing::of_user(&expression.into())?) })
    }

    /// This reduction, softmax or norm, of the values of `expression`. Those are never stored. In the place of `input`,
    /// the operation takes `[input, input1, ...]`, which are broadcast to one shape.
    ///
    /// ```
    /// use longstride::{Device, Expr, Operation, Tensor};
    ///
    /// let [a, b] = Expr::inputs();
    /// let dot = Operation::sum(0).of(a * b)?;
    /// let x = Tensor::from_slice(&Device::cpu(), &[3], &[1f32, 2., 3.])?;
    /// assert_eq!(dot.run(&[&x, &x.flip(&[0])?])?[0].to_vec::<f32>()?, [10.]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    ///
    /// # Errors
    /// For any other operation, or one that has such an expression already; those of [`map`](Self::map); and past the
    /// [inputs that a normalisation can have](crate::manual::normalizations#limits).
    pub fn of(self, expression: impl Into<Expr>) -> Result<Self> {
        let expression = Listing::of_user(&expression.into())?;
        let kind = match self.kind {
            Kind::Reduce(reduction, dims) => Kind::ReduceOf(reduction, dims, expression),
            Kind::Normalize(it) if it.takes_expressions() => Kind::Normalize(it.of(expression)?.into()),
            Kind::ReduceOf(..) => return Err(Error::invalid("expression", "the operation has one before it already")),
            _ => return Err(self.refusal("only reductions, softmax and norms take an expression")),
        };
        Ok(Self { kind, ..self })
    }

    /// This softmax or norm, followed by `expression`. Its input 0 is the normalised value, before that is rounded. Its
    /// further inputs are tensors `[extra1, ...]`, which follow the operation's own and are broadcast to its shape.
    ///
    /// ```
    /// use longstride::{Device, Expr, NormOptions, Operation, Tensor};
    ///
    /// let y = Expr::input(0);
    /// let with_relu = Operation::group_norm(1, NormOptions::new(0.0)).then(y.max(0.0))?;
    /// let x = Tensor::from_slice(&Device::cpu(), &[1, 2], &[3f32, 7.])?;
    /// assert_eq!(with_relu.run(&[&x])?[0].to_vec::<f32>()?, [0., 1.]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`of`](Self::of).
    pub fn then(self, expression: impl Into<Expr>) -> Result<Self> {
        let expression = Listing::of_user(&expression.into())?;
        match self.kind {
            Kind::Normalize(it) if it.takes_expressions() => {
                Ok(Self { kind: Kind::Normalize(it.then(expression)?.into()), ..self })
            }
            _ => Err(self.refusal("only softmax and norms can be followed by an expression")),
        }
    }

    fn refusal(&self, rule: &str) -> Error {
        Error::invalid("operation", format!("{rule}, and this is {}", self.name))
    }

    fn normalize(name: &'static str, family: Family) -> Self {
        Self { name, kind: Kind::Normalize(NormalizeOperation::new(family).into()) }
    }

    /// [`Tensor::softmax`](crate::Tensor::softmax) of `[input]`, or of `[input, mask]`.
    pub fn softmax(options: impl Into<SoftmaxOptions>) -> Self {
        Self::normalize("softmax", Family::Softmax { log: false, options: options.into() })
    }

    /// [`Tensor::log_softmax`](crate::Tensor::log_softmax) of `[input]`, or of `[input, mask]`.
    pub fn log_softmax(options: impl Into<SoftmaxOptions>) -> Self {
        Self::normalize("log_softmax", Family::Softmax { log: true, options: options.into() })
    }

    /// [`Tensor::layer_norm`](crate::Tensor::layer_norm) of `[input, weight, bias]`, without those that `options` lack.
    pub fn layer_norm(dims: usize, options: NormOptions) -> Self {
        Self::normalize("layer_norm", Family::Norm(Norm::Layer { dims }, options))
    }

    /// [`Tensor::rms_norm`](crate::Tensor::rms_norm) of `[input, weight, bias]`, without those that `options` lack.
    pub fn rms_norm(dims: usize, options: NormOptions) -> Self {
        Self::normalize("rms_norm", Family::Norm(Norm::Rms { dims }, options))
    }

    /// [`Tensor::group_norm`](crate::Tensor::group_norm) of `[input, weight, bias]`, without those that `options` lack.
    pub fn group_norm(groups: u64, options: NormOptions) -> Self {
        Self::normalize("group_norm", Family::Norm(Norm::Group { groups }, options))
    }

    /// [`Tensor::batch_norm`](crate::Tensor::batch_norm) of `[input, weight, bias]`, without those that `options` lack.
    pub fn batch_norm(options: NormOptions) -> Self {
        Self::normalize("batch_norm", Family::Norm(Norm::Batch, options))
    }

    /// [`Tensor::batch_norm_inference`](crate::Tensor::batch_norm_inference) of `[input, mean, variance, weight, bias]`,
    /// without those of the last two that `options` lack. It returns no statistics.
    pub fn batch_norm_inference(options: NormOptions) -> Self {
        Self::normalize("batch_norm_inference", Family::Norm(Norm::Inference, options))
    }

    /// [`Tensor::cross_entropy`](crate::Tensor::cross_entropy) of `[input, target]`, or of `[input, target, weight]`.
    pub fn cross_entropy(options: impl Into<LossOptions>) -> Self {
        Self::normalize("cross_entropy", Family::CrossEntropy(options.into()))
    }
}

macro_rules! constructors {
    ($($name:ident: $reduction:ident $({ $argument:ident })?),*) => {
        impl Operation {$(
            #[doc = concat!("[`Tensor::", stringify!($name), "`](crate::Tensor::", stringify!($name), ") of `[input]`.")]
            pub fn $name(dims: impl Into<Dims> $(, $argument: f64)?) -> Self {
                let reduction = Reduction::$reduction $({ $argument: Real::new($argument) })?;
                Self { name: stringify!($name), kind: Kind::Reduce(reduction, dims.into()) }
            }
        )*}
    };
}

constructors!(
    sum: Sum, nansum: NanSum, mean: Mean, nanmean: NanMean, prod: Prod,
    amax: Amax, amin: Amin, aminmax: AminMax, max: Max, min: Min, argmax: ArgMax, argmin: ArgMin,
    var: Var { correction }, nanvar: NanVar { correction }, std: Std { correction }, nanstd: NanStd { correction },
    var_mean: VarMean { correction }, norm: Norm { p },
    logsumexp: LogSumExp, any: Any, all: All, count_nonzero: CountNonzero
);

impl Operation {
    fn pool(name: &'static str, windows: Windows, pooling: Pooling) -> Self {
        Self { name, kind: Kind::Pool(PoolOperation { windows, pooling, indices: None }) }
    }

    fn pool_max(name: &'static str, windows: Windows, indices: Option<Indices>) -> Self {
        let form = |indices| if indices == Indices::Compact { IndexForm::Window } else { IndexForm::Plane };
        let pooling = Pooling::Max { indices: indices.map(form) };
        Self { name, kind: Kind::Pool(PoolOperation { windows, pooling, indices }) }
    }

    /// [`Tensor::max_pool`](crate::Tensor::max_pool) of `[input]`, with `indices` as a second output if asked for.
    pub fn max_pool(window: &Window, indices: Option<Indices>) -> Self {
        Self::pool_max("max_pool", Windows::Sliding(window.clone()), indices)
    }

    /// [`Tensor::avg_pool`](crate::Tensor::avg_pool) of `[input]`.
    pub fn avg_pool(window: &Window, divisor: Divisor) -> Self {
        Self::pool("avg_pool", Windows::Sliding(window.clone()), Pooling::Average { divisor })
    }

    /// [`Tensor::lp_pool`](crate::Tensor::lp_pool) of `[input]`.
    pub fn lp_pool(window: &Window, p: f64) -> Self {
        Self::pool("lp_pool", Windows::Sliding(window.clone()), Pooling::Lp { p: Real::new(p) })
    }

    /// [`Tensor::adaptive_max_pool`](crate::Tensor::adaptive_max_pool) of `[input]`, with `indices` as a second output
    /// if asked for.
    pub fn adaptive_max_pool(output_size: &[u64], indices: Option<Indices>) -> Self {
        Self::pool_max("adaptive_max_pool", Windows::Adaptive { output_size: output_size.into() }, indices)
    }

    /// [`Tensor::adaptive_avg_pool`](crate::Tensor::adaptive_avg_pool) of `[input]`.
    pub fn adaptive_avg_pool(output_size: &[u64]) -> Self {
        let pooling = Pooling::Average { divisor: Divisor::TapsInInput };
        Self::pool("adaptive_avg_pool", Windows::Adaptive { output_size: output_size.into() }, pooling)
    }

    /// [`Tensor::fractional_max_pool`](crate::Tensor::fractional_max_pool) of `[input, samples]`, with `indices` as a
    /// second output if asked for.
    pub fn fractional_max_pool(kernel: &[u64], output_size: &[u64], indices: Option<Indices>) -> Self {
        let windows = Windows::Fractional { kernel: kernel.into(), output_size: output_size.into() };
        Self::pool_max("fractional_max_pool", windows, indices)
    }

    /// The backward pass of this operation on a tensor like `input`. Its output `grad_input` is the gradient of that
    /// tensor, in the same memory order, and has the same bits on every run. A norm's also gives `grad_weight` and
    /// `grad_bias`, if it has those inputs, and that of a reduction by index gives `grad_source`.
    ///
    /// | Operation | Inputs of its backward pass |
    /// | --- | --- |
    /// | max pool, adaptive max pool | `[grad, indices]` |
    /// | fractional max pool | `[grad, indices, samples]` |
    /// | average pool, adaptive average pool | `[grad]` |
    /// | Lp pool | `[grad, input]` |
    /// | `amax`, `amin` | `[grad, input, output]` |
    /// | `softmax`, `log_softmax` | `[grad, output]` |
    /// | norms, `cross_entropy` | `grad`, the inputs, and the [statistics](crate::manual::normalizations#statistics) |
    /// | [mean by index](crate::manual::indexing#backward-passes) | `[grad, index]` |
    /// | maximum and minimum by index | `[grad, index, source, output]`, and `input` if `include_self` |
    ///
    /// ```
    /// use longstride::{Device, Indices, Operation, Tensor, Window};
    ///
    /// let x = Tensor::from_slice(&Device::cpu(), &[4], &[1f32, 5., 7., 2.])?;
    /// let pool = Operation::max_pool(&Window::new([2]), Some(Indices::Compact));
    /// let (saved, backward) = (pool.run(&[&x])?, pool.backward(&x.spec())?);
    /// drop(x);
    /// let grad = &saved[0];
    /// assert_eq!(backward.run(&[grad, &saved[1]])?[0].to_vec::<f32>()?, [0., 5., 7., 0.]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] for any other operation, one with an expression, and one that does not return its
    /// indices or statistics. Running the result fails as the operation would, for a type that is not floating-point,
    /// for inputs that do not match the operation's outputs, and with [`Error::IndexOutsideWindow`].
    pub fn backward(&self, input: &TensorSpec) -> Result<Self> {
        match &self.kind {
            Kind::Pool(PoolOperation { pooling: Pooling::Max { indices: None }, .. }) => {
                Err(Error::invalid("operation", format!("{} needs indices to have a backward pass", self.name)))
            }
            Kind::Pool(pool) => Ok(Self { name: BACKWARD, kind: Kind::PoolBackward(pool.clone(), input.clone()) }),
            Kind::Normalize(it) => Ok(Self { kind: Kind::Normalize(it.backward(self.name, input)?.into()), ..*self }),
            Kind::Reduce(Reduction::Amax | Reduction::Amin, dims) => {
                Self::normalize(self.name, Family::Extreme(dims.clone())).backward(input)
            }
            Kind::Index(index) => match IndexBackward::of(index, input) {
                Some(backward) => Ok(Self { kind: Kind::IndexBackward(backward), ..*self }),
                None => Err(self.refusal("of the index operations, only a mean, amax or amin has a backward pass")),
            },
            Kind::IndexBackward(_) => Err(self.refusal("a backward pass has none of its own")),
            _ => Err(self.refusal(
                "only pools, normalisations, reductions by index, and amax and amin of a tensor have a backward pass",
            )),
        }
    }
}

impl Operation {
    fn by_list(name: &'static str, dim: impl Into<IndexDim>, action: Action) -> Self {
        Self { name, kind: Kind::Index(IndexOperation::Along { dim: dim.into(), list: true, action }) }
    }

    fn by_element(name: &'static str, dim: impl Into<IndexDim>, action: Action) -> Self {
        Self { name, kind: Kind::Index(IndexOperation::Along { dim: dim.into(), list: false, action }) }
    }

    /// [`Tensor::index_select`](crate::Tensor::index_select) of `[input, index]`.
    pub fn index_select(dim: impl Into<IndexDim>) -> Self {
        Self::by_list("index_select", dim, Action::Read)
    }

    /// [`Tensor::index_fill`](crate::Tensor::index_fill) of `[input, index]`, in place.
    pub fn index_fill(dim: impl Into<IndexDim>, value: impl Into<Scalar>) -> Self {
        Self::by_list("index_fill", dim, Action::Fill(value.into()))
    }

    /// [`Tensor::index_copy`](crate::Tensor::index_copy) of `[input, index, source]`, in place.
    pub fn index_copy(dim: impl Into<IndexDim>) -> Self {
        Self::by_list("index_copy", dim, Action::Write(Update::Replace))
    }

    /// [`Tensor::index_add`](crate::Tensor::index_add) of `[input, index, source]`, in place.
    pub fn index_add(dim: impl Into<IndexDim>, alpha: impl Into<Scalar>) -> Self {
        Self::by_list("index_add", dim, Action::Add { alpha: alpha.into() })
    }

    /// [`Tensor::index_reduce`](crate::Tensor::index_reduce) of `[input, index, source]`, in place.
    pub fn index_reduce(dim: impl Into<IndexDim>, combine: Combine, include_self: bool) -> Self {
        Self::by_list("index_reduce", dim, Action::Write(Update::Combine { combine, include_self }))
    }

    /// [`Tensor::gather`](crate::Tensor::gather) of `[input, index]`.
    pub fn gather(dim: impl Into<IndexDim>) -> Self {
        Self::by_element("gather", dim, Action::Read)
    }

    /// [`Tensor::scatter`](crate::Tensor::scatter) of `[input, index, source]`, in place.
    pub fn scatter(dim: impl Into<IndexDim>) -> Self {
        Self::by_element("scatter", dim, Action::Write(Update::Replace))
    }

    /// [`Tensor::scatter_add`](crate::Tensor::scatter_add) of `[input, index, source]`, in place.
    pub fn scatter_add(dim: impl Into<IndexDim>) -> Self {
        Self::by_element("scatter_add", dim, Action::Write(SUM))
    }

    /// [`Tensor::scatter_reduce`](crate::Tensor::scatter_reduce) of `[input, index, source]`, in place.
    pub fn scatter_reduce(dim: impl Into<IndexDim>, combine: Combine, include_self: bool) -> Self {
        Self::by_element("scatter_reduce", dim, Action::Write(Update::Combine { combine, include_self }))
    }

    /// [`Tensor::max_unpool`](crate::Tensor::max_unpool) of `[input, indices]`.
    pub fn max_unpool(output_size: &[u64]) -> Self {
        Self { name: "max_unpool", kind: Kind::Index(IndexOperation::Unpool { output_size: output_size.into() }) }
    }
}

impl Operation {
    fn scan(name: &'static str, reduction: Reduction, options: impl Into<ScanOptions>) -> Self {
        Self { name, kind: Kind::Scan(reduction, options.into()) }
    }

    /// [`Tensor::cumsum`](crate::Tensor::cumsum) of `[input]`.
    pub fn cumsum(options: impl Into<ScanOptions>) -> Self {
        Self::scan("cumsum", Reduction::Sum, options)
    }

    /// [`Tensor::cumprod`](crate::Tensor::cumprod) of `[input]`.
    pub fn cumprod(options: impl Into<ScanOptions>) -> Self {
        Self::scan("cumprod", Reduction::Prod, options)
    }

    /// [`Tensor::logcumsumexp`](crate::Tensor::logcumsumexp) of `[input]`.
    pub fn logcumsumexp(options: impl Into<ScanOptions>) -> Self {
        Self::scan("logcumsumexp", Reduction::LogSumExp, options)
    }

    /// [`Tensor::cummax`](crate::Tensor::cummax) of `[input]`, with the outputs `[output, indices]`.
    pub fn cummax(options: impl Into<ScanOptions>) -> Self {
        Self::scan("cummax", Reduction::Max, options)
    }

    /// [`Tensor::cummin`](crate::Tensor::cummin) of `[input]`, with the outputs `[output, indices]`.
    pub fn cummin(options: impl Into<ScanOptions>) -> Self {
        Self::scan("cummin", Reduction::Min, options)
    }

    /// [`Tensor::sort`](crate::Tensor::sort) of `[input]`, with the outputs `[output, indices]`.
    pub fn sort(options: impl Into<SortOptions>) -> Self {
        Self { name: "sort", kind: Kind::Sort(SortOperation { options: options.into(), k: None, values: true }) }
    }

    /// [`Tensor::argsort`](crate::Tensor::argsort) of `[input]`.
    pub fn argsort(options: impl Into<SortOptions>) -> Self {
        Self { name: "argsort", kind: Kind::Sort(SortOperation { options: options.into(), k: None, values: false }) }
    }

    /// [`Tensor::topk`](crate::Tensor::topk) of `[input]`, with the outputs `[output, indices]`.
    pub fn topk(k: u64, options: impl Into<TopkOptions>) -> Self {
        Self { name: "topk", kind: Kind::Sort(SortOperation { options: options.into().0, k: Some(k), values: true }) }
    }

    /// [`Tensor::segment_reduce`](crate::Tensor::segment_reduce) of `[input, offsets]`, or of `[input, offsets, order]`.
    ///
    /// Every entry of an [`order`](SegmentOptions::order) is checked like an index, also one that is in no segment.
    pub fn segment_reduce(options: impl Into<SegmentOptions>, combine: Combine) -> Self {
        Self { name: SEGMENT_REDUCE, kind: Kind::Segments(combine, options.into()) }
    }
}
