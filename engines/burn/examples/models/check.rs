//! ResNet-18 and distilgpt2 with their published weights: both arms beside PyTorch in float64, and beside each other.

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

/// Of the distance from PyTorch's result, over the length of that.
const TOLERANCE: f64 = 1e-3;

/// The logits in inference, the loss in training, and the gradient of each weight.
type Results = [Vec<TensorData>; 3];

/// What reference.py has saved of one model.
struct Reference<'a> {
    folder: &'a Path,
    model: &'static str,
    names: &'static [(&'static str, &'static str)],
    /// Its linear layers and norms are stored as PyTorch's are.
    adapted: bool,
}

pub fn run(arms: &Arms, folder: &Path) -> Result<()> {
    println!("{:<36} {:>15} {:>15} {:>15}", "distances", "burn, PyTorch", "ours, PyTorch", "ours, burn");
    let reference = Reference { folder, model: "resnet18", names: &resnet::NAMES, adapted: true };
    let (images, labels) = (reference.read("images", DType::F32)?, reference.read("labels", DType::I32)?);
    reference.compare(arms, ResNet18::new, |model, device| {
        let images = Tensor::<4>::from_data(images.clone(), device);
        let logits = model.valid().forward(images.clone().without_autodiff());
        (logits, cross_entropy(model.forward(images), Tensor::from_data(labels.clone(), device)))
    })?;

    let reference = Reference { folder, model: "distilgpt2", names: &gpt2::NAMES, adapted: false };
    let (tokens, vocabulary) =
        (reference.read("tokens", DType::I32)?, reference.read("logits", DType::F32)?.shape()[1]);
    reference.compare(
        arms,
        |device| Gpt2::new(vocabulary, device),
        |model, device| {
            let tokens = Tensor::<2, Int>::from_data(tokens.clone(), device);
            (model.valid().forward(tokens.clone().without_autodiff()), model.loss(tokens))
        },
    )?;

    longstride_burn::sync(&arms[1])?;
    println!("longstride ran {:?}", longstride_burn::calls(&arms[1])?);
    Ok(())
}

impl Reference<'_> {
    fn read(&self, name: &str, dtype: DType) -> Result<TensorData> {
        let path = self.folder.join(format!("{}.results.safetensors", self.model));
        let bytes = std::fs::read(&path).with_context(|| format!("reading {}", path.display()))?;
        let tensor = SafeTensors::deserialize(&bytes)?.tensor(name)?;
        Ok(TensorData::from_bytes_vec(tensor.data().to_vec(), tensor.shape(), dtype))
    }

    /// Fails if a parameter is not in the file.
    fn load<M: Module>(&self, part: &str, mut model: M) -> Result<M> {
        let store = SafetensorsStore::from_file(self.folder.join(format!("{}.{part}.safetensors", self.model)));
        let store = self.names.iter().fold(store, |store, (theirs, ours)| store.with_key_remapping(theirs, *ours));
        model.load_from(&mut if self.adapted { store.with_from_adapter(PyTorchToBurnAdapter) } else { store })?;
        Ok(model)
    }

    /// `run` gives a model's logits and loss.
    fn compare<M: Module>(
        &self,
        arms: &Arms,
        new: impl Fn(&Device) -> M,
        run: impl Fn(&M, &Device) -> (Tensor<2>, Tensor<1>),
    ) -> Result<()> {
        let arms = arms.clone().map(Device::autodiff);
        let results = |device: &Device| -> Result<Results> {
            let model = self.load("weights", new(device))?;
            let (logits, loss) = run(&model, device);
            let gradients = collect(&model, Some(loss.backward()));
            Ok([vec![logits.try_into_data()?], vec![loss.try_into_data()?], gradients])
        };
        let gradients = collect(&self.load("gradients", new(&arms[0]))?, None);
        let torch = [vec![self.read("logits", DType::F32)?], vec![self.read("loss", DType::F32)?], gradients];
        let (burn, ours) = (results(&arms[0])?, results(&arms[1])?);
        for (at, what) in ["logits", "loss", &format!("worst of {} gradients", torch[2].len())].into_iter().enumerate()
        {
            let pairs = [(&burn, &torch), (&ours, &torch), (&ours, &burn)];
            let [theirs, own, between] = pairs.map(|(a, b)| zip(&a[at], &b[at]).map(distance).fold(0.0, f64::max));
            println!("{:<11} {what:<24} {theirs:>15.1e} {own:>15.1e} {between:>15.1e}", self.model);
            ensure!(own <= TOLERANCE, "longstride is more than {TOLERANCE} from PyTorch");
        }
        Ok(())
    }
}

/// Each weight's gradient or, without `grads`, the weight itself.
fn collect(model: &impl Module, grads: Option<Gradients>) -> Vec<TensorData> {
    struct Collector(Option<Gradients>, Vec<TensorData>);

    impl ModuleVisitor for Collector {
        fn visit_float<const D: usize>(&mut self, weight: &Param<Tensor<D>>) {
            if weight.is_require_grad() {
                let tensor = self.0.as_ref().map_or(Some(weight.val()), |grads| weight.grad(grads));
                self.1.push(tensor.expect("each weight is used").into_data());
            }
        }
    }

    let mut collector = Collector(grads, Vec::new());
    model.visit(&mut collector);
    collector.1
}

/// Infinite for another shape, and for a NaN.
fn distance((actual, expected): (&TensorData, &TensorData)) -> f64 {
    let pairs = || zip(actual.iter::<f64>(), expected.iter::<f64>());
    let squares: f64 = pairs().map(|(actual, expected)| (actual - expected).powi(2)).sum();
    let distance = (squares / pairs().map(|(_, expected)| expected.powi(2)).sum::<f64>()).sqrt();
    if actual.shape() == expected.shape() && !distance.is_nan() { distance } else { f64::INFINITY }
}
