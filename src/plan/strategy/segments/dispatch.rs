//! Turns the choices for a reduction over segments into the keys and the parameters of `segments.wgsl`.

use std::iter::zip;

use super::shape::Shape;
use crate::kernel::{FastDivisor, Holds, Role, Segments, Strides, Traversal, Updating, uniform, word, wrapping};
use crate::plan::device::Work;
use crate::plan::ir::{Job, Operand, Segmenting, len};
use crate::plan::output::{Dispatch, Slot};
use crate::plan::tile::{Launch, Runs, Tile};

/// A level that is made from fewer bytes than this makes all its nodes, which is quicker than the search for their segments.
const SEARCHED_BYTES: u64 = 8 << 20;

uniform! {
    struct SegmentsParams {
        pub axes: Vec<VectorAxis>,
        pub vectors_along: Vec<FastDivisor>,
        pub vectors: u32,
        pub team_size: FastDivisor,
        pub teams_per_workgroup: FastDivisor,
        pub segments: u32,
        pub offset_strides: Strides,
        /// The tile's part of the list, and the strides along that.
        pub list_start: u64,
        pub list_len: u32,
        pub along: Strides,
        /// The tile's part of the dimension that `order` addresses.
        pub first_row: u64,
        pub rows: u64,
        pub row_stride: u32,
        /// The levels of the tree that have been made.
        pub levels: u32,
        pub node_shift: u32,
        pub arity_shift: u32,
        pub node_stride: u32,
        /// For the level that is being made, the number of its first node and the taps under each.
        pub first_node: u32,
        pub node_taps: u32,
        pub unsearched_nodes: u32,
    }
}

uniform! {
    struct VectorAxis {
        pub len: u32,
        pub strides: Strides,
        pub partials_stride: u32,
    }
}

/// One dispatch: that of a level of the tree, or that of the results, which comes after the last.
struct Pass<'a> {
    job: &'a Job,
    segmenting: Segmenting,
    shape: &'a Shape,
    level: u32,
}

/// `tree` is the slot of the nodes, if there are any.
pub fn dispatch(tile: &Tile, segmenting: Segmenting, shape: &Shape, tree: Option<u32>, level: u32) -> Dispatch {
    let makes_nodes = level < shape.tree.levels;
    let mut job = tile.job.clone();
    job.operands.retain(|operand| !(makes_nodes && operand.writes));
    let pass = Pass { job: &job, segmenting, shape, level };
    let key = pass.key(tile);

    let mut launch = Launch::new(&job, tile.target);
    for operand in &job.operands {
        let bind = if operand.role == Role::Carried { Launch::update } else { Launch::access };
        bind(&mut launch, operand, &tile.bounds[tile.job.place_of(operand.role)], pass.runs(operand, &key));
    }
    if let Some(slot) = tree {
        let state = Holds::Plain("State", job.operator.state_bytes());
        launch.array(Role::Partials, state, Slot::Scratch(slot), shape.tree_states(), makes_nodes);
    }
    let params = pass.params();
    let workgroups = u64::from(params.vectors).div_ceil(shape.workgroup / shape.team_size);
    launch.finish(Traversal::Segments(key), params, workgroups, pass.work())
}

