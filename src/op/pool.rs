//! Pools and their backward passes: their arguments, and the shapes of their results.

use super::operation::Kind;
use super::spec::{Types, check_index_type};
use super::window::Windows;
use super::{AxisWindow, Divisor, IndexForm, Lowered, Operation, Pool, Pooling, Real, Task, TensorSpec, Window};
use crate::layout::{Layout, PerDim, View};
use crate::{DType, Error, Result};

/// The form in which a max pool says where each maximum was.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Indices {
    /// The row-major position in the spatial plane, as in PyTorch.
    #[default]
    I64,
    /// The same as `i32`, for planes of up to 2^31 elements.
    I32,
    /// The same as `u32`, for planes of up to 2^32 elements.
    U32,
    /// The row-major position in the window, padding included, to save for the backward pass. It is `u8` for windows
    /// of up to 256 taps, then `u32`, then `i64`. Adaptive windows count as the longest along each axis.
    Compact,
}

impl Indices {
    fn dtype(self, axes: &[AxisWindow]) -> Result<DType> {
        let dtype = match self {
            Self::I64 => DType::I64,
            Self::I32 => DType::I32,
            Self::U32 => DType::U32,
            Self::Compact => {
                let limit = i64::MAX as u64;
                return match axes.iter().map(AxisWindow::longest).fold(1, u64::saturating_mul) {
                    ..=256 => Ok(DType::U8),
                    taps if taps <= 1 << 32 => Ok(DType::U32),
                    taps if taps <= limit => Ok(DType::I64),
                    _ => Err(Error::TooLarge { what: "the number of taps for compact indices".into(), limit }),
                };
            }
        };
        check_index_type("indices", dtype, axes.iter().map(|axis| axis.inputs).product())?;
        Ok(dtype)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct PoolOperation {
    windows: Windows,
    pooling: Pooling,
    indices: Option<Indices>,
}

impl PoolOperation {
    fn is_fractional(&self) -> bool {
        matches!(self.windows, Windows::Fractional { .. })
    }

    pub fn inputs(&self) -> &'static [&'static str] {
        if self.is_fractional() { &["input", "samples"] } else { &["input"] }
    }

    pub fn backward_inputs(&self) -> &'static [&'static str] {
        match self.pooling {
            Pooling::Max { .. } if self.is_fractional() => &["grad", "indices", "samples"],
            Pooling::Max { .. } => &["grad", "indices"],
            Pooling::Average { .. } => &["grad"],
            Pooling::Lp { .. } => &["grad", "input"],
        }
    }

    /// The pool over `input` and the shape of its output. Samples, if it needs any, are the last of `operands`.
    fn check(&self, input: &View, operands: &[&View]) -> Result<(Pool, PerDim<u64>)> {
        match self.pooling {
            Pooling::Average { divisor: Divisor::Fixed(0) } => return Err(Error::invalid("divisor", "it is 0")),
            Pooling::Lp { p } if p.get().is_nan() || p.get() <= 0.0 => {
                return Err(Error::invalid("p", format!("it is {p:?}, but must be above 0")));
            }
            _ => {}
        }
        let axes = self.windows.axes(&input.layout.shape)?;
        let batch = &input.layout.shape[..input.layout.rank() - axes.len()];
        if self.is_fractional() {
            operands[operands.len() - 1].expect("samples", DType::F32, &[batch, &[axes.len() as u64]].concat())?;
        }
        let shape: PerDim<u64> = batch.iter().copied().chain(axes.iter().map(|axis| axis.outputs)).collect();
        // From here on a norm rounds to the largest magnitude, and a gradient would lose count of the ties.
        let as_infinite = 2f64.powi(if input.dtype == DType::F64 { 59 } else { 30 });
        let pooling = match self.pooling {
            Pooling::Lp { p } if p.get() >= as_infinite => Pooling::Lp { p: Real::new(f64::INFINITY) },
            pooling => pooling,
        };
        Ok((Pool { pooling, axes }, Layout::dense(&shape)?.shape))
    }

    pub fn lower(&self, name: &'static str, inputs: &[&View]) -> Result<Lowered> {
        let input = inputs[0];
        let types = if matches!(self.pooling, Pooling::Max { .. }) { Types::Ordered } else { Types::Float };
        types.check(name, input.dtype)?;
        let (pool, shape) = self.check(input, inputs)?;
        let mut outputs = vec![("output", input.dtype)];
        if let Some(indices) = self.indices {
            outputs.push(("indices", indices.dtype(&pool.axes)?));
        }
        Ok(Lowered::new(Task::Pool(pool), inputs, &Layout::dense_like(&shape, &input.layout)?, &outputs))
    }

    pub fn lower_backward(&self, input: &View, inputs: &[&View]) -> Result<Lowered> {
        Types::Float.check(BACKWARD, input.dtype)?;
        let (pool, shape) = self.check(input, inputs)?;
        inputs[0].expect("grad", input.dtype, &shape)?;
        if let Some(indices) = self.indices {
            inputs[1].expect("indices", indices.dtype(&pool.axes)?, &shape)?;
        }
        if let Pooling::Lp { .. } = self.pooling {
            inputs[1].expect("input", input.dtype, &input.layout.shape)?;
        }
        let layout = Layout::dense_like(&input.layout.shape, &input.layout)?;
        Ok(Lowered::new(Task::PoolBackward(pool), inputs, &layout, &[("output", input.dtype)]))
    }
}

const BACKWARD: &str = "the backward pass of a pool";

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
