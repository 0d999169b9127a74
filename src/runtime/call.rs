//! A program together with the memory that it runs on.

use std::ops::Range;
use std::sync::Arc;

use super::buffers::Lease;
use super::chunks::MIN_CHUNK_BYTES;
use super::gpu::{Operand, Program, step};
use super::step::Step;
use super::{Driver, Gpu, Region, Run, Slots, Storage};
use crate::layout::Few;
use crate::plan::Plan;
use crate::{Error, Result};

pub(crate) struct Call<D: Driver> {
    pub gpu: Arc<Gpu<D>>,
    pub program: Arc<Program<D>>,
    pub(super) buffers: Few<Region<D::Buffer>>,
    /// The caller's own; without it, each run takes scratch from the pool.
    pub(super) scratch: Option<Vec<Region<D::Buffer>>>,
    /// See [`Slots::adopted`].
    pub(super) adopted: bool,
    pub(super) in_place: bool,
}

/// A [`Call`] that borrows its parts. One that runs only once need not count references to them.
pub(super) struct CallRef<'a, D: Driver> {
    pub gpu: &'a Arc<Gpu<D>>,
    pub program: &'a Program<D>,
    pub buffers: &'a [Region<&'a D::Buffer>],
    pub scratch: Option<&'a [Region<&'a D::Buffer>]>,
    pub adopted: bool,
    pub in_place: bool,
}

impl<D: Driver> Call<D> {
    /// Enough for all parts of the scratch memory to be aligned, wherever it starts.
    pub fn scratch_bytes(&self) -> u64 {
        self.scratch_parts().reduce(|all, part| all + part).map_or(0, |all| all + MIN_CHUNK_BYTES)
    }

    fn scratch_parts(&self) -> impl Iterator<Item = u64> {
        self.program.plan.scratch.iter().map(|bytes| bytes.next_multiple_of(MIN_CHUNK_BYTES))
    }

    /// Uses [`Self::scratch_bytes`] of `storage` from byte `start` on as scratch.
    ///
    /// All that shares a buffer with scratch is bound as writable. If such bindings would overlap, the pool serves instead.
    pub fn set_scratch(&mut self, storage: &Storage<D>, start: u64) -> Result<()> {
        let mut scratch = Vec::new();
        if self.scratch_bytes() > 0 {
            let extents = Vec::from_iter(storage.extents(start..start + self.scratch_bytes()));
            let [(buffer, Range { start, .. })] = extents[..] else {
                return Err(Error::invalid("scratch", "it must be one range of one buffer"));
            };
            let address = D::address(buffer).unwrap_or(0);
            let mut next = (address + start).next_multiple_of(MIN_CHUNK_BYTES) - address;
            for bytes in self.scratch_parts() {
                scratch.push(Region { buffer: buffer.clone(), start: next });
                next += bytes;
            }
        }
        let mut plan = self.program.plan.clone();
        let (buffers, parts) = (borrowed(&self.buffers), borrowed(&scratch));
        let slots = Slots { buffers: &buffers, scratch: &parts, status: &self.gpu.status, adopted: true };
        let changed = !D::FLAT_MEMORY && plan.share(|slot| slots.get(slot).0);
        let aliases = !D::FLAT_MEMORY && plan.aliases(|slot| slots.get(slot));
        drop((buffers, parts));
        if aliases {
            self.scratch = None;
            return Ok(());
        }
        if changed {
            self.program = Program::compile(&self.gpu, &plan)?;
        }
        (self.scratch, self.adopted) = (Some(scratch), true);
        Ok(())
    }

    /// Records the call in the device's own stream.
    pub fn run(&self, inputs: &[Operand<D>], outputs: &[Operand<D>]) -> Result<()> {
        self.lend(|call| call.run(inputs, outputs))
    }

    pub(super) fn lend<T>(&self, borrower: impl FnOnce(CallRef<D>) -> T) -> T {
        let Self { ref gpu, ref program, adopted, in_place, .. } = *self;
        let (buffers, scratch) = (&borrowed(&self.buffers), self.scratch.as_deref().map(borrowed));
        borrower(CallRef { gpu, program, buffers, scratch: scratch.as_deref(), adopted, in_place })
    }
}

fn borrowed<B>(regions: &[Region<B>]) -> Few<Region<&B>> {
    regions.iter().map(Region::as_ref).collect()
}

impl<D: Driver> CallRef<'_, D> {
    /// Records the call in the device's own stream.
    pub fn run(&self, inputs: &[Operand<D>], outputs: &[Operand<D>]) -> Result<()> {
        self.gpu.driver.check_available()?;
        let (bindings, _scratch) = self.bind(&self.gpu.status)?;
        let step = self.step(inputs, outputs);
        self.gpu.stream.lock().run(&self.program.with(&bindings), step)
    }

    /// What one run means for failures.
    pub fn step(&self, inputs: &[Operand<D>], outputs: &[Operand<D>]) -> Step {
        let fresh = outputs.iter().any(|(_, output)| !output.has_contents());
        let wipes = fresh || self.program.plan.check.as_ref().is_some_and(|check| check.wipes_outputs());
        let mut step = step(inputs, outputs);
        (step.in_place, step.wipes) = (self.in_place, wipes);
        step
    }

    /// The bindings for one run, and the scratch that it has taken from the pool, if any.
    pub fn bind(&self, status: &D::Buffer) -> Result<(D::Bindings, Option<Lease<D>>)> {
        let (Program { plan, compiled }, &Self { gpu, buffers, adopted, .. }) = (self.program, self);
        let bind = |scratch: &[Region<&D::Buffer>]| {
            gpu.driver.bind(plan, compiled, &Slots { buffers, scratch, status, adopted })
        };
        if self.scratch.is_some() || plan.scratch.is_empty() {
            return Ok((bind(self.scratch.unwrap_or_default())?, None));
        }
        let lease = gpu.lease(plan.scratch.iter().copied(), plan.scratch.iter().sum())?;
        let scratch: Few<_> = lease.buffers().map(|buffer| Region { buffer, start: 0 }).collect();
        let bindings = bind(&scratch)?;
        drop(scratch);
        Ok((bindings, Some(lease)))
    }
}

impl<D: Driver> Clone for Call<D> {
    fn clone(&self) -> Self {
        let Self { gpu, program, buffers, scratch, adopted, in_place } = self;
        let (buffers, scratch) = (buffers.clone(), scratch.clone());
        Self { gpu: gpu.clone(), program: program.clone(), buffers, scratch, adopted: *adopted, in_place: *in_place }
    }
}

impl<D: Driver> Program<D> {
    pub fn compile(gpu: &Gpu<D>, plan: &Plan) -> Result<Arc<Self>> {
        let compiled = gpu.with_room(|| gpu.driver.compile(plan))?;
        Ok(Arc::new(Self { compiled, plan: plan.clone() }))
    }

    pub(super) fn with<'a>(&'a self, bindings: &'a D::Bindings) -> Run<'a, D> {
        Run { plan: &self.plan, program: &self.compiled, bindings }
    }
}
