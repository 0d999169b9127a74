//! Samples a token from each row of logits, with a temperature, top-k and top-p. Only the tokens are read back, and they
//! are checked against arithmetic that is done here.

use std::time::Instant;

use anyhow::{Result, ensure};
use clap::{Parser, value_parser};
use longstride::{Backend, Device, DeviceOptions, Dims, Expr, Operation, ScanOptions, SoftmaxOptions, Tensor};

/// What `f32` arithmetic may lose of a probability.
const SLACK: f64 = 1e-5;

/// Samples tokens on the device, times that, and checks them.
#[derive(Parser)]
struct Arguments {
    /// Rows of logits
    #[arg(long, default_value_t = 8, value_parser = value_parser!(u64).range(1..=1 << 10))]
    batch: u64,
    /// Logits in each row
    #[arg(long, default_value_t = 128_256, value_parser = value_parser!(u64).range(1..=1 << 20))]
    vocabulary: u64,
    #[command(flatten)]
    sampler: Sampler,
    /// Of the random numbers that choose among the tokens
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// wgpu, vulkan, metal, dx12, cuda or cpu [default: the best there is]
    #[arg(long)]
    backend: Option<Backend>,
}

#[derive(Clone, Copy, clap::Args)]
struct Sampler {
    /// Divides the logits
    #[arg(long, default_value_t = 0.8)]
    temperature: f64,
    /// Only so many of the likeliest tokens can be drawn
    #[arg(long, default_value_t = 50, value_parser = value_parser!(u64).range(1..))]
    top_k: u64,
    /// And of those, only the fewest that have this probability together
    #[arg(long, default_value_t = 0.9)]
    top_p: f64,
}

impl Sampler {
    /// A token for each row of `logits`. `random` is a column of `f32` numbers in `0..1`.
    fn sample(self, logits: &Tensor, random: &Tensor) -> longstride::Result<Tensor> {
        let (best, tokens) = logits.topk(self.top_k, -1)?;
        let probabilities = best.softmax(SoftmaxOptions::from(-1).scale(self.temperature.recip()))?;
        // Laid end to end, the probabilities give each token an interval. This is where each one starts.
        let starts = probabilities.cumsum(ScanOptions::from(-1).exclusive(true))?;

        let row = || Dims::from(-1).keepdim(true);
        let [start, probability] = Expr::inputs();
        let sum_of_kept = Operation::sum(row()).of(start.less(self.top_p).select(probability, 0.0))?;
        let total = sum_of_kept.run(&[&starts, &probabilities])?.remove(0);

        // The rank of the token is the number of further intervals that start before the random point.
        let [start, fraction, length] = Expr::inputs();
        let passed = start.less(self.top_p) & start.less_equal(fraction * length);
        let count_passed = Operation::count_nonzero(row()).of(passed)?;
        let rank = count_passed.run(&[&starts.slice(-1, 1.., 1)?, random, &total])?.remove(0);
        tokens.gather(-1, &rank)
    }

    /// The tokens that `random` may choose from one row, given the roundings of the device.
    fn allowed(self, logits: &[f32], random: f64) -> Vec<i64> {
        let mut tokens = Vec::from_iter(0..logits.len());
        tokens.sort_by(|&a, &b| logits[b].total_cmp(&logits[a]));
        tokens.truncate(self.top_k as usize);
        let weight = |&token: &usize| (f64::from(logits[token] - logits[tokens[0]]) / self.temperature).exp();
        let sum: f64 = tokens.iter().map(weight).sum();
        let mut starts = vec![0.0];
        for token in &tokens {
            starts.push(starts[starts.len() - 1] + weight(token) / sum);
        }
        let rank = |slack: f64| {
            let kept = starts.partition_point(|&start| start < self.top_p + slack).clamp(1, tokens.len());
            starts[1..kept].partition_point(|&start| start <= random * starts[kept] + slack)
        };
        tokens[rank(-SLACK)..=rank(SLACK)].iter().map(|&token| token as i64).collect()
    }
}

fn main() -> Result<()> {
    let Arguments { batch, vocabulary, sampler, seed, backend } = Arguments::parse();
    ensure!(sampler.temperature > 0.0, "the temperature must be above 0");
    ensure!(sampler.top_p > 0.0 && sampler.top_p <= 1.0, "top-p must be above 0 and at most 1");
    let device = Device::open(&DeviceOptions { backend, ..Default::default() })?;
    println!("device   {}", device.info());

    // As in a language model, few tokens are likely.
    let host_logits = Vec::from_iter((0..batch * vocabulary).map(|at| 24.0 * fraction(!at).powi(400)));
    let host_random = Vec::from_iter((0..batch).map(|row| fraction((seed << 10) + row + 1)));
    let logits = Tensor::from_slice(&device, &[batch, vocabulary], &host_logits)?;
    let random = Tensor::from_slice(&device, &[batch, 1], &host_random)?;
    let Sampler { temperature, top_k, top_p } = sampler;
    println!("logits   f32 {:?}; temperature {temperature}, top-k {top_k}, top-p {top_p}", logits.shape());

    let tokens = sampler.sample(&logits, &random)?.to_vec::<i64>()?;
    println!("tokens   {tokens:?}");
    for (row, logits) in host_logits.chunks(vocabulary as usize).enumerate() {
        let allowed = sampler.allowed(logits, host_random[row].into());
        ensure!(allowed.contains(&tokens[row]), "row {row} drew {}, but must draw one of {allowed:?}", tokens[row]);
    }
    println!("checked  all {batch} tokens are right");

    let start = Instant::now();
    sampler.sample(&logits, &random)?.to_vec::<i64>()?;
    println!("time     {:.3} ms to sample the tokens and read them", start.elapsed().as_secs_f64() * 1e3);
    Ok(())
}

/// A number in `0..1` that depends on all bits of `counter`.
fn fraction(counter: u64) -> f32 {
    let mixed = counter.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((mixed ^ mixed >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93) >> 40) as f32 / (1 << 24) as f32
}
