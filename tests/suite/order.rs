//! Scans, sorts, segments and groups against known values, on each device.

use half::{bf16, f16};
use longstride::{Combine, DType, Device, Element, Error, Groups, Operation, Result, Tensor};
use longstride::{ScanOptions, SegmentOptions, SortOptions, Strategy, TopkOptions, Tuning};

use crate::support::{CPU, DEFAULT, devices, noise, open, ramp, tiny_chunks};

const NAN: f32 = f32::NAN;
const INFINITY: f32 = f32::INFINITY;

fn list<T: Element>(device: &Device, values: &[T]) -> Tensor {
    Tensor::from_slice(device, &[values.len() as u64], values).unwrap()
}

/// Unlike the numbers, their text tells zeros apart and takes one NaN for another.
fn text(tensor: &Tensor) -> String {
    format!("{:?}", tensor.to_vec::<f32>().unwrap())
}

/// Devices that no other test leaves errors on.
fn own_devices() -> [Device; 3] {
    [open(Default::default()), open(tiny_chunks()), Device::cpu()]
}

#[test]
fn scans_run_in_either_direction_with_or_without_their_own_element() -> Result<()> {
    for device in devices() {
        let x = Tensor::from_slice(device, &[2, 3], &[1, 2, 3, 4, 5, 6])?;
        let along = |exclusive, reverse| ScanOptions::from(-1).exclusive(exclusive).reverse(reverse);
        assert_eq!(x.cumsum(0)?.to_vec::<i64>()?, [1, 2, 3, 5, 7, 9]);
        assert_eq!(x.cumsum(along(true, false))?.to_vec::<i64>()?, [0, 1, 3, 0, 4, 9]);
        assert_eq!(x.cumsum(along(false, true))?.to_vec::<i64>()?, [6, 5, 3, 15, 11, 6]);
        assert_eq!(x.cumprod(along(true, true))?.to_vec::<i64>()?, [6, 3, 1, 30, 6, 1]);
        assert_eq!(x.cumprod(along(false, false).dtype(DType::I8))?.to_vec::<i8>()?, [1, 2, 6, 4, 20, 120]);

        let logits = list(device, &[-INFINITY, 1000., 0., INFINITY, INFINITY, NAN, 0.]);
        assert_eq!(text(&logits.logcumsumexp(along(true, false))?), "[-inf, -inf, 1000.0, 1000.0, inf, inf, NaN]");
    }
    Ok(())
}

#[test]
fn scans_accumulate_wide_and_round_once() -> Result<()> {
    for device in devices() {
        let ones = list(device, &[bf16::ONE]).broadcast(&[3000])?;
        let expected = Vec::from_iter((1..=3000u16).map(|count| bf16::from_f32(count.into())));
        assert_eq!(ones.cumsum(0)?.to_vec::<bf16>()?, expected);

        let halves = list(device, &[60_000., 60_000., -60_000.].map(f16::from_f32));
        assert_eq!(text(&halves.cumsum(0)?.cast(DType::F32)?), "[60000.0, inf, 60000.0]");
        let [huge, tiny] = [100, -100].map(|exponent| 2f32.powi(exponent));
        assert_eq!(list(device, &[huge, huge, tiny, tiny]).cumprod(0)?.to_vec::<f32>()?, [huge, INFINITY, huge, 1.]);
    }
    Ok(())
}

#[test]
fn of_equal_running_extremes_the_one_met_last_wins() -> Result<()> {
    for device in devices() {
        let x = list(device, &[-0., 0., -1., NAN, 5., NAN, 2., 2.]);
        let (values, indices) = x.cummax(0)?;
        assert_eq!(text(&values), "[-0.0, 0.0, 0.0, NaN, NaN, NaN, NaN, NaN]");
        assert_eq!(indices.to_vec::<i64>()?, [0, 1, 1, 3, 3, 5, 5, 5]);
        let (values, indices) = x.cummin(ScanOptions::from(0).reverse(true).dtype(DType::U32))?;
        assert_eq!(text(&values), "[NaN, NaN, NaN, NaN, NaN, NaN, 2.0, 2.0]");
        assert_eq!(indices.to_vec::<u32>()?, [3, 3, 3, 3, 5, 5, 6, 7]);
        assert_eq!(list(device, &[i64::MIN; 2]).cummax(0)?.1.to_vec::<i64>()?, [0, 1]);
    }
    Ok(())
}

