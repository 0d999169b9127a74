//! Assembles a dispatch: an accessor for each bound operand, the parameters and the grid.

use std::sync::Arc;

use super::bind::Bound;
use crate::kernel::{Accessor, Bits, Holds, Kernel, Operator, Packing, Param, Role, Traversal, Uniform, VEC4, WORD};
use crate::kernel::{alignment, uniform, word, wrapping};
use crate::op::IndexForm;
use crate::plan::device::{Target, Work};
use crate::plan::ir::{Job, Operand, Status};
use crate::plan::output::{Binding, Dispatch, Slot};
use crate::plan::status::STATUS_WORDS;

/// The runs in which a traversal accesses an operand.
pub struct Runs {
    pub items: u64,
    /// Between the elements of a run.
    pub stride: i64,
    /// Whether some runs are shorter than `items`.
    pub ragged: bool,
    /// Each run starts at the tile's origin plus multiples of these.
    pub steps: Vec<i64>,
}

impl Runs {
    /// Elements that are accessed one by one.
    pub fn single() -> Self {
        Self { items: 1, stride: 0, ragged: false, steps: Vec::new() }
    }

    /// For rows of adjacent elements that start and end at multiples of `unit` bytes. If that is less than a word, the
    /// traversal shifts its runs to whole words, and only those at the ends of a row are short.
    pub fn in_units(size: u64, unit: u64) -> Self {
        let (items, ragged) = (unit.max(WORD) / size, unit < WORD);
        Self { items, stride: 1, ragged, steps: vec![if ragged { 1 } else { items as i64 }] }
    }
}

uniform! {
    /// What every kernel has beside its own parameters and those of its operands.
    struct Common {
        pub constants: Option<Constants>,
        pub grid_width: u32,
        /// No compiler can know its value, which `lib/real.wgsl` relies on.
        pub zero: u32,
    }
}

uniform! {
    struct Constants {
        pub divisor: Bits,
        pub power: Bits,
        pub scalar: u64,
        pub repeats: u64,
        /// WGSL has no literal for these two.
        pub infinity: Bits,
        pub nan: Bits,
    }
}

uniform! {
    /// Where an operand lies in its bindings. A shader finds this as `params.ROLE`.
    struct Address {
        /// The offset of the tile's first coordinates.
        pub origin: u32,
        /// The offsets of the ends of the tile.
        pub lowest: u32,
        pub highest: u32,
        /// If it is wide, the element of the storage that offsets count from, and its chunks.
        pub base: Option<u64>,
        pub chunks: Option<Vec<ChunkAddress>>,
    }
}

uniform! {
    /// As [`BoundChunk`](super::bind::BoundChunk) has it.
    struct ChunkAddress {
        pub first: u64,
        pub shift: u32,
    }
}

pub struct Launch<'a> {
    job: Option<&'a Job>,
    target: &'a Target,
    accessors: Vec<Accessor>,
    addresses: Vec<(Role, Address)>,
    bindings: Vec<Binding>,
}

impl<'a> Launch<'a> {
    pub fn new(job: &'a Job, target: &'a Target) -> Self {
        Self { job: Some(job), ..Self::without_job(target) }
    }

    /// For a kernel that has no operator, and binds only plain arrays.
    pub fn without_job(target: &'a Target) -> Self {
        Self { job: None, target, accessors: Vec::new(), addresses: Vec::new(), bindings: Vec::new() }
    }

    /// Binds an operand, which the kernel reads or writes in these `runs`.
    pub fn access(&mut self, operand: &Operand, bound: &Bound, runs: Runs) {
        let accessor = self.bind(operand, bound, 0, &runs);
        self.accessors.push(accessor);
    }

    /// As [`Self::access`], for an output that is read as well.
    pub fn update(&mut self, operand: &Operand, bound: &Bound, runs: Runs) {
        let accessor = self.bind(operand, bound, 0, &runs);
        self.accessors.push(Accessor { updates: true, ..accessor });
    }

    /// Binds the last output again, if that lets its whole and aligned runs be stored in wider units. A binding has one
    /// type, which the other runs would force on all. `spare` is the number of bindings that are left for this.
    pub fn add_twin(&mut self, operand: &Operand, bound: &Bound, spare: &mut usize) {
        let (Role::Applied(number) | Role::Output(number), Some(last)) = (operand.role, self.accessors.last_mut())
        else {
            return;
        };
        let unit = alignment(operand.size(), [last.items as i64]);
        let present = last.packing.map_or(operand.size(), |packing| packing.unit).max(WORD);
        if !self.target.twin_bindings || !bound.whole_vec4s || unit <= present || *spare < bound.chunks.len() {
            return;
        }
        *spare -= bound.chunks.len();
        let (role, items) = (Role::Twin(number), last.items);
        last.twin = Some(role);
        let runs = Runs { items, stride: 1, ragged: false, steps: Vec::new() };
        let twin = self.bind(&Operand { role, ..operand.clone() }, bound, 0, &runs);
        self.accessors.push(Accessor { packing: Some(Packing { unit, alignment: unit, masked: false }), ..twin });
    }

    /// As [`Self::access`], for an input whose runs start `shift` elements further on and may stray from the tile.
    pub fn access_around(&mut self, operand: &Operand, bound: &Bound, shift: i64, runs: Runs) {
        let mut accessor = Accessor { clamped: true, ..self.bind(operand, bound, shift, &runs) };
        // Such runs overlap those of their neighbours, so the cache serves narrow loads faster than wide ones are shifted.
        if let Some(packing) = &mut accessor.packing
            && runs.items * operand.size() <= 2 * VEC4
        {
            packing.unit = packing.alignment.max(WORD);
        }
        self.accessors.push(accessor);
    }

