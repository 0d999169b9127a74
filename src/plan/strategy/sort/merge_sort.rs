//! Sorts lines in workgroup memory. `sort/merge_sort.wgsl` says how.
//!
//! It applies to lines that a workgroup can hold, and to any of which it keeps no more than an invocation holds.

use super::partition::WORDS;
use super::rows;
use super::steps::{Digit, Entries, Step, stored_bytes, work};
use crate::kernel::{FastDivisor, Role, SortStep, uniform};
use crate::plan::device::Target;
use crate::plan::ir::SortJob;
use crate::plan::output::{Dispatch, Slot};
use crate::plan::tile::{Offer, Tile};

/// The most entries that an invocation holds. Its networks are unrolled, and grow faster than that.
const MOST_HELD: u64 = 16;

/// The most rounds of an invocation, which keeps its loops short.
const MOST_ROUNDS: u64 = 1 << 10;

/// A team of this many loads whole sectors of a row, and so many lines side by side fill one.
const ROW_TEAM: u64 = 2;
const NEIGHBOURS: u64 = 4;

uniform! {
    struct MergeSortParams {
        /// The invocations of a team, the teams of a workgroup, and the results of a line.
        pub team: FastDivisor,
        pub teams: FastDivisor,
        pub results: FastDivisor,
        /// Neighbouring invocations take neighbouring lines.
        pub loads_across: bool,
        pub stores_across: bool,
    }
}

pub fn offer(tile: &Tile) -> Option<Offer> {
    let job = tile.job.as_sort()?;
    let entries = Entries::of(job);
    let shape = Shape::of(tile, job, entries)?;
    let offer = tile.offer(dispatch(tile, job, entries, shape, None));
    Some(if shape.teams() < NEIGHBOURS { rows::or_in_rows(tile, job, offer, self::offer) } else { offer })
}

/// The most entries that a workgroup can hold, with so many in each invocation.
fn capacity(target: &Target, entries: Entries, held: u64) -> u64 {
    let fitting = u64::from(target.workgroup_bytes) / entries.entry_bytes();
    (1 << fitting.ilog2()).min(held * target.large_workgroup())
}

#[derive(Clone, Copy)]
pub struct Shape {
    held: u64,
    team: u64,
    workgroup: u64,
}

impl Shape {
    pub fn of(tile: &Tile, job: SortJob, entries: Entries) -> Option<Self> {
        let (target, tuning) = (tile.target, &tile.target.tuning);
        let largest_team = |held: u64| capacity(target, entries, held) / held;
        let shape = |held: u64, team: u64| {
            // Teams that are no power of two leave some invocations idle, and fewer in a large workgroup.
            let workgroup = team.next_power_of_two().max(tuning.workgroup).min(largest_team(held));
            Self { held, team, workgroup }
        };
        let usual = tuning.sorted_entries.min(entries.each.next_power_of_two());
        if job.kept() > MOST_HELD {
            let held = [usual, MOST_HELD].into_iter().find(|&held| entries.each <= capacity(target, entries, held))?;
            return Some(shape(held, entries.each.div_ceil(held)));
        }
        // Small teams merge least, so they are only as large as it takes to keep the GPU busy.
        let held = usual.max(job.kept().next_power_of_two());
        let loads = entries.each.div_ceil(held);
        let coalescing = if entries.slot.is_none() && job.interleaves(job.x()) { 1 } else { ROW_TEAM };
        let wanted = (tuning.busy_invocations / entries.lines).max(loads.div_ceil(MOST_ROUNDS)).max(coalescing);
        let team = wanted.next_power_of_two().min(loads).min(largest_team(held));
        (loads <= team * MOST_ROUNDS).then(|| shape(held, team))
    }

    fn teams(self) -> u64 {
        self.workgroup / self.team
    }

    /// For each line.
    fn instructions(self, entries: Entries, kept: u64) -> u64 {
        // To load an entry, for its share of a network, and for one merge.
        let [load, network, merge] =
            if entries.words == 1 { [8, 5, 16] } else { [8, 15, 28].map(|it| it * entries.words / 2) };
        let rounds = entries.each.div_ceil(self.team * self.held);
        let levels = u64::from(self.team.next_power_of_two().ilog2());
        // A merge of a few entries keeps as many invocations from other work as would take part in a whole one.
        let whole_levels = levels.min(u64::from(kept.max(32 * self.held).ilog2() - self.held.ilog2()) + 1);
        self.team * self.held * (rounds * (load + network) + (rounds - 1) * network + whole_levels * merge) + 30 * kept
    }
}

/// Each line has as many `entries` as are `listed`, if they are.
pub fn dispatch(tile: &Tile, job: SortJob, entries: Entries, shape: Shape, listed: Option<Slot>) -> Dispatch {
    let Shape { held, team, workgroup } = shape;
    let loads_across = entries.slot.is_none() && job.interleaves(job.x());
    let stores_across = job.interleaves(job.y());
    let coalesces = shape.teams() >= NEIGHBOURS;
    let bytes = entries.loaded_bytes(tile, loads_across && coalesces) + stored_bytes(job, stores_across && coalesces);
    let step = Step {
        step: SortStep::MergeSort { in_rounds: entries.each > team * held },
        source: entries,
        digit: Digit::default(),
        stores: true,
        workgroups: entries.lines.div_ceil(shape.teams()),
        workgroup,
        held,
        run: entries.run(tile, held),
        work: work(bytes, entries.lines * shape.instructions(entries, job.kept()), entries.lines * team),
    };
    let params = MergeSortParams {
        team: FastDivisor(team),
        teams: FastDivisor(shape.teams()),
        results: FastDivisor(job.kept()),
        loads_across,
        stores_across,
    };
    step.dispatch(tile, params, |launch| {
        listed.into_iter().for_each(|slot| launch.array(Role::Listed, WORDS, slot, entries.lines, false))
    })
}
