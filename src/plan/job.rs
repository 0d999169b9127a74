//! The iteration space of an operation: a box of results, each folded from a box of taps.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

use super::backward::{self, Backward};
use super::{Chunk, Placed, window};
use crate::kernel::{Holds, Kind, Operator, Params};
use crate::op::{AxisWindow, IndexForm};

/// A whole operation, or a tile of one.
#[derive(Clone, Debug)]
pub(super) struct Job {
    pub operator: Operator,
    /// The operator's own parameters.
    pub constants: Params,
    pub axes: Vec<Axis>,
    /// The first is `x`, from which the taps are read.
    pub operands: Vec<Operand>,
    /// The position of coordinate 0, for operators that report positions.
    pub position: u64,
    pub position_form: IndexForm,
    pub backward: Option<Backward>,
    pub status: Option<Status>,
}

/// What a job does with the status words of its call.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Status {
    /// It checks indices.
    Reports,
    /// It writes nothing once a check has failed.
    Guards,
}

#[derive(Clone, Debug)]
pub(super) struct Axis {
    pub reach: Reach,
    pub results: Range<u64>,
    /// The tile folds only those taps of each result that lie in this range.
    pub taps: Range<u64>,
    pub position_stride: u64,
}

/// Which taps a result has along an axis.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Reach {
    /// The one at its own coordinate.
    Kept,
    /// All of them; there is one result.
    Reduced,
    Window(AxisWindow),
    /// The results are the inputs of these windows, and their taps the windows that read them.
    Readers(AxisWindow),
}

/// The two sets of coordinates of a job.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Side {
    Taps,
    Results,
}

#[derive(Clone, Debug)]
pub(super) struct Operand {
    pub name: &'static str,
    pub holds: Holds,
    pub home: Home,
    /// The coordinates that `strides` apply to.
    pub side: Side,
    pub writes: bool,
    /// Where coordinate 0 would be, also when a tile does not include it.
    pub offset: i64,
    pub strides: Vec<i64>,
}

#[derive(Clone, Debug)]
pub(super) enum Home {
    Chunks(Arc<[Chunk]>),
    Scratch(u32),
}

pub(super) fn len(range: &Range<u64>) -> u64 {
    range.end.saturating_sub(range.start)
}

impl Axis {
    pub fn kept(len: u64) -> Self {
        Self { reach: Reach::Kept, results: 0..len, taps: 0..1, position_stride: 0 }
    }

    pub fn reduced(len: u64) -> Self {
        Self { reach: Reach::Reduced, results: 0..1, taps: 0..len, position_stride: 0 }
    }

    pub fn windowed(window: AxisWindow) -> Self {
        Self::of_windows(window, 0..window.outputs)
    }

    pub fn readers(window: AxisWindow) -> Self {
        Self { reach: Reach::Readers(window), results: 0..window.inputs, taps: 0..window.outputs, position_stride: 0 }
    }

    pub fn of_windows(window: AxisWindow, results: Range<u64>) -> Self {
        Self { reach: Reach::Window(window), taps: window.inputs_read(results.clone()), results, position_stride: 0 }
    }

    /// The coordinates that an operand on `side` is accessed at.
    pub fn range(&self, side: Side) -> &Range<u64> {
        if side == Side::Results || self.reach == Reach::Kept { &self.results } else { &self.taps }
    }

    /// The most taps that one result has.
    pub fn taps_per_result(&self) -> u64 {
        match self.reach {
            Reach::Window(_) => window::longest(self),
            Reach::Readers(_) => backward::readers(self),
            _ => len(&self.taps),
        }
    }

    pub fn is_window(&self) -> bool {
        matches!(self.reach, Reach::Window(_) | Reach::Readers(_))
    }
}

impl Operand {
    pub fn input(name: &'static str, placed: &Placed) -> Self {
        Self {
            name,
            holds: Holds::Elements(placed.view.dtype.size()),
            home: Home::Chunks(placed.chunks[..].into()),
            side: Side::Taps,
            writes: false,
            offset: placed.view.layout.offset as i64,
            strides: placed.view.layout.strides.to_vec(),
        }
    }

    pub fn output(name: &'static str, placed: &Placed) -> Self {
        Self { side: Side::Results, writes: true, ..Self::input(name, placed) }
    }

    pub fn size(&self) -> u64 {
        self.holds.size()
    }

    /// The length and stride of each axis of a tile.
    pub fn steps<'a>(&'a self, axes: &'a [Axis]) -> impl Iterator<Item = (u64, i64)> + 'a {
        axes.iter().zip(&self.strides).map(|(axis, &stride)| (len(axis.range(self.side)), stride))
    }

    /// The element at a tile's first coordinates.
    pub fn origin(&self, axes: &[Axis]) -> i64 {
        let starts = axes.iter().map(|axis| axis.range(self.side).start as i64);
        self.offset + starts.zip(&self.strides).map(|(start, stride)| start * stride).sum::<i64>()
    }

