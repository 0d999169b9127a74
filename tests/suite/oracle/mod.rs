//! Seeded property tests of the shaders against the reference.
//!
//! `PROPTEST_CASES` sets the number of cases of each test, and `PROPTEST_RNG_SEED` draws other ones.

mod backward;
mod copies;
mod expressions;
mod indices;
mod normalizations;
mod operand;
mod order;
mod pools;
mod range;
mod reductions;
mod segments;
mod values;
mod windows;

use longstride::Strategy::{
    Fold, GradGather, GradScatter, ScatterAtomic, ScatterShared, ScatterSorted, Separable, Stencil, Transpose,
};
use longstride::{DType, Device, DeviceOptions, Operation, Tensor, Tuning, explain};
use num_complex::Complex;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestCaseResult};

pub use operand::*;
pub use values::*;

/// Each case compiles a shader or two, which is slow on a software driver.
const CASES: u32 = 40;

/// Scans, sorts and segments take several kernels for each case. `scripts/test-slow` gives them as many as the others.
const COSTLY_CASES: u32 = 12;

pub fn config() -> Config {
    config_with(CASES)
}

fn costly_config() -> Config {
    config_with(COSTLY_CASES)
}

fn config_with(cases: u32) -> Config {
    let given = Config::default();
    let is_set = |name| std::env::var_os(name).is_some();
    Config {
        cases: if is_set("PROPTEST_CASES") { given.cases } else { cases },
        rng_seed: if is_set("PROPTEST_RNG_SEED") { given.rng_seed } else { RngSeed::Fixed(1) },
        max_shrink_iters: 64,
        failure_persistence: None,
        ..given
    }
}

/// A device, and thresholds under which small tensors take the paths of large ones.
#[derive(Clone, Debug)]
pub struct Setup {
    pub options: DeviceOptions,
    pub tuning: Tuning,
}

pub fn setups() -> impl Strategy<Value = Setup> {
    let chunk_bytes = prop_oneof![2 => Just(None), 2 => Just(Some(256)), 1 => Just(Some(4096))];
    // Prices would give most small tensors to the general kernels, so one of each set of rivals is forced.
    let force = [
        &[Stencil, Stencil, Stencil, Separable, Fold][..],
        &[Transpose],
        &[GradGather, GradScatter],
        &[ScatterShared, ScatterShared, ScatterAtomic, ScatterSorted],
    ]
    .map(prop::sample::select);
    let sometimes = || prop::bool::weighted(0.25);
    (chunk_bytes, sometimes(), sometimes(), sometimes(), sometimes(), sometimes(), force).prop_map(
        |(chunk_bytes, wide, portable, generic, short_of_room, short_loops, force)| {
            let mut tuning = Tuning::default();
            if !generic {
                (tuning.specialize_from, tuning.peeled_bytes, tuning.busy_invocations) = (0, 0, 1);
                // Each load is slow to compile on a software driver.
                (tuning.grad_windows, tuning.grad_elements) = (12, 12);
            }
            tuning.force = force.into();
            if short_of_room {
                (tuning.scratch_bytes, tuning.wide_bytes, tuning.dispatch_visits) = (2048, 0, 3000);
            }
            if short_loops {
                (tuning.workgroup, tuning.invocation_bytes, tuning.merge_ratio, tuning.stretch) = (8, 32, 0, 1);
            }
            Setup { options: DeviceOptions { backend: None, chunk_bytes, wide, portable }, tuning }
        },
    )
}

type Devices = Vec<(DeviceOptions, Device)>;

static IDLE: std::sync::Mutex<Vec<Devices>> = std::sync::Mutex::new(Vec::new());

/// The devices of one thread, which a later one closes. Windows ends a thread under a lock that closing a device needs.
struct Opened(Devices);

impl Opened {
    fn new() -> Self {
        // On a software driver, the kernels that they have compiled come to many gigabytes.
        let idle = std::mem::take(&mut *IDLE.lock().unwrap());
        drop(idle);
        Self(Vec::new())
    }
}

