//! An engine's own device and buffers.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use longstride::wgpu::util::DeviceExt;
use longstride::wgpu::{self, BufferUsages};
use longstride::{
    BufferRange, DType, Device, DeviceOptions, Error, Operation, Prepared, Tensor, TensorSpec, Window, explain,
};

use crate::support::{CPU, noise, ramp, tiny_chunks};

/// Stands for an engine, and uses wgpu alone.
pub struct Engine {
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
}

impl Engine {
    pub fn new() -> Self {
        Self::with_limits(wgpu::Limits::default())
    }

    pub fn with_limits(required_limits: wgpu::Limits) -> Self {
        let adapter = pollster::block_on(wgpu::Instance::default().request_adapter(&Default::default()));
        let adapter = adapter.expect("no adapter: install your GPU's driver, or Debian's mesa-vulkan-drivers");
        let descriptor = wgpu::DeviceDescriptor { required_limits, ..Default::default() };
        let (device, queue) = pollster::block_on(adapter.request_device(&descriptor)).unwrap();
        Self { device, queue }
    }

    pub fn adopt(&self, options: DeviceOptions) -> longstride::Result<Device> {
        Device::from_wgpu(&self.device, &self.queue, &options)
    }

    pub fn buffer(&self, contents: &[u8]) -> wgpu::Buffer {
        let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC;
        self.device.create_buffer_init(&wgpu::util::BufferInitDescriptor { label: None, contents, usage })
    }

    pub fn empty_buffer(&self, size: u64, usage: BufferUsages) -> wgpu::Buffer {
        self.device.create_buffer(&wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false })
    }

    pub fn encoded(&self, prepared: &Prepared) -> wgpu::CommandBuffer {
        let mut encoder = self.device.create_command_encoder(&Default::default());
        prepared.encode(&mut encoder).unwrap();
        encoder.finish()
    }

    pub fn read(&self, buffer: &wgpu::Buffer) -> Vec<u8> {
        let staging = self.empty_buffer(buffer.size(), BufferUsages::MAP_READ | BufferUsages::COPY_DST);
        let mut encoder = self.device.create_command_encoder(&Default::default());
        encoder.copy_buffer_to_buffer(buffer, 0, &staging, 0, None);
        self.queue.submit([encoder.finish()]);
        staging.map_async(wgpu::MapMode::Read, .., Result::unwrap);
        self.device.poll(wgpu::PollType::wait_indefinitely()).unwrap();
        staging.get_mapped_range(..).unwrap().to_vec()
    }
}

/// One dimension over `(buffer, offset, len)` ranges.
pub fn adopt(device: &Device, dtype: DType, ranges: &[(&wgpu::Buffer, u64, u64)]) -> longstride::Result<Tensor> {
    let ranges = Vec::from_iter(ranges.iter().map(|&(buffer, offset, len)| BufferRange { buffer, offset, len }));
    Tensor::from_wgpu(device, dtype, &[ranges.iter().map(|range| range.len).sum()], &ranges)
}

#[test]
fn uneven_ranges_at_odd_offsets_are_read_and_written_exactly() {
    let (engine, before) = (Engine::new(), noise(2000));
    let parts = [(1, 3, 301), (0, 701, 1), (0, 0, 0), (0, 1, 130), (1, 305, 695)];
    for options in [DeviceOptions::default(), tiny_chunks()] {
        let device = engine.adopt(options).unwrap();
        let buffers = [engine.buffer(&before), engine.buffer(&before)];
        let x = adopt(&device, DType::F16, &parts.map(|(at, offset, len)| (&buffers[at], offset, len))).unwrap();
        let bytes = || {
            parts
                .iter()
                .flat_map(|&(at, offset, len)| (2 * offset..2 * (offset + len)).map(move |byte| (at, byte as usize)))
        };
        assert_eq!(x.to_bytes().unwrap(), Vec::from_iter(bytes().map(|(_, byte)| before[byte])));

        let new = noise(2 * x.len());
        x.copy_from(&Tensor::from_bytes(&device, DType::F16, x.shape(), &new).unwrap()).unwrap();
        device.flush().unwrap();
        let mut expected = [before.clone(), before.clone()];
        bytes().zip(new).for_each(|((at, byte), value)| expected[at][byte] = value);
        assert_eq!(buffers.map(|buffer| engine.read(&buffer)), expected);
    }
}

#[test]
fn input_and_output_may_meet_inside_one_word() {
    let (engine, mut expected) = (Engine::new(), noise(604));
    let (device, buffer) = (engine.adopt(Default::default()).unwrap(), engine.buffer(&expected));
    let [input, output] = [1, 302].map(|offset| adopt(&device, DType::U8, &[(&buffer, offset, 301)]).unwrap());
    output.copy_from(&input.flip(&[0]).unwrap()).unwrap();
    // What is recorded is submitted when the device goes.
    drop((input, output, device));
    expected.copy_within(1..302, 302);
    expected[302..603].reverse();
    assert_eq!(engine.read(&buffer), expected);
}

