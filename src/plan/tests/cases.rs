//! Random calls of every operation, on the limits of real devices.

use proptest::prelude::*;
use proptest::test_runner::TestRng;

use crate::kernel::Features;
use crate::kernel::tests::families::backward_by_name;
use crate::layout::{Layout, View};
use crate::plan::pretend::{Arena, GIB, desktop};
use crate::plan::{Request, Target};
use crate::{Combine, DType, Dims, Divisor, IndexDim, Indices, Operation, Result, TensorSpec, Window};
use crate::{
    Expr, LossOptions, LossReduction, MAX_EXPR_INPUTS, NormOptions, ScanOptions, SegmentOptions, SoftmaxOptions,
};

const LONG_WINDOW_BITS: u32 = 32;

/// The least that each kind of device offers through wgpu.
pub fn devices() -> [(&'static str, Target); 5] {
    let int64 = Features { int64: true, ..Features::default() };
    let float64 = Features { float64: true, ..int64 };
    let native = |storage_bindings, binding_bytes, binding_alignment, workgroup_kib: u32, features| Target {
        storage_bindings,
        binding_bytes,
        binding_alignment,
        workgroup_bytes: workgroup_kib << 10,
        features,
        ..desktop()
    };
    [
        ("Metal", native(28, 4 * GIB - 4, 32, 32, int64)),
        ("DX12", native(16, 2 * GIB - 4, 32, 32, Features::default())),
        (
            "AMD Vulkan",
            Target {
                workgroups_per_dimension: u32::MAX,
                largest_workgroup: 1024,
                twin_bindings: true,
                ..native(1000, 2 * GIB - 4, 32, 64, float64)
            },
        ),
        ("Intel Vulkan", native(200, GIB, 64, 32, int64)),
        ("WebGPU", Target { binding_bytes: 128 << 20, ..desktop() }),
    ]
}

pub fn chunk_bytes(target: &Target) -> u64 {
    GIB.min(target.binding_bytes)
}

#[derive(Clone, Debug)]
pub struct Case {
    pub device: usize,
    pub operation: Operation,
    pub inputs: Vec<View>,
    /// The caller's own, if there are any.
    outputs: Vec<View>,
    arena: Arena,
}

impl Case {
    /// With our own storage and fresh outputs.
    pub fn plain(device: usize, operation: Operation, inputs: Vec<View>) -> Self {
        Self { device, operation, inputs, outputs: Vec::new(), arena: Arena::own(chunk_bytes(&devices()[device].1)) }
    }

    pub fn request(&self) -> Result<Request> {
        let mut lowered = self.operation.lower(&Vec::from_iter(&self.inputs))?;
        lowered.outputs.iter_mut().zip(&self.outputs).for_each(|((_, output), given)| *output = given.clone());
        Ok(Request { fresh: self.outputs.is_empty(), ..self.arena.request(lowered)? })
    }
}

/// An operation and its inputs.
pub type Call = (Operation, Vec<View>);

/// Draws a call whose first input has up to two to the power of the number.
pub type Family = fn(&mut Draw, u32) -> Result<Call>;

/// Valid calls, most of them on many chunks, and with no more than 2^`largest` elements in their first input.
pub fn cases(family: Family, largest: u32) -> impl Strategy<Value = Case> {
    Just(()).prop_perturb(move |(), rng| {
        let mut draw = Draw(rng);
        let bits = if draw.one_in(4) { draw.0.random_range(0..=largest) } else { draw.0.random_range(28..=largest) };
        std::iter::repeat_with(|| draw.case(family, bits)).find_map(Result::ok).unwrap()
    })
}

pub struct Draw(TestRng);

impl Draw {
    fn one_in(&mut self, odds: u32) -> bool {
        self.0.random_ratio(1, odds)
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.0.random_range(0..choices.len())].clone()
    }

    /// From 1 to `most`, with each magnitude as likely.
    fn up_to(&mut self, most: u64) -> u64 {
        let bits = self.0.random_range(0..=most.ilog2() + 1);
        self.near_power(bits).min(most)
    }

    fn near_power(&mut self, bits: u32) -> u64 {
        let (power, any) = (1 << bits, self.0.random_range(1 << bits >> 1..=1 << bits));
        self.pick(&[power, power, power - 1, power / 2 + 1, any, any]).max(1)
    }

    fn shape(&mut self, bits: u32, least_rank: usize) -> Vec<u64> {
        let rank = if self.one_in(8) { 8 } else { self.0.random_range(least_rank..=least_rank + 3) };
        let mut marks = Vec::from_iter((1..rank).map(|_| self.0.random_range(0..=bits)).chain([0, bits]));
        marks.sort();
        marks.windows(2).map(|pair| self.near_power(pair[1] - pair[0])).collect()
    }

    /// In any memory order, and sometimes with gaps or reversed.
    fn output(&mut self, dtype: DType, shape: &[u64]) -> Result<View> {
        let (mut order, dim) = (Vec::from_iter(0..shape.len()), self.0.random_range(0..shape.len().max(1)));
        if self.one_in(2) {
            order.sort_by_cached_key(|_| self.0.random::<u8>());
        }
        let (skipped, step) = if self.one_in(4) { (self.up_to(9), self.up_to(2)) } else { (0, 1) };
        let room =
            Vec::from_iter(order.iter().map(|&it| if it == dim { skipped + shape[it] * step } else { shape[it] }));
        let places = (0..shape.len()).map(|dim| order.iter().take_while(|&&it| it != dim).count() as isize);
        let mut layout = Layout::dense(&room)?.permute(&Vec::from_iter(places))?;
        if !shape.is_empty() {
            layout = layout.slice(dim as isize, skipped.., step)?;
            layout = if self.one_in(6) { layout.flip(&[self.dim(shape) as isize])? } else { layout };
        }
        Ok(View { dtype, layout })
    }

    /// The same, and sometimes broadcast.
    fn input(&mut self, dtype: DType, shape: &[u64]) -> Result<View> {
        let stored = Vec::from_iter(shape.iter().map(|&len| if self.one_in(16) { 1 } else { len }));
        Ok(View { dtype, layout: self.output(dtype, &stored)?.layout.broadcast(shape)? })
    }

    fn dim(&mut self, shape: &[u64]) -> usize {
        self.0.random_range(0..shape.len())
    }

    fn any_input(&mut self, shape: &[u64]) -> Result<View> {
        let dtype = self.pick(&DType::ALL);
        self.input(dtype, shape)
    }

    fn case(&mut self, family: Family, bits: u32) -> Result<Case> {
        let ((operation, inputs), device) = (family(self, bits)?, self.0.random_range(0..devices().len()));
        let outputs = operation.lower(&Vec::from_iter(&inputs))?.outputs;
        let mut case = Case::plain(device, operation, inputs);
        if self.one_in(3) {
            let arranged = outputs.iter().map(|(_, view)| self.output(view.dtype, &view.layout.shape));
            case.outputs = arranged.collect::<Result<_>>()?;
        }
        if self.one_in(4) {
            // An engine's tensors, side by side in buffers of an odd size.
            let buffer_bytes = 8 * self.0.random_range(case.arena.chunk_bytes / 16..case.arena.chunk_bytes / 4);
            case.arena = Arena { buffer_bytes, alignment: 1, used: self.up_to(buffer_bytes), ..case.arena };
        }
        case.request().map(|_| case)
    }

    pub fn copy(&mut self, bits: u32) -> Result<Call> {
        let shape = self.shape(bits, 1);
        Ok((Operation::cast(self.pick(&DType::ALL)), vec![self.any_input(&shape)?]))
    }

    pub fn reduction(&mut self, bits: u32) -> Result<Call> {
        use Operation as O;
        let shape = self.shape(bits, 1);
        let dims = Vec::from_iter((0..shape.len() as isize).filter(|_| self.one_in(2)));
        let (dims, number) = (Dims::from(&dims[..]).keepdim(self.one_in(2)), self.pick(&[0., 1., 2., 3., -1.]));
        let plain = [O::sum, O::nansum, O::mean, O::nanmean, O::prod, O::amax, O::amin, O::aminmax, O::max, O::min];
        let more = [O::argmax, O::argmin, O::logsumexp, O::any, O::all, O::count_nonzero];
        let mut all = Vec::from_iter(plain.iter().chain(&more).map(|make| make(dims.clone())));
        all.extend([O::var, O::nanvar, O::std, O::nanstd, O::var_mean, O::norm].map(|make| make(dims.clone(), number)));
        Ok((self.pick(&all), vec![self.any_input(&shape)?]))
    }

    pub fn expression(&mut self, bits: u32) -> Result<Call> {
        let (shape, count) = (self.shape(bits, 1), self.0.random_range(1..=MAX_EXPR_INPUTS));
        let terms = (1..count).fold(Expr::input(0).cast(DType::F32), |sum, it| sum + Expr::input(it).cast(DType::F32));
        let dims = Vec::from_iter((0..shape.len() as isize).filter(|_| self.one_in(2)));
        let operation =
            if dims.is_empty() || self.one_in(2) { Operation::map(terms) } else { Operation::max(&dims[..]).of(terms) };
        Ok((operation?, (0..count).map(|_| self.any_input(&shape)).collect::<Result<_>>()?))
    }

    pub fn normalization(&mut self, bits: u32) -> Result<Call> {
        let (shape, dtype) = (self.shape(bits, 2), self.pick(&[DType::F16, DType::BF16, DType::F32]));
        let (dim, weight, backward) = (self.dim(&shape), self.one_in(2), self.one_in(2));
        let norm = NormOptions::new(1e-5).weight(weight).bias(weight).statistics(backward || self.one_in(2));
        let loss = LossOptions::from(self.pick(&[LossReduction::None, LossReduction::Mean]))
            .weight(weight)
            .statistics(backward);
        let (operation, weights) = match self.0.random_range(0..6) {
            0 => (Operation::softmax(SoftmaxOptions::from(dim as isize).mask(weight)), &shape[1..]),
            1 => (Operation::layer_norm(shape.len() - dim, norm), &shape[dim..]),
            2 => (Operation::rms_norm(shape.len() - dim, norm), &shape[dim..]),
            3 => (Operation::group_norm(self.up_to(shape[1]), norm), &shape[1..2]),
            4 => (Operation::batch_norm(norm), &shape[1..2]),
            _ => (Operation::cross_entropy(loss), &shape[1..2]),
        };
        let draw = |name: &&str| match *name {
            "input" => self.input(dtype, &shape),
            "target" => self.input(DType::I64, &[&shape[..1], &shape[2..]].concat()),
            _ => self.input(dtype, weights),
        };
        let inputs: Vec<View> = operation.inputs().iter().map(draw).collect::<Result<_>>()?;
        if backward { backward_by_name(&operation, &inputs) } else { Ok((operation, inputs)) }
    }

    pub fn scan(&mut self, bits: u32) -> Result<Call> {
        use Operation as O;
        let shape = self.shape(bits, 1);
        let scan = ScanOptions::from(self.dim(&shape) as isize).exclusive(self.one_in(4)).reverse(self.one_in(2));
        let operation = self.pick(&[O::cumsum, O::cumprod, O::logcumsumexp, O::cummax, O::cummin])(scan);
        Ok((operation, vec![self.any_input(&shape)?]))
    }

    pub fn sort(&mut self, bits: u32) -> Result<Call> {
        let shape = self.shape(bits, 1);
        let dim = self.dim(&shape);
        let operation = match self.pick(&[None, Some(shape[dim]), Some(shape[dim].min(64))]) {
            Some(most) => Operation::topk(self.up_to(most), dim as isize),
            None => self.pick(&[Operation::sort, Operation::argsort])(dim as isize),
        };
        Ok((operation, vec![self.any_input(&shape)?]))
    }

    pub fn segments(&mut self, bits: u32) -> Result<Call> {
        let (shape, ordered) = (self.shape(bits, 1), self.one_in(3));
        let (dim, index_type) = (self.dim(&shape), self.pick(&[DType::I32, DType::U32, DType::I64]));
        let combine = self.pick(&[Combine::Sum, Combine::Prod, Combine::Mean, Combine::Amax, Combine::Amin]);
        let operation = Operation::segment_reduce(SegmentOptions::from(dim as isize).order(ordered), combine);
        let [offsets, order] = [(); 2].map(|()| self.up_to(2 * shape[dim]));
        let inputs =
            [self.any_input(&shape)?, self.input(index_type, &[offsets + 1])?, self.input(index_type, &[order])?];
        Ok((operation.clone(), inputs[..operation.inputs().len()].into()))
    }

    /// Mostly a small number.
    fn window_number(&mut self, most: u64) -> u64 {
        let most = if self.one_in(4) { most } else { most.min(4) };
        self.up_to(most.max(1))
    }

    fn window(&mut self, plane: &[u64], longest: u64) -> Window {
        let (mut kernel, mut stride, mut dilation, mut padding) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for &len in plane {
            let (taps, step) = (self.window_number(len.min(longest)), self.window_number(len));
            let gap = if self.one_in(4) { self.up_to((len / taps).max(1)) } else { 1 };
            let pads = [(); 2].map(|()| self.0.random_range(0..=(taps - 1) * gap));
            kernel.push(taps);
            stride.push(self.pick(&[step, step, taps]));
            dilation.push(gap);
            padding.push(self.pick(&[pads, [0, 0]]));
        }
        Window::new(kernel).stride(stride).dilation(dilation).asymmetric_padding(padding).ceil_mode(self.one_in(4))
    }

    pub fn pool(&mut self, bits: u32) -> Result<Call> {
        let rank = self.0.random_range(1..=3);
        let shape = self.shape(bits, rank);
        let (batch, plane) = shape.split_at(shape.len() - rank);
        let indices = self.pick(&[None, Some(Indices::I64), Some(Indices::U32), Some(Indices::Compact)]);
        let divisor = self.pick(&[Divisor::TapsInInput, Divisor::TapsInPaddedInput, Divisor::Fixed(3)]);
        // Long windows that overlap take many passes, each of which is slow to plan.
        let longest = if bits > LONG_WINDOW_BITS { 8 } else { u64::MAX };
        let window = self.window(plane, longest);
        let kernel = Vec::from_iter(plane.iter().map(|&len| self.window_number(len.min(longest))));
        let size = Vec::from_iter(plane.iter().map(|&len| (len / self.up_to(len)).max(self.up_to(len + 2))));
        let operation = match self.0.random_range(0..8) {
            0 | 1 => Operation::max_pool(&window, indices),
            2 | 3 => Operation::avg_pool(&window, divisor),
            4 => Operation::lp_pool(&window, self.pick(&[1.0, 2.0, 3.0, f64::INFINITY])),
            5 => Operation::adaptive_max_pool(&size, indices),
            6 => Operation::adaptive_avg_pool(&size),
            _ => Operation::fractional_max_pool(&kernel, &size, indices),
        };
        let inputs = [self.any_input(&shape)?, self.input(DType::F32, &[batch, &[rank as u64]].concat())?];
        Ok((operation.clone(), inputs[..operation.inputs().len()].into()))
    }

    pub fn pool_backward(&mut self, bits: u32) -> Result<Call> {
        let (pool, inputs) = self.pool(bits)?;
        let (backward, mut saved) = backward(&pool, &inputs)?;
        for view in &mut saved {
            if self.one_in(4) {
                *view = self.input(view.dtype, &view.layout.shape)?;
            }
        }
        Ok((backward, saved))
    }

    pub fn indexing(&mut self, bits: u32) -> Result<Call> {
        use Operation as O;
        let shape = self.shape(bits, 1);
        let (at, dtype, include_self) = (self.dim(&shape), self.pick(&DType::ALL), self.one_in(2));
        let mut moved = shape.clone();
        moved[at] = self.up_to(2 * shape[at]);
        let dim = IndexDim::from(at as isize).wrap(self.one_in(4));
        let dim = if self.one_in(4) { dim.ignore(-100) } else { dim };
        let combine = self.pick(&[Combine::Sum, Combine::Prod, Combine::Mean, Combine::Amax, Combine::Amin]);
        let index_type = self.pick(&[DType::I32, DType::U32, DType::I64]);
        let [reduce_list, reduce] = [O::index_reduce, O::scatter_reduce].map(|make| make(dim, combine, include_self));
        let lists =
            [O::index_select(dim), O::index_fill(dim, 1), O::index_copy(dim), O::index_add(dim, 2), reduce_list];
        let (operation, index) = match self.0.random_range(0..10) {
            0..5 => (self.pick(&lists), &moved[at..=at]),
            5..9 => (self.pick(&[O::gather(dim), O::scatter(dim), O::scatter_add(dim), reduce]), &moved[..]),
            _ => {
                let inputs = vec![self.input(dtype, &moved)?, self.input(index_type, &moved)?];
                return Ok((O::max_unpool(&shape[at..]), inputs));
            }
        };
        let inputs = [self.output(dtype, &shape)?, self.input(index_type, index)?, self.input(dtype, &moved)?];
        Ok((operation.clone(), inputs[..operation.inputs().len()].into()))
    }

    pub fn indexing_backward(&mut self, bits: u32) -> Result<Call> {
        let (forward, saved) = self.indexing(bits)?;
        let backward = forward.backward(&TensorSpec(saved[0].clone()))?;
        let draw = |name: &&str| match *name {
            "index" => Ok(saved[1].clone()),
            "source" => Ok(saved[2].clone()),
            _ => self.input(saved[0].dtype, &saved[0].layout.shape),
        };
        let inputs = backward.inputs().iter().map(draw).collect::<Result<_>>()?;
        Ok((backward, inputs))
    }
}

/// The backward pass of a pool, on what that has saved.
pub fn backward(pool: &Operation, inputs: &[View]) -> Result<Call> {
    let backward = pool.backward(&TensorSpec(inputs[0].clone()))?;
    let outputs = pool.lower(&Vec::from_iter(inputs))?.outputs.into_iter().map(|(_, view)| view);
    let saved = outputs.chain(inputs.last().cloned()).take(backward.inputs().len()).collect();
    Ok((backward, saved))
}
