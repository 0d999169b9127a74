//! Runs cases through the public API: one JSON object per line in, one result per line out.
//!
//! ```text
//! {"id": "a", "op": "sum", "args": {"dims": null, "keepdim": false}, "inputs": {"input": TENSOR}}
//! {"id": "a", "outputs": {"output": {"dtype": "f32", "shape": [], "data": "AADAQA=="}}}
//! ```
//!
//! A line may also hold an array of cases. They are uploaded and compiled side by side, which saves most of a benchmark's time.

mod case;
mod operations;
mod tensors;
mod timing;

use std::io::{BufRead, Write};
use std::panic::resume_unwind;

use anyhow::{Context, Result};
use clap::Parser;
use longstride::{Backend, Device, DeviceOptions, Profile, Tensor, Tuning};
use serde::Deserialize;
use serde_json::{Value, json};

use case::Job;
use operations::Object;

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
    /// Add the plan of each call to its result.
    #[arg(long)]
    explain: bool,
    /// Print the planner's default prices, and run nothing.
    #[arg(long)]
    default_profile: bool,
    #[command(flatten)]
    durations: timing::Durations,
    /// The planner's thresholds for every case. A case's variants override single fields of it.
    #[arg(long, value_name = "JSON", default_value = "{}")]
    tuning: String,
}

struct Runner {
    device: Device,
    tuning: Object,
    time: bool,
    explain: bool,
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
        let job = Job::upload(&self.device, case)?;
        let (outputs, plan) = if self.explain { longstride::explain(|| job.run()) } else { (job.run(), String::new()) };
        let mut result = report(&job, &outputs?)?;
        if self.explain {
            result["plan"] = plan.into();
        }
        Ok((job, result))
    }

    fn finish(&self, case: &Value, job: &Job, result: &mut Value, durations: timing::Durations) -> Result<()> {
        let inputs = job.inputs()?;
        let time = || timing::seconds_per_call(&self.device, durations, || job.operation.run(&inputs));
        if self.time {
            let (seconds, outputs) = time()?;
            result["seconds"] = seconds.into();
            if !outputs.is_empty() {
                result["outputs"] = report(job, &outputs)?["outputs"].take();
            }
        }
        // Further tunings to time on the same inputs.
        if let Some(variants) = Option::<Vec<Object>>::deserialize(&case["variants"]).context("invalid variants")? {
            let (mut outcomes, mut plans) = (Vec::new(), Vec::new());
            for variant in &variants {
                let seconds = self.tune(variant).and_then(|()| Ok(time()?.0));
                outcomes.push(seconds.map_or_else(|error| json!(format!("{error:#}")), Value::from));
                plans.extend(self.explain.then(|| longstride::explain(|| job.run()).1));
            }
            result["variants"] = outcomes.into();
            if self.explain {
                result["variant_plans"] = plans.into();
            }
            self.tune(&Object::new())?;
        }
        Ok(())
    }

    /// Compiles on all cores what the variants of the first case need. Their errors show when they are timed.
    fn compile_variants(&self, batch: &[Value], started: &[Result<(Job, Value)>]) -> Result<()> {
        let variants = batch.first().and_then(|case| case["variants"].as_array());
        for variant in variants.into_iter().flatten().filter_map(Value::as_object) {
            if self.tune(variant).is_ok() {
                std::thread::scope(|scope| {
                    started.iter().flatten().for_each(|(job, _)| drop(scope.spawn(|| job.run().is_ok())));
                });
            }
        }
        self.tune(&Object::new())
    }

    /// Starts all the cases at once, and then times them in turn while nothing else runs.
    fn answer(&self, batch: &[Value]) -> Result<()> {
        let started: Vec<_> = std::thread::scope(|scope| {
            let threads: Vec<_> = batch.iter().map(|case| scope.spawn(|| self.start(case))).collect();
            threads.into_iter().map(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic))).collect()
        });
        self.compile_variants(batch, &started)?;
        let mut durations = self.durations;
        for (case, started) in batch.iter().zip(started) {
            let outcome = started.and_then(|(job, mut result)| {
                self.finish(case, &job, &mut result, durations)?;
                durations.warm_up = 0.0;
                Ok(result)
            });
            let mut result = case::answer(case, outcome, self.device.wait());
            if self.time {
                result["device"] = self.device.info().name.as_str().into();
            }
            writeln!(std::io::stdout(), "{result}")?;
        }
        Ok(())
    }
}

fn report(job: &Job, outputs: &[Tensor]) -> Result<Value> {
    pollster::block_on(job.report(outputs, async |tensor| tensor.to_bytes()))
}

fn main() -> Result<()> {
    let options = Options::parse();
    if options.default_profile {
        println!("{}", json!(Profile::default()));
        return Ok(());
    }
    let Options { backend, chunk_bytes, wide, portable, time, explain, durations, .. } = options;
    let device = Device::open(&DeviceOptions { backend: Some(backend), chunk_bytes, wide, portable })?;
    let tuning = serde_json::from_str(&options.tuning).context("--tuning is not a JSON object")?;
    let runner = Runner { device, tuning, time, explain, durations };
    runner.tune(&Object::new())?;
    for line in std::io::stdin().lock().lines() {
        match serde_json::from_str(&line?).context("a line is not JSON")? {
            Value::Array(batch) => runner.answer(&batch)?,
            case => runner.answer(&[case])?,
        }
    }
    Ok(())
}