#[test]
fn one_plan_serves_tensors_anywhere_in_a_pooled_buffer() {
    let (engine, pool) = (Engine::new(), Operation::max_pool(&Window::new([3, 3]).stride([2, 2]), None));
    let device = engine.adopt(Default::default()).unwrap();
    let buffer = engine.buffer(bytemuck::cast_slice(&Vec::from_iter(0..4096u32)));
    let channels_last = TensorSpec::new(DType::U32, &[2, 5, 5]).unwrap().with_strides(&[1, 10, 2]).unwrap();
    let pooled = pool.outputs(&[&channels_last]).unwrap().remove(0);
    let plans = [(0, 256), (1024, 512), (8192, 15360)].map(|(x_at, y_at)| {
        let x = Tensor::from_wgpu_buffer(&device, &channels_last, &buffer, x_at).unwrap();
        let y = Tensor::from_wgpu_buffer(&device, &pooled, &buffer, y_at).unwrap();
        let (result, plan) = explain(|| pool.run_into(&[&x], &[&y]));
        let expected = ramp(&CPU, &[4096]).as_strided(x.shape(), x.strides(), x_at / 4).unwrap();
        assert_eq!(result.and_then(|()| y.to_bytes()), pool.run(&[&expected]).unwrap()[0].to_bytes());
        plan
    });
    assert!(plans.iter().all(|plan| *plan == plans[0]), "{plans:#?}");
    let misaligned = Tensor::from_wgpu_buffer(&device, &pooled, &buffer, 2).unwrap_err();
    assert_eq!(misaligned.to_string(), "invalid byte_offset: 2 is not a multiple of 4, the size of u32");
}

#[test]
fn an_engine_reads_our_outputs_from_their_buffers() {
    let engine = Engine::new();
    let device = engine.adopt(tiny_chunks()).unwrap();
    let output = ramp(&device, &[150]).flip(&[0]).unwrap().contiguous().unwrap();
    device.flush().unwrap();
    let bytes = |it: BufferRange| engine.read(it.buffer)[4 * it.offset as usize..][..4 * it.len as usize].to_vec();
    let bytes = Vec::from_iter(output.wgpu_ranges().unwrap().into_iter().flat_map(bytes));
    assert_eq!(bytemuck::pod_collect_to_vec::<u8, u32>(&bytes), Vec::from_iter((0..150).rev()));
    assert!(ramp(&CPU, &[1]).wgpu_ranges().is_none());
}

#[test]
fn a_range_may_be_larger_than_a_binding() {
    let engine = Engine::new();
    let device = engine.adopt(Default::default()).unwrap();
    let binding = engine.device.limits().max_storage_buffer_binding_size;
    let buffer = engine.empty_buffer(binding + 4096, BufferUsages::STORAGE);
    let x = adopt(&device, DType::U32, &[(&buffer, 3, binding / 4 + 1000)]).unwrap();
    assert_eq!(x.chunk_count(), 2);
    let seam = x.slice(0, binding / 4 - 50..binding / 4 + 50, 1).unwrap();
    seam.copy_from(&ramp(&device, &[100])).unwrap();
    assert_eq!(seam.to_vec::<u32>().unwrap(), Vec::from_iter(0..100));
}

#[test]
fn overlap_is_seen_across_storages_and_types() {
    let engine = Engine::new();
    let (device, buffer) = (engine.adopt(Default::default()).unwrap(), engine.buffer(&[0; 64]));
    // Bytes 32..36, 40..44, 0..4 and 8..12.
    let words = adopt(&device, DType::U32, &[(&buffer, 8, 4), (&buffer, 0, 4)]).unwrap().slice(0, .., 2).unwrap();
    for offset in 0..=60 {
        let bytes = adopt(&device, DType::U8, &[(&buffer, offset, 4)]).unwrap();
        let shared = [0, 8, 32, 40].iter().any(|&word| offset.abs_diff(word) < 4);
        let expected = shared.then_some(Error::Overlap { output: "destination", other: "source" });
        assert_eq!(bytes.copy_from(&words).err(), expected, "at byte {offset}");
        assert_eq!(words.copy_from(&bytes).err(), expected, "at byte {offset}");
    }
}

#[test]
fn the_engines_error_handler_gets_its_errors_and_none_of_ours() {
    let (engine, errors) = (Engine::new(), Arc::new(AtomicU32::new(0)));
    let counter = errors.clone();
    engine.device.on_uncaptured_error(Arc::new(move |_| _ = counter.fetch_add(1, Relaxed)));
    let (device, buffer) = (engine.adopt(Default::default()).unwrap(), engine.buffer(&[0; 4]));
    buffer.destroy();
    assert!(matches!(adopt(&device, DType::U8, &[(&buffer, 0, 4)]).unwrap().to_bytes(), Err(Error::Driver(_))));
    assert_eq!(errors.load(Relaxed), 0);
    engine.empty_buffer(4, BufferUsages::empty());
    assert_eq!(errors.load(Relaxed), 1);
}
