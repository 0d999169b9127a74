//! The backward pass of an Lp pool. It needs the norm of each window, and finds as many at a time as fit scratch.

use super::Operand;
use super::fold::Fold;
use super::memory::Memory;
use super::pool::WindowFolder;
use super::pool_backward::{Backward, Reader, Weighing};
use super::region::{Region, halves, len, longest_dim, narrowed, packed, volume, whole};
use super::statistics::Norm;
use super::walk::Walk;
use crate::layout::Layout;
use crate::{DType, Result};

/// The norm of a window, and its gradient.
type Weight = (f64, f64);

struct Lp<'a> {
    backward: &'a Backward<'a>,
    input: Operand<'a>,
    p: f64,
    forward: WindowFolder<'a, Norm>,
    weighing: Weighing<Weight>,
    /// How many norms and ties are held at a time.
    room: u64,
    norms: Memory,
    ties: Memory,
}

pub(super) fn run(backward: &Backward, input: Operand, p: f64) -> Result<()> {
    let (planes, output) = (&backward.planes, backward.output);
    // The forward pass, the backward pass and the three arrays between them each take a third.
    let allocator = output.allocator().part(3);
    let (windows, room) = (backward.grad.layout().len(), allocator.room_for(3 * size_of::<f64>()));
    let scratch = |len: u64| Memory::zeroed(allocator.clone(), DType::F64, len.min(room));
    let sums = scratch(if windows > room { output.layout().len() } else { 0 })?;
    let mut lp = Lp {
        backward,
        input,
        p,
        forward: WindowFolder::new(planes, input, Norm { dtype: input.dtype(), p }, &allocator)?,
        weighing: Weighing::new(backward, &allocator)?,
        room,
        norms: scratch(windows)?,
        ties: scratch(if p.is_finite() { 0 } else { windows })?,
    };
    lp.cover(whole(output.layout()), &sums);
    Ok(())
}

impl Lp<'_> {
    /// Writes the gradient of `inputs`.
    fn cover(&mut self, inputs: Region, sums: &Memory) {
        let Backward { planes, output, .. } = self.backward;
        let windows = planes.windows_reading(&inputs);
        if volume(&windows) <= self.room {
            return self.gather(&inputs, &windows, output.layout(), &|at, gradient| output.set(at, gradient));
        }
        let parts_windows = |&dim: &usize| {
            let fewer = |half: &Region| 4 * len(&planes.windows_reading(half)[dim]) <= 3 * len(&windows[dim]);
            len(&inputs[dim]) > 1 && halves(&inputs, dim).iter().all(fewer)
        };
        let dim = (0..inputs.len()).filter(parts_windows).max_by_key(|&dim| len(&windows[dim]));
        if let Some(dim) = dim.or((volume(&inputs) > self.room).then(|| longest_dim(&inputs))) {
            return halves(&inputs, dim).into_iter().for_each(|half| self.cover(half, sums));
        }
        // These inputs have too many windows in common, so their terms are summed in scratch and rounded at the end.
        let layout = packed(&inputs, output.layout());
        let elements = Walk::in_memory_order([output.layout(), &layout].map(|it| narrowed(it, &inputs)).each_ref());
        elements.par_visit(|[_, at]| sums.store(at, 0));
        self.add(&inputs, windows, &layout, sums);
        elements.par_visit(|[to, from]| output.set(to, f64::from_bits(sums.load(from))));
    }

    /// Adds what `windows` give to `inputs` to their sums.
    fn add(&mut self, inputs: &Region, windows: Region, layout: &Layout, sums: &Memory) {
        if !self.backward.planes.can_read(&windows, inputs) {
            return;
        }
        if volume(&windows) > self.room {
            let halves = halves(&windows, longest_dim(&windows));
            return halves.into_iter().for_each(|half| self.add(inputs, half, layout, sums));
        }
        self.gather(inputs, &windows, layout, &|at, term| {
            sums.store(at, (f64::from_bits(sums.load(at)) + term).to_bits())
        });
    }

    /// Hands `store` the offset of each of `inputs` in `layout`, and what `windows` give to it.
    fn gather(&mut self, inputs: &Region, windows: &Region, layout: &Layout, store: &(dyn Fn(u64, f64) + Sync)) {
        let Self { backward, input, p, ref norms, ref ties, .. } = *self;
        let (per_window, norm) = (packed(windows, backward.grad.layout()), Norm { dtype: input.dtype(), p });
        if volume(windows) > 0 {
            self.forward.fold([&per_window; 2], windows, |state, _, [at, _]| {
                norms.store(at, norm.finish(state)[0].real().to_bits());
                if p.is_infinite() {
                    ties.store(at, state.1 as u64);
                }
            });
        }
        let weight = |Reader { grad, at, .. }| {
            (f64::from_bits(norms.load(at)), if p.is_finite() { grad } else { grad / ties.load(at) as f64 })
        };
        let layouts = [layout, input.layout(), &per_window];
        let share = |at, weight| share(input.get(at).real(), weight, p);
        self.weighing.gather(&backward.part(layouts, inputs, windows, store), weight, |a, b| combine(a, b, p), share);
    }
}

/// What a window gives to its element `x`.
fn share(x: f64, (norm, grad): Weight, p: f64) -> f64 {
    let ratio = x.abs() / norm;
    match p {
        _ if x == 0.0 || norm == 0.0 => 0.0,
        f64::INFINITY if x.abs() < norm => 0.0,
        f64::INFINITY => grad * (x / norm),
        // The power of a ratio that underflows may well fit.
        _ if ratio < f64::MIN_POSITIVE && norm.is_finite() => {
            grad * x.signum() * ((p - 1.0) * (x.abs().ln() - norm.ln())).exp()
        }
        _ => grad * x.signum() * ratio.powf(p - 1.0),
    }
}

/// Two windows act as the one whose norm gives the larger shares, with the other's gradient scaled down.
fn combine(a: Weight, b: Weight, p: f64) -> Weight {
    let (lead, other) = if b.0 == 0.0 || a.0 != 0.0 && (a.0 < b.0) == (p >= 1.0) { (a, b) } else { (b, a) };
    (lead.0, lead.1 + if lead.0 == other.0 { other.1 } else { share(lead.0, other, p) })
}
