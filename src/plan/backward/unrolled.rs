//! Dispatches of `unrolled.wgsl`, which explains blocks, fixed lines and runs.

use std::rc::Rc;

use super::placement::{Cover, Placement};
use super::{Backward, WORKGROUP, describe_windows, line_order};
use crate::kernel::{Blocking, Holds, Param, Power, QUAD, Read, Run, Share, Traversal, Unrolled, WORD, WindowTerm};
use crate::plan::bind::Bound;
use crate::plan::job::{Job, Operand, Side, Status, len};
use crate::plan::launch::{CACHE_LINE, Launch, Runs, SECTOR, Walk, alignment};
use crate::plan::{Dispatch, Target};

/// Limits on what a block unrolls, beyond which it takes too long to compile.
const MOST_TERMS: u64 = 512;
const MOST_LP_TERMS: u64 = 48;

/// Each window of an Lp pool keeps several values in registers.
const MOST_LP_WINDOWS: u64 = 48;

/// A tile under this many times [`Tuning::specialize_from`](crate::Tuning::specialize_from) is not worth compiling more than a few windows for.
const MODEST_TILE: u64 = 64;
const FEW_WINDOWS: u64 = 18;

/// The most elements of a block along one line.
const WIDEST: u64 = 10;

/// Invocations whose accesses reach memory together.
const WARP: u64 = 32;

/// What the atomics on a word that two rows share cost, in instructions.
const SHARED_WORD: u64 = 200;

/// The registers for each element of a block past the 16th are taken to cost this many percent.
const PRESSURE_PERCENT: u64 = 2;

/// What a load or store of a block costs, in instructions.
const PER_ACCESS: u64 = 30;

/// What it costs that a store ends inside a sector.
const PER_ROW_END: u64 = 10;

/// One axis of a tile, cut into blocks.
struct Line {
    axis: usize,
    len: u64,
    width: u64,
    /// The width, or one more where runs can start in the middle of a word.
    elements: u64,
    windowed: bool,
    cover: Cover,
}

/// How one tile is unrolled.
pub(super) struct Unrolling {
    backward: Backward,
    lines: Vec<Rc<Line>>,
    run_rank: usize,
    /// Elements per store.
    store_lanes: u64,
}

impl Line {
    fn new(job: &Job, axis: usize, width: u64, elements: u64, most_windows: u64) -> Option<Self> {
        let placement = Placement::of(&job.axes[axis]);
        let cover = match &placement {
            Some(placement) => placement.cover(width, elements, most_windows)?,
            None => Cover::planes(width, elements),
        };
        Some(Self { axis, len: len(&job.axes[axis].results), width, elements, windowed: placement.is_some(), cover })
    }

    fn blocks(&self) -> u64 {
        self.len.div_ceil(self.width)
    }
}

impl Unrolling {
    /// The cheapest way to unroll a tile, and its cost, if the tile is large enough and there is any.
    pub fn choose(job: &Job, backward: Backward, bounds: &[Bound], target: &Target) -> Option<(u64, Self)> {
        let (y, bound, order) = (job.y(), bounds.last()?, line_order(job, job.y()));
        let suits = job.visits() >= target.tuning.specialize_from
            && !job.operator.long
            && matches!(y.holds, Holds::Elements(_))
            && y.strides[order[0]] == 1
            && bound.whole_quads;
        let length = |line: usize| len(&job.axes[order[line]].results);
        // A few channels and their pixels make one run.
        let joins =
            length(0) <= WIDEST / 2 && y.strides[order[1]] == length(0) as i64 && !matches!(backward, Backward::Lp(_));
        let candidates =
            [1, 2].into_iter().filter(|&run_rank| suits && (run_rank == 1 || joins)).filter_map(|run_rank| {
                let row: u64 = (0..run_rank).map(length).product();
                let outer = (run_rank..order.len()).filter(|&line| length(line) > 1).map(|line| y.strides[order[line]]);
                let unit = alignment(y.size(), outer.chain([row as i64, y.origin(&job.axes) - bound.base]));
                Self::cheapest(job, backward, &order, run_rank, unit, target)
            });
        candidates.min_by_key(|(cost, _)| *cost)
    }

