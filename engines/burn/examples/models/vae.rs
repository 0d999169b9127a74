//! The decoder of Stable Diffusion's autoencoder: four latent channels to an image eight times as wide.

use burn::module::Module;
use burn::nn::conv::{Conv2d, Conv2dConfig};
use burn::nn::{Linear, LinearConfig, PaddingConfig2d};
use burn::tensor::activation::silu;
use burn::tensor::module::interpolate;
use burn::tensor::ops::{InterpolateMode, InterpolateOptions};
use burn::tensor::{Device, Tensor};
use longstride_burn::activation::softmax;
use longstride_burn::nn::{GroupNorm, GroupNormConfig};

use crate::covered::covered;

pub const LATENT_CHANNELS: usize = 4;
pub const SCALE: usize = 8;
const CHANNELS: [usize; 4] = [512, 512, 256, 128];

fn conv(inputs: usize, outputs: usize, kernel: usize, device: &Device) -> Conv2d {
    Conv2dConfig::new([inputs, outputs], [kernel; 2]).with_padding(PaddingConfig2d::Same).init(device)
}

fn group_norm(channels: usize, device: &Device) -> GroupNorm {
    GroupNormConfig::new(32, channels).with_epsilon(1e-6).init(device)
}

#[derive(Module, Debug)]
struct Unit {
    norm: GroupNorm,
    conv: Conv2d,
}

impl Unit {
    fn new(inputs: usize, outputs: usize, device: &Device) -> Self {
        Self { norm: group_norm(inputs, device), conv: conv(inputs, outputs, 3, device) }
    }

    fn forward(&self, x: Tensor<4>) -> Tensor<4> {
        // burn can fuse the activation with its own norm, so both are timed together.
        self.conv.forward(covered("group norm and SiLU", &self.norm, x, |norm, x| silu(norm.forward(x))))
    }
}

#[derive(Module, Debug)]
struct Residual {
    units: [Unit; 2],
    shortcut: Option<Conv2d>,
}

impl Residual {
    fn new(inputs: usize, outputs: usize, device: &Device) -> Self {
        let units = [Unit::new(inputs, outputs, device), Unit::new(outputs, outputs, device)];
        Self { units, shortcut: (inputs != outputs).then(|| conv(inputs, outputs, 1, device)) }
    }

    fn forward(&self, x: Tensor<4>) -> Tensor<4> {
        let branch = self.units.iter().fold(x.clone(), |x, unit| unit.forward(x));
        match &self.shortcut {
            Some(shortcut) => branch + shortcut.forward(x),
            None => branch + x,
        }
    }
}

/// One head over all pixels.
#[derive(Module, Debug)]
struct Attention {
    norm: GroupNorm,
    projections: [Linear; 3],
    merge: Linear,
}

impl Attention {
    fn new(channels: usize, device: &Device) -> Self {
        let linear = || LinearConfig::new(channels, channels).init(device);
        Self { norm: group_norm(channels, device), projections: [linear(), linear(), linear()], merge: linear() }
    }

    fn forward(&self, x: Tensor<4>) -> Tensor<4> {
        let shape @ [_, channels, ..] = x.dims();
        let pixels = covered("group norm", &self.norm, x.clone(), GroupNorm::forward).flatten::<3>(2, 3).transpose();
        let [queries, keys, values] = self.projections.each_ref().map(|linear| linear.forward(pixels.clone()));
        let scores = queries.matmul(keys.transpose()) * (channels as f64).powf(-0.5);
        let shares = covered("softmax", &(), scores, |(), x| softmax(x, 2));
        x + self.merge.forward(shares.matmul(values)).transpose().reshape(shape)
    }
}

#[derive(Module, Debug)]
struct Level {
    residuals: [Residual; 3],
    upsample: Option<Conv2d>,
}

#[derive(Module, Debug)]
pub struct Decoder {
    first: Conv2d,
    middle: [Residual; 2],
    attention: Attention,
    levels: Vec<Level>,
    last: Unit,
}

impl Decoder {
    pub fn new(device: &Device) -> Self {
        let residual = |inputs, outputs| Residual::new(inputs, outputs, device);
        let level = |(at, &outputs): (usize, &usize)| Level {
            residuals: [CHANNELS[at.saturating_sub(1)], outputs, outputs].map(|inputs| residual(inputs, outputs)),
            upsample: (at + 1 < CHANNELS.len()).then(|| conv(outputs, outputs, 3, device)),
        };
        let [widest, .., narrowest] = CHANNELS;
        Self {
            first: conv(LATENT_CHANNELS, widest, 3, device),
            middle: [residual(widest, widest), residual(widest, widest)],
            attention: Attention::new(widest, device),
            levels: CHANNELS.iter().enumerate().map(level).collect(),
            last: Unit::new(narrowest, 3, device),
        }
    }

    pub fn forward(&self, latents: Tensor<4>) -> Tensor<4> {
        let mut x = self.middle[0].forward(self.first.forward(latents));
        x = self.middle[1].forward(self.attention.forward(x));
        for level in &self.levels {
            x = level.residuals.iter().fold(x, |x, residual| residual.forward(x));
            if let Some(conv) = &level.upsample {
                let doubled = InterpolateOptions::new(InterpolateMode::Nearest).with_scale_factor([2.0; 2]);
                x = conv.forward(interpolate(x, doubled));
            }
        }
        self.last.forward(x)
    }
}
