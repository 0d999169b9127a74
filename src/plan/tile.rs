//! Cuts a job into tiles that can be bound, merging states or staging through scratch where cutting is not enough.

use std::sync::Arc;

use super::backward;
use super::bind::{Bound, Misfit, bind, seamed};
use super::budget::Budget;
use super::common_taps::LongWindows;
use super::cut::Cut;
use super::factor::{Factoring, Split};
use super::fold::Folding;
use super::job::{Axis, Job, Side, len};
use super::launch::Walk;
use super::stencil;
use super::transpose::Transposing;
use super::{Dispatch, Plan, Request, Slot, Target};
use crate::Result;
use crate::kernel::{Kernel, Operator};
use crate::op::IndexForm;

/// How many parts one merge takes: more would need more scratch, fewer more passes.
const FAN_IN: std::ops::RangeInclusive<u64> = 4..=32;

/// Scratch buffers halve in size after each this many, which bounds the total however deep merges nest.
const SCRATCH_OF_ONE_SIZE: u32 = 3;

/// Room for one element or state, whatever the depth.
const LEAST_SCRATCH_BYTES: u64 = 64;

/// States that are this many times smaller than their tile cost less to merge than wide offsets cost to resolve.
const CHEAP_STATES: u64 = 64;

/// The most instructions in one dispatch of a stencil: some milliseconds on a large GPU, far from a small one's watchdog.
const DISPATCH_INSTRUCTIONS: u64 = 1 << 36;

pub(super) struct Tiler<'a> {
    target: &'a Target,
    plan: Plan,
    pub budget: Budget,
    /// Dispatches share their kernels, which are most of their size.
    kernels: foldhash::HashSet<Arc<Kernel>>,
    /// Scratch buffers form a stack; this many hold something that is still needed.
    scratch_in_use: u32,
}

/// What to do with a tile.
enum Step {
    Run(Box<dyn Walk>, Vec<Bound>),
    Passes(Box<[Job; 2]>),
    Split(Split),
    Cut(Cut),
    /// Move this operand through scratch.
    Stage(usize),
    /// Find the norms of an Lp pool's windows first, with this operator.
    FindNorms(Operator),
}

impl<'a> Tiler<'a> {
    pub fn new(request: &Request, target: &'a Target) -> Self {
        let (plan, kernels) = Default::default();
        Self { target, plan, budget: Budget::of(request), kernels, scratch_in_use: 0 }
    }

    pub fn finish(self) -> Result<Plan> {
        self.budget.check().map(|()| self.plan)
    }

    /// Appends dispatches that compute every result of `job`.
    pub fn cover(&mut self, job: Job) {
        if job.results() == 0 || self.budget.is_spent() {
            return;
        }
        if job.taps_per_result() == 0 {
            return self.with_scratch(|tiler, slot| tiler.carry_out(job.without_taps(slot)));
        }
        self.carry_out(job);
    }

    fn carry_out(&mut self, job: Job) {
        match self.next_step(&job) {
            Step::Run(walk, bounds) if walk.parts() == 1 => self.push(walk.dispatch(&job, &bounds, self.target)),
            Step::Run(walk, bounds) => self.run_in_parts(&job, &*walk, bounds),
            Step::Passes(passes) => self.with_scratch(|tiler, _| passes.into_iter().for_each(|pass| tiler.cover(pass))),
            Step::Split(split) => self.merge_split(&job, split),
            Step::Cut(cut) if cut.side == Side::Taps => self.merge_cut(&job, cut),
            Step::Cut(cut) => self.cover_halves(&job, cut),
            Step::Stage(operand) => self.stage(job, operand),
            Step::FindNorms(operator) => self.with_scratch(|tiler, norms| {
                tiler.with_scratch(|tiler, ties| {
                    backward::with_norms(job, operator, [norms, ties]).into_iter().for_each(|step| tiler.cover(step));
                });
            }),
        }
    }

