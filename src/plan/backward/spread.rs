//! Dispatches of `spread.wgsl`, which explains boxes, colours, slots, pieces and parts.

use super::boxes::{Boxes, Line};
use super::{Backward, describe_windows, fewer_windows, windows};
use crate::kernel::{Colours, Param, Params, Spread, Traversal, Turns};
use crate::op::Divisor;
use crate::plan::bind::Bound;
use crate::plan::cut::Cut;
use crate::plan::job::{Job, Operand, Side, Status};
use crate::plan::launch::{Launch, Runs, Walk};
use crate::plan::{Dispatch, Target};

/// The most terms that are added in sequence, which bounds the rounding error.
const LONGEST_SEQUENCE: u64 = 128;

/// The most taps that one invocation gives to. Its loops take up to four times as many steps, and some drivers allow 2^16.
const MOST_TAPS: u64 = 1 << 13;

/// How one tile is spread.
pub(super) struct Spreading {
    backward: Backward,
    boxes: Boxes,
    batch: u64,
    colours_per_part: u64,
    parts: u64,
}

impl Spreading {
    /// Fails with a cut if a box would have too many windows of one colour.
    pub fn choose(job: &Job, backward: Backward, target: &Target) -> Result<Self, Cut> {
        let boxes = Boxes::choose(job, backward, target);
        let per_colour = boxes.slots().div_ceil(boxes.workgroup) * boxes.piece_taps();
        if per_colour > MOST_TAPS && windows(job) > 1 {
            return Err(fewer_windows(job));
        }
        let colours = boxes.colours();
        let most = LONGEST_SEQUENCE.min(MOST_TAPS / per_colour).max(1);
        let batch = (2..=target.tuning.spread_batch.min(most)).rfind(|&batch| colours.is_multiple_of(batch));
        let batch = batch.filter(|_| boxes.lanes > 1).unwrap_or(1);
        let colours_per_part = most / batch * batch;
        Ok(Self { backward, boxes, batch, colours_per_part, parts: colours.div_ceil(colours_per_part) })
    }

    /// Along the lane line: the distance between the first lanes of two slots, and that between the lanes of one.
    fn lane_steps(&self) -> (u64, u64) {
        let boxes = &self.boxes;
        if boxes.adjacent_lanes { (boxes.lanes, 1) } else { (1, boxes.lines[boxes.lane_line].slots) }
    }

    fn lanes_of(&self, operand: &Operand) -> Runs {
        let (boxes, (group, spacing)) = (&self.boxes, self.lane_steps());
        let stride = |line: &Line| operand.strides[line.axis];
        let lane_line = &boxes.lines[boxes.lane_line];
        let others = boxes.lines.iter().filter(|line| line.axis != lane_line.axis).map(stride);
        let mut steps: Vec<i64> = others.chain([stride(lane_line) * group as i64]).collect();
        steps.extend((lane_line.boxes() > 1).then(|| stride(lane_line) * lane_line.box_len as i64));
        Runs { lanes: boxes.lanes, stride: stride(lane_line) * spacing as i64, ragged: true, steps }
    }

    fn describe(&self, job: &Job, params: &mut Params) {
        let (boxes, (group, spacing)) = (&self.boxes, self.lane_steps());
        let divisor = if let Backward::Average(divisor) = self.backward { divisor } else { Divisor::TapsInInput };
        let input = job.operands.iter().find(|operand| operand.side == Side::Results);
        let mut pitch = 1;
        for (index, line) in boxes.lines.iter().enumerate() {
            let dilation = line.placement.as_ref().map_or(1, |placement| placement.dilation());
            let tap_pitch = dilation.wrapping_mul(pitch) & u64::from(u32::MAX);
            for (name, value) in [("len", line.len), ("box", line.box_len), ("pitch", pitch), ("tap_pitch", tap_pitch)]
            {
                params.set(format!("line{index}_{name}"), Param::word(value));
            }
            let radices =
                [("boxes", line.boxes()), ("slots", line.slots), ("pieces", line.pieces), ("rows", line.box_len)];
            for (name, value) in radices {
                params.set(format!("line{index}_{name}"), Param::divisor(value));
            }
            if let Some((placement, colouring)) = line.placement.as_ref().zip(line.colouring) {
                placement.describe_search(index, (&job.operator, divisor), colouring, params);
                let stride = input.map_or(0, |input| input.strides[line.axis]);
                params.set(format!("input_tap{index}"), Param::wrapping(stride.wrapping_mul(dilation as i64)));
            }
            if index == boxes.lane_line {
                params.set("lane_pitch", Param::word(pitch * spacing));
            }
            pitch *= line.box_len;
        }
        params.set("lane_group", Param::word(group));
        params.set("lane_spacing", Param::divisor(spacing));
        params.set("boxes", Param::divisor(boxes.count()));
        params.set("slots", Param::word(boxes.slots()));
        params.set("colours", Param::word(boxes.colours()));
        params.set("colours_per_part", Param::word(self.colours_per_part));
        params.set("parts", Param::word(self.parts));
        params.set("part_stride", Param::word(job.results()));
    }
}

impl Walk for Spreading {
    fn parts(&self) -> u64 {
        self.parts
    }

    fn dispatch(&self, job: &Job, bounds: &[Bound], target: &Target) -> Dispatch {
        let boxes = &self.boxes;
        let (y, y_bound) = (job.y(), &bounds[bounds.len() - 1]);
        let widest = if y_bound.whole_quads { target.tuning.spread_store_bytes } else { 0 };
        let rows = boxes.rows(y, y.origin(&job.axes) - y_bound.base, widest);
        let mut launch = Launch::new(job, target);
        for (operand, bound) in job.operands.iter().zip(bounds) {
            let runs = match operand.writes {
                true => Runs { lanes: rows.lanes, stride: 1, ragged: rows.ragged, steps: rows.steps.clone() },
                false => self.lanes_of(operand),
            };
            launch.params.set(format!("{}_lane", operand.name), Param::wrapping(runs.stride));
            launch.access(operand, bound, runs);
        }
        let order: Vec<usize> = boxes.lines.iter().map(|line| line.axis).collect();
        let windows = describe_windows(job, self.backward.indices(), &order, &mut launch.params);
        self.describe(job, &mut launch.params);
        launch.params.set("row_runs", Param::divisor(rows.row_runs));
        launch.params.set("runs", Param::word(rows.row_runs * rows.count));

        let Line { len, box_len, .. } = boxes.lines[boxes.lane_line];
        let turns = |line: &Line| Turns { colours: Boxes::colouring(line), pieces: line.pieces > 1 };
        let whole_lanes = box_len.is_multiple_of(boxes.lanes)
            && len.is_multiple_of(if boxes.adjacent_lanes { boxes.lanes } else { box_len });
        let key = Spread {
            windows,
            share: self.backward.share(),
            checks: job.status == Some(Status::Reports),
            workgroup: boxes.workgroup,
            capacity: boxes.capacity,
            turns: boxes.lines.iter().map(turns).collect(),
            overlapping: boxes.lines.iter().any(|line| Boxes::colouring(line) != Colours::One),
            batch: self.batch,
            lanes: boxes.lanes,
            lane_line: boxes.lane_line,
            ragged_lanes: boxes.lanes > 1 && !whole_lanes,
            row_rank: rows.rank,
        };
        launch.finish(Traversal::Spread(key), boxes.count() * self.parts, job.results() * job.taps_per_result())
    }
}
