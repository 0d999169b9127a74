//! Shares a tile's microtiles out among invocations, teams and splits.
//!
//! Unless they say otherwise, the constants here were tuned on the benchmark's reductions, on an H100 or H200.

use super::axes::Axes;
use super::microtile::{Microtile, evened};
use crate::kernel::{CombineCost, Holds, Loading, WORD};
use crate::plan::device::{Target, Tuning};
use crate::plan::ir::Job;

/// The most iterations of an invocation's loop, which bounds the rounding error of a sum.
const MOST_ITERATIONS: u64 = 32;

/// An invocation requests this many bytes before it uses the first, but in no more than so many microtiles.
const UNROLLED_BYTES: u64 = 64;
const MOST_UNROLLED: u64 = 8;

/// After this many iterations, taking the last few microtiles one by one costs less than checking every microtile.
const MANY_ITERATIONS: u64 = 4;

/// Beyond this many invocations, each does more instead.
const PLENTY_INVOCATIONS: u64 = 1 << 19;

/// This many teammates cover a cache line of 128 bytes, with a vec4 each.
const ROW_TEAM: u64 = 8;

/// The microtiles of a short row that one invocation takes.
const SHORT_ROW_MICROTILES: u64 = 4;

/// The rows of a small window that one invocation takes, and the same where states are costly to merge. These two were
/// tuned on pools without overlap.
const WINDOW_ROWS: u64 = 2;
const COSTLY_WINDOW_ROWS: u64 = 8;

/// The adjacent bytes that the teams of a workgroup should read between them.
const ADJACENT_BYTES: u64 = 256;

pub struct Teams {
    pub workgroup: u64,
    /// Whether the kernel can merge the states of teammates. A generic one can even where `size` is 1.
    pub teamwork: bool,
    /// The invocations of a team.
    pub size: u64,
    pub per_workgroup: u64,
    /// The vectors of the tile, each of which has one team in each split.
    pub vectors: u64,
    /// The microtiles of a vector, those in a split, and those that an invocation loads in one iteration.
    pub microtiles: u64,
    pub per_split: u64,
    pub unroll: u64,
    /// What `unroll` would be if the iterations did not have to be equal.
    most_unrolled: u64,
    pub splits: u64,
}

impl Teams {
    pub fn choose(job: &Job, axes: &Axes, microtile: &Microtile, target: &Target) -> Self {
        let vectors: u64 = axes.vectors(microtile.items).product();
        let microtiles: u64 = axes.microtiles(microtile.run).product();
        let quota = Quota::new(job, microtile, vectors * microtiles, target);

        // A team is as large as the quota asks, as far as its workgroup has room.
        let (merging_workgroup, largest) = room(job, axes, microtile, target);
        let wanted = microtiles.div_ceil(quota.usual).max(smallest_team(job, axes, microtile, microtiles));
        let mut size = wanted.next_power_of_two().min(largest);

        let teamwork = size > 1 || (microtile.generic && !job.operator.describe().copies);
        let workgroup = if teamwork { merging_workgroup } else { target.tuning.workgroup };
        let mut per_workgroup = workgroup / size;
        if !microtile.adjacent_teammates {
            // With few vectors, teams that want to be larger take the invocations that would be idle.
            per_workgroup = per_workgroup.min(vectors);
            if teamwork && size == largest {
                size = workgroup / per_workgroup;
            }
        }

        let one_pass = microtiles <= size * quota.to_save_a_pass(vectors * size, &target.tuning);
        let per_split = if one_pass { microtiles.max(1) } else { size * quota.usual };
        let unroll = evened(per_split.div_ceil(size), quota.unroll);
        let splits = microtiles.div_ceil(per_split).max(1);
        let most_unrolled = quota.unroll;
        Self { workgroup, teamwork, size, per_workgroup, vectors, microtiles, per_split, unroll, most_unrolled, splits }
    }

    /// Teams that fill their workgroup and hold all microtiles of their vector at once, `unroll` in each invocation.
    pub fn holding(job: &Job, axes: &Axes, microtile: &Microtile, target: &Target) -> Option<Self> {
        let vectors: u64 = axes.vectors(microtile.items).product();
        let microtiles: u64 = axes.microtiles(microtile.run).product();
        let taps = microtile.items * microtile.run;
        let by_registers = target.tuning.held_bytes / (taps * job.tap_bytes()).max(2 * WORD);
        let most = by_registers.min(target.most_taps_through(&job.operator.formulas) / taps).max(1);

        let (workgroup, largest) = room(job, axes, microtile, target);
        let aim = if microtile.generic { 1 } else { most.div_ceil(2) };
        let wanted = microtiles.div_ceil(aim).max(smallest_team(job, axes, microtile, microtiles));
        let size = wanted.next_power_of_two().min(largest);
        let needed = microtiles.div_ceil(size);
        // Small tiles share a few kernels between all lengths.
        let unroll = if microtile.generic { needed.next_power_of_two().min(most) } else { needed };
        let (teamwork, per_workgroup) = (size > 1 || microtile.generic, workgroup / size);
        let (per_split, most_unrolled, splits) = (microtiles, unroll, 1);
        let teams = Self {
            workgroup,
            teamwork,
            size,
            per_workgroup,
            vectors,
            microtiles,
            per_split,
            unroll,
            most_unrolled,
            splits,
        };
        (needed <= most).then_some(teams)
    }

