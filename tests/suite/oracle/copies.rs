use half::f16;
use longstride::Expr;

use super::*;

proptest! {
    #![proptest_config(config())]

    #[test]
    fn copies_and_casts_match(
        setup in setups(),
        input in operands(dtypes(|_| true), shapes()),
        to in prop::option::of(dtypes(|_| true)),
        into in prop::option::weighted(0.8, Arrangement::for_outputs()),
    ) {
        check(&setup, &Operation::cast(to.unwrap_or(input.dtype)), &[&input], into.as_ref(), Match::Exact)?;
    }

    #[test]
    fn transpositions_match_in_boxes_of_any_size(
        mut setup in setups(),
        box_bytes in prop::sample::select(vec![64, 512, 4096]),
        input in operands(dtypes(|_| true), prop::collection::vec(2..34u64, 2..=3)),
        to in prop::option::weighted(0.3, dtypes(|_| true)),
        into in Arrangement::for_outputs(),
    ) {
        (setup.tuning.specialize_from, setup.tuning.box_bytes) = (0, box_bytes);
        check(&setup, &Operation::cast(to.unwrap_or(input.dtype)), &[&input], Some(&into), Match::Exact)?;
    }

    #[test]
    fn so_do_transpositions_through_an_expression(
        mut setup in setups(),
        input in operands(dtypes(|dtype| !dtype.is_complex()), prop::collection::vec(2..34u64, 2..=3)),
        to in dtypes(|_| true),
        into in Arrangement::for_outputs(),
    ) {
        (setup.tuning.specialize_from, setup.tuning.box_bytes) = (0, 512);
        let map = Operation::map((Expr::input(0).cast(DType::I64) * 3 + 1).cast(to)).unwrap();
        check(&setup, &map, &[&input], Some(&into), Match::Exact)?;
    }
}

/// The extents are powers of two, so that the place of an element in its box is made of bit fields. FXC has lost one.
#[test]
fn transpositions_of_powers_of_two_move_every_element() {
    let device = crate::support::open(Default::default());
    device.set_tuning(longstride::Tuning { specialize_from: 0, busy_invocations: 1, ..Default::default() });
    for shape in [[2, 2, 4], [4, 2, 8], [2, 4, 4], [8, 2, 2]] {
        let turned = crate::support::ramp(&device, &shape).permute(&[0, 2, 1]).unwrap();
        assert_eq!(turned.to_vec::<u32>().unwrap(), crate::support::addresses(&turned), "{shape:?}");
    }
}

/// Every f16, and random bits whose low end is often cleared or set, which gives ties and values next to them.
fn hard_values(dtype: DType) -> Vec<u8> {
    let size = dtype.size() as usize;
    let halves: Vec<f16> = (0..=u16::MAX).map(f16::from_bits).collect();
    let halves = Tensor::from_slice(&Device::cpu(), &[1 << 16], &halves).unwrap();
    let mut bytes = halves.cast(dtype).unwrap().to_bytes().unwrap();
    let near_halves: Vec<u64> =
        bytes.chunks(size).map(|it| it.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte))).collect();
    for (at, half) in (0..).zip(near_halves) {
        let low = (mix(at) >> 8) % (8 * size as u64);
        let tie = |bits: u64| (bits >> low | 1) << low;
        let small = mix(at + 2) >> (mix(at + 3) % 64);
        for bits in [mix(at + 1), small, tie(half), tie(mix(at + 1)), tie(small)] {
            bytes.extend(&bits.wrapping_add(mix(at + 4) % 3).wrapping_sub(1).to_le_bytes()[..size]);
        }
    }
    bytes
}

#[test]
fn every_cast_rounds_once_to_nearest_even() {
    for portable in [false, true] {
        let options = DeviceOptions { portable, ..Default::default() };
        let device = Setup { options, tuning: Tuning { specialize_from: u64::MAX, ..Tuning::default() } }.device();
        for from in DType::ALL {
            let bytes = hard_values(from);
            let [input, reference] = [&device, &Device::cpu()]
                .map(|device| Tensor::from_bytes(device, from, &[bytes.len() as u64 / from.size()], &bytes).unwrap());
            for to in DType::ALL {
                let difference = first_difference(&input.cast(to).unwrap(), &reference.cast(to).unwrap(), Match::Exact);
                assert_eq!(difference, None, "{from} to {to}, portable: {portable}");
            }
        }
    }
}
