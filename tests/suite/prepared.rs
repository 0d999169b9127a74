//! Prepared operations, in our own stream and in an engine's encoder.

use std::sync::Arc;

use longstride::wgpu::BufferUsages;
use longstride::{DType, Device, Error, Operation, Prepared, Tensor, explain};

use crate::adoption::{Engine, adopt};
use crate::support::{CPU, DEFAULT, ramp};

const LEN: u64 = 12_000;
const BAD: Error = Error::IndexOutOfRange { operation: "index_add", value: 4, position: 4, valid: 0..4 };

fn cyclic(device: &Device, period: u32) -> Tensor {
    Tensor::from_slice(device, &[LEN], &Vec::from_iter((0..LEN as u32).map(|at| at % period))).unwrap()
}

/// Counts each value of `index` in `table`. Floats are sorted for that, through several parts of scratch.
fn counting(table: &Tensor, index: &Tensor) -> Prepared {
    let ones = Tensor::from_slice(table.device(), &[LEN], &[1f32; LEN as usize]).unwrap();
    Operation::index_add(0, 1).prepare(&[table, index, &ones], &[]).unwrap()
}

fn zeros(device: &Device, dtype: DType, len: u64) -> Tensor {
    Tensor::zeros(device, dtype, &[len]).unwrap()
}

#[test]
fn each_run_sees_the_elements_of_its_time_and_reports_its_bad_index() {
    for (device, own_scratch) in [(&*DEFAULT, false), (&*DEFAULT, true), (&*CPU, true)] {
        let (table, index) = (zeros(device, DType::F32, 4), cyclic(device, 1));
        let mut prepared = counting(&table, &index);
        if own_scratch {
            let scratch = zeros(device, DType::U8, prepared.scratch_bytes() + 3);
            prepared.set_scratch(&scratch.slice(0, 3.., 1).unwrap()).unwrap();
        }
        let runs = [3, 5, 2].map(|period| index.copy_from(&cyclic(device, period)).and_then(|()| prepared.run()));
        assert_eq!(Result::<(), _>::from_iter(runs).and(table.to_bytes().map(drop)), Err(BAD));
        assert_eq!(table.to_vec::<f32>().unwrap(), [10_000., 10_000., 4000., 0.]);
    }
}

#[test]
fn unfit_scratch_is_refused() {
    let (table, index) = (zeros(&DEFAULT, DType::F32, 4), cyclic(&DEFAULT, 1));
    let mut prepared = counting(&table, &index);
    let needed = prepared.scratch_bytes();
    let gapped = zeros(&DEFAULT, DType::U8, 2 * needed).slice(0, .., 2).unwrap();
    for unfit in [zeros(&DEFAULT, DType::U8, needed - 1), zeros(&DEFAULT, DType::I8, needed), gapped] {
        assert!(matches!(prepared.set_scratch(&unfit), Err(Error::InvalidArgument { argument: "scratch", .. })));
    }
    assert!(matches!(prepared.set_scratch(&index), Err(Error::Overlap { output: "scratch", .. })));
    assert!(matches!(prepared.set_scratch(&zeros(&CPU, DType::U8, needed)), Err(Error::DeviceMismatch { .. })));
}

#[test]
fn an_operation_with_nothing_to_do_can_be_prepared() {
    let [x, y] = [DType::F32, DType::F16].map(|dtype| zeros(&DEFAULT, dtype, 0));
    let mut prepared = Operation::cast(DType::F16).prepare(&[&x], &[&y]).unwrap();
    assert_eq!(prepared.scratch_bytes(), 0);
    prepared.set_scratch(&zeros(&DEFAULT, DType::U8, 0)).unwrap();
    assert_eq!(prepared.run().and_then(|()| y.to_bytes()), Ok(Vec::new()));
}

