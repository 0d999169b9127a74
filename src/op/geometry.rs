//! Which inputs each output of a pool reads, along one axis.

use std::ops::Range;

use super::modular::{gcd, inverse};

/// The windows along one axis. Every window holds at least one input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct AxisWindow {
    pub inputs: u64,
    pub outputs: u64,
    pub rule: WindowRule,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum WindowRule {
    Sliding(Sliding),
    /// Output `o` reads from `floor(o * inputs / outputs)` up to `ceil((o + 1) * inputs / outputs)`.
    Adaptive,
    /// Windows start where entry `sample` of the plane's samples puts them.
    Fractional {
        kernel: u64,
        sample: u64,
    },
}

/// Tap `t` of output `o` is input `o * stride + t * dilation - before`. Each field is below 2^63.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Sliding {
    pub kernel: u64,
    pub stride: u64,
    pub dilation: u64,
    pub before: u64,
    pub after: u64,
}

/// The positions `first + k * step` for `k` below `count`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Run {
    pub first: u64,
    pub count: u64,
    pub step: u64,
}

impl Run {
    #[inline]
    pub fn positions(self) -> impl Iterator<Item = u64> {
        (0..self.count).map(move |k| self.first + k * self.step)
    }

    /// The part of the run that lies in `range`.
    #[inline]
    pub fn within(self, range: &Range<u64>) -> Self {
        if self.count == 0 || range.start <= self.first && self.first + (self.count - 1) * self.step < range.end {
            return self;
        }
        let below = |end: u64| end.saturating_sub(self.first).div_ceil(self.step).min(self.count);
        let skipped = below(range.start);
        Self { first: self.first + skipped * self.step, count: below(range.end).saturating_sub(skipped), ..self }
    }

    pub fn contains(self, position: u64) -> bool {
        position.checked_sub(self.first).is_some_and(|gap| gap % self.step == 0 && gap / self.step < self.count)
    }
}

impl From<Range<u64>> for Run {
    fn from(range: Range<u64>) -> Self {
        Self { first: range.start, count: range.end.saturating_sub(range.start), step: 1 }
    }
}

impl Sliding {
    /// The distance from the first tap to just past the last: below 2^63, and more than either padding.
    pub fn extent(&self) -> u64 {
        (self.kernel - 1) * self.dilation + 1
    }

    /// How many taps of a window lie less than `distance` past its start.
    #[inline]
    fn taps_within(&self, distance: u64) -> u64 {
        match distance {
            0 => 0,
            _ if distance >= self.extent() => self.kernel,
            _ => distance.div_ceil(self.dilation),
        }
    }
}

/// Where a method takes a `phase`, only fractional windows use it: see [`AxisWindow::phase`].
impl AxisWindow {
    /// An axis that is not pooled.
    pub const UNIT: Self = Self {
        inputs: 1,
        outputs: 1,
        rule: WindowRule::Sliding(Sliding { kernel: 1, stride: 1, dilation: 1, before: 0, after: 0 }),
    };

    /// What a sample means for this axis. With `slack = inputs - kernel` and `gaps = outputs - 1`, the phase is
    /// `floor(sample * slack) % gaps`, and window `o` starts at `(o * slack + phase) / gaps`; a lone window starts at
    /// `slack`. This is PyTorch's formula in exact arithmetic. Samples are clamped to `0..=1`, and NaN counts as 0.
    pub fn phase(&self, sample: f32) -> u64 {
        let WindowRule::Fractional { kernel, .. } = self.rule else { return 0 };
        // Exact: a sample too small to be whole after scaling is also too small to reach 1 when multiplied.
        let scaled = (f64::from(sample.clamp(0.0, 1.0)) * 2f64.powi(64)) as u128;
        let shift = ((scaled * u128::from(self.inputs - kernel)) >> 64) as u64;
        shift.checked_rem(self.outputs - 1).unwrap_or(0)
    }

    fn last_phase(&self) -> u64 {
        self.outputs.saturating_sub(2)
    }

    /// The inputs that `output` reads.
    #[inline]
    pub fn taps(&self, output: u64, phase: u64) -> Run {
        match self.rule {
            WindowRule::Sliding(window) => {
                let start = output * window.stride;
                let skipped = window.taps_within(window.before.saturating_sub(start));
                let count = window.taps_within(window.before + self.inputs - start) - skipped;
                Run { first: start + skipped * window.dilation - window.before, count, step: window.dilation }
            }
            WindowRule::Adaptive => rescale(output..output + 1, self.outputs, self.inputs).into(),
            WindowRule::Fractional { kernel, .. } => {
                let slack = self.inputs - kernel;
                let first = if self.outputs == 1 { slack } else { mul_add_div(output, slack, phase, self.outputs - 1) };
                Run { first, count: kernel, step: 1 }
            }
        }
    }

    /// How many taps of `output` lie in the input or its padding.
    pub fn padded_taps(&self, output: u64) -> u64 {
        let WindowRule::Sliding(window) = self.rule else { return self.taps(output, 0).count };
        window.taps_within((window.before + self.inputs - output * window.stride).saturating_add(window.after))
    }

