//! A tensor, or a part of scratch, as a job sees it.

use std::ops::Range;
use std::sync::Arc;

use super::axis::{Axis, Side};
use super::window::len;
use crate::kernel::{Holds, Role};
use crate::plan::request::{Chunk, Placed};

#[derive(Clone, Debug)]
pub struct Operand {
    pub role: Role,
    pub holds: Holds,
    pub storage: Storage,
    /// The coordinates that `strides` apply to.
    pub side: Side,
    pub writes: bool,
    /// Where coordinate 0 would be, also when a tile does not include it.
    pub offset: i64,
    pub strides: Vec<i64>,
}

#[derive(Clone, Debug)]
pub enum Storage {
    Chunks(Arc<[Chunk]>),
    Scratch(u32),
}

impl Operand {
    /// An operand that is read at the coordinates of `side`.
    pub fn new(role: Role, placed: &Placed, side: Side) -> Self {
        Self {
            role,
            holds: Holds::Elements(placed.view.dtype.size()),
            storage: Storage::Chunks(placed.chunks[..].into()),
            side,
            writes: false,
            offset: placed.view.layout.offset as i64,
            strides: placed.view.layout.strides.to_vec(),
        }
    }

    /// The same elements as what a job folds.
    pub fn as_input(&self) -> Self {
        Self { role: Role::Input(0), side: Side::Taps, writes: false, ..self.clone() }
    }

    /// The same elements as a job's output with this number.
    pub fn as_output(&self, number: usize) -> Self {
        Self { role: Role::Output(number), side: Side::Results, writes: true, ..self.clone() }
    }

    /// An operand of a map as that of a fold with the same elements for taps.
    pub fn as_applied(&self) -> Self {
        Self { role: self.role.applied(), side: Side::Taps, ..self.clone() }
    }

    pub fn has_elements_of(&self, other: &Self) -> bool {
        let same_storage =
            matches!((&self.storage, &other.storage), (Storage::Chunks(a), Storage::Chunks(b)) if a == b);
        same_storage && (self.holds, self.offset, &self.strides) == (other.holds, other.offset, &other.strides)
    }

    /// The bytes of one element.
    pub fn size(&self) -> u64 {
        self.holds.size()
    }

    /// The length and stride of each axis of a tile.
    pub fn steps<'a>(&'a self, axes: &'a [Axis]) -> impl Iterator<Item = (u64, i64)> + 'a {
        axes.iter().zip(&self.strides).map(|(axis, &stride)| (len(axis.range(self.side)), stride))
    }

    /// Whether these axes, each with its length and the innermost first, leave no gaps.
    pub fn is_dense(&self, mut axes: impl Iterator<Item = (usize, u64)>) -> bool {
        axes.try_fold(1, |stride, (axis, len)| (self.strides[axis] == stride).then_some(stride * len as i64)).is_some()
    }

    /// The element at a tile's first coordinates.
    pub fn origin(&self, axes: &[Axis]) -> i64 {
        let starts = axes.iter().map(|axis| axis.range(self.side).start as i64);
        self.offset + starts.zip(&self.strides).map(|(start, stride)| start * stride).sum::<i64>()
    }

    /// The smallest range of the storage that holds all of a tile, which is not empty.
    pub fn footprint(&self, axes: &[Axis]) -> Range<u64> {
        let mut lowest = self.origin(axes);
        let mut highest = lowest;
        for (len, stride) in self.steps(axes) {
            let distance = (len as i64 - 1) * stride;
            lowest += distance.min(0);
            highest += distance.max(0);
        }
        lowest as u64..highest as u64 + 1
    }

    /// The chunks that a tile touches; none for scratch.
    pub fn chunks(&self, axes: &[Axis]) -> &[Chunk] {
        let Storage::Chunks(chunks) = &self.storage else { return &[] };
        let footprint = self.footprint(axes);
        let first = chunks.partition_point(|chunk| chunk.first + chunk.len <= footprint.start);
        &chunks[first..chunks.partition_point(|chunk| chunk.first < footprint.end)]
    }

    /// The bytes of a tile, counting a broadcast element once.
    pub fn bytes(&self, axes: &[Axis]) -> u64 {
        let lens = self.steps(axes).filter(|&(_, stride)| stride != 0).map(|(len, _)| len);
        lens.fold(self.size(), u64::saturating_mul)
    }

    /// The same operand with its memory order, but with elements of its own where it is broadcast.
    pub fn unbroadcast(&self) -> Self {
        Self { strides: self.strides.iter().map(|stride| stride.abs().max(1)).collect(), ..self.clone() }
    }

    /// The same tile packed into a scratch buffer, in the memory order of `self`.
    pub fn in_scratch(&self, axes: &[Axis], slot: u32) -> Self {
        let mut order: Vec<usize> = (0..axes.len()).filter(|&axis| self.strides[axis] != 0).collect();
        order.sort_by_key(|&axis| self.strides[axis].unsigned_abs());
        let mut packed =
            Self { storage: Storage::Scratch(slot), offset: 0, strides: vec![0; axes.len()], ..self.clone() };
        let mut stride = 1;
        for axis in order {
            packed.strides[axis] = stride;
            stride *= len(axes[axis].range(self.side)) as i64;
        }
        packed.offset = -packed.origin(axes);
        packed
    }
}
