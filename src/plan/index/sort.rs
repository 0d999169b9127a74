//! Dispatches of `sort.wgsl`, which explains tiles and counts.

use super::{Planner, no_operator};
use crate::kernel::{Holds, Param, Sort, SortStep, Traversal, WORD};
use crate::plan::Slot;
use crate::plan::job::Job;
use crate::plan::launch::Launch;

/// A key, and a source or its offset; or else the two ends of a range.
pub(super) const ENTRY: Holds = Holds::Plain("vec2<u32>", 2 * WORD);

pub(super) const WORDS: Holds = Holds::Plain("u32", WORD);

/// The shader's, which also limits a digit.
const WORKGROUP: u64 = 256;

/// Entries per invocation. A tile's keys fill the workgroup memory that every device has.
const ROUNDS: u64 = 16;

/// Entries per invocation that looks for the ends of groups: enough to hide the wait for their keys.
const RANGE_ROUNDS: u64 = 4;

/// Runs of entries, each with keys in a range of its own.
#[derive(Clone, Copy)]
pub(super) struct Segments {
    pub count: u64,
    pub entries: u64,
    pub keys: u64,
}

pub(super) struct Sorted {
    pub entries: Slot,
    pub ranges: Slot,
    /// Whether there is a range for each entry, and not for each key.
    pub by_entry: bool,
}

impl Planner<'_> {
    /// Sorts the scratch buffer `entries`, and finds the ranges of its groups.
    pub(super) fn sort(&mut self, segments: Segments) -> Sorted {
        let [mut full, mut spare] = ["entries", "spare entries"].map(|name| Slot::Scratch(self.slot(name)));
        let (entries, keys) = (segments.count * segments.entries, segments.count * segments.keys);
        let (tile_entries, tile_keys) = match (ROUNDS * WORKGROUP / segments.entries).min(segments.count) {
            0 => (ROUNDS * WORKGROUP, None),
            whole => (whole * segments.entries, Some(whole * segments.keys)),
        };
        let (tiles, bits) = (entries.div_ceil(tile_entries), tile_keys.unwrap_or(keys).next_power_of_two().ilog2());
        let digit_bits = bits.div_ceil(bits.div_ceil(WORKGROUP.ilog2()).max(1)).max(1);
        let steps = match tile_keys {
            Some(_) => &[SortStep::Place][..],
            None if tiles <= self.target.tuning.unscanned_tiles => &[SortStep::Count, SortStep::Place],
            None => &[SortStep::Count, SortStep::Scan, SortStep::Place],
        };

        for shift in (0..bits).step_by(if tile_keys.is_some() { bits.max(1) } else { digit_bits } as usize) {
            let mut before = None;
            for &step in steps {
                let mut arrays = vec![("entries", ENTRY, full, entries, false)];
                if tile_keys.is_none() {
                    let counts = Slot::Scratch(self.slot("digit counts"));
                    arrays.push(("counts", WORDS, counts, (tiles + 1) << digit_bits, step != SortStep::Place));
                }
                arrays.extend((step == SortStep::Place).then_some(("sorted", ENTRY, spare, entries, true)));
                let params = [
                    ("tiles", tiles),
                    ("tile_entries", tile_entries),
                    ("tile_keys", tile_keys.unwrap_or(0)),
                    ("bits", bits.into()),
                    ("shift", shift.into()),
                    ("mask", (1 << digit_bits) - 1),
                ];
                let workgroups = if step == SortStep::Scan { 1 << digit_bits } else { tiles };
                self.sort_step(step, before.replace(step), &arrays, &params, entries, workgroups);
            }
            (full, spare) = (spare, full);
        }

        let (groups, by_entry) = (entries.min(keys), entries < keys);
        let arrays = [("entries", ENTRY, full, entries, false), ("ranges", WORDS, spare, 2 * groups, true)];
        let params = [("by_entry", by_entry.into())];
        self.sort_step(SortStep::Ranges, None, &arrays, &params, entries, entries.div_ceil(RANGE_ROUNDS * WORKGROUP));
        Sorted { entries: full, ranges: spare, by_entry }
    }

    fn sort_step(
        &mut self,
        step: SortStep,
        after: Option<SortStep>,
        arrays: &[(&'static str, Holds, Slot, u64, bool)],
        params: &[(&str, u64)],
        entries: u64,
        workgroups: u64,
    ) {
        let job = Job::new(no_operator(), Vec::new(), Vec::new());
        let mut launch = Launch::new(&job, self.target);
        arrays.iter().for_each(|&(name, holds, slot, len, writes)| launch.array(name, holds, slot, len, writes));
        if step == SortStep::Ranges {
            launch.status(false);
        }
        for &(name, value) in [("entries", entries), ("workgroups", workgroups)].iter().chain(params) {
            launch.params.set(name, Param::word(value));
        }
        let rounds = if step == SortStep::Ranges { RANGE_ROUNDS } else { ROUNDS };
        let traversal = Traversal::Sort(Sort { step, after, rounds });
        self.tiler.push(launch.finish(traversal, workgroups, entries * ENTRY.size()));
    }
}
