//! The windows of a backward tile along one axis, as `placement.wgsl` places them.

use crate::kernel::{Operator, Param, Params, Rule, WindowLine};
use crate::op::{Divisor, Sliding, gcd};
use crate::plan::ir::{Clipped, Windows, len};
use std::ops::Range;

/// The windows that can reach a box, as slots that have one of each colour.
#[derive(Clone, Copy, Debug)]
pub struct Colouring {
    pub by_tap: bool,
    pub colours: u64,
    pub slots: u64,
    pub windows: u64,
    /// This many windows in a row have the same colour.
    pub period: u64,
}

/// The windows that can reach a block.
#[derive(Clone, Debug)]
pub struct Cover {
    /// For each window, the elements that it can cover and which of its taps they are.
    pub windows: Vec<Vec<(u64, u64)>>,
    /// Whether all blocks are covered alike, and exactly so.
    pub fixed: bool,
    /// The first window of the first block, which may lie before the tile, and the windows from block to block.
    pub first: i64,
    pub step: u64,
    /// If every block checks these of its windows, all of the tile's are checked.
    pub owned: Range<u64>,
    /// The windows that cover anything, and all that they cover.
    pub read: u64,
    pub terms: u64,
}

impl Colouring {
    /// For windows that need not take turns, as along a batch axis.
    pub fn uniform(windows: u64) -> Self {
        Self { by_tap: false, colours: 1, slots: windows, windows, period: 1 }
    }
}

impl Cover {
    fn new(windows: Vec<Vec<(u64, u64)>>, fixed: bool, step: u64) -> Self {
        let read = windows.iter().filter(|covered| !covered.is_empty()).count() as u64;
        let terms = windows.iter().map(|covered| covered.len() as u64).sum();
        Self { owned: 0..windows.len() as u64, windows, fixed, first: 0, step, read, terms }
    }

    /// Along a batch axis.
    pub fn planes(width: u64, elements: u64) -> Self {
        Self::new((0..elements).map(|at| vec![(at, at)]).collect(), true, width)
    }
}

impl Windows {
    pub fn key(&self) -> WindowLine {
        WindowLine { rule: self.rule, dilated: self.shape.dilation > 1 }
    }

    /// The values that an index has along this axis.
    pub fn radix(&self, in_window: bool) -> u64 {
        if in_window { self.shape.kernel } else { self.whole.inputs }
    }

    /// Which taps of sliding windows can lie in the tile.
    fn taps_in_tile(&self) -> Option<Clipped> {
        (self.rule == Rule::Sliding).then(|| self.clipped())
    }

    /// The most windows that reach `count` inputs, if those start at a multiple of `width`.
    fn reaching(&self, count: u64, width: u64) -> u64 {
        let reach = match self.rule {
            // The first of them then always lies at the same distance.
            Rule::Sliding if width.is_multiple_of(self.shape.stride) || width >= len(&self.inputs) => {
                (count + self.span() - 1).saturating_sub(self.lead_in().rem_euclid(self.shape.stride.into()) as u64)
            }
            Rule::Adaptive => count,
            _ => count + self.span() - 1,
        };
        self.starting_within(reach).saturating_add((self.rule != Rule::Sliding).into())
    }

    /// From the tile's first input to the last tap of its first window.
    fn lead_in(&self) -> i128 {
        i128::from(self.origin()) + i128::from(self.span() - 1) - i128::from(self.shape.before + self.inputs.start)
    }

