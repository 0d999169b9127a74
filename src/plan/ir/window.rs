//! The windows that a tile has along one axis. Pools and their gradients share this one geometry.

use std::ops::Range;

use crate::kernel::Rule;
use crate::op::{AxisWindow, Sliding, WindowRule, gcd};

/// The length of a range, which is 0 if it runs backwards.
pub fn len(range: &Range<u64>) -> u64 {
    range.end.saturating_sub(range.start)
}

/// The tile's window `n` starts at `origin + (lead + phase + n * shape.stride) / parts`, counted from the padding.
///
/// Sliding windows have one part and no lead. Only fractional ones have a phase, which comes from their sample.
#[derive(Clone, Debug)]
pub struct Windows {
    pub whole: AxisWindow,
    /// It is `Sliding` for all windows that are evenly spaced.
    pub rule: Rule,
    /// Its kernel is that of the longest window.
    pub shape: Sliding,
    pub parts: u64,
    /// The windows and the inputs that the tile has.
    pub outputs: Range<u64>,
    pub inputs: Range<u64>,
}

/// The same windows without the taps that are outside the tile for all of them, however large the windows are.
///
/// ```text
/// inputs              [0 1 2 3 4 5]
/// window 0   - - - x x x x            skipped = 3, origin = -2, kernel = 4, stride = 2
/// window 1       - - - x x x x
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Clipped {
    pub rule: Rule,
    /// From the tile's first input to the first tap that is left of its first window.
    pub origin: i128,
    /// Rounded down, for windows that are not evenly spaced.
    pub stride: u64,
    pub dilation: u64,
    /// The taps that are left, and those that were left out before them.
    pub kernel: u64,
    pub skipped: u64,
}

impl Clipped {
    /// The distance from a window's first tap to just past its last.
    pub fn span(&self) -> u64 {
        self.kernel.checked_sub(1).map_or(0, |gaps| gaps * self.dilation + 1)
    }
}

impl Windows {
    pub fn new(whole: AxisWindow, outputs: Range<u64>, inputs: Range<u64>) -> Self {
        let unpadded = |stride| Sliding { kernel: whole.longest(), stride, dilation: 1, before: 0, after: 0 };
        let (rule, shape, parts) = match whole.rule {
            WindowRule::Sliding(sliding) => {
                // A lone window has no stride and a lone tap no dilation, so those may be too large to multiply.
                let stride = if whole.outputs > 1 { sliding.stride } else { whole.inputs };
                let dilation = if sliding.kernel > 1 { sliding.dilation } else { 1 };
                (Rule::Sliding, Sliding { stride, dilation, ..sliding }, 1)
            }
            WindowRule::Adaptive if !whole.inputs.is_multiple_of(whole.outputs) => {
                (Rule::Adaptive, unpadded(whole.inputs), whole.outputs)
            }
            WindowRule::Fractional { kernel, sample } if whole.outputs > 1 => {
                (Rule::Fractional { sample }, unpadded(whole.inputs - kernel), whole.outputs - 1)
            }
            _ => (Rule::Sliding, unpadded(whole.longest()), 1),
        };
        Self { whole, rule, shape, parts, outputs, inputs }
    }

    pub fn origin(&self) -> u64 {
        match self.whole.rule {
            WindowRule::Sliding(sliding) => self.outputs.start * sliding.stride,
            _ => self.whole.taps(self.outputs.start, 0).first,
        }
    }

    pub fn lead(&self) -> u64 {
        (u128::from(self.outputs.start) * u128::from(self.shape.stride) % u128::from(self.parts)) as u64
    }

    /// The distance from the first tap of the longest window to just past its last.
    pub fn span(&self) -> u64 {
        self.shape.extent()
    }

    /// The most taps that a window has among so many adjacent inputs.
    pub fn taps_in(&self, inputs: u64) -> u64 {
        self.shape.kernel.min(inputs.div_ceil(self.shape.dilation))
    }

    /// The windows that start within so many inputs, rounded up.
    pub fn starting_within(&self, inputs: u64) -> u64 {
        let windows = (u128::from(inputs) * u128::from(self.parts)).div_ceil(self.shape.stride.into());
        u64::try_from(windows).unwrap_or(u64::MAX)
    }

