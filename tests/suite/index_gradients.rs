//! The backward passes of the maximum, minimum and mean by index. `oracle::indices` has random calls.

use longstride::Combine::{Amax, Amin, Mean, Prod, Sum};
use longstride::{DType, Device, Error, IndexDim, Operation, Tensor};

use crate::differences::{Tensors, assert_slopes, drawn, tensor, values};
use crate::oracle::mix;
use crate::support::{CPU, DEFAULT, open};

/// The result of a write by index, in a copy of its `input`.
fn reduced(operation: &Operation, tensors: &Tensors) -> Tensor {
    let output = tensors["input"].cast(tensors["input"].dtype()).unwrap();
    operation.run(&[&output, &tensors["index"], &tensors["source"]]).unwrap();
    output
}

fn gradients(operation: &Operation, mut tensors: Tensors) -> Tensors {
    tensors.insert("output", reduced(operation, &tensors));
    operation.backward(&tensors["input"].spec()).unwrap().run_named(&tensors).unwrap()
}

/// The gradients of vectors `[input, source, grad]`.
fn of_vectors(
    device: &Device,
    operation: &Operation,
    dtype: DType,
    index: &[i64],
    given: [&[f64]; 3],
) -> [Vec<f64>; 2] {
    let vectors = given.map(|values| tensor(device, dtype, &[values.len() as u64], values));
    let mut tensors = Tensors::from_iter(["input", "source", "grad"].into_iter().zip(vectors));
    tensors.insert("index", Tensor::from_slice(device, &[index.len() as u64], index).unwrap());
    let gradients = gradients(operation, tensors);
    ["grad_input", "grad_source"].map(|name| values(&gradients[name]))
}

#[test]
fn gradients_agree_with_finite_differences() {
    let dim = IndexDim::from(1).wrap(true).ignore(-4);
    for (combine, include_self) in [Mean, Amax, Amin].into_iter().flat_map(|it| [(it, false), (it, true)]) {
        // An index of single elements may be shorter than the destination in the other dimensions.
        let calls: [(_, &[u64], _); 2] = [
            (Operation::index_reduce(dim, combine, include_self), &[6], [3, 6, 4]),
            (Operation::scatter_reduce(dim, combine, include_self), &[2, 6, 3], [2, 6, 3]),
        ];
        for (operation, index, source) in calls {
            let indices = Vec::from_iter((0..index.iter().product()).map(|at| (mix(at) % 7) as i32 - 4));
            let make = |device, dtype| {
                Tensors::from([
                    ("input", drawn(device, dtype, &[3, 5, 4], 1)),
                    ("index", Tensor::from_slice(device, index, &indices).unwrap()),
                    ("source", drawn(device, dtype, &source, 2)),
                    ("grad", drawn(device, dtype, &[3, 5, 4], 3)),
                ])
            };
            for (device, dtype, tolerance) in [(&*CPU, DType::F64, 1e-7), (&*DEFAULT, DType::F32, 1e-5)] {
                let gradients = gradients(&operation, make(device, dtype));
                assert!(gradients.keys().eq(&["grad_input", "grad_source"]));
                assert_slopes(&operation, &gradients, &make(&CPU, DType::F64), tolerance, |it| reduced(&operation, it));
            }
        }
    }
}

#[test]
fn ties_share_the_gradient_but_not_with_an_excluded_value() {
    let given: [&[f64]; 3] = [&[3., 9., 0., 7.], &[3., 3., 1., 2., -0.], &[12., 4., 2., 5.]];
    for device in [&*DEFAULT, &*CPU] {
        let of = |combine, include_self| {
            of_vectors(
                device,
                &Operation::scatter_reduce(0, combine, include_self),
                DType::F32,
                &[0, 0, 0, 1, 2],
                given,
            )
        };
        assert_eq!(of(Amax, true), [&[4., 4., 1., 5.][..], &[4., 4., 0., 0., 1.]]);
        assert_eq!(of(Amax, false), [&[0., 0., 0., 5.][..], &[6., 6., 0., 4., 2.]]);
        assert_eq!(of(Amin, true), [&[0., 0., 1., 5.][..], &[0., 0., 12., 4., 1.]]);
        assert_eq!(of(Mean, true), [&[3., 2., 1., 5.][..], &[3., 3., 3., 2., 1.]]);
        assert_eq!(of(Mean, false), [&[0., 0., 0., 5.][..], &[4., 4., 4., 4., 2.]]);
    }
}

#[test]
fn a_nan_extreme_reaches_all_its_values() {
    for device in [&*DEFAULT, &*CPU] {
        let given: [&[f64]; 3] = [&[0., 0.], &[1., f64::NAN, 2.], &[1., 1.]];
        let gradients = of_vectors(device, &Operation::index_reduce(0, Amax, true), DType::F32, &[0, 0, 1], given);
        assert_eq!(format!("{gradients:?}"), "[[NaN, 0.0], [NaN, NaN, 1.0]]");
    }
}

