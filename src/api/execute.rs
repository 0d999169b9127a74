//! The one way from a validated task to a device.

use std::cell::RefCell;
use std::fmt::Display;
use std::iter::zip;
use std::sync::Arc;

use super::engine::{Storage, by_backend};
use super::{Device, Tensor};
use crate::layout::{Few, View};
use crate::op::Task;
use crate::reference::{self, Operand};
use crate::runtime::{Driver, Gpu};
use crate::{Error, Result};

/// A tensor, and the name that errors give it.
pub(super) type Named<'a> = (&'static str, &'a Tensor);

thread_local! {
    /// The plans of this thread's calls, while [`explain`] is collecting them.
    static EXPLANATION: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// Runs `calls`, and returns with their result the printed plan of each operation that they made on this thread.
/// A [`Prepared`](crate::Prepared) shows its plan each time that it is run or encoded.
///
/// The text is for people, and may change between versions.
///
/// ```
/// # use longstride::{DType, Device, Tensor};
/// let x = Tensor::zeros(&Device::best()?, DType::F32, &[4, 4])?;
/// let (halves, plan) = longstride::explain(|| x.cast(DType::F16));
/// println!("{:?} came from\n{plan}", halves?);
/// # Ok::<_, longstride::Error>(())
/// ```
#[must_use = "the plans are returned, not printed"]
pub fn explain<T>(calls: impl FnOnce() -> T) -> (T, String) {
    /// Ends the collection even if `calls` panic.
    struct Restore(Option<String>);

    impl Drop for Restore {
        fn drop(&mut self) {
            EXPLANATION.set(self.0.take());
        }
    }

    let _outer = Restore(EXPLANATION.replace(Some(String::new())));
    (calls(), EXPLANATION.take().unwrap_or_default())
}

pub(super) fn note_plan(plan: &dyn Display) {
    EXPLANATION.with_borrow_mut(|text| {
        if let Some(text) = text {
            text.extend([plan.to_string().trim_end(), "\n"]);
        }
    });
}

/// Runs `task`, or records it to be run. An in-place operation lists its destination only as an output.
pub(crate) fn execute(task: Task, inputs: &[Named], outputs: &[Named]) -> Result<()> {
    let _span = tracing::trace_span!("call", ?task).entered();
    let Some(device) = check_operands(Some(&task), inputs, outputs)? else { return Ok(()) };
    let idle = is_idle(&task, outputs);
    by_backend!(Engine, device.engine(),
        Cpu(_) => if idle { Ok(()) } else { run_on_cpu(&task, inputs, outputs) },
        Gpu(gpu) => run_on_gpu(gpu, &task, inputs, outputs, idle),
    )
}

/// Whether there is nothing to do.
pub(super) fn is_idle(task: &Task, outputs: &[Named]) -> bool {
    outputs.iter().all(|(_, output)| output.is_empty()) && !task.has_indices()
}

fn run_on_cpu(task: &Task, inputs: &[Named], outputs: &[Named]) -> Result<()> {
    let [inputs, outputs] = [inputs, outputs].map(|side| {
        Vec::from_iter(operands(side, Storage::on_cpu).map(|(view, it)| Operand { view, memory: &it.memory }))
    });
    note_plan(&format_args!("the reference runs {task:?}"));
    reference::run(task, &inputs, &outputs)
}

fn run_on_gpu<D: Driver>(
    gpu: &Arc<Gpu<D>>,
    task: &Task,
    inputs: &[Named],
    outputs: &[Named],
    idle: bool,
) -> Result<()> {
    let inputs: Few<_> = operands(inputs, Storage::on_gpu).collect();
    let outputs: Few<_> = operands(outputs, Storage::on_gpu).collect();
    if idle { gpu.skip(&inputs, &outputs) } else { gpu.run(task, &inputs, &outputs, |plan| note_plan(plan)) }
}

/// The views and storages of tensors that are all on the back end that `select` asks for.
pub(super) fn operands<'a, S: 'a>(
    tensors: &[Named<'a>],
    select: fn(&Storage) -> Option<&S>,
) -> impl Iterator<Item = (&'a View, &'a S)> {
    tensors.iter().filter_map(move |&(_, tensor)| Some((tensor.view(), select(&tensor.storage)?)))
}

/// The device of all the tensors, whose outputs must overlap nothing but the inputs that `task` may overwrite.
pub(super) fn check_operands<'a>(
    task: Option<&Task>,
    inputs: &[Named<'a>],
    outputs: &[Named<'a>],
) -> Result<Option<&'a Device>> {
    let mut tensors = inputs.iter().chain(outputs);
    let device = tensors.next().map(|(_, first)| first.device());
    if let Some(&(argument, _)) = tensors.find(|(_, tensor)| Some(tensor.device()) != device) {
        return Err(Error::DeviceMismatch { argument });
    }
    for (at, &(output, tensor)) in outputs.iter().enumerate() {
        if tensor.view().layout.overlaps_itself() {
            return Err(Error::Overlap { output, other: "itself" });
        }
        let overwrites =
            |input: &Tensor| task.is_some_and(|task| task.may_overwrite(at)) && same_elements(tensor, input);
        let others = inputs.iter().filter(|(_, input)| !overwrites(input));
        if let Some(&(other, _)) = others.chain(&outputs[..at]).find(|(_, other)| overlap(tensor, other)) {
            return Err(Error::Overlap { output, other });
        }
    }
    Ok(device)
}

/// Whether two views of one shape have the same element at each coordinate.
fn same_elements(a: &Tensor, b: &Tensor) -> bool {
    let same_steps =
        || zip(a.view().layout.dims(), b.strides()).all(|((len, ours), &theirs)| len == 1 || ours == theirs);
    Arc::ptr_eq(&a.storage, &b.storage) && a.offset() == b.offset() && same_steps()
}

fn overlap(a: &Tensor, b: &Tensor) -> bool {
    if Arc::ptr_eq(&a.storage, &b.storage) {
        return a.view().overlaps(b.view(), 0);
    }
    by_backend!(Data, &a.storage.data,
        Cpu(_) => false,
        Gpu(ours) => b.storage.on_gpu().is_some_and(|theirs| ours.overlaps(a.view(), theirs, b.view())),
    )
}
