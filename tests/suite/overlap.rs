//! An output is refused exactly when it shares an element with itself or with an input.

use std::collections::HashSet;

use longstride::{DType, Error, Tensor};
use proptest::prelude::*;

use crate::support::{CPU, addresses, devices, ramp, seeded};

#[test]
fn disjoint_views_of_one_storage_are_accepted() {
    for device in devices() {
        for (from, to, step) in [(0..50, 50..100, 1), (0..100, 1..100, 2)] {
            let x = ramp(device, &[3, 100]);
            let (source, destination) = (x.slice(1, from, step).unwrap(), x.slice(1, to, step).unwrap());
            destination.copy_from(&source).unwrap();
            let mut expected = Vec::from_iter(0..300);
            addresses(&destination)
                .into_iter()
                .zip(addresses(&source))
                .for_each(|(to, from)| expected[to as usize] = from);
            assert_eq!(x.to_vec::<u32>().unwrap(), expected);
        }
    }
}

#[test]
fn long_views_with_unlike_steps_are_told_apart() {
    let x = Tensor::zeros(&CPU, DType::U8, &[3_000_000, 4]).unwrap();
    let left = x.slice(1, ..2, 1).unwrap().slice(0, ..2_000_000, 2).unwrap();
    let rows = x.slice(0, .., 3).unwrap();
    assert_eq!(rows.slice(1, 2.., 1).unwrap().copy_from(&left), Ok(()));
    let refused = Error::Overlap { output: "destination", other: "source" };
    assert_eq!(rows.slice(1, 1..3, 1).unwrap().copy_from(&left), Err(refused));
}

proptest! {
    #![proptest_config(seeded(4000))]

    #[test]
    fn the_answer_matches_a_list_of_all_elements(
        shape in [1u64..5, 1u64..5, 1u64..4],
        strides in [[-20i64..20, -20i64..20, -4i64..4], [-20i64..20, -20i64..20, -4i64..4]],
        offsets in [130u64..170, 130u64..170],
    ) {
        let storage = ramp(&CPU, &[300]);
        let [source, destination] = [0, 1].map(|at| storage.as_strided(&shape, &strides[at], offsets[at]).unwrap());
        let written: HashSet<u32> = addresses(&destination).into_iter().collect();
        let other = match written.len() as u64 == destination.len() {
            true => addresses(&source).iter().any(|at| written.contains(at)).then_some("source"),
            false => Some("itself"),
        };
        let expected = other.map(|other| Error::Overlap { output: "destination", other });
        prop_assert_eq!(destination.copy_from(&source).err(), expected);
    }
}
