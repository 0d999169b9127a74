//! Random cases of every operation, some with NaNs, infinities or a bad index.

use anyhow::{Context, Result, bail, ensure};
use longstride::{Device, Error, Tensor};
use serde_json::{Value, json};

use crate::case::Job;
use crate::compare::compare;
use crate::tensors::splitmix;

const WITH_BACKWARD: &str = "max_pool avg_pool lp_pool adaptive_max_pool adaptive_avg_pool fractional_max_pool softmax \
    layer_norm rms_norm group_norm batch_norm cross_entropy";
const OTHERS: &str = "sum nansum mean nanmean prod amax amin aminmax max min argmax argmin var nanvar std nanstd \
    var_mean norm logsumexp any all count_nonzero contiguous max_unpool index_select index_fill index_copy index_add \
    index_reduce gather scatter scatter_add scatter_reduce log_softmax gelu cumsum cumprod logcumsumexp cummax \
    cummin sort argsort topk segment_reduce";

struct Random(u64);

impl Random {
    fn below(&mut self, end: u64) -> u64 {
        self.0 = splitmix(self.0.wrapping_add(1));
        self.0 % end
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u64) as usize]
    }

    /// A tensor whose dimensions lie in memory in this `order`, from the fastest on.
    fn tensor(&mut self, dtype: &str, shape: &[u64], order: [usize; 4]) -> Value {
        let (mut strides, mut len) = (vec![0; shape.len()], 1);
        for dim in order.into_iter().filter(|&dim| dim < shape.len()) {
            (strides[dim], len) = (len, len * shape[dim]);
        }
        let (offset, seed) = (self.pick(&[0, 0, 0, 3]), self.below(1 << 32));
        let pattern = json!({ "len": offset + len, "seed": seed, "poke": [] });
        json!({ "dtype": dtype, "shape": shape, "strides": strides, "offset": offset, "pattern": pattern })
    }

    /// One time in four, overwrites a few elements with some of `values`.
    fn spoil(&mut self, tensor: &mut Value, values: &[Value]) {
        let len = tensor["pattern"]["len"].as_u64().unwrap_or(1);
        let count = self.pick(&[0, 0, 0, 5]);
        let pokes = (0..count).map(|_| json!([self.below(len), values[self.below(values.len() as u64) as usize]]));
        tensor["pattern"]["poke"] = pokes.collect();
    }
}

