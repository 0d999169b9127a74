//! Dispatches of `transpose.wgsl`: copies whose input and output run along different axes.

use super::bind::Bound;
use super::job::{Job, Operand, len};
use super::launch::{Launch, Runs, Walk};
use super::{Dispatch, Target};
use crate::kernel::{Kind, Param, QUAD, Transpose, Traversal};

/// A patch is unrolled and held in registers, which bounds its width.
const WIDEST_PATCH: u64 = 8;

/// Patches that neighbouring invocations read side by side: 256 bytes, where memory is near its best.
const BAND: u64 = 16;

pub(super) struct Transposing {
    /// The axes along which the input and the output run, and the others.
    across: usize,
    down: usize,
    outer: Vec<usize>,
}

impl Transposing {
    pub fn choose(job: &Job, target: &Target) -> Option<Self> {
        if job.operator.kind != Kind::Cast || job.results() < target.tuning.specialize_from {
            return None;
        }
        let mut outer = job.axes_by_span(job.y());
        outer.reverse();
        let mut unit_axis = |operand: &Operand| {
            let found = outer.iter().position(|&axis| operand.strides[axis] == 1)?;
            Some(outer.remove(found))
        };
        let (across, down) = (unit_axis(job.x())?, unit_axis(job.y())?);
        Some(Self { across, down, outer })
    }
}

impl Walk for Transposing {
    fn dispatch(&self, job: &Job, bounds: &[Bound], target: &Target) -> Dispatch {
        let len_of = |axis: usize| len(&job.axes[axis].results);
        let (width, height) = (len_of(self.across), len_of(self.down));
        let (across, down) =
            ((QUAD / job.x().size()).min(WIDEST_PATCH).min(width), (QUAD / job.y().size()).min(height));
        let key = Transpose {
            workgroup: target.tuning.workgroup,
            across,
            down,
            ragged_across: width % across != 0,
            ragged_down: height % down != 0,
            outer_rank: self.outer.len(),
        };
        let bands = width.div_ceil(across * BAND);
        let (band, rows) = (width.div_ceil(across * bands), height.div_ceil(down));
        let patches = band * bands * rows * (job.results() / (width * height));

        let mut launch = Launch::new(job, target);
        let sides = [(self.across, across, key.ragged_across), (self.down, down, key.ragged_down)];
        for ((operand, bound), (axis, lanes, ragged)) in job.operands.iter().zip(bounds).zip(sides) {
            let (name, stride) = (operand.name, |axis: usize| operand.strides[axis]);
            let others = self.outer.iter().chain([&self.across, &self.down]).filter(|&&other| other != axis);
            let steps = others.map(|&other| stride(other)).chain((lanes < len_of(axis)).then_some(lanes as i64));
            launch.access(operand, bound, Runs { lanes, stride: 1, ragged, steps: steps.collect() });
            launch.params.set(format!("{name}_across"), Param::wrapping(stride(self.across)));
            launch.params.set(format!("{name}_down"), Param::wrapping(stride(self.down)));
            for (index, &axis) in self.outer.iter().enumerate() {
                launch.params.set(format!("{name}_outer{index}"), Param::wrapping(stride(axis)));
            }
        }
        for (index, &axis) in self.outer.iter().enumerate() {
            launch.params.set(format!("outer{index}_len"), Param::divisor(len_of(axis)));
        }
        for (name, count) in [("band", band), ("rows", rows), ("bands", bands)] {
            launch.params.set(name, Param::divisor(count));
        }
        for (name, count) in [("patches", patches), ("across_len", width), ("down_len", height)] {
            launch.params.set(name, Param::word(count));
        }
        launch.finish(Traversal::Transpose(key), patches.div_ceil(key.workgroup), job.results())
    }
}
