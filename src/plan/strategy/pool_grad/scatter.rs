//! The gradient of a pool, scattered into workgroup memory. It takes any pool, and wins where windows are long.
//!
//! A workgroup has a cell for each input of a box, and adds to them the share of every window that reaches the box.
//! Windows of one colour have no input in common. The colours take turns, with a barrier between them, so each sum is
//! made in a fixed order and without atomics.
//!
//! ```text
//! box          [. . . . . . . . .]       kernel 3, stride 2
//! colour 0    x x x   x x x   x x x
//! colour 1        x x x   x x x
//! ```
//!
//! The taps of a large window are dealt out to a team. Too many colours for one sum are split among several workgroups.

use super::axes::{Pool, PoolAxis, WORKGROUP, results_along, windows_along};
use super::reach::Colouring;
use crate::kernel::{Bits, FastDivisor, GradScatter, Share, Traversal, uniform, word};
use crate::plan::device::Work;
use crate::plan::ir::{Cut, Gradient, Job, Pattern, Status, Windows};
use crate::plan::output::Dispatch;
use crate::plan::tile::{Launch, Offer, Runs, Tile};

// The next four were tuned on an H100, on the benchmarks' gradients that are scattered.

/// The most cells in a box. A small tile needs many boxes to keep a GPU busy.
const BOX_CELLS: u64 = 4096;
const SMALL_BOX_CELLS: u64 = 1024;

/// Axis 0 is shortened only once it is this many times longer than the others, so that rows tend to stay whole.
const ROW_BIAS: u64 = 4;

/// The most cells that an invocation clears in one step of its loop.
const CLEARED_AT_ONCE: u64 = 4;

/// A box that cuts axis 0 is a multiple of this long, so that it is written in whole sectors.
const ROW_GRAIN: u64 = 16;

/// The most terms that are added in sequence, which bounds the rounding error.
const LONGEST_SEQUENCE: u64 = 128;

/// The most taps that one invocation gives to. Its loops take a few times as many steps, and some drivers allow 2^16.
const MOST_TAPS: u64 = 1 << 12;

/// So many bytes of workgroup memory take the room of one invocation. Set on an H100, by max pools of f64.
const MEMORY_PER_INVOCATION: u64 = 40;

uniform! {
    /// A list `X_along` has the factors of `X` along each axis.
    struct ScatterParams {
        pub axes: Vec<PoolAxis>,
        pub index_values: Bits,
        pub box_axes: Vec<BoxParams>,
        pub boxes: FastDivisor,
        pub boxes_along: Vec<FastDivisor>,
        pub cells: u32,
        pub box_lens: Vec<FastDivisor>,
        pub colours: u32,
        pub colours_along: Vec<FastDivisor>,
        /// Each colour has a task for each of its windows and each invocation of a team.
        pub tasks: u32,
        pub windows_along: Vec<FastDivisor>,
        pub team: FastDivisor,
        pub team_along: Vec<FastDivisor>,
        pub splits: u32,
        pub colours_per_split: u32,
        pub split_stride: u32,
    }
}

uniform! {
    struct BoxParams {
        /// The cells between neighbours along this axis.
        pub pitch: u32,
        pub period: FastDivisor,
        /// Where windows are coloured by tap, the distance from the start of a window to the tap of colour 0.
        pub first_tap: Bits,
    }
}

/// One axis of a tile, cut into boxes.
struct BoxAxis {
    len: u64,
    windows: Windows,
    windowed: bool,
    box_len: u64,
    team: u64,
}

impl BoxAxis {
    fn colouring(&self) -> Colouring {
        Colouring::new(&self.windows, self.box_len)
    }

    fn task_taps(&self) -> u64 {
        self.windows.taps_in(self.box_len).div_ceil(self.team)
    }

    fn boxes(&self) -> u64 {
        self.len.div_ceil(self.box_len)
    }
}

struct Scatter {
    gradient: Gradient,
    axes: Vec<BoxAxis>,
    workgroup: u64,
    capacity: u64,
}

