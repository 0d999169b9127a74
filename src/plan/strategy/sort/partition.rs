//! A stable partition of lines by one digit. `sort/digit.wgsl` has the steps.

use super::steps::{Digit, Entries, Step, stored_bytes, work};
use crate::kernel::{FastDivisor, Holds, Role, SortStep, WORD, uniform, word};
use crate::plan::output::{Dispatch, Slot};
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
    pub struct PartitionParams {
        /// The boxes of a line, and the values of the digit.
        pub boxes: FastDivisor,
        pub values: u32,
        /// The boxes that fall to one invocation of the step that adds up their counts.
        pub range_boxes: FastDivisor,
        /// The strides of the histogram.
        pub line_counters: u32,
        pub digit_stride: u32,
        pub box_stride: u32,
    }
}

/// The boxes in each range of a scan of their counts, and the number of ranges. One more place is for the total.
fn ranges(boxes: u64) -> [u64; 2] {
    let each = (boxes + 1).div_ceil(WORKGROUP);
    [each, (boxes + 1).div_ceil(each)]
}

/// For one value of a digit in one line.
fn counters(boxes: u64) -> u64 {
    ranges(boxes).iter().product()
}

pub fn histogram_bytes(entries: Entries) -> u64 {
    entries.lines * counters(entries.each.div_ceil(BOX_ENTRIES)) * WORKGROUP * WORD
}

/// Moves the entries of `source` to the slot `to` by a digit, or else stores them as the results of the tile.
#[derive(Clone, Copy)]
pub struct Partition {
    pub source: Entries,
    pub digit: Digit,
    pub histogram: Slot,
    pub to: Option<Slot>,
    /// If the word in this slot is 0, the entries are in order, and the steps do nothing.
    pub disorder: Option<Slot>,
}

impl Partition {
    pub fn add_to(self, stages: &mut Stages, tile: &Tile) {
        self.steps(tile).for_each(|step| stages.dispatch(self.dispatch(tile, step)));
    }

    fn boxes(self) -> u64 {
        self.source.each.div_ceil(BOX_ENTRIES)
    }

    fn is_scanned(self, tile: &Tile) -> bool {
        self.boxes() > tile.target.tuning.unscanned_boxes
    }

    pub fn steps(self, tile: &Tile) -> impl Iterator<Item = Step> {
        let (Self { source, digit, to, .. }, scanned) = (self, self.is_scanned(tile));
        let (boxes, loaded) = (source.lines * self.boxes(), source.loaded_bytes(tile, false));
        let stored = tile.job.as_sort().filter(|_| to.is_none()).map_or(source.bytes(), |job| stored_bytes(job, false));
        let [counting, placing] = INSTRUCTIONS.map(|each| each * boxes * BOX_ENTRIES);
        let step = |step, workgroups: u64, bytes, instructions| {
            let work = work(bytes, instructions, workgroups * WORKGROUP);
            Step { step, source, digit, stores: false, workgroups, workgroup: WORKGROUP, held: HELD, run: 1, work }
        };
        // Only counting can take the entries in any order, and so in runs.
        let count = Step { run: source.run(tile, HELD), ..step(SortStep::Count, boxes, loaded, counting) };
        let scan = step(SortStep::Scan, source.lines * digit.values(), 2 * histogram_bytes(source), 0);
        let place = Step { stores: to.is_none(), ..step(SortStep::Place { scanned }, boxes, loaded + stored, placing) };
        [Some(count), scanned.then_some(scan), Some(place)].into_iter().flatten()
    }

    pub fn dispatch(self, tile: &Tile, step: Step) -> Dispatch {
        let kind = step.step;
        step.dispatch(tile, self.params(tile), |launch| self.bind(kind, launch))
    }

    pub fn bind(self, step: SortStep, launch: &mut Launch) {
        let (places, counters) = (matches!(step, SortStep::Place { .. }), counters(self.boxes()) * self.digit.values());
        launch.array(Role::Histogram, WORDS, self.histogram, self.source.lines * counters, !places);
        Entries { slot: self.to.filter(|_| places), ..self.source }.bind(launch, Role::Sorted);
        if let Some(slot) = self.disorder {
            launch.array(Role::Disorder, WORDS, slot, 1, false);
        }
    }

    pub fn params(self, tile: &Tile) -> PartitionParams {
        let (boxes, values) = (self.boxes(), self.digit.values());
        let [range_boxes, ranges] = ranges(boxes);
        let [range_boxes, digit_stride, box_stride] =
            if self.is_scanned(tile) { [range_boxes, range_boxes * ranges, ranges] } else { [boxes + 1, 1, values] };
        PartitionParams {
            boxes: FastDivisor(boxes),
            values: word(values),
            range_boxes: FastDivisor(range_boxes),
            line_counters: word(counters(boxes) * values),
            digit_stride: word(digit_stride),
            box_stride: word(box_stride),
        }
    }
}
