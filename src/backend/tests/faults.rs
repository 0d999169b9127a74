//! Faults of the driver, at every point of a job that uploads, computes in several passes and downloads.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;

use super::faulty::{Faulty, Mishap};
use crate::kernel::Holds;
use crate::layout::{Layout, View};
use crate::op::Task;
use crate::runtime::{BATCH_TRAFFIC, Driver, Gpu, Program, Storage, Waiting};
use crate::{DType, Error, Operation, Result};

on_all_backends!(
    a_lack_of_memory_at_any_allocation_loses_nothing,
    a_loss_at_any_submission_fails_all_that_follows,
    work_that_is_dropped_in_silence_fails_its_results,
    a_kernel_that_does_not_compile_fails_its_call,
    no_submission_is_longer_than_a_watchdog_allows,
    errors_can_be_taken_while_another_thread_is_held_up
);

/// Too long a list for one workgroup.
const LEN: u64 = 9000;

struct Bench<D: Driver>(Device<D>);

type Device<D> = Arc<Gpu<Faulty<D>>>;

/// A tensor of one dimension.
type List<D> = (View, Storage<Faulty<D>>);

impl<D: Driver> Bench<D> {
    fn new(gpu: Arc<Gpu<D>>) -> Self {
        Self(gpu.on_driver(Faulty { real: gpu.driver.clone(), script: Default::default() }))
    }
}

fn upload<D: Driver>(gpu: &Device<D>, dtype: DType, words: &[u32]) -> Result<List<D>> {
    let storage = Storage::allocate(gpu, dtype, words.len() as u64)?;
    storage.write(0, bytemuck::cast_slice(words))?;
    Ok((View { dtype, layout: Layout::dense(&[words.len() as u64])? }, storage))
}

fn download<D: Driver>((view, storage): &List<D>) -> Result<Vec<f32>> {
    let (inquiry, readback) = (storage.inquire(&view.layout)?, storage.start_read(0..4 * view.layout.len())?);
    let values = pollster::block_on(readback.finish(Waiting::Block, bytemuck::pod_collect_to_vec))?;
    inquiry.report().map(|()| values)
}

/// Adds 3000 to each of the three elements of `table`. Floats are sorted for that, through scratch.
fn add_to<D: Driver>(gpu: &Device<D>, table: &List<D>) -> Result<()> {
    let index = upload(gpu, DType::U32, &Vec::from_iter((0..LEN as u32).map(|at| at % 3)))?;
    let ones = upload(gpu, DType::F32, &[1f32.to_bits(); LEN as usize])?;
    let task = Operation::index_add(0, 1).lower(&[&table.0, &index.0, &ones.0])?.task;
    gpu.run(&task, &[(&index.0, &index.1), (&ones.0, &ones.1)], &[(&table.0, &table.1)], |_| ())
}

fn settled_table<D: Driver>(gpu: &Device<D>) -> List<D> {
    let table = upload(gpu, DType::F32, &[1f32.to_bits(); 3]).unwrap();
    pollster::block_on(gpu.settle(Waiting::Block)).unwrap();
    table
}

fn a_lack_of_memory_at_any_allocation_loses_nothing(Bench(gpu): Bench<impl Driver>) {
    for allocations in 0.. {
        let table = settled_table(&gpu);
        gpu.tune(|_| ());
        gpu.trim_cache();
        let idle = gpu.memory();
        gpu.driver.script.lock().allocations = Some(allocations);
        let added = add_to(&gpu, &table);
        let outcome = added.clone().and_then(|()| download(&table));

        gpu.driver.script.lock().allocations = None;
        let expected = if added.is_ok() { 3001. } else { 1. };
        assert_eq!(download(&table), Ok(vec![expected; 3]), "after {allocations} allocations");
        assert_eq!(add_to(&gpu, &table).and_then(|()| download(&table)), Ok(vec![expected + 3000.; 3]));
        assert_eq!((gpu.flush(), gpu.memory().in_use), (Ok(()), idle.in_use));
        match outcome {
            Ok(values) => return assert!(values == [3001.; 3] && allocations > 6, "{values:?} {allocations}"),
            Err(error) => assert!(matches!(error, Error::OutOfMemory { .. }), "{error}"),
        }
    }
}

