//! Dispatches of `unrolled.wgsl`, which explains blocks, fixed lines and runs.

use std::rc::Rc;

use super::cost::{self, BlockAxis};
use super::describe::{WORKGROUP, describe_windows, line_order};
use super::placement::Cover;
use crate::kernel::{
    Blocking, Holds, Param, Power, Read, Role, Run, Share, Traversal, Unrolled, WORD, WindowTerm, alignment,
};
use crate::plan::device::{Target, Work};
use crate::plan::ir::{Gradient, Job, Operand, Pattern, Side, Status, len};
use crate::plan::output::Dispatch;
use crate::plan::tile::{Bound, Launch, Offer, Runs, Tile};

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

type Line = BlockAxis;

/// How one tile is unrolled.
struct Unrolling {
    backward: Gradient,
    lines: Vec<Rc<Line>>,
    run_rank: usize,
    /// Elements per store.
    store_items: u64,
}

impl Line {
    fn new(job: &Job, axis: usize, width: u64, elements: u64, most_windows: u64) -> Option<Self> {
        let placement = job.axes[axis].windows();
        let cover = match &placement {
            Some(placement) => placement.cover(width, elements, most_windows)?,
            None => Cover::planes(width, elements),
        };
        Some(Self { axis, len: len(&job.axes[axis].results), width, elements, windowed: placement.is_some(), cover })
    }
}

impl Unrolling {
    /// The cheapest way to unroll a tile, and its cost, if the tile is large enough and there is any.
    pub fn choose(job: &Job, backward: Gradient, bounds: &[Bound], target: &Target) -> Option<(Work, Self)> {
        let (y, bound, order) = (job.y(), bounds.last()?, line_order(job, job.y()));
        let suits = job.visits() >= target.tuning.specialize_from
            && !job.operator.long
            && matches!(y.holds, Holds::Elements(_))
            && y.strides[order[0]] == 1
            && bound.whole_vec4s;
        let length = |line: usize| len(&job.axes[order[line]].results);
        // A few channels and their pixels make one run.
        let joins = length(0) <= WIDEST / 2
            && y.strides[order[1]] == length(0) as i64
            && !matches!(backward.share, Share::Lp(_));
        let candidates =
            [1, 2].into_iter().filter(|&run_rank| suits && (run_rank == 1 || joins)).filter_map(|run_rank| {
                let row: u64 = (0..run_rank).map(length).product();
                let outer = (run_rank..order.len()).filter(|&line| length(line) > 1).map(|line| y.strides[order[line]]);
                let unit = alignment(y.size(), outer.chain([row as i64, y.origin(&job.axes) - bound.base]));
                Self::cheapest(job, backward, &order, run_rank, unit, target)
            });
        candidates.min_by_key(|(work, _)| target.tuning.profile.picoseconds(work) as u64)
    }

    /// Of the blocks with runs through `run_rank` lines, in rows that are made of whole units of this many bytes.
    fn cheapest(
        job: &Job,
        backward: Gradient,
        order: &[usize],
        run_rank: usize,
        unit: u64,
        target: &Target,
    ) -> Option<(Work, Self)> {
        let tuning = &target.tuning;
        let (size, sampled) = (job.y().size(), job.operands.iter().any(|it| matches!(it.role, Role::Samples(_))));
        let modest = job.visits() / MODEST_TILE < tuning.specialize_from;
        let most_windows = if modest { FEW_WINDOWS } else { tuning.block_windows };
        let most_windows =
            most_windows.min(if matches!(backward.share, Share::Lp(_)) { MOST_LP_WINDOWS } else { u64::MAX });
        let choices = |(index, &axis): (usize, &usize)| -> Vec<Rc<Line>> {
            let (length, spare) = (len(&job.axes[axis].results), u64::from(unit < WORD && index + 1 == run_rank));
            let widths = if index + 1 < run_rank { length..=length } else { 1..=WIDEST.min(length + spare) };
            let lines = widths.filter_map(|width| Line::new(job, axis, width, width + spare, most_windows));
            // Planes with different samples have different windows. Other planes need only a few widths.
            let few = |line: &Line| if sampled { line.elements == 1 } else { line.width.is_power_of_two() };
            lines.filter(|line| line.windowed || (index + 1 < run_rank && !sampled) || few(line)).map(Rc::new).collect()
        };
        let choices: Vec<Vec<Rc<Line>>> = order.iter().enumerate().map(choices).collect();
        let mut best: Option<(Work, Self)> = None;
        each_block(&choices, &mut Vec::new(), tuning.block_elements, &mut |lines| {
            let run_bytes = lines[..run_rank].iter().map(|line| line.width).product::<u64>() * size;
            let store_items = alignment(run_bytes, [1]).min(unit.max(WORD)) / size;
            let block = Unrolling { backward, lines: lines.to_vec(), run_rank, store_items };
            let suits =
                run_bytes.is_multiple_of(WORD) && block.product(|line| line.cover.terms) <= target.most_unrolled_taps();
            let cost = block.work(job, most_windows).filter(|_| suits);
            if let Some(cost) = cost.filter(|cost| {
                best.as_ref().is_none_or(|best| tuning.profile.picoseconds(cost) < tuning.profile.picoseconds(&best.0))
            }) {
                best = Some((cost, block));
            }
        });
        best
    }