    fn cover_halves(&mut self, job: &Job, cut: Cut) {
        self.cover_pieces(&cut.apply(job));
    }

    fn cover_pieces(&mut self, pieces: &[Job]) {
        for piece in pieces {
            let part = self.budget.begin(piece, pieces);
            self.cover(piece.clone());
            self.budget.end(part);
        }
    }

    fn next_step(&self, job: &Job) -> Step {
        if let Some(step) = self.step_sharing_work(job) {
            return step;
        }
        // The first inputs have the fewest readers, so samples of a backward pass would be late to show its size.
        self.budget.foresee(backward::fewest_terms(job) / self.target.tuning.dispatch_visits);
        if let Some(operator) = backward::missing_norms(job) {
            let room = (self.scratch_bytes() / operator.state_bytes()).max(1);
            return backward::for_arithmetic(job, room).map_or(Step::FindNorms(operator), Step::Cut);
        }
        match bind(job, self.target) {
            Ok(bounds) => self.cut_to_run_narrow(job).map_or_else(|| self.step_when_bound(job, bounds), Step::Cut),
            Err(Misfit::Aliased(output)) if job.operand_bytes(output) <= self.scratch_bytes() => Step::Stage(output),
            Err(Misfit::Aliased(_)) => Step::Cut(Cut::smaller(job)),
            Err(Misfit::TooManyChunks) => self.step_to_fewer_chunks(job),
        }
    }

    /// For a job that would otherwise take time in proportion to the square of its size.
    fn step_sharing_work(&self, job: &Job) -> Option<Step> {
        let (tuning, slot) = (&self.target.tuning, self.scratch_in_use);
        if job.visits() < tuning.specialize_from {
            return None;
        }
        let passes = if job.backward.is_some() {
            backward::separate::passes(job, slot)?
        } else {
            let windows = LongWindows::of(job, tuning)?;
            if let Some(cut) = windows.cut(job) {
                return Some(Step::Cut(cut));
            }
            windows.passes(job, slot)
        };
        let (axes, between) = (&passes[0].axes, passes[0].y());
        if between.bytes(axes) <= self.scratch_bytes() {
            return Some(Step::Passes(passes));
        }
        let axis = passes[0].axes_by_span(between).into_iter().find(|&axis| len(&job.axes[axis].results) > 1)?;
        Some(Step::Cut(Cut::middle(job, axis, Side::Results)))
    }

    /// A cut at a seam, where that is faster than running wide across it.
    fn cut_to_run_narrow(&self, job: &Job) -> Option<Cut> {
        let cut = Cut::at_middle_seam(job)?;
        let states = if cut.side == Side::Taps { job.results().saturating_mul(job.operator.state_bytes()) } else { 0 };
        // Each load chooses its chunk, so windows that overlap pay more often.
        let loaded = job.bytes().max(job.visits().saturating_mul(job.x().size()));
        (loaded > self.target.tuning.wide_bytes && states < job.bytes() / CHEAP_STATES).then_some(cut)
    }

    /// With seams in one operand only, the pieces are as many as its chunks, not as the pairs of chunks.
    fn step_to_fewer_chunks(&self, job: &Job) -> Step {
        let smallest = seamed(job).rev().map(|(operand, _)| operand).min_by_key(|&it| job.operand_bytes(it));
        match smallest.filter(|&it| seamed(job).count() > 1 && job.operand_bytes(it) <= self.roomy_scratch_bytes()) {
            Some(operand) => Step::Stage(operand),
            None => Step::Cut(Cut::at_middle_seam(job).unwrap_or_else(|| Cut::smaller(job))),
        }
    }

