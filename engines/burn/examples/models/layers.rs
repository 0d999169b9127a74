//! Single layers on both arms: large ones for the GPU's time, and tiny ones for the host's.

use anyhow::Result;
use burn::tensor::module::{adaptive_avg_pool2d, max_pool2d};
use burn::tensor::ops::MaxPoolOptions;
use burn::tensor::{Device, Distribution, Int, Tensor};
use clap::value_parser;
use longstride_burn::activation::softmax;
use longstride_burn::nn::{BatchNormConfig, CrossEntropyLoss, GroupNormConfig, LayerNormConfig, RmsNormConfig};

use crate::Arms;
use crate::covered::{Work, alone};
use crate::timing::{median_seconds, print_row};

#[derive(clap::Args)]
pub struct Options {
    /// Images, or sequences of 32 tokens, in a large layer
    #[arg(long, default_value_t = 128, value_parser = value_parser!(u16).range(1..))]
    batch: u16,
    /// Of each timing, whose median is shown
    #[arg(long, default_value_t = 9, value_parser = value_parser!(u16).range(1..))]
    rounds: u16,
}

#[derive(Clone, Copy)]
struct Sizes {
    batch: usize,
    side: usize,
    width: usize,
    vocabulary: usize,
}

pub fn run(arms: &Arms, options: &Options) -> Result<()> {
    let large = Sizes { batch: options.batch.into(), side: 224, width: 768, vocabulary: 32_000 };
    let tiny = Sizes { batch: 1, side: 8, width: 32, vocabulary: 32 };
    let tables = [("forward and backward, µs", large, true, 4), ("one tiny call, µs", tiny, false, 500)];
    for (title, sizes, trains, calls) in tables {
        println!("\n{title:<28} {:>10} {:>10} {:>9}", "burn", "longstride", "speed-up");
        let [theirs, ours] = arms.clone().map(|device| layers(sizes, &if trains { device.autodiff() } else { device }));
        for ((name, theirs), (_, ours)) in theirs.into_iter().zip(ours) {
            let repeated =
                |mut work: Work| -> Work { Box::new(move || Box::new(Vec::from_iter((0..calls).map(|_| work())))) };
            let seconds = median_seconds(arms, &mut [theirs, ours].map(repeated), options.rounds)?;
            print_row(name, seconds.map(|it| it * 1e6 / f64::from(calls)));
        }
    }
    Ok(())
}

fn layers(Sizes { batch, side, width, vocabulary }: Sizes, device: &Device) -> Vec<(&'static str, Work)> {
    // Channels-last is the faster layout for burn.
    let images = |channels, side| {
        Tensor::<4>::random([batch, side, side, channels], Distribution::Default, device).permute([0, 3, 1, 2])
    };
    let rows = |count, len| Tensor::<2>::random([count, len], Distribution::Default, device);
    let tokens = 32 * batch;
    let labels = Tensor::<1, Int>::random([tokens], Distribution::Uniform(0.0, vocabulary as f64), device);
    let (ids, loss) = (labels.clone(), CrossEntropyLoss::new(None, device));
    let stem = || MaxPoolOptions::new([3, 3]).with_stride([2, 2]).with_padding([1, 1]);
    let (layer, rms) = (LayerNormConfig::new(width).init(device), RmsNormConfig::new(width).init(device));
    let (group, batch_norm) = (GroupNormConfig::new(32, 64).init(device), BatchNormConfig::new(64).init(device));
    vec![
        ("3x3 stride-2 max pool", alone(images(32, side), move |x| max_pool2d(x, stem()))),
        ("2x2 max pool", alone(images(64, side / 2), |x| max_pool2d(x, MaxPoolOptions::new([2, 2])))),
        ("global average", alone(images(64, side / 4), |x| adaptive_avg_pool2d(x, [1, 1]))),
        ("cumsum", alone(rows(tokens, width), |x| x.cumsum(1))),
        ("top 8", alone(rows(batch, vocabulary), |x| x.topk(8, 1))),
        ("embedding", alone(rows(vocabulary, width), move |x| x.select(0, ids.clone()))),
        ("softmax", alone(rows(tokens, width), |x| softmax(x, 1))),
        ("layer norm", alone(rows(tokens, width), move |x| layer.forward(x))),
        ("RMS norm", alone(rows(tokens, width), move |x| rms.forward(x))),
        ("group norm", alone(images(64, side / 4), move |x| group.forward(x))),
        ("batch norm", alone(images(64, side / 4), move |x| batch_norm.forward(x))),
        ("cross-entropy", alone(rows(tokens, vocabulary), move |x| loss.forward(x, labels.clone()))),
    ]
}
