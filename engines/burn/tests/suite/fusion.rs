//! Code that names nothing of longstride.

use burn::tensor::activation::relu;
use burn::tensor::module::*;
use burn::tensor::ops::{AvgPoolOptions, MaxPoolOptions};
use burn::tensor::{Device, IndexingUpdateOp, Int, Tensor};

use crate::support::{PLAIN, assert_close, attached, compare, floats, indices, taken, with_gradient};

/// As a convolution leaves it.
fn channels_last(device: &Device) -> Tensor<4> {
    floats([2, 9, 11, 6], device).permute([0, 3, 1, 2])
}

#[test]
fn pools_of_images_and_their_backward_passes_are_taken() {
    let taken = compare(|device| {
        let stem = || MaxPoolOptions::new([3, 3]).with_stride([2, 2]).with_padding([1, 1]);
        let average =
            |pads| AvgPoolOptions::new([3, 2]).with_stride([2, 2]).with_padding([1, 1]).with_count_include_pad(pads);
        let mut results = Vec::new();
        for x in [channels_last(device), floats([2, 3, 10, 7], device)] {
            results.extend(with_gradient(x.clone(), |x| max_pool2d(x, stem())));
            results.extend(with_gradient(x.clone(), |x| avg_pool2d(x, average(false))));
            results.extend(with_gradient(x.clone(), |x| avg_pool2d(x, average(true).with_ceil_mode(true))));
            results.extend(with_gradient(x.clone(), |x| adaptive_avg_pool2d(x, [1, 1])));
            results.extend(with_gradient(x.clone(), |x| adaptive_avg_pool2d(x, [4, 3])));
            results.push(max_pool2d_with_indices(x, stem().with_dilation([2, 1]).with_ceil_mode(true)).1.into_data());
        }
        results
    });
    let averages = ["adaptive_avg_pool2d", "adaptive_avg_pool2d_backward", "avg_pool2d", "avg_pool2d_backward"];
    assert_eq!(taken, [&averages[..], &["max_pool2d_backward", "max_pool2d_with_indices"]].concat());
}

#[test]
fn pools_of_signals_and_volumes_are_taken() {
    let taken = compare(|device| {
        let x = floats([2, 3, 17], device);
        [
            with_gradient(x.clone(), |x| max_pool1d(x, MaxPoolOptions::new([3]).with_stride([2]))),
            with_gradient(x.clone(), |x| avg_pool1d(x, AvgPoolOptions::new([4]).with_padding([1]))),
            with_gradient(x, |x| adaptive_avg_pool1d(x, 5)),
            with_gradient(floats([1, 2, 5, 6, 7], device), |x| adaptive_avg_pool3d(x, [2, 4, 3])),
        ]
        .concat()
    });
    assert_eq!(taken.len(), 8, "{taken:?}");
}

#[test]
fn burn_does_not_absorb_a_pool_or_a_gather_into_what_comes_before() {
    let taken = compare(|device| {
        let x = channels_last(&device.clone().without_autodiff());
        let (rows, picks) = (floats([4, 4], &x.device()), indices([4, 1], 4, &x.device()));
        let pooled = max_pool2d(relu(x * 2.0), MaxPoolOptions::new([2, 2]));
        let after_sums = rows.clone().exp().sum_dim(1) + rows.clone().gather(1, picks.clone());
        let after_product = rows.clone().matmul(rows.clone()) + rows.select(0, picks.reshape([4]));
        vec![pooled.into_data(), after_sums.into_data(), after_product.into_data()]
    });
    assert_eq!(taken, ["gather", "max_pool2d", "select"]);
}

#[test]
fn scans_are_taken() {
    let taken = compare(|device| {
        let (x, whole) = (floats([3, 70], device), indices([5, 40], 9, device));
        let mut results = with_gradient(x.clone(), |x| x.cumsum(1));
        results.extend([x.clone().cumprod(0), x.clone().cummax(1), x.transpose().cummin(0)].map(Tensor::into_data));
        results.push(whole.cumsum(1).into_data());
        results
    });
    assert_eq!(taken, ["cummax", "cummin", "cumprod", "cumsum"]);
}

#[test]
fn top_k_is_taken() {
    let taken = compare(|device| {
        let x = floats([3, 200], &device.clone().without_autodiff());
        let (values, positions) = x.clone().topk_with_indices(4, 1);
        vec![values.into_data(), positions.into_data(), x.clone().topk(2, 0).into_data(), x.argtopk(3, 1).into_data()]
    });
    assert_eq!(taken, ["argtopk", "topk", "topk_with_indices"]);
}

