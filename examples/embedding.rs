//! Looks tokens up in a bf16 embedding table of 2.8 billion elements, whose offsets do not fit an `i32`, adds the
//! gradient of that lookup to the table, and checks every element of both results.

use std::collections::BTreeMap;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::{Parser, value_parser};
use half::bf16;
use longstride::{Backend, DType, Device, DeviceKind, DeviceOptions, IndexDim, Tensor};
use rayon::prelude::*;

const FULL_ROWS: u64 = 262_144;
const ROWS_WITHOUT_GPU: u64 = 4096;

/// The token that reads zeros and has no gradient.
const PADDING: i64 = -100;

const LEARNING_RATE: f32 = 0.125;

/// Runs an embedding lookup and its gradient on a large table, times them, and checks the results.
#[derive(Parser)]
struct Arguments {
    /// Rows of the table [default: 262144 on a GPU, 4096 without one]
    #[arg(long, value_parser = value_parser!(u64).range(1..))]
    rows: Option<u64>,
    /// Elements in a row
    #[arg(long, default_value_t = 10_752, value_parser = value_parser!(u64).range(1..))]
    width: u64,
    /// Tokens to look up
    #[arg(long, default_value_t = 8192, value_parser = value_parser!(u64).range(1..=1 << 20))]
    tokens: u64,
    /// wgpu, vulkan, metal, dx12 or cpu [default: the best there is]
    #[arg(long)]
    backend: Option<Backend>,
}

fn main() -> Result<()> {
    let Arguments { rows, width, tokens, backend } = Arguments::parse();
    let device = Device::open(&DeviceOptions { backend, ..Default::default() })?;
    println!("device   {}", device.info());
    let rows = rows.unwrap_or(if device.info().kind == DeviceKind::Gpu { FULL_ROWS } else { ROWS_WITHOUT_GPU });

    let table = generated(&device, [rows, width], weight)?;
    let gradient = generated(&device, [tokens, width], slope)?;
    let text: Vec<i64> = (0..tokens).map(|at| token(at, rows)).collect();
    let index = Tensor::from_slice(&device, &[tokens], &text)?;
    let by_row = IndexDim::from(0).ignore(PADDING);
    let mut uses = BTreeMap::<i64, Vec<u64>>::new();
    (0..).zip(&text).for_each(|(at, &token)| uses.entry(token).or_default().push(at));
    let padding = uses.remove(&PADDING).map_or(0, |uses| uses.len());
    println!("table    bf16 {:?}, {} elements", table.shape(), table.len());
    println!("tokens   {tokens}, of which {padding} are padding; they name {} rows", uses.len());

    let embedded = table.index_select(by_row, &index)?;
    check(
        &embedded,
        &text,
        |&token, column| if token == PADDING { 0.0 } else { weight(token as u64 * width + column) },
    )?;
    println!("lookup   all {} elements are right", embedded.len());

    // A row moves by the sum over all its uses, which is rounded once.
    let step = || table.index_add(by_row, &index, &gradient, -LEARNING_RATE);
    step()?;
    let used: Vec<i64> = uses.keys().copied().collect();
    let updated = table.index_select(0, &Tensor::from_slice(&device, &[used.len() as u64], &used)?)?;
    check(&updated, &used, |token, column| {
        let sum: f32 = uses[token].iter().map(|at| slope(at * width + column)).sum();
        weight(*token as u64 * width + column) - LEARNING_RATE * sum
    })?;
    println!("gradient all {} elements of those rows are right", updated.len());

    let lookup_ms = milliseconds(&device, || table.index_select(by_row, &index).map(drop))?;
    println!("time     {lookup_ms:.3} ms per lookup, {:.3} ms per gradient", milliseconds(&device, step)?);

    // Without `ignore`, padding is an error. A GPU finds it after the call has returned, so the read reports it.
    if let Err(error) = table.index_select(0, &index).and_then(|embedded| embedded.to_bytes()) {
        println!("refused  {error}");
    }
    Ok(())
}

fn generated(device: &Device, shape: [u64; 2], value: fn(u64) -> f32) -> Result<Tensor> {
    Tensor::from_pieces(device, DType::BF16, &shape, |first, piece| {
        let elements = bytemuck::cast_slice_mut(piece).par_iter_mut().enumerate();
        elements.for_each(|(at, element)| *element = bf16::from_f32(value(first + at as u64)));
        Ok(())
    })
}

/// Compares a tensor that has a row for each of `tokens` with values that are computed here, without the library.
fn check(actual: &Tensor, tokens: &[i64], expected: impl Fn(&i64, u64) -> f32 + Sync) -> Result<()> {
    let elements = actual.to_vec::<bf16>()?;
    elements.par_chunks(actual.shape()[1] as usize).zip(tokens).try_for_each(|(row, token)| {
        for (column, &actual) in (0..).zip(row) {
            let expected = bf16::from_f32(expected(token, column));
            ensure!(actual == expected, "element {column} of token {token} is {actual}, but must be {expected}");
        }
        Ok(())
    })
}

fn milliseconds(device: &Device, call: impl Fn() -> longstride::Result<()>) -> Result<f64> {
    let (start, calls) = (Instant::now(), if device.info().kind == DeviceKind::Gpu { 100 } else { 1 });
    (0..calls).try_for_each(|_| call())?;
    device.wait()?;
    Ok(start.elapsed().as_secs_f64() * 1e3 / f64::from(calls))
}

/// Depends on all bits of `position`, so that a wrapped offset reads another value.
fn hash(position: u64) -> u64 {
    let mixed = position.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed ^ mixed >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93) >> 16
}

/// As in text, a few tokens are very frequent. Here they are the last rows.
fn token(at: u64, rows: u64) -> i64 {
    let choices = if at.is_multiple_of(2) { rows } else { rows.min(5) };
    if at % 16 == 15 { PADDING } else { (rows - 1 - hash(at) % choices) as i64 }
}

fn weight(position: u64) -> f32 {
    (hash(position) % 256) as f32 / 16.0 - 8.0
}

/// Whole numbers, whose f32 sum is exact in any order.
fn slope(position: u64) -> f32 {
    (hash(!position) % 15) as f32 - 7.0
}
