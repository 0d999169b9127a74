//! Kernels that have every shader between them, for the tests of each compiler.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use crate::kernel::{Features, Kernel};
use crate::layout::{Layout, View};
use crate::plan::tests::pretend_request;
use crate::plan::{Plan, Request, Target, plan};
use crate::{Combine, DType, DType::*, Dims, Divisor, Error, Indices, Operation, TensorSpec, Tuning, Window};
use crate::{Expr, LossOptions, LossReduction, NormOptions, ScanOptions, SegmentOptions, SoftmaxOptions, TopkOptions};

pub(crate) const EVERY_FEATURE: Features =
    Features { int64: true, float64: true, native_half: true, strict_math: true };

/// WebGPU's default limits, with no optional feature.
pub(super) fn portable() -> Target {
    Target {
        storage_bindings: 8,
        binding_bytes: 1 << 30,
        binding_alignment: 256,
        workgroups_per_dimension: 65_535,
        workgroup_bytes: 16 << 10,
        largest_workgroup: 256,
        scarce_workgroup_memory: true,
        twin_bindings: false,
        features: Features::default(),
        slow_compiler: false,
        force_wide: false,
        tuning: Tuning::default(),
    }
}

/// The limits of Metal and DX12, with `features`, and the large workgroups and twin bindings of desktop Vulkan.
pub(crate) fn accelerated(features: Features) -> Target {
    let vulkan = Target { largest_workgroup: 1024, twin_bindings: true, ..portable() };
    Target { storage_bindings: 28, binding_alignment: 32, workgroup_bytes: 32 << 10, features, ..vulkan }
}

pub(crate) fn dense(dtype: DType, shape: &[u64]) -> View {
    View { dtype, layout: Layout::dense(shape).unwrap() }
}

/// The plan of one operation. It has none if it needs f64 arithmetic and `target` has not.
fn plan_of(operation: &Operation, inputs: &[View], target: &Target) -> Option<Plan> {
    let request = Request { fresh: false, ..pretend_request(operation, inputs).0 };
    match plan(&request, target) {
        Err(Error::MissingFeature { .. }) if inputs[0].dtype == F64 && !target.features.float64 => None,
        plan => Some(plan.unwrap()),
    }
}

pub(super) fn kernels_in(plans: impl IntoIterator<Item = Plan>) -> impl Iterator<Item = Arc<Kernel>> {
    plans.into_iter().flat_map(|plan| plan.dispatches).map(|dispatch| dispatch.kernel)
}

pub(crate) fn kernels(operation: &Operation, inputs: &[View], target: &Target) -> Vec<Arc<Kernel>> {
    kernels_in(plan_of(operation, inputs, target)).collect()
}

fn planes(dtype: DType) -> View {
    dense(dtype, &[32, 64, 111, 111])
}

fn pixels(dtype: DType) -> View {
    View { dtype, layout: dense(dtype, &[32, 112, 112, 64]).layout.permute(&[0, 3, 1, 2]).unwrap() }
}

fn stem() -> Window {
    Window::new([3, 3]).stride([2, 2]).padding([1, 1])
}

/// With the backward passes of [`differentiated`], these have every traversal and every operator.
pub(crate) fn operations() -> Vec<(Operation, Vec<View>)> {
    operations_on(|view| view)
}

