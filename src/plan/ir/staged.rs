//! A job with a first stage, as two jobs in turn or as one that holds its lines.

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

    /// A tile as this stage and the rest. `pack` gives a place in scratch to each output that has none.
    pub fn in_turn(&self, tile: &Job, mut pack: impl FnMut(&Operand, &[Axis]) -> Operand) -> [Job; 2] {
        let mut first = self.for_tile(tile);
        let mut like = first.x().unbroadcast();
        zip(&mut like.strides, &first.axes)
            .filter(|(_, axis)| axis.kind == AxisKind::Reduced)
            .for_each(|(stride, _)| *stride = 0);
        for (number, dtype) in first.operator.stored_types().into_iter().enumerate().skip(first.outputs().count()) {
            let output = Operand { holds: Holds::Elements(dtype.size()), ..like.as_output(number) };
            first.operands.push(pack(&output, &first.axes));
        }

        let mut rest = Job { first_stage: None, ..tile.clone() };
        for &(number, role) in &self.feeds {
            let input = Operand { role, ..first.operand(Role::Output(number)).as_input() };
            rest.operands.insert(rest.place_of(Role::Output(0)), input);
        }
        [first.simplified(), if rest.is_fold() { rest.simplified() } else { rest }]
    }

    /// A tile of a map and this stage as one fold, which also writes an element for each tap. It has the tile's axes.
    pub fn fused(&self, tile: &Job) -> Job {
        let mut fused = self.for_tile(tile);
        fused.operator.formulas.apply = tile.operator.formulas.before.clone();
        for operand in &tile.operands {
            match operand.role {
                Role::Output(number) => {
                    fused.operands.push(Operand { role: Role::Applied(number), side: Side::Taps, ..operand.clone() })
                }
                role if fused.has(role) => {}
                _ => fused.operands.insert(1, operand.clone()),
            }
        }
        fused
    }
}