    fn step_when_bound(&self, job: &Job, bounds: Vec<Bound>) -> Step {
        if let Some(backward) = job.backward {
            return match backward.walk(job, &bounds, self.target) {
                Ok(walk) if walk.parts() <= self.parts_that_fit(job).max(1) => Step::Run(walk, bounds),
                Ok(_) => Step::Cut(Cut::smaller(job)),
                Err(cut) => Step::Cut(cut),
            };
        }
        if let Some(cut) = Cut::for_windows(job) {
            return Step::Cut(cut);
        }
        if let Some(step) = self.step_sharing_taps(job, &bounds) {
            return step;
        }
        if job.results().saturating_mul(job.taps_per_result().max(1)) > self.target.tuning.dispatch_visits {
            return Step::Cut(Cut::smaller(job));
        }
        if let Some(transposing) = Transposing::choose(job, self.target) {
            return Step::Run(Box::new(transposing), bounds);
        }
        let folding = Folding::choose(job, self.target);
        if folding.parts() > self.parts_that_fit(job).max(1) {
            return Step::Cut(Cut::smaller(job));
        }
        folding.peel(job, &bounds, &self.target.tuning).map_or_else(|| Step::Run(Box::new(folding), bounds), Step::Cut)
    }

    /// A way to fold windows without visiting each tap of each result by itself.
    fn step_sharing_taps(&self, job: &Job, bounds: &[Bound]) -> Option<Step> {
        let tuning = &self.target.tuning;
        if job.visits() < tuning.specialize_from || !job.axes.iter().any(Axis::is_window) {
            return None;
        }
        let factoring = Factoring::of(job, self.scratch_in_use);
        let between = if let Some(Factoring::Passes(passes)) = &factoring {
            passes[0].y().bytes(&passes[0].axes)
        } else {
            job.bytes()
        };
        let budget = between.saturating_mul(2).saturating_add(job.bytes()).saturating_mul(tuning.stencil_instructions);
        // The second pass for compact indices cannot be a stencil, so it is slower than the budget assumes.
        let always = factoring.is_none() || job.position_form == IndexForm::Window;
        Some(match (self.budget.stencil(|| stencil::cheapest(job, bounds, self.target)), factoring) {
            (Some((dispatch, cost)), _) if always || cost <= budget => match Cut::between_windows(job) {
                Some(cut) if cost > DISPATCH_INSTRUCTIONS => Step::Cut(cut),
                _ => Step::Run(Box::new(dispatch), bounds.to_vec()),
            },
            (_, None) => return None,
            (_, Some(Factoring::Split(split))) => Step::Split(split),
            (_, Some(Factoring::Passes(passes))) if between <= self.roomy_scratch_bytes() => Step::Passes(passes),
            _ => Cut::between_windows(job)
                .map(Step::Cut)
                .or_else(|| Split::longest(job).map(Step::Split))
                .unwrap_or_else(|| Step::Cut(Cut::smaller(job))),
        })
    }

    /// One dispatch emits the states of all parts, and a second merges them.
    fn run_in_parts(&mut self, job: &Job, walk: &dyn Walk, mut bounds: Vec<Bound>) {
        self.with_scratch(|tiler, slot| {
            let states = job.states(slot);
            let emitting = job.emitting(states.clone());
            bounds.truncate(emitting.operands.len() - 1);
            bounds.push(Bound::scratch(slot, &states, walk.parts() * job.results()));
            tiler.push(walk.dispatch(&emitting, &bounds, tiler.target));
            tiler.cover(job.merging(&states, walk.parts()));
        });
    }

    fn merge_split(&mut self, job: &Job, split: Split) {
        if self.parts_that_fit(job) < *FAN_IN.start() && job.results() > 1 {
            return self.cover_halves(job, Cut::between_windows(job).unwrap_or_else(|| Cut::smaller(job)));
        }
        self.with_scratch(|tiler, slot| tiler.merge(job, split.apply(&job.emitting(job.states(slot))).into(), slot));
    }

