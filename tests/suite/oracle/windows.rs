//! Window arithmetic on the device at sizes where 32 bits, or floats, are not enough.

use longstride::{Divisor, Indices, Window};

use super::*;

/// The generic kernels, the specialised ones, and those on u32 pairs without optional features.
fn devices(chunk_bytes: Option<u64>) -> impl Iterator<Item = Setup> {
    [(u64::MAX, false), (0, false), (0, true)].into_iter().map(move |(specialize_from, plain)| Setup {
        options: DeviceOptions { backend: None, chunk_bytes, wide: plain, portable: plain },
        tuning: Tuning { specialize_from, ..Tuning::default() },
    })
}

fn dense(shape: &[u64]) -> Operand {
    Operand::new(DType::F32, shape, &Arrangement::default(), 1, false)
}

/// The indices of a max pool over equal values, which are where its windows start.
fn window_starts(device: &Device, operation: &Operation, shape: &[u64], samples: &[f32]) -> Vec<i64> {
    let input = Tensor::from_slice(device, &[1], &[1f32]).unwrap().as_strided(shape, &vec![0; shape.len()], 0).unwrap();
    let samples = Tensor::from_slice(device, &[samples.len() as u64], samples).unwrap();
    operation.run(&[&input, &samples][..operation.inputs().len()]).unwrap()[1].to_vec().unwrap()
}

#[test]
fn adaptive_bounds_are_exact_where_products_pass_32_bits() {
    let (inputs, outputs) = (150_001, 70_003);
    let operation = Operation::adaptive_max_pool(&[outputs], Some(Indices::I64));
    let rising: Vec<u32> = (0..inputs as u32).collect();
    for device in devices(None).map(|setup| setup.device()) {
        let starts = (0..outputs).map(|output| (output * inputs / outputs) as i64);
        assert!(starts.eq(window_starts(&device, &operation, &[inputs], &[])));
        let input = Tensor::from_slice(&device, &[inputs], &rising).unwrap();
        let lasts = (1..=outputs).map(|next| (next * inputs).div_ceil(outputs) as u32 - 1);
        assert!(lasts.eq(operation.run(&[&input]).unwrap()[0].to_vec::<u32>().unwrap()));
    }
}

#[test]
fn fractional_windows_are_exact_in_a_row_past_32_bits() {
    let (inputs, kernel, outputs) = ((1u64 << 35) + 11, 3, 5001);
    let operation = Operation::fractional_max_pool(&[kernel], &[outputs], Some(Indices::I64));
    let (slack, gaps) = (u128::from(inputs - kernel), u128::from(outputs - 1));
    for device in devices(None).map(|setup| setup.device()) {
        for numerator in [0, 1, 0x55_5555, 0xff_ffff] {
            let place = |output: u128| ((output << 24) + numerator) * slack / (gaps << 24);
            let starts = (0..=gaps).map(|output| (place(output) - place(0)) as i64);
            assert!(starts.eq(window_starts(&device, &operation, &[inputs], &[numerator as f32 / 16_777_216.0])));
        }
    }
}

#[test]
fn positions_are_exact_in_a_plane_past_32_bits() {
    let (side, stride) = (1 << 19, (1 << 16) + 1);
    let window = Window::new([3, 3]).stride([stride; 2]).padding([1, 1]);
    let starts = || (0..side).step_by(stride as usize).map(|centre: u64| centre.saturating_sub(1));
    let expected: Vec<i64> =
        starts().flat_map(|row| starts().map(move |column| (row * side + column) as i64)).collect();
    for device in devices(None).map(|setup| setup.device()) {
        let operation = Operation::max_pool(&window, Some(Indices::I64));
        assert_eq!(window_starts(&device, &operation, &[side, side], &[]), expected);
    }
}

fn check_pools(setup: &Setup, window: &Window, input: &Operand) {
    for indices in [Indices::I64, Indices::Compact] {
        check(setup, &Operation::max_pool(window, Some(indices)), &[input], None, Match::Exact).unwrap();
    }
    let average = Operation::avg_pool(window, Divisor::TapsInInput);
    check(setup, &average, &[input], None, Match::Rounded { scale: Operand::LARGEST }).unwrap();
}

