//! Shares out the microtiles of a scan among workgroups, teams and steps.

use super::microtile::{Lines, MOST_TOTALS, Microtile};
use crate::kernel::CACHE_LINE;

/// The most steps of a team, and of an invocation by itself. For accuracy, `scan.wgsl` combines at most 32 totals in
/// turn, and a team does so on two levels.
const TEAM_STEPS: u64 = 1024;
const LONE_STEPS: u64 = 32;

/// The most totals of earlier splits that a teammate combines before it starts.
const TOTALS_PER_MATE: u64 = 32;

/// The gap between the arrays of totals spreads those of neighbouring seats over the banks of workgroup memory.
const ROW_GAPS: u64 = 16;
const COLUMN_GAP: u64 = 8;

/// One invocation in so many may be a teammate. The fewer scan the totals, the fewer instructions that takes.
const SPREADS: [u64; 3] = [1, 2, 4];

/// So many invocations that share a line access whole cache lines of it.
const COALESCING_HOLDERS: u64 = 8;

/// Lines are split if they make fewer workgroups than this fraction of those that keep the device busy.
const IDLE_SHARE: u64 = 8;

/// Splits and smaller teams aim for this many times those.
const WAVES: u64 = 4;

/// Invocations work alone if there are vectors for this fraction of those that keep the device busy.
const LONE_SHARE: u64 = 4;

/// So many steps take less time than the dispatch that splits would add.
const UNSPLIT_STEPS: u64 = 4;

/// The bytes of adjacent lines that a workgroup takes.
const STRIP: u64 = CACHE_LINE;

/// The fewest invocations that hold a long row.
const ROW_HOLDERS: u64 = 16;

/// A step costs as much as this many rounds of its teams, beside those.
const ROUNDS_PER_STEP: u64 = 4;

#[derive(Clone, Copy)]
pub struct Teams {
    pub microtile: Microtile,
    pub workgroup: u64,
    pub teamwork: bool,
    /// The invocations for each teammate, and the teammates of a line.
    pub spread: u64,
    pub size: u64,
    pub vectors: u64,
    pub splits: u64,
    pub split_len: u64,
    pub steps: u64,
}

impl Teams {
    /// While one workgroup waits at a barrier, others can load. So rows get small ones, if those make enough invocations.
    pub fn choose(lines: &Lines, microtile: Microtile) -> Self {
        let tuning = &lines.tile.target.tuning;
        let small = (microtile.rows && !lines.tile.is_small())
            .then(|| Self::in_workgroups_of(tuning.workgroup.div_ceil(2), lines, microtile))
            .filter(|it| 2 * it.workgroups() * it.workgroup >= tuning.busy_invocations);
        small.unwrap_or_else(|| Self::in_workgroups_of(tuning.workgroup, lines, microtile))
    }

    fn in_workgroups_of(workgroup: u64, lines: &Lines, microtile: Microtile) -> Self {
        let (tile, runs) = (lines.tile, microtile.runs(lines.len));
        let vectors = lines.vectors_along(microtile.items).product();
        let alone = Self {
            microtile,
            workgroup,
            teamwork: false,
            spread: 1,
            size: 1,
            vectors,
            splits: 1,
            split_len: lines.len,
            steps: runs,
        };
        let enough = runs <= LONE_STEPS && vectors >= tile.target.tuning.busy_invocations / LONE_SHARE;
        if !tile.is_small() && (runs == 1 || (!microtile.rows && (enough || runs < microtile.totals()))) {
            return Self { microtile: Microtile { held: 1, ..microtile }, ..alone };
        }
        let mut teams = Self { teamwork: true, workgroup: workgroup.max(MOST_TOTALS), ..alone };
        let most_states = u64::from(tile.target.workgroup_bytes) / tile.job.operator.state_bytes();
        let fits = |teams: &Self| teams.shared_states() <= most_states;
        while !fits(&teams) {
            teams.workgroup /= 2;
        }
        let busy = (tile.target.tuning.busy_invocations / teams.workgroup).max(1);
        let most = if tile.is_small() { 1 } else { teams.workgroup / MOST_TOTALS };
        let spreads = SPREADS.into_iter().filter(|&spread| spread <= most);
        let choices = spreads.map(|spread| Self { spread, ..teams }.sized(lines, busy)).filter(fits);
        // Small teams allow few splits.
        let has_few_splits = |teams: &Self| teams.splits > 1 && 3 * teams.workgroups() < 2 * busy;
        let choices = choices.map(|teams| teams.split(lines, busy));
        choices.min_by_key(|teams| (has_few_splits(teams), teams.cost())).unwrap_or(teams.split(lines, busy))
    }

