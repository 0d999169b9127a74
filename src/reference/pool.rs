//! The forward pass of pools.

use rayon::prelude::*;

use super::Operand;
use super::doubling::Boxes;
use super::extreme::Extreme;
use super::fold::{Fold, Total, Totalling};
use super::planes::{Planes, Site, fold_box, offset, unravel};
use super::statistics::Norm;
use super::walk::shift;
use crate::Result;
use crate::op::{IndexForm, Pool, Pooling};

pub(super) fn run(pool: &Pool, inputs: &[Operand], outputs: &[Operand]) -> Result<()> {
    let (planes, input) = (Planes::new(pool, inputs), inputs[0]);
    let (dtype, output) = (input.dtype(), outputs[0]);
    match pool.pooling {
        Pooling::Max { indices: None } => {
            let fold = Extreme::new(dtype, false);
            fold_windows(&planes, input, outputs, &fold, |key, _, at| output.memory.store(at[0], fold.bits(key)))
        }
        Pooling::Max { indices: Some(form) } => {
            let (fold, shape) = (Extreme::new(dtype, false).with_position(true), planes.axes.map(|axis| axis.inputs));
            fold_windows(&planes, input, outputs, &fold, |best, site, at| {
                let index = match form {
                    IndexForm::Plane => best.position,
                    IndexForm::Window => planes.window_position(site, unravel(best.position, shape)),
                };
                output.memory.store(at[0], best.bits);
                outputs[1].memory.store(at[1], index);
            })
        }
        Pooling::Average { divisor } => {
            let fold = Total::<f64>::new(dtype, Totalling::Sum);
            fold_windows(&planes, input, outputs, &fold, |(sum, _), site, at| {
                output.set(at[0], sum / planes.divisor(divisor, site));
            })
        }
        Pooling::Lp { p } => {
            let fold = Norm { dtype, p: p.get() };
            fold_windows(&planes, input, outputs, &fold, |total, _, at| output.set(at[0], fold.finish(total)[0]))
        }
    }
}

/// Folds each window, and hands its state to `store` with the offsets in the first and the last of `outputs`.
pub(super) fn fold_windows<F: Fold>(
    planes: &Planes,
    input: Operand,
    outputs: &[Operand],
    fold: &F,
    store: impl Fn(F::State, Site, [u64; 2]) + Sync,
) -> Result<()> {
    let (first, last) = (outputs[0].layout(), outputs[outputs.len() - 1].layout());
    let origins = planes.origins(input.layout());
    let (layouts, strides) = ([first, last, &origins, &origins], planes.strides(input.layout()));
    let lift = |origin, tap| fold.lift(input.memory.load(offset(origin, tap, strides)), planes.plane_position(tap));
    let combine = |a, b| fold.combine(a, b);
    if planes.overlap_heavily() {
        let [first, last] = [first, last].map(|layout| planes.strides(layout));
        return planes.each(layouts, &|[first_at, last_at, origin, _], plane| {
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
            windows.fold(planes.axes.map(|axis| 0..axis.outputs))
        });
    }
    let walk = planes.walk(layouts, first.memory_order());
    // With channels last, all outputs of a row have one window.
    let steps = walk.row_strides();
    let lanes = if steps[4..] == [0; 4] { u64::MAX } else { 1 };
    walk.fine_pieces().for_each(|piece| {
        walk.visit_rows(piece, lanes, |row, len| {
            let site = planes.site(row);
            let taps = planes.taps(site);
            for lane in 0..len {
                let [first_at, last_at, origin] = [0, 1, 2].map(|operand| shift(row[operand], lane, steps[operand]));
                store(fold_box(taps, fold.identity(), &|tap| lift(origin, tap), &combine), site, [first_at, last_at]);
            }
        });
    });
    Ok(())
}
