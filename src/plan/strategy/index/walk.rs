//! How a pass covers its tile with the points of `indexed.wgsl`.
//!
//! The thresholds were tuned on an H100, against gathers and scatters of rows and of single elements.

use crate::kernel::{Pass, VEC4, WORD, alignment};
use crate::plan::device::Work;
use crate::plan::ir::{IndexAxis, IndexJob, Operand, Side, len};
use crate::plan::tile::{Runs, Tile};

/// `atomic.wgsl` picks one of its private cells, of which each invocation has one, by a byte.
pub const WORKGROUP: u64 = 256;

/// The indices that an invocation loads before it uses the first.
pub const UNROLLED: u64 = 4;

/// The most states that an invocation keeps in registers.
pub const FOLDED_ITEMS: u64 = 8;

/// The bytes of a point in a row that is not made of whole words. Single elements take up to 5.7 times as long.
const SKEWED_BYTES: u64 = 8;

/// The fields that the key has too are described there.
#[derive(Clone)]
pub struct Walk {
    /// The axes that are walked and their lengths, the fastest first. A row lies along the first.
    pub axes: Vec<(usize, u64)>,
    /// The coordinates of a row that one point covers. Except in the shared pass, they are its items.
    pub width: u64,
    pub items: u64,
    pub ragged: bool,
    /// How far into a word of the output a row can start, in elements.
    pub skew: u64,
    pub joined: u64,
    pub turns: u64,
    pub workgroup: u64,
}

impl Walk {
    /// Walks `lens` coordinates of each axis one by one. The axis with the least `distance` varies fastest.
    pub fn new<D: Ord>(job: IndexJob, lens: impl IntoIterator<Item = u64>, distance: impl Fn(usize) -> D) -> Self {
        let mut axes = Vec::from_iter(lens.into_iter().enumerate().filter(|&(_, len)| len > 1));
        axes.sort_by_key(|&(axis, _)| distance(axis));
        if axes.is_empty() {
            axes.push((job.axes_of(IndexAxis::List)[0], 1));
        }
        Self { axes, width: 1, items: 1, ragged: false, skew: 0, joined: 1, turns: 1, workgroup: WORKGROUP }
    }

    /// Walks `lens` coordinates of each axis in the order in which `leader` lies in memory.
    pub fn following(job: IndexJob, leader: &Operand, lens: impl IntoIterator<Item = u64>) -> Self {
        let indexed = job.axes_of(IndexAxis::Indexed).pop().map_or(0, |axis| leader.strides[axis].unsigned_abs());
        Self::new(job, lens, |axis| match (job.kind_of(axis), leader.side) {
            // A list moves through the table as its indices do.
            (IndexAxis::List, Side::Taps) => (indexed, job.axes[axis].position_stride),
            _ => (leader.strides[axis].unsigned_abs(), 0),
        })
    }

    /// Walks all results of a tile.
    pub fn of_results(job: IndexJob, leader: &Operand) -> Self {
        Self::following(job, leader, job.axes.iter().map(|axis| len(&axis.results)))
    }

    pub fn row_axis(&self) -> usize {
        self.axes[0].0
    }

    pub fn row_len(&self) -> u64 {
        self.axes[0].1
    }

    /// Whether the elements of a row share their index, and are adjacent in `output`.
    pub fn has_slice_rows(&self, job: IndexJob, output: &Operand) -> bool {
        job.kind_of(self.row_axis()) == IndexAxis::Slice && output.strides[self.row_axis()] == 1
    }

    /// Gives each point up to `most` elements of a row.
    pub fn with_items(self, most: u64) -> Self {
        let items = most.min(self.row_len().next_power_of_two());
        Self { width: items, items, ragged: !self.row_len().is_multiple_of(items), ..self }
    }

    /// Gives each point up to `most` items, so that it stores whole words of `output`, in which rows are adjacent.
    pub fn in_words(self, tile: &Tile, output: &Operand, most: u64) -> Self {
        let (axes, size) = (&tile.job.axes, output.size());
        let origin = output.origin(axes) - tile.bounds[tile.job.place_of(output.role)].base;
        let between_rows = output.steps(axes).filter(|&(len, stride)| len > 1 && stride != 1).map(|(_, stride)| stride);
        let unit = alignment(size, between_rows.chain([self.row_len() as i64, origin]));
        if unit >= WORD {
            return self.with_items(most.min(unit / size));
        }
        let items = SKEWED_BYTES / size;
        Self { width: items, items, ragged: true, skew: WORD / size - 1, ..self }
    }

    /// As [`Self::in_words`] if rows are slices, for a pass that only moves their elements.
    pub fn moving_slices(self, tile: &Tile, job: IndexJob, output: &Operand) -> Self {
        if self.has_slice_rows(job, output) { self.in_words(tile, output, VEC4) } else { self }
    }

    /// Lets each invocation load so many `indices` at once, if there are points enough to keep the device busy.
    pub fn unrolled(self, tile: &Tile, indices: u64) -> Self {
        if self.points() < tile.target.tuning.busy_invocations {
            return self;
        }
        // A skewed point stores two words.
        let turns = if self.skew > 0 { UNROLLED / 2 } else { indices.div_ceil(self.joined) };
        Self { turns, ..self }
    }

    /// The number of points along each axis.
    pub fn lens(&self) -> impl Iterator<Item = u64> {
        let row = (self.row_len() + self.skew).div_ceil(self.width);
        [row].into_iter().chain(self.axes[1..].iter().map(|&(_, len)| len))
    }

    pub fn points(&self) -> u64 {
        self.lens().product()
    }

    pub fn workgroups(&self) -> u64 {
        self.points().div_ceil(self.joined * self.turns * self.workgroup)
    }

    /// The runs in which the items of the points lie in `operand`.
    pub fn runs(&self, job: IndexJob, operand: &Operand) -> Runs {
        let step = |(axis, (len, stride)): (usize, (u64, i64))| {
            let apart = if axis == self.row_axis() && self.skew == 0 { self.items } else { 1 };
            (len > apart).then_some(stride * apart as i64)
        };
        let steps = operand.steps(&job.axes).enumerate().filter_map(step).collect();
        Runs { items: self.items, stride: operand.strides[self.row_axis()], ragged: self.ragged, steps }
    }
}

/// What a pass takes that moves about so many `elements`. The table counts only as far as it is touched.
pub fn work(job: IndexJob, elements: u64) -> Work {
    let accesses = job.random_accesses().min(elements) as f64;
    let moving = Work::streaming(elements.saturating_mul(2 * job.operator.input.size()));
    match job.indexed.pass {
        Some(Pass::Wipe | Pass::Search) => Work::streaming(0),
        // A store out of order also fetches its sector, and writes it back.
        Some(Pass::Store) => Work { random_accesses: 3.0 * accesses, ..moving },
        _ => Work { random_accesses: accesses, ..moving },
    }
}
