//! Makes the accessors, parameters and kernel key of a stencil.

use super::axis::AxisFold;
use super::microtile::{Microtile, WORKGROUP};
use crate::kernel::{Bits, FastDivisor, Holds, Stencil, StencilAxis, StencilRow, Strides, Traversal, WORD};
use crate::kernel::{uniform, word, wrapping};
use crate::op::IndexForm;
use crate::plan::device::Work;
use crate::plan::ir::{AxisKind, Side};
use crate::plan::output::Dispatch;
use crate::plan::strategy::fold::{WindowParams, window_params};
use crate::plan::tile::{Launch, Runs};

uniform! {
    struct StencilParams {
        pub axes: Vec<AxisParams>,
        /// Those of each axis that is adaptive.
        pub windows: Vec<Option<WindowParams>>,
        /// The microtiles along each axis, and in all.
        pub microtiles_along: Vec<FastDivisor>,
        pub microtiles: u32,
        /// The position of offset 0 of the first microtile.
        pub position: Bits,
        pub strips: Option<Strips>,
    }
}

uniform! {
    struct AxisParams {
        pub strides: Strides,
        pub position_stride: Bits,
        /// The results and the taps of the tile.
        pub results: u32,
        pub extent: u32,
        /// The taps from the start of the tile to the first microtile, and from each microtile to the next.
        pub origin: u32,
        pub travel: u32,
    }
}

uniform! {
    /// A plane is all the strips along the strip axis. Its last strip may be shorter than the others.
    struct Strips {
        pub per_plane: FastDivisor,
        pub per_workgroup: u32,
        pub microtiles_per_workgroup: u32,
        pub strip_results: u32,
        pub plane_results: u32,
        pub tile_results: u32,
    }
}

impl Microtile<'_> {
    pub fn dispatch(&self, work: Work) -> Dispatch {
        let (x, inner, run) = (self.tile.job.x(), self.axes[0], self.run());
        let mut launch = Launch::new(self.tile.job, self.tile.target);
        let (items, stride) = ((run.end - run.start) as u64, inner.stride(x));
        let shift = self.overhang().wrapping_add(stride.wrapping_mul(run.start));
        let runs = Runs { items, stride, ragged: false, steps: self.read_steps().collect() };
        launch.access_around(x, &self.tile.bounds[0], shift, runs);
        for (y, bound) in self.outputs() {
            let runs = if self.strip_axis.is_some() {
                Runs { items: WORD.div_ceil(y.size()), stride: 1, ragged: true, steps: vec![1] }
            } else {
                let steps = self.write_steps(y).collect();
                Runs { items: inner.width, stride: inner.stride(y), ragged: inner.ragged(), steps }
            };
            launch.access(y, bound, runs);
        }
        launch.finish(Traversal::Stencil(self.key()), self.params(), self.workgroups(), work)
    }

    fn params(&self) -> StencilParams {
        let job = self.tile.job;
        let axes = self.axes.iter().map(|axis| AxisParams {
            strides: Strides(job.operands.iter().map(|operand| (operand.role, axis.stride(operand))).collect()),
            position_stride: job.operator.count(self.position_stride(axis)),
            results: word(axis.results),
            extent: wrapping(axis.extent as i64),
            origin: wrapping(axis.sliding.origin as i64),
            travel: wrapping(axis.travel() as i64),
        });
        let positions = self.axes.iter().map(|axis| {
            let start = match job.axes[axis.index].kind {
                AxisKind::Window(_) if job.position_form == IndexForm::Window => axis.sliding.skipped,
                _ => job.axes[axis.index].range(Side::Taps).start.wrapping_add(axis.sliding.origin as u64),
            };
            start.wrapping_mul(self.position_stride(axis))
        });
        let windows = self.axes.iter().map(|axis| job.axes[axis.index].windows().filter(|_| axis.is_adaptive()));
        StencilParams {
            axes: axes.collect(),
            windows: windows.map(|windows| Some(window_params(&job.operator, &windows?))).collect(),
            microtiles_along: self.axes.iter().map(|axis| FastDivisor(axis.microtiles())).collect(),
            microtiles: word(self.count()),
            position: job.operator.count(positions.fold(job.position, u64::wrapping_add)),
            strips: self.strip_axis.map(|axis| self.strips(axis)),
        }
    }

    fn strips(&self, strip_axis: usize) -> Strips {
        let axis = self.axes[strip_axis];
        let results_inside: u64 = self.axes[..strip_axis].iter().map(|axis| axis.results).product();
        Strips {
            per_plane: FastDivisor(axis.microtiles()),
            per_workgroup: word(self.per_workgroup() / self.count_inside(strip_axis)),
            microtiles_per_workgroup: word(self.per_workgroup()),
            strip_results: word(axis.width * results_inside),
            plane_results: word(axis.results * results_inside),
            tile_results: word(self.tile.job.results()),
        }
    }

    fn key(&self) -> Stencil {
        let (job, width) = (self.tile.job, self.axes[0].width);
        let axes = self.axes.iter().enumerate().map(|(depth, axis)| StencilAxis {
            width: axis.width,
            ragged: axis.ragged(),
            adaptive: axis.is_adaptive(),
            inner_results: self.results_inside(depth),
            steps: axis.steps.clone(),
            windows: axis.windows.clone(),
            numbers: axis.numbers,
            number_unit: self.number_unit(axis),
        });
        let rows = (0..self.volume()).step_by(width as usize).map(|first| StencilRow {
            coordinates: self.coordinates(first).collect(),
            results: (first..first + width).collect(),
        });
        Stencil {
            workgroup: WORKGROUP,
            axes: axes.collect(),
            any_adaptive: self.axes.iter().any(|axis| axis.is_adaptive()),
            rows: rows.collect(),
            lead: -self.run().start,
            partial: self.partials.form,
            halvings: job.operator.pending_halvings(),
            numbered: self.partials.numbered,
            first_numbers: (0..self.volume()).map(|result| self.first_number(result)).collect(),
            emits_states: matches!(job.y().holds, Holds::States(_)),
            staged: self.strip_axis.is_some(),
            stages_states: self.partials.state_bytes == WORD,
        }
    }

    /// Where a result lies in its microtile.
    fn coordinates(&self, result: u64) -> impl Iterator<Item = u64> {
        self.axes.iter().enumerate().map(move |(depth, axis)| result / self.results_inside(depth) % axis.width)
    }

    /// Numbers are ordered as positions are, so that ties go to the same tap.
    fn number_unit(&self, axis: &AxisFold) -> u64 {
        let stride = self.position_stride(axis);
        if self.partials.numbered && stride > 0 { self.numbers_below(stride) } else { 0 }
    }

    /// The number of the tap from which the positions of a result count.
    fn first_number(&self, result: u64) -> u64 {
        let along = |(axis, coordinate): (&&AxisFold, u64)| {
            coordinate * axis.sliding.stride / axis.sliding.dilation % axis.numbers * self.number_unit(axis)
        };
        let in_window = self.tile.job.position_form == IndexForm::Window;
        if in_window { self.axes.iter().zip(self.coordinates(result)).map(along).sum() } else { 0 }
    }
}
