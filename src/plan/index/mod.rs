//! Plans gathers and scatters.
//!
//! An operation is one [`Job`] whose axes have a [`Role`] each. The tensor that is addressed, `table`, lies on the side
//! of the taps: a tile covers a span of the indexed dimensions and skips the indices outside it, so that every offset
//! in a kernel is a u32 however large the table is.
//!
//! Writes take one of four routes. Short lines are folded in workgroup memory, with integer atomics. Otherwise a
//! constant is stored as it is. Where the order of the sources does not matter and the destination is not much larger
//! than the list, they claim cells in scratch. All else is sorted by destination and folded in groups.

mod claims;
mod groups;
mod lines;
mod lower;
mod sort;
mod tile;
mod walk;

use std::sync::Arc;

use super::job::{Axis, Job, Operand, Side, len};
use super::tile::Tiler;
use super::{Check, ONE_ROUND_POSITIONS, Plan, Request, STATUS_WORDS, Target, first_bad_index};
use crate::kernel::{Holds, Operator, Param, Pass, Updating, WORD};
use crate::op::{Indexing, Update};
use crate::{DType, Error, Result};

/// What moving along an axis does.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Role {
    /// Moves through the table, under the same index.
    Column,
    /// Moves through the table, to a line with indices of its own.
    Line,
    /// Moves to the next index of a line.
    List,
    /// An indexed dimension of the table.
    Span,
}

struct Planner<'a> {
    indexing: &'a Indexing,
    index_type: DType,
    update: Updating,
    /// Elements of the table that no index names become zero.
    unpools: bool,
    roles: Vec<Role>,
    /// The length of each axis before any cut.
    whole: Vec<u64>,
    /// The job that checks every index, until it has been planned.
    check: Option<Job>,
    /// Whether short lines notice bad indices themselves, for a search that follows.
    lines_check: bool,
    floors: Option<claims::Floors>,
    /// Whether room is taken from the sort, to carry more states from one part of a list to the next.
    short_sorts: bool,
    /// The name of each scratch buffer, and its slot.
    scratch: Vec<(&'static str, u32)>,
    target: &'a Target,
    tiler: Tiler<'a>,
}

/// The plan of a scatter that does `update`, or else of a gather, after what `tiler` already has.
pub(super) fn plan<'a>(
    mut tiler: Tiler<'a>,
    indexing: &'a Indexing,
    update: Option<Update>,
    request: &Request,
    target: &'a Target,
) -> Result<Plan> {
    let (index, unpools) = (&request.inputs[0].view, update == Some(Update::Unpool));
    if unpools && index.layout.is_empty() {
        let output = &request.outputs[0];
        tiler.cover(zeroing(output.view.dtype, &output.view.layout.shape, Operand::output("y", output)));
    }
    let listed_len = indexing.as_given(&index.layout).len();
    if listed_len == 0 {
        return tiler.finish();
    }
    let (job, roles) = lower::job(indexing, update, request, target);
    super::require_features(&job, target)?;
    let mut planner = Planner {
        indexing,
        index_type: index.dtype,
        update: lower::updating(update),
        unpools,
        roles,
        whole: job.axes.iter().map(|axis| len(axis.range(Side::Taps))).collect(),
        check: None,
        lines_check: false,
        floors: None,
        short_sorts: false,
        scratch: Vec::new(),
        target,
        tiler,
    };

    let in_round = |mut job: Job, first_round_done: bool| {
        job.constants.set("first_round_done", Param::Word(first_round_done.into()));
        job
    };
    let two_rounds = listed_len > ONE_ROUND_POSITIONS || target.force_wide;
    let mut search = two_rounds.then(|| in_round(only_indices(&job), true));
    let job = in_round(job, !two_rounds);
    planner.check = Some(only_indices(&job));
    match update {
        _ if index.layout.is_empty() => planner.check_first(),
        None => planner.gather(job, request.fresh),
        // Nobody can read a fresh output after a failure, so it need not wait for a check.
        Some(_) if unpools && request.fresh && !two_rounds && planner.suits_lines(&job) => {
            (search, planner.lines_check) = (planner.check.take(), true);
            planner.cover(job, Pass::Lines);
        }
        Some(_) if planner.suits_lines(&job) => planner.write_after_check(job, Pass::Lines),
        Some(_) if planner.suits_claims(&job) => planner.claim(job),
        Some(Update::Fill(_)) => planner.write_after_check(job, Pass::Store),
        Some(_) => planner.sort_and_fold(job),
    }
    search.into_iter().for_each(|search| planner.cover(search, Pass::Search));
    let check = RangeCheck { indexing: indexing.clone(), wipes: update.is_none() || unpools };
    Ok(Plan { check: Some(Arc::new(check)), ..planner.tiler.finish()? })
}

#[derive(Debug)]
struct RangeCheck {
    indexing: Indexing,
    wipes: bool,
}

impl Check for RangeCheck {
    fn error(&self, status: [u32; STATUS_WORDS]) -> Option<Error> {
        first_bad_index(status).map(|(value, position)| self.indexing.out_of_range(value, position))
    }

    fn wipes_outputs(&self) -> bool {
        self.wipes
    }
}

