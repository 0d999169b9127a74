//! The routes that keep the plans of very long windows small, against the CPU.

use longstride::{DType, Device, Divisor, Error, Indices, Operation, Tensor, Tuning, Window, explain};

use super::{agree, read, typed};
use crate::support::{CPU, noise, open, tiny_chunks};

/// Small whole numbers with many ties, whose sums are exact.
fn tensor(device: &Device, dtype: DType, shape: &[u64]) -> Tensor {
    typed(device, dtype, shape, &Vec::from_iter(noise(shape.iter().product()).iter().map(|byte| byte % 61)))
}

/// Compares what `run` gives on `device` with the CPU's results, and returns the plan.
fn compare(device: &Device, run: impl Fn(&Device) -> Vec<Tensor>) -> String {
    let (outputs, plan) = explain(|| run(device));
    for (actual, expected) in outputs.iter().zip(run(&CPU)) {
        let [actual, expected] = [actual, &expected].map(|tensor| read(tensor).unwrap());
        let wrong = actual.iter().zip(&expected).position(|(actual, expected)| !agree(actual, expected));
        assert_eq!(wrong.map(|at| (at, actual[at], expected[at])), None, "{plan}");
    }
    plan
}

fn onto(device: &Device, tensor: &Tensor) -> Tensor {
    Tensor::from_bytes(device, tensor.dtype(), tensor.shape(), &tensor.to_bytes().unwrap()).unwrap()
}

/// The backward pass of `pool`, with the indices that the CPU finds.
fn backward(device: &Device, pool: &Operation, dtype: DType, shape: &[u64]) -> Vec<Tensor> {
    let input = tensor(&CPU, dtype, shape);
    let saved = pool.run(&[&input]).unwrap();
    let (grad, indices) = (tensor(device, dtype, saved[0].shape()), saved.get(1).map(|it| onto(device, it)));
    pool.backward(&input.spec()).unwrap().run(&Vec::from_iter([&grad].into_iter().chain(&indices))).unwrap()
}

#[test]
fn taps_that_many_windows_have_in_common_are_folded_once() {
    let device = open(Default::default());
    device.set_tuning(Tuning {
        scratch_bytes: 1 << 12,
        specialize_from: 1 << 12,
        stencil_loads: 0,
        ..Default::default()
    });
    let (line, plane) = (Window::new([700]).stride([2]).padding([90]), Window::new([600, 2]).stride([1, 1]));
    let calls: [(Operation, &[u64]); 4] = [
        (Operation::max_pool(&line, Some(Indices::I64)), &[2, 900]),
        (Operation::avg_pool(&line, Divisor::TapsInInput), &[900]),
        (Operation::lp_pool(&line, 2.0), &[900]),
        (Operation::avg_pool(&plane, Divisor::Fixed(7)), &[700, 3]),
    ];
    for (pool, shape) in calls {
        compare(&device, |device| pool.run(&[&tensor(device, DType::F32, shape)]).unwrap());
    }
}

#[test]
fn the_gradient_of_a_max_pool_with_heavy_overlap_is_a_sum_by_index() {
    let calls: [(Operation, DType, &[u64]); 3] = [
        (Operation::max_pool(&Window::new([2100]).stride([1]), Some(Indices::I64)), DType::F16, &[2, 4300]),
        (Operation::max_pool(&Window::new([50, 50]).stride([1, 1]), Some(Indices::I32)), DType::F32, &[101, 103]),
        (Operation::adaptive_max_pool(&[3, 7000], Some(Indices::I64)), DType::BF16, &[2, 50, 3]),
    ];
    let small_chunks = longstride::DeviceOptions { chunk_bytes: Some(1 << 13), ..tiny_chunks() };
    for device in [open(Default::default()), open(small_chunks)] {
        for (pool, dtype, shape) in &calls {
            let plan = compare(&device, |device| backward(device, pool, *dtype, shape));
            assert!(!plan.contains("grad scatter"), "{plan}");
        }
    }
}

#[test]
fn such_a_gradient_reports_the_first_index_outside_its_window_and_writes_nothing() {
    let device = open(Default::default());
    let pool = Operation::max_pool(&Window::new([2100]).stride([1]), Some(Indices::I64));
    let (output, grad) = (tensor(&device, DType::F32, &[4300]), tensor(&device, DType::F32, &[2201]));
    let mut indices = Vec::from_iter(0..2201i64);
    // The first is in the plane, and the second is not.
    (indices[1000], indices[2000]) = (999, 5000);
    let indices = Tensor::from_slice(&device, &[2201], &indices).unwrap();
    pool.backward(&output.spec()).unwrap().run_into(&[&grad, &indices], &[&output]).unwrap();
    assert_eq!(
        output.to_bytes().and_then(|_| device.wait()),
        Err(Error::IndexOutsideWindow { value: 999, position: 1000 })
    );
    assert_eq!(output.to_bytes(), tensor(&CPU, DType::F32, &[4300]).to_bytes());
}

#[test]
fn an_adaptive_pool_that_grows_one_axis_and_shrinks_another_takes_them_in_turn() {
    let device = open(Default::default());
    let calls: [(&[u64], &[u64]); 3] =
        [(&[2, 700, 3], &[3, 700]), (&[3, 600], &[600, 3]), (&[5, 2, 300], &[4, 500, 2])];
    for (shape, size) in calls {
        let pool = Operation::adaptive_avg_pool(size);
        let plan = compare(&device, |device| backward(device, &pool, DType::F32, shape));
        assert!(plan.contains("scratch"), "{plan}");
        let [in_plane, in_window] =
            [Indices::I64, Indices::Compact].map(|it| Operation::adaptive_max_pool(size, Some(it)));
        for pool in [pool, in_plane, in_window] {
            compare(&device, |device| pool.run(&[&tensor(device, DType::F32, shape)]).unwrap());
        }
    }
}

#[test]
fn the_first_of_those_passes_does_not_overflow_where_the_gradient_fits() {
    let input = Tensor::zeros(&CPU, DType::F32, &[700, 3]).unwrap();
    let backward = Operation::adaptive_avg_pool(&[3, 700]).backward(&input.spec()).unwrap();
    let plan = compare(&open(Default::default()), |device| {
        backward.run(&[&Tensor::from_slice(device, &[3, 700], &[1e38f32; 2100]).unwrap()]).unwrap()
    });
    assert!(plan.contains("scratch"), "{plan}");
}

/// Such a stride needs divisions of `u32` pairs, around which FXC has dropped the kernel's barriers.
#[test]
fn a_stride_of_2_to_the_30_gives_the_gradients_of_the_cpu() {
    let window = Window::new([3, 3]).stride([1, 1 << 30]);
    let device = open(Default::default());
    for pool in [Operation::avg_pool(&window, Divisor::Fixed(8)), Operation::max_pool(&window, Some(Indices::I64))] {
        let plan = compare(&device, |device| backward(device, &pool, DType::F32, &[8, 16, 3]));
        assert!(plan.contains("grad scatter"), "{plan}");
    }
}

#[test]
fn a_second_pass_that_is_cut_into_two_passes_again_keeps_its_divisor() {
    let device = open(Default::default());
    let pool = Operation::avg_pool(&Window::new([17; 3]).stride([1; 3]).padding([8; 3]), Divisor::TapsInInput);
    for dispatch_visits in [1 << 13, 1 << 15] {
        device.set_tuning(Tuning { dispatch_visits, specialize_from: 1 << 10, ..Default::default() });
        let plan = compare(&device, |device| backward(device, &pool, DType::F32, &[16, 16, 16]));
        assert!(plan.contains("scratch 1"), "{plan}");
    }
}