    fn bind(&mut self, operand: &Operand, bound: &Bound, shift: i64, runs: &Runs) -> Accessor {
        let axes = self.job.map_or(&[][..], |job| &job.axes);
        let origin = (operand.origin(axes) - bound.base).wrapping_add(shift);
        let footprint = operand.footprint(axes);
        let chunks = bound.chunks.iter().map(|it| ChunkAddress { first: it.first, shift: wrapping(it.shift) });
        let address = Address {
            origin: wrapping(origin),
            lowest: wrapping(footprint.start as i64 - bound.base),
            highest: wrapping(footprint.end as i64 - 1 - bound.base),
            base: bound.wide.then_some(bound.base as u64),
            chunks: bound.wide.then(|| chunks.collect()),
        };
        self.addresses.push((operand.role, address));
        let own_chunks = if bound.through.is_some() { &[] } else { &bound.chunks[..] };
        self.bindings.extend(own_chunks.iter().map(|chunk| chunk.binding.clone()));

        let adjacent = bound.whole_vec4s && runs.stride == 1 && runs.items > 1;
        let aligned_to = alignment(operand.size(), runs.steps.iter().copied().chain([origin]));
        Accessor {
            writable: bound.chunks[0].binding.writable,
            wide: bound.wide,
            through: bound.through,
            chunks: own_chunks.len() as u32,
            items: runs.items,
            packing: adjacent.then(|| packing(operand, runs, aligned_to)).flatten(),
            ..Accessor::new(operand.role, operand.holds, operand.writes)
        }
    }

    /// Binds the first `len` values of a scratch buffer, or of the status words, as a plain array.
    pub fn array(&mut self, role: Role, holds: Holds, slot: Slot, len: u64, writes: bool) {
        self.accessors.push(Accessor::new(role, holds, writes));
        self.bindings.push(Binding { slot, bytes: 0..(len * holds.size()).next_multiple_of(VEC4), writable: writes });
    }

    /// Binds the words of `status.wgsl`. A kernel that only asks whether a check has failed reads them from its cache.
    pub fn status(&mut self, writes: bool) {
        let holds = Holds::Plain(if writes { "atomic<u32>" } else { "u32" }, WORD);
        self.array(Role::Status, holds, Slot::Status, STATUS_WORDS as u64, writes);
    }

    /// `params` is the kernel's own struct, whose members a shader finds directly in its `params`.
    pub fn finish(mut self, traversal: Traversal, params: impl Uniform, workgroups: u64, work: Work) -> Dispatch {
        let (job, target) = (self.job, self.target);
        let height = workgroups.div_ceil(target.workgroups_per_dimension.into());
        let width = workgroups.div_ceil(height);
        let status = job.and_then(|job| job.status);
        if let Some(status) = status {
            self.status(status == Status::Reports);
        }
        let mut operator = job.filter(|job| job.as_sort().is_none()).map(|job| job.operator.clone());
        let mut members = params.param().into_members();
        if let Some(Operator { formulas, .. }) = &mut operator {
            let (bare, constants) = formulas.split_off_constants();
            *formulas = bare;
            members.extend(constants);
        }
        let (declarations, words) = self.all_params(members, width).lay_out();
        let kernel = Kernel {
            traversal,
            operator,
            operands: self.accessors,
            guarded: status == Some(Status::Guards),
            positions_in_window: job.is_some_and(|job| job.position_form == IndexForm::Window),
            params: declarations,
            features: target.features,
        };
        Dispatch {
            kernel: Arc::new(kernel),
            params: words,
            bindings: self.bindings,
            workgroups: [width as u32, height as u32, 1],
            traffic: target.tuning.profile.as_bytes(&work),
            work,
            #[cfg(test)]
            tile: Box::new(job.cloned().unwrap_or_else(|| Job::new(Operator::moving(WORD), Vec::new(), Vec::new()))),
        }
    }

    fn all_params(&self, mut members: Vec<(String, Param)>, grid_width: u64) -> Param {
        let constants = self.job.map(|Job { operator, constants: given, .. }| Constants {
            divisor: operator.real(given.divisor),
            power: operator.real(given.power),
            scalar: given.scalar,
            repeats: given.repeats,
            infinity: operator.real(f64::INFINITY),
            nan: operator.real(f64::NAN),
        });
        members.extend(Common { constants, grid_width: word(grid_width), zero: 0 }.param().into_members());
        for (role, address) in &self.addresses {
            // Operands differ in their chunks, so each has a type of its own.
            members.push((role.to_string(), Param::Struct(format!("Address_{role}"), address.param().into_members())));
        }
        Param::Struct("Params".into(), members)
    }
}

fn packing(operand: &Operand, runs: &Runs, aligned_to: u64) -> Option<Packing> {
    let bytes = runs.items * operand.size();
    if !operand.writes {
        let unit = if bytes > VEC4 / 2 { VEC4 } else { aligned_to.clamp(WORD, bytes.next_power_of_two().max(WORD)) };
        return Some(Packing { unit, alignment: aligned_to.min(unit), masked: false });
    }
    let unit = aligned_to.min(alignment(bytes, [1]));
    if unit >= WORD && !runs.ragged {
        return Some(Packing { unit, alignment: unit, masked: false });
    }
    (operand.size() < WORD).then_some(Packing { unit: WORD, alignment: aligned_to.min(WORD), masked: true })
}
