//! Cuts a job into tiles that can be bound, merging states or staging through scratch where cutting is not enough.

use super::backward;
use super::bind::{Bound, Misfit, bind, touched};
use super::cut::Cut;
use super::factor::{Factoring, Split};
use super::fold::Folding;
use super::job::{Job, Side};
use super::launch::Walk;
use super::stencil;
use super::transpose::Transposing;
use super::{Dispatch, Plan, Slot, Target};
use crate::kernel::Operator;

/// How many parts one merge takes: more would need more scratch, fewer more passes.
const FAN_IN: std::ops::RangeInclusive<u64> = 4..=32;

/// Scratch buffers after this many are an eighth of the size, which bounds the total however deep merges nest.
const FULL_SIZE_SCRATCH: u32 = 4;

/// States that are this many times smaller than their tile cost less to merge than wide offsets cost to resolve.
const CHEAP_STATES: u64 = 64;

pub(super) struct Tiler<'a> {
    target: &'a Target,
    plan: Plan,
    /// Scratch buffers form a stack; this many hold something that is still needed.
    scratch_in_use: u32,
}

/// What to do with a tile.
enum Step {
    Run(Box<dyn Walk>, Vec<Bound>),
    Stencil(Dispatch),
    Passes(Box<[Job; 2]>),
    Split(Split),
    Cut(Cut),
    /// Move this operand through scratch.
    Stage(usize),
    /// Find the norms of an Lp pool's windows first, with this operator.
    FindNorms(Operator),
}

impl<'a> Tiler<'a> {
    pub fn new(target: &'a Target) -> Self {
        Self { target, plan: Plan::default(), scratch_in_use: 0 }
    }

    pub fn finish(self) -> Plan {
        self.plan
    }

    /// Appends dispatches that compute every result of `job`.
    pub fn cover(&mut self, job: Job) {
        if job.results() == 0 {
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
            Step::Stencil(dispatch) => self.push(dispatch),
            Step::Passes(passes) => self.with_scratch(|tiler, _| passes.into_iter().for_each(|pass| tiler.cover(pass))),
            Step::Split(split) => self.merge_pieces(&job, |_, job, _| split.apply(&job).into()),
            Step::Cut(cut) if cut.side == Side::Taps => {
                self.merge_pieces(&job, |tiler, job, room| tiler.pieces(job, cut, room))
            }
            Step::Cut(cut) => cut.apply(&job).into_iter().for_each(|half| self.cover(half)),
            Step::Stage(operand) => self.stage(job, operand),
            Step::FindNorms(operator) => self.with_scratch(|tiler, norms| {
                tiler.with_scratch(|tiler, ties| {
                    backward::with_norms(job, operator, [norms, ties]).into_iter().for_each(|step| tiler.cover(step));
                });
            }),
        }
    }

    fn next_step(&self, job: &Job) -> Step {
        if let Some(operator) = backward::missing_norms(job) {
            let room = (self.scratch_bytes() / operator.state_bytes()).max(1);
            return backward::for_arithmetic(job, room).map_or(Step::FindNorms(operator), Step::Cut);
        }
        let seamed = job.operands.iter().map(|operand| (operand, touched(job, operand))).filter(|it| it.1.len() > 1);
        let seam_cut = (seamed.clone().max_by_key(|(_, chunks)| chunks.len()))
            .map(|(operand, chunks)| Cut::at_seam(job, operand, chunks[chunks.len() / 2].first));
        let stage = |operand: usize| {
            (job.operands[operand].bytes(&job.axes) <= self.scratch_bytes()).then_some(Step::Stage(operand))
        };
        match (bind(job, self.target), seam_cut) {
            (Ok(_), Some(cut)) if self.beats_running_wide(job, cut) => Step::Cut(cut),
            (Ok(bounds), _) => self.step_when_bound(job, bounds),
            (Err(Misfit::Aliased(output)), _) => stage(output).unwrap_or_else(|| Step::Cut(Cut::smaller(job))),
            (Err(Misfit::TooManyChunks), cut) => {
                // With seams in one operand only, the pieces are as many as its chunks, not as the pairs of chunks.
                let several = (0..job.operands.len()).rev().filter(|&it| touched(job, &job.operands[it]).len() > 1);
                let smallest = several.min_by_key(|&operand| job.operands[operand].bytes(&job.axes));
                (smallest.filter(|_| seamed.count() > 1).and_then(stage))
                    .unwrap_or_else(|| Step::Cut(cut.unwrap_or_else(|| Cut::smaller(job))))
            }
        }
    }

    fn beats_running_wide(&self, job: &Job, cut: Cut) -> bool {
        let states = if cut.side == Side::Taps { job.results().saturating_mul(job.operator.state_bytes()) } else { 0 };
        job.bytes() > self.target.tuning.wide_bytes && states < job.bytes() / CHEAP_STATES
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
        if job.visits() < tuning.specialize_from {
            return None;
        }
        let factoring = Factoring::of(job, self.scratch_in_use);
        let between = if let Some(Factoring::Passes(passes)) = &factoring {
            passes[0].y().bytes(&passes[0].axes)
        } else {
            job.bytes()
        };
        let budget = between.saturating_mul(2).saturating_add(job.bytes()).saturating_mul(tuning.stencil_instructions);
        Some(match (stencil::cheapest(job, bounds, self.target), factoring) {
            (Some((dispatch, cost)), factoring) if factoring.is_none() || cost <= budget => Step::Stencil(dispatch),
            (_, Some(Factoring::Split(split))) => Step::Split(split),
            (_, Some(Factoring::Passes(passes))) if between <= self.bytes_between_passes() => Step::Passes(passes),
            (_, factoring) => factoring.map(|_| Step::Cut(Cut::smaller(job)))?,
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

    /// Folds pieces of the taps one after another, and merges their states.
    fn merge_pieces(&mut self, job: &Job, pieces: impl FnOnce(&Self, Job, u64) -> Vec<Job>) {
        let room = self.parts_that_fit(job).min(*FAN_IN.end());
        if room < *FAN_IN.start() && job.results() > 1 {
            return Cut::smaller(job).apply(job).into_iter().for_each(|half| self.cover(half));
        }
        self.with_scratch(|tiler, slot| {
            let states = job.states(slot);
            let pieces = pieces(tiler, job.emitting(states.clone()), room.max(2));
            let parts = pieces.len() as u64;
            for (part, mut piece) in pieces.into_iter().enumerate() {
                let sink = piece.operands.len() - 1;
                piece.operands[sink].offset += part as i64 * job.results() as i64;
                tiler.cover(piece);
            }
            tiler.cover(job.merging(&states, parts));
        });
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
        if self.scratch_in_use < FULL_SIZE_SCRATCH { full } else { full / 8 }
    }

    /// Each pair of passes costs two dispatches, so the outermost get twice the room.
    fn bytes_between_passes(&self) -> u64 {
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

    pub fn push(&mut self, dispatch: Dispatch) {
        for binding in &dispatch.bindings {
            if let Slot::Scratch(slot) = binding.slot {
                let sizes = &mut self.plan.scratch;
                sizes.resize(sizes.len().max(slot as usize + 1), 0);
                sizes[slot as usize] = sizes[slot as usize].max(binding.bytes.end);
            }
        }
        self.plan.dispatches.push(dispatch);
    }
}
