//! Asks each strategy for its offer, and takes the cheapest.

use super::{fold, index, pool_grad, rewrite, scan, segments, sort, stencil, transpose};
use crate::plan::device::Strategy;
use crate::plan::ir::Cut;
use crate::plan::tile::{Offer, Step, Tile};

type Offering = (Strategy, fn(&Tile) -> Option<Offer>);

/// These turn a job into other jobs, so they are asked before it is bound.
const REWRITES: &[Offering] = &[
    (Strategy::Broadcast, rewrite::broadcast),
    (Strategy::CommonTaps, rewrite::common_taps),
    (Strategy::SeparableGrad, rewrite::separable_grad),
    (Strategy::LongRows, rewrite::long_rows),
    (Strategy::OnChip, fold::on_chip),
    (Strategy::InCache, fold::in_cache),
    (Strategy::ScatterShared, index::shared),
    (Strategy::ScatterAtomic, index::atomic),
    (Strategy::ScatterFill, index::fill),
    (Strategy::ScatterSorted, index::sorted),
    (Strategy::SortPieces, sort::pieces),
];

/// These are asked about a tile that is bound.
const KERNELS: &[Offering] = &[
    (Strategy::Stencil, stencil::offer),
    (Strategy::Separable, rewrite::separable),
    (Strategy::Transpose, transpose::offer),
    (Strategy::Fold, fold::offer),
    (Strategy::Map, fold::map),
    (Strategy::Scan, scan::offer),
    (Strategy::Segments, segments::offer),
    (Strategy::OffsetCheck, segments::check),
    (Strategy::GradGather, pool_grad::gather),
    (Strategy::GradScatter, pool_grad::scatter),
    (Strategy::WindowCheck, pool_grad::check),
    (Strategy::IndexPass, index::pass),
    (Strategy::MergeSort, sort::merge_sort),
    (Strategy::RadixSelect, sort::select),
    (Strategy::BestBlocks, sort::blocks),
    (Strategy::RadixSort, sort::radix),
];

/// Between them, these take every job.
const GENERAL: &[Strategy] = &[
    Strategy::Fold,
    Strategy::Map,
    Strategy::Scan,
    Strategy::Segments,
    Strategy::OffsetCheck,
    Strategy::GradScatter,
    Strategy::WindowCheck,
    Strategy::ScatterFill,
    Strategy::ScatterSorted,
    Strategy::IndexPass,
    Strategy::SortPieces,
    Strategy::RadixSort,
];

pub struct Selection {
    pub step: Step,
    /// Each strategy that made an offer, with its picoseconds. The winner is the first.
    pub offers: Vec<(Strategy, f64)>,
}

pub fn select_rewrite(tile: &Tile) -> Option<Selection> {
    select(tile, REWRITES)
}

pub fn select_kernel(tile: &Tile) -> Selection {
    select(tile, KERNELS).unwrap_or_else(|| Selection { step: Step::Cut(Cut::smaller(tile.job)), offers: Vec::new() })
}

fn select(tile: &Tile, strategies: &[Offering]) -> Option<Selection> {
    let tuning = &tile.target.tuning;
    let mut offers = Vec::new();
    for &(strategy, offer) in strategies {
        let allowed = !tuning.forbid.contains(&strategy) || GENERAL.contains(&strategy);
        if allowed && let Some(Offer { work, step }) = offer(tile) {
            offers.push((strategy, tile.price(&work), step));
        }
    }
    // The sort is stable, so of equal offers the first in the list wins.
    offers.sort_by(|(_, a, _), (_, b, _)| a.total_cmp(b));
    offers.sort_by_key(|&(strategy, ..)| !tuning.force.contains(&strategy));
    let prices = offers.iter().map(|&(strategy, price, _)| (strategy, price)).collect();
    offers.into_iter().next().map(|(_, _, step)| Selection { step, offers: prices })
}
