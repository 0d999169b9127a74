//! A validated operation: what the reference and the planner are asked to do.

use std::sync::Arc;

use super::formula::Formula;
use super::geometry::AxisWindow;
use super::indexing::Indexing;
use super::normalize::task::Normalization;
use super::real::Real;
use crate::layout::{Few, PerDim};

/// An operation whose arguments have been checked against its operands. Types are those of the operands.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Task {
    /// `[input] -> [output]` of one shape, cast to the output's type.
    Copy,
    /// `inputs -> [output]` of one shape. There may be no inputs.
    Map(Arc<Formula>),
    /// `[input] -> outputs`, which keep each reduced dimension with length 1. With `terms`, there are several inputs of
    /// one shape, and that formula of them is reduced.
    Reduce { reduction: Reduction, reduced: PerDim<bool>, terms: Option<Arc<Formula>> },
    /// It lists its own operands.
    Normalize(Arc<Normalization>),
    /// `[input] -> [output]`, or `[output, indices]`. Fractional windows read `samples` as a second input.
    Pool(Pool),
    /// The gradient of that pool's input, of which every element is written: the sum, rounded once, of a term for each
    /// window that reads it. All operands but `indices` and `samples` have one floating-point type.
    ///
    /// - Max: `[grad, indices] -> [output]`, with `samples` as a third input for fractional windows. The term is
    ///   `grad` where the index names the element. An index that names no real tap of its own window gives
    ///   [`IndexOutsideWindow`](crate::Error::IndexOutsideWindow) for the first such index in row-major order, and nothing is written.
    /// - Average: `[grad] -> [output]`. The term is `grad / divisor`.
    /// - Lp: `[grad, input] -> [output]`. The term is `grad * sign(x) * (|x| / norm)^(p - 1)`, or 0 where `x` or the
    ///   norm is 0. For an infinite `p`, the taps of the largest magnitude share `grad` equally.
    PoolBackward(Pool),
    /// `[index, input] -> [output]`: `output[c] = input[c with index[c] in the indexed dimension]`, moved as bits, or
    /// zero for an ignored index. `index` has the output's shape, and so has `input` outside the indexed dimension.
    Gather(Indexing),
    /// `[index, source] -> [destination]`: `source[c]` updates `destination[c with index[c] in the indexed dimensions]`,
    /// unless the index is ignored. `index` has the shape of `source`, and so has the destination outside the indexed
    /// dimensions. `source` has the destination's type, and is absent for [`Update::Fill`].
    Scatter(Indexing, Update),
    /// `[grad, index] -> [grad_input, grad_source]` for a scatter's mean. For an extreme, `source` and `output` follow,
    /// and `input` if `include_self`. `source` and `grad_source` have the shape of `index`. The others have that of the
    /// destination, which may be longer than `index` in any dimension.
    ///
    /// The values that met in an element share its `grad` equally: all those of a mean, and of an extreme those that
    /// equal `output`. An element that no index names keeps its `grad`. Nothing is written if an index is bad.
    ScatterBackward { indexing: Indexing, include_self: bool },
    /// `[input] -> [output]`, or `[output, indices]` for an extreme, all of one shape and of rank 1 or more.
    Scan(Scan),
    /// `[input] -> [output, indices]` or `[indices]`: the first elements of each line after a stable sort, as bits, and
    /// their positions. The rank is 1 or more, and the outputs may be shorter than the input along the sorted dimension.
    Sort(Sort),
    /// `[input, offsets] -> [output]`, with `order` as a third input if there is one. Those two are vectors of `i32`, `u32`
    /// or `i64`. Along `dim`, result `i` combines the elements `offsets[i]..offsets[i + 1]`, or those that the same
    /// entries of `order` name. It is 0 if there are none. Nothing is written if an offset or an entry is bad.
    Segments { dim: usize, combine: Combine },
}

/// The running result of an operator along a dimension.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Scan {
    /// `Sum`, `Prod`, `LogSumExp`, `Max` or `Min`. Of equal extremes, and of NaNs, the one that is met last wins.
    pub reduction: Reduction,
    pub dim: usize,
    /// Each result leaves out its own element. Never set for an extreme.
    pub exclusive: bool,
    /// It runs from the end. Positions still count from the start.
    pub reverse: bool,
}

/// The order of a sort. NaN is above every number, and equal values keep their order, as do -0 and +0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Sort {
    pub dim: usize,
    pub descending: bool,
}

impl Task {
    /// Turns the caller's operands into the task's: an index comes first, and a destination is an output.
    pub fn arrange<T, const N: usize>(&self, inputs: &mut Few<T, N>, outputs: &mut Few<T, N>) {
        if self.is_in_place() {
            outputs.push(inputs.remove(0));
        } else if matches!(self, Self::Gather(_) | Self::Scatter(..)) {
            inputs.swap(0, 1);
        }
    }

    /// Whether the output in this place may be the very view that an input is. Each element is then read before it is
    /// written.
    pub fn may_overwrite(&self, output: usize) -> bool {
        match self {
            Self::Map(_) => true,
            Self::Normalize(normalization) => normalization.outputs[output].is_elementwise(),
            _ => false,
        }
    }

    /// Indices and offsets can name slices that are empty, and are checked all the same.
    pub fn has_indices(&self) -> bool {
        matches!(self, Self::Gather(_) | Self::Scatter(..) | Self::ScatterBackward { .. } | Self::Segments { .. })
    }

    /// Whether the output keeps some of its old contents.
    pub fn is_in_place(&self) -> bool {
        matches!(self, Self::Scatter(_, update) if *update != Update::Unpool)
    }
}

/// What a scatter does to each element that at least one index names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Update {
    /// Stores these bits, which are in the destination's type and extended with zeros.
    Fill(u64),
    /// Stores the bits of the last of its sources in row-major order.
    Replace,
    /// As `Replace`, and stores zero in every element that no index names, also if there is no index at all.
    Unpool,
    /// Adds `alpha` times each of its sources, and rounds once. `alpha` is the bits of a value in the
    /// destination's accumulator type, and is never 1: that is a `Combine`.
    AddScaled { alpha: u64 },
    /// Stores the combination of its sources, and of its old value if `include_self`, rounded once.
    Combine { combine: Combine, include_self: bool },
}

/// How `index_reduce` and `scatter_reduce` combine the values that meet in one element.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Combine {
    /// Their sum. Integers wrap.
    Sum,
    /// Their product. Integers wrap.
    Prod,
    /// Their mean. Integers are summed in 64 bits, and the quotient is rounded down.
    Mean,
    /// The largest, or NaN if there is one.
    Amax,
    /// The smallest, or NaN if there is one.
    Amin,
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
    NanVar {
        correction: Real,
    },
    Std {
        correction: Real,
    },
    NanStd {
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
#[non_exhaustive]
pub enum Divisor {
    /// The number of taps that lie in the input: `count_include_pad = false`.
    TapsInInput,
    /// The number of taps in the input or its padding, but not beyond it: `count_include_pad = true`.
    TapsInPaddedInput,
    /// This number, which must not be 0.
    Fixed(i64),
}
