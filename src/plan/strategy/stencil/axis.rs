//! Plans the steps that fold a microtile's windows along one axis, by van Herk's (and Gil and Werman's) method.
//!
//! The taps are cut into stretches as long as a window. Each window is then a suffix of one stretch and a prefix of the
//! next, and its neighbours extend those by one tap each. So a result takes about three combines, however long
//! its window is.
//!
//! ```text
//! taps       a b c d | e f g h
//! window 1     b c d | e            (d c) b   with   e
//! window 2       c d | e f          (d c)     with   e f
//! ```

use std::ops::Range;

use foldhash::HashMap;

use crate::kernel::{Rule, StencilWindow, Step};
use crate::op::{IndexForm, gcd};
use crate::plan::ir::{AxisKind, Clipped, Job, Operand, len};

/// One axis of a job, cut into microtiles of `width` results.
///
/// Every axis counts as having windows: a kept one has windows of one tap, and a reduced one has one window.
/// Adaptive windows count as the longest of them, at stride 1. The shader finds where each really starts and ends.
pub(super) struct AxisFold {
    /// The axis's place in the job.
    pub index: usize,
    pub sliding: Clipped,
    /// The results and the taps of the whole tile. No tap of a kept axis is ever missing, so its extent is endless.
    pub results: u64,
    pub extent: u64,
    pub width: u64,
    pub steps: Vec<Step>,
    pub windows: Vec<StencilWindow>,
    /// The taps that a microtile loads: how many, and from the first to just past the last.
    pub taps: u64,
    pub offsets: Range<u64>,
    /// A power of two above the number of every tap.
    pub numbers: u64,
}

impl AxisFold {
    pub fn new(job: &Job, index: usize, width: u64) -> Self {
        let axis = &job.axes[index];
        let sliding = axis.sliding().unwrap_or_else(|| {
            let rule = axis.clipped().map_or(Rule::Sliding, |windows| windows.rule);
            Clipped { rule, origin: 0, stride: 1, dilation: 1, kernel: axis.taps_per_result(), skipped: 0 }
        });
        let Clipped { rule, origin, stride, dilation, kernel, .. } = sliding;
        let results = len(&axis.results);
        let extent = if axis.kind == AxisKind::Kept { u64::MAX } else { len(&axis.taps) };

        // These are the offsets that lie inside the tile for every microtile, and for at least one.
        let to_last_microtile = i128::from((results.div_ceil(width) - 1) * width * stride);
        let always_inside = -origin..i128::from(extent) - origin - to_last_microtile;
        let ever_inside = -origin - to_last_microtile..i128::from(extent) - origin;
        // Aligned groups of this many taps are inside or outside together, so a test of the last serves them all.
        let group = gcd(width * stride, extent);
        let offsets_per_number = if job.position_form == IndexForm::Window { dilation } else { 1 };
        let tap = |offset: u64| {
            let may_be_outside = rule == Rule::Adaptive || !always_inside.contains(&offset.into());
            let to_last_of_group = (-1 - origin - i128::from(offset)).rem_euclid(group.into()) as u64;
            let tested_offset = if may_be_outside { offset + to_last_of_group } else { offset };
            Step::Tap { offset, number: offset / offsets_per_number, may_be_outside, tested_offset }
        };

        let mut steps = Steps::default();
        let windows = Vec::from_iter((0..width).map(|result| {
            let start = result * stride;
            let offsets =
                |taps: Range<u64>| taps.map(|it| start + it * dilation).filter(|&it| ever_inside.contains(&it.into()));
            let in_first_stretch = kernel - start / dilation % kernel;
            let suffix = steps.chain(offsets(0..in_first_stretch).rev().map(tap));
            let prefix = steps.chain(offsets(in_first_stretch..kernel).map(tap));
            let taps = offsets(0..kernel).count() as u64;
            StencilWindow {
                step: steps.combine(suffix, prefix).unwrap_or_else(|| steps.intern(Step::Identity)),
                first: offsets(0..kernel).next().unwrap_or(0),
                spacing: if taps > 1 { dilation } else { 0 },
                taps,
            }
        }));

        let loaded = || steps.list.iter().filter_map(Step::tap_offset);
        let last = loaded().max().unwrap_or(0);
        let (taps, offsets) = (loaded().count() as u64, loaded().min().unwrap_or(0)..last + 1);
        let numbers = (last / offsets_per_number + 1).next_power_of_two();
        Self { index, sliding, results, extent, width, steps: steps.list, windows, taps, offsets, numbers }
    }

    pub fn is_adaptive(&self) -> bool {
        self.sliding.rule == Rule::Adaptive
    }

    pub fn microtiles(&self) -> u64 {
        self.results.div_ceil(self.width)
    }

    /// Whether the last microtile has fewer results than the others.
    pub fn ragged(&self) -> bool {
        !self.results.is_multiple_of(self.width)
    }

    /// The taps from one microtile to the next.
    pub fn travel(&self) -> u64 {
        self.width * self.sliding.stride
    }

    pub fn stride(&self, operand: &Operand) -> i64 {
        operand.strides[self.index]
    }

    /// The distance in an output between neighbouring microtiles, or 0 if there is only one.
    pub fn result_step(&self, y: &Operand) -> i64 {
        if self.microtiles() > 1 { self.stride(y).wrapping_mul(self.width as i64) } else { 0 }
    }

    /// The same in the input.
    pub fn tap_step(&self, x: &Operand) -> i64 {
        if self.microtiles() > 1 { self.stride(x).wrapping_mul(self.travel() as i64) } else { 0 }
    }
}

/// A list of steps in which none is repeated. That is how windows come to share their work.
#[derive(Default)]
struct Steps {
    list: Vec<Step>,
    places: HashMap<Step, usize>,
}

impl Steps {
    /// Folds `taps` in order, and returns the last step unless there are none.
    fn chain(&mut self, taps: impl Iterator<Item = Step>) -> Option<usize> {
        taps.fold(None, |so_far, tap| {
            let tap = self.intern(tap);
            self.combine(so_far, Some(tap))
        })
    }

    fn combine(&mut self, a: Option<usize>, b: Option<usize>) -> Option<usize> {
        a.into_iter().chain(b).reduce(|a, b| self.intern(Step::Combine { a, b }))
    }

    /// Returns the place of `step`, which is appended unless it is listed already.
    fn intern(&mut self, step: Step) -> usize {
        *self.places.entry(step).or_insert_with(|| {
            self.list.push(step);
            self.list.len() - 1
        })
    }
}
