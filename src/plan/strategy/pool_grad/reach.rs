//! Which windows reach a microtile or a box, along one axis.

use std::ops::Range;

use crate::kernel::Rule;
use crate::op::{Sliding, gcd};
use crate::plan::ir::{Windows, len};

/// The windows that can reach a microtile.
#[derive(Clone, Debug)]
pub struct Cover {
    /// For each window, the elements that it can cover and which of its taps they are.
    pub windows: Vec<Vec<(u64, u64)>>,
    /// Whether all microtiles are covered alike, and exactly so. If not, the kernel searches for their windows.
    pub periodic: bool,
    /// The first window of the first microtile, which may lie before the tile, and the windows from one to the next.
    pub first: i64,
    pub step: u64,
    /// If every microtile checks the indices of these of its windows, all of the tile's are checked.
    pub owned: Range<u64>,
    /// The windows that cover anything, and all that they cover.
    pub read: u64,
    pub terms: u64,
}

impl Cover {
    fn new(windows: Vec<Vec<(u64, u64)>>, periodic: bool, step: u64) -> Self {
        let read = windows.iter().filter(|covered| !covered.is_empty()).count() as u64;
        let terms = windows.iter().map(|covered| covered.len() as u64).sum();
        Self { owned: 0..windows.len() as u64, windows, periodic, first: 0, step, read, terms }
    }

    /// Along a batch axis, each element has a window of its own.
    pub fn of_batch(width: u64, elements: u64) -> Self {
        Self::new((0..elements).map(|at| vec![(at, at)]).collect(), true, width)
    }

    /// The cover of microtiles of `elements` that are `width` apart, unless more than `most` windows reach one.
    pub fn of_windows(windows: &Windows, width: u64, elements: u64, most: u64) -> Option<Self> {
        let count = most_reaching(windows, elements, width);
        if windows.rule == Rule::Sliding && width.is_multiple_of(windows.shape.stride) {
            return (count <= most).then(|| Self::periodic(windows, width, elements, count));
        }
        // Any window that the search finds may cover any element.
        let count = count.min(len(&windows.outputs));
        let all = Vec::from_iter((0..elements).map(|at| (at, at)));
        (windows.shape.dilation == 1 && count <= most)
            .then(|| Self::new(vec![all; count.max(1) as usize], false, windows.starting_within(width)))
    }

    fn periodic(windows: &Windows, width: u64, elements: u64, count: u64) -> Self {
        let Sliding { kernel, stride, dilation, .. } = windows.shape;
        let before_tile = first_reach(windows).div_euclid(stride.into());
        let last_tap = first_reach(windows).rem_euclid(stride.into()) as u64;
        let tap_at = |window: u64, at: u64| {
            let before_last = (last_tap + window * stride).checked_sub(at).filter(|it| it % dilation == 0)?;
            (kernel - 1).checked_sub(before_last / dilation)
        };
        let covered = |window| (0..elements).filter_map(|at| Some((at, tap_at(window, at)?))).collect();
        let cover = Self::new((0..count).map(covered).collect(), true, width / stride);

        // It is enough to check one period of windows, if those are read anyway and the microtiles have them all.
        let is_read = |window: u64| cover.windows.get(window as usize).is_some_and(|covered| !covered.is_empty());
        let has_all = len(&windows.inputs).div_ceil(width) * cover.step >= len(&windows.outputs);
        let period = u64::try_from(before_tile).ok().map(|first| first..first + cover.step);
        let owned = period.filter(|period| has_all && period.clone().all(is_read)).unwrap_or(0..count);
        Self { first: -before_tile as i64, owned, ..cover }
    }
}

/// The windows that can reach a box, coloured so that no two of one colour have an input in common.
///
/// Colours are given in turn, or by tap: in a box no longer than the dilation, a window's one tap is its colour.
#[derive(Clone, Copy, Debug)]
pub struct Colouring {
    pub by_tap: bool,
    pub colours: u64,
    pub windows_per_colour: u64,
    /// So many windows in a row have the same colour, since their dilated taps interleave without meeting.
    pub period: u64,
}

impl Colouring {
    pub fn new(windows: &Windows, box_len: u64) -> Self {
        let Sliding { stride, dilation, .. } = windows.shape;
        let count = most_reaching(windows, box_len, box_len).clamp(1, len(&windows.outputs));
        if dilation > 1 && dilation >= box_len {
            let (colours, windows_per_colour) = (windows.clipped().kernel, box_len.div_ceil(stride));
            if colours.saturating_mul(windows_per_colour) < count {
                return Self { by_tap: true, colours, windows_per_colour, period: 1 };
            }
        }
        let period = (dilation / gcd(stride, dilation)).min(count);
        let colours = windows.overlap().min(count.div_ceil(period));
        let cycle = colours * period;
        Self { by_tap: false, colours, windows_per_colour: count / cycle * period + period.min(count % cycle), period }
    }
}

/// The most windows that reach `count` adjacent inputs, if those start at a multiple of `width`.
fn most_reaching(windows: &Windows, count: u64, width: u64) -> u64 {
    let (stride, starts) = (windows.shape.stride, count + windows.span() - 1);
    match windows.rule {
        // The first of them then always lies at the same distance.
        Rule::Sliding if width.is_multiple_of(stride) || width >= len(&windows.inputs) => {
            windows.starting_within(starts.saturating_sub(first_reach(windows).rem_euclid(stride.into()) as u64))
        }
        Rule::Sliding => windows.starting_within(starts),
        Rule::Adaptive => windows.starting_within(count).saturating_add(1),
        Rule::Fractional { .. } => windows.starting_within(starts).saturating_add(1),
    }
}

/// The distance from the tile's first input to the last tap of its first window.
fn first_reach(windows: &Windows) -> i128 {
    let tile_start = windows.shape.before + windows.inputs.start;
    i128::from(windows.origin()) + i128::from(windows.span() - 1) - i128::from(tile_start)
}