/// The same on other tensors. A backward pass is made for what `resize` gives.
pub(crate) fn operations_on(resize: impl Fn(View) -> View + Copy) -> Vec<(Operation, Vec<View>)> {
    let matrix = |dtype| dense(dtype, &[8192, 1024]);
    let (list, rows) = (dense(I64, &[100_000]), |dtype| dense(dtype, &[100_000, 1024]));
    let plain = [
        (Operation::cast(BF16), vec![matrix(I64)]),
        (Operation::cast(U8), vec![pixels(U8)]),
        (Operation::cast(F16), vec![dense(F32, &[1001])]),
        (Operation::sum(1), vec![matrix(F16)]),
        (Operation::sum(0), vec![matrix(I8)]),
        (Operation::nanmean(0), vec![matrix(F32)]),
        (Operation::prod(1), vec![matrix(C32)]),
        (Operation::count_nonzero(1), vec![matrix(Bool)]),
        (Operation::aminmax(1), vec![matrix(BF16)]),
        (Operation::argmax(0), vec![dense(U8, &[5 << 30])]),
        (Operation::var_mean(0, 1.0), vec![matrix(F32)]),
        (Operation::var_mean(Dims::from(1).dtype(F32), 1.0), vec![matrix(I64)]),
        (Operation::std(1, 1.0), vec![matrix(F64)]),
        (Operation::nanvar(1, 1.0), vec![matrix(BF16)]),
        (Operation::nanstd(0, 1.0), vec![matrix(C64)]),
        (Operation::logsumexp(1), vec![matrix(F64)]),
        (Operation::norm(0, 3.0), vec![matrix(BF16)]),
        (Operation::norm(1, 3.5), vec![matrix(C64)]),
        (Operation::max_pool(&Window::new([2, 2]).stride([2, 2]), None), vec![pixels(F16)]),
        (Operation::max_pool(&stem(), None), vec![pixels(F16)]),
        (Operation::max_pool(&stem(), Some(Indices::I64)), vec![planes(F16)]),
        (Operation::avg_pool(&stem(), Divisor::TapsInInput), vec![planes(F32)]),
        (Operation::adaptive_avg_pool(&[7, 7]), vec![pixels(BF16)]),
        (Operation::adaptive_max_pool(&[20, 20], Some(Indices::Compact)), vec![planes(F16)]),
        (Operation::fractional_max_pool(&[2, 2], &[80, 80], None), vec![planes(F32), dense(F32, &[32, 64, 2])]),
        (Operation::index_select(0), vec![matrix(F16), list.clone()]),
        (Operation::gather(1), vec![matrix(U8), matrix(I32)]),
        (Operation::index_fill(0, 1), vec![matrix(F32), list.clone()]),
        (Operation::index_copy(0), vec![matrix(F16), list.clone(), rows(F16)]),
        (Operation::index_add(0, 2), vec![matrix(BF16), list.clone(), rows(BF16)]),
        (Operation::index_add(0, 2), vec![dense(C64, &[99]), list, dense(C64, &[100_000])]),
        (
            Operation::index_reduce(0, Combine::Prod, true),
            vec![dense(F32, &[99]), dense(I64, &[50]), dense(F32, &[50])],
        ),
        (Operation::scatter_reduce(1, Combine::Amax, true), vec![matrix(F32), matrix(U32), matrix(F32)]),
        (Operation::scatter(1), vec![matrix(F16), matrix(I32), matrix(F16)]),
        (Operation::scatter_add(1), vec![matrix(BF16), matrix(I64), matrix(BF16)]),
        (Operation::max_unpool(&[128]), vec![matrix(F32), matrix(I64)]),
        (Operation::scatter(0), vec![matrix(F16), matrix(I64), matrix(F16)]),
        (Operation::scatter_reduce(0, Combine::Mean, false), vec![matrix(I32), matrix(I64), matrix(I32)]),
    ];
    let forward = plain.into_iter().chain(scans_and_segments()).chain(sorts());
    let resized = |(operation, inputs): (_, Vec<View>)| (operation, inputs.into_iter().map(resize).collect());
    forward.map(resized).chain(fused(resize)).collect()
}

/// Each strategy of a sort, entries of each width, and sums by buckets.
fn sorts() -> Vec<(Operation, Vec<View>)> {
    let smallest = TopkOptions::from(1).largest(false).dtype(I32);
    let vector = |dtype, len| dense(dtype, &[len]);
    vec![
        (Operation::sort(1), vec![dense(F32, &[1 << 14, 100])]),
        (Operation::sort(1), vec![dense(I64, &[1 << 12, 100])]),
        (Operation::sort(1), vec![dense(F16, &[128, 20_000])]),
        (Operation::argsort(0), vec![vector(F64, 1 << 20)]),
        (Operation::sort(0), vec![vector(U8, 3 << 26)]),
        (Operation::topk(8, 1), vec![dense(BF16, &[1 << 16, 256])]),
        (Operation::topk(50, smallest), vec![dense(F32, &[256, 128_256])]),
        (Operation::topk(1000, 1), vec![dense(I64, &[512, 20_000])]),
        (Operation::index_add(0, 1), vec![vector(F32, 1 << 22), vector(I64, 1 << 22), vector(F32, 1 << 22)]),
        (Operation::index_add(0, 1), vec![vector(BF16, 1 << 19), vector(I32, 1 << 25), vector(BF16, 1 << 25)]),
    ]
}

