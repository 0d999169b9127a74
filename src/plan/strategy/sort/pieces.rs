//! Sorts that cannot be bound as they are, or whose lines have more entries than a scratch buffer can hold.
//!
//! Lines are parted where that helps. A top-k halves its lines, and keeps the best of what each half has kept. A sort of
//! one long line sorts its pieces, and then runs a sorting network on them in which each comparison is a merge: the
//! earlier half goes to one piece, and the later half to the other. So no kernel binds more than three pieces, whatever
//! the data.

use std::ops::Range;

use super::rows::through_scratch;
use super::steps::{Digit, describe, work};
use crate::kernel::{Holds, Role, Sort, SortSource, SortStep, Traversal, WORD, sorting_network, uniform, word};
use crate::plan::device::Work;
use crate::plan::ir::{Cut, Job, Operand, Side, SortJob, Storage, len};
use crate::plan::output::Dispatch;
use crate::plan::tile::{Bound, Launch, Misfit, Offer, Runs, Stages, Tile, bind};

/// Positions pass between pieces in 64 bits.
const POSITION_BYTES: u64 = 8;

/// The invocations of a merge's workgroup, and the results of each.
const WORKGROUP: u64 = 256;
const MERGED: u64 = 8;

uniform! {
    struct MergeParams {
        pub workgroups: u32,
        pub first_len: u32,
        pub second_len: u32,
        /// The part of the merge that is stored.
        pub first_rank: u32,
        pub results: u32,
        pub digit: Digit,
    }
}

pub fn offer(tile: &Tile) -> Option<Offer> {
    let job = tile.job.as_sort()?;
    let (work, room) = (Work::streaming(job.bytes()), tile.scratch.room_for_lines());
    let stages = |stages: Stages| Some(Offer::stages(work, stages));
    let fewer_lines = |needed: bool| Cut::fewer_lines(job).filter(|_| needed).map(|cut| Offer::cut(work, cut));
    let halves_help = 4 * job.kept() <= job.line_len() && job.sorting.block.is_none();
    let halved =
        |cut: Cut| fewer_lines(2 * job.results() * POSITION_BYTES > room).or_else(|| stages(halves(tile, job, cut)));
    let middle = || Cut::middle(&job, job.along(), Side::Taps);

    if job.line_len() > longest_line(tile, job) {
        return match halves_help {
            true => fewer_lines(!job.interleaves(job.x())).or_else(|| halved(middle())),
            false => fewer_lines(true).or_else(|| stages(merged_pieces(tile, job))),
        };
    }
    let place = match bind(&job, tile.target).err()? {
        Misfit::Aliased(places) => places.into_iter().max()?,
        Misfit::TooManyChunks => {
            let seamed = (0..job.operands.len()).filter(|&place| job.operands[place].chunks(&job.axes).len() > 1);
            let place = seamed.max_by_key(|&place| job.operands[place].chunks(&job.axes).len()).unwrap_or(0);
            let fits = job.operands[place].bytes(&job.axes) <= tile.scratch.usual_bytes();
            match Cut::at_middle_seam(&job).filter(|_| !fits) {
                Some(cut) if cut.axis != job.along() => return Some(Offer::cut(work, cut)),
                Some(cut) if cut.side == Side::Taps && halves_help => return halved(cut),
                _ => place,
            }
        }
    };
    fewer_lines(job.operands[place].bytes(&job.axes) > room).or_else(|| stages(through_scratch(tile, job, &[place])))
}

/// Its entries fit one binding, and so do its positions.
fn longest_line(tile: &Tile, job: SortJob) -> u64 {
    let widest = (2 * job.x().size()).max(POSITION_BYTES);
    (tile.target.binding_bytes / widest).min(tile.target.tuning.sorted_line)
}

/// Elements in order, and their positions, in scratch.
#[derive(Clone)]
struct Sorted([Operand; 2]);

impl Sorted {
    /// Room for so many of each line.
    fn new(stages: &mut Stages, job: SortJob, len: u64) -> Self {
        let mut axes = job.axes.clone();
        axes[job.along()].results = 0..len;
        let strides = Vec::from_iter((1..=axes.len() as i64).rev());
        let like = |number: usize, size: u64| Operand {
            holds: Holds::Elements(size),
            strides: strides.clone(),
            ..job.x().as_output(number)
        };
        Self([like(0, job.x().size()), like(1, POSITION_BYTES)].map(|operand| stages.pack(&operand, &axes)))
    }

    /// The job that stores here, from `start` on, what `job` would keep of some of its `taps`.
    fn of_taps(&self, job: SortJob, taps: Range<u64>, start: u64) -> Job {
        let mut piece = job.job.clone();
        piece.operands.retain(|operand| !operand.writes);
        piece.operands.extend(self.0.iter().map(|it| Operand { offset: it.offset + start as i64, ..it.clone() }));
        piece.axes[job.along()].results = 0..job.kept().min(len(&taps));
        piece.axes[job.along()].taps = taps;
        piece
    }

