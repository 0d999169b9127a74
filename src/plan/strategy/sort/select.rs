//! Top-k by radix select: a workgroup lists the entries of a line that can be kept, and only those are sorted.
//!
//! `sort/select.wgsl` reads a line twice if the first digit narrows it down enough, and at worst once more for each digit.
//! Where many are kept, a sample gives the bound, and nearly every line is read once.

use super::merge_sort::{self, Shape};
use super::partition::WORDS;
use super::steps::{Digit, Entries, Step, work};
use super::{radix, rows};
use crate::kernel::{Role, SortStep, WORD, uniform, word};
use crate::plan::device::Work;
use crate::plan::ir::SortJob;
use crate::plan::output::{Dispatch, Slot};
use crate::plan::tile::{Offer, Stages, Tile};

/// The bits of a digit in short lines, and from so many entries on. The first then has two bits of an f32's fraction.
const DIGIT_BITS: [u32; 2] = [8, 11];
const LONG_LINE: u64 = 1 << 12;

/// The entries that an invocation loads before it looks at any, and the most times that it does so in a pass.
const HELD: u64 = 16;
const MOST_TURNS: u64 = 1 << 10;

/// A workgroup has an invocation for each group of bins.
const SMALLEST_WORKGROUP: u64 = 64;

/// For each entry in a pass, and for each invocation in a round.
const INSTRUCTIONS: [u64; 2] = [14, 100];

/// A sample has so many of the kept entries if twice as many can be listed. Either limit then lies four standard
/// deviations from the bound that is aimed for.
const SAMPLED: f64 = 128.0;

uniform! {
    struct SelectParams {
        /// The entries that can be listed for each line.
        pub room: u32,
        /// One run in so many is counted, and from `fewest` to `most` of the entries in those lie within the bound.
        pub sample_stride: u32,
        pub fewest: u32,
        pub most: u32,
        /// The most significant is the first.
        pub digits: Vec<Digit>,
        pub rounds: u32,
    }
}

pub fn offer(tile: &Tile) -> Option<Offer> {
    let job = tile.job.as_sort()?;
    let all = Entries::of(job);
    // With some room to spare, a coarse bound will do.
    let wanted = (job.kept() * tile.target.tuning.selected_percent / 100).min(all.each / 2);
    if 3 * job.kept() > all.each || all.each > MOST_TURNS * HELD * workgroup(tile, all) {
        return None;
    }
    let mut stages = Stages::new(tile.scratch);
    let listing = |each: u64| Entries { each, slot: Some(Slot::Scratch(tile.scratch.next_slot())), ..all };
    // A longer list would need a slower sort, or make that slower.
    let rooms = [wanted, 1 << wanted.ilog2()].into_iter().filter(|&room| room >= job.kept());
    let sorting = rooms.map(listing).find_map(|listed| Some((listed, Shape::of(tile, job, listed)?)));
    let listed = sorting.map_or(listing(job.kept()), |(listed, _)| listed);
    stages.buffer(listed.bytes());
    let mut counts = || Slot::Scratch(stages.buffer(all.lines * WORD));
    let exact = Select { all, listed, counts: counts(), sample_stride: 1, retries: None };
    match sample_stride(job, listed) {
        1 => stages.dispatch(exact.dispatch(tile, job)),
        sample_stride => {
            let sampling = Select { counts: counts(), sample_stride, ..exact };
            stages.dispatch(sampling.dispatch(tile, job));
            stages.dispatch(Select { retries: Some(sampling.counts), ..exact }.dispatch(tile, job));
        }
    }
    match sorting {
        Some((_, shape)) => stages.dispatch(merge_sort::dispatch(tile, job, listed, shape, Some(exact.counts))),
        None => radix::sort(tile, job, &mut stages, listed),
    }
    Some(rows::or_in_rows(tile, job, radix::within_room(tile, job, stages), offer))
}

/// It is odd, so that it shares no factor with the periods that data usually has.
fn sample_stride(job: SortJob, listed: Entries) -> u64 {
    let spare = (listed.each as f64 / job.kept() as f64 - 1.0).min(1.0);
    ((job.kept() as f64 * spare * spare / SAMPLED) as u64).saturating_sub(1) | 1
}

/// The lines of all running workgroups should stay in the cache between the passes, so long ones get large workgroups.
fn workgroup(tile: &Tile, all: Entries) -> u64 {
    (all.each / HELD).next_power_of_two().min(tile.target.large_workgroup()).max(SMALLEST_WORKGROUP)
}

#[derive(Clone, Copy)]
struct Select {
    all: Entries,
    listed: Entries,
    /// How many entries it has listed for each line.
    counts: Slot,
    sample_stride: u64,
    /// The counts of a select that has sampled.
    retries: Option<Slot>,
}

impl Select {
    fn dispatch(self, tile: &Tile, job: SortJob) -> Dispatch {
        let Self { all, listed, sample_stride, .. } = self;
        let samples = sample_stride > 1;
        let digit_bits = DIGIT_BITS[usize::from(all.each >= LONG_LINE)];
        // Lines that are read once need not stay in the cache.
        let has_plenty = samples && all.lines * tile.target.tuning.workgroup >= tile.target.tuning.busy_invocations / 2;
        let fewest = tile.target.tuning.workgroup.max(SMALLEST_WORKGROUP).max(all.each.div_ceil(MOST_TURNS * HELD));
        let workgroup = workgroup(tile, all).min(if has_plenty { fewest.next_power_of_two() } else { u64::MAX });
        let step = Step {
            step: SortStep::Select { digit_bits },
            source: all,
            digit: Digit::default(),
            stores: false,
            workgroups: all.lines,
            workgroup,
            held: HELD,
            run: all.run(tile, HELD),
            work: self.work(tile, workgroup),
        };

        let mut digits = Vec::from_iter(Digit::of_positions(job, digit_bits).chain(Digit::of_keys(job, digit_bits)));
        digits.reverse();
        let rounds = word(digits.len() as u64);
        // The length of the array is part of the kernel, so it is that of the most digits.
        digits.resize(96usize.div_ceil(DIGIT_BITS[0] as usize), Digit::default());
        let aim = (job.kept() * listed.each).isqrt() / sample_stride;
        let [fewest, most] =
            if samples { [aim - aim / 32, aim + aim / 16] } else { [job.kept(), listed.each] }.map(word);
        let params =
            SelectParams { room: word(listed.each), sample_stride: word(sample_stride), fewest, most, digits, rounds };
        step.dispatch(tile, params, |launch| {
            listed.bind(launch, Role::Sorted);
            launch.array(Role::Listed, WORDS, self.counts, all.lines, true);
            self.retries.into_iter().for_each(|slot| launch.array(Role::Counts, WORDS, slot, all.lines, false));
        })
    }

    /// It usually takes two rounds and the list. The cache serves the later passes about twice as fast as memory.
    fn work(self, tile: &Tile, workgroup: u64) -> Work {
        let Self { all, listed, sample_stride, .. } = self;
        if self.retries.is_some() {
            return Work::streaming(all.lines * WORD);
        }
        let each_pass = INSTRUCTIONS[0] * all.each.next_multiple_of(workgroup * HELD);
        let instructions = each_pass + 2 * each_pass / sample_stride + 3 * INSTRUCTIONS[1] * workgroup;
        let loaded = all.loaded_bytes(tile, false);
        work(loaded + loaded / sample_stride + listed.bytes(), all.lines * instructions, all.lines * workgroup)
    }
}