    fn merge_cut(&mut self, job: &Job, cut: Cut) {
        let room = self.roomy_scratch_bytes() / job.operator.state_bytes() / job.results();
        let (slot, most) = (self.reserve_scratch(), room.clamp(*FAN_IN.start(), *FAN_IN.end()));
        let pieces = (room > 1 || job.results() == 1).then(|| self.pieces(job.emitting(job.states(slot)), cut, most));
        self.scratch_in_use -= 1;
        match pieces.filter(|pieces| pieces.len() as u64 <= room || job.results() == 1) {
            Some(pieces) => self.with_scratch(|tiler, slot| tiler.merge(job, pieces, slot)),
            None => self.cover_halves(job, Cut::smaller(job)),
        }
    }

    /// Folds pieces of the taps one after another into `slot`, and merges their states.
    fn merge(&mut self, job: &Job, mut pieces: Vec<Job>, slot: u32) {
        let parts = pieces.len() as u64;
        for (part, piece) in pieces.iter_mut().enumerate() {
            let sink = piece.operands.len() - 1;
            piece.operands[sink].offset += part as i64 * job.results() as i64;
        }
        self.cover_pieces(&pieces);
        self.cover(job.merging(&job.states(slot), parts));
    }

    /// Applies `cut`, and further cuts of the taps for as long as they give at most `room` pieces.
    fn pieces(&self, job: Job, cut: Cut, room: u64) -> Vec<Job> {
        let halves = cut.apply(&job).into_iter().filter(|half| half.taps_per_result() > 0);
        let split = |half: Job| match (room >= 4).then(|| self.next_step(&half)) {
            Some(Step::Cut(cut)) if cut.side == Side::Taps => self.pieces(half, cut, room / 2),
            _ => vec![half],
        };
        halves.flat_map(split).collect()
    }

    fn stage(&mut self, job: Job, index: usize) {
        self.with_scratch(|tiler, slot| {
            let original = &job.operands[index];
            let mut staged = job.clone();
            staged.operands[index] = original.in_scratch(&job.axes, slot);
            let steps = match original.writes {
                true => [staged.clone(), job.copying(&staged.operands[index], original)],
                false => [job.copying(original, &staged.operands[index]), staged],
            };
            steps.into_iter().for_each(|step| tiler.cover(step));
        });
    }

    /// The size limit of the next scratch buffer.
    fn scratch_bytes(&self) -> u64 {
        let full = self.target.tuning.scratch_bytes.min(self.target.binding_bytes);
        full.unbounded_shr(self.scratch_in_use.saturating_sub(1) / SCRATCH_OF_ONE_SIZE).max(LEAST_SCRATCH_BYTES)
    }

    /// For steps that cost several dispatches each time the buffer is filled, the outermost is twice as large.
    fn roomy_scratch_bytes(&self) -> u64 {
        (self.scratch_bytes() << u32::from(self.scratch_in_use == 0)).min(self.target.binding_bytes)
    }

    fn parts_that_fit(&self, job: &Job) -> u64 {
        self.scratch_bytes() / job.operator.state_bytes() / job.results()
    }

    pub fn with_scratch(&mut self, work: impl FnOnce(&mut Self, u32)) {
        let slot = self.reserve_scratch();
        work(self, slot);
        self.scratch_in_use -= 1;
    }

    /// A scratch buffer that stays the caller's until the end of the plan.
    pub fn reserve_scratch(&mut self) -> u32 {
        self.scratch_in_use += 1;
        self.scratch_in_use - 1
    }

    pub fn push(&mut self, mut dispatch: Dispatch) {
        match self.kernels.get(&dispatch.kernel) {
            Some(known) => dispatch.kernel = known.clone(),
            None => self.kernels.extend([dispatch.kernel.clone()]),
        }
        for binding in &dispatch.bindings {
            if let Slot::Scratch(slot) = binding.slot {
                let sizes = &mut self.plan.scratch;
                sizes.resize(sizes.len().max(slot as usize + 1), 0);
                sizes[slot as usize] = sizes[slot as usize].max(binding.bytes.end);
            }
        }
        self.budget.count_dispatch();
        self.plan.dispatches.push(dispatch);
    }
}
