//! The backward pass of pools: each input gathers from the windows that read it.

use std::array;

use rayon::prelude::*;

use super::doubling::Boxes;
use super::fold::Fold;
use super::memory::tabulate;
use super::planes::{PerAxis, Planes, Site, fold_box, offset, unravel};
use super::pool::fold_windows;
use super::statistics::Norm;
use super::walk::Walk;
use super::{Memory, Operand};
use crate::layout::{Layout, View};
use crate::op::{Divisor, IndexForm, Pool, Pooling};
use crate::{DType, Error, Result};

pub(super) fn run(pool: &Pool, inputs: &[Operand], output: Operand) -> Result<()> {
    let backward = Backward { planes: Planes::new(pool, inputs), grad: inputs[0], output };
    match pool.pooling {
        Pooling::Max { indices } => backward.max(inputs[1], indices == Some(IndexForm::Window)),
        Pooling::Average { divisor } => backward.average(divisor),
        Pooling::Lp { p } => backward.lp(inputs[1], p.get()),
    }
}

struct Backward<'a> {
    planes: Planes<'a>,
    grad: Operand<'a>,
    output: Operand<'a>,
}

/// A window, and its gradient.
struct Reader {
    site: Site,
    grad: f64,
    /// Its offset in the layout that has one element per window.
    at: u64,
}

/// An element of the input.
#[derive(Clone, Copy)]
struct Element {
    coordinates: PerAxis<u64>,
    /// Its offset in the layout that has one element per input.
    at: u64,
}