/// Scans with and without teams, splits and carries, and segments of rows, of single elements and through an order.
fn scans_and_segments() -> Vec<(Operation, Vec<View>)> {
    let ordered = Operation::segment_reduce(SegmentOptions::from(0).order(true), Combine::Amax);
    vec![
        (Operation::cumsum(0), vec![dense(F32, &[1 << 24])]),
        (Operation::cumsum(ScanOptions::from(1).exclusive(true).reverse(true)), vec![dense(BF16, &[4096, 1001])]),
        (Operation::cumsum(0), vec![dense(Bool, &[5 << 26])]),
        (Operation::cumprod(0), vec![dense(C64, &[32, 5 << 20])]),
        (Operation::logcumsumexp(1), vec![dense(F16, &[32, 4096, 1024])]),
        (Operation::cummax(1), vec![dense(F16, &[512, 10_000])]),
        (Operation::cummin(0), vec![dense(I64, &[100, 3])]),
        (Operation::segment_reduce(0, Combine::Mean), vec![dense(BF16, &[1 << 20, 64]), dense(I64, &[1001])]),
        (Operation::segment_reduce(0, Combine::Mean), vec![dense(I32, &[5 << 26]), dense(U32, &[1 << 20])]),
        (ordered, vec![dense(F32, &[1 << 20, 3]), dense(I32, &[1 << 18]), dense(I64, &[1 << 20])]),
    ]
}

/// Expressions with every function, and normalisations on the chip and in two stages.
fn fused(resize: impl Fn(View) -> View + Copy) -> Vec<(Operation, Vec<View>)> {
    let [a, b] = Expr::inputs();
    let floats = a.pow(&b).min(a.erf() / b.tanh()).max(a.log().sigmoid() - b.abs().rsqrt());
    let integers = (a.less(&b) | !a.equal(3)).select(&a * &b, a.abs().min(-&b)).cast(F32);
    let (matrix, row) = (|dtype| dense(dtype, &[8192, 1024]), |dtype| dense(dtype, &[1024]));
    let norm = NormOptions::new(1e-5).weight(true).statistics(true);
    let loss =
        Operation::cross_entropy(LossOptions::from(LossReduction::Mean).weight(true).smoothing(0.1).statistics(true));
    let with_backward = [
        (Operation::layer_norm(1, norm), vec![matrix(F32), row(F32)]),
        (loss, vec![matrix(BF16), dense(I64, &[8192]), row(F32)]),
        (Operation::layer_norm(1, norm.bias(true)), vec![dense(BF16, &[1 << 16, 1024]), row(BF16), row(BF16)]),
    ];
    let mut all = vec![
        (Operation::map(&floats).unwrap(), vec![matrix(F32), row(F32)]),
        (Operation::map(floats).unwrap(), vec![matrix(F64), row(F64)]),
        (Operation::argmax(0).of(integers).unwrap(), vec![matrix(I32), matrix(I32)]),
        (Operation::softmax(SoftmaxOptions::from(-1).scale(0.5)), vec![planes(F16)]),
        (Operation::log_softmax(1), vec![dense(BF16, &[4096, 50_257])]),
        (Operation::softmax(1), vec![dense(F16, &[100_001, 3])]),
        (Operation::softmax(1), vec![dense(BF16, &[100_001, 13])]),
        (Operation::softmax(1), vec![dense(F16, &[2, 19, 65_536])]),
        (Operation::cross_entropy(LossOptions::from(LossReduction::None)), vec![matrix(F16), dense(I32, &[8192])]),
        (Operation::rms_norm(1, norm.argument(true)).of(&a + &b).unwrap(), vec![matrix(BF16), matrix(BF16), row(F32)]),
        (Operation::batch_norm(norm).then(&a * a.sigmoid()).unwrap(), vec![pixels(BF16), dense(F32, &[64])]),
    ];
    let forward_only = all.len();
    all.extend(with_backward);
    all.iter_mut().flat_map(|(_, inputs)| inputs).for_each(|view| *view = resize(view.clone()));
    let backward = all[forward_only..].iter().map(|(operation, inputs)| backward_by_name(operation, inputs).unwrap());
    all.extend(Vec::from_iter(backward));
    let (matrix, list) = (|dtype| resize(matrix(dtype)), resize(dense(I64, &[8192])));
    let by_index = Operation::index_reduce(0, Combine::Amax, false).backward(&TensorSpec(matrix(F32))).unwrap();
    let inputs = by_index.inputs().iter().map(|&name| if name == "index" { list.clone() } else { matrix(F32) });
    all.push((by_index.clone(), inputs.collect()));
    all
}

