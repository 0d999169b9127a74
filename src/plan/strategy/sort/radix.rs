//! The general way to sort: a stable partition by each digit, from the least significant.
//!
//! The first reads the elements and the last stores the results. Between them, the entries go back and forth between two
//! scratch buffers. Those hold several lines up to a usual size, and one line of any size that can be bound.

use super::partition::{DIGIT_BITS, Partition, histogram_bytes};
use super::rows;
use super::steps::{Digit, Entries};
use crate::plan::ir::{Cut, SortJob};
use crate::plan::output::Slot;
use crate::plan::tile::{Offer, Stages, Tile};

pub fn offer(tile: &Tile) -> Option<Offer> {
    let job = tile.job.as_sort()?;
    let mut stages = Stages::new(tile.scratch);
    sort(tile, job, &mut stages, Entries::of(job));
    Some(rows::or_in_rows(tile, job, within_room(tile, job, stages), offer))
}

/// The offer of `stages`, or of a cut if they take too much scratch for several lines.
pub fn within_room(tile: &Tile, job: SortJob, stages: Stages) -> Offer {
    let too_large = stages.buffers.iter().any(|&bytes| bytes > tile.scratch.room_for_lines());
    match Cut::fewer_lines(job).filter(|_| too_large) {
        Some(cut) => Offer::cut(stages.work(), cut),
        None => Offer::stages(stages.work(), stages),
    }
}

pub fn sort(tile: &Tile, job: SortJob, stages: &mut Stages, mut source: Entries) {
    // Only the elements of a whole line come in the order of their positions.
    let in_order = source.slot.is_none() && job.sorting.block.is_none();
    let by_position = Digit::of_positions(job, DIGIT_BITS).filter(|_| !in_order);
    let digits = Vec::from_iter(by_position.chain(Digit::of_keys(job, DIGIT_BITS)));
    let histogram = Slot::Scratch(stages.buffer(histogram_bytes(source)));
    let mut spare = None;
    for (nth, &digit) in digits.iter().enumerate() {
        let to =
            (nth + 1 < digits.len()).then(|| spare.unwrap_or_else(|| Slot::Scratch(stages.buffer(source.bytes()))));
        Partition { source, digit, histogram, to, disorder: None }.add_to(stages, tile);
        spare = std::mem::replace(&mut source.slot, to);
    }
}
