//! The key of `fold.wgsl`. `src/plan/strategy/fold` explains the terms.

use std::fmt;

use serde::Serialize;

use super::role::Role;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Fold {
    pub workgroup: u64,
    /// The first is the one that leads the way through memory.
    pub tapped: Vec<Tapped>,
    pub items: u64,
    pub run: u64,
    /// For each item of a dense microtile, where its taps are in what is read.
    pub dense_places: Vec<Vec<u64>>,
    /// The microtiles that are loaded before the first is used.
    pub unroll: u64,
    /// The same for a loop that comes first and takes only whole microtiles, or 0 if there is none.
    pub whole_unroll: u64,
    pub result_rank: usize,
    pub tap_rank: usize,
    /// Along the other tap axes, every result has the same taps.
    pub windows: Vec<FoldWindow>,
    pub windowed: bool,
    /// Some vectors have fewer results than `items`.
    pub ragged_items: bool,
    /// Some microtiles have fewer taps than `run`.
    pub ragged_runs: bool,
    /// Each vector is one row, whose microtiles start where the vec4s of the output `z` do. Two teammates take its edges.
    pub skewed: bool,
    /// The dense microtiles of `z` are stored through workgroup memory.
    pub staged: bool,
    /// Each vector has a single microtile, so the kernel needs no loop.
    pub one_microtile: bool,
    /// The kernel merges the states of teammates.
    pub teamwork: bool,
    /// Teammates are neighbouring invocations. Otherwise the teams of a workgroup are interleaved.
    pub adjacent_teammates: bool,
}

/// The key of `on_chip.wgsl`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct OnChip {
    #[serde(flatten)]
    pub fold: Fold,
    /// The most microtiles that an invocation holds.
    pub held: u64,
    /// So many of them are whole in every invocation.
    pub whole: u64,
    /// So many go to the operator at once, as one run.
    pub lifted: u64,
    /// Each result of the formula `after` that the formula `apply` takes, and as which input.
    pub feeds: Vec<(usize, Role)>,
}

/// The key of `in_cache.wgsl`, and of `map.wgsl`, which has no feeds.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Applying {
    #[serde(flatten)]
    pub fold: Fold,
    /// The microtiles that are loaded before the first is used.
    pub applied_together: u64,
    /// As [`OnChip::feeds`].
    pub feeds: Vec<(usize, Role)>,
}

/// An operand with an element for each tap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Tapped {
    pub name: Role,
    pub loading: Loading,
    /// Whether it is broadcast along the items of a microtile, and along its taps. Its loads can then be shared.
    pub repeats_items: bool,
    pub repeats_taps: bool,
    /// Whether it is broadcast along all taps, so that microtiles can share its loads too.
    pub one_per_result: bool,
    /// Whether its runs are aligned wherever those of `z` are, in a skewed kernel.
    pub in_step: bool,
}

/// How a microtile is loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Loading {
    /// By one read for each item, along the taps.
    Rows,
    /// By one read for each tap, along the items.
    Columns,
    /// By one read, since it has no gaps.
    Dense,
}

/// Windows that select the taps along one axis, and move with the results along another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct FoldWindow {
    rule: &'static str,
    /// The operand that places fractional windows.
    samples: Option<Role>,
    tap_axis: usize,
    result_axis: usize,
}

/// How windows are placed along an axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Rule {
    Sliding,
    Adaptive,
    /// Placed by the operand `samples0`, `samples1` or `samples2`.
    Fractional {
        sample: u64,
    },
}

impl Fold {
    /// For a kernel with no loop over its taps, whose keys must not tell two such kernels apart.
    pub fn without_loop(self) -> Self {
        Self { unroll: 1, whole_unroll: 0, one_microtile: false, ..self }
    }
}

impl FoldWindow {
    pub fn new(rule: Rule, tap_axis: usize, result_axis: usize) -> Self {
        let (rule, samples) = match rule {
            Rule::Sliding => ("sliding", None),
            Rule::Adaptive => ("adaptive", None),
            Rule::Fractional { sample } => ("fractional", Some(Role::Samples(sample))),
        };
        Self { rule, samples, tap_axis, result_axis }
    }
}

impl fmt::Display for Fold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let loading = match self.tapped.first().map(|leader| leader.loading) {
            Some(Loading::Rows) => "rows",
            Some(Loading::Columns) | None => "columns",
            Some(Loading::Dense) => "dense",
        };
        let [skewed, staged] =
            [(self.skewed, "skewed "), (self.staged, "staged ")].map(|(is, word)| if is { word } else { "" });
        write!(f, "{skewed}{staged}{loading} {}x{}", self.items, self.run)
    }
}
