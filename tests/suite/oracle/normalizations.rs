use std::collections::BTreeMap;

use longstride::Strategy::{InCache, OnChip};
use longstride::{Expr, LossOptions, LossReduction, NormOptions, SoftmaxOptions};

use super::reductions::outputs;
use super::*;

/// Every way to normalise, with little room on the chip.
fn line_setups() -> impl Strategy<Value = Setup> {
    let forbidden = prop::sample::select(vec![vec![], vec![], vec![OnChip], vec![OnChip, InCache]]);
    (setups(), forbidden).prop_map(|(mut setup, forbidden)| {
        setup.tuning.forbid = forbidden;
        // Each held element is slow to compile on a software driver.
        setup.tuning.held_bytes = 48;
        setup
    })
}

/// An operation, and what to make each of its inputs from.
#[derive(Clone, Debug)]
struct Call {
    operation: Operation,
    input: Operand,
    /// The shape of the weights, and the number of classes.
    weights: Vec<u64>,
    arrangement: Arrangement,
    wide_weights: bool,
}

impl Call {
    fn tensor(&self, name: &str, dtype: DType, shape: &[u64], device: &Device) -> Tensor {
        let seed = name.bytes().fold(self.input.seed, |seed, byte| mix(seed ^ u64::from(byte)));
        Operand::new(dtype, shape, &self.arrangement, seed, false).upload(device)
    }

    fn inputs(&self, device: &Device) -> BTreeMap<&'static str, Tensor> {
        let Operand { dtype, ref shape, .. } = self.input;
        let weight_type = if self.wide_weights { DType::F32 } else { dtype };
        let make = |name| match name {
            "input" => self.input.upload(device),
            "input1" => self.tensor(name, dtype, shape, device),
            "mask" => self.tensor(name, weight_type, &shape[shape.len().min(1)..], device),
            "extra1" => self.tensor(name, dtype, &shape[shape.len() / 2..], device),
            "target" => {
                let samples = [&shape[..usize::from(shape.len() > 1)], &shape[shape.len().min(2)..]].concat();
                let label = |at| (mix(at ^ self.input.seed) % (self.weights[0] + 1)) as i64 - 1;
                let labels = Vec::from_iter((0..samples.iter().product()).map(label));
                let labels = Tensor::from_slice(device, &samples, &labels).unwrap();
                labels.cast(if self.wide_weights { DType::I32 } else { DType::I64 }).unwrap()
            }
            // Those of a loss are not negative, and neither is a variance.
            _ => {
                let cpu = self.tensor(name, weight_type, &self.weights, &Device::cpu());
                copied(&Tensor::map([&cpu], |[it]| it.abs() * 0.25 + 0.25).unwrap(), device)
            }
        };
        self.operation.inputs().iter().map(|&name| (name, make(name))).collect()
    }

    fn in_order(operation: &Operation, tensors: &BTreeMap<&str, Tensor>) -> Vec<Tensor> {
        operation.inputs().iter().map(|name| tensors[name].clone()).collect()
    }

    fn check_forward(&self, setup: Setup, into: Option<&Arrangement>, scale: f64) -> TestCaseResult {
        self.check(self.pass(false)?, setup, into, scale)
    }

    fn check_backward(&self, setup: Setup, into: Option<&Arrangement>, scale: f64) -> TestCaseResult {
        self.check(self.pass(true)?, setup, into, scale)
    }

    fn check(&self, pass: Pass, setup: Setup, into: Option<&Arrangement>, scale: f64) -> TestCaseResult {
        let nearness = Match::Ranged { roundings: 128.0, scale };
        check_uploads(&setup.able_to_add(self.input.dtype), &pass.operation, pass.upload, into, nearness)
    }

    fn pass(&self, backward: bool) -> Result<Pass<'_>, TestCaseError> {
        if !backward {
            let upload = Box::new(|device: &Device| Self::in_order(&self.operation, &self.inputs(device)));
            return Ok(Pass { operation: self.operation.clone(), upload });
        }
        let on_cpu = self.inputs(&Device::cpu());
        assume_valid(&self.operation, &Self::in_order(&self.operation, &on_cpu))?;
        let saved = self.operation.run_named(&on_cpu)?;
        let backward = self.operation.backward(&on_cpu["input"].spec())?;
        let operation = backward.clone();
        let upload = Box::new(move |device: &Device| {
            let result = saved.get("loss").unwrap_or_else(|| &saved["output"]);
            let mut tensors = self.inputs(device);
            tensors.extend(saved.iter().map(|(&name, tensor)| (name, copied(tensor, device))));
            tensors.insert("grad", self.tensor("grad", result.dtype(), result.shape(), device));
            Self::in_order(&backward, &tensors)
        });
        Ok(Pass { operation, upload })
    }
}

