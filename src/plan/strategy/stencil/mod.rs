//! Dispatches of `stencil.wgsl`, which explains lines, blocks and bands.

mod cost;
mod dispatch;
mod line;
mod shape;

use self::line::{Blocking, Line};
use self::shape::Shape;
use crate::kernel::{Holds, WORD};
use crate::op::IndexForm;
use crate::plan::device::Target;
use crate::plan::ir::{Axis, Job, Operand};
use crate::plan::tile::{self, Bound, Offer};

/// Lines past these have one result in a block.
const BLOCKED_LINES: usize = 4;

/// The most results in a block along one line.
const WIDEST: u64 = 24;

/// The states of a small block.
const SMALL_BLOCK_BYTES: u64 = 64;

/// The longest window, which is added up in sequence.
const LONGEST_WINDOW: u64 = 64;

/// The most bytes of states in a stencil's block, which live in registers.
const LARGE_BLOCK_BYTES: u64 = 160;

/// A stencil keeps to small blocks while they take at most this many times as long as its traffic alone.
const SMALL_BLOCK_SLOWDOWN: f64 = 1.28;

pub fn offer(whole: &tile::Tile) -> Option<Offer> {
    let job = whole.job;
    let slides = |axis: &Axis| !axis.has_windows() || axis.sliding().is_some();
    let suits = job.is_fold()
        && !whole.is_small()
        && job.axes.iter().any(Axis::has_windows)
        && job.axes.iter().all(|axis| slides(axis) && (1..=LONGEST_WINDOW).contains(&axis.taps_per_result()))
        && (job.position_form == IndexForm::Plane || matches!(job.x().holds, Holds::Elements(_)))
        && job.operands[1..].iter().all(|operand| operand.writes)
        && job.results() <= whole.target.tuning.dispatch_visits;
    suits.then(|| whole.budget.stencil(|| cheapest(whole)))?
}

/// The cheapest stencil for a tile with windows, if an invocation can hold any.
fn cheapest(whole: &tile::Tile) -> Option<Offer> {
    let tile::Tile { job, bounds, target, .. } = *whole;
    let tile = Tile { job, bounds, target };
    let lines: Vec<Line> = job.axes_by_stride().into_iter().map(|axis| Line::of(job, axis)).collect();
    // Even a block of one result loads a run for each tap of the other lines.
    let fewest_loads =
        lines[1..].iter().fold(1, |loads, &line| Blocking::new(line, 1, false).taps.saturating_mul(loads));
    if fewest_loads > target.tuning.stencil_loads {
        return None;
    }
    let blockings: Vec<Vec<Blocking>> = lines.into_iter().enumerate().map(|it| tile.blockings(it)).collect();
    let cheapest_in = |bytes: u64| {
        let direct = blocks(&blockings, (bytes / tile.partial_bytes()).max(1)).into_iter().map(|lines| Shape {
            tile,
            lines,
            band: None,
        });
        let shapes = direct.flat_map(|shape| shape.staged().into_iter().chain([shape]));
        shapes.filter_map(|shape| Some((shape.work()?, shape))).min_by_key(|(work, _)| whole.price(work) as u64)
    };
    // Small blocks let more invocations run, so large ones are only for tiles that would wait for arithmetic.
    let quick = (SMALL_BLOCK_SLOWDOWN * job.bytes() as f64) as u64;
    let small = cheapest_in(SMALL_BLOCK_BYTES).filter(|(work, _)| target.tuning.profile.as_bytes(work) <= quick);
    let (work, shape) = small.or_else(|| cheapest_in(LARGE_BLOCK_BYTES))?;
    Some(whole.offer(shape.dispatch(work)))
}

#[derive(Clone, Copy)]
struct Tile<'a> {
    job: &'a Job,
    bounds: &'a [Bound],
    target: &'a Target,
}

impl Tile<'_> {
    /// The ways to cut a line into blocks.
    fn blockings(&self, (index, line): (usize, Line)) -> Vec<Blocking> {
        let widest = if index < BLOCKED_LINES { WIDEST } else { 1 };
        let widths = 1..=widest.min(line.results);
        widths.map(|width| Blocking::new(line, width, self.positions_in_window())).collect()
    }

    fn positions_in_window(&self) -> bool {
        self.job.position_form == IndexForm::Window
    }

    /// States that are merged have their positions already.
    fn numbered(&self) -> bool {
        self.job.operator.describe().reports_positions && matches!(self.job.x().holds, Holds::Elements(_))
    }

    fn ranked(&self) -> bool {
        self.numbered() && self.job.operator.input.is_float() && self.job.x().size() == 2
    }

    /// The size of a state while a block is folded.
    fn partial_bytes(&self) -> u64 {
        if self.ranked() { WORD } else { self.state_bytes() }
    }

    /// Between elements, `stencil/average.wgsl` folds bare sums.
    fn state_bytes(&self) -> u64 {
        let bare = self.job.operands.iter().all(|operand| matches!(operand.holds, Holds::Elements(_)));
        if bare { self.job.operator.bare_state_bytes() } else { self.job.operator.state_bytes() }
    }

    /// The size of a result while it is staged.
    fn result_bytes(&self) -> u64 {
        self.job.outputs().map(|y| y.size().max(WORD)).sum()
    }

    fn outputs(&self) -> impl Iterator<Item = (&Operand, &Bound)> {
        self.job.operands.iter().zip(self.bounds).filter(|(operand, _)| operand.writes)
    }
}

/// Every choice of a blocking for each line with at most `room` results in a block.
fn blocks(blockings: &[Vec<Blocking>], room: u64) -> Vec<Vec<&Blocking>> {
    let Some((last, others)) = blockings.split_last() else { return vec![Vec::new()] };
    let fitting = last.iter().filter(|blocking| blocking.width <= room);
    fitting
        .flat_map(|it| blocks(others, room / it.width).into_iter().map(move |inner| [inner, vec![it]].concat()))
        .collect()
}
