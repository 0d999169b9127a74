//! What a caller pays besides the kernels: small calls, transfers, compilation, and the length of submissions.

mod spans;

use std::time::Instant;

use anyhow::{Result, ensure};
use clap::{Parser, ValueEnum};
use longstride::{Backend, DType, Device, DeviceOptions, Divisor, Indices, Operation, Tensor, Window};
use rayon::prelude::*;

/// Measures what a caller pays besides the kernels.
#[derive(Parser)]
struct Arguments {
    /// wgpu, vulkan, metal, dx12 or cuda. The default is the best there is.
    #[arg(long)]
    backend: Option<Backend>,
    /// The size of the large tensors.
    #[arg(long, value_name = "N", default_value_t = 4096, value_parser = clap::value_parser!(u64).range(1..=1 << 16))]
    mebibytes: u64,
    /// What to measure.
    #[arg(default_values = ["first", "small", "transfers", "sizes", "submissions"])]
    parts: Vec<Part>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    /// The first call of each operation. Turn the driver's disk cache off for this.
    First,
    /// Small calls: back to back, and each followed by a read.
    Small,
    /// Uploads and downloads, from and to ordinary host memory.
    Transfers,
    /// How many new sizes compile a kernel.
    Sizes,
    /// The longest submission of the slowest operations, on wgpu.
    Submissions,
}

fn main() -> Result<()> {
    let Arguments { backend, mebibytes, parts } = Arguments::parse();
    let device = Device::open(&DeviceOptions { backend, ..Default::default() })?;
    println!("device: {}", device.info());
    // Watching slows calls down, so it starts with the first part that needs it.
    let watch = || _ = tracing::subscriber::set_global_default(spans::Watcher(device.as_wgpu().map(|it| it.0.clone())));
    for part in parts {
        if matches!(part, Part::Sizes | Part::Submissions) {
            watch();
        }
        match part {
            Part::First => first_calls(&device)?,
            Part::Small => small_calls(&device)?,
            Part::Transfers => transfers(&device, mebibytes << 20)?,
            Part::Sizes => new_sizes(&device)?,
            Part::Submissions => submissions(&device, mebibytes << 20)?,
        }
    }
    Ok(())
}

