//! Bad indices, repeated indices and neighbouring elements.

use half::{bf16, f16};
use longstride::{Combine, DType, Device, DeviceOptions, Error, Operation, Strategy, Tensor, Tuning};

use crate::adoption::{Engine, adopt};
use crate::oracle::mix;
use crate::support::{devices, noise, open, ramp, tiny_chunks};

fn list(device: &Device, indices: &[i64]) -> Tensor {
    Tensor::from_slice(device, &[indices.len() as u64], indices).unwrap()
}

fn out_of_range(operation: &'static str, value: i64, position: u64, len: i64) -> Error {
    Error::IndexOutOfRange { operation, value, position, valid: 0..len }
}

/// Errors reach whoever waits for a device, so these tests have their own.
fn own_devices() -> [Device; 2] {
    [open(DeviceOptions::default()), open(tiny_chunks())]
}

#[test]
fn the_first_bad_index_is_reported_once_and_nothing_is_written() {
    let operations = [
        ("index_fill", Operation::index_fill(0, 9)),
        ("index_copy", Operation::index_copy(0)),
        ("index_add", Operation::index_add(0, 1)),
        ("index_reduce", Operation::index_reduce(0, Combine::Prod, false)),
        ("scatter", Operation::scatter(0)),
        ("scatter_add", Operation::scatter_add(0)),
        ("scatter_reduce", Operation::scatter_reduce(0, Combine::Amax, true)),
    ];
    for device in own_devices() {
        // Its low word alone is in range, and the storage is longer than the view.
        for (bad, (name, operation)) in [1 << 32, -1, 600, i64::MIN].into_iter().cycle().zip(&operations) {
            let mut indices = Vec::from_iter((0..5000).map(|at| at % 600));
            (indices[3210], indices[3211], indices[4999]) = (bad, -100, 7000);
            let storage = ramp(&device, &[700]);
            let inputs =
                [&storage.as_strided(&[600], &[1], 0).unwrap(), &list(&device, &indices), &ramp(&device, &[5000])];
            operation.run_into(&inputs[..operation.inputs().len()], &[]).unwrap();
            assert_eq!(storage.to_vec::<u32>(), Err(out_of_range(name, bad, 3210, 600)));
            assert_eq!(storage.to_vec::<u32>().unwrap(), Vec::from_iter(0..700));
        }
    }
}

#[test]
fn what_comes_from_a_failed_read_stays_failed_and_other_work_goes_on() {
    for device in own_devices() {
        let table = ramp(&device, &[100, 3]);
        let rows = table.index_select(0, &list(&device, &[4, 100, 101])).unwrap();
        let (total, good) = (rows.sum([0, 1]).unwrap(), table.index_select(0, &list(&device, &[4])).unwrap());
        let updated = ramp(&device, &[5, 3]);
        updated.index_add(0, &list(&device, &[0, 1, 2]), &rows, 1).unwrap();
        for failed in [&rows, &total, &updated].repeat(2) {
            assert_eq!(failed.to_bytes(), Err(out_of_range("index_select", 100, 1, 100)));
            assert_eq!(good.to_vec::<u32>().unwrap(), [12, 13, 14]);
        }
        assert_eq!(device.wait(), Ok(()), "a read has returned the error");
    }
}

#[test]
fn a_list_of_empty_slices_is_checked() {
    for device in [open(DeviceOptions::default()), Device::cpu()] {
        let table = ramp(&device, &[3, 0]);
        let select = |index| table.index_select(0, &list(&device, &[0, index]))?.to_bytes();
        assert_eq!(select(2), Ok(Vec::new()));
        assert_eq!(select(3), Err(out_of_range("index_select", 3, 1, 3)));
    }
}

#[test]
fn an_engine_finds_zeros_after_a_failed_read_and_collects_the_errors() {
    let engine = Engine::new();
    let device = engine.adopt(tiny_chunks()).unwrap();
    let (values, mut indices) = (ramp(&device, &[500]), Vec::from_iter(0..500));
    indices[499] = 500;
    let reads = [Operation::index_select(0), Operation::gather(0), Operation::max_unpool(&[500])];
    let outputs = reads.map(|operation| {
        let buffer = engine.buffer(&[0xff; 2008]);
        let output = adopt(&device, DType::U32, &[(&buffer, 1, 500)]).unwrap();
        operation.run_into(&[&values, &list(&device, &indices)], &[&output]).unwrap();
        (buffer, output)
    });
    // Nothing here waits, so an error may be known at any of these calls.
    let mut errors = Vec::from_iter(device.flush().err());
    for (buffer, _) in &outputs {
        assert_eq!(engine.read(buffer), [&[0xff; 4][..], &[0; 2000], &[0xff; 4]].concat());
    }
    errors.push(device.flush().unwrap_err());
    errors.extend(device.take_errors());
    assert_eq!(errors, ["index_select", "gather", "max_unpool"].map(|name| out_of_range(name, 500, 499, 500)));
    assert_eq!(device.flush(), Ok(()));
    for (_, output) in outputs.iter().chain(&outputs) {
        assert!(output.to_bytes().is_err(), "the zeros are no result");
    }
}

