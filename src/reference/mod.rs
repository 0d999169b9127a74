//! Every operation in plain, threaded Rust: the oracle for the shaders, and the CPU device.

mod memory;

pub(crate) use memory::Memory;

use crate::layout::View;
use crate::op::Task;
use crate::{Error, Result};

/// A view and its storage.
#[derive(Clone, Copy)]
pub(crate) struct Operand<'a> {
    pub view: &'a View,
    pub memory: &'a Memory,
}

/// Runs `task` to its end. On an error nothing has been written.
pub(crate) fn run(task: &Task, _inputs: &[Operand], _outputs: &[Operand]) -> Result<()> {
    Err(Error::Driver(format!("the CPU device cannot run {task:?} yet")))
}
