//! The jobs of an index operation.

use std::iter::zip;
use std::ops::Range;

use super::array::Array;
use super::common::zeros;
use crate::kernel::{Divide, Kind, Operator, Pass, Role, Term, Updating, WORD};
use crate::op::{Combine, Indexing, Update};
use crate::plan::device::Target;
use crate::plan::ir::{Axis, IndexAxis, Indexed, Job, Operand, Pattern, Side, len};
use crate::plan::request::{Placed, Request};
use crate::plan::status::ONE_ROUND_POSITIONS;

/// The jobs of a scatter that does `update`, or else of a gather.
pub fn jobs(indexing: &Indexing, update: Option<Update>, request: &Request, target: &Target) -> Vec<Job> {
    let indices = Indices { indexing, placed: &request.inputs[0], target };
    if indices.placed.view.layout.is_empty() {
        let cleared = (update == Some(Update::Unpool)).then(|| zeros(&request.outputs[0]));
        // A list of empty slices is still checked.
        return cleared.into_iter().chain(indices.checks()).collect();
    }
    let job = job(indexing, update, request, target);
    let mut jobs = vec![if update.is_some() { job.clone() } else { job.clone().in_pass(Pass::Gather) }];
    // Nobody can read a fresh output after a failure, so only another is wiped.
    if update.is_none() && !request.fresh {
        jobs.push(job.clone().without(Role::Table).without(Role::Index).in_pass(Pass::Wipe));
    }
    jobs.extend(second_round(&job));
    jobs
}

/// The job that moves the elements, with no pass yet.
pub fn job(indexing: &Indexing, update: Option<Update>, request: &Request, target: &Target) -> Job {
    let (table, moved) = match update {
        Some(_) => (&request.outputs[0], request.inputs.get(1)),
        None => (&request.inputs[1], request.outputs.first()),
    };
    let indices = Indices { indexing, placed: &request.inputs[0], target };
    indices.job(update, &Array::of(table), moved.map(Array::of).as_ref(), &Array::of(indices.placed).whole())
}

/// The search for the first bad index of `job`, if its own passes cannot tell all of that one's position.
fn second_round(job: &Job) -> Option<Job> {
    let whole = job.by_index().filter(|whole| !whole.indexed.first_round_done)?;
    Some(whole.only_indices(Pass::Search).changed(|indexed| indexed.first_round_done = true))
}

/// The indices of an operation.
#[derive(Clone, Copy)]
pub struct Indices<'a> {
    pub indexing: &'a Indexing,
    pub placed: &'a Placed,
    pub target: &'a Target,
}

impl Indices<'_> {
    /// The jobs that only look for a bad one.
    pub fn checks(self) -> Vec<Job> {
        let given = self.indexing.as_given(&self.placed.view.layout);
        if given.is_empty() {
            return Vec::new();
        }
        let ranges = Vec::from_iter(given.shape.iter().map(|&len| 0..len));
        let job = Job::new(Operator::moving(WORD), self.axes(&ranges), vec![self.operand()]);
        let job = self.indexed(job, None, vec![(self.indexing.len, 0)]);
        job.by_index().map(|whole| whole.only_indices(Pass::Check)).into_iter().chain(second_round(&job)).collect()
    }

    /// The job for the indices in `ranges`, with no pass yet. It does `update` to the table from what is `moved`, or
    /// else gathers into that. Its last axis is an indexed one.
    pub fn job(self, update: Option<Update>, table: &Array, moved: Option<&Array>, ranges: &[Range<u64>]) -> Job {
        let dtype = table.dtype;
        let operator = match kind(update, dtype.is_integral()) {
            Kind::Move => Operator::moving(dtype.size()),
            kind => {
                Operator { long: self.target.counts_in_pairs(self.listed()), ..Operator::new(kind, dtype, vec![dtype]) }
            }
        };
        let mut job = Job::new(operator, self.axes(ranges), self.operands(update.is_some(), table, moved));
        if let Some(Update::Fill(scalar) | Update::AddScaled { alpha: scalar }) = update {
            job.constants.scalar = scalar;
        }
        self.indexed(job, update, indexed_dims(self.indexing, table))
    }

    /// How many the caller gave.
    fn listed(self) -> u64 {
        self.indexing.as_given(&self.placed.view.layout).len()
    }

    fn operand(self) -> Operand {
        Operand::new(Role::Index, self.placed, Side::Results)
    }

    /// The table lies on the side of the taps, and does not move along the list.
    fn operands(self, writes: bool, table: &Array, moved: Option<&Array>) -> Vec<Operand> {
        let mut table = Operand { role: Role::Table, writes, ..table.operand.as_input() };
        table.strides[self.indexing.dims.clone()].fill(0);
        match moved.map(|moved| moved.operand.as_output(0)) {
            Some(source) if writes => {
                vec![self.operand(), Operand { role: Role::Source, writes: false, ..source }, table]
            }
            Some(output) => vec![table, self.operand(), output],
            None => vec![self.operand(), table],
        }
    }

    /// A kept axis for each dimension of the index. Positions are those that an error reports.
    fn axes(self, ranges: &[Range<u64>]) -> Vec<Axis> {
        let layout = &self.placed.view.layout;
        let (given, mut axes, mut positions) = (self.indexing.as_given(layout), Vec::new(), 1);
        for dim in (0..layout.rank()).rev() {
            // Of the copies of a bad index the first is reported, so positions need not tell them apart.
            let repeats = layout.strides[dim] == 0 && !self.indexing.dims.contains(&dim);
            let position_stride = if repeats { 0 } else { positions };
            axes.insert(0, Axis { position_stride, ..Axis::kept(ranges[dim].clone()) });
            positions *= given.shape[dim];
        }
        axes
    }

    /// Makes a job of an index operation from one with the index's axes. `lines` are as [`indexed_dims`] gives them.
    fn indexed(self, job: Job, update: Option<Update>, lines: Vec<(u64, i64)>) -> Job {
        let mut job = job.simplified();
        let kinds = add_indexed_axes(&mut job, lines);
        let indexed = Indexed {
            pass: None,
            indexing: self.indexing.clone(),
            index_type: self.placed.view.dtype,
            axes: kinds.into_iter().zip(job.axes.iter().map(|axis| len(axis.range(Side::Taps)))).collect(),
            update: updating(update),
            unpools: update == Some(Update::Unpool),
            checked: false,
            first_round_done: self.listed() <= ONE_ROUND_POSITIONS && !self.target.force_wide,
            bounds: None,
        };
        Job { pattern: Pattern::Indexed(indexed), ..job }
    }
}

