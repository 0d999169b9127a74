//! Running an [`Operation`] on tensors.

use std::borrow::Cow;
use std::iter::zip;

use super::execute::Named;
use super::{Tensor, execute};
use crate::layout::Few;
use crate::op::{Lowered, Task};
use crate::{Error, Operation, Result, TensorSpec};

impl Operation {
    /// Runs the operation on `inputs`, in the order of [`inputs`](Self::inputs), and returns its outputs. An operation
    /// that works in place updates its first input and has no outputs.
    ///
    /// # Errors
    /// Those of the operation; a wrong number of inputs; [`Error::DeviceMismatch`]; [`Error::OutOfMemory`].
    pub fn run(&self, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        let lowered = self.lower_for(inputs)?;
        let mut outputs = Vec::with_capacity(lowered.outputs.len());
        for (_, view) in &lowered.outputs {
            outputs.push(Tensor::allocate(inputs[0].device(), view.clone())?);
        }
        self.arrange(lowered, inputs, &outputs, execute)?;
        Ok(outputs)
    }

    /// As [`run`](Self::run), but writes into `outputs`, which may have any strides. Nothing outside them is written.
    ///
    /// # Errors
    /// Those of `run`; outputs whose number, shapes or types are not those of [`outputs`](Self::outputs); and
    /// [`Error::Overlap`] if an output shares memory with itself, an input or another output.
    pub fn run_into(&self, inputs: &[&Tensor], outputs: &[&Tensor]) -> Result<()> {
        self.with_task(inputs, outputs, execute)
    }

    /// Checks the caller's tensors, and hands them to `then` as the task sees them.
    pub(super) fn with_task<T>(
        &self,
        inputs: &[&Tensor],
        outputs: &[&Tensor],
        then: impl FnOnce(Task, &[Named], &[Named]) -> Result<T>,
    ) -> Result<T> {
        let lowered = self.lower_for(inputs)?;
        if outputs.len() != lowered.outputs.len() {
            let reason = format!("the operation has {}, but was given {}", lowered.outputs.len(), outputs.len());
            return Err(Error::invalid("outputs", reason));
        }
        for (output, (name, wanted)) in zip(outputs, &lowered.outputs) {
            output.view().expect(name, wanted.dtype, &wanted.layout.shape)?;
        }
        self.arrange(lowered, inputs, outputs.iter().copied(), then)
    }

    /// Runs an operation that has one output.
    pub(super) fn single(&self, inputs: &[&Tensor]) -> Result<Tensor> {
        Ok(self.run(inputs)?.remove(0))
    }

    /// Runs an operation that has two outputs.
    pub(super) fn pair(&self, inputs: &[&Tensor]) -> Result<(Tensor, Tensor)> {
        let mut outputs = self.run(inputs)?;
        Ok((outputs.remove(0), outputs.remove(0)))
    }

    fn lower_for(&self, inputs: &[&Tensor]) -> Result<Lowered> {
        self.lower(&inputs.iter().map(|input| input.view()).collect::<Few<_>>())
    }

    fn arrange<'a, T>(
        &self,
        lowered: Lowered,
        inputs: &[&Tensor],
        outputs: impl IntoIterator<Item = &'a Tensor>,
        then: impl FnOnce(Task, &[Named], &[Named]) -> Result<T>,
    ) -> Result<T> {
        // The task sees most tensors as they are, and borrowing those spares a count of references.
        let mut seen = Few::<Cow<Tensor>>::new();
        for (&input, view) in zip(inputs, lowered.inputs) {
            seen.push(if *input.view() == view { Cow::Borrowed(input) } else { Cow::Owned(input.with_view(view)) });
        }
        for output in outputs {
            seen.push(match &lowered.task_shape {
                Some(shape) => Cow::Owned(output.reshape(shape)?),
                None => Cow::Borrowed(output),
            });
        }
        let mut seen = seen.iter().map(Cow::as_ref);
        let mut inputs: Few<_> = zip(self.inputs().iter().copied(), &mut seen).collect();
        let mut outputs = zip(lowered.outputs.iter().map(|output| output.0), seen).collect();
        lowered.task.arrange(&mut inputs, &mut outputs);
        then(lowered.task, &inputs, &outputs)
    }
}

impl Tensor {
    /// This tensor's type, shape and strides, without a hold on its memory.
    pub fn spec(&self) -> TensorSpec {
        TensorSpec(self.view().clone())
    }
}
