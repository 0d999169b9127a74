//! ResNet-18 and distilgpt2 with their published weights: outputs beside PyTorch's, and gradients beside plain burn's.

use std::iter::zip;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use burn::module::{Module, ModuleVisitor, Param};
use burn::store::{ModuleSnapshot, PyTorchToBurnAdapter, SafetensorsStore};
use burn::tensor::{DType, Device, Gradients, Int, Tensor, TensorData};
use safetensors::SafeTensors;

use crate::Arms;
use crate::covered::cross_entropy;
use crate::gpt2::{self, Gpt2};
use crate::resnet::{self, ResNet18};

/// Of the distance between two results, over the length of the expected one.
const TOLERANCE: f64 = 1e-3;

/// What one arm makes of the reference's inputs.
struct Results {
    logits: TensorData,
    loss: TensorData,
    gradients: Vec<TensorData>,
}

pub fn run(arms: &Arms, folder: &Path) -> Result<()> {
    let path = folder.join("reference.safetensors");
    let bytes = std::fs::read(&path).with_context(|| format!("reading {}", path.display()))?;
    let reference = SafeTensors::deserialize(&bytes)?;
    let read = |name: &str, dtype| -> Result<TensorData> {
        let tensor = reference.tensor(name)?;
        Ok(TensorData::from_bytes_vec(tensor.data().to_vec(), tensor.shape(), dtype))
    };

    let resnet18 = |device: &Device| -> Result<Results> {
        let store = store(&folder.join("resnet18.safetensors"), &resnet::NAMES).with_from_adapter(PyTorchToBurnAdapter);
        let model = load(ResNet18::new(device), store)?;
        let images = Tensor::<4>::from_data(read("resnet18.images", DType::F32)?, device);
        let labels = Tensor::<1, Int>::from_data(read("resnet18.labels", DType::I32)?, device);
        let logits = model.valid().forward(images.clone().without_autodiff());
        results(&model, logits, cross_entropy(model.forward(images), labels))
    };
    let distilgpt2 = |device: &Device| -> Result<Results> {
        let model = load(Gpt2::new(device), store(&folder.join("distilgpt2.safetensors"), &gpt2::NAMES))?;
        let tokens = Tensor::<2, Int>::from_data(read("distilgpt2.tokens", DType::I32)?, device);
        results(&model, model.valid().forward(tokens.clone().without_autodiff()), model.loss(tokens))
    };

    let models: [(&str, &dyn Fn(&Device) -> Result<Results>); 2] =
        [("resnet18", &resnet18), ("distilgpt2", &distilgpt2)];
    for (name, model) in models {
        let (burn, ours) = (model(&arms[0].clone().autodiff())?, model(&arms[1].clone().autodiff())?);
        let torch = |part| read(&format!("{name}.{part}"), DType::F32);
        let worst_gradient =
            zip(&ours.gradients, &burn.gradients).map(|(ours, burn)| distance(ours, burn)).max_by(f64::total_cmp);
        let distances = [
            ("logits from PyTorch's".into(), distance(&ours.logits, &torch("logits")?)),
            ("logits from burn's".into(), distance(&ours.logits, &burn.logits)),
            ("training loss from PyTorch's".into(), distance(&ours.loss, &torch("loss")?)),
            ("training loss from burn's".into(), distance(&ours.loss, &burn.loss)),
            (
                format!("worst of {} gradients from burn's", ours.gradients.len()),
                worst_gradient.context("no gradients")?,
            ),
        ];
        for (what, distance) in distances {
            println!("{name:<11} {what:<36} {distance:.1e}");
            ensure!(distance <= TOLERANCE, "that is more than {TOLERANCE}");
        }
    }
    longstride_burn::sync(&arms[1])?;
    println!("longstride ran {:?}", longstride_burn::calls(&arms[1])?);
    Ok(())
}

fn store(path: &Path, names: &[(&str, &str)]) -> SafetensorsStore {
    names
        .iter()
        .fold(SafetensorsStore::from_file(path), |store, (theirs, ours)| store.with_key_remapping(theirs, *ours))
}

/// Fails if a parameter is not in the file.
fn load<M: Module>(mut model: M, mut store: SafetensorsStore) -> Result<M> {
    model.load_from(&mut store)?;
    Ok(model)
}

fn results(model: &impl Module, logits: Tensor<2>, loss: Tensor<1>) -> Result<Results> {
    let mut collector = Collector { grads: loss.backward(), found: Vec::new() };
    model.visit(&mut collector);
    Ok(Results { logits: logits.try_into_data()?, loss: loss.try_into_data()?, gradients: collector.found })
}

struct Collector {
    grads: Gradients,
    found: Vec<TensorData>,
}

impl ModuleVisitor for Collector {
    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
        if param.is_require_grad() {
            self.found.push(param.grad(&self.grads).expect("each weight is used").into_data());
        }
    }
}

/// Infinite for another shape, and for a NaN.
fn distance(actual: &TensorData, expected: &TensorData) -> f64 {
    let pairs = || zip(actual.iter::<f64>(), expected.iter::<f64>());
    let squares: f64 = pairs().map(|(actual, expected)| (actual - expected).powi(2)).sum();
    let distance = (squares / pairs().map(|(_, expected)| expected.powi(2)).sum::<f64>()).sqrt();
    if actual.shape() == expected.shape() && !distance.is_nan() { distance } else { f64::INFINITY }
}
