//! The CUDA back end: the same shaders, lowered to CUDA C++ and compiled by NVRTC, run on one stream.
#![allow(unsafe_code, reason = "the driver and NVRTC are C libraries")]

mod context;
mod event;
mod graph;
mod kernel;
mod lower;
mod memory;
mod nvrtc;
mod open;
mod recent;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use cudarc::driver::sys;

pub(crate) use graph::Capturable;
pub(crate) use kernel::export;
pub(crate) use memory::Buffer;
pub(crate) use open::{adopt, open, target};

use crate::kernel::Kernel;
use crate::layout::Few;
use crate::plan::{Plan, Slot};
use crate::runtime::{Answer, Cache, Driver, Expected, Purpose, Run, Slots, Submitted, copy_in_parallel};
use crate::{Error, Result};
use context::Context;
use event::Event;
use kernel::Loaded;
use nvrtc::Nvrtc;

const CACHED_KERNELS: usize = 1024;

pub(crate) struct Cuda {
    pub name: String,
    nvrtc: Nvrtc,
    kernels: Cache<Arc<Kernel>, Arc<Loaded>>,
    /// The number of marks that have been put in the stream.
    marks: AtomicU32,
    context: Arc<Context>,
}

impl Cuda {
    pub fn handles(&self) -> (sys::CUcontext, sys::CUstream) {
        (self.context.context.0, self.context.stream.0)
    }

    fn load(&self, kernel: &Arc<Kernel>) -> Result<Arc<Loaded>> {
        let label = kernel.label();
        let _span = tracing::debug_span!("compile", kernel = label).entered();
        Loaded::new(&self.context, &self.nvrtc, &kernel.source()?, &label, kernel::most_registers(kernel)).map(Arc::new)
    }
}

/// Where the slots of a plan lie.
pub(crate) struct Addresses {
    buffers: Few<u64>,
    scratch: Few<u64>,
    status: u64,
}

/// Commands go to the stream as they come, until one is refused.
pub(crate) struct Commands {
    context: Arc<Context>,
    outcome: Result<()>,
}

impl Commands {
    fn add(&mut self, command: impl FnOnce(&Context) -> Result<()>) {
        if self.outcome.is_ok() {
            self.outcome = command(&self.context);
        }
    }

    /// Adds a command that sets a word of one of our own buffers.
    fn write_word(&mut self, address: u64, value: u32) {
        // SAFETY: our buffers are not freed before the stream has finished with them.
        self.add(|context| context.call(|stream| unsafe { recent::write_word(stream, address, value) }));
    }
}

impl Driver for Cuda {
    type Buffer = Buffer;
    type Program = Vec<Arc<Loaded>>;
    type Bindings = Addresses;
    type Commands = Commands;
    type Submission = Arc<Event>;

    const FLAT_MEMORY: bool = true;

    fn address(buffer: &Buffer) -> Option<u64> {
        Some(buffer.address)
    }

    fn check_alive(&self) -> Result<()> {
        self.context.check_alive()
    }

    fn check_available(&self) -> Result<()> {
        if self.context.is_capturing()? {
            return Err(Error::invalid(
                "stream",
                "it is being captured in a graph, which can take only a `Prepared` that has its scratch",
            ));
        }
        Ok(())
    }

    fn create_buffer(&self, purpose: Purpose, bytes: u64) -> Result<Buffer> {
        Buffer::allocate(&self.context, purpose, bytes).map_err(|error| error.for_request(bytes))
    }

    fn destroy_buffer(&self, _: Buffer) {}

    fn fill(&self, buffer: &Buffer, _: bool, bytes: &[u8]) -> Result<()> {
        // SAFETY: no work is using the buffer, and its one holder is the caller.
        let room = unsafe { &mut *buffer.on_host() };
        copy_in_parallel(&mut room[..bytes.len()], bytes);
        Ok(())
    }

    fn fetch(&self, _: &Buffer, _: u64) -> Answer {
        Box::pin(std::future::ready(Ok(())))
    }

    fn lend<T>(&self, buffer: &Buffer, len: u64, consume: impl FnOnce(&[u8]) -> T) -> Result<T> {
        // SAFETY: the copy into the buffer has finished, and its one holder is the caller.
        let bytes = unsafe { &*buffer.on_host() };
        Ok(consume(&bytes[..len as usize]))
    }

    fn compile(&self, plan: &Plan) -> Result<Self::Program> {
        self.kernels.get_all(&Vec::from_iter(plan.dispatches.iter().map(|it| it.kernel.clone())), self, Self::load)
    }

    fn bind(&self, _: &Plan, _: &Self::Program, slots: &Slots<Buffer>) -> Result<Addresses> {
        let [buffers, scratch] =
            [slots.buffers, slots.scratch].map(|all| all.iter().map(|it| it.buffer.address + it.start).collect());
        Ok(Addresses { buffers, scratch, status: slots.status.address })
    }

    fn begin(&self, _: &Buffer) -> Result<Commands> {
        self.check_alive().map(|()| Commands { context: self.context.clone(), outcome: Ok(()) })
    }

    fn dispatch(commands: &mut Commands, run: &Run<Self>, at: usize, status_offset: u32) {
        let address = |slot| match slot {
            Slot::Buffer(number) => run.bindings.buffers[number as usize],
            Slot::Scratch(number) => run.bindings.scratch[number as usize],
            Slot::Status => run.bindings.status + u64::from(status_offset),
        };
        commands.add(|_| run.program[at].launch(&run.plan.dispatches[at], address));
    }

    fn copy(commands: &mut Commands, from: &Buffer, bytes: Range<u64>, to: &Buffer, offset: u64) {
        let (to, from, len) = (to.address + offset, from.address + bytes.start, (bytes.end - bytes.start) as usize);
        // SAFETY: both ranges lie in our own buffers, which are not freed before the stream has finished with them.
        commands.add(|context| context.call(|stream| unsafe { sys::cuMemcpyAsync(to, from, len, stream) }));
    }

    fn clear(commands: &mut Commands, buffer: &Buffer, bytes: Range<u64>) {
        let (address, len) = (buffer.address + bytes.start, bytes.end - bytes.start);
        // SAFETY: as for a copy.
        commands
            .add(|context| context.call(|stream| unsafe { sys::cuMemsetD8Async(address, 0, len as usize, stream) }));
    }

    fn end_step(commands: &mut Commands, number: u64) {
        let progress = commands.context.progress.get().and_then(|progress| progress.lock().upgrade());
        if let Some(address) = progress.as_ref().and_then(|progress| progress.address()) {
            commands.write_word(address, (number + 1) as u32);
        }
    }

    fn submit(&self, mut commands: Commands, receipt: &Buffer, _: u64) -> Submitted<Arc<Event>> {
        commands.write_word(receipt.address, self.marks.fetch_add(1, Relaxed).wrapping_add(1));
        let event = Event::record(&self.context);
        let index = event.clone().ok();
        // Nothing wakes this: it is only polled, or awaited after `block`.
        let arrival = async move {
            let event = event?;
            std::future::poll_fn(|_| event.poll()).await.and(commands.outcome)
        };
        Submitted { index, arrival: Box::pin(arrival), marks: Expected { growth: 1, copies: 1 } }
    }

    fn poll(&self) -> Result<()> {
        self.check_alive()
    }

    fn block(&self, submission: Option<Arc<Event>>) -> Result<()> {
        self.context.release_deferred();
        submission.map_or_else(|| self.context.synchronize(), |event| event.wait())
    }
}

fn unavailable(reason: String) -> Error {
    Error::BackendUnavailable { backend: "cuda", reason }
}