#[test]
fn huge_windows_over_a_small_input_visit_only_its_elements() {
    let huge = 1 << 40;
    let windows = [
        Window::new([2 * huge + 1]).stride([1]).padding([huge]),
        Window::new([3]).stride([1]).dilation([huge]).padding([huge]),
        Window::new([huge]).stride([huge / 4]).asymmetric_padding([[huge - 1, huge - 1]]),
        Window::new([huge]).stride([3]).dilation([7]).asymmetric_padding([[7 * (huge - 2), 5]]),
    ];
    for setup in devices(None) {
        windows.iter().for_each(|window| check_pools(&setup, window, &dense(&[2, 37])));
    }
}

#[test]
fn a_window_can_span_more_chunks_than_can_be_bound() {
    let window = Window::new([701]).stride([97]).padding([300]);
    devices(Some(256)).for_each(|setup| check_pools(&setup, &window, &dense(&[2, 1500])));
}

#[test]
fn each_way_to_share_taps_is_taken_and_matches() {
    let same = |kernel: &[u64]| Window::new(kernel).stride(vec![1; kernel.len()]).same_upper();
    let (planar, last) = (Arrangement::default(), Arrangement::channels_last());
    let ways: [(&[u64], _, _, _, _); 6] = [
        (&[2, 16, 20, 20], &last, same(&[3, 3]), None, "extreme stencil"),
        (&[8, 3, 35, 35], &planar, same(&[3, 3]), None, "staged stencil"),
        (&[8, 3, 21, 21], &last, same(&[3, 3]), Some(Indices::Compact), "stencil"),
        (&[2, 16, 40, 40], &last, same(&[13, 13]), None, "read  scratch"),
        (&[2, 16, 40, 40], &last, same(&[13, 13]), Some(Indices::I64), "x: states"),
        (&[6000], &planar, same(&[1921]), Some(Indices::I64), "stencil"),
    ];
    for mut setup in devices(None).skip(1) {
        // Tensors this small would not pay for a second dispatch.
        setup.tuning.profile.dispatches = 1.0;
        for (shape, arrangement, window, indices, way) in &ways {
            let input = Operand::new(DType::BF16, shape, arrangement, 1, true);
            let operation = Operation::max_pool(window, *indices);
            check(&setup, &operation, &[&input], None, Match::Exact).unwrap();
            let input = input.upload(&setup.device());
            let (_, plan) = explain(|| operation.run(&[&input]));
            assert!(plan.contains(way), "no {way} in {plan}");
        }
    }
}

#[test]
fn a_stencil_folds_adaptive_windows() {
    let pools = [
        (Operation::adaptive_avg_pool(&[6, 5]), Match::Rounded { scale: Operand::LARGEST }),
        (Operation::adaptive_max_pool(&[6, 5], Some(Indices::I64)), Match::Exact),
        (Operation::adaptive_max_pool(&[4, 5], Some(Indices::Compact)), Match::Exact),
    ];
    // Small chunks cut through windows.
    for mut setup in devices(None).skip(1).chain(devices(Some(256)).nth(1)) {
        setup.tuning.force = vec![Stencil];
        for arrangement in [Arrangement::default(), Arrangement::channels_last()] {
            let input = Operand::new(DType::F16, &[1, 8, 16, 23], &arrangement, 1, true);
            for (operation, nearness) in &pools {
                check(&setup, operation, &[&input], None, *nearness).unwrap();
                let input = input.upload(&setup.device());
                let (_, plan) = explain(|| operation.run(&[&input]));
                assert!(kernels_with(&plan, "stencil") > 0, "{plan}");
            }
        }
    }
}