#[test]
fn sorts_are_stable_put_nan_above_all_and_move_bits() -> Result<()> {
    let values = [0., f32::from_bits(0xffc0_1234), -0., INFINITY, f32::from_bits(1), NAN, -INFINITY, 0.];
    for device in devices() {
        let x = list(device, &values);
        for (descending, expected) in [(false, [6, 0, 2, 7, 4, 3, 1, 5]), (true, [1, 5, 3, 4, 0, 2, 7, 6])] {
            let bytes = expected.map(|at| values[at as usize].to_le_bytes()).concat();
            let options = SortOptions::from(0).descending(descending);
            let (sorted, indices) = x.sort(options)?;
            assert_eq!((sorted.to_bytes()?, indices.to_vec::<i64>()?), (bytes.clone(), expected.into()));
            assert_eq!(x.argsort(options)?.to_vec::<i64>()?, expected);
            let (best, indices) = x.topk(6, TopkOptions::from(0).largest(descending))?;
            assert_eq!((best.to_bytes()?, indices.to_vec::<i64>()?), (bytes[..24].into(), expected[..6].into()));
        }
    }
    Ok(())
}

/// These lines are long enough for the CPU device to share each among its threads.
#[test]
fn long_lines_give_what_a_plain_loop_does() -> Result<()> {
    let values = noise(600_001);
    let sums = Vec::from_iter(values.iter().scan(0, |sum, &value| {
        *sum += i64::from(value);
        Some(*sum)
    }));
    let mut positions = Vec::from_iter(0..values.len() as u32);
    positions.sort_by_key(|&at| values[at as usize]);
    for device in [&*DEFAULT, &*CPU] {
        let x = list(device, &values);
        assert!(x.cumsum(0)?.to_vec::<i64>()? == sums);
        assert!(x.argsort(SortOptions::from(0).dtype(DType::U32))?.to_vec::<u32>()? == positions);
        let smallest = TopkOptions::from(0).largest(false).dtype(DType::U32);
        for k in [1, 50, 5000] {
            assert_eq!(x.topk(k, smallest)?.1.to_vec::<u32>()?, positions[..k as usize]);
        }
        // Each element of a rising line beats all before it, and none of an equal line does.
        assert_eq!(ramp(device, x.shape()).topk(2, 0)?.1.to_vec::<i64>()?, [600_000, 599_999]);
        assert_eq!(Tensor::zeros(device, DType::F32, x.shape())?.topk(3, 0)?.1.to_vec::<i64>()?, [0, 1, 2]);
        let sum = x.cast(DType::I64)?.segment_reduce(0, &list(device, &[0, 1, 600_001]), Combine::Sum)?;
        assert_eq!(sum.to_vec::<i64>()?, [sums[0], sums[600_000] - sums[0]]);
    }
    Ok(())
}

/// In each line, every few runs of four are above all others, or below them. One of those periods is the sample's.
#[test]
fn top_k_is_exact_where_a_sample_misleads() -> Result<()> {
    let (periods, len, k) = (12, 12_000, 1000);
    let values = Vec::from_iter((0..).zip(noise(2 * periods * len)).map(|(at, byte): (u64, u8)| {
        let (line, run) = (at / len, at % len / 4);
        let outlier = if line % 2 == 0 { 1000. } else { -1000. };
        f32::from(byte) + if run.is_multiple_of(line / 2 + 2) { outlier } else { 0. }
    }));
    let selecting = open(Default::default());
    selecting.set_tuning(Tuning { force: vec![Strategy::RadixSelect], ..Tuning::default() });
    let best = |device| Tensor::from_slice(device, &[2 * periods, len], &values)?.topk(k, 1)?.1.to_vec::<i64>();
    assert!(best(&selecting)? == best(&CPU)?);
    Ok(())
}

/// Indices in order are not partitioned, so a single one that is out of place has to be noticed.
#[test]
fn sums_by_index_are_right_for_sorted_and_nearly_sorted_indices() -> Result<()> {
    let count = 70_000;
    let terms = Vec::from_iter(noise(count as u64).into_iter().map(f32::from));
    for cells in [50_000, 3_000_000] {
        let gpu = open(Default::default());
        gpu.set_tuning(Tuning { force: vec![Strategy::ScatterSorted], cells_per_entry: 256, ..Tuning::default() });
        for stray in [None, Some(1), Some(255), Some(256), Some(4095), Some(4096), Some(count - 1)] {
            let mut index = Vec::from_iter((0..count).map(|at| (cells / 2 + at * cells / (2 * count)) as u32));
            stray.into_iter().for_each(|at| index[at] = 0);
            let mut expected = vec![0f32; cells];
            index.iter().zip(&terms).for_each(|(&cell, term)| expected[cell as usize] += term);
            let table = Tensor::zeros(&gpu, DType::F32, &[cells as u64])?;
            table.index_add(0, &list(&gpu, &index), &list(&gpu, &terms), 1)?;
            assert!(table.to_vec::<f32>()? == expected, "{cells} cells, and a stray index at {stray:?}");
        }
    }
    Ok(())
}

