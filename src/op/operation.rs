//! An operation before it meets its operands, and the constructor of each.

use super::index::{Action, IndexDim, IndexOperation, SUM};
use super::lowered::Lowered;
use super::pool::{BACKWARD, Indices, PoolOperation};
use super::reduce::Dims;
use super::spec::TensorSpec;
use super::task::{Combine, Divisor, IndexForm, Pooling, Real, Reduction, Task, Update};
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
    Reduce(Reduction, Dims),
    Pool(PoolOperation),
    PoolBackward(PoolOperation, TensorSpec),
    Index(IndexOperation),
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
            Kind::Cast(_) | Kind::Reduce(..) => &["input"],
            Kind::Pool(pool) => pool.inputs(),
            Kind::PoolBackward(pool, _) => pool.backward_inputs(),
            Kind::Index(index) => index.inputs(),
        }
    }

    /// Describes the tensors that [`run`](Self::run) would return. An operation that works in place returns none.
    ///
    /// # Errors
    /// Those of the operation that do not depend on a device or on the inputs' elements.
    pub fn outputs(&self, inputs: &[&TensorSpec]) -> Result<Vec<TensorSpec>> {
        let inputs: Vec<&View> = inputs.iter().map(|input| &input.0).collect();
        Ok(self.lower(&inputs)?.outputs.into_iter().map(|(_, view)| TensorSpec(view)).collect())
    }

    pub(crate) fn lower(&self, inputs: &[&View]) -> Result<Lowered> {
        if inputs.len() != self.inputs().len() {
            let reason = format!("{} takes {:?}, but was given {}", self.name, self.inputs(), inputs.len());
            return Err(Error::invalid("inputs", reason));
        }
        match &self.kind {
            Kind::Cast(dtype) => {
                let layout = Layout::dense(&inputs[0].layout.shape)?;
                Ok(Lowered::new(Task::Copy, inputs, &layout, &[("output", *dtype)]))
            }
            Kind::Reduce(reduction, dims) => dims.lower(self.name, *reduction, inputs[0]),
            Kind::Pool(pool) => pool.lower(self.name, inputs),
            Kind::PoolBackward(pool, input) => pool.lower_backward(&input.0, inputs),
            Kind::Index(index) => index.lower(self.name, inputs),
        }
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

    /// The backward pass of this pool over a tensor like `input`. Its output is the gradient of that tensor, in the
    /// same memory order, and has the same bits on every run.
    ///
    /// | Pool | Inputs of its backward pass |
    /// | --- | --- |
    /// | max, adaptive max | `[grad, indices]` |
    /// | fractional max | `[grad, indices, samples]` |
    /// | average, adaptive average | `[grad]` |
    /// | Lp | `[grad, input]` |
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
    /// [`Error::InvalidArgument`] if this is not a pool, or is a max pool without indices. Running the result fails
    /// as the pool would, for a type that is not floating-point, for inputs that do not match the pool's outputs, and
    /// with [`Error::IndexOutsideWindow`].
    pub fn backward(&self, input: &TensorSpec) -> Result<Self> {
        match &self.kind {
            Kind::Pool(PoolOperation { pooling: Pooling::Max { indices: None }, .. }) => {
                Err(Error::invalid("operation", format!("{} needs indices to have a backward pass", self.name)))
            }
            Kind::Pool(pool) => Ok(Self { name: BACKWARD, kind: Kind::PoolBackward(pool.clone(), input.clone()) }),
            _ => Err(Error::invalid("operation", format!("only pools have a backward pass, not {}", self.name))),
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
