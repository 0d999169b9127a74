//! Checks a normalisation against its operands, and gives them all one rank.

use std::iter::zip;
use std::sync::Arc;

use super::operands::{Family, Norm, NormalizeOperation};
use super::options::{LossOptions, LossReduction};
use super::task::{Method, Normalization, Part};
use crate::layout::{Layout, PerDim, View};
use crate::op::formula::Formula;
use crate::op::indexing::Indexing;
use crate::op::lowered::Lowered;
use crate::op::map::Mapped;
use crate::op::real::Real;
use crate::op::spec::{Types, check_index_type, resolve_dim};
use crate::op::task::Task;
use crate::op::typing::held;
use crate::{DType, Error, MAX_RANK, Result};

/// The shape of some operands as the caller has it, and as the task sees it.
#[derive(Clone)]
struct Shape {
    given: PerDim<u64>,
    seen: PerDim<u64>,
}

/// The shapes of a normalisation's operands.
struct Shapes {
    along: PerDim<bool>,
    elements: Shape,
    /// Of those with an element for each line.
    lines: Shape,
    /// Of the weight and the bias.
    weights: Shape,
    /// Of the forward pass's first output, and of its gradient.
    results: Shape,
}

/// The types of a normalisation's operands.
#[derive(Clone, Copy)]
struct OperandTypes {
    input: DType,
    result: DType,
    wide: DType,
}

impl NormalizeOperation {
    pub fn lower(&self, name: &'static str, inputs: &[&View]) -> Result<Lowered> {
        let (input_parts, output_parts) = (self.inputs(), self.outputs());
        let mapped = self.before.as_ref().map(|before| before.on(&inputs[..before.inputs()])).transpose()?;
        let values =
            mapped.as_ref().map(|it| &it.values).or(self.backward_of.as_ref().map(|it| &it.0)).unwrap_or(inputs[0]);
        let types = self.types(name, values.dtype, mapped.as_ref())?;
        let shapes = self.shapes(name, &values.layout)?;
        let method = self.method(name, &shapes)?;

        let mut seen = Vec::new();
        for (&part, &input) in zip(&input_parts, inputs) {
            seen.push(match (part, &mapped) {
                (Part::Input(number), Some(mapped)) => shapes.spread(&mapped.inputs[number], &shapes.elements)?,
                _ => self.check_input(part, input, &shapes, types)?,
            });
        }
        let given = |part| zip(&input_parts, inputs).find(|(it, _)| **it == part).map(|(_, input)| input.dtype);
        let extras = zip(&input_parts, inputs).filter(|(part, _)| matches!(part, Part::Extra(_)));
        let after = self.after(types.result, extras.map(|(_, input)| input.dtype))?;

        let (mut outputs, mut task_shapes) = (Vec::new(), Vec::new());
        for &part in &output_parts {
            let dtype = match part {
                Part::Output | Part::Loss => after.as_ref().map_or(types.result, Formula::dtype),
                Part::Argument | Part::GradInput => types.input,
                Part::GradWeight => given(Part::Weight).unwrap_or(types.input),
                Part::GradBias => given(Part::Bias).unwrap_or(types.input),
                _ => types.wide,
            };
            let Shape { given, seen } = shapes.of(part);
            let layout =
                if part.is_elementwise() { Layout::dense_like(&given, &values.layout) } else { Layout::dense(&given) };
            outputs.push((part.name(), View { dtype, layout: layout? }));
            task_shapes.push(seen);
        }
        let task = Normalization {
            method,
            backward: self.backward_of.is_some(),
            along: shapes.along,
            wide: types.wide,
            inputs: input_parts,
            outputs: output_parts,
            before: mapped.map(|mapped| mapped.formula),
            after,
        };
        Ok(Lowered { task: Task::Normalize(Arc::new(task)), inputs: seen, outputs, task_shapes: task_shapes.into() })
    }

