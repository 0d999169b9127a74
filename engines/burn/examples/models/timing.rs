//! Whole steps of the models, and their covered layers, on both arms.

use std::collections::BTreeMap;
use std::time::Instant;

use anyhow::Result;
use burn::module::Module;
use burn::optim::{GradientsParams, SgdConfig};
use burn::tensor::{Device, Distribution, Int, Tensor};
use clap::{ValueEnum, value_parser};

use crate::Arms;
use crate::covered::{Work, cross_entropy, record};
use crate::gpt2::{self, Gpt2};
use crate::resnet::{self, ResNet18};
use crate::vae::{self, Decoder};

/// burn compiles and tunes in the first run, and settles on its fusions in the second.
const WARM_UPS: usize = 2;

#[derive(clap::Args)]
pub struct Options {
    /// [default: all]
    #[arg(value_enum)]
    models: Vec<Model>,
    /// Images in a step of ResNet-18
    #[arg(long, default_value_t = 64, value_parser = value_parser!(u16).range(1..))]
    images: u16,
    /// Their height and width
    #[arg(long, default_value_t = 224, value_parser = value_parser!(u16).range(32..))]
    side: u16,
    /// Sequences in a step of GPT-2
    #[arg(long, default_value_t = 8, value_parser = value_parser!(u16).range(1..))]
    sequences: u16,
    /// Tokens in each
    #[arg(long, default_value_t = 512, value_parser = value_parser!(u16).range(1..=gpt2::POSITIONS as i64))]
    tokens: u16,
    /// Its vocabulary
    #[arg(long, default_value_t = gpt2::VOCABULARY, value_parser = value_parser!(u16).range(1..))]
    vocabulary: u16,
    /// The height and width of the image that is decoded
    #[arg(long, default_value_t = 512, value_parser = value_parser!(u16).range(vae::SCALE as i64..))]
    decoded: u16,
    /// Of each timing, whose median is shown
    #[arg(long, default_value_t = 9, value_parser = value_parser!(u16).range(1..))]
    rounds: u16,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Model {
    /// A training step
    Resnet18,
    /// A training step
    Gpt2,
    /// Decoding one image
    Vae,
}

pub fn run(arms: &Arms, options: &Options) -> Result<()> {
    for &model in if options.models.is_empty() { Model::value_variants() } else { &options.models } {
        println!("\n{:<28} {:>10} {:>10} {:>9}", format!("{model:?}"), "burn", "longstride", "speed-up");
        let mut steps = arms.each_ref().map(|device| step(model, options, device));
        let whole = median_seconds(arms, &mut steps, options.rounds)?;
        print_row("whole step, ms", whole.map(|it| it * 1e3));
        print_row("memory pool, MiB", [pool_mib(&arms[0], &mut steps[0])?, pool_mib(&arms[1], &mut steps[1])?]);

        let [theirs, ours] = steps.each_mut().map(|step| by_kind(record(|| drop(step()))));
        let mut covered = [0.0; 2];
        for ((kind, theirs), (_, ours)) in theirs.into_iter().zip(ours) {
            let seconds = median_seconds(arms, &mut [together(theirs), together(ours)], options.rounds)?;
            print_row(&format!("{kind}, ms"), seconds.map(|it| it * 1e3));
            covered = [covered[0] + seconds[0], covered[1] + seconds[1]];
        }
        print_row("all covered layers, ms", covered.map(|it| it * 1e3));
        println!(
            "{:<28} {:>9.0}% {:>9.0}%",
            "their share of a step",
            100.0 * covered[0] / whole[0],
            100.0 * covered[1] / whole[1]
        );
    }
    Ok(())
}

pub fn print_row(name: &str, [theirs, ours]: [f64; 2]) {
    println!("{name:<28} {theirs:>10.2} {ours:>10.2} {:>8.2}x", theirs / ours);
}

fn step(model: Model, options: &Options, device: &Device) -> Work {
    let training = &device.clone().autodiff();
    let below = |end: usize| Distribution::Uniform(0.0, end as f64);
    match model {
        Model::Resnet18 => {
            let (count, side) = (usize::from(options.images), usize::from(options.side));
            // burn's convolutions are faster on channels-last images.
            let images =
                Tensor::<4>::random([count, side, side, 3], Distribution::Default, training).permute([0, 3, 1, 2]);
            let labels = Tensor::<1, Int>::random([count], below(resnet::CLASSES), training);
            train(ResNet18::new(training), move |model| cross_entropy(model.forward(images.clone()), labels.clone()))
        }
        Model::Gpt2 => {
            let shape = [usize::from(options.sequences), usize::from(options.tokens) + 1];
            let tokens = Tensor::<2, Int>::random(shape, below(options.vocabulary.into()), training);
            train(Gpt2::new(options.vocabulary.into(), training), move |model| model.loss(tokens.clone()))
        }
        Model::Vae => {
            let side = usize::from(options.decoded) / vae::SCALE;
            let latents = Tensor::<4>::random([1, vae::LATENT_CHANNELS, side, side], Distribution::Default, device);
            let decoder = Decoder::new(device);
            Box::new(move || Box::new(decoder.forward(latents.clone())))
        }
    }
}

fn train<M: Module + 'static>(model: M, loss: impl Fn(&M) -> Tensor<1> + 'static) -> Work {
    let (mut model, mut optimizer) = (Some(model), SgdConfig::new().init());
    Box::new(move || {
        model = model.take().map(|model| {
            let grads = GradientsParams::from_grads(loss(&model).backward(), &model);
            optimizer.step(1e-4, model, grads)
        });
        Box::new(())
    })
}

fn by_kind(layers: Vec<(&'static str, Work)>) -> BTreeMap<&'static str, Vec<Work>> {
    let mut kinds = BTreeMap::<_, Vec<_>>::new();
    layers.into_iter().for_each(|(kind, work)| kinds.entry(kind).or_default().push(work));
    kinds
}

fn together(mut parts: Vec<Work>) -> Work {
    Box::new(move || Box::new(Vec::from_iter(parts.iter_mut().map(|part| part()))))
}

/// The arms take turns, so that a drift of the clock reaches both.
pub fn median_seconds(arms: &Arms, works: &mut [Work; 2], rounds: u16) -> Result<[f64; 2]> {
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..WARM_UPS + usize::from(rounds) {
        for arm in 0..arms.len() {
            arms[arm].sync()?;
            let start = Instant::now();
            let _results = works[arm]();
            arms[arm].sync()?;
            times[arm].push(start.elapsed().as_secs_f64());
        }
    }
    Ok(times.map(|mut times| *times[WARM_UPS..].select_nth_unstable_by(usize::from(rounds) / 2, f64::total_cmp).1))
}

/// What burn's pool grows to in one step, which is its peak of memory in whole pages.
fn pool_mib(device: &Device, step: &mut Work) -> Result<f64> {
    device.memory_cleanup();
    let _results = step();
    device.sync()?;
    Ok(device.memory_pool_usage().map_or(f64::NAN, |usage| usage.bytes_reserved as f64 / f64::from(1 << 20)))
}
