//! Results that fit their type although a step on the way to them does not.

use std::fmt::Debug;

use half::bf16;
use longstride::{Combine, Dims, Divisor, Result, Window};

use super::pools::{adaptive, divisors, long_windows, sliding};
use super::reductions::reduced;
use super::*;
use crate::support::{CPU, DEFAULT, PORTABLE, TINY_CHUNKS};

/// NetCDF's fill value.
const FILL: f64 = 9.969_209_968_386_869e36;
const LARGEST: f64 = f32::MAX as f64;

pub const FULL_RANGE: fn(&DType) -> bool = |dtype| matches!(dtype, DType::BF16 | DType::F32 | DType::F64);

/// The first part of each case gets values that strain it.
fn strained<T: Clone + Debug + 'static>(cases: BoxedStrategy<(Operand, T)>) -> BoxedStrategy<(Operand, T)> {
    let strain = |(input, rest): (Operand, T)| {
        Values::straining(input.dtype).prop_map(move |values| (Operand { values, ..input.clone() }, rest.clone()))
    };
    cases.prop_flat_map(strain).boxed()
}

fn strained_reductions(wanted: fn(&DType) -> bool) -> impl Strategy<Value = (Operand, Dims)> {
    strained(reduced(wanted).prop_map(|(input, dims, _)| (input, dims)).boxed())
}

fn average_pools() -> impl Strategy<Value = (Operand, Operation)> {
    let windows = prop_oneof![4 => sliding(FULL_RANGE).boxed(), 1 => long_windows(FULL_RANGE).boxed()].boxed();
    let sliding = (windows, divisors()).prop_map(|((x, window), divisor)| (x, Operation::avg_pool(&window, divisor)));
    let adaptive = adaptive(FULL_RANGE).prop_map(|(x, size)| (x, Operation::adaptive_avg_pool(&size)));
    strained(prop_oneof![4 => sliding.boxed(), 1 => adaptive.boxed()].boxed())
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn means_and_variances_match(
        setup in setups(),
        (input, dims) in strained_reductions(|dtype| !dtype.is_integral()),
        operation in prop::sample::select(vec![
            Operation::sum as fn(Dims) -> Operation,
            Operation::mean,
            Operation::nanmean,
            |dims| Operation::var(dims, 0.0),
            |dims| Operation::std(dims, 1.0),
            |dims| Operation::nanvar(dims, 0.0),
            |dims| Operation::nanstd(dims, 1.0),
            |dims| Operation::var_mean(dims, 1.0),
        ]),
    ) {
        // Sums of scaled quarters are exact, so only the mean that `var_mean` takes of 16-bit values can cancel.
        let scale = if input.dtype.real().size() == 2 { input.values.cancelling() } else { 0.0 };
        let nearness = Match::Ranged { roundings: 64.0, scale };
        check(&setup.able_to_add(input.dtype), &operation(dims), &[&input], None, nearness)?;
    }

    #[test]
    fn integers_are_added_and_subtracted_before_they_are_rounded(
        setup in setups(),
        (input, dims) in strained_reductions(|dtype| matches!(dtype, DType::I32 | DType::U32 | DType::I64)),
        output in prop::sample::select(vec![DType::BF16, DType::F32, DType::F64]),
        operation in prop::sample::select(vec![
            Operation::sum as fn(Dims) -> Operation,
            Operation::nanmean,
            |dims| Operation::std(dims, 1.0),
            |dims| Operation::nanvar(dims, 0.0),
            |dims| Operation::nanstd(dims, 1.0),
            |dims| Operation::var_mean(dims, 0.0),
        ]),
    ) {
        let nearness = Match::Ranged { roundings: 64.0, scale: 0.0 };
        check(&setup.able_to_add(output), &operation(dims.dtype(output)), &[&input], None, nearness)?;
    }

    #[test]
    fn norms_match(
        setup in setups(),
        (input, dims) in strained_reductions(FULL_RANGE),
        p in prop::sample::select(vec![0.05, -0.05, 0.5, 1.0, 2.0, 5.0, -3.0, 40.0, f64::INFINITY]),
    ) {
        // A root magnifies the error of its argument, and that of a logarithm of up to the whole range.
        let nearness = Match::Ranged { roundings: 64.0 / p.abs().min(1.0), scale: 0.0 };
        check(&setup.able_to_add(input.dtype), &Operation::norm(dims, p), &[&input], None, nearness)?;
    }

    #[test]
    fn average_pools_match(setup in setups(), (input, pool) in average_pools()) {
        check(&setup.able_to_add(input.dtype), &pool, &[&input], None, Match::Ranged { roundings: 64.0, scale: 0.0 })?;
    }
}

