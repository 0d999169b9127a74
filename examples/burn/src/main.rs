//! Trains a small CNN in burn with longstride's pools, and compares that with burn's own. `glue.rs` is the part to copy.

mod glue;
mod network;
mod timing;

use std::iter::zip;

use anyhow::{Context, Result, ensure};
use burn::tensor::{Device, Int, Tensor};
use clap::Parser;
use clap::builder::RangedU64ValueParser;

use glue::Longstride;
use network::{Batch, Kernels, Network};

/// How far a gradient may be from burn's, as a share of its largest element. The pools round their sums differently.
const TOLERANCE: f32 = 1e-3;

#[derive(Parser)]
struct Arguments {
    /// Images in a batch.
    #[arg(long, default_value_t = 4, value_parser = RangedU64ValueParser::<usize>::new().range(1..=1024))]
    batch: usize,
    /// The height and width of an image.
    #[arg(long, default_value_t = 16, value_parser = RangedU64ValueParser::<usize>::new().range(4..=1024))]
    side: usize,
    /// Also time the pooling layers and the whole step.
    #[arg(long)]
    time: bool,
}

fn main() -> Result<()> {
    let Arguments { batch, side, time } = Arguments::parse();
    let (device, setup) = Device::wgpu_options().init_with_setup()?;
    eprintln!("on {}", setup.adapter.get_info().name);
    let longstride = Longstride::new(&setup)?;
    let arms = [Kernels::Burn, Kernels::Longstride(longstride.clone())];

    select_with_a_bad_index(&device, &longstride)?;
    if time {
        timing::compare(&device, &arms, batch, side)?;
    }
    train(&device, &arms, &Batch::new(batch, side, &device))
}

/// Trains one network with each arm's pools, and checks at every step that they agree.
fn train(device: &Device, [burn, longstride]: &[Kernels; 2], batch: &Batch) -> Result<()> {
    let (mut theirs, mut ours) = (Network::new(device), Network::new(device));
    for step in 1..=6 {
        let (expected_loss, expected_grads) = theirs.step(batch, burn)?;
        let (loss, grads) = ours.step(batch, longstride)?;
        let (expected_loss, loss) = (to_host(expected_loss)?, to_host(loss)?);
        println!("step {step}: loss {:.3} with burn's pools, {:.3} with longstride's", expected_loss[0], loss[0]);
        check("the losses", &expected_loss, &loss)?;
        for (expected, actual) in zip(expected_grads, grads) {
            check("the gradients", &to_host(expected)?, &to_host(actual)?)?;
        }
    }
    println!("losses and gradients match");
    Ok(())
}

fn select_with_a_bad_index(device: &Device, longstride: &Longstride) -> Result<()> {
    let table = Tensor::<2>::from_data([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]], device);
    let rows = |index: [i32; 2]| longstride.select(table.clone(), 0, Tensor::<1, Int>::from_data(index, device));
    println!("rows 2 and 3: {}", rows([2, 3]).err().context("a bad index was accepted")?);
    println!("rows 2 and 0: {:?}", to_host(rows([2, 0])?)?);
    Ok(())
}

fn check(what: &str, expected: &[f32], actual: &[f32]) -> Result<()> {
    let limit = TOLERANCE * expected.iter().fold(0.0, |largest, value| value.abs().max(largest));
    ensure!(limit > 0.0, "{what} are all zero");
    for (expected, actual) in zip(expected, actual) {
        ensure!((expected - actual).abs() <= limit, "{what} differ: {expected} in burn, {actual} with longstride");
    }
    Ok(())
}

fn to_host<const D: usize>(tensor: Tensor<D>) -> Result<Vec<f32>> {
    Ok(tensor.try_into_data()?.iter().collect())
}
