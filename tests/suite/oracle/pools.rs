use longstride::{Divisor, Indices, Window};

use super::*;

/// An input of one or two batch dimensions and `rank` pooled ones.
pub fn pooled(wanted: fn(&DType) -> bool, rank: usize) -> impl Strategy<Value = Operand> {
    let shapes = (1..4u64, lengths(), prop::collection::vec(lengths(), rank))
        .prop_map(|(batch, channels, plane)| [&[batch, channels], &plane[..]].concat())
        .prop_filter("too large", |shape| shape.iter().product::<u64>() <= 12_000);
    operands(dtypes(wanted), shapes)
}

/// Windows whose every argument differs from axis to axis.
pub fn windows(rank: usize) -> impl Strategy<Value = Window> {
    let kernels = prop_oneof![6 => 1..5u64, 1 => 5..20u64];
    let dilations = prop_oneof![4 => Just(1), 1 => 2..5u64];
    let paddings = prop_oneof![Just([0, 0]), any::<[u64; 2]>()];
    let axes = prop::collection::vec((kernels, 1..5u64, dilations, paddings), rank);
    (axes, any::<bool>()).prop_map(|(axes, ceil_mode)| {
        let padding =
            axes.iter().map(|(kernel, _, dilation, pads)| pads.map(|pad| pad % (dilation * (kernel - 1) + 1)));
        Window::new(Vec::from_iter(axes.iter().map(|axis| axis.0)))
            .stride(Vec::from_iter(axes.iter().map(|axis| axis.1)))
            .dilation(Vec::from_iter(axes.iter().map(|axis| axis.2)))
            .asymmetric_padding(Vec::from_iter(padding))
            .ceil_mode(ceil_mode)
    })
}

/// Windows of up to hundreds of taps that overlap, over a longer input.
pub fn long_windows(wanted: fn(&DType) -> bool) -> impl Strategy<Value = (Operand, Window)> {
    let axis = (40..400u64, 1..3u64, 1..3u64, any::<[u64; 2]>(), 0..900u64);
    (axis, 1..5u64).prop_flat_map(move |((kernel, stride, dilation, padding, slack), channels)| {
        let extent = dilation * (kernel - 1) + 1;
        let window = Window::new([kernel]).stride([stride]).dilation([dilation]);
        let input = operands(dtypes(wanted), Just(vec![1, channels, extent + slack]));
        (input, Just(window.asymmetric_padding([padding.map(|pad| pad % extent)])))
    })
}

pub fn sliding(wanted: fn(&DType) -> bool) -> impl Strategy<Value = (Operand, Window)> {
    (1..=3usize).prop_flat_map(move |rank| (pooled(wanted, rank), windows(rank)))
}

pub fn adaptive(wanted: fn(&DType) -> bool) -> impl Strategy<Value = (Operand, Vec<u64>)> {
    (1..=3usize).prop_flat_map(move |rank| (pooled(wanted, rank), prop::collection::vec(1..12u64, rank)))
}

/// An input, its samples, a kernel and an output size.
pub fn fractional(wanted: fn(&DType) -> bool) -> impl Strategy<Value = (Operand, Operand, Vec<u64>, Vec<u64>)> {
    (1..=3usize).prop_flat_map(move |rank| pooled(wanted, rank)).prop_flat_map(|input| {
        let (batch, plane) = input.shape.split_at(2);
        let samples = operands(Just(DType::F32), Just([batch, &[plane.len() as u64]].concat()));
        let axis = |&len: &u64| (1..=len.min(6)).prop_flat_map(move |kernel| (Just(kernel), 1..=len + 1 - kernel));
        (Just(input.clone()), samples, Vec::from_iter(plane.iter().map(axis))).prop_map(|(input, samples, axes)| {
            let (kernel, size) = axes.into_iter().unzip();
            (input, samples, kernel, size)
        })
    })
}

pub fn index_forms() -> impl Strategy<Value = Indices> {
    prop::sample::select(vec![Indices::I64, Indices::I32, Indices::Compact])
}

pub fn divisors() -> impl Strategy<Value = Divisor> {
    prop::sample::select(vec![Divisor::TapsInInput, Divisor::TapsInPaddedInput, Divisor::Fixed(-3)])
}

pub fn outputs() -> impl Strategy<Value = Option<Arrangement>> {
    prop::option::weighted(0.3, Arrangement::for_outputs())
}

const AVERAGE: Match = Match::Rounded { scale: Operand::LARGEST };

proptest! {
    #![proptest_config(config())]

    #[test]
    fn max_pools_match(
        setup in setups(),
        (input, window) in sliding(|dtype| !dtype.is_complex()),
        indices in prop::option::of(index_forms()),
        into in outputs(),
    ) {
        check(&setup, &Operation::max_pool(&window, indices), &[&input], into.as_ref(), Match::Exact)?;
    }

    #[test]
    fn average_and_lp_pools_match(
        setup in setups(),
        (input, window) in sliding(|dtype| dtype.is_float()),
        divisor in divisors(),
        p in prop::option::weighted(0.3, prop::sample::select(vec![1.0, 2.0, 3.0, f64::INFINITY])),
        into in outputs(),
    ) {
        let operation = p.map_or(Operation::avg_pool(&window, divisor), |p| Operation::lp_pool(&window, p));
        check(&setup.able_to_add(input.dtype), &operation, &[&input], into.as_ref(), AVERAGE)?;
    }

    #[test]
    fn adaptive_pools_match(
        setup in setups(),
        (input, size) in adaptive(|dtype| !dtype.is_complex()),
        indices in prop::option::of(index_forms()),
        into in outputs(),
    ) {
        let (operation, nearness) = match indices.is_none() && input.dtype.is_float() {
            true => (Operation::adaptive_avg_pool(&size), AVERAGE),
            false => (Operation::adaptive_max_pool(&size, indices), Match::Exact),
        };
        check(&setup.able_to_add(input.dtype), &operation, &[&input], into.as_ref(), nearness)?;
    }

    #[test]
    fn fractional_pools_match(
        setup in setups(),
        (input, samples, kernel, size) in fractional(|dtype| !dtype.is_complex()),
        indices in prop::option::of(index_forms()),
        into in outputs(),
    ) {
        let operation = Operation::fractional_max_pool(&kernel, &size, indices);
        check(&setup, &operation, &[&input, &samples], into.as_ref(), Match::Exact)?;
    }
}

proptest! {
    // Each case takes several kernels.
    #![proptest_config(Config { cases: config().cases / 4, ..config() })]

    #[test]
    fn long_windows_match(setup in setups(), (input, window) in long_windows(|dtype| dtype.is_float()), divisor in prop::option::of(divisors()), indices in prop::option::of(index_forms())) {
        let (operation, nearness) = match divisor.filter(|_| indices.is_none()) {
            Some(divisor) => (Operation::avg_pool(&window, divisor), AVERAGE),
            None => (Operation::max_pool(&window, indices), Match::Exact),
        };
        check(&setup.able_to_add(input.dtype), &operation, &[&input], None, nearness)?;
    }
}