impl Drop for Opened {
    fn drop(&mut self) {
        IDLE.lock().unwrap().push(std::mem::take(&mut self.0));
    }
}

impl Setup {
    /// Thresholds belong to a device, so each test thread has devices of its own.
    pub fn device(&self) -> Device {
        thread_local!(static OPENED: std::cell::RefCell<Opened> = Opened::new().into());
        let device = OPENED.with_borrow_mut(|Opened(opened)| {
            if !opened.iter().any(|(options, _)| *options == self.options) {
                opened.push((self.options.clone(), crate::support::open(self.options.clone())));
            }
            opened.iter().find(|(options, _)| *options == self.options).unwrap().1.clone()
        });
        device.set_tuning(self.tuning.clone());
        device
    }

    /// The setup with f64 arithmetic, if `dtype` needs it.
    pub fn able_to_add(mut self, dtype: DType) -> Self {
        self.options.portable &= dtype != DType::F64;
        self
    }
}

/// How near a result must be to the reference's.
#[derive(Clone, Copy, Debug)]
pub enum Match {
    /// The same bits, except that any NaN equals any NaN.
    Exact,
    /// Within the rounding of the output type, and that of f32 arithmetic on terms of this size.
    Rounded { scale: f64 },
    /// Within the rounding of the output type, and so many of the accumulator on the result's magnitude plus `scale`.
    /// Steps near the smallest normal number may be flushed, and those near the largest may round to infinity.
    Ranged { roundings: f64, scale: f64 },
}

/// Runs `operation` on the device and on the CPU. With `into`, the outputs are views among guard elements.
pub fn check(
    setup: &Setup,
    operation: &Operation,
    inputs: &[&Operand],
    into: Option<&Arrangement>,
    nearness: Match,
) -> TestCaseResult {
    check_uploads(setup, operation, |device| inputs.iter().map(|input| input.upload(device)).collect(), into, nearness)
}

/// As [`check`], on the inputs that `upload` makes on each device.
pub fn check_uploads(
    setup: &Setup,
    operation: &Operation,
    upload: impl Fn(&Device) -> Vec<Tensor>,
    into: Option<&Arrangement>,
    nearness: Match,
) -> TestCaseResult {
    let run = |device: &Device| -> longstride::Result<Vec<Tensor>> {
        let inputs = upload(device);
        let inputs: Vec<&Tensor> = inputs.iter().collect();
        let Some(arrangement) = into else { return operation.run(&inputs) };
        let specs: Vec<_> = inputs.iter().map(|input| input.spec()).collect();
        let outputs = operation.outputs(&specs.iter().collect::<Vec<_>>())?;
        let guarded = outputs.iter().map(|spec| Operand::new(spec.dtype(), spec.shape(), arrangement, 7, false));
        let (storages, views): (Vec<_>, Vec<_>) = guarded.map(|it| it.upload_with_storage(device)).unzip();
        operation.run_into(&inputs, &views.iter().collect::<Vec<_>>())?;
        Ok(storages)
    };
    assume_valid(operation, &upload(&Device::cpu()))?;
    let expected = run(&Device::cpu())?;
    let (actual, plan) = explain(|| run(&setup.device()));
    prop_assume!(!matches!(actual, Err(longstride::Error::MissingFeature { .. })) || has_f64());
    let plan: String = plan.lines().take(40).flat_map(|line| [line, "\n"]).collect();
    let actual = actual.map_err(|error| TestCaseError::fail(format!("{error}\n{plan}")))?;
    for (actual, expected) in actual.iter().zip(&expected) {
        prop_assert_eq!((actual.shape(), actual.strides()), (expected.shape(), expected.strides()));
        if let Some(difference) = first_difference(actual, expected, nearness) {
            return Err(TestCaseError::fail(format!("{difference}\n{plan}")));
        }
    }
    Ok(())
}

