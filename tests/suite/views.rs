//! Views address the elements that they should.

use longstride::{DType, Tensor};
use proptest::prelude::*;

use crate::support::{CPU, addresses, devices, ramp, seeded};

fn read(tensor: longstride::Result<Tensor>) -> Vec<u32> {
    tensor.unwrap().to_vec().unwrap()
}

#[test]
fn each_view_reads_in_row_major_order() {
    for device in devices() {
        let x = ramp(device, &[2, 3]);
        assert_eq!(read(x.permute(&[-1, 0])), [0, 3, 1, 4, 2, 5]);
        assert_eq!(read(x.slice(1, .., 2)), [0, 2, 3, 5]);
        assert_eq!(read(x.slice(-1, 1..=1, u64::MAX)), [1, 4]);
        assert_eq!(read(x.slice(0, 2.., 1)), [0; 0]);
        assert_eq!(read(x.flip(&[0])), [3, 4, 5, 0, 1, 2]);
        assert_eq!(read(x.flip(&[0, 1]).unwrap().reshape(&[6])), [5, 4, 3, 2, 1, 0]);
        assert_eq!(read(x.slice(1, 2.., 1).unwrap().broadcast(&[2, 2, 2])), [2, 2, 5, 5, 2, 2, 5, 5]);
        assert_eq!(read(x.as_strided(&[2, 1, 2], &[-2, i64::MIN, 1], 3)), [3, 4, 1, 2]);
        assert_eq!(read(x.as_strided(&[], &[], 4)), [4]);
    }
}

#[test]
fn a_write_through_a_view_changes_only_its_elements() {
    for device in devices() {
        let bytes = Tensor::from_slice(device, &[601], &[9u8; 601]).unwrap();
        bytes.slice(0, 1.., 3).unwrap().copy_from(&ramp(device, &[200])).unwrap();
        let expected = (0..601).map(|at| if at % 3 == 1 { (at / 3) as u8 } else { 9 });
        assert_eq!(bytes.to_vec::<u8>().unwrap(), Vec::from_iter(expected));
    }
}

#[test]
fn contiguous_copies_only_when_it_must() {
    let x = ramp(&CPU, &[2, 3]);
    let (same, copy) = (x.contiguous().unwrap(), x.permute(&[1, 0]).unwrap().contiguous().unwrap());
    x.copy_from(&Tensor::zeros(&CPU, DType::U32, &[2, 3]).unwrap()).unwrap();
    assert_eq!(read(Ok(same)), [0; 6]);
    assert_eq!(copy.strides(), [2, 1]);
    assert_eq!(read(Ok(copy)), [0, 3, 1, 4, 2, 5]);
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn reshape_succeeds_exactly_when_strides_can_express_it(
        strides in [-13i64..13, -7i64..7, -3i64..3],
        shape in prop::sample::select(vec![[12, 1, 1], [1, 6, 2], [4, 1, 3], [2, 2, 3], [3, 2, 2], [2, 6, 1]]),
    ) {
        let x = ramp(&CPU, &[100]).as_strided(&[2, 3, 2], &strides, 50).unwrap();
        let wanted = addresses(&x);
        let step = |dim: usize| i64::from(wanted[shape[dim + 1..].iter().product::<u64>() as usize % 12]) - 50;
        let only_candidate = x.as_strided(&shape, &[0, 1, 2].map(step), 50);
        let possible = only_candidate.is_ok_and(|candidate| addresses(&candidate) == wanted);
        prop_assert_eq!(x.reshape(&shape).ok().map(|view| addresses(&view)), possible.then_some(wanted));
    }
}
