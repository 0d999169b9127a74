//! Every operation in plain, threaded Rust: the oracle for the shaders, and the CPU device.

mod allocator;
mod doubling;
mod extreme;
mod fold;
mod formula;
mod groups;
mod index;
mod index_backward;
mod lines;
mod lp_backward;
mod memory;
mod normalize;
mod planes;
mod pool;
mod pool_backward;
mod reduce;
mod region;
mod scan;
mod segments;
mod sort;
mod statistics;
#[cfg(test)]
mod tests;
mod walk;

pub(crate) use allocator::Allocator;
pub(crate) use memory::Memory;

use crate::layout::{Layout, View};
use crate::op::Task;
use crate::{DType, Result, Scalar};
use formula::Terms;
use walk::Walk;

/// A view and its storage.
#[derive(Clone, Copy)]
pub(crate) struct Operand<'a> {
    pub view: &'a View,
    pub memory: &'a Memory,
}

impl<'a> Operand<'a> {
    fn layout(self) -> &'a Layout {
        &self.view.layout
    }

    /// The layouts of up to `N` operands. That of the first fills the places that are left.
    fn layouts<'b, const N: usize>(operands: impl IntoIterator<Item = &'b Self>) -> [&'a Layout; N]
    where
        'a: 'b,
    {
        let layouts = Vec::from_iter(operands.into_iter().map(|operand| operand.layout()));
        std::array::from_fn(|place| layouts.get(place).copied().unwrap_or(layouts[0]))
    }

    fn dtype(self) -> DType {
        self.view.dtype
    }

    fn allocator(self) -> &'a Allocator {
        &self.memory.allocator
    }

    #[inline]
    fn get(self, at: u64) -> Scalar {
        Scalar::from_bits(self.dtype(), self.memory.load(at))
    }

    #[inline]
    fn set(self, at: u64, value: impl Into<Scalar>) {
        self.memory.store(at, value.into().to_bits(self.dtype()));
    }
}

/// Runs `task` to its end. Bad indices and a lack of memory are found before anything is written.
pub(crate) fn run(task: &Task, inputs: &[Operand], outputs: &[Operand]) -> Result<()> {
    match task {
        Task::Copy => copy(inputs[0], outputs[0]),
        Task::Map(map) => formula::map(map, inputs, outputs[0]),
        Task::Reduce { reduction, reduced, terms } => {
            reduce::run(*reduction, reduced, &Terms::new(terms.as_deref(), inputs)?, outputs);
        }
        Task::Normalize(normalization) => normalize::run(normalization, inputs, outputs)?,
        Task::Pool(pool) => pool::run(pool, inputs, outputs)?,
        Task::PoolBackward(pool) => pool_backward::run(pool, inputs, outputs[0])?,
        Task::Gather(indexing) => index::gather(indexing, inputs[0], inputs[1], outputs[0])?,
        Task::Scatter(indexing, update) => index::scatter(indexing, *update, inputs, outputs[0])?,
        Task::Scan(scan) => scan::run(*scan, inputs[0], outputs)?,
        Task::Sort(sort) => sort::run(*sort, inputs[0], outputs)?,
        Task::Segments { dim, combine } => segments::run(*dim, *combine, inputs, outputs[0])?,
        Task::ScatterBackward { indexing, include_self } => {
            index_backward::run(indexing, *include_self, inputs, outputs)?
        }
    }
    Ok(())
}

fn copy(input: Operand, output: Operand) {
    let walk = Walk::in_memory_order([output.layout(), input.layout()]);
    if input.dtype() == output.dtype() {
        walk.par_visit(|[to, from]| output.memory.store(to, input.memory.load(from)));
    } else {
        walk.par_visit(|[to, from]| output.set(to, input.get(from)));
    }
}
