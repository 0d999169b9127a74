//! One case, from its JSON to that of its result. Nothing here blocks, so a browser runs it too.

use std::collections::HashMap;

use anyhow::{Context, Result};
use longstride::{Device, Operation, Tensor};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::operations::{self, Object};
use crate::tensors;

type Tensors = HashMap<String, Tensor>;

#[derive(Deserialize)]
struct Case {
    op: String,
    args: Object,
    inputs: HashMap<String, tensors::Input>,
    /// Report only the elements at these row-major positions.
    sample: Option<Vec<u64>>,
}

/// A case whose inputs are on the device.
pub struct Job {
    case: Case,
    pub operation: Operation,
    tensors: Tensors,
}

impl Job {
    pub fn upload(device: &Device, case: &Value) -> Result<Self> {
        let case = Case::deserialize(case).context("invalid case")?;
        let mut tensors = Tensors::new();
        for (name, input) in &case.inputs {
            let tensor = input.upload(device)?;
            tensors.extend(operations::input_names(&case.op, name).into_iter().map(|it| (it.into(), tensor.clone())));
        }
        let operation = prepare(&case, &mut tensors)?;
        Ok(Self { case, operation, tensors })
    }

    pub fn inputs(&self) -> Result<Vec<&Tensor>> {
        select(&self.operation, &self.tensors)
    }

    /// The outputs, or the input that was written in place.
    pub fn run(&self) -> Result<Vec<Tensor>> {
        let inputs = self.inputs()?;
        let outputs = self.operation.run(&inputs)?;
        Ok(if outputs.is_empty() { vec![inputs[0].clone()] } else { outputs })
    }

    /// The result for `outputs`, whose bytes are fetched by `read`.
    pub async fn report(
        &self,
        outputs: &[Tensor],
        read: impl AsyncFn(&Tensor) -> longstride::Result<Vec<u8>>,
    ) -> Result<Value> {
        let mut report = Object::new();
        let specs = Vec::from_iter(self.inputs()?.into_iter().map(Tensor::spec));
        let named = self.operation.named_outputs(&Vec::from_iter(&specs))?;
        for (place, output) in outputs.iter().enumerate() {
            let name = operations::reported_name(place, named.get(place).map_or("output", |(name, _)| name));
            let sample = self.case.sample.as_ref().filter(|_| !matches!(name, "weight" | "bias"));
            let picked = sample.map(|positions| tensors::pick(output, positions)).transpose()?;
            report.insert(name.into(), tensors::describe(output, &read(picked.as_ref().unwrap_or(output)).await?));
        }
        Ok(json!({ "outputs": report }))
    }
}

/// The line that answers `case`. The device is `settled` first, since a late error belongs to this case, not the next.
pub fn answer(case: &Value, outcome: Result<Value>, settled: longstride::Result<()>) -> Value {
    let outcome = outcome.and_then(|result| Ok(settled.map(|()| result)?));
    let mut result = outcome.unwrap_or_else(|error| json!({ "error": format!("{error:#}") }));
    result["id"] = case["id"].clone();
    result
}

/// The case's operation. For a backward pass, this adds what the forward pass saves and frees what is not needed.
fn prepare(case: &Case, tensors: &mut Tensors) -> Result<Operation> {
    let type_of = |name: &str| tensors.get(name).map(Tensor::dtype);
    let Some((name, args)) = operations::forward_of(&case.op, &case.args) else {
        return operations::parse(&case.op, &case.args, type_of);
    };
    let forward = operations::parse(name, &args, type_of)?;
    let inputs = select(&forward, tensors)?;
    let backward = forward.backward(&inputs[0].spec())?;
    if select(&backward, tensors).is_err() {
        let saved = forward.run_named(&tensors.iter().map(|(name, tensor)| (&name[..], tensor.clone())).collect())?;
        tensors.extend(saved.into_iter().map(|(name, tensor)| (name.into(), tensor)));
    }
    tensors.retain(|name, _| backward.inputs().contains(&name.as_str()));
    Ok(backward)
}

fn select<'a>(operation: &Operation, tensors: &'a Tensors) -> Result<Vec<&'a Tensor>> {
    operation
        .inputs()
        .iter()
        .map(|&name| tensors.get(name).with_context(|| format!("the case has no {name}")))
        .collect()
}
