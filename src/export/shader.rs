//! Kernels as text that an engine compiles.

use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};

use naga::valid::{Capabilities, ValidationFlags, Validator};

use crate::kernel::Kernel;
use crate::{Error, Result};

/// The text of one kernel. Two are equal if their texts are, and hashing one is cheap, so it can be the key of an
/// engine's cache of compiled kernels.
#[non_exhaustive]
pub struct Shader {
    /// WGSL or CUDA C++, as the [`Exporter`](super::Exporter) was made for. It includes nothing.
    pub source: String,
    /// The function to launch.
    pub entry_point: String,
    /// The invocations of a workgroup, which has one dimension.
    pub workgroup_size: u32,
    /// A summary for profilers.
    pub label: String,
    digest: u64,
    /// The places, among the bindings of a dispatch, of those that it uses.
    pub(super) used: Vec<usize>,
    /// For CUDA, the size of an element of each of those. A kernel is told how many there are.
    pub(super) element_bytes: Vec<u64>,
}

impl Shader {
    fn new(kernel: &Kernel, source: String, entry_point: String, workgroup_size: u32, used: Vec<usize>) -> Self {
        let mut hasher = DefaultHasher::new();
        source.hash(&mut hasher);
        let (label, digest) = (kernel.label(), hasher.finish());
        Self { source, entry_point, workgroup_size, label, digest, used, element_bytes: Vec::new() }
    }

    /// An engine derives its layout from the shader, which leaves out bindings that are not used. So those come last.
    pub(super) fn wgsl(kernel: &Kernel) -> Result<Self> {
        let writable = kernel.all_writable();
        let (used, workgroup_size) = inspect(&writable.source()?)?;
        let unused = (1..=kernel.bindings()).filter(|binding| !used.contains(binding));
        let mut numbers = vec![0; kernel.bindings() + 1];
        for (number, binding) in used.iter().copied().chain([0]).chain(unused).enumerate() {
            numbers[binding] = number;
        }
        let places = used.iter().map(|binding| binding - 1).collect();
        Ok(Self::new(kernel, writable.source_with_bindings(&numbers)?, "main".into(), workgroup_size, places))
    }

    #[cfg(all(feature = "cuda", any(target_os = "linux", windows)))]
    pub(super) fn cuda(kernel: &Kernel) -> Result<Self> {
        let (name, lowered) = crate::backend::cuda::export(kernel)?;
        let (used, element_bytes) = lowered.buffers.iter().map(|it| (it.binding, it.element_bytes)).unzip();
        Ok(Self { element_bytes, ..Self::new(kernel, lowered.code, name, lowered.threads, used) })
    }
}

/// The numbers of the storage bindings that `wgsl` uses, in order, and the size of its workgroup.
fn inspect(wgsl: &str) -> Result<(Vec<usize>, u32)> {
    let invalid = |message: String| Error::Driver(format!("a shader is invalid: {message}").into());
    let module = naga::front::wgsl::parse_str(wgsl).map_err(|error| invalid(error.emit_to_string(wgsl)))?;
    let info = Validator::new(ValidationFlags::empty(), Capabilities::all()).validate(&module);
    let info = info.map_err(|error| invalid(error.emit_to_string(wgsl)))?;
    let globals = module.global_variables.iter().filter(|(handle, _)| !info.get_entry_point(0)[*handle].is_empty());
    let mut used = Vec::from_iter(globals.filter_map(|(_, global)| Some(global.binding?.binding as usize)));
    used.sort_unstable();
    match used.split_first() {
        Some((0, storage)) => Ok((storage.into(), module.entry_points[0].workgroup_size[0])),
        _ => Err(invalid("it does not read its parameters".into())),
    }
}

impl PartialEq for Shader {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other) || (self.digest == other.digest && self.source == other.source)
    }
}

impl Eq for Shader {}

impl Hash for Shader {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.digest.hash(state);
    }
}

impl fmt::Debug for Shader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} #{:016x}", self.label, self.digest)
    }
}

#[cfg(test)]
mod tests {
    use naga::{AddressSpace, StorageAccess};
    use rayon::prelude::*;

    use super::*;
    use crate::kernel::tests::compilers::pipeline_errors;
    use crate::kernel::tests::families::{EVERY_FEATURE, accelerated, families};
    use crate::plan::Target;

    #[test]
    fn every_family_uses_writable_bindings_from_zero_and_then_its_parameters() {
        let target = Target { workgroup_bytes: 16 << 10, ..accelerated(EVERY_FEATURE) };
        families(&target).par_iter().for_each(|kernel| {
            let shader = Shader::wgsl(kernel).unwrap();
            let module = naga::front::wgsl::parse_str(&shader.source).unwrap();
            let info = Validator::new(ValidationFlags::all(), Capabilities::all()).validate(&module).unwrap();
            let used = module.global_variables.iter().filter(|(it, _)| !info.get_entry_point(0)[*it].is_empty());
            let globals = Vec::from_iter(used.map(|(_, global)| global));
            let shared = globals.iter().filter(|it| it.space == AddressSpace::WorkGroup);
            let sizes = shared.map(|it| module.types[it.ty].inner.size(module.to_ctx()).next_multiple_of(16));
            assert!(sizes.sum::<u32>() <= target.workgroup_bytes, "{shader:?} has too much workgroup memory");
            let mut layout = Vec::from_iter(globals.iter().filter_map(|it| Some((it.binding?.binding, it.space))));
            layout.sort_by_key(|(number, _)| *number);
            let storage = AddressSpace::Storage { access: StorageAccess::LOAD | StorageAccess::STORE };
            let spaces = shader.used.iter().map(|_| storage).chain([AddressSpace::Uniform]);
            assert_eq!(layout, Vec::from_iter((0..).zip(spaces)), "{shader:?}");
        });
    }

    /// FXC refuses a barrier under a branch on a writable buffer, and here every buffer is one.
    #[test]
    #[ignore = "slow"]
    fn the_device_compiles_exported_kernels_with_barriers() {
        let opened =
            pollster::block_on(crate::backend::wgpu::request_device(wgpu::Backends::PRIMARY.with_env(), false));
        let device = opened.unwrap().0;
        let target = crate::backend::wgpu::target_of(&device, Default::default()).unwrap();
        let narrow = families(&target).into_iter().filter(|kernel| kernel.operands.iter().all(|it| !it.wide));
        let shaders = narrow.map(|kernel| Shader::wgsl(&kernel).unwrap()).filter(|it| it.source.contains("Barrier()"));
        let refusal = |it: Shader| pipeline_errors(&device, &it.source).first().map(|error| format!("{it:?}: {error}"));
        let refusals = Vec::from_par_iter(Vec::from_iter(shaders).into_par_iter().filter_map(refusal));
        assert!(refusals.is_empty(), "{refusals:#?}");
    }
}