pub fn offer(tile: &Tile) -> Option<Offer> {
    let job = tile.job;
    let Pattern::PoolGrad(gradient) = job.pattern else { return None };
    let mut scatter = Scatter::new(tile, gradient);
    let work_without_teams = scatter.work(job);
    scatter.form_teams();
    if scatter.taps_per_colour() > MOST_TAPS && job.taps() != 1 {
        return Some(Offer::cut(work_without_teams, Cut::fewer_windows(job)));
    }
    Some(tile.offer_in_splits(scatter.splits(), scatter.work(job), |tile| scatter.dispatch(tile)))
}

impl Scatter {
    fn new(tile: &Tile, gradient: Gradient) -> Self {
        let (job, target) = (tile.job, tile.target);
        let whole = |axis: usize| {
            let (len, windowed) = (results_along(job, axis), job.axes[axis].has_windows());
            BoxAxis { len, windows: windows_along(job, axis), windowed, box_len: len, team: 1 }
        };
        let cell_bytes = job.operator.state_bytes();
        let room = u64::from(target.workgroup_bytes) / cell_bytes;
        let mut scatter = Self {
            gradient,
            axes: Pool::new(job, gradient.indices).order.into_iter().map(whole).collect(),
            workgroup: target.tuning.workgroup.min(WORKGROUP),
            capacity: if tile.is_small() { SMALL_BOX_CELLS } else { BOX_CELLS.min(1 << room.ilog2()) },
        };
        scatter.shrink_box();
        if !tile.is_small() {
            let largest = target.workgroup_for(scatter.capacity * cell_bytes, scatter.workgroup);
            let busy = scatter.tasks().saturating_mul(scatter.task_taps()).min(largest).next_power_of_two();
            scatter.workgroup = scatter.workgroup.max(busy);
        }
        scatter
    }

    /// Shortens batch axes first, and then the longest axis, since windows on the faces of a box are read twice.
    fn shrink_box(&mut self) {
        let grain = |place: usize| if place == 0 { ROW_GRAIN } else { 1 };
        let bias = |place: usize| if place == 0 { ROW_BIAS } else { 1 };
        while self.cells() > self.capacity {
            let cells = self.cells();
            let long_axes = self.axes.iter_mut().enumerate().filter(|(place, axis)| axis.box_len > grain(*place));
            let chosen = long_axes.max_by_key(|(place, axis)| (!axis.windowed, axis.box_len / bias(*place)));
            let Some((place, axis)) = chosen else { return };

            let (fitting, grain) = (self.capacity / (cells / axis.box_len), grain(place));
            let half = axis.box_len.div_ceil(2).next_multiple_of(grain);
            let boxes = axis.len.div_ceil(half.max(fitting / grain * grain));
            axis.box_len = axis.len.div_ceil(boxes).next_multiple_of(grain);
        }
    }

    /// Deals out the taps of each window while invocations are idle.
    fn form_teams(&mut self) {
        while self.task_taps() > 1 && 2 * self.tasks() <= self.workgroup {
            let Some(longest) = self.axes.iter_mut().rev().max_by_key(|axis| axis.task_taps()) else { return };
            longest.team *= 2;
        }
    }

    /// The instructions follow the statements of the shader.
    fn work(&self, job: &Job) -> Work {
        let per_tap = match self.gradient.share {
            Share::Named => 0.0,
            Share::Lp(_) => 30.0,
            Share::ByConstant | Share::ByCount => 10.0,
        };
        let (rank, colours, taps) = (job.axes.len() as f64, self.colours() as f64, self.task_taps() as f64);
        // Invocations that have nothing to do in a round take as long as the others.
        let in_rounds = |count: u64| count.next_multiple_of(self.workgroup) as f64;
        let (cells, tasks) = (in_rounds(self.cells()), colours * in_rounds(self.tasks()));
        let giving = tasks * (30.0 * rank + taps * per_tap);
        let (finding, storing) = (150.0 * self.workgroup as f64, cells * (10.0 + 6.0 * rank));
        let displaced = self.cells() * job.operator.state_bytes() / MEMORY_PER_INVOCATION;
        let each = Work {
            instructions: finding + giving + storing,
            // Each cell is cleared, read and stored by itself.
            accesses: cells + tasks,
            shared_words: 2.0 * (cells + tasks * taps),
            // Each colour waits for its own loads, and the stores wait for the last.
            barriers: (colours + 1.0) * self.workgroup.min(256).max(displaced) as f64 / 128.0,
            ..Work::default()
        };
        each * self.product(BoxAxis::boxes) as f64 + Work::streaming(job.bytes())
    }