    /// For blocks of `elements` that are `width` apart, unless more than `most` windows reach one.
    pub fn cover(&self, width: u64, elements: u64, most: u64) -> Option<Cover> {
        let Sliding { kernel, stride, dilation, .. } = self.shape;
        let count = self.reaching(elements, width);
        if self.rule != Rule::Sliding || !width.is_multiple_of(stride) {
            let (count, all) = (count.min(len(&self.outputs)), Vec::from_iter((0..elements).map(|at| (at, at))));
            let cover = || Cover::new(vec![all; count.max(1) as usize], false, self.starting_within(width));
            return (dilation == 1 && count <= most).then(cover);
        }
        let (before_tile, last_tap) =
            (self.lead_in().div_euclid(stride.into()), self.lead_in().rem_euclid(stride.into()));
        let covered = |window: u64| {
            let behind = |at: u64| (last_tap as u64 + window * stride).checked_sub(at).filter(|it| it % dilation == 0);
            Vec::from_iter((0..elements).filter_map(|at| Some((at, (kernel - 1).checked_sub(behind(at)? / dilation)?))))
        };
        let cover = (count <= most).then(|| Cover::new((0..count).map(covered).collect(), true, width / stride))?;
        let owned = u64::try_from(before_tile).ok().map(|first| first..first + cover.step);
        let suffice = len(&self.inputs).div_ceil(width) * cover.step >= len(&self.outputs);
        let read = |window: u64| cover.windows.get(window as usize).is_some_and(|covered| !covered.is_empty());
        let owned = owned.filter(|owned| suffice && owned.end <= count && owned.clone().all(read)).unwrap_or(0..count);
        Some(Cover { first: -before_tile as i64, owned, ..cover })
    }

    /// The most windows that reach a box.
    pub fn windows_reaching(&self, box_len: u64) -> u64 {
        self.reaching(box_len, box_len).clamp(1, len(&self.outputs))
    }

    pub fn colouring(&self, box_len: u64) -> Colouring {
        let Sliding { stride, dilation, .. } = self.shape;
        let windows = self.windows_reaching(box_len);
        let period = (dilation / gcd(stride, dilation)).min(windows);
        let colours = self.overlap().min(windows.div_ceil(period));
        let slots = windows / (colours * period) * period + period.min(windows % (colours * period));
        let by_tap = self.taps_in_tile().filter(|_| dilation > 1 && dilation >= box_len).map(|taps| {
            let (colours, slots) = (taps.kernel, box_len.div_ceil(stride));
            Colouring { by_tap: true, colours, slots, windows: colours.saturating_mul(slots), period: 1 }
        });
        by_tap.filter(|it| it.windows < windows).unwrap_or(Colouring { by_tap: false, colours, slots, windows, period })
    }

    pub fn describe(&self, line: usize, radix: u64, operator: &Operator, params: &mut Params) {
        let Sliding { kernel, stride, dilation, before, .. } = self.shape;
        let counts = [("origin", self.origin()), ("lead", self.lead()), ("kernel", kernel), ("span", self.span())];
        for (name, value) in counts.into_iter().chain([("before", before), ("inputs", self.whole.inputs)]) {
            params.set(format!("line{line}_{name}"), operator.count(value));
        }
        for (name, value) in [("distance", stride), ("parts", self.parts), ("dilation", dilation), ("radix", radix)] {
            params.set(format!("line{line}_{name}"), operator.divisor(value));
        }
        if let Rule::Fractional { .. } = self.rule {
            params.set(format!("window{line}_distance"), operator.count(stride));
            params.set(format!("window{line}_parts"), operator.divisor(self.parts));
        }
    }

    /// The further parameters with which `share.wgsl` finds the windows that reach an input, and their divisors.
    pub fn describe_search(
        &self,
        line: usize,
        operator: &Operator,
        divisor: Divisor,
        by_tap: bool,
        params: &mut Params,
    ) {
        let Sliding { stride, dilation, before, after, .. } = self.shape;
        let (reach, slack) = match self.rule {
            Rule::Adaptive => (0, self.lead() + stride - 1),
            _ if by_tap => (0, 0),
            _ => (self.span() - 1, self.lead() + self.parts - 1),
        };
        let travel = u128::from(len(&self.outputs)) * u128::from(stride) / u128::from(self.parts);
        let end = before + self.whole.inputs;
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
        params.set(format!("line{line}_last_window"), Param::word(len(&self.outputs) - 1));
    }
}