type Upload<'a> = Box<dyn Fn(&Device) -> Vec<Tensor> + 'a>;

/// The forward or the backward pass of a call, and what makes its inputs on a device.
struct Pass<'a> {
    operation: Operation,
    upload: Upload<'a>,
}

impl Pass<'_> {
    /// Runs it twice, and returns the second outputs. The first of those overwrites an input of its shape.
    fn run_in_place(&self, device: &Device) -> Vec<Tensor> {
        let inputs = (self.upload)(device);
        let mut outputs = self.operation.run(&Vec::from_iter(&inputs)).unwrap();
        outputs[0] = inputs.iter().find(|input| input.shape() == outputs[0].shape()).unwrap().clone();
        self.operation.run_into(&Vec::from_iter(&inputs), &Vec::from_iter(&outputs)).unwrap();
        outputs
    }
}

fn copied(tensor: &Tensor, device: &Device) -> Tensor {
    Tensor::from_bytes(device, tensor.dtype(), tensor.shape(), &tensor.to_bytes().unwrap()).unwrap()
}

/// `make` gets the input's shape and random bits, and gives an operation and the shape of its weights.
fn calls(special: bool, make: fn(&[u64], u64) -> (Operation, Vec<u64>)) -> impl Strategy<Value = Call> {
    let input = operands(dtypes(|dtype| dtype.is_float()), shapes().prop_filter("no dimension", |it| !it.is_empty()));
    (input, any::<u64>(), Arrangement::for_inputs(), any::<bool>()).prop_map(
        move |(input, bits, arrangement, wide_weights)| {
            let (operation, weights) = make(&input.shape, bits);
            let input = Operand { special: special && input.special, ..input };
            Call { operation, input, weights, arrangement, wide_weights }
        },
    )
}

fn flag(bits: u64, number: u32) -> bool {
    bits >> number & 1 == 1
}

fn softmax(shape: &[u64], bits: u64) -> (Operation, Vec<u64>) {
    let mut options = SoftmaxOptions::from((bits >> 32) as isize % shape.len() as isize).mask(flag(bits, 0));
    options = if flag(bits, 1) { options.scale(-0.375) } else { options };
    options = if flag(bits, 2) && flag(bits, 3) { options.dtype(DType::BF16) } else { options };
    (if flag(bits, 4) { Operation::log_softmax(options) } else { Operation::softmax(options) }, Vec::new())
}

fn norm_with(shape: &[u64], bits: u64, options: NormOptions) -> (Operation, Vec<u64>) {
    let (options, dims) = (options.weight(flag(bits, 0)).bias(flag(bits, 1)), 1 + (bits >> 32) as usize % shape.len());
    let channels = Vec::from_iter(shape.get(1).copied());
    let groups = (1..=(bits >> 40) % 8 + 1).rfind(|groups| channels.iter().all(|it| it % groups == 0)).unwrap();
    match (bits >> 16) % 5 {
        0 => (Operation::layer_norm(dims, options), shape[shape.len() - dims..].into()),
        1 => (Operation::rms_norm(dims, options), shape[shape.len() - dims..].into()),
        2 => (Operation::group_norm(groups, options), channels),
        3 => (Operation::batch_norm(options), channels),
        _ => (Operation::batch_norm_inference(options), channels),
    }
}

fn norm(shape: &[u64], bits: u64) -> (Operation, Vec<u64>) {
    norm_with(shape, bits, NormOptions::new(0.25).statistics(true))
}

