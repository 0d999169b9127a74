//! The replacements for burn's modules and activations. On the plain device they run burn's own.

use burn::module::{Module, ModuleMapper, Param};
use burn::store::{BurnToPyTorchAdapter, ModuleSnapshot, PyTorchToBurnAdapter, SafetensorsStore};
use burn::tensor::{DType, Device, Tensor, TensorData};
use burn_cubecl::{Cube, CubeBackend};
use longstride_burn::activation::{log_softmax, softmax};
use longstride_burn::nn::*;

use crate::support::{PLAIN, assert_close, attached, compare, floats, indices, taken, with_gradient};

/// Gives each parameter unequal values.
struct Scramble;

impl ModuleMapper for Scramble {
    fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
        param.map(|old| (floats(old.dims(), &old.device()) + 3.0).detach().set_require_grad(old.is_require_grad()))
    }
}

/// The result, and the gradients of the input and of `weights`.
fn train<const D: usize>(
    x: Tensor<D>,
    weights: &[&Param<Tensor<1>>],
    layer: impl FnOnce(Tensor<D>) -> Tensor<D>,
) -> Vec<TensorData> {
    let x = x.detach().require_grad();
    // With checkpointing, burn computes the input again.
    let y = layer(x.clone() * 1.5 + 0.5);
    let grads = (y.clone() * floats(y.dims(), &x.device()).flip([0])).sum().backward();
    let of_weights = weights.iter().map(|weight| weight.grad(&grads).unwrap().into_data());
    [y.into_data(), x.grad(&grads).unwrap().into_data()].into_iter().chain(of_weights).collect()
}

fn norms(device: &Device) -> Vec<TensorData> {
    let layer = LayerNormConfig::new(12).with_epsilon(0.1).init(device).map(&mut Scramble);
    let unbiased = LayerNormConfig::new(12).with_bias(false).init(device).map(&mut Scramble);
    let rms = RmsNormConfig::new(12).init(device).map(&mut Scramble);
    let group = GroupNormConfig::new(2, 6).init(device).map(&mut Scramble);
    let bare = GroupNormConfig::new(3, 6).with_affine(false).init(device);
    let (tokens, pixels) = (floats([2, 5, 12], device), floats([2, 4, 5, 6], device).permute([0, 3, 1, 2]));
    [
        train(tokens.clone(), &[&layer.gamma, layer.beta.as_ref().unwrap()], |x| layer.forward(x)),
        train(floats([12], device), &[&unbiased.gamma], |x| unbiased.forward(x)),
        train(tokens, &[&rms.gamma], |x| rms.forward(x)),
        train(pixels.clone(), &[group.gamma.as_ref().unwrap(), group.beta.as_ref().unwrap()], |x| group.forward(x)),
        train(pixels, &[], |x| bare.forward(x)),
    ]
    .concat()
}

const NORMS: [&str; 6] =
    ["group_norm", "group_norm_backward", "layer_norm", "layer_norm_backward", "rms_norm", "rms_norm_backward"];

#[test]
fn norms_and_their_gradients_match() {
    assert_eq!(compare(norms), NORMS);
}

#[test]
fn gradient_checkpointing_works() {
    assert_eq!(compare(|device| norms(&device.clone().gradient_checkpointing())), NORMS);
}

#[test]
fn a_batch_norm_trains_and_keeps_its_running_statistics() {
    let taken = compare(|device| {
        let norm = BatchNormConfig::new(6).with_momentum(0.3).init(device).map(&mut Scramble);
        let pixels = floats([3, 4, 5, 6], device).permute([0, 3, 1, 2]);
        let mut results = train(pixels.clone(), &[&norm.gamma, &norm.beta], |x| norm.forward(x));
        results.extend(train(floats([7, 6], device), &[&norm.gamma], |x| norm.forward(x)));
        results.extend([&norm.running_mean, &norm.running_var].map(|state| state.value_sync().into_data()));
        results.push(norm.valid().forward(pixels.without_autodiff()).into_data());
        results
    });
    assert_eq!(taken, ["batch_norm", "batch_norm_backward"]);
}

#[test]
fn frozen_weights_and_constant_inputs_get_no_gradient() {
    let taken = compare(|device| {
        let norm = LayerNormConfig::new(12).init(device).map(&mut Scramble);
        let grads = norm.forward(floats([3, 12], &device.clone().without_autodiff())).square().sum().backward();
        let frozen = norm.clone().no_grad();
        let mut results = with_gradient(floats([3, 12], device), |x| frozen.forward(x));
        results.extend([
            norm.gamma.grad(&grads).unwrap().into_data(),
            frozen.forward(floats([3, 12], device)).into_data(),
        ]);
        results
    });
    assert_eq!(taken, ["layer_norm", "layer_norm_backward"]);
}

#[test]
fn softmaxes_match_and_spare_an_input_that_is_still_used() {
    let taken = compare(|device| {
        let (x, plain) = (floats([3, 4, 33], device), floats([3, 33], &device.clone().without_autodiff()));
        let mut results =
            [with_gradient(x.clone(), |x| softmax(x, -1)), with_gradient(x, |x| log_softmax(x, 1))].concat();
        results.extend([softmax(plain.clone(), 1), softmax(plain.clone() * 2.0, 0), plain].map(Tensor::into_data));
        results
    });
    assert_eq!(taken, ["log_softmax", "log_softmax_backward", "softmax", "softmax_backward"]);
}

