//! Whether a result is the reference's.

use anyhow::{Result, bail, ensure};
use longstride::{DType, Device, Tensor};

/// What f32 arithmetic may lose on the generated values. They are sixteenths, so a wrong choice among them is more.
const SLACK: f64 = 1.0 / 4096.0;

pub fn compare(actual: &Tensor, expected: &Tensor) -> Result<()> {
    let [kind, expected_kind] = [actual, expected].map(|tensor| format!("{} {:?}", tensor.dtype(), tensor.shape()));
    ensure!(kind == expected_kind, "the result is {kind}, but must be {expected_kind}");
    let dtype = expected.dtype().real();
    let [actual, expected] = [actual.to_bytes()?, expected.to_bytes()?];
    if actual == expected {
        return Ok(());
    }
    let rounding = match dtype {
        DType::BF16 => 2f64.powi(-7),
        DType::F16 => 2f64.powi(-10),
        DType::F32 => 2f64.powi(-17),
        _ => 0.0,
    };
    let values = |bytes: &[u8]| {
        let parts = Tensor::from_bytes(&Device::cpu(), dtype, &[bytes.len() as u64 / dtype.size()], bytes)?;
        parts.cast(DType::F64)?.to_vec::<f64>()
    };
    for (at, (actual, expected)) in values(&actual)?.into_iter().zip(values(&expected)?).enumerate() {
        let near = expected.is_finite() && (actual - expected).abs() <= SLACK + rounding * expected.abs();
        if !(near || actual == expected || actual.is_nan() && expected.is_nan()) {
            bail!("value {at} is {actual}, but must be {expected}");
        }
    }
    ensure!(!dtype.is_integral(), "integers differ in their low bits");
    Ok(())
}
