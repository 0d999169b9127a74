//! The kernel key, accessors and parameters of a stencil.

use super::Tile;
use super::line::Line;
use super::shape::{Shape, WORKGROUP};
use crate::kernel::{Param, Params, Stencil, StencilLine, Traversal, WORD};
use crate::plan::device::Work;
use crate::plan::ir::{AxisKind, Side};
use crate::plan::output::Dispatch;
use crate::plan::tile::{Launch, Runs};

impl Shape<'_> {
    pub fn dispatch(&self, work: Work) -> Dispatch {
        let Tile { job, bounds, target } = self.tile;
        let (first, run) = (self.lines[0], self.run());
        let mut launch = Launch::new(job, target);
        let (items, stride) = ((run.end - run.start) as u64, first.line.pitch(job.x()));
        let runs = Runs { items, stride, ragged: false, steps: self.read_steps().collect() };
        launch.access_around(job.x(), &bounds[0], self.overhang().wrapping_add(stride.wrapping_mul(run.start)), runs);
        for (y, bound) in job.operands.iter().zip(bounds).skip(1) {
            let (stride, steps) = (first.line.pitch(y), self.write_steps(y).collect());
            let runs = match self.band.is_none() && y.writes {
                true => Runs { items: first.width, stride, ragged: first.ragged(), steps },
                false => Runs { items: WORD.div_ceil(y.size()), stride: 1, ragged: true, steps: vec![1] },
            };
            launch.access(y, bound, runs);
        }
        self.describe(&mut launch.params);
        launch.finish(Traversal::Stencil(self.key()), Param::Absent, self.workgroups(), work)
    }

    fn describe(&self, params: &mut Params) {
        let job = self.tile.job;
        let mut position = job.position;
        for (index, blocking) in self.lines.iter().enumerate() {
            let Line { axis, results, extent, sliding, .. } = blocking.line;
            let mut set = |name: &str, value: Param| params.set(format!("line{index}_{name}"), value);
            set("blocks", Param::divisor(blocking.blocks()));
            set("len", Param::word(results));
            set("origin", Param::wrapping(sliding.origin as i64));
            set("travel", Param::wrapping(blocking.line.travel(blocking.width) as i64));
            set("extent", Param::wrapping(extent as i64));
            for operand in &job.operands {
                params.set(format!("{}_line{index}", operand.role), Param::wrapping(blocking.line.pitch(operand)));
            }
            let axis = &job.axes[axis];
            params.set(format!("position_line{index}"), job.operator.count(axis.position_stride));
            let start = match axis.kind {
                AxisKind::Window(_) if self.tile.positions_in_window() => sliding.skipped,
                _ => axis.range(Side::Taps).start.wrapping_add(sliding.origin as u64),
            };
            position = position.wrapping_add(start.wrapping_mul(axis.position_stride));
        }
        params.set("position_origin", job.operator.count(position));
        params.set("seats", Param::word(self.seats()));
        params.set("blocks", Param::word(self.blocks(self.lines.len())));
        if let Some(band) = self.band {
            let (line, row) = (self.lines[band], self.lines[..band].iter().map(|it| it.line.results).product::<u64>());
            params.set("bands", Param::word(self.seats() / self.blocks(band)));
            params.set("bands_per_line", Param::divisor(line.blocks()));
            params.set("band_results", Param::word(line.width * row));
            params.set("line_results", Param::word(line.line.results * row));
            params.set("results", Param::word(job.results()));
        }
    }

    fn key(&self) -> Stencil {
        let mut volume = 1;
        let lines = self.lines.iter().map(|it| {
            let stride = self.tile.job.axes[it.line.axis].position_stride;
            volume *= it.width;
            StencilLine {
                steps: it.steps.clone(),
                results: it.results.clone(),
                volume,
                numbers: it.numbers,
                number_unit: if self.tile.numbered() && stride > 0 { self.numbers_below(stride) } else { 0 },
                ragged: it.ragged(),
            }
        });
        Stencil {
            workgroup: WORKGROUP,
            lines: lines.collect(),
            lead: -self.run().start,
            staged: self.band.is_some(),
            stages_states: self.tile.state_bytes() == WORD,
            numbered: self.tile.numbered(),
            ranked: self.tile.ranked(),
            positions_in_window: self.tile.positions_in_window(),
        }
    }
}
