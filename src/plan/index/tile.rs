//! Cuts one pass of an index operation into tiles that can be bound.

use super::{Planner, Role};
use crate::kernel::Pass;
use crate::plan::Target;
use crate::plan::bind::{Bound, Misfit, WIDE_CHUNKS, bind, seamed, touched};
use crate::plan::cut::Cut;
use crate::plan::job::{Home, Job, Operand, Side, len};

/// The most bindings that a kernel has beside the operands of its job.
const FURTHER_BINDINGS: u32 = 3;

/// So much traffic out of order takes a large GPU some milliseconds, which keeps a small one far from its watchdog.
const DISPATCH_TRAFFIC: u64 = 4 << 30;

/// What to do with a tile.
enum Step {
    Run(Vec<Bound>),
    Cut(Cut),
    /// Move this operand through scratch.
    Stage(usize),
}

/// The traffic that an access out of order is worth, however few bytes it wants. A store also fetches its sector.
pub(super) fn access_bytes(pass: Pass) -> u64 {
    if pass == Pass::Store { 192 } else { 64 }
}

impl Planner<'_> {
    pub(super) fn cover(&mut self, job: Job, pass: Pass) {
        if self.tiler.budget.is_spent() {
            return;
        }
        match self.next_step(&job, pass) {
            Step::Run(bounds) if pass == Pass::Groups => self.fold_groups(&job, &bounds),
            Step::Run(bounds) if pass == Pass::Lines => self.tiler.push(self.fold_lines(&job, &bounds)),
            Step::Run(bounds) => self.tiler.push(self.walk(&job, &bounds, pass)),
            Step::Cut(cut) if pass == Pass::Groups => self.cut_groups(&job, cut),
            Step::Cut(cut) if pass == Pass::Lines && self.roles[cut.axis] == Role::List && !self.can_resume(&job) => {
                self.cover(job, Pass::Groups);
            }
            Step::Cut(cut) => {
                if self.roles[cut.axis] == Role::List && self.clears(&job, pass) {
                    self.clear_if_unpooling(&job);
                }
                self.cover_halves(&job, cut, pass);
            }
            Step::Stage(operand) => self.stage(job, operand, pass),
        }
    }

    pub(super) fn cover_halves(&mut self, job: &Job, cut: Cut, pass: Pass) {
        let halves = cut.apply(job);
        for half in &halves {
            let part = self.tiler.budget.begin(half, &halves);
            self.cover(half.clone(), pass);
            self.tiler.budget.end(part);
        }
    }

    fn next_step(&self, job: &Job, pass: Pass) -> Step {
        let too_large = match pass {
            Pass::Groups => self.cut_for_sorting(job),
            _ => self.cut_for_time(job, pass),
        };
        if let Some(cut) = self.cut_between_chunks(job).or(too_large) {
            return Step::Cut(cut);
        }
        let room = Target { storage_bindings: self.target.storage_bindings - FURTHER_BINDINGS, ..self.target.clone() };
        let misfit = match bind(job, &room) {
            Ok(bounds) => return Step::Run(bounds),
            Err(misfit) => misfit,
        };
        let operands = || job.operands.iter().enumerate().filter(|(_, it)| matches!(it.home, Home::Chunks(_)));
        let small = |operand: &Operand| self.can_stage(job, operand);
        let chunks = |operand| touched(job, operand);
        // The table comes last, since each of its pieces has to read all the indices of a tile again.
        let culprit = match misfit {
            Misfit::Aliased(_) => operands().max_by_key(|(_, it)| (it.side == Side::Results, it.writes)),
            Misfit::TooManyChunks => {
                operands().max_by_key(|(_, it)| (chunks(it).len() > 1, it.side == Side::Results, chunks(it).len()))
            }
        };
        let (index, operand) = culprit.unwrap_or((0, job.x()));
        let alone = pass != Pass::Groups && operands().filter(|(_, it)| chunks(it).len() > 1).count() == 1;
        match misfit {
            Misfit::Aliased(_) if small(operand) => Step::Stage(index),
            Misfit::Aliased(_) => Step::Cut(Cut::middle(job, job.axes_by_span(operand)[0], Side::Results)),
            _ if operand.side == Side::Results && small(operand) && !alone => Step::Stage(index),
            _ => Step::Cut(Cut::at_seam(job, operand, chunks(operand)[chunks(operand).len() / 2].first)),
        }
    }

    /// The list of short lines is cut last, since its parts would have to be sorted.
    fn cut_for_time(&self, job: &Job, pass: Pass) -> Option<Cut> {
        let wanted = |axis: usize| pass != Pass::Lines || self.roles[axis] != Role::List;
        let long = (0..job.axes.len()).filter(|&axis| len(&job.axes[axis].results) > 1);
        let axis = long.max_by_key(|&axis| (wanted(axis), len(&job.axes[axis].results)))?;
        let too_long = job.results() > self.target.tuning.dispatch_visits
            || self.accesses(job) > DISPATCH_TRAFFIC / access_bytes(pass);
        too_long.then(|| Cut::middle(job, axis, Side::Results))
    }

    /// The rows or single elements of a tile that are each addressed by themselves.
    pub(super) fn accesses(&self, job: &Job) -> u64 {
        job.addressed().map_or(0, |addressed| {
            let row = self.axes(Role::Column).into_iter().find(|&axis| addressed.strides[axis].abs() == 1);
            job.results() / row.map_or(1, |axis| job.extent(axis))
        })
    }

    /// Halves an axis of the first of `roles` that has a long one: the outermost of a list, to keep its order, and else
    /// the outermost in the memory of the operand with the most chunks, or of the table.
    pub(super) fn halve(&self, job: &Job, roles: &[Role]) -> Option<Cut> {
        let table = job.addressed()?;
        let widest = seamed(job).max_by_key(|(_, chunks)| chunks.len()).map_or(table, |(at, _)| &job.operands[at]);
        roles.iter().find_map(|&role| {
            let long = self.axes(role).into_iter().filter(|&axis| job.extent(axis) > 1);
            let leader = if matches!(role, Role::Line | Role::Column) { widest } else { table };
            let place = |axis: usize| [leader, table].map(|operand| operand.strides[axis].unsigned_abs());
            let axis = long.max_by_key(|&axis| (place(axis), job.axes[axis].position_stride))?;
            Some(Cut::middle(job, axis, if role == Role::Span { Side::Taps } else { Side::Results }))
        })
    }

    /// Parts the lines or columns of an operand that has too many chunks, unless another can be staged instead. Left for
    /// later, each piece of the other operands would reach into all of those chunks.
    fn cut_between_chunks(&self, job: &Job) -> Option<Cut> {
        let stages = |operand: &Operand| operand.side == Side::Results && self.can_stage(job, operand);
        let needed = seamed(job).any(|(_, chunks)| chunks.len() > WIDE_CHUNKS)
            && !seamed(job).any(|(operand, _)| stages(&job.operands[operand]));
        Cut::at_middle_seam(job).filter(|cut| needed && matches!(self.roles[cut.axis], Role::Line | Role::Column))
    }

    fn can_stage(&self, job: &Job, operand: &Operand) -> bool {
        operand.bytes(&job.axes) <= self.scratch_bytes() / 2
    }

    fn stage(&mut self, job: Job, index: usize, pass: Pass) {
        let original = &job.operands[index];
        let copy = original.in_scratch(&job.axes, self.slot(original.name));
        if !(original.writes && pass == Pass::Gather && self.spans_all(&job)) {
            self.tiler.cover(job.copying(original, &copy));
        }
        let mut staged = job.clone();
        staged.operands[index] = copy.clone();
        self.cover(staged, pass);
        if original.writes {
            self.tiler.cover(job.copying(&copy, original));
        }
    }

    /// Whether every valid index is inside this tile's span.
    pub(super) fn spans_all(&self, job: &Job) -> bool {
        self.count(job, Role::Span) == self.indexing.len
    }
}