    fn types(&self, name: &'static str, input: DType, mapped: Option<&Mapped>) -> Result<OperandTypes> {
        Types::Float.check(name, input)?;
        let result = match self.family {
            Family::Softmax { options, .. } => options.dtype.unwrap_or(input),
            Family::CrossEntropy(options) => options.dtype.unwrap_or(input),
            Family::Norm(..) | Family::Extreme(_) => input,
        };
        if !result.is_float() {
            return Err(Error::invalid("dtype", format!("{name} gives a real floating-point type, not {result}")));
        }
        let arithmetic = mapped.and_then(|mapped| mapped.formula.arithmetic()).unwrap_or(input);
        Ok(OperandTypes { input, result, wide: input.max(arithmetic).accumulator(result) })
    }

    /// The formula that follows, for normalised values of this type and further inputs of these.
    fn after(&self, normalised: DType, extras: impl Iterator<Item = DType>) -> Result<Option<Formula>> {
        let Some(after) = &self.after else { return Ok(None) };
        let inputs = Vec::from_iter([(normalised, held(normalised))].into_iter().chain(extras.map(|it| (it, it))));
        after.check(&inputs).map(|(formula, dtype)| Some(formula.giving(dtype)))
    }

    fn method(&self, name: &'static str, shapes: &Shapes) -> Result<Method> {
        let within = |argument, value: f64, least: f64, most: f64| match (least..=most).contains(&value) {
            true => Ok(Real::new(value)),
            false => Err(Error::invalid(argument, format!("it is {value:?}, but must be from {least:?} to {most:?}"))),
        };
        const LARGEST: f64 = 1e38;
        Ok(match self.family {
            Family::Softmax { log, options } => {
                let scale = options.scale.map(|scale| within("scale", scale, -LARGEST, LARGEST)).transpose()?;
                Method::Softmax { log, scale }
            }
            Family::Norm(norm, options) => {
                let eps = within("eps", options.eps, 0.0, LARGEST)?;
                Method::Standardize { centred: !matches!(norm, Norm::Rms { .. }), eps }
            }
            Family::CrossEntropy(LossOptions { reduction, ignore, smoothing, .. }) => {
                let dim = class_dim(shapes.along.len());
                let len = shapes.elements.seen[dim];
                let labels = Indexing { operation: name, dims: dim..dim + 1, len, list: false, wrap: false, ignore };
                Method::CrossEntropy { reduction, smoothing: within("smoothing", smoothing, 0.0, 1.0)?, labels }
            }
            Family::Extreme(_) => Method::Extreme,
        })
    }

    fn shapes(&self, name: &'static str, layout: &Layout) -> Result<Shapes> {
        let (shape, rank) = (&layout.shape, layout.rank());
        let needs_rank = |least: usize, most: usize| match (least..=most).contains(&rank) {
            true => Ok(()),
            false => Err(Error::invalid("input", format!("{name} takes {least} to {most} dimensions, not {shape:?}"))),
        };
        Ok(match self.family {
            Family::Softmax { options, .. } => {
                let along = resolve_dim("dim", layout, options.dim)?;
                Shapes::new(shape, shape, |dim| dim == along, |_| false)
            }
            Family::Norm(Norm::Layer { dims } | Norm::Rms { dims }, _) => {
                if !(1..=rank).contains(&dims) {
                    let reason = format!("it is {dims}, but must be from 1 to the input's rank of {rank}");
                    return Err(Error::invalid("dims", reason));
                }
                Shapes::new(shape, shape, |dim| dim >= rank - dims, |dim| dim >= rank - dims)
            }
            Family::Norm(Norm::Group { groups }, _) => {
                needs_rank(2, MAX_RANK - 1)?;
                if groups == 0 || !shape[1].is_multiple_of(groups) {
                    return Err(Error::invalid(
                        "groups",
                        format!("{groups} does not divide the {} channels", shape[1]),
                    ));
                }
                let mut split = shape.clone();
                split[1] /= groups;
                split.insert(1, groups);
                let mut shapes =
                    Shapes::new(shape, &Layout::dense(&split)?.shape, |dim| dim >= 2, |dim| dim == 1 || dim == 2);
                shapes.weights.given = PerDim::from_iter([shape[1]]);
                shapes
            }
            Family::Norm(Norm::Batch | Norm::Inference, _) => {
                needs_rank(2, MAX_RANK)?;
                Shapes::new(shape, shape, |dim| dim != 1, |dim| dim == 1)
            }
            Family::CrossEntropy(options) => {
                needs_rank(1, MAX_RANK)?;
                if shape[class_dim(rank)] == 0 {
                    return Err(Error::invalid("input", format!("its shape {shape:?} has no classes")));
                }
                let shapes = Shapes::new(shape, shape, |dim| dim == class_dim(rank), |dim| dim == class_dim(rank));
                let each = options.reduction == LossReduction::None;
                Shapes { results: if each { shapes.lines.clone() } else { shapes.of(Part::Total) }, ..shapes }
            }
            Family::Extreme(ref dims) => {
                let reduced = dims.reduced(layout)?;
                let shapes = Shapes::new(shape, shape, |dim| reduced[dim], |_| false);
                let Shape { given, seen } = shapes.lines.clone();
                Shapes { results: Shape { given: if dims.keeps() { seen.clone() } else { given }, seen }, ..shapes }
            }
        })
    }

