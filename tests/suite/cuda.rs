//! An engine's own CUDA context, stream, memory and graphs.
#![allow(unsafe_code, reason = "the engine calls the driver")]

use std::sync::Arc;

use cudarc::driver::sys::{self, CUgraphInstantiate_flags, CUstreamCaptureMode};
use cudarc::driver::{CudaContext, CudaSlice, CudaStream, DevicePtr};
use longstride::{Backend, CudaHandles, DType, Device, DeviceOptions, Error, Operation, Tensor, TensorSpec, Window};

use crate::support::{CPU, noise, open, ramp, tiny_chunks};

fn cuda() -> DeviceOptions {
    DeviceOptions { backend: Some(Backend::Cuda), ..Default::default() }
}

#[test]
fn cuda_opens_or_says_what_to_install() {
    match Device::open(&cuda()) {
        Ok(device) => assert_eq!(ramp(&device, &[4]).sum(0).unwrap().to_vec::<i64>().unwrap(), [6]),
        Err(error) => {
            assert!(matches!(&error, Error::BackendUnavailable { reason, .. } if reason.contains("install")), "{error}")
        }
    }
}

#[test]
fn other_back_ends_have_no_cuda_memory() {
    let x = ramp(&CPU, &[4]);
    assert_eq!((CPU.as_cuda(), x.cuda_address()), (None, None));
    let refusal = "invalid device: it is not a device of the CUDA back end";
    // SAFETY: there are no elements.
    assert_eq!(
        unsafe { Tensor::from_cuda(&CPU, &TensorSpec::new(DType::U8, &[0]).unwrap(), 0) }.unwrap_err().to_string(),
        refusal
    );
}

/// Stands for an engine, and uses cudarc alone.
struct Engine {
    device: Device,
    stream: Arc<CudaStream>,
}

impl Engine {
    fn new(options: DeviceOptions) -> Self {
        // Without a driver this says what to install, where cudarc would panic.
        let _opened = open(cuda());
        let context = CudaContext::new(0).unwrap();
        // SAFETY: each engine uses one stream.
        unsafe { context.disable_event_tracking() };
        let stream = context.new_stream().unwrap();
        let handles = CudaHandles { context: context.cu_ctx().cast(), stream: stream.cu_stream().cast() };
        // SAFETY: the stream and its context are dropped after the device.
        let device = unsafe { Device::from_cuda(handles, &options) }.unwrap();
        assert_eq!(device.as_cuda(), Some(handles));
        Self { device, stream }
    }

    fn upload<T: bytemuck::Pod>(&self, values: &[T]) -> CudaSlice<u8> {
        self.stream.clone_htod(bytemuck::cast_slice::<T, u8>(values)).unwrap()
    }

    fn read<T: bytemuck::Pod>(&self, memory: &CudaSlice<u8>) -> Vec<T> {
        let bytes = self.stream.clone_dtoh(memory).unwrap();
        self.stream.synchronize().unwrap();
        bytemuck::pod_collect_to_vec(&bytes)
    }

