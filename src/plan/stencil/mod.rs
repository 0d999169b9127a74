//! Dispatches of `stencil.wgsl`, which explains lines, blocks and bands.

mod cost;
mod dispatch;
mod line;
mod shape;

use self::line::{Blocking, Line, sliding_readers};
use self::shape::Shape;
use super::bind::Bound;
use super::job::{Job, Operand, Reach};
use super::{Dispatch, Target};
use crate::kernel::{Holds, Kind, WORD};
use crate::op::IndexForm;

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

/// A stencil keeps to small blocks while they take at most this many instructions for each byte of traffic.
const SMALL_BLOCK_INSTRUCTIONS: u64 = 8;

/// The cheapest stencil for a tile with windows and its estimated instructions, if an invocation can hold any.
pub(super) fn cheapest(job: &Job, bounds: &[Bound], target: &Target) -> Option<(Dispatch, u64)> {
    let suits = job.axes.iter().any(|axis| matches!(axis.reach, Reach::Window(_) | Reach::Readers(_)))
        && job.axes.iter().all(|axis| !matches!(axis.reach, Reach::Readers(_)) || sliding_readers(axis).is_some())
        && job.axes.iter().all(|axis| (1..=LONGEST_WINDOW).contains(&axis.taps_per_result()))
        && (job.position_form == IndexForm::Plane || matches!(job.x().holds, Holds::Elements(_)))
        && job.results() <= target.tuning.dispatch_visits;
    if !suits {
        return None;
    }
    let tile = Tile { job, bounds, target };
    let mut lines: Vec<Line> = job.axes_by_stride().into_iter().map(|axis| Line::of(job, axis)).collect();
    if let Some(line) = lines.get(1).and_then(|line| line.interleaving(lines[0], job)) {
        lines.splice(..2, [line]);
    }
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
        shapes.filter_map(|shape| Some((shape.cost()?, shape))).min_by_key(|(cost, _)| *cost)
    };
    // Small blocks let more invocations run, so large ones are only for tiles that would wait for arithmetic.
    let small = cheapest_in(SMALL_BLOCK_BYTES).filter(|(cost, _)| *cost <= SMALL_BLOCK_INSTRUCTIONS * job.bytes());
    let (cost, shape) = small.or_else(|| cheapest_in(LARGE_BLOCK_BYTES))?;
    Some((shape.dispatch().taking(cost), cost))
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
        // Results with different samples have different windows along the other lines.
        let samples_vary = self.job.operands[1..].iter().any(|it| !it.writes && line.pitch(it) != 0);
        let widest = if index < BLOCKED_LINES && line.spread.is_none() && !samples_vary { WIDEST } else { 1 };
        let widths = (1..=widest.min(line.results)).filter(|width| width % line.period() == 0);
        widths.map(|width| Blocking::new(line, width, self.positions_in_window())).collect()
    }

    fn positions_in_window(&self) -> bool {
        self.job.position_form == IndexForm::Window
    }

    /// States that are merged have their positions already.
    fn numbered(&self) -> bool {
        matches!((self.job.operator.kind, self.job.x().holds), (Kind::ArgExtreme { .. }, Holds::Elements(_)))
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
