//! Every family of kernels, lowered and given to the real NVRTC. None of this needs a GPU.

use rayon::prelude::*;

use crate::backend::cuda::kernel::{identifier, most_registers};
use crate::backend::cuda::lower::{PRELUDE, Signature, lower};
use crate::backend::cuda::nvrtc::Nvrtc;
use crate::backend::cuda::open::target;
use crate::export::{Exporter, Input, Launch};
use crate::kernel::Kernel;
use crate::kernel::tests::families::{dense, families, kernels};
use crate::layout::View;
use crate::plan::tests::workloads;
use crate::runtime::Settings;
use crate::{DType::*, Operation, TensorSpec};

fn code(kernel: &Kernel) -> String {
    let lowered =
        lower(&kernel.source().unwrap(), &identifier(&kernel.label()), most_registers(kernel), Signature::Own);
    lowered.unwrap_or_else(|error| panic!("{}: {error}", kernel.label())).code
}

#[test]
fn every_family_can_be_lowered() {
    families(&target(Settings::default())).par_iter().for_each(|kernel| drop(code(kernel)));
}

#[test]
fn generated_code() {
    let snapshot = |name: &str, operation, inputs: &[View]| {
        let kernels = kernels(&operation, inputs, &target(Settings::default()));
        let kernel = kernels.iter().find(|kernel| identifier(&kernel.label()).contains(name));
        insta::assert_snapshot!(name.to_lowercase(), code(kernel.unwrap()));
    };
    let (table, list) = (dense(F32, &[99]), |dtype| dense(dtype, &[1 << 20]));
    snapshot("sum_rows", Operation::sum(1), &[dense(F32, &[4096, 4096])]);
    snapshot("Check", Operation::index_fill(0, 1), &[table.clone(), dense(I32, &[9])]);
    snapshot("Sort_Count", Operation::index_add(0, 1), &[table, list(I32), list(F32)]);
}

#[test]
#[ignore = "needs NVRTC"]
fn nvrtc_compiles_every_family() {
    let nvrtc = Nvrtc::load(13_000, 90, false).unwrap_or_else(|error| panic!("{error}"));
    families(&target(Settings::default())).par_iter().for_each(|kernel| {
        let label = kernel.label();
        let ptx = nvrtc.compile(&code(kernel), "PTX").unwrap_or_else(|error| panic!("{label}: {error}"));
        let ptx = String::from_utf8_lossy(&ptx);
        let vec4s = kernel.operands.iter().any(|it| it.packing.is_some_and(|packing| packing.unit == 16));
        let accesses = Vec::from_iter(ptx.split_whitespace().filter(|word| word.contains(".global.")));
        let has_vec4s =
            accesses.iter().any(|it| [".v4.u32", ".v4.b32", ".v4.f32"].iter().any(|vec4| it.ends_with(vec4)));
        assert!(!vec4s || has_vec4s, "{label} has no 16-byte access: {accesses:?}");
        assert!(!ptx.contains("ld.global.nc"), "{label} has loads that could pass the wait for the previous kernel");
        assert!(!ptx.contains(".local"), "{label} keeps values in local memory");
    });
}

#[test]
#[ignore = "needs NVRTC"]
fn nvrtc_finds_the_arguments_of_an_exported_kernel_where_its_launch_puts_them() {
    let nvrtc = Nvrtc::load(13_000, 90, false).unwrap_or_else(|error| panic!("{error}"));
    let (operation, specs) = (Operation::index_select(0), [dense(F16, &[99, 64]), dense(I32, &[1000])]);
    let inputs = specs.clone().map(|view| Input { spec: TensorSpec(view), consumed: false });
    let plan = Exporter::cuda(&Default::default()).unwrap().plan(&operation, &inputs).unwrap();
    assert!(!plan.launches.is_empty());
    for Launch { shader, bindings, parameters, .. } in &plan.launches {
        let indices = parameters.len() - (4 * bindings.len()).next_multiple_of(16);
        let layout =
            format!("static_assert(sizeof(Tail::uniform) == {indices} && sizeof(Tail) <= {});", parameters.len());
        let ptx = nvrtc.compile(&format!("{}{layout}", shader.source.strip_prefix(PRELUDE).unwrap()), "PTX").unwrap();
        let ptx = String::from_utf8_lossy(&ptx);
        let (_, entry) = ptx.split_once(&format!(".entry {}(", shader.entry_point)).unwrap();
        assert_eq!(entry.split_once(')').unwrap().0.matches(".param").count(), bindings.len() + 1);
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn nvrtc_compiles_for_older_gpus_and_without_guards() {
    let nvrtc = Nvrtc::load(13_000, 75, true).unwrap_or_else(|error| panic!("{error}"));
    for kernel in kernels(&Operation::mean(0), &[dense(F16, &[1 << 24])], &target(Settings::default())) {
        assert!(nvrtc.compile(&code(&kernel), "CUBIN").unwrap().starts_with(b"\x7fELF"));
    }
    let refusal = nvrtc.compile("not C++", "CUBIN").unwrap_err().to_string();
    assert!(refusal.contains("error: expected a declaration"), "{refusal}");
    let too_new = Nvrtc::load(13_000, 990, false).err().unwrap().to_string();
    assert!(too_new.contains("capability 99.0; install"), "{too_new}");
}

/// Writes the machine code of the workloads in the file `$WORKLOADS` on an H100 to the folder `$DUMP`, for `nvdisasm`.
#[test]
#[ignore = "a tool"]
fn dump_cubins() {
    let [file, folder] = ["WORKLOADS", "DUMP"].map(|name| std::env::var(name).expect(name));
    let nvrtc = Nvrtc::load(13_000, 90, false).unwrap_or_else(|error| panic!("{error}"));
    let plans = workloads::plans(&std::fs::read_to_string(file).unwrap(), &target(Settings::default()));
    assert!(!plans.is_empty(), "the file has no workloads");
    std::fs::create_dir_all(&folder).unwrap();
    plans.par_iter().for_each(|(id, plan)| {
        for (number, kernel) in plan.distinct_kernels() {
            let path = format!("{folder}/{}.{number}.cubin", id.replace('/', "."));
            std::fs::write(path, nvrtc.compile(&code(kernel), "CUBIN").unwrap()).unwrap();
        }
    });
}
