//! What goes into the planner and what comes out.

use std::ops::Range;
use std::sync::Arc;

use crate::Error;
use crate::kernel::{Features, Kernel};
use crate::layout::{Few, View};
use crate::op::Task;

use super::Tuning;

/// What the planner knows of a device.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Target {
    /// Storage bindings in one dispatch; at least 8.
    pub storage_bindings: u32,
    pub binding_bytes: u64,
    /// A binding starts at a multiple of this, a power of two from 16 up.
    pub binding_alignment: u64,
    pub workgroups_per_dimension: u32,
    pub workgroup_bytes: u32,
    /// The most invocations that a workgroup with much memory should have, a power of two from 256 up.
    pub largest_workgroup: u32,
    pub features: Features,
    /// The shader compiler is FXC, whose time grows with the square of a kernel's length.
    pub slow_compiler: bool,
    /// Address through u32 pairs even where a u32 would do.
    pub force_wide: bool,
    pub tuning: Tuning,
}

/// The workgroup memory that each invocation can have while an NVIDIA GPU runs all that it can, under Vulkan.
const SHARED_BYTES_PER_INVOCATION: u64 = 32;

impl Target {
    /// The most taps that a kernel should unroll, as far as its compiler is concerned.
    pub(super) fn most_unrolled_taps(&self) -> u64 {
        if self.slow_compiler { self.tuning.slow_compiler_taps } else { u64::MAX }
    }

    /// The size of a workgroup that holds `bytes`. Few of those fit a GPU at once, so each brings more invocations.
    pub(super) fn workgroup_for(&self, bytes: u64, fewest: u64) -> u64 {
        let most = u64::from(self.largest_workgroup).min(4 * self.tuning.workgroup);
        (bytes / SHARED_BYTES_PER_INVOCATION).next_power_of_two().min(most).max(fewest)
    }
}

/// A task on placed operands: the key under which a plan is cached.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Request {
    pub task: Task,
    pub inputs: Vec<Placed>,
    pub outputs: Vec<Placed>,
    /// The outputs hold nothing yet. A failed check makes them unreadable, so it need not come before the writes.
    pub fresh: bool,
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

/// Dispatches to run in order. Scratch holds anything at the start.
#[derive(Clone, Debug, Default)]
pub(crate) struct Plan {
    pub dispatches: Vec<Dispatch>,
    /// The size in bytes of each scratch buffer.
    pub scratch: Vec<u64>,
    /// Present when the dispatches check their data and report through [`Slot::Status`].
    pub check: Option<Arc<dyn Check>>,
}

/// One run of a kernel's `main`. In group 0, binding 0 is the uniform `params` and `bindings` follow from 1.
#[derive(Clone, Debug)]
pub(crate) struct Dispatch {
    pub kernel: Arc<Kernel>,
    pub params: Vec<u32>,
    pub bindings: Vec<Binding>,
    pub workgroups: [u32; 3],
    /// About how many bytes the dispatch touches, so that submissions can be kept short.
    pub work: u64,
    #[cfg(test)]
    pub(super) tile: super::job::Job,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Binding {
    pub slot: Slot,
    pub bytes: Range<u64>,
    pub writable: bool,
}

/// A buffer that is named by a plan and supplied when it runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Slot {
    /// See [`Chunk::buffer`].
    Buffer(u32),
    Scratch(u32),
    /// [`STATUS_WORDS`] words that are zero at the start and read back after the last dispatch.
    Status,
}

pub(crate) const STATUS_WORDS: usize = 64;

/// `status.wgsl` finds the first bad index among this many in one round, and among more in two.
pub(super) const ONE_ROUND_POSITIONS: u64 = 1 << 30;

/// Reads the status words that a plan left behind.
pub(crate) trait Check: std::fmt::Debug + Send + Sync {
    fn error(&self, status: [u32; STATUS_WORDS]) -> Option<Error>;

    /// Whether a failure leaves zeros in the outputs, instead of what they held.
    fn wipes_outputs(&self) -> bool {
        false
    }
}

/// The value and the position of the bad index that `status.wgsl` has recorded, if any.
pub(super) fn first_bad_index(status: [u32; STATUS_WORDS]) -> Option<(i64, u64)> {
    let position = u64::from(!status[0]) * ONE_ROUND_POSITIONS + u64::from(!status[1] >> 2);
    let value = status[1..=32].iter().rfold(0, |value, word| value << 2 | i64::from(word & 3));
    (status[0] != 0).then_some((value, position))
}
