//! Runs cases through the public API: one JSON object per line in, one result per line out.
//!
//! ```text
//! {"id": "a", "op": "sum", "args": {"dims": null, "keepdim": false}, "inputs": {"input": TENSOR}}
//! {"id": "a", "outputs": {"output": {"dtype": "f32", "shape": [], "data": "AADAQA=="}}}
//! ```
//!
//! A line may also hold an array of cases. They are uploaded and compiled side by side, which saves most of a benchmark's time.

mod operations;
mod tensors;
mod timing;

use std::collections::HashMap;
use std::io::{BufRead, Write};
use std::panic::resume_unwind;

use anyhow::{Context, Result};
use clap::Parser;
use longstride::{Backend, Device, DeviceOptions, Operation, Tensor, Tuning};
use serde::Deserialize;
use serde_json::{Map, Value, json};

/// Reads cases on standard input and writes one result per case on standard output.
#[derive(Parser)]
struct Options {
    /// The device to run on.
    #[arg(long, default_value_t = Backend::Wgpu)]
    backend: Backend,
    /// The largest chunk of storage: a power of two from 256 up.
    #[arg(long, value_name = "N")]
    chunk_bytes: Option<u64>,
    /// Use u32-pair offsets even where 32 bits would do.
    #[arg(long)]
    wide: bool,
    /// Request no optional feature, and only WebGPU's default limits.
    #[arg(long)]
    portable: bool,
    /// Add the seconds per call, and the device's name, to each result.
    #[arg(long)]
    time: bool,
    #[command(flatten)]
    durations: timing::Durations,
    /// The planner's thresholds for every case. A case's variants override single fields of it.
    #[arg(long, value_name = "JSON", default_value = "{}")]
    tuning: String,
}

type Object = Map<String, Value>;

#[derive(Deserialize)]
struct Case {
    op: String,
    args: Object,
    inputs: HashMap<String, tensors::Input>,
    /// Report only the elements at these row-major positions.
    sample: Option<Vec<u64>>,
    /// Further tunings to time on the same inputs.
    variants: Option<Vec<Object>>,
}

impl Case {
    fn report(&self, outputs: &[Tensor]) -> Result<Object> {
        let names = ["output", operations::second_output(&self.op)];
        let download = |(name, output)| Ok((String::from(name), tensors::download(output, self.sample.as_deref())?));
        names.into_iter().zip(outputs).map(download).collect()
    }
}

/// A case whose inputs are on the device.
struct Job {
    case: Case,
    operation: Operation,
    tensors: HashMap<String, Tensor>,
}

struct Runner {
    device: Device,
    tuning: Object,
    time: bool,
    durations: timing::Durations,
}

impl Runner {
    fn tune(&self, variant: &Object) -> Result<()> {
        let fields: Object = self.tuning.clone().into_iter().chain(variant.clone()).collect();
        self.device.set_tuning(Tuning::deserialize(fields).context("invalid tuning")?);
        Ok(())
    }

    /// Uploads the inputs and makes the first call, which compiles the kernels.
    fn start(&self, case: &Value) -> Result<(Job, Value)> {
        let case = Case::deserialize(case).context("invalid case")?;
        let upload = |(name, input): (&String, &tensors::Input)| Ok((name.clone(), input.upload(&self.device)?));
        let mut tensors: HashMap<String, Tensor> = case.inputs.iter().map(upload).collect::<Result<_>>()?;
        let operation = prepare(&case, &mut tensors)?;
        let inputs = select(&operation, &tensors)?;
        let outputs = operation.run(&inputs)?;
        let outputs = case.report(if outputs.is_empty() { std::slice::from_ref(inputs[0]) } else { &outputs })?;
        Ok((Job { case, operation, tensors }, json!({ "outputs": outputs })))
    }

    fn finish(&self, job: &Job, result: &mut Value, durations: timing::Durations) -> Result<()> {
        let inputs = select(&job.operation, &job.tensors)?;
        let time = || timing::seconds_per_call(&self.device, durations, || job.operation.run(&inputs));
        if self.time {
            let (seconds, outputs) = time()?;
            result["seconds"] = seconds.into();
            if !outputs.is_empty() {
                result["outputs"] = job.case.report(&outputs)?.into();
            }
        }
        if let Some(variants) = &job.case.variants {
            let time = |variant| self.tune(variant).and_then(|()| Ok(time()?.0));
            let outcome = |variant| time(variant).map_or_else(|error| json!(format!("{error:#}")), Value::from);
            result["variants"] = variants.iter().map(outcome).collect();
            self.tune(&Object::new())?;
        }
        Ok(())
    }

    /// Starts all the cases at once, and then times them in turn while nothing else runs.
    fn answer(&self, batch: &[Value]) -> Result<()> {
        let started: Vec<_> = std::thread::scope(|scope| {
            let threads: Vec<_> = batch.iter().map(|case| scope.spawn(|| self.start(case))).collect();
            threads.into_iter().map(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic))).collect()
        });
        let mut durations = self.durations;
        for (case, started) in batch.iter().zip(started) {
            let outcome = started.and_then(|(job, mut result)| {
                self.finish(&job, &mut result, durations)?;
                durations.warm_up = 0.0;
                Ok(result)
            });
            // A late error belongs to this case, not to the next.
            let settled = self.device.wait();
            let outcome = outcome.and_then(|result| Ok(settled.map(|()| result)?));
            let mut result = outcome.unwrap_or_else(|error| json!({ "error": format!("{error:#}") }));
            result["id"] = case["id"].clone();
            if self.time {
                result["device"] = self.device.info().name.as_str().into();
            }
            writeln!(std::io::stdout(), "{result}")?;
        }
        Ok(())
    }
}

/// The case's operation. For a backward pass, this adds what the forward pass saves and frees what is not needed.
fn prepare(case: &Case, tensors: &mut HashMap<String, Tensor>) -> Result<Operation> {
    let Some(name) = case.op.strip_suffix("_backward") else { return operations::parse(&case.op, &case.args, tensors) };
    let mut args = case.args.clone();
    args.insert("indices".into(), true.into());
    let forward = operations::parse(name, &args, tensors)?;
    let inputs = select(&forward, tensors)?;
    let backward = forward.backward(&inputs[0].spec())?;
    if backward.inputs().contains(&"indices") {
        tensors.insert("indices".into(), forward.run(&inputs)?.remove(1));
    }
    tensors.retain(|name, _| backward.inputs().contains(&name.as_str()));
    Ok(backward)
}

fn select<'a>(operation: &Operation, tensors: &'a HashMap<String, Tensor>) -> Result<Vec<&'a Tensor>> {
    operation
        .inputs()
        .iter()
        .map(|&name| tensors.get(name).with_context(|| format!("the case has no {name}")))
        .collect()
}

fn main() -> Result<()> {
    let options = Options::parse();
    let Options { backend, chunk_bytes, wide, portable, .. } = options;
    let device = Device::open(&DeviceOptions { backend: Some(backend), chunk_bytes, wide, portable })?;
    let tuning = serde_json::from_str(&options.tuning).context("--tuning is not a JSON object")?;
    let runner = Runner { device, tuning, time: options.time, durations: options.durations };
    runner.tune(&Object::new())?;
    for line in std::io::stdin().lock().lines() {
        match serde_json::from_str(&line?).context("a line is not JSON")? {
            Value::Array(batch) => runner.answer(&batch)?,
            case => runner.answer(&[case])?,
        }
    }
    Ok(())
}
