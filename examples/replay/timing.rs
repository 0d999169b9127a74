//! Wall-clock time per call.

use std::time::Instant;

use longstride::{Device, Result, Tensor};

const ROUNDS: usize = 5;

/// How long calls are repeated.
#[derive(Clone, Copy, clap::Args)]
pub struct Durations {
    /// Calls before the first timed ones of a line. An idle GPU takes some tenths of a second to raise its clock.
    #[arg(long, value_name = "SECONDS", default_value_t = 0.3)]
    pub warm_up: f64,
    /// The least that one round of timed calls takes.
    #[arg(long, value_name = "SECONDS", default_value_t = 0.02)]
    round: f64,
}

/// The median over rounds of back-to-back calls, and the outputs of the last call.
pub fn seconds_per_call(
    device: &Device,
    Durations { warm_up, round }: Durations,
    call: impl Fn() -> Result<Vec<Tensor>>,
) -> Result<(f64, Vec<Tensor>)> {
    let mut outputs = call()?;
    device.wait()?;
    let (begun, mut calls, mut rounds) = (Instant::now(), 1, Vec::new());
    while rounds.len() < ROUNDS {
        let start = Instant::now();
        for _ in 0..calls {
            outputs.clear();
            outputs = call()?;
        }
        device.wait()?;
        let seconds = start.elapsed().as_secs_f64();
        if seconds < round {
            calls = (1.1 * f64::from(calls) * round / seconds).ceil() as u32;
        } else if (start - begun).as_secs_f64() >= warm_up {
            rounds.push(seconds / f64::from(calls));
        }
    }
    rounds.sort_by(f64::total_cmp);
    Ok((rounds[ROUNDS / 2], outputs))
}