    fn product(&self, factor: impl Fn(&BoxAxis) -> u64) -> u64 {
        self.axes.iter().map(factor).product()
    }

    fn cells(&self) -> u64 {
        self.product(|axis| axis.box_len)
    }

    fn colours(&self) -> u64 {
        self.product(|axis| axis.colouring().colours)
    }

    /// The tasks of one colour. A task is what one invocation of a team does for one window.
    fn tasks(&self) -> u64 {
        self.product(|axis| axis.colouring().windows_per_colour * axis.team)
    }

    fn task_taps(&self) -> u64 {
        if self.gradient.share == Share::Named { 1 } else { self.product(BoxAxis::task_taps) }
    }

    /// The taps that one invocation gives to for each colour.
    fn taps_per_colour(&self) -> u64 {
        self.tasks().div_ceil(self.workgroup).saturating_mul(self.task_taps())
    }

    fn colours_per_split(&self) -> u64 {
        (MOST_TAPS / self.taps_per_colour()).clamp(1, LONGEST_SEQUENCE)
    }

    fn splits(&self) -> u64 {
        self.colours().div_ceil(self.colours_per_split())
    }

    fn params(&self, pool: &Pool) -> ScatterParams {
        let along = |factor: fn(&BoxAxis) -> u64| self.axes.iter().map(factor).map(FastDivisor).collect();
        let box_params = |(place, axis): (usize, &BoxAxis)| {
            let Colouring { by_tap, period, .. } = axis.colouring();
            let skipped = if by_tap { axis.windows.clipped().skipped } else { 0 };
            BoxParams {
                pitch: word(self.axes[..place].iter().map(|inner| inner.box_len).product()),
                period: FastDivisor(period),
                first_tap: pool.job.operator.count(skipped * axis.windows.shape.dilation),
            }
        };
        ScatterParams {
            axes: pool.params(self.gradient.counted),
            index_values: pool.index_values(0),
            box_axes: self.axes.iter().enumerate().map(box_params).collect(),
            boxes: FastDivisor(self.product(BoxAxis::boxes)),
            boxes_along: along(BoxAxis::boxes),
            cells: word(self.cells()),
            box_lens: along(|axis| axis.box_len),
            colours: word(self.colours()),
            colours_along: along(|axis| axis.colouring().colours),
            tasks: word(self.tasks()),
            windows_along: along(|axis| axis.colouring().windows_per_colour),
            team: FastDivisor(self.product(|axis| axis.team)),
            team_along: along(|axis| axis.team),
            splits: word(self.splits()),
            colours_per_split: word(self.colours_per_split()),
            split_stride: word(pool.job.results()),
        }
    }

    fn dispatch(&self, &Tile { job, bounds, target, .. }: &Tile) -> Dispatch {
        let mut launch = Launch::new(job, target);
        for (operand, bound) in job.operands.iter().zip(bounds) {
            launch.access(operand, bound, Runs { items: 1, stride: 1, ragged: false, steps: vec![1] });
        }
        let pool = Pool::new(job, self.gradient.indices);
        let axes = pool.key();
        let (by_tap, in_turn) = axes.pooled.iter().partition(|&&axis| self.axes[axis].colouring().by_tap);
        let key = GradScatter {
            pool: axes,
            share: self.gradient.share,
            checks: job.status == Some(Status::Reports),
            workgroup: self.workgroup,
            capacity: self.capacity,
            cleared_at_once: CLEARED_AT_ONCE.min(self.capacity / self.workgroup),
            in_turn,
            by_tap,
        };
        let workgroups = self.product(BoxAxis::boxes) * self.splits();
        launch.finish(Traversal::GradScatter(key), self.params(&pool), workgroups, self.work(job))
    }
}
