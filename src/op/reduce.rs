//! Reductions: their arguments, and the types of their results.

use std::ops::RangeFull;

use super::lowered::Lowered;
use super::spec::{Types, check_index_type, resolve_dim};
use super::task::{Reduction, Task};
use crate::layout::{Layout, PerDim, View};
use crate::{DType, Error, Result};

/// The dimensions to reduce, and the form of the result.
///
/// One dimension, a list of them, or `..` for all converts into this. Negative dimensions count from the end.
///
/// ```
/// use longstride::{DType, Dims};
///
/// let per_channel = Dims::from([0, 2, 3]).keepdim(true).dtype(DType::F32);
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Dims {
    dims: Option<Vec<isize>>,
    keepdim: bool,
    dtype: Option<DType>,
}

impl Dims {
    /// Every dimension.
    pub const ALL: Self = Self { dims: None, keepdim: false, dtype: None };

    /// Whether each reduced dimension stays in the result, with length 1.
    pub fn keepdim(self, keepdim: bool) -> Self {
        Self { keepdim, ..self }
    }

    /// Sets the type of the result; for `max`, `min`, `argmax` and `argmin`, that of the indices.
    pub fn dtype(self, dtype: DType) -> Self {
        Self { dtype: Some(dtype), ..self }
    }

    pub(super) fn keeps(&self) -> bool {
        self.keepdim
    }

    pub(super) fn reduced(&self, layout: &Layout) -> Result<PerDim<bool>> {
        let mut reduced: PerDim<bool> = (0..layout.rank().max(1)).map(|_| self.dims.is_none()).collect();
        for &dim in self.dims.iter().flatten() {
            let dim = resolve_dim("dims", layout, dim)?;
            if std::mem::replace(&mut reduced[dim], true) {
                return Err(Error::invalid("dims", format!("dimension {dim} is named twice")));
            }
        }
        if !reduced.contains(&true) {
            return Err(Error::invalid("dims", "the list is empty; name a dimension, or pass `..` for all"));
        }
        reduced.truncate(layout.rank());
        Ok(reduced)
    }

    pub(super) fn lower(&self, name: &'static str, reduction: Reduction, input: &View) -> Result<Lowered> {
        let reduced = self.reduced(&input.layout)?;
        let dims = || input.layout.shape.iter().copied().zip(reduced.iter().copied());
        let count = dims().filter(|dim| dim.1).map(|dim| dim.0).product();
        let outputs = reduction.outputs(name, input.dtype, self.dtype, count)?;
        reduction.check_arguments(name, count)?;

        let kept: PerDim<u64> = dims().map(|(len, reduced)| if reduced { 1 } else { len }).collect();
        let shape: PerDim<u64> = dims().filter(|dim| !dim.1).map(|dim| dim.0).collect();
        let layout = Layout::dense_like(&kept, &input.layout)?.reshape(if self.keepdim { &kept } else { &shape })?;
        let lowered = Lowered::new(Task::Reduce { reduction, reduced, terms: None }, &[input], &layout, &outputs);
        Ok(Lowered { task_shapes: [kept].into(), ..lowered })
    }
}

impl From<&[isize]> for Dims {
    fn from(dims: &[isize]) -> Self {
        Self { dims: Some(dims.into()), ..Self::ALL }
    }
}

impl<const N: usize> From<&[isize; N]> for Dims {
    fn from(dims: &[isize; N]) -> Self {
        dims[..].into()
    }
}

impl<const N: usize> From<[isize; N]> for Dims {
    fn from(dims: [isize; N]) -> Self {
        dims[..].into()
    }
}

impl From<isize> for Dims {
    fn from(dim: isize) -> Self {
        [dim].into()
    }
}

impl From<RangeFull> for Dims {
    fn from(_: RangeFull) -> Self {
        Self::ALL
    }
}

impl Reduction {
    fn check_arguments(self, name: &'static str, count: u64) -> Result<()> {
        use Reduction::*;
        let needs_an_element = match self {
            Var { correction }
            | NanVar { correction }
            | Std { correction }
            | NanStd { correction }
            | VarMean { correction }
                if !correction.get().is_finite() =>
            {
                return Err(Error::invalid("correction", format!("it is {correction:?}, but must be finite")));
            }
            Norm { p } if p.get().is_nan() => return Err(Error::invalid("p", "it is NaN")),
            Norm { p } => p.get() < 0.0 || p.get().is_infinite(),
            _ => matches!(self, Amax | Amin | AminMax | Max | Min | ArgMax | ArgMin),
        };
        if needs_an_element && count == 0 {
            return Err(Error::invalid("dims", format!("this {name} has no value over an empty dimension")));
        }
        Ok(())
    }

    /// The name and type of each output, for `count` elements of type `input` per output.
    pub(super) fn outputs(
        self,
        name: &'static str,
        input: DType,
        asked: Option<DType>,
        count: u64,
    ) -> Result<Vec<(&'static str, DType)>> {
        use Reduction::*;
        let output = asked.unwrap_or(match self {
            Sum | NanSum | Prod if input.is_integral() => DType::I64,
            LogSumExp if input.is_integral() => DType::F32,
            Max | Min | ArgMax | ArgMin | CountNonzero => DType::I64,
            Var { .. } | NanVar { .. } | Std { .. } | NanStd { .. } | VarMean { .. } | Norm { .. } => input.real(),
            Any | All if input != DType::U8 => DType::Bool,
            _ => input,
        });
        let require = |holds: bool, wanted: &str| {
            let refused = || Error::invalid("dtype", format!("{name} of {input} gives {wanted}, not {output}"));
            holds.then_some(()).ok_or_else(refused)
        };
        match self {
            Amax | Amin | AminMax | Max | Min | ArgMax | ArgMin | LogSumExp => Types::Ordered.check(name, input)?,
            Mean | NanMean | Var { .. } | NanVar { .. } | Std { .. } | NanStd { .. } | VarMean { .. } | Norm { .. } => {
                Types::Inexact.check(name, output)?
            }
            _ => {}
        }
        match self {
            Sum | NanSum | Prod | Mean | NanMean => require(output.is_complex() || !input.is_complex(), "c32 or c64"),
            Amax | Amin | AminMax => require(output == input, input.name()),
            Max | Min | ArgMax | ArgMin => check_index_type("dtype", output, count),
            CountNonzero => check_index_type("dtype", output, count + 1),
            Any | All => require(matches!(output, DType::Bool | DType::U8), "bool or u8"),
            VarMean { .. } if input.is_complex() => require(matches!(output, DType::F16 | DType::F32), "f16 or f32"),
            Var { .. } | NanVar { .. } | Std { .. } | NanStd { .. } | VarMean { .. } | Norm { .. } | LogSumExp => {
                require(output.is_float(), "a real floating-point type")
            }
        }?;
        let complex = if output == DType::F16 { DType::C32 } else { DType::C64 };
        Ok(match self {
            AminMax => vec![("min", output), ("max", output)],
            Max | Min => vec![("output", input), ("indices", output)],
            VarMean { .. } => vec![("var", output), ("mean", if input.is_complex() { complex } else { output })],
            _ => vec![("output", output)],
        })
    }
}
