//! Shares out the microtiles of a scan among workgroups, teams and steps.

use super::microtile::{Lines, MOST_RAKED, Microtile};
use crate::kernel::CACHE_LINE;

/// The most steps of a team, and of an invocation by itself. For accuracy, `scan.wgsl` combines at most 32 totals in
/// turn, and a team does so on two levels.
const TEAM_STEPS: u64 = 1024;
const LONE_STEPS: u64 = 32;

/// The most totals of earlier splits that a teammate combines before it starts.
const TOTALS_PER_MATE: u64 = 32;

/// The gap between the arrays of totals spreads those of neighbouring seats over the banks of workgroup memory.
const ROW_GAP: u64 = 4;
const COLUMN_GAP: u64 = 8;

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

/// The smallest team along a long row.
const ROW_TEAM: u64 = 16;

/// A step costs as much as this many rounds of its teams, beside those.
const ROUNDS_PER_STEP: u64 = 4;

#[derive(Clone, Copy)]
pub struct Teams {
    pub microtile: Microtile,
    pub workgroup: u64,
    pub teamwork: bool,
    pub size: u64,
    pub vectors: u64,
    pub splits: u64,
    pub split_len: u64,
    pub steps: u64,
}

impl Teams {
    pub fn choose(lines: &Lines, microtile: Microtile) -> Self {
        let (tile, runs) = (lines.tile, microtile.runs(lines.len));
        let (workgroup, vectors) = (tile.target.tuning.workgroup, lines.vectors_along(microtile.items).product());
        let alone = Self {
            microtile,
            workgroup,
            teamwork: false,
            size: 1,
            vectors,
            splits: 1,
            split_len: lines.len,
            steps: runs,
        };
        let enough = runs <= LONE_STEPS && vectors >= tile.target.tuning.busy_invocations / LONE_SHARE;
        if !tile.is_small() && (runs == 1 || (!microtile.rows && (enough || runs < microtile.raked()))) {
            return Self { microtile: Microtile { held: 1, ..microtile }, ..alone };
        }
        let mut teams = Self { teamwork: true, workgroup: workgroup.max(MOST_RAKED), ..alone };
        while teams.shared_states() * tile.job.operator.state_bytes() > tile.target.workgroup_bytes.into() {
            teams.workgroup /= 2;
        }
        let busy = (tile.target.tuning.busy_invocations / teams.workgroup).max(1);
        teams.sized(lines, busy).split(lines, busy)
    }

    pub fn vectors_per_workgroup(&self) -> u64 {
        if self.teamwork { self.workgroup / (self.size * self.microtile.items) } else { self.workgroup }
    }

    pub fn workgroups_per_split(&self) -> u64 {
        self.vectors.div_ceil(self.vectors_per_workgroup())
    }

    pub fn runs_per_step(&self) -> u64 {
        if self.teamwork { self.size * self.microtile.raked() } else { 1 }
    }

    /// The rounds in which a team scans its totals.
    pub fn rounds(&self) -> u64 {
        self.size.next_power_of_two().ilog2().div_ceil(2).into()
    }

    /// From one total of a teammate to its next, in workgroup memory.
    pub fn pitch(&self) -> u64 {
        self.workgroup + if self.microtile.rows { ROW_GAP } else { COLUMN_GAP }
    }

    fn shared_states(&self) -> u64 {
        self.microtile.raked() * self.pitch() + 2 * self.workgroup
    }

    fn with_size(self, size: u64) -> Self {
        let teams = Self { size, ..self };
        Self { steps: self.microtile.runs(self.split_len).div_ceil(teams.runs_per_step()), ..teams }
    }

    /// Smaller teams take fewer rounds and leave less of their last step empty, but make fewer workgroups.
    fn sized(self, lines: &Lines, busy: u64) -> Self {
        let Microtile { rows, items, .. } = self.microtile;
        let most = self.workgroup / (items * if rows { 1 } else { self.strip(lines, busy) });
        let largest = self.with_size(most.clamp(1, self.microtile.runs(lines.len).div_ceil(self.microtile.raked())));
        let sizes = (0..=largest.size.ilog2()).rev().map(|shift| 1 << shift).filter(|&size| !rows || size >= ROW_TEAM);
        let plenty = |teams: &Self| teams.steps <= TEAM_STEPS && teams.workgroups_per_split() >= WAVES * busy;
        let cost = |teams: &Self| teams.steps * teams.workgroups_per_split() * (ROUNDS_PER_STEP + teams.rounds());
        let smaller = sizes.map(|size| self.with_size(size)).filter(plenty);
        smaller.fold(largest, |best, other| if cost(&other) < cost(&best) { other } else { best })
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
