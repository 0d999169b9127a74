//! Freed buffers, kept because a fresh one costs far more than the kernel that fills it.

use std::collections::{BTreeMap, VecDeque};

/// The least that the default limit allows.
const SMALLEST_DEFAULT_LIMIT: u64 = 1 << 30;

/// Each buffer also costs host memory, whatever its size.
const MAX_BUFFERS: usize = 1 << 14;

/// A call that reuses a buffer of its own batch waits behind a barrier for the call before it, which costs some
/// microseconds. So buffers up to this size rest until the next batch, as long as few bytes were freed in this one.
const RESTING_BUFFER_BYTES: u64 = 4 << 20;
const RESTING_BYTES: u64 = 64 << 20;

/// The size of the buffer that serves `bytes`: a multiple of 256, and beyond that at most an eighth or 2 MiB larger.
pub(crate) fn size_class(bytes: u64) -> u64 {
    bytes.max(1).next_multiple_of((bytes.next_power_of_two() / 16).clamp(256, 2 << 20))
}

/// Buffers `B` by kind `K` and size. The newest is reused first and the oldest evicted first.
pub(crate) struct Pool<K, B> {
    /// Each buffer with the clock when it was freed, oldest first. No shelf is empty.
    shelves: BTreeMap<(K, u64), VecDeque<(u64, B)>>,
    count: usize,
    clock: u64,
    /// The clock when the last batch was submitted, and the bytes of small buffers freed since.
    batch_start: u64,
    resting: u64,
    cached: u64,
    limit: Option<u64>,
    most_in_use: u64,
    evicted: Vec<B>,
}

impl<K: Copy + Ord, B> Pool<K, B> {
    pub fn new() -> Self {
        Self {
            shelves: BTreeMap::new(),
            count: 0,
            clock: 0,
            batch_start: 0,
            resting: 0,
            cached: 0,
            limit: None,
            most_in_use: 0,
            evicted: Vec::new(),
        }
    }

    pub fn cached(&self) -> u64 {
        self.cached
    }

    /// Unless it is set, the limit follows the job, since a device does not tell how much memory it has.
    pub fn limit(&self) -> u64 {
        self.limit.unwrap_or(self.most_in_use.max(SMALLEST_DEFAULT_LIMIT))
    }

    pub fn set_limit(&mut self, bytes: u64) {
        self.limit = Some(bytes);
        self.evict_down_to(bytes);
    }

    pub fn note_in_use(&mut self, bytes: u64) {
        self.most_in_use = self.most_in_use.max(bytes);
    }

    pub fn start_batch(&mut self) {
        (self.batch_start, self.resting) = (self.clock, 0);
    }

    pub fn take(&mut self, kind: K, bytes: u64) -> Option<B> {
        self.take_newest((kind, bytes), u64::MAX)
    }

    /// As [`Self::take`], for a buffer that a dispatch will write.
    pub fn take_rested(&mut self, kind: K, bytes: u64) -> Option<B> {
        let rests = bytes <= RESTING_BUFFER_BYTES && self.resting < RESTING_BYTES.min(self.limit() / 2);
        self.take_newest((kind, bytes), self.batch_start).or_else(|| if rests { None } else { self.take(kind, bytes) })
    }

    fn take_newest(&mut self, key: (K, u64), freed_by: u64) -> Option<B> {
        let shelf = self.shelves.get_mut(&key)?;
        let (_, buffer) = shelf.remove(shelf.partition_point(|&(freed, _)| freed <= freed_by).checked_sub(1)?)?;
        if shelf.is_empty() {
            self.shelves.remove(&key);
        }
        (self.cached, self.count) = (self.cached - key.1, self.count - 1);
        Some(buffer)
    }

    pub fn put(&mut self, kind: K, bytes: u64, buffer: B) {
        if bytes > self.limit() {
            return self.evicted.push(buffer);
        }
        self.clock += 1;
        self.cached += bytes;
        self.resting += if bytes <= RESTING_BUFFER_BYTES { bytes } else { 0 };
        self.count += 1;
        self.shelves.entry((kind, bytes)).or_default().push_back((self.clock, buffer));
        self.evict_down_to(self.limit());
    }

    pub fn evict_down_to(&mut self, bytes: u64) {
        while (self.cached > bytes || self.count > MAX_BUFFERS)
            && let Some((freed, key)) = self.shelves.iter().map(|(&key, shelf)| (shelf[0].0, key)).min()
        {
            let buffer = self.take_newest(key, freed);
            self.evicted.extend(buffer);
        }
    }

    pub fn has_evicted(&self) -> bool {
        !self.evicted.is_empty()
    }

    /// The buffers that no longer fit. Recorded work may still name them, so the back end chooses when they go.
    pub fn take_evicted(&mut self) -> Vec<B> {
        std::mem::take(&mut self.evicted)
    }
}
