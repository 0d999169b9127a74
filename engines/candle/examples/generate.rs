//! Generates tokens with a Llama-like decoder of random weights and a vocabulary of 128,256, by candle alone and with
//! longstride's norms, softmax and sampler.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use candle_core::{D, DType, Device, Tensor};
use candle_nn::kv_cache::KvCache;
use candle_transformers::generation as theirs;
use clap::{Parser, value_parser};
use longstride_candle::{LogitsProcessor, LongstrideExt};

const VOCABULARY: usize = 128_256;
const HEAD: usize = 64;
const EPS: f32 = 1e-5;
const TEMPERATURE: f64 = 0.8;
const TOP_P: f64 = 0.9;

/// The defaults are near those of Llama 3.2 1B.
#[derive(Parser)]
struct Arguments {
    /// Attention heads, each 64 wide
    #[arg(long, default_value_t = 32, value_parser = value_parser!(u8).range(1..))]
    heads: u8,
    /// Blocks of attention and a gated MLP
    #[arg(long, default_value_t = 16)]
    blocks: u8,
    /// Tokens to generate
    #[arg(long, default_value_t = 128, value_parser = value_parser!(u16).range(1..))]
    tokens: u16,
}

#[derive(Clone, Copy)]
enum Arm {
    Candle,
    Longstride,
}

impl Arm {
    fn norm(self, x: &Tensor, weight: &Tensor) -> candle_core::Result<Tensor> {
        match self {
            Self::Candle => candle_nn::ops::rms_norm(x, weight, EPS),
            Self::Longstride => x.rms_norm(weight, EPS.into()),
        }
    }

    fn softmax(self, x: &Tensor) -> candle_core::Result<Tensor> {
        match self {
            Self::Candle => candle_nn::ops::softmax_last_dim(x),
            Self::Longstride => x.softmax(D::Minus1),
        }
    }

    fn sampler(self) -> impl FnMut(&Tensor) -> candle_core::Result<u32> {
        let mut candle = theirs::LogitsProcessor::new(0, Some(TEMPERATURE), Some(TOP_P));
        let mut ours = LogitsProcessor::new(0, Some(TEMPERATURE), Some(TOP_P));
        move |logits| match self {
            Self::Candle => candle.sample(logits),
            Self::Longstride => ours.sample(logits),
        }
    }
}

struct Block {
    attend: Tensor,
    merge: Tensor,
    widen: Tensor,
    narrow: Tensor,
}

struct Model {
    embedding: Tensor,
    norm: Tensor,
    blocks: Vec<Block>,
}

impl Model {
    fn new(width: usize, blocks: u8, device: &Device) -> Result<Self> {
        let dtype = if device.is_cuda() { DType::BF16 } else { DType::F32 };
        let random = |rows, columns| Tensor::randn(0f32, 0.02, (rows, columns), device)?.to_dtype(dtype);
        let block = |_| -> Result<_> {
            let (attend, merge) = (random(width, 3 * width)?, random(width, width)?);
            Ok(Block { attend, merge, widen: random(width, 8 * width)?, narrow: random(4 * width, width)? })
        };
        let (embedding, norm) = (random(VOCABULARY, width)?, Tensor::ones(width, dtype, device)?);
        Ok(Self { embedding, norm, blocks: (0..blocks).map(block).collect::<Result<_>>()? })
    }

    /// The logits of the token after `token`.
    fn forward(&self, arm: Arm, token: u32, caches: &mut [KvCache]) -> Result<Tensor> {
        let mut x = self.embedding.narrow(0, token as usize, 1)?;
        for (block, cache) in self.blocks.iter().zip(caches) {
            let projected = arm.norm(&x, &self.norm)?.matmul(&block.attend)?.reshape((3, (), 1, HEAD))?;
            let (keys, values) = cache.append(&projected.get(1)?, &projected.get(2)?)?;
            let scores = (projected.get(0)?.matmul(&keys.t()?)? * (HEAD as f64).powf(-0.5))?;
            x = (x + arm.softmax(&scores)?.matmul(&values)?.reshape((1, ()))?.matmul(&block.merge)?)?;
            let halves = arm.norm(&x, &self.norm)?.matmul(&block.widen)?.chunk(2, 1)?;
            x = (x + (halves[0].silu()? * &halves[1])?.matmul(&block.narrow)?)?;
        }
        Ok(arm.norm(&x, &self.norm)?.matmul(&self.embedding.t()?)?.squeeze(0)?)
    }

    fn caches(&self, tokens: u16) -> Vec<KvCache> {
        self.blocks.iter().map(|_| KvCache::new(1, tokens.into())).collect()
    }

    /// The time of the whole loop, and of its sampling.
    fn generate(&self, arm: Arm, tokens: u16) -> Result<[Duration; 2]> {
        let (mut caches, mut sample, mut token) = (self.caches(tokens), arm.sampler(), 0);
        let (start, mut sampling) = (Instant::now(), Duration::ZERO);
        for _ in 0..tokens {
            let logits = self.forward(arm, token, &mut caches)?;
            logits.device().synchronize()?;
            let ready = Instant::now();
            token = sample(&logits)?;
            sampling += ready.elapsed();
        }
        Ok([start.elapsed(), sampling])
    }
}

fn main() -> Result<()> {
    let Arguments { heads, blocks, tokens } = Arguments::parse();
    let device = if cfg!(feature = "cuda") { Device::new_cuda_with_stream(0)? } else { Device::Cpu };
    println!("on {:?}", device.location());
    let model = Model::new(usize::from(heads) * HEAD, blocks, &device)?;

    let logits = |arm| -> Result<_> {
        let mut caches = model.caches(2);
        model.forward(arm, 1, &mut caches)?;
        Ok(model.forward(arm, 2, &mut caches)?.to_dtype(DType::F32)?)
    };
    let (expected, actual) = (logits(Arm::Candle)?, logits(Arm::Longstride)?);
    let distance = ((actual - &expected)?.norm()? / expected.norm()?)?.to_scalar::<f32>()?;
    // Both round each result, to bf16 on a GPU.
    ensure!(distance < if device.is_cuda() { 5e-2 } else { 1e-4 }, "the logits differ by {distance} of their length");
    println!("the logits agree");

    // The first run compiles a kernel for each length of the context that needs one.
    let timed = |arm| model.generate(arm, tokens).and_then(|_| model.generate(arm, tokens));
    let (candle, ours) = (timed(Arm::Candle)?, timed(Arm::Longstride)?);
    println!("{:<18} {:>10} {:>10} {:>9}", "ms for a token", "candle", "longstride", "speed-up");
    for (at, name) in ["whole loop", "sampling"].into_iter().enumerate() {
        let [candle, ours] = [candle, ours].map(|times| times[at].as_secs_f64() * 1e3 / f64::from(tokens));
        println!("{name:<18} {candle:>10.3} {ours:>10.3} {:>8.2}x", candle / ours);
    }
    Ok(())
}
