//! Known results and refusals of expressions. `oracle::expressions` compares random ones with the reference.

use half::f16;
use longstride::{DType, Device, Dims, Error, Expr, MAX_EXPR_STEPS, Operation, Tensor, explain};

use crate::support::{CPU, DEFAULT, PORTABLE, devices};

fn vector<T: longstride::Element>(device: &Device, values: &[T]) -> Tensor {
    Tensor::from_slice(device, &[values.len() as u64], values).unwrap()
}

#[test]
fn a_16_bit_expression_is_rounded_once() {
    for device in [&*DEFAULT, &*CPU] {
        let x = vector(device, &[f16::from_f32(2048.0), f16::MAX]);
        let read = |tensor: Tensor| tensor.cast(DType::F32).unwrap().to_vec::<f32>().unwrap();
        assert_eq!(read(Tensor::map([&x], |[x]| (&x * 4.0 + 1.0) - &x * 4.0).unwrap()), [1.0, 1.0]);
        assert_eq!(read(Tensor::map([&x], |[x]| (&x + 1.0).cast(DType::F16) - &x).unwrap()), [0.0, 0.0]);
        let x0 = Expr::input(0);
        let rounded = Operation::sum(Dims::ALL.dtype(DType::F32)).of((&x0 + 1.0).cast(DType::F16)).unwrap();
        assert_eq!(read(rounded.run(&[&x]).unwrap().remove(0)), [2048.0 + 65504.0]);
        let squares = Operation::sum(Dims::ALL.dtype(DType::F32)).of(&x0 * &x0).unwrap();
        assert_eq!(read(squares.run(&[&x]).unwrap().remove(0)), [2048f32.powi(2) + 65504f32.powi(2)]);
    }
}

#[test]
fn a_constant_takes_the_type_that_it_meets() {
    for device in [&*DEFAULT, &*CPU] {
        let x = vector(device, &[f16::from_f32(0.1), f16::ONE]);
        let masked = Tensor::map([&x], |[x]| x.equal(0.1).select(f64::NEG_INFINITY, 0.5) + x).unwrap();
        assert_eq!(masked.to_vec::<f16>().unwrap(), [f16::NEG_INFINITY, f16::from_f32(1.5)]);
    }
}

#[test]
fn integers_wrap_at_each_step_in_their_own_type() {
    for device in [&*DEFAULT, &*CPU] {
        let bytes = Tensor::map([&vector(device, &[200u8, 3])], |[x]| (x + 100).min(50)).unwrap();
        assert_eq!(bytes.to_vec::<u8>().unwrap(), [44, 50]);
        let longs = Tensor::map([&vector(device, &[i64::MIN, -(1 << 40)])], |[x]| 1 - x.abs()).unwrap();
        assert_eq!(longs.to_vec::<i64>().unwrap(), [i64::MIN + 1, 1 - (1 << 40)]);
    }
}

#[test]
fn a_mask_keeps_a_nan_out_of_a_mean() {
    for device in devices() {
        let ([x, keep], values) = (Expr::inputs(), vector(device, &[1.0, f32::INFINITY, 5.0]));
        let mean = Operation::nanmean(0).of(keep.select(x, f64::NAN)).unwrap();
        assert_eq!(
            mean.run(&[&values, &vector(device, &[true, false, true])]).unwrap()[0].to_vec::<f32>().unwrap(),
            [3.0]
        );
    }
}

#[test]
fn f64_is_compared_and_selected_on_any_device_but_needs_its_arithmetic_for_more() {
    let x = vector(&PORTABLE, &[-1e300, 1e-320, f64::NAN]);
    let kept = Tensor::map([&x], |[x]| x.greater(0.0).select(-&x, x.abs().min(2.0))).unwrap().to_vec::<f64>().unwrap();
    assert!(kept[..2] == [2.0, -1e-320] && kept[2].is_nan(), "{kept:?}");
    assert!(matches!(Tensor::map([&x], |[x]| x + 1.0), Err(Error::MissingFeature { .. })));
}