    /// Which tap of `output`, counting those in the padding, reads `input`.
    pub fn tap_number(&self, output: u64, input: u64, phase: u64) -> u64 {
        match self.rule {
            WindowRule::Sliding(window) => (input + window.before - output * window.stride) / window.dilation,
            _ => input - self.taps(output, phase).first,
        }
    }

    /// The number of taps in the longest window, padding included.
    pub fn longest(&self) -> u64 {
        match self.rule {
            WindowRule::Sliding(Sliding { kernel, .. }) | WindowRule::Fractional { kernel, .. } => kernel,
            WindowRule::Adaptive => (self.inputs - gcd(self.inputs, self.outputs)).div_ceil(self.outputs.max(1)) + 1,
        }
    }

    /// The windows as sliding ones, which adaptive windows are if they divide the input evenly.
    pub fn as_sliding(&self) -> Option<Sliding> {
        match self.rule {
            WindowRule::Sliding(sliding) => Some(sliding),
            WindowRule::Adaptive if self.inputs.is_multiple_of(self.outputs) => {
                let kernel = self.inputs / self.outputs;
                Some(Sliding { kernel, stride: kernel, dilation: 1, before: 0, after: 0 })
            }
            _ => None,
        }
    }

    /// A range that holds every input that `outputs`, which is not empty, can read. It is the smallest such range,
    /// except where dilated windows reach into the padding.
    pub fn inputs_read(&self, outputs: Range<u64>) -> Range<u64> {
        let last = outputs.end - 1;
        if let WindowRule::Sliding(window) = self.rule {
            let end = (last * window.stride).saturating_add(window.extent()).saturating_sub(window.before);
            return (outputs.start * window.stride).saturating_sub(window.before)..end.min(self.inputs);
        }
        let last = self.taps(last, self.last_phase());
        self.taps(outputs.start, 0).first..last.first + last.count
    }

    /// The outputs whose windows can reach over any of `inputs`, which is not empty. The range may be empty.
    pub fn outputs_reading(&self, inputs: Range<u64>) -> Range<u64> {
        self.outputs_over(inputs.clone(), self.last_phase()).start..self.outputs_over(inputs, 0).end
    }

    /// False if `inputs` lie in the gaps that a dilation leaves between the taps of all `outputs`. Neither is empty.
    pub fn can_read(&self, outputs: Range<u64>, inputs: Range<u64>) -> bool {
        let WindowRule::Sliding(window) = self.rule else { return true };
        let taps_before = |input: u64, output: u64| {
            window.taps_within((input + window.before).saturating_sub(output * window.stride))
        };
        taps_before(inputs.start, outputs.end - 1) < taps_before(inputs.end, outputs.start)
    }

    fn outputs_over(&self, inputs: Range<u64>, phase: u64) -> Range<u64> {
        match self.rule {
            WindowRule::Sliding(window) => {
                let starting_before = |padded: u64| padded.div_ceil(window.stride).min(self.outputs);
                starting_before((inputs.start + window.before + 1).saturating_sub(window.extent()))
                    ..starting_before(inputs.end + window.before)
            }
            WindowRule::Adaptive => rescale(inputs, self.inputs, self.outputs),
            WindowRule::Fractional { kernel, .. } => {
                let (slack, gaps) = (self.inputs - kernel, self.outputs - 1);
                let starting_before = |input: u64| match input {
                    0 => 0,
                    _ if input > slack => self.outputs,
                    _ => mul_add_div(input, gaps, slack - 1 - phase, slack),
                };
                starting_before((inputs.start + 1).saturating_sub(kernel))..starting_before(inputs.end)
            }
        }
    }

    /// Exactly the outputs that read `input`.
    pub fn readers(&self, input: u64, phase: u64) -> Run {
        let over = self.outputs_over(input..input + 1, phase);
        let WindowRule::Sliding(Sliding { stride, dilation: dilation @ 2.., before, .. }) = self.rule else {
            return over.into();
        };
        // Of those, the solutions of `output * stride = input + before` modulo the dilation.
        let common = gcd(stride, dilation);
        let step = dilation / common;
        let solution = u128::from((input + before) / common) * u128::from(inverse(stride / common, step));
        let first = over.start + ((solution + u128::from(step - over.start % step)) % u128::from(step)) as u64;
        let count =
            if (input + before).is_multiple_of(common) { over.end.saturating_sub(first).div_ceil(step) } else { 0 };
        Run { first, count, step }
    }
}

/// `(a * b + c) / divisor`, which must fit.
fn mul_add_div(a: u64, b: u64, c: u64, divisor: u64) -> u64 {
    ((u128::from(a) * u128::from(b) + u128::from(c)) / u128::from(divisor)) as u64
}

/// The cells of an axis cut into `to` parts that overlap `cells` of the same axis cut into `from` parts.
fn rescale(cells: Range<u64>, from: u64, to: u64) -> Range<u64> {
    mul_add_div(cells.start, to, 0, from)..mul_add_div(cells.end, to, from - 1, from)
}
