//! The dispatches of a stable radix sort. `traversal/sort.wgsl` explains its steps.

use crate::kernel::{Holds, Role, Sort, SortStep, Traversal, WORD, uniform, word};
use crate::plan::device::{Target, Work};
use crate::plan::output::{Dispatch, Slot};
use crate::plan::tile::{Launch, Stages};

/// A key, and a source or its offset; or else the two ends of a range.
pub const ENTRY: Holds = Holds::Plain("vec2<u32>", 2 * WORD);

pub const WORDS: Holds = Holds::Plain("u32", WORD);

/// As in the shader. It is also the most values that a digit has.
const WORKGROUP: u64 = 256;

/// The entries of an invocation. The keys of a box then fill the workgroup memory that every device has.
const ROUNDS: u64 = 16;
pub const BOX_ENTRIES: u64 = ROUNDS * WORKGROUP;

/// The entries of an invocation that looks for the ends of segments: enough to hide the wait for their keys on an H100.
const RANGE_ROUNDS: u64 = 4;

uniform! {
    struct SortParams {
        pub entries: u32,
        pub workgroups: u32,
        pub boxes: u32,
        pub box_entries: u32,
        /// The keys that each box has to itself, or 0 if boxes share their keys.
        pub box_keys: u32,
        /// The bits of a key.
        pub bits: u32,
        /// The digit of a key is `(key >> shift) & mask`.
        pub shift: u32,
        pub mask: u32,
        pub by_entry: bool,
    }
}

/// What is to be sorted: `count` lists that lie one after the other, each with its own range of so many `keys`.
#[derive(Clone, Copy)]
pub struct Lists {
    pub count: u64,
    pub entries: u64,
    pub keys: u64,
}

pub struct Sorted {
    pub entries: Slot,
    pub ranges: Slot,
    /// Whether there is a range for each entry, and not for each key.
    pub by_entry: bool,
}

/// The bytes of the three scratch buffers of a sort: the entries, as many spare ones, and the histograms.
pub fn buffers(entries: u64) -> [u64; 3] {
    let boxes = entries.div_ceil(BOX_ENTRIES);
    let histograms = if boxes > 1 { (boxes + 1) * WORKGROUP } else { 0 };
    [entries * ENTRY.size(), entries * ENTRY.size(), histograms * WORD]
}

/// Sorts the entries in the first of its [`buffers`], and finds the ranges of their segments.
pub fn sort(stages: &mut Stages, target: &Target, [full, spare, histogram]: [Slot; 3], lists: Lists) -> Sorted {
    let (entries, keys) = (lists.count * lists.entries, lists.count * lists.keys);
    // A box that holds whole lists is sorted by itself.
    let box_lists = (BOX_ENTRIES / lists.entries).min(lists.count);
    let local = box_lists > 0;
    let box_keys = box_lists * lists.keys;
    let box_entries = if local { box_lists * lists.entries } else { BOX_ENTRIES };
    let bits = if local { box_keys } else { keys }.next_power_of_two().ilog2();
    let digits = bits.div_ceil(WORKGROUP.ilog2());
    let digit_bits = bits.div_ceil(digits.max(1)).max(1);
    let mut sorter = Sorter { target, full, spare, histogram, entries, keys, box_entries, box_keys, bits, digit_bits };

    let (passes, steps): (_, &[_]) = match local {
        true => (digits.min(1), &[SortStep::Local]),
        false => (digits, &[SortStep::Count, SortStep::Scan, SortStep::Place]),
    };
    for digit in 0..passes {
        steps.iter().for_each(|&step| stages.dispatch(sorter.dispatch(step, digit)));
        (sorter.full, sorter.spare) = (sorter.spare, sorter.full);
    }
    stages.dispatch(sorter.dispatch(SortStep::Ranges, 0));
    Sorted { entries: sorter.full, ranges: sorter.spare, by_entry: entries < keys }
}

/// A sort in progress. The entries are in `full`, and the next pass writes to `spare`.
struct Sorter<'a> {
    target: &'a Target,
    full: Slot,
    spare: Slot,
    histogram: Slot,
    entries: u64,
    keys: u64,
    box_entries: u64,
    box_keys: u64,
    bits: u32,
    digit_bits: u32,
}

impl Sorter<'_> {
    fn dispatch(&self, step: SortStep, digit: u32) -> Dispatch {
        use SortStep::{Count, Local, Place, Ranges, Scan};
        let (entries, boxes) = (self.entries, self.entries.div_ceil(self.box_entries));
        let mut launch = Launch::without_job(self.target);
        launch.array(Role::Entries, ENTRY, self.full, entries, false);
        if matches!(step, Count | Scan | Place) {
            launch.array(Role::Histogram, WORDS, self.histogram, (boxes + 1) << self.digit_bits, step != Place);
        }
        if matches!(step, Place | Local) {
            launch.array(Role::Sorted, ENTRY, self.spare, entries, true);
        }
        if step == Ranges {
            launch.array(Role::Ranges, WORDS, self.spare, 2 * entries.min(self.keys), true);
            launch.status(false);
        }
        // Placing reads and writes each entry, counting only reads it, and the scan has next to nothing to do.
        let (workgroups, rounds, accesses) = match step {
            Count => (boxes, ROUNDS, 1),
            Scan => (1 << self.digit_bits, ROUNDS, 0),
            Place | Local => (boxes, ROUNDS, 2),
            Ranges => (entries.div_ceil(RANGE_ROUNDS * WORKGROUP), RANGE_ROUNDS, 1),
        };
        let params = SortParams {
            entries: word(entries),
            workgroups: word(workgroups),
            boxes: word(boxes),
            box_entries: word(self.box_entries),
            box_keys: word(self.box_keys),
            bits: self.bits,
            shift: digit * self.digit_bits,
            mask: (1 << self.digit_bits) - 1,
            by_entry: entries < self.keys,
        };
        let work = Work::streaming(accesses * entries * ENTRY.size());
        launch.finish(Traversal::Sort(Sort { step, rounds }), params, workgroups, work)
    }
}