    /// The smallest range of the storage that holds all of a tile, which is not empty.
    pub fn footprint(&self, axes: &[Axis]) -> Range<u64> {
        let origin = self.origin(axes);
        let reaches = self.steps(axes).map(|(len, stride)| (len as i64 - 1) * stride);
        let (low, high) =
            reaches.fold((origin, origin), |(low, high), reach| (low + reach.min(0), high + reach.max(0)));
        low as u64..high as u64 + 1
    }

    /// The bytes of a tile, counting a broadcast element once.
    pub fn bytes(&self, axes: &[Axis]) -> u64 {
        self.steps(axes)
            .filter(|&(_, stride)| stride != 0)
            .fold(self.size(), |bytes, (len, _)| bytes.saturating_mul(len))
    }

    /// The same tile packed into a scratch buffer, in the memory order of `self`.
    pub fn in_scratch(&self, axes: &[Axis], slot: u32) -> Self {
        let mut order: Vec<usize> = (0..axes.len()).filter(|&axis| self.strides[axis] != 0).collect();
        order.sort_by_key(|&axis| self.strides[axis].unsigned_abs());
        let mut packed = Self { home: Home::Scratch(slot), offset: 0, strides: vec![0; axes.len()], ..self.clone() };
        let mut stride = 1;
        for axis in order {
            packed.strides[axis] = stride;
            stride *= len(axes[axis].range(self.side)) as i64;
        }
        packed.offset = -packed.origin(axes);
        packed
    }
}

impl Job {
    pub fn new(operator: Operator, axes: Vec<Axis>, operands: Vec<Operand>) -> Self {
        let (constants, position_form) = (Params::default(), IndexForm::Plane);
        Self { operator, constants, axes, operands, position: 0, position_form, backward: None, status: None }
    }

    pub fn x(&self) -> &Operand {
        &self.operands[0]
    }

    pub fn outputs(&self) -> impl Iterator<Item = &Operand> {
        self.operands.iter().filter(|operand| operand.writes)
    }

    /// The first output, or `x` if the job only checks it.
    pub fn y(&self) -> &Operand {
        self.outputs().next().unwrap_or(self.x())
    }

    pub fn results(&self) -> u64 {
        self.axes.iter().fold(1, |count, axis| len(&axis.results).saturating_mul(count))
    }

    pub fn taps_per_result(&self) -> u64 {
        self.axes.iter().fold(1, |count, axis| axis.taps_per_result().saturating_mul(count))
    }

    pub fn visits(&self) -> u64 {
        self.results().saturating_mul(self.taps_per_result())
    }

    pub fn bytes(&self) -> u64 {
        self.operands.iter().fold(0, |bytes, operand| operand.bytes(&self.axes).saturating_add(bytes))
    }

    pub fn operand_bytes(&self, operand: usize) -> u64 {
        self.operands[operand].bytes(&self.axes)
    }

    pub fn push_axis(&mut self, axis: Axis, x_stride: i64) {
        self.axes.push(axis);
        self.operands.iter_mut().for_each(|operand| operand.strides.push(0));
        self.operands[0].strides[self.axes.len() - 1] = x_stride;
    }

    fn remove_axis(&mut self, axis: usize) {
        self.axes.remove(axis);
        for operand in &mut self.operands {
            operand.strides.remove(axis);
        }
    }

    /// The same work on as few axes as possible, which run forward through memory where order does not matter.
    pub fn simplified(mut self) -> Self {
        for axis in (0..self.axes.len()).rev() {
            if !self.axes[axis].is_window() {
                self.straighten(axis);
            }
        }
        while let Some((outer, inner)) = self.mergeable_axes() {
            let Axis { results, taps, .. } = self.axes[outer].clone();
            self.axes[inner].results.end *= results.end;
            self.axes[inner].taps.end *= taps.end;
            self.remove_axis(outer);
        }
        self
    }

    /// Makes an axis start at 0 and run forward, or removes it if it has one coordinate.
    fn straighten(&mut self, index: usize) {
        let axis = self.axes[index].clone();
        let range = axis.range(Side::Taps);
        let leader = if axis.reach == Reach::Kept && self.taps_per_result() == 1 { self.y() } else { self.x() };
        let flip = leader.strides[index] < 0 && axis.position_stride == 0 && !range.is_empty();
        for operand in &mut self.operands {
            let own = axis.range(operand.side);
            operand.offset += if flip { own.end - 1 } else { own.start } as i64 * operand.strides[index];
            operand.strides[index] *= if flip { -1 } else { 1 };
        }
        self.position += range.start * axis.position_stride;
        self.axes[index] = Axis { results: 0..len(&axis.results), taps: 0..len(&axis.taps), ..axis.clone() };
        if len(range) == 1 {
            self.remove_axis(index);
        }
    }

