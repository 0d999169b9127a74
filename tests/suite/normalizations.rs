//! Gradients against finite differences, range, work in place, and refusals. `oracle::normalizations` has random calls.

use longstride::{DType, Device, Error, Expr, LossOptions, LossReduction, NormOptions, Operation, SoftmaxOptions};
use longstride::{Tensor, explain};

use crate::differences::{Tensors, assert_slopes, drawn, tensor, values};
use crate::support::{CPU, DEFAULT, TINY_CHUNKS};

const SHAPE: [u64; 3] = [3, 4, 5];

/// Each operation that has a backward pass on [`SHAPE`], with the shape of its weights.
fn differentiable() -> Vec<(Operation, &'static [u64])> {
    let norm = NormOptions::new(0.01).weight(true).bias(true).statistics(true);
    let loss = |reduction| LossOptions::from(reduction).ignore(2).statistics(true);
    vec![
        (Operation::softmax(SoftmaxOptions::from(1).scale(0.7).mask(true)), &[5]),
        (Operation::log_softmax(SoftmaxOptions::from(-1).scale(-1.3)), &[]),
        (Operation::layer_norm(2, norm), &[4, 5]),
        (Operation::rms_norm(1, norm), &[5]),
        (Operation::group_norm(2, norm), &[4]),
        (Operation::batch_norm(norm), &[4]),
        (Operation::batch_norm_inference(norm), &[4]),
        (Operation::cross_entropy(loss(LossReduction::Mean).weight(true).smoothing(0.2)), &[4]),
        (Operation::cross_entropy(loss(LossReduction::Sum).weight(true)), &[4]),
        (Operation::cross_entropy(loss(LossReduction::None).smoothing(0.1)), &[]),
        (Operation::amax([0, 2]), &[]),
        (Operation::amin(1), &[]),
    ]
}

/// The inputs and outputs of the forward pass, and a `grad`.
fn forward(operation: &Operation, weights: &[u64], device: &Device, dtype: DType) -> Tensors {
    let make = |(seed, &name): (u64, &&'static str)| match name {
        "input" => (name, drawn(device, dtype, &SHAPE, seed)),
        "target" => (name, Tensor::from_slice(device, &[3, 5], &Vec::from_iter((0..15).map(|at| at * 7 % 4))).unwrap()),
        _ => (name, drawn(device, dtype, weights, seed)),
    };
    let mut tensors: Tensors = (0..).zip(operation.inputs()).map(make).collect();
    tensors.append(&mut operation.run_named(&tensors).unwrap());
    tensors.insert("grad", drawn(device, dtype, result(&tensors).shape(), 9));
    tensors
}

fn result(outputs: &Tensors) -> &Tensor {
    outputs.get("loss").unwrap_or_else(|| &outputs["output"])
}

#[test]
fn gradients_agree_with_finite_differences() {
    for (operation, weights) in differentiable() {
        let tensors = forward(&operation, weights, &CPU, DType::F64);
        let forward_pass = |inputs: &Tensors| result(&operation.run_named(inputs).unwrap()).clone();
        for (device, dtype, tolerance) in [(&*CPU, DType::F64, 1e-7), (&*DEFAULT, DType::F32, 1e-4)] {
            let own = forward(&operation, weights, device, dtype);
            let gradients = operation.backward(&own["input"].spec()).unwrap().run_named(&own).unwrap();
            assert!(gradients.contains_key("grad_input"));
            assert_slopes(&operation, &gradients, &tensors, tolerance, forward_pass);
        }
    }
}

#[test]
fn a_gradient_may_overwrite_what_it_is_made_from() {
    for device in [&*TINY_CHUNKS, &*CPU] {
        for (operation, weights) in differentiable() {
            let tensors = forward(&operation, weights, device, DType::F32);
            let backward = operation.backward(&tensors["input"].spec()).unwrap();
            let inputs = Vec::from_iter(backward.inputs().iter().map(|name| &tensors[name]));
            let expected = backward.run(&inputs).unwrap();
            let mut outputs =
                Vec::from_iter(expected.iter().map(|it| Tensor::zeros(device, it.dtype(), it.shape()).unwrap()));
            outputs[0] = (*inputs.iter().rfind(|input| input.shape() == SHAPE).unwrap()).clone();
            backward.run_into(&inputs, &Vec::from_iter(&outputs)).unwrap();
            assert!(outputs.iter().map(values).eq(expected.iter().map(values)), "{operation:?}");
        }
    }
}

