//! Tensors and parts of scratch under one type, for tasks whose jobs pass values to each other.

use std::ops::Range;
use std::sync::Arc;

use crate::kernel::{Holds, Role};
use crate::layout::PerDim;
use crate::op::Formula;
use crate::plan::ir::{Axis, Job, Operand, Side, Storage};
use crate::plan::request::Placed;
use crate::{DType, Expr};

/// A box of coordinates: a range in each dimension.
pub type Ranges = Vec<Range<u64>>;

/// A tensor, or one of which scratch holds a box. Coordinates are those of the whole either way.
#[derive(Clone)]
pub struct Array {
    pub dtype: DType,
    pub shape: PerDim<u64>,
    pub operand: Operand,
}

impl Array {
    pub fn of(placed: &Placed) -> Self {
        let operand = Operand::new(Role::Input(0), placed, Side::Taps);
        Self { dtype: placed.view.dtype, shape: placed.view.layout.shape.clone(), operand }
    }

    pub fn whole(&self) -> Ranges {
        self.shape.iter().map(|&len| 0..len).collect()
    }

    /// Room in a scratch buffer for the `ranges` of an array like this one, with elements of `dtype`.
    pub fn in_scratch(&self, slot: u32, dtype: DType, ranges: &[Range<u64>]) -> Self {
        let operand = Operand { holds: Holds::Elements(dtype.size()), ..self.operand.in_scratch(&kept(ranges), slot) };
        Self { dtype, shape: self.shape.clone(), operand }
    }

    /// The job that stores `value`, an expression of `inputs`, in the `ranges` of this array.
    pub fn assign(&self, ranges: &[Range<u64>], inputs: &[&Self], value: Expr) -> Job {
        let formula = Formula::of(&[value.cast(self.dtype)], &Vec::from_iter(inputs.iter().map(|input| input.dtype)));
        let input =
            |(number, _): (usize, DType)| Operand { role: Role::Input(number), ..inputs[number].operand.clone() };
        let operands = formula.inputs().map(input).chain([self.operand.as_output(0)]).collect();
        Job::map(Arc::new(formula), kept(ranges), operands).simplified()
    }
}

fn kept(ranges: &[Range<u64>]) -> Vec<Axis> {
    ranges.iter().cloned().map(Axis::kept).collect()
}

/// The bytes of each scratch buffer that `jobs` write. No step within those jobs may use these buffers.
pub fn shared_scratch(jobs: &[Job]) -> Vec<u64> {
    let mut sizes = Vec::new();
    for job in jobs {
        for output in job.outputs() {
            let Storage::Scratch(slot) = output.storage else { continue };
            let (slot, bytes) = (slot as usize, output.footprint(&job.axes).end * output.size());
            sizes.resize(sizes.len().max(slot + 1), 0);
            sizes[slot] = bytes.max(sizes[slot]);
        }
    }
    sizes
}
