//! Measures the error of f32 results against float64 on the CPU, and prints the tables of `docs/reductions.md` and
//! `docs/normalizations.md`.

use anyhow::Result;
use clap::Parser;
use longstride::{DType, Device, Dims, LossReduction, Operation, Tensor};

/// Prints the largest relative error of each reduction and normalisation, in units of 2^-24.
#[derive(Parser)]
struct Arguments {
    /// The input has 2^BITS elements
    #[arg(long, default_value_t = 26, value_parser = clap::value_parser!(u32).range(12..=32))]
    bits: u32,
}

type Reduce = fn(Dims) -> Operation;

/// Each with the low end of its inputs, which are uniform over a range of 1.
const REDUCTIONS: [(&str, Reduce, f32); 7] = [
    ("`sum`", Operation::sum, 0.0),
    ("`mean`", Operation::mean, 0.0),
    ("`var`", |dims| Operation::var(dims, 1.0), 0.0),
    ("`var`, values near 10,000", |dims| Operation::var(dims, 1.0), 10_000.0),
    ("`norm`, p = 2", |dims| Operation::norm(dims, 2.0), 0.0),
    ("`norm`, p = 3", |dims| Operation::norm(dims, 3.0), 0.0),
    ("`logsumexp`", Operation::logsumexp, 0.0),
];

/// Gets a matrix whose rows are the lines, and a label for each.
type Normalize = fn(&Tensor, &Tensor) -> longstride::Result<Tensor>;

/// Each with the middle of its inputs, which are uniform over a range of 8.
const NORMALIZATIONS: [(&str, Normalize, f32); 6] = [
    ("`softmax`", |x, _| x.softmax(1), 0.0),
    ("`log_softmax`", |x, _| x.log_softmax(1), 0.0),
    ("`layer_norm`", |x, _| x.layer_norm(1, None, None, 1e-5), 0.0),
    ("`rms_norm`", |x, _| x.rms_norm(1, None, 1e-5), 0.0),
    ("`cross_entropy`", |x, labels| x.cross_entropy(labels, LossReduction::None), 0.0),
    ("`cross_entropy`, logits near 10,000", |x, labels| x.cross_entropy(labels, LossReduction::None), 10_000.0),
];

fn main() -> Result<()> {
    let Arguments { bits } = Arguments::parse();
    let (device, cpu) = (Device::best()?, Device::cpu());
    let shape = [1 << (bits - 10), 1 << 10];
    println!("{}\n", device.info());
    println!("| Reduction | Rows of 2^10 | Columns of 2^{} | All 2^{bits} |\n| --- | --- | --- | --- |", bits - 10);
    for (name, reduce, low) in REDUCTIONS {
        let values: Vec<f32> = (0..1u64 << bits).map(|at| low + uniform(at)).collect();
        let (input, reference) =
            (Tensor::from_slice(&device, &shape, &values)?, Tensor::from_slice(&cpu, &shape, &values)?);
        print!("| {name} |");
        for dims in [Dims::from(1), Dims::from(0), Dims::ALL] {
            let actual: Vec<f32> = reduce(dims.clone()).run(&[&input])?[0].to_vec()?;
            let exact: Vec<f64> = reduce(dims.dtype(DType::F64)).run(&[&reference])?[0].to_vec()?;
            let errors = actual.iter().zip(exact).map(|(&actual, exact)| (f64::from(actual) / exact - 1.0).abs());
            print!(" {:.1} |", errors.max_by(f64::total_cmp).unwrap_or(0.0) * 2f64.powi(24));
        }
        println!();
    }
    normalizations(&device, bits - 2)
}

/// These errors are relative to the largest result, since results pass through 0.
fn normalizations(device: &Device, bits: u32) -> Result<()> {
    let (len, lines) = (1 << 10, 1 << (bits - 10));
    println!("\n| Operation | Rows of 2^10 | Columns of 2^10 | All 2^{bits} |\n| --- | --- | --- | --- |");
    for (name, normalize, middle) in NORMALIZATIONS {
        let values: Vec<f32> = (0..len * lines).map(|at| middle + 8.0 * uniform(at) - 4.0).collect();
        print!("| {name} |");
        for (shape, strides) in [([lines, len], [len, 1]), ([lines, len], [1, lines]), ([1, len * lines], [1, 1])] {
            let run = |device: &Device, dtype| {
                let x = Tensor::from_slice(device, &[len * lines], &values)?.cast(dtype)?;
                let x = x.as_strided(&shape, &strides.map(|stride| stride as i64), 0)?;
                normalize(&x, &Tensor::zeros(device, DType::I32, &shape[..1])?)?.cast(DType::F64)?.to_vec::<f64>()
            };
            let (actual, exact) = (run(device, DType::F32)?, run(&Device::cpu(), DType::F64)?);
            let largest =
                |values: &mut dyn Iterator<Item = f64>| values.map(f64::abs).max_by(f64::total_cmp).unwrap_or(0.0);
            let error = largest(&mut actual.iter().zip(&exact).map(|(actual, exact)| actual - exact));
            print!(" {:.1} |", error / largest(&mut exact.into_iter()) * 2f64.powi(24));
        }
        println!();
    }
    Ok(())
}

fn uniform(position: u64) -> f32 {
    let mixed = position.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((mixed ^ mixed >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93) >> 40) as f32 / 2f32.powi(24)
}
