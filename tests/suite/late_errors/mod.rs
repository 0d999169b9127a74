//! A failure reaches what came from it and nothing else, and ends where that is overwritten.

mod model;

use longstride::{DType, Device, Error, Operation, Tensor};

use crate::adoption::Engine;
use crate::support::{open, ramp};

fn list(device: &Device, indices: &[u32]) -> Tensor {
    Tensor::from_slice(device, &[indices.len() as u64], indices).unwrap()
}

fn out_of_range(operation: &'static str, value: i64, position: u64, len: i64) -> Error {
    Error::IndexOutOfRange { operation, value, position, valid: 0..len }
}

fn values(tensor: &Tensor) -> Result<Vec<u32>, Error> {
    tensor.to_vec()
}

/// Fails all elements of `output`, which has one dimension, with an index of `value`.
fn spoil(output: &Tensor, value: u32) -> Error {
    let device = output.device();
    let index = list(device, &[value]).broadcast(output.shape()).unwrap();
    Operation::index_select(0).run_into(&[&ramp(device, &[1]), &index], &[output]).unwrap();
    out_of_range("index_select", value.into(), 0, 1)
}

#[test]
fn a_training_step_with_one_bad_id_gives_one_error_and_keeps_its_table() {
    let device = open(Default::default());
    let (table, ids) = (ramp(&device, &[4, 2]).cast(DType::F32).unwrap(), list(&device, &[1, 9]));
    let (before, bad) = (table.to_bytes(), out_of_range("index_select", 9, 1, 4));
    for by_read in [false, true] {
        let rows = table.index_select(0, &ids).unwrap();
        table.index_add(0, &ids, &rows, -0.1).unwrap();
        assert_eq!(if by_read { table.to_bytes().map(drop) } else { device.wait() }, Err(bad.clone()));
        assert_eq!((table.to_bytes(), device.wait()), (before.clone(), Ok(())));
        assert_eq!(rows.to_bytes(), Err(bad.clone()));

        table.index_add(0, &ids, &rows, -0.1).unwrap();
        assert_eq!(device.wait(), Err(out_of_range("index_add", 9, 1, 4)), "the first error was told before this call");
    }
}

#[test]
fn a_failed_output_leaves_its_neighbours_and_ends_as_it_is_overwritten() {
    let device = open(Default::default());
    let arena = ramp(&device, &[8]);
    let part = |range| arena.slice(0, range, 1).unwrap();
    let bad = Err(spoil(&part(0..2), 7));
    assert_eq!(values(&part(2..8)), Ok(Vec::from_iter(2..8)));
    assert_eq!([values(&arena), values(&part(1..3))], [bad.clone(), bad.clone()]);
    part(0..1).copy_from(&list(&device, &[50])).unwrap();
    assert_eq!([values(&part(0..1)), values(&arena)], [Ok(vec![50]), bad]);
    part(1..3).copy_from(&list(&device, &[51, 52])).unwrap();
    assert_eq!((values(&arena), device.wait()), (Ok(vec![50, 51, 52, 3, 4, 5, 6, 7]), Ok(())));
}

#[test]
fn a_failed_write_is_told_once_and_never_by_a_neighbour() {
    let device = open(Default::default());
    let arena = ramp(&device, &[6]);
    let [table, neighbour] = [0..2, 2..6].map(|range| arena.slice(0, range, 1).unwrap());
    let (bad, sum) = (out_of_range("index_fill", 2, 0, 2), || table.sum(..).unwrap().to_vec::<i64>());
    let tellers: [&dyn Fn() -> Option<Error>; 3] = [&|| values(&table).err(), &|| sum().err(), &|| device.wait().err()];
    for teller in tellers {
        table.index_fill(0, &list(&device, &[2]), 9).unwrap();
        assert_eq!(values(&neighbour), Ok(vec![2, 3, 4, 5]));
        assert_eq!(teller(), Some(bad.clone()));
        assert_eq!((sum(), values(&table), device.wait()), (Ok(vec![1]), Ok(vec![0, 1]), Ok(())));
    }
}

