//! The iteration space of an operation: a box of results, each made from a box of taps.

use std::cmp::Reverse;
use std::iter::zip;

use super::axis::{Axis, Side};
use super::operand::Operand;
use super::pattern::{Pattern, Segmenting};
use super::window::len;
use crate::kernel::{Operator, Role};
use crate::op::IndexForm;
use crate::plan::request::Chunk;

/// A whole operation, or a tile of one.
#[derive(Clone, Debug)]
pub struct Job {
    pub pattern: Pattern,
    pub operator: Operator,
    pub constants: Constants,
    pub axes: Vec<Axis>,
    /// No two have one role. The first is the one whose reads lead the way through memory.
    pub operands: Vec<Operand>,
    pub first_stage: Option<Box<FirstStage>>,
    /// A map with a first stage, which runs after each tile of this fold, on the same elements. It has the same axes,
    /// and its lines lie along those that are kept here. So the fold is cut only between its taps.
    pub companion: Option<Box<Job>>,
    /// The position of coordinate 0, for operators that report positions.
    pub position: u64,
    pub position_form: IndexForm,
    pub status: Option<Status>,
}

/// The numbers that operators take. A new value compiles nothing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Constants {
    pub divisor: f64,
    pub power: f64,
    /// The bits of the value of a fill, or of the factor of a sum by index; or a count for a variance that skips NaNs.
    pub scalar: u64,
    pub repeats: u64,
}

/// A fold whose results the job reads as further inputs. It runs before each tile of the job, for that tile alone.
#[derive(Clone, Debug)]
pub struct FirstStage {
    /// It has the job's axes, and its results along each are the job's taps. Where it reduces an axis, the job's taps
    /// share one result. It lacks the operands of its last outputs if those only pass through scratch.
    pub job: Job,
    /// The outputs that the job reads, each with its role there.
    pub feeds: Vec<(usize, Role)>,
}

/// What a job does with the status words of its call.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Status {
    /// It checks indices.
    Reports,
    /// It writes nothing once a check has failed.
    Guards,
}

impl Job {
    /// A job that folds.
    pub fn new(operator: Operator, axes: Vec<Axis>, operands: Vec<Operand>) -> Self {
        Self {
            pattern: Pattern::Fold,
            operator,
            constants: Constants::default(),
            axes,
            operands,
            first_stage: None,
            companion: None,
            position: 0,
            position_form: IndexForm::Plane,
            status: None,
        }
    }

    pub fn is_fold(&self) -> bool {
        matches!(self.pattern, Pattern::Fold)
    }

    /// The first operand.
    pub fn x(&self) -> &Operand {
        &self.operands[0]
    }

    pub fn outputs(&self) -> impl Iterator<Item = &Operand> {
        self.operands.iter().filter(|operand| operand.writes)
    }

    /// The operand whose layout the results follow: the first output that they address, or else such an input.
    pub fn y(&self) -> &Operand {
        let mut addressed = self.operands.iter().filter(|operand| operand.side == Side::Results);
        addressed.clone().find(|operand| operand.writes).or(addressed.next()).unwrap_or(self.x())
    }

    pub fn has(&self, role: Role) -> bool {
        self.operands.iter().any(|operand| operand.role == role)
    }

    /// The place among the operands of one that the job's pattern is sure to have.
    pub fn place_of(&self, role: Role) -> usize {
        self.operands.iter().position(|operand| operand.role == role).expect("the job has this operand")
    }

    pub fn operand(&self, role: Role) -> &Operand {
        &self.operands[self.place_of(role)]
    }

    pub fn with(mut self, operand: Operand) -> Self {
        self.operands.push(operand);
        self
    }

    pub fn without(mut self, role: Role) -> Self {
        self.operands.retain(|operand| operand.role != role);
        self
    }

    /// The output that is the very elements of `input`, in a job that works in place.
    pub fn overwriter_of(&self, input: &Operand) -> Option<&Operand> {
        self.operator.formulas.before.as_ref()?;
        self.outputs().find(|output| !input.writes && output.has_elements_of(input))
    }

    /// The operands that cross a seam in this tile, each with its chunks.
    pub fn seamed(&self) -> impl DoubleEndedIterator<Item = (&Operand, &[Chunk])> {
        let with_chunks = self.operands.iter().map(|operand| (operand, operand.chunks(&self.axes)));
        with_chunks.filter(|(_, chunks)| chunks.len() > 1)
    }

