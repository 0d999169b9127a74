use longstride::{Combine, Groups, SegmentOptions};
use prop::sample::Index;

use super::indices::{compare, guarded};
use super::order::{lines, position_types};
use super::*;

/// How a list of offsets or positions is stored, and which entry of it is made bad.
#[derive(Clone, Debug)]
struct List {
    dtype: DType,
    arrangement: Arrangement,
    fault: Option<(Index, Index)>,
}

fn lists() -> impl Strategy<Value = List> {
    (position_types(), Arrangement::for_outputs(), prop::option::weighted(0.15, any::<(Index, Index)>()))
        .prop_map(|(dtype, arrangement, fault)| List { dtype, arrangement, fault })
}

impl List {
    /// A fault adds one of these `errors` to an entry, and the same to the last, so that only the first may be reported.
    fn upload(&self, device: &Device, mut values: Vec<i64>, errors: &[i64]) -> Tensor {
        if let Some((at, error)) = self.fault.filter(|_| !values.is_empty()) {
            for at in [at.index(values.len()), values.len() - 1] {
                values[at] += error.get(errors);
            }
        }
        let shape = [values.len() as u64];
        let (storage, view) = guarded(self.dtype, &shape, &self.arrangement, &Device::cpu());
        view.copy_from(&Tensor::from_slice(view.device(), &shape, &values).unwrap()).unwrap();
        let storage = Tensor::from_bytes(device, self.dtype, storage.shape(), &storage.to_bytes().unwrap()).unwrap();
        storage.as_strided(&shape, view.strides(), view.offset()).unwrap()
    }
}

#[derive(Clone, Debug)]
struct Segments {
    input: Operand,
    dim: usize,
    count: u64,
    /// The offsets are uniform fractions to this power, so a high one gives many empty segments and a few long ones.
    skew: i32,
    /// Whether the segments reach from end to end.
    whole: bool,
    offsets: List,
    /// The length of the list, and how it is stored.
    order: Option<(u64, List)>,
    into: Arrangement,
}

fn segments(wanted: fn(&DType) -> bool) -> impl Strategy<Value = Segments> {
    let counts = || prop_oneof![1 => Just(0), 12 => lengths(), 4 => 1200..30_000u64];
    let shape = (counts(), prop::sample::select(&[1, 1, 4, 100]), prop::bool::weighted(0.7));
    (lines(wanted), shape, lists(), prop::option::of((counts(), lists())), Arrangement::for_outputs()).prop_map(
        |((input, dim), (count, skew, whole), offsets, order, into)| {
            let lines: u64 = (0..).zip(&input.shape).filter(|it| it.0 != dim).map(|it| it.1).product();
            let most = 80_000 / lines.max(1);
            let order = order.filter(|_| input.shape[dim] > 0).map(|(len, list)| (len.min(most), list));
            Segments { input, dim, count: count.min(most), skew, whole, offsets, order, into }
        },
    )
}

/// A number below `end` for each counter, which is low more often the higher the `skew`.
fn skewed(counter: u64, end: u64, skew: i32) -> i64 {
    let fraction = (mix(counter) >> 11) as f64 / 2f64.powi(53);
    (fraction.powi(skew) * end as f64) as i64
}

impl Segments {
    /// The number of elements that the offsets cut.
    fn len(&self) -> u64 {
        self.order.as_ref().map_or(self.input.shape[self.dim], |(len, _)| *len)
    }

    fn inputs(&self, device: &Device) -> Vec<Tensor> {
        let (seed, len, slices) = (self.input.seed, self.len(), self.input.shape[self.dim]);
        let mut offsets = Vec::from_iter((0..=self.count).map(|at| skewed(mix(at) ^ seed, len + 1, self.skew)));
        offsets.sort_unstable();
        if self.whole {
            (offsets[0], offsets[self.count as usize]) = (0, len as i64);
        }
        let errors = |len: u64| [-1, -7, len as i64 + 1, -(len as i64) - 1, 1 << 31, 1 << 32, -1 << 32];
        let mut inputs = vec![self.input.upload(device), self.offsets.upload(device, offsets, &errors(len))];
        if let Some((len, list)) = &self.order {
            let entries = (0..*len).map(|at| skewed(mix(at) ^ !seed, slices, 1));
            inputs.push(list.upload(device, entries.collect(), &errors(slices)));
        }
        inputs
    }

