//! The forward pass of pools.

use rayon::prelude::*;

use super::doubling::{Boxes, Doubling};
use super::extreme::Extreme;
use super::fold::{Fold, Total, Totalling, Wide};
use super::planes::{Planes, Site, fold_box, offset, unravel};
use super::region::{Region, whole};
use super::statistics::Norm;
use super::walk::shift;
use super::{Allocator, Operand};
use crate::layout::Layout;
use crate::op::{IndexForm, Pool, Pooling};
use crate::{DType, Result};

pub(super) fn run(pool: &Pool, inputs: &[Operand], outputs: &[Operand]) -> Result<()> {
    let (planes, input) = (Planes::new(pool, inputs), inputs[0]);
    let (dtype, output) = (input.dtype(), outputs[0]);
    match pool.pooling {
        Pooling::Max { indices: None } => {
            let fold = Extreme::new(dtype, false);
            fold_windows(&planes, input, outputs, fold, |key, _, at| output.memory.store(at[0], fold.bits(key)))
        }
        Pooling::Max { indices: Some(form) } => {
            let (fold, shape) = (Extreme::new(dtype, false).with_position(true), planes.axes.map(|axis| axis.inputs));
            fold_windows(&planes, input, outputs, fold, |best, site, at| {
                let index = match form {
                    IndexForm::Plane => best.position,
                    IndexForm::Window => planes.window_position(site, unravel(best.position, shape)),
                };
                output.memory.store(at[0], best.bits);
                outputs[1].memory.store(at[1], index);
            })
        }
        // Only a sum of `f64` elements can leave the range of an `f64`.
        Pooling::Average { divisor } if dtype == DType::F64 => {
            let fold = Total::<Wide<f64>>::new(dtype, Totalling::Sum);
            fold_windows(&planes, input, outputs, fold, |(sum, _), site, at| {
                output.set(at[0], (sum / planes.divisor(divisor, site)).get());
            })
        }
        Pooling::Average { divisor } => {
            let fold = Total::<f64>::new(dtype, Totalling::Sum);
            fold_windows(&planes, input, outputs, fold, |(sum, _), site, at| {
                output.set(at[0], sum / planes.divisor(divisor, site));
            })
        }
        Pooling::Lp { p } => {
            let norm = || Norm { dtype, p: p.get() };
            fold_windows(&planes, input, outputs, norm(), |total, _, at| output.set(at[0], norm().finish(total)[0]))
        }
    }
}

fn fold_windows<F: Fold>(
    planes: &Planes,
    input: Operand,
    outputs: &[Operand],
    fold: F,
    store: impl Fn(F::State, Site, [u64; 2]) + Sync,
) -> Result<()> {
    let layouts = [outputs[0].layout(), outputs[outputs.len() - 1].layout()];
    WindowFolder::new(planes, input, fold, outputs[0].allocator())?.fold(layouts, &whole(layouts[0]), store);
    Ok(())
}

/// A fold over the windows of an input, with the scratch that it needs.
pub(super) struct WindowFolder<'a, F: Fold> {
    planes: &'a Planes<'a>,
    input: Operand<'a>,
    fold: F,
    /// For windows that overlap heavily.
    doubling: Option<Doubling<F::State>>,
}

impl<'a, F: Fold> WindowFolder<'a, F> {
    pub fn new(planes: &'a Planes<'a>, input: Operand<'a>, fold: F, allocator: &Allocator) -> Result<Self> {
        let (count, outputs) = (planes.count(input.layout()), planes.axes.map(|axis| axis.outputs));
        let taps = |axis: usize, output| planes.axes[axis].taps(output, 0);
        let doubling =
            planes.overlap_heavily().then(|| Doubling::new(allocator, count, outputs, &taps, fold.identity()));
        Ok(Self { planes, input, fold, doubling: doubling.transpose()? })
    }

    /// Folds each of `windows`, and hands its state to `store` with its offsets in two layouts.
    pub fn fold(
        &mut self,
        [first, last]: [&Layout; 2],
        windows: &Region,
        store: impl Fn(F::State, Site, [u64; 2]) + Sync,
    ) {
        let Self { planes, input, ref fold, .. } = *self;
        let origins = planes.origins(input.layout());
        let (layouts, strides) = ([first, last, &origins, &origins], planes.strides(input.layout()));
        let lift = |origin, tap| fold.lift(input.memory.load(offset(origin, tap, strides)), planes.plane_position(tap));
        let combine = |a, b| fold.combine(a, b);
        if let Some(doubling) = &mut self.doubling {
            let (starts, [first, last]) = (planes.starts(layouts, windows), [first, last].map(|it| planes.strides(it)));
            return doubling.each_block(starts.len(), planes.ranges(windows), &|plane, block, workspace| {
                let start = starts.at(plane);
                let ([first_at, last_at, origin, ..], plane) = (start, planes.site(start));
                let windows = Boxes {
                    run: &|axis, output| planes.axes[axis].taps(output, plane.phases[axis]),
                    term: &|tap| lift(origin, tap),
                    identity: fold.identity(),
                    combine: &combine,
                    store: &|coordinates, state| {
                        let at = [offset(first_at, coordinates, first), offset(last_at, coordinates, last)];
                        store(state, Site { coordinates, ..plane }, at);
                    },
                };
                windows.fold(block, workspace);
            });
        }
        let walk = planes.walk(layouts, windows, first.memory_order());
        // With channels last, all outputs of a row have one window.
        let steps = walk.row_strides();
        let longest = if steps[4..] == [0; 4] { u64::MAX } else { 1 };
        walk.fine_pieces().for_each(|piece| {
            walk.visit_rows(piece, longest, |row, len| {
                let site = planes.site(row);
                let taps = planes.taps(site);
                for step in 0..len {
                    let [first_at, last_at, origin] =
                        [0, 1, 2].map(|operand| shift(row[operand], step, steps[operand]));
                    store(
                        fold_box(taps, fold.identity(), &|tap| lift(origin, tap), &combine),
                        site,
                        [first_at, last_at],
                    );
                }
            });
        });
    }
}
