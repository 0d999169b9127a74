//! A map and its first stage in one kernel, so that each line is read from memory once.
//!
//! ```text
//! teammate     0       1       0       1
//! x         [x x x] [x x x] [x x x] [x x x]     loaded and folded
//!                  \   merged state   /         passed to every teammate
//! z         [z z z] [z z z] [z z z] [z z z]     made from `x` and that state
//! ```
//!
//! `OnChip` holds a line in the registers of a team meanwhile, and wins wherever it fits. `InCache` reads it again, and
//! wins if the lines of all running workgroups fit the cache, for which its workgroups are large.

use super::axes::Axes;
use super::dispatch::Folding;
use super::microtile::{Microtile, evened, most_held};
use super::stores::row_alignment;
use super::team::Teams;
use crate::kernel::{Applying, Fold, Kind, Loading, OnChip, Role, Traversal, VEC4, WORD};
use crate::plan::device::{Target, Work};
use crate::plan::ir::{Cut, Job, Operand, Side};
use crate::plan::tile::{Bound, Misfit, Offer, Tile, bind};

pub fn on_chip(tile: &Tile) -> Option<Offer> {
    let lines = Lines::of(tile.job, Vec::new(), tile.target)?;
    let folding = lines.held(most_held(&lines.job, tile.target), tile.target)?;
    lines.offer(tile, &folding, |fold| lines.on_chip(&folding, fold))
}

pub fn in_cache(tile: &Tile) -> Option<Offer> {
    let (target, lines) = (tile.target, Lines::of(tile.job, Vec::new(), tile.target)?);
    let (axes, microtile) =
        lines.microtile(target, false).filter(|(_, microtile)| microtile.loading != Loading::Dense)?;
    let teams = Teams::revisiting(&lines.job, &axes, &microtile, target)?;
    let (applied_together, feeds) = (teams.unroll, lines.feeds.clone());
    let traversal = |fold| Traversal::InCache(Applying { fold, applied_together, feeds });
    let offer = lines.offer(tile, &Folding { axes, microtile, teams }, traversal)?;
    // Some of the second reads miss the cache.
    Some(Offer { work: offer.work + Work::streaming(lines.job.bytes() / 2), ..offer })
}

/// A map and its first stage as one fold.
pub struct Lines {
    /// With the axes of the map, along which a cut is named, and with as few as possible.
    fused: Job,
    pub job: Job,
    feeds: Vec<(usize, Role)>,
}

pub enum Fit {
    Bound(Vec<Bound>),
    /// Between lines.
    Cut(Cut),
}

impl Lines {
    /// The fold has these `further` operands too.
    pub fn of(map: &Job, further: Vec<Operand>, target: &Target) -> Option<Self> {
        let stage = map.first_stage.as_ref().filter(|_| map.operator.kind == Kind::Map)?;
        let mut fused = stage.fused(map);
        let first_applied = fused.place_of(Role::Applied(0));
        fused.operands.splice(first_applied..first_applied, further);
        let job = fused.clone().simplified();
        let bindings = job.operands.iter().filter(|operand| job.overwriter_of(operand).is_none()).count();
        // The fused kernel has the positions of the fold, and not those of the map.
        let suits = !job.operator.formulas.apply.as_ref()?.uses_position()
            && fused.visits() == map.results()
            && job.operator.formulas.arithmetic() <= job.operator.accumulator()
            && bindings + usize::from(job.status.is_some()) <= target.storage_bindings as usize
            && job.taps_per_result() <= target.tuning.dispatch_visits;
        suits.then(|| Self { fused, job, feeds: stage.feeds.clone() })
    }

    /// How teams can hold the lines, with at most so many taps in each invocation.
    pub fn held(&self, most_taps: u64, target: &Target) -> Option<Folding> {
        let (axes, microtile) = self.microtile(target, true)?;
        // With as many as others, skewed rows take up to 1.3 times as long on an H100.
        let most_taps = if axes.skewed { most_taps / 2 } else { most_taps };
        let teams = Teams::holding(&self.job, &axes, &microtile, most_taps, target)?;
        Some(Folding { axes, microtile, teams })
    }

