//! What goes into the planner.

use crate::DType;
use crate::layout::{Few, View};
use crate::op::{Combine, Task, Update};

/// A task on placed operands: the key under which a plan is cached.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Request {
    pub task: Task,
    pub inputs: Vec<Placed>,
    pub outputs: Vec<Placed>,
    /// The outputs hold nothing yet. A failed check makes them unreadable, so it need not come before the writes.
    pub fresh: bool,
}

impl Request {
    /// Whether it sums floats of up to 32 bits by index, with an index for each.
    pub(super) fn sums_single_elements(&self) -> bool {
        let Task::Scatter(indexing, Update::AddScaled { .. } | Update::Combine { combine: Combine::Sum, .. }) =
            &self.task
        else {
            return false;
        };
        let (index, dtype) = (&self.inputs[0].view.layout, self.outputs[0].view.dtype);
        let is_slice = |dim: usize| index.shape[dim] > 1 && index.strides[dim] == 0 && !indexing.dims.contains(&dim);
        matches!(dtype, DType::F16 | DType::BF16 | DType::F32) && !(0..index.shape.len()).any(is_slice)
    }
}

/// A view and the chunks of its storage, in order and without gaps.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Placed {
    pub view: View,
    pub chunks: Few<Chunk, 1>,
}

/// Consecutive elements of a storage that lie in one buffer.
///
/// The chunk is at most 1 GiB, and still fits one binding when widened to `binding_alignment` at its start and to
/// 16 bytes at its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Chunk {
    /// The buffers of a request are numbered from 0; chunks that share a buffer share its number.
    pub buffer: u32,
    /// The buffer's size, a multiple of 4. Bytes further than 16 past the chunk's end need not be counted.
    pub buffer_bytes: u64,
    /// Where the chunk starts in the buffer, a multiple of the element size.
    pub byte_offset: u64,
    /// The storage's element with which the chunk starts.
    pub first: u64,
    pub len: u64,
}
