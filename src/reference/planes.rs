//! The geometry that the forward and backward passes of a pool share, always in three dimensions.

use std::array;
use std::ops::Range;

use super::Operand;
use super::fold::BLOCK;
use super::region::{Region, narrowed};
use super::walk::{Order, Walk, positions, shift};
use crate::layout::Layout;
use crate::op::{AxisWindow, Divisor, MAX_POOL_RANK, Pool, Run, WindowRule};

pub(super) type PerAxis<T> = [T; 3];

/// A box in a plane.
pub(super) type Ranges = PerAxis<Range<u64>>;

/// Up to this many taps for each input and output, visiting all of them is faster than sharing work between windows.
const HEAVY_OVERLAP: u64 = 64;

/// The windows of a pool, with unit axes in front of those that it lacks.
pub(super) struct Planes<'a> {
    pub axes: PerAxis<AxisWindow>,
    rank: usize,
    samples: Option<Operand<'a>>,
}

/// A place in the plane of an input or an output.
#[derive(Clone, Copy)]
pub(super) struct Site {
    pub coordinates: PerAxis<u64>,
    pub phases: PerAxis<u64>,
}

impl<'a> Planes<'a> {
    /// The samples, if the pool has any, are the last of `inputs`.
    pub fn new(pool: &Pool, inputs: &[Operand<'a>]) -> Self {
        let samples = inputs.last().copied().filter(|_| matches!(pool.axes[0].rule, WindowRule::Fractional { .. }));
        Self { axes: last_axes(&pool.axes, AxisWindow::UNIT), rank: pool.axes.len(), samples }
    }

    pub fn strides(&self, layout: &Layout) -> PerAxis<i64> {
        last_axes(&layout.strides[layout.rank() - self.rank..], 0)
    }

    /// A layout to walk beside one with another plane shape. Its offsets are those at which `layout`'s planes start.
    pub fn origins(&self, layout: &Layout) -> Layout {
        let mut origins = layout.clone();
        origins.strides[layout.rank() - self.rank..].fill(0);
        origins
    }

    /// Walks a `region` of four layouts; then the offset of the plane's samples, and the coordinates in the plane.
    pub fn walk(&self, [a, b, c, d]: [&Layout; 4], region: &Region, order: impl Order) -> Walk<8> {
        let (mut sampled, batch) = (positions(&a.shape, |_| false), a.rank() - self.rank);
        if let Some(samples) = self.samples {
            sampled.strides[..batch].copy_from_slice(&samples.layout().strides[..batch]);
            sampled.offset = samples.layout().offset;
        }
        let [z, y, x] =
            array::from_fn(|axis| positions(&a.shape, |dim| dim >= batch && dim + MAX_POOL_RANK == a.rank() + axis));
        Walk::new([a, b, c, d, &sampled, &z, &y, &x].map(|layout| narrowed(layout, region)).each_ref(), order)
    }

    /// Whether visiting every tap of every window would cost much more than the size of the planes.
    pub fn overlap_heavily(&self) -> bool {
        let product = |factor: fn(&AxisWindow) -> u64| self.axes.iter().map(factor).fold(1, u64::saturating_mul);
        let (inputs, outputs) = (product(|axis| axis.inputs), product(|axis| axis.outputs));
        product(|axis| axis.longest().min(axis.inputs)).saturating_mul(outputs) > HEAVY_OVERLAP * (inputs + outputs)
    }

    /// The same for the first element of each plane that `region` passes through.
    pub fn starts(&self, layouts: [&Layout; 4], region: &Region) -> Walk<8> {
        let (mut corners, batch) = (region.clone(), region.len() - self.rank);
        corners[batch..].fill(0..1);
        self.walk(layouts, &corners, 0..batch)
    }

    /// The number of planes in `layout`.
    pub fn count(&self, layout: &Layout) -> u64 {
        layout.shape[..layout.rank() - self.rank].iter().product()
    }

    /// What `region` has of each plane.
    pub fn ranges(&self, region: &Region) -> Ranges {
        last_axes(&region[region.len() - self.rank..], 0..1)
    }

    /// A region that holds every window that reads one of `inputs`.
    pub fn windows_reading(&self, inputs: &Region) -> Region {
        let mut windows = inputs.clone();
        for (range, axis) in windows.iter_mut().rev().zip(self.axes.iter().rev()).take(self.rank) {
            let readers = axis.outputs_reading(range.clone());
            *range = readers.start.min(readers.end)..readers.end;
        }
        windows
    }

    /// Whether one of `windows` may have a tap among `inputs`.
    pub fn can_read(&self, windows: &Region, inputs: &Region) -> bool {
        let [windows, inputs] = [windows, inputs].map(|region| self.ranges(region));
        (0..3).all(|axis| self.axes[axis].can_read(windows[axis].clone(), inputs[axis].clone()))
    }

    /// The site of an element of [`walk`](Self::walk).
    #[inline]
    pub fn site(&self, [.., samples_at, z, y, x]: [u64; 8]) -> Site {
        let phases = self.samples.map_or([0; MAX_POOL_RANK], |samples| {
            let stride = samples.layout().strides[samples.layout().rank() - 1];
            self.axes.map(|axis| match axis.rule {
                WindowRule::Fractional { sample, .. } => {
                    axis.phase(samples.get(shift(samples_at, sample, stride)).real() as f32)
                }
                _ => 0,
            })
        });
        Site { coordinates: [z, y, x], phases }
    }

    #[inline]
    pub fn taps(&self, output: Site) -> PerAxis<Run> {
        array::from_fn(|axis| self.axes[axis].taps(output.coordinates[axis], output.phases[axis]))
    }

    pub fn readers(&self, input: Site) -> PerAxis<Run> {
        array::from_fn(|axis| self.axes[axis].readers(input.coordinates[axis], input.phases[axis]))
    }

    pub fn divisor(&self, divisor: Divisor, output: Site) -> f64 {
        let taps = |(axis, output): (&AxisWindow, u64)| match divisor {
            Divisor::TapsInInput => axis.taps(output, 0).count as f64,
            _ => axis.padded_taps(output) as f64,
        };
        match divisor {
            Divisor::Fixed(divisor) => divisor as f64,
            _ => self.axes.iter().zip(output.coordinates).map(taps).product(),
        }
    }

    /// The row-major position of an input in its plane.
    #[inline]
    pub fn plane_position(&self, [z, y, x]: PerAxis<u64>) -> u64 {
        (z * self.axes[1].inputs + y) * self.axes[2].inputs + x
    }

    /// The row-major position of `input` in the window of `output`.
    pub fn window_position(&self, output: Site, input: PerAxis<u64>) -> u64 {
        self.axes.iter().enumerate().fold(0, |position, (axis, window)| {
            position * window.longest() + window.tap_number(output.coordinates[axis], input[axis], output.phases[axis])
        })
    }
}

fn last_axes<T: Clone>(values: &[T], missing: T) -> PerAxis<T> {
    array::from_fn(|axis| (axis + values.len()).checked_sub(MAX_POOL_RANK).map_or(&missing, |at| &values[at]).clone())
}

/// The coordinates of a row-major `position` in `shape`. Only the first can be out of range.
pub(super) fn unravel(position: u64, [_, height, width]: PerAxis<u64>) -> PerAxis<u64> {
    [position / width / height, position / width % height, position % width]
}

#[inline]
pub(super) fn offset(origin: u64, [z, y, x]: PerAxis<u64>, strides: PerAxis<i64>) -> u64 {
    shift(shift(shift(origin, z, strides[0]), y, strides[1]), x, strides[2])
}

/// Combines a term for each point of a box, in halves and in parallel if there are many.
#[inline(always)]
pub(super) fn fold_box<S: Copy + Send + Sync>(
    runs: PerAxis<Run>,
    identity: S,
    term: &(impl Fn(PerAxis<u64>) -> S + Sync),
    combine: &(impl Fn(S, S) -> S + Sync),
) -> S {
    match runs[0].count * runs[1].count * runs[2].count {
        0 => return identity,
        1..=BLOCK => {}
        _ => return fold_halves(runs, &|half| fold_box(half, identity, term, combine), combine),
    }
    let mut state = identity;
    for z in runs[0].positions() {
        for y in runs[1].positions() {
            for x in runs[2].positions() {
                state = combine(state, term([z, y, x]));
            }
        }
    }
    state
}

#[cold]
fn fold_halves<S: Send>(
    runs: PerAxis<Run>,
    fold: &(dyn Fn(PerAxis<Run>) -> S + Sync),
    combine: &dyn Fn(S, S) -> S,
) -> S {
    let axis = runs.iter().take_while(|run| run.count == 1).count();
    let (Run { first, count, step }, mut low, mut high) = (runs[axis], runs, runs);
    low[axis].count = count / 2;
    high[axis] = Run { first: first + count / 2 * step, count: count - count / 2, step };
    let (low, high) = rayon::join(|| fold(low), || fold(high));
    combine(low, high)
}