    pub fn results(&self) -> u64 {
        self.axes.iter().map(|axis| len(&axis.results)).fold(1, u64::saturating_mul)
    }

    /// The taps of all results, counting once those that they share.
    pub fn taps(&self) -> u64 {
        self.x().steps(&self.axes).map(|(len, _)| len).fold(1, u64::saturating_mul)
    }

    pub fn taps_per_result(&self) -> u64 {
        self.axes.iter().map(Axis::taps_per_result).fold(1, u64::saturating_mul)
    }

    /// The most pairs of a result and one of its taps.
    pub fn visits(&self) -> u64 {
        let Pattern::Segments(Segmenting { axis, list, .. }) = self.pattern else {
            return self.results().saturating_mul(self.taps_per_result());
        };
        // Segments share out their list, and an empty one costs about as much as a tap.
        let segments = len(&self.axes[axis].results);
        (self.results() / segments.max(1)).saturating_mul(len(&self.axes[list].taps).max(segments))
    }

    /// A low estimate of the same for a gradient, whose windows at the ends of an axis may be far from whole.
    pub fn fewest_visits(&self) -> u64 {
        const EXCESS: u64 = 16;
        let inputs_per_window = self.axes.iter().filter_map(|axis| Some(axis.windows()?.taps_in(len(&axis.results))));
        self.visits().min(inputs_per_window.fold(self.taps(), u64::saturating_mul)) / EXCESS
    }

    /// The bytes that a fold loads for each tap, without those that all taps of a result share.
    pub fn tap_bytes(&self) -> u64 {
        let moves = |input: &&Operand| {
            zip(&self.axes, &input.strides).any(|(axis, &stride)| len(&axis.taps) > 1 && stride != 0)
        };
        let inputs = self.operator.formulas.before.iter().flat_map(|before| before.inputs());
        let sizes = inputs.map(|(number, _)| self.operand(Role::Input(number))).filter(moves).map(Operand::size);
        sizes.sum::<u64>().max(self.x().size())
    }

    pub fn bytes(&self) -> u64 {
        self.operands.iter().map(|operand| operand.bytes(&self.axes)).fold(0, u64::saturating_add)
    }

    /// Whether every input repeats itself along an axis.
    pub fn is_broadcast_along(&self, axis: usize) -> bool {
        self.operands.iter().all(|operand| operand.writes || operand.strides[axis] == 0)
    }

    /// Adds an axis along which only the first operand moves.
    pub fn push_axis(&mut self, axis: Axis, x_stride: i64) {
        self.axes.push(axis);
        for (place, operand) in self.operands.iter_mut().enumerate() {
            operand.strides.push(if place == 0 { x_stride } else { 0 });
        }
    }

    /// The tile with only the first result along each of `axes`.
    pub fn collapsed(&self, axes: impl IntoIterator<Item = usize>) -> Self {
        let mut job = self.clone();
        for axis in axes {
            let axis = &mut job.axes[axis];
            axis.results.end = axis.results.start + 1;
            axis.tighten();
        }
        job
    }

    /// The axes with more than one coordinate on the side of `operand`, from the widest in its memory down.
    pub fn axes_by_span(&self, operand: &Operand) -> Vec<usize> {
        let steps = Vec::from_iter(operand.steps(&self.axes));
        let mut axes = Vec::from_iter((0..steps.len()).filter(|&axis| steps[axis].0 > 1));
        axes.sort_by_key(|&axis| {
            let (len, stride) = steps[axis];
            Reverse(((len - 1) * stride.unsigned_abs(), len))
        });
        axes
    }

    /// The axes from the innermost in `x` outwards.
    pub fn axes_by_stride(&self) -> Vec<usize> {
        let (x, y) = (&self.x().strides, &self.y().strides);
        let mut axes = Vec::from_iter(0..self.axes.len());
        let repeats_along_rows = |&axis: &usize| x[axis] == 0 && y[axis] == 1 && len(&self.axes[axis].results) > 1;
        if axes.iter().any(repeats_along_rows) && self.operator.describe().copies {
            // Such a copy mostly stores, so it follows the output.
            axes.sort_by_key(|&axis| y[axis].abs());
        } else {
            // Broadcast axes cost no traffic, so they go outside.
            axes.sort_by_key(|&axis| (x[axis] == 0, x[axis].abs(), y[axis].abs()));
        }
        axes
    }
}
