use longstride::{Combine, Groups, ScanOptions, SegmentOptions, TopkOptions};

use super::*;

const LEN: u64 = 6;

/// An error of an empty output reaches only the device, so no other test may share this one.
static WAITED_FOR: LazyLock<Device> = LazyLock::new(|| open(Default::default()));

fn integers(values: impl IntoIterator<Item = i64>) -> Vec<Scalar> {
    values.into_iter().map(Scalar::Integer).collect()
}

/// A list as a type of index stores it.
fn lists(sorted: bool) -> impl Strategy<Value = (DType, Vec<i64>)> {
    let types = prop::sample::select(&[DType::I32, DType::U32, DType::I64]);
    let entries = prop::collection::vec(prop_oneof![8 => 0..LEN as i64, 1 => signed()], 1..5);
    (types, entries, prop::bool::weighted(0.8)).prop_map(move |(dtype, mut list, tidy)| {
        if sorted && tidy {
            list.sort_unstable();
        }
        (dtype, typed(&CPU, dtype, &[list.len() as u64], &list).cast(DType::I64).unwrap().to_vec().unwrap())
    })
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn counts_of_winners(k in numbers(), dim in dims(), largest: bool) {
        let mut positions = Vec::from_iter(0..LEN);
        positions.sort_by_key(|&at| value(at) as i64 * if largest { -1 } else { 1 });
        let expected = (resolve(dim, 1).is_some() && k <= LEN).then(|| {
            let winners = positions[..k as usize].iter();
            integers(winners.clone().map(|&at| value(at) as i64).chain(winners.map(|&at| at as i64)))
        });
        let operation = Operation::topk(k, TopkOptions::from(dim).largest(largest));
        check(&operation, |device| vec![values(device, DType::I32, &[LEN])], expected)?;
    }

    #[test]
    fn integers_wrap_in_scans(terms in prop::collection::vec(signed(), 1..6), dim in dims(), product: bool) {
        let options = ScanOptions::from(dim);
        let (operation, step, mut total): (_, fn(i64, i64) -> i64, _) = match product {
            true => (Operation::cumprod(options), i64::wrapping_mul, 1),
            false => (Operation::cumsum(options), i64::wrapping_add, 0),
        };
        let totals = terms.iter().map(|&term| {
            total = step(total, term);
            total
        });
        let expected = resolve(dim, 1).map(|_| integers(totals));
        check(&operation, |device| vec![typed(device, DType::I64, &[terms.len() as u64], &terms)], expected)?;
    }

    #[test]
    fn empty_tensors_with_a_huge_dimension(which in 0..8usize, dim in dims(), shape in hollow_shapes()) {
        use Operation as O;
        let scans = [O::cumsum, O::cumprod, O::logcumsumexp, O::cummax, O::cummin].map(|make| make(dim));
        let operation = [&scans[..], &[O::sort(dim), O::argsort(dim), O::topk(0, dim)]].concat().swap_remove(which);
        let expected = resolve(dim, 2).map(|_| Vec::new());
        check(&operation, |device| vec![Tensor::zeros(device, DType::F32, &shape).unwrap()], expected)?;
    }

    #[test]
    fn offsets_and_entries((offset_type, offsets) in lists(true), order in prop::option::of(lists(false))) {
        let operation = Operation::segment_reduce(SegmentOptions::from(0).order(order.is_some()), Combine::Sum);
        let inputs = |device: &Device| {
            let list = |dtype, list: &[i64]| typed(device, dtype, &[list.len() as u64], list);
            let order = order.iter().map(|(dtype, order)| list(*dtype, order));
            [values(device, DType::I64, &[LEN]), list(offset_type, &offsets)].into_iter().chain(order).collect()
        };
        let slices = order.as_ref().map_or(Vec::from_iter(0..LEN as i64), |(_, order)| order.clone());
        let valid = offsets.is_sorted()
            && offsets.iter().all(|offset| (0..=slices.len() as i64).contains(offset))
            && slices.iter().all(|slice| (0..LEN as i64).contains(slice));
        let sum = |ends: &[i64]| (ends[0]..ends[1]).map(|at| value(slices[at as usize] as u64) as i64).sum();
        check(&operation, inputs, valid.then(|| integers(offsets.windows(2).map(sum))))?;
    }

    #[test]
    fn offsets_into_a_huge_dimension_of_nothing(len in edges(), end in signed()) {
        let len = len.min(1 << 40);
        let inputs = |device: &Device| {
            vec![Tensor::zeros(device, DType::F32, &[0, len]).unwrap(), typed(device, DType::I64, &[2], &[0, end])]
        };
        let valid = (0..=len as i64).contains(&end);
        for device in [&*CPU, &*WAITED_FOR] {
            let called = run(&Operation::segment_reduce(1, Combine::Sum), &inputs(device), false);
            let expected = if valid { Ok(()) } else { Err(Error::InvalidOffset { value: end, position: 1, len }) };
            prop_assert_eq!(called.and_then(|_| device.wait()), expected);
        }
    }

    #[test]
    fn numbers_of_groups(len in numbers()) {
        prop_assume!(!(FEW..TOO_MANY).contains(&len));
        for device in [&*CPU, &*GPU] {
            let groups = Groups::of(&typed(device, DType::I64, &[2], &[0, 0]), len);
            let offsets = groups.and_then(|groups| groups.offsets().to_vec::<i32>());
            let expected = (1..FEW).contains(&len).then(|| Vec::from_iter((0..=len).map(|at| 2 * i32::from(at > 0))));
            prop_assert_eq!(offsets.ok(), expected);
        }
    }
}