/// The devices that have arithmetic for `dtype`.
fn devices(dtype: DType) -> Vec<&'static Device> {
    match dtype {
        DType::F64 if has_f64() => vec![&CPU, &DEFAULT],
        DType::F64 => vec![&CPU],
        _ => vec![&CPU, &DEFAULT, &TINY_CHUNKS, &PORTABLE],
    }
}

fn vector(device: &Device, dtype: DType, values: &[f64]) -> Result<Tensor> {
    let bytes = Tensor::from_slice(&CPU, &[values.len() as u64], values)?.cast(dtype)?.to_bytes()?;
    Tensor::from_bytes(device, dtype, &[values.len() as u64], &bytes)
}

#[track_caller]
fn assert_near(actual: &Tensor, expected: &[f64], roundings: f64) -> Result<()> {
    let expected = vector(&CPU, actual.dtype(), expected)?;
    let difference = first_difference(actual, &expected, Match::Ranged { roundings, scale: 0.0 });
    assert_eq!((difference, actual.len()), (None, expected.len()), "on {}", actual.device().info());
    Ok(())
}

/// Each case has a type, the input, an operation, and its last output.
fn assert_results<const N: usize>(cases: [(DType, Vec<f64>, Operation, f64); N], roundings: f64) -> Result<()> {
    for (dtype, values, operation, expected) in cases {
        for device in devices(dtype) {
            let outputs = operation.run(&[&vector(device, dtype, &values)?])?;
            assert_near(&outputs[outputs.len() - 1], &[expected], roundings)?;
        }
    }
    Ok(())
}

#[test]
fn known_sums_and_variances() -> Result<()> {
    use DType::{BF16, F32, F64};
    let lowest = bf16::from_f32(-3e38).to_f64();
    let cases = [
        (F32, vec![FILL; 100], Operation::mean(0), FILL),
        (F32, [vec![FILL; 99], vec![f64::NAN]].concat(), Operation::nanmean(0), FILL),
        (F32, vec![1e-35; 100_000], Operation::mean(0), 1e-35),
        (F32, vec![3e38, 3e38, -3e38], Operation::sum(0), 3e38),
        (F32, vec![-3e38, -3e38, f64::INFINITY], Operation::sum(0), f64::INFINITY),
        (F32, vec![FILL; 36], Operation::avg_pool(&Window::new([36]), Divisor::TapsInInput), FILL),
        (F32, vec![0.0, 2e19], Operation::std(0, 0.0), 1e19),
        (F32, vec![0.0, 1e-23], Operation::std(0, 0.0), 5e-24),
        (F32, vec![3e38, -3e38], Operation::std(0, 0.0), 3e38),
        (BF16, vec![lowest, 1.0, 2.0, 3.0], Operation::var_mean(0, 0.0), lowest / 4.0),
        (F64, vec![1.5e308; 7], Operation::mean(0), 1.5e308),
        (F64, vec![1.5e308; 7], Operation::avg_pool(&Window::new([7]), Divisor::TapsInInput), 1.5e308),
        (F64, vec![1.5e308, -1.5e308], Operation::std(0, 0.0), 1.5e308),
        (F64, vec![0.0, 1e-200], Operation::std(0, 0.0), 5e-201),
        (F64, vec![1e15 + 0.125, 1e15 + 0.25, 1e15 + 0.5], Operation::var(0, 0.0), 7.0 / 288.0),
    ];
    assert_results(cases, 8.0)
}

