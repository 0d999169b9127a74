//! The CPU device on jobs that would take hours if their cost were outputs times taps, or much memory, or that race.

use std::thread;

use longstride::{Combine, DType, Device, Divisor, Indices, Operation, Tensor, Window};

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

/// The scratch that `call` takes on a device of its own, whose tensors exist beforehand.
fn scratch_of(device: &Device, call: impl FnOnce()) -> u64 {
    device.reset_peak();
    let before = device.memory().in_use;
    call();
    assert_eq!(device.memory().in_use, before);
    device.memory().peak - before
}

fn ones(device: &Device, dtype: DType, shape: &[u64]) -> Tensor {
    Tensor::from_slice(device, &[], &[1u8]).unwrap().cast(dtype).unwrap().broadcast(shape).unwrap()
}

#[test]
fn the_scratch_of_a_long_sum_by_index_is_counted_and_bounded() {
    let (device, len) = (Device::cpu(), 20_000_000);
    let table = Tensor::zeros(&device, DType::F32, &[2]).unwrap();
    let (index, source) = (ones(&device, DType::I32, &[len]), ones(&device, DType::F32, &[len]));
    let scratch = scratch_of(&device, || table.index_add(0, &index, &source, 1).unwrap());
    assert!((1..256 << 20).contains(&scratch), "{scratch}");
    assert_eq!(table.to_vec::<f32>().unwrap(), [0.0, len as f32]);
}

#[test]
fn so_is_that_of_a_large_pool() {
    let device = Device::cpu();
    let (volume, means) = (ones(&device, DType::F32, &[256; 3]), Tensor::zeros(&device, DType::F32, &[7; 3]).unwrap());
    let pool = Operation::avg_pool(&Window::new([250; 3]).stride([1; 3]), Divisor::TapsInInput);
    let scratch = scratch_of(&device, || pool.run_into(&[&volume], &[&means]).unwrap());
    assert!((1..256 << 20).contains(&scratch), "{scratch}");
    assert_eq!(means.to_vec::<f32>().unwrap(), [1.0; 343]);
}

#[test]
fn an_index_that_another_thread_refills_reaches_nothing_outside_the_view() {
    const LEN: u64 = 1 << 12;
    let arena = line((0..12).map(|at| u64::from(!(4..8).contains(&at))));
    let (table, source) = (arena.slice(0, 4..8, 1).unwrap(), Tensor::zeros(&CPU, DType::F64, &[LEN]).unwrap());
    let twos = line((0..LEN).map(|_| 2));
    let index = Tensor::zeros(&CPU, DType::I64, &[LEN]).unwrap();
    let last = index.slice(0, LEN - 1.., 1).unwrap();
    thread::scope(|scope| {
        let user = scope.spawn(|| {
            for _ in 0..200 {
                let read = table.index_select(0, &index).and_then(|rows| rows.to_vec::<f64>());
                assert!(read.iter().flatten().all(|&value| value != 1.0), "an element outside the view was read");
                for result in [table.index_add(0, &index, &twos, 1), table.index_copy(0, &index, &source)] {
                    assert!(matches!(result, Ok(()) | Err(longstride::Error::IndexOutOfRange { .. })), "{result:?}");
                }
            }
        });
        // Good indices take turns with ones that are beside the view, and outside the storage.
        let values = [0, 5, 0, -2, 0, 1i64 << 40].map(|value| Tensor::from_slice(&CPU, &[1], &[value]).unwrap());
        values.iter().cycle().take_while(|_| !user.is_finished()).for_each(|value| last.copy_from(value).unwrap());
    });
    let all = arena.to_vec::<f64>().unwrap();
    assert_eq!([&all[..4], &all[8..]], [[1.0; 4]; 2]);
}

#[test]
fn f64_results_that_fit_are_not_lost_on_the_way() {
    let of = |values: &[f64]| Tensor::from_slice(&CPU, &[values.len() as u64], values).unwrap();
    let (huge, pair) = (of(&[1e308; 400]), of(&[1e308; 2]));
    for window in [Window::new([4]), Window::new([200]).stride([1])] {
        assert_near(&huge.avg_pool(&window, Divisor::TapsInInput).unwrap(), |_| 1e308);
    }
    assert_near(&pair.lp_pool(&Window::new([2]), 2.0).unwrap(), |_| 2f64.sqrt() * 1e308);
    let gradient = of(&[1.0]).lp_pool_backward(&of(&[1e-300, 1e300]), &Window::new([2]), 0.5).unwrap();
    assert_near(&gradient, |at| [1e300, 1.0][at as usize]);

    let (index, table) = (Tensor::zeros(&CPU, DType::I64, &[2]).unwrap(), of(&[0.0]));
    table.index_add(0, &index, &pair, 0.25).unwrap();
    assert_near(&table, |_| 5e307);
    table.index_reduce(0, &index, &pair, Combine::Mean, false).unwrap();
    assert_near(&table, |_| 1e308);
}
