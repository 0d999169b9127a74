//! Builds the jobs of a normalisation from expressions over its operands.

use std::iter::zip;
use std::sync::Arc;

use crate::Expr;
use crate::kernel::{Formulas, Kind, Operator, Role};
use crate::op::{Formula, Normalization, Part};
use crate::plan::device::Target;
use crate::plan::ir::{FirstStage, Job, Operand};
use crate::plan::lower::common::{self, inputs_of, reducing_axes};
use crate::plan::request::{Placed, Request};

/// The most results of an operator, and the most values that one stage passes to the next.
const MOST_VALUES: usize = 5;

/// Results of fewer taps would take about as long to store and read as the taps to read again.
const FEWEST_TAPS: u64 = 8;

/// All expressions here are of the task's wide type, until they are stored.
pub struct Lines<'a> {
    pub task: &'a Normalization,
    pub request: &'a Request,
    pub target: &'a Target,
}

/// A fold of some expressions over the operands.
pub struct Folded<'a> {
    pub kind: Kind,
    pub terms: &'a [Expr],
    /// The number of the operator's results, which are the inputs of the next two.
    pub results: usize,
    /// What to write to each of these outputs, if the task has it.
    pub stored: &'a [(Part, Expr)],
    /// What the next stage knows as [`Lines::passed`].
    pub passed: &'a [Expr],
}

impl<'a> Folded<'a> {
    /// The sum of each term.
    pub fn sums(terms: &'a [Expr], stored: &'a [(Part, Expr)], passed: &'a [Expr]) -> Self {
        Self { kind: Kind::Sums, terms, results: terms.len(), stored, passed }
    }
}

impl Lines<'_> {
    /// An input in its own type.
    fn raw(&self, part: Part) -> Option<Expr> {
        self.task.input(part).map(Expr::input)
    }

    /// An input in the wide type, if the task has it.
    pub fn optional(&self, part: Part) -> Option<Expr> {
        self.raw(part).map(|input| input.cast(self.task.wide))
    }

    pub fn input(&self, part: Part) -> Expr {
        self.optional(part).expect("the operation has been checked to have this input")
    }

    /// `value` times an input, if the task has that.
    pub fn times(&self, value: Expr, part: Part) -> Expr {
        self.optional(part).map_or(value.clone(), |factor| value * factor)
    }

    pub fn plus(&self, value: Expr, part: Part) -> Expr {
        self.optional(part).map_or(value.clone(), |term| value + term)
    }

    pub fn constant(&self, value: f64) -> Expr {
        Expr::from(value).cast(self.task.wide)
    }

    /// The value that is normalised, in the type that it comes in.
    pub fn argument(&self) -> Expr {
        let first = self.task.input(Part::Input(0)).unwrap_or_default();
        self.task.before.as_ref().map_or(Expr::input(first), |before| before.applied_to(Expr::input))
    }

    /// The output for a normalised value.
    pub fn finished(&self, value: Expr) -> Expr {
        let Some(after) = &self.task.after else { return value };
        // Extras are numbered from 1, which leaves input 0 to the value.
        after.applied_to(|number| self.raw(Part::Extra(number)).unwrap_or(value.clone()))
    }

    /// The values that the first stage has passed on.
    pub fn passed<const N: usize>(&self) -> [Expr; N] {
        std::array::from_fn(|number| Expr::input(self.request.inputs.len() + number))
    }

    pub fn shape(&self) -> &[u64] {
        &self.request.inputs[0].view.layout.shape
    }

    /// The elements of a line.
    pub fn len(&self) -> u64 {
        zip(self.shape(), &self.task.along).filter(|(_, along)| **along).map(|(len, _)| len).product()
    }

    pub fn output(&self, part: Part) -> Option<&Placed> {
        self.task.output(part).map(|place| &self.request.outputs[place])
    }

    /// The outputs that the task has among `stored`, and the value of each in its type.
    fn rounded(&self, stored: &[(Part, Expr)]) -> (Vec<&Placed>, Vec<Expr>) {
        stored
            .iter()
            .filter_map(|(part, value)| self.output(*part).map(|output| (output, value.cast(output.view.dtype))))
            .unzip()
    }

    fn formula(&self, results: &[Expr]) -> Arc<Formula> {
        let inputs = self.request.inputs.iter().map(|input| input.view.dtype);
        Arc::new(Formula::of(results, &Vec::from_iter(inputs.chain([self.task.wide; MOST_VALUES]))))
    }

    /// The job that writes these outputs, which have an element for each of the input.
    pub fn map(&self, stored: &[(Part, Expr)]) -> Job {
        let (outputs, values) = self.rounded(stored);
        common::map(self.formula(&values), &self.request.inputs, &outputs)
    }

    /// The fold of each line.
    pub fn fold(&self, folded: Folded) -> FirstStage {
        self.fold_along(|dim| self.task.along[dim], folded)
    }

    pub fn fold_along(
        &self,
        along: impl Fn(usize) -> bool,
        Folded { kind, terms, results, stored, passed }: Folded,
    ) -> FirstStage {
        let (outputs, mut values) = self.rounded(stored);
        let stored_values =
            Vec::from_iter(stored.iter().filter(|(part, _)| self.output(*part).is_some()).map(|(_, value)| value));
        let mut feeds = Vec::new();
        for (number, value) in passed.iter().enumerate() {
            // A statistic is read from the output that holds it.
            let holds = |&place: &usize| stored_values[place].is(value) && outputs[place].view.dtype == self.task.wide;
            let place = (0..outputs.len()).find(holds).unwrap_or_else(|| {
                values.push(value.clone());
                values.len() - 1
            });
            feeds.push((place, Role::Input(self.request.inputs.len() + number)));
        }

        let (before, results) = (self.formula(terms), vec![self.task.wide; results]);
        let mut operands = inputs_of(&before, &self.request.inputs);
        operands.extend(outputs.iter().enumerate().map(|(number, placed)| repeating_output(number, placed)));
        let mut axes = reducing_axes(self.shape(), &along);
        if before.uses_position() {
            axes.iter_mut().enumerate().for_each(|(dim, axis)| axis.position_stride = along(dim).into());
        }
        let after = Some(Arc::new(Formula::of(&values, &results)));
        let operator = Operator {
            long: self.target.counts_in_pairs(self.len()),
            formulas: Formulas { before: Some(before.clone()), after, ..Formulas::default() },
            ..Operator::new(kind, before.dtype(), results)
        };
        FirstStage { job: Job::new(operator, axes, operands), feeds }
    }
}

