//! Each way in which the planner crosses chunks: its printed plan, and its result.

use longstride::wgpu::Limits;
use longstride::{DType, Device, DeviceOptions, Indices, Operation, Tensor, Window, explain};

use crate::adoption::{Engine, adopt};
use crate::support::{CPU, DEFAULT, open, ramp, tiny_chunks};

/// The plan of `operation` on a view of a ramp, after checking the result. WebGPU's limits are the same everywhere.
fn plan(operation: Operation, shape: &[u64], view: impl Fn(Tensor) -> Tensor) -> String {
    let device = open(DeviceOptions { portable: true, ..tiny_chunks() });
    let [input, reference] = [&device, &*CPU].map(|device: &Device| view(ramp(device, shape)));
    let (outputs, plan) = explain(|| operation.run(&[&input]).unwrap());
    for (actual, expected) in outputs.iter().zip(operation.run(&[&reference]).unwrap()) {
        assert_eq!(actual.to_bytes().unwrap(), expected.to_bytes().unwrap());
    }
    plan
}

#[test]
fn a_tile_in_one_chunk_runs_narrow() {
    insta::assert_snapshot!(plan(Operation::max_pool(&Window::new([3]), None), &[60], |x| x));
}

#[test]
fn a_tile_across_a_seam_runs_wide() {
    insta::assert_snapshot!(plan(Operation::max_pool(&Window::new([3]), None), &[150], |x| x));
}

#[test]
fn a_window_over_more_chunks_than_can_be_bound_merges_states() {
    let window = Window::new([800]).stride([100]).padding([50]);
    insta::assert_snapshot!(plan(Operation::max_pool(&window, Some(Indices::I64)), &[900], |x| x.flip(&[0]).unwrap()));
}

#[test]
fn an_output_over_many_chunks_is_staged() {
    let window = Window::new([12, 1]).stride([1, 1]);
    insta::assert_snapshot!(plan(Operation::max_pool(&window, None), &[16, 64], |x| x));
}

#[test]
fn a_transposition_takes_dispatches_in_proportion_to_its_chunks() {
    let device = open(tiny_chunks());
    let input = ramp(&device, &[128, 128]).permute(&[1, 0]).unwrap();
    let (output, plan) = explain(|| input.contiguous().unwrap());
    assert_eq!(output.to_vec::<u32>().unwrap(), crate::support::addresses(&input));
    assert!(plan.matches("workgroups").count() <= input.chunk_count());
}

#[test]
fn a_grid_that_is_too_long_is_folded_into_rows() {
    let engine = Engine::with_limits(Limits { max_compute_workgroups_per_dimension: 7, ..Limits::default() });
    let input = ramp(&engine.adopt(Default::default()).unwrap(), &[11_000]).flip(&[0]).unwrap();
    assert_eq!(input.contiguous().unwrap().to_vec::<u32>().unwrap(), crate::support::addresses(&input));
}

/// Two inputs share a buffer, and one of them shares another with the output.
#[test]
fn inputs_become_writable_through_each_other() {
    let engine = Engine::new();
    let device = engine.adopt(Default::default()).unwrap();
    let [first, second] = [(); 2].map(|()| engine.buffer(bytemuck::cast_slice(&[2f32; 256])));
    let grad = adopt(&device, DType::F32, &[(&first, 0, 4), (&second, 0, 4)]).unwrap();
    let [input, output] = [&first, &second].map(|buffer| adopt(&device, DType::F32, &[(buffer, 128, 8)]).unwrap());
    let backward = Operation::lp_pool(&Window::new([1]), 2.0).backward(&input.spec()).unwrap();
    backward.run_into(&[&grad, &input], &[&output]).unwrap();
    assert_eq!(output.to_vec::<f32>().unwrap(), [2.0; 8]);
}

/// A wrapped offset would read or write the start of the storage, which holds other values.
#[test]
fn offsets_past_2_to_the_32_keep_their_high_word() {
    const SEAM: u64 = 1 << 32;
    let next_seam = SEAM + DEFAULT.info().chunk_bytes.unwrap();
    let storage = Tensor::zeros(&DEFAULT, DType::U8, &[next_seam + 600]).unwrap();
    let values: Vec<u8> = (0..1000).map(|at| (at % 199 + 1) as u8).collect();
    let across = storage.slice(0, SEAM - 400..SEAM + 600, 1).unwrap();
    let (_, plan) = explain(|| across.copy_from(&Tensor::from_slice(&DEFAULT, &[1000], &values).unwrap()).unwrap());
    assert!(plan.contains("wide"), "{plan}");

    assert_eq!(across.to_vec::<u8>().unwrap(), values);
    assert_eq!(storage.slice(0, ..1000, 1).unwrap().to_vec::<u8>().unwrap(), [0; 1000]);
    let maxima: Vec<u8> = values.windows(3).map(|window| *window.iter().max().unwrap()).collect();
    assert_eq!(across.max_pool(&Window::new([3]).stride([1])).unwrap().to_vec::<u8>().unwrap(), maxima);
    let ends = storage.as_strided(&[2, 500], &[SEAM as i64, 1], 0).unwrap();
    let total: i64 = values[400..900].iter().map(|&value| i64::from(value)).sum();
    assert_eq!(ends.sum(1).unwrap().to_vec::<i64>().unwrap(), [0, total]);
    assert_eq!(ends.sum(..).unwrap().to_vec::<i64>().unwrap(), [total]);

    // Here the tile itself starts past 2^32.
    let beyond = storage.slice(0, next_seam - 400.., 1).unwrap();
    beyond.copy_from(&across).unwrap();
    assert_eq!(beyond.to_vec::<u8>().unwrap(), values);
}
