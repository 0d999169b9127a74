//! A shader as a loaded kernel, and its launches.

use std::ffi::{CString, c_void};
use std::sync::Arc;

use cudarc::driver::sys;

use super::context::{Context, Handle};
use super::lower::{BufferArgument, Lowered, PRELUDE, Signature, lower};
use super::nvrtc::Nvrtc;
use super::recent::{LaunchConfig, START_EARLY, launch_kernel};
use crate::kernel::{Indexed, Kernel, SortStep, Traversal, Visit, WORD};
use crate::layout::Few;
use crate::plan::{Dispatch, Slot};
use crate::{Error, Result};

pub(crate) struct Loaded {
    function: Handle<sys::CUfunction>,
    threads: u32,
    starts_early: bool,
    buffers: Vec<BufferArgument>,
    module: Module,
}

struct Module {
    context: Arc<Context>,
    handle: Handle<sys::CUmodule>,
}

impl Drop for Module {
    fn drop(&mut self) {
        let handle = self.handle;
        // SAFETY: we loaded it, and its one function goes with it.
        self.context.release(move || unsafe { sys::cuModuleUnload(handle.raw()) });
    }
}

/// A kernel's label as an identifier, for profilers and sanitizers to show.
pub(super) fn identifier(label: &str) -> String {
    Vec::from_iter(label.split(|it: char| !it.is_ascii_alphanumeric()).filter(|word| !word.is_empty())).join("_")
}

/// These kernels load nothing between their barriers, so they gain more from further blocks than they lose by a few spills.
pub(super) fn most_registers(kernel: &Kernel) -> Option<u32> {
    let is_narrow = kernel.operator.as_ref().is_some_and(|operator| operator.bare_state_bytes() <= 3 * WORD);
    match &kernel.traversal {
        Traversal::Scan(scan) if scan.teamwork && is_narrow => Some(64),
        Traversal::Sort(sort) | Traversal::Indexed(Indexed { visit: Visit::Partition { sort }, .. }) => {
            matches!(sort.step, SortStep::Place { .. }).then_some(128)
        }
        _ => None,
    }
}

/// The name and the whole text of `kernel`, for an engine to compile.
pub(crate) fn export(kernel: &Kernel) -> Result<(String, Lowered)> {
    let name = identifier(&kernel.label());
    let lowered = lower(&kernel.source()?, &name, most_registers(kernel), Signature::Exported)?;
    Ok((name, Lowered { code: format!("{PRELUDE}\n{}", lowered.code), ..lowered }))
}

impl Loaded {
    pub(super) fn new(
        context: &Arc<Context>,
        nvrtc: &Nvrtc,
        wgsl: &str,
        label: &str,
        most_registers: Option<u32>,
    ) -> Result<Self> {
        let name = identifier(label);
        let lowered = lower(wgsl, &name, most_registers, Signature::Own)?;
        let cubin = nvrtc.compile(&lowered.code, "CUBIN")?;
        // SAFETY: the image is a whole one, from NVRTC.
        let handle = Handle(context.get(|module| unsafe { sys::cuModuleLoadData(module, cubin.as_ptr().cast()) })?);
        let module = Module { context: context.clone(), handle };
        let name = CString::new(name).map_err(|error| Error::caused(error.to_string(), error))?;
        // SAFETY: the module is loaded.
        let function =
            context.get(|function| unsafe { sys::cuModuleGetFunction(function, handle.0, name.as_ptr()) })?;
        let Lowered { threads, buffers, .. } = lowered;
        Ok(Self { function: Handle(function), threads, starts_early: nvrtc.starts_early, buffers, module })
    }

    /// Enqueues `dispatch`, which must be of this kernel, on the memory that `address` gives for each slot.
    pub(super) fn launch(&self, dispatch: &Dispatch, address: impl Fn(Slot) -> u64) -> Result<()> {
        let bound = |argument: &BufferArgument| {
            let binding = dispatch.bindings.get(argument.binding)?;
            let last = ((binding.bytes.end - binding.bytes.start) / argument.element_bytes).checked_sub(1)?;
            Some((address(binding.slot) + binding.bytes.start, u32::try_from(last).ok()?))
        };
        let lacking = || Error::Driver(format!("{} lacks a binding", dispatch.kernel.label()).into());
        let mut buffers = Few::<(u64, u32), 8>::new();
        for buffer in &self.buffers {
            buffers.push(bound(buffer).ok_or_else(lacking)?);
        }
        let mut arguments = Few::<_, 17>::new();
        arguments.push(argument(&dispatch.params[..]));
        for (address, last) in &buffers {
            arguments.push(argument(address));
            arguments.push(argument(last));
        }
        // SAFETY: the arguments are those that the lowering declared, and the driver copies them before it returns. The
        // kernel keeps within its bindings, which a plan keeps within their buffers.
        self.module.context.call(|stream| unsafe {
            let config = LaunchConfig {
                grid: dispatch.workgroups,
                block: [self.threads, 1, 1],
                shared_bytes: 0,
                stream,
                attributes: &START_EARLY,
                attribute_count: self.starts_early.into(),
            };
            launch_kernel(&config, self.function.0, arguments.as_mut_ptr())
        })
    }
}

fn argument<T: ?Sized>(value: &T) -> *mut c_void {
    std::ptr::from_ref(value).cast_mut().cast()
}
