//! Five faults that were reported against other GPU libraries, at their own sizes where there is room.

use anyhow::{Result, ensure};
use half::f16;
use longstride::{DType, Device, Divisor, Error, Indices, Tensor, Window};
use rayon::prelude::*;

use crate::compare::compare;
use crate::tensors::splitmix;

pub struct Fault {
    pub name: &'static str,
    pub dtype: DType,
    pub shape: Vec<u64>,
    channels_last: bool,
    run: fn(Tensor) -> Result<Vec<Tensor>>,
    /// The reference runs on evenly spaced slices along this dimension, the last among them: at most this many.
    probes: (usize, u64),
}

pub fn all() -> [Fault; 6] {
    let fault = |name, dtype, shape: &[u64], channels_last, run, probes| Fault {
        name,
        dtype,
        shape: shape.into(),
        channels_last,
        run,
        probes,
    };
    let (channel, elements) = ((1, 1), 1 << 20);
    [
        fault("offsets of a channels-last max pool", DType::F16, &[70, 64, 512, 960], true, stem, channel),
        fault("strides of a 3-D pool and its backward", DType::F16, &[70, 32, 100, 100, 100], false, cubes, channel),
        fault("the same, channels-last", DType::F16, &[2, 2200, 100, 100, 100], true, cubes, channel),
        fault("the last step of a long row", DType::F16, &[1, 1, 1, (1 << 30) + 1], false, average, (3, elements)),
        fault("the last index of a long dimension", DType::U8, &[1 << 32], false, fill_last, (0, elements)),
        fault("the output type of nansum", DType::C32, &[1, 2], false, |x| Ok(vec![x.nansum(0)?]), (0, 1)),
    ]
}

fn stem(x: Tensor) -> Result<Vec<Tensor>> {
    Ok(vec![x.max_pool(&Window::new([3, 3]).stride([2, 2]).padding([1, 1]))?])
}

fn cubes(x: Tensor) -> Result<Vec<Tensor>> {
    let (window, spec) = (Window::new([5; 3]).stride([5; 3]), x.spec());
    let (y, indices) = x.max_pool_with_indices(&window, Indices::I64)?;
    drop(x);
    Ok(vec![y.max_pool_backward(&spec, &window, Indices::I64, &indices)?, y, indices])
}

fn average(x: Tensor) -> Result<Vec<Tensor>> {
    Ok(vec![x.avg_pool(&Window::new([1, 1]), Divisor::TapsInInput)?])
}

fn fill_last(x: Tensor) -> Result<Vec<Tensor>> {
    let narrow = Tensor::from_slice(x.device(), &[1], &[0i32])?;
    let long = x.slice(0, ..1, 1)?.broadcast(&[1 << 32])?;
    ensure!(long.index_select(0, &narrow).is_err(), "an i32 index was accepted for 2^32 elements");
    x.index_fill(0, &Tensor::from_slice(x.device(), &[1], &[(x.len() - 1) as u32])?, 255)?;
    Ok(vec![x])
}

impl Fault {
    /// Halves the tensor until it has at most `bytes` and the device has room for the job.
    pub fn check_largest(&self, device: &Device, bytes: u64) -> (Vec<u64>, Result<()>) {
        let mut shape = self.shape.clone();
        loop {
            let divisible = shape.iter().take(self.probes.0 + 1).position(|&len| len > 1);
            if divisible.is_none() || shape.iter().product::<u64>() * self.dtype.size() <= bytes {
                let outcome = self.check(device, &shape);
                device.trim_cache();
                let cause = outcome.as_ref().err().and_then(anyhow::Error::downcast_ref);
                if divisible.is_none() || !matches!(cause, Some(Error::OutOfMemory { .. })) {
                    return (shape, outcome);
                }
            }
            divisible.into_iter().for_each(|dim| shape[dim] = shape[dim].div_ceil(2));
        }
    }

    fn check(&self, device: &Device, shape: &[u64]) -> Result<()> {
        let (mut stored, mut order) = (shape.to_vec(), Vec::from_iter(0..shape.len() as isize));
        if self.channels_last {
            stored[1..].rotate_left(1);
            order[1..].rotate_right(1);
        }
        let x = generate(device, self.dtype, &stored, |position| position)?.permute(&order)?;

        let (dim, count) = self.probes;
        let step = shape[dim].div_ceil(count);
        let probe = |tensor: &Tensor| tensor.slice(dim as isize, (shape[dim] - 1) % step.., step);
        // The reference's input is generated anew, so that it owes nothing to the device's addressing.
        let probed = probe(&x)?;
        let (lens, strides, offset) = (probed.shape().to_vec(), probed.strides().to_vec(), probed.offset());
        drop(probed);
        let address = |position| {
            let step = |(rest, at), (len, &stride)| (rest / len, at + rest % len * stride as u64);
            lens.iter().copied().zip(&strides).rev().fold::<(u64, u64), _>((position, offset), step).1
        };
        let actual = (self.run)(x)?;
        let expected = (self.run)(generate(&Device::cpu(), self.dtype, &lens, address)?)?;
        for (actual, expected) in actual.iter().zip(&expected) {
            compare(&if step > 1 { probe(actual)? } else { actual.clone() }, expected)?;
        }
        Ok(())
    }
}

/// Each element depends on all bits of its `address`, so a wrapped offset reads another value.
fn generate(device: &Device, dtype: DType, shape: &[u64], address: impl Fn(u64) -> u64 + Sync) -> Result<Tensor> {
    let sixteenths: [u16; 256] = std::array::from_fn(|at| f16::from_f32((at as f32 - 128.0) / 16.0).to_bits());
    let size = dtype.size() as usize;
    Tensor::from_pieces(device, dtype, shape, |first, bytes| {
        bytes.par_chunks_exact_mut(size).enumerate().with_min_len(1 << 14).for_each(|(at, element)| {
            let hash = splitmix(address(first + at as u64)).to_le_bytes();
            match element {
                [byte] => *byte = hash[0] >> 1,
                _ => (element.as_chunks_mut().0.iter_mut().zip(hash))
                    .for_each(|(half, byte)| *half = sixteenths[usize::from(byte)].to_le_bytes()),
            }
        });
        Ok(())
    })
}
