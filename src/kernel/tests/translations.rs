//! Every family as Metal and DX12 get it. Neither Apple's compiler nor Microsoft's is at hand, but glslang reads HLSL.

use std::process::Command;

use naga::back::{hlsl, msl};
use naga::{AddressSpace, StorageAccess};

use super::compilers::{clamped, run};
use super::families::{dense, kernels, portable};
use super::module::{Shader, check_all};
use crate::{DType, Operation};

/// MSL 2.3 is that of macOS 11 and iOS 14, and the first for which wgpu offers 64-bit integers.
fn msl(shader: &Shader) -> Result<String, String> {
    let bound = shader.module.global_variables.iter().filter_map(|(_, global)| {
        let mutable = matches!(global.space, AddressSpace::Storage { access } if access.contains(StorageAccess::STORE));
        global.binding.map(|at| (at, msl::BindTarget { buffer: Some(at.binding as u8), mutable, ..Default::default() }))
    });
    let resources =
        msl::EntryPointResources { resources: bound.collect(), sizes_buffer: Some(30), immediates_buffer: None };
    let options = msl::Options {
        lang_version: (2, 3),
        per_entry_point_map: [("main".into(), resources)].into(),
        fake_missing_bindings: false,
        bounds_check_policies: clamped(),
        zero_initialize_workgroup_memory: false,
        ..Default::default()
    };
    let written = msl::write_string(&shader.module, &shader.info, &options, &Default::default());
    let (code, mut info) = written.map_err(|error| error.to_string())?;
    info.entry_point_names.remove(0).map(|_| code).map_err(|error| error.to_string())
}

/// The portable form is for FXC's shader model, and the other for DXC's.
fn hlsl(shader: &Shader) -> Result<String, String> {
    let shader_model = if shader.target.features.int64 { hlsl::ShaderModel::V6_0 } else { hlsl::ShaderModel::V5_1 };
    let options = hlsl::Options { shader_model, zero_initialize_workgroup_memory: false, ..Default::default() };
    let mut code = String::new();
    let written = hlsl::Writer::new(&mut code, &options, &Default::default()).write(&shader.module, &shader.info, None);
    let mut info = written.map_err(|error| error.to_string())?;
    info.entry_point_names.remove(0).map(|_| code).map_err(|error| error.to_string())
}

/// Only Vulkan has f64 and native halves.
fn check_on_metal_and_dx12(check: impl Fn(&Shader) -> Result<String, String> + Sync) {
    check_all(|shader| {
        Vec::from_iter((!shader.target.features.float64).then(|| check(&shader.whole()).err()).flatten())
    });
}

#[test]
fn every_family_is_translated() {
    check_on_metal_and_dx12(|shader| msl(shader).and(hlsl(shader)));
}

#[test]
#[ignore = "needs glslang"]
fn tool_glslang_compiles_the_hlsl_of_every_family() {
    check_on_metal_and_dx12(|shader| {
        // glslang lacks two things that FXC or DXC have: 64-bit casts, and casts of zero to an array.
        let arguments =
            ["--stdin", "-Duint64_t=uint", "-D", "-V", "-Od", "-S", "comp", "-e", "main", "-o", "/dev/null"];
        let without_cast = |line: &str| match line.strip_suffix("])0;").and_then(|line| line.rsplit_once('(')) {
            Some((start, array)) if start.ends_with("return ") => {
                array.replacen('[', " zero[", 1) + "]; return zero;\n"
            }
            Some((start, _)) => format!("{};\n", start.trim_end_matches(" = ")),
            None => format!("{line}\n"),
        };
        run(
            Command::new("glslang").args(arguments),
            String::from_iter(hlsl(shader)?.lines().map(without_cast)).as_bytes(),
        )
    });
}

/// A small kernel with workgroup memory, atomics, barriers and a loop.
#[test]
fn generated_code() {
    let [table, list, source] =
        [(DType::F32, 1 << 20), (DType::I32, 1 << 20), (DType::F32, 1 << 20)].map(|(dtype, len)| dense(dtype, &[len]));
    let kernels = kernels(&Operation::index_add(0, 1), &[table, list, source], &portable());
    let shader = Shader::new(
        kernels.into_iter().find(|kernel| kernel.label().contains("Sort Scan")).unwrap(),
        &portable(),
        naga::compact::KeepUnused::No,
    );
    insta::assert_snapshot!("sort_scan_msl", msl(&shader).unwrap());
    insta::assert_snapshot!("sort_scan_hlsl", hlsl(&shader).unwrap());
}
