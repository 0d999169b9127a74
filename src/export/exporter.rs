//! From an operation to a plan that an engine can launch.

use std::fmt;
use std::iter::zip;
use std::sync::Arc;

use super::plan::{Binding, ExportedPlan, Launch, Memory, Output};
use super::shader::Shader;
use crate::kernel::{Kernel, VEC4};
use crate::layout::{Few, View};
use crate::op::Lowered;
use crate::plan::{Dispatch, Placed, Request, Slot, Target, plan};
use crate::runtime::{CACHED_DISPATCHES, Cache, PLAN_WEIGHT, chunk_bytes_of, chunks_of_buffer};
use crate::{DeviceOptions, Error, Operation, Result, TensorSpec};

const CACHED_SHADERS: usize = 512;

/// A tensor that a plan reads.
#[derive(Clone, Debug)]
pub struct Input {
    /// Its type and layout.
    pub spec: TensorSpec,
    /// The engine has no further use for its memory, which no other input shares. A map, a softmax, a norm or the
    /// backward pass of one then writes its first output there, if that has the same type and layout.
    pub consumed: bool,
}

/// Plans operations for one kind of device, and keeps the recent plans. Threads may share it.
pub struct Exporter {
    target: Target,
    chunk_bytes: u64,
    write: fn(&Kernel) -> Result<Shader>,
    shaders: Cache<Arc<Kernel>, Arc<Shader>>,
    /// By the checked operation, and the input that it overwrites.
    plans: Cache<(Lowered, Option<usize>), Arc<ExportedPlan>>,
}

impl Exporter {
    /// Writes WGSL for the limits and features of `device`. `options.backend` is not used.
    ///
    /// # Errors
    /// Those of [`Device::from_wgpu`](crate::Device::from_wgpu).
    pub fn wgsl(device: &wgpu::Device, options: &DeviceOptions) -> Result<Self> {
        options.validate()?;
        Ok(Self::new(crate::backend::wgpu::target_of(device, options.settings())?, options, Shader::wgsl))
    }

    /// Writes CUDA C++17 for NVRTC, and any GPU that CUDA 12 supports. `options.backend` is not used.
    ///
    /// Compile it without `--use_fast_math` and `--ftz`.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] for a `chunk_bytes` that no device takes.
    #[cfg(all(feature = "cuda", any(target_os = "linux", windows)))]
    pub fn cuda(options: &DeviceOptions) -> Result<Self> {
        options.validate()?;
        Ok(Self::new(crate::backend::cuda::target(options.settings()), options, Shader::cuda))
    }

    fn new(target: Target, options: &DeviceOptions, write: fn(&Kernel) -> Result<Shader>) -> Self {
        Self {
            chunk_bytes: chunk_bytes_of(&target, options.chunk_bytes),
            target,
            write,
            shaders: Cache::new(CACHED_SHADERS, |_| 1),
            plans: Cache::new(CACHED_DISPATCHES, |plan| PLAN_WEIGHT + plan.launches.len()),
        }
    }

    /// The plan of `operation` on `inputs`, in the order of [`Operation::inputs`]. A repeated call only looks it up.
    ///
    /// An operation that works in place updates its first input, and has no outputs.
    ///
    /// # Errors
    /// Those of [`Operation::run`] that depend neither on the elements nor on free memory.
    pub fn plan(&self, operation: &Operation, inputs: &[Input]) -> Result<Arc<ExportedPlan>> {
        let views: Few<_> = inputs.iter().map(|input| input.spec.0.lowest_first()).collect();
        let lowered = operation.lower(&views.iter().collect::<Few<_>>())?;
        if lowered.task.is_in_place() && views[0].layout.overlaps_itself() {
            return Err(Error::Overlap { output: "input", other: "itself" });
        }
        let mut overwritten = None;
        if inputs.iter().any(|input| input.consumed) && lowered.task.may_overwrite(0) {
            let output = lowered.task_output(0)?;
            overwritten = zip(inputs, &lowered.inputs).position(|(input, view)| input.consumed && *view == output);
        }
        let key = (lowered, overwritten);
        self.plans.get_or_make(&key, |it| *it == key, || Ok((key.clone(), self.make(&views, &key.0, overwritten)?)))
    }

