//! An operation before it meets its operands.

use super::index::IndexOperation;
use super::pool::PoolOperation;
use super::{Dims, Reduction, Task, TensorSpec};
use crate::layout::{Layout, PerDim, View};
use crate::{DType, Error, Result};

/// An operation and its arguments, as a value: run it many times, into tensors of your own, or ask what it would give.
///
/// Each constructor has a [`Tensor`](crate::Tensor) method of the same name, which documents its results and errors.
/// Arguments are checked when the operation meets its inputs.
///
/// ```
/// use longstride::{Device, Operation, Tensor};
///
/// let device = Device::cpu();
/// let x = Tensor::from_slice(&device, &[2, 2], &[1f32, 2., 3., 4.])?;
/// let sums = Tensor::from_slice(&device, &[4], &[0f32; 4])?;
/// Operation::sum(1).run_into(&[&x], &[&sums.slice(0, .., 2)?])?;
/// assert_eq!(sums.to_vec::<f32>()?, [3., 0., 7., 0.]);
/// # Ok::<(), longstride::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Operation {
    pub(super) name: &'static str,
    pub(super) kind: Kind,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Kind {
    Cast(DType),
    Reduce(Reduction, Dims),
    Pool(PoolOperation),
    PoolBackward(PoolOperation, TensorSpec),
    Index(IndexOperation),
}

/// An operation checked against its inputs.
pub(crate) struct Lowered {
    pub task: Task,
    /// The caller's inputs as the task sees them, in the caller's order.
    pub inputs: Vec<View>,
    /// What the caller gets.
    pub outputs: Vec<(&'static str, View)>,
    /// The shape in which the task sees each output, if that has further dimensions of length 1.
    pub task_shape: Option<PerDim<u64>>,
}

impl Lowered {
    pub(super) fn new(task: Task, inputs: &[&View], layout: &Layout, outputs: &[(&'static str, DType)]) -> Self {
        let outputs = outputs.iter().map(|&(name, dtype)| (name, View { dtype, layout: layout.clone() })).collect();
        Self { task, inputs: inputs.iter().copied().cloned().collect(), outputs, task_shape: None }
    }
}

impl Operation {
    /// [`Tensor::cast`](crate::Tensor::cast) of `[input]`.
    pub fn cast(dtype: DType) -> Self {
        Self { name: "cast", kind: Kind::Cast(dtype) }
    }

    /// The names of the tensors that the operation takes, in order.
    pub fn inputs(&self) -> &'static [&'static str] {
        match &self.kind {
            Kind::Cast(_) | Kind::Reduce(..) => &["input"],
            Kind::Pool(pool) => pool.inputs(),
            Kind::PoolBackward(pool, _) => pool.backward_inputs(),
            Kind::Index(index) => index.inputs(),
        }
    }

    /// Describes the tensors that [`run`](Self::run) would return. An operation that works in place returns none.
    ///
    /// # Errors
    /// Those of the operation that do not depend on a device or on the inputs' elements.
    pub fn outputs(&self, inputs: &[&TensorSpec]) -> Result<Vec<TensorSpec>> {
        let inputs: Vec<&View> = inputs.iter().map(|input| &input.0).collect();
        Ok(self.lower(&inputs)?.outputs.into_iter().map(|(_, view)| TensorSpec(view)).collect())
    }

    pub(crate) fn lower(&self, inputs: &[&View]) -> Result<Lowered> {
        if inputs.len() != self.inputs().len() {
            let reason = format!("{} takes {:?}, but was given {}", self.name, self.inputs(), inputs.len());
            return Err(Error::invalid("inputs", reason));
        }
        match &self.kind {
            Kind::Cast(dtype) => {
                let layout = Layout::dense(&inputs[0].layout.shape)?;
                Ok(Lowered::new(Task::Copy, inputs, &layout, &[("output", *dtype)]))
            }
            Kind::Reduce(reduction, dims) => dims.lower(self.name, *reduction, inputs[0]),
            Kind::Pool(pool) => pool.lower(self.name, inputs),
            Kind::PoolBackward(pool, input) => pool.lower_backward(&input.0, inputs),
            Kind::Index(index) => index.lower(self.name, inputs),
        }
    }
}

/// The dimension that `dim` names. As in PyTorch, a tensor of rank 0 counts as having one.
pub(super) fn resolve_dim(argument: &'static str, layout: &Layout, dim: isize) -> Result<usize> {
    if layout.rank() == 0 && matches!(dim, -1 | 0) { Ok(0) } else { layout.dim(argument, dim) }
}