#[test]
fn a_residual_sum_with_its_norm_is_one_dispatch_in_place() {
    let [x, residual] = [1, 2].map(|seed| drawn(&DEFAULT, DType::F32, &[256, 512], seed));
    let [a, b] = Expr::inputs();
    let fused = Operation::rms_norm(1, NormOptions::new(1e-6).argument(true)).of(a + b).unwrap();
    let sum = Tensor::map([&x, &residual], |[a, b]| a + b).unwrap();
    let (done, plan) = explain(|| fused.run_into(&[&x, &residual], &[&x, &residual]));
    assert!(done.is_ok() && plan.matches("workgroups").count() == 1 && !plan.contains("scratch"), "{plan}");
    assert_eq!(values(&residual), values(&sum));
    let expected = values(&sum.rms_norm(1, None, 1e-6).unwrap());
    assert!(values(&x).iter().zip(expected).all(|(actual, expected)| (actual - expected).abs() < 1e-6));
}

#[test]
fn results_that_fit_are_not_lost_on_the_way() {
    for device in [&*DEFAULT, &*CPU] {
        let near = |actual: Tensor, expected: &[f64]| {
            let actual = values(&actual);
            assert!(
                actual.iter().zip(expected).all(|(a, e)| (a - e).abs() <= 1e-5 * e.abs()),
                "{actual:?}, not {expected:?}"
            );
        };
        let of = |values: &[f64]| tensor(device, DType::F32, &[1, values.len() as u64], values);
        let third = 3f64.sqrt().recip();
        for size in [3e38, 1e-30] {
            near(
                of(&[size, size, size, -size]).layer_norm(1, None, None, 0.0).unwrap(),
                &[third, third, third, -3.0 * third],
            );
            near(of(&[size, -size, size]).rms_norm(1, None, 0.0).unwrap(), &[1.0, -1.0, 1.0]);
        }
        near(of(&[10_000.1; 77]).layer_norm(1, None, None, 1e-12).unwrap(), &[0.0; 77]);
        near(of(&[3e38, -3e38, 3e38]).softmax(1).unwrap(), &[0.5, 0.0, 0.5]);
        near(of(&[1e15, 1e15]).softmax(SoftmaxOptions::from(1).scale(0.3)).unwrap(), &[0.5, 0.5]);

        let masked = Operation::softmax(SoftmaxOptions::from(1).mask(true));
        near(masked.run(&[&of(&[0.0, 3.0]), &of(&[-1e9; 2])]).unwrap().remove(0), &[0.5, 0.5]);

        let labels = Tensor::from_slice(device, &[2], &[1, 1]).unwrap();
        let weighted = Operation::cross_entropy(LossOptions::from(LossReduction::Mean).weight(true));
        let [logits, weight] =
            [(&[2, 2][..], &[0.0; 4][..]), (&[2], &[1e-30; 2])].map(|it| tensor(device, DType::F32, it.0, it.1));
        near(weighted.run(&[&logits, &labels, &weight]).unwrap().remove(0), &[2f64.ln()]);
        let logits = tensor(device, DType::F32, &[2, 2], &[0.0, -3e38, 0.0, -3e38]);
        near(logits.cross_entropy(&labels, LossReduction::Mean).unwrap(), &[3e38]);
        let logits = tensor(device, DType::F32, &[2, 2], &[1e15; 4]);
        near(
            logits.cross_entropy(&labels, LossOptions::from(LossReduction::Mean).smoothing(0.1)).unwrap(),
            &[2f64.ln()],
        );
    }
}

