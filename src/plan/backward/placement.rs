//! The windows of a backward tile along one axis, as `placement.wgsl` places them.

use std::ops::Range;

use crate::kernel::{Colours, Operator, Param, Params, Rule, WindowLine};
use crate::op::{AxisWindow, Divisor, Sliding, WindowRule, gcd};
use crate::plan::job::{Axis, Reach, len};
use crate::plan::window::TileSliding;

/// The tile's window `n` starts at `origin + (lead + phase + n * distance) / parts`, counted from the padding.
#[derive(Clone, Debug)]
pub(super) struct Placement {
    window: AxisWindow,
    rule: Rule,
    /// Its stride is `distance`, and its kernel that of the longest window.
    shape: Sliding,
    parts: u64,
    windows: Range<u64>,
    inputs: Range<u64>,
}

/// The windows that can reach a box, as slots that have one of each colour.
#[derive(Clone, Copy, Debug)]
pub(super) struct Colouring {
    pub by: Colours,
    pub colours: u64,
    pub slots: u64,
    pub windows: u64,
    /// This many windows in a row have the same colour.
    period: u64,
}

/// The most windows of a tile that read one input along `axis`.
pub(in crate::plan) fn readers(axis: &Axis) -> u64 {
    let Some(placement) = Placement::of(axis).filter(|_| len(&axis.taps) > 0) else { return 0 };
    placement.overlap().min(len(&axis.taps)).min(placement.taps_in_tile().map_or(u64::MAX, |taps| taps.kernel))
}

impl Placement {
    pub fn of(axis: &Axis) -> Option<Self> {
        let (window, windows, inputs) = match axis.reach {
            Reach::Readers(window) => (window, axis.taps.clone(), axis.results.clone()),
            Reach::Window(window) => (window, axis.results.clone(), axis.taps.clone()),
            _ => return None,
        };
        let plain = |stride| Sliding { kernel: window.longest(), stride, dilation: 1, before: 0, after: 0 };
        let (rule, shape, parts) = match window.rule {
            WindowRule::Sliding(it) => {
                let stride = if window.outputs > 1 { it.stride } else { window.inputs };
                (Rule::Sliding, Sliding { stride, dilation: if it.kernel > 1 { it.dilation } else { 1 }, ..it }, 1)
            }
            WindowRule::Adaptive if !window.inputs.is_multiple_of(window.outputs) => {
                (Rule::Adaptive, plain(window.inputs), window.outputs)
            }
            WindowRule::Fractional { kernel, sample } if window.outputs > 1 => {
                (Rule::Fractional { sample }, plain(window.inputs - kernel), window.outputs - 1)
            }
            _ => (Rule::Sliding, plain(window.longest()), 1),
        };
        Some(Self { window, rule, shape, parts, windows, inputs })
    }

    pub fn key(&self) -> WindowLine {
        WindowLine { rule: self.rule, dilated: self.shape.dilation > 1 }
    }

    pub fn span(&self) -> u64 {
        self.shape.extent()
    }

    /// The most taps that a window has in a box of this length.
    pub fn taps_in(&self, box_len: u64) -> u64 {
        self.shape.kernel.min(box_len.div_ceil(self.shape.dilation))
    }

    pub fn dilation(&self) -> u64 {
        self.shape.dilation
    }

    /// The windows with which the pattern of windows in a box repeats, in inputs.
    pub fn grain(&self) -> u64 {
        if self.rule == Rule::Sliding { self.shape.stride } else { 1 }
    }

    /// The values that an index has along this axis.
    pub fn radix(&self, in_window: bool) -> u64 {
        if in_window { self.shape.kernel } else { self.window.inputs }
    }

    /// Whether the shader's products fit 64 bits.
    pub fn fits(&self) -> bool {
        let count = len(&self.windows);
        self.rule == Rule::Sliding || count == 1 || count.saturating_mul(self.shape.stride) < 1 << 62
    }

    fn origin(&self) -> u64 {
        match self.window.rule {
            WindowRule::Sliding(sliding) => self.windows.start * sliding.stride,
            _ => self.window.taps(self.windows.start, 0).first,
        }
    }

    fn lead(&self) -> u64 {
        (u128::from(self.windows.start) * u128::from(self.shape.stride) % u128::from(self.parts)) as u64
    }

    /// The windows that start within this many inputs, rounded up.
    fn windows_per(&self, inputs: u64) -> u64 {
        let windows = (u128::from(inputs) * u128::from(self.parts)).div_ceil(self.shape.stride.into());
        u64::try_from(windows).unwrap_or(u64::MAX)
    }

