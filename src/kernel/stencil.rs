//! The constants of `traversal/stencil.wgsl`.

use std::fmt;

use serde::Serialize;

use super::operator::{Divide, Kind, Operator, Term};

/// A microtile's results are numbered with axis 0 varying fastest. Along each axis, the offset of a tap counts from the
/// first tap of the microtile's first window.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Stencil {
    pub workgroup: u64,
    pub axes: Vec<StencilAxis>,
    pub any_adaptive: bool,
    pub rows: Vec<StencilRow>,
    /// The item of the run that is read along axis 0 which has offset 0. It is negative if the run starts later.
    pub lead: i64,
    pub partial: StencilPartial,
    /// See [`Operator::pending_halvings`].
    pub halvings: i32,
    /// Whether the operator is given the number of each tap in the microtile, in the place of its position.
    pub numbered: bool,
    /// For each result, the number of the tap from which its positions count.
    pub first_numbers: Vec<u64>,
    pub emits_states: bool,
    /// Whether results pass through workgroup memory on their way to the outputs.
    pub staged: bool,
    /// Whether they are finished only after that, which is faster if a state takes no more room than a result.
    pub stages_states: bool,
}

/// What an invocation holds for each result while it folds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum StencilPartial {
    /// The operator's state.
    State,
    /// A 16-bit float and the number of its tap, in one word.
    PackedArgmax,
    /// A sum without the members that extend its range.
    BareSum,
}

/// How a microtile folds its windows along one axis.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct StencilAxis {
    /// The microtile's results along this axis.
    pub width: u64,
    /// Whether the last microtile has fewer.
    pub ragged: bool,
    /// Whether the microtile has one window, which the shader must find. The steps are those of the longest.
    pub adaptive: bool,
    /// The product of the widths of the axes inside this one. Each step makes so many partial results.
    pub inner_results: u64,
    pub steps: Vec<Step>,
    pub windows: Vec<StencilWindow>,
    /// A tap's number along this axis is below `numbers`, and counts `number_unit` times, which may be 0.
    pub numbers: u64,
    pub number_unit: u64,
}

/// Makes partial results. Later steps refer to them by the place of this one in its list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(tag = "name", rename_all = "snake_case")]
pub(crate) enum Step {
    /// A tap that may be outside the tile, or past an adaptive window, is so just when the one at `tested_offset` is.
    Tap {
        offset: u64,
        number: u64,
        may_be_outside: bool,
        tested_offset: u64,
    },
    Combine {
        a: usize,
        b: usize,
    },
    Identity,
}

impl Step {
    pub fn tap_offset(&self) -> Option<u64> {
        if let Self::Tap { offset, .. } = *self { Some(offset) } else { None }
    }
}

/// One window along an axis, without the taps that are outside the tile for every microtile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct StencilWindow {
    /// The step that has folded all of it.
    pub step: usize,
    /// The offset of its first tap, and the distance to the next, or 0 if there is none.
    pub first: u64,
    pub spacing: u64,
    pub taps: u64,
}

/// The results of a microtile that differ only along axis 0, and are written as one run.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct StencilRow {
    /// Where the first of them lies in the microtile.
    pub coordinates: Vec<u64>,
    pub results: Vec<u64>,
}

impl Operator {
    /// How often a sum has to be halved, apart from its divisor. It is negative if an earlier pass halved the terms.
    pub fn pending_halvings(&self) -> i32 {
        let Kind::Sum { term, divide } = self.kind else { return 0 };
        let wanted = if let Divide::ByHalving(times) = divide { times } else { 0 };
        let done = if let Term::Halved(times) = term { times } else { 0 };
        wanted as i32 - done as i32
    }
}

impl fmt::Display for Stencil {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let widths = Vec::from_iter(self.axes.iter().map(|axis| axis.width.to_string()));
        write!(f, "{}stencil {}", if self.staged { "staged " } else { "" }, widths.join("x"))
    }
}
