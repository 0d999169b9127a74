//! Puts a job on as few axes as possible.

use super::axis::{Axis, AxisKind, Side};
use super::job::Job;
use super::operand::Operand;
use super::window::len;

impl Job {
    /// The same work on as few axes as possible, which run forward through memory where order does not matter.
    pub fn simplified(mut self) -> Self {
        for axis in (0..self.axes.len()).rev() {
            if !self.axes[axis].has_windows() {
                self.straighten(axis);
            }
        }
        while let Some((outer, inner)) = self.nested_axes() {
            let Axis { results, taps, .. } = self.axes[outer].clone();
            self.axes[inner].results.end *= results.end;
            self.axes[inner].taps.end *= taps.end;
            self.remove_axis(outer);
        }
        self
    }

    /// The same for a job without positions, except that one kept axis stays as it is. Also returns where that then is.
    pub fn simplified_around(mut self, axis: usize) -> (Self, usize) {
        // An axis with positions is neither flipped nor merged with one that has none.
        self.axes[axis].position_stride = 1;
        let mut job = self.simplified();
        let axis = job.axes.iter().position(|axis| axis.position_stride == 1).unwrap_or_else(|| {
            job.push_axis(Axis { position_stride: 1, ..Axis::kept(0..1) }, 0);
            job.axes.len() - 1
        });
        (job, axis)
    }

    fn remove_axis(&mut self, axis: usize) {
        self.axes.remove(axis);
        for operand in &mut self.operands {
            operand.strides.remove(axis);
        }
    }

    /// Makes an axis start at 0 and run forward, or removes it if it has one coordinate.
    fn straighten(&mut self, index: usize) {
        let axis = self.axes[index].clone();
        let range = axis.range(Side::Taps);
        let copies = axis.kind == AxisKind::Kept && self.taps_per_result() == 1;
        // Stores that run backwards cost more than such loads.
        let leader = self.outputs().find(|output| copies || output.side == Side::Taps).unwrap_or(self.x());
        let flips = leader.strides[index] < 0 && axis.position_stride == 0 && !range.is_empty();
        for operand in &mut self.operands {
            let own = axis.range(operand.side);
            let first = if flips { own.end - 1 } else { own.start };
            operand.offset += first as i64 * operand.strides[index];
            operand.strides[index] *= if flips { -1 } else { 1 };
        }
        self.position += range.start * axis.position_stride;
        self.axes[index] = Axis { results: 0..len(&axis.results), taps: 0..len(&axis.taps), ..axis.clone() };
        if len(range) == 1 {
            self.remove_axis(index);
        }
    }

    /// An outer axis whose every step is all the steps of an inner one.
    fn nested_axes(&self) -> Option<(usize, usize)> {
        let rank = self.axes.len();
        let mut pairs = (0..rank).flat_map(|outer| (0..rank).map(move |inner| (outer, inner)));
        pairs.find(|&(outer, inner)| {
            let (a, b) = (&self.axes[outer], &self.axes[inner]);
            let inner_len = b.range(Side::Taps).end;
            let nested = |operand: &Operand| {
                let unused = a.kind == AxisKind::Reduced && operand.side == Side::Results;
                unused || operand.strides[outer] == operand.strides[inner] * inner_len as i64
            };
            outer != inner
                && a.kind == b.kind
                && !a.has_windows()
                && a.position_stride == b.position_stride * inner_len
                && self.operands.iter().all(nested)
        })
    }
}
