//! Threads that share a device.

use longstride::{DType, Tensor, explain};

use crate::support::{DEFAULT, devices, ramp};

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
