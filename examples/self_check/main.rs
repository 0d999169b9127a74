//! Checks this machine's GPU against the CPU reference, and prints a report to paste into a bug.

// The sweep is made of the cases that `replay` runs, but reports none of their results.
#[expect(dead_code)]
#[path = "../replay/case.rs"]
mod case;
mod compare;
mod faults;
#[path = "../replay/operations.rs"]
mod operations;
mod sweep;
#[path = "../replay/tensors.rs"]
mod tensors;

use std::env::consts::{ARCH, OS};
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::Parser;
use longstride::{Backend, Device, DeviceKind, DeviceOptions};

const MIB_WITHOUT_GPU: u64 = 64;
const FAILURES_SHOWN: usize = 10;

/// Checks a GPU on five faults of other libraries and on random cases.
#[derive(Parser)]
struct Arguments {
    /// wgpu, vulkan, metal, dx12 or cuda
    #[arg(long, default_value_t = Backend::Wgpu)]
    backend: Backend,
    /// The largest tensor, in MiB [default: what a GPU has room for, 64 on a software adapter]
    #[arg(long, value_name = "MIB")]
    memory: Option<u64>,
    /// How many random cases to run
    #[arg(long, default_value_t = 400)]
    cases: u64,
    /// Draws other cases
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

fn main() -> Result<()> {
    let Arguments { backend, memory, cases, seed } = Arguments::parse();
    ensure!(backend != Backend::Cpu, "--backend cpu is the reference itself; name a GPU back end");
    let options = DeviceOptions { backend: Some(backend), ..Default::default() };
    let (start, device) = (Instant::now(), Device::open(&options)?);
    println!("version  longstride {}", env!("CARGO_PKG_VERSION"));
    println!("device   {}, {OS} {ARCH}", device.info().name);
    if let Some(adapter) = device.as_wgpu().map(|(device, _)| device.adapter_info()) {
        println!("device   driver {} {}", adapter.driver, adapter.driver_info);
    }

    let mut failures = 0;
    let limit = memory.or((device.info().kind != DeviceKind::Gpu).then_some(MIB_WITHOUT_GPU));
    for fault in faults::all() {
        let (shape, outcome) = fault.check_largest(&device, limit.unwrap_or(u64::MAX).saturating_mul(1 << 20));
        let scaled = if shape == fault.shape { String::new() } else { format!(", scaled down from {:?}", fault.shape) };
        let verdict = outcome.as_ref().map_or_else(|error| format!("FAILED: {error:#}"), |()| "ok".into());
        println!("fault    {}, {} {shape:?}{scaled}: {verdict}", fault.name, fault.dtype);
        failures += usize::from(outcome.is_err());
    }

    // Small chunks and forced u32 pairs make small tensors take the paths of large ones.
    let modes = [
        ("", device),
        (" --chunk-bytes 65536", Device::open(&DeviceOptions { chunk_bytes: Some(1 << 16), ..options.clone() })?),
        (" --wide --portable", Device::open(&DeviceOptions { wide: true, portable: true, ..options })?),
    ];
    let mut wrong = 0;
    for (number, (flags, device)) in (0..cases).zip(modes.iter().cycle()) {
        let case = sweep::draw(seed, number)?;
        let Err(error) = sweep::check(device, &case) else { continue };
        wrong += 1;
        if wrong <= FAILURES_SHOWN {
            println!("case     {number} FAILED: {error:#}\n         echo '{case}' | replay --backend {backend}{flags}");
        }
    }
    println!("sweep    seed {seed}: {wrong} of {cases} cases failed");
    println!("time     {:.0} s", start.elapsed().as_secs_f64());
    failures += wrong;
    ensure!(failures == 0, "{failures} checks failed; please report the lines above");
    println!("result   every check passed");
    Ok(())
}
