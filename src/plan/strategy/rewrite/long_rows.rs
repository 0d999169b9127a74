//! A map takes several short or unaligned rows for one, so that it can access whole vec4s.
//!
//! ```text
//! x        [a b c] [a b c] [a b c] [a b c]        [a b c a b c] [a b c a b c]
//! bias     [0 1 2]                           ->   [0 1 2 0 1 2]
//! ```
//!
//! The inputs that keep the rows apart are first copied to scratch in the new shape. It wins whenever those are small,
//! as the weights and statistics of a norm with its channels last are.

use crate::kernel::{CACHE_LINE, Kind, VEC4, alignment};
use crate::plan::device::Work;
use crate::plan::ir::{Axis, Cut, Job, Operand, Side, len};
use crate::plan::tile::{Offer, Stages, Tile};

/// The copies are at most this part of the output, so that they stay in the cache.
const OUTPUT_PER_COPIED_BYTE: u64 = 16;

pub fn offer(tile: &Tile) -> Option<Offer> {
    let (job, y) = (tile.job, tile.job.y());
    if job.operator.kind != Kind::Map || job.first_stage.is_some() || tile.is_small() {
        return None;
    }
    let [.., next, row] = job.axes_by_span(y)[..] else { return None };
    let (row_len, rows) = (len(&job.axes[row].results), &job.axes[next].results);
    let nests = |operand: &Operand| operand.strides[next] == operand.strides[row] * row_len as i64;
    let apart = Vec::from_iter((0..job.operands.len()).filter(|&place| !nests(&job.operands[place])));
    let has_positions = [row, next].iter().any(|&axis| job.axes[axis].position_stride != 0);
    if y.strides[row] != 1 || apart.is_empty() || has_positions || !job.outputs().all(nests) {
        return None;
    }

    // An input that changes from row to row repeats only after all of them.
    let (row_bytes, aligned) = (row_len * y.size(), alignment(y.size(), [row_len as i64]));
    let changes = apart.iter().any(|&place| job.operands[place].strides[next] != 0);
    let enough = (VEC4 / aligned).max(CACHE_LINE.div_ceil(row_bytes).next_power_of_two());
    let joined = if changes { len(rows) } else { enough.min(len(rows)) };
    let is_worth_copies = y.bytes(&job.axes) >= apart.len() as u64 * tile.target.tuning.peeled_bytes;
    if !is_worth_copies || (aligned == VEC4 && !(changes && row_bytes < CACHE_LINE)) {
        return None;
    }

    let (mut long, mut stages) = (in_groups(job, next, joined), Stages::new(tile.scratch));
    for place in apart {
        let input = &long.operands[place];
        let moves = |axis: usize| axis == row || axis == next || input.strides[axis] != 0;
        let strides = long.y().unbroadcast().strides.into_iter().enumerate();
        let strides = strides.map(|(axis, stride)| if moves(axis) { stride } else { 0 }).collect();
        let copy = stages.pack(&Operand { strides, ..input.clone() }, &long.axes);
        stages.job(long.copying(input, &copy));
        long.operands[place] = copy;
    }
    let most = (y.bytes(&job.axes) / OUTPUT_PER_COPIED_BYTE).min(tile.scratch.room());
    if stages.buffers.iter().fold(0, |sum, &bytes| bytes.saturating_add(sum)) > most {
        return None;
    }
    let (work, whole) = (Work::streaming(job.bytes()), len(rows) / joined * joined);
    if whole < len(rows) {
        return Some(Offer::cut(work, Cut { axis: next, side: Side::Results, at: rows.start + whole }));
    }
    stages.job(long.simplified());
    Some(Offer::stages(work, stages))
}

/// The job with so many coordinates along `axis`, and a new axis for the whole groups of as many.
fn in_groups(job: &Job, axis: usize, count: u64) -> Job {
    let (mut job, range) = (job.clone(), job.axes[axis].results.clone());
    job.axes[axis].results = range.start..range.start + count;
    job.axes.push(Axis::kept(0..len(&range) / count));
    for operand in &mut job.operands {
        operand.strides.push(operand.strides[axis] * count as i64);
    }
    job
}
