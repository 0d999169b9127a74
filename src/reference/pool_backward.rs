//! The backward pass of pools: each input gathers from the windows that read it.

use std::array;

use super::doubling::{Boxes, Doubling};
use super::groups::Groups;
use super::planes::{PerAxis, Planes, Ranges, Site, fold_box, offset, unravel};
use super::region::{Region, whole};
use super::walk::Walk;
use super::{Allocator, Operand, lp_backward};
use crate::layout::Layout;
use crate::op::{Divisor, IndexForm, Pool, Pooling};
use crate::{Error, Result};

pub(super) fn run(pool: &Pool, inputs: &[Operand], output: Operand) -> Result<()> {
    let backward = Backward { planes: Planes::new(pool, inputs), grad: inputs[0], output };
    match pool.pooling {
        Pooling::Max { indices } => backward.max(inputs[1], indices == Some(IndexForm::Window)),
        Pooling::Average { divisor } => backward.average(divisor),
        Pooling::Lp { p } => lp_backward::run(&backward, inputs[1], p.get()),
    }
}

pub(super) struct Backward<'a> {
    pub planes: Planes<'a>,
    pub grad: Operand<'a>,
    pub output: Operand<'a>,
}

/// A window, and its gradient.
pub(super) struct Reader {
    site: Site,
    pub grad: f64,
    /// Its offset in the layout that has one element per window.
    pub at: u64,
}

/// An element of the input.
#[derive(Clone, Copy)]
struct Element {
    coordinates: PerAxis<u64>,
    /// Its offset in the layout that has one element per input.
    at: u64,
}

/// What some windows give to some inputs.
pub(super) struct Part<'a> {
    planes: &'a Planes<'a>,
    grad: Operand<'a>,
    /// The sums, a layout with one element per input, and the planes of the gradient and of one like it.
    layouts: [Layout; 4],
    /// In a plane of the last two.
    window_strides: [PerAxis<i64>; 2],
    inputs: Region,
    windows: Ranges,
    /// Gets the offset and the value of each sum.
    store: &'a (dyn Fn(u64, f64) + Sync),
}

impl Part<'_> {
    /// Finds a window from its site, and from where its plane starts in the last two layouts.
    #[inline]
    fn reader(&self, site: Site, [grad_origin, origin]: [u64; 2]) -> Reader {
        let [grad_strides, strides] = self.window_strides;
        let grad = self.grad.get(offset(grad_origin, site.coordinates, grad_strides)).real();
        Reader { site, grad, at: offset(origin, site.coordinates, strides) }
    }

    /// Sums a `term` for each window that reads an input.
    fn gather(&self, term: impl Fn(Element, Reader) -> f64 + Sync) {
        let Self { planes, layouts, .. } = self;
        planes.walk(layouts.each_ref(), &self.inputs, layouts[0].memory_order()).par_visit(|at| {
            let ([sum_at, input_at, grad_origin, origin, ..], site) = (at, planes.site(at));
            let (element, all) = (Element { coordinates: site.coordinates, at: input_at }, planes.readers(site));
            let term = |coordinates| term(element, self.reader(Site { coordinates, ..site }, [grad_origin, origin]));
            let readers = array::from_fn(|axis| all[axis].within(&self.windows[axis]));
            (self.store)(sum_at, fold_box(readers, 0.0, &term, &|a, b| a + b));
        });
    }
}

/// Gathers terms that are the share of an element in the weight of a window, where the weights of several windows can
/// be combined into one. Windows that overlap heavily need scratch for that.
pub(super) struct Weighing<W>(Option<Doubling<W>>);

impl<W: Copy + Default + Send + Sync> Weighing<W> {
    pub fn new(Backward { planes, output, .. }: &Backward, allocator: &Allocator) -> Result<Self> {
        let (count, inputs) = (planes.count(output.layout()), planes.axes.map(|axis| axis.inputs));
        let readers = |axis: usize, input| planes.axes[axis].readers(input, 0);
        let doubling =
            planes.overlap_heavily().then(|| Doubling::new(allocator, count, inputs, &readers, W::default()));
        Ok(Self(doubling.transpose()?))
    }