fn a_loss_at_any_submission_fails_all_that_follows(Bench(gpu): Bench<impl Driver>) {
    for lifetime in 0..4 {
        gpu.driver.script.lock().lifetime = None;
        let table = settled_table(&gpu);
        gpu.take_errors();
        gpu.driver.script.lock().lifetime = Some(lifetime);
        let step = |_| add_to(&gpu, &table).and_then(|()| gpu.flush()).and_then(|()| download(&table).map(drop));
        let steps = Result::from_iter((0..2).map(step));
        let waited = pollster::block_on(gpu.settle(Waiting::Yield));
        for result in [steps, waited, download(&table).map(drop), add_to(&gpu, &table), gpu.flush()] {
            assert!(matches!(result, Err(Error::DeviceLost(_))), "{result:?} after {lifetime} submissions");
        }
    }
}

fn work_that_is_dropped_in_silence_fails_its_results(Bench(gpu): Bench<impl Driver>) {
    let dropped = Err(Error::Driver("it dropped submitted work, as a watchdog or a reset of the GPU does".into()));
    for mishap in [Mishap::Dropped, Mishap::CutShort, Mishap::CutShort, Mishap::Dropped, Mishap::Dropped] {
        let [written, read] = [(); 2].map(|()| settled_table(&gpu));
        gpu.driver.script.lock().mishap = Some(mishap);
        add_to(&gpu, &written).unwrap();
        assert_eq!([download(&written), download(&written)], [dropped.clone(), dropped.clone()], "{mishap:?}");

        gpu.driver.script.lock().mishap = Some(mishap);
        assert_eq!(download(&read), dropped, "{mishap:?}");
        assert_eq!(add_to(&gpu, &read).and_then(|()| download(&read)), Ok(vec![3001.; 3]));
    }
}

fn a_kernel_that_does_not_compile_fails_its_call(Bench(gpu): Bench<impl Driver>) {
    let [from, to] = [(); 2].map(|()| settled_table(&gpu));
    let copy = gpu.call(Some(Task::Copy), &[(&from.0, &from.1)], &[(&to.0, &to.1)], false).unwrap();
    let mut plan = copy.program.plan.clone();
    let operands = &mut Arc::make_mut(&mut plan.dispatches[0].kernel).operands;
    operands.push(operands[0].clone());
    operands[2].holds = Holds::Plain("NoSuchType", 4);
    for _ in 0..2 {
        let error = Program::compile(&gpu, &plan).err();
        assert!(matches!(&error, Some(Error::Driver(text)) if text.contains("NoSuchType")), "{error:?}");
    }
    assert_eq!(add_to(&gpu, &to).and_then(|()| download(&to)), Ok(vec![3001.; 3]));
}

fn errors_can_be_taken_while_another_thread_is_held_up<D: Driver>(Bench(gpu): Bench<D>)
where
    Device<D>: Sync,
{
    let (opener, gate) = futures::channel::oneshot::channel();
    gpu.driver.script.lock().gate = Some(gate.shared());
    std::thread::scope(|scope| {
        scope.spawn(|| (0..20).for_each(|_| upload(&gpu, DType::U32, &[1]).and_then(|_| gpu.flush()).unwrap()));
        while !gpu.driver.script.lock().waited {
            std::thread::yield_now();
        }
        let ((sender, taken), gpu) = (std::sync::mpsc::channel(), &gpu);
        scope.spawn(move || sender.send(gpu.take_errors()));
        // The limit only keeps a deadlock from lasting for ever.
        let taken = taken.recv_timeout(Duration::from_secs(60));
        drop(opener);
        assert_eq!(taken, Ok(Vec::new()));
    });
}

fn no_submission_is_longer_than_a_watchdog_allows(Bench(gpu): Bench<impl Driver>) {
    let [from, to] = [(); 2].map(|()| settled_table(&gpu));
    let [inputs, outputs] = [&from, &to].map(|(view, storage)| [(view, storage)]);
    let mut call = gpu.call(Some(Task::Copy), &inputs, &outputs, false).unwrap();
    let mut plan = call.program.plan.clone();
    plan.dispatches = vec![plan.dispatches[0].clone(); 300];
    plan.dispatches.iter_mut().zip(0..).for_each(|(dispatch, at)| dispatch.traffic = BATCH_TRAFFIC >> (at % 11));
    call.program = Program::compile(&gpu, &plan).unwrap();
    gpu.driver.script.lock().submissions.clear();
    (0..2).for_each(|_| call.run(&inputs, &outputs).unwrap());
    pollster::block_on(gpu.settle(Waiting::Block)).unwrap();

    let submissions = &gpu.driver.script.lock().submissions;
    assert_eq!(submissions.concat().len(), 2 * plan.dispatches.len());
    assert!(submissions.iter().all(|work| work.iter().sum::<u64>() <= BATCH_TRAFFIC), "{submissions:?}");
}