#[test]
fn a_stencil_ranks_every_16_bit_pattern() {
    let setup = devices(None).nth(1).unwrap();
    let pool = Operation::max_pool(&Window::new([3]).stride([1]), Some(Indices::I32));
    for (dtype, lowest) in [(DType::F16, 0xfc00), (DType::BF16, 0xff80)] {
        // Each wins alone, and meets itself, its negation and its successor.
        let around = |bits: u16| [lowest, lowest, bits, bits, bits ^ 0x8000, bits, bits.wrapping_add(1)];
        let bytes = Vec::from_iter((0..=u16::MAX).flat_map(around).flat_map(u16::to_le_bytes));
        let run = |device| pool.run(&[&Tensor::from_bytes(&device, dtype, &[7 << 16], &bytes).unwrap()]).unwrap();
        let (actual, plan) = explain(|| run(setup.device()));
        assert!(plan.contains("stencil"), "{plan}");
        for (actual, expected) in actual.iter().zip(run(Device::cpu())) {
            assert_eq!(first_difference(actual, &expected, Match::Exact), None);
        }
    }
}

#[test]
fn compact_indices_and_fractional_windows_are_found_in_passes() {
    let square = Window::new([13, 14]).stride([1, 2]).dilation([2, 1]).padding([9, 5]);
    let long = Window::new([2101]).stride([2]).padding([1000]);
    let calls: [(_, &[u64]); 4] = [
        (Operation::max_pool(&square, Some(Indices::Compact)), &[3, 40, 50]),
        (Operation::max_pool(&long, Some(Indices::Compact)), &[1, 4000]),
        (Operation::fractional_max_pool(&[700], &[900], Some(Indices::Compact)), &[2, 2000]),
        (Operation::fractional_max_pool(&[20, 21], &[30, 31], Some(Indices::I64)), &[2, 55, 56]),
    ];
    // The second has no room for a whole window between two passes.
    for scratch_bytes in [Tuning::default().scratch_bytes, 1 << 14] {
        let force = vec![longstride::Strategy::Separable];
        let tuning = Tuning { force, scratch_bytes, specialize_from: 1 << 15, stencil_loads: 0, ..Tuning::default() };
        let setup = Setup { options: DeviceOptions::default(), tuning };
        for (operation, shape) in &calls {
            let planar = Arrangement::default();
            let samples = Operand::new(DType::F32, &[shape[0], shape.len() as u64 - 1], &planar, 3, false);
            let inputs = [&Operand::new(DType::I8, shape, &planar, 1, false), &samples];
            let inputs = &inputs[..operation.inputs().len()];
            check(&setup, operation, inputs, None, Match::Exact).unwrap();
            let inputs = Vec::from_iter(inputs.iter().map(|input| input.upload(&setup.device())));
            let (_, plan) = explain(|| operation.run(&Vec::from_iter(&inputs)));
            assert!(plan.contains("x: states"), "{plan}");
        }
    }
}

#[test]
fn a_window_folds_a_broadcast_axis_once() -> longstride::Result<()> {
    let row = Tensor::from_slice(&crate::support::open(DeviceOptions::default()), &[1, 4], &[1f32, 5.0, -2.0, 4.0])?;
    let rows = row.broadcast(&[1 << 36, 4])?;
    for (operation, expected) in
        [(Operation::adaptive_max_pool(&[1, 2], None), [5.0, 4.0]), (Operation::adaptive_avg_pool(&[1, 2]), [3.0, 1.0])]
    {
        let (outputs, plan) = explain(|| operation.run(&[&rows]));
        assert_eq!(plan.matches("workgroups").count(), 1, "{plan}");
        assert_eq!(outputs?[0].to_vec::<f32>()?, expected);
    }
    // Windows that are all alike are folded once too, and copied.
    let pool = Operation::avg_pool(&Window::new([100, 1]).stride([100, 1]), Divisor::Fixed(50));
    let rows = row.broadcast(&[4_000_000, 4])?;
    let (outputs, plan) = explain(|| pool.run(&[&rows]));
    assert!(plan.contains("scratch"), "{plan}");
    assert_eq!(outputs?[0].to_vec::<f32>()?, [2.0, 10.0, -4.0, 8.0].repeat(40_000));
    Ok(())
}
