//! `OnChip` for sums across lines and their companion: all gradients of a layer norm, from one read of its inputs.
//!
//! ```text
//! line 0    [x x x] [x x x]  ->  [z z z] [z z z]      a team takes several lines in turn,
//! line 1    [x x x] [x x x]  ->  [z z z] [z z z]
//!              +       +
//! partials  [s s s] [s s s]                           and keeps a sum for each tap
//! ```
//!
//! A second job merges the partials of all teams.

use super::lines::{Fit, Lines};
use crate::DType;
use crate::kernel::{Holds, Loading, Role, VEC4, WORD};
use crate::plan::device::Work;
use crate::plan::ir::{Cut, Operand, Side};
use crate::plan::tile::{Bound, Offer, Stages, Tile};

/// With fewer lines for each team, the partials would take about as much traffic as they save.
const FEWEST_LINES: u64 = 8;

/// Room for so many arrays of states lets the tiler merge the pieces of any cut between lines.
const FEWEST_ARRAYS: u64 = 32;

pub fn offer(tile: &Tile) -> Option<Offer> {
    let (target, [sums, mut map]) = (tile.target, tile.job.with_companion()?);
    if sums.operator.accumulator() != Some(DType::F32) || tile.is_small() || tile.states_that_fit() < FEWEST_ARRAYS {
        return None;
    }
    let (slot, mut stages) = (tile.scratch.next_slot(), Stages::new(tile.scratch));
    let states = sums.states(slot);
    let partials =
        Operand { role: Role::Partials, side: Side::Taps, holds: Holds::Elements(states.size()), ..states.clone() };
    map.first_stage.as_mut()?.job.operator.formulas.across = sums.operator.formulas.before.clone();
    let lines = Lines::of(&map, vec![partials.clone()], target)?;
    // Few such workgroups fit a GPU either way, so each invocation holds more than usual, which saves barriers.
    let by_compiler = target.most_taps_through(&lines.job.operator.formulas);
    let mut folding = lines.held((target.tuning.held_bytes / WORD).min(by_compiler), target)?;
    let (microtile, teams) = (folding.microtile, &mut folding.teams);

    // The first lines of all teams keep memory as busy as a vec4 for each of the usual invocations does.
    let affordable = sums.bytes() / (target.tuning.busy_invocations * VEC4);
    if microtile.loading != Loading::Rows || microtile.items > 1 || folding.axes.skewed || affordable < FEWEST_LINES {
        return None;
    }
    teams.vectors_per_team = affordable.min(target.tuning.summed_lines).min(teams.workgroups_per_split());
    let arrays = teams.workgroups_per_split() * teams.per_workgroup;
    let work = folding.work(&lines.job);
    let mut bounds = match lines.fit(tile)? {
        Fit::Cut(cut) => return Some(Offer::cut(work, Cut { side: Side::Taps, ..cut })),
        Fit::Bound(_) if arrays > tile.states_that_fit() => return Some(Offer::cut(work, Cut::shorter(tile.job)?)),
        Fit::Bound(bounds) => bounds,
    };
    let bytes = arrays * sums.results() * states.size();
    bounds[lines.job.place_of(Role::Partials)] =
        Bound::scratch(stages.buffer(bytes), &partials, arrays * sums.results());
    let bound = Tile { job: &lines.job, bounds: &bounds, ..*tile };
    stages.dispatch(folding.dispatch(&bound, |fold| lines.on_chip(&folding, fold)));
    stages.job(sums.merging(&states, arrays));
    Some(Offer::stages(work + Work::streaming(2 * bytes), stages))
}