impl Pass<'_> {
    fn makes_nodes(&self) -> bool {
        self.level < self.shape.tree.levels
    }

    fn extent(&self, axis: usize) -> u64 {
        let has_nodes = axis == self.segmenting.axis && self.makes_nodes();
        if has_nodes { self.shape.tree.nodes_in(self.level) } else { len(&self.job.axes[axis].results) }
    }

    fn key(&self, tile: &Tile) -> Segments {
        let (&Shape { items, run, workgroup, team_size, .. }, axes) = (self.shape, &self.shape.axes);
        let teamwork = team_size > 1 || tile.is_small();
        Segments {
            workgroup,
            rank: axes.len(),
            range_axis: axes.iter().take_while(|&&axis| axis != self.segmenting.axis).count(),
            items,
            run,
            ragged_items: !self.extent(axes[0]).is_multiple_of(items),
            teamwork,
            adjacent_teammates: self.shape.adjacent_teammates,
            offsets_type: self.segmenting.offsets_type.name(),
            order_type: self.segmenting.order_type.map(|dtype| dtype.name()),
            has_tree: self.shape.tree.levels > 0,
            makes_nodes: self.makes_nodes(),
            resumes: self.segmenting.resumes && !self.makes_nodes(),
            update: Updating { mean: self.segmenting.mean, ..Updating::default() },
        }
    }

    fn runs(&self, operand: &Operand, key: &Segments) -> Runs {
        let mut steps = Vec::from_iter(self.shape.axes.iter().map(|&axis| operand.strides[axis]));
        let (item_stride, row_stride) = (steps[0], operand.strides[self.job.axes.len() - 1]);
        match operand.role {
            Role::Starts | Role::Ends | Role::Order => Runs::single(),
            // A segment starts anywhere, and a run that is missing repeats the last tap.
            Role::Input(_) if key.run > 1 => Runs { items: key.run, stride: 1, ragged: true, steps: vec![1] },
            _ => {
                steps[0] *= key.items as i64;
                steps.push(row_stride);
                let stride = if operand.role == Role::Carried { 0 } else { item_stride };
                Runs { items: key.items, stride, ragged: key.ragged_items, steps }
            }
        }
    }

    fn params(&self) -> SegmentsParams {
        let (Self { job, segmenting, shape, level }, tree) = (self, self.shape.tree);
        let strides = |axis: usize| Strides(job.operands.iter().map(|it| (it.role, it.strides[axis])).collect());

        // The nodes of all levels lie where the segments would in a dense array of results.
        let (mut axes, mut node_stride, mut stride) = (Vec::new(), 0, 1);
        for &axis in &shape.axes {
            let has_nodes = axis == segmenting.axis;
            let partials_stride = if has_nodes { 0 } else { word(stride) };
            axes.push(VectorAxis { len: word(self.extent(axis)), strides: strides(axis), partials_stride });
            node_stride = if has_nodes { stride } else { node_stride };
            stride *= if has_nodes { tree.nodes_below(tree.levels) } else { self.extent(axis) };
        }
        let items = [shape.items].into_iter().chain(std::iter::repeat(1));
        let vectors = Vec::from_iter(zip(&shape.axes, items).map(|(&axis, items)| self.extent(axis).div_ceil(items)));
        let (list, rows) = (&job.axes[segmenting.list].taps, &job.axes[job.axes.len() - 1].taps);
        SegmentsParams {
            axes,
            vectors: word(vectors.iter().product()),
            vectors_along: vectors.into_iter().map(FastDivisor).collect(),
            team_size: FastDivisor(shape.team_size),
            teams_per_workgroup: FastDivisor(shape.workgroup / shape.team_size),
            segments: word(len(&job.axes[segmenting.axis].results)),
            offset_strides: strides(segmenting.axis),
            list_start: list.start,
            list_len: word(len(list)),
            along: strides(segmenting.list),
            first_row: rows.start,
            rows: len(rows),
            row_stride: wrapping(job.x().strides[job.axes.len() - 1]),
            levels: *level,
            node_shift: tree.node_taps.ilog2(),
            arity_shift: tree.arity.ilog2(),
            node_stride: word(node_stride),
            first_node: word(tree.nodes_below(*level)),
            node_taps: if self.makes_nodes() { word(tree.taps_under(*level)) } else { 0 },
            unsearched_nodes: if *level > 0 && self.folded_bytes() < SEARCHED_BYTES { u32::MAX } else { 0 },
        }
    }

    /// The most bytes that the pass folds. The offsets decide whether the lowest level reads a tap, or the last pass.
    fn folded_bytes(&self) -> u64 {
        match self.level.checked_sub(1).filter(|_| self.makes_nodes()) {
            Some(below) => self.shape.tree.nodes_in(below) * self.shape.columns * self.job.operator.state_bytes(),
            None => self.shape.tree.list_len * self.shape.columns * self.job.x().size(),
        }
    }

    fn work(&self) -> Work {
        let job = self.job;
        let others = job.operands[1..].iter().filter(|it| it.role != Role::Ends && !self.makes_nodes());
        let bytes = self.folded_bytes() + others.map(|operand| operand.bytes(&job.axes)).sum::<u64>();
        let row = if self.shape.axes[0] == self.segmenting.axis { 1 } else { self.extent(self.shape.axes[0]) };
        let rows = self.folded_bytes() / (row * job.x().size());
        Work { random_accesses: if job.has(Role::Order) { rows as f64 } else { 0.0 }, ..Work::streaming(bytes) }
    }
}