#[test]
fn known_variances_that_skip_nans() -> Result<()> {
    const NAN: f64 = f64::NAN;
    const INF: f64 = f64::INFINITY;
    let lines =
        [[1.0, 7.0, NAN, NAN], [NAN, 2.0, 8.0, 5.0], [NAN, NAN, NAN, NAN], [NAN, NAN, NAN, 4.0], [NAN, INF, 1.0, 2.0]];
    for dtype in [DType::F16, DType::BF16, DType::F32, DType::F64, DType::C64] {
        for device in devices(dtype) {
            let input = vector(device, dtype, lines.as_flattened())?.reshape(&[5, 4])?;
            for (correction, variances) in [
                (0.0, [9.0, 6.0, NAN, 0.0, NAN]),
                (1.0, [18.0, 9.0, NAN, NAN, NAN]),
                (2.0, [INF, 18.0, NAN, NAN, NAN]),
                (2.5, [INF, 36.0, NAN, NAN, NAN]),
                (9.0, [INF, INF, NAN, NAN, NAN]),
                (-1.0, [6.0, 4.5, NAN, 0.0, NAN]),
            ] {
                assert_near(&input.nanvar(1, correction)?, &variances, 4.0)?;
                assert_near(&input.nanstd(1, correction)?, &variances.map(f64::sqrt), 4.0)?;
            }
        }
    }
    let cases = [
        (DType::F32, vec![NAN, 3e38, -3e38], Operation::nanstd(0, 0.0), 3e38),
        (DType::F32, vec![NAN, 0.0, NAN, 1e-23], Operation::nanstd(0, 0.0), 5e-24),
        (
            DType::F32,
            [vec![NAN; 5000], vec![1e7, 1e7 + 1.0], vec![NAN; 5000]].concat(),
            Operation::nanvar(0, 0.0),
            0.25,
        ),
        (DType::F64, vec![NAN, 0.0, 1e-200], Operation::nanstd(0, 0.0), 5e-201),
        (DType::F64, vec![NAN, 1e15 + 0.125, 1e15 + 0.25, 1e15 + 0.5], Operation::nanvar(0, 0.0), 7.0 / 288.0),
    ];
    assert_results(cases, 8.0)
}

#[test]
fn a_correction_is_subtracted_before_the_count_is_rounded() -> Result<()> {
    for repeats in [(1 << 24) + 1, (1 << 37) + 3] {
        let input = vector(&DEFAULT, DType::F32, &[f64::NAN, -1.0, 1.0])?.broadcast(&[repeats, 3])?;
        let count = 2.0 * repeats as f64;
        assert_near(&input.nanvar(.., count - 0.5)?, &[2.0 * count], 64.0)?;
    }
    Ok(())
}

#[test]
fn the_variance_of_nothing_is_nan_with_any_correction() -> Result<()> {
    for device in devices(DType::F32) {
        let nothing = Tensor::zeros(device, DType::F32, &[0])?;
        for correction in [-1.0, 0.0, 1.0] {
            assert_near(&nothing.var(0, correction)?, &[f64::NAN], 0.0)?;
            assert_near(&nothing.nanvar(0, correction)?, &[f64::NAN], 0.0)?;
        }
    }
    Ok(())
}

#[test]
fn known_products() -> Result<()> {
    use DType::{F16, F32, F64};
    let cases = [
        (F32, Vec::from_iter((0..58).map(f64::from).rev()), Operation::prod(0), 0.0),
        (F32, vec![1e30, 1e30, 1e-25, 1e-30], Operation::prod(0), 1e5),
        (F32, vec![2f64.powi(-140), -2f64.powi(120)], Operation::prod(0), -2f64.powi(-20)),
        (F32, vec![1e-30, 1e-30, f64::INFINITY], Operation::prod(0), f64::INFINITY),
        (F16, [vec![1024.0; 20], vec![1.0 / 1024.0; 20]].concat(), Operation::prod(0), 1.0),
        (F64, vec![1e-300, 1e-300, 1e300, 1e290], Operation::prod(0), 1e-10),
    ];
    assert_results(cases, 8.0)
}

#[test]
fn known_norms() -> Result<()> {
    use DType::{F32, F64};
    let cases = [
        (F32, vec![1e-6; 10_000], Operation::norm(0, 0.1), 1e34),
        (F32, vec![1e6; 10_000], Operation::norm(0, -0.1), 1e-34),
        (F64, vec![1e-200; 10_000], Operation::norm(0, 0.01), 1e200),
        (
            F64,
            vec![2f64.powi(-1000), 2f64.powi(48)],
            Operation::norm(0, 1.0 / 262.0),
            1.0625f64.powi(262) * 2f64.powi(48),
        ),
    ];
    assert_results(cases, 4096.0)
}

