//! Checks that tiles cover a tensor exactly once, without visiting its elements.
//!
//! Element `n` counts as `X^n` modulo a large prime. A box then has a sum in closed form, and tiles that miss or
//! repeat any element have the sum of the whole only by a chance of about one in a million.

use crate::kernel::{Traversal, Visit};
use crate::op::Task;
use crate::plan::ir::{Operand, Side, Storage, len};
use crate::plan::{Placed, Plan, Request};

const PRIME: u128 = (1 << 61) - 1;
const X: u128 = 0x1e37_79b9_7f4a_7c15;

/// `base^count`, and the sum of the lower powers.
fn powers(base: u128, count: u64) -> (u128, u128) {
    if count == 0 {
        return (1, 0);
    }
    let (power, sum) = powers(base * base % PRIME, count / 2);
    let sum = sum * (1 + base) % PRIME;
    if count % 2 == 1 { (power * base % PRIME, (sum + power) % PRIME) } else { (power, sum) }
}

/// The sum of the elements that these lengths and strides reach from `origin`.
fn fingerprint(mut origin: i64, steps: impl Iterator<Item = (u64, i64)>) -> u128 {
    let sum = steps.fold(1, |sum, (len, stride)| {
        origin += len.saturating_sub(1) as i64 * stride.min(0);
        sum * powers(powers(X, stride.unsigned_abs()).0, len).1 % PRIME
    });
    sum * powers(X, origin as u64).0 % PRIME
}

pub fn check(plan: &Plan, request: &Request) {
    if let Task::Gather(indexing) | Task::Scatter(indexing, _) = &request.task {
        return check_indices(plan, indexing.len, request.inputs[0].view.layout.len());
    }
    if let Task::PoolBackward(pool) = &request.task
        && plan.dispatches.iter().any(|dispatch| dispatch.tile.by_index().is_some())
    {
        let plane = pool.axes.iter().map(|axis| axis.inputs).product();
        return check_indices(plan, plane, request.inputs[1].view.layout.len());
    }
    if let Task::ScatterBackward { .. } = request.task {
        // Several steps write `grad_input`, and a gather comes to its output once for each piece of a line.
        let gathers_output = request.fresh && request.inputs.len() == 2;
        return request.outputs[1..].iter().filter(|_| !gathers_output).for_each(|it| check_operand(plan, it, true));
    }
    request.outputs.iter().for_each(|output| check_operand(plan, output, true));
    // Windows share their inputs, and a broadcast element is read once.
    if matches!(request.task, Task::Copy | Task::Map(_) | Task::Reduce { .. }) {
        let once = request.inputs.iter().filter(|input| !input.view.layout.overlaps_itself());
        once.for_each(|input| check_operand(plan, input, false));
    }
}

fn check_operand(plan: &Plan, Placed { view, chunks }: &Placed, written: bool) {
    let tiles = plan.dispatches.iter().flat_map(|dispatch| {
        // The steps of a sort all have its outputs in their tile, but only the last binds them.
        let is_bound = |it: &&Operand| dispatch.kernel.operands.iter().any(|accessor| accessor.role == it.role);
        let (axes, operands) = (&dispatch.tile.axes, dispatch.tile.operands.iter().filter(is_bound));
        let operands = operands.filter(move |it| it.writes == written);
        let own =
            operands.filter(|operand| matches!(&operand.storage, Storage::Chunks(home) if home[..] == chunks[..]));
        own.map(|operand| fingerprint(operand.origin(axes), operand.steps(axes)))
    });
    let whole = fingerprint(view.layout.offset as i64, view.layout.dims());
    assert!(tiles.sum::<u128>() % PRIME == whole, "{view:?} is not covered exactly once");
}

/// Each of the `indices` must meet each of the `positions` that it could name once, in the pass that moves the elements.
fn check_indices(plan: &Plan, positions: u64, indices: u64) {
    let mut tiles = Vec::new();
    for dispatch in &plan.dispatches {
        let Traversal::Indexed(key) = &dispatch.kernel.traversal else { continue };
        let copies = dispatch.tile.operator.describe().copies;
        let moves = match key.visit {
            Visit::Gather | Visit::Shared(_) | Visit::Segments { .. } => true,
            Visit::Buckets(key) => !key.slabs,
            Visit::Store { .. } | Visit::Apply { .. } => copies,
            Visit::Atomic { .. } => !copies,
            _ => false,
        };
        if moves {
            tiles.push(Vec::from_iter(dispatch.tile.axes.iter().map(|axis| axis.range(Side::Taps).clone())));
        }
    }
    let ends = Vec::from_iter((0..tiles[0].len()).map(|axis| tiles.iter().map(|tile| tile[axis].end).max().unwrap()));
    let pairs: u128 = ends.iter().map(|&end| u128::from(end)).product();
    assert_eq!(pairs, u128::from(indices) * u128::from(positions));
    // There can be 2^80 pairs, so each axis has a base of its own.
    let sum = |tile: &[std::ops::Range<u64>]| {
        tile.iter().zip(1..).fold(1, |sum, (range, axis)| {
            let base = X.wrapping_pow(axis) % PRIME;
            sum * powers(base, range.start).0 % PRIME * powers(base, len(range)).1 % PRIME
        })
    };
    let whole = sum(&Vec::from_iter(ends.iter().map(|&end| 0..end)));
    assert!(tiles.iter().map(|tile| sum(tile)).sum::<u128>() % PRIME == whole, "indices are not met exactly once");
}