    /// Of the blocks with runs through `run_rank` lines, in rows that are made of whole units of this many bytes.
    fn cheapest(
        job: &Job,
        backward: Backward,
        order: &[usize],
        run_rank: usize,
        unit: u64,
        target: &Target,
    ) -> Option<(u64, Self)> {
        let tuning = &target.tuning;
        let (size, sampled) = (job.y().size(), job.operands.iter().any(|it| it.name.starts_with("samples")));
        let modest = job.visits() / MODEST_TILE < tuning.specialize_from;
        let most_windows = if modest { FEW_WINDOWS } else { tuning.block_windows };
        let most_windows =
            most_windows.min(if matches!(backward, Backward::Lp(_)) { MOST_LP_WINDOWS } else { u64::MAX });
        let choices = |(index, &axis): (usize, &usize)| -> Vec<Rc<Line>> {
            let (length, spare) = (len(&job.axes[axis].results), u64::from(unit < WORD && index + 1 == run_rank));
            let widths = if index + 1 < run_rank { length..=length } else { 1..=WIDEST.min(length + spare) };
            let lines = widths.filter_map(|width| Line::new(job, axis, width, width + spare, most_windows));
            // Planes with different samples have different windows. Other planes need only a few widths.
            let few = |line: &Line| if sampled { line.elements == 1 } else { line.width.is_power_of_two() };
            lines.filter(|line| line.windowed || (index + 1 < run_rank && !sampled) || few(line)).map(Rc::new).collect()
        };
        let choices: Vec<Vec<Rc<Line>>> = order.iter().enumerate().map(choices).collect();
        let mut best: Option<(u64, Self)> = None;
        each_block(&choices, &mut Vec::new(), tuning.block_elements, &mut |lines| {
            let run_bytes = lines[..run_rank].iter().map(|line| line.width).product::<u64>() * size;
            let store_lanes = alignment(run_bytes, [1]).min(unit.max(WORD)) / size;
            let block = Unrolling { backward, lines: lines.to_vec(), run_rank, store_lanes };
            let suits =
                run_bytes.is_multiple_of(WORD) && block.product(|line| line.cover.terms) <= target.most_unrolled_taps();
            let cost = block.cost(job, most_windows).filter(|_| suits);
            if let Some(cost) = cost.filter(|&cost| best.as_ref().is_none_or(|best| cost < best.0)) {
                best = Some((cost, block));
            }
        });
        best
    }

    /// The windows of a block, each with its terms. The lanes of a read have the same terms.
    fn reads(&self) -> Vec<Read> {
        let mut reads = vec![Read { at: Vec::new(), checked: true, terms: vec![WindowTerm::default()] }];
        let mut pitch = 1;
        for (index, line) in self.lines.iter().enumerate() {
            let count = if index == 0 && !line.windowed { 1 } else { line.cover.windows.len() };
            let extend = |(window, covered): (u64, &Vec<(u64, u64)>), read: &Read| {
                let term = |&(at, tap): &(u64, u64), term: &WindowTerm| WindowTerm {
                    element: term.element + at * pitch,
                    at: [&term.at[..], &[at]].concat(),
                    taps: [&term.taps[..], &[tap]].concat(),
                };
                Read {
                    at: [&read.at[..], &[window]].concat(),
                    checked: read.checked && line.cover.owned.contains(&window),
                    terms: covered.iter().flat_map(|it| read.terms.iter().map(move |inner| term(it, inner))).collect(),
                }
            };
            let windows = (0..).zip(&line.cover.windows).take(count).filter(|(_, covered)| !covered.is_empty());
            reads = windows.flat_map(|window| reads.iter().map(move |read| extend(window, read))).collect();
            pitch *= line.elements;
        }
        reads
    }

    fn runs(&self) -> Vec<Run> {
        self.lines[self.run_rank..].iter().fold(vec![Run { at: vec![0; self.run_rank] }], |runs, line| {
            let moved = |at| runs.iter().map(move |run| Run { at: [&run.at[..], &[at]].concat() });
            (0..line.width).flat_map(moved).collect()
        })
    }

    fn accesses(&self, operand: &Operand) -> Runs {
        let stride = |line: &Line| operand.strides[line.axis];
        let (first, others) = (&self.lines[0], self.lines[1..].iter().filter(|line| line.windowed || line.len > 1));
        let steps =
            others.map(|line| stride(line)).chain((first.blocks() > 1).then(|| stride(first) * first.width as i64));
        match operand.side {
            _ if operand.writes => {
                let steps = vec![self.store_lanes as i64];
                Runs { lanes: self.store_lanes, stride: 1, ragged: self.shares_words(), steps }
            }
            Side::Results if operand.name == "input" => {
                Runs { lanes: first.elements, stride: stride(first), ragged: true, steps: steps.collect() }
            }
            Side::Results => Runs { lanes: 1, stride: 0, ragged: true, steps: Vec::new() },
            Side::Taps => Runs { lanes: self.lanes(), stride: stride(first), ragged: true, steps: steps.collect() },
        }
    }

    /// Planes per read.
    fn lanes(&self) -> u64 {
        if self.lines[0].windowed { 1 } else { self.lines[0].elements }
    }

    fn shares_words(&self) -> bool {
        let line = &self.lines[self.run_rank - 1];
        line.elements > line.width
    }

    fn product(&self, factor: impl Fn(&Line) -> u64) -> u64 {
        self.lines.iter().fold(1, |product, line| factor(line).saturating_mul(product))
    }

