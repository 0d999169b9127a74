//! Turns the choices for a scan into the key and the parameters of `scan.wgsl`.

use std::iter::zip;

use super::microtile::{Lines, Microtile};
use super::team::Teams;
use crate::kernel::{Bits, FastDivisor, Holds, Scan, Strides, Traversal, WORD, uniform, word};
use crate::plan::device::Work;
use crate::plan::ir::{Job, Operand, Scanning};
use crate::plan::output::Dispatch;
use crate::plan::tile::{Launch, Runs, Tile};

/// To decode a word of a tap's state, combine it twice and store it.
const INSTRUCTIONS_PER_TAP: u64 = 8;

/// Small tiles count their lines along at least so many axes, so that most share a kernel.
const GENERIC_RANK: usize = 2;

uniform! {
    struct ScanParams {
        pub axes: Vec<LineAxis>,
        pub vectors_along: Vec<FastDivisor>,
        pub vectors: u32,
        pub lines: u32,
        /// The taps of a line, the strides between them, and the position of the lowest.
        pub len: u32,
        pub along: Strides,
        pub position: Bits,
        pub splits: u32,
        pub split_len: u32,
        pub steps: u32,
        pub runs_per_step: FastDivisor,
        pub spread: u32,
        pub holders: FastDivisor,
        pub team_size: FastDivisor,
        pub vectors_per_workgroup: FastDivisor,
        pub lines_per_workgroup: FastDivisor,
        pub workgroups_per_split: FastDivisor,
    }
}

uniform! {
    struct LineAxis {
        pub len: u32,
        pub strides: Strides,
    }
}

pub fn dispatch(lines: &Lines, teams: &Teams) -> Dispatch {
    let &Tile { job, bounds, target, .. } = lines.tile;
    let key = key(lines, teams);
    let mut launch = Launch::new(job, target);
    let needed: usize = bounds.iter().map(|bound| bound.chunks.len()).sum();
    let mut spare = (target.storage_bindings as usize).saturating_sub(needed);
    for (operand, bound) in zip(&job.operands, bounds) {
        let runs = runs(operand, lines, teams, &key);
        let adjacent = runs.stride == 1;
        launch.access(operand, bound, runs);
        if adjacent {
            launch.add_twin(operand, bound, &mut spare);
        }
    }
    let (params, workgroups) = (params(lines, teams, key.rank), teams.workgroups());
    launch.finish(Traversal::Scan(key), params, workgroups, work(job, teams))
}

fn key(lines: &Lines, teams: &Teams) -> Scan {
    let Scanning { exclusive, reverse, .. } = lines.scanning;
    let Microtile { rows, items, run, held, skewed } = teams.microtile;
    Scan {
        workgroup: teams.workgroup,
        rank: lines.across.len().max(if lines.tile.is_small() { GENERIC_RANK } else { 1 }),
        items,
        run,
        held,
        rows,
        teamwork: teams.teamwork,
        mates: teams.mates(),
        one_line: teams.one_line(),
        pitch: teams.pitch(),
        ragged_items: items > 1 && !lines.extent(lines.across[0]).is_multiple_of(items),
        ragged_runs: skewed || !lines.len.is_multiple_of(run),
        skewed,
        exclusive,
        reverse,
    }
}

/// The runs in which the kernel accesses `operand`.
fn runs(operand: &Operand, lines: &Lines, teams: &Teams, key: &Scan) -> Runs {
    let along = operand.strides[lines.scanning.axis];
    let mut steps = Vec::from_iter(lines.across.iter().map(|&axis| operand.strides[axis]));
    let across = steps.first().copied().unwrap_or(0);
    if let Holds::States(_) = operand.holds {
        return Runs { items: if key.teamwork { 1 } else { key.items }, stride: 0, ragged: false, steps };
    }
    if key.rows {
        // The splits of a reverse scan are counted from the end.
        let from_end = key.reverse && teams.splits > 1;
        steps.extend(from_end.then_some(along * lines.len as i64));
        steps.push(along * if key.skewed { 1 } else { key.run as i64 });
        return Runs { items: key.run, stride: along, ragged: key.ragged_runs, steps };
    }
    steps[0] *= key.items as i64;
    steps.push(along);
    Runs { items: key.items, stride: across, ragged: key.ragged_items, steps }
}

fn params(lines: &Lines, teams: &Teams, rank: usize) -> ScanParams {
    let (job, axis) = (lines.job(), lines.scanning.axis);
    let strides = |axis: Option<usize>| {
        Strides(job.operands.iter().map(|it| (it.role, axis.map_or(0, |axis| it.strides[axis]))).collect())
    };
    let line_axis = |nth: usize| {
        let axis = lines.across.get(nth).copied();
        LineAxis { len: word(axis.map_or(1, |axis| lines.extent(axis))), strides: strides(axis) }
    };
    let vectors_along = lines.vectors_along(teams.microtile.items).chain(std::iter::repeat(1));
    ScanParams {
        axes: (0..rank).map(line_axis).collect(),
        vectors_along: vectors_along.take(rank).map(FastDivisor).collect(),
        vectors: word(teams.vectors),
        lines: word(lines.count()),
        len: word(lines.len),
        along: strides(Some(axis)),
        position: job.operator.count(job.axes[axis].results.start),
        splits: word(teams.splits),
        split_len: word(teams.split_len),
        steps: word(teams.steps),
        runs_per_step: FastDivisor(teams.runs_per_step()),
        spread: word(teams.spread),
        holders: FastDivisor(teams.holders()),
        team_size: FastDivisor(teams.size),
        vectors_per_workgroup: FastDivisor(teams.vectors_per_workgroup()),
        lines_per_workgroup: FastDivisor(teams.vectors_per_workgroup() * teams.microtile.items),
        workgroups_per_split: FastDivisor(teams.workgroups_per_split()),
    }
}

fn work(job: &Job, teams: &Teams) -> Work {
    let (taps, Microtile { items, run, held, .. }) = (job.results() as f64, teams.microtile);
    let state_words = (job.operator.bare_state_bytes() / WORD) as f64;
    // A total is left, raked twice, replaced and fetched. A teammate passes one state in a round, and reads four.
    let shared_states =
        if teams.teamwork { (5 * items * held + 5 * teams.rounds() / teams.spread) as f64 } else { 0.0 };
    let is_strided =
        |it: &&Operand| matches!(it.holds, Holds::Elements(_)) && it.strides.iter().all(|it| it.abs() != 1);
    Work {
        instructions: taps * state_words * INSTRUCTIONS_PER_TAP as f64,
        shared_words: taps * state_words * shared_states / (items * run * held) as f64,
        partial_stores: taps * job.outputs().filter(is_strided).count() as f64,
        ..Work::streaming(job.bytes())
    }
}