    /// The input as the task sees it.
    fn check_input(&self, part: Part, input: &View, shapes: &Shapes, types: OperandTypes) -> Result<View> {
        let wide_or_narrow = if input.dtype == DType::F32 { DType::F32 } else { types.input };
        let dtype = match part {
            Part::Input(_) => types.input,
            Part::Output | Part::Grad => types.result,
            Part::Mask | Part::Weight | Part::Bias => wide_or_narrow,
            Part::Mean | Part::Variance if matches!(self.family, Family::Norm(Norm::Inference, _)) => wide_or_narrow,
            Part::Extra(_) => input.dtype,
            Part::Target => {
                check_index_type(part.name(), input.dtype, shapes.weights.given[0])?;
                input.dtype
            }
            _ => types.wide,
        };
        let (shape, mut input) = (shapes.of(part), input.clone());
        if matches!(part, Part::Mask | Part::Extra(_)) {
            let refused = format!("its shape {:?} does not broadcast to {:?}", input.layout.shape, shape.given);
            input.layout = input.layout.broadcast(&shape.given).map_err(|_| Error::invalid(part.name(), refused))?;
        }
        input.expect(part.name(), dtype, &shape.given)?;
        shapes.spread(&input, &shape)
    }
}

/// As in PyTorch, the classes are the second dimension unless there is only one.
fn class_dim(rank: usize) -> usize {
    usize::from(rank > 1)
}

impl Shape {
    /// The `wanted` dimensions of `whole`. The task sees the others too, with length 1.
    fn part_of(whole: &[u64], wanted: impl Fn(usize) -> bool) -> Self {
        let dims = || whole.iter().enumerate().map(|(dim, &len)| wanted(dim).then_some(len));
        Self { given: dims().flatten().collect(), seen: dims().map(|len| len.unwrap_or(1)).collect() }
    }
}

impl Shapes {
    fn new(
        given: &PerDim<u64>,
        seen: &PerDim<u64>,
        along: impl Fn(usize) -> bool,
        weighted: impl Fn(usize) -> bool,
    ) -> Self {
        let elements = Shape { given: given.clone(), seen: seen.clone() };
        Self {
            along: (0..seen.len()).map(&along).collect(),
            lines: Shape::part_of(seen, |dim| !along(dim)),
            weights: Shape::part_of(seen, weighted),
            results: elements.clone(),
            elements,
        }
    }

    fn of(&self, part: Part) -> Shape {
        use Part::*;
        match part {
            Input(_) | Extra(_) | Mask | Argument | GradInput => self.elements.clone(),
            Output | Loss | Grad => self.results.clone(),
            Weight | Bias | GradWeight | GradBias => self.weights.clone(),
            Target | Mean | Deviation | Variance | Peak | Scale => self.lines.clone(),
            Total => Shape::part_of(&self.elements.seen, |_| false),
        }
    }

    /// An input of `shape`, repeated over all elements.
    fn spread(&self, input: &View, shape: &Shape) -> Result<View> {
        Ok(View { dtype: input.dtype, layout: input.layout.reshape(&shape.seen)?.broadcast(&self.elements.seen)? })
    }
}
