//! Late errors, from plans that copy chosen words into their status slot.

use std::sync::Arc;

use crate::layout::{Layout, View};
use crate::op::Task;
use crate::plan::{Check, STATUS_WORDS, Slot};
use crate::runtime::{CHECKS_PER_BATCH, Driver, Gpu, Program, Storage, Waiting};
use crate::{DType, Error, Result};

/// Fails unless every word is zero.
#[derive(Debug)]
struct AllZero;

impl Check for AllZero {
    fn error(&self, status: [u32; STATUS_WORDS]) -> Option<Error> {
        (status != [0; STATUS_WORDS]).then(|| Error::invalid("status", format!("{status:?}")))
    }
}

fn failure(word: u32) -> Result<()> {
    AllZero.error([word; STATUS_WORDS]).map_or(Ok(()), Err)
}

on_all_backends!(
    a_fresh_output_and_all_that_comes_from_it_stay_failed,
    an_untouched_destination_reports_once,
    the_device_reports_errors_that_no_read_has,
    each_check_has_its_own_zeroed_status_across_batches
);

struct Bench<D: Driver> {
    gpu: Arc<Gpu<D>>,
    view: View,
}

impl<D: Driver> Bench<D> {
    fn new(gpu: Arc<Gpu<D>>) -> Self {
        Self { gpu, view: View { dtype: DType::U32, layout: Layout::dense(&[STATUS_WORDS as u64]).unwrap() } }
    }

    fn fresh(&self) -> Storage<D> {
        Storage::allocate(&self.gpu, DType::U32, self.view.layout.len()).unwrap()
    }

    fn filled(&self, word: u32) -> Storage<D> {
        let storage = self.fresh();
        storage.write(0, bytemuck::cast_slice(&[word; STATUS_WORDS])).unwrap();
        storage
    }

    fn copy(&self, source: &Storage<D>) -> Storage<D> {
        let output = self.fresh();
        self.gpu.run(&Task::Copy, &[(&self.view, source)], &[(&self.view, &output)], |_| ()).unwrap();
        output
    }

    /// Makes a checked call on `output` that sets its status to `words` in each of `dispatches`.
    fn check(&self, words: &Storage<D>, dispatches: usize, output: &Storage<D>) {
        let [inputs, outputs] = [words, output].map(|storage| [(&self.view, storage)]);
        let mut call = self.gpu.call(Some(Task::Copy), &inputs, &outputs, false).unwrap();
        let mut plan = call.program.plan.clone();
        let bindings = plan.dispatches.iter_mut().flat_map(|dispatch| &mut dispatch.bindings);
        bindings.filter(|binding| binding.slot == Slot::Buffer(1)).for_each(|binding| binding.slot = Slot::Status);
        plan.dispatches = plan.dispatches.into_iter().cycle().take(dispatches).collect();
        plan.check = Some(Arc::new(AllZero));
        call.program = Program::compile(&self.gpu, &plan).unwrap();
        call.run(&[], &outputs).unwrap();
    }

    fn read(&self, storage: &Storage<D>) -> Result<()> {
        let inquiry = storage.inquire(&self.view.layout)?;
        pollster::block_on(self.gpu.settle(Waiting::Block))?;
        inquiry.report()
    }
}

fn a_fresh_output_and_all_that_comes_from_it_stay_failed(bench: Bench<impl Driver>) {
    let (words, output) = (bench.filled(7), bench.fresh());
    bench.check(&words, 1, &output);
    let (derived, unrelated) = (bench.copy(&bench.copy(&output)), bench.copy(&words));
    for _ in 0..2 {
        assert_eq!(bench.read(&output), failure(7));
        assert_eq!(bench.read(&derived), failure(7));
        assert_eq!(bench.read(&bench.copy(&output)), failure(7));
        assert_eq!(bench.read(&unrelated), Ok(()));
    }
    assert_eq!(bench.gpu.flush(), Ok(()), "a read has returned the error");
}

fn an_untouched_destination_reports_once(bench: Bench<impl Driver>) {
    let destination = bench.filled(0);
    bench.check(&bench.filled(7), 1, &destination);
    let derived_before = bench.copy(&destination);
    assert_eq!(bench.read(&destination), failure(7));
    assert_eq!(bench.read(&destination), Ok(()));
    assert_eq!(bench.read(&bench.copy(&destination)), Ok(()));
    assert_eq!(bench.read(&derived_before), Ok(()));

    bench.check(&bench.filled(8), 1, &destination);
    assert_eq!(bench.read(&bench.copy(&destination)), failure(8), "nobody may miss that the write is lacking");
    assert_eq!((bench.read(&destination), bench.gpu.flush()), (Ok(()), Ok(())));
}

fn the_device_reports_errors_that_no_read_has(bench: Bench<impl Driver>) {
    let destination = bench.filled(0);
    (1..=3).for_each(|word| bench.check(&bench.filled(word), 1, &destination));
    assert_eq!(bench.gpu.take_errors(), [], "nothing is submitted yet");
    pollster::block_on(bench.gpu.settle(Waiting::Yield)).unwrap();
    assert_eq!(bench.gpu.flush(), failure(1));
    assert_eq!(bench.gpu.take_errors(), [2, 3].map(|word| failure(word).unwrap_err()));
    assert_eq!(bench.gpu.flush(), Ok(()));
    assert_eq!(bench.read(&destination), Ok(()), "each error has been told");
}

fn each_check_has_its_own_zeroed_status_across_batches(bench: Bench<impl Driver>) {
    let words: Vec<_> = (0..5).map(|word| bench.filled(word)).collect();
    // Plans with no dispatch leave their slot as they found it; the long ones span batches.
    let call = |call: u32| {
        let (word, output) = (call % 5, bench.fresh());
        let dispatches = if call % 97 == 1 { 150 } else { usize::from(call % 3 == 1) };
        bench.check(&words[word as usize], dispatches, &output);
        (output, if dispatches == 0 { Ok(()) } else { failure(word) })
    };
    for (output, expected) in Vec::from_iter((0..4 * CHECKS_PER_BATCH).map(call)) {
        assert_eq!(bench.read(&output), expected);
    }
}
