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
    cached: Shelves<K, B>,
    /// These no longer fit, but unfinished work may use them. They can be reused until they go.
    evicted: Shelves<K, B>,
    /// Counts the buffers that have been freed.
    clock: u64,
    /// The clock when each unfinished batch began, oldest first. None uses a buffer that was free by then.
    batches: VecDeque<u64>,
    /// The clock when the last batch was submitted, and the bytes of small buffers freed since.
    resting_since: u64,
    resting: u64,
    limit: Option<u64>,
    most_in_use: u64,
}

impl<K: Copy + Ord, B> Pool<K, B> {
    pub fn new() -> Self {
        let (clock, batches, resting_since, resting, limit, most_in_use) = Default::default();
        Self {
            cached: Shelves::new(),
            evicted: Shelves::new(),
            clock,
            batches,
            resting_since,
            resting,
            limit,
            most_in_use,
        }
    }

    pub fn cached(&self) -> u64 {
        self.cached.bytes
    }

    pub fn evicted(&self) -> u64 {
        self.evicted.bytes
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

    pub fn begin_batch(&mut self) {
        self.batches.push_back(self.clock);
    }

    pub fn end_batch(&mut self) {
        self.batches.pop_front();
    }

    /// All that is free has rested, since its batch is being submitted.
    pub fn start_resting(&mut self) {
        (self.resting_since, self.resting) = (self.clock, 0);
    }

    pub fn take(&mut self, kind: K, bytes: u64) -> Option<B> {
        let key = (kind, bytes);
        self.cached.take_newest(key, u64::MAX).or_else(|| self.evicted.take_newest(key, u64::MAX))
    }

    /// As [`Self::take`], for a buffer that a dispatch will write.
    pub fn take_rested(&mut self, kind: K, bytes: u64) -> Option<B> {
        let rests = bytes <= RESTING_BUFFER_BYTES && self.resting < RESTING_BYTES.min(self.limit() / 2);
        let rested = self.cached.take_newest((kind, bytes), self.resting_since);
        rested
            .or_else(|| if rests { self.evicted.take_newest((kind, bytes), u64::MAX) } else { self.take(kind, bytes) })
    }

    pub fn put(&mut self, kind: K, bytes: u64, buffer: B) {
        self.clock += 1;
        if bytes > self.limit() {
            return self.evicted.put((kind, bytes), self.clock, buffer);
        }
        self.resting += if bytes <= RESTING_BUFFER_BYTES { bytes } else { 0 };
        self.cached.put((kind, bytes), self.clock, buffer);
        self.evict_down_to(self.limit());
    }

    pub fn evict_down_to(&mut self, bytes: u64) {
        while (self.cached.bytes > bytes || self.cached.count > MAX_BUFFERS)
            && let Some((freed, key)) = self.cached.oldest()
            && let Some(buffer) = self.cached.take_newest(key, freed)
        {
            self.evicted.put(key, freed, buffer);
        }
    }

    /// Whether [`Self::take_unused`] has anything to give.
    pub fn has_unused(&self) -> bool {
        self.oldest_unused().is_some()
    }

    /// An evicted buffer that no unfinished work uses.
    pub fn take_unused(&mut self) -> Option<B> {
        let (freed, key) = self.oldest_unused()?;
        self.evicted.take_newest(key, freed)
    }

    fn oldest_unused(&self) -> Option<(u64, (K, u64))> {
        self.evicted.oldest().filter(|(freed, _)| self.batches.front().is_none_or(|began| freed <= began))
    }
}

struct Shelves<K, B> {
    /// For each kind and size, the buffers with the clock when they were freed, oldest first. No shelf is empty.
    shelves: BTreeMap<(K, u64), VecDeque<(u64, B)>>,
    count: usize,
    bytes: u64,
}

impl<K: Copy + Ord, B> Shelves<K, B> {
    fn new() -> Self {
        Self { shelves: BTreeMap::new(), count: 0, bytes: 0 }
    }

    fn put(&mut self, key: (K, u64), freed: u64, buffer: B) {
        let shelf = self.shelves.entry(key).or_default();
        if shelf.back().is_none_or(|&(newest, _)| newest < freed) {
            shelf.push_back((freed, buffer));
        } else {
            shelf.insert(shelf.partition_point(|&(other, _)| other < freed), (freed, buffer));
        }
        (self.bytes, self.count) = (self.bytes + key.1, self.count + 1);
    }

    fn take_newest(&mut self, key: (K, u64), freed_by: u64) -> Option<B> {
        let shelf = self.shelves.get_mut(&key)?;
        let (_, buffer) = shelf.remove(shelf.partition_point(|&(freed, _)| freed <= freed_by).checked_sub(1)?)?;
        if shelf.is_empty() {
            self.shelves.remove(&key);
        }
        (self.bytes, self.count) = (self.bytes - key.1, self.count - 1);
        Some(buffer)
    }

    /// When the oldest buffer was freed, and its kind and size.
    fn oldest(&self) -> Option<(u64, (K, u64))> {
        self.shelves.iter().map(|(&key, shelf)| (shelf[0].0, key)).min()
    }
}
