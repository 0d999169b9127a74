//! The jobs that evaluate a formula for each element. Copies, casts and fills are the simplest of them.

use std::sync::Arc;

use super::axis::Axis;
use super::job::Job;
use super::operand::Operand;
use crate::kernel::{Formulas, Kind, Operator, bits_of_size};
use crate::op::Formula;
use crate::{DType, Expr};

impl Job {
    /// The job that stores each result of `formula` in one of the outputs among `operands`.
    pub fn map(formula: Arc<Formula>, axes: Vec<Axis>, operands: Vec<Operand>) -> Self {
        let operator = Operator::new(Kind::Map, formula.dtype(), formula.result_types());
        let formulas = Formulas { before: Some(formula), ..Formulas::default() };
        Self::new(Operator { formulas, ..operator }, axes, operands)
    }

    /// The job that copies an input to an output. It moves bits if their types are the same.
    pub fn cast(from: DType, to: DType, axes: Vec<Axis>, operands: Vec<Operand>) -> Self {
        let [from, to] = if from == to { [bits_of_size(from.size()); 2] } else { [from, to] };
        Self::map(Arc::new(Formula::of(&[Expr::input(0).cast(to)], &[from])), axes, operands)
    }

    /// The job that stores zeros in `output`.
    pub fn zeros(output: &Operand, axes: Vec<Axis>) -> Self {
        let zero = Formula::of(&[Expr::from(0).cast(bits_of_size(output.size()))], &[]);
        Self::map(Arc::new(zero), axes, vec![output.as_output(0)]).simplified()
    }
}
