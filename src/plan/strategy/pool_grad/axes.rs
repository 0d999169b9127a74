//! How all three kernels are told of the axes of a tile and of the windows along them.

use crate::kernel::{Bits, CountDivisor, PoolAxes, Role, Rule, SavedIndices, SpanRule, Strides, uniform, word};
use crate::op::{AxisWindow, Divisor, Sliding, WindowRule};
use crate::plan::ir::{Job, Windows, len};

/// The invocations in a workgroup of a gradient. Their many registers leave room for more small workgroups than large.
pub const WORKGROUP: u64 = 128;

uniform! {
    /// Positions count from the start of the padding.
    pub struct PoolAxis {
        pub len: u32,
        pub strides: Strides,
        /// These place the windows, as [`Windows`] explains. `extent` is its `span`.
        pub origin: Bits,
        pub lead: Bits,
        pub stride: CountDivisor,
        pub parts: CountDivisor,
        pub kernel: Bits,
        pub dilation: CountDivisor,
        pub extent: Bits,
        pub last_window: u32,
        /// The positions of the pool's first input and of the tile's, and the number of the pool's inputs.
        pub padding: Bits,
        pub tile_start: Bits,
        pub inputs: Bits,
        /// The positions that count towards the divisor of an average.
        pub counted_start: Bits,
        pub counted_end: Bits,
        /// The number of values of this axis's digit in an index, and what a step of it adds to the index.
        pub radix: CountDivisor,
        pub digit_weight: Bits,
        /// The search for the first window that reaches an input measures the input's distance from `first_reach`.
        pub first_reach: Bits,
        /// That distance passes every window at `most_travel`, so it is capped there and cannot overflow.
        pub most_travel: Bits,
        /// The parts of an input by which rounding can let a window reach further.
        pub slack: Bits,
    }
}

pub fn results_along(job: &Job, axis: usize) -> u64 {
    len(&job.axes[axis].results)
}

/// The windows along an axis. A batch axis has one of a single tap for each element.
pub fn windows_along(job: &Job, axis: usize) -> Windows {
    let len = results_along(job, axis);
    let one_each = AxisWindow { inputs: len, outputs: len, rule: WindowRule::Adaptive };
    job.axes[axis].windows().unwrap_or_else(|| Windows::new(one_each, 0..len, 0..len))
}

pub fn has_samples(job: &Job) -> bool {
    job.operands.iter().any(|operand| matches!(operand.role, Role::Samples(_)))
}

/// A pool, with its axes in the order of a kernel.
pub struct Pool<'a> {
    pub job: &'a Job,
    /// The job's axes as its results lie in memory, the fastest first.
    pub order: Vec<usize>,
    pub indices: Option<SavedIndices>,
}

impl<'a> Pool<'a> {
    pub fn new(job: &'a Job, indices: Option<SavedIndices>) -> Self {
        let mut order = Vec::from_iter(0..job.axes.len());
        order.sort_by_key(|&axis| (results_along(job, axis) == 1, job.y().strides[axis].unsigned_abs()));
        Self { job, order, indices }
    }

    pub fn key(&self) -> PoolAxes {
        let windows = |axis: usize| windows_along(self.job, self.order[axis]);
        let (mut pooled, batch): (Vec<_>, Vec<_>) =
            (0..self.order.len()).partition(|&axis| self.job.axes[self.order[axis]].has_windows());
        pooled.sort_by_key(|&axis| std::cmp::Reverse(self.order[axis]));
        let rules = Vec::from_iter(pooled.iter().map(|&axis| (axis, span_rule(windows(axis).rule))));
        PoolAxes {
            rank: self.order.len(),
            dilated: pooled.iter().any(|&axis| windows(axis).shape.dilation > 1),
            evenly_spaced: rules.iter().all(|(_, rule)| rule.sliding),
            has_indices: self.indices.is_some(),
            index_type: self.indices.map(|indices| indices.dtype),
            index_in_window: self.index_in_window(),
            batch,
            pooled,
            rules,
        }
    }

    pub fn params(&self, counted: Divisor) -> Vec<PoolAxis> {
        self.order.iter().map(|&axis| self.axis_params(axis, counted)).collect()
    }

    /// The number of values that the digits of an index have together, from this axis of the job on.
    pub fn index_values(&self, first_axis: usize) -> Bits {
        let pooled = self.job.axes[first_axis..].iter().filter_map(|axis| axis.windows());
        self.job.operator.count(pooled.map(|windows| self.radix(&windows)).fold(1, u64::saturating_mul))
    }

    pub fn index_in_window(&self) -> bool {
        self.indices.is_some_and(|indices| indices.in_window)
    }

    fn radix(&self, windows: &Windows) -> u64 {
        if self.index_in_window() { windows.shape.kernel } else { windows.whole.inputs }
    }

    fn axis_params(&self, axis: usize, counted: Divisor) -> PoolAxis {
        let (operator, windows) = (&self.job.operator, windows_along(self.job, axis));
        let Sliding { kernel, stride, dilation, before, after } = windows.shape;
        let end = before + windows.whole.inputs;
        let counted = if counted == Divisor::TapsInInput { before..end } else { 0..end.saturating_add(after) };
        // An adaptive window ends where the next one starts, rounded up.
        let (reach, rounding) =
            if windows.rule == Rule::Adaptive { (0, stride) } else { (windows.span() - 1, windows.parts) };
        let travel = u128::from(len(&windows.outputs)) * u128::from(stride) / u128::from(windows.parts);
        let margin = if windows.rule == Rule::Sliding { 0 } else { 2 };
        PoolAxis {
            len: word(results_along(self.job, axis)),
            strides: Strides(self.job.operands.iter().map(|it| (it.role, it.strides[axis])).collect()),
            origin: operator.count(windows.origin()),
            lead: operator.count(windows.lead()),
            stride: operator.divisor(stride),
            parts: operator.divisor(windows.parts),
            kernel: operator.count(kernel),
            dilation: operator.divisor(dilation),
            extent: operator.count(windows.span()),
            last_window: word(len(&windows.outputs) - 1),
            padding: operator.count(before),
            tile_start: operator.count(before + windows.inputs.start),
            inputs: operator.count(windows.whole.inputs),
            counted_start: operator.count(counted.start),
            counted_end: operator.count(counted.end),
            radix: operator.divisor(self.radix(&windows)),
            digit_weight: self.index_values(axis + 1),
            first_reach: operator.count(windows.origin().saturating_add(reach)),
            most_travel: operator.count(u64::try_from(travel + margin).unwrap_or(u64::MAX)),
            slack: operator.count(windows.lead() + rounding - 1),
        }
    }
}

fn span_rule(rule: Rule) -> SpanRule {
    let samples = if let Rule::Fractional { sample } = rule { Some(Role::Samples(sample)) } else { None };
    SpanRule { sliding: rule == Rule::Sliding, adaptive: rule == Rule::Adaptive, samples }
}
