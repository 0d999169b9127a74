//! Programs that run outside our batches, on scratch memory of the caller's, so that a graph can capture them.

use std::ops::Range;
use std::sync::Arc;

use super::{Addresses, Buffer, Cuda};
use crate::Result;
use crate::plan::STATUS_WORDS;
use crate::runtime::{Driver, Program, Run};

/// Each part of the scratch memory starts on a cache line, if the whole does.
const PART_ALIGNMENT: u64 = 256;

/// Where a checked plan leaves its status words.
pub(crate) const STATUS: Range<u64> = 0..size_of::<[u32; STATUS_WORDS]>() as u64;

pub(crate) struct Detached {
    pub program: Arc<Program<Cuda>>,
    pub scratch_bytes: u64,
    /// With scratch memory at address 0.
    addresses: Addresses,
}

impl Detached {
    pub fn new(program: Arc<Program<Cuda>>, buffers: &[&Buffer]) -> Self {
        let mut scratch_bytes = if program.plan.check.is_some() { STATUS.end } else { 0 };
        let place = |bytes: &u64| {
            let start = scratch_bytes.next_multiple_of(PART_ALIGNMENT);
            scratch_bytes = start + bytes.next_multiple_of(PART_ALIGNMENT);
            start
        };
        let scratch = program.plan.scratch.iter().map(place).collect();
        let addresses =
            Addresses { buffers: buffers.iter().map(|it| it.address).collect(), scratch, status: STATUS.start };
        Self { program, scratch_bytes, addresses }
    }

    /// Enqueues the program and nothing else.
    ///
    /// # Safety
    /// Its buffers, and `scratch_bytes` at the 16-byte boundary `scratch`, must be device memory until it has run.
    pub unsafe fn enqueue(&self, cuda: &Cuda, scratch: u64) -> Result<()> {
        let (Program { plan, compiled }, mut bindings) = (&*self.program, self.addresses.clone());
        bindings.scratch.iter_mut().chain([&mut bindings.status]).for_each(|address| *address += scratch);
        let (run, mut commands) = (Run { plan, program: compiled, bindings }, cuda.begin()?);
        if plan.check.is_some() {
            // SAFETY: the caller vouches for the scratch memory.
            Cuda::clear(&mut commands, &unsafe { Buffer::borrowed(scratch) }, STATUS.end);
        }
        (0..plan.dispatches.len()).for_each(|at| Cuda::dispatch(&mut commands, &run, at, 0));
        commands.outcome
    }
}
