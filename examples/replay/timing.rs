//! Wall-clock time per call.

use std::time::Instant;

use longstride::{Device, Result, Tensor};

const ROUNDS: usize = 5;

/// The median over rounds of back-to-back calls, and the outputs of the last call.
pub fn seconds_per_call(
    device: &Device,
    round_seconds: f64,
    call: impl Fn() -> Result<Vec<Tensor>>,
) -> Result<(f64, Vec<Tensor>)> {
    let mut outputs = call()?;
    device.wait()?;
    let (mut calls, mut rounds) = (1, Vec::new());
    while rounds.len() < ROUNDS {
        let start = Instant::now();
        for _ in 0..calls {
            outputs.clear();
            outputs = call()?;
        }
        device.wait()?;
        match start.elapsed().as_secs_f64() {
            seconds if seconds >= round_seconds => rounds.push(seconds / f64::from(calls)),
            seconds => calls = (1.1 * f64::from(calls) * round_seconds / seconds).ceil() as u32,
        }
    }
    rounds.sort_by(f64::total_cmp);
    Ok((rounds[ROUNDS / 2], outputs))
}