#[test]
fn an_infinity_norm_keeps_subnormals() -> Result<()> {
    for device in devices(DType::F32) {
        let [three, four, five] = [3, 4, 5].map(f32::from_bits);
        let real = Tensor::from_slice(device, &[2], &[three, -four])?;
        let complex = Tensor::from_slice(device, &[1], &[Complex::new(three, -four)])?;
        for (input, p, expected) in [(&real, 1.0, four), (&real, -1.0, three), (&complex, 1.0, five)] {
            assert_eq!(input.norm(0, p * f64::INFINITY)?.to_bytes()?, expected.to_le_bytes());
        }
    }
    Ok(())
}

#[test]
fn f64_results_of_complex_values_have_the_range_of_f64() -> Result<()> {
    for device in devices(DType::F32) {
        let big = 2f32.powi(127);
        let input = Tensor::from_slice(device, &[4], &[big, -big, big, -big].map(|im| Complex::new(0.0, im)))?;
        let dims = || Dims::ALL.dtype(DType::F64);
        let results = [input.var(dims(), 0.0)?, input.norm(dims(), 1.0)?, input.norm(dims(), 2.0)?];
        for (result, exponent) in results.iter().zip([254, 129, 128]) {
            assert_near(result, &[2f64.powi(exponent)], 2f64.powi(32))?;
        }
    }
    Ok(())
}

#[test]
fn timestamps_keep_their_last_digits() -> Result<()> {
    for device in devices(DType::F32) {
        let dims = || Dims::ALL.dtype(DType::F32);
        let stamps = Tensor::from_slice(device, &[10], &Vec::from_iter((0..10).map(|it| (17i64 << 56) + it)))?;
        assert_near(&stamps.var(dims(), 0.0)?, &[8.25], 4.0)?;
        let ends = Tensor::from_slice(device, &[4], &[i64::MAX, i64::MAX, i64::MIN, i64::MIN])?;
        assert_near(&ends.mean(dims())?, &[-0.5], 0.0)?;
        assert_near(&ends.std(dims(), 0.0)?, &[2f64.powi(63)], 4.0)?;
    }
    Ok(())
}

/// Their number is rounded, as is their sum. An exponent of the product takes more than 32 bits.
#[test]
fn very_many_values_stay_in_range() -> Result<()> {
    for count in [(1 << 24) + 1, (1 << 25) + 2, (1 << 39) - 12_345] {
        let repeated = |values: &[f64]| vector(&DEFAULT, DType::F32, values)?.broadcast(&[count, values.len() as u64]);
        assert!(repeated(&[-LARGEST])?.mean(..)?.to_vec::<f32>()?[0].is_finite());
        assert_near(&repeated(&[-LARGEST])?.mean(..)?, &[-LARGEST], 64.0)?;
        assert_near(&repeated(&[2f64.powi(-100)])?.prod(..)?, &[0.0], 0.0)?;
        assert_near(&repeated(&[2f64.powi(100)])?.prod(..)?, &[f64::INFINITY], 0.0)?;
    }
    Ok(())
}

#[test]
fn quotients_and_roots_are_exact_where_the_type_can_hold_them() -> Result<()> {
    for dtype in [DType::F32, DType::F64] {
        // So few digits that 47 of them add up exactly.
        let digits = if dtype == DType::F32 { 18 } else { 47 };
        let values = Vec::from_iter((1..=500).map(|seed| (mix(seed) >> (64 - digits)) as f64));
        let roots = Vec::from_iter((1..=500).map(f64::from));
        for device in devices(dtype) {
            for count in [3, 7, 41, 47] {
                assert_near(&vector(device, dtype, &values)?.broadcast(&[count, 500])?.mean(0)?, &values, 0.0)?;
            }
            let norms = vector(device, dtype, &roots)?.broadcast(&[9, 500])?.norm(0, 2.0)?;
            assert_near(
                &norms,
                &Vec::from_iter(roots.iter().map(|it| 3.0 * it)),
                if digits == 18 { 6.0 } else { 0.0 },
            )?;
        }
    }
    Ok(())
}