/// The backward pass of a normalisation, and its inputs. The gradient is like the first output.
pub(crate) fn backward_by_name(operation: &Operation, inputs: &[View]) -> crate::Result<(Operation, Vec<View>)> {
    let outputs = operation.lower(&Vec::from_iter(inputs))?.outputs;
    let mut views: HashMap<&str, View> = operation.inputs().iter().copied().zip(inputs.iter().cloned()).collect();
    views.insert("grad", outputs[0].1.clone());
    views.extend(outputs);
    let backward = operation.backward(&TensorSpec(inputs[0].clone()))?;
    let inputs = backward.inputs().iter().map(|name| views[name].clone()).collect();
    Ok((backward, inputs))
}

pub(crate) fn differentiated() -> Vec<(Operation, View)> {
    vec![
        (Operation::max_pool(&stem(), Some(Indices::I64)), pixels(F16)),
        (Operation::adaptive_max_pool(&[7, 7], Some(Indices::I32)), planes(F32)),
        (Operation::adaptive_avg_pool(&[13, 13]), planes(F16)),
        (Operation::max_pool(&stem(), Some(Indices::Compact)), dense(F32, &[2, 3, 9, 9])),
        (Operation::max_pool(&Window::new([9, 9]).stride([1, 1]), Some(Indices::I32)), planes(BF16)),
        (Operation::avg_pool(&stem(), Divisor::TapsInInput), planes(BF16)),
        (Operation::lp_pool(&stem(), 3.0), pixels(F32)),
        (Operation::lp_pool(&stem(), f64::INFINITY), planes(F16)),
    ]
}

/// The backward pass of a pool, and its inputs among `input` and the pool's `outputs`.
pub(crate) fn backward<T: Clone>(pool: &Operation, view: &View, input: &T, outputs: &[T]) -> (Operation, Vec<T>) {
    let backward = pool.backward(&TensorSpec(view.clone())).unwrap();
    let named = |name: &&str| match *name {
        "input" => input.clone(),
        "indices" => outputs[1].clone(),
        _ => outputs[0].clone(),
    };
    let inputs = backward.inputs().iter().map(named).collect();
    (backward, inputs)
}

/// Every family, narrow and wide.
pub(crate) fn families(target: &Target) -> HashSet<Arc<Kernel>> {
    kernels_in(family_plans(target)).collect()
}

pub(super) fn family_plans(target: &Target) -> Vec<Plan> {
    narrow_and_wide(operations(), differentiated(), target)
}

/// The plans of `operations`, and of the backward passes of `pools`.
fn narrow_and_wide(
    mut operations: Vec<(Operation, Vec<View>)>,
    pools: Vec<(Operation, View)>,
    target: &Target,
) -> Vec<Plan> {
    let widths = [false, true].map(|force_wide| Target { force_wide, ..target.clone() });
    for (pool, input) in pools {
        let outputs = Vec::from_iter(pool.lower(&[&input]).unwrap().outputs.into_iter().map(|(_, view)| view));
        operations.push(backward(&pool, &input, &input, &outputs));
    }
    let planned = |target| operations.iter().filter_map(move |(operation, inputs)| plan_of(operation, inputs, target));
    widths.iter().flat_map(planned).collect()
}

