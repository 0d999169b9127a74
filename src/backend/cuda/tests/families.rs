//! Every family of kernels, lowered and given to the real NVRTC. None of this needs a GPU.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use rayon::prelude::*;

use crate::backend::cuda::kernel::identifier;
use crate::backend::cuda::lower::lower;
use crate::backend::cuda::nvrtc::Nvrtc;
use crate::backend::cuda::open::target;
use crate::kernel::Kernel;
use crate::layout::{Layout, View};
use crate::plan::tests::pretend_request;
use crate::plan::{Request, plan};
use crate::runtime::Settings;
use crate::{Combine, DType, DType::*, Divisor, Indices, Operation, TensorSpec, Window};

fn dense(dtype: DType, shape: &[u64]) -> View {
    View { dtype, layout: Layout::dense(shape).unwrap() }
}

fn kernels(operation: &Operation, inputs: &[View], wide: bool) -> impl Iterator<Item = Arc<Kernel>> + use<> {
    let request = Request { fresh: false, ..pretend_request(operation, inputs).0 };
    let plan = plan(&request, &target(Settings { wide, ..Settings::default() })).unwrap();
    plan.dispatches.into_iter().map(|dispatch| dispatch.kernel)
}

fn code(kernel: &Kernel) -> String {
    let lowered = lower(&kernel.source().unwrap(), &identifier(&kernel.label()));
    lowered.unwrap_or_else(|error| panic!("{}: {error}", kernel.label())).code
}

/// Operations whose plans have, between them, every traversal and every operator.
fn operations() -> Vec<(Operation, Vec<View>)> {
    let matrix = |dtype| dense(dtype, &[8192, 1024]);
    let planes = |dtype| dense(dtype, &[32, 64, 111, 111]);
    let pixels =
        |dtype| View { dtype, layout: dense(dtype, &[32, 112, 112, 64]).layout.permute(&[0, 3, 1, 2]).unwrap() };
    let (list, rows) = (dense(I64, &[100_000]), |dtype| dense(dtype, &[100_000, 1024]));
    let stem = Window::new([3, 3]).stride([2, 2]).padding([1, 1]);
    let backward = |forward: Operation, input: View| {
        let backward = forward.backward(&TensorSpec(input.clone())).unwrap();
        let outputs = forward.lower(&[&input]).unwrap().outputs;
        let named = |name: &&str| match *name {
            "input" => input.clone(),
            "indices" => outputs[1].1.clone(),
            _ => outputs[0].1.clone(),
        };
        let inputs = backward.inputs().iter().map(named).collect();
        (backward, inputs)
    };
    vec![
        (Operation::cast(BF16), vec![matrix(I64)]),
        (Operation::cast(U8), vec![pixels(U8)]),
        (Operation::sum(1), vec![matrix(F16)]),
        (Operation::sum(0), vec![matrix(I8)]),
        (Operation::nanmean(0), vec![matrix(F32)]),
        (Operation::prod(1), vec![matrix(C32)]),
        (Operation::count_nonzero(1), vec![matrix(Bool)]),
        (Operation::aminmax(1), vec![matrix(BF16)]),
        (Operation::argmax(0), vec![dense(U8, &[5 << 30])]),
        (Operation::var_mean(0, 1.0), vec![matrix(F32)]),
        (Operation::logsumexp(1), vec![matrix(F64)]),
        (Operation::norm(1, 3.5), vec![matrix(C64)]),
        (Operation::max_pool(&Window::new([2, 2]).stride([2, 2]), None), vec![pixels(F16)]),
        (Operation::max_pool(&stem, None), vec![pixels(F16)]),
        (Operation::max_pool(&stem, Some(Indices::I64)), vec![planes(F16)]),
        (Operation::avg_pool(&stem, Divisor::TapsInInput), vec![planes(F32)]),
        (Operation::adaptive_avg_pool(&[7, 7]), vec![pixels(BF16)]),
        (Operation::fractional_max_pool(&[2, 2], &[80, 80], None), vec![planes(F32), dense(F32, &[32, 64, 2])]),
        backward(Operation::max_pool(&stem, Some(Indices::I64)), pixels(F16)),
        backward(Operation::adaptive_max_pool(&[7, 7], Some(Indices::I32)), planes(F32)),
        backward(Operation::adaptive_avg_pool(&[13, 13]), planes(F16)),
        backward(Operation::max_pool(&stem, Some(Indices::Compact)), dense(F32, &[2, 3, 9, 9])),
        backward(Operation::avg_pool(&stem, Divisor::TapsInInput), planes(BF16)),
        backward(Operation::lp_pool(&stem, 3.0), pixels(F32)),
        backward(Operation::lp_pool(&stem, f64::INFINITY), planes(F16)),
        (Operation::index_select(0), vec![matrix(F16), list.clone()]),
        (Operation::gather(1), vec![matrix(U8), matrix(I32)]),
        (Operation::index_fill(0, 1), vec![matrix(F32), list.clone()]),
        (Operation::index_copy(0), vec![matrix(F16), list.clone(), rows(F16)]),
        (Operation::index_add(0, 2), vec![matrix(BF16), list, rows(BF16)]),
        (Operation::scatter_reduce(1, Combine::Amax, true), vec![matrix(F32), matrix(U32), matrix(F32)]),
        (Operation::scatter_reduce(0, Combine::Mean, false), vec![matrix(I32), matrix(I64), matrix(I32)]),
    ]
}

