//! Pools and their backward passes: their arguments, and the shapes of their results.

use super::geometry::AxisWindow;
use super::lowered::Lowered;
use super::real::Real;
use super::spec::{Types, check_index_type};
use super::task::{Divisor, Pool, Pooling, Task};
use super::window::Windows;
use crate::layout::{Layout, PerDim, View};
use crate::{DType, Error, Result};

/// The form in which a max pool says where each maximum was.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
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
    pub windows: Windows,
    pub pooling: Pooling,
    pub indices: Option<Indices>,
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
        Ok(Lowered::new(Task::PoolBackward(pool), inputs, &layout, &[("grad_input", input.dtype)]))
    }
}

pub(super) const BACKWARD: &str = "the backward pass of a pool";