/// Most of these terms are summed in slabs, of which there are more than are added up in one go.
#[test]
fn a_crowded_cell_gets_all_its_terms_and_its_neighbours_keep_their_bits() -> Result<()> {
    let count = 4_500_000;
    let index = list(&DEFAULT, &[1u32]).broadcast(&[count])?;
    let table = list(&DEFAULT, &[-0f32, 5., -0.]);
    table.index_add(0, &index, &list(&DEFAULT, &[0.5f32]).broadcast(&[count])?, 2)?;
    assert_eq!(text(&table), "[-0.0, 4500005.0, -0.0]");
    Ok(())
}

#[test]
fn sums_of_floats_have_the_same_bits_on_every_run() -> Result<()> {
    let values = Vec::from_iter(noise(50_000).into_iter().map(|byte| (f32::from(byte) / 9.0).exp()));
    let owners = Vec::from_iter(noise(50_000).into_iter().rev().map(|byte| i32::from(byte % 7)));
    for device in [&*DEFAULT, &*CPU] {
        let (x, index) = (list(device, &values), list(device, &owners));
        let run = || Ok((x.cumsum(0)?.to_bytes()?, Groups::of(&index, 7)?.reduce(&x, 0, Combine::Sum)?.to_bytes()?));
        let [first, second]: [Result<_>; 2] = [run(), run()];
        assert!(first? == second?);
    }
    Ok(())
}

#[test]
fn results_keep_the_rank_and_the_memory_order() -> Result<()> {
    for device in [&*DEFAULT, &*CPU] {
        let single = Tensor::from_slice(device, &[], &[7])?;
        for (result, expected) in [(single.cumsum(-1)?, 7), (single.cummax(0)?.1, 0), (single.topk(1, 0)?.1, 0)] {
            assert_eq!((result.rank(), result.to_vec::<i64>()?), (0, vec![expected]));
        }
        assert_eq!(single.topk(0, 0)?.0.shape(), [0]);
        assert_eq!(single.segment_reduce(0, &list(device, &[0, 0, 1]), Combine::Sum)?.to_vec::<i32>()?, [0, 7]);

        let columns = ramp(device, &[3, 4]).permute(&[1, 0])?;
        assert_eq!(columns.cumsum(0)?.strides(), [1, 4]);
        assert_eq!(columns.topk(2, 0)?.1.strides(), [1, 2]);
    }
    Ok(())
}

#[test]
fn an_output_may_not_be_the_input() {
    let (x, offsets) = (list(&CPU, &[2i64, 1]), list(&CPU, &[0, 1, 2]));
    let overlap = Err(Error::Overlap { output: "output", other: "input" });
    assert_eq!(Operation::cumsum(0).run_into(&[&x], &[&x]), overlap);
    assert_eq!(Operation::argsort(0).run_into(&[&x], &[&x]), overlap);
    assert_eq!(Operation::segment_reduce(0, Combine::Sum).run_into(&[&x, &offsets], &[&x]), overlap);
}

#[test]
fn segments_combine_their_slices_and_an_empty_one_is_zero() -> Result<()> {
    for device in devices() {
        let x = Tensor::from_slice(device, &[5, 2], &[9, 9, 1, -2, 4, -5, 3, 6, 9, 9])?;
        let offsets = list(device, &[1u32, 3, 3, 4]);
        for (combine, first) in [
            (Combine::Sum, [5, -7]),
            (Combine::Prod, [4, 10]),
            (Combine::Mean, [2, -4]),
            (Combine::Amax, [4, -2]),
            (Combine::Amin, [1, -5]),
        ] {
            assert_eq!(x.segment_reduce(0, &offsets, combine)?.to_vec::<i32>()?, [first, [0, 0], [3, 6]].concat());
        }
        let listed = Operation::segment_reduce(SegmentOptions::from(0).order(true), Combine::Sum);
        let sums = listed.run(&[&x, &offsets, &list(device, &[0i64, 3, 3, 1])])?;
        assert_eq!(sums[0].to_vec::<i32>()?, [6, 12, 0, 0, 1, -2]);
    }
    Ok(())
}