#[test]
fn operands_may_lie_side_by_side_in_one_buffer() {
    let engine = Engine::new();
    let device = engine.adopt(DeviceOptions::default()).unwrap();
    let buffer = engine.buffer(bytemuck::cast_slice(&[10u32, 20, 30, 2, 0, 2, 7, 7, 7]));
    let [table, index, rows] = [0, 3, 6].map(|offset| adopt(&device, DType::U32, &[(&buffer, offset, 3)]).unwrap());
    Operation::index_select(0).run_into(&[&table, &index], &[&rows]).unwrap();
    table.index_reduce(0, &index, &rows, Combine::Prod, true).unwrap();
    device.flush().unwrap();
    assert_eq!(bytemuck::pod_collect_to_vec::<u8, u32>(&engine.read(&buffer)), [100, 20, 27000, 2, 0, 2, 30, 10, 30]);
}

#[test]
fn neighbours_in_a_word_are_kept() {
    let operations =
        [Operation::index_fill(0, 3), Operation::index_copy(0), Operation::index_reduce(0, Combine::Mean, false)];
    // Two of every three elements are written, by invocations that are far apart.
    let indices = Vec::from_iter([0, 1].into_iter().flat_map(|first| (first..3000).step_by(3)));
    // A short line is rewritten in whole words, so one device is kept off that route.
    let scattering = open(DeviceOptions::default());
    scattering.set_tuning(Tuning { line_list: 0, ..Tuning::default() });
    let devices = Vec::from_iter(devices().into_iter().cloned().chain([scattering]));
    for (device, dtype) in devices.iter().flat_map(|device| [(device, DType::U8), (device, DType::F16)]) {
        let before = noise(3000 * dtype.size());
        let source = Tensor::from_slice(device, &[2000], &[3u8; 2000]).unwrap().cast(dtype).unwrap();
        let three = &source.to_bytes().unwrap()[..dtype.size() as usize];
        let expected =
            before.chunks(three.len()).enumerate().flat_map(|(at, old)| if at % 3 == 2 { old } else { three });
        for operation in &operations {
            let table = Tensor::from_bytes(device, dtype, &[3000], &before).unwrap();
            operation.run_into(&[&table, &list(device, &indices), &source][..operation.inputs().len()], &[]).unwrap();
            assert!(table.to_bytes().unwrap().iter().eq(expected.clone()), "{operation:?} of {dtype}");
        }
    }
}

#[test]
fn a_list_that_is_longer_than_scratch_is_rounded_once() {
    let device = open(DeviceOptions::default());
    device.set_tuning(Tuning { scratch_bytes: 2048, line_list: 0, ..Tuning::default() });
    // The sum of a batch of 512 is a quarter of the step between bf16 values at 2^18.
    let table = Tensor::from_slice(&device, &[2], &[bf16::from_f32(262_144.0); 2]).unwrap();
    let ones = Tensor::from_slice(&device, &[8192], &[bf16::ONE; 8192]).unwrap();
    table.scatter_add(0, &list(&device, &[1; 8192]), &ones).unwrap();
    assert_eq!(table.to_vec::<bf16>().unwrap(), [262_144.0, 270_336.0].map(bf16::from_f32));
}

#[test]
fn a_million_equal_indices_sum_as_accurately_as_a_tree() {
    let (device, len) = (open(DeviceOptions::default()), 1_000_003);
    let table = Tensor::zeros(&device, DType::F32, &[3]).unwrap();
    let tenths = Tensor::from_slice(&device, &[len as u64], &vec![0.1f32; len]).unwrap();
    table.scatter_add(0, &list(&device, &vec![1; len]), &tenths).unwrap();
    let error = f64::from(table.to_vec::<f32>().unwrap()[1]) / (len as f64 * f64::from(0.1f32)) - 1.0;
    assert!(error.abs() < 8.0 * f64::from(f32::EPSILON), "{error:e}");
}

#[test]
fn sums_in_short_lines_keep_every_scale_and_special_value() {
    let (device, infinity) = (open(DeviceOptions::default()), f32::INFINITY);
    let scaled = (-126..=125).map(|exponent| [3.0, -1.0, -7.0].map(|term: f32| term * 2f32.powi(exponent)));
    let others =
        [[1e30, -1e30, 0.0], [f32::MAX, f32::MAX, 1.0], [-infinity, 1.0, -infinity], [infinity, -infinity, 1.0]];
    let terms =
        Vec::from_iter(scaled.chain(others).chain([[1.0, f32::NAN, 2.0], [4e6, 0.5, -4e6], [infinity, 0.0, 1.0]]));
    let lines = terms.len() as u64;
    let source = Tensor::from_slice(&device, &[lines, 3], terms.as_flattened()).unwrap();
    let table = Tensor::zeros(&device, DType::F32, &[lines, 2]).unwrap();
    let (outcome, plan) = longstride::explain(|| table.index_add(1, &list(&device, &[1; 3]), &source, 1));
    assert!(outcome.is_ok() && plan.contains("sum Shared"), "{plan}");
    for (sums, terms) in table.to_vec::<f32>().unwrap().chunks(2).zip(terms) {
        let exact = terms.iter().copied().map(f64::from).sum::<f64>() as f32;
        assert!(sums[0] == 0.0 && (sums[1] == exact || (sums[1].is_nan() && exact.is_nan())), "{terms:?}: {sums:?}");
    }
}

