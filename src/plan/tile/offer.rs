//! The contract between a strategy and the tiler: a strategy looks at a [`Tile`], and may make an [`Offer`].

use super::bind::Bound;
use super::budget::Budget;
use super::scratch::Scratch;
use crate::plan::device::{Target, Work};
use crate::plan::ir::{Axis, Cut, Job, Operand};
use crate::plan::output::Dispatch;

#[derive(Clone, Copy)]
pub struct Tile<'a> {
    pub job: &'a Job,
    /// The bindings of each operand. A rewrite is asked before there are any.
    pub bounds: &'a [Bound],
    pub target: &'a Target,
    pub scratch: &'a Scratch,
    pub budget: &'a Budget,
}

pub struct Offer {
    /// What the whole tile would take.
    pub work: Work,
    pub step: Step,
}

pub enum Step {
    /// The strategy suits the tile, but can only take a smaller one.
    Cut(Cut),
    Stages(Stages),
}

/// Stages that run in order, and the scratch buffers through which they pass values.
pub struct Stages {
    first_slot: u32,
    /// The size of each buffer.
    pub buffers: Vec<u64>,
    pub stages: Vec<Stage>,
}

pub enum Stage {
    Dispatch(Dispatch),
    /// Jobs that are planned in their turn. Several are pieces of one, so the first shows what the others will take.
    Jobs(Vec<Job>),
}

impl Offer {
    pub fn cut(work: Work, cut: Cut) -> Self {
        Self { work, step: Step::Cut(cut) }
    }

    pub fn stages(work: Work, stages: Stages) -> Self {
        Self { work, step: Step::Stages(stages) }
    }
}

impl Stages {
    pub fn new(scratch: &Scratch) -> Self {
        Self { first_slot: scratch.next_slot(), buffers: Vec::new(), stages: Vec::new() }
    }

    /// Adds a scratch buffer, and returns its slot.
    pub fn buffer(&mut self, bytes: u64) -> u32 {
        self.buffers.push(bytes);
        self.first_slot + self.buffers.len() as u32 - 1
    }

    /// Adds a scratch buffer that holds a tile of `operand`, and returns the operand in it.
    pub fn pack(&mut self, operand: &Operand, axes: &[Axis]) -> Operand {
        operand.in_scratch(axes, self.buffer(operand.bytes(axes)))
    }

    pub fn job(&mut self, job: Job) {
        self.pieces([job]);
    }

    pub fn pieces(&mut self, pieces: impl Into<Vec<Job>>) {
        self.stages.push(Stage::Jobs(pieces.into()));
    }

    pub fn dispatch(&mut self, dispatch: Dispatch) {
        self.stages.push(Stage::Dispatch(dispatch));
    }

    /// What the dispatches take, without the jobs.
    pub fn work(&self) -> Work {
        let each =
            self.stages.iter().filter_map(|stage| if let Stage::Dispatch(it) = stage { Some(it.work) } else { None });
        each.fold(Work::default(), |all, work| all + work)
    }

    /// Each of `pieces` folds some of the taps of `job` into its states in the next scratch buffer. Then those are merged.
    pub fn merging(scratch: &Scratch, job: &Job, mut pieces: Vec<Job>) -> Self {
        let (mut stages, count) = (Self::new(scratch), pieces.len() as u64);
        let states = stages.states(job, count);
        for (number, piece) in pieces.iter_mut().enumerate() {
            let place = piece.place_of(states.role);
            piece.operands[place].offset += number as i64 * job.results() as i64;
        }
        stages.pieces(pieces);
        stages.job(job.merging(&states, count));
        stages
    }

    fn states(&mut self, job: &Job, arrays: u64) -> Operand {
        job.states(self.buffer(arrays * job.results() * job.operator.state_bytes()))
    }
}

impl Tile<'_> {
    /// Whether the tile is so small that compiling a kernel for it would take longer than it ever runs.
    pub fn is_small(&self) -> bool {
        self.job.visits() < self.target.tuning.specialize_from
    }

    pub fn price(&self, work: &Work) -> f64 {
        self.target.tuning.profile.picoseconds(work)
    }

    /// How many states for each result fit the next scratch buffer.
    pub fn states_that_fit(&self) -> u64 {
        self.scratch.room() / self.job.operator.state_bytes() / self.job.results()
    }

    /// The offer of one dispatch.
    pub fn offer(&self, dispatch: Dispatch) -> Offer {
        let (mut stages, work) = (Stages::new(self.scratch), dispatch.work);
        stages.dispatch(dispatch);
        Offer::stages(work, stages)
    }

    /// The offer of a kernel that splits the taps of each result among several workgroups, as in split-K.
    ///
    /// With more than one split, the kernel's output is their states, and a second job merges those.
    pub fn offer_in_splits(&self, splits: u64, work: Work, dispatch: impl FnOnce(&Tile) -> Dispatch) -> Offer {
        if splits == 1 {
            return self.offer(dispatch(self));
        }
        if splits > self.states_that_fit() {
            return Offer::cut(work, Cut::smaller(self.job));
        }
        let mut stages = Stages::new(self.scratch);
        let states = stages.states(self.job, splits);
        let job = self.job.emitting(states.clone());
        let mut bounds = self.bounds[..job.operands.len() - 1].to_vec();
        bounds.push(Bound::scratch(self.scratch.next_slot(), &states, splits * job.results()));
        stages.dispatch(dispatch(&Tile { job: &job, bounds: &bounds, ..*self }));
        stages.job(self.job.merging(&states, splits));
        let merging = Work::streaming(2 * stages.buffers[0]);
        Offer::stages(work + merging, stages)
    }
}
