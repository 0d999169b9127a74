//! Chooses the box that a workgroup owns, by an estimate of the instructions that each choice costs.

use super::placement::{Colouring, Placement};
use super::{Backward, line_order};
use crate::kernel::{Colours, Holds, QUAD, Share, WORD};
use crate::plan::Target;
use crate::plan::job::{Job, Operand, len};
use crate::plan::launch::alignment;

/// The sums of the kernel that small tiles share.
const GENERIC_CAPACITY: u64 = 1024;

/// Boxes get smaller rather than fewer than this, to keep a large GPU busy.
const FEWEST_BOXES: u64 = 512;

/// The most taps that an invocation gives to in one turn.
const LARGEST_PIECE: u64 = 64;

/// Invocations that run in step, and so cost the same whether they have work or not.
const WARP: u64 = 32;

/// The bytes that memory moves at once.
const SECTOR: u64 = 32;

/// One axis of a tile, and how a box covers it.
#[derive(Clone, Debug)]
pub(super) struct Line {
    pub axis: usize,
    pub len: u64,
    pub placement: Option<Placement>,
    pub box_len: u64,
    pub colouring: Option<Colouring>,
    /// Without the pieces.
    pub slots: u64,
    pub pieces: u64,
}

#[derive(Clone, Debug)]
pub(super) struct Boxes {
    /// The fastest first.
    pub lines: Vec<Line>,
    pub workgroup: u64,
    pub capacity: u64,
    pub lane_line: usize,
    pub lanes: u64,
    /// Whether a slot's lanes are neighbours, and so read at once; otherwise neighbouring slots' lanes are.
    pub adjacent_lanes: bool,
    share: Share,
}

/// How a box is written.
pub(super) struct Rows {
    /// The lines that a row runs through.
    pub rank: usize,
    /// Elements per store.
    pub lanes: u64,
    /// Every row starts and ends at a multiple of these.
    pub steps: Vec<i64>,
    /// Whether rows share words.
    pub ragged: bool,
    pub row_runs: u64,
    pub count: u64,
}

impl Line {
    pub fn boxes(&self) -> u64 {
        self.len.div_ceil(self.box_len)
    }

    /// The most taps of one piece.
    fn piece_taps(&self) -> u64 {
        self.placement.as_ref().map_or(1, |placement| placement.taps_in(self.box_len).div_ceil(self.pieces))
    }
}

impl Boxes {
    pub fn choose(job: &Job, backward: Backward, target: &Target) -> Self {
        let (tuning, y, share) = (&target.tuning, job.y(), backward.share());
        let line = |axis: usize| {
            let (len, placement) = (len(&job.axes[axis].results), Placement::of(&job.axes[axis]));
            Line { axis, len, placement, box_len: 1, colouring: None, slots: 1, pieces: 1 }
        };
        let lines: Vec<Line> = line_order(job, y).into_iter().map(line).collect();
        let lane_line = lines.iter().position(|line| line.placement.is_none()).unwrap_or(0);
        let generic = job.results() * job.taps_per_result() < tuning.specialize_from;
        let sampled = job.operands.iter().any(|operand| operand.name.starts_with("samples"));
        let planes = lines[lane_line].len;
        let lanes = if generic || sampled { 1 } else { planes.div_ceil(planes.div_ceil(tuning.spread_lanes)) };
        let room = u64::from(target.workgroup_bytes).min(tuning.box_bytes) / job.operator.state_bytes();
        let wanted = if generic { 0 } else { job.results() / FEWEST_BOXES };
        let capacity = 1 << wanted.max(GENERIC_CAPACITY).min(room).ilog2();
        let adjacent_lanes = share == Share::Named && job.x().strides[lines[lane_line].axis] == 1;
        let workgroup = tuning.workgroup.min(tuning.spread_workgroup);
        let mut boxes = Self { lines, workgroup, capacity, lane_line, lanes, adjacent_lanes, share };
        let mut best = (f64::INFINITY, boxes.clone());
        boxes.search(0, capacity, &mut |boxes| {
            let cost = boxes.cost(job, target);
            if cost < best.0 {
                best = (cost, boxes.clone());
            }
        });
        best.1
    }

    /// Shows `judge` each likely box whose lines from `index` on hold at most `room` elements.
    fn search(&mut self, index: usize, room: u64, judge: &mut impl FnMut(&Self)) {
        if index == self.lines.len() {
            self.deal_pieces();
            return judge(self);
        }
        for box_len in self.lengths(index, room) {
            let line = &mut self.lines[index];
            line.box_len = box_len;
            line.colouring = line.placement.as_ref().map(|placement| placement.colouring(box_len));
            let planes = if index == self.lane_line { box_len.div_ceil(self.lanes) } else { box_len };
            line.slots = line.colouring.map_or(planes, |colouring| colouring.slots);
            self.search(index + 1, room / box_len, judge);
        }
    }