    fn mergeable_axes(&self) -> Option<(usize, usize)> {
        let rank = self.axes.len();
        (0..rank).flat_map(|outer| (0..rank).map(move |inner| (outer, inner))).find(|&(outer, inner)| {
            let (a, b) = (&self.axes[outer], &self.axes[inner]);
            let nested = |operand: &Operand| {
                let unused = a.reach == Reach::Reduced && operand.side == Side::Results;
                unused || operand.strides[outer] == operand.strides[inner] * b.range(Side::Taps).end as i64
            };
            outer != inner
                && a.reach == b.reach
                && !a.is_window()
                && a.position_stride == b.position_stride * b.range(Side::Taps).end
                && self.operands.iter().all(nested)
        })
    }

    /// The axes of a tile with more than one coordinate on `side` of `operand`, from the widest in memory down.
    pub fn axes_by_span(&self, operand: &Operand) -> Vec<usize> {
        let spans: Vec<_> = operand.steps(&self.axes).map(|(len, stride)| (len, stride.unsigned_abs())).collect();
        let mut axes: Vec<usize> = (0..spans.len()).filter(|&axis| spans[axis].0 > 1).collect();
        axes.sort_by_key(|&axis| Reverse(((spans[axis].0 - 1) * spans[axis].1, spans[axis].0)));
        axes
    }

    /// The axes from the innermost in `x` outwards. Broadcast axes cost no traffic, so they go outside. But a copy that
    /// repeats an element along each row of its output mostly stores, and follows the output.
    pub fn axes_by_stride(&self) -> Vec<usize> {
        let (x, y) = (&self.x().strides, &self.y().strides);
        let mut axes: Vec<usize> = (0..self.axes.len()).collect();
        let repeats = |&axis: &usize| x[axis] == 0 && y[axis] == 1 && len(&self.axes[axis].results) > 1;
        let stores = self.operator.kind == Kind::Cast && axes.iter().any(repeats);
        axes.sort_by_key(|&axis| (if stores { 0 } else { x[axis].unsigned_abs().wrapping_sub(1) }, y[axis].abs()));
        axes
    }

    /// The job with its outputs replaced by `states`.
    pub fn emitting(&self, states: Operand) -> Self {
        let inputs = self.operands.iter().filter(|operand| !operand.writes).cloned();
        Self { operands: inputs.chain([states]).collect(), ..self.clone() }
    }

    /// One state per result in a scratch buffer. Further parts follow at multiples of [`Self::results`].
    pub fn states(&self, slot: u32) -> Operand {
        let holds = Holds::States(self.operator.state_bytes());
        Operand { holds, ..self.y().in_scratch(&self.axes, slot) }
    }

    /// The job that merges `parts` arrays of `states` into this job's outputs.
    pub fn merging(&self, states: &Operand, parts: u64) -> Self {
        let mut merge = self.reading(Operand { name: "x", side: Side::Taps, writes: false, ..states.clone() });
        merge.push_axis(Axis::reduced(parts), self.results() as i64);
        merge.simplified()
    }

    /// The job that gives every result the operator's identity. It binds a scratch buffer, but never reads it.
    pub fn without_taps(&self, slot: u32) -> Self {
        let strides = vec![0; self.axes.len()];
        let mut empty = self.reading(Operand { home: Home::Scratch(slot), offset: 0, strides, ..self.x().clone() });
        empty.push_axis(Axis::reduced(0), 0);
        empty.simplified()
    }

    /// The same results, each with one tap in `x`.
    fn reading(&self, x: Operand) -> Self {
        let axes = self.axes.iter().map(|axis| Axis { results: axis.results.clone(), ..Axis::kept(0) }).collect();
        let operands = [x].into_iter().chain(self.outputs().cloned()).collect();
        Self { axes, operands, position: 0, backward: None, status: self.guard(), ..self.clone() }
    }

    /// The status of the jobs that finish this one's work.
    fn guard(&self) -> Option<Status> {
        self.status.filter(|&status| status == Status::Guards)
    }

    /// The job that copies this tile of an operand between two of its homes.
    pub fn copying(&self, from: &Operand, to: &Operand) -> Self {
        let operator = Operator::moving(from.size());
        let axes = self.axes.iter().zip(&to.strides).map(|(axis, &stride)| {
            let range = axis.range(from.side);
            Axis { results: range.start..if stride == 0 { range.start + 1 } else { range.end }, ..Axis::kept(0) }
        });
        let from = Operand { name: "x", side: Side::Taps, writes: false, ..from.clone() };
        let to = Operand { name: "y", side: Side::Results, writes: true, ..to.clone() };
        Self { status: self.guard(), ..Self::new(operator, axes.collect(), vec![from, to]) }.simplified()
    }
}