/// Each traversal, small and large, on eight dimensions of which no two can be merged.
pub(super) fn highest_rank_plans(target: &Target) -> Vec<Plan> {
    let cube = |side| Window::new([side; 3]).stride([2; 3]).padding([1; 3]);
    // Its coordinates are u32 pairs.
    let far_apart = Window::new([2; 3]).stride([1, 1, 1 << 30]).dilation([2; 3]);
    let (mut operations, mut pools) = (Vec::new(), Vec::new());
    for (shape, dtype) in [([2, 2, 2, 2, 2, 3, 3, 3], F32), ([2, 3, 2, 3, 2, 33, 35, 37], F16)] {
        let sliced = |dtype| {
            let layout = Layout::dense(&shape.map(|len| len + 1)).unwrap();
            View { dtype, layout: Layout { shape: shape.into(), ..layout } }
        };
        let reversed = View { dtype, layout: sliced(dtype).layout.permute(&[7, 6, 5, 4, 3, 2, 1, 0]).unwrap() };
        let (x, index) = (sliced(dtype), sliced(I64));
        operations.extend([
            (Operation::cast(U8), vec![x.clone()]),
            (Operation::cast(dtype), vec![reversed]),
            (Operation::sum([0, 2, 4, 6]), vec![x.clone()]),
            (Operation::argmax([0, 1, 2, 3, 4, 5, 6, 7]), vec![x.clone()]),
            (Operation::cumsum(7), vec![x.clone()]),
            (Operation::cummax(0), vec![x.clone()]),
            (Operation::segment_reduce(6, Combine::Mean), vec![x.clone(), dense(I64, &[3])]),
            (Operation::gather(7), vec![x.clone(), index.clone()]),
            (Operation::index_select(0), vec![x.clone(), dense(I64, &[9])]),
        ]);
        for dim in [0, 7] {
            for write in [
                Operation::scatter(dim),
                Operation::scatter_add(dim),
                Operation::scatter_reduce(dim, Combine::Prod, true),
            ] {
                operations.push((write, vec![x.clone(), index.clone(), x.clone()]));
            }
        }
        for pool in [
            Operation::max_pool(&cube(3), Some(Indices::I64)),
            Operation::max_pool(&cube(3), Some(Indices::Compact)),
            Operation::max_pool(&far_apart, Some(Indices::I64)),
            Operation::avg_pool(&cube(3), Divisor::TapsInInput),
            Operation::avg_pool(&far_apart, Divisor::TapsInInput),
            Operation::lp_pool(&cube(4), 3.0),
            Operation::adaptive_max_pool(&[2, 4, 5], Some(Indices::I32)),
        ] {
            operations.push((pool.clone(), vec![x.clone()]));
            pools.push((pool, x.clone()));
        }
    }
    narrow_and_wide(operations, pools, target)
}

#[test]
fn a_new_constant_compiles_nothing() {
    let with = |constant: f64| {
        let [x] = Expr::inputs();
        let norm = Operation::layer_norm(1, NormOptions::new(constant)).of(&x * constant + 2.0).unwrap();
        let all = [
            norm,
            Operation::softmax(SoftmaxOptions::from(1).scale(constant)),
            Operation::map(x.pow(constant)).unwrap(),
        ];
        all.map(|operation| kernels(&operation, &[dense(F16, &[512, 512])], &portable()))
    };
    assert!([0.0, 1.0, 2.0].into_iter().all(|constant| with(constant) == with(0.3)));
}

#[test]
fn the_families_have_every_shader() {
    let mut names = HashSet::new();
    for kernel in families(&accelerated(EVERY_FEATURE)) {
        let traversal = minijinja::Value::from_serialize(&kernel.traversal);
        names.extend(["name", "pass", "step"].map(|field| traversal.get_attr(field).unwrap().to_string()));
        names.extend(kernel.operator.iter().map(|operator| operator.describe().shader.to_string()));
    }
    let files = ["traversal", "operator", "index", "sort"].into_iter().flat_map(|folder| {
        let files = std::fs::read_dir(format!("{}/shaders/{folder}", env!("CARGO_MANIFEST_DIR"))).unwrap();
        files.map(|file| file.unwrap().path().file_stem().unwrap().to_string_lossy().into_owned())
    });
    let unseen = BTreeSet::from_iter(files.filter(|name| !names.contains(name)));
    assert_eq!(
        Vec::from_iter(unseen),
        [
            "box",
            "carry",
            "cell",
            "digit",
            "entry",
            "find",
            "lift_each",
            "look_up",
            "operator",
            "refold",
            "source",
            "tree",
            "update"
        ],
        "only parts of other shaders have no family"
    );
}