fn families() -> HashSet<Arc<Kernel>> {
    let both_widths = |(operation, inputs): (_, Vec<_>)| [false, true].map(|wide| kernels(&operation, &inputs, wide));
    operations().into_iter().flat_map(both_widths).flatten().collect()
}

#[test]
fn the_families_have_every_shader_and_can_be_lowered() {
    let families = families();
    families.par_iter().for_each(|kernel| drop(code(kernel)));
    let traversal = |kernel: &Kernel| minijinja::Value::from_serialize(&kernel.traversal).get_attr("name").unwrap();
    let names = families.iter().flat_map(|it| [it.operator.kind.name().into(), traversal(it).to_string()]);
    let names: HashSet<String> = names.collect();
    let files = ["traversal", "operator"].into_iter().flat_map(|folder| {
        let files = std::fs::read_dir(format!("{}/shaders/{folder}", env!("CARGO_MANIFEST_DIR"))).unwrap();
        files.map(|file| file.unwrap().path().file_stem().unwrap().to_string_lossy().into_owned())
    });
    let unseen = BTreeSet::from_iter(files.filter(|name| !names.contains(name)));
    assert_eq!(
        Vec::from_iter(unseen),
        ["lift_each", "operator", "rank", "window"],
        "only parts of other shaders have no family"
    );
}

#[test]
fn generated_code() {
    let snapshot = |name: &str, operation, inputs: &[View]| {
        let kernel = kernels(&operation, inputs, false).find(|kernel| identifier(&kernel.label()).contains(name));
        insta::assert_snapshot!(name.to_lowercase(), code(&kernel.unwrap()));
    };
    let (table, list) = (dense(F32, &[99]), |dtype| dense(dtype, &[1 << 20]));
    snapshot("sum_rows", Operation::sum(1), &[dense(F32, &[4096, 4096])]);
    snapshot("Check", Operation::index_fill(0, 1), &[table.clone(), dense(I32, &[9])]);
    snapshot("Sort_Count", Operation::index_add(0, 1), &[table, list(I32), list(F32)]);
}

#[test]
#[ignore = "needs NVRTC"]
fn nvrtc_compiles_every_family() {
    let nvrtc = Nvrtc::load(13, 90, false).unwrap_or_else(|error| panic!("{error}"));
    families().par_iter().for_each(|kernel| {
        let label = kernel.label();
        let ptx = nvrtc.compile(&code(kernel), "PTX").unwrap_or_else(|error| panic!("{label}: {error}"));
        let ptx = String::from_utf8_lossy(&ptx);
        let quads = kernel.operands.iter().any(|it| it.packing.is_some_and(|packing| packing.unit == 16));
        assert!(!quads || ptx.contains(".v4.u32") || ptx.contains(".v4.b32"), "{label} has no 16-byte access");
        assert!(!ptx.contains(".local"), "{label} keeps values in local memory");
    });
}

#[test]
#[ignore = "needs NVRTC"]
fn nvrtc_compiles_for_older_gpus_and_without_guards() {
    let nvrtc = Nvrtc::load(13, 75, true).unwrap_or_else(|error| panic!("{error}"));
    for kernel in kernels(&Operation::mean(0), &[dense(F16, &[1 << 24])], false) {
        assert!(nvrtc.compile(&code(&kernel), "CUBIN").unwrap().starts_with(b"\x7fELF"));
    }
    let refusal = nvrtc.compile("not C++", "CUBIN").unwrap_err().to_string();
    assert!(refusal.contains("error: expected a declaration"), "{refusal}");
    let too_new = Nvrtc::load(13, 990, false).err().unwrap().to_string();
    assert!(too_new.contains("capability 99.0; install"), "{too_new}");
}
