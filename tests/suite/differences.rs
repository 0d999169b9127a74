//! Checks gradients against finite differences, and makes the tensors for that.

use std::collections::BTreeMap;

use longstride::{DType, Device, Operation, Tensor};

use crate::oracle::mix;
use crate::support::CPU;

pub type Tensors = BTreeMap<&'static str, Tensor>;

pub fn values(tensor: &Tensor) -> Vec<f64> {
    tensor.cast(DType::F64).unwrap().to_vec().unwrap()
}

pub fn tensor(device: &Device, dtype: DType, shape: &[u64], values: &[f64]) -> Tensor {
    Tensor::from_slice(device, shape, values).unwrap().cast(dtype).unwrap()
}

/// Distinct values from 0.5 to 2.5.
pub fn drawn(device: &Device, dtype: DType, shape: &[u64], seed: u64) -> Tensor {
    let draw = |at| (mix(at + (seed << 32)) >> 11) as f64 / 2f64.powi(52) + 0.5;
    tensor(device, dtype, shape, &Vec::from_iter((0..shape.iter().product()).map(draw)))
}

/// Each of the `gradients` must be the slope of the result of `forward`, weighted by `grad`, at these `f64` tensors.
pub fn assert_slopes(
    operation: &Operation,
    gradients: &Tensors,
    tensors: &Tensors,
    tolerance: f64,
    forward: impl Fn(&Tensors) -> Tensor,
) {
    const STEP: f64 = 1e-6;
    let objective = |name, moved: &[f64]| -> f64 {
        let mut inputs = tensors.clone();
        inputs.insert(name, tensor(&CPU, DType::F64, tensors[name].shape(), moved));
        values(&forward(&inputs)).iter().zip(values(&tensors["grad"])).map(|(output, grad)| output * grad).sum()
    };
    for (&output, gradient) in gradients {
        let name = output.strip_prefix("grad_").unwrap();
        assert_eq!(gradient.shape(), tensors[name].shape(), "{output} of {operation:?}");
        for (at, slope) in values(gradient).into_iter().enumerate() {
            let [below, above] = [-STEP, STEP].map(|step| {
                let mut moved = values(&tensors[name]);
                moved[at] += step;
                objective(name, &moved)
            });
            let expected = (above - below) / (2.0 * STEP);
            assert!((slope - expected).abs() < tolerance, "{output}[{at}] of {operation:?}: {slope}, not {expected}");
        }
    }
}