    /// The whole storage of the output must match, also after an error, which leaves it as it was.
    fn check(&self, setup: &Setup, combine: Combine, nearness: Match) -> TestCaseResult {
        let options = SegmentOptions::from(self.dim as isize).order(self.order.is_some());
        let mut shape = self.input.shape.clone();
        shape[self.dim] = self.count;
        let run = |device: &Device| {
            let (storage, output) = guarded(self.input.dtype, &shape, &self.into, device);
            let inputs = self.inputs(device);
            let called = Operation::segment_reduce(options, combine).run_into(&Vec::from_iter(&inputs), &[&output]);
            // An error of an empty output reaches no read.
            (storage, called.and_then(|()| device.wait()))
        };
        compare(setup, nearness, true, run).map(drop)
    }
}

proptest! {
    #![proptest_config(costly_config())]

    #[test]
    fn sums_and_means_match(setup in setups(), segments in segments(|_| true), mean: bool) {
        let combine = if mean { Combine::Mean } else { Combine::Sum };
        // The terms are quarters, so every partial sum is exact.
        segments.check(&setup.able_to_add(segments.input.dtype), combine, Match::Rounded { scale: 0.0 })?;
    }

    #[test]
    fn means_do_not_overflow(setup in setups(), mut segments in segments(|dtype| !dtype.is_integral())) {
        let dtype = segments.input.dtype;
        segments.input.values = Values::Scaled(largest_exponent(dtype) - 3);
        segments.check(&setup.able_to_add(dtype), Combine::Mean, Match::Ranged { roundings: 4.0, scale: 0.0 })?;
    }

    #[test]
    fn products_match(setup in setups(), mut segments in segments(|_| true)) {
        let (dtype, len) = (segments.input.dtype, segments.len());
        segments.input.values = Values::Factors(len);
        // Which part of a complex product an infinity turns into NaN depends on the order of the factors.
        segments.input.special &= !dtype.is_complex();
        let nearness = Match::Ranged { roundings: 3.0 * len as f64, scale: 0.0 };
        segments.check(&setup.able_to_add(dtype), Combine::Prod, nearness)?;
    }

    #[test]
    fn extremes_match(setup in setups(), segments in segments(|dtype| !dtype.is_complex()), largest: bool) {
        segments.check(&setup, if largest { Combine::Amax } else { Combine::Amin }, Match::Exact)?;
    }

    #[test]
    fn groups_give_what_a_reduction_by_index_does(
        setup in setups(),
        (source, dim) in lines(|dtype| !dtype.is_complex()),
        len in 1..40u64,
        skew in prop::sample::select(&[1, 8]),
        list in lists(),
        combine in prop::sample::select(&[Combine::Sum, Combine::Mean, Combine::Amax, Combine::Amin]),
    ) {
        let values = Vec::from_iter((0..source.shape[dim]).map(|at| skewed(mix(at) ^ source.seed, len, skew)));
        let list = List { fault: None, ..list };
        let upload = |device: &Device| (list.upload(device, values.clone(), &[]), source.upload(device));
        let mut shape = source.shape.clone();
        shape[dim] = len;
        let expected = Tensor::zeros(&Device::cpu(), source.dtype, &shape)?;
        let (index, slices) = upload(expected.device());
        expected.index_reduce(dim as isize, &index, &slices, combine, false)?;

        prop_assume!(source.dtype != DType::F64 || has_f64());
        for device in [Device::cpu(), setup.able_to_add(source.dtype).device()] {
            let (index, slices) = upload(&device);
            let actual = Groups::of(&index, len)?.reduce(&slices, dim as isize, combine)?;
            prop_assert_eq!(actual.shape(), expected.shape());
            prop_assert_eq!(first_difference(&actual, &expected, Match::Rounded { scale: 0.0 }), None);
        }
    }
}