    fn make(&self, inputs: &[View], lowered: &Lowered, overwritten: Option<usize>) -> Result<Arc<ExportedPlan>> {
        let overwrites = |output: usize| overwritten.filter(|_| output == 0);
        // A buffer's number is that of its input, and those of the outputs follow.
        let (mut placed_inputs, mut placed_outputs) = (Few::<Placed>::new(), Few::new());
        for (at, (whole, view)) in zip(inputs, &lowered.inputs).enumerate() {
            placed_inputs.push(self.place(at, whole, view.clone())?);
        }
        for (at, (_, whole)) in lowered.outputs.iter().enumerate() {
            let buffer = overwrites(at).unwrap_or(inputs.len() + at);
            let whole = overwrites(at).map_or(whole, |input| &inputs[input]);
            placed_outputs.push(self.place(buffer, whole, lowered.task_output(at)?)?);
        }
        let task = lowered.task.clone();
        task.arrange(&mut placed_inputs, &mut placed_outputs);
        let is_idle = placed_outputs.iter().all(|output| output.view.layout.is_empty()) && !task.has_indices();
        let fresh = overwritten.is_none() && !task.is_in_place();
        let request = Request { task, inputs: placed_inputs.into_vec(), outputs: placed_outputs.into_vec(), fresh };
        let plan = if is_idle { Default::default() } else { plan(&request, &self.target)? };

        let kernels = Vec::from_iter(plan.dispatches.iter().map(|dispatch| dispatch.kernel.clone()));
        let shaders = self.shaders.get_all(&kernels, &self.write, |write, kernel| write(kernel).map(Arc::new))?;
        let launches = zip(&plan.dispatches, shaders).map(|(dispatch, shader)| launch(dispatch, shader, inputs.len()));
        let outputs = lowered.outputs.iter().enumerate().map(|(at, (name, view))| Output {
            name,
            spec: TensorSpec(view.clone()),
            overwrites: overwrites(at),
        });
        let (outputs, launches) = (outputs.collect(), launches.collect());
        Ok(Arc::new(ExportedPlan { outputs, launches, scratch: plan.scratch, check: plan.check }))
    }

    /// `view` of the memory that holds the tensor `whole`.
    fn place(&self, buffer: usize, whole: &View, view: View) -> Result<Placed> {
        let bytes = whole.layout.span().end * whole.dtype.size();
        Ok(Placed { chunks: chunks_of_buffer(view.dtype, buffer as u32, bytes, self.chunk_bytes)?, view })
    }
}

fn launch(dispatch: &Dispatch, shader: Arc<Shader>, inputs: usize) -> Launch {
    let bindings = Vec::from_iter(shader.used.iter().map(|&place| {
        let binding = &dispatch.bindings[place];
        let memory = match binding.slot {
            Slot::Buffer(number) if (number as usize) < inputs => Memory::Input(number as usize),
            Slot::Buffer(number) => Memory::Output(number as usize - inputs),
            Slot::Scratch(number) => Memory::Scratch(number as usize),
            Slot::Status => Memory::Status,
        };
        Binding { memory, bytes: binding.bytes.clone(), writes: binding.writable }
    }));
    let last_element =
        |(binding, size): (&Binding, &u64)| ((binding.bytes.end - binding.bytes.start) / size - 1) as u32;
    let words = dispatch.params.iter().copied().chain(zip(&bindings, &shader.element_bytes).map(last_element));
    let mut parameters = Vec::from_iter(words.flat_map(u32::to_le_bytes));
    parameters.resize(parameters.len().next_multiple_of(VEC4 as usize), 0);
    Launch { shader, workgroups: dispatch.workgroups, bindings, parameters }
}

impl fmt::Debug for Exporter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Exporter").field("chunk_bytes", &self.chunk_bytes).finish_non_exhaustive()
    }
}