/// Equal logits make each sample's loss `ln(8)`, so that is the mean under any weights.
#[test]
fn a_mean_loss_on_the_cpu_does_not_depend_on_the_size_of_its_weights() {
    const SAMPLES: u64 = 3000;
    let logits = Tensor::zeros(&CPU, DType::F64, &[SAMPLES, 8]).unwrap();
    let labels = Tensor::zeros(&CPU, DType::I32, &[SAMPLES]).unwrap();
    for (weight, smoothing) in [5e-324, 1e-315, 1e-305, 1.0, 1e305, f64::MAX].into_iter().zip([0.25, 0.0].repeat(3)) {
        let options = LossOptions::from(LossReduction::Mean).weight(true).smoothing(smoothing).statistics(true);
        let loss = Operation::cross_entropy(options);
        let mut tensors = Tensors::from([
            ("input", logits.clone()),
            ("target", labels.clone()),
            ("weight", tensor(&CPU, DType::F64, &[8], &[weight; 8])),
            ("grad", tensor(&CPU, DType::F64, &[], &[1e10])),
        ]);
        tensors.append(&mut loss.run_named(&tensors).unwrap());
        let near = |actual: &Tensor, expected: f64| {
            let actual = values(actual)[0];
            assert!(actual == expected || (actual / expected - 1.0).abs() < 1e-12, "{actual:e} under {weight:e}");
        };
        near(&tensors["loss"], 8f64.ln());
        let total = weight * SAMPLES as f64;
        near(&tensors["total"], total);
        // The backward pass knows the weights' sum only from the statistics, which must be able to hold it.
        if total.is_normal() {
            let gradients = loss.backward(&logits.spec()).unwrap().run_named(&tensors).unwrap();
            near(&gradients["grad_input"], -0.875 * (1.0 - smoothing) * 1e10 / SAMPLES as f64);
        }
    }
}

#[test]
fn a_mean_loss_of_many_samples_keeps_tiny_weights() {
    let wanted = [(DType::F32, 1e-37), (DType::F32, 1e36), (DType::F64, 1e-307)];
    for (dtype, weight) in wanted.into_iter().filter(|&(dtype, _)| dtype != DType::F64 || crate::oracle::has_f64()) {
        let logits = Tensor::zeros(&DEFAULT, dtype, &[1 << 16, 2]).unwrap();
        let labels = Tensor::zeros(&DEFAULT, DType::I32, &[1 << 16]).unwrap();
        let loss = Operation::cross_entropy(LossOptions::from(LossReduction::Mean).weight(true));
        let mean = values(&loss.run(&[&logits, &labels, &tensor(&DEFAULT, dtype, &[2], &[weight; 2])]).unwrap()[0])[0];
        let tolerance = if dtype == DType::F64 { 1e-13 } else { 1e-5 };
        assert!((mean - 2f64.ln()).abs() < tolerance, "{mean} under {weight:e}");
    }
}

#[test]
fn a_bad_label_is_a_bad_index_and_leaves_the_logits() {
    for device in [&crate::support::open(Default::default()), &*CPU] {
        let loss = Operation::cross_entropy(LossOptions::from(LossReduction::Mean).ignore(-100).statistics(true));
        let mut tensors = forward(&loss, &[], device, DType::F32);
        let before = values(&tensors["input"]);
        for bad in [4, -1, 1 << 40] {
            let mut labels = [-100i64; 15];
            (labels[7], labels[9]) = (bad, 77);
            tensors.insert("target", Tensor::from_slice(device, &[3, 5], &labels).unwrap());
            let expected =
                Err(Error::IndexOutOfRange { operation: "cross_entropy", value: bad, position: 7, valid: 0..4 });
            assert_eq!(loss.run_named(&tensors).and_then(|outputs| outputs["loss"].to_bytes()).map(drop), expected);

            let backward = loss.backward(&tensors["input"].spec()).unwrap();
            let inputs = Vec::from_iter(backward.inputs().iter().map(|name| &tensors[name]));
            assert_eq!(backward.run_into(&inputs, &[&tensors["input"]]).and_then(|()| device.wait()), expected);
            assert_eq!(values(&tensors["input"]), before);
        }
    }
}

#[test]
fn a_single_logit_has_no_gradient() {
    let loss = Operation::cross_entropy(LossOptions::from(LossReduction::Mean).statistics(true));
    let (x, label) = (drawn(&DEFAULT, DType::F32, &[1], 1), Tensor::zeros(&DEFAULT, DType::I32, &[]).unwrap());
    let mut tensors =
        Tensors::from([("input", x.clone()), ("target", label), ("grad", drawn(&DEFAULT, DType::F32, &[], 2))]);
    tensors.append(&mut loss.run_named(&tensors).unwrap());
    assert_eq!(values(&loss.backward(&x.spec()).unwrap().run_named(&tensors).unwrap()["grad_input"]), [0.0]);
}

