//! Drops one of the command buffers that wgpu makes of our commands, in silence, as Metal can.

use std::cell::Cell;

use wgpu::CommandEncoder;

use crate::{Backend, DType, Device, DeviceOptions, Operation, Result, Tensor};

thread_local! {
    /// Which of this thread's command buffers are killed: bit 0 stands for the next.
    static VICTIMS: Cell<u64> = const { Cell::new(0) };
}

pub(crate) struct Killer {
    device: wgpu::Device,
    /// The true encoder, while commands go to one that is thrown away.
    spared: Option<CommandEncoder>,
}

impl Killer {
    pub fn new(device: &wgpu::Device) -> Self {
        Self { device: device.clone(), spared: None }
    }

    /// A new command buffer starts in `encoder`.
    pub fn next(&mut self, encoder: &mut CommandEncoder) {
        self.restore(encoder);
        if VICTIMS.replace(VICTIMS.get() >> 1) & 1 == 1 {
            self.spared = Some(std::mem::replace(encoder, self.device.create_command_encoder(&Default::default())));
        }
    }

    pub fn restore(&mut self, encoder: &mut CommandEncoder) {
        if let Some(spared) = self.spared.take() {
            *encoder = spared;
        }
    }
}

/// Uploads, clears, kernels and a download, in two batches. The result differs with `seed`.
fn job(device: &Device, seed: u32) -> Result<Vec<u32>> {
    let first = Tensor::from_slice(device, &[2], &[seed, seed + 1])?.cast(DType::U32)?;
    let all = Tensor::zeros(device, DType::U32, &[5])?;
    all.slice(0, ..2, 1)?.copy_from(&first)?;
    _ = device.flush();
    all.slice(0, 3.., 1)?.copy_from(&Tensor::from_slice(device, &[2], &[seed + 2, seed + 3])?)?;
    all.to_vec()
}

#[test]
fn no_run_of_killed_command_buffers_gives_a_result() {
    const COMMAND_BUFFERS: u32 = 8;
    let device = Device::open(&DeviceOptions { backend: Some(Backend::Wgpu), ..Default::default() }).unwrap();
    let mut seeds = (10..).step_by(10);
    for (first, count) in (0..COMMAND_BUFFERS).flat_map(|first| (1..=4).map(move |count| (first, count))) {
        let seed = seeds.next().unwrap();
        assert_eq!(job(&device, seed), Ok(vec![seed, seed + 1, 0, seed + 2, seed + 3]), "the device goes on");
        VICTIMS.set(((1 << count) - 1) << first);
        let result = job(&device, seed + 5);
        VICTIMS.set(0);
        assert!(result == Err(crate::runtime::dropped_work()), "{result:?} with {count} killed from number {first} on");
    }
}

#[test]
fn a_killed_pass_in_an_engines_encoder_fails_its_outputs() {
    let device = Device::open(&DeviceOptions { backend: Some(Backend::Wgpu), ..Default::default() }).unwrap();
    let [x, y] = [1u32, 2].map(|value| Tensor::from_slice(&device, &[1], &[value]).unwrap());
    let (prepared, (gpu, queue)) =
        (Operation::cast(DType::U32).prepare(&[&x], &[&y]).unwrap(), device.as_wgpu().unwrap());
    for (victims, expected) in [(0b10, Err(crate::runtime::dropped_work())), (0, Ok(vec![1u32]))] {
        device.wait().unwrap();
        let mut encoder = gpu.create_command_encoder(&Default::default());
        VICTIMS.set(victims);
        prepared.encode(&mut encoder).unwrap();
        queue.submit([encoder.finish()]);
        assert_eq!(y.to_vec(), expected);
    }
}
