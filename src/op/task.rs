//! A validated operation: what the reference and the planner are asked to do.

use super::AxisWindow;
use crate::layout::PerDim;

/// An operation whose arguments have been checked against its operands. Types are those of the operands.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Task {
    /// `[input] -> [output]` of one shape, cast to the output's type.
    Copy,
    /// `[input] -> outputs`, which keep each reduced dimension with length 1.
    Reduce { reduction: Reduction, reduced: PerDim<bool> },
    /// `[input] -> [output]`, or `[output, indices]`. Fractional windows read `samples` as a second input.
    Pool(Pool),
}

/// What a reduction computes. Those with two outputs give them in the order of their name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Reduction {
    Sum,
    NanSum,
    Mean,
    NanMean,
    Prod,
    Amax,
    Amin,
    AminMax,
    /// Values, then indices: row-major positions among the reduced dimensions.
    Max,
    Min,
    ArgMax,
    ArgMin,
    Var {
        correction: Real,
    },
    Std {
        correction: Real,
    },
    VarMean {
        correction: Real,
    },
    Norm {
        p: Real,
    },
    LogSumExp,
    Any,
    All,
    CountNonzero,
}

/// A pool over the last `axes.len()` dimensions.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Pool {
    pub pooling: Pooling,
    pub axes: PerDim<AxisWindow>,
}

/// What a pool computes from each window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Pooling {
    Max { indices: Option<IndexForm> },
    Average { divisor: Divisor },
    Lp { p: Real },
}

/// How a max pool says where each maximum was.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum IndexForm {
    /// The row-major position in the spatial plane.
    Plane,
    /// The row-major position in the window, padding included; each axis counts as its longest window.
    Window,
}

/// What an average pool divides each sum by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Divisor {
    TapsInInput,
    TapsInPaddedInput,
    Fixed(i64),
}

/// An `f64` that can be part of a cache key.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Real(u64);

impl Real {
    pub fn new(value: f64) -> Self {
        Self(value.to_bits())
    }

    pub fn get(self) -> f64 {
        f64::from_bits(self.0)
    }
}

impl std::fmt::Debug for Real {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.get().fmt(f)
    }
}