#[test]
fn an_empty_batch_gives_sums_of_nothing() {
    for device in [&*DEFAULT, &*CPU] {
        let (x, weight) = (Tensor::zeros(device, DType::F32, &[0, 3]).unwrap(), drawn(device, DType::F32, &[3], 1));
        let labels = Tensor::zeros(device, DType::I64, &[0]).unwrap();
        assert_eq!(values(&x.cross_entropy(&labels, LossReduction::Sum).unwrap()), [0.0]);
        assert!(values(&x.cross_entropy(&labels, LossReduction::Mean).unwrap())[0].is_nan());

        let norm = Operation::batch_norm(NormOptions::new(1e-5).weight(true).statistics(true));
        let mut tensors = Tensors::from([("input", x.clone()), ("grad", x.clone()), ("weight", weight)]);
        tensors.append(&mut norm.run_named(&tensors).unwrap());
        assert!(["mean", "deviation", "variance"].iter().flat_map(|name| values(&tensors[name])).all(f64::is_nan));
        assert_eq!(values(&norm.backward(&x.spec()).unwrap().run_named(&tensors).unwrap()["grad_weight"]), [0.0; 3]);
    }
}

#[test]
fn mismatches_name_their_cause() {
    let zeros = |dtype, shape: &[u64]| Tensor::zeros(&CPU, dtype, shape).unwrap();
    let (x, labels, plain) = (zeros(DType::F16, &SHAPE), zeros(DType::I64, &[3, 5]), NormOptions::new(1e-5));
    let masked = Operation::softmax(SoftmaxOptions::from(0).mask(true));
    let [a, b, c, d] = Expr::inputs();
    let errors = [
        (x.softmax(3).err(), "rank 3 has no dimension 3"),
        (x.softmax(SoftmaxOptions::from(0).scale(f64::NAN)).err(), "invalid scale: it is NaN"),
        (x.softmax(SoftmaxOptions::from(0).dtype(DType::I32)).err(), "floating-point type, not i32"),
        (labels.softmax(0).err(), "softmax is not defined for i64"),
        (masked.run(&[&x, &zeros(DType::F16, &[4])]).err(), "invalid mask: its shape [4] does not broadcast"),
        (masked.run(&[&x, &zeros(DType::Bool, &[5])]).err(), "mask has type bool, but must have type f16"),
        (x.layer_norm(4, None, None, 0.0).err(), "invalid dims: it is 4"),
        (x.layer_norm(1, None, None, -1.0).err(), "invalid eps: it is -1.0"),
        (x.rms_norm(2, Some(&zeros(DType::F16, &[5])), 0.0).err(), "weight has shape [5], but must have shape [4, 5]"),
        (x.batch_norm(None, Some(&zeros(DType::BF16, &[4])), 0.0).err(), "bias has type bf16"),
        (x.group_norm(3, None, None, 0.0).err(), "3 does not divide the 4 channels"),
        (zeros(DType::F16, &[1; 8]).group_norm(1, None, None, 0.0).err(), "takes 2 to 7 dimensions"),
        (x.cross_entropy(&x, LossReduction::Sum).err(), "invalid target: f16 is not an index type"),
        (
            x.cross_entropy(&zeros(DType::I32, &[3]), LossReduction::Sum).err(),
            "target has shape [3], but must have shape [3, 5]",
        ),
        (x.cross_entropy(&labels, LossOptions::from(LossReduction::Sum).smoothing(1.5)).err(), "from 0.0 to 1.0"),
        (zeros(DType::F16, &[3, 0, 5]).cross_entropy(&labels, LossReduction::Sum).err(), "has no classes"),
        (Operation::layer_norm(1, plain).backward(&x.spec()).err(), "layer_norm needs its statistics"),
        (masked.clone().of(-&a).unwrap().backward(&x.spec()).err(), "no backward pass with an expression"),
        (Operation::layer_norm(1, plain.weight(true).bias(true)).of(a + b + c + d).err(), "above the limit of 5"),
        (masked.run_named(&[("input", x.clone())].into()).err(), "there is none named mask"),
    ];
    for (error, cause) in errors {
        assert!(error.as_ref().is_some_and(|error| error.to_string().contains(cause)), "{error:?} lacks {cause}");
    }
}
