//! What a program is cached under, and how a call finds it without copying its task and views.

use std::iter::zip;

use super::chunks::{Regions, sharers};
use super::{Driver, Operand, Region};
use crate::layout::{Few, View};
use crate::op::Task;
use crate::plan::{Chunk, Placed, Request};

/// A request, and which of its regions share a buffer, if any can.
pub(super) type ProgramKey = (Request, Option<Vec<u32>>);

/// A [`ProgramKey`] that borrows from its call.
#[derive(Hash)]
pub(super) struct Lookup<'a> {
    task: &'a Task,
    /// The inputs, and after them the outputs.
    operands: Few<(&'a View, Few<Chunk, 1>)>,
    inputs: usize,
    fresh: bool,
    sharers: Option<Vec<u32>>,
}

impl<'a> Lookup<'a> {
    /// Also returns the regions that the request's numbers stand for. See [`Regions::new`] for `whole_buffers`.
    pub fn new<'s: 'a, D: Driver>(
        task: &'a Task,
        inputs: &[Operand<'s, D>],
        outputs: &[Operand<'s, D>],
        fresh: bool,
        whole_buffers: bool,
    ) -> (Self, Few<Region<&'s D::Buffer>>) {
        let all = inputs.iter().chain(outputs);
        // Each of our own buffers is one region already.
        let whole_buffers = whole_buffers || !any_adopted(inputs, outputs);
        let mut regions = Regions::new(all.clone().map(|(_, storage)| &storage.chunked), whole_buffers);
        let mut operands = Few::new();
        for &(view, storage) in all {
            operands.push((view, regions.place(&storage.chunked)));
        }
        let sharers = (!D::FLAT_MEMORY && !whole_buffers).then(|| sharers(&regions.numbered));
        (Self { task, operands, inputs: inputs.len(), fresh, sharers }, regions.numbered)
    }

    pub fn matches(&self, (Request { task, inputs, outputs, fresh }, sharers): &ProgramKey) -> bool {
        let same = |ours: &[(&View, Few<Chunk, 1>)], theirs: &[Placed]| {
            ours.len() == theirs.len()
                && zip(ours, theirs).all(|(ours, Placed { view, chunks })| ours.0 == view && ours.1 == *chunks)
        };
        let (our_inputs, our_outputs) = self.operands.split_at(self.inputs);
        (self.task, self.fresh, &self.sharers) == (task, *fresh, sharers)
            && same(our_inputs, inputs)
            && same(our_outputs, outputs)
    }

    pub fn to_key(&self) -> ProgramKey {
        let mut placed = self.operands.iter().map(|(view, it)| Placed { view: View::clone(view), chunks: it.clone() });
        let inputs = placed.by_ref().take(self.inputs).collect();
        let request = Request { task: self.task.clone(), inputs, outputs: placed.collect(), fresh: self.fresh };
        (request, self.sharers.clone())
    }
}

pub(super) fn any_adopted<D: Driver>(inputs: &[Operand<D>], outputs: &[Operand<D>]) -> bool {
    inputs.iter().chain(outputs).any(|(_, storage)| storage.is_adopted())
}
