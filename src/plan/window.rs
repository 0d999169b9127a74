//! A tile's windows along one axis, restated in numbers that fit an i32 however large the windows are.

use std::ops::Range;

use super::job::{Axis, Reach, len};
use crate::kernel::{Operator, Param, Params, Rule};
use crate::op::{AxisWindow, Sliding, WindowRule};

/// Tap `t` of the tile's result `r` lies at `origin + r * stride + t * dilation` from the tile's first tap.
#[derive(Clone, Copy, Debug)]
pub(super) struct TileSliding {
    pub origin: i128,
    pub stride: u64,
    pub dilation: u64,
    /// Counts only the taps that are inside the tile for some result.
    pub kernel: u64,
    /// The taps left out before those.
    pub skipped: u64,
}

/// Windows that start at `origin + (lead + r * distance) / parts`, or one later as their phase has it.
#[derive(Clone, Copy, Debug)]
pub(super) struct TileSpread {
    pub rule: Rule,
    origin: i64,
    lead: u64,
    distance: u64,
    parts: u64,
    /// The longest window, without the taps that are outside the tile for every result.
    span: u64,
    /// The taps left out before those.
    skipped: u64,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum TileWindow {
    Sliding(TileSliding),
    /// Fractional windows, or more than one adaptive one.
    Spread(TileSpread),
}

impl TileSliding {
    pub fn new(window: Sliding, windows: &Range<u64>, inputs: &Range<u64>) -> Self {
        let taps_before = |distance: i128| (distance.max(0) as u128).div_ceil(window.dilation.into()) as u64;
        let start = i128::from(windows.start * window.stride) - i128::from(window.before + inputs.start);
        let travel = i128::from((len(windows) - 1) * window.stride);
        let skipped = taps_before(-start - travel);
        let kernel = taps_before(i128::from(len(inputs)) - start).min(window.kernel).saturating_sub(skipped);
        Self {
            origin: start + i128::from(skipped) * i128::from(window.dilation),
            stride: if travel == 0 { 1 } else { window.stride },
            dilation: if kernel > 1 { window.dilation } else { 1 },
            kernel,
            skipped,
        }
    }

    pub fn span(&self) -> u64 {
        self.kernel.checked_sub(1).map_or(0, |gaps| gaps * self.dilation + 1)
    }
}

impl TileSpread {
    fn new(rule: Rule, window: AxisWindow, distance: u64, parts: u64, axis: &Axis) -> Self {
        let lead = (u128::from(axis.results.start) * u128::from(distance) % u128::from(parts)) as u64;
        let origin = window.taps(axis.results.start, 0).first as i64 - axis.taps.start as i64;
        let whole = Self { rule, origin, lead, distance, parts, span: window.longest(), skipped: 0 };
        if rule == Rule::Adaptive {
            return whole;
        }
        let skipped = (-origin - whole.travel(len(&axis.results) - 1) as i64).max(0) as u64;
        let origin = origin + skipped as i64;
        let span = whole.span.saturating_sub(skipped).min(len(&axis.taps).saturating_add_signed(-origin));
        Self { origin, span, skipped, ..whole }
    }

    /// A bound on how far past `origin` the window of `result` starts.
    fn travel(&self, result: u64) -> u64 {
        result * (self.distance / self.parts + 1) + 1
    }
}

impl TileWindow {
    pub fn of(axis: &Axis) -> Option<Self> {
        let Reach::Window(window) = axis.reach else { return None };
        Some(match window.rule {
            WindowRule::Sliding(sliding) => Self::Sliding(TileSliding::new(sliding, &axis.results, &axis.taps)),
            WindowRule::Fractional { kernel, sample } if window.outputs > 1 => {
                let rule = Rule::Fractional { sample };
                Self::Spread(TileSpread::new(rule, window, window.inputs - kernel, window.outputs - 1, axis))
            }
            _ if len(&axis.results) > 1 => {
                Self::Spread(TileSpread::new(Rule::Adaptive, window, window.inputs, window.outputs, axis))
            }
            _ => {
                let skipped = axis.taps.start - window.taps(axis.results.start, 0).first;
                Self::Sliding(TileSliding { origin: 0, stride: 1, dilation: 1, kernel: len(&axis.taps), skipped })
            }
        })
    }

