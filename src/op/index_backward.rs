//! The backward pass of a maximum, minimum or mean by index.

use super::index::{Action, IndexDim, IndexOperation, address, at_least_rank_1, gathered_shape};
use super::lowered::Lowered;
use super::spec::{TensorSpec, Types};
use super::task::{Combine, Task, Update};
use crate::Result;
use crate::layout::{Layout, View};

#[derive(Clone, Debug, PartialEq)]
pub(super) struct IndexBackward {
    dim: IndexDim,
    list: bool,
    mean: bool,
    include_self: bool,
    /// The destination of the forward pass.
    input: TensorSpec,
}

impl IndexBackward {
    /// The backward pass of `forward`, if it has one.
    pub fn of(forward: &IndexOperation, input: &TensorSpec) -> Option<Self> {
        let &IndexOperation::Along { dim, list, action: Action::Write(Update::Combine { combine, include_self }) } =
            forward
        else {
            return None;
        };
        let backward = Self { dim, list, mean: combine == Combine::Mean, include_self, input: input.clone() };
        matches!(combine, Combine::Mean | Combine::Amax | Combine::Amin).then_some(backward)
    }

    pub fn inputs(&self) -> &'static [&'static str] {
        match (self.mean, self.include_self) {
            (true, _) => &["grad", "index"],
            (false, false) => &["grad", "index", "source", "output"],
            (false, true) => &["grad", "index", "source", "output", "input"],
        }
    }

    pub fn lower(&self, name: &'static str, inputs: &[&View]) -> Result<Lowered> {
        let (input, index, source) = (&self.input.0, inputs[1], inputs.get(2).copied());
        Types::Float.check(name, input.dtype)?;
        let forward = Vec::from_iter([input, index].into_iter().chain(source));
        let (indexing, addressed) = address(name, self.dim, self.list, &forward)?;

        let mut seen = Vec::new();
        for (&argument, view) in self.inputs().iter().zip(inputs) {
            seen.push(match argument {
                "index" => addressed[1].clone(),
                "source" => addressed[2].clone(),
                // These stay whole, since elements that the index does not reach have a gradient too.
                _ => view.expect(argument, input.dtype, &input.layout.shape).and_then(|()| at_least_rank_1(view))?,
            });
        }

        let (moved, given) = (&addressed[1].layout.shape, if self.list { input } else { index });
        let grad_input = Layout::dense_like(&input.layout.shape, &input.layout)?;
        let grad_source = Layout::dense_like(gathered_shape(given, moved), &source.unwrap_or(given).layout)?;
        let outputs = [("grad_input", grad_input), ("grad_source", grad_source)];
        Ok(Lowered {
            task: Task::ScatterBackward { indexing, include_self: self.include_self },
            task_shapes: [seen[0].layout.shape.clone(), moved.clone()].into_iter().collect(),
            inputs: seen,
            outputs: outputs.map(|(name, layout)| (name, View { dtype: input.dtype, layout })).into(),
        })
    }
}
