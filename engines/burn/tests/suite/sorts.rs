//! Sorts, beside burn's on the CPU.

use burn::tensor::{Int, Tensor};
use longstride_burn::sort::*;

use crate::support::{attached, compare, floats, indices, with_gradient};

#[test]
fn each_form_matches() {
    let taken = compare(|device| {
        let x = floats([3, 50], device);
        let ((up, up_from), (down, down_from)) =
            (sort_with_indices(x.clone(), 1), sort_descending_with_indices(x.clone(), 0));
        let mut results = [up, down, sort_descending(x.clone(), -1)].map(Tensor::into_data).to_vec();
        let whole = sort(indices([40], 9, device), 0);
        results.extend([up_from, down_from, argsort(x.clone(), 0), argsort_descending(x, 1)].map(Tensor::into_data));
        results.push(whole.into_data());
        results
    });
    assert_eq!(taken, ["argsort", "sort"]);
}

#[test]
fn a_gradient_goes_back_to_where_each_element_came_from() {
    let taken = compare(|device| with_gradient(floats([3, 50], device), |x| sort(x, 1)));
    assert!(taken.contains(&"argsort"), "{taken:?}");
}

#[test]
fn ties_keep_their_order() {
    let keys = Tensor::<1, Int>::from_data([1, 0, 1, 0], &attached());
    assert_eq!(Vec::from_iter(argsort_descending(keys, 0).into_data().iter::<i64>()), [0, 2, 1, 3]);
}
