//! The gradients of a maximum, minimum or mean by index, as gathers, sums by index and maps.
//!
//! 1. A sum by index counts the values that share the gradient of each element: all those of a mean, and of an extreme
//!    those that equal it. `grad_input` gets the share of one.
//! 2. Each of those values among the sources gathers its share.
//! 3. `grad_input` becomes the gradient of the old values.
//!
//! What lies between two jobs must fit scratch, so the destination and the sources are taken a box at a time.

use std::iter::zip;

use super::array::{Array, Ranges};
use super::index::Indices;
use crate::kernel::Pass;
use crate::op::{Combine, Indexing, Update};
use crate::plan::device::Target;
use crate::plan::ir::{Job, Status, len};
use crate::plan::request::Request;
use crate::plan::tile::{Budget, Scratch};
use crate::{DType, Expr, Result};

// The scratch buffers: a count for each element of a box of the destination, and for each source of a box a term or a
// share, and the extreme of its element.
const COUNTS: u32 = 0;
const VALUES: u32 = 1;
const EXTREMES: u32 = 2;

struct Backward<'a> {
    indices: Indices<'a>,
    dim: usize,
    include_self: bool,
    grad: Array,
    /// A mean has neither.
    source_and_output: Option<(Array, Array)>,
    /// Only an extreme that includes its old value has it.
    input: Option<Array>,
    grad_input: Array,
    grad_source: Array,
    count_type: DType,
    /// The most elements of a box.
    room: u64,
    /// For each dimension, the most bytes between neighbours in any operand.
    widest_steps: Vec<u64>,
}

pub fn jobs(indexing: &Indexing, include_self: bool, request: &Request, target: &Target) -> Result<Vec<Job>> {
    let (dim, input) = (indexing.dims.start, |place: usize| request.inputs.get(place).map(Array::of));
    let [grad, grad_input, grad_source] = [&request.inputs[0], &request.outputs[0], &request.outputs[1]].map(Array::of);
    let count_type = if grad_source.shape[dim] <= u64::from(u32::MAX) { DType::U32 } else { DType::I64 };
    let views = || request.inputs.iter().chain(&request.outputs).map(|placed| &placed.view);
    let widest_step = |dim: usize| views().map(|it| it.layout.strides[dim].unsigned_abs() * it.dtype.size()).max();
    let backward = Backward {
        indices: Indices { indexing, placed: &request.inputs[1], target },
        dim,
        include_self,
        room: (Scratch::new(target, request).usual_bytes() / count_type.size().max(grad.dtype.size())).max(1),
        widest_steps: (0..grad.shape.len()).filter_map(widest_step).collect(),
        grad,
        source_and_output: input(2).zip(input(3)),
        input: input(4),
        grad_input,
        grad_source,
        count_type,
    };
    let mut jobs = backward.shares(&Budget::of(request))?;
    jobs.extend(backward.source_gradients(request.fresh));
    jobs.extend(backward.input_gradients());
    // A write by index is guarded by itself, and a gather writes only scratch or a fresh output.
    jobs.iter_mut().filter(|job| job.is_fold()).for_each(|map| map.status = Some(Status::Guards));
    Ok(backward.indices.checks().into_iter().chain(jobs).collect())
}

