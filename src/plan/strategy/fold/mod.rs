//! Dispatches of `fold.wgsl`, which explains slots, blocks, teams and parts.

mod block;
mod cost;
mod space;
mod team;

use self::block::BlockShape;
use self::space::Space;
use self::team::Teams;
use crate::kernel::{Block, Fold, Param, TapAxis, TapWindow, Traversal, VEC4, alignment};
use crate::op::IndexForm;
use crate::plan::device::{Target, Tuning, Work};
use crate::plan::ir::{Cut, Job, Operand, Side};
use crate::plan::output::Dispatch;
use crate::plan::tile::{Bound, Launch, Offer, Runs, Tile};

/// Stores that are a smaller share of the traffic are not worth peeling for.
const PEELED_SHARE: u64 = 6;

pub fn offer(tile: &Tile) -> Option<Offer> {
    let (job, tuning) = (tile.job, &tile.target.tuning);
    if !job.is_fold() {
        return None;
    }
    if job.visits().max(job.results()) > tuning.dispatch_visits {
        return Some(Offer::cut(cost::of_any(job), Cut::smaller(job)));
    }
    let folding = Folding::choose(job, tile.target);
    let work = folding.work(job);
    if let Some(cut) = folding.peel(job, tile.bounds, tuning) {
        return Some(Offer::cut(work, cut));
    }
    Some(tile.offer_in_splits(folding.teams.parts, work, |tile| folding.dispatch(tile)))
}

/// How one tile is folded.
struct Folding {
    space: Space,
    shape: BlockShape,
    teams: Teams,
}

impl Folding {
    pub fn choose(job: &Job, target: &Target) -> Self {
        let mut space = Space::of(job);
        let shape = BlockShape::choose(job, &mut space, &target.tuning);
        let teams = Teams::choose(job, &space, &shape, target);
        Self { space, shape, teams }
    }

    /// A cut that splits off the ragged end, or the unaligned start, of an output that is otherwise whole units.
    pub fn peel(&self, job: &Job, bounds: &[Bound], tuning: &Tuning) -> Option<Cut> {
        let (items, line) = (self.shape.items, &self.space.results[0]);
        let (y, bound) = job.operands.iter().zip(bounds).find(|(operand, _)| operand.writes)?;
        let unit = (items * y.size()).min(VEC4);
        let mut others = self.space.results.iter().filter(|other| other.axis != line.axis && other.len > 1);
        let worthwhile = y.bytes(&job.axes) >= tuning.peeled_bytes.max(job.bytes() / PEELED_SHARE)
            && items.is_power_of_two()
            && line.len > 2 * items
            && line.stride(y) == 1
            && others.all(|other| alignment(y.size(), [other.stride(y)]) >= unit);
        let head = (bound.base - y.origin(&job.axes)).rem_euclid((unit / y.size()).max(1) as i64) as u64;
        let at = if head > 0 { head } else { line.len / items * items };
        let axis = line.axis.filter(|_| worthwhile && line.group == 1 && at < line.len)?;
        Some(Cut { axis, side: Side::Results, at: job.axes[axis].results.start + at })
    }

    fn ragged_items(&self) -> bool {
        !self.space.results[0].len.is_multiple_of(self.shape.items)
    }

    fn runs(&self, operand: &Operand) -> Runs {
        let BlockShape { block, items, run, .. } = self.shape;
        let (item_stride, tap_stride) = (self.space.results[0].stride(operand), self.space.taps[0].stride(operand));
        let mut steps = self.space.block_steps(&self.shape, operand);
        let (items, stride) = match block {
            _ if operand.side == Side::Results => (items, item_stride),
            Block::Rows => {
                steps.extend((items > 1).then_some(item_stride));
                (run, tap_stride)
            }
            Block::Columns => {
                steps.extend((run > 1).then_some(tap_stride));
                (items, item_stride)
            }
            Block::Dense { .. } => (items * run, 1),
        };
        Runs { items, stride, ragged: self.ragged_items(), steps }
    }

    fn key(&self, job: &Job) -> Fold {
        let BlockShape { block, items, run, adjacent_teammates, generic } = self.shape;
        let tap_axis = |tap: &space::TapLine| TapAxis {
            window: tap.window.map(|window| TapWindow { rule: window.rule, result_axis: self.space.moved_by(tap) }),
        };
        let first = &self.space.taps[0];
        let ragged_runs = run > 1 && (first.window.is_some() || !first.len.is_multiple_of(run));
        let one_block = self.teams.blocks == 1 && !(generic && self.teams.teamwork);
        Fold {
            workgroup: self.teams.workgroup,
            block,
            items,
            run,
            batch: self.teams.batch(),
            result_rank: self.space.results.len(),
            taps: self.space.taps.iter().map(tap_axis).collect(),
            ragged_items: self.ragged_items(),
            ragged_runs,
            one_block,
            teamwork: self.teams.teamwork,
            adjacent_teammates: adjacent_teammates && self.teams.teamwork,
            positions_in_window: job.position_form == IndexForm::Window,
        }
    }
}

impl Folding {
    fn work(&self, job: &Job) -> Work {
        cost::of_blocks(job, self.shape.items * self.shape.run, job.outputs().map(|y| (y, self.runs(y))))
    }

    fn dispatch(&self, &Tile { job, bounds, target, .. }: &Tile) -> Dispatch {
        let mut launch = Launch::new(job, target);
        for (operand, bound) in job.operands.iter().zip(bounds) {
            launch.access(operand, bound, self.runs(operand));
        }
        self.space.describe(job, &self.shape, &mut launch.params);
        self.teams.describe(&mut launch.params);
        launch.params.set("part_stride", Param::word(job.results()));
        launch.finish(Traversal::Fold(self.key(job)), Param::Absent, self.teams.workgroups(), self.work(job))
    }
}