#[test]
fn cross_entropy_matches_with_each_option() {
    let taken = compare(|device| {
        let (plain, weights) = (CrossEntropyLossConfig::new, || Some(vec![1.0, 0.5, 2.0, 3.0, 0.25]));
        let configs = [
            plain(),
            plain().with_pad_tokens(Some(vec![1])).with_weights(weights()),
            plain().with_pad_tokens(Some(vec![0, 3])).with_smoothing(Some(0.2)).with_weights(weights()),
        ];
        let loss = |config: CrossEntropyLossConfig| {
            let (loss, targets) = (config.init(device), indices([20], 5, device));
            with_gradient(floats([20, 5], device), |x| loss.forward(x * 2.0, targets))
        };
        configs.map(loss).concat()
    });
    assert_eq!(taken, ["cross_entropy", "cross_entropy_backward"]);
}

#[test]
fn the_gradient_of_a_loss_takes_the_memory_of_its_logits() {
    const BYTES: u64 = 4 * 256 * 4096;
    let device = attached().autodiff();
    let memory_of = |tensor: Tensor<2>| {
        let tensor = tensor.without_autodiff().try_into_primitive::<Cube>().unwrap();
        tensor.client.clone().resolve_tensor_float::<CubeBackend>(tensor).handle.binding().memory.id()
    };
    let leaf = floats([256, 4096], &device).require_grad();
    // A sum keeps nothing for its backward pass, and passes its gradient on as it is.
    let logits = leaf.clone() + 1.0;
    let memory = memory_of(logits.clone());
    let loss = CrossEntropyLoss::new(None, &device).forward(logits, indices([256], 4096, &device));
    longstride_burn::sync(&device).unwrap();
    assert_eq!(device.memory_pool_usage().unwrap().bytes_in_use / BYTES, 2);
    assert_eq!(memory_of(leaf.grad(&loss.backward()).unwrap()), memory);
}

#[test]
fn half_precision_matches() {
    let ours = attached();
    let code = |device: &Device| {
        let x = floats([4, 40], &device.clone().autodiff());
        // burn's softmax is given f32, since its own sums would be the less exact.
        let precise = |x: Tensor<2>| if device == &*PLAIN { x.cast(DType::F32) } else { x };
        with_gradient(x, |x| softmax(precise(x.cast(DType::F16)), 1).cast(DType::F32))
    };
    assert_close(&code(&ours), &code(&PLAIN), 4e-3);
    assert_eq!(taken(&ours), ["softmax", "softmax_backward"]);
}

macro_rules! model {
    ($name:ident, $nn:path) => {
        mod $name {
            use burn::module::Module;
            use $nn as nn;

            #[derive(Module, Debug)]
            pub struct Model {
                layer: nn::LayerNorm,
                rms: nn::RmsNorm,
                group: Vec<nn::GroupNorm>,
                batch: nn::BatchNorm,
            }

            pub fn new(device: &burn::tensor::Device) -> Model {
                Model {
                    layer: nn::LayerNormConfig::new(4).init(device),
                    rms: nn::RmsNormConfig::new(4).init(device),
                    group: vec![nn::GroupNormConfig::new(2, 4).init(device)],
                    batch: nn::BatchNormConfig::new(4).init(device),
                }
            }

            pub fn run(model: &Model, device: &burn::tensor::Device) -> burn::tensor::TensorData {
                let x = model.rms.forward(model.layer.forward(crate::support::floats([2, 4, 4], device)));
                model.batch.forward(model.group[0].forward(x)).into_data()
            }
        }
    };
}

model!(theirs, burn::nn);
model!(ours, longstride_burn::nn);

#[test]
fn checkpoints_load_unchanged_in_both_directions() {
    let (device, folder) = (attached(), tempfile::tempdir().unwrap());
    let trained = theirs::new(&PLAIN).map(&mut Scramble);
    let expected = [theirs::run(&trained, &PLAIN)];

    trained.clone().save_file(folder.path().join("theirs.bpk")).unwrap();
    let loaded = ours::new(&device).load_file(folder.path().join("theirs.bpk"));
    assert_close(&[ours::run(&loaded, &device)], &expected, 2e-5);
    loaded.save_file(folder.path().join("ours.bpk")).unwrap();
    let again = theirs::new(&PLAIN).load_file(folder.path().join("ours.bpk"));
    assert_close(&[theirs::run(&again, &PLAIN)], &expected, 0.0);

    // PyTorch's names for weights are found through the type of their module.
    let path = folder.path().join("torch.safetensors");
    trained.save_into(&mut SafetensorsStore::from_file(&path).with_to_adapter(BurnToPyTorchAdapter)).unwrap();
    let mut loaded = ours::new(&device);
    loaded.load_from(&mut SafetensorsStore::from_file(&path).with_from_adapter(PyTorchToBurnAdapter)).unwrap();
    assert_close(&[ours::run(&loaded, &device)], &expected, 2e-5);
}

#[test]
fn models_and_configs_print_as_burns_do() {
    assert_eq!(ours::new(&PLAIN).to_string(), theirs::new(&PLAIN).to_string());
    assert_eq!(LayerNormConfig::new(4).to_string(), burn::nn::LayerNormConfig::new(4).to_string());
    assert_eq!(RmsNormConfig::new(4).to_string(), burn::nn::RmsNormConfig::new(4).to_string());
    assert_eq!(GroupNormConfig::new(2, 4).to_string(), burn::nn::GroupNormConfig::new(2, 4).to_string());
    assert_eq!(BatchNormConfig::new(4).to_string(), burn::nn::BatchNormConfig::new(4).to_string());
    assert_eq!(CrossEntropyLossConfig::new().to_string(), burn::nn::loss::CrossEntropyLossConfig::new().to_string());
}