    /// The windows of a block, each with its terms. The items of a read have the same terms.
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
                let steps = vec![self.store_items as i64];
                Runs { items: self.store_items, stride: 1, ragged: self.shares_words(), steps }
            }
            Side::Results if operand.role == Role::PoolInput => {
                Runs { items: first.elements, stride: stride(first), ragged: true, steps: steps.collect() }
            }
            Side::Results => Runs { items: 1, stride: 0, ragged: true, steps: Vec::new() },
            Side::Taps => Runs { items: self.items(), stride: stride(first), ragged: true, steps: steps.collect() },
        }
    }

    /// Planes per read.
    fn items(&self) -> u64 {
        if self.lines[0].windowed { 1 } else { self.lines[0].elements }
    }

    fn shares_words(&self) -> bool {
        let line = &self.lines[self.run_rank - 1];
        line.elements > line.width
    }

    fn product(&self, factor: impl Fn(&Line) -> u64) -> u64 {
        self.lines.iter().fold(1, |product, line| factor(line).saturating_mul(product))
    }

    /// That of the whole tile, unless a block has too much to unroll.
    fn work(&self, job: &Job, most_windows: u64) -> Option<Work> {
        let (windows, terms) = (self.product(|line| line.cover.read), self.product(|line| line.cover.terms));
        let most_terms = if self.backward.share == Share::Lp(Power::Other) { MOST_LP_TERMS } else { MOST_TERMS };
        let block = cost::Block { axes: &self.lines, run_rank: self.run_rank, store_items: self.store_items };
        (windows <= most_windows && terms <= most_terms).then(|| cost::of_gather(job, self.backward.share, &block))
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

pub fn offer(tile: &Tile) -> Option<Offer> {
    let Pattern::PoolGrad(gradient) = tile.job.pattern else { return None };
    let (work, unrolling) = Unrolling::choose(tile.job, gradient, tile.bounds, tile.target)?;
    Some(tile.offer(unrolling.dispatch(tile, work)))
}

impl Unrolling {
    fn dispatch(&self, &Tile { job, bounds, target, .. }: &Tile, work: Work) -> Dispatch {
        let mut launch = Launch::new(job, target);
        for (operand, bound) in job.operands.iter().zip(bounds) {
            launch.access(operand, bound, self.accesses(operand));
        }
        let (order, params) = (Vec::from_iter(self.lines.iter().map(|line| line.axis)), &mut launch.params);
        let windows = describe_windows(job, self.backward.indices, &order, params);
        for (index, line) in self.lines.iter().enumerate() {
            params.set(format!("line{index}_len"), Param::word(line.len));
            params.set(format!("line{index}_blocks"), Param::divisor(line.blocks()));
            params.set(format!("line{index}_first_window"), Param::wrapping(line.cover.first));
            params.set(format!("line{index}_block_windows"), Param::word(line.cover.step));
            match job.axes[line.axis].windows() {
                Some(placement) => {
                    placement.describe_search(index, &job.operator, self.backward.counted, false, params)
                }
                None => params.set(format!("line{index}_last_window"), Param::word(line.len - 1)),
            }
        }
        let (blocks, workgroup) = (self.product(Line::blocks), target.tuning.workgroup.min(WORKGROUP));
        params.set("blocks", Param::word(blocks));
        let (first, run) = (&self.lines[0], &self.lines[..self.run_rank]);
        let key = Unrolled {
            windows,
            share: self.backward.share,
            checks: job.status == Some(Status::Reports),
            workgroup,
            blocking: self.lines.iter().map(|line| Blocking { width: line.width, fixed: line.cover.fixed }).collect(),
            ragged_items: self.items() > 1 && (first.elements > first.width || !first.len.is_multiple_of(first.width)),
            reads: self.reads(),
            runs: self.runs(),
            run_rank: self.run_rank,
            run_len: run.iter().map(|line| line.elements).product(),
            stored_len: run.iter().map(|line| line.width).product(),
        };
        launch.finish(Traversal::Unrolled(key), Param::Absent, blocks.div_ceil(workgroup), work)
    }
}
