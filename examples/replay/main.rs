//! Runs cases through the public API: one JSON object per line in, one result per line out.
//!
//! ```text
//! {"id": "a", "op": "sum", "args": {"dims": null, "keepdim": false}, "inputs": {"input": TENSOR}}
//! {"id": "a", "outputs": {"output": {"dtype": "f32", "shape": [], "data": "AADAQA=="}}}
//! ```

mod operations;
mod tensors;
mod timing;

use std::collections::HashMap;
use std::io::{BufRead, Write};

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

    fn result(&self, case: &Value) -> Result<Value> {
        let case = Case::deserialize(case).context("invalid case")?;
        self.tune(&Object::new())?;
        let upload = |(name, input): (&String, &tensors::Input)| Ok((name.clone(), input.upload(&self.device)?));
        let mut tensors: HashMap<String, Tensor> = case.inputs.iter().map(upload).collect::<Result<_>>()?;
        let operation = prepare(&case, &mut tensors)?;
        let inputs = select(&operation, &tensors)?;
        let call = || operation.run(&inputs);
        let report = |outputs: &[Tensor]| -> Result<Object> {
            let names = ["output", operations::second_output(&case.op)];
            let download =
                |(name, output): (_, _)| Ok((String::from(name), tensors::download(output, case.sample.as_deref())?));
            names.into_iter().zip(outputs).map(download).collect()
        };

        let outputs = call()?;
        let in_place = outputs.is_empty();
        let mut result =
            json!({ "outputs": report(if in_place { std::slice::from_ref(inputs[0]) } else { &outputs })? });
        drop(outputs);
        if self.time {
            let (seconds, outputs) = timing::seconds_per_call(&self.device, self.durations, call)?;
            result["seconds"] = seconds.into();
            if !in_place {
                result["outputs"] = report(&outputs)?.into();
            }
        }
        if let Some(variants) = &case.variants {
            let time = |variant| {
                self.tune(variant).and_then(|()| Ok(timing::seconds_per_call(&self.device, self.durations, call)?.0))
            };
            let outcome = |variant| time(variant).map_or_else(|error| json!(format!("{error:#}")), Value::from);
            result["variants"] = variants.iter().map(outcome).collect();
        }
        Ok(result)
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
        let case: Value = serde_json::from_str(&line?).context("a line is not JSON")?;
        let outcome = runner.result(&case);
        // A late error belongs to this case, not to the next.
        let settled = runner.device.wait();
        let outcome = outcome.and_then(|result| Ok(settled.map(|()| result)?));
        let mut result = outcome.unwrap_or_else(|error| json!({ "error": format!("{error:#}") }));
        result["id"] = case["id"].clone();
        if options.time {
            result["device"] = runner.device.info().name.as_str().into();
        }
        writeln!(std::io::stdout(), "{result}")?;
    }
    Ok(())
}
