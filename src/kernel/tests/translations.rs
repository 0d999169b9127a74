//! Every family as naga translates it for Metal and DX12.

use naga::back::{hlsl, msl};
use naga::{AddressSpace, StorageAccess};

use super::compilers::clamped;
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

#[test]
fn every_family_is_translated() {
    check_all(|shader| {
        // Only Vulkan has f64 and native halves.
        let whole = (!shader.target.features.float64).then(|| shader.whole());
        Vec::from_iter(whole.and_then(|whole| msl(&whole).and(hlsl(&whole)).err()))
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
