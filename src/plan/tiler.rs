//! The one tiler. It cuts a job until each tile can be bound and some strategy can take it, and carries that out.

use std::sync::Arc;

use super::device::{Strategy, Target};
use super::ir::{Cut, FirstStage, Job, Operand, Pattern, Side, len};
use super::lower::{lower, shared_scratch};
use super::output::{Choice, Dispatch, Plan, Slot};
use super::request::Request;
use super::strategy::{self, Selection};
use super::tile::{Budget, Misfit, Scratch, Stage, Stages, Step, Tile, bind};
use crate::kernel::{Kernel, Pass};
use crate::{DType, Result};

/// The longest dispatch, as the bytes that memory could move meanwhile. That is 3 ms on an H100, and within Windows'
/// two seconds on a GPU with a five-hundredth of its bandwidth.
pub(super) const LONGEST_DISPATCH: u64 = 8 << 30;

/// How many pieces one merge takes: more would need more scratch, fewer more passes.
const FAN_IN: std::ops::RangeInclusive<u64> = 4..=32;

/// States that are this many times smaller than their tile cost less to merge than wide offsets cost to resolve.
const CHEAP_STATES: u64 = 64;

pub(crate) fn plan(request: &Request, target: &Target) -> Result<Plan> {
    let (jobs, check) = lower(request, target)?;
    let mut tiler = Tiler {
        target,
        plan: Plan { check, ..Plan::default() },
        scratch: Scratch::new(target, request),
        budget: Budget::of(request),
        kernels: Default::default(),
    };
    tiler.scratch.take(&shared_scratch(&jobs));
    jobs.iter().for_each(|job| tiler.cover(job));
    tiler.budget.check().map(|()| tiler.plan)
}

struct Tiler<'a> {
    target: &'a Target,
    plan: Plan,
    scratch: Scratch,
    budget: Budget,
    /// Dispatches share their kernels, which are most of their size.
    kernels: foldhash::HashSet<Arc<Kernel>>,
}

/// What to do with a tile, and the offers from which that was chosen.
type Decision = (Step, Vec<(Strategy, f64)>);

impl Tiler<'_> {
    /// Appends dispatches that compute every result of `job`.
    fn cover(&mut self, job: &Job) {
        if job.results() == 0 || self.budget.is_spent() {
            return;
        }
        let tile = Tile { job, bounds: &[], target: self.target, scratch: &self.scratch, budget: &self.budget };
        let (step, offers) = decide(&tile);
        let Stages { buffers, stages, .. } = match step {
            Step::Cut(cut) => stages_of_cut(&tile, cut),
            Step::Stages(stages) => stages,
        };
        if offers.len() > 1 {
            self.plan.choices.push(Choice { dispatch: self.plan.dispatches.len(), offers });
        }
        self.scratch.take(&buffers);
        for stage in stages {
            match stage {
                Stage::Dispatch(dispatch) => self.push(dispatch),
                Stage::Jobs(pieces) => self.cover_pieces(&pieces),
            }
        }
        self.scratch.give_back(buffers.len());
    }

    fn cover_pieces(&mut self, pieces: &[Job]) {
        for piece in pieces {
            let begun = self.budget.begin(piece, pieces);
            self.cover(piece);
            self.budget.end(begun);
        }
    }

    fn push(&mut self, mut dispatch: Dispatch) {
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
        self.plan.picoseconds += self.target.tuning.profile.picoseconds(&dispatch.work);
        self.plan.dispatches.push(dispatch);
    }
}

/// Takes the first step that applies, in the order of the table in docs/architecture.md.
fn decide(tile: &Tile) -> Decision {
    let job = tile.job;
    let forced = |step| (step, Vec::new());
    if job.by_index().is_none() && job.taps_per_result() == 0 && !job.reads_nothing() {
        let mut stages = Stages::new(tile.scratch);
        let placeholder = stages.buffer(job.without_taps(0).x().size());
        stages.job(job.without_taps(placeholder));
        return forced(Step::Stages(stages));
    }
    if let Some(selection) = strategy::select_rewrite(tile) {
        return within_time(tile, selection);
    }
    if let Pattern::PoolGrad(_) = job.pattern {
        // The first inputs have the fewest readers, so the first tiles of a gradient would be late to show its size.
        tile.budget.foresee(job.fewest_visits() / tile.target.tuning.dispatch_visits);
    }
    if let Some([fold, companion]) = job.with_companion() {
        let mut stages = Stages::new(tile.scratch);
        stages.job(fold.simplified());
        stages.job(companion);
        return forced(Step::Stages(stages));
    }
    if let Some(stage) = &job.first_stage {
        return forced(after_first_stage(tile, stage));
    }
    let bounds = match bind(job, tile.target) {
        Ok(bounds) => bounds,
        Err(misfit) => return forced(towards_binding(tile, misfit)),
    };
    if let Some(cut) = cut_to_run_narrow(tile).or_else(|| cut_for_arithmetic(job, tile.target.tuning.dispatch_visits)) {
        return forced(Step::Cut(cut));
    }
    let tile = Tile { bounds: &bounds, ..*tile };
    within_time(&tile, strategy::select_kernel(&tile))
}

