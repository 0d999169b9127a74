use longstride::Strategy::{BestBlocks, MergeSort, RadixSelect, RadixSort};
use longstride::{ScanOptions, SortOptions, TopkOptions};

use super::reductions::outputs;
use super::*;

/// A shape, and the dimension of its lines. These are empty, short and many, or fill several workgroups.
fn shapes_with_lines() -> impl Strategy<Value = (Vec<u64>, usize)> {
    let beside_a_power = (6..15u32, 0..3u64).prop_map(|(power, step)| (1 << power) - 1 + step);
    let lens = prop_oneof![1 => Just(0), 8 => lengths(), 4 => beside_a_power, 4 => 1200..60_000u64];
    (shapes(), any::<prop::sample::Index>(), any::<bool>(), lens).prop_map(|(mut shape, dim, innermost, len)| {
        shape.truncate(7);
        while shape.iter().product::<u64>() * len > 80_000 {
            let longest = shape.iter_mut().max().unwrap();
            *longest = longest.div_ceil(2);
        }
        let dim = if innermost { shape.len() } else { dim.index(shape.len() + 1) };
        shape.insert(dim, len);
        (shape, dim)
    })
}

/// An input, and the dimension of its lines.
pub fn lines(wanted: fn(&DType) -> bool) -> impl Strategy<Value = (Operand, usize)> {
    shapes_with_lines().prop_flat_map(move |(shape, dim)| (operands(dtypes(wanted), Just(shape)), Just(dim)))
}

/// The elements of an input that is only compared.
#[derive(Clone, Copy, Debug)]
enum Keys {
    /// The operand's own values, which have many ties.
    Few,
    /// Values that differ only in their lowest bits.
    Crowded,
    /// Any bits, so with subnormal numbers and NaNs of either sign.
    Any,
    Equal,
    /// Any bits, in order along every dimension.
    Sorted {
        descending: bool,
    },
}

fn keys() -> impl Strategy<Value = Keys> {
    let sorted = any::<bool>().prop_map(|descending| Keys::Sorted { descending });
    prop_oneof![3 => Just(Keys::Few), 1 => Just(Keys::Crowded), 3 => Just(Keys::Any), 1 => Just(Keys::Equal), 2 => sorted]
}

impl Keys {
    fn upload(self, input: &Operand, device: &Device) -> Tensor {
        let (dtype, shape) = (input.dtype, [input.storage_len]);
        let from_hash = |hash: &dyn Fn(u64) -> u64| {
            let mask = if dtype == DType::Bool { 1 } else { u64::MAX };
            let element = |at| (hash(at) & mask).to_le_bytes().into_iter().take(dtype.size() as usize);
            Tensor::from_bytes(&Device::cpu(), dtype, &shape, &Vec::from_iter((0..shape[0]).flat_map(element))).unwrap()
        };
        let any_bits = |at| mix(mix(at) ^ input.seed);
        let low_bits = (1 << (3 * dtype.size())) - 1;
        let storage = match self {
            Self::Few => return input.upload(device),
            Self::Crowded => from_hash(&|at| input.seed ^ any_bits(at) & low_bits),
            Self::Any => from_hash(&any_bits),
            Self::Equal => from_hash(&|_| input.seed),
            Self::Sorted { descending } => {
                from_hash(&any_bits).sort(SortOptions::from(0).descending(descending)).unwrap().0
            }
        };
        let storage = Tensor::from_bytes(device, dtype, &shape, &storage.to_bytes().unwrap()).unwrap();
        storage.as_strided(&input.shape, &input.strides, input.offset).unwrap()
    }
}

/// Setups under which short lines take each route of long ones.
fn sort_setups() -> impl Strategy<Value = Setup> {
    let force = prop::sample::select(vec![MergeSort, RadixSort, RadixSelect, RadixSelect, BestBlocks, BestBlocks]);
    let longest = prop_oneof![3 => Just(Tuning::default().sorted_line), 1 => 3000..9000u64];
    (setups(), force, longest, any::<bool>(), any::<bool>()).prop_map(|(mut setup, force, longest, scanned, exact)| {
        let tuning = &mut setup.tuning;
        (tuning.force, tuning.sorted_line) = (vec![force], longest);
        tuning.unscanned_boxes *= u64::from(!scanned);
        tuning.selected_percent = if exact { 100 } else { tuning.selected_percent };
        setup
    })
}

pub fn position_types() -> impl Strategy<Value = DType> {
    prop::sample::select(vec![DType::I64, DType::I64, DType::I32, DType::U32])
}