    /// There is none if most stores would be masked. A map by itself can skew the rows that this cannot.
    fn microtile(&self, target: &Target, holds: bool) -> Option<(Axes, Microtile)> {
        let (job, held, mut axes) = (&self.job, most_held(&self.job, target), Axes::of(&self.job));
        let microtile = Microtile::choose(job, &mut axes, target);
        let z = job.operand(Role::Applied(0));
        if microtile.generic {
            return Some((axes, microtile));
        }
        if microtile.loading == Loading::Rows {
            let (microtile, row) = (microtile.storing_rows(job, &mut axes, target), axes.taps[0]);
            let is_masked = row.stride(z) == 1 && row_alignment(job, z, row.axis) < WORD;
            return (!is_masked || axes.taps.len() == 1).then_some((axes, microtile));
        }
        let row = axes.results[0];
        let aligned = if row.stride(z) == 1 { row_alignment(job, z, row.axis) } else { VEC4 };
        let (mut items, mut run) = (microtile.items.min(aligned.div_ceil(z.size())), microtile.run);
        if holds && run < job.taps_per_result() {
            // Narrow vectors let an invocation hold more of each line, and so leave fewer states to merge.
            items = items.min(VEC4 / 2 / job.x().size().min(z.size()));
            run = evened(axes.taps[0].len, (held / items).max(1));
        }
        (aligned >= WORD).then_some((axes, Microtile { items, run, ..microtile }))
    }

    /// A cut must leave lines whole. Where that cannot help, the two stages deal with seams and overlaps by themselves.
    pub fn fit(&self, tile: &Tile) -> Option<Fit> {
        let (job, tuning) = (&self.job, &tile.target.tuning);
        let at_seam = Cut::at_middle_seam(&self.fused).filter(|cut| cut.side == Side::Results);
        Some(match bind(job, tile.target) {
            Err(Misfit::Aliased(_)) => return None,
            Err(Misfit::TooManyChunks) => Fit::Cut(at_seam?),
            Ok(_) if job.visits() > tuning.dispatch_visits => Fit::Cut(Cut::between_lines(tile.job, &self.fused)?),
            Ok(bounds) => at_seam.filter(|_| job.bytes() > tuning.wide_bytes).map_or(Fit::Bound(bounds), Fit::Cut),
        })
    }

    fn offer(&self, tile: &Tile, folding: &Folding, traversal: impl FnOnce(Fold) -> Traversal) -> Option<Offer> {
        Some(match self.fit(tile)? {
            Fit::Cut(cut) => Offer::cut(folding.work(&self.job), cut),
            Fit::Bound(bounds) => {
                tile.offer(folding.dispatch(&Tile { job: &self.job, bounds: &bounds, ..*tile }, traversal))
            }
        })
    }

    pub fn on_chip(&self, folding: &Folding, fold: Fold) -> Traversal {
        let Folding { axes, microtile, teams } = folding;
        // The operator takes the first taps of a run, so none may be missing before the last.
        let has_gaps = axes.skewed || (folding.ragged_runs() && axes.taps.len() > 1);
        // The last of a line may be short, or missing if the line is skewed.
        let whole_microtiles = teams.microtiles - u64::from(folding.ragged_runs() || axes.skewed);
        let any_is_short = microtile.generic || (has_gaps && !axes.skewed);
        Traversal::OnChip(OnChip {
            fold: fold.without_loop(),
            held: teams.unroll,
            whole: if any_is_short { 0 } else { whole_microtiles / teams.size },
            lifted: if has_gaps { 1 } else { teams.unroll },
            feeds: self.feeds.clone(),
        })
    }
}
