//! Threads that share a device.

use futures::FutureExt;
use longstride::{DType, Device, Error, Tensor, explain};
use rayon::prelude::*;

use crate::support::{DEFAULT, devices, open, ramp};

#[test]
fn eight_threads_each_get_their_own_results() {
    for device in devices() {
        let work = move |thread: u32| {
            for round in 0..20 {
                let values = Vec::from_iter((0..150).map(|at| thread << 16 | round << 8 | at));
                let x = Tensor::from_slice(device, &[150], &values).unwrap();
                let flipped = x.flip(&[0]).unwrap().contiguous().unwrap();
                drop(x);
                if round == thread {
                    device.trim_cache();
                }
                assert_eq!(flipped.to_vec::<u32>().unwrap(), Vec::from_iter(values.into_iter().rev()));
            }
        };
        std::thread::scope(|scope| (0..8).for_each(|thread| _ = scope.spawn(move || work(thread))));
    }
}

#[test]
fn explain_sees_the_calls_of_its_own_thread() {
    let x = ramp(&DEFAULT, &[10]);
    let cast = || x.cast(DType::F32).unwrap();
    let (_, once) = explain(cast);
    assert!(!once.trim().is_empty());
    assert_eq!(explain(|| [cast(), cast()]).1, once.repeat(2));
    assert_eq!(explain(|| std::thread::scope(|scope| scope.spawn(cast).join().unwrap())).1, "");
}

#[test]
fn a_bad_index_reaches_the_thread_whose_it_was() {
    let device = open(Default::default());
    let table = ramp(&device, &[50]);
    let work = |thread: u32| {
        for round in 0..40 {
            let value = if (thread + round).is_multiple_of(3) { 1000 * (thread + 1) + round } else { round };
            let index = Tensor::from_slice(&device, &[3], &[thread, 0, value]).unwrap();
            let sum = table.index_select(0, &index).and_then(|rows| rows.sum(0)).unwrap();
            let bad =
                Error::IndexOutOfRange { operation: "index_select", value: value.into(), position: 2, valid: 0..50 };
            let expected = if value < 50 { Ok(vec![i64::from(thread + value)]) } else { Err(bad) };
            let read = if thread.is_multiple_of(2) { sum.to_vec() } else { pollster::block_on(sum.to_vec_async()) };
            assert_eq!(read, expected);
        }
    };
    std::thread::scope(|scope| (0..8).for_each(|thread| _ = scope.spawn(move || work(thread))));
    assert_eq!(device.wait(), Ok(()), "each error has been told");
}

#[test]
fn an_error_outlives_its_dropped_tensor_and_its_dropped_read() {
    let device = open(Default::default());
    let (table, index) = (ramp(&device, &[2]), ramp(&device, &[3]));
    let bad = Error::IndexOutOfRange { operation: "index_select", value: 2, position: 2, valid: 0..2 };
    drop(table.index_select(0, &index));
    assert_eq!(device.wait(), Err(bad.clone()));
    let finished = table.index_select(0, &index).unwrap().to_bytes_async().now_or_never();
    assert_eq!(finished.unwrap_or_else(|| device.wait().map(|()| Vec::new())), Err(bad));
    assert_eq!(device.wait(), Ok(()));
}

/// A worker that waits for part of a parallel copy runs other tasks meanwhile, so no lock may be held over one.
#[test]
fn calls_from_the_workers_of_a_thread_pool_do_not_deadlock() {
    const LEN: u64 = 600_000;
    let pool = rayon::ThreadPoolBuilder::new().num_threads(8).build().unwrap();
    for device in [open(Default::default()), Device::cpu()] {
        let (shared, values) = (ramp(&device, &[LEN]), Vec::from_iter(0..LEN as u32));
        let task = |task: u32| {
            let own = Tensor::from_slice(&device, &[LEN], &values).unwrap();
            let index = Tensor::from_slice(&device, &[1], &[task]).unwrap();
            own.index_add(0, &index, &shared.slice(0, 1..2, 1).unwrap(), 1).unwrap();
            assert_eq!(own.to_vec::<u32>().unwrap()[task as usize], task + 1);
            assert!(shared.to_vec::<u32>().unwrap() == values);
        };
        pool.install(|| (0..48).into_par_iter().with_max_len(1).for_each(task));
    }
}
