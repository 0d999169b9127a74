//! Plans for pretend devices, at sizes that no test could allocate.

mod budget;
mod cases;
mod coverage;
mod growth;
mod limits;
mod properties;
pub(crate) mod workloads;

use super::pretend::{Arena, GIB, desktop};
use super::tile::STEPS_LEFT;
use super::*;
use crate::layout::{Layout, View};
use crate::{Combine, DType, Dims, Expr, Indices, Operation, Window};

/// The plan of `operation` on a dense tensor of `shape`, seen in `order`.
fn checked_plan(operation: &Operation, dtype: DType, shape: &[u64], order: &[isize]) -> (Plan, u64) {
    let input = View { dtype, layout: Layout::dense(shape).unwrap().permute(order).unwrap() };
    checked_plan_of(operation, &[input])
}

/// The request for `operation` with each operand in buffers of 1 GiB, and the number of those.
pub(crate) fn pretend_request(operation: &Operation, inputs: &[View]) -> (Request, u32) {
    let request = Arena::own(GIB).request(operation.lower(&Vec::from_iter(inputs)).unwrap()).unwrap();
    let buffers = request.inputs.iter().chain(&request.outputs).map(|placed| placed.chunks.len() as u32).sum();
    (request, buffers)
}

/// Plans `operation`, checks the plan against the device's limits, and counts the chunks of its operands.
fn checked_plan_of(operation: &Operation, inputs: &[View]) -> (Plan, u64) {
    let ((request, buffers), target) = (pretend_request(operation, inputs), desktop());
    let plan = plan(&request, &target).unwrap();
    limits::check(&plan, &request, &target);
    coverage::check(&plan, &request);
    (plan, buffers.into())
}

fn stem(indices: Option<Indices>) -> Operation {
    Operation::max_pool(&Window::new([3, 3]).stride([2, 2]).padding([1, 1]), indices)
}

#[test]
fn the_main_job_runs_narrow_between_seams_and_wide_across_them() {
    insta::assert_snapshot!(checked_plan(&stem(None), DType::F16, &[70, 512, 960, 64], &[0, 3, 1, 2]).0);
}

#[test]
fn an_argmax_past_2_to_the_32_merges_states() {
    let argmax = Operation::argmax(Dims::ALL.keepdim(true));
    insta::assert_snapshot!(checked_plan(&argmax, DType::U8, &[(1 << 32) + 5], &[0]).0);
}

#[test]
fn plans_grow_with_the_chunks_up_to_2_to_the_40_elements() {
    let over = |dim: isize| Dims::from(dim).keepdim(true);
    let jobs: [(Operation, &[u64], &[isize]); 6] = [
        (stem(Some(Indices::I64)), &[1, 1_000_003, 1_000_003], &[0, 1, 2]),
        (stem(None), &[34_000, 512, 960, 64], &[0, 3, 1, 2]),
        (Operation::var(over(0), 1.0), &[1 << 40], &[0]),
        (Operation::argmax(over(0)), &[1_000_003, 1_000_003], &[0, 1]),
        (Operation::sum(over(1)), &[1 << 37, 7], &[0, 1]),
        (Operation::cast(DType::F32), &[1_000_003, 1_000_003], &[0, 1]),
    ];
    for (operation, shape, order) in jobs {
        let (plan, chunks) = checked_plan(&operation, DType::F16, shape, order);
        // States that do not fit in scratch are made in strips, each of which passes over the chunks.
        assert!(plan.dispatches.len() as u64 <= 32 * chunks, "{operation:?}: {} for {chunks}", plan.dispatches.len());
    }
}

#[test]
fn a_copy_that_repeats_along_its_rows_stores_whole_vec4s() {
    let layout = Layout::dense(&[1 << 20, 1]).unwrap().broadcast(&[1 << 20, 4]).unwrap();
    let (plan, _) = checked_plan_of(&Operation::cast(DType::F32), &[View { dtype: DType::F16, layout }]);
    assert!(plan.to_string().contains("z: 16 B"), "{plan}");
}

#[test]
fn a_map_between_memory_orders_goes_through_workgroup_memory() {
    for operation in [Operation::cast(DType::F32), Operation::map(Expr::input(0).tanh()).unwrap()] {
        let rows = Layout::dense(&[4096, 4096]).unwrap();
        let columns = View { dtype: DType::F16, layout: rows.permute(&[1, 0]).unwrap() };
        let (mut request, _) = pretend_request(&operation, &[columns]);
        request.outputs[0].view.layout = rows;
        let plan = plan(&request, &desktop()).unwrap();
        assert!(plan.to_string().contains(" transpose "), "{plan}");
    }
}

