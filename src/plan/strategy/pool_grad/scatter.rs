//! Dispatches of `spread.wgsl`, which explains boxes, colours, slots, pieces and parts.

use super::cost::{self, Turns};
use super::describe::{WORKGROUP, describe_windows, line_order};
use super::placement::Colouring;
use crate::kernel::{Param, Share, Spread, Traversal};
use crate::plan::device::{Target, Work};
use crate::plan::ir::{Cut, Gradient, Job, Pattern, Status, Windows, len};
use crate::plan::output::Dispatch;
use crate::plan::tile::{Launch, Offer, Runs, Tile};

/// The most elements in a box of a small tile, which needs many boxes to keep a GPU busy.
const SMALL_BOX: u64 = 1024;

/// A box is this long along line 0 before it grows along the others, so that it is written in whole sectors.
const SHORTEST_ROW: u64 = 16;

/// Line 0 is shortened only once it is this many times longer than the others, so that rows tend to stay whole.
const ROW_BIAS: u64 = 4;

/// The most terms that are added in sequence, which bounds the rounding error.
const LONGEST_SEQUENCE: u64 = 128;

/// The most taps that one invocation gives to. Its loops take a few times as many steps, and some drivers allow 2^16.
const MOST_TAPS: u64 = 1 << 12;

/// The most elements that a workgroup of a backward pass spreads into, a power of two from 2048 up.
const BOX_ELEMENTS: u64 = 4096;

/// One axis of a tile, and how a box covers it.
struct Line {
    axis: usize,
    len: u64,
    placement: Option<Windows>,
    box_len: u64,
    pieces: u64,
}

/// How one tile is spread.
struct Spreading {
    backward: Gradient,
    lines: Vec<Line>,
    workgroup: u64,
    capacity: u64,
    colours_per_part: u64,
}

impl Line {
    fn colouring(&self) -> Colouring {
        match &self.placement {
            Some(placement) => placement.colouring(self.box_len),
            None => Colouring::uniform(self.box_len),
        }
    }

    fn piece_taps(&self) -> u64 {
        self.placement.as_ref().map_or(1, |placement| placement.taps_in(self.box_len).div_ceil(self.pieces))
    }

    fn boxes(&self) -> u64 {
        self.len.div_ceil(self.box_len)
    }
}

impl Spreading {
    fn new(job: &Job, backward: Gradient, target: &Target) -> Self {
        let tuning = &target.tuning;
        let line = |axis: usize| {
            let (len, placement) = (len(&job.axes[axis].results), job.axes[axis].windows());
            Line { axis, len, placement, box_len: len, pieces: 1 }
        };
        let cell_bytes = job.operator.state_bytes();
        let room = u64::from(target.workgroup_bytes) / cell_bytes;
        let generic = job.visits() < tuning.specialize_from;
        let mut spreading = Self {
            backward,
            lines: line_order(job, job.y()).into_iter().map(line).collect(),
            workgroup: tuning.workgroup.min(WORKGROUP),
            capacity: if generic { SMALL_BOX } else { BOX_ELEMENTS.min(1 << room.ilog2()) },
            colours_per_part: LONGEST_SEQUENCE,
        };
        spreading.shrink_box();
        if !generic {
            let sharing = target.workgroup_for(spreading.capacity * cell_bytes, spreading.workgroup);
            let busy = spreading.slots().saturating_mul(spreading.piece_taps()).min(sharing).next_power_of_two();
            spreading.workgroup = spreading.workgroup.max(busy);
        }
        spreading
    }

    /// Unless a box would have too many windows of one colour.
    pub fn coloured(job: &Job, backward: Gradient, target: &Target) -> Option<Self> {
        let mut spreading = Self::new(job, backward, target);
        while spreading.piece_taps() > 1 && 2 * spreading.slots() <= spreading.workgroup {
            let longest = spreading.lines.iter_mut().rev().max_by_key(|line| line.piece_taps());
            longest.into_iter().for_each(|line| line.pieces *= 2);
        }
        let per_colour = spreading.slots().div_ceil(spreading.workgroup).saturating_mul(spreading.piece_taps());
        let colours_per_part = (MOST_TAPS / per_colour).clamp(1, LONGEST_SEQUENCE);
        (per_colour <= MOST_TAPS || job.taps() == 1).then_some(Self { colours_per_part, ..spreading })
    }

