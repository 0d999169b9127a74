//! Per-channel statistics of a batch of 8-bit images with more than 2^32 values, and the place of its brightest one.

use anyhow::{Result, ensure};
use clap::Parser;
use longstride::{DType, Device, Dims, Tensor};
use rayon::prelude::*;

/// Height, width and channels.
const IMAGE: [u64; 3] = [512, 512, 3];

/// Computes channel statistics and an argmax over generated RGB images.
#[derive(Parser)]
struct Arguments {
    /// Images of 512x512; from 5462 on they have more than 2^32 values
    #[arg(long, default_value_t = 5500)]
    images: u64,
}

fn main() -> Result<()> {
    let Arguments { images } = Arguments::parse();
    ensure!(images > 0, "--images must be at least 1");
    let device = Device::best()?;
    println!("device     {}", device.info());

    // Channel `c` is uniform over the values below `64 * (c + 1)`.
    let batch = Tensor::from_pieces(&device, DType::U8, &[&[images], &IMAGE[..]].concat(), |first, piece| {
        piece.par_iter_mut().enumerate().for_each(|(at, value)| {
            let position = first + at as u64;
            let noise = position.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
            *value = ((noise * 64 * (position % 3 + 1)) >> 32) as u8;
        });
        anyhow::Ok(())
    })?;
    let planted = batch.len() - 1000;
    let values = batch.reshape(&[batch.len()])?;
    values.slice(0, planted..=planted, 1)?.copy_from(&Tensor::from_slice(&device, &[1], &[255u8])?)?;

    let (variance, mean) = batch.var_mean(Dims::from([0, 1, 2]).dtype(DType::F32), 0.0)?;
    let (total, brightest) = (batch.sum(..)?, batch.argmax(..)?);
    println!("values     {}", batch.len());
    println!("mean       {:.2?}", mean.to_vec::<f32>()?);
    println!("variance   {:.1?}", variance.to_vec::<f32>()?);
    println!("sum        {}", total.to_vec::<i64>()?[0]);
    println!("brightest  at {}, planted at {planted}", brightest.to_vec::<i64>()?[0]);
    Ok(())
}
