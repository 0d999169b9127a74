//! Calls that ask for far more work than their operands have elements get a small plan, or a quick refusal.

use super::cases::{Call, Case, backward, devices};
use super::properties::dense;
use super::{STEPS_LEFT, coverage, limits};
use crate::layout::{Layout, View};
use crate::plan::plan;
use crate::{Combine, DType, Divisor, Error, Indices, Operation, Result, Window};

/// The dispatches of a checked plan, for which the planner may take so many `steps`.
fn dispatches((operation, inputs): Call, steps: u64) -> Result<usize> {
    let (request, target) = (Case::plain(0, operation, inputs).request()?, &devices()[0].1);
    STEPS_LEFT.set(steps);
    let plan = plan(&request, target)?;
    limits::check(&plan, &request, target);
    coverage::check(&plan, &request);
    Ok(plan.dispatches.len())
}

fn half_of(len: u64) -> Window {
    Window::new([len / 2]).stride([1])
}

fn backward_of(pool: Operation, shape: &[u64]) -> Call {
    backward(&pool, &[dense(DType::F16, shape)]).unwrap()
}

#[test]
fn long_windows_get_small_plans() {
    let (line, n) = (20_000_000, 1_000_000);
    let calls = [
        (backward_of(Operation::max_pool(&half_of(line), Some(Indices::I64)), &[line]), 256),
        ((Operation::max_pool(&half_of(5 * line), None), vec![dense(DType::F16, &[5 * line])]), 1024),
        ((Operation::adaptive_avg_pool(&[3, n]), vec![dense(DType::F16, &[n, 3])]), 4),
        ((Operation::adaptive_max_pool(&[1, n], Some(Indices::Compact)), vec![dense(DType::F16, &[n, 3])]), 4),
        (backward_of(Operation::adaptive_avg_pool(&[3, n]), &[n, 3]), 4),
        (backward_of(Operation::adaptive_max_pool(&[3, n], Some(Indices::I32)), &[n, 3]), 32),
    ];
    for (call, most) in calls {
        let count = dispatches(call.clone(), 4 * most as u64).unwrap();
        assert!(count <= most, "{count} for {call:?}");
    }
}

#[test]
fn what_cannot_have_one_is_refused_long_before_the_limit_is_reached() {
    let repeated = |dtype, len| View { dtype, layout: Layout::dense(&[1]).unwrap().broadcast(&[len]).unwrap() };
    let (list, line) = (1_000_000_000_000, 100_000_000);
    let endless = Operation::avg_pool(&Window::new([1 << 39]).stride([1 << 19]), Divisor::TapsInInput);
    let calls = [
        (
            Operation::index_add(0, 1),
            vec![dense(DType::F32, &[1000]), repeated(DType::I64, list), repeated(DType::F32, list)],
        ),
        backward_of(Operation::max_pool(&half_of(line), Some(Indices::Compact)), &[line]),
        backward(&endless, &[repeated(DType::F32, 1 << 40)]).unwrap(),
    ];
    for call in calls {
        let refusal = dispatches(call.clone(), 1 << 14);
        assert!(matches!(refusal, Err(Error::TooLarge { .. })), "{refusal:?} for {call:?}");
    }
}

/// The two tests above, in a process that the system would end.
#[cfg(target_os = "linux")]
#[test]
fn both_keep_within_128_mib_and_a_minute() {
    let script =
        r#"ulimit -d 131072 && ulimit -t 60 && exec "$0" --test-threads 1 budget::long_windows budget::what_cannot"#;
    let mut shell = std::process::Command::new("sh");
    let output = shell.args(["-c", script]).arg(std::env::current_exe().unwrap()).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("ok. 2 passed"), "{output:?}");
}

#[test]
fn writes_by_index_that_carry_states_may_have_gigabytes_of_operands() {
    let len = 1 << 28;
    let inputs = vec![dense(DType::F32, &[len]), dense(DType::I64, &[len]), dense(DType::F32, &[len])];
    let (request, target) = (Case::plain(0, Operation::index_reduce(0, Combine::Prod, true), inputs), &devices()[0].1);
    let plan = plan(&request.request().unwrap(), target).unwrap();
    assert!(plan.dispatches.len() > 1 << 15, "{}", plan.dispatches.len());
}

#[test]
fn a_call_just_past_the_limit_is_refused_within_it() {
    let line = 20_000_000;
    let refusal =
        dispatches(backward_of(Operation::max_pool(&half_of(line), Some(Indices::Compact)), &[line]), 1 << 17);
    assert!(matches!(refusal, Err(Error::TooLarge { .. })), "{refusal:?}");
}
