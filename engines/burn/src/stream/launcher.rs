//! A plan's launches as tasks of cubecl, which join burn's own compute pass.

use std::sync::Arc;

use burn_cubecl::cubecl::ir::{UIntKind, metadata::Info, settings::Dim3};
use burn_cubecl::cubecl::prelude::{AddressType, BufferIOAttr, Client, CubeCount, CubeKernel, ElemType, ExecutionMode};
use burn_cubecl::cubecl::prelude::{
    KernelDefinition, KernelId, KernelMetadata, KernelSettings, PrecompiledSource, Scope,
};
use burn_cubecl::cubecl::server::{Handle, KernelArguments, MetadataBindingInfo};
use longstride::export::{Binding, ExportedPlan, Exporter, Input, Launch, Memory, Shader};
use longstride::{DType, Expr, Operation, TensorSpec};

use crate::{Error, Result};

/// A language of source text, by cubecl's names for it and for the runtime that takes it.
#[derive(Clone, Copy, Debug)]
pub struct Language {
    tag: &'static str,
    runtime: &'static str,
}

impl Language {
    pub const WGSL: Self = Self { tag: "wgsl", runtime: "wgpu<wgsl>" };
    #[cfg(feature = "cuda")]
    pub const CUDA: Self = Self { tag: "cuda", runtime: "cuda" };

    fn check(self, runtime: &str) -> Result<()> {
        if runtime == self.runtime { Ok(()) } else { Err(Error::NoSource { runtime: runtime.into() }) }
    }
}

pub struct Launcher {
    pub client: Client,
    pub exporter: Exporter,
    language: Language,
}

impl Launcher {
    /// Runs one kernel, since cubecl tells of one that it cannot compile only when its output is read.
    pub fn new(client: Client, language: Language, exporter: Exporter) -> Result<Self> {
        language.check(client.name())?;
        let launcher = Self { client, exporter, language };
        launcher.client.read_one(launcher.zeros(size_of::<u32>())?).map_err(Error::of_burn)?;
        Ok(launcher)
    }

    /// Whole words of zeros. A kernel writes them, since an upload would end burn's compute pass.
    pub fn zeros(&self, bytes: usize) -> Result<Handle> {
        let spec = TensorSpec::new(DType::U32, &[(bytes / size_of::<u32>()) as u64])?;
        let plan = self.exporter.plan(&Operation::map(Expr::input(0).min(0))?, &[Input { spec, consumed: true }])?;
        Ok(self.launch(&plan, &[self.client.empty(bytes)], None).remove(0))
    }

    /// Enqueues `plan`, and returns the memory of its outputs.
    pub fn launch(&self, plan: &ExportedPlan, inputs: &[Handle], status: Option<Handle>) -> Vec<Handle> {
        let outputs = Vec::from_iter(plan.outputs.iter().map(|output| match output.overwrites {
            Some(input) => inputs[input].clone(),
            None => self.client.empty(output.spec.bytes() as usize),
        }));
        let scratch = Vec::from_iter(plan.scratch.iter().map(|&bytes| self.client.empty(bytes as usize)));
        let memory_of = |memory| match memory {
            Memory::Input(at) => &inputs[at],
            Memory::Output(at) => &outputs[at],
            Memory::Scratch(at) => &scratch[at],
            Memory::Status => status.as_ref().expect("a plan that is checked is given its status"),
        };
        for Launch { shader, workgroups: [x, y, z], bindings, parameters, .. } in &plan.launches {
            let words = Vec::from_iter(parameters.as_chunks().0.iter().copied().map(u64::from_le_bytes));
            // With no dynamic part, CUDA passes them by value.
            let info = MetadataBindingInfo { dynamic_metadata_offset: words.len(), data: words };
            let arguments = bindings.iter().fold(KernelArguments::new().with_info(info), |arguments, binding| {
                // burn marks what a failed launch was to write, and skips launches that read such memory.
                let access = if binding.writes { BufferIOAttr::ReadWrite } else { BufferIOAttr::ReadOnly };
                arguments.with_buffer_io(range(memory_of(binding.memory), binding).binding(), access)
            });
            let kernel = Kernel { shader: shader.clone(), language: self.language.tag };
            self.client.launch(Box::new(kernel), CubeCount::Static(*x, *y, *z), arguments);
        }
        outputs
    }

    /// Whether a tensor of so many `bytes` can be bound where it lies. cubecl's own allocations can.
    pub fn can_bind(&self, memory: &Handle, bytes: u64) -> bool {
        let start = memory.offset_start.unwrap_or(0);
        start.is_multiple_of(self.client.properties().memory.alignment)
            && start + bytes.next_multiple_of(16) <= memory.size()
    }
}

/// A binding may reach past a tensor's end, into the padding of its allocation.
fn range(memory: &Handle, Binding { bytes, .. }: &Binding) -> Handle {
    let (mut range, start) = (memory.clone(), memory.offset_start.unwrap_or(0));
    range.offset_start = Some(start + bytes.start);
    range.offset_end = Some(memory.size() - start - bytes.end);
    range
}

struct Kernel {
    shader: Arc<Shader>,
    language: &'static str,
}

impl Kernel {
    /// The shaders bound their own loops.
    const MODE: ExecutionMode = ExecutionMode::Unchecked;

    fn workgroup(&self) -> Dim3 {
        Dim3::new_1d(self.shader.workgroup_size)
    }
}

impl KernelMetadata for Kernel {
    fn name(&self) -> &'static str {
        "longstride"
    }

    fn id(&self) -> KernelId {
        KernelId::new::<Self>().cube_dim(self.workgroup()).mode(Self::MODE).info(self.shader.clone())
    }

    fn address_type(&self) -> ElemType {
        ElemType::UInt(UIntKind::U32)
    }
}

impl CubeKernel for Kernel {
    fn define(&self) -> KernelDefinition {
        let settings = KernelSettings::new(self.workgroup(), Self::MODE, AddressType::U32);
        KernelDefinition { body: Scope::root(settings.clone()), settings, info: Info::default() }
    }

    fn source(&self) -> Option<PrecompiledSource> {
        let Shader { source, entry_point, .. } = &*self.shader;
        Some(PrecompiledSource { source: source.clone(), entrypoint_name: entry_point.clone(), lang: self.language })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runtimes_that_compile_to_another_language_are_named() {
        assert_eq!(Language::WGSL.check("wgpu<wgsl>"), Ok(()));
        for runtime in ["wgpu<spirv>", "wgpu<msl>", "cpu"] {
            let message = Language::WGSL.check(runtime).unwrap_err().to_string();
            assert!(message.contains(runtime) && message.contains("without `vulkan` and `metal`"), "{message}");
        }
    }
}
