//! Arguments at the edges of their types give the right answer or an error, on the CPU and on the GPU.
//!
//! The right answers are worked out here from the definitions, in 128 bits. `scripts/test-slow` runs these tests again
//! with the wrapping arithmetic of a release build.

mod indices;
mod long_windows;
mod order;
mod pools;
mod reductions;
mod tensors;

use std::sync::LazyLock;

use longstride::{DType, Device, Error, Operation, Result, Scalar, Tensor};
use proptest::prelude::*;
use proptest::test_runner::{Config, TestCaseResult};

use crate::support::{CPU, open};

/// Tensors up to this size are compared. From [`TOO_MANY`] on they must be refused; those between could be allocated.
const FEW: u64 = 1 << 12;
const TOO_MANY: u64 = 1 << 39;

static GPU: LazyLock<Device> = LazyLock::new(|| open(Default::default()));

/// The kernels for small tensors are shared, so a case costs little.
fn config() -> Config {
    Config { cases: 5 * crate::oracle::config().cases, ..crate::oracle::config() }
}

/// The limits of each integer type and of a tensor, and their neighbours.
fn edges() -> impl Strategy<Value = u64> {
    let limits = prop::sample::select(vec![0, i32::MAX as u64, u32::MAX.into(), 1 << 40, i64::MAX as u64, u64::MAX]);
    (limits, -1..=2i64).prop_map(|(limit, step)| limit.wrapping_add_signed(step))
}

/// Mostly small, so that the other arguments of a call are valid.
fn numbers() -> impl Strategy<Value = u64> {
    prop_oneof![2 => 1..5u64, 1 => edges()]
}

fn signed() -> impl Strategy<Value = i64> {
    prop_oneof![-4..5i64, edges().prop_map(|edge| edge as i64), edges().prop_map(|edge| edge.wrapping_neg() as i64)]
}

fn dims() -> impl Strategy<Value = isize> {
    prop_oneof![6 => -2..2isize, 1 => signed().prop_map(|dim| dim as isize)]
}

/// The dimension that `dim` names in a tensor of `rank`.
fn resolve(dim: isize, rank: usize) -> Option<usize> {
    (0..rank).find(|&at| dim == at as isize || dim == at as isize - rank as isize)
}

fn reals() -> impl Strategy<Value = f64> {
    let tiny = [f64::MIN_POSITIVE, f32::MIN_POSITIVE.into()];
    let huge = [i32::MAX.into(), u64::MAX as f64, f32::MAX.into(), f64::MAX, f64::INFINITY, f64::NAN];
    let magnitudes = prop::sample::select([&[0.0, 0.5, 1.0, 2.0, 1000.0], &tiny[..], &huge].concat());
    (magnitudes, prop::bool::weighted(0.25)).prop_map(|(size, negative)| if negative { -size } else { size })
}

/// Small values with ties, none of them 0.
fn value(at: u64) -> f64 {
    [3.0, -7.0, 5.0, 7.0, 1.0, 7.0, -2.0][at as usize % 7]
}

fn values(device: &Device, dtype: DType, shape: &[u64]) -> Tensor {
    let values = Vec::from_iter((0..shape.iter().product()).map(value));
    typed(device, dtype, shape, &values)
}

fn typed<T: longstride::Element>(device: &Device, dtype: DType, shape: &[u64], values: &[T]) -> Tensor {
    let cast = Tensor::from_slice(&CPU, shape, values).unwrap().cast(dtype).unwrap();
    Tensor::from_bytes(device, dtype, shape, &cast.to_bytes().unwrap()).unwrap()
}

/// The `p`-norm, relative to the magnitude that dominates it.
fn norm(values: &[f64], p: f64) -> f64 {
    let magnitudes = || values.iter().map(|value| value.abs());
    let lead = magnitudes().reduce(if p < 0.0 { f64::min } else { f64::max }).unwrap();
    lead * magnitudes().map(|magnitude| (magnitude / lead).powf(p)).sum::<f64>().powf(p.recip())
}

