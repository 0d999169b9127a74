//! Top-k of a long line in one read. Only the k blocks with the best first elements can hold any of the best k.
//!
//! ```text
//! line     | 3 1 4 | 1 5 9 | 2 6 5 | 3 5 8 | 9 7      the top 2, in blocks of 3
//! maxima       4       9       6       8
//! read again         1 5 9           3 5 8   9 7      with what follows the last whole block
//! ```
//!
//! Of blocks that tie the earlier wins, as it does of elements, so this is exact, and takes the same time on any data.

use super::steps::{stored_bytes, work};
use crate::DType;
use crate::kernel::{Holds, Kind, Operator, Role, SECTOR, WORD};
use crate::plan::device::Work;
use crate::plan::ir::{Axis, Cut, Job, Operand, Pattern, Side, SortJob, Sorting};
use crate::plan::tile::{Offer, Stages, Tile};

/// A run that a sort loads lies in one block. With longer ones, a fold is no faster.
const BLOCK: std::ops::RangeInclusive<u64> = 16..=256;

/// One workgroup goes through the blocks of a line, so those are kept to this many elements if they can be.
const CANDIDATES: u64 = 1 << 15;

/// At most one element in so many is a candidate.
const READ_AGAIN: u64 = 8;

/// To find the best of the maxima or of the candidates, for each of them.
const INSTRUCTIONS: u64 = 60;

pub fn offer(tile: &Tile) -> Option<Offer> {
    let job = tile.job.as_sort().filter(|job| job.sorting.block.is_none())?;
    let (len, kept, size) = (job.line_len(), job.kept(), job.x().size());
    let longest = len / (READ_AGAIN * kept);
    if longest < *BLOCK.start() {
        return None;
    }
    // The root would balance maxima and candidates. Longer blocks often spare the maxima blocks of their own.
    let wanted = (4 * (len / kept).isqrt()).min(CANDIDATES / kept).min(longest);
    let block = 1 << wanted.clamp(*BLOCK.start(), *BLOCK.end()).ilog2();
    let (maxima, candidates) = (job.lines() * (len / block), job.lines() * kept * block);
    let gathered = candidates * if job.interleaves(job.x()) { SECTOR } else { size };
    let invocations = job.lines() * tile.target.large_workgroup();
    let selecting = work(gathered + stored_bytes(job, false), INSTRUCTIONS * 2 * candidates, invocations);
    let work = Work::streaming(job.x().bytes(&job.axes)) + Work::streaming(2 * maxima * size) + selecting;
    match Cut::fewer_lines(job).filter(|_| maxima * size.max(WORD) > tile.scratch.room_for_lines()) {
        Some(cut) => Some(Offer::cut(work, cut)),
        None => Some(Offer::stages(work, stages(tile, job, block))),
    }
}

fn stages(tile: &Tile, job: SortJob, block: u64) -> Stages {
    let (mut stages, along, Sorting { dtype, descending, .. }) = (Stages::new(tile.scratch), job.along(), job.sorting);
    let (blocks, stride) = (job.line_len() / block, job.x().strides[along]);
    let mut x = Operand { offset: job.x().offset + job.line().taps.start as i64 * stride, ..job.x().clone() };
    x.strides[along] *= block as i64;
    let kind = match descending {
        false if dtype.is_float() => Kind::NanMin,
        _ => Kind::Extreme { smallest: !descending, magnitudes: false },
    };
    let mut folding = Job::new(Operator::new(kind, dtype, vec![dtype]), job.axes.clone(), vec![x.clone()]);
    folding.axes[along] = Axis::kept(0..blocks);
    let maxima = stages.pack(&x.unbroadcast().as_output(0), &folding.axes);
    folding.operands.push(maxima.clone());
    folding.push_axis(Axis::reduced(0..block), stride);
    stages.job(folding.simplified());

    let mut choosing = Job { operands: vec![maxima.as_input()], ..job.job.clone() };
    choosing.axes[along].taps = 0..blocks;
    let positions = Operand { holds: Holds::Elements(DType::U32.size()), ..maxima.as_output(1) };
    let chosen = stages.pack(&positions, &choosing.axes);
    stages.job(choosing.with(chosen.clone()));

    let index = Operand { role: Role::Index, side: Side::Results, writes: false, ..chosen };
    let pattern = Pattern::Sort(Sorting { block: Some(block), ..job.sorting });
    stages.job(Job { pattern, ..job.job.clone().with(index) });
    stages
}