/// The selected step, unless one of its dispatches could wake a watchdog.
fn within_time(tile: &Tile, Selection { step, offers }: Selection) -> Decision {
    let too_long = |stage: &Stage| matches!(stage, Stage::Dispatch(dispatch) if dispatch.traffic > LONGEST_DISPATCH);
    match step {
        Step::Stages(ref stages) if stages.stages.iter().any(too_long) => match Cut::shorter(tile.job) {
            Some(cut) => (Step::Cut(cut), Vec::new()),
            None => (step, offers),
        },
        Step::Stages(_) => (step, offers),
        // The halves get their own offers.
        Step::Cut(_) => (step, Vec::new()),
    }
}

/// Runs the first stage of a job into scratch and then the rest, once the tile is small enough for that.
fn after_first_stage(tile: &Tile, stage: &FirstStage) -> Step {
    let job = tile.job;
    let first = stage.for_tile(job);
    let passed = first.operator.stored_types().into_iter().skip(first.outputs().count()).map(DType::size).sum();
    // Windows that are cut between their taps need room for their states too.
    let bytes = if job.is_fold() { passed } else { first.operator.state_bytes() };
    if first.results() > 1 && first.results().saturating_mul(bytes) > tile.scratch.room() {
        let cut = if job.is_fold() { Cut::between_lines(job, &first) } else { None };
        return Step::Cut(cut.unwrap_or_else(|| Cut::fewer_windows(job)));
    }
    let mut stages = Stages::new(tile.scratch);
    let (first, inputs) = stage.placed(job, |operand, axes| stages.pack(operand, axes));
    stages.job(first);
    let rest = job.fed(inputs);
    stages.job(if rest.is_fold() { rest.simplified() } else { rest });
    Step::Stages(stages)
}

/// For a tile that cannot be bound: moves an operand through scratch if one fits, and otherwise cuts.
fn towards_binding(tile: &Tile, misfit: Misfit) -> Step {
    let job = tile.job;
    let (candidates, room) = match misfit {
        Misfit::Aliased(places) => (places.map(|place| &job.operands[place]).to_vec(), tile.scratch.room()),
        Misfit::TooManyChunks => (worth_staging(job), tile.scratch.ample_room()),
    };
    let smallest = candidates.into_iter().min_by_key(|operand| operand.bytes(&job.axes));
    if let Some(operand) = smallest.filter(|operand| operand.bytes(&job.axes) <= room) {
        return Step::Stages(through_scratch(tile, operand));
    }
    let at_seam = Cut::at_middle_seam(job).filter(|_| misfit == Misfit::TooManyChunks);
    Step::Cut(at_seam.unwrap_or_else(|| Cut::smaller(job)))
}

/// With seams in one operand only, cutting gives as many pieces as it has chunks. With several it would give a piece
/// for each pair of chunks.
fn worth_staging(job: &Job) -> Vec<&Operand> {
    let seamed = job.seamed().rev().map(|(operand, _)| operand);
    // The pieces of a sorted list would have to carry their states over, which costs more than a copy.
    let sorts = job.by_index().is_some_and(|job| job.indexed.pass == Some(Pass::Segments));
    if job.seamed().count() == 1 && !sorts {
        return Vec::new();
    }
    // Indices may touch little of their table.
    seamed.filter(|operand| job.by_index().is_none() || operand.side == Side::Results).collect()
}

fn through_scratch(tile: &Tile, original: &Operand) -> Stages {
    let (job, mut stages) = (tile.job, Stages::new(tile.scratch));
    let copy = stages.pack(original, &job.axes);
    let writes_all = job.by_index().is_none_or(|job| job.indexed.pass == Some(Pass::Gather) && job.has_whole_lines());
    if !(original.writes && writes_all) {
        stages.job(job.copying(original, &copy));
    }
    let mut staged = job.clone();
    staged.operands[job.place_of(original.role)] = copy.clone();
    stages.job(staged);
    if original.writes {
        stages.job(job.copying(&copy, original));
    }
    stages
}

