//! A tile's axes as the fold kernel counts through them: results and taps apart, the fastest first.

use super::block::BlockShape;
use crate::kernel::{Param, Params, Rule, Uniform};
use crate::op::IndexForm;
use crate::plan::ir::{Axis, AxisKind, Clipped, Job, Operand, Side, len};

pub(super) struct Space {
    /// Neither list is empty.
    pub results: Vec<ResultLine>,
    pub taps: Vec<TapLine>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct ResultLine {
    /// The job's axis; none for a filler of length 1.
    pub axis: Option<usize>,
    pub len: u64,
    /// Whether the results move a window, and so reach their taps through it.
    pub windowed: bool,
    /// Each coordinate of the axis stands for this many adjacent results, which `len` counts.
    pub group: u64,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct TapLine {
    pub axis: Option<usize>,
    /// The most taps that a result has.
    pub len: u64,
    pub window: Option<Clipped>,
}

impl ResultLine {
    pub const FILLER: Self = Self { axis: None, len: 1, windowed: false, group: 1 };

    pub fn stride(&self, operand: &Operand) -> i64 {
        let axis = self.axis.filter(|_| !self.windowed || operand.side == Side::Results);
        axis.map_or(0, |axis| operand.strides[axis] / self.group as i64)
    }
}

impl TapLine {
    pub const FILLER: Self = Self { axis: None, len: 1, window: None };

    fn dilation(&self) -> u64 {
        self.window.map_or(1, |window| window.dilation)
    }

    /// Between neighbouring coordinates.
    fn pitch(&self, operand: &Operand) -> i64 {
        self.axis.filter(|_| operand.side == Side::Taps).map_or(0, |axis| operand.strides[axis])
    }

    /// Between neighbouring taps.
    pub fn stride(&self, operand: &Operand) -> i64 {
        self.pitch(operand) * self.dilation() as i64
    }
}

impl Space {
    pub fn of(job: &Job) -> Self {
        let (mut results, mut taps) = (Vec::new(), Vec::new());
        for index in job.axes_by_stride() {
            let (axis, window) = (&job.axes[index], job.axes[index].clipped());
            if window.is_some() || len(&axis.results) > 1 {
                results.push(ResultLine {
                    axis: Some(index),
                    len: len(&axis.results),
                    windowed: window.is_some(),
                    group: 1,
                });
            }
            if window.is_some() || len(&axis.taps) != 1 {
                taps.push(TapLine { axis: Some(index), len: axis.taps_per_result(), window });
            }
        }
        let mut space = Self { results, taps };
        space.fill_to(1, 1);
        space
    }

    /// Adds fillers up to these ranks, so that tiles of lower ranks can share a kernel.
    pub fn fill_to(&mut self, result_rank: usize, tap_rank: usize) {
        self.results.resize(self.results.len().max(result_rank), ResultLine::FILLER);
        self.taps.resize(self.taps.len().max(tap_rank), TapLine::FILLER);
    }

    /// The result line that moves the window of `tap`.
    pub fn moved_by(&self, tap: &TapLine) -> usize {
        self.results.iter().take_while(|line| line.axis != tap.axis).count()
    }

    /// For each result line, its slots and the results in one of them.
    pub fn slot_steps(&self, shape: &BlockShape) -> impl Iterator<Item = (u64, u64)> {
        let width = |index: usize| if index == 0 { shape.items } else { 1 };
        self.results.iter().enumerate().map(move |(index, line)| (line.len.div_ceil(width(index)), width(index)))
    }

    /// For each tap line, its blocks and the taps from the start of one to the next.
    pub fn run_steps(&self, shape: &BlockShape) -> impl Iterator<Item = (u64, u64)> {
        [(self.taps[0].len.div_ceil(shape.run), shape.run)]
            .into_iter()
            .chain(self.taps[1..].iter().map(|line| (line.len, 1)))
    }

    /// The distances in `operand` between the starts of blocks.
    pub fn block_steps(&self, shape: &BlockShape, operand: &Operand) -> Vec<i64> {
        let strides = (self.results.iter().map(|line| line.stride(operand)))
            .chain(self.taps.iter().map(|line| line.stride(operand)));
        let steps = self.slot_steps(shape).chain(self.run_steps(shape)).zip(strides);
        let windows = self.taps.iter().filter(|line| line.window.is_some()).map(|line| line.pitch(operand));
        steps
            .filter(|((count, _), _)| *count > 1)
            .map(|((_, width), stride)| width as i64 * stride)
            .chain(windows)
            .collect()
    }

    pub fn describe(&self, job: &Job, shape: &BlockShape, params: &mut Params) {
        let in_window = job.position_form == IndexForm::Window;
        let position_stride = |axis: Option<usize>| axis.map_or(0, |axis| job.axes[axis].position_stride);
        let position = |value: u64| job.operator.count(value);
        for (index, (line, (slots, _))) in self.results.iter().zip(self.slot_steps(shape)).enumerate() {
            params.set(format!("result{index}_steps"), Param::divisor(slots));
            params.set(
                format!("position_result{index}"),
                position(position_stride(line.axis.filter(|_| !line.windowed))),
            );
            for operand in &job.operands {
                params.set(format!("{}_result{index}", operand.role), Param::wrapping(line.stride(operand)));
            }
        }
        for (index, (line, (blocks, _))) in self.taps.iter().zip(self.run_steps(shape)).enumerate() {
            let spacing = if in_window { 1 } else { line.dilation() };
            params.set(format!("tap{index}_steps"), Param::divisor(blocks));
            params.set(format!("tap{index}_len"), Param::word(line.len));
            params.set(format!("x_tap{index}"), Param::wrapping(line.stride(job.x())));
            params.set(format!("position_tap{index}"), position(position_stride(line.axis) * spacing));
            if let Some((window, axis)) = line.window.zip(line.axis) {
                describe_window(job, &job.axes[axis], window, index, params);
                params.set(format!("window{index}_x"), Param::wrapping(line.pitch(job.x())));
                params.set(format!("window{index}_position"), position(position_stride(line.axis)));
            }
        }
        let starts = job.axes.iter().map(|axis| match (axis.kind, axis.clipped()) {
            (AxisKind::Window(_), Some(window)) if in_window => window.skipped * axis.position_stride,
            _ => axis.range(Side::Taps).start * axis.position_stride,
        });
        params.set("position_origin", position(job.position + starts.sum::<u64>()));
        params.set("result0_len", Param::word(self.results[0].len));
    }
}

/// Sets the parameters that `window.wgsl` reads for tap axis `index`.
pub fn describe_window(job: &Job, axis: &Axis, clipped: Clipped, index: usize, params: &mut Params) {
    let mut set = |name: &str, value: Param| params.set(format!("window{index}_{name}"), value);
    set("extent", Param::word(len(&axis.taps)));
    set("origin", Param::wrapping(clipped.origin as i64));
    set("stride", Param::wrapping(clipped.stride as i64));
    set("span", Param::word(clipped.span()));
    set("dilation", Param::divisor(clipped.dilation));
    if let Some(windows) = axis.windows().filter(|_| clipped.rule != Rule::Sliding) {
        let (operator, distance, parts) = (&job.operator, windows.shape.stride, windows.parts);
        let fraction = |part: u64| Param::Word(((u128::from(part) << 32) / u128::from(parts)) as u32);
        set("distance", operator.count(distance).param());
        set("parts", operator.divisor(parts).param());
        set("lead", operator.count(windows.lead()).param());
        set("rest", operator.count(distance % parts).param());
        set("lead_fraction", fraction(windows.lead()));
        set("fraction", fraction(distance % parts));
    }
}