fn read(tensor: &Tensor) -> Result<Vec<Scalar>> {
    let copy = Tensor::from_bytes(&CPU, tensor.dtype(), &[tensor.len()], &tensor.to_bytes()?)?;
    Ok(match tensor.dtype().is_integral() {
        true => copy.cast(DType::I64)?.to_vec()?.into_iter().map(Scalar::Integer).collect(),
        false => copy.cast(DType::F64)?.to_vec()?.into_iter().map(Scalar::Real).collect(),
    })
}

/// The elements of all outputs, or else of the tensor that is changed in place.
fn run(operation: &Operation, inputs: &[Tensor], prepare: bool) -> Result<Vec<Scalar>> {
    let (device, inputs) = (inputs[0].device(), Vec::from_iter(inputs));
    let outputs = if prepare {
        let specs = Vec::from_iter(inputs.iter().map(|input| input.spec()));
        let zeros = |spec: longstride::TensorSpec| Tensor::zeros(device, spec.dtype(), spec.shape());
        let outputs = Result::<Vec<_>>::from_iter(operation.outputs(&Vec::from_iter(&specs))?.into_iter().map(zeros))?;
        let mut prepared = operation.prepare(&inputs, &Vec::from_iter(&outputs))?;
        prepared.set_scratch(&Tensor::zeros(device, DType::U8, &[prepared.scratch_bytes()])?)?;
        prepared.run().map(|()| outputs)?
    } else {
        operation.run(&inputs)?
    };
    let results = if outputs.is_empty() { vec![inputs[0].clone()] } else { outputs };
    Ok(Result::<Vec<_>>::from_iter(results.iter().map(read))?.concat())
}

fn agree(actual: &Scalar, expected: &Scalar) -> bool {
    let (&Scalar::Real(actual), &Scalar::Real(expected)) = (actual, expected) else { return actual == expected };
    let near = (actual - expected).abs() <= 1e-4 * expected.abs() + 1e-30 && expected.is_finite();
    near || actual as f32 == expected as f32 || actual.is_nan() && expected.is_nan()
}

/// On each device, run directly and prepared, the operation gives the `expected` elements, or refuses if there are none.
fn check(
    operation: &Operation,
    inputs: impl Fn(&Device) -> Vec<Tensor>,
    expected: Option<Vec<Scalar>>,
) -> TestCaseResult {
    for (device, prepare) in [(&*CPU, false), (&*GPU, false), (&*GPU, true)] {
        let inputs = inputs(device);
        let lacks_f64 = *device != *CPU && inputs[0].dtype() == DType::F64 && !crate::oracle::has_f64();
        let actual = run(operation, &inputs, prepare);
        let right = match (&actual, &expected) {
            (Err(Error::MissingFeature { .. }), _) if lacks_f64 => true,
            (Ok(actual), Some(expected)) => {
                actual.len() == expected.len() && actual.iter().zip(expected).all(|(a, b)| agree(a, b))
            }
            (Err(error), None) => !matches!(error, Error::Driver(_) | Error::DeviceLost(_)),
            _ => false,
        };
        prop_assert!(right, "{operation:?} on {device:?} gives {actual:?}, not {expected:?}");
    }
    Ok(())
}

/// Whether the outputs are few enough to compare, or too many to allocate.
fn is_quick(operation: &Operation, inputs: &[Tensor]) -> bool {
    let specs = Vec::from_iter(inputs.iter().map(Tensor::spec));
    let outputs = operation.outputs(&Vec::from_iter(&specs)).unwrap_or_default();
    outputs.iter().all(|output| !(FEW..TOO_MANY).contains(&output.shape().iter().product()))
}

/// An empty tensor whose other dimension may be huge.
fn hollow_shapes() -> impl Strategy<Value = [u64; 2]> {
    (edges(), any::<bool>()).prop_map(|(len, first)| if first { [len.min(1 << 40), 0] } else { [0, len.min(1 << 40)] })
}
