//! A stable partition of lines by one digit, and the radix sort that is made of those. `sort/digit.wgsl` has the steps.

use super::steps::{Digit, Entries, Step, stored_bytes, work};
use crate::kernel::{FastDivisor, Holds, Role, SortStep, WORD, uniform, word};
use crate::plan::output::Slot;
use crate::plan::tile::{Launch, Stages, Tile};

pub const WORDS: Holds = Holds::Plain("u32", WORD);

/// It is also the most values that a digit has.
pub const WORKGROUP: u64 = 256;
pub const DIGIT_BITS: u32 = WORKGROUP.ilog2();

/// The entries of an invocation. One word of each entry of a box then fills the workgroup memory that every device has.
pub const HELD: u64 = 16;
pub const BOX_ENTRIES: u64 = HELD * WORKGROUP;

/// To count an entry, and to place it.
const INSTRUCTIONS: [u64; 2] = [10, 70];

uniform! {
    struct PartitionParams {
        /// The boxes of a line, and the values of the digit.
        pub boxes: FastDivisor,
        pub values: u32,
        /// The strides of the histogram.
        pub line_counters: u32,
        pub digit_stride: u32,
        pub box_stride: u32,
    }
}

impl PartitionParams {
    fn new(boxes: u64, digit: Digit, scanned: bool) -> Self {
        // Neighbouring invocations of the step that adds up the counts find theirs side by side.
        let [digit_stride, box_stride] = if scanned { [boxes + 1, 1] } else { [1, digit.values()] }.map(word);
        let (values, line_counters) = (word(digit.values()), word((boxes + 1) * digit.values()));
        Self { boxes: FastDivisor(boxes), values, line_counters, digit_stride, box_stride }
    }
}

pub fn histogram_bytes(entries: Entries) -> u64 {
    entries.lines * (entries.each.div_ceil(BOX_ENTRIES) + 1) * WORKGROUP * WORD
}

/// Moves the entries of `source` to the slot `to` by a digit, or else stores them as the results of the tile.
pub fn partition(tile: &Tile, stages: &mut Stages, source: Entries, digit: Digit, histogram: Slot, to: Option<Slot>) {
    let boxes = source.each.div_ceil(BOX_ENTRIES);
    let scanned = boxes > tile.target.tuning.unscanned_boxes;
    let (all_boxes, loaded) = (source.lines * boxes, source.loaded_bytes(tile, false));
    let stored = tile.job.as_sort().filter(|_| to.is_none()).map_or(source.bytes(), |job| stored_bytes(job, false));
    let [counting, placing] = INSTRUCTIONS.map(|each| each * all_boxes * BOX_ENTRIES);
    let steps = [
        Some((SortStep::Count, all_boxes, loaded, counting)),
        scanned.then(|| (SortStep::Scan, source.lines * digit.values(), 2 * histogram_bytes(source), 0)),
        Some((SortStep::Place { scanned }, all_boxes, loaded + stored, placing)),
    ];
    for (step, workgroups, bytes, instructions) in steps.into_iter().flatten() {
        let places = matches!(step, SortStep::Place { .. });
        let bind = |launch: &mut Launch| {
            launch.array(Role::Histogram, WORDS, histogram, source.lines * (boxes + 1) * digit.values(), !places);
            Entries { slot: to.filter(|_| places), ..source }.bind(launch, Role::Sorted);
        };
        // A box is ranked in the order of its entries, so neighbouring invocations take neighbouring ones.
        let run = if step == SortStep::Count { source.run(tile, HELD) } else { 1 };
        let (stores, work) = (places && to.is_none(), work(bytes, instructions, workgroups * WORKGROUP));
        let step = Step { step, source, digit, stores, workgroups, workgroup: WORKGROUP, held: HELD, run, work };
        stages.dispatch(step.dispatch(tile, PartitionParams::new(boxes, digit, scanned), bind));
    }
}