    /// Shortens batch lines first, and then the longest line, since windows on the faces of a box are read twice.
    fn shrink_box(&mut self) {
        while let Some(excess) = Some(self.product(|line| line.box_len)).filter(|&cells| cells > self.capacity) {
            let grain = |index: usize| if index == 0 { SHORTEST_ROW } else { 1 };
            let lines = self.lines.iter_mut().enumerate().filter(|(index, line)| line.box_len > grain(*index));
            let length = |index: usize, line: &Line| line.box_len / if index == 0 { ROW_BIAS } else { 1 };
            let Some((index, line)) =
                lines.max_by_key(|(index, line)| (line.placement.is_none(), length(*index, line)))
            else {
                return;
            };
            let fitting = self.capacity / (excess / line.box_len);
            let wanted =
                fitting.max(line.box_len.div_ceil(2).next_multiple_of(grain(index))) / grain(index) * grain(index);
            line.box_len = line.len.div_ceil(line.len.div_ceil(wanted)).next_multiple_of(grain(index));
        }
    }

    fn work(&self, job: &Job) -> Work {
        let turns = Turns {
            boxes: self.product(Line::boxes),
            cells: self.product(|line| line.box_len),
            workgroup: self.workgroup,
            colours: self.colours(),
            windows: self.slots(),
            taps: self.piece_taps(),
        };
        cost::of_scatter(job, self.backward.share, &turns)
    }

    fn product(&self, factor: impl Fn(&Line) -> u64) -> u64 {
        self.lines.iter().map(factor).product()
    }

    fn piece_taps(&self) -> u64 {
        if self.backward.share == Share::Named { 1 } else { self.product(Line::piece_taps) }
    }

    fn slots(&self) -> u64 {
        self.product(|line| line.colouring().slots * line.pieces)
    }

    fn colours(&self) -> u64 {
        self.product(|line| line.colouring().colours)
    }
}

pub fn offer(tile: &Tile) -> Option<Offer> {
    let Pattern::PoolGrad(gradient) = tile.job.pattern else { return None };
    let Some(spreading) = Spreading::coloured(tile.job, gradient, tile.target) else {
        return Some(Offer::cut(
            Spreading::new(tile.job, gradient, tile.target).work(tile.job),
            Cut::fewer_windows(tile.job),
        ));
    };
    Some(tile.offer_in_splits(spreading.parts(), spreading.work(tile.job), |tile| spreading.dispatch(tile)))
}

impl Spreading {
    fn parts(&self) -> u64 {
        self.colours().div_ceil(self.colours_per_part)
    }

    fn dispatch(&self, &Tile { job, bounds, target, .. }: &Tile) -> Dispatch {
        let mut launch = Launch::new(job, target);
        for (operand, bound) in job.operands.iter().zip(bounds) {
            launch.access(operand, bound, Runs { items: 1, stride: 1, ragged: false, steps: vec![1] });
        }
        let (order, params) = (Vec::from_iter(self.lines.iter().map(|line| line.axis)), &mut launch.params);
        let windows = describe_windows(job, self.backward.indices, &order, params);
        let mut cells = 1;
        for (index, line) in self.lines.iter().enumerate() {
            let Colouring { by_tap, colours, slots, period, .. } = line.colouring();
            let radices = [("boxes", line.boxes()), ("box", line.box_len), ("pieces", line.pieces)];
            for (name, value) in radices.into_iter().chain([("slots", slots), ("colours", colours), ("period", period)])
            {
                params.set(format!("line{index}_{name}"), Param::divisor(value));
            }
            params.set(format!("line{index}_len"), Param::word(line.len));
            params.set(format!("line{index}_pitch"), Param::word(cells));
            if let Some(placement) = &line.placement {
                placement.describe_search(index, &job.operator, self.backward.counted, by_tap, params);
            }
            cells *= line.box_len;
        }
        let boxes = self.product(Line::boxes);
        params.set("boxes", Param::divisor(boxes));
        params.set("pieces", Param::divisor(self.product(|line| line.pieces)));
        let counts = [("cells", cells), ("slots", self.slots()), ("colours", self.colours()), ("parts", self.parts())];
        for (name, value) in
            counts.into_iter().chain([("colours_per_part", self.colours_per_part), ("part_stride", job.results())])
        {
            params.set(name, Param::word(value));
        }
        let key = Spread {
            windows,
            share: self.backward.share,
            checks: job.status == Some(Status::Reports),
            workgroup: self.workgroup,
            capacity: self.capacity,
            by_tap: self.lines.iter().map(|line| line.colouring().by_tap).collect(),
        };
        launch.finish(Traversal::Spread(key), Param::Absent, boxes * self.parts(), self.work(job))
    }
}
