//! Dispatches of `sort.wgsl`.

use super::{Planner, no_operator};
use crate::kernel::{Holds, Param, Sort, SortStep, Traversal, WORD};
use crate::plan::Slot;
use crate::plan::job::Job;
use crate::plan::launch::Launch;

/// A key and the offset of a source.
pub(super) const ENTRY: Holds = Holds::Plain("vec2<u32>", 2 * WORD);

const WORDS: Holds = Holds::Plain("u32", WORD);

/// The shader's, which also limits a digit.
const WORKGROUP: u64 = 256;

pub(super) struct Sorted {
    pub entries: Slot,
    pub starts: Slot,
}

impl Planner<'_> {
    /// Sorts the `entries` in the scratch buffer of that name, whose keys are below `keys`, into `groups`.
    pub(super) fn sort(&mut self, entries: u64, keys: u64, groups: u64) -> Sorted {
        let [mut full, mut spare] = ["entries", "spare entries"].map(|name| Slot::Scratch(self.slot(name)));
        let (target, job) = (self.target, Job::new(no_operator(), Vec::new(), Vec::new()));
        let rounds = target.tuning.sort_rounds;
        let tiles = entries.div_ceil(rounds * WORKGROUP);
        let counts = (tiles > 1 && keys > 1).then(|| Slot::Scratch(self.slot("digit counts")));
        let kernel = |step, after| Traversal::Sort(Sort { step, rounds, after });

        let bits = keys.next_power_of_two().ilog2();
        let digit_bits = bits.div_ceil(bits.div_ceil(WORKGROUP.ilog2()).max(1)).max(1);
        let steps = [
            counts.map(|_| (SortStep::Count, tiles)),
            (tiles > target.tuning.unscanned_tiles.max(1)).then_some((SortStep::Scan, 1 << digit_bits)),
            Some((SortStep::Place, tiles)),
        ];
        for shift in (0..bits).step_by(digit_bits as usize) {
            let mut before = None;
            for (step, workgroups) in steps.into_iter().flatten() {
                let mut launch = Launch::new(&job, target);
                launch.array("entries", ENTRY, full, entries, false);
                if let Some(counts) = counts {
                    launch.array("counts", WORDS, counts, (tiles + 1) << digit_bits, step != SortStep::Place);
                }
                if step == SortStep::Place {
                    launch.array("sorted", ENTRY, spare, entries, true);
                }
                let mask = (1 << digit_bits) - 1;
                for (name, value) in [("entries", entries), ("tiles", tiles), ("shift", shift.into()), ("mask", mask)] {
                    launch.params.set(name, Param::word(value));
                }
                self.tiler.push(launch.finish(kernel(step, before.replace(step)), workgroups, entries * ENTRY.size()));
            }
            (full, spare) = (spare, full);
        }

        let mut launch = Launch::new(&job, target);
        launch.array("entries", ENTRY, full, entries, false);
        launch.array("starts", WORDS, spare, groups + 1, true);
        launch.status(false);
        for (name, value) in [("entries", entries), ("groups", groups), ("by_entry", (groups < keys).into())] {
            launch.params.set(name, Param::word(value));
        }
        self.tiler.push(launch.finish(kernel(SortStep::Starts, None), (groups + 1).div_ceil(WORKGROUP), groups * WORD));
        Sorted { entries: full, starts: spare }
    }
}
