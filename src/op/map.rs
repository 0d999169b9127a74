//! An expression over broadcast tensors: by itself, or as the input of a reduction.

use std::sync::Arc;

use super::expr::{INPUT_NAMES, Listing};
use super::formula::Formula;
use super::lowered::Lowered;
use super::reduce::Dims;
use super::task::{Reduction, Task};
use crate::layout::{Layout, PerDim, View};
use crate::{DType, Error, Result};

/// An expression that has met its tensors.
pub(super) struct Mapped {
    pub formula: Formula,
    /// The tensors, broadcast to one shape.
    pub inputs: Vec<View>,
    /// The type and shape of the values, with the strides of the largest tensor.
    pub values: View,
}

impl Listing {
    pub fn on(&self, inputs: &[&View]) -> Result<Mapped> {
        let Some(largest) = (0..inputs.len()).rev().max_by_key(|&place| inputs[place].layout.len()) else {
            return Err(Error::invalid("expression", "it reads no tensor, and so has no shape"));
        };
        let shape = common_shape(inputs)?;
        let (formula, dtype) = self.check(&Vec::from_iter(inputs.iter().map(|input| (input.dtype, input.dtype))))?;
        let broadcast = |input: &&View| Ok(View { dtype: input.dtype, layout: input.layout.broadcast(&shape)? });
        let inputs: Vec<View> = inputs.iter().map(broadcast).collect::<Result<_>>()?;
        Ok(Mapped { formula, values: View { dtype, layout: inputs[largest].layout.clone() }, inputs })
    }

    pub fn lower_map(&self, inputs: &[&View]) -> Result<Lowered> {
        let Mapped { formula, inputs, values: View { dtype, layout } } = self.on(inputs)?;
        let task = Task::Map(Arc::new(formula.giving(dtype)));
        Ok(Lowered {
            inputs,
            ..Lowered::new(task, &[], &Layout::dense_like(&layout.shape, &layout)?, &[("output", dtype)])
        })
    }

    pub fn lower_reduction(
        &self,
        name: &'static str,
        reduction: Reduction,
        dims: &Dims,
        inputs: &[&View],
    ) -> Result<Lowered> {
        use Reduction::*;
        let Mapped { mut formula, inputs, values } = self.on(inputs)?;
        let mut lowered = dims.lower(name, reduction, &values)?;
        let output = lowered.outputs[0].1.dtype;
        if matches!(reduction, Amax | Amin | AminMax | Max | Min | ArgMax | ArgMin | Any | All | CountNonzero) {
            formula = formula.giving(values.dtype);
        } else if formula.arithmetic() == Some(DType::F64) && !output.is_integral() {
            // A kernel does all its arithmetic in one type.
            if values.dtype.is_complex() || output.is_complex() {
                return Err(Error::invalid("expression", format!("it computes in f64, which a complex {name} cannot")));
            }
            formula = formula.giving(DType::F64);
        }
        if let Task::Reduce { terms, .. } = &mut lowered.task {
            *terms = Some(Arc::new(formula));
        }
        Ok(Lowered { inputs, ..lowered })
    }
}

/// The shape to which all the tensors broadcast, by NumPy's rules.
fn common_shape(inputs: &[&View]) -> Result<PerDim<u64>> {
    let rank = inputs.iter().map(|input| input.layout.rank()).max().unwrap_or(0);
    let mut shape: PerDim<u64> = (0..rank).map(|_| 1).collect();
    for (name, input) in INPUT_NAMES.into_iter().zip(inputs) {
        let (own, before) = (&input.layout.shape, shape.clone());
        for (common, &len) in shape.iter_mut().rev().zip(own.iter().rev()).filter(|(_, len)| **len != 1) {
            if *common != 1 && *common != len {
                let reason =
                    format!("its shape {own:?} does not broadcast with {before:?}, that of the inputs before it");
                return Err(Error::invalid(name, reason));
            }
            *common = len;
        }
    }
    Ok(shape)
}
