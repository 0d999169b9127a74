//! Shares a tile's blocks out among invocations, workgroups and parts.

use super::block::BlockShape;
use super::space::Space;
use crate::kernel::{Block, CombineCost, Holds, Param, Params, WORD};
use crate::plan::device::Target;
use crate::plan::ir::Job;

/// The most batches that an invocation adds in sequence, which bounds both rounding error and loop counts.
const LONGEST_SEQUENCE: u64 = 32;

/// The most blocks in a batch; each is unrolled.
const LARGEST_BATCH: u64 = 8;

/// The blocks of a short row that one invocation takes.
const SHORT_ROW_BLOCKS: u64 = 4;

/// The short rows of a window that one invocation takes, and the same where states are costly to merge.
const WINDOW_ROWS: u64 = 2;
const COSTLY_WINDOW_ROWS: u64 = 8;

/// Beyond this many invocations, each does more instead.
const PLENTY_INVOCATIONS: u64 = 1 << 19;

/// Bytes that an invocation requests from a row before it uses the first.
const BATCH_BYTES: u64 = 64;

/// Teammates that read a long row side by side, to cover whole cache lines.
const ROW_TEAM: u64 = 8;

/// Bytes of each row that a workgroup reads side by side.
const COLUMN_BYTES: u64 = 256;

#[derive(Clone, Copy, Debug)]
pub(super) struct Teams {
    pub workgroup: u64,
    /// Whether the kernel can merge teams; `team` may still be 1.
    pub teamwork: bool,
    /// Invocations per slot.
    team: u64,
    /// Slots per workgroup.
    seats: u64,
    slots: u64,
    /// Blocks per slot.
    pub blocks: u64,
    batch: u64,
    blocks_per_part: u64,
    pub parts: u64,
}

impl Teams {
    pub fn choose(job: &Job, space: &Space, shape: &BlockShape, target: &Target) -> Self {
        let tuning = &target.tuning;
        let slots: u64 = space.slot_steps(shape).map(|(count, _)| count).product();
        let blocks: u64 = space.run_steps(shape).map(|(count, _)| count).product();
        let block_bytes = shape.items * shape.run * job.x().size();
        let handed_over = shape.items * job.operator.bare_state_bytes();
        let shared_room = u64::from(target.workgroup_bytes) / (shape.items * job.operator.state_bytes());
        let largest_workgroup = tuning.workgroup.min(1 << shared_room.ilog2());

        let batch = if shape.generic { 1 } else { (BATCH_BYTES / block_bytes).clamp(1, LARGEST_BATCH) };
        let longest = LONGEST_SEQUENCE * batch;
        // Enough to hide the handing over of states, and more where there are plenty of invocations anyway.
        let ample = tuning.invocation_bytes.max(tuning.handover_ratio * handed_over) / block_bytes;
        let ample = ample.max(slots * blocks / PLENTY_INVOCATIONS).min(longest);
        let share = ample.min(slots * blocks / tuning.busy_invocations).max(1).next_multiple_of(batch);

        let fewest = smallest_team(job, space, shape, blocks);
        let most =
            largest_workgroup / fewest_seats(job, space, shape).min(slots).min(largest_workgroup).next_power_of_two();
        let team = blocks.div_ceil(share).max(fewest.min(blocks)).next_power_of_two().min(most);
        let teamwork = team > 1 || (shape.generic && !job.operator.describe().copies);
        let workgroup = if teamwork { largest_workgroup } else { tuning.workgroup };
        let seats = if shape.adjacent_teammates { workgroup / team } else { (workgroup / team).min(slots) };
        let team = if team == most && !shape.adjacent_teammates && teamwork { workgroup / seats } else { team };

        // A second pass costs more than a longer loop, as long as the loops are short or keep the device busy.
        let keeps_busy = slots * team >= tuning.busy_invocations;
        let one_pass = if keeps_busy { ample * tuning.stretch } else { ample.max(batch * tuning.stretch) };
        let blocks_per_part = if blocks <= team * one_pass.clamp(1, longest) { blocks.max(1) } else { team * share };
        let parts = blocks.div_ceil(blocks_per_part).max(1);
        Self { workgroup, teamwork, team, seats, slots, blocks, batch, blocks_per_part, parts }
    }

    pub fn batch(&self) -> u64 {
        let own = self.blocks_per_part.div_ceil(self.team);
        own.div_ceil(own.div_ceil(self.batch))
    }

    fn workgroups_per_part(&self) -> u64 {
        self.slots.div_ceil(self.seats)
    }

    pub fn workgroups(&self) -> u64 {
        self.workgroups_per_part() * self.parts
    }

    pub fn describe(&self, params: &mut Params) {
        params.set("team", Param::divisor(self.team));
        params.set("seats", Param::divisor(self.seats));
        params.set("workgroups_per_part", Param::divisor(self.workgroups_per_part()));
        params.set("slots", Param::word(self.slots));
        params.set("blocks", Param::word(self.blocks));
        params.set("blocks_per_part", Param::word(self.blocks_per_part));
        params.set("parts", Param::word(self.parts));
    }
}

/// The teammates that read a slot side by side, so that they share its cache lines while those are near.
fn smallest_team(job: &Job, space: &Space, shape: &BlockShape, blocks: u64) -> u64 {
    let row_blocks = space.taps[0].len.div_ceil(shape.run);
    match shape.block {
        _ if shape.generic => 1,
        _ if shape.adjacent_teammates && row_blocks > 1 => (row_blocks / SHORT_ROW_BLOCKS).clamp(2, ROW_TEAM),
        Block::Dense { .. } if !shape.adjacent_teammates && blocks > SHORT_ROW_BLOCKS => {
            let cheap = job.operator.bare_state_bytes() == WORD || job.operator.describe().combine == CombineCost::Low;
            (blocks / if cheap { WINDOW_ROWS } else { COSTLY_WINDOW_ROWS }).clamp(1, ROW_TEAM)
        }
        _ => 1,
    }
}

/// The slots with which a workgroup reads memory in long enough stretches: its seats continue each other's reads.
fn fewest_seats(job: &Job, space: &Space, shape: &BlockShape) -> u64 {
    let taps = if shape.adjacent_teammates { space.taps[0].len } else { 1 };
    let stretch = (taps * shape.items * job.x().size()).max(1);
    // Small tiles and states are in the cache, where the order of reads matters less than a further pass.
    let cached = shape.generic || matches!(job.x().holds, Holds::States(_));
    if cached { 1 } else { COLUMN_BYTES.div_ceil(stretch) }
}