    pub fn gather(
        &mut self,
        part: &Part,
        weight: impl Fn(Reader) -> W + Sync,
        combine: impl Fn(W, W) -> W + Sync,
        share: impl Fn(u64, W) -> f64 + Sync,
    ) {
        let Some(doubling) = &mut self.0 else {
            return part.gather(|element, reader| share(element.at, weight(reader)));
        };
        let Part { planes, layouts, inputs, windows, .. } = part;
        let [sum_strides, input_strides] = [0, 1].map(|layout| planes.strides(&layouts[layout]));
        let starts = planes.starts(layouts.each_ref(), inputs);
        doubling.each_block(starts.len(), planes.ranges(inputs), &|plane, block, workspace| {
            let start = starts.at(plane);
            let ([sum_at, input_at, grad_origin, origin, ..], plane) = (start, planes.site(start));
            let readers = Boxes {
                run: &|axis, input| planes.axes[axis].readers(input, plane.phases[axis]).within(&windows[axis]),
                term: &|coordinates| weight(part.reader(Site { coordinates, ..plane }, [grad_origin, origin])),
                identity: W::default(),
                combine: &combine,
                store: &|input, weight| {
                    let sum = share(offset(input_at, input, input_strides), weight);
                    (part.store)(offset(sum_at, input, sum_strides), sum);
                },
            };
            readers.fold(block, workspace);
        });
    }
}

impl Backward<'_> {
    /// The layouts are those of the sums, one with an element per input, and one with an element per window.
    pub fn part<'a>(
        &'a self,
        [sums, per_input, per_window]: [&Layout; 3],
        inputs: &Region,
        windows: &Region,
        store: &'a (dyn Fn(u64, f64) + Sync),
    ) -> Part<'a> {
        let (planes, of_windows) = (&self.planes, [self.grad.layout(), per_window]);
        let [grad_origins, origins] = of_windows.map(|layout| planes.origins(layout));
        Part {
            planes,
            grad: self.grad,
            layouts: [sums.clone(), per_input.clone(), grad_origins, origins],
            window_strides: of_windows.map(|layout| planes.strides(layout)),
            inputs: inputs.clone(),
            windows: planes.ranges(windows),
            store,
        }
    }

    /// The part that has every input and every window.
    fn all<'a>(&'a self, per_window: &Layout, store: &'a (dyn Fn(u64, f64) + Sync)) -> Part<'a> {
        let output = self.output.layout();
        self.part([output, output, per_window], &whole(output), &whole(per_window), store)
    }

    fn average(&self, divisor: Divisor) -> Result<()> {
        let weight = |reader: Reader| reader.grad / self.planes.divisor(divisor, reader.site);
        let (mut weighing, store) = (Weighing::new(self, self.output.allocator())?, |at, sum| self.output.set(at, sum));
        weighing.gather(&self.all(self.grad.layout(), &store), weight, |a, b| a + b, |_, weight| weight);
        Ok(())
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
        let windows = planes.walk([indices.layout(); 4], &whole(indices.layout()), 0..indices.layout().rank());
        let bad = |at: [u64; 8]| named(planes.site(at), at[0]).is_none().then(|| indices.get(at[0]).integer());
        if let Some((position, value)) = windows.find_first(bad) {
            return Err(Error::IndexOutsideWindow { value, position });
        }
        let store = |at, sum| self.output.set(at, sum);
        let all = self.all(indices.layout(), &store);
        if planes.overlap_heavily() {
            return self.scatter(&all, named);
        }
        all.gather(|Element { coordinates, .. }, Reader { site, grad, at }| {
            let position =
                if compact { planes.window_position(site, coordinates) } else { planes.plane_position(coordinates) };
            if indices.memory.load(at) == position { grad } else { 0.0 }
        });
        Ok(())
    }

    /// Groups the windows by the input that they name, and sums each group.
    fn scatter(&self, all: &Part, named: impl Fn(Site, u64) -> Option<PerAxis<u64>> + Sync) -> Result<()> {
        let (planes, output) = (&self.planes, self.output);
        let (inputs, windows) = (planes.axes.map(|axis| axis.inputs), planes.axes.map(|axis| axis.outputs));
        let strides = planes.strides(output.layout());
        let groups = Groups {
            lines: &planes.starts(all.layouts.each_ref(), &all.inputs),
            lines_per_list: 1,
            entries: windows.iter().product(),
            positions: inputs.iter().product(),
            entry: &|&start, window| {
                let site = Site { coordinates: unravel(window, windows), ..planes.site(start) };
                let Reader { grad, at, .. } = all.reader(site, [start[2], start[3]]);
                Some((planes.plane_position(named(site, at)?), grad.to_bits()))
            },
            fold: &|_, group| group.iter().fold(0.0, |sum, &(_, grad)| sum + f64::from_bits(grad)),
            combine: &|a, b| a + b,
            store: &|start, position, sum| output.set(offset(start[0], unravel(position, inputs), strides), sum),
        };
        let workspaces = groups.workspaces(output.allocator())?;
        Walk::in_memory_order([output.layout()]).par_visit(|[at]| output.set(at, 0.0));
        groups.run(workspaces);
        Ok(())
    }
}