/// A cut at a seam, where that is faster than running wide across it.
fn cut_to_run_narrow(tile: &Tile) -> Option<Cut> {
    let job = tile.job;
    let suits = !matches!(job.pattern, Pattern::Indexed(_) | Pattern::Sort(_) | Pattern::Segments(_));
    let cut = Cut::at_middle_seam(job).filter(|_| suits)?;
    let states = if cut.side == Side::Taps { job.results().saturating_mul(job.operator.state_bytes()) } else { 0 };
    // Each load chooses its chunk, so windows that overlap pay more often.
    let loaded = job.bytes().max(job.visits().saturating_mul(job.x().size()));
    (loaded > tile.target.tuning.wide_bytes && states < job.bytes() / CHEAP_STATES).then_some(cut)
}

/// A cut for a tile in which a kernel's arithmetic would overflow. Kernels count up to `most` things.
fn cut_for_arithmetic(job: &Job, most: u64) -> Option<Cut> {
    match job.pattern {
        Pattern::Fold => {
            let axis = job.axes.iter().position(|axis| axis.windows().is_some_and(|it| !it.fit_when_clipped()))?;
            Some(Cut::middle(job, axis, if len(&job.axes[axis].results) > 1 { Side::Results } else { Side::Taps }))
        }
        Pattern::PoolGrad(_) | Pattern::WindowCheck(_) if job.taps() > most => Some(Cut::fewer_windows(job)),
        Pattern::PoolGrad(_) | Pattern::WindowCheck(_) => {
            let unfit = job.axes.iter().position(|axis| axis.windows().is_some_and(|it| !it.fit_whole()));
            let too_many = matches!(job.pattern, Pattern::PoolGrad(_)) && job.visits() > most;
            unfit.map(|axis| Cut::middle(job, axis, job.x().side)).or_else(|| too_many.then(|| Cut::smaller(job)))
        }
        Pattern::Scan(_) | Pattern::Segments(_) | Pattern::OffsetCheck(_) => {
            Cut::shorter(job).filter(|_| job.visits() > most)
        }
        Pattern::Sort(_) => Cut::shorter(job).filter(|_| job.taps() > most),
        Pattern::Indexed(_) => Cut::shorter(job).filter(|_| job.results() > most),
    }
}

fn stages_of_cut(tile: &Tile, cut: Cut) -> Stages {
    if let Some(job) = tile.job.by_index() {
        return strategy::cut_by_index(tile, job, cut);
    }
    match tile.job.pattern {
        Pattern::Scan(scanning) => return strategy::cut_scan(tile, scanning, cut),
        Pattern::Segments(segmenting) => return strategy::cut_segments(tile, segmenting, cut),
        _ => {}
    }
    if cut.side == Side::Taps
        && let Some(stages) = merge_of_cut(tile, cut)
    {
        return stages;
    }
    // Without room for the states of the pieces, the results are cut first.
    let cut = if cut.side == Side::Taps { Cut::smaller(tile.job) } else { cut };
    let mut stages = Stages::new(tile.scratch);
    stages.pieces(cut.apply(tile.job));
    stages
}

fn merge_of_cut(tile: &Tile, cut: Cut) -> Option<Stages> {
    let job = tile.job;
    let piece_bytes = job.results().saturating_mul(job.operator.state_bytes());
    // A lone result cannot be cut, so its few states are always granted.
    let room = if job.results() == 1 { u64::MAX } else { tile.scratch.ample_room() / piece_bytes };
    if room < 2 {
        return None;
    }
    let most = (tile.scratch.ample_room() / piece_bytes).clamp(*FAN_IN.start(), *FAN_IN.end());
    let mut scratch = tile.scratch.clone();
    scratch.take(&[most.min(room) * piece_bytes]);
    let emitting = job.emitting(job.states(tile.scratch.next_slot()));
    let pieces = pieces(&Tile { job: &emitting, scratch: &scratch, ..*tile }, cut, most);
    (pieces.len() as u64 <= room).then(|| Stages::merging(tile.scratch, job, pieces))
}

/// Applies `cut`, and the cuts of the taps that the halves would get, for as long as there are at `most` so many pieces.
fn pieces(tile: &Tile, cut: Cut, most: u64) -> Vec<Job> {
    let mut all = Vec::new();
    for half in cut.apply(tile.job).into_iter().filter(|half| half.taps_per_result() > 0) {
        let tile = Tile { job: &half, ..*tile };
        match (most >= 4).then(|| decide(&tile)) {
            Some((Step::Cut(cut), _)) if cut.side == Side::Taps => all.extend(pieces(&tile, cut, most / 2)),
            _ => all.push(half),
        }
    }
    all
}
