//! What checking an operation gives: its task, and the operands as that task sees them.

use super::task::Task;
use crate::DType;
use crate::layout::{Few, Layout, PerDim, View};

/// An operation checked against its inputs.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Lowered {
    pub task: Task,
    /// The caller's inputs as the task sees them, in the caller's order.
    pub inputs: Vec<View>,
    /// What the caller gets.
    pub outputs: Vec<(&'static str, View)>,
    /// The shapes in which the task sees the outputs, if it sees other ones. The last serves all further outputs.
    pub task_shapes: Few<PerDim<u64>, 1>,
}

impl Lowered {
    pub(super) fn new(task: Task, inputs: &[&View], layout: &Layout, outputs: &[(&'static str, DType)]) -> Self {
        let outputs = outputs.iter().map(|&(name, dtype)| (name, View { dtype, layout: layout.clone() })).collect();
        Self { task, inputs: inputs.iter().copied().cloned().collect(), outputs, task_shapes: Few::new() }
    }

    /// Has the task see outputs of rank 0 in shape `[1]`.
    pub(super) fn with_outputs_of_rank_1(mut self) -> Self {
        if self.outputs[0].1.layout.rank() == 0 {
            self.task_shapes.push(PerDim::from_iter([1]));
        }
        self
    }

    pub fn task_shape(&self, output: usize) -> Option<&PerDim<u64>> {
        self.task_shapes.get(output).or(self.task_shapes.last())
    }

    /// A new output as the task sees it.
    #[cfg(any(not(target_family = "wasm"), feature = "tuning"))]
    pub fn task_output(&self, output: usize) -> crate::Result<View> {
        let View { dtype, layout } = &self.outputs[output].1;
        let layout = self.task_shape(output).map_or_else(|| Ok(layout.clone()), |shape| layout.reshape(shape))?;
        Ok(View { dtype: *dtype, layout })
    }
}
