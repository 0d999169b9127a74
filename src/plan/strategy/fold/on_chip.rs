//! A map and its first stage in one kernel, which reads each line once and holds it in the registers of a team.
//!
//! ```text
//! teammate     0       1       0       1
//! x         [x x x] [x x x] [x x x] [x x x]     loaded, folded, and kept
//!                  \   merged state   /         passed to every teammate
//! z         [z z z] [z z z] [z z z] [z z z]     made from what was kept
//! ```
//!
//! It is taken wherever a line fits, since the two stages in turn would read it twice.

use super::axes::Axes;
use super::dispatch::Folding;
use super::microtile::Microtile;
use super::team::Teams;
use crate::kernel::{Fold, Kind, OnChip, Traversal};
use crate::plan::ir::{Cut, Side};
use crate::plan::tile::{Misfit, Offer, Tile, bind};

pub fn offer(tile: &Tile) -> Option<Offer> {
    let (target, stage) = (tile.target, tile.job.first_stage.as_ref().filter(|_| tile.job.operator.kind == Kind::Map)?);
    let fused = stage.fused(tile.job);
    let job = fused.clone().simplified();
    let bindings = job.operands.iter().filter(|operand| job.overwriter_of(operand).is_none()).count();
    // The fused kernel has the positions of the fold, and not those of the map.
    let suits = !job.operator.formulas.apply.as_ref()?.uses_position()
        && fused.visits() == tile.job.results()
        && job.operator.formulas.arithmetic() <= job.operator.accumulator()
        && bindings + usize::from(job.status.is_some()) <= target.storage_bindings as usize
        && job.taps_per_result() <= target.tuning.dispatch_visits;
    if !suits {
        return None;
    }
    let mut axes = Axes::of(&job);
    let microtile = Microtile::choose(&job, &mut axes, target);
    let folding = Folding { teams: Teams::holding(&job, &axes, &microtile, target)?, axes, microtile };

    // A cut must leave lines whole. Where that cannot help, the two stages deal with seams and overlaps by themselves.
    let at_seam = Cut::at_middle_seam(&fused);
    let cut = match bind(&job, target) {
        Err(Misfit::Aliased(_)) => return None,
        Err(Misfit::TooManyChunks) => at_seam.filter(|cut| cut.side == Side::Results)?,
        Ok(_) if job.visits() > target.tuning.dispatch_visits => Cut::between_lines(tile.job, &fused)?,
        Ok(bounds) => match at_seam.filter(|cut| cut.side == Side::Results && job.bytes() > target.tuning.wide_bytes) {
            Some(cut) => cut,
            None => {
                let (held, feeds) = (folding.teams.unroll, stage.feeds.clone());
                // The kernel has no loop, so the keys of one must not tell two kernels apart.
                let key = |fold| OnChip {
                    fold: Fold { unroll: 1, whole_unroll: 0, one_microtile: false, ..fold },
                    held,
                    feeds,
                };
                let bound = Tile { job: &job, bounds: &bounds, ..*tile };
                return Some(tile.offer(folding.dispatch(&bound, |fold| Traversal::OnChip(key(fold)))));
            }
        },
    };
    Some(Offer::cut(folding.work(&job), cut))
}
