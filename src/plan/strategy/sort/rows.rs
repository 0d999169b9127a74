//! Sorts lines that interleave in memory, such as columns, as rows in scratch.

use crate::plan::device::Work;
use crate::plan::ir::{Cut, Operand, SortJob};
use crate::plan::tile::{Offer, Stages, Tile};

/// `direct`, unless it is cheaper to transpose the operands, and then take what `offer` gives.
pub fn or_in_rows(tile: &Tile, job: SortJob, direct: Offer, offer: fn(&Tile) -> Option<Offer>) -> Offer {
    // Blocks are a small part of their lines, and few of the positions that are given are looked up.
    let is_read_whole = |place: usize| place == 0 && job.sorting.block.is_none();
    let moves = |&place: &usize| job.operands[place].writes || is_read_whole(place);
    let places = (0..job.operands.len()).filter(moves).filter(|&place| job.interleaves(&job.operands[place]));
    let places = Vec::from_iter(places);
    let sizes = Vec::from_iter(places.iter().map(|&place| job.operands[place].bytes(&job.axes)));
    let Some(&largest) = sizes.iter().max() else { return direct };

    // Only the price of this is used, so the bindings may be those of the tile as it is.
    let mut in_rows = job.job.clone();
    places.iter().for_each(|&place| in_rows.operands[place].strides[job.along()] = 1);
    let Some(Offer { work, .. }) = offer(&Tile { job: &in_rows, ..*tile }) else { return direct };
    let work = sizes.iter().fold(work, |work, bytes| work + Work::streaming(2 * bytes));
    if tile.price(&direct.work) <= tile.price(&work) {
        return direct;
    }
    match Cut::fewer_lines(job).filter(|_| largest > tile.scratch.room_for_lines()) {
        Some(cut) => Offer::cut(work, cut),
        None => Offer::stages(work, through_scratch(tile, job, &places)),
    }
}

/// The job on copies of the operands in these places, whose lines are rows.
pub fn through_scratch(tile: &Tile, job: SortJob, places: &[usize]) -> Stages {
    let (mut stages, mut staged) = (Stages::new(tile.scratch), job.job.clone());
    for &place in places {
        let original = &job.operands[place];
        let stride = |axis: usize| match original.strides[axis].abs() {
            0 => 0,
            _ if axis == job.along() => 1,
            stride => stride + 1,
        };
        let rows = Operand { strides: (0..job.axes.len()).map(stride).collect(), ..original.clone() };
        staged.operands[place] = stages.pack(&rows, &job.axes);
    }
    let pairs = || places.iter().map(|&place| (&job.operands[place], &staged.operands[place]));
    pairs().filter(|(it, _)| !it.writes).for_each(|(original, copy)| stages.job(job.copying(original, copy)));
    stages.job(staged.clone());
    pairs().filter(|(it, _)| it.writes).for_each(|(original, copy)| stages.job(job.copying(copy, original)));
    stages
}
