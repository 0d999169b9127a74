//! Walks the operands of a normalisation line by line.

use rayon::prelude::*;

use super::Operand;
use super::fold::{BLOCK, Fold, Wide, in_blocks};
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

    /// The sum of each of `N` terms over all lines.
    pub fn sums<const N: usize>(&self, terms: impl Fn(Element) -> [Wide<f64>; N] + Sync) -> [Wide<f64>; N] {
        sum_walk(&self.starts, &|at| terms(Element { lines: self, at }))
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
        let within = &self.lines.within;
        within.pieces(BLOCK).for_each(|piece| within.visit(piece, |by| visit(self.moved(by))));
    }

    /// The two results of a fold of an `f64` value of each element of the line that starts here.
    pub fn fold<F: Fold>(self, fold: &F, value: impl Fn(Element) -> f64 + Sync) -> [f64; 2] {
        let push = |state, by| fold.push(state, value(self.moved(by)).to_bits(), 0);
        fold.finish(fold_walk(&self.lines.within, fold.identity(), push, |a, b| fold.combine(a, b))).map(Scalar::real)
    }

    /// The sum of each of `N` terms over the line that starts here.
    pub fn sums<const N: usize>(self, terms: impl Fn(Element) -> [Wide<f64>; N] + Sync) -> [Wide<f64>; N] {
        sum_walk(&self.lines.within, &|by| terms(self.moved(by)))
    }
}

fn sum_walk<const N: usize>(
    walk: &Walk<{ OPERANDS + 1 }>,
    terms: &(dyn Fn(Offsets) -> [Wide<f64>; N] + Sync),
) -> [Wide<f64>; N] {
    let add = |a: [Wide<f64>; N], b: [Wide<f64>; N]| std::array::from_fn(|place| a[place] + b[place]);
    fold_walk(walk, [Wide::default(); N], |sums, at| add(sums, terms(at)), add)
}

fn fold_walk<S: Copy + Send + Sync>(
    walk: &Walk<{ OPERANDS + 1 }>,
    identity: S,
    push: impl Fn(S, Offsets) -> S + Sync,
    combine: impl Fn(S, S) -> S + Sync,
) -> S {
    let block = |range| {
        let mut state = identity;
        walk.visit(range, |at| state = push(state, at));
        state
    };
    in_blocks(0..walk.len(), &block, &combine)
}
