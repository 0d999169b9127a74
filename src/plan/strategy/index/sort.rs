//! Sorts the entries of a write by index, stably, and finds the segments of equal keys.

use crate::kernel::{Holds, Role, SortStep, WORD, uniform, word};
use crate::plan::output::Slot;
use crate::plan::strategy::sort::partition::{BOX_ENTRIES, DIGIT_BITS, HELD, WORDS, WORKGROUP};
use crate::plan::strategy::sort::partition::{Partition, histogram_bytes};
use crate::plan::strategy::sort::steps::{Digit, Entries, Step, work};
use crate::plan::tile::{Stages, Tile};

/// A key, and a source or its offset; or else the two ends of a range.
pub const ENTRY: Holds = Holds::Plain("vec2<u32>", 2 * WORD);

/// The entries of an invocation that looks for the ends of segments: enough to hide the wait for their keys on an H100.
const RANGE_ENTRIES: u64 = 4;

uniform! {
    struct LocalParams {
        /// The entries of a box, and the keys that it has to itself.
        pub box_entries: u32,
        pub box_keys: u32,
        /// The digits of such a key, and the values of each.
        pub rounds: u32,
        pub values: u32,
    }
}

uniform! {
    struct RangeParams {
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

/// All lists are sorted as one line.
fn one_line(each: u64, slot: Option<Slot>) -> Entries {
    Entries { lines: 1, each, words: 2, slot }
}

/// The bytes of the three scratch buffers of a sort: the entries, as many spare ones, and the histograms.
pub fn buffers(entries: u64) -> [u64; 3] {
    let all = one_line(entries, None);
    [all.bytes(), all.bytes(), if entries > BOX_ENTRIES { histogram_bytes(all) } else { 0 }]
}

/// Sorts the entries in the first of its [`buffers`], and finds the ranges of their segments.
pub fn sort(tile: &Tile, stages: &mut Stages, [mut full, mut spare, histogram]: [Slot; 3], lists: Lists) -> Sorted {
    let (entries, keys) = (lists.count * lists.entries, lists.count * lists.keys);
    let step = |step, full, digit, workgroups: u64, held, accesses: u64| {
        let source = one_line(entries, Some(full));
        let work = work(accesses * source.bytes(), 0, workgroups * WORKGROUP);
        Step { step, source, digit, stores: false, workgroups, workgroup: WORKGROUP, held, run: 1, work }
    };
    // A box that holds whole lists is sorted by itself.
    let box_lists = (BOX_ENTRIES / lists.entries).min(lists.count);
    let bits = if box_lists > 0 { box_lists * lists.keys } else { keys }.next_power_of_two().ilog2();
    if box_lists == 0 {
        for digit in Digit::split(0, 0..bits, DIGIT_BITS) {
            let source = one_line(entries, Some(full));
            Partition { source, digit, histogram, to: Some(spare), disorder: None }.add_to(stages, tile);
            (full, spare) = (spare, full);
        }
    } else if bits > 0 {
        let (rounds, box_entries) = (bits.div_ceil(DIGIT_BITS), box_lists * lists.entries);
        let values = 1 << bits.div_ceil(rounds);
        let params =
            LocalParams { box_entries: word(box_entries), box_keys: word(box_lists * lists.keys), rounds, values };
        let lowest = Digit { x: values - 1, ..Digit::default() };
        let local = step(SortStep::Local, full, lowest, entries.div_ceil(box_entries), HELD, 2);
        stages
            .dispatch(local.dispatch(tile, params, |launch| one_line(entries, Some(spare)).bind(launch, Role::Sorted)));
        (full, spare) = (spare, full);
    }
    let (by_entry, workgroups) = (entries < keys, entries.div_ceil(RANGE_ENTRIES * WORKGROUP));
    let ranges = step(SortStep::Ranges, full, Digit::default(), workgroups, RANGE_ENTRIES, 1);
    stages.dispatch(ranges.dispatch(tile, RangeParams { by_entry }, |launch| {
        launch.array(Role::Ranges, WORDS, spare, 2 * entries.min(keys), true);
        launch.status(false);
    }));
    Sorted { entries: full, ranges: spare, by_entry }
}