#[test]
fn a_bad_offset_or_entry_is_named_and_nothing_is_written() {
    let messages = own_devices().map(|device| {
        let refusal = |width: u64, offsets: &[i64], order: Option<&[i32]>| {
            let shape = [offsets.len() as u64 - 1, width];
            let output = ramp(&device, &shape);
            let mut inputs = vec![ramp(&device, &[4, width]), list(&device, offsets)];
            inputs.extend(order.map(|order| list(&device, order)));
            let operation = Operation::segment_reduce(SegmentOptions::from(0).order(order.is_some()), Combine::Sum);
            let called = operation.run_into(&Vec::from_iter(&inputs), &[&output]);
            let error = called.and_then(|()| device.wait()).unwrap_err();
            assert_eq!(output.to_vec::<u32>(), ramp(&CPU, &shape).to_vec());
            error.to_string()
        };
        let messages = [
            refusal(2, &[0, 3, 2, 9], None),
            refusal(2, &[0, 5, 4], None),
            refusal(2, &[-1, 4], None),
            refusal(2, &[0, 1 << 32], None),
            refusal(0, &[0, 3, 2], None),
            refusal(2, &[5], None),
            refusal(2, &[0, 3], Some(&[1, 2])),
            refusal(2, &[0, 1], Some(&[1, 4, -1])),
            refusal(2, &[1, 0], Some(&[4, 2])),
        ];
        messages.join("\n")
    });
    assert!(messages.iter().all(|each| *each == messages[0]), "{messages:#?}");
    insta::assert_snapshot!(messages[0]);
}

#[test]
fn a_new_output_of_bad_offsets_is_never_read() {
    for device in own_devices() {
        let sums = ramp(&device, &[4]).segment_reduce(0, &list(&device, &[0, 5]), Combine::Sum);
        for _ in 0..2 {
            let read = sums.clone().and_then(|sums| sums.to_vec::<u32>());
            assert_eq!(read, Err(Error::InvalidOffset { value: 5, position: 1, len: 4 }));
        }
    }
}

#[test]
fn groups_are_made_once_and_serve_any_source() -> Result<()> {
    for device in devices() {
        let index = list(device, &[3i64, 0, 3, 1, 3]);
        let groups = Groups::of(&index, 5)?;
        index.fill(0)?;
        assert_eq!(groups.offsets().to_vec::<i32>()?, [0, 1, 2, 2, 5, 5]);
        assert_eq!(groups.order().to_vec::<i32>()?, [1, 3, 0, 2, 4]);
        let sums = groups.reduce(&ramp(device, &[2, 5]), -1, Combine::Sum)?;
        assert_eq!(sums.to_vec::<u32>()?, [1, 3, 0, 6, 0, 6, 8, 0, 21, 0]);
        let least = groups.reduce(&list(device, &[4f32, -1., 2., 7., 3.]), 0, Combine::Amin)?;
        assert_eq!(least.to_vec::<f32>()?, [-1., 7., 0., 2., 0.]);

        let none = Groups::of(&list::<i32>(device, &[]), 2)?;
        assert_eq!(none.reduce(&list::<f32>(device, &[]), 0, Combine::Mean)?.to_vec::<f32>()?, [0., 0.]);
    }
    Ok(())
}

#[test]
fn groups_refuse_a_bad_index_and_a_source_of_another_length() {
    let messages = own_devices().map(|device| {
        let refusal = |index: Tensor, source: &[u64]| {
            let sums = Groups::of(&index, 3).and_then(|groups| groups.reduce(&ramp(&device, source), 0, Combine::Sum));
            sums.and_then(|sums| sums.to_vec::<u32>()).unwrap_err().to_string()
        };
        let messages = [
            refusal(list(&device, &[0, 3]), &[2]),
            refusal(list(&device, &[0, -1]), &[2]),
            refusal(list(&device, &[0f32, 1.]), &[2]),
            refusal(ramp(&device, &[1, 2]), &[2]),
            refusal(list(&device, &[0, 1]), &[3, 2]),
        ];
        messages.join("\n")
    });
    assert!(messages.iter().all(|each| *each == messages[0]), "{messages:#?}");
    insta::assert_snapshot!(messages[0]);
}