#[test]
fn a_prepared_gather_serves_good_requests_after_a_bad_one() {
    let device = open(Default::default());
    let (index, rows) = (list(&device, &[0, 0]), list(&device, &[0, 0]));
    let prepared = Operation::index_select(0).prepare(&[&ramp(&device, &[5]), &index], &[&rows]).unwrap();
    // The copies are read only after all runs have been recorded.
    let answers = [[1, 5], [4, 2], [6, 0], [3, 3]].map(|request| {
        index.copy_from(&list(&device, &request)).and_then(|()| prepared.run()).unwrap();
        rows.cast(DType::U32).unwrap()
    });
    let bad = |value, position| Err(out_of_range("index_select", value, position, 5));
    assert_eq!(answers.each_ref().map(values), [bad(5, 1), Ok(vec![4, 2]), bad(6, 0), Ok(vec![3, 3])]);
    assert_eq!((values(&rows), device.wait()), (Ok(vec![3, 3]), Ok(())));
}

#[test]
fn an_encoded_run_counts_from_when_it_is_submitted() {
    let engine = Engine::new();
    let device = engine.adopt(Default::default()).unwrap();
    let (input, output) = (ramp(&device, &[2]), list(&device, &[7, 7]));
    let copy = Operation::cast(DType::U32).prepare(&[&input], &[&output]).unwrap();

    let commands = engine.encoded(&copy);
    let too_early = output.cast(DType::U32).unwrap();
    drop(commands);
    assert_eq!(values(&output), Ok(vec![7, 7]));
    assert!(matches!(values(&too_early), Err(Error::InvalidArgument { argument: "encoder", .. })));

    let commands = engine.encoded(&copy);
    let bad = spoil(&input, 3);
    let told = device.flush().err();
    engine.queue.submit([commands]);
    assert_eq!(values(&output), Err(told.unwrap_or(bad)));

    let commands = engine.encoded(&copy);
    input.copy_from(&list(&device, &[4, 5])).and_then(|()| device.flush()).unwrap();
    engine.queue.submit([commands]);
    assert_eq!((values(&output), device.wait()), (Ok(vec![4, 5]), Ok(())));
}

#[test]
fn errors_that_the_device_has_no_room_for_are_counted() {
    let device = open(Default::default());
    let table = ramp(&device, &[1]);
    let results = Vec::from_iter((1..=300).map(|value| table.index_select(0, &list(&device, &[value])).unwrap()));
    let bad = |value| out_of_range("index_select", value, 0, 1);
    assert_eq!(values(&results[299]), Err(bad(300)));
    let expected = (1..=256).map(bad).chain([Error::ErrorsDropped { count: 43, kept: 256 }]);
    assert_eq!(device.take_errors(), Vec::from_iter(expected));
    assert_eq!((values(&results[298]), device.wait()), (Err(bad(299)), Ok(())));

    // An error that has been counted hides no later one.
    table.index_add(0, &list(&device, &[7]), &results[297], 1).unwrap();
    assert_eq!(device.wait(), Err(out_of_range("index_add", 7, 0, 1)));
}

#[test]
fn more_failed_parts_than_a_storage_follows_all_stay_failed() {
    const PARTS: u64 = 1100;
    let device = open(Default::default());
    let (arena, failed) = (ramp(&device, &[2 * PARTS + 1]), list(&device, &[0]));
    let bad = Err(spoil(&failed, 1));
    let elements = Vec::from_iter((0..=PARTS).map(|at| arena.slice(0, 2 * at..=2 * at, 1).unwrap()));
    let (last, elements) = elements.split_last().unwrap();
    elements.iter().for_each(|element| element.copy_from(&failed).unwrap());
    assert!(elements.iter().all(|element| values(element) == bad));
    assert_eq!(values(last), Ok(vec![2 * PARTS as u32]));
    arena.copy_from(&ramp(&device, arena.shape())).unwrap();
    assert_eq!(values(&arena), Ok(Vec::from_iter(0..arena.len() as u32)));
}