    /// As the inputs with this number and the next.
    fn as_inputs(&self, first: usize) -> [Operand; 2] {
        [0, 1].map(|nth| Operand { role: Role::Input(first + nth), ..self.0[nth].as_input() })
    }
}

fn halves(tile: &Tile, job: SortJob, cut: Cut) -> Stages {
    let (mut stages, Range { start, end }) = (Stages::new(tile.scratch), job.line().taps.clone());
    let [first, second] = [cut.at - start, end - cut.at].map(|len| len.min(job.kept()));
    let best = Sorted::new(&mut stages, job, first + second);
    stages.pieces([best.of_taps(job, start..cut.at, 0), best.of_taps(job, cut.at..end, first)]);
    // Equal elements of the first half come first here too.
    let operands = best.as_inputs(0).into_iter().chain(job.outputs().cloned()).collect();
    let mut merging = Job { operands, ..job.job.clone() };
    merging.axes[job.along()].taps = 0..first + second;
    stages.job(merging);
    stages
}

fn merged_pieces(tile: &Tile, job: SortJob) -> Stages {
    let (mut stages, taps) = (Stages::new(tile.scratch), job.line().taps.clone());
    let count = job.line_len().div_ceil(longest_line(tile, job));
    // The last piece may be shorter. What it lacks would sort to the very end, so it stays the one that is.
    let whole = job.line_len().div_ceil(count);
    let ranges = Vec::from_iter(taps.clone().step_by(whole as usize).map(|start| start..taps.end.min(start + whole)));
    let mut pieces = Vec::from_iter(ranges.iter().map(|_| Sorted::new(&mut stages, job, whole)));
    let mut spare = [(); 2].map(|()| Sorted::new(&mut stages, job, whole));
    for (piece, range) in pieces.iter().zip(&ranges) {
        let mut sorting = piece.of_taps(job, range.clone(), 0);
        sorting.axes[job.along()].results.end = len(range);
        stages.job(sorting);
    }
    for (low, high) in sorting_network(ranges.len() as u64).into_iter().map(|(low, high)| (low as usize, high as usize))
    {
        let lens = [whole, len(&ranges[high])];
        for (to, ranks) in spare.iter().zip([0..whole, whole..whole + lens[1]]) {
            stages.dispatch(merge(tile, job, [&pieces[low], &pieces[high]], lens, to, ranks));
        }
        std::mem::swap(&mut pieces[low], &mut spare[0]);
        std::mem::swap(&mut pieces[high], &mut spare[1]);
    }
    for (piece, start) in pieces.iter().zip((0..job.kept()).step_by(whole as usize)) {
        let mut part = job.job.clone();
        part.axes[job.along()].results = start..job.kept().min(start + whole);
        for output in job.outputs() {
            let from = &piece.0[usize::from(output.role == Role::Output(1))];
            stages.job(part.copying(&Operand { offset: from.offset - start as i64, ..from.clone() }, output));
        }
    }
    stages
}

/// Stores these `ranks` of the merge of two pieces with these lengths.
fn merge(tile: &Tile, job: SortJob, from: [&Sorted; 2], lens: [u64; 2], to: &Sorted, ranks: Range<u64>) -> Dispatch {
    let mut launch = Launch::without_job(tile.target);
    let operands = [(from[0].as_inputs(0), lens[0]), (from[1].as_inputs(2), lens[1]), (to.0.clone(), len(&ranks))];
    for (operand, len) in operands.iter().flat_map(|(pair, len)| pair.iter().map(|operand| (operand, *len))) {
        let Storage::Scratch(slot) = operand.storage else { continue };
        launch.access(&Operand { offset: 0, ..operand.clone() }, &Bound::scratch(slot, operand, len), Runs::single());
    }
    let (results, workgroups) = (len(&ranks), len(&ranks).div_ceil(WORKGROUP * MERGED));
    let params = MergeParams {
        workgroups: word(workgroups),
        first_len: word(lens[0]),
        second_len: word(lens[1]),
        first_rank: word(ranks.start),
        results: word(results),
        digit: Digit::default(),
    };
    let key = Sort {
        step: SortStep::Merge,
        workgroup: WORKGROUP,
        held: MERGED,
        run: 1,
        words: job.x().size().div_ceil(WORD) + 1,
        source: SortSource::Elements,
        lines: Some(describe(job)),
    };
    let work = work(2 * results * (job.x().size() + POSITION_BYTES), 100 * results, workgroups * WORKGROUP);
    launch.finish(Traversal::Sort(key), params, workgroups, work)
}