    /// The most windows that read one input, in any tile.
    pub fn overlap(&self) -> u64 {
        let Sliding { kernel, stride, dilation, .. } = self.shape;
        match self.rule {
            Rule::Sliding => kernel.div_ceil(stride / gcd(stride, dilation)),
            Rule::Adaptive => self.starting_within(1) + 1,
            Rule::Fractional { .. } => self.starting_within(kernel),
        }
    }

    /// A bound on how far the tile's window number `window` starts after its first.
    fn travel(&self, window: u64) -> u64 {
        match self.rule {
            Rule::Sliding => window * self.shape.stride,
            _ => window * (self.shape.stride / self.parts + 1) + 1,
        }
    }

    pub fn clipped(&self) -> Clipped {
        let Sliding { kernel, stride, dilation, before, .. } = self.shape;
        let start = i128::from(self.origin()) - i128::from(before + self.inputs.start);
        let last = len(&self.outputs) - 1;
        let rule = if self.rule == Rule::Adaptive && last == 0 { Rule::Sliding } else { self.rule };
        if rule == Rule::Adaptive {
            // These differ in length, so a shader clips each by itself.
            return Clipped { rule, origin: start, stride: stride / self.parts, dilation, kernel, skipped: 0 };
        }
        let taps_before = |distance: i128| (distance.max(0) as u128).div_ceil(dilation.into()) as u64;
        let travel = if rule == Rule::Sliding && last == 0 { 0 } else { self.travel(last) };
        let skipped = taps_before(-start - i128::from(travel));
        let kernel = taps_before(i128::from(len(&self.inputs)) - start).min(kernel).saturating_sub(skipped);
        Clipped {
            rule,
            origin: start + i128::from(skipped) * i128::from(dilation),
            stride: if travel == 0 { 1 } else { stride / self.parts },
            dilation: if kernel > 1 { dilation } else { 1 },
            kernel,
            skipped,
        }
    }

    /// Whether a shader can place the clipped windows in 32-bit arithmetic.
    pub fn fit_when_clipped(&self) -> bool {
        // An adaptive window ends where the next one starts.
        let travel = match (self.rule, len(&self.outputs)) {
            (Rule::Adaptive, 1) => 0,
            (Rule::Adaptive, count) => self.travel(count),
            (_, count) => self.travel(count - 1),
        };
        travel.saturating_add(len(&self.inputs)) < i32::MAX as u64
    }

    /// Whether a shader can place the whole windows in 64-bit arithmetic.
    pub fn fit_whole(&self) -> bool {
        let count = len(&self.outputs);
        self.rule == Rule::Sliding || count == 1 || count.saturating_mul(self.shape.stride) < 1 << 62
    }

    /// The inputs of the tile from the first that its windows read to the last.
    pub fn inputs_read(&self) -> Range<u64> {
        let inputs = intersection(&self.inputs, &self.whole.inputs_read(self.outputs.clone()));
        let clipped = Self { inputs: inputs.clone(), ..self.clone() }.clipped();
        if clipped.rule != Rule::Sliding {
            return inputs;
        }
        // The tile may begin or end in a gap between the taps of dilated windows.
        let travel = i128::from((len(&self.outputs) - 1) * clipped.stride);
        let reach = if clipped.kernel > 0 { travel + i128::from(clipped.span()) } else { 0 };
        let input_at = |offset: i128| inputs.start + offset.clamp(0, len(&inputs).into()) as u64;
        input_at(clipped.origin)..input_at(clipped.origin + reach)
    }

    /// The windows of the tile from the first that reads its inputs to the last.
    pub fn outputs_reading(&self) -> Range<u64> {
        let outputs = intersection(&self.outputs, &self.whole.outputs_reading(self.inputs.clone()));
        if self.rule != Rule::Sliding || outputs.is_empty() {
            return outputs;
        }
        let clipped = Self { outputs: outputs.clone(), ..self.clone() }.clipped();
        let starting_before = |input: i128| {
            let windows = ((input - clipped.origin).max(0) as u128).div_ceil(clipped.stride.into());
            outputs.start + windows.min(len(&outputs).into()) as u64
        };
        let first = starting_before(1 - i128::from(clipped.span()));
        first..if clipped.kernel > 0 { starting_before(len(&self.inputs).into()) } else { first }
    }
}

fn intersection(a: &Range<u64>, b: &Range<u64>) -> Range<u64> {
    a.start.max(b.start)..a.end.min(b.end)
}