    pub fn mates(&self) -> u64 {
        self.workgroup / self.spread
    }

    /// The totals that a teammate rakes.
    fn raked(&self) -> u64 {
        self.microtile.totals() * self.spread
    }

    /// The invocations that hold the microtiles of a row, if each keeps to [one](Self::one_line).
    pub fn holders(&self) -> u64 {
        self.size * self.spread
    }

    pub fn one_line(&self) -> bool {
        self.microtile.rows && self.holders() >= COALESCING_HOLDERS
    }

    pub fn vectors_per_workgroup(&self) -> u64 {
        if self.teamwork { self.mates() / (self.size * self.microtile.items) } else { self.workgroup }
    }

    pub fn workgroups_per_split(&self) -> u64 {
        self.vectors.div_ceil(self.vectors_per_workgroup())
    }

    pub fn workgroups(&self) -> u64 {
        self.splits * self.workgroups_per_split()
    }

    pub fn runs_per_step(&self) -> u64 {
        if self.teamwork { self.size * self.raked() } else { 1 }
    }

    /// The rounds in which a team scans its totals.
    pub fn rounds(&self) -> u64 {
        self.size.next_power_of_two().ilog2().div_ceil(2).into()
    }

    /// From one total of a teammate to its next, in workgroup memory.
    pub fn pitch(&self) -> u64 {
        self.mates() + if self.microtile.rows { (ROW_GAPS / self.raked()).min(MOST_TOTALS) } else { COLUMN_GAP }
    }

    fn shared_states(&self) -> u64 {
        self.raked() * self.pitch() + 2 * self.mates()
    }

    fn with_size(self, size: u64) -> Self {
        let teams = Self { size, ..self };
        Self { steps: self.microtile.runs(self.split_len).div_ceil(teams.runs_per_step()), ..teams }
    }

    /// Smaller teams take fewer rounds and leave less of their last step empty, but make fewer workgroups.
    fn sized(self, lines: &Lines, busy: u64) -> Self {
        let Microtile { rows, items, .. } = self.microtile;
        let most = self.mates() / (items * if rows { 1 } else { self.strip(lines, busy) });
        let largest = self.with_size(most.clamp(1, self.microtile.runs(lines.len).div_ceil(self.raked())));
        let sizes = (0..=largest.size.ilog2()).rev().map(|shift| 1 << shift);
        let sizes = sizes.filter(|&size| !rows || size * self.spread >= ROW_HOLDERS);
        let plenty = |teams: &Self| teams.steps <= TEAM_STEPS && teams.workgroups_per_split() >= WAVES * busy;
        let smaller = sizes.map(|size| self.with_size(size)).filter(plenty);
        smaller.fold(largest, |best, other| if other.cost() < best.cost() { other } else { best })
    }

    /// In proportion to the instructions of all workgroups.
    fn cost(&self) -> u64 {
        let step = (ROUNDS_PER_STEP * self.spread + self.rounds()) * self.mates();
        self.steps.saturating_mul(self.workgroups()).saturating_mul(step)
    }

    /// The adjacent vectors of columns that a workgroup takes at least. It takes half as many if that saves splits.
    fn strip(&self, lines: &Lines, busy: u64) -> u64 {
        let row = lines.extent(lines.across[0]).div_ceil(self.microtile.items);
        let [whole, half] =
            [STRIP, STRIP / 2].map(|bytes| (bytes / (self.microtile.items * lines.narrowest)).clamp(1, row));
        let is_idle = |strip: u64| self.vectors / strip < busy.div_ceil(IDLE_SHARE);
        if is_idle(whole) && !is_idle(half) { half } else { whole }
    }

    fn split(self, lines: &Lines, busy: u64) -> Self {
        let workgroups = self.workgroups_per_split();
        let is_idle = workgroups < busy.div_ceil(IDLE_SHARE) && self.steps > UNSPLIT_STEPS;
        let wanted = if is_idle { (WAVES * busy / workgroups).min(TOTALS_PER_MATE * self.size) } else { 1 };
        let steps = self.steps.div_ceil(wanted).min(TEAM_STEPS);
        if steps == self.steps {
            return self;
        }
        // A skewed split takes one more run than it has whole ones.
        let split_len = (steps * self.runs_per_step() - u64::from(self.microtile.skewed)).max(1) * self.microtile.run;
        Self { split_len, splits: lines.len.div_ceil(split_len), ..self }.with_size(self.size)
    }
}
