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

/// The most taps that an invocation holds of a small tile. It loads them one by one, which is slow to compile.
const MOST_HELD_GENERIC: u64 = 16;

/// A skewed row has so many edges, each of which takes a teammate.
const EDGES: u64 = 2;

pub struct Teams {
    pub workgroup: u64,
    /// Whether the kernel can merge the states of teammates. A generic one can even where `size` is 1.
    pub teamwork: bool,
    /// The invocations of a team.
    pub size: u64,
    pub per_workgroup: u64,
    /// The vectors of the tile, each of which has one team in each split.
    pub vectors: u64,
    /// Those that a team takes in turn.
    pub vectors_per_team: u64,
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
        let (merging_workgroup, largest) = room(job, axes, microtile, target.tuning.workgroup, target);
        let wanted = microtiles.div_ceil(quota.usual).max(smallest_team(job, axes, microtile, microtiles));
        let mut size = wanted.next_power_of_two().min(largest);

        let teamwork = size > 1 || microtile.generic;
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
        let whole = Self::filling(axes, microtile, workgroup, size, unroll);
        Self { teamwork, per_workgroup, per_split, most_unrolled: quota.unroll, splits, ..whole }
    }

    /// Teams of this `size` that fill a `workgroup`, with one split.
    fn filling(axes: &Axes, microtile: &Microtile, workgroup: u64, size: u64, unroll: u64) -> Self {
        let microtiles = axes.microtiles(microtile.run).product();
        Self {
            workgroup,
            teamwork: size > 1,
            size,
            per_workgroup: workgroup / size,
            vectors: axes.vectors(microtile.items).product(),
            vectors_per_team: 1,
            microtiles,
            per_split: microtiles,
            unroll,
            most_unrolled: unroll,
            splits: 1,
        }
    }

    /// Teams that hold all microtiles of their vector at once: `unroll` in each invocation, and at most so many taps.
    pub fn holding(job: &Job, axes: &Axes, microtile: &Microtile, most_taps: u64, target: &Target) -> Option<Self> {
        let microtiles: u64 = axes.microtiles(microtile.run).product();
        let most = (most_taps / (microtile.items * microtile.run)).max(1);
        let (workgroup, largest) = room(job, axes, microtile, target.tuning.workgroup, target);
        if microtile.generic {
            // Small tiles share a few kernels between all lengths.
            let size = microtiles.next_power_of_two().min(largest);
            let held = microtiles.div_ceil(size).next_power_of_two();
            let teams = Self { teamwork: true, ..Self::filling(axes, microtile, workgroup, size, held) };
            return (held <= most.min(MOST_HELD_GENERIC)).then_some(teams);
        }
        let size = microtiles.div_ceil(most).max(row_team(axes, microtile)).next_power_of_two().min(largest);
        let teams = if size == 1 { 1 } else { workgroup / largest };
        let workgroup = (teams * size).max(small_workgroup(target)).min(workgroup);
        let held = microtiles.div_ceil(size);
        (held <= most).then(|| Self::filling(axes, microtile, workgroup, size, held)).filter(|it| it.has_edges_of(axes))
    }

    /// Teams so large that a GPU runs few at once, if there are enough of them to keep it busy.
    pub fn revisiting(job: &Job, axes: &Axes, microtile: &Microtile, target: &Target) -> Option<Self> {
        let microtiles: u64 = axes.microtiles(microtile.run).product();
        let (workgroup, largest) = room(job, axes, microtile, target.large_workgroup(), target);
        let most_unrolled = Quota::new(job, microtile, 0, target).unroll;
        // The smaller workgroups are, the more of them overlap their two passes on one multiprocessor.
        let microtile_bytes = microtile.items * microtile.run * job.tap_bytes();
        let wanted = (microtiles * microtile_bytes).div_ceil(target.tuning.cached_bytes / 2);
        let size = wanted.next_power_of_two().min(largest);
        let own = microtiles.div_ceil(size);
        let teams = Self::filling(axes, microtile, workgroup / largest * size, size, evened(own, most_unrolled));
        let bytes = own * microtile_bytes;
        let is_busy = 2 * teams.vectors * size >= target.tuning.busy_invocations;
        (is_busy && !microtile.generic && bytes <= target.tuning.cached_bytes)
            .then_some(teams)
            .filter(|it| it.has_edges_of(axes))
    }

    fn has_edges_of(&self, axes: &Axes) -> bool {
        !axes.skewed || self.size >= EDGES
    }

    /// For a map, in which each invocation takes `unroll` microtiles, with about so many taps, and has no loop.
    pub fn mapping(axes: &Axes, microtile: &Microtile, taps: u64, target: &Target) -> Self {
        let workgroup = if microtile.staged { small_workgroup(target) } else { target.tuning.workgroup };
        let microtiles: u64 = axes.microtiles(microtile.run).product();
        let most = (taps / (microtile.items * microtile.run)).max(1);
        let size = if microtile.adjacent_teammates {
            microtiles.div_ceil(most).max(row_team(axes, microtile)).next_power_of_two().min(workgroup)
        } else {
            (workgroup / axes.vectors(microtile.items).product::<u64>()).clamp(1, microtiles)
        };
        let unroll = evened(microtiles.div_ceil(size), most);
        let splits = microtiles.div_ceil(size * unroll);
        Self { per_split: size * unroll, splits, ..Self::filling(axes, microtile, workgroup, size, unroll) }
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
        self.vectors.div_ceil(self.per_workgroup * self.vectors_per_team)
    }
}

/// Few invocations wait for each other in a workgroup of this size.
pub fn small_workgroup(target: &Target) -> u64 {
    target.tuning.workgroup / 2
}

/// The largest workgroup up to `most` whose states fit its memory, and the largest team that leaves room for enough others.
fn room(job: &Job, axes: &Axes, microtile: &Microtile, most: u64, target: &Target) -> (u64, u64) {
    let states_that_fit = u64::from(target.workgroup_bytes) / (microtile.items * job.operator.state_bytes());
    let workgroup = most.min(1 << states_that_fit.ilog2());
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

/// The teammates that should access a row side by side if each does so only once: enough to cover a cache line.
fn row_team(axes: &Axes, microtile: &Microtile) -> u64 {
    match (axes.skewed, microtile.adjacent_teammates) {
        // A warp takes as long over the edges of many rows as over those of one.
        (true, _) => EDGES,
        (_, true) => (axes.taps[0].len / microtile.run).min(ROW_TEAM),
        _ => 1,
    }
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
