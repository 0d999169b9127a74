//! Takes the cross-entropy of 2.4 billion bf16 logits, whose offsets do not fit an `i32`, overwrites them with their
//! gradient, and checks some tokens of both against arithmetic that is done here.

use std::collections::BTreeMap;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::{Parser, value_parser};
use half::bf16;
use longstride::{Backend, DType, Device, DeviceKind, DeviceOptions, LossOptions, LossReduction, Operation, Tensor};
use rayon::prelude::*;

const FULL_TOKENS: u64 = 18_423;
const TOKENS_WITHOUT_GPU: u64 = 256;
const CHECKED_TOKENS: u64 = 16;

/// The label of a token that has no loss.
const PADDING: i64 = -100;

/// Runs a language model's loss and its gradient in place, times them, and checks the results.
#[derive(Parser)]
struct Arguments {
    /// Tokens in the batch [default: 18423 on a GPU, 256 without one]
    #[arg(long, value_parser = value_parser!(u64).range(1..=1 << 20))]
    tokens: Option<u64>,
    /// Logits of each token
    #[arg(long, default_value_t = 131_072, value_parser = value_parser!(u64).range(1..=1 << 20))]
    vocabulary: u64,
    /// wgpu, vulkan, metal, dx12, cuda or cpu [default: the best there is]
    #[arg(long)]
    backend: Option<Backend>,
}

fn main() -> Result<()> {
    let Arguments { tokens, vocabulary, backend } = Arguments::parse();
    let device = Device::open(&DeviceOptions { backend, ..Default::default() })?;
    println!("device   {}", device.info());
    let tokens = tokens.unwrap_or(if device.info().kind == DeviceKind::Gpu { FULL_TOKENS } else { TOKENS_WITHOUT_GPU });

    let logits = Tensor::from_pieces(&device, DType::BF16, &[tokens, vocabulary], |first, piece| {
        let elements = bytemuck::cast_slice_mut(piece).par_iter_mut().enumerate();
        elements.for_each(|(at, element)| *element = bf16::from_f64(logit(first + at as u64)));
        anyhow::Ok(())
    })?;
    let labels =
        Vec::from_iter((0..tokens).map(|at| if at % 16 == 7 { PADDING } else { (hash(!at) % vocabulary) as i64 }));
    let target = Tensor::from_slice(&device, &[tokens], &labels)?;
    let counted = labels.iter().filter(|&&label| label != PADDING).count();
    println!("logits   bf16 {:?}, {} elements; {counted} tokens are not padding", logits.shape(), logits.len());

    let options = |reduction| LossOptions::from(reduction).ignore(PADDING).dtype(DType::F32);
    let losses = logits.cross_entropy(&target, options(LossReduction::None))?.to_vec::<f32>()?;

    // The backward pass takes the forward one's inputs and statistics by name.
    let forward = Operation::cross_entropy(options(LossReduction::Mean).statistics(true));
    let mut tensors = BTreeMap::from([("input", logits.clone()), ("target", target)]);
    tensors.insert("grad", Tensor::from_slice(&device, &[], &[1f32])?);
    tensors.append(&mut forward.run_named(&tensors)?);
    let mean = f64::from(tensors["loss"].to_vec::<f32>()?[0]);
    let expected = losses.iter().map(|&loss| f64::from(loss)).sum::<f64>() / counted as f64;
    ensure!((mean - expected).abs() <= 1e-5 * expected, "the mean loss is {mean}, but must be {expected}");
    println!("loss     {mean:.3}");

    let backward = forward.backward(&logits.spec())?;
    let inputs = Vec::from_iter(backward.inputs().iter().map(|name| &tensors[name]));
    backward.run_into(&inputs, &[&logits])?;

    let checked = CHECKED_TOKENS.min(tokens);
    // The last tokens have the largest offsets.
    for token in (0..checked).map(|step| tokens - 1 - step * (tokens / checked)) {
        let gradient = logits.slice(0, token..=token, 1)?.to_vec::<bf16>()?;
        check(token, labels[token as usize], losses[token as usize], &gradient, counted)?;
    }
    println!("checked  the loss and the gradient of {checked} tokens are right");

    let start = Instant::now();
    forward.run_named(&tensors)?;
    backward.run_into(&inputs, &[&logits])?;
    device.wait()?;
    println!("time     {:.3} ms for a loss and its gradient", start.elapsed().as_secs_f64() * 1e3);
    Ok(())
}

fn check(token: u64, label: i64, loss: f32, gradient: &[bf16], counted: usize) -> Result<()> {
    let first = token * gradient.len() as u64;
    let powers = Vec::from_iter((first..first + gradient.len() as u64).map(|at| logit(at).exp()));
    let sum: f64 = powers.iter().sum();
    let expected = if label == PADDING { 0.0 } else { (sum / powers[label as usize]).ln() };
    ensure!((f64::from(loss) - expected).abs() <= 1e-4, "the loss of token {token} is {loss}, but must be {expected}");
    for (class, (actual, power)) in (0..).zip(gradient.iter().zip(powers)) {
        let slope = if label == PADDING { 0.0 } else { power / sum - f64::from(class == label) };
        let error = (actual.to_f64() * counted as f64 - slope).abs();
        ensure!(error <= slope.abs() / 128.0 + 1e-6 * power / sum, "the gradient of token {token} is wrong at {class}");
    }
    Ok(())
}

/// Depends on all bits of `position`, so that a wrapped offset reads another value.
fn hash(position: u64) -> u64 {
    let mixed = position.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed ^ mixed >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93) >> 16
}

/// Sixteenths, which bf16 holds exactly.
fn logit(position: u64) -> f64 {
    (hash(position) % 256) as f64 / 16.0 - 8.0
}
