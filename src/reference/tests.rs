//! The reference with so little scratch that small tensors take the paths of large ones, and with none.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use super::{Allocator, Memory, Operand, run};
use crate::layout::{Few, Layout, View};
use crate::op::Lowered;
use crate::{Combine, DType, Divisor, Error, IndexDim, Indices, Operation, Result, Scalar, TensorSpec, Window};

const PLENTY: u64 = 1 << 30;

/// What an output holds before a call.
const UNWRITTEN: f64 = 77.0;

type Values = (View, Vec<f64>);

/// An operation and its inputs.
type Call = (Operation, Vec<Values>);

fn tensor(dtype: DType, shape: &[u64], value: impl Fn(u64) -> f64) -> Values {
    let layout = Layout::dense(shape).unwrap();
    let values = (0..layout.len()).map(value).collect();
    (View { dtype, layout }, values)
}

fn scrambled(at: u64) -> u64 {
    (at + 1).wrapping_mul(at + 3).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40
}

fn data(shape: &[u64]) -> Values {
    tensor(DType::F64, shape, |at| (scrambled(at) % 97) as f64 / 64.0 + 0.25)
}

/// The outputs, or else the destination, and how the call ended. Scratch is refused after `granted` allocations.
fn call((operation, inputs): &Call, scratch_bytes: u64, granted: i64) -> (Vec<Values>, Result<()>) {
    let left = Arc::new(AtomicI64::new(i64::MAX));
    let counter = left.clone();
    let mut allocator = Allocator::new(move |requested| match counter.fetch_sub(1, Relaxed) {
        1.. => Ok(Box::new(())),
        _ => Err(Error::OutOfMemory { requested, reason: "the test refuses".into() }),
    });
    allocator.scratch_bytes = scratch_bytes;
    let stored = |view: View, values: &[f64]| {
        let memory = Memory::zeroed(allocator.clone(), view.dtype, values.len() as u64).unwrap();
        (0..).zip(values).for_each(|(at, &value)| memory.store(at, Scalar::Real(value).to_bits(view.dtype)));
        (view, memory)
    };
    let Lowered { task, inputs: views, outputs, .. } =
        operation.lower(&Vec::from_iter(inputs.iter().map(|input| &input.0))).unwrap();
    let mut inputs: Few<_> = views.into_iter().zip(inputs).map(|(view, input)| stored(view, &input.1)).collect();
    let unwritten = |(_, view): (_, View)| stored(view.clone(), &vec![UNWRITTEN; view.layout.len() as usize]);
    let mut outputs: Few<_> = outputs.into_iter().map(unwritten).collect();
    task.arrange(&mut inputs, &mut outputs);

    left.store(granted, Relaxed);
    let [inputs, outputs] =
        [&inputs, &outputs].map(|side| Vec::from_iter(side.iter().map(|(view, memory)| Operand { view, memory })));
    let result = run(&task, &inputs, &outputs);
    let values = |it: &Operand| (it.view.clone(), (0..it.layout().len()).map(|at| it.get(at).real()).collect());
    (outputs.iter().map(values).collect(), result)
}

/// Each pool over an input of `shape`, and its backward pass.
fn both_ways(pools: &[Operation], shape: &[u64]) -> Vec<Call> {
    let calls = |pool: &Operation| {
        let forward = (pool.clone(), vec![data(shape)]);
        let mut saved = call(&forward, PLENTY, i64::MAX).0;
        saved.push(data(shape));
        let backward = pool.backward(&TensorSpec(data(shape).0)).unwrap();
        saved.truncate(backward.inputs().len());
        [forward, (backward, saved)]
    };
    pools.iter().flat_map(calls).collect()
}

fn pools() -> Vec<Call> {
    let windows: [(&[u64], Window); 5] = [
        (&[2, 600], Window::new([220]).stride([1]).padding([30])),
        (&[1500], Window::new([300]).stride([2]).dilation([3])),
        (&[28, 31], Window::new([14, 15]).stride([1, 1])),
        (&[3, 500], Window::new([3]).stride([1]).dilation([150])),
        (&[2, 7, 8, 9], Window::new([3, 2, 2]).stride([1, 3, 1]).padding([1, 0, 1])),
    ];
    let sliding = windows.iter().flat_map(|(shape, window)| {
        let [cubic, largest] = [3.0, f64::INFINITY].map(|p| Operation::lp_pool(window, p));
        let max = Operation::max_pool(window, Some(Indices::Compact));
        both_ways(&[max, Operation::avg_pool(window, Divisor::TapsInInput), cubic, largest], shape)
    });
    let adaptive =
        [Operation::adaptive_avg_pool(&[3, 400]), Operation::adaptive_max_pool(&[3, 400], Some(Indices::I64))];
    sliding.chain(both_ways(&adaptive, &[400, 3])).collect()
}