/// Draws again if the arguments make no operation. That is decided without a device, so no device may refuse the rest.
pub fn assume_valid(operation: &Operation, inputs: &[Tensor]) -> TestCaseResult {
    let specs = Vec::from_iter(inputs.iter().map(Tensor::spec));
    prop_assume!(operation.outputs(&Vec::from_iter(&specs)).is_ok());
    Ok(())
}

/// The number of dispatches in a plan whose label has each of these whole words, and none of those after a `-`.
pub fn kernels_with(plan: &str, words: &str) -> usize {
    let has = |label: &str, word: &str| label.split(|it: char| !it.is_alphanumeric()).any(|it| it == word);
    let suits = |label: &str, word: &str| word.strip_prefix('-').map_or(has(label, word), |word| !has(label, word));
    let labels = plan.lines().filter(|line| line.ends_with("workgroups"));
    labels.filter(|label| words.split(' ').all(|word| suits(label, word))).count()
}

/// Metal and DX12 have no f64 arithmetic, so there a case that needs it is drawn again.
pub fn has_f64() -> bool {
    let wgpu = crate::support::DEFAULT.as_wgpu();
    wgpu.is_none_or(|(device, _)| device.features().contains(longstride::wgpu::Features::SHADER_F64))
}

pub fn first_difference(actual: &Tensor, expected: &Tensor, nearness: Match) -> Option<String> {
    let (dtype, size) = (expected.dtype(), expected.dtype().real().size() as usize);
    let [actual_bytes, expected_bytes] = [actual, expected].map(|tensor| tensor.to_bytes().unwrap());
    let [actual, expected] = [&actual_bytes, &expected_bytes].map(|bytes| parts(dtype, bytes));
    let (rounding, arithmetic) = match dtype.real() {
        DType::F16 => (2f64.powi(-10), 2f64.powi(-18)),
        DType::BF16 => (2f64.powi(-7), 2f64.powi(-18)),
        DType::F64 => (0.0, 2f64.powi(-44)),
        _ => (0.0, 2f64.powi(-18)),
    };
    let top = largest_exponent(dtype);
    let (epsilon, largest) = match dtype {
        DType::F64 => (f64::EPSILON / 2.0, f64::MAX),
        _ => (2f64.powi(-24), 2f64.powi(top + 1)),
    };
    let flushed = 2f64.powi(if dtype.real() == DType::F16 { -24 } else { 4 - top });
    let agrees = |at: usize| {
        let (a, e) = (actual[at], expected[at]);
        let same_bits = actual_bytes[at * size..][..size] == expected_bytes[at * size..][..size];
        match nearness {
            _ if same_bits || (a.is_nan() && e.is_nan()) => true,
            Match::Rounded { scale } if !dtype.is_integral() && e.is_finite() => {
                (a - e).abs() <= rounding * e.abs() + arithmetic * (e.abs() + scale)
            }
            Match::Ranged { roundings, scale } if !dtype.is_integral() => {
                let other = if dtype.is_complex() { expected[at ^ 1] } else { 0.0 };
                let [a, e, other] = [a, e, other].map(|it| it.clamp(-largest, largest));
                let relative = roundings * epsilon;
                (a - e).abs() <= rounding * e.abs() + relative * e.abs().max(other.abs()) + relative * scale + flushed
            }
            _ => false,
        }
    };
    let at = (0..actual.len().min(expected.len())).find(|&at| !agrees(at))?;
    Some(format!("{dtype} part {at} of {} is {:e}, not {:e}", actual.len(), actual[at], expected[at]))
}

/// The values of real elements, or both parts of complex ones.
fn parts(dtype: DType, bytes: &[u8]) -> Vec<f64> {
    let tensor = Tensor::from_bytes(&Device::cpu(), dtype, &[bytes.len() as u64 / dtype.size()], bytes).unwrap();
    if !dtype.is_complex() {
        return tensor.cast(DType::F64).unwrap().to_vec().unwrap();
    }
    let values: Vec<Complex<f32>> = tensor.cast(DType::C64).unwrap().to_vec().unwrap();
    values.iter().flat_map(|value| [value.re.into(), value.im.into()]).collect()
}
