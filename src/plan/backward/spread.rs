//! Dispatches of `spread.wgsl`, which explains boxes, colours, slots, pieces and parts.

use super::placement::{Colouring, Placement};
use super::{Backward, describe_windows, fewer_windows, line_order, windows};
use crate::kernel::{Param, Share, Spread, Traversal};
use crate::plan::bind::Bound;
use crate::plan::cut::Cut;
use crate::plan::job::{Job, Status, len};
use crate::plan::launch::{Launch, Runs, Walk};
use crate::plan::{Dispatch, Target, Tuning};

/// The most elements in a box. With more, too few workgroups fit on a GPU at once.
const CAPACITY: u64 = 1024;

/// A box is this long along line 0 before it grows along the others, so that it is written in whole sectors.
const SHORTEST_ROW: u64 = 16;

/// The most terms that are added in sequence, which bounds the rounding error.
const LONGEST_SEQUENCE: u64 = 128;

/// The most taps that one invocation gives to. Its loops take a few times as many steps, and some drivers allow 2^16.
const MOST_TAPS: u64 = 1 << 12;

/// One axis of a tile, and how a box covers it.
struct Line {
    axis: usize,
    len: u64,
    placement: Option<Placement>,
    box_len: u64,
    pieces: u64,
}

/// How one tile is spread.
pub(super) struct Spreading {
    backward: Backward,
    lines: Vec<Line>,
    workgroup: u64,
    colours_per_part: u64,
}

impl Line {
    fn colouring(&self) -> Colouring {
        self.placement.as_ref().map_or(Colouring::planes(self.box_len), |it| it.colouring(self.box_len))
    }

    fn piece_taps(&self) -> u64 {
        self.placement.as_ref().map_or(1, |placement| placement.taps_in(self.box_len).div_ceil(self.pieces))
    }

    fn boxes(&self) -> u64 {
        self.len.div_ceil(self.box_len)
    }
}

impl Spreading {
    /// Fails with a cut if a box would have too many windows of one colour.
    pub fn choose(job: &Job, backward: Backward, tuning: &Tuning) -> Result<Self, Cut> {
        let line = |axis: usize| {
            let (len, placement) = (len(&job.axes[axis].results), Placement::of(&job.axes[axis]));
            Line { axis, len, placement, box_len: len, pieces: 1 }
        };
        let lines = line_order(job, job.y()).into_iter().map(line).collect();
        let mut spreading = Self { backward, lines, workgroup: tuning.workgroup.min(128), colours_per_part: 1 };
        spreading.shrink_box();
        while spreading.piece_taps() > 1 && 2 * spreading.slots() <= spreading.workgroup {
            let longest = spreading.lines.iter_mut().rev().max_by_key(|line| line.piece_taps());
            longest.into_iter().for_each(|line| line.pieces *= 2);
        }
        let per_colour = spreading.slots().div_ceil(spreading.workgroup).saturating_mul(spreading.piece_taps());
        if per_colour > MOST_TAPS && windows(job) > 1 {
            return Err(fewer_windows(job));
        }
        Ok(Self { colours_per_part: (MOST_TAPS / per_colour).clamp(1, LONGEST_SEQUENCE), ..spreading })
    }

    /// Halves batch lines first, and then the longest line, since windows on the faces of a box are read twice.
    fn shrink_box(&mut self) {
        while self.product(|line| line.box_len) > CAPACITY {
            let halvable =
                |(index, line): &(usize, &mut Line)| line.box_len > if *index == 0 { SHORTEST_ROW } else { 1 };
            let lines = self.lines.iter_mut().enumerate().filter(halvable).map(|(_, line)| line);
            let line = lines.max_by_key(|line| (line.placement.is_none(), line.box_len));
            line.into_iter().for_each(|line| line.box_len = line.box_len.div_ceil(2));
        }
    }

    fn product(&self, factor: impl Fn(&Line) -> u64) -> u64 {
        self.lines.iter().map(factor).product()
    }

    fn piece_taps(&self) -> u64 {
        if self.backward.share() == Share::Named { 1 } else { self.product(Line::piece_taps) }
    }

    fn slots(&self) -> u64 {
        self.product(|line| line.colouring().slots * line.pieces)
    }

    fn colours(&self) -> u64 {
        self.product(|line| line.colouring().colours)
    }
}

impl Walk for Spreading {
    fn parts(&self) -> u64 {
        self.colours().div_ceil(self.colours_per_part)
    }

    fn dispatch(&self, job: &Job, bounds: &[Bound], target: &Target) -> Dispatch {
        let mut launch = Launch::new(job, target);
        for (operand, bound) in job.operands.iter().zip(bounds) {
            launch.access(operand, bound, Runs { lanes: 1, stride: 0, ragged: false, steps: Vec::new() });
        }
        let (order, params) = (Vec::from_iter(self.lines.iter().map(|line| line.axis)), &mut launch.params);
        let windows = describe_windows(job, self.backward.indices(), &order, params);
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
                placement.describe_search(index, &job.operator, self.backward.divisor(), by_tap, params);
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
            share: self.backward.share(),
            checks: job.status == Some(Status::Reports),
            workgroup: self.workgroup,
            capacity: CAPACITY,
            by_tap: self.lines.iter().map(|line| line.colouring().by_tap).collect(),
        };
        launch.finish(Traversal::Spread(key), boxes * self.parts(), job.visits())
    }
}