    /// The most windows that read one input.
    fn overlap(&self) -> u64 {
        let Sliding { kernel, stride, dilation, .. } = self.shape;
        match self.rule {
            Rule::Sliding => kernel.div_ceil(stride / gcd(stride, dilation)),
            Rule::Adaptive => self.windows_per(1) + 1,
            Rule::Fractional { .. } => self.windows_per(kernel),
        }
    }

    /// Which taps of sliding windows can lie in the tile.
    fn taps_in_tile(&self) -> Option<TileSliding> {
        let (results, taps) = (self.windows.clone(), self.inputs.clone());
        let forward = Axis { reach: Reach::Window(self.window), results, taps, position_stride: 0 };
        let WindowRule::Sliding(sliding) = self.window.rule else { return None };
        Some(TileSliding::new(sliding, &forward))
    }

    pub fn colouring(&self, box_len: u64) -> Colouring {
        let Sliding { stride, dilation, before, .. } = self.shape;
        let reach = (box_len + self.span() - 1).saturating_sub(match self.rule {
            // All boxes then start at the same distance from the first window that reaches them.
            Rule::Sliding if box_len.is_multiple_of(stride) || box_len == len(&self.inputs) => {
                let ahead = i128::from(self.origin()) + i128::from(self.span() - 1);
                (ahead - i128::from(before + self.inputs.start)).rem_euclid(stride.into()) as u64
            }
            Rule::Adaptive => self.span() - 1,
            _ => 0,
        });
        let windows = self.windows_per(reach).saturating_add((self.rule != Rule::Sliding).into());
        let windows = windows.clamp(1, len(&self.windows));
        let period = (dilation / gcd(stride, dilation)).min(windows);
        let colours = self.overlap().min(windows.div_ceil(period));
        let slots = windows / (colours * period) * period + period.min(windows % (colours * period));
        let by = if colours > 1 { Colours::ByWindow } else { Colours::One };
        let by_tap = self.taps_in_tile().filter(|_| dilation > 1 && dilation >= box_len).map(|taps| {
            let (colours, slots) = (taps.kernel, box_len.div_ceil(stride));
            Colouring { by: Colours::ByTap, colours, slots, windows: colours.saturating_mul(slots), period: 1 }
        });
        by_tap.filter(|it| it.windows < windows).unwrap_or(Colouring { by, colours, slots, windows, period })
    }

    pub fn describe(&self, line: usize, radix: u64, operator: &Operator, params: &mut Params) {
        let Sliding { kernel, stride, dilation, before, .. } = self.shape;
        let counts = [("origin", self.origin()), ("lead", self.lead()), ("kernel", kernel), ("span", self.span())];
        for (name, value) in counts.into_iter().chain([("before", before), ("inputs", self.window.inputs)]) {
            params.set(format!("line{line}_{name}"), operator.count(value));
        }
        for (name, value) in [("distance", stride), ("parts", self.parts), ("dilation", dilation), ("radix", radix)] {
            params.set(format!("line{line}_{name}"), operator.divisor(value));
        }
        if let Rule::Fractional { .. } = self.rule {
            params.set(format!("window{line}_distance"), Param::Pair(stride));
            params.set(format!("window{line}_parts"), Param::Pair(self.parts));
        }
    }

    /// The further parameters with which `spread.wgsl` finds the windows of a box, and their divisors.
    pub fn describe_search(&self, line: usize, job: (&Operator, Divisor), colouring: Colouring, params: &mut Params) {
        let (Sliding { stride, dilation, before, after, .. }, (operator, divisor)) = (self.shape, job);
        let (reach, slack) = match self.rule {
            Rule::Adaptive => (0, self.lead() + stride - 1),
            _ if colouring.by == Colours::ByTap => (0, 0),
            _ => (self.span() - 1, self.lead() + self.parts - 1),
        };
        let travel = u128::from(len(&self.windows)) * u128::from(stride) / u128::from(self.parts);
        let end = before + self.window.inputs;
        let counted = if divisor == Divisor::TapsInInput { before..end } else { 0..end.saturating_add(after) };
        let counts = [
            ("tile_start", before + self.inputs.start),
            ("reach", self.origin().saturating_add(reach)),
            ("slack", slack),
            ("travel", u64::try_from(travel + 2 * u128::from(self.rule != Rule::Sliding)).unwrap_or(u64::MAX)),
            ("first_tap", self.taps_in_tile().map_or(0, |taps| taps.skipped * dilation)),
            ("counted_start", counted.start),
            ("counted_end", counted.end),
        ];
        for (name, value) in counts {
            params.set(format!("line{line}_{name}"), operator.count(value));
        }
        params.set(format!("line{line}_last_window"), Param::word(len(&self.windows) - 1));
        params.set(format!("line{line}_colours"), Param::divisor(colouring.colours));
        params.set(format!("line{line}_period"), Param::divisor(colouring.period));
    }
}