    fn adopt(&self, memory: &CudaSlice<u8>, dtype: DType, first: u64, shape: &[u64]) -> Tensor {
        let address = memory.device_ptr(&self.stream).0 + first * dtype.size();
        // SAFETY: the tests keep their memory until they have read their results.
        unsafe { Tensor::from_cuda(&self.device, &TensorSpec::new(dtype, shape).unwrap(), address) }.unwrap()
    }
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn on_cuda_neighbours_in_one_allocation_are_kept() {
    for (options, first) in [(cuda(), 0), (cuda(), 13), (tiny_chunks(), 6)] {
        let (engine, mut expected) = (Engine::new(options), noise(2016));
        let memory = engine.upload(&expected);
        let [input, output] = [first, first + 999].map(|at| engine.adopt(&memory, DType::U8, at, &[999]));
        output.copy_from(&input.flip(&[0]).unwrap()).unwrap();
        let (from, to) = expected[first as usize..][..1998].split_at_mut(999);
        to.iter_mut().zip(from.iter().rev()).for_each(|(to, from)| *to = *from);
        assert_eq!(engine.read::<u8>(&memory), expected, "no flush is needed");

        let astride = engine.adopt(&memory, DType::U8, first + 998, &[999]);
        assert_eq!(astride.copy_from(&input), Err(Error::Overlap { output: "destination", other: "source" }));
    }
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn on_cuda_an_output_of_many_chunks_has_one_address() {
    let engine = Engine::new(tiny_chunks());
    let output = ramp(&engine.device, &[1000]).cast(DType::F32).unwrap().slice(0, 10.., 1).unwrap();
    let (address, memory) = (output.cuda_address().unwrap(), engine.upload(&[0f32; 990]));
    let copy = memory.device_ptr(&engine.stream).0;
    // SAFETY: both hold 990 elements.
    unsafe { sys::cuMemcpyAsync(copy, address, memory.len(), engine.stream.cu_stream()) }.result().unwrap();
    assert_eq!(engine.read::<f32>(&memory), Vec::from_iter((10..1000).map(|at| at as f32)));
    assert_eq!(output.chunk_count(), 16);

    // SAFETY: the output holds the elements, and the other addresses are refused.
    let adopt = |address| unsafe { Tensor::from_cuda(&engine.device, &output.spec(), address) };
    assert!(matches!(adopt(address).unwrap().copy_from(&output), Err(Error::Overlap { .. })));
    for address in [0, address + 2, u64::MAX - 3] {
        assert!(matches!(adopt(address), Err(Error::InvalidArgument { argument: "address", .. })));
    }
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn on_cuda_a_graph_replays_prepared_operations() {
    const LEN: u64 = 6000;
    let engine = Engine::new(cuda());
    let (mut indices, totals) = (engine.upload(&[0i32; LEN as usize]), engine.upload(&[0u32; 4]));
    let (index, table) = (engine.adopt(&indices, DType::I32, 0, &[LEN]), engine.adopt(&totals, DType::U32, 0, &[4]));
    let (ones, peaks) =
        (Tensor::from_slice(&engine.device, &[LEN], &[1u32; LEN as usize]).unwrap(), ramp(&engine.device, &[2]));
    let mut count = Operation::index_add(0, 1).prepare(&[&table, &index, &ones], &[]).unwrap();
    let mut pool = Operation::max_pool(&Window::new([2]).stride([2]), None).prepare(&[&table], &[&peaks]).unwrap();
    let scratch = Tensor::zeros(&engine.device, DType::U8, &[count.scratch_bytes() + pool.scratch_bytes()]).unwrap();
    [&mut count, &mut pool].into_iter().for_each(|prepared| prepared.set_scratch(&scratch).unwrap());

    let mut unused = Operation::index_add(0, 2).prepare(&[&table, &index, &ones], &[]).unwrap();
    unused.set_scratch(&Tensor::zeros(&engine.device, DType::U8, &[unused.scratch_bytes()]).unwrap()).unwrap();

    // In this mode the driver ends the capture if this thread allocates, frees or waits.
    let before = engine.device.memory().peak;
    engine.stream.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL).unwrap();
    count.run().unwrap();
    drop(unused);
    pool.run().unwrap();
    for refused in [table.sum(0).map(drop), table.to_bytes().map(drop), engine.device.wait()] {
        assert!(matches!(refused, Err(Error::InvalidArgument { argument: "stream", .. })), "{refused:?}");
    }
    let graph = engine.stream.end_capture(CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH);
    let graph = graph.unwrap().unwrap();
    assert_eq!(engine.device.memory().peak, before);
    assert_eq!(engine.read::<u32>(&totals), [0; 4], "capturing runs nothing");

    let bad = Err(Error::IndexOutOfRange { operation: "index_add", value: 4, position: 4, valid: 0..4 });
    for (periods, outcome, expected) in [(&[3][..], Ok(()), [2000, 2000]), (&[5, 2], bad, [5000, 2000])] {
        for period in periods {
            let values = Vec::from_iter((0..LEN as i32).map(|at| at % period));
            engine.stream.memcpy_htod(bytemuck::cast_slice::<_, u8>(&values), &mut indices).unwrap();
            graph.launch().unwrap();
        }
        assert_eq!(engine.device.wait(), outcome);
        assert_eq!(peaks.to_vec::<u32>().unwrap(), expected);
    }
    assert_eq!(engine.read::<u32>(&totals), [5000, 5000, 2000, 0]);
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn on_cuda_a_failure_in_a_replay_reaches_what_came_from_it_and_ends_with_the_next() {
    let engine = Engine::new(cuda());
    let device = &engine.device;
    let [index, rows, copies] = [(); 3].map(|()| ramp(device, &[2]));
    let mut calls = [
        Operation::index_select(0).prepare(&[&ramp(device, &[5]), &index], &[&rows]).unwrap(),
        Operation::cast(DType::U32).prepare(&[&rows], &[&copies]).unwrap(),
    ];
    for call in &mut calls {
        call.set_scratch(&Tensor::zeros(device, DType::U8, &[call.scratch_bytes()]).unwrap()).unwrap();
    }
    engine.stream.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL).unwrap();
    calls.iter().for_each(|call| call.run().unwrap());
    let graph = engine.stream.end_capture(CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH);
    let graph = graph.unwrap().unwrap();

    let answers = [[1u32, 5], [4, 2], [6, 0], [3, 3]].map(|request| {
        index.copy_from(&Tensor::from_slice(device, &[2], &request).unwrap()).unwrap();
        graph.launch().unwrap();
        copies.cast(DType::U32).unwrap()
    });
    let bad = |value, position| Err(Error::IndexOutOfRange { operation: "index_select", value, position, valid: 0..5 });
    assert_eq!(answers.map(|it| it.to_vec::<u32>()), [bad(5, 1), Ok(vec![4, 2]), bad(6, 0), Ok(vec![3, 3])]);
    assert_eq!(device.wait(), Ok(()));
}
