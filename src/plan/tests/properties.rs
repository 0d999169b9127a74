//! Seeded property tests of plans for real devices. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` draw other cases.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::cases::{Call, Case, Draw, Family, backward, cases, devices};
use super::{STEPS_LEFT, coverage, growth, limits};
use crate::kernel::tests::families::backward_by_name;
use crate::layout::{Layout, View};
use crate::plan::plan;
use crate::{Combine, DType, Divisor, Error, Indices, Operation, TensorSpec, Window};
use crate::{LossOptions, LossReduction};

/// Dispatches and steps that any plan may take, such as the passes of a sort.
const FIXED_COST: u64 = 256;

/// Calls are left out if even a plan that keeps to its [`growth::size`] would take minutes.
const LARGEST_SIZE: u64 = 1 << 18;

/// Calls with up to eight operands, each in a memory order of its own, take minutes to plan beyond this size.
const MANY_OPERAND_BITS: u32 = 35;

/// Checks the plan of a case, for which it may take `rate` dispatches and steps per unit. Returns its dispatches per chunk.
/// It may be refused only if that many are past the limit.
fn check(case: &Case, rate: u64) -> u64 {
    let (request, target) = (case.request().unwrap(), &devices()[case.device].1);
    let operands = || request.inputs.iter().chain(&request.outputs);
    let budget = FIXED_COST + rate * growth::size(&request);
    STEPS_LEFT.set(budget);
    let plan = match plan(&request, target) {
        Err(Error::MissingFeature { .. }) if !target.features.float64 => {
            assert!(operands().any(|operand| operand.view.dtype == DType::F64));
            return 0;
        }
        Err(Error::TooLarge { limit, .. }) if limit < budget => return u64::MAX,
        plan => plan.unwrap(),
    };
    assert!(plan.dispatches.len() as u64 <= budget, "{} dispatches", plan.dispatches.len());
    limits::check(&plan, &request, target);
    coverage::check(&plan, &request);
    (plan.dispatches.len() / operands().map(|operand| operand.chunks.len()).sum::<usize>()) as u64
}

fn check_family(family: Family, rate: u64) {
    check_family_up_to(40, family, rate);
}

