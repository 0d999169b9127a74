//! Conversions from and to ndarray.

use longstride::{Error, Tensor};
use ndarray::{Array, Array3, ArrayD, arr0, s};

use crate::support::{CPU, DEFAULT};

#[test]
fn arrays_with_any_strides_come_back_equal() {
    let array = Array::from_iter(0..60i64).into_shape_with_order([3, 4, 5]).unwrap();
    let (row, scalar, empty) = (array.slice(s![1, 2, ..]), arr0(7), Array3::zeros([2, 0, 3]));
    let views = [
        array.view().into_dyn(),
        array.t().into_dyn(),
        array.slice(s![..;-1, 1.., ..;2]).into_dyn(),
        row.broadcast([2, 5]).unwrap().into_dyn(),
        scalar.view().into_dyn(),
        empty.view().into_dyn(),
    ];
    for (view, device) in views.iter().flat_map(|view| [(view, &*DEFAULT), (view, &*CPU)]) {
        let tensor = Tensor::from_ndarray(device, view).unwrap();
        assert_eq!(tensor.to_ndarray::<i64>().unwrap(), view);
        assert_eq!(pollster::block_on(tensor.to_ndarray_async::<i64>()).unwrap(), view);
    }
}

#[test]
fn a_strided_array_continues_from_piece_to_piece() {
    let array = Array::from_iter(0..2_200_000i64).into_shape_with_order([1100, 2000]).unwrap();
    assert!(Tensor::from_ndarray(&CPU, &array.t()).unwrap().to_ndarray::<i64>().unwrap() == array.t().into_dyn());
}

#[test]
fn too_many_dimensions_and_another_type_are_errors() {
    assert!(matches!(Tensor::from_ndarray(&CPU, &ArrayD::<u8>::zeros(vec![1; 9])), Err(Error::TooLarge { .. })));
    let tensor = Tensor::from_ndarray(&CPU, &arr0(true)).unwrap();
    assert!(matches!(tensor.to_ndarray::<u8>(), Err(Error::TypeMismatch { .. })));
}
