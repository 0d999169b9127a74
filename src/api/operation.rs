//! Running an [`Operation`] on tensors.

use std::borrow::Cow;
use std::collections::BTreeMap;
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
        self.run_lowered(self.lower_for(inputs)?, inputs)
    }

    /// As [`run`](Self::run), with inputs and outputs by name. Tensors that the operation does not take are passed over,
    /// so a backward pass can be given all that the forward one took and gave.
    ///
    /// ```
    /// use longstride::{Device, NormOptions, Operation, Tensor};
    ///
    /// let x = Tensor::from_slice(&Device::cpu(), &[1, 2], &[1f32, 3.])?;
    /// let weight = Tensor::from_slice(x.device(), &[2], &[1f32, 1.])?;
    /// let norm = Operation::layer_norm(1, NormOptions::new(0.0).weight(true).statistics(true));
    /// let mut tensors = [("input", x.clone()), ("weight", weight)].into();
    /// let mut outputs = norm.run_named(&tensors)?;
    /// assert_eq!(outputs["mean"].to_vec::<f32>()?, [2.]);
    ///
    /// tensors.append(&mut outputs);
    /// tensors.insert("grad", x.clone());
    /// let grads = norm.backward(&x.spec())?.run_named(&tensors)?;
    /// assert_eq!(grads["grad_weight"].to_vec::<f32>()?, [-1., 3.]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    ///
    /// # Errors
    /// Those of `run`, and an input that is missing.
    pub fn run_named(&self, tensors: &BTreeMap<&str, Tensor>) -> Result<BTreeMap<&'static str, Tensor>> {
        let find =
            |name| tensors.get(name).ok_or_else(|| Error::invalid("tensors", format!("there is none named {name}")));
        let inputs: Few<_> = self.input_names().iter().map(find).collect::<Result<_>>()?;
        let lowered = self.lower_for(&inputs)?;
        let names: Few<_> = lowered.outputs.iter().map(|(name, _)| *name).collect();
        Ok(zip(names, self.run_lowered(lowered, &inputs)?).collect())
    }

    fn run_lowered(&self, lowered: Lowered, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        let mut outputs = Vec::with_capacity(lowered.outputs.len());
        for (_, view) in &lowered.outputs {
            outputs.push(Tensor::allocate(inputs[0].device(), view.clone())?);
        }
        self.arrange(lowered, inputs, &outputs, execute)?;
        Ok(outputs)
    }

    /// As [`run`](Self::run), but writes into `outputs`, which may have any strides. Nothing outside them is written.
    /// A map or a normalisation works in place if an output with an element for each of the input is that very input.
    ///
    /// # Errors
    /// Those of `run`; outputs whose number, shapes or types are not those of [`outputs`](Self::outputs); and
    /// [`Error::Overlap`] if an output shares memory with itself, another output or, in any other way, an input.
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
        mut lowered: Lowered,
        inputs: &[&Tensor],
        outputs: impl IntoIterator<Item = &'a Tensor>,
        then: impl FnOnce(Task, &[Named], &[Named]) -> Result<T>,
    ) -> Result<T> {
        // The task sees most tensors as they are, and borrowing those spares a count of references.
        let mut seen = Few::<Cow<Tensor>>::new();
        for (&input, view) in zip(inputs, std::mem::take(&mut lowered.inputs)) {
            seen.push(if *input.view() == view { Cow::Borrowed(input) } else { Cow::Owned(input.with_view(view)) });
        }
        for (number, output) in outputs.into_iter().enumerate() {
            seen.push(match lowered.task_shape(number) {
                Some(shape) => Cow::Owned(output.reshape(shape)?),
                None => Cow::Borrowed(output),
            });
        }
        let mut seen = seen.iter().map(Cow::as_ref);
        let mut inputs: Few<_> = zip(self.input_names().iter().copied(), &mut seen).collect();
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
