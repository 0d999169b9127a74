//! Operations that are planned and compiled once, and run many times.

use std::fmt;

use super::engine::{Storage, Work, by_backend};
use super::execute::{Named, check_operands, is_idle, note_plan, operands};
use super::{Tensor, execute};
use crate::backend::wgpu::encode;
use crate::layout::Few;
use crate::op::Task;
use crate::runtime::{Detached, Driver, Operand};
use crate::{DType, Error, Operation, Result};

impl Operation {
    /// Checks, plans and compiles [`run_into`](Self::run_into) for these tensors, without running it.
    ///
    /// Plans are cached, so preparing again for other memory of the same layouts is cheap.
    ///
    /// ```
    /// use longstride::{DType, Device, Operation, Tensor};
    ///
    /// let device = Device::best()?;
    /// let x = Tensor::from_slice(&device, &[2, 2], &[1f32, 2., 3., 4.])?;
    /// let sums = Tensor::zeros(&device, DType::F32, &[2])?;
    /// let mut prepared = Operation::sum(1).prepare(&[&x], &[&sums])?;
    /// prepared.set_scratch(&Tensor::zeros(&device, DType::U8, &[prepared.scratch_bytes()])?)?;
    /// prepared.run()?;
    /// assert_eq!(sums.to_vec::<f32>()?, [3., 7.]);
    /// # Ok::<(), longstride::Error>(())
    /// ```
    ///
    /// # Errors
    /// Those of `run_into` that do not depend on the elements.
    pub fn prepare(&self, inputs: &[&Tensor], outputs: &[&Tensor]) -> Result<Prepared> {
        self.with_task(inputs, outputs, |task, named_inputs, named_outputs| {
            check_operands(Some(&task), named_inputs, named_outputs)?;
            let keep = |side: &[Named]| side.iter().map(|&(name, tensor)| (name, tensor.clone())).collect();
            let tensors = Tensors { inputs: keep(named_inputs), outputs: keep(named_outputs), scratch: None };
            let planned = Some(task.clone()).filter(|task| !is_idle(task, named_outputs));
            let work = by_backend!(Engine, inputs[0].device().engine(),
                Cpu(_) => Work::Cpu(Box::new(task)),
                Gpu(gpu) => {
                    let [inputs, outputs] = tensors.operands();
                    gpu.call(planned, &inputs, &outputs, false)?.into()
                },
            );
            Ok(Prepared {
                #[cfg(all(feature = "cuda", any(target_os = "linux", windows)))]
                capturable: None,
                work,
                tensors,
            })
        })
    }
}

/// An operation that is compiled and bound to its tensors, which it keeps alive.
///
/// However it is run, a bad index comes back as from any call: from a read of an output, or else from the
/// [`Device`](crate::Device), once the work has finished. It does not affect later runs.
#[must_use = "a prepared operation does nothing until it is run or encoded"]
pub struct Prepared {
    #[cfg(all(feature = "cuda", any(target_os = "linux", windows)))]
    capturable: Option<Box<crate::backend::cuda::Capturable>>,
    work: Work,
    tensors: Tensors,
}

