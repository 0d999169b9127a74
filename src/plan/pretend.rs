//! Devices and storage that exist only on paper, so that tests and benchmarks can plan at any size.

use super::device::{Target, Tuning};
use super::request::{Chunk, Placed, Request};
use super::tiler::plan;
use crate::Result;
use crate::kernel::Features;
use crate::layout::{Few, View};
use crate::op::{Lowered, Operation, TensorSpec};

pub(super) const GIB: u64 = 1 << 30;

/// What every desktop GPU has.
pub(super) fn desktop() -> Target {
    Target {
        storage_bindings: 8,
        binding_bytes: 2 * GIB - 4,
        binding_alignment: 256,
        workgroups_per_dimension: 65_535,
        workgroup_bytes: 16 << 10,
        largest_workgroup: 256,
        scarce_workgroup_memory: true,
        twin_bindings: false,
        features: Features::default(),
        slow_compiler: false,
        force_wide: false,
        tuning: Tuning::default(),
    }
}

/// Buffers of one size, which are handed out in order.
#[derive(Clone, Copy, Debug)]
pub(super) struct Arena {
    pub buffer_bytes: u64,
    pub chunk_bytes: u64,
    /// Each storage starts at a multiple of this.
    pub alignment: u64,
    pub used: u64,
}

impl Arena {
    /// A buffer for each chunk, as the runtime allocates them.
    pub fn own(chunk_bytes: u64) -> Self {
        Self { buffer_bytes: chunk_bytes, chunk_bytes, alignment: chunk_bytes, used: 0 }
    }

    fn place(&mut self, view: View) -> Placed {
        let (size, end, mut chunks, mut first) = (view.dtype.size(), view.layout.span().end, Vec::new(), 0);
        self.used = self.used.next_multiple_of(self.alignment.max(size));
        while first < end {
            let (buffer, byte_offset) = ((self.used / self.buffer_bytes) as u32, self.used % self.buffer_bytes);
            let room = (self.buffer_bytes - byte_offset).min(self.chunk_bytes - byte_offset % 256);
            let len = (end - first).min(room / size);
            chunks.push(Chunk { buffer, buffer_bytes: self.buffer_bytes, byte_offset, first, len });
            (first, self.used) = (first + len, self.used + len * size);
        }
        Placed { view, chunks: chunks.into() }
    }

    /// Places the operands of an operation.
    pub fn request(mut self, lowered: Lowered) -> Result<Request> {
        let mut inputs: Few<_> = lowered.inputs.iter().map(|input| self.place(input.clone())).collect();
        let mut outputs = Few::new();
        for number in 0..lowered.outputs.len() {
            outputs.push(self.place(lowered.task_output(number)?));
        }
        let task = lowered.task;
        task.arrange(&mut inputs, &mut outputs);
        Ok(Request { task, inputs: inputs.into_vec(), outputs: outputs.into_vec(), fresh: true })
    }
}

impl Operation {
    /// Plans the operation for a desktop GPU, and counts the dispatches. Not part of the stable interface.
    #[doc(hidden)]
    pub fn pretend_dispatches(&self, inputs: &[&TensorSpec]) -> Result<usize> {
        let request = Arena::own(GIB).request(self.lower(&Vec::from_iter(inputs.iter().map(|input| &input.0)))?)?;
        Ok(plan(&request, &desktop())?.dispatches.len())
    }
}
