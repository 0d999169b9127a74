//! What checking an operation gives: its task, and the operands as that task sees them.

use super::task::Task;
use crate::DType;
use crate::layout::{Layout, PerDim, View};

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
