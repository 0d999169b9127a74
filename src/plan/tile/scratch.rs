//! The one budget for scratch memory.

use crate::op::Task;
use crate::plan::device::Target;
use crate::plan::request::Request;

/// A plan has less scratch than this many buffers of the usual size: 256 MiB, as the manual promises.
const USUAL_BUFFERS: u64 = 8;

/// The same for a sum of single elements by index, which would otherwise pass over its table for each part of its list.
const BUCKET_BUFFERS: u64 = 64;

/// Room for one element or state is always granted, so that any tile can be cut until it fits.
const LEAST_BYTES: u64 = 64;

/// A plan's scratch buffers. They form a stack, so stages that follow each other use the same ones.
///
/// A buffer is as large as its largest use. A step may grow buffers by two thirds of what is left of the budget, so
/// something is left at any depth for the steps inside it.
#[derive(Clone, Debug)]
pub struct Scratch {
    sizes: Vec<u64>,
    /// So many buffers hold something that is still needed.
    in_use: usize,
    usual_bytes: u64,
    binding_bytes: u64,
    budget: u64,
}

impl Scratch {
    pub fn new(target: &Target, request: &Request) -> Self {
        let (binding_bytes, usual_bytes) =
            (target.binding_bytes, target.tuning.scratch_bytes.min(target.binding_bytes));
        let budget = match request.task {
            // A sort has to hold a whole line.
            Task::Sort(_) => u64::MAX,
            _ if request.sums_single_elements() => BUCKET_BUFFERS * usual_bytes,
            _ => USUAL_BUFFERS * usual_bytes,
        };
        Self { sizes: Vec::new(), in_use: 0, usual_bytes, binding_bytes, budget }
    }

    /// The slot of the next buffer.
    pub fn next_slot(&self) -> u32 {
        self.in_use as u32
    }

    /// The size that strategies aim for. Most of such a buffer stays in a large GPU's cache.
    pub fn usual_bytes(&self) -> u64 {
        self.usual_bytes
    }

    /// The most bytes that the next buffer should have.
    pub fn room(&self) -> u64 {
        self.room_up_to(self.usual_bytes)
    }

    /// The same for steps that cost several dispatches each time the buffer is filled. The outermost gets twice as much.
    pub fn ample_room(&self) -> u64 {
        self.room_up_to(if self.in_use == 0 { 2 * self.usual_bytes } else { self.usual_bytes })
    }

    /// The same for a sort of several lines, which takes up to a dozen dispatches each time.
    pub fn room_for_lines(&self) -> u64 {
        self.room_up_to(4 * self.usual_bytes)
    }

    fn room_up_to(&self, wanted: u64) -> u64 {
        (self.size_of(self.in_use) + self.growth()).min(wanted).min(self.binding_bytes).max(LEAST_BYTES)
    }

    /// Whether the next buffers can have these sizes.
    pub fn fits(&self, sizes: &[u64]) -> bool {
        let beyond = |(slot, &bytes): (usize, &u64)| bytes.saturating_sub(self.size_of(slot).max(LEAST_BYTES));
        let growth = (self.in_use..).zip(sizes).map(beyond).fold(0, u64::saturating_add);
        growth <= self.growth() && sizes.iter().all(|&bytes| bytes <= self.binding_bytes)
    }

    fn size_of(&self, slot: usize) -> u64 {
        self.sizes.get(slot).copied().unwrap_or(0)
    }

    fn growth(&self) -> u64 {
        self.budget.saturating_sub(self.sizes.iter().sum()) / 3 * 2
    }

    /// Takes the next buffers, until they are given back.
    pub fn take(&mut self, sizes: &[u64]) {
        self.sizes.resize(self.sizes.len().max(self.in_use + sizes.len()), 0);
        for (size, &bytes) in self.sizes[self.in_use..].iter_mut().zip(sizes) {
            *size = bytes.max(*size);
        }
        self.in_use += sizes.len();
    }

    pub fn give_back(&mut self, count: usize) {
        self.in_use -= count;
    }
}