#[test]
fn an_embedding_and_its_gradient_are_taken() {
    let taken = compare(|device| {
        with_gradient(floats([11, 6], device), |table| embedding(table, indices([2, 30], 11, device)))
    });
    assert_eq!(taken, ["select", "select_assign"]);
}

#[test]
fn gathers_and_writes_by_index_are_taken_and_spare_a_destination_that_is_still_used() {
    let taken = compare(|device| {
        let device = &device.clone().without_autodiff();
        let (table, positions, values) = (floats([4, 9], device), indices([4, 40], 9, device), floats([4, 40], device));
        let mut results = vec![table.clone().gather(1, positions.clone())];
        for update in [IndexingUpdateOp::Max, IndexingUpdateOp::Min, IndexingUpdateOp::Assign] {
            results.push(table.clone().scatter(1, positions.clone(), values.clone(), update));
        }
        let repeated = floats([1, 9], device).expand([4, 9]);
        for destination in [table.clone(), floats([4, 9], device), repeated] {
            results.push(destination.select_assign(1, indices([40], 9, device), values.clone(), IndexingUpdateOp::Add));
        }
        results.into_iter().chain([table]).map(Tensor::into_data).collect()
    });
    assert_eq!(taken, ["gather", "scatter", "select_assign"]);
}

#[test]
fn what_burn_does_as_well_or_alone_is_left_to_it() {
    let taken = compare(|device| {
        let few = floats([4, 9], device).select_assign(
            0,
            indices([2], 4, device),
            floats([2, 9], device),
            IndexingUpdateOp::Add,
        );
        let none = floats([4, 9], device).select(0, Tensor::<1, Int>::empty([0], device));
        assert_eq!(none.into_data().num_elements(), 0);
        vec![few.into_data(), (floats([4, 9], device) * 2.0).sum_dim(1).into_data()]
    });
    assert_eq!(taken, [""; 0]);
}

#[test]
fn one_cached_form_serves_other_sizes_and_a_slice() {
    let device = attached();
    for len in [5, 700, 64] {
        let ones = Tensor::<2, Int>::ones([4, len], &device).slice([1..3, 0..len]);
        let sums = Vec::from_iter(ones.cumsum(1).into_data().iter::<i64>());
        assert_eq!(sums, [Vec::from_iter(1..=len as i64), Vec::from_iter(1..=len as i64)].concat());
    }
    assert_eq!(taken(&device), ["cumsum"]);
    assert_eq!(longstride_burn::calls(&device).unwrap()["cumsum"], 3);
}

/// Which of its blocks burn fuses, queues or runs one by one depends on all that surrounds an operation.
#[test]
fn every_call_is_taken_in_random_programs() {
    let run = |device: &Device| {
        let (mut random, mut ours, mut results) = (fastrand::Rng::with_seed(1), 0, Vec::new());
        let (start, picks) = (floats([4, 4], device), indices([4], 4, device));
        for _ in 0..60 {
            let mut live = [start.clone(), start.clone() * 0.5, start.clone().transpose()];
            for _ in 0..random.usize(1..10) {
                let [x, other] = [(); 2].map(|()| live[random.usize(..3)].clone());
                let kind = random.usize(..9);
                ours += u64::from(kind < 3);
                live[random.usize(..3)] = match kind {
                    0 => x.cumsum(1),
                    1 => x.select(0, picks.clone()),
                    2 => avg_pool1d(x.unsqueeze(), AvgPoolOptions::new([1])).squeeze_dim(0),
                    3 => x + other,
                    4 => x.clone() - x.mean_dim(1) * 0.5,
                    5 => x.reshape([2, 8]).reshape([4, 4]),
                    6 => x.flip([0]),
                    7 => longstride_burn::activation::softmax(x, 1),
                    _ => x.sin(),
                };
            }
            results.extend(live.map(Tensor::into_data));
        }
        (results, ours)
    };
    let device = attached();
    let (results, ours) = run(&device);
    assert_close(&results, &run(&PLAIN).0, 1e-4);
    assert_eq!(taken(&device), ["avg_pool1d", "cumsum", "select", "softmax"]);
    let calls = longstride_burn::calls(&device).unwrap();
    assert_eq!(calls["avg_pool1d"] + calls["cumsum"] + calls["select"], ours);
}