impl Planner<'_> {
    /// Passes that read indices check them too, which is enough unless the table is written before the last is read.
    fn check_first(&mut self) {
        if let Some(check) = self.check.take() {
            self.cover(check, Pass::Check);
        }
    }

    fn write_after_check(&mut self, job: Job, pass: Pass) {
        self.check_first();
        self.cover(job, pass);
    }

    /// Nobody can read a `fresh` output after a failure, so only another is wiped.
    fn gather(&mut self, job: Job, fresh: bool) {
        let output = job.without("table").without("index");
        self.cover(job, Pass::Gather);
        if !fresh {
            self.cover(output, Pass::Wipe);
        }
    }

    /// Whether a pass rewrites all of this tile of the table, so that it can store an unpool's zeros on its way.
    fn clears(&self, job: &Job, pass: Pass) -> bool {
        let whole_list = self.axes(Role::List).into_iter().all(|axis| job.extent(axis) == self.whole[axis]);
        self.unpools && whole_list && matches!(pass, Pass::Lines | Pass::Settle)
    }

    fn clear_if_unpooling(&mut self, job: &Job) {
        if self.unpools {
            let len = |axis: usize| if self.roles[axis] == Role::List { 1 } else { job.extent(axis) };
            let (shape, table) = (Vec::from_iter((0..job.axes.len()).map(len)), job.operand("table"));
            let table = Operand { offset: table.origin(&job.axes), ..table.clone() };
            self.tiler.cover(zeroing(job.operator.input, &shape, table));
        }
    }

    /// Updates this tile of the table from what has been collected in scratch. If that names sources, the job has them.
    fn settle(&mut self, job: &Job, collected: &[Operand]) {
        let mut settling = job.without("index");
        for (axis, role) in settling.axes.iter_mut().zip(&self.roles) {
            match role {
                Role::Span => *axis = Axis { results: axis.taps.clone(), ..Axis::kept(0) },
                Role::List => *axis = Axis { taps: axis.results.clone(), ..Axis::reduced(0) },
                Role::Column | Role::Line => {}
            }
        }
        settling.operands.extend(collected.iter().map(|operand| Operand { writes: false, ..operand.clone() }));
        for operand in &mut settling.operands {
            operand.side = if operand.name == "source" { Side::Taps } else { Side::Results };
        }
        self.cover(settling, Pass::Settle);
    }

    /// This tile of `operand` in the scratch buffer of its name, which is cleared.
    fn zeroed(&mut self, job: &Job, operand: &Operand) -> Operand {
        let packed = operand.in_scratch(&job.axes, self.slot(operand.name));
        let words = Operand { holds: Holds::Elements(WORD), offset: 0, strides: vec![1], ..packed.clone() };
        self.tiler.cover(zeroing(DType::U32, &[packed.bytes(&job.axes) / WORD], words));
        packed
    }

    fn slot(&mut self, name: &'static str) -> u32 {
        let known = self.scratch.iter().find(|(other, _)| *other == name).map(|&(_, slot)| slot);
        known.unwrap_or_else(|| {
            let slot = self.tiler.reserve_scratch();
            self.scratch.push((name, slot));
            slot
        })
    }

    /// The unit of the scratch bound: two for each side of a sort, and one each for partial results, for cells or
    /// carried states, and for the staged operands together. Short sorts leave two of theirs to carried states.
    fn scratch_bytes(&self) -> u64 {
        self.target.tuning.scratch_bytes.min(self.target.binding_bytes / 2)
    }

    /// From the outermost in.
    fn axes(&self, role: Role) -> Vec<usize> {
        (0..self.roles.len()).filter(|&axis| self.roles[axis] == role).collect()
    }

    /// The coordinates that a tile has on all axes of a role.
    fn count(&self, job: &Job, role: Role) -> u64 {
        self.axes(role).into_iter().map(|axis| job.extent(axis)).product()
    }

    /// The tile with only the first coordinate on the axes of a role.
    fn collapsed(&self, job: &Job, role: Role) -> Job {
        job.collapsed(self.axes(role))
    }

    fn strides_on(&self, operand: &Operand, wanted: impl Fn(Role) -> bool) -> Vec<i64> {
        operand.strides.iter().zip(&self.roles).map(|(&stride, &role)| if wanted(role) { stride } else { 0 }).collect()
    }
}

impl Job {
    fn operand(&self, name: &str) -> &Operand {
        &self.operands[self.operands.iter().take_while(|operand| operand.name != name).count()]
    }

    fn has(&self, name: &str) -> bool {
        self.operands.iter().any(|operand| operand.name == name)
    }

    /// What an index addresses: the table, or what stands in for it.
    fn addressed(&self) -> Option<&Operand> {
        self.operands.iter().find(|operand| operand.side == Side::Taps)
    }

    fn extent(&self, axis: usize) -> u64 {
        len(self.axes[axis].range(Side::Taps))
    }

    fn with(mut self, operand: Operand) -> Self {
        self.operands.push(operand);
        self
    }

    fn without(&self, name: &str) -> Self {
        let operands = self.operands.iter().filter(|operand| operand.name != name).cloned().collect();
        Self { operands, ..self.clone() }
    }

    fn collapsed(&self, axes: impl IntoIterator<Item = usize>) -> Self {
        let mut job = self.clone();
        axes.into_iter().for_each(|axis| job.axes[axis].results.end = job.axes[axis].results.start + 1);
        job
    }
}

/// The job that visits each index once. Its kernels serve every type of table.
fn only_indices(job: &Job) -> Job {
    let index = job.operand("index");
    let listed = job.collapsed((0..job.axes.len()).filter(|&axis| index.strides[axis] == 0));
    Job { operator: no_operator(), operands: vec![index.clone()], ..listed }
}

fn no_operator() -> Operator {
    Operator::cast(DType::U32, DType::U32)
}

/// A copy with no taps stores zeros.
pub(super) fn zeroing(dtype: DType, shape: &[u64], output: Operand) -> Job {
    let y = Operand { name: "y", side: Side::Results, writes: true, ..output };
    let x = Operand { name: "x", side: Side::Taps, writes: false, ..y.clone() };
    let mut job =
        Job::new(Operator::cast(dtype, dtype), shape.iter().map(|&len| Axis::kept(len)).collect(), vec![x, y]);
    job.push_axis(Axis::reduced(0), 0);
    job
}