    /// The microtiles in an iteration of a loop without checks, if one pays. Without such a loop, an argmax over a
    /// vocabulary takes 1.12 times as long on an H100 under CUDA.
    pub fn whole_unroll(&self, ragged_runs: bool) -> Option<u64> {
        if self.unroll == 1 && !ragged_runs {
            return None;
        }
        if !ragged_runs && self.microtiles.is_multiple_of(self.size * self.unroll) {
            return Some(self.unroll);
        }
        let own = self.per_split.div_ceil(self.size);
        (own >= MANY_ITERATIONS * self.most_unrolled).then_some(self.most_unrolled)
    }

    pub fn workgroups_per_split(&self) -> u64 {
        self.vectors.div_ceil(self.per_workgroup)
    }
}

/// The largest workgroup whose states fit its memory, and the largest team that leaves room for enough others.
fn room(job: &Job, axes: &Axes, microtile: &Microtile, target: &Target) -> (u64, u64) {
    let states_that_fit = u64::from(target.workgroup_bytes) / (microtile.items * job.operator.state_bytes());
    let workgroup = target.tuning.workgroup.min(1 << states_that_fit.ilog2());
    let teams = fewest_teams(job, axes, microtile).min(axes.vectors(microtile.items).product()).min(workgroup);
    (workgroup, workgroup / teams.next_power_of_two())
}

/// How many microtiles one invocation should fold.
struct Quota {
    /// The most in one iteration.
    unroll: u64,
    /// Enough to hide the cost of merging with its team.
    ample: u64,
    /// As many, or fewer if the device would not be busy otherwise.
    usual: u64,
}

impl Quota {
    /// For a tile with a `total` of so many microtiles.
    fn new(job: &Job, microtile: &Microtile, total: u64, target: &Target) -> Self {
        let (tuning, taps) = (&target.tuning, microtile.items * microtile.run);
        let bytes = taps * job.tap_bytes();
        let wanted = (UNROLLED_BYTES / bytes).min(target.most_taps_through(&job.operator.formulas) / taps);
        let unroll = if microtile.generic { 1 } else { wanted.clamp(1, MOST_UNROLLED) };
        let state_bytes = microtile.items * job.operator.bare_state_bytes();
        let hides_merging = tuning.invocation_bytes.max(tuning.merge_ratio * state_bytes) / bytes;
        let ample = hides_merging.max(total / PLENTY_INVOCATIONS).min(MOST_ITERATIONS * unroll);
        let usual = ample.min(total / tuning.busy_invocations).max(1).next_multiple_of(unroll);
        Self { unroll, ample, usual }
    }

    /// A second pass costs more than a longer loop, if the loop is short or so many `invocations` keep the device busy.
    fn to_save_a_pass(&self, invocations: u64, tuning: &Tuning) -> u64 {
        let busy = invocations >= tuning.busy_invocations;
        let stretched = if busy { self.ample * tuning.stretch } else { self.ample.max(self.unroll * tuning.stretch) };
        stretched.clamp(1, MOST_ITERATIONS * self.unroll)
    }
}

/// The teammates that should read a vector's `microtiles` side by side, so that they use a cache line while it is near.
fn smallest_team(job: &Job, axes: &Axes, microtile: &Microtile, microtiles: u64) -> u64 {
    let in_row = axes.taps[0].len.div_ceil(microtile.run);
    if microtile.adjacent_teammates && !microtile.generic && in_row > 1 {
        return (in_row / SHORT_ROW_MICROTILES).clamp(2, ROW_TEAM).min(microtiles).max(1);
    }
    if microtile.loading == Loading::Dense && !microtile.adjacent_teammates && microtiles > SHORT_ROW_MICROTILES {
        let cheap = job.operator.bare_state_bytes() == WORD || job.operator.describe().combine == CombineCost::Low;
        let rows = if cheap { WINDOW_ROWS } else { COSTLY_WINDOW_ROWS };
        return (microtiles / rows).clamp(1, ROW_TEAM);
    }
    1
}

/// The teams that a workgroup needs to read enough adjacent bytes, since each continues the reads of the one before.
fn fewest_teams(job: &Job, axes: &Axes, microtile: &Microtile) -> u64 {
    // Small tiles and states are in the cache, where the order of reads matters less than a further pass.
    if microtile.generic || matches!(job.x().holds, Holds::States(_)) {
        return 1;
    }
    let taps = if microtile.adjacent_teammates { axes.taps[0].len } else { 1 };
    ADJACENT_BYTES.div_ceil((taps * microtile.items * job.x().size()).max(1))
}
