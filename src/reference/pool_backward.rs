//! The backward pass of pools: each input gathers from the windows that read it.

use std::array;

use super::fold::Fold;
use super::planes::{PerAxis, Planes, Site, fold_box, offset, unravel};
use super::pool::fold_windows;
use super::statistics::Norm;
use super::{Memory, Operand};
use crate::layout::{Layout, View};
use crate::op::{IndexForm, Pool, Pooling};
use crate::{DType, Error, Result};

pub(super) fn run(pool: &Pool, inputs: &[Operand], output: Operand) -> Result<()> {
    let backward = Backward { planes: Planes::new(pool, inputs), grad: inputs[0], output };
    let planes = &backward.planes;
    match pool.pooling {
        Pooling::Max { indices } => backward.max(inputs[1], indices == Some(IndexForm::Window))?,
        Pooling::Average { divisor } => {
            backward.gather(inputs[0].layout(), |term| term.grad / planes.divisor(divisor, term.window));
        }
        Pooling::Lp { p } => backward.lp(inputs[1], p.get())?,
    }
    Ok(())
}

struct Backward<'a> {
    planes: Planes<'a>,
    grad: Operand<'a>,
    output: Operand<'a>,
}

/// An input and one window that reads it.
struct Term {
    input: PerAxis<u64>,
    window: Site,
    grad: f64,
    /// The offset of the window in the layout that was given to [`Backward::gather`].
    window_at: u64,
    /// The offset of the input in the layout that was given to [`Backward::gather_with`].
    input_at: u64,
}

impl Backward<'_> {
    fn gather(&self, per_window: &Layout, value: impl Fn(Term) -> f64 + Sync) {
        self.gather_with(per_window, self.output.layout(), value);
    }

    /// Sets each element of the output to the sum of `value` over its terms.
    fn gather_with(&self, per_window: &Layout, per_input: &Layout, value: impl Fn(Term) -> f64 + Sync) {
        let (planes, output) = (&self.planes, self.output.layout());
        let [grad_origins, origins] = [self.grad.layout(), per_window].map(|layout| planes.origins(layout));
        let [grad_strides, strides] = [self.grad.layout(), per_window].map(|layout| planes.strides(layout));
        planes.walk([output, per_input, &grad_origins, &origins], output.memory_order()).par_visit(|at| {
            let ([output_at, input_at, grad_origin, origin, ..], site) = (at, planes.site(at));
            let term = |coordinates| {
                value(Term {
                    input: site.coordinates,
                    window: Site { coordinates, ..site },
                    grad: self.grad.get(offset(grad_origin, coordinates, grad_strides)).real(),
                    window_at: offset(origin, coordinates, strides),
                    input_at,
                })
            };
            self.output.set(output_at, fold_box(planes.readers(site), 0.0, &term, &|a, b| a + b));
        });
    }

    fn max(&self, indices: Operand, compact: bool) -> Result<()> {
        let planes = &self.planes;
        let shape = planes.axes.map(|axis| if compact { axis.longest() } else { axis.inputs });
        let outside = planes.walk([indices.layout(); 4], 0..indices.layout().rank()).find_first(|at| {
            let (window, value) = (planes.site(at), indices.get(at[0]).integer());
            let (named, taps) = (unravel(value as u64, shape), planes.taps(window));
            let inside: PerAxis<bool> = array::from_fn(|axis| {
                let (output, phase, taps) = (window.coordinates[axis], window.phases[axis], taps[axis]);
                let first = planes.axes[axis].tap_number(output, taps.first, phase);
                if compact { (first..first + taps.count).contains(&named[axis]) } else { taps.contains(named[axis]) }
            });
            inside.contains(&false).then_some(value)
        });
        if let Some((position, value)) = outside {
            return Err(Error::IndexOutsideWindow { value, position });
        }
        self.gather(indices.layout(), |Term { input, window, grad, window_at, .. }| {
            let position = if compact { planes.window_position(window, input) } else { planes.plane_position(input) };
            if indices.memory.load(window_at) == position { grad } else { 0.0 }
        });
        Ok(())
    }

    fn lp(&self, input: Operand, p: f64) -> Result<()> {
        let shape = &self.grad.layout().shape;
        let view = View { dtype: DType::F64, layout: Layout::dense_like(shape, self.grad.layout())? };
        let scratch = |len| Memory::zeroed(DType::F64, len);
        let (norms, ties) = (scratch(view.layout.len())?, scratch(if p.is_finite() { 0 } else { view.layout.len() })?);
        let (norms, fold) = (Operand { view: &view, memory: &norms }, Norm { dtype: input.dtype(), p });
        if p.is_finite() {
            fold_windows(&self.planes, input, &[norms], &fold, |total, _, at| norms.set(at[0], fold.finish(total)[0]));
        } else {
            fold_windows(&self.planes, input, &[norms], &Peak(fold), |(norm, count), _, at| {
                norms.set(at[0], norm);
                ties.store(at[0], count);
            });
        }
        self.gather_with(&view.layout, input.layout(), |Term { grad, window_at, input_at, .. }| {
            let (x, norm) = (input.get(input_at).real(), norms.get(window_at).real());
            match p {
                _ if x == 0.0 || norm == 0.0 => 0.0,
                f64::INFINITY if x.abs() < norm => 0.0,
                f64::INFINITY => grad * (x / norm) / ties.load(window_at) as f64,
                _ => grad * x.signum() * (x.abs() / norm).powf(p - 1.0),
            }
        });
        Ok(())
    }
}

/// The infinity norm, and how many elements attain it.
struct Peak(Norm);

impl Fold for Peak {
    type State = (f64, u64);

    fn identity(&self) -> (f64, u64) {
        (0.0, 0)
    }

    fn lift(&self, bits: u64, position: u64) -> (f64, u64) {
        (self.0.lift(bits, position), 1)
    }

    fn combine(&self, a: (f64, u64), b: (f64, u64)) -> (f64, u64) {
        let norm = self.0.combine(a.0, b.0);
        (norm, [a, b].iter().filter(|part| part.0 == norm).map(|part| part.1).sum())
    }

    fn finish(&self, (norm, count): (f64, u64)) -> [crate::Scalar; 2] {
        [norm.into(), (count as i64).into()]
    }
}
