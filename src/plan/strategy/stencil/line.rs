//! One axis of a stencil, and the steps that fold a block of its windows.

use std::ops::Range;

use crate::kernel::{Rule, Step, StepResult};
use crate::op::gcd;
use crate::plan::ir::{AxisKind, Clipped, Job, Operand, len};
use foldhash::HashMap;

/// Every axis counts as windows: a kept one has windows of one tap, and a reduced one has one window.
#[derive(Clone, Copy, Debug)]
pub(super) struct Line {
    pub axis: usize,
    pub results: u64,
    /// The tile's taps.
    pub extent: u64,
    pub sliding: Clipped,
}

/// A line cut into blocks of `width` results.
#[derive(Clone, Debug)]
pub(super) struct Blocking {
    pub line: Line,
    pub width: u64,
    pub steps: Vec<Step>,
    pub results: Vec<StepResult>,
    /// From the first tap that is loaded to just past the last.
    pub offsets: Range<u64>,
    pub taps: u64,
    /// A power of two above the number of every tap.
    pub numbers: u64,
}

impl Line {
    pub fn of(job: &Job, index: usize) -> Self {
        let axis = &job.axes[index];
        let whole = Clipped {
            rule: Rule::Sliding,
            origin: 0,
            stride: 1,
            dilation: 1,
            kernel: axis.taps_per_result(),
            skipped: 0,
        };
        let sliding = axis.sliding().unwrap_or(whole);
        let results = len(&axis.results);
        let extent = if axis.kind == AxisKind::Kept { u64::MAX } else { len(&axis.taps) };
        Self { axis: index, results, extent, sliding }
    }

    /// The taps from one block of this `width` to the next.
    pub fn travel(&self, width: u64) -> u64 {
        width * self.sliding.stride
    }

    pub fn pitch(&self, operand: &Operand) -> i64 {
        operand.strides[self.axis]
    }
}

impl Blocking {
    pub fn new(line: Line, width: u64, positions_in_window: bool) -> Self {
        let Clipped { origin, dilation, kernel, .. } = line.sliding;
        let travel = i128::from((line.results.div_ceil(width) - 1) * line.travel(width));
        let real_throughout = -origin..i128::from(line.extent) - origin - travel;
        let real_somewhere = -origin - travel..i128::from(line.extent) - origin;
        let number = |offset: u64| offset / if positions_in_window { dilation } else { 1 };
        // Aligned stretches of this many taps are real or missing together, so one comparison serves them all.
        let grain = gcd(line.travel(width), line.extent);
        let tap = |offset: u64| {
            let may_miss = !real_throughout.contains(&offset.into());
            let probe = offset + (-1 - origin - i128::from(offset)).rem_euclid(grain.into()) as u64;
            Step::Tap { offset, number: number(offset), probe: may_miss.then_some(probe) }
        };
        let mut steps = Steps::default();
        // Each window is a suffix of one stretch of `kernel` taps and a prefix of the next, which its neighbours extend.
        let mut fold_window = |(start, count): (u64, u64)| {
            let pivot = (kernel - start / dilation % kernel).min(count);
            let taps = |numbers: Range<u64>| {
                numbers.map(|it| start + it * dilation).filter(|&it| real_somewhere.contains(&it.into())).map(tap)
            };
            let halves = [steps.chain(taps(0..pivot).rev()), steps.chain(taps(pivot..count))];
            let whole = halves.into_iter().flatten().reduce(|a, b| steps.intern(Step::Combine(a, b)));
            StepResult { step: whole.unwrap_or_else(|| steps.intern(Step::Identity {})), number: number(start) }
        };
        let results = (0..width).map(|result| fold_window((result * line.sliding.stride, kernel))).collect();
        let steps = steps.taken;
        let offsets =
            || steps.iter().filter_map(|step| if let Step::Tap { offset, .. } = *step { Some(offset) } else { None });
        let (first, last) = (offsets().min().unwrap_or(0), offsets().max().unwrap_or(0));
        Self {
            line,
            width,
            results,
            offsets: first..last + 1,
            taps: offsets().count() as u64,
            numbers: (number(last) + 1).next_power_of_two(),
            steps,
        }
    }

    pub fn blocks(&self) -> u64 {
        self.line.results.div_ceil(self.width)
    }

    pub fn ragged(&self) -> bool {
        !self.line.results.is_multiple_of(self.width)
    }

    /// The distance in an output between neighbouring blocks.
    pub fn result_step(&self, operand: &Operand) -> i64 {
        if self.blocks() > 1 { self.line.pitch(operand).wrapping_mul(self.width as i64) } else { 0 }
    }

    /// The same in the input, or a divisor of it.
    pub fn tap_step(&self, x: &Operand) -> i64 {
        let taps = if self.blocks() > 1 { self.line.travel(self.width) } else { 0 };
        self.line.pitch(x).wrapping_mul(taps as i64)
    }
}

#[derive(Default)]
struct Steps {
    taken: Vec<Step>,
    numbers: HashMap<Step, usize>,
}

impl Steps {
    /// Folds `taps` in order.
    fn chain(&mut self, taps: impl Iterator<Item = Step>) -> Option<usize> {
        taps.fold(None, |so_far, tap| {
            let tap = self.intern(tap);
            Some(so_far.map_or(tap, |so_far| self.intern(Step::Combine(so_far, tap))))
        })
    }

    /// The number of `step`, which is appended unless it has been taken already.
    fn intern(&mut self, step: Step) -> usize {
        *self.numbers.entry(step).or_insert_with(|| {
            self.taken.push(step);
            self.taken.len() - 1
        })
    }
}