/// An output whose strides also serve to read it once for each element of a line.
fn repeating_output(number: usize, placed: &Placed) -> Operand {
    let mut output = common::output(number, placed);
    zip(&mut output.strides, &placed.view.layout.shape)
        .filter(|(_, len)| **len == 1)
        .for_each(|(stride, _)| *stride = 0);
    output
}

impl FirstStage {
    /// `job` with this as its first stage, of whose values it gets those that it reads.
    pub(super) fn then(mut self, job: Job) -> Job {
        let inputs = Vec::from_iter(job.operator.formulas.before.iter().flat_map(|formula| formula.inputs()));
        self.feeds.retain(|&(_, role)| inputs.iter().any(|&(number, _)| role == Role::Input(number)));
        Job { first_stage: Some(self.into()), ..job }
    }

    /// The fold as a job that keeps its values in scratch for all later jobs of the task, and those as their inputs.
    /// That is only for values that are few beside the taps, and leave most of the scratch free.
    pub(super) fn into_temporaries(self, target: &Target) -> Option<(Job, Vec<Operand>)> {
        let bytes = self.job.results().saturating_mul(self.job.operator.state_bytes());
        let is_small = self.job.taps_per_result() >= FEWEST_TAPS && bytes <= target.tuning.scratch_bytes / 2;
        let mut slots = 0..;
        is_small
            .then(|| self.placed(&self.job, |output, axes| output.in_scratch(axes, slots.next().unwrap_or_default())))
    }

    /// This fold, for terms that are made of `partial` results. The dimensions that are `done` have been folded into those.
    pub(super) fn continuing(mut self, partial: &[Operand], done: impl Fn(usize) -> bool) -> Self {
        let before = self.job.operator.formulas.before.clone().unwrap_or_default();
        let is_read = |input: &&Operand| before.inputs().any(|(number, _)| input.role == Role::Input(number));
        self.job.operands.splice(0..0, partial.iter().filter(is_read).cloned());
        self.job.axes.iter_mut().enumerate().filter(|(dim, _)| done(*dim)).for_each(|(_, axis)| axis.taps.end = 1);
        self
    }

    /// The fold as a job by itself. It must pass nothing on.
    pub(super) fn alone(self) -> Job {
        self.job.simplified()
    }
}