/// Operations take turns. A case has the arguments of them all, of which its own are used.
pub fn draw(seed: u64, number: u64) -> Result<Value> {
    let pairs = WITH_BACKWARD.split(' ').flat_map(|name| [name.into(), format!("{name}_backward")]);
    let names: Vec<String> = pairs.chain(OTHERS.split(' ').map(String::from)).collect();
    let op = names[number as usize % names.len()].as_str();
    let random = &mut Random(splitmix(seed) ^ number);

    let (floats, integers) = (["f16", "bf16", "f32"], ["u8", "i32", "i64"]);
    let only_floats = ["pool", "mean", "var", "std", "norm", "sumexp", "softmax", "entropy", "gelu"]
        .iter()
        .any(|part| op.contains(part));
    // Whether a product of floats overflows depends on the order of its factors.
    let integral = op.ends_with("prod") || !only_floats && random.below(3) == 0;
    let dtype = random.pick(if integral { &integers } else { &floats });
    let shape = [1 + random.below(3), random.pick(&[1, 3, 8, 32]), 9 + random.below(90), 9 + random.below(90)];
    let order = random.pick(&[[3, 2, 1, 0], [1, 3, 2, 0]]);
    let (dim, kernel, stride) = (random.below(4) as usize, 2 + random.below(3), 1 + random.below(2));
    let padding = random.below(2);
    let mut args = json!({
        "kernel": [kernel, kernel], "stride": [stride, stride], "dilation": [1, random.pick(&[1, 1, 2])],
        "padding": [[padding, padding], [padding, padding]], "ceil_mode": random.below(2) == 0,
        "indices": random.below(2) == 0, "count_include_pad": random.below(2) == 0, "p": 1 + random.below(3),
        "output_size": [1 + random.below(6), 1 + random.below(6)], "dim": dim, "keepdim": false, "correction": 1,
        "value": 7, "alpha": 2, "reduce": random.pick(&["sum", "mean", "amax", "amin"]),
        "include_self": random.below(2) == 0, "eps": 0.25, "normalized": 1, "groups": 1, "reduction": "mean",
        "ignore_index": 0, "label_smoothing": 0.125,
    });
    for flag in ["exclusive", "reverse", "descending", "largest"] {
        args[flag] = (random.below(2) == 0).into();
    }
    if matches!(op, "cummax" | "cummin") {
        args["exclusive"] = false.into();
    }
    args["k"] = (1 + random.below(shape[dim])).into();

    let mut inputs = json!({ "input": random.tensor(dtype, &shape, order) });
    // Whether such a gradient is infinite or NaN depends on the order of its terms.
    let sums_lines = op.ends_with("_backward") && !op.contains("pool");
    if !integral && !sums_lines {
        random.spoil(&mut inputs["input"], &["nan", "inf", "-inf"].map(Value::from));
    }
    let mut indices = |random: &mut Random, name: &str, shape: &[u64], len: u64| {
        let index_type = random.pick(&["i32", "i64"]);
        inputs[name] = random.tensor(index_type, shape, order);
        inputs[name]["pattern"]["modulo"] = len.into();
        random.spoil(&mut inputs[name], &[len.into()]);
    };
    if op == "max_unpool" {
        args["output_size"] = json!([100, 100]);
        indices(random, "indices", &shape, 100 * 100);
    } else if ["index_", "gather", "scatter"].iter().any(|start| op.starts_with(start)) {
        let mut listed = shape;
        listed[dim] = 1 + random.below(3 * shape[dim]);
        indices(random, "index", if op.starts_with("index_") { &listed[dim..=dim] } else { &listed }, shape[dim]);
        inputs["source"] = random.tensor(dtype, &listed, order);
    } else if op.starts_with("cross_entropy") {
        indices(random, "target", &[shape[0], shape[2], shape[3]], shape[1]);
    } else if op == "segment_reduce" {
        let count = 1 + random.below(shape[dim]);
        indices(random, "offsets", &[count + 1], shape[dim] + 1);
        // They rise over the whole storage, of which they may be only the end.
        inputs["offsets"]["pattern"]["ramp"] = inputs["offsets"]["pattern"]["len"].clone();
    } else if op.starts_with("fractional") {
        inputs["samples"] = random.tensor("f32", &[shape[0], shape[1], 2], order);
        inputs["samples"]["pattern"]["unit"] = true.into();
    }
    if let Some(forward) = op.strip_suffix("_backward") {
        let pooled =
            || anyhow::Ok(run(&Device::cpu(), &json!({ "op": forward, "args": args, "inputs": inputs }))?.remove(0));
        let shape = if forward == "cross_entropy" { Vec::new() } else { pooled()?.shape().into() };
        inputs["grad"] = random.tensor(dtype, &shape, order);
    }
    Ok(json!({ "op": op, "args": args, "inputs": inputs }))
}

fn run(device: &Device, case: &Value) -> Result<Vec<Tensor>> {
    let outputs = Job::upload(device, case)?.run();
    device.wait()?;
    outputs
}

/// The device must give the reference's result or its error for a bad index or offset, and the same bits twice.
pub fn check(device: &Device, case: &Value) -> Result<()> {
    let (actual, expected) = match (run(device, case), run(&Device::cpu(), case)) {
        (actual, Ok(expected)) => (actual?, expected),
        (Ok(_), Err(expected)) => bail!("there was no error, but the reference says: {expected}"),
        (Err(actual), Err(expected)) => {
            let bad_index =
                matches!(expected.downcast_ref(), Some(Error::IndexOutOfRange { .. } | Error::InvalidOffset { .. }));
            ensure!(
                bad_index && actual.to_string() == expected.to_string(),
                "{actual}; the reference says: {expected}"
            );
            return Ok(());
        }
    };
    for (at, ((actual, again), expected)) in actual.iter().zip(run(device, case)?).zip(expected).enumerate() {
        compare(actual, &expected).with_context(|| format!("output {at}"))?;
        ensure!(actual.to_bytes()? == again.to_bytes()?, "output {at} has other bits in a second run");
    }
    Ok(())
}