#[test]
fn counts_are_not_held_in_the_type_of_the_values() {
    const TIES: usize = 3 << 15;
    for (device, combine) in [(&*DEFAULT, Mean), (&*DEFAULT, Amax), (&*CPU, Mean), (&*CPU, Amax)] {
        let (operation, source) = (Operation::index_reduce(0, combine, false), vec![1.; TIES]);
        let [_, shares] = of_vectors(device, &operation, DType::F16, &vec![0; TIES], [&[0.], &source, &[3072.]]);
        assert!(shares.len() == TIES && shares.iter().all(|&share| share == 1. / 32.));
    }
}

#[test]
fn scalars_empty_lists_and_long_sources_have_gradients() {
    for device in [&*DEFAULT, &*CPU] {
        let filled = |shape: &[u64], value| tensor(device, DType::F32, &[], &[value]).broadcast(shape).unwrap();
        let of = |input: &[u64], index: &[u64], source: &[u64]| {
            let index = Tensor::zeros(device, DType::I32, index).unwrap();
            let [input, source, grad] = [(input, 1.), (source, 1.), (input, 6.)].map(|it| filled(it.0, it.1));
            let tensors = Tensors::from([("input", input), ("index", index), ("source", source), ("grad", grad)]);
            let gradients = gradients(&Operation::scatter_reduce(0, Amin, true), tensors);
            ["grad_input", "grad_source"].map(|name| (gradients[name].shape().to_vec(), values(&gradients[name])))
        };
        assert_eq!(of(&[], &[], &[]), [(vec![], vec![3.]), (vec![], vec![3.])]);
        assert_eq!(of(&[2], &[0], &[0]), [(vec![2], vec![6., 6.]), (vec![0], vec![])]);
        assert_eq!(of(&[0], &[0], &[0]), [(vec![0], vec![]), (vec![0], vec![])]);
        assert_eq!(of(&[2], &[2], &[5]), [(vec![2], vec![2., 6.]), (vec![2], vec![2., 2.])]);
    }
}

#[test]
fn a_bad_index_is_found_before_anything_is_written() {
    for (device, columns) in [(&open(Default::default()), 2), (&open(Default::default()), 0), (&*CPU, 2), (&*CPU, 0)] {
        let [grad, grad_input, grad_source] = [3, 3, 4].map(|rows| drawn(device, DType::F32, &[rows, columns], rows));
        let before = [&grad_input, &grad_source].map(values);
        let index = Tensor::from_slice(device, &[4], &[0i64, 2, 3, -1]).unwrap();
        let backward = Operation::index_reduce(0, Mean, false).backward(&grad.spec()).unwrap();
        assert_eq!(
            backward.run_into(&[&grad, &index], &[&grad_input, &grad_source]).and_then(|()| device.wait()),
            Err(Error::IndexOutOfRange { operation: "index_reduce", value: 3, position: 2, valid: 0..3 })
        );
        assert_eq!([&grad_input, &grad_source].map(values), before);
    }
}

#[test]
fn mismatches_name_their_cause() {
    let zeros = |dtype, shape: &[u64]| Tensor::zeros(&CPU, dtype, shape).unwrap();
    let (x, index, source) = (zeros(DType::F32, &[3, 2]), zeros(DType::I32, &[4]), zeros(DType::F32, &[4, 2]));
    let backward = |combine, input: &Tensor| Operation::index_reduce(0, combine, true).backward(&input.spec());
    let (mean, max) = (backward(Mean, &x).unwrap(), backward(Amax, &x).unwrap());
    let errors = [
        (backward(Sum, &x).err(), "only a mean, amax or amin has a backward pass"),
        (backward(Prod, &x).err(), "only a mean, amax or amin has a backward pass"),
        (Operation::gather(0).backward(&x.spec()).err(), "and this is gather"),
        (mean.backward(&x.spec()).err(), "a backward pass has none of its own"),
        (backward(Mean, &index).unwrap().run(&[&index, &index]).err(), "index_reduce is not defined for i32"),
        (mean.run(&[&source, &index]).err(), "grad has shape [4, 2], but must have shape [3, 2]"),
        (mean.run(&[&zeros(DType::F16, &[3, 2]), &index]).err(), "grad has type f16, but must have type f32"),
        (mean.run(&[&x, &x]).err(), "invalid index: f32 is not an index type"),
        (max.run(&[&x, &index, &source, &x]).err(), r#""output", "input"], but was given 4"#),
        (max.run(&[&x, &index, &x, &x, &x]).err(), "source has shape [3, 2], but must have shape [4, 2]"),
        (max.run(&[&x, &index, &source, &source, &x]).err(), "output has shape [4, 2]"),
        (max.run(&[&x, &index, &source, &x, &source]).err(), "input has shape [4, 2]"),
        (mean.run_into(&[&x, &index], &[&x, &source]).err(), "grad_input"),
    ];
    for (error, cause) in errors {
        assert!(error.as_ref().is_some_and(|error| error.to_string().contains(cause)), "{error:?} lacks {cause}");
    }
}
