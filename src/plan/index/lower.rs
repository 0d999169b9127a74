//! The job of an index operation.

use super::Role;
use crate::kernel::{Divide, Kind, Operator, Param, Term, Updating};
use crate::op::{Combine, Indexing, Update};
use crate::plan::job::{Axis, Job, Operand, Side};
use crate::plan::{Placed, Request, Target};

/// The operands are `index`, `table`, and `y` or `source`. There is at least one list axis and one span axis.
pub(super) fn job(indexing: &Indexing, update: Option<Update>, request: &Request, target: &Target) -> (Job, Vec<Role>) {
    let walked = |name, placed: &Placed| Operand { side: Side::Results, ..Operand::input(name, placed) };
    let (index, output) = (&request.inputs[0], &request.outputs[0]);
    let placed = if update.is_some() { output } else { &request.inputs[1] };
    let mut table = Operand { writes: update.is_some(), ..Operand::input("table", placed) };
    table.strides[indexing.dims.clone()].fill(0);
    let operands = match (update, request.inputs.get(1)) {
        (None, _) => vec![table, walked("index", index), Operand::output("y", output)],
        (_, None) => vec![walked("index", index), table],
        (_, Some(source)) => vec![walked("index", index), walked("source", source), table],
    };

    let (layout, mut axes, mut positions) = (&index.view.layout, Vec::new(), 1);
    let given = indexing.as_given(layout);
    for dim in (0..layout.rank()).rev() {
        // Of the copies of a bad index the first is reported, so positions need not tell them apart.
        let repeats = layout.strides[dim] == 0 && !indexing.dims.contains(&dim);
        // A list of empty slices is still checked.
        let len = layout.shape[dim].max(1);
        axes.insert(0, Axis { position_stride: if repeats { 0 } else { positions }, ..Axis::kept(len) });
        positions *= given.shape[dim];
    }
    let dtype = placed.view.dtype;
    let long = positions >= u64::from(u32::MAX) || target.force_wide;
    let operator = match kind(update, dtype.is_integral()) {
        Kind::Cast => Operator::cast(dtype, dtype),
        kind => Operator { kind, input: dtype, outputs: vec![dtype], long },
    };
    let mut job = Job::new(operator, axes, operands).simplified();
    let role = |axis: usize| match (job.operand("table").strides[axis], job.axes[axis].position_stride) {
        (_, 0) => Role::Column,
        (0, _) => Role::List,
        _ => Role::Line,
    };
    let mut roles: Vec<Role> = (0..job.axes.len()).map(role).collect();
    if !roles.contains(&Role::List) {
        job.push_axis(Axis::kept(1), 0);
        roles.push(Role::List);
    }
    for (len, stride) in spans(indexing, placed) {
        job.push_axis(Axis::reduced(len), 0);
        let tables = job.operands.iter_mut().filter(|operand| operand.side == Side::Taps);
        tables.for_each(|table| table.strides[roles.len()] = stride);
        roles.push(Role::Span);
    }
    if let Some(Update::Fill(scalar) | Update::AddScaled { alpha: scalar }) = update {
        job.constants.set("scalar", Param::Pair(scalar));
    }
    (job, roles)
}

/// The lengths and strides of the indexed dimensions, merged where they can be.
fn spans(indexing: &Indexing, table: &Placed) -> Vec<(u64, i64)> {
    let mut spans = vec![(1, 0)];
    for (len, stride) in table.view.layout.dims().take(indexing.dims.end).skip(indexing.dims.start) {
        match spans.last_mut() {
            _ if len == 1 => {}
            Some(outer) if outer.0 == 1 || outer.1 == stride * len as i64 => *outer = (outer.0 * len, stride),
            _ => spans.push((len, stride)),
        }
    }
    spans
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

pub(super) fn updating(update: Option<Update>) -> Updating {
    match update {
        Some(Update::AddScaled { .. }) => Updating { scaled: true, include_self: true, mean: false },
        Some(Update::Combine { combine, include_self }) => {
            Updating { scaled: false, include_self, mean: combine == Combine::Mean }
        }
        _ => Updating::default(),
    }
}