/// A submission takes one dispatch, however long.
#[test]
fn slow_kernels_are_cut_short_for_watchdogs() {
    let box_filter = Operation::max_pool(&Window::new([9, 9]).stride([1, 1]).padding([4, 4]), Some(Indices::I32));
    for (plan, _) in [
        checked_plan(&box_filter, DType::F32, &[1 << 22, 16, 16], &[0, 1, 2]),
        indexed_plan(&Operation::index_fill(0, 1), DType::U8, &[1 << 30], 1 << 28),
    ] {
        let longest = plan.dispatches.iter().map(|dispatch| dispatch.traffic).max().unwrap();
        assert!(longest <= tiler::LONGEST_DISPATCH, "{longest}");
    }
}

/// `count` slices of a dense table of `shape`, along its first dimension.
fn indexed_plan(operation: &Operation, dtype: DType, shape: &[u64], count: u64) -> (Plan, u64) {
    let dense = |dtype, shape: &[u64]| View { dtype, layout: Layout::dense(shape).unwrap() };
    let inputs = [dense(dtype, shape), dense(DType::I64, &[count]), dense(dtype, &[&[count], &shape[1..]].concat())];
    checked_plan_of(operation, &inputs[..operation.inputs().len()])
}

fn index_operations() -> [Operation; 6] {
    let reduce = |combine| Operation::index_reduce(0, combine, false);
    let (select, fill) = (Operation::index_select(0), Operation::index_fill(0, 1));
    [select, fill, Operation::index_copy(0), Operation::index_add(0, 1), reduce(Combine::Mean), reduce(Combine::Amax)]
}

#[test]
fn a_few_indices_into_2_to_the_40_elements_start_few_workgroups() {
    for operation in index_operations() {
        for shape in [&[1 << 40][..], &[1 << 28, 1 << 12]] {
            let (plan, chunks) = indexed_plan(&operation, DType::F16, shape, 8);
            let workgroups: u32 = plan.dispatches.iter().map(|it| it.workgroups[0] * it.workgroups[1]).sum();
            assert!(u64::from(workgroups) <= 64 * chunks, "{operation:?}: {workgroups} for {chunks}");
        }
    }
}

#[test]
fn long_lists_and_wide_rows_stay_within_the_scratch_bound() {
    let jobs: [(&[u64], u64); 4] =
        [(&[1000], (1 << 32) + 5), (&[1 << 17, 64], 1 << 25), (&[50_257, 4096], 1 << 20), (&[3, 1 << 33], 2)];
    for operation in index_operations() {
        for (shape, count) in jobs {
            let (plan, chunks) = indexed_plan(&operation, DType::BF16, shape, count);
            // A chunk is many batches of a sort, and many tiles of carried states.
            assert!(plan.dispatches.len() as u64 <= 512 * chunks, "{operation:?}: {}", plan.dispatches.len());
        }
    }
}

/// The plan of the backward pass of `pool`, with every operand in the memory order of its input.
fn checked_backward_plan(pool: &Operation, dtype: DType, shape: &[u64], order: &[isize]) -> (Plan, u64) {
    let input = View { dtype, layout: Layout::dense(shape).unwrap().permute(order).unwrap() };
    let backward = pool.backward(&crate::TensorSpec(input.clone())).unwrap();
    let outputs = pool.lower(&[&input]).unwrap().outputs.into_iter().map(|(_, view)| view);
    checked_plan_of(&backward, &Vec::from_iter(outputs.chain([input]).take(backward.inputs().len())))
}

#[test]
fn backward_plans_grow_with_the_chunks_up_to_2_to_the_40_elements() {
    let jobs: [(Operation, &[u64], &[isize]); 5] = [
        (stem(Some(Indices::I64)), &[1, 1_000_003, 1_000_003], &[0, 1, 2]),
        (stem(Some(Indices::Compact)), &[34_000, 512, 960, 64], &[0, 3, 1, 2]),
        (Operation::adaptive_max_pool(&[1], Some(Indices::I64)), &[1 << 40], &[0]),
        (Operation::adaptive_avg_pool(&[(1 << 35) + 1]), &[1 << 38], &[0]),
        (Operation::lp_pool(&Window::new([8, 8]), 2.0), &[1 << 10, 4096, 4096], &[0, 1, 2]),
    ];
    for (pool, shape, order) in jobs {
        let (plan, chunks) = checked_backward_plan(&pool, DType::F16, shape, order);
        assert!(plan.dispatches.len() as u64 <= 32 * chunks, "{pool:?}: {} for {chunks}", plan.dispatches.len());
    }
}
