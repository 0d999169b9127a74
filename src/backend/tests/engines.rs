//! What some APIs demand of a device that shares buffers and encoders with an engine.

use std::ops::Range;
use std::sync::Arc;

use super::faulty::Faulty;
use super::on_wgpu;
use crate::backend::wgpu::Wgpu;
use crate::layout::{Layout, View};
use crate::op::Task;
use crate::runtime::{Detached, Driver, Extent, Gpu, Purpose, Storage, Waiting};
use crate::{DType, Error, Operation};

type Device = Arc<Gpu<Faulty<Wgpu>>>;
type List = (View, Storage<Faulty<Wgpu>>);

/// Too long a list for one workgroup, and its end is not where a binding can start.
const LEN: u64 = 9001;

fn device() -> Device {
    let gpu = on_wgpu();
    gpu.on_driver(Faulty { real: gpu.driver.clone(), script: Default::default() })
}

fn buffer(gpu: &Device) -> wgpu::Buffer {
    gpu.driver.create_buffer(Purpose::Storage, 4 << 20).unwrap()
}

fn adopt(gpu: &Device, dtype: DType, parts: &[(&wgpu::Buffer, Range<u64>)]) -> List {
    let len = parts.iter().map(|(_, bytes)| (bytes.end - bytes.start) / dtype.size()).sum();
    let extent = |(buffer, bytes): &(&wgpu::Buffer, Range<u64>)| Extent {
        buffer: (*buffer).clone(),
        buffer_bytes: bytes.end.next_multiple_of(16),
        bytes: bytes.clone(),
    };
    let storage = Storage::adopt(gpu, dtype, parts.iter().map(extent).collect()).unwrap();
    (View { dtype, layout: Layout::dense(&[len]).unwrap() }, storage)
}

fn assert_all_went_well(gpu: &Device) {
    assert_eq!(pollster::block_on(gpu.settle(Waiting::Block)).and_then(|()| gpu.flush()), Ok(()));
}

#[test]
fn scratch_beside_the_operands_makes_no_writable_bindings_overlap() {
    let gpu = device();
    let (pool, other) = (buffer(&gpu), buffer(&gpu));
    let table = adopt(&gpu, DType::F32, &[(&other, 0..16)]);
    // Inputs that touch each other, and an input with the scratch in a gap between its elements.
    let index = adopt(&gpu, DType::U32, &[(&pool, 0..4 * LEN)]);
    let touching = adopt(&gpu, DType::F32, &[(&pool, 4 * LEN..8 * LEN)]);
    let [mut gapped, mut rows, mut totals] = [(DType::F32, &pool), (DType::U32, &other), (DType::F32, &other)]
        .map(|(dtype, buffer)| adopt(&gpu, dtype, &[(buffer, 0..4 << 20)]));
    gapped.0.layout = Layout::strided(&[2, 4 * LEN], &[1 << 19, 1], 0, 1 << 20).unwrap();
    rows.0.layout = Layout::strided(&[2, 4 * LEN], &[0, 1], 1024, 1 << 20).unwrap();
    totals.0.layout = Layout::dense(&[2, 4]).unwrap();
    let scratch = adopt(&gpu, DType::U8, &[(&pool, 1 << 18..2 << 20)]);
    for (operation, [table, index, source]) in [
        (Operation::index_add(0, 1), [&table, &index, &touching]),
        (Operation::scatter_add(1), [&totals, &rows, &gapped]),
    ] {
        let task = operation.lower(&[&table.0, &index.0, &source.0]).unwrap().task;
        let (inputs, outputs) = ([(&index.0, &index.1), (&source.0, &source.1)], [(&table.0, &table.1)]);
        let mut call = gpu.call(Some(task), &inputs, &outputs, false).unwrap();
        assert!((1..7 << 18).contains(&call.scratch_bytes()), "{}", call.scratch_bytes());
        call.set_scratch(&scratch.1, 0).unwrap();
        assert_eq!(call.run(&inputs, &outputs), Ok(()), "{operation:?}");
    }
    assert_all_went_well(&gpu);
}

#[test]
fn an_input_in_two_buffers_makes_no_writable_bindings_overlap() {
    let gpu = device();
    let (first, second) = (buffer(&gpu), buffer(&gpu));
    // The output makes the input writable, whose parts in the second buffer touch.
    let input = adopt(&gpu, DType::U32, &[(&first, 0..40), (&second, 0..40), (&second, 44..84)]);
    let output = adopt(&gpu, DType::U32, &[(&first, 1024..1144)]);
    assert_eq!(gpu.run(&Task::Copy, &[(&input.0, &input.1)], &[(&output.0, &output.1)], |_| ()), Ok(()));
    assert_all_went_well(&gpu);
}

#[test]
fn runs_that_are_never_submitted_are_refused_before_they_lose_the_device() {
    let gpu = device();
    gpu.driver.script.lock().unsubmitted_runs = Some(3);
    let [from, to] = [(); 2].map(|()| adopt(&gpu, DType::U32, &[(&buffer(&gpu), 0..16)]));
    let [inputs, outputs] = [&from, &to].map(|(view, storage)| [(view, storage)]);
    let call = gpu.call(Some(Task::Copy), &inputs, &outputs, false).unwrap();
    let encode = || Detached::new(&call)?.once(&inputs, &outputs, None);
    let mut runs = Vec::from_iter((0..3).map(|_| encode().unwrap()));
    let error = encode().err();
    assert!(matches!(error, Some(Error::TooLarge { limit: 3, .. })), "{error:?}");
    runs.pop();
    assert!(encode().is_ok());
    assert_all_went_well(&gpu);
}

#[test]
fn small_buffers_count_for_all_that_the_driver_takes() {
    let gpu = device();
    gpu.driver.script.lock().granularity = Some(64 << 10);
    let storages = [1, 300, (64 << 10) + 1].map(|len| Storage::allocate(&gpu, DType::U8, len).unwrap());
    assert_eq!(gpu.memory().in_use, 4 * (64 << 10));
    drop(storages);
    assert_eq!((gpu.memory().in_use, gpu.memory().cached), (0, 4 * (64 << 10)));
}