    /// An estimate of the instructions for the whole tile, with the cache's time counted as instructions.
    fn cost(&self, job: &Job, most_windows: u64) -> Option<u64> {
        let (share, first, size) = (self.backward.share(), &self.lines[0], job.y().size());
        let (windows, terms) = (self.product(|line| line.cover.read), self.product(|line| line.cover.terms));
        if windows > most_windows || terms > if share == Share::Lp(Power::Other) { MOST_LP_TERMS } else { MOST_TERMS } {
            return None;
        }
        let placing = self.lines.iter().map(|line| match (line.windowed, line.cover.fixed) {
            (true, false) => 25 + line.cover.read * if share == Share::Named { 10 } else { 20 + 2 * line.elements },
            _ => 8 + 4 * line.cover.read,
        });
        let rank = self.lines.iter().filter(|line| line.windowed).count() as u64;
        let adding = match share {
            Share::Named => {
                3 * terms + 2 * windows + 10 * rank * self.product(|line| len(&line.cover.owned).min(line.cover.read))
            }
            Share::Lp(Power::Other) => 30 * terms,
            Share::Lp(_) => 8 * terms + 16 * (windows + self.product(|line| line.elements)),
            _ => terms + 8 * windows,
        };

        // Neighbouring invocations continue each other's accesses until a line has several elements in a block.
        let joined = |rank: usize| rank + self.lines[rank..].iter().take_while(|line| line.width == 1).count();
        let pieces = |rank: usize| WARP.div_ceil(self.lines[..joined(rank)].iter().map(|line| line.blocks()).product());
        let reading = job.operands.iter().filter(|it| it.side == Side::Taps).map(|operand| {
            let loads = windows / self.lanes() * (self.lanes() * operand.size()).div_ceil(QUAD);
            let step = operand.strides[first.axis].unsigned_abs() * operand.size() * first.cover.step;
            let cache_lines = (WARP * step / CACHE_LINE).max(pieces(1)).min(WARP) + 1;
            loads * (PER_ACCESS + 3 * cache_lines) + windows * operand.size() / 2
        });
        let elements = self.product(|line| line.width);
        let run_len: u64 = self.lines[..self.run_rank].iter().map(|line| line.width).product();
        let sectors = (WARP * run_len * size / SECTOR).min(WARP) * if run_len > self.store_lanes { 5 } else { 2 };
        let whole_rows = (self.lines[..joined(self.run_rank)].iter().map(|line| line.len).product::<u64>() * size)
            .is_multiple_of(SECTOR);
        let row_ends = pieces(self.run_rank) * if whole_rows { 2 } else { PER_ROW_END };
        let mut writing = elements / self.store_lanes * (PER_ACCESS + sectors + row_ends);
        if self.shares_words() {
            writing += 5 * elements + elements / run_len * SHARED_WORD / self.lines[self.run_rank - 1].blocks();
        }
        let block = 20 + placing.sum::<u64>() + adding + reading.sum::<u64>() + writing;
        Some(self.product(Line::blocks) * block * (100 + elements.saturating_sub(16) * PRESSURE_PERCENT) / 100)
    }
}

/// Calls `visit` with each choice of one line from every list that has at most `room` elements in a block.
fn each_block(choices: &[Vec<Rc<Line>>], chosen: &mut Vec<Rc<Line>>, room: u64, visit: &mut impl FnMut(&[Rc<Line>])) {
    let Some(lines) = choices.get(chosen.len()) else { return visit(chosen) };
    for line in lines.iter().filter(|line| line.width <= room) {
        chosen.push(line.clone());
        each_block(choices, chosen, room / line.width, visit);
        chosen.pop();
    }
}

impl Walk for Unrolling {
    fn dispatch(&self, job: &Job, bounds: &[Bound], target: &Target) -> Dispatch {
        let mut launch = Launch::new(job, target);
        for (operand, bound) in job.operands.iter().zip(bounds) {
            launch.access(operand, bound, self.accesses(operand));
        }
        let (order, params) = (Vec::from_iter(self.lines.iter().map(|line| line.axis)), &mut launch.params);
        let windows = describe_windows(job, self.backward.indices(), &order, params);
        for (index, line) in self.lines.iter().enumerate() {
            params.set(format!("line{index}_len"), Param::word(line.len));
            params.set(format!("line{index}_blocks"), Param::divisor(line.blocks()));
            params.set(format!("line{index}_first_window"), Param::wrapping(line.cover.first));
            params.set(format!("line{index}_block_windows"), Param::word(line.cover.step));
            match Placement::of(&job.axes[line.axis]) {
                Some(placement) => {
                    placement.describe_search(index, &job.operator, self.backward.divisor(), false, params)
                }
                None => params.set(format!("line{index}_last_window"), Param::word(line.len - 1)),
            }
        }
        let (blocks, workgroup) = (self.product(Line::blocks), target.tuning.workgroup.min(WORKGROUP));
        params.set("blocks", Param::word(blocks));
        let (first, run) = (&self.lines[0], &self.lines[..self.run_rank]);
        let key = Unrolled {
            windows,
            share: self.backward.share(),
            checks: job.status == Some(Status::Reports),
            workgroup,
            blocking: self.lines.iter().map(|line| Blocking { width: line.width, fixed: line.cover.fixed }).collect(),
            ragged_lanes: self.lanes() > 1 && (first.elements > first.width || !first.len.is_multiple_of(first.width)),
            reads: self.reads(),
            runs: self.runs(),
            run_rank: self.run_rank,
            run_len: run.iter().map(|line| line.elements).product(),
            stored_len: run.iter().map(|line| line.width).product(),
        };
        launch.finish(Traversal::Unrolled(key), blocks.div_ceil(workgroup), job.visits())
    }
}
