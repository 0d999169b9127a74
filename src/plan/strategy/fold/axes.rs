//! A tile's axes as the fold kernel counts through them: those of the results apart from those of the taps.

use crate::plan::ir::{Clipped, Job, Operand, Side, len};

/// Both lists start with the innermost axis of the input, and neither is empty. An axis with windows is in both.
pub struct Axes {
    pub results: Vec<ResultAxis>,
    pub taps: Vec<TapAxis>,
    /// As [`Fold::skewed`](crate::kernel::Fold::skewed). The edges of a row do not count among its microtiles.
    pub skewed: bool,
}

#[derive(Clone, Copy)]
pub struct ResultAxis {
    /// The job's axis, unless this one only pads the list.
    pub axis: Option<usize>,
    pub len: u64,
    /// Whether the results find their taps through windows, rather than by a stride.
    pub windowed: bool,
    /// Each coordinate of the job's axis stands for this many adjacent results, which `len` counts.
    pub group: u64,
}

#[derive(Clone, Copy)]
pub struct TapAxis {
    /// The job's axis, unless this one only pads the list.
    pub axis: Option<usize>,
    /// The most taps that a result has.
    pub len: u64,
    pub window: Option<Clipped>,
}

impl Axes {
    pub fn of(job: &Job) -> Self {
        let mut axes = Self { results: Vec::new(), taps: Vec::new(), skewed: false };
        for number in job.axes_by_stride() {
            let axis = &job.axes[number];
            let window = axis.clipped();
            let windowed = window.is_some();
            if windowed || len(&axis.results) > 1 {
                axes.results.push(ResultAxis { axis: Some(number), len: len(&axis.results), windowed, group: 1 });
            }
            if windowed || len(&axis.taps) != 1 {
                axes.taps.push(TapAxis { axis: Some(number), len: axis.taps_per_result(), window });
            }
        }
        axes.pad_to(1, 1);
        axes
    }

    /// Adds axes of length 1 up to these ranks, so that tiles of lower ranks can share a kernel.
    pub fn pad_to(&mut self, result_rank: usize, tap_rank: usize) {
        let result = ResultAxis { axis: None, len: 1, windowed: false, group: 1 };
        self.results.resize(self.results.len().max(result_rank), result);
        self.taps.resize(self.taps.len().max(tap_rank), TapAxis { axis: None, len: 1, window: None });
    }

    /// How many vectors of so many `items` lie along each result axis.
    pub fn vectors(&self, items: u64) -> impl Iterator<Item = u64> {
        [self.results[0].len.div_ceil(items)].into_iter().chain(self.results[1..].iter().map(|axis| axis.len))
    }

    /// How many microtiles with such a `run` lie along each tap axis.
    pub fn microtiles(&self, run: u64) -> impl Iterator<Item = u64> {
        let in_row = if self.skewed { self.taps[0].len / run } else { self.taps[0].len.div_ceil(run) };
        [in_row].into_iter().chain(self.taps[1..].iter().map(|axis| axis.len))
    }
}

impl ResultAxis {
    pub fn stride(&self, operand: &Operand) -> i64 {
        let axis = self.axis.filter(|_| !self.windowed || operand.side == Side::Results);
        axis.map_or(0, |axis| operand.strides[axis] / self.group as i64)
    }
}

impl TapAxis {
    pub fn dilation(&self) -> u64 {
        self.window.map_or(1, |window| window.dilation)
    }

    /// The distance between neighbouring coordinates, which a dilated window may skip.
    pub fn pitch(&self, operand: &Operand) -> i64 {
        self.axis.filter(|_| operand.side == Side::Taps).map_or(0, |axis| operand.strides[axis])
    }

    /// The distance between neighbouring taps.
    pub fn stride(&self, operand: &Operand) -> i64 {
        self.pitch(operand) * self.dilation() as i64
    }
}