    pub fn rule(&self) -> Rule {
        match self {
            Self::Sliding(_) => Rule::Sliding,
            Self::Spread(spread) => spread.rule,
        }
    }

    pub fn dilation(&self) -> u64 {
        if let Self::Sliding(sliding) = self { sliding.dilation } else { 1 }
    }

    /// Taps that every window has before those that the shader counts.
    pub fn skipped(&self) -> u64 {
        let (Self::Sliding(TileSliding { skipped, .. }) | Self::Spread(TileSpread { skipped, .. })) = *self;
        skipped
    }

    /// The distance from a window's first tap to just past its last.
    pub fn span(&self) -> u64 {
        match self {
            Self::Sliding(sliding) => sliding.span(),
            Self::Spread(spread) => spread.span,
        }
    }

    /// Whether every value in the shader's arithmetic fits an i32.
    pub fn fits(&self, axis: &Axis) -> bool {
        let travel = match self {
            Self::Sliding(sliding) => (len(&axis.results) - 1) * sliding.stride,
            Self::Spread(spread) => spread.travel(len(&axis.results) - u64::from(spread.rule != Rule::Adaptive)),
        };
        travel.saturating_add(len(&axis.taps)) < i32::MAX as u64
    }

    /// Sets the parameters that `window.wgsl` reads for tap axis `index`.
    pub fn describe(&self, axis: &Axis, index: usize, operator: &Operator, params: &mut Params) {
        let mut set = |name: &str, value: Param| params.set(format!("window{index}_{name}"), value);
        set("extent", Param::word(len(&axis.taps)));
        match *self {
            Self::Sliding(sliding) => {
                set("origin", Param::wrapping(sliding.origin as i64));
                set("stride", Param::word(sliding.stride));
                set("span", Param::word(sliding.span()));
                set("dilation", Param::divisor(sliding.dilation));
            }
            Self::Spread(TileSpread { origin, lead, distance, parts, span, .. }) => {
                let rest = distance % parts;
                let fraction = |part: u64| Param::Word(((u128::from(part) << 32) / u128::from(parts)) as u32);
                set("origin", Param::wrapping(origin));
                set("stride", Param::wrapping((distance / parts) as i64));
                set("span", Param::word(span));
                set("distance", operator.count(distance));
                set("parts", operator.divisor(parts));
                set("lead", operator.count(lead));
                set("rest", operator.count(rest));
                set("lead_fraction", fraction(lead));
                set("fraction", fraction(rest));
            }
        }
    }
}

/// The most taps that one window has inside the tile.
pub(super) fn longest(axis: &Axis) -> u64 {
    TileWindow::of(axis).map_or(0, |window| window.span().min(len(&axis.taps)).div_ceil(window.dilation()))
}

/// Shrinks the tile's taps to those that its results read, so that the gaps of a dilated window cost nothing.
pub(super) fn tighten(axis: &mut Axis) {
    if let Reach::Readers(window) = axis.reach {
        let readers = window.outputs_reading(axis.results.clone());
        axis.taps = axis.taps.start.max(readers.start)..axis.taps.end.min(readers.end);
        if let (WindowRule::Sliding(sliding), false) = (window.rule, axis.taps.is_empty()) {
            let sliding = TileSliding::new(sliding, &axis.taps, &axis.results);
            let starting_before = |input: i128| {
                let windows = ((input - sliding.origin).max(0) as u128).div_ceil(sliding.stride.into());
                axis.taps.start + windows.min(len(&axis.taps).into()) as u64
            };
            let first = starting_before(1 - i128::from(sliding.span()));
            axis.taps = first..if sliding.kernel > 0 { starting_before(len(&axis.results).into()) } else { first };
        }
    }
    let Reach::Window(window) = axis.reach else { return };
    let read = window.inputs_read(axis.results.clone());
    axis.taps = axis.taps.start.max(read.start)..axis.taps.end.min(read.end);
    if let Some(TileWindow::Sliding(sliding)) = TileWindow::of(axis) {
        let reach = i128::from((len(&axis.results) - 1) * sliding.stride) + i128::from(sliding.span());
        let within = |offset: i128| axis.taps.start + offset.clamp(0, len(&axis.taps).into()) as u64;
        axis.taps = within(sliding.origin)..within(sliding.origin + if sliding.kernel > 0 { reach } else { 0 });
    }
}
