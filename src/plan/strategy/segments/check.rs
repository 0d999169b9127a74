//! Searches the offsets of segments for the first that is bad.

use std::iter::zip;

use crate::kernel::{OffsetCheck, Strides, Traversal, uniform, word};
use crate::plan::device::Work;
use crate::plan::ir::Pattern;
use crate::plan::tile::{Launch, Offer, Runs, Tile};

/// The segments of an invocation, whose loads leave together.
const TURNS: u64 = 4;

uniform! {
    struct CheckParams {
        pub segments: u32,
        pub offset_strides: Strides,
        pub list_len: u64,
        /// The position by which the tile's first offset is reported.
        pub first_position: u64,
        pub first_round_done: bool,
    }
}

pub fn offer(tile: &Tile) -> Option<Offer> {
    let job = tile.job;
    let Pattern::OffsetCheck(check) = job.pattern else { return None };
    let mut launch = Launch::new(job, tile.target);
    zip(&job.operands, tile.bounds).for_each(|(operand, bound)| launch.access(operand, bound, Runs::single()));
    let params = CheckParams {
        segments: word(job.results()),
        offset_strides: Strides(job.operands.iter().map(|operand| (operand.role, operand.strides[0])).collect()),
        list_len: check.list_len,
        first_position: job.axes[0].results.start,
        first_round_done: check.first_round_done,
    };
    let workgroup = tile.target.tuning.workgroup;
    let key = OffsetCheck { workgroup, offsets_type: check.offsets_type.name(), turns: TURNS };
    let (workgroups, work) = (job.results().div_ceil(workgroup * TURNS), Work::streaming(job.x().bytes(&job.axes)));
    Some(tile.offer(launch.finish(Traversal::OffsetCheck(key), params, workgroups, work)))
}
