//! Every family of kernels on a GPU, narrow and wide, beside wgpu. compute-sanitizer runs this too.

use crate::kernel::tests::families::{backward, differentiated, operations_on};
use crate::layout::View;
use crate::{Backend, DType, Device, DeviceOptions, Error, Operation, Tensor};

/// Scattered whole numbers, or indices that are valid along every dimension of the tests' tables.
fn filled(device: &Device, name: &str, View { dtype, layout }: &View) -> Tensor {
    let values = if name.starts_with("ind") || ["target", "order"].contains(&name) { 99 } else { 256 };
    let block =
        Vec::from_iter((0..1_000_003u64).map(|at| ((at.pow(2).wrapping_mul(0x9e37_79b9) >> 24) % values) as u8));
    let bytes = Tensor::from_pieces(device, DType::I8, &[layout.span().end], |_, bytes| {
        bytes.chunks_mut(block.len()).for_each(|part| part.copy_from_slice(&block[..part.len()]));
        Ok::<_, Error>(())
    });
    bytes.unwrap().cast(*dtype).unwrap().as_strided(&layout.shape, &layout.strides, 0).unwrap()
}

/// Offsets of segments that grow longer, along a dimension of `len`.
fn offsets(device: &Device, View { dtype, layout }: &View, len: u64) -> Tensor {
    let count = layout.len();
    let values = Vec::from_iter((1..=count).map(|at| (at * at / count * len / count) as i64));
    Tensor::from_slice(device, &[count], &values).unwrap().cast(*dtype).unwrap()
}

/// Runs into new tensors and into given ones, which take different kernels where indices are checked.
fn results(operation: &Operation, inputs: &[Tensor]) -> Vec<Tensor> {
    let outputs = operation.run(&Vec::from_iter(inputs)).unwrap();
    operation.run_into(&Vec::from_iter(inputs), &Vec::from_iter(&outputs)).unwrap();
    if outputs.is_empty() { inputs[..1].to_vec() } else { outputs }
}

/// Selections and integers must have the same bits. Floating-point arithmetic may round differently.
fn assert_agreement(devices: &[Device; 2], run: impl Fn(&Device) -> Vec<Tensor>) {
    let [(on_cuda, plan), (on_wgpu, _)] = devices.each_ref().map(|device| crate::explain(|| run(device)));
    let rounds =
        ["sum ", "sums ", "product ", "moments ", "softmax ", "map "].iter().any(|operator| plan.contains(operator));
    for (ours, theirs) in on_cuda.iter().zip(&on_wgpu) {
        let same = ours.to_bytes().unwrap() == theirs.to_bytes().unwrap();
        assert!(same || (rounds && !ours.dtype().is_integral()), "{plan}");
    }
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn on_cuda_every_family_runs_and_selects_as_on_wgpu() {
    // Most of the time goes on compiling, which threads share.
    for wide in [false, true] {
        let devices = &devices(wide);
        std::thread::scope(|threads| {
            calls(1).for_each(|call| drop(threads.spawn(move || assert_agreement(devices, call))))
        });
    }
}

// The race checker follows every access to workgroup memory, which takes too long on the whole tensors. It also loses
// track of launches while other threads use the driver.
#[test]
#[ignore = "needs an NVIDIA GPU"]
fn on_cuda_small_tensors_of_every_narrow_family_select_as_on_wgpu() {
    let devices = devices(false);
    calls(32).for_each(|call| assert_agreement(&devices, call));
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn on_cuda_small_tensors_of_every_wide_family_select_as_on_wgpu() {
    let devices = devices(true);
    calls(32).for_each(|call| assert_agreement(&devices, call));
}

fn devices(wide: bool) -> [Device; 2] {
    let open = |backend| Device::open(&DeviceOptions { backend: Some(backend), wide, ..Default::default() });
    [Backend::Cuda, Backend::Wgpu].map(|backend| open(backend).unwrap())
}

type Call = Box<dyn Fn(&Device) -> Vec<Tensor> + Send>;

/// Each family, on tensors that are `shrinking` times shorter where their first dimension allows that.
fn calls(shrinking: u64) -> impl Iterator<Item = Call> {
    let shrunk = move |mut view: View| {
        // A short vector has the weights of columns or channels, which stay.
        if view.layout.len() > 1024 && view.layout.shape[0].is_multiple_of(shrinking) {
            view.layout.shape[0] /= shrinking;
        }
        view
    };
    let forward = operations_on(shrunk).into_iter().map(move |(operation, views)| -> Call {
        Box::new(move |device| {
            let inputs = operation.inputs().iter().zip(&views).map(|(&name, view)| match name {
                "offsets" => offsets(device, view, views[0].layout.shape[0]),
                _ => filled(device, name, view),
            });
            results(&operation, &Vec::from_iter(inputs))
        })
    });
    forward.chain(differentiated().into_iter().map(move |(pool, view)| -> Call {
        let view = shrunk(view);
        Box::new(move |device| {
            let input = filled(device, "input", &view);
            let (operation, inputs) = backward(&pool, &view, &input, &pool.run(&[&input]).unwrap());
            results(&operation, &inputs)
        })
    }))
}
