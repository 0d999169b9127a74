//! Times the pooling layers and the whole training step, with burn's pools and with longstride's.

use std::time::Instant;

use anyhow::Result;
use burn::tensor::{DType, Device, Distribution, Tensor};

use crate::network::{Batch, CHANNELS, Kernels, Network, POOLS};

const ROUNDS: usize = 5;
const POOLS_PER_ROUND: usize = 10;
const STEPS_PER_ROUND: usize = 3;

/// A name, a type, and the dimensions in memory order.
type Format = (&'static str, DType, [usize; 4]);

/// The first is the network's: burn's convolutions leave their outputs channels-last, and its pools prefer that.
const FORMATS: [Format; 3] = [
    ("channels-last f32", DType::F32, [0, 2, 3, 1]),
    ("channels-last f16", DType::F16, [0, 2, 3, 1]),
    ("row-major f32", DType::F32, [0, 1, 2, 3]),
];

pub fn compare(device: &Device, arms: &[Kernels; 2], batch: usize, side: usize) -> Result<()> {
    println!("{:<64} {:>9} {:>14} {:>7}", "forward and backward", "burn (ms)", "longstride (ms)", "ratio");
    for format in FORMATS.into_iter().filter(|format| device.supports_dtype(format.1)) {
        compare_pools(device, arms, format, batch, side)?;
    }
    let (batch, mut network) = (Batch::new(batch, side, device), Network::new(device));
    report("the whole training step", race(device, arms, STEPS_PER_ROUND, |kernels| network.step(&batch, kernels))?);
    Ok(())
}

fn compare_pools(device: &Device, arms: &[Kernels; 2], format: Format, batch: usize, side: usize) -> Result<()> {
    let (name, dtype, order) = format;
    let mut total = [0.0; 2];
    let inputs = [(side, CHANNELS[1]), (side.div_ceil(2), CHANNELS[2]), (side.div_ceil(2) / 2, CHANNELS[2])];
    for (pool, (side, channels)) in POOLS.into_iter().zip(inputs) {
        let stored = order.map(|dim| [batch, channels, side, side][dim]);
        let inverse = [0, 1, 2, 3].map(|dim| order.iter().take_while(|&&other| other != dim).count());
        let x = Tensor::<4>::random(stored, Distribution::Default, (device, dtype)).permute(inverse);
        let times = race(device, arms, POOLS_PER_ROUND, |kernels| {
            let x = x.clone().autodiff().require_grad();
            // The permutation lays the gradient out as the input is.
            let grads = kernels.pool(pool, x.clone())?.permute(order).backward();
            Ok(x.grad(&grads))
        })?;
        report(&format!("{pool:?} of {:?}", x.dims()), times);
        total = [total[0] + times[0], total[1] + times[1]];
    }
    report(&format!("the pooling layers together, {name}"), total);
    Ok(())
}

/// Each arm's median time for `work`, in milliseconds. The first rounds, in which burn tunes, are not counted.
fn race<T>(
    device: &Device,
    arms: &[Kernels; 2],
    runs: usize,
    mut work: impl FnMut(&Kernels) -> Result<T>,
) -> Result<[f64; 2]> {
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..=ROUNDS {
        for (kernels, times) in arms.iter().zip(&mut times) {
            let start = Instant::now();
            // The results are kept, so that burn's fusion cannot drop their work.
            let results = (0..runs).map(|_| work(kernels)).collect::<Result<Vec<T>>>()?;
            device.sync()?;
            times.push(start.elapsed().as_secs_f64() * 1e3 / results.len() as f64);
        }
    }
    Ok(times.map(|mut times| *times[1..].select_nth_unstable_by(ROUNDS / 2, f64::total_cmp).1))
}

fn report(what: &str, [burn, longstride]: [f64; 2]) {
    println!("{what:<64} {burn:>9.3} {longstride:>14.3} {:>6.2}x", burn / longstride);
}