/// Adds the indexed axes of the table, and a list axis if there is none. Returns what each axis is.
fn add_indexed_axes(job: &mut Job, lines: Vec<(u64, i64)>) -> Vec<IndexAxis> {
    // A check has no table.
    let table = job.has(Role::Table).then(|| job.place_of(Role::Table));
    let kind =
        |axis: usize| match (table.map(|place| job.operands[place].strides[axis]), job.axes[axis].position_stride) {
            (_, 0) => IndexAxis::Slice,
            (None | Some(0), _) => IndexAxis::List,
            _ => IndexAxis::Batch,
        };
    let mut kinds = Vec::from_iter((0..job.axes.len()).map(kind));
    if !kinds.contains(&IndexAxis::List) {
        job.push_axis(Axis::kept(0..1), 0);
        kinds.push(IndexAxis::List);
    }
    for (len, stride) in lines {
        job.push_axis(Axis::reduced(0..len), 0);
        if let Some(place) = table {
            job.operands[place].strides[kinds.len()] = stride;
        }
        kinds.push(IndexAxis::Indexed);
    }
    kinds
}

/// The lengths and strides of the indexed dimensions, merged where they can be.
fn indexed_dims(indexing: &Indexing, table: &Array) -> Vec<(u64, i64)> {
    let mut dims = vec![(1, 0)];
    for (&len, &stride) in zip(&table.shape, &table.operand.strides).take(indexing.dims.end).skip(indexing.dims.start) {
        match dims.last_mut() {
            _ if len == 1 => {}
            Some(outer) if outer.0 == 1 || outer.1 == stride * len as i64 => *outer = (outer.0 * len, stride),
            _ => dims.push((len, stride)),
        }
    }
    dims
}

pub fn kind(update: Option<Update>, integral: bool) -> Kind {
    let combine = match update {
        Some(Update::Combine { combine, .. }) => combine,
        Some(Update::AddScaled { .. }) => Combine::Sum,
        _ => return Kind::Move,
    };
    match combine {
        Combine::Amax | Combine::Amin => Kind::Extreme { smallest: combine == Combine::Amin, magnitudes: false },
        _ if integral => Kind::Integer { multiply: combine == Combine::Prod },
        Combine::Prod => Kind::Product,
        Combine::Sum if !updating(update).scaled => Kind::Sum { term: Term::Value, divide: Divide::No },
        // A division or `alpha` can bring back a sum that has passed the range of its type.
        Combine::Sum | Combine::Mean => Kind::Sum { term: Term::Value, divide: Divide::ByHalving(0) },
    }
}

fn updating(update: Option<Update>) -> Updating {
    match update {
        Some(Update::AddScaled { .. }) => Updating { scaled: true, include_self: true, mean: false },
        Some(Update::Combine { combine, include_self }) => {
            Updating { scaled: false, include_self, mean: combine == Combine::Mean }
        }
        _ => Updating::default(),
    }
}
