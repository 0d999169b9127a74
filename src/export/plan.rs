//! A plan as an engine sees it.

use std::ops::Range;
use std::sync::Arc;

use super::shader::Shader;
use crate::plan::{Check, STATUS_WORDS};
use crate::{Error, TensorSpec};

/// The size of [`Memory::Status`].
pub const STATUS_BYTES: usize = STATUS_WORDS * size_of::<u32>();

/// All that an engine needs to run one operation on tensors of given layouts.
#[derive(Debug)]
#[non_exhaustive]
pub struct ExportedPlan {
    /// The operation's outputs, in the order of [`Operation::outputs`](crate::Operation::outputs).
    pub outputs: Vec<Output>,
    /// The bytes of each buffer of scratch.
    pub scratch: Vec<u64>,
    /// What to launch, in order.
    pub launches: Vec<Launch>,
    pub(super) check: Option<Arc<dyn Check>>,
}

impl ExportedPlan {
    /// Whether the launches check indices, and so bind [`Memory::Status`].
    #[must_use]
    pub fn is_checked(&self) -> bool {
        self.check.is_some()
    }

    /// The bad index that the launches have left in `status`, if any.
    ///
    /// After one, the outputs hold anything, and an input that was to be updated or overwritten is as it was.
    #[must_use]
    pub fn error(&self, status: &[u8; STATUS_BYTES]) -> Option<Error> {
        self.check.as_ref()?.error(bytemuck::cast(*status))
    }
}

/// A tensor that a plan writes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Output {
    /// The name that [`Operation::run_named`](crate::Operation::run_named) gives it.
    pub name: &'static str,
    /// Its type and layout.
    pub spec: TensorSpec,
    /// The [consumed](super::Input::consumed) input whose memory it takes. Bindings name that memory as the input.
    pub overwrites: Option<usize>,
}

/// One run of a shader.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Launch {
    /// Launches of one shader share it, within a plan and between plans.
    pub shader: Arc<Shader>,
    /// The size of the grid.
    pub workgroups: [u32; 3],
    /// In WGSL, the `read_write` storage bindings of group 0, numbered from 0. In CUDA C++, the first arguments, each a
    /// pointer. The shader uses them all.
    pub bindings: Vec<Binding>,
    /// In WGSL, the contents of a uniform buffer, whose binding follows the others. In CUDA C++, the last argument, by
    /// value. Its length is a multiple of 16.
    pub parameters: Vec<u8>,
}

/// A range of memory that a launch reaches.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Binding {
    /// Where it lies.
    pub memory: Memory,
    /// Counted from the start of that memory.
    pub bytes: Range<u64>,
    /// Whether the launch may change it.
    pub writes: bool,
}

/// The memory of a tensor or of a temporary.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Memory {
    /// The input in this place.
    Input(usize),
    /// The output in this place.
    Output(usize),
    /// The buffer of scratch in this place.
    Scratch(usize),
    /// The words in which a check reports.
    Status,
}