#[test]
fn a_fill_writes_only_its_view() {
    for device in devices() {
        let bytes = vector(device, &[9u8; 601]);
        bytes.slice(0, 1..600, 1).unwrap().fill(4).unwrap();
        assert_eq!(bytes.to_vec::<u8>().unwrap(), [&[9][..], &[4; 599], &[9]].concat());
        assert!(bytes.fill(256).unwrap_err().to_string().contains("256 is not a value of u8"));
    }
}

#[test]
fn a_map_in_place_takes_one_dispatch_and_no_scratch() {
    let x = Tensor::zeros(&DEFAULT, DType::BF16, &[1 << 18]).unwrap();
    let (done, plan) = explain(|| x.assign([&x, &x], |[a, b]| a * b + 3.0));
    assert!(done.is_ok() && plan.matches("workgroups").count() == 1 && !plan.contains("scratch"), "{plan}");
    assert_eq!(x.sum(Dims::ALL.dtype(DType::F32)).unwrap().to_vec::<f32>().unwrap(), [3.0 * (1 << 18) as f32]);
}

#[test]
fn an_output_may_be_an_input_but_not_a_shifted_one() {
    for device in [&*DEFAULT, &*CPU] {
        let x = vector(device, &[1f32, 2., 3., 4.]);
        let (head, tail) = (x.slice(0, ..3, 1).unwrap(), x.slice(0, 1.., 1).unwrap());
        for input in [tail, head.flip(&[0]).unwrap(), head.slice(0, ..1, 1).unwrap()] {
            let refused = head.assign([&head, &input], |[a, b]| a + b);
            assert_eq!(refused, Err(Error::Overlap { output: "output", other: "input1" }));
        }
        assert_eq!(x.to_vec::<f32>().unwrap(), [1., 2., 3., 4.]);
    }
}

#[test]
fn mismatches_name_their_cause() {
    let (floats, integers) = (vector(&CPU, &[1f32; 3]), vector(&CPU, &[1i32; 3]));
    type Case = (fn([Expr; 2]) -> Expr, &'static str);
    let cases: [Case; 9] = [
        (|[x, n]| x + n, "add was given f32 and i32"),
        (|[_, n]| n * 0.5, "the constant 0.5 is not a value of i32"),
        (|[x, n]| n.less(0).select(x, 1e300), "the constant 1e300 is not a value of f32"),
        (|[x, _]| x, "does not use its last input"),
        (|[_, n]| n.exp(), "exp is not defined for i32"),
        (|[_, n]| &n / &n, "div is not defined for i32"),
        (|[_, n]| !n, "not is not defined for i32"),
        (|[x, n]| n.select(&x, &x), "the condition of select must be a bool"),
        (|[_, n]| n.less(0).select(1.0, 2.0), "the result has only constants"),
    ];
    for (expression, cause) in cases {
        let message = Tensor::map([&floats, &integers], expression).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
    let message = Tensor::map([&floats, &vector(&CPU, &[1f32; 2])], |[a, b]| a + b).unwrap_err().to_string();
    assert!(message.contains("input1") && message.contains("[2] does not broadcast with [3]"), "{message}");
    assert!(
        Tensor::map([], |[]| Expr::from(1.0).cast(DType::F32)).unwrap_err().to_string().contains("reads no tensor")
    );
    assert!(Operation::cast(DType::F32).of(Expr::input(0)).unwrap_err().to_string().contains("this is cast"));
    assert!(Operation::sum(0).then(Expr::input(0)).unwrap_err().to_string().contains("this is sum"));
}

#[test]
fn size_is_counted_in_distinct_steps_and_any_excess_is_an_error() {
    let doubled = |times: usize| (0..times).fold(Expr::input(0), |x, _| &x + &x);
    let longest = Operation::map(doubled(MAX_EXPR_STEPS - 1)).unwrap();
    assert_eq!(longest.run(&[&vector(&DEFAULT, &[1f32])]).unwrap()[0].to_vec::<f32>().unwrap(), [2f32.powi(63)]);
    for times in [MAX_EXPR_STEPS, 1_000_000] {
        assert!(matches!(Operation::map(doubled(times)), Err(Error::TooLarge { limit: 64, .. })));
    }
    for number in [6, usize::MAX] {
        assert!(matches!(Operation::map(Expr::input(number)), Err(Error::TooLarge { limit: 6, .. })));
    }
}