impl Backward<'_> {
    /// The jobs that leave in `grad_input` the share that each value gets.
    fn shares(&self, budget: &Budget) -> Result<Vec<Job>> {
        // Where the indices of a mean repeat all along a dimension, so do the counts.
        let index = &self.indices.placed.view.layout;
        let repeats = |dim: usize| {
            let spans = index.shape[dim] == self.grad.shape[dim] && index.shape[dim] > 1;
            self.source_and_output.is_none() && dim != self.dim && index.strides[dim] == 0 && spans
        };
        let repeated = Vec::from_iter((0..index.rank()).filter(|&dim| repeats(dim)));
        let (mut counted, mut listed, mut like) =
            (self.grad.whole(), self.grad_source.whole(), self.grad_input.clone());
        for &dim in &repeated {
            (counted[dim], listed[dim], like.operand.strides[dim]) = (0..1, 0..1, 0);
        }
        // Each piece of a line takes a pass over its sources. Too many are refused before their jobs fill the memory.
        let source_boxes = listed.iter().map(len).product::<u64>() / self.room;
        budget.foresee(source_boxes.saturating_mul(self.indices.indexing.len / self.room));
        budget.check()?;

        let mut jobs = Vec::new();
        for mut part in self.boxes(counted, Some(self.dim)) {
            let counts = like.in_scratch(COUNTS, self.count_type, &part);
            jobs.push(counts.assign(&part, &[], 0.into()));
            let mut sources =
                Ranges::from_iter(zip(&part, &listed).map(|(own, all)| own.start.min(all.end)..own.end.min(all.end)));
            sources[self.dim] = listed[self.dim].clone();
            for sources in self.boxes(sources, None) {
                jobs.extend(self.count(&sources, &counts, &part));
            }
            repeated.iter().for_each(|&dim| part[dim] = 0..self.grad.shape[dim]);
            jobs.push(self.divide(&counts, &part));
        }
        Ok(jobs)
    }

    /// The jobs that add a box of `sources` to `counts`, which has this `part` of the destination.
    fn count(&self, sources: &Ranges, counts: &Array, part: &Ranges) -> Vec<Job> {
        let terms = self.grad_source.in_scratch(VALUES, self.count_type, sources);
        let mut jobs = match self.source_and_extremes(sources) {
            Some((gather, source, extremes)) => vec![gather, terms.assign(sources, &[source, &extremes], tie(0))],
            None => vec![terms.assign(sources, &[], 1.into())],
        };
        let sum = Update::Combine { combine: Combine::Sum, include_self: true };
        let mut adding = self.write(sum, counts, Some(&terms), sources);
        // The job skips the indices outside its part of a line.
        adding.axes.last_mut().expect("the job has an indexed axis").taps = part[self.dim].clone();
        jobs.push(adding);
        jobs
    }

    /// The job that divides this `part` of `grad` among the sources that have been counted, and the old values.
    fn divide(&self, counts: &Array, part: &Ranges) -> Job {
        let mut inputs = vec![&self.grad, counts];
        inputs.extend(self.input_and_output().into_iter().flatten());
        let old_value = if self.input.is_some() { tie(2) } else { i64::from(self.include_self).into() };
        let [grad, sources, old_value] = [Expr::input(0), Expr::input(1), old_value].map(|it| self.wide(it));
        self.grad_input.assign(part, &inputs, grad / (sources + old_value))
    }

    fn source_gradients(&self, fresh: bool) -> Vec<Job> {
        let (whole, mut jobs) = (self.grad_source.whole(), Vec::new());
        if fresh && self.source_and_output.is_none() && !is_empty(&whole) {
            // Nobody can read a fresh output after a failure, so it needs no map to guard it.
            return vec![self.gather(&self.grad_input, &self.grad_source, &whole)];
        }
        for sources in self.boxes(whole, None) {
            let shares = self.grad_source.in_scratch(VALUES, self.grad.dtype, &sources);
            jobs.push(self.gather(&self.grad_input, &shares, &sources));
            jobs.extend(match self.source_and_extremes(&sources) {
                Some((gather, source, extremes)) => {
                    vec![gather, self.grad_source.assign(&sources, &[&shares, source, &extremes], self.share_of_tie())]
                }
                None => vec![self.grad_source.assign(&sources, &[&shares], Expr::input(0))],
            });
        }
        jobs
    }

    fn input_gradients(&self) -> Vec<Job> {
        let (whole, sources, mut jobs) = (self.grad.whole(), self.grad_source.whole(), Vec::new());
        if let Some([input, output]) = self.input_and_output() {
            jobs.push(self.grad_input.assign(&whole, &[&self.grad_input, input, output], self.share_of_tie()));
        }
        if !self.include_self {
            jobs.push(self.grad_input.assign(&whole, &[&self.grad], Expr::input(0)));
            jobs.extend((!is_empty(&sources)).then(|| self.write(Update::Fill(0), &self.grad_input, None, &sources)));
        }
        jobs
    }

    /// For an extreme: the job that fetches that of each of these `sources`, all sources, and what the job fetches.
    fn source_and_extremes(&self, sources: &Ranges) -> Option<(Job, &Array, Array)> {
        let (source, output) = self.source_and_output.as_ref()?;
        let extremes = self.grad_source.in_scratch(EXTREMES, output.dtype, sources);
        Some((self.gather(output, &extremes, sources), source, extremes))
    }

    fn input_and_output(&self) -> Option<[&Array; 2]> {
        Some([self.input.as_ref()?, &self.source_and_output.as_ref()?.1])
    }

    fn gather(&self, table: &Array, output: &Array, sources: &Ranges) -> Job {
        self.indices.job(None, table, Some(output), sources).in_pass(Pass::Gather)
    }

    fn write(&self, update: Update, table: &Array, terms: Option<&Array>, sources: &Ranges) -> Job {
        self.indices.job(Some(update), table, terms, sources).changed(|indexed| indexed.checked = true)
    }

    fn wide(&self, value: Expr) -> Expr {
        value.cast(self.grad.dtype.accumulator(self.grad.dtype))
    }

    /// The gradient of a value, from `[share, value, extreme]`. A product lets a NaN reach all values of its element.
    fn share_of_tie(&self) -> Expr {
        self.wide(Expr::input(0)) * self.wide(tie(1))
    }

    /// Halves `whole` into boxes that fit scratch, along the dimension `last` only if no other is left.
    fn boxes(&self, whole: Ranges, last: Option<usize>) -> Vec<Ranges> {
        let elements: u64 = whole.iter().map(len).product();
        if elements <= self.room {
            return Vec::from_iter((elements > 0).then_some(whole));
        }
        // A box that reached far in any operand would cost dispatches for each of its chunks.
        let urgency = |&dim: &usize| (Some(dim) != last, len(&whole[dim]).saturating_mul(self.widest_steps[dim]));
        let dim = (0..whole.len()).filter(|&dim| len(&whole[dim]) > 1).max_by_key(urgency).unwrap_or_default();
        // A power of two keeps the boxes aligned.
        let middle = whole[dim].start + len(&whole[dim]).next_power_of_two() / 2;
        let mut halves = [whole.clone(), whole];
        (halves[0][dim].end, halves[1][dim].start) = (middle, middle);
        halves.into_iter().flat_map(|half| self.boxes(half, last)).collect()
    }
}

/// Whether the input with this number equals the next, which is an extreme.
fn tie(number: usize) -> Expr {
    Expr::input(number).equal(Expr::input(number + 1))
}

fn is_empty(ranges: &Ranges) -> bool {
    ranges.iter().any(|range| range.is_empty())
}
