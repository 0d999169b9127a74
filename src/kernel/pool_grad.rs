//! The keys of the kernels for the gradients of pools. The planner's `strategy/pool_grad` explains the terms.
//!
//! Their axes are numbered in memory order, the fastest first.

use serde::Serialize;

use super::Role;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct GradGather {
    #[serde(flatten)]
    pub pool: PoolAxes,
    pub share: Share,
    /// Whether it looks out for bad indices.
    pub checks: bool,
    pub workgroup: u64,
    /// The elements that a microtile owns along each axis.
    pub widths: Vec<u64>,
    /// Each pooled axis is in one of these two lists.
    pub periodic: Vec<usize>,
    pub searched: Vec<usize>,
    /// Whether a term must test that its element lies in its window along the searched axes.
    pub tests_taps: bool,
    pub windows: Vec<GatheredWindow>,
    /// The planes that are read at once, and whether the last microtile has fewer.
    pub items: u64,
    pub ragged_items: bool,

    /// The first element of each run, from the microtile's corner.
    pub runs: Vec<Vec<u64>>,
    pub run_len: u64,
    /// The last axis that a run passes through, the run's elements for each step along it, and the axes after it.
    pub row_axis: usize,
    pub row_pitch: u64,
    pub outer_axes: Vec<usize>,
    /// The element of a run with which each store begins, and the elements in a store.
    pub stores: Vec<u64>,
    pub store_items: u64,
    /// If rows can start inside a word, a run has one more element than it owns.
    pub starts_inside_words: bool,
}

/// One of the windows that can reach a microtile.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct GatheredWindow {
    /// How many windows it lies after the microtile's first, along each axis.
    pub steps: Vec<u64>,
    /// Whether this microtile checks the window's index.
    pub checked: bool,
    pub terms: Vec<GatheredTerm>,
}

/// An element of a microtile that a window can cover.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct GatheredTerm {
    pub run: u64,
    pub element: u64,
    /// Its coordinates in the microtile. But where indices count taps, it is the tap along each periodic axis.
    pub digits: Vec<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct GradScatter {
    #[serde(flatten)]
    pub pool: PoolAxes,
    pub share: Share,
    /// Whether it looks out for bad indices.
    pub checks: bool,
    pub workgroup: u64,
    /// The cells in workgroup memory, and how many of them an invocation clears in one step.
    pub capacity: u64,
    pub cleared_at_once: u64,
    /// Each pooled axis is in one of these two lists, by how its windows are coloured.
    pub in_turn: Vec<usize>,
    pub by_tap: Vec<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct WindowCheck {
    #[serde(flatten)]
    pub pool: PoolAxes,
    pub workgroup: u64,
    /// The indices that are read at once, and whether their windows lie differently in their planes.
    pub items: u64,
    pub spans_differ: bool,
}

/// The constants of `pool_grad/windows.wgsl` and `pool_grad/indices.wgsl`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct PoolAxes {
    pub rank: usize,
    pub batch: Vec<usize>,
    /// The other axes, in the order of the digits of an index, the lowest first.
    pub pooled: Vec<usize>,
    pub rules: Vec<(usize, SpanRule)>,
    /// Whether any axis is dilated, and whether all have sliding windows.
    pub dilated: bool,
    pub evenly_spaced: bool,
    pub has_indices: bool,
    pub index_type: Option<&'static str>,
    pub index_in_window: bool,
}

/// How the windows along a pooled axis are placed. If they are neither sliding nor adaptive, their samples place them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct SpanRule {
    pub sliding: bool,
    pub adaptive: bool,
    pub samples: Option<Role>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct SavedIndices {
    pub dtype: &'static str,
    /// Whether an index counts the taps of its window, and not the inputs of its plane.
    pub in_window: bool,
}

/// What a window gives to one of its inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(into = "ShareFlags")]
pub(crate) enum Share {
    /// The whole gradient, if the index names that input.
    Named,
    /// The gradient over the parameter `divisor`.
    ByConstant,
    /// The gradient over the number of the window's taps.
    ByCount,
    /// The gradient times the derivative of a norm.
    Lp(Power),
}

/// The exponents whose norms have a simpler derivative.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Power {
    One,
    Whole(u32),
    Infinite,
    Other,
}

/// A [`Share`] as the shaders see it.
#[derive(Serialize)]
struct ShareFlags {
    /// The operands that have an element for each window, in the order of their bindings.
    operands: &'static [Role],
    by_constant: bool,
    by_count: bool,
    lp: bool,
    unit_power: bool,
    infinite_power: bool,
    whole_power: bool,
    power: Option<u32>,
}

impl From<Share> for ShareFlags {
    fn from(share: Share) -> Self {
        let power = if let Share::Lp(Power::Whole(power)) = share { Some(power) } else { None };
        Self {
            operands: match share {
                Share::Named => &[Role::Input(0), Role::Index],
                Share::ByConstant | Share::ByCount => &[Role::Input(0)],
                Share::Lp(Power::Infinite) => &[Role::Input(0), Role::Norms, Role::Ties],
                Share::Lp(_) => &[Role::Input(0), Role::Norms],
            },
            by_constant: share == Share::ByConstant,
            by_count: share == Share::ByCount,
            lp: matches!(share, Share::Lp(_)),
            unit_power: share == Share::Lp(Power::One),
            infinite_power: share == Share::Lp(Power::Infinite),
            whole_power: power.is_some(),
            power,
        }
    }
}
