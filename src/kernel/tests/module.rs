//! The families as naga sees them.

use std::sync::{Arc, LazyLock};

use naga::compact::KeepUnused;
use naga::valid::{Capabilities, FunctionInfo, ModuleInfo, ValidationFlags, Validator};
use naga::{Block, Function, Module, Statement};
use rayon::prelude::*;

use super::families::{EVERY_FEATURE, accelerated, families, portable};
use crate::kernel::{Features, Kernel};
use crate::plan::Target;

/// A kernel without the functions that it never calls, unless it is [`whole`](Self::whole).
pub(super) struct Shader {
    pub kernel: Arc<Kernel>,
    pub target: Target,
    pub module: Module,
    pub info: ModuleInfo,
}

/// Every family: portable, as Metal and DXC get it, and as the best Vulkan device does.
pub(super) static SHADERS: LazyLock<Vec<Shader>> = LazyLock::new(|| {
    let int64 = Features { int64: true, ..Features::default() };
    let targets = [portable(), accelerated(int64), accelerated(EVERY_FEATURE)];
    let kernels = targets.iter().flat_map(|target| families(target).into_iter().map(move |kernel| (kernel, target)));
    kernels.map(|(kernel, target)| Shader::new(kernel, target, KeepUnused::No)).collect()
});

impl Shader {
    /// Fails if the kernel uses anything optional that `target` does not offer, such as subgroups or float atomics.
    pub fn new(kernel: Arc<Kernel>, target: &Target, unused: KeepUnused) -> Self {
        let mut capabilities = Capabilities::empty();
        capabilities.set(Capabilities::SHADER_INT64, target.features.int64);
        capabilities.set(Capabilities::FLOAT64, target.features.float64);
        capabilities.set(Capabilities::SHADER_FLOAT16_IN_FLOAT32, target.features.native_half);
        let (label, source) = (kernel.label(), kernel.source().unwrap());
        let module = naga::front::wgsl::parse_str(&source);
        let mut module = module.unwrap_or_else(|error| panic!("{label}: {}", error.emit_to_string(&source)));
        naga::compact::compact(&mut module, unused);
        let info = Validator::new(ValidationFlags::all(), capabilities).validate(&module);
        let info = info.unwrap_or_else(|error| panic!("{label}: {}", error.emit_to_string(&source)));
        Self { kernel, target: target.clone(), module, info }
    }

    /// With all its functions, as wgpu translates it.
    pub fn whole(&self) -> Self {
        Self::new(self.kernel.clone(), &self.target, KeepUnused::Yes)
    }

    pub fn functions(&self) -> impl Iterator<Item = (&Function, &FunctionInfo)> {
        let main = (&self.module.entry_points[0].function, self.info.get_entry_point(0));
        self.module.functions.iter().map(|(handle, function)| (function, &self.info[handle])).chain([main])
    }
}

/// The blocks that `statement` holds.
pub(super) fn blocks_in(statement: &Statement) -> Vec<&Block> {
    match statement {
        Statement::Block(block) => vec![block],
        Statement::If { accept, reject, .. } => vec![accept, reject],
        Statement::Loop { body, continuing, .. } => vec![body, continuing],
        Statement::Switch { cases, .. } => cases.iter().map(|case| &case.body).collect(),
        _ => Vec::new(),
    }
}

/// The statements of `block` at any depth.
pub(super) fn statements(block: &Block) -> Vec<&Statement> {
    block.iter().chain(block.iter().flat_map(blocks_in).flat_map(statements)).collect()
}

/// Fails with what `faults` finds in any family, and for each fault one kernel that has it.
pub(super) fn check_all(faults: impl Fn(&Shader) -> Vec<String> + Sync) {
    check_each(&SHADERS, faults);
}

pub(super) fn check_each(shaders: &[Shader], faults: impl Fn(&Shader) -> Vec<String> + Sync) {
    let labelled = |shader: &Shader| {
        let label = shader.kernel.label();
        faults(shader).into_iter().map(move |fault| (fault, label.clone()))
    };
    let found: std::collections::BTreeMap<_, _> = shaders.par_iter().flat_map_iter(labelled).collect();
    assert!(found.is_empty(), "{found:#?}");
}
