//! The formulas of a kernel, and how `shaders/formula` sees one.

use std::collections::BTreeSet;
use std::sync::Arc;

use minijinja::{Value, context};

use super::params::{Param, Uniform, uniform};
use super::role::Role;
use crate::DType;
use crate::op::{Action, Formula, Function, Step};

/// What is computed around an operator. Only transpositions and the kernels of `src/plan/strategy/fold` have any.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Formulas {
    /// Makes the operator's terms from the inputs of a tap.
    pub before: Option<Arc<Formula>>,
    /// Makes the outputs from the operator's results, which are its inputs.
    pub after: Option<Arc<Formula>>,
    /// Makes an output for each tap, from its inputs and from what `after` gives for its line.
    pub apply: Option<Arc<Formula>>,
    /// Makes the terms of sums across lines from the inputs of a tap, which `before` reads too.
    pub across: Option<Arc<Formula>>,
}

uniform! {
    struct ConstantParams {
        pub bits: u64,
    }
}

impl Formulas {
    fn named(&self) -> impl Iterator<Item = (&'static str, &Formula)> {
        let all = [("before", &self.before), ("after", &self.after), ("apply", &self.apply), ("across", &self.across)];
        all.into_iter().filter_map(|(name, formula)| Some((name, formula.as_deref()?)))
    }

    /// The widest type in which any does floating-point arithmetic.
    pub fn arithmetic(&self) -> Option<DType> {
        self.named().filter_map(|(_, formula)| formula.arithmetic()).max()
    }

    /// About how many instructions they take for each tap.
    pub fn instructions(&self) -> u64 {
        let steps = self.before.iter().chain(&self.apply).chain(&self.across).flat_map(|formula| &formula.steps);
        let each = steps.map(|step| {
            let instructions = match step.action {
                Action::Input(_) | Action::Constant(_) => 0,
                Action::Call(Function::Pow) => 80,
                Action::Call(Function::Erf | Function::Tanh | Function::Log | Function::Div) => 20,
                Action::Call(Function::Exp | Function::Sigmoid | Function::Sqrt | Function::Rsqrt) => 6,
                _ => 2,
            };
            if step.dtype == DType::F64 { 8 * instructions } else { instructions }
        });
        each.sum()
    }

    /// The formulas as part of a kernel's key, and the members of its parameters that hold their constants.
    pub fn split_off_constants(&self) -> (Self, Vec<(String, Param)>) {
        let bare = |formula: &Option<Arc<Formula>>| {
            formula.as_deref().map(|formula| Arc::new(Formula { constants: Vec::new(), ..formula.clone() }))
        };
        let constants =
            |formula: &Formula| Vec::from_iter(formula.constants.iter().map(|&bits| ConstantParams { bits })).param();
        let members = self.named().map(|(name, formula)| (name.into(), constants(formula))).collect();
        let [before, after, apply, across] = [&self.before, &self.after, &self.apply, &self.across].map(bare);
        (Self { before, after, apply, across }, members)
    }

    pub(super) fn describe(&self) -> Value {
        Value::from_iter(self.named().map(|(name, formula)| (name, describe(formula))))
    }

    /// The names of the types on which they call functions.
    pub(super) fn called_types(&self) -> BTreeSet<&'static str> {
        let of = |(_, formula): (_, &Formula)| {
            let calls =
                formula.steps.iter().filter(|step| matches!(step.action, Action::Call(it) if it != Function::Select));
            Vec::from_iter(calls.map(|step| formula.steps[step.arguments[0]].dtype.name()))
        };
        self.named().flat_map(of).collect()
    }
}

fn describe(formula: &Formula) -> Value {
    let steps = formula.steps.iter().enumerate().map(|(place, step)| {
        let (action, number) = match step.action {
            Action::Input(number) => ("input", number),
            Action::Constant(number) => ("constant", number),
            Action::Position => ("position", 0),
            Action::Cast => ("cast", 0),
            Action::Call(function) => (function.name(), 0),
        };
        let argument = step.arguments.first().map(|&first| &formula.steps[first]);
        let is_arithmetic =
            |it: &Step| matches!(it.action, Action::Call(Function::Add | Function::Sub | Function::Mul));
        context! {
            action, number,
            type => step.dtype.name(),
            arguments => step.arguments[..],
            argument_type => argument.map(|it| it.dtype.name()),
            is_argument => formula.steps.iter().any(|later| later.arguments.contains(&place)),
            of_arithmetic => argument.is_some_and(|it| it.dtype == DType::F32 && is_arithmetic(it)),
        }
    });
    let input =
        |(number, dtype): (usize, DType)| context! { number, name => Role::Input(number), type => dtype.name() };
    context! {
        steps => Value::from_iter(steps),
        inputs => Value::from_iter(formula.inputs().map(input)),
        uses_position => formula.uses_position(),
        results => formula.results,
    }
}