/// An operation with its name and inputs.
struct Case(&'static str, Operation, Vec<Tensor>);

impl Case {
    fn run(&self) -> longstride::Result<Vec<Tensor>> {
        self.1.run(&Vec::from_iter(&self.2))
    }
}

/// `len` scattered positions below `bound`.
fn positions(device: &Device, len: u64, bound: u64) -> Result<Tensor> {
    let scatter = |at: u64| ((at.wrapping_mul(at ^ 0x9e37_79b9_7f4a_7c15) >> 20) % bound) as u32;
    Ok(Tensor::from_slice(device, &[len], &(0..len).into_par_iter().map(scatter).collect::<Vec<_>>())?)
}

/// One operation of each family, on a batch of `[images, 64, side, side]`.
fn families(device: &Device, images: u64, side: u64) -> Result<Vec<Case>> {
    let x = Tensor::zeros(device, DType::F16, &[images, 64, side, side])?;
    let (table, rows) = (Tensor::zeros(device, DType::F32, &[1000 + side, 512])?, images * side);
    let (index, source) = (positions(device, rows, 1000)?, Tensor::zeros(device, DType::F32, &[rows, 512])?);
    let stem = Window::new([3, 3]).stride([2, 2]).padding([1, 1]);
    let average = Operation::avg_pool(&stem, Divisor::TapsInInput);
    let gradient = Tensor::zeros(device, DType::F16, average.outputs(&[&x.spec()])?[0].shape())?;
    Ok(vec![
        Case("cast", Operation::cast(DType::F32), vec![x.clone()]),
        Case("sum", Operation::sum([2, 3]), vec![x.clone()]),
        Case("var_mean", Operation::var_mean([0, 2, 3], 0.), vec![x.clone()]),
        Case("argmax", Operation::argmax(1), vec![x.clone()]),
        Case("max_pool", Operation::max_pool(&stem, None), vec![x.clone()]),
        Case("max_pool with indices", Operation::max_pool(&stem, Some(Indices::I64)), vec![x.clone()]),
        Case("avg_pool backward", average.backward(&x.spec())?, vec![gradient]),
        Case("index_select", Operation::index_select(0), vec![table.clone(), index.clone()]),
        Case("index_add", Operation::index_add(0, 1), vec![table, index, source]),
    ])
}

fn seconds<T>(work: impl FnOnce() -> longstride::Result<T>) -> Result<f64> {
    let start = Instant::now();
    let _result = work()?;
    Ok(start.elapsed().as_secs_f64())
}

fn median(rounds: usize, mut round: impl FnMut() -> Result<f64>) -> Result<f64> {
    let mut times = (0..rounds).map(|_| round()).collect::<Result<Vec<_>>>()?;
    times.sort_by(f64::total_cmp);
    Ok(times[rounds / 2])
}

fn first_calls(device: &Device) -> Result<()> {
    let cases = families(device, 32, 56)?;
    device.wait()?;
    for case in cases {
        println!("first call, {}: {:.0} ms", case.0, 1e3 * seconds(|| case.run().and_then(|_| device.wait()))?);
    }
    Ok(())
}

fn small_calls(device: &Device) -> Result<()> {
    let table = Tensor::zeros(device, DType::F32, &[1000, 256])?;
    for case in [
        Case("sum", Operation::sum(0), vec![Tensor::zeros(device, DType::F32, &[1024])?]),
        Case("index_select", Operation::index_select(0), vec![table, positions(device, 4, 1000)?]),
    ] {
        // Few enough for a device's queue, so that the host never waits for it.
        const CALLS: u32 = 256;
        let calls = |count| (0..count).try_for_each(|_| case.run().map(drop));
        let on_host = median(31, || seconds(|| calls(CALLS)).and_then(|time| Ok(device.wait().map(|()| time)?)))?;
        let in_all = median(11, || seconds(|| calls(8 * CALLS).and_then(|()| device.wait())))? / 8.;
        let with_read = median(1001, || seconds(|| case.run()?[0].to_bytes()))?;
        let [on_host, in_all] = [on_host, in_all].map(|time| 1e6 * time / f64::from(CALLS));
        println!(
            "small {}: {in_all:.1} us a call, {on_host:.1} on the host; {:.1} with a read",
            case.0,
            1e6 * with_read
        );
    }
    Ok(())
}

fn transfers(device: &Device, len: u64) -> Result<()> {
    let [sent, mut received] =
        [251, 241].map(|period| (0..len as usize).into_par_iter().map(|at| (at % period) as u8).collect::<Vec<_>>());
    let upload = || Tensor::from_slice(device, &[len], &sent).and_then(|x| device.wait().map(|()| x));
    let rate = |name, seconds: f64| println!("{name}: {:.1} GB/s", len as f64 / seconds / 1e9);
    rate("upload", median(3, || seconds(upload))?);
    let x = upload()?;
    rate("download", median(3, || seconds(|| x.read_into(&mut received)))?);
    ensure!(received == sent, "the download differs from the upload");
    drop((sent, received));
    rate("download into a new Vec", seconds(|| x.to_bytes())?);
    Ok(())
}

fn new_sizes(device: &Device) -> Result<()> {
    const SIZES: u64 = 8;
    for (what, sizes) in [("batch", (|at| (32 + 7 * at, 56)) as fn(u64) -> _), ("image", |at| (32, 56 + 5 * at))] {
        let mut compiling = std::collections::BTreeMap::<_, u32>::new();
        for at in 0..=SIZES {
            let (images, side) = sizes(at);
            for case in families(device, images, side)? {
                spans::take();
                case.run()?;
                *compiling.entry(case.0).or_default() += u32::from(at > 0 && spans::take().compiled > 0);
            }
        }
        println!("of {SIZES} new {what} sizes, these compile: {compiling:?}");
    }
    Ok(())
}

fn submissions(device: &Device, bytes: u64) -> Result<()> {
    if device.as_wgpu().is_none() {
        return Ok(());
    }
    let count = bytes / 16;
    let [small, floats] = [DType::U8, DType::F32].map(|dtype| Tensor::zeros(device, dtype, &[bytes / 4]));
    let (small, floats, index) = (small?, floats?, positions(device, count, (bytes / 4).min(1 << 32))?);
    let planes = floats.reshape(&[bytes / 1024, 16, 16])?;
    let box_filter = Window::new([9, 9]).stride([1, 1]).padding([4, 4]);
    let source = Tensor::zeros(device, DType::F32, &[count])?;
    for case in [
        Case("sum", Operation::sum(0), vec![floats.clone()]),
        Case("9x9 max_pool", Operation::max_pool(&box_filter, Some(Indices::I32)), vec![planes]),
        Case("random gather of bytes", Operation::gather(0), vec![small.clone(), index.clone()]),
        Case("random index_fill of bytes", Operation::index_fill(0, 1), vec![small, index.clone()]),
        Case("random scatter_add", Operation::scatter_add(0), vec![floats, index, source]),
    ] {
        // The first run also pays for the driver's clearing of fresh memory.
        case.run().and_then(|_| device.wait())?;
        spans::take();
        case.run().and_then(|_| device.wait())?;
        println!("longest submission, {}: {:.1?}", case.0, spans::take().longest_submission);
    }
    Ok(())
}