fn scan(dim: usize, exclusive: bool, reverse: bool) -> ScanOptions {
    ScanOptions::from(dim as isize).exclusive(exclusive).reverse(reverse)
}

proptest! {
    #![proptest_config(costly_config())]

    #[test]
    fn running_sums_match(
        setup in setups(),
        (input, dim) in lines(|_| true),
        exclusive: bool,
        reverse: bool,
        dtype in prop::option::weighted(0.25, prop::sample::select(&[DType::U8, DType::I32, DType::F16, DType::F32])),
        into in outputs(),
    ) {
        let options = dtype.into_iter().fold(scan(dim, exclusive, reverse), ScanOptions::dtype);
        // The terms are quarters, so every partial sum is exact and only the sign of a zero is free.
        let nearness = Match::Rounded { scale: 0.0 };
        check(&setup.able_to_add(input.dtype), &Operation::cumsum(options), &[&input], into.as_ref(), nearness)?;
    }

    #[test]
    fn running_sums_come_back_from_beyond_the_range(
        setup in setups(),
        (mut input, dim) in lines(|dtype| !dtype.is_integral()),
        exclusive: bool,
        reverse: bool,
    ) {
        input.values = Values::Scaled(largest_exponent(input.dtype) - 3);
        let operation = Operation::cumsum(scan(dim, exclusive, reverse));
        let nearness = Match::Ranged { roundings: 1.0, scale: 0.0 };
        check(&setup.able_to_add(input.dtype), &operation, &[&input], None, nearness)?;
    }

    #[test]
    fn running_products_match(
        setup in setups(),
        (mut input, dim) in lines(|_| true),
        exclusive: bool,
        reverse: bool,
        into in outputs(),
    ) {
        input.values = Values::Factors(input.shape[dim]);
        // Which part of a complex product an infinity turns into NaN depends on the order of the factors.
        input.special &= !input.dtype.is_complex();
        let operation = Operation::cumprod(scan(dim, exclusive, reverse));
        let nearness = Match::Ranged { roundings: 3.0 * input.shape[dim] as f64, scale: 0.0 };
        check(&setup.able_to_add(input.dtype), &operation, &[&input], into.as_ref(), nearness)?;
    }

    #[test]
    fn running_sums_of_exponentials_match(
        setup in setups(),
        (mut input, dim) in lines(|dtype| !dtype.is_complex()),
        overflowing in prop::bool::weighted(0.3),
        exclusive: bool,
        reverse: bool,
        into in outputs(),
    ) {
        input.values = Values::Scaled(if overflowing { 7 } else { 0 });
        let operation = Operation::logcumsumexp(scan(dim, exclusive, reverse));
        let nearness = Match::Rounded { scale: Operand::LARGEST };
        check(&setup.able_to_add(input.dtype), &operation, &[&input], into.as_ref(), nearness)?;
    }

    #[test]
    fn running_extremes_match(
        setup in setups(),
        (input, dim) in lines(|dtype| !dtype.is_complex()),
        keys in keys(),
        largest: bool,
        reverse: bool,
        positions in position_types(),
        into in outputs(),
    ) {
        let options = scan(dim, false, reverse).dtype(positions);
        let operation = if largest { Operation::cummax(options) } else { Operation::cummin(options) };
        check_uploads(&setup, &operation, |device| vec![keys.upload(&input, device)], into.as_ref(), Match::Exact)?;
    }

    #[test]
    fn sorts_match(
        setup in sort_setups(),
        (input, dim) in lines(|dtype| !dtype.is_complex()),
        keys in keys(),
        with_values: bool,
        descending: bool,
        positions in position_types(),
        into in outputs(),
    ) {
        let options = SortOptions::from(dim as isize).descending(descending).dtype(positions);
        let operation = if with_values { Operation::sort(options) } else { Operation::argsort(options) };
        check_uploads(&setup, &operation, |device| vec![keys.upload(&input, device)], into.as_ref(), Match::Exact)?;
    }

    #[test]
    fn top_k_matches(
        setup in sort_setups(),
        (input, dim) in lines(|dtype| !dtype.is_complex()),
        keys in keys(),
        k in prop_oneof![3 => 0..10u64, 3 => 10..300u64, 2 => 300..5000u64, 1 => 5000..60_000u64],
        largest: bool,
        positions in position_types(),
        into in outputs(),
    ) {
        let options = TopkOptions::from(dim as isize).largest(largest).dtype(positions);
        let operation = Operation::topk(k % (input.shape[dim] + 1), options);
        check_uploads(&setup, &operation, |device| vec![keys.upload(&input, device)], into.as_ref(), Match::Exact)?;
    }
}
