//! A job with a first stage or a companion, as jobs in turn or as one that holds its lines.

use std::iter::zip;

use super::axis::{Axis, AxisKind, Side};
use super::job::{FirstStage, Job};
use super::operand::Operand;
use crate::kernel::{Holds, Role};

impl FirstStage {
    /// The part of this stage that a tile of its job needs.
    pub fn for_tile(&self, tile: &Job) -> Job {
        let mut first = self.job.clone();
        for (own, later) in zip(&mut first.axes, &tile.axes) {
            let needed = later.range(Side::Taps).clone();
            match own.kind {
                AxisKind::Window(window) => *own = Axis::windowed(window, needed),
                AxisKind::Kept => own.results = needed,
                AxisKind::Reduced | AxisKind::Readers(_) => {}
            }
        }
        first
    }

    /// This stage for a tile, and the inputs that it feeds to that. `pack` gives a place in scratch to each output that
    /// has none.
    pub fn placed(&self, tile: &Job, mut pack: impl FnMut(&Operand, &[Axis]) -> Operand) -> (Job, Vec<Operand>) {
        let mut first = self.for_tile(tile);
        let mut like = first.x().unbroadcast();
        zip(&mut like.strides, &first.axes)
            .filter(|(_, axis)| axis.kind == AxisKind::Reduced)
            .for_each(|(stride, _)| *stride = 0);
        for (number, dtype) in first.operator.stored_types().into_iter().enumerate().skip(first.outputs().count()) {
            let output = Operand { holds: Holds::Elements(dtype.size()), ..like.as_output(number) };
            first.operands.push(pack(&output, &first.axes));
        }
        let fed = |&(number, role): &(usize, Role)| Operand { role, ..first.operand(Role::Output(number)).as_input() };
        let inputs = self.feeds.iter().map(fed).collect();
        (first.simplified(), inputs)
    }

    /// A tile of a map and this stage as one fold, which also writes an element for each tap. It has the tile's axes.
    pub fn fused(&self, tile: &Job) -> Job {
        let mut fused = self.for_tile(tile);
        fused.operator.formulas.apply = tile.operator.formulas.before.clone();
        for operand in &tile.operands {
            match operand.role {
                Role::Output(_) => fused.operands.push(operand.as_applied()),
                role if fused.has(role) => {}
                _ => fused.operands.insert(1, operand.clone()),
            }
        }
        fused
    }
}

impl Job {
    /// The job with these further inputs, and with no first stage to make them.
    pub fn fed(&self, inputs: Vec<Operand>) -> Self {
        let mut job = Self { first_stage: None, ..self.clone() };
        let outputs = job.operands.iter().position(|operand| operand.writes).unwrap_or(job.operands.len());
        job.operands.splice(outputs..outputs, inputs);
        job
    }

    /// This tile without its companion, and the part of that which goes with it.
    pub fn with_companion(&self) -> Option<[Self; 2]> {
        let mut companion = *self.companion.clone()?;
        zip(&mut companion.axes, &self.axes).for_each(|(own, axis)| own.results = axis.range(Side::Taps).clone());
        Some([Self { companion: None, ..self.clone() }, companion])
    }
}