impl Backward<'_> {
    /// Walks the output, a layout with one element per input, and the planes of the gradient and of one like it.
    fn layouts(&self, per_input: &Layout, per_window: &Layout) -> [Layout; 4] {
        let [grad, per_window] = [self.grad.layout(), per_window].map(|layout| self.planes.origins(layout));
        [self.output.layout().clone(), per_input.clone(), grad, per_window]
    }

    /// Finds a window from its site, and from where its plane starts in the gradient and in `per_window`.
    fn readers(&self, per_window: &Layout) -> impl Fn(Site, [u64; 2]) -> Reader + Sync {
        let [grad_strides, strides] = [self.grad.layout(), per_window].map(|layout| self.planes.strides(layout));
        move |site, [grad_origin, origin]| Reader {
            site,
            grad: self.grad.get(offset(grad_origin, site.coordinates, grad_strides)).real(),
            at: offset(origin, site.coordinates, strides),
        }
    }

    /// Sets each element of the output to the sum of a `term` for each window that reads it.
    fn gather(&self, [per_input, per_window]: [&Layout; 2], term: impl Fn(Element, Reader) -> f64 + Sync) {
        let (planes, layouts, reader) = (&self.planes, self.layouts(per_input, per_window), self.readers(per_window));
        planes.walk(layouts.each_ref(), layouts[0].memory_order()).par_visit(|at| {
            let ([output_at, input_at, grad_origin, origin, ..], site) = (at, planes.site(at));
            let element = Element { coordinates: site.coordinates, at: input_at };
            let term = |coordinates| term(element, reader(Site { coordinates, ..site }, [grad_origin, origin]));
            self.output.set(output_at, fold_box(planes.readers(site), 0.0, &term, &|a, b| a + b));
        });
    }

    /// The same for terms that are the `share` of an element in the `weight` of a window, where the weights of several
    /// windows can be combined into one.
    fn gather_weights<W: Copy + Default + Send + Sync>(
        &self,
        [per_input, per_window]: [&Layout; 2],
        weight: impl Fn(Reader) -> W + Sync,
        combine: impl Fn(W, W) -> W + Sync,
        share: impl Fn(u64, W) -> f64 + Sync,
    ) -> Result<()> {
        if !self.planes.overlap_heavily() {
            self.gather([per_input, per_window], |element, reader| share(element.at, weight(reader)));
            return Ok(());
        }
        let (planes, layouts, reader) = (&self.planes, self.layouts(per_input, per_window), self.readers(per_window));
        let [output_strides, input_strides] = [self.output.layout(), per_input].map(|layout| planes.strides(layout));
        planes.each(layouts.each_ref(), &|[output_at, input_at, grad_origin, origin], plane| {
            let readers = Boxes {
                run: &|axis, input| planes.axes[axis].readers(input, plane.phases[axis]),
                term: &|coordinates| weight(reader(Site { coordinates, ..plane }, [grad_origin, origin])),
                identity: W::default(),
                combine: &combine,
                store: &|input, weight| {
                    let value = share(offset(input_at, input, input_strides), weight);
                    self.output.set(offset(output_at, input, output_strides), value);
                },
            };
            readers.fold(planes.axes.map(|axis| 0..axis.inputs))
        })
    }

    fn average(&self, divisor: Divisor) -> Result<()> {
        let weight = |reader: Reader| reader.grad / self.planes.divisor(divisor, reader.site);
        self.gather_weights([self.output.layout(), self.grad.layout()], weight, |a, b| a + b, |_, weight| weight)
    }

    fn max(&self, indices: Operand, compact: bool) -> Result<()> {
        let planes = &self.planes;
        let shape = planes.axes.map(|axis| if compact { axis.longest() } else { axis.inputs });
        let named = |window: Site, at: u64| {
            let (named, taps) = (unravel(indices.get(at).integer() as u64, shape), planes.taps(window));
            let input: PerAxis<Option<u64>> = array::from_fn(|axis| {
                let (output, phase, taps) = (window.coordinates[axis], window.phases[axis], taps[axis]);
                if !compact {
                    return Some(named[axis]).filter(|&input| taps.contains(input));
                }
                let tap = named[axis].checked_sub(planes.axes[axis].tap_number(output, taps.first, phase));
                tap.filter(|&tap| tap < taps.count).map(|tap| taps.first + tap * taps.step)
            });
            Some([input[0]?, input[1]?, input[2]?])
        };
        let windows = planes.walk([indices.layout(); 4], 0..indices.layout().rank());
        let bad = |at: [u64; 8]| named(planes.site(at), at[0]).is_none().then(|| indices.get(at[0]).integer());
        if let Some((position, value)) = windows.find_first(bad) {
            return Err(Error::IndexOutsideWindow { value, position });
        }
        if planes.overlap_heavily() {
            return self.scatter(indices.layout(), named);
        }
        self.gather(
            [self.output.layout(), indices.layout()],
            |Element { coordinates, .. }, Reader { site, grad, at }| {
                let position = if compact {
                    planes.window_position(site, coordinates)
                } else {
                    planes.plane_position(coordinates)
                };
                if indices.memory.load(at) == position { grad } else { 0.0 }
            },
        );
        Ok(())
    }

    /// Sorts the windows by the input that they name, and sums each group.
    fn scatter(&self, per_window: &Layout, named: impl Fn(Site, u64) -> Option<PerAxis<u64>> + Sync) -> Result<()> {
        let (planes, output, reader) = (&self.planes, self.output, self.readers(per_window));
        let (windows, strides) = (planes.axes.map(|axis| axis.outputs), planes.strides(output.layout()));
        Walk::in_memory_order([output.layout()]).par_visit(|[at]| output.set(at, 0.0));
        planes.each(self.layouts(output.layout(), per_window).each_ref(), &|[start, _, grad_origin, origin], plane| {
            let mut terms = tabulate(windows.iter().product(), |window| {
                let reader = reader(Site { coordinates: unravel(window, windows), ..plane }, [grad_origin, origin]);
                (offset(start, named(reader.site, reader.at).unwrap_or_default(), strides), reader.grad)
            })?;
            terms.par_sort_unstable_by_key(|&(at, grad)| (at, grad.to_bits()));
            terms.par_chunk_by(|a, b| a.0 == b.0).for_each(|group| {
                let all = [0..1, 0..1, 0..group.len() as u64].map(Into::into);
                output.set(group[0].0, fold_box(all, 0.0, &|[.., term]| group[term as usize].1, &|a, b| a + b));
            });
            Ok(())
        })
    }

    fn lp(&self, input: Operand, p: f64) -> Result<()> {
        let shape = &self.grad.layout().shape;
        let view = View { dtype: DType::F64, layout: Layout::dense_like(shape, self.grad.layout())? };
        let scratch = |len| Memory::zeroed(DType::F64, len);
        let (norms, ties) = (scratch(view.layout.len())?, scratch(if p.is_finite() { 0 } else { view.layout.len() })?);
        let (norms, fold) = (Operand { view: &view, memory: &norms }, Norm { dtype: input.dtype(), p });
        fold_windows(&self.planes, input, &[norms], &fold, |state, _, at| {
            norms.set(at[0], fold.finish(state)[0]);
            if p.is_infinite() {
                ties.store(at[0], state.1 as u64);
            }
        })?;
        let weight = |Reader { grad, at, .. }| {
            (norms.get(at).real(), if p.is_finite() { grad } else { grad / ties.load(at) as f64 })
        };
        let share = |x: f64, (norm, grad): (f64, f64)| match p {
            _ if x == 0.0 || norm == 0.0 => 0.0,
            f64::INFINITY if x.abs() < norm => 0.0,
            f64::INFINITY => grad * (x / norm),
            _ => grad * x.signum() * (x.abs() / norm).powf(p - 1.0),
        };
        // Two windows act as the one whose norm gives the larger shares, with the other's gradient scaled down.
        let combine = |a: (f64, f64), b: (f64, f64)| {
            let (lead, other) = if b.0 == 0.0 || a.0 != 0.0 && (a.0 < b.0) == (p >= 1.0) { (a, b) } else { (b, a) };
            (lead.0, lead.1 + if lead.0 == other.0 { other.1 } else { share(lead.0, other) })
        };
        self.gather_weights([input.layout(), &view.layout], weight, combine, |at, it| share(input.get(at).real(), it))
    }
}
