//! A small CNN that tells the directions of noisy stripes apart, with burn's pools or with longstride's.

use std::array;

use anyhow::{Context, Result};
use burn::tensor::activation::{log_softmax, relu};
use burn::tensor::module::{adaptive_avg_pool2d, conv2d, max_pool2d};
use burn::tensor::ops::{ConvOptions, MaxPoolOptions};
use burn::tensor::{Device, Tensor, TensorData};
use longstride::{Indices, Operation, Window};

use crate::glue::Longstride;

pub const CLASSES: usize = 4;
/// The channels of an image, and after each convolution.
pub const CHANNELS: [usize; 3] = [4, 32, 64];
const LEARNING_RATE: f32 = 0.03;

#[derive(Clone, Copy, Debug)]
pub enum Pool {
    Max { kernel: usize, stride: usize, padding: usize },
    GlobalAverage,
}

pub const POOLS: [Pool; 3] = [
    Pool::Max { kernel: 3, stride: 2, padding: 1 },
    Pool::Max { kernel: 2, stride: 2, padding: 0 },
    Pool::GlobalAverage,
];

/// Whose pools to use.
pub enum Kernels {
    Burn,
    Longstride(Longstride),
}

impl Kernels {
    pub fn pool(&self, pool: Pool, x: Tensor<4>) -> Result<Tensor<4>> {
        match (self, pool) {
            (Self::Burn, Pool::Max { kernel, stride, padding }) => {
                let options = MaxPoolOptions::new([kernel; 2]).with_stride([stride; 2]).with_padding([padding; 2]);
                Ok(max_pool2d(x, options))
            }
            (Self::Burn, Pool::GlobalAverage) => Ok(adaptive_avg_pool2d(x, [1, 1])),
            (Self::Longstride(longstride), Pool::Max { kernel, stride, padding }) => {
                let window = Window::new([kernel as u64; 2]).stride([stride as u64; 2]).padding([padding as u64; 2]);
                longstride.pool(&Operation::max_pool(&window, Some(Indices::Compact)), x)
            }
            (Self::Longstride(longstride), Pool::GlobalAverage) => {
                longstride.pool(&Operation::adaptive_avg_pool(&[1, 1]), x)
            }
        }
    }
}

pub struct Batch {
    pub images: Tensor<4>,
    /// One-hot.
    pub labels: Tensor<2>,
}

impl Batch {
    pub fn new(len: usize, side: usize, device: &Device) -> Self {
        let images = tensor([len, side, side, CHANNELS[0]], device, |i| {
            let [image, row, column] = [side * side, side, 1].map(|pixels| i / CHANNELS[0] / pixels);
            let (row, column) = ((row % side) as f32, (column % side) as f32);
            [row, column, row + column, row - column][image % CLASSES].sin() + noise(i)
        });
        let labels = tensor([len, CLASSES], device, |i| f32::from(i / CLASSES % CLASSES == i % CLASSES));
        Self { images: images.permute([0, 3, 1, 2]), labels }
    }
}

pub struct Network {
    weights: [Tensor<4>; 3],
}

impl Network {
    pub fn new(device: &Device) -> Self {
        let [image, first, second] = CHANNELS;
        let weights = [[first, image, 3, 3], [second, first, 3, 3], [1, 1, second, CLASSES]].map(|shape| {
            let inputs = shape[1..].iter().product::<usize>() as f32;
            tensor(shape, device, |i| noise(i) * (3.0 / inputs).sqrt())
        });
        Self { weights }
    }

    /// Takes one step of gradient descent, and returns the loss and the gradients before it.
    pub fn step(&mut self, batch: &Batch, kernels: &Kernels) -> Result<(Tensor<1>, [Tensor<4>; 3])> {
        let weights = self.weights.clone().map(|weight| weight.autodiff().require_grad());
        let mut x = batch.images.clone().autodiff();
        for (weight, pool) in weights[..2].iter().zip(POOLS) {
            x = relu(conv2d(x, weight.clone(), None, ConvOptions::new([1, 1], [1, 1], [1, 1], 1)));
            x = kernels.pool(pool, x)?;
        }
        let features = kernels.pool(Pool::GlobalAverage, x)?.flatten::<2>(1, 3);
        let scores = features.matmul(weights[2].clone().flatten::<2>(0, 2));
        let loss = -(log_softmax(scores, 1) * batch.labels.clone().autodiff()).mean() * CLASSES as f32;

        let grads = loss.backward();
        let [a, b, c] = weights.map(|weight| weight.grad(&grads).context("a weight has no gradient"));
        let grads = [a?, b?, c?];
        self.weights = array::from_fn(|i| self.weights[i].clone() - grads[i].clone() * LEARNING_RATE);
        Ok((loss.inner(), grads))
    }
}

fn tensor<const D: usize>(shape: [usize; D], device: &Device, element: impl Fn(usize) -> f32) -> Tensor<D> {
    Tensor::from_data(TensorData::new((0..shape.iter().product()).map(element).collect(), shape), device)
}

/// A number from -1 to 1 that looks random.
fn noise(seed: usize) -> f32 {
    fastrand::Rng::with_seed(seed as u64).f32() * 2.0 - 1.0
}
