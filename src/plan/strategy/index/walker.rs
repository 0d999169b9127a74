//! Assembles a dispatch of `indexed.wgsl`: the key and the parameters that all its passes have.

use super::walk::{Walk, work};
use crate::kernel::{FastDivisor, Indexed, Offset, Param, Role, Traversal, Uniform, Visit, uniform, word, wrapping};
use crate::plan::device::Work;
use crate::plan::ir::{IndexAxis, IndexJob, Operand, len};
use crate::plan::output::Dispatch;
use crate::plan::tile::{Launch, Runs, Tile};

uniform! {
    struct WalkParams {
        pub points: u32,
        pub row_len: u32,
        /// The number of points along each axis.
        pub lens: Vec<FastDivisor>,
        pub origins: Param,
        pub axes: Vec<WalkedAxis>,
        /// The innermost is the first.
        pub indexed_axes: Vec<IndexedAxis>,
        pub indices: Option<Indices>,
    }
}

uniform! {
    struct WalkedAxis {
        pub strides: Param,
        /// The stride of the position that an error reports.
        pub position_stride: u64,
    }
}

uniform! {
    /// The tile has `len` coordinates from `first` on, of the `whole` that indices address.
    struct IndexedAxis {
        pub strides: Param,
        pub first: u64,
        pub len: u64,
        pub whole: u64,
    }
}

uniform! {
    struct Indices {
        /// A good index is below `len`, after `wrap` has been added to a negative one.
        pub len: u64,
        pub wrap: u64,
        pub ignore: u64,
        pub first_position: u64,
        pub first_round_done: bool,
    }
}

/// An offset, with its value at the first point and its stride along each axis of the job.
struct Tracked {
    offset: Offset,
    origin: i64,
    strides: Vec<i64>,
}

/// One dispatch, while its operands are being added.
pub struct Walker<'a> {
    tile: Tile<'a>,
    job: IndexJob<'a>,
    tracked: Vec<Tracked>,
    pub walk: Walk,
    pub launch: Launch<'a>,
    /// Unless a pass sets them, these are what it takes to visit each result of the job once.
    pub workgroups: u64,
    pub work: Work,
}

impl<'a> Walker<'a> {
    pub fn new(tile: &Tile<'a>, job: IndexJob<'a>, walk: Walk) -> Self {
        let (launch, workgroups) = (Launch::new(job.job, tile.target), walk.workgroups());
        Self { tile: *tile, job, tracked: Vec::new(), walk, launch, workgroups, work: work(job, job.results()) }
    }

    /// Gives each point an offset.
    pub fn track(&mut self, offset: Offset, origin: i64, strides: &[i64]) {
        self.tracked.push(Tracked { offset, origin, strides: strides.to_vec() });
    }

    /// Binds an operand in which each point has its items, or else its one index.
    pub fn bind(&mut self, operand: &Operand) {
        let runs = if operand.role == Role::Index { Runs::single() } else { self.walk.runs(self.job, operand) };
        self.bind_runs(operand, runs, false);
    }

    /// Binds an operand that is accessed in these `runs`. If the kernel `updates` an output, it reads it too.
    pub fn bind_runs(&mut self, operand: &Operand, runs: Runs, updates: bool) {
        let bound = &self.tile.bounds[self.job.place_of(operand.role)];
        if updates {
            self.launch.update(operand, bound, runs);
        } else {
            self.launch.access(operand, bound, runs);
        }
        self.track(Offset::Of(operand.role), operand.origin(&self.job.axes) - bound.base, &operand.strides);
    }

    /// Keeps the points from moving through a bound operand, except along the axes of a kind.
    pub fn confine(&mut self, operand: &Operand, kind: IndexAxis) {
        for tracked in self.tracked.iter_mut().filter(|it| it.offset == Offset::Of(operand.role)) {
            tracked.strides = self.job.strides_on(operand, |other| other == kind);
        }
    }

    /// `own` is the struct of the pass's parameters, whose members a shader finds beside those of the walk.
    pub fn finish(self, visit: Visit, own: impl Uniform) -> Dispatch {
        let (walk, indexed) = (&self.walk, self.job.indexed);
        let reads_indices = self.tracked.iter().any(|it| it.offset == Offset::Of(Role::Index));
        let reads_keys = matches!(visit, Visit::Partials { .. } | Visit::Segments { .. });
        let indexed_axes = self.job.axes_of(IndexAxis::Indexed).into_iter().rev();
        let params = WalkParams {
            points: word(walk.points()),
            row_len: word(walk.row_len()),
            lens: walk.lens().map(FastDivisor).collect(),
            origins: self.offsets(|it| it.origin),
            axes: walk.axes.iter().map(|&(axis, _)| self.walked_axis(axis)).collect(),
            indexed_axes: indexed_axes.map(|axis| self.indexed_axis(axis, reads_keys)).collect(),
            indices: reads_indices.then(|| self.indices()),
        };
        let key = Indexed {
            visit,
            workgroup: walk.workgroup,
            rank: params.axes.len(),
            indexed_rank: params.indexed_axes.len(),
            offsets: self.tracked.iter().map(|it| it.offset).collect(),
            items: walk.items,
            ragged: walk.ragged,
            skewed: walk.skew > 0,
            joined: walk.joined,
            turns: walk.turns,
            index_type: reads_indices.then(|| indexed.index_type.name()),
            short: indexed.indexing.len < 1 << 31 && !self.tile.target.force_wide,
            ignores: reads_indices && indexed.indexing.ignore.is_some(),
        };
        let params = Param::joined([params.param(), own.param()]);
        self.launch.finish(Traversal::Indexed(key), params, self.workgroups, self.work)
    }

    /// The shader's struct `Offsets`, which has a member for each offset that is tracked.
    fn offsets(&self, value: impl Fn(&Tracked) -> i64) -> Param {
        let members = self.tracked.iter().map(|it| (it.offset.to_string(), wrapping(value(it)).param()));
        Param::Struct("Offsets".into(), members.collect())
    }

    fn walked_axis(&self, axis: usize) -> WalkedAxis {
        WalkedAxis {
            strides: self.offsets(|it| it.strides[axis]),
            position_stride: self.job.axes[axis].position_stride,
        }
    }

    /// Indices count from the start of the table, but keys from the start of the tile.
    fn indexed_axis(&self, axis: usize, reads_keys: bool) -> IndexedAxis {
        let taps = &self.job.axes[axis].taps;
        let (first, whole) = if reads_keys { (0, len(taps)) } else { (taps.start, self.job.whole(axis)) };
        IndexedAxis { strides: self.offsets(|it| it.strides[axis]), first, len: len(taps), whole }
    }

    fn indices(&self) -> Indices {
        let indexing = &self.job.indexed.indexing;
        Indices {
            len: indexing.len,
            wrap: indexing.valid().start.unsigned_abs(),
            ignore: indexing.ignore.unwrap_or(0) as u64,
            first_position: self.job.position
                + self.job.axes.iter().map(|axis| axis.results.start * axis.position_stride).sum::<u64>(),
            first_round_done: self.job.indexed.first_round_done,
        }
    }
}