fn fused_norm(shape: &[u64], bits: u64) -> (Operation, Vec<u64>) {
    let (operation, weights) = norm_with(shape, bits, NormOptions::new(0.25).argument(flag(bits, 2)));
    let [a, b] = Expr::inputs();
    let after = if flag(bits, 2) { &a * a.sigmoid() } else { a.max(0.0) + &b };
    let before = if flag(bits, 3) { &a + &b } else { &a * 0.75 };
    (operation.of(before).and_then(|it| it.then(after)).unwrap(), weights)
}

fn loss_with(shape: &[u64], bits: u64, statistics: bool) -> (Operation, Vec<u64>) {
    let reduction = [LossReduction::None, LossReduction::Mean, LossReduction::Sum][(bits >> 32) as usize % 3];
    let options = LossOptions::from(reduction).ignore(-1).weight(flag(bits, 0)).statistics(statistics);
    let options = options.smoothing(if flag(bits, 1) { 0.125 } else { 0.0 });
    (Operation::cross_entropy(options), vec![shape[usize::from(shape.len() > 1)]])
}

fn extreme(shape: &[u64], bits: u64) -> (Operation, Vec<u64>) {
    let dims = Vec::from_iter((0..shape.len() as isize).filter(|&dim| flag(bits, 8 + dim as u32)));
    let dims = longstride::Dims::from(&dims[..]).keepdim(flag(bits, 0));
    (if flag(bits, 1) { Operation::amax(dims) } else { Operation::amin(dims) }, Vec::new())
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn softmaxes_match(setup in line_setups(), call in calls(true, softmax), backward in any::<bool>(), into in outputs()) {
        // A probability has a relative error, and its logarithm an absolute one.
        let scale = f64::from(format!("{:?}", call.operation).contains("log_softmax"));
        if backward && !call.input.special {
            let terms = call.input.shape.iter().max().map_or(1.0, |&len| (len as f64).sqrt());
            call.check_backward(setup, into.as_ref(), Operand::LARGEST * terms)?;
        } else {
            call.check_forward(setup, into.as_ref(), scale)?;
        }
    }

    #[test]
    fn norms_match(
        setup in line_setups(),
        call in prop_oneof![calls(false, norm), calls(true, fused_norm)],
        into in outputs(),
    ) {
        call.check_forward(setup, into.as_ref(), 2.0)?;
    }

    #[test]
    fn gradients_of_norms_and_extremes_match(
        setup in line_setups(),
        call in prop_oneof![4 => calls(false, norm), 1 => calls(true, extreme)],
        into in outputs(),
    ) {
        // The gradient of a weight is a sum of terms that cancel.
        let terms = call.input.shape.iter().product::<u64>() / call.weights.iter().product::<u64>().max(1);
        call.check_backward(setup, into.as_ref(), Operand::LARGEST * (terms as f64).sqrt())?;
    }

    #[test]
    fn losses_match(
        setup in line_setups(),
        call in prop_oneof![
            calls(true, |shape, bits| loss_with(shape, bits, false)),
            calls(false, |shape, bits| loss_with(shape, bits, true)),
        ],
        backward in prop::bool::weighted(0.8),
        into in outputs(),
    ) {
        prop_assume!(call.weights[0] > 0);
        if backward && call.operation.backward(&call.input.upload(&Device::cpu()).spec()).is_ok() {
            call.check_backward(setup, into.as_ref(), 1.0)?;
        } else {
            call.check_forward(setup, into.as_ref(), 0.125)?;
        }
    }
}