fn check_family_up_to(bits: u32, family: Family, rate: u64) {
    let config = Config { cases: 40, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let quick = |case: &Case| growth::size(&case.request().unwrap()) <= LARGEST_SIZE;
    proptest!(config, |(case in cases(family, bits).prop_filter("too slow", quick))| {
        check(&case, rate);
    });
}

#[test]
fn copies() {
    check_family(Draw::copy, 16);
}

#[test]
fn reductions() {
    check_family(Draw::reduction, 64);
}

#[test]
fn expressions() {
    check_family_up_to(MANY_OPERAND_BITS, Draw::expression, 64);
}

#[test]
fn normalizations() {
    check_family_up_to(MANY_OPERAND_BITS, Draw::normalization, 64);
}

#[test]
fn scans() {
    check_family(Draw::scan, 64);
}

#[test]
fn sorts() {
    check_family_up_to(MANY_OPERAND_BITS, Draw::sort, 64);
}

#[test]
fn segments() {
    check_family(Draw::segments, 64);
}

#[test]
fn pools() {
    check_family(Draw::pool, 64);
}

#[test]
fn backward_pools() {
    check_family(Draw::pool_backward, 64);
}

#[test]
fn index_operations() {
    check_family(Draw::indexing, 64);
}

#[test]
fn backward_index_operations() {
    check_family_up_to(MANY_OPERAND_BITS, Draw::indexing_backward, 64);
}

pub fn dense(dtype: DType, shape: &[u64]) -> View {
    View { dtype, layout: Layout::dense(shape).unwrap() }
}

fn dispatches_per_chunk((operation, inputs): Call) -> u64 {
    check(&Case::plain(0, operation, inputs), 64)
}

/// A tile that can be bound at once holds only megabytes. Dispatches for the pairs of chunks would be hundreds per chunk.
#[test]
fn a_transposition_of_terabytes_is_staged_in_squares() {
    let transposed =
        View { dtype: DType::U8, layout: Layout::dense(&[1_000_003; 2]).unwrap().permute(&[1, 0]).unwrap() };
    let count = dispatches_per_chunk((Operation::cast(DType::U8), vec![transposed]));
    assert!(count <= 64, "{count}");
}

#[test]
fn the_gaps_of_a_dilated_window_cost_a_backward_pass_nothing() {
    let pool = Operation::max_pool(&Window::new([3]).stride([1]).dilation([1 << 35]), Some(Indices::Compact));
    let count = dispatches_per_chunk(backward(&pool, &[dense(DType::F16, &[1 << 37])]).unwrap());
    assert!(count <= 64, "{count}");
}

#[test]
fn a_scatter_between_memory_orders_does_not_join_every_pair_of_chunks() {
    let source =
        View { dtype: DType::F32, layout: Layout::dense(&[1 << 23, 2, 1024]).unwrap().permute(&[2, 1, 0]).unwrap() };
    let inputs = vec![dense(DType::F32, &[1024, 4, 1 << 23]), dense(DType::I64, &[2]), source];
    let count = check(&Case::plain(4, Operation::index_copy(1), inputs), 64);
    assert!(count <= 64, "{count}");
}

/// Visiting each tap of these would take 2^12 dispatches or more.
#[test]
fn long_windows_of_every_kind_share_their_work() {
    let (line, samples) = (dense(DType::F32, &[1 << 25]), dense(DType::F32, &[1]));
    let sliding = |kernel: u64| Window::new([kernel]).stride([1]);
    let calls = [
        (Operation::max_pool(&sliding(1 << 19), Some(Indices::Compact)), vec![line.clone()]),
        (Operation::fractional_max_pool(&[1 << 19], &[1 << 24], None), vec![line.clone(), samples]),
        (Operation::avg_pool(&sliding(1 << 24), Divisor::TapsInInput), vec![line]),
    ];
    let counts = calls.map(dispatches_per_chunk);
    assert!(counts.iter().all(|&count| count <= 256), "{counts:?}");
}

#[test]
fn normalizations_of_terabytes_take_a_few_dispatches_for_each_chunk() {
    let (logits, labels) = (dense(DType::BF16, &[1 << 23, 1 << 17]), dense(DType::I64, &[1 << 23]));
    let loss = Operation::cross_entropy(LossOptions::from(LossReduction::Mean).statistics(true));
    let calls = [
        (Operation::softmax(0), vec![dense(DType::F16, &[1 << 40])]),
        (Operation::softmax(1), vec![dense(DType::F16, &[1 << 30, 769])]),
        backward_by_name(&loss, &[logits.clone(), labels.clone()]).unwrap(),
        (loss, vec![logits, labels]),
    ];
    let counts = calls.map(dispatches_per_chunk);
    assert!(counts.iter().all(|&count| count <= 64), "{counts:?}");
}

/// The counts of all nodes fit scratch for a mean, and those of two features for a maximum.
#[test]
fn the_gradients_of_a_large_graph_take_a_bounded_number_of_dispatches_for_each_chunk() {
    let (nodes, messages) = (dense(DType::F32, &[2_400_000, 128]), dense(DType::F32, &[120_000_000, 128]));
    let inputs = [nodes.clone(), dense(DType::I64, &[120_000_000]), messages, nodes.clone()];
    for (combine, most) in [(Combine::Mean, 8), (Combine::Amax, 256)] {
        let backward = Operation::index_reduce(0, combine, false).backward(&TensorSpec(nodes.clone())).unwrap();
        let count = dispatches_per_chunk((backward.clone(), inputs[..backward.inputs().len()].into()));
        assert!(count <= most, "{combine:?}: {count}");
    }
}

#[test]
fn an_axis_past_2_to_the_32_can_be_pooled_at_stride_1() {
    let pool = Operation::max_pool(&Window::new([3]).stride([1]), None);
    let count = dispatches_per_chunk((pool, vec![dense(DType::U8, &[5 << 30])]));
    assert!(count <= 64, "{count}");
}
