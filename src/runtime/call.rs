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
        let slots = Slots { buffers: &self.buffers, scratch: &scratch, status: &self.gpu.status, adopted: true };
        let changed = !D::FLAT_MEMORY && plan.share(|slot| slots.get(slot).0);
        if !D::FLAT_MEMORY && plan.aliases(|slot| slots.get(slot)) {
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
        self.gpu.driver.check_available()?;
        let (bindings, _scratch) = self.bind(&self.gpu.status)?;
        let step = self.step(inputs, outputs);
        self.gpu.stream.lock().run(&self.with(&bindings), step)
    }

    /// What one run means for failures.
    pub(super) fn step(&self, inputs: &[Operand<D>], outputs: &[Operand<D>]) -> Step {
        let fresh = outputs.iter().any(|(_, output)| !output.has_contents());
        let wipes = fresh || self.program.plan.check.as_ref().is_some_and(|check| check.wipes_outputs());
        Step { in_place: self.in_place, wipes, ..step(inputs, outputs) }
    }

    /// The bindings for one run, and the scratch that it has taken from the pool.
    pub(super) fn bind(&self, status: &D::Buffer) -> Result<(D::Bindings, Lease<D>)> {
        let Program { plan, compiled } = &*self.program;
        let sizes = if self.scratch.is_some() { &[][..] } else { &plan.scratch };
        let lease = self.gpu.lease(sizes.iter().copied(), sizes.iter().sum())?;
        let leased = Vec::from_iter(lease.buffers().map(|buffer| Region { buffer: buffer.clone(), start: 0 }));
        let scratch = self.scratch.as_ref().unwrap_or(&leased);
        let slots = Slots { buffers: &self.buffers, scratch, status, adopted: self.adopted };
        Ok((self.gpu.driver.bind(plan, compiled, &slots)?, lease))
    }

    pub(super) fn with<'a>(&'a self, bindings: &'a D::Bindings) -> Run<'a, D> {
        Run { plan: &self.program.plan, program: &self.program.compiled, bindings }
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
}