/// Fill values, tiny values and NaNs lie side by side, so that one microtile of a stencil has them all.
#[test]
fn stencils_and_passes_keep_both_ends_of_the_range() -> TestCaseResult {
    let value = |at: u64| match (at % 70 / 10, at % 997) {
        (_, 0) => f64::NAN,
        (0..3, _) => -3.3e38,
        _ => 1e-36 * (1 + at % 3) as f64,
    };
    let values = Vec::from_iter((0..2 * 61 * 70).map(value));
    let window = |side: u64, stride| Window::new([side, side]).stride([stride, stride]).padding([side / 2, side / 2]);
    let pools = [
        (DType::BF16, window(3, 1), Divisor::TapsInPaddedInput, 1),
        (DType::F32, window(3, 2), Divisor::TapsInInput, 1),
        (DType::F32, window(21, 1), Divisor::TapsInPaddedInput, 2),
    ];
    for (dtype, window, divisor, stencils) in pools {
        // So small a tensor would not pay for a second dispatch.
        let force = if stencils > 1 { vec![longstride::Strategy::Separable] } else { Vec::new() };
        let tuning = Tuning { force, specialize_from: 0, ..Tuning::default() };
        let setup = Setup { options: DeviceOptions::default(), tuning };
        let pool = Operation::avg_pool(&window, divisor);
        let upload = |device: &Device| vec![vector(device, dtype, &values).unwrap().reshape(&[2, 61, 70]).unwrap()];
        check_uploads(&setup, &pool, upload, None, Match::Ranged { roundings: 16.0, scale: 0.0 })?;
        let (_, plan) = explain(|| pool.run(&[&upload(&setup.device())[0]]));
        prop_assert_eq!(kernels_with(&plan, "stencil"), stencils, "{}", plan);
    }
    Ok(())
}

#[test]
fn known_writes_by_index() -> Result<()> {
    use DType::{F32, F64};
    let reduce = |combine| Operation::index_reduce(0, combine, true);
    // The type, the old value, the sources, the operation and the new value.
    let cases = [
        (F32, 0.0, vec![2e38; 2], Operation::index_add(0, 0.25), 1e38),
        (F32, 0.0, vec![1e-36; 1000], Operation::index_add(0, 0.001), 1e-36),
        (F32, 1e-30, vec![2e38; 2], Operation::index_add(0, 0.0), 1e-30),
        (F32, -3e38, vec![2e38], Operation::index_add(0, 2.0), 1e38),
        (F32, LARGEST, vec![LARGEST; 2], reduce(Combine::Mean), LARGEST),
        (F32, 0.0, vec![1e20; 2], reduce(Combine::Prod), 0.0),
        (F64, 0.0, vec![1e308; 4], Operation::index_add(0, 0.25), 1e308),
        (F64, 1e308, vec![1e308; 4], reduce(Combine::Mean), 1e308),
        (F64, 1e-300, vec![1e200; 2], reduce(Combine::Prod), 1e100),
    ];
    for (dtype, old, sources, operation, expected) in cases {
        for device in devices(dtype) {
            let (table, source) = (vector(device, dtype, &[old])?, vector(device, dtype, &sources)?);
            operation.run(&[&table, &Tensor::zeros(device, DType::I32, source.shape())?, &source])?;
            assert_near(&table, &[expected], 16.0)?;
        }
    }
    Ok(())
}

#[test]
fn known_lp_gradients() -> Result<()> {
    // The power, the window's values and its gradient, and the gradient of the values.
    let cases = [
        (2.0, [3e38, -3e38], 2f64.sqrt(), [1.0, -1.0]),
        (2.0, [1e-30, 1e20], 1e30, [1e-20, 1e30]),
        (3.0, [1e-10, 1e20], 1e30, [1e-30, 1e30]),
        (0.5, [1e-30, 1e20], 1.0, [1e25, 1.0]),
        (0.5, [3e38, 3e38], 1.0, [2.0, 2.0]),
        (f64::INFINITY, [1e-44, -1e-42], 1.0, [0.0, -1.0]),
    ];
    for (p, values, grad, expected) in cases {
        for device in devices(DType::F32) {
            let [input, grad] = [&values[..], &[grad]].map(|it| vector(device, DType::F32, it));
            assert_near(&grad?.lp_pool_backward(&input?, &Window::new([2]), p)?, &expected, 512.0)?;
        }
    }
    Ok(())
}
