//! Bad indices and bad arguments.

use burn::tensor::{Device, Int, Tensor};
use longstride_burn::nn::{CrossEntropyLoss, LayerNormConfig};
use longstride_burn::{Error, sync};

use crate::support::{PLAIN, attached, floats};

fn rows(device: &Device, index: [i32; 2]) -> Tensor<2> {
    floats([3, 2], device).select(0, Tensor::<1, Int>::from_data(index, device))
}

fn bad_row(value: i64) -> Result<(), Error> {
    Err(longstride::Error::IndexOutOfRange { operation: "index_select", value, position: 1, valid: 0..3 }.into())
}

#[test]
fn the_first_bad_index_is_the_error_of_the_next_sync_and_of_no_later_one() {
    let device = attached();
    let _results = [rows(&device, [2, 0]), rows(&device, [2, 3]), rows(&device, [2, -1])];
    assert_eq!(sync(&device), bad_row(3));
    assert_eq!(rows(&device, [2, 0]).into_data().num_elements(), 4);
    assert_eq!(sync(&device), Ok(()));
}

#[test]
fn a_bad_label_is_an_error_and_its_backward_pass_does_not_panic() {
    let device = attached().autodiff();
    let logits = floats([2, 4], &device).require_grad();
    let loss = CrossEntropyLoss::new(None, &device).forward(logits.clone(), Tensor::from_data([1, 4], &device));
    assert!(logits.grad(&loss.backward()).is_some());
    let message = sync(&device).unwrap_err().to_string();
    assert_eq!(message, "cross_entropy: index 4 at position 1 is outside the valid range 0..4");
}

#[test]
fn an_error_outlasts_thousands_of_later_calls_in_bounded_memory() {
    let device = attached();
    let (table, good) = (floats([3, 2], &device), Tensor::<1, Int>::from_data([2, 0], &device));
    let _bad = rows(&device, [0, 7]);
    (0..9000).for_each(|_| drop(table.clone().select(0, good.clone())));
    device.sync().unwrap();
    assert!(device.memory_pool_usage().unwrap().bytes_in_use < 2 << 20);
    assert_eq!(sync(&device), bad_row(7));
    assert_eq!(longstride_burn::calls(&device).unwrap()["select"], 9001);
}

#[test]
fn an_error_on_another_thread_is_found() {
    let device = attached();
    for thread in 0..40 {
        let index = if thread == 35 { 5 } else { 1 };
        std::thread::scope(|scope| drop(scope.spawn(|| rows(&device, [0, index]).into_data())));
    }
    assert_eq!(sync(&device), bad_row(5));
}

#[test]
fn a_device_without_longstride_is_named() {
    assert!(matches!(sync(&PLAIN), Err(Error::NotAttached(name)) if name.contains("Wgpu")));
}

#[test]
#[should_panic(expected = "assert_shape")]
fn a_wrong_shape_gets_burns_own_message() {
    let device = attached();
    drop(LayerNormConfig::new(4).init(&device).forward(floats([2, 5], &device)));
}
