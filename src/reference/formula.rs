//! Evaluates formulas, one element at a time.

use super::Operand;
use super::walk::Walk;
use crate::layout::{Few, Layout};
use crate::op::{Action, Formula, Function, MAX_EXPR_INPUTS, MAX_EXPR_STEPS};
use crate::{DType, Scalar};

pub(super) fn map(formula: &Formula, inputs: &[Operand], output: Operand) {
    let layouts: [_; MAX_EXPR_INPUTS + 1] = Operand::layouts([output].iter().chain(inputs));
    Walk::in_memory_order(layouts).par_visit(|at| {
        output.memory.store(at[0], evaluate(formula, |number| inputs[number].memory.load(at[number + 1])));
    });
}

/// What a reduction folds: a tensor, or a formula of several as if that were stored.
pub(super) struct Terms<'a> {
    pub dtype: DType,
    pub layout: Layout,
    inputs: &'a [Operand<'a>],
    /// With the offsets in the inputs for each offset in `layout`.
    formula: Option<(&'a Formula, Walk<MAX_EXPR_INPUTS>)>,
}

impl<'a> Terms<'a> {
    pub fn new(formula: Option<&'a Formula>, inputs: &'a [Operand<'a>]) -> crate::Result<Self> {
        let first = inputs[0].layout();
        Ok(Self {
            dtype: formula.map_or(inputs[0].dtype(), Formula::dtype),
            layout: if formula.is_some() { Layout::dense_like(&first.shape, first)? } else { first.clone() },
            inputs,
            formula: formula.map(|formula| (formula, Walk::in_memory_order(Operand::layouts(inputs)))),
        })
    }

    #[inline]
    pub fn load(&self, offset: u64) -> u64 {
        let Some((formula, walk)) = &self.formula else { return self.inputs[0].memory.load(offset) };
        let at = walk.at(offset);
        evaluate(formula, |number| self.inputs[number].memory.load(at[number]))
    }
}

/// The bits of the first result, from those that `input` gives.
pub(super) fn evaluate(formula: &Formula, input: impl Fn(usize) -> u64) -> u64 {
    let mut bits = Few::<u64, MAX_EXPR_STEPS>::new();
    for step in &formula.steps {
        let raw = |number: usize| bits[step.arguments[number]];
        let value = |place: usize| Scalar::from_bits(formula.steps[place].dtype, bits[place]);
        bits.push(match step.action {
            Action::Input(number) => input(number),
            Action::Constant(number) => formula.constants[number],
            Action::Position => unreachable!("only the planner's formulas have positions"),
            Action::Cast => value(step.arguments[0]).to_bits(step.dtype),
            Action::Call(Function::Select) => raw(if raw(0) != 0 { 1 } else { 2 }),
            Action::Call(function) => {
                let (first, last) = (step.arguments[0], step.arguments[step.arguments.len() - 1]);
                let result = match (value(first), value(last)) {
                    (Scalar::Integer(a), Scalar::Integer(b)) => of_integers(function, a, b).into(),
                    (a, b) => Scalar::Real(of_floats(function, a.real(), b.real())),
                };
                result.to_bits(step.dtype)
            }
        });
    }
    bits[formula.results[0]]
}

fn of_integers(function: Function, a: i64, b: i64) -> i64 {
    match function {
        Function::Add => a.wrapping_add(b),
        Function::Sub => a.wrapping_sub(b),
        Function::Mul => a.wrapping_mul(b),
        Function::Neg => a.wrapping_neg(),
        Function::Abs => a.wrapping_abs(),
        Function::Min | Function::And => a.min(b),
        Function::Max | Function::Or => a.max(b),
        Function::Not => 1 - a,
        comparison => compare(comparison, a, b).into(),
    }
}

fn of_floats(function: Function, a: f64, b: f64) -> f64 {
    match function {
        Function::Add => a + b,
        Function::Sub => a - b,
        Function::Mul => a * b,
        Function::Div => a / b,
        Function::Reciprocal => a.recip(),
        Function::Hypot => a.hypot(b),
        Function::Pow => a.powf(b),
        Function::Exp => a.exp(),
        Function::Log => a.ln(),
        Function::Sqrt => a.sqrt(),
        Function::Rsqrt => a.sqrt().recip(),
        Function::Tanh => a.tanh(),
        Function::Erf => libm::erf(a),
        Function::Sigmoid => (1.0 + (-a).exp()).recip(),
        Function::Neg => -a,
        Function::Abs => a.abs(),
        Function::Min if b < a || b.is_nan() => b,
        Function::Max if a < b || b.is_nan() => b,
        Function::Min | Function::Max => a,
        comparison => compare(comparison, a, b).into(),
    }
}

fn compare<T: PartialOrd>(function: Function, a: T, b: T) -> bool {
    match function {
        Function::Less => a < b,
        Function::LessEqual => a <= b,
        Function::Equal => a == b,
        Function::NotEqual => a != b,
        _ => unreachable!("the type rules refuse {} of this type", function.name()),
    }
}