#[test]
fn a_mean_of_rows_is_exact_where_only_some_sums_overflow() {
    let (huge, roomy) = (2f32.powi(127), Tuning { force: vec![Strategy::ScatterSorted], ..Tuning::default() });
    // With little scratch, the states of a long list are carried from one sort to the next.
    let cramped = Tuning { scratch_bytes: 2048, ..roomy.clone() };
    for (tuning, count, kernel) in [(&roomy, 4, "Segments"), (&roomy, 1024, "Partials"), (&cramped, 2048, "Apply")] {
        let device = open(DeviceOptions::default());
        device.set_tuning(tuning.clone());
        // The sources of each row alternate between two rows of terms. Every sum is exact, at some scale.
        let terms = [
            [1.0, huge, -3.0, -huge, 0.25, 6.0, huge, 7.0],
            [-huge, 2.0, 5.0, 1.0, 1.0, 2.0, 3.0, 4.0],
            [2.0, huge / 2.0, 1.0, -huge, 0.75, 2.0, huge, -7.0],
            [-huge / 2.0, 4.0, 6.0, 1.0, 3.0, 2.0, 5.0, 0.0],
        ];
        let expected =
            [[1.5, 0.75 * huge, -1.0, -huge, 0.5, 4.0, huge, 0.0], [-0.75 * huge, 3.0, 5.5, 1.0, 2.0, 2.0, 4.0, 2.0]];
        let source = Tensor::from_slice(&device, &[2 * count, 8], &terms.as_flattened().repeat(count as usize / 2));
        let (source, index) = (source.unwrap(), list(&device, &[0, 1].repeat(count as usize)));
        let table = Tensor::zeros(&device, DType::F32, &[2, 8]).unwrap();
        let mean = Operation::index_reduce(0, Combine::Mean, false);
        let (outcome, plan) = longstride::explain(|| mean.run_into(&[&table, &index, &source], &[]));
        assert!(outcome.is_ok() && plan.contains(&format!("{kernel} 4x1")), "{plan}");
        assert_eq!(table.to_vec::<f32>().unwrap(), expected.as_flattened(), "{count} sources for each row");
    }
}

#[test]
fn repeated_indices_give_the_same_bits_on_every_run() {
    let (device, count, rows) = (open(DeviceOptions::default()), 20_000, 300);
    // Half of the indices name three rows, and the sums are inexact.
    let indices = Vec::from_iter((0..count).map(|at| (mix(at) % if at % 2 == 0 { 3 } else { rows }) as i64));
    let values = Vec::from_iter((0..4 * count).map(|at| (mix(at) as i32 as f32).cbrt() / 777.0));
    let (index, source) = (list(&device, &indices), Tensor::from_slice(&device, &[count, 4], &values).unwrap());
    let halves = source.cast(DType::F16).unwrap();
    let per_element = index.as_strided(&[count - 4, 4], &[1, 1], 0).unwrap();
    let run = || {
        let [sums, scattered] = [(); 2].map(|()| Tensor::zeros(&device, DType::F32, &[rows, 4]).unwrap());
        let copies = Tensor::from_slice(&device, &[rows, 4], &vec![f16::ZERO; 4 * rows as usize]).unwrap();
        sums.index_add(0, &index, &source, 0.3).unwrap();
        scattered.scatter_add(0, &per_element, &source).unwrap();
        copies.scatter(0, &per_element, &halves).unwrap();
        [sums, scattered, copies].map(|result| result.to_bytes().unwrap())
    };
    let first = run();
    assert!((1..100).all(|_| run() == first));
}

#[test]
fn a_nan_in_the_imaginary_part_of_alpha_reaches_the_result() {
    for device in devices() {
        let ones = || Tensor::from_slice(device, &[1], &[num_complex::Complex32::new(1.0, 1.0)]).unwrap();
        let table = ones();
        table.index_add(0, &list(device, &[0]), &ones(), num_complex::Complex64::new(1.0, f64::NAN)).unwrap();
        let sum = table.to_vec::<num_complex::Complex32>().unwrap()[0];
        assert!(sum.re.is_nan() && sum.im.is_nan(), "{sum} on {device:?}");
    }
}