struct Tensors {
    inputs: Vec<(&'static str, Tensor)>,
    outputs: Vec<(&'static str, Tensor)>,
    scratch: Option<Tensor>,
}

impl Tensors {
    fn named(&self) -> [Few<Named<'_>>; 2] {
        [&self.inputs, &self.outputs].map(|side| side.iter().map(|(name, tensor)| (*name, tensor)).collect())
    }

    fn operands<D: Driver>(&self) -> [Few<Operand<'_, D>>; 2] {
        self.named().map(|side| operands(&side, Storage::on_gpu).collect())
    }
}

impl Prepared {
    /// The size of the scratch memory that a run needs.
    #[must_use]
    pub fn scratch_bytes(&self) -> u64 {
        by_backend!(Work, &self.work, Cpu(_) => 0, Gpu(call) => call.scratch_bytes())
    }

    /// Makes all further runs work in `scratch`, instead of memory from the device's pool. It holds nothing between
    /// runs, so operations may share it. The pool still serves if `scratch` shares a wgpu buffer with the operands in a
    /// way that WebGPU cannot bind.
    ///
    /// On CUDA, a graph can then capture [`run`](Self::run). This value must outlive that graph, and keep its scratch.
    ///
    /// # Errors
    /// Unless `scratch` is at least [`scratch_bytes`](Self::scratch_bytes) contiguous `u8` elements in one buffer of the
    /// same device, and overlaps no tensor of the operation.
    pub fn set_scratch(&mut self, scratch: &Tensor) -> Result<()> {
        check_operands(None, &Vec::from_iter(self.tensors.named().into_iter().flatten()), &[("scratch", scratch)])?;
        let needed = self.scratch_bytes();
        if scratch.dtype() != DType::U8 || !scratch.is_contiguous() || scratch.len() < needed {
            let reason = format!("it must be {needed} or more contiguous u8 elements, but is {scratch:?}");
            return Err(Error::invalid("scratch", reason));
        }
        by_backend!(Work, &mut self.work,
            Cpu(_) => (),
            Gpu(call) => call.set_scratch(scratch.stored_on()?, scratch.offset())?,
        );
        self.tensors.scratch = Some(scratch.clone());
        #[cfg(all(feature = "cuda", any(target_os = "linux", windows)))]
        if let Work::Cuda(call) = &self.work {
            let [inputs, outputs] = self.tensors.operands();
            let replays = crate::runtime::Replays::new(call, &inputs, &outputs);
            self.capturable = Some(crate::backend::cuda::Capturable::new(Detached::new(call)?, replays)?);
        }
        Ok(())
    }

    /// Runs the operation, in order with the device's other calls.
    ///
    /// # Errors
    /// A lost device, a lack of memory for scratch, or a CUDA graph that captures it before it has its scratch.
    pub fn run(&self) -> Result<()> {
        #[cfg(all(feature = "cuda", any(target_os = "linux", windows)))]
        if let (Some(capturable), Work::Cuda(call)) = (&self.capturable, &self.work)
            && capturable.capture()?
        {
            note_plan(&call.program.plan);
            return Ok(());
        }
        by_backend!(Work, &self.work,
            Cpu(task) => {
                let [inputs, outputs] = self.tensors.named();
                execute(Task::clone(task), &inputs, &outputs)
            },
            Gpu(call) => {
                let [inputs, outputs] = self.tensors.operands();
                note_plan(&call.program.plan);
                call.run(&inputs, &outputs)
            },
        )
    }

    /// Records a run into an engine's `encoder`, which must belong to the same wgpu device and have no open pass.
    ///
    /// The device's earlier calls are submitted now, so they come first. Submit `encoder` before further calls on the
    /// outputs. The memory of scratch and of the tensors is held until the encoder is dropped, or until a poll of the
    /// device finds its work finished; a bad index is known from then on.
    ///
    /// # Errors
    /// A device of another back end, a lost one, or a lack of memory. On Metal, [`Error::TooLarge`] while 900 runs wait
    /// in encoders that have not been submitted.
    pub fn encode(&self, encoder: &mut wgpu::CommandEncoder) -> Result<()> {
        let Work::Wgpu(call) = &self.work else {
            return Err(Error::invalid("encoder", "only a device of the wgpu back end can record into one"));
        };
        let [inputs, outputs] = self.tensors.operands();
        let scratch = self.tensors.scratch.as_ref().map(Tensor::stored_on).transpose()?;
        let detached = Detached::new(call)?;
        note_plan(&call.program.plan);
        encode(&detached, detached.once(&inputs, &outputs, scratch)?, encoder)
    }
}

impl fmt::Debug for Prepared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Tensors { inputs, outputs, scratch } = &self.tensors;
        f.debug_struct("Prepared").field("inputs", inputs).field("outputs", outputs).field("scratch", scratch).finish()
    }
}
