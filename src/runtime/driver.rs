//! What a GPU API must provide. All else about a GPU device is written once, on top of this.

use std::ops::Range;

use super::Expected;
use crate::Result;
use crate::plan::{Plan, Slot};

/// `Send` and `Sync`, except in a browser, whose handles are neither.
#[cfg(not(target_family = "wasm"))]
pub(crate) trait Shareable: Send + Sync + 'static {}
#[cfg(not(target_family = "wasm"))]
impl<T: Send + Sync + 'static> Shareable for T {}
#[cfg(target_family = "wasm")]
pub(crate) trait Shareable: 'static {}
#[cfg(target_family = "wasm")]
impl<T: 'static> Shareable for T {}

/// How some work went. It is ready once [`Driver::poll`] or [`Driver::block`] has seen the work end.
#[cfg(not(target_family = "wasm"))]
pub(crate) type Answer = futures::future::BoxFuture<'static, Result<()>>;
#[cfg(target_family = "wasm")]
pub(crate) type Answer = futures::future::LocalBoxFuture<'static, Result<()>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Purpose {
    Storage,
    Upload,
    Download,
}

/// A buffer from byte `start` on, which is where a binding can start.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Region<B> {
    pub buffer: B,
    pub start: u64,
}

impl<B> Region<B> {
    pub fn as_ref(&self) -> Region<&B> {
        Region { buffer: &self.buffer, start: self.start }
    }
}

impl<B: Clone> Region<&B> {
    pub fn cloned(&self) -> Region<B> {
        Region { buffer: self.buffer.clone(), start: self.start }
    }
}

/// What a plan's slots stand for in one run.
pub(crate) struct Slots<'a, B> {
    pub buffers: &'a [Region<&'a B>],
    pub scratch: &'a [Region<&'a B>],
    pub status: &'a B,
    /// Some are an engine's or serve one, and must not be held on to.
    pub adopted: bool,
}

impl<'a, B> Slots<'a, B> {
    /// The buffer of `slot`, and the byte from which the slot's bindings count.
    pub fn get(&self, slot: Slot) -> (&'a B, u64) {
        let region = match slot {
            Slot::Buffer(number) => &self.buffers[number as usize],
            Slot::Scratch(number) => &self.scratch[number as usize],
            Slot::Status => return (self.status, 0),
        };
        (region.buffer, region.start)
    }
}

/// One device with one ordered queue of work. No call panics, and a command's failure is that of its submission.
pub(crate) trait Driver: Shareable {
    /// A handle. Equal ones name the same buffer.
    type Buffer: Clone + Ord;
    /// A plan made ready to run any number of times.
    type Program;
    /// What the dispatches of a program are bound to.
    type Bindings;
    /// The commands of one submission. They may start before it is made.
    type Commands;
    type Submission: Clone + Shareable;

    /// Whether all buffers lie in one address space, where a storage of any size is one buffer.
    const FLAT_MEMORY: bool;

    /// The address of `buffer`, if memory is flat.
    fn address(buffer: &Self::Buffer) -> Option<u64>;

    /// Fails once the device is lost.
    fn check_alive(&self) -> Result<()>;

    /// Fails for as long as an engine forbids us to allocate, free, submit or wait.
    fn check_available(&self) -> Result<()> {
        Ok(())
    }

    /// The driver rounds the memory of each buffer up to a multiple of this.
    fn granularity(&self) -> u64 {
        1
    }

    /// How many runs may wait in an engine's encoders before the device is in danger.
    fn max_unsubmitted_runs(&self) -> usize {
        usize::MAX
    }

    fn create_buffer(&self, purpose: Purpose, bytes: u64) -> Result<Self::Buffer>;

    /// Frees the memory, as soon as submitted work has finished with it.
    fn destroy_buffer(&self, buffer: Self::Buffer);

    /// Writes the start of an upload buffer that is `fresh`, or else whose last work has finished.
    fn fill(&self, buffer: &Self::Buffer, fresh: bool, bytes: &[u8]) -> Result<()>;

    /// Asks for the first `len` bytes of a download buffer, as the work submitted so far leaves them.
    fn fetch(&self, buffer: &Self::Buffer, len: u64) -> Answer;

    /// Lends the `len` bytes that have been fetched, once. The work before the fetch must have finished.
    fn lend<T>(&self, buffer: &Self::Buffer, len: u64, consume: impl FnOnce(&[u8]) -> T) -> Result<T>;

    fn compile(&self, plan: &Plan) -> Result<Self::Program>;

    fn bind(&self, plan: &Plan, program: &Self::Program, slots: &Slots<Self::Buffer>) -> Result<Self::Bindings>;

    /// Starts commands that leave their marks at the start of `receipt`.
    fn begin(&self, receipt: &Self::Buffer) -> Result<Self::Commands>;

    /// Adds dispatch number `at`, with its status words `status_offset` bytes into their buffer.
    fn dispatch(commands: &mut Self::Commands, run: &Run<Self>, at: usize, status_offset: u32);

    /// Adds a copy of whole words, to the bytes of `to` from `offset` on.
    fn copy(commands: &mut Self::Commands, from: &Self::Buffer, bytes: Range<u64>, to: &Self::Buffer, offset: u64);

    /// Adds a command that sets whole words to zero.
    fn clear(commands: &mut Self::Commands, buffer: &Self::Buffer, bytes: Range<u64>);

    /// Says that the commands of step number `number` are complete, for the sake of graphs that run between steps.
    fn end_step(_commands: &mut Self::Commands, _number: u64) {}

    /// Submits `commands`, which end with their last mark, and fetches the first `len` bytes of their `receipt`.
    fn submit(&self, commands: Self::Commands, receipt: &Self::Buffer, len: u64) -> Submitted<Self::Submission>;

    /// Notices finished work, without waiting.
    fn poll(&self) -> Result<()>;

    /// Waits until `submission` has finished; with `None`, the latest. A browser returns at once.
    fn block(&self, submission: Option<Self::Submission>) -> Result<()>;
}

pub(crate) struct Submitted<S> {
    pub index: Option<S>,
    pub arrival: Answer,
    pub marks: Expected,
}

/// A plan with all that it needs to run.
pub(crate) struct Run<'a, D: Driver + ?Sized> {
    pub plan: &'a Plan,
    pub program: &'a D::Program,
    pub bindings: &'a D::Bindings,
}
