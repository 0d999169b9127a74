use longstride::Dims;

use super::*;

/// An input, a choice of its dimensions, and the number of elements in them.
pub fn reduced(wanted: fn(&DType) -> bool) -> impl Strategy<Value = (Operand, Dims, f64)> {
    (operands(dtypes(wanted), shapes()), any::<u8>(), any::<bool>()).prop_map(|(input, mask, keepdim)| {
        let mut dims: Vec<isize> = (0..input.shape.len() as isize).filter(|dim| mask >> dim & 1 == 1).collect();
        dims.extend(dims.is_empty().then_some(-1));
        let count = (0..).zip(&input.shape).filter(|(dim, _)| dims.contains(dim) || dims == [-1]).map(|it| it.1);
        let count = count.product::<u64>() as f64;
        (input, Dims::from(&dims[..]).keepdim(keepdim), count)
    })
}

pub fn outputs() -> impl Strategy<Value = Option<Arrangement>> {
    prop::option::weighted(0.4, Arrangement::for_outputs())
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn sums_and_counts_match(
        setup in setups(),
        (input, dims, _) in reduced(|_| true),
        operation in prop::sample::select(vec![
            Operation::sum as fn(Dims) -> Operation,
            Operation::nansum,
            Operation::any,
            Operation::all,
            Operation::count_nonzero,
        ]),
        into in outputs(),
    ) {
        // The terms are quarters, so every partial sum is exact and only the sign of a zero is free.
        let nearness = Match::Rounded { scale: 0.0 };
        check(&setup.able_to_add(input.dtype), &operation(dims), &[&input], into.as_ref(), nearness)?;
    }

    #[test]
    fn selections_match(
        setup in setups(),
        (input, dims, _) in reduced(|dtype| !dtype.is_complex()),
        operation in prop::sample::select(vec![
            Operation::amax as fn(Dims) -> Operation,
            Operation::amin,
            Operation::aminmax,
            Operation::max,
            Operation::min,
            Operation::argmax,
            |dims| Operation::argmin(dims.dtype(DType::I32)),
        ]),
        into in outputs(),
    ) {
        check(&setup, &operation(dims), &[&input], into.as_ref(), Match::Exact)?;
    }

    #[test]
    fn statistics_match(
        setup in setups(),
        (input, dims, _) in reduced(|dtype| !dtype.is_integral()),
        operation in prop::sample::select(vec![
            Operation::mean as fn(Dims) -> Operation,
            Operation::nanmean,
            Operation::logsumexp,
            |dims| Operation::std(dims, 1.0),
            |dims| Operation::nanvar(dims, 0.0),
            |dims| Operation::nanstd(dims, 1.0),
            |dims| Operation::var_mean(dims, 0.0),
            |dims| Operation::norm(dims, 1.0),
            |dims| Operation::norm(dims, 2.0),
            |dims| Operation::norm(dims, 3.5),
            |dims| Operation::norm(dims, -2.0),
            |dims| Operation::norm(dims, f64::INFINITY),
        ]),
        into in outputs(),
    ) {
        let nearness = Match::Rounded { scale: Operand::LARGEST };
        check(&setup.able_to_add(input.dtype), &operation(dims), &[&input], into.as_ref(), nearness)?;
    }

    #[test]
    fn products_match(setup in setups(), (mut input, dims, count) in reduced(|_| true), into in outputs()) {
        input.values = Values::Factors(count as u64);
        // Which part of a complex product an infinity turns into NaN depends on the order of the factors.
        input.special &= !input.dtype.is_complex();
        let nearness = Match::Ranged { roundings: 3.0 * count, scale: 0.0 };
        check(&setup.able_to_add(input.dtype), &Operation::prod(dims), &[&input], into.as_ref(), nearness)?;
    }
}

#[test]
fn a_broadcast_input_is_folded_once() {
    let device = crate::support::open(DeviceOptions::default());
    let rows = Tensor::from_slice(&device, &[1, 2, 3], &[1, 5, 2, -7, 0, 3]).unwrap();
    let times = (1 << 37) + 3;
    let (sums, plan) = explain(|| rows.broadcast(&[times, 2, 3]).unwrap().sum([0, 2]).unwrap());
    assert_eq!(sums.to_vec::<i64>().unwrap(), [8 * times as i64, -4 * times as i64]);
    assert_eq!(plan.matches("workgroups").count(), 1, "{plan}");

    let tuning = Tuning { specialize_from: 0, scratch_bytes: 256, ..Tuning::default() };
    let setup = Setup { options: DeviceOptions::default(), tuning };
    let mut arrangement = Arrangement::default();
    arrangement.dims[1] = Spacing::Broadcast;
    let input = Operand::new(DType::F16, &[70, 33, 101], &arrangement, 1, true);
    for (operation, nearness) in [
        (Operation::max(2), Match::Exact),
        (Operation::argmax([1, 2]), Match::Exact),
        (Operation::var_mean([0, 1], 1.0), Match::Rounded { scale: Operand::LARGEST }),
        (Operation::logsumexp(1), Match::Rounded { scale: Operand::LARGEST }),
    ] {
        check(&setup, &operation, &[&input], None, nearness).unwrap();
    }
    let (_, plan) = explain(|| input.upload(&setup.device()).max(2));
    assert!(plan.contains("scratch 1"), "{plan}");
}
