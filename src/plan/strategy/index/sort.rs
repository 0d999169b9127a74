//! Dispatches of `sort.wgsl`, which explains tiles and counts.

use crate::kernel::{Holds, Operator, Param, Role, Sort, SortStep, Traversal, WORD};
use crate::plan::device::{Target, Work};
use crate::plan::ir::Job;
use crate::plan::output::{Dispatch, Slot};
use crate::plan::tile::{Launch, Stages};

/// A key, and a source or its offset; or else the two ends of a range.
pub const ENTRY: Holds = Holds::Plain("vec2<u32>", 2 * WORD);

pub const WORDS: Holds = Holds::Plain("u32", WORD);

/// The shader's, which also limits a digit.
const WORKGROUP: u64 = 256;

/// Entries per invocation. A tile's keys fill the workgroup memory that every device has.
const ROUNDS: u64 = 16;

/// Entries per invocation that looks for the ends of groups: enough to hide the wait for their keys.
const RANGE_ROUNDS: u64 = 4;

/// Runs of entries, each with keys in a range of its own.
#[derive(Clone, Copy)]
pub struct Segments {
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
    let tiles = entries.div_ceil(ROUNDS * WORKGROUP);
    let histograms = if tiles > 1 { (tiles + 1) * WORKGROUP } else { 0 };
    [entries * ENTRY.size(), entries * ENTRY.size(), histograms * WORD]
}

/// Sorts the entries in the first of its [`buffers`], and finds the ranges of their groups.
pub fn sort(
    stages: &mut Stages,
    target: &Target,
    [mut full, mut spare, counts]: [Slot; 3],
    segments: Segments,
) -> Sorted {
    let (entries, keys) = (segments.count * segments.entries, segments.count * segments.keys);
    let (tile_entries, tile_keys) = match (ROUNDS * WORKGROUP / segments.entries).min(segments.count) {
        0 => (ROUNDS * WORKGROUP, None),
        whole => (whole * segments.entries, Some(whole * segments.keys)),
    };
    let (tiles, bits) = (entries.div_ceil(tile_entries), tile_keys.unwrap_or(keys).next_power_of_two().ilog2());
    let digit_bits = bits.div_ceil(bits.div_ceil(WORKGROUP.ilog2()).max(1)).max(1);
    let steps = match tile_keys {
        Some(_) => &[SortStep::Place][..],
        None => &[SortStep::Count, SortStep::Scan, SortStep::Place],
    };

    for shift in (0..bits).step_by(if tile_keys.is_some() { bits.max(1) } else { digit_bits } as usize) {
        let mut before = None;
        for &step in steps {
            let mut arrays = vec![(Role::Entries, ENTRY, full, entries, false)];
            if tile_keys.is_none() {
                arrays.push((Role::Histogram, WORDS, counts, (tiles + 1) << digit_bits, step != SortStep::Place));
            }
            arrays.extend((step == SortStep::Place).then_some((Role::Sorted, ENTRY, spare, entries, true)));
            let params = [
                ("tiles", tiles),
                ("tile_entries", tile_entries),
                ("tile_keys", tile_keys.unwrap_or(0)),
                ("bits", bits.into()),
                ("shift", shift.into()),
                ("mask", (1 << digit_bits) - 1),
            ];
            let workgroups = if step == SortStep::Scan { 1 << digit_bits } else { tiles };
            stages.dispatch(sort_step(target, step, before.replace(step), &arrays, &params, entries, workgroups));
        }
        (full, spare) = (spare, full);
    }

    let (groups, by_entry) = (entries.min(keys), entries < keys);
    let arrays = [(Role::Entries, ENTRY, full, entries, false), (Role::Ranges, WORDS, spare, 2 * groups, true)];
    let params = [("by_entry", by_entry.into())];
    stages.dispatch(sort_step(
        target,
        SortStep::Ranges,
        None,
        &arrays,
        &params,
        entries,
        entries.div_ceil(RANGE_ROUNDS * WORKGROUP),
    ));
    Sorted { entries: full, ranges: spare, by_entry }
}

fn sort_step(
    target: &Target,
    step: SortStep,
    after: Option<SortStep>,
    arrays: &[(Role, Holds, Slot, u64, bool)],
    params: &[(&str, u64)],
    entries: u64,
    workgroups: u64,
) -> Dispatch {
    let job = Job::new(Operator::moving(WORD), Vec::new(), Vec::new());
    let mut launch = Launch::new(&job, target);
    arrays.iter().for_each(|&(name, holds, slot, len, writes)| launch.array(name, holds, slot, len, writes));
    if step == SortStep::Ranges {
        launch.status(false);
    }
    for &(name, value) in [("entries", entries), ("workgroups", workgroups)].iter().chain(params) {
        launch.params.set(name, Param::word(value));
    }
    let rounds = if step == SortStep::Ranges { RANGE_ROUNDS } else { ROUNDS };
    let traversal = Traversal::Sort(Sort { step, after, rounds });
    // Placing reads and writes each entry, counting only reads it, and the scan has next to nothing to do.
    let passes = match step {
        SortStep::Scan => 0,
        SortStep::Count | SortStep::Ranges => 1,
        SortStep::Place => 2,
    };
    launch.finish(traversal, Param::Absent, workgroups, Work::streaming(passes * entries * ENTRY.size()))
}
