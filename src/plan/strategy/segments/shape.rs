//! Chooses the microtile, the teams and the tree of a reduction over segments.

use crate::kernel::{SECTOR, VEC4, WORD, alignment};
use crate::plan::ir::{Job, Segmenting, len};
use crate::plan::tile::Tile;

/// The most taps in a microtile.
const MOST_TAPS: u64 = 8;

/// The largest team that reads along the list, and the largest whose teammates each read rows with their neighbours.
const ADJACENT_TEAM: u64 = 32;
const SPACED_TEAM: u64 = 8;

/// The microtiles of a mean segment that fall to each teammate of those two.
const ADJACENT_LOADS: u64 = 4;
const SPACED_LOADS: u64 = 32;

/// The microtiles of a node that fall to each teammate, if they are runs along the list and if they are not.
const NODE_RUNS: u64 = 16;
const NODE_ROWS: u64 = 32;

/// The fewest children of a node above the lowest level. Fewer would need more dispatches.
const ARITY: u64 = 64;

pub struct Shape {
    /// The axes of the results, from the innermost in the input. That of the segments lies where the list does.
    pub axes: Vec<usize>,
    pub items: u64,
    pub run: u64,
    pub workgroup: u64,
    pub team_size: u64,
    pub adjacent_teammates: bool,
    /// The results of one segment.
    pub columns: u64,
    pub tree: Tree,
}

#[derive(Clone, Copy)]
pub struct Tree {
    pub levels: u32,
    pub list_len: u64,
    /// The taps of a node of the lowest level, and the children of any other. Both are powers of two.
    pub node_taps: u64,
    pub arity: u64,
}

impl Tree {
    /// The taps under a node of `level`, counted from 0.
    pub fn taps_under(&self, level: u32) -> u64 {
        self.node_taps * self.arity.pow(level)
    }

    pub fn nodes_in(&self, level: u32) -> u64 {
        self.list_len / self.taps_under(level)
    }

    pub fn nodes_below(&self, level: u32) -> u64 {
        (0..level).map(|lower| self.nodes_in(lower)).sum()
    }

    /// With as many levels as leave a segment less than two nodes' worth at the top.
    fn new(list_len: u64, node_taps: u64, arity: u64) -> Self {
        let levels = (list_len / node_taps / 2).checked_ilog(arity).map_or(0, |top| top + 1);
        Self { levels, list_len, node_taps, arity }
    }
}

impl Shape {
    pub fn choose(tile: &Tile, segmenting: Segmenting) -> Self {
        let (job, x) = (tile.job, tile.job.x());
        let extent = |axis: usize| len(&job.axes[axis].results);
        let row_stride = x.strides[job.axes.len() - 1];
        let stride = |axis: usize| if axis == segmenting.axis { row_stride } else { x.strides[axis] }.unsigned_abs();
        let mut axes = Vec::from_iter((0..segmenting.list).filter(|&axis| axis == segmenting.axis || extent(axis) > 1));
        axes.sort_by_key(|&axis| (stride(axis) == 0, stride(axis)));

        let most = if tile.is_small() { 1 } else { (VEC4 / x.size()).min(MOST_TAPS) };
        let has_rows = axes[0] != segmenting.axis;
        let items = if has_rows && stride(axes[0]) == 1 { items_in_row(job, extent(axes[0]), most) } else { 1 };
        let run = if !has_rows && x.strides[segmenting.list] == 1 { most } else { 1 };
        let adjacent_teammates = !has_rows || extent(axes[0]) * x.size() < SECTOR;

        let list_len = len(&job.axes[segmenting.list].taps);
        let loads = if adjacent_teammates { ADJACENT_LOADS } else { SPACED_LOADS };
        let largest = if adjacent_teammates { ADJACENT_TEAM } else { SPACED_TEAM };
        let mut workgroup = tile.target.tuning.workgroup;
        let team_size =
            (list_len / extent(segmenting.axis) / (loads * run)).next_power_of_two().min(largest).min(workgroup);
        while team_size > 1 && workgroup * items * job.operator.state_bytes() > u64::from(tile.target.workgroup_bytes) {
            workgroup /= 2;
        }

        let columns = job.results() / extent(segmenting.axis);
        let room = tile.scratch.room() / job.operator.state_bytes() / columns;
        let node_taps = team_size * run * if run > 1 { NODE_RUNS } else { NODE_ROWS };
        let mut tree = Tree::new(list_len, node_taps, ARITY.max(16 * team_size));
        while tree.nodes_below(tree.levels) > room {
            tree = Tree::new(list_len, 2 * tree.node_taps, tree.arity);
        }
        Self { axes, items, run, workgroup, team_size, adjacent_teammates, columns, tree }
    }

    pub fn tree_states(&self) -> u64 {
        self.tree.nodes_below(self.tree.levels) * self.columns
    }
}

/// As many as divide a row, so that whole units are stored. Failing that, enough to fill a word.
fn items_in_row(job: &Job, row: u64, most: u64) -> u64 {
    let size = job.x().size();
    (alignment(size, [row as i64]).max(WORD) / size).min(most).min(row.next_power_of_two())
}
