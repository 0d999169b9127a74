//! Every family as Vulkan and a browser get it, judged by their own tools.

use std::io::{Seek, Write};
use std::process::Command;

use naga::back::spv;
use naga::proc::{BoundsCheckPolicies, BoundsCheckPolicy};

use super::families::{accelerated, families, portable};
use super::module::{Shader, check_all};
use crate::kernel::Features;
use crate::{Backend, Device, DeviceOptions};

/// As wgpu asks for.
pub(super) fn clamped() -> BoundsCheckPolicies {
    BoundsCheckPolicies {
        index: BoundsCheckPolicy::Restrict,
        buffer: BoundsCheckPolicy::Restrict,
        ..Default::default()
    }
}

/// What a tool prints for `input`, as an error if it fails.
pub(super) fn run(command: &mut Command, input: &[u8]) -> Result<String, String> {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(input).and_then(|()| file.rewind()).unwrap();
    let output = command.stdin(file).output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let [printed, errors] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    if output.status.success() { Ok(printed) } else { Err(format!("{}\n{printed}{errors}", output.status)) }
}

fn spirv(shader: &Shader, lang_version: (u8, u8)) -> Vec<u32> {
    let options = spv::Options {
        lang_version,
        bounds_check_policies: clamped(),
        zero_initialize_workgroup_memory: spv::ZeroInitializeWorkgroupMemoryMode::None,
        ..Default::default()
    };
    let words = spv::write_vec(&shader.module, &shader.info, &options, None);
    words.unwrap_or_else(|error| panic!("{}: {error}", shader.kernel.label()))
}

#[test]
#[ignore = "needs spirv-val"]
fn tool_spirv_val_accepts_every_family() {
    check_all(|shader| {
        // The oldest Vulkan that wgpu runs on for the portable form, and the newest for the others.
        let (version, vulkan) =
            if shader.target.features.int64 { ((1, 6), "vulkan1.3") } else { ((1, 0), "vulkan1.0") };
        let words = spirv(&shader.whole(), version);
        let check =
            |rules| run(Command::new("spirv-val").args(["--target-env", rules, "-"]), bytemuck::cast_slice(&words));
        match check(vulkan) {
            // naga gives every array and struct a layout, which Vulkan allows only in buffers. The check stops there, so
            // the rest is judged by the rules of SPIR-V itself.
            Err(error) if error.contains("VUID-StandaloneSpirv-None-10684") => Vec::from_iter(check("spv1.6").err()),
            outcome => Vec::from_iter(outcome.err()),
        }
    });
}

#[test]
#[ignore = "needs Chromium"]
fn chromium_accepts_every_family() {
    let kernels = Vec::from_iter(families(&portable()));
    let lines = kernels.iter().map(|kernel| serde_json::to_string(&kernel.source().unwrap()).unwrap() + "\n");
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/browser.py");
    let answers = run(Command::new("python3").args([script, "shaders"]), String::from_iter(lines).as_bytes()).unwrap();
    assert_eq!(answers.lines().count(), kernels.len());
    let refused = kernels.iter().zip(answers.lines()).filter(|&(_, messages)| messages != "[]");
    let refused = String::from_iter(refused.map(|(kernel, messages)| format!("{}: {messages}\n", kernel.label())));
    assert!(refused.is_empty(), "{refused}");
}

/// Mesa's compilers can print statistics, which `scripts/test-portability` reads between the labels printed here.
#[test]
#[ignore = "needs a Vulkan driver with 64-bit integers and large workgroups"]
fn mesa_compiles_every_family() {
    let opened = Device::open(&DeviceOptions { backend: Some(Backend::Vulkan), ..Default::default() }).unwrap();
    let (device, _) = opened.as_wgpu().unwrap();
    eprintln!("{}", opened.info());
    for kernel in families(&accelerated(Features { int64: true, ..Features::default() })) {
        eprintln!("kernel {}", kernel.label());
        let errors = pipeline_errors(device, &kernel.source().unwrap());
        assert!(errors.is_empty(), "{}: {errors:?}", kernel.label());
    }
}

/// What `device` says against a pipeline whose layout it derives from `wgsl`.
pub(crate) fn pipeline_errors(device: &wgpu::Device, wgsl: &str) -> Vec<wgpu::Error> {
    let errors = [wgpu::ErrorFilter::Validation, wgpu::ErrorFilter::Internal].map(|it| device.push_error_scope(it));
    let source = wgpu::ShaderSource::Wgsl(wgsl.into());
    _ = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label: None,
        layout: None,
        module: &device.create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source }),
        entry_point: None,
        compilation_options: wgpu::PipelineCompilationOptions {
            zero_initialize_workgroup_memory: false,
            ..Default::default()
        },
        cache: None,
    });
    Vec::from_iter(errors.into_iter().rev().filter_map(|scope| pollster::block_on(scope.pop())))
}