/// Random shapes seldom meet the conditions of these routes.
#[test]
fn each_route_of_a_normalization_matches() {
    use DType::{BF16, F16, F32};
    let options = NormOptions::new(0.25).statistics(true).weight(true);
    let (layer, rms) = (Operation::layer_norm(1, options.bias(true)), Operation::rms_norm(1, options));
    let (group, batch) = (Operation::group_norm(3, options.bias(true)), Operation::batch_norm(options));
    let (softmax, last) = (Operation::log_softmax(1), Arrangement::channels_last());
    let loss = Operation::cross_entropy(LossOptions::from(LossReduction::None).ignore(-1).statistics(true));
    let (dense, shifted) = (Arrangement::default(), Arrangement { offset: 3, ..Arrangement::default() });
    // The words of one kernel's label, the call, its input, and whether the pass is the backward one.
    let routes: [(_, _, _, &[u64], _, _); 17] = [
        ("chip skewed twin0", &softmax, F16, &[21, 101], &dense, false),
        ("chip skewed", &layer, F32, &[21, 43], &shifted, false),
        ("chip dense twin0", &softmax, BF16, &[301, 3], &dense, false),
        ("chip staged", &layer, BF16, &[301, 13], &dense, false),
        ("chip staged", &softmax, F32, &[77, 21], &shifted, true),
        ("map staged", &loss, F16, &[301, 21], &dense, true),
        ("chip columns", &softmax, F16, &[2, 19, 66], &dense, true),
        ("chip columns", &softmax, F32, &[1, 50, 4], &dense, false),
        ("cache skewed", &softmax, BF16, &[5, 1531], &dense, false),
        ("cache rows -skewed", &rms, F32, &[3, 1600], &dense, false),
        ("cache columns", &softmax, F32, &[2, 700, 4], &dense, false),
        ("map skewed", &batch, F16, &[2, 3, 1001], &dense, false),
        ("map columns -masked", &group, F16, &[2, 15, 704], &last, false),
        ("map columns -masked", &Operation::batch_norm_inference(options), BF16, &[3, 3, 2001], &last, false),
        ("chip partials", &layer, BF16, &[301, 64], &dense, true),
        ("chip partials", &rms, F32, &[7, 23, 40], &dense, true),
        ("sums x6 x7", &group, F32, &[2, 6, 20], &dense, true),
    ];
    let plain = DeviceOptions::default();
    let modes = [
        DeviceOptions { wide: true, ..plain.clone() },
        DeviceOptions { portable: true, ..plain.clone() },
        DeviceOptions { chunk_bytes: Some(4096), ..plain.clone() },
        plain.clone(),
    ];
    let mut tuning = Tuning::default();
    (tuning.specialize_from, tuning.peeled_bytes, tuning.busy_invocations) = (0, 0, 1);
    (tuning.workgroup, tuning.summed_lines) = (16, 5);
    // Only Vulkan and CUDA can bind an output twice.
    let has_twins = ["Vulkan", "CUDA"].iter().any(|name| crate::support::DEFAULT.info().name.contains(name));
    // FXC gets shorter kernels, so there some of these calls take other routes. Their results are still checked.
    let takes_the_routes = !crate::support::DEFAULT.info().name.contains("FXC");

    for (route, operation, dtype, shape, arrangement, backward) in routes {
        let by_channel = [&group, &batch].contains(&operation) || operation.inputs().contains(&"variance");
        let weights = vec![if by_channel { shape[1] } else { shape[shape.len() - 1] }];
        let (input, arrangement) = (Operand::new(dtype, shape, arrangement, 1, false), arrangement.clone());
        let call = Call { operation: operation.clone(), input, weights, arrangement, wide_weights: false };
        let pass = || call.pass(backward).unwrap();
        let scale = if backward { Operand::LARGEST * (shape.iter().product::<u64>() as f64).sqrt() } else { 2.0 };
        for options in modes.clone() {
            let setup = Setup { options, tuning: tuning.clone() };
            for into in [None, Some(&shifted)] {
                call.check(pass(), setup.clone(), into, scale).unwrap_or_else(|error| panic!("{route}: {error}"));
            }
            let (actual, plan) = explain(|| pass().run_in_place(&setup.device()));
            for (actual, expected) in actual.iter().zip(pass().run_in_place(&Device::cpu())) {
                let difference = first_difference(actual, &expected, Match::Ranged { roundings: 128.0, scale });
                assert_eq!(difference, None, "{route} in place:\n{plan}");
            }
            let words = if has_twins { route } else { route.trim_end_matches(" twin0") };
            if takes_the_routes && setup.options == plain {
                assert!(kernels_with(&plan, words) > 0, "no kernel is {route}:\n{plan}");
            }
        }
    }
}