/// Half of the indices name a few rows, so some ranges of rows are sorted and others carry states.
fn scatters() -> Vec<Call> {
    let dim = IndexDim::from(0).ignore(2);
    let index = |shape: &[u64]| tensor(DType::I64, shape, |at| (scrambled(at) % [4, 700][at as usize % 2]) as f64);
    let calls = [1, 3, 66].into_iter().flat_map(|columns| {
        let inputs = |index| vec![data(&[700, columns]), index, data(&[400, columns])];
        [
            (Operation::index_add(dim, 3), inputs(index(&[400]))),
            (Operation::index_reduce(dim, Combine::Mean, false), inputs(index(&[400]))),
            (Operation::scatter_reduce(dim, Combine::Amin, true), inputs(index(&[400, columns]))),
        ]
    });
    calls.collect()
}

/// The backward passes of those scatters that have one.
fn scatter_gradients() -> Vec<Call> {
    let backward = |forward: Call| {
        let (operation, inputs) = &forward;
        let backward = operation.backward(&TensorSpec(inputs[0].0.clone())).ok()?;
        let output = call(&forward, PLENTY, i64::MAX).0.remove(0);
        let saved = [&inputs[0], &inputs[1], &inputs[2], &output, &inputs[0]].map(Values::clone);
        Some((backward.clone(), saved[..backward.inputs().len()].into()))
    };
    scatters().into_iter().filter_map(backward).collect()
}

/// Lines whose entries are more than the scratch, and ones that only a selection fits into it.
fn sorts() -> Vec<Call> {
    let calls = [[5, 3000], [1, 40_000]]
        .into_iter()
        .flat_map(|shape| [Operation::sort(1), Operation::topk(7, 1)].map(|operation| (operation, vec![data(&shape)])));
    calls.collect()
}

/// Scratch is refused at each allocation in turn, until the call succeeds.
fn check(case: &Call, scratch_bytes: u64) {
    let (operation, inputs) = case;
    let is_untouched = |(_, values): &Values| match operation.inputs() == ["input", "index", "source"] {
        true => *values == inputs[0].1,
        false => values.iter().all(|&value| value == UNWRITTEN),
    };
    let attempt = |granted| {
        let (outputs, result) = call(case, scratch_bytes, granted);
        assert!(result.is_ok() || outputs.iter().all(is_untouched), "{operation:?} wrote before {result:?}");
        result.ok().map(|()| outputs)
    };
    let outputs = [(0..100).find_map(attempt).unwrap(), call(case, PLENTY, i64::MAX).0];
    let [actual, expected] = outputs.map(|outputs| outputs.into_iter().flat_map(|(_, values)| values));
    for (at, (actual, expected)) in actual.zip(expected).enumerate() {
        assert!((actual - expected).abs() <= 1e-12 * expected, "{operation:?}: {actual} at {at} is not {expected}");
    }
}

#[test]
fn pools_need_little_scratch_and_write_nothing_without_it() {
    // Outside of rayon's threads, each of the many small steps would have to wake one.
    rayon::scope(|_| pools().iter().for_each(|case| check(case, 12 << 10)));
}

#[test]
fn sums_by_index_need_little_scratch_and_write_nothing_without_it() {
    rayon::scope(|_| scatters().iter().for_each(|case| check(case, 4 << 10)));
}

#[test]
fn gradients_by_index_need_little_scratch_and_write_nothing_without_it() {
    let cases = scatter_gradients();
    assert_eq!(cases.len(), 6);
    rayon::scope(|_| cases.iter().for_each(|case| check(case, 4 << 10)));
}

#[test]
fn sorts_take_scratch_for_one_line_at_least_and_write_nothing_without_it() {
    for case in sorts() {
        assert!(matches!(call(&case, PLENTY, 0).1, Err(Error::OutOfMemory { .. })));
        check(&case, 20 << 10);
    }
}
