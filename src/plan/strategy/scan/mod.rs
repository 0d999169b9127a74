//! Scans. No workgroup waits for another.
//!
//! Vectors, items, runs and microtiles are as in a [fold](super::fold), and the operators are the same. A workgroup walks
//! along a few vectors in *steps*. In each, its invocations load their microtiles and leave the total of each run in
//! workgroup memory. A team for each line, which may be only some of those invocations, scans the totals, on top of the
//! state that it carries from step to step. Each run is then scanned from the state before it, and stored.
//! So the input is read once.
//!
//! ```text
//!            |<---------------------- split 0 ---------------------->|<-- split 1 ...
//!            |<-------- step 0 --------->|<-------- step 1 --------->|
//! line       [x x] [x x] [x x] [x x]      [x x] [x x] [x x] [x x]          runs of 2
//! held by      0     1     0     1          0     1     0     1            neighbours load neighbouring runs
//! raked by     0     0     1     1          0     0     1     1            a teammate scans consecutive totals
//! ```
//!
//! If there are too few lines to keep the device busy, they are cut into *splits*. A fold first finds the total of each,
//! and each workgroup starts by combining the totals before its own. That reads the input twice.
//!
//! `microtile.rs` and `team.rs` make the choices, and `dispatch.rs` hands them to `scan.wgsl`. `cut.rs` carries states
//! from tile to tile.

mod cut;
mod dispatch;
mod microtile;
mod team;

pub use self::cut::cut_scan;
use self::dispatch::dispatch;
use self::microtile::{Lines, Microtile};
use self::team::Teams;
use crate::kernel::Role;
use crate::plan::device::Work;
use crate::plan::ir::{Axis, Cut, Job, Operand, Pattern, Scanning};
use crate::plan::tile::{Bound, Offer, Stages, Tile};

pub fn offer(tile: &Tile) -> Option<Offer> {
    let job = tile.job;
    let Pattern::Scan(scanning) = job.pattern else { return None };
    let lines = Lines::of(tile, scanning);
    let teams = Teams::choose(&lines, Microtile::choose(&lines));
    if teams.splits == 1 {
        return Some(tile.offer(dispatch(&lines, &teams)));
    }
    let states = (teams.splits - 1) * lines.count();
    let bytes = states * job.operator.state_bytes();
    if bytes > tile.scratch.room() {
        return Some(Offer::cut(Work::streaming(job.bytes()), Cut::smaller(job)));
    }
    let mut stages = Stages::new(tile.scratch);
    let slot = stages.buffer(bytes);
    let totals = Operand { writes: false, ..cut::line_states(job, scanning, slot, Role::Partials) };
    stages.job(fold_splits(&lines, &teams, &totals));

    let bounds = [tile.bounds, &[Bound::scratch(slot, &totals, states)]].concat();
    let with_totals = Tile { job: &job.clone().with(totals), bounds: &bounds, ..*tile };
    let scan = dispatch(&Lines::of(&with_totals, scanning), &teams);
    let work = scan.work + Work::streaming(job.x().bytes(&job.axes));
    stages.dispatch(scan);
    Some(Offer::stages(work, stages))
}

/// The job that folds each split but the last into an array of `totals`, in the order in which they are met.
fn fold_splits(lines: &Lines, &Teams { splits, split_len, .. }: &Teams, totals: &Operand) -> Job {
    let (job, Scanning { axis, reverse, .. }) = (lines.job(), lines.scanning);
    let (count, range) = (splits - 1, &job.axes[axis].results);
    let start = if reverse { range.end - count * split_len } else { range.start };
    let position_stride = u64::from(job.operator.describe().reports_positions);

    let mut fold = Job::new(job.operator.clone(), job.axes.clone(), vec![job.x().clone(), totals.as_output(0)]);
    fold.axes[axis] = Axis { position_stride, ..Axis::reduced(start..start + split_len) };
    let splits = Axis { position_stride: position_stride * split_len, ..Axis::kept(0..count) };
    fold.push_axis(splits, job.x().strides[axis] * split_len as i64);
    let (states, array) = (&mut fold.operands[1], lines.count() as i64);
    states.strides[job.axes.len()] = if reverse { -array } else { array };
    states.offset += if reverse { (count as i64 - 1) * array } else { 0 };
    fold.simplified()
}