#[test]
fn operands_and_scratch_may_share_the_engines_one_buffer() {
    let engine = Engine::new();
    let device = engine.adopt(Default::default()).unwrap();
    let buffer = engine.empty_buffer(1 << 20, BufferUsages::STORAGE | BufferUsages::COPY_SRC);
    let table = adopt(&device, DType::F32, &[(&buffer, 0, 4)]).unwrap();
    let index = adopt(&device, DType::U32, &[(&buffer, 64, LEN)]).unwrap();
    index.copy_from(&cyclic(&device, 3)).unwrap();
    let mut prepared = counting(&table, &index);
    let (start, len) = (4 * (64 + LEN) + 1, prepared.scratch_bytes());
    prepared.set_scratch(&adopt(&device, DType::U8, &[(&buffer, start, len)]).unwrap()).unwrap();

    engine.queue.submit([engine.encoded(&prepared), engine.encoded(&prepared)]);
    let bytes = engine.read(&buffer);
    assert_eq!(bytemuck::pod_collect_to_vec::<u8, f32>(&bytes[..16]), [8000., 8000., 8000., 0.]);
    assert!(bytes[(start + len) as usize..].iter().all(|&byte| byte == 0));
    assert_eq!(device.take_errors(), []);
}

#[test]
fn scratch_and_index_errors_come_back_when_the_encoders_work_has_finished() {
    let engine = Engine::new();
    let device = engine.adopt(Default::default()).unwrap();
    let table = zeros(&device, DType::F32, 4);
    let prepared = counting(&table, &cyclic(&device, 5));
    device.wait().unwrap();
    let idle = device.memory().in_use;

    let commands = engine.encoded(&prepared);
    assert_eq!(device.wait(), Ok(()));
    assert!(device.memory().in_use > idle + LEN);
    assert!(matches!(table.to_bytes(), Err(Error::InvalidArgument { argument: "encoder", .. })));
    engine.queue.submit([commands]);
    assert_eq!(device.wait(), Err(BAD));
    assert_eq!(device.memory().in_use, idle);
    assert_eq!(table.to_vec::<f32>().unwrap(), [0.; 4]);

    drop(engine.encoded(&prepared));
    assert_eq!(device.memory().in_use, idle);
    assert_eq!((table.to_vec::<f32>(), device.wait()), (Ok(vec![0.; 4]), Ok(())));
}

#[test]
fn a_device_that_is_dropped_with_an_encoded_run_in_flight_is_freed() {
    let (engine, token) = (Engine::new(), Arc::new(()));
    // wgpu keeps the handler for as long as anything of its device lives.
    let held = token.clone();
    engine.device.on_uncaptured_error(Arc::new(move |error| panic!("{error} {held:?}")));
    let device = engine.adopt(Default::default()).unwrap();
    let prepared = counting(&zeros(&device, DType::F32, 4), &cyclic(&device, 4));
    engine.queue.submit([engine.encoded(&prepared)]);
    drop((prepared, device, engine));
    assert_eq!(Arc::strong_count(&token), 1);
}

#[test]
fn explain_shows_a_prepared_run_as_it_shows_a_call() {
    let engine = Engine::new();
    for device in [DEFAULT.clone(), CPU.clone(), engine.adopt(Default::default()).unwrap()] {
        let (x, y, cast) = (ramp(&device, &[9]), zeros(&device, DType::F32, 9), Operation::cast(DType::F32));
        let (called, prepared) = (explain(|| cast.run_into(&[&x], &[&y])), cast.prepare(&[&x], &[&y]).unwrap());
        assert!(!called.1.trim().is_empty());
        assert_eq!(explain(|| prepared.run()), called);
        if device != *DEFAULT && device != *CPU {
            assert_eq!(explain(|| engine.encoded(&prepared)).1, called.1);
        }
    }
}

#[test]
fn an_encoder_keeps_its_tensors_from_being_reused() {
    let engine = Engine::new();
    let device = engine.adopt(Default::default()).unwrap();
    let sum = zeros(&device, DType::I64, 1).reshape(&[]).unwrap();
    let commands = engine.encoded(&Operation::sum(0).prepare(&[&ramp(&device, &[4])], &[&sum]).unwrap());
    device.wait().unwrap();
    let _others = [(); 4].map(|()| zeros(&device, DType::U32, 4));
    device.wait().unwrap();
    engine.queue.submit([commands]);
    assert_eq!(sum.to_vec::<i64>().unwrap(), [6]);

    let on_cpu = counting(&zeros(&CPU, DType::F32, 4), &cyclic(&CPU, 1));
    let refused = on_cpu.encode(&mut engine.device.create_command_encoder(&Default::default()));
    assert!(matches!(refused, Err(Error::InvalidArgument { argument: "encoder", .. })));
}
