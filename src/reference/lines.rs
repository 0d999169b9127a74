//! Walks the operands of a normalisation line by line.

use std::ops::Range;

use rayon::prelude::*;

use super::Operand;
use super::fold::{BLOCK, Fold};
use super::formula::evaluate;
use super::walk::{Walk, positions};
use crate::op::{Normalization, Part};
use crate::{DType, Scalar};

/// No normalisation has more inputs and outputs.
const OPERANDS: usize = 10;

/// An offset in each operand, and then a position in a line.
type Offsets = [u64; OPERANDS + 1];

pub(super) struct Lines<'a> {
    pub task: &'a Normalization,
    inputs: &'a [Operand<'a>],
    outputs: &'a [Operand<'a>],
    starts: Walk<{ OPERANDS + 1 }>,
    within: Walk<{ OPERANDS + 1 }>,
}

/// One place in all the operands. A line is known by its first.
#[derive(Clone, Copy)]
pub(super) struct Element<'a> {
    lines: &'a Lines<'a>,
    at: Offsets,
}

impl<'a> Lines<'a> {
    /// The lines that run `along` some dimensions.
    pub fn new(
        task: &'a Normalization,
        inputs: &'a [Operand<'a>],
        outputs: &'a [Operand<'a>],
        along: impl Fn(usize) -> bool,
    ) -> Self {
        let numbered = positions(&inputs[0].layout().shape, &along);
        let mut layouts = Operand::layouts(inputs.iter().chain(outputs));
        layouts[OPERANDS] = &numbered;
        let order = |wanted| Vec::from_iter(layouts[0].memory_order().into_iter().filter(|&dim| along(dim) == wanted));
        Self {
            task,
            inputs,
            outputs,
            starts: Walk::new(layouts, order(false)),
            within: Walk::new(layouts, order(true)).relative(),
        }
    }

    /// The elements of a line.
    pub fn len(&self) -> f64 {
        self.within.len() as f64
    }

    pub fn for_each(&self, visit: impl Fn(Element) + Sync) {
        self.starts.par_visit(|at| visit(Element { lines: self, at }));
    }

    /// Folds a value of each line.
    pub fn fold<F: Fold>(&self, fold: &F, value: impl Fn(Element) -> [f64; 2] + Sync) -> [[f64; 2]; 2] {
        fold_walk(&self.starts, fold, &|at| value(Element { lines: self, at }))
    }
}

impl Element<'_> {
    pub fn get(self, part: Part) -> Option<Scalar> {
        self.lines.task.input(part).map(|place| self.lines.inputs[place].get(self.at[place]))
    }

    /// The value of an input, or `missing` if the task has none such.
    pub fn get_or(self, part: Part, missing: f64) -> f64 {
        self.get(part).map_or(missing, Scalar::real)
    }

    /// The value of an input that the task is sure to have.
    pub fn real(self, part: Part) -> f64 {
        self.get_or(part, f64::NAN)
    }

    fn bits(self, part: Part) -> u64 {
        self.lines.task.input(part).map_or(0, |place| self.lines.inputs[place].memory.load(self.at[place]))
    }

    /// The value that is normalised.
    pub fn argument(self) -> f64 {
        let Some(before) = &self.lines.task.before else { return self.real(Part::Input(0)) };
        Scalar::from_bits(before.dtype(), evaluate(before, |number| self.bits(Part::Input(number)))).real()
    }

    /// The type of the statistics.
    pub fn wide(self) -> DType {
        self.lines.task.wide
    }

    pub fn position(self) -> u64 {
        self.at[OPERANDS]
    }

    /// Writes an output, if the task has it.
    pub fn set(self, part: Part, value: impl Into<Scalar>) {
        if let Some(place) = self.lines.task.output(part) {
            self.lines.outputs[place].set(self.at[self.lines.inputs.len() + place], value);
        }
    }

    /// Writes the output for a normalised value.
    pub fn finish(self, value: f64) {
        let Some(after) = &self.lines.task.after else { return self.set(Part::Output, value) };
        let normalised =
            after.inputs().find(|input| input.0 == 0).map_or(0, |(_, dtype)| Scalar::Real(value).to_bits(dtype));
        let bits = evaluate(after, |number| if number == 0 { normalised } else { self.bits(Part::Extra(number)) });
        self.set(Part::Output, Scalar::from_bits(after.dtype(), bits));
    }

    fn moved(self, by: Offsets) -> Self {
        Self { at: std::array::from_fn(|place| self.at[place].wrapping_add(by[place])), ..self }
    }

    /// Visits the elements of the line that starts here.
    pub fn for_each(self, visit: impl Fn(Element) + Sync) {
        let (within, len) = (&self.lines.within, self.lines.within.len());
        (0..len.div_ceil(BLOCK)).into_par_iter().for_each(|block| {
            within.visit(block * BLOCK..len.min((block + 1) * BLOCK), |by| visit(self.moved(by)));
        });
    }

    /// The two results of a fold of `f64` values, for each of `N` values of the elements of the line that starts here.
    pub fn fold<F: Fold, const N: usize>(self, fold: &F, values: impl Fn(Element) -> [f64; N] + Sync) -> [[f64; 2]; N] {
        fold_walk(&self.lines.within, fold, &|by| values(self.moved(by)))
    }
}

fn fold_walk<F: Fold, const N: usize>(
    walk: &Walk<{ OPERANDS + 1 }>,
    fold: &F,
    values: &(dyn Fn(Offsets) -> [f64; N] + Sync),
) -> [[f64; 2]; N] {
    states(walk, 0..walk.len(), fold, values).map(|state| fold.finish(state).map(Scalar::real))
}

fn states<F: Fold, const N: usize>(
    walk: &Walk<{ OPERANDS + 1 }>,
    range: Range<u64>,
    fold: &F,
    values: &(dyn Fn(Offsets) -> [f64; N] + Sync),
) -> [F::State; N] {
    if range.end - range.start > BLOCK {
        let middle = range.start.midpoint(range.end);
        let (a, b) = rayon::join(
            || states(walk, range.start..middle, fold, values),
            || states(walk, middle..range.end, fold, values),
        );
        return std::array::from_fn(|place| fold.combine(a[place], b[place]));
    }
    let mut states = [fold.identity(); N];
    walk.visit(range, |at| {
        for (state, value) in states.iter_mut().zip(values(at)) {
            *state = fold.push(*state, value.to_bits(), 0);
        }
    });
    states
}
