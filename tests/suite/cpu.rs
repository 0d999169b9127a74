//! The CPU device on jobs that would take hours if their cost were outputs times taps.

use longstride::{Divisor, Indices, Operation, Tensor, Window};

use crate::support::CPU;

const KERNEL: u64 = 1 << 18;
const LEN: u64 = 2 * KERNEL - 1;

fn line(values: impl Iterator<Item = u64>) -> Tensor {
    let values = Vec::from_iter(values.map(|value| value as f64));
    Tensor::from_slice(&CPU, &[values.len() as u64], &values).unwrap()
}

fn assert_near(actual: &Tensor, expected: impl Fn(u64) -> f64) {
    for (at, actual) in (0..).zip(actual.to_vec::<f64>().unwrap()) {
        assert!((actual - expected(at)).abs() <= 1e-12 * expected(at), "{actual} at {at} is not {}", expected(at));
    }
}

#[test]
fn long_windows_share_their_work() {
    let (ramp, window) = (line(0..LEN), Window::new([KERNEL]).stride([1]));
    assert_near(&ramp.avg_pool(&window, Divisor::TapsInInput).unwrap(), |at| at as f64 + (KERNEL - 1) as f64 / 2.0);
    let fractional = Operation::fractional_max_pool(&[KERNEL], &[KERNEL], None);
    let samples = Tensor::from_slice(&CPU, &[1], &[0.5f32]).unwrap();
    assert_near(&fractional.run(&[&ramp, &samples]).unwrap()[0], |at| (at + KERNEL - 1) as f64);
}

#[test]
fn their_gradients_do_too() {
    let (ones, window) = (line((0..KERNEL).map(|_| 1)), Window::new([KERNEL]).stride([1]));
    let (flat, readers) = (line((0..LEN).map(|_| 3)), |at: u64| (at + 1).min(LEN - at) as f64);
    let average = ones.avg_pool_backward(&flat.spec(), &window, Divisor::TapsInInput).unwrap();
    assert_near(&average, |at| readers(at) / KERNEL as f64);
    assert_near(&ones.lp_pool_backward(&flat, &window, 2.0).unwrap(), |at| readers(at) / (KERNEL as f64).sqrt());

    let peak = line((0..LEN).map(|at| at.min(LEN - 1 - at)));
    let (_, indices) = peak.max_pool_with_indices(&window, Indices::Compact).unwrap();
    let gradient = ones.max_pool_backward(&peak.spec(), &window, Indices::Compact, &indices).unwrap();
    assert_near(&gradient, |at| if at == KERNEL - 1 { KERNEL as f64 } else { 0.0 });
}

#[test]
fn the_last_write_wins_when_threads_share_a_line() {
    let table = line(0..1000);
    let index = Tensor::from_slice(&CPU, &[50_000], &Vec::from_iter((0..50_000).map(|at| at % 1000))).unwrap();
    table.index_copy(0, &index, &line(0..50_000)).unwrap();
    assert_near(&table, |at| (49_000 + at) as f64);
}
