use longstride::{Combine, IndexDim};

use super::*;

const LEN: u64 = 5;

/// What an operation makes of an element and one source, unless it only reads.
type Update = Option<fn(old: i64, source: i64, scalar: i64) -> i64>;

fn every_operation(dim: IndexDim, scalar: i64) -> [(Operation, Update); 9] {
    [
        (Operation::index_fill(dim, scalar), Some(|_, _, value| value)),
        (Operation::index_add(dim, scalar), Some(|old, source, alpha| old.wrapping_add(source.wrapping_mul(alpha)))),
        (Operation::index_copy(dim), Some(|_, source, _| source)),
        (Operation::index_reduce(dim, Combine::Amax, true), Some(|old, source, _| old.max(source))),
        (Operation::index_select(dim), None),
        (Operation::gather(dim), None),
        (Operation::scatter(dim), Some(|_, source, _| source)),
        (Operation::scatter_add(dim), Some(|old, source, _| old + source)),
        (Operation::scatter_reduce(dim, Combine::Prod, true), Some(|old, source, _| old * source)),
    ]
}

fn index_lists() -> impl Strategy<Value = (DType, Vec<i64>)> {
    let types = prop::sample::select(&[DType::I32, DType::U32, DType::I64]);
    (types, prop::collection::vec(prop_oneof![3 => 0..LEN as i64, 1 => signed()], 1..4)).prop_map(|(dtype, list)| {
        let stored = typed(&CPU, dtype, &[list.len() as u64], &list).cast(DType::I64).unwrap();
        (dtype, stored.to_vec().unwrap())
    })
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn indices_and_scalars(
        which in 0..9usize,
        (index_type, list) in index_lists(),
        dim in prop_oneof![4 => Just(0), 1 => dims()],
        wrap: bool,
        ignored in signed(),
        ignores_first: bool,
        scalar in signed(),
        dtype in prop::sample::select(&[DType::I32, DType::I64]),
    ) {
        let (count, ignored) = (list.len() as u64, if ignores_first { list[0] } else { ignored });
        let (operation, update) = every_operation(IndexDim::from(dim).wrap(wrap).ignore(ignored), scalar)[which].clone();
        let inputs = |device: &Device| {
            let all = [values(device, dtype, &[LEN]), typed(device, index_type, &[count], &list), values(device, dtype, &[count])];
            all[..operation.inputs().len()].to_vec()
        };
        let position = |&index: &i64| (0..LEN as i64).find(|&at| index != ignored && (index == at || wrap && index == at - LEN as i64));
        let holds = |number: i64| if dtype == DType::I32 { number as i32 as i64 } else { number };
        let valid = resolve(dim, 1).is_some()
            && list.iter().all(|index| *index == ignored || position(index).is_some())
            && (which != 0 || holds(scalar) == scalar);

        let mut table = Vec::from_iter((0..LEN).map(|at| value(at) as i64));
        let mut gathered = Vec::new();
        for (source, at) in (0..).zip(list.iter().map(position)) {
            gathered.push(at.map_or(0, |at| table[at as usize]));
            if let Some((at, update)) = at.zip(update) {
                table[at as usize] = holds(update(table[at as usize], value(source) as i64, scalar));
            }
        }
        let expected = if update.is_some() { table } else { gathered };
        check(&operation, inputs, valid.then(|| expected.into_iter().map(Scalar::Integer).collect()))?;
    }

    #[test]
    fn real_fill_values(number in reals(), dtype in prop::sample::select(&[DType::U8, DType::I64, DType::F32])) {
        let range = if dtype == DType::U8 { 0.0..256.0 } else { i64::MIN as f64..i64::MAX as f64 };
        let whole = (range.contains(&number) && number.fract() == 0.0).then_some(Scalar::Integer(number as i64));
        let inputs = |device: &Device| vec![values(device, dtype, &[1]), typed(device, DType::I64, &[1], &[0])];
        let expected = if dtype == DType::F32 { Some(number.into()) } else { whole };
        check(&Operation::index_fill(0, number), inputs, expected.map(|value| vec![value]))?;
    }

    #[test]
    fn unpooled_sizes((index_type, list) in index_lists(), size in numbers()) {
        let (operation, shape) = (Operation::max_unpool(&[size]), [list.len() as u64]);
        let inputs = |device: &Device| vec![values(device, DType::F32, &shape), typed(device, index_type, &shape, &list)];
        if is_quick(&operation, &inputs(&CPU)) {
            let valid = size < FEW && list.iter().all(|index| (0..size as i64).contains(index));
            let unpooled = |at| list.iter().rposition(|&index| index == at).map_or(0.0, |source| value(source as u64)).into();
            check(&operation, inputs, valid.then(|| (0..size as i64).map(unpooled).collect()))?;
        }
    }

    #[test]
    fn no_indices_in_many_lines(which in 0..9usize, shape in hollow_shapes()) {
        let (operation, _) = every_operation(isize::from(shape[0] > 0).into(), 1)[which].clone();
        let inputs = |device: &Device| {
            let index = Tensor::zeros(device, DType::I64, if which < 5 { &[0] } else { &shape }).unwrap();
            let [table, source] = [(); 2].map(|()| Tensor::zeros(device, DType::F32, &shape).unwrap());
            [table, index, source][..operation.inputs().len()].to_vec()
        };
        check(&operation, inputs, Some(Vec::new()))?;
    }
}
