//! The jobs of an index operation.

use super::common::{output, zeros};
use crate::kernel::{Divide, Kind, Operator, Pass, Role, Term, Updating};
use crate::op::{Combine, Indexing, Update};
use crate::plan::device::Target;
use crate::plan::ir::{Axis, IndexAxis, Indexed, Job, Operand, Pattern, Side, len};
use crate::plan::request::{Placed, Request};
use crate::plan::status::ONE_ROUND_POSITIONS;

/// The jobs of a scatter that does `update`, or else of a gather.
pub fn jobs(indexing: &Indexing, update: Option<Update>, request: &Request, target: &Target) -> Vec<Job> {
    let (index, mut jobs) = (&request.inputs[0].view.layout, Vec::new());
    if update == Some(Update::Unpool) && index.is_empty() {
        jobs.push(zeros(&request.outputs[0]));
    }
    if indexing.as_given(index).is_empty() {
        return jobs;
    }
    let job = job(indexing, update, request, target);
    let Some(whole) = job.by_index() else { return jobs };
    if index.is_empty() {
        // A list of empty slices is still checked.
        jobs.push(whole.only_indices(Pass::Check));
    } else if update.is_some() {
        jobs.push(job.clone());
    } else {
        jobs.push(job.clone().in_pass(Pass::Gather));
        // Nobody can read a fresh output after a failure, so only another is wiped.
        if !request.fresh {
            jobs.push(job.clone().without(Role::Table).without(Role::Index).in_pass(Pass::Wipe));
        }
    }
    if !whole.indexed.first_round_done {
        jobs.push(whole.only_indices(Pass::Search).changed(|indexed| indexed.first_round_done = true));
    }
    jobs
}

/// The jobs that only look for a bad one among the indices of a gather.
pub fn checks(indexing: &Indexing, request: &Request, target: &Target) -> Vec<Job> {
    let only_checking = |job: Job| match job.by_index()? {
        whole if whole.indexed.pass == Some(Pass::Gather) => Some(whole.only_indices(Pass::Check)),
        whole => (whole.indexed.pass != Some(Pass::Wipe)).then(|| job.clone()),
    };
    jobs(indexing, None, request, target).into_iter().filter_map(only_checking).collect()
}

/// The job that moves the elements, with no pass yet.
pub fn job(indexing: &Indexing, update: Option<Update>, request: &Request, target: &Target) -> Job {
    let index = &request.inputs[0].view;
    let table = if update.is_some() { &request.outputs[0] } else { &request.inputs[1] };
    let listed = indexing.as_given(&index.layout).len();
    let dtype = table.view.dtype;
    let operator = match kind(update, dtype.is_integral()) {
        Kind::Cast => Operator::cast(dtype, dtype),
        kind => Operator {
            long: listed >= u64::from(u32::MAX) || target.force_wide,
            ..Operator::new(kind, dtype, vec![dtype])
        },
    };
    let operands = operands(indexing, update.is_some(), table, request);
    let mut job = Job::new(operator, axes(indexing, &request.inputs[0]), operands).simplified();
    if let Some(Update::Fill(scalar) | Update::AddScaled { alpha: scalar }) = update {
        job.constants.scalar = scalar;
    }
    let kinds = add_indexed_axes(&mut job, indexing, table);
    let indexed = Indexed {
        pass: None,
        indexing: indexing.clone(),
        index_type: index.dtype,
        axes: kinds.into_iter().zip(job.axes.iter().map(|axis| len(axis.range(Side::Taps)))).collect(),
        update: updating(update),
        unpools: update == Some(Update::Unpool),
        checked: false,
        first_round_done: listed <= ONE_ROUND_POSITIONS && !target.force_wide,
        bounds: None,
    };
    Job { pattern: Pattern::Indexed(indexed), ..job }
}

/// The table lies on the side of the taps, and does not move along the list.
fn operands(indexing: &Indexing, writes: bool, table: &Placed, request: &Request) -> Vec<Operand> {
    let index = Operand::new(Role::Index, &request.inputs[0], Side::Results);
    let mut table = Operand { writes, ..Operand::new(Role::Table, table, Side::Taps) };
    table.strides[indexing.dims.clone()].fill(0);
    match request.inputs.get(1) {
        Some(source) if writes => vec![index, Operand::new(Role::Source, source, Side::Results), table],
        Some(_) => vec![table, index, output(0, &request.outputs[0])],
        None => vec![index, table],
    }
}

/// A kept axis for each dimension of the index. Positions are those that an error reports.
fn axes(indexing: &Indexing, index: &Placed) -> Vec<Axis> {
    let layout = &index.view.layout;
    let (given, mut axes, mut positions) = (indexing.as_given(layout), Vec::new(), 1);
    for dim in (0..layout.rank()).rev() {
        // Of the copies of a bad index the first is reported, so positions need not tell them apart.
        let repeats = layout.strides[dim] == 0 && !indexing.dims.contains(&dim);
        let position_stride = if repeats { 0 } else { positions };
        axes.insert(0, Axis { position_stride, ..Axis::kept(0..layout.shape[dim].max(1)) });
        positions *= given.shape[dim];
    }
    axes
}

/// Adds the indexed axes of the table, and a list axis if there is none. Returns what each axis is.
fn add_indexed_axes(job: &mut Job, indexing: &Indexing, table: &Placed) -> Vec<IndexAxis> {
    let kind = |(axis, &table_stride): (&Axis, &i64)| match (table_stride, axis.position_stride) {
        (_, 0) => IndexAxis::Slice,
        (0, _) => IndexAxis::List,
        _ => IndexAxis::Batch,
    };
    let mut kinds = Vec::from_iter(job.axes.iter().zip(&job.operand(Role::Table).strides).map(kind));
    if !kinds.contains(&IndexAxis::List) {
        job.push_axis(Axis::kept(0..1), 0);
        kinds.push(IndexAxis::List);
    }
    let place = job.place_of(Role::Table);
    for (len, stride) in indexed_dims(indexing, table) {
        job.push_axis(Axis::reduced(0..len), 0);
        job.operands[place].strides[kinds.len()] = stride;
        kinds.push(IndexAxis::Indexed);
    }
    kinds
}

/// The lengths and strides of the indexed dimensions, merged where they can be.
fn indexed_dims(indexing: &Indexing, table: &Placed) -> Vec<(u64, i64)> {
    let mut dims = vec![(1, 0)];
    for (len, stride) in table.view.layout.dims().take(indexing.dims.end).skip(indexing.dims.start) {
        match dims.last_mut() {
            _ if len == 1 => {}
            Some(outer) if outer.0 == 1 || outer.1 == stride * len as i64 => *outer = (outer.0 * len, stride),
            _ => dims.push((len, stride)),
        }
    }
    dims
}

fn kind(update: Option<Update>, integral: bool) -> Kind {
    let combine = match update {
        Some(Update::Combine { combine, .. }) => combine,
        Some(Update::AddScaled { .. }) => Combine::Sum,
        _ => return Kind::Cast,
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
