//! Top-k by radix select: a workgroup lists the entries of a line that can be kept, and only those are sorted.
//!
//! `sort/select.wgsl` reads a line twice if the first digit narrows it down enough, and at worst once more for each digit.

use super::merge_sort::{self, Shape};
use super::steps::{Digit, Entries, Step, work};
use super::{radix, rows};
use crate::kernel::{Role, SortStep, uniform, word};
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

uniform! {
    struct SelectParams {
        /// The entries that are listed for each line, padding included.
        pub room: u32,
        /// The most significant is the first.
        pub digits: Vec<Digit>,
        pub rounds: u32,
    }
}

pub fn offer(tile: &Tile) -> Option<Offer> {
    let job = tile.job.as_sort()?;
    let all = Entries::of(job);
    // With some room to spare, a coarse bound will do.
    let room = (job.kept() * tile.target.tuning.selected_percent / 100).next_multiple_of(HELD);
    if 2 * room > all.each || all.each > MOST_TURNS * HELD * workgroup(tile, all) {
        return None;
    }
    let mut stages = Stages::new(tile.scratch);
    let mut listed = Entries { each: room, slot: Some(Slot::Scratch(tile.scratch.next_slot())), ..all };
    let mut shape = Shape::of(tile, job, listed);
    if shape.is_none() {
        // A longer list would need a slower sort, or make that slower.
        listed.each = job.kept();
        shape = Shape::of(tile, job, listed);
    }
    stages.buffer(listed.bytes());
    stages.dispatch(dispatch(tile, job, all, listed));
    match shape {
        Some(shape) => stages.dispatch(merge_sort::dispatch(tile, job, listed, shape)),
        None => radix::sort(tile, job, &mut stages, listed),
    }
    Some(rows::or_in_rows(tile, job, radix::within_room(tile, job, stages), offer))
}

/// The lines of all running workgroups should stay in the cache between the passes, so long ones get large workgroups.
fn workgroup(tile: &Tile, all: Entries) -> u64 {
    (all.each / HELD).next_power_of_two().min(tile.target.large_workgroup()).max(SMALLEST_WORKGROUP)
}

fn dispatch(tile: &Tile, job: SortJob, all: Entries, listed: Entries) -> Dispatch {
    let (digit_bits, workgroup) = (DIGIT_BITS[usize::from(all.each >= LONG_LINE)], workgroup(tile, all));
    let mut digits = Vec::from_iter(Digit::of_positions(job, digit_bits).chain(Digit::of_keys(job, digit_bits)));
    digits.reverse();
    let rounds = word(digits.len() as u64);
    // The length of the array is part of the kernel, so it is that of the most digits.
    digits.resize(96usize.div_ceil(DIGIT_BITS[0] as usize), Digit::default());

    // It usually takes two rounds and the list. The cache serves the later passes about twice as fast as memory.
    let each_pass = INSTRUCTIONS[0] * all.each.next_multiple_of(workgroup * HELD) + INSTRUCTIONS[1] * workgroup;
    let step = Step {
        step: SortStep::Select { digit_bits },
        source: all,
        digit: Digit::default(),
        stores: false,
        workgroups: all.lines,
        workgroup,
        held: HELD,
        run: all.run(tile, HELD),
        work: work(
            2 * all.loaded_bytes(tile, false) + listed.bytes(),
            3 * all.lines * each_pass,
            all.lines * workgroup,
        ),
    };
    let params = SelectParams { room: word(listed.each), digits, rounds };
    step.dispatch(tile, params, |launch| listed.bind(launch, Role::Sorted))
}