    /// Lengths that cut a line about evenly, as they are and rounded to suit windows, lanes and stores.
    fn lengths(&self, index: usize, room: u64) -> Vec<u64> {
        let line = &self.lines[index];
        let lanes = if index == self.lane_line { self.lanes } else { 1 };
        let grain = line.placement.as_ref().map_or(lanes, Placement::grain);
        let rest = self.lines[index..].iter().map(|line| line.len).product::<u64>();
        if rest <= room {
            return vec![line.len];
        }
        let is_last = index + 1 == self.lines.len() || (index > self.lane_line && line.placement.is_none());
        let limits = std::iter::successors(Some(room.min(line.len)), |limit| (*limit > 1).then(|| limit * 2 / 3));
        let mut lengths = vec![lanes.min(room)];
        for limit in limits.step_by(if is_last { usize::MAX } else { 1 }) {
            for grain in [grain, grain.saturating_mul(QUAD / 2), 1].into_iter().filter(|&grain| grain <= limit).take(2)
            {
                let even = line.len.div_ceil(line.len.div_ceil(limit / grain * grain));
                lengths.extend([even.next_multiple_of(grain).min(line.len), limit / grain * grain]);
            }
        }
        lengths.extend((line.len <= room).then_some(line.len));
        lengths.sort_unstable();
        lengths.dedup();
        lengths
    }

    /// Deals the taps of windows out to more slots until the workgroup is busy and the pieces are small.
    fn deal_pieces(&mut self) {
        self.lines.iter_mut().for_each(|line| line.pieces = 1);
        while self.piece_taps() > 1 && (self.piece_taps() > LARGEST_PIECE || 2 * self.slots() <= self.workgroup) {
            let longest = self.lines.iter_mut().rev().max_by_key(|line| line.piece_taps());
            longest.into_iter().for_each(|line| line.pieces *= 2);
        }
    }

    pub fn piece_taps(&self) -> u64 {
        if self.share == Share::Named { 1 } else { self.lines.iter().map(Line::piece_taps).product() }
    }

    pub fn count(&self) -> u64 {
        self.lines.iter().map(Line::boxes).product()
    }

    pub fn slots(&self) -> u64 {
        self.lines.iter().map(|line| line.slots * line.pieces).product()
    }

    pub fn colours(&self) -> u64 {
        self.lines.iter().filter_map(|line| line.colouring).map(|colouring| colouring.colours).product()
    }

    pub fn colouring(line: &Line) -> Colours {
        line.colouring.map_or(Colours::One, |colouring| colouring.by)
    }

    /// `origin` is the offset of the tile in its binding; `widest` the most bytes in one store.
    pub fn rows(&self, y: &Operand, origin: i64, widest: u64) -> Rows {
        let stride = |line: &Line| y.strides[line.axis];
        let joined = |pair: &[Line]| {
            let continues = stride(&pair[1]) == stride(&pair[0]) * pair[0].len as i64 || pair[1].len == 1;
            pair[0].box_len == pair[0].len && continues
        };
        let rank = 1 + self.lines.windows(2).take_while(|pair| joined(pair)).count();
        let (top, outer) = (&self.lines[rank - 1], &self.lines[rank..]);
        let pitch: u64 = self.lines[..rank - 1].iter().map(|line| line.len).product();
        let mut steps = vec![(top.box_len * pitch) as i64, (top.len * pitch) as i64];
        steps.extend(outer.iter().filter(|line| line.len > 1).map(stride));
        let packs = stride(&self.lines[0]) == 1 && matches!(y.holds, Holds::Elements(_)) && widest >= WORD;
        let unit = alignment(y.size(), steps.iter().copied().chain([origin])).min(widest);
        let (lanes, ragged) = if packs { (unit.max(WORD).div_ceil(y.size()), unit < WORD) } else { (1, false) };
        let row_runs = (top.box_len * pitch + u64::from(ragged)).div_ceil(lanes);
        Rows { rank, lanes, steps, ragged, row_runs, count: outer.iter().map(|line| line.box_len).product() }
    }

    fn cost(&self, job: &Job, target: &Target) -> f64 {
        let (y, tuning) = (job.y(), &target.tuning);
        let rows = self.rows(y, y.origin(&job.axes), tuning.spread_store_bytes);
        let row_bytes = rows.row_runs * rows.lanes * y.size();
        let whole_sectors = rows.steps.iter().all(|step| step.unsigned_abs() * y.size() % SECTOR == 0);
        let broken_sectors = if whole_sectors { 0 } else { row_bytes.next_multiple_of(SECTOR) - row_bytes + SECTOR };
        let run = if rows.ragged { 45 } else { 25 };
        let writing = rows.count * (rows.row_runs * run + tuning.row_cost + 10 * broken_sectors);

        let giving =
            if self.share == Share::Named { 25 * self.lanes } else { self.piece_taps() * (8 + 5 * self.lanes) };
        let turn =
            self.slots().next_multiple_of(WARP) * (60 + giving) + self.slots().next_multiple_of(self.workgroup) * 10;
        let windows = self.lines.iter().map(|line| line.colouring.map_or(line.box_len, |it| it.windows) as f64);
        let window_bytes: u64 = job.operands.iter().filter(|it| !it.writes).map(Operand::size).sum();
        let reading = windows.product::<f64>() * (3 * window_bytes) as f64 + self.colours() as f64 * turn as f64;
        self.count() as f64 * ((self.workgroup * 80 + self.capacity * 2 + writing) as f64 + reading)
    }
}
