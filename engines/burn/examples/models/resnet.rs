//! ResNet-18, with the names of timm's checkpoint.

use burn::module::Module;
use burn::nn::conv::{Conv2d, Conv2dConfig};
use burn::nn::{Linear, LinearConfig, PaddingConfig2d};
use burn::tensor::activation::relu;
use burn::tensor::module::{adaptive_avg_pool2d, max_pool2d};
use burn::tensor::ops::MaxPoolOptions;
use burn::tensor::{Device, Tensor};
use longstride_burn::nn::{BatchNorm, BatchNormConfig};

use crate::covered::covered;

pub const CLASSES: usize = 1000;

/// Patterns of the checkpoint's names, and ours for them.
pub const NAMES: [(&str, &str); 6] = [
    (r"^conv1\.", "stem.conv."),
    (r"^bn1\.", "stem.norm."),
    (r"\.conv(\d)\.", ".unit$1.conv."),
    (r"\.bn(\d)\.", ".unit$1.norm."),
    (r"\.downsample\.0\.", ".shortcut.conv."),
    (r"\.downsample\.1\.", ".shortcut.norm."),
];

#[derive(Module, Debug)]
struct Unit {
    conv: Conv2d,
    norm: BatchNorm,
}

impl Unit {
    fn new(channels: [usize; 2], kernel: usize, stride: usize, device: &Device) -> Self {
        let padding = PaddingConfig2d::Explicit(kernel / 2, kernel / 2, kernel / 2, kernel / 2);
        let conv = Conv2dConfig::new(channels, [kernel; 2]).with_stride([stride; 2]).with_padding(padding);
        Self { conv: conv.with_bias(false).init(device), norm: BatchNormConfig::new(channels[1]).init(device) }
    }

    fn forward(&self, x: Tensor<4>) -> Tensor<4> {
        covered("batch norm", &self.norm, self.conv.forward(x), BatchNorm::forward)
    }
}

#[derive(Module, Debug)]
struct Block {
    unit1: Unit,
    unit2: Unit,
    shortcut: Option<Unit>,
}

impl Block {
    fn new(inputs: usize, outputs: usize, device: &Device) -> Self {
        let stride = outputs / inputs;
        Self {
            unit1: Unit::new([inputs, outputs], 3, stride, device),
            unit2: Unit::new([outputs, outputs], 3, 1, device),
            shortcut: (stride > 1).then(|| Unit::new([inputs, outputs], 1, stride, device)),
        }
    }

    fn forward(&self, x: Tensor<4>) -> Tensor<4> {
        let branch = self.unit2.forward(relu(self.unit1.forward(x.clone())));
        match &self.shortcut {
            Some(shortcut) => relu(branch + shortcut.forward(x)),
            None => relu(branch + x),
        }
    }
}

#[derive(Module, Debug)]
pub struct ResNet18 {
    stem: Unit,
    layer1: Vec<Block>,
    layer2: Vec<Block>,
    layer3: Vec<Block>,
    layer4: Vec<Block>,
    fc: Linear,
}

impl ResNet18 {
    pub fn new(device: &Device) -> Self {
        let layer = |inputs, outputs| vec![Block::new(inputs, outputs, device), Block::new(outputs, outputs, device)];
        Self {
            stem: Unit::new([3, 64], 7, 2, device),
            layer1: layer(64, 64),
            layer2: layer(64, 128),
            layer3: layer(128, 256),
            layer4: layer(256, 512),
            fc: LinearConfig::new(512, CLASSES).init(device),
        }
    }

    /// The logits of each image.
    pub fn forward(&self, images: Tensor<4>) -> Tensor<2> {
        let x = covered("pools", &(), relu(self.stem.forward(images)), |(), x| {
            max_pool2d(x, MaxPoolOptions::new([3, 3]).with_stride([2, 2]).with_padding([1, 1]))
        });
        let blocks = [&self.layer1, &self.layer2, &self.layer3, &self.layer4].into_iter().flatten();
        let x = blocks.fold(x, |x, block| block.forward(x));
        self.fc.forward(covered("pools", &(), x, |(), x| adaptive_avg_pool2d(x, [1, 1])).flatten(1, 3))
    }
}
