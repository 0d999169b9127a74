use longstride::Dims;

use super::*;

fn every_reduction(dims: &Dims, number: f64) -> Vec<Operation> {
    use Operation as O;
    let sums = [O::sum, O::nansum, O::mean, O::nanmean, O::prod, O::logsumexp, O::any, O::all, O::count_nonzero];
    let selections = [O::amax, O::amin, O::aminmax, O::max, O::min, O::argmax, O::argmin];
    let measures = [O::var, O::nanvar, O::std, O::nanstd, O::var_mean, O::norm].map(|make| make(dims.clone(), number));
    sums.iter().chain(&selections).map(|make| make(dims.clone())).chain(measures).collect()
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn dimensions(dim in dims(), which in 0..every_reduction(&Dims::ALL, 2.0).len(), hollow in prop::option::of(hollow_shapes())) {
        let operation = |dim: isize| every_reduction(&dim.into(), 2.0).swap_remove(which);
        let input = |device: &Device| match hollow {
            Some(shape) => vec![Tensor::zeros(device, DType::F32, &shape).unwrap()],
            None => vec![values(device, DType::F32, &[2, 3])],
        };
        if is_quick(&operation(dim), &input(&CPU)) {
            let expected = resolve(dim, 2).and_then(|dim| run(&operation(dim as isize), &input(&CPU), false).ok());
            prop_assert!(hollow.is_some() || expected.is_some() == resolve(dim, 2).is_some());
            check(&operation(dim), input, expected)?;
        }
    }

    #[test]
    fn powers_and_corrections(number in reals(), len in 1..8u64, dtype in prop::sample::select(&[DType::F32, DType::F64])) {
        let (input, values) = (|device: &Device| vec![values(device, dtype, &[len])], Vec::from_iter((0..len).map(value)));
        let norm = if number == 0.0 { len as f64 } else { norm(&values, number) };
        check(&Operation::norm(0, number), input, (!number.is_nan()).then(|| vec![norm.into()]))?;

        let mean = values.iter().sum::<f64>() / len as f64;
        let variance = values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (len as f64 - number).max(0.0);
        let expected = |value: f64| number.is_finite().then(|| vec![value.into()]);
        check(&Operation::var(0, number), input, expected(variance))?;
        check(&Operation::std(0, number), input, expected(variance.sqrt()))?;
        check(&Operation::nanvar(0, number), input, expected(variance))?;
    }
}
