//! The contents of an operand.

use std::f64::consts::TAU;

use longstride::DType;
use num_complex::Complex64;
use proptest::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Values {
    /// Quarters, or small integers. They are few, so that there are ties and sums are exact.
    Ordinary,
    /// The same times 2 to this power. Partial results leave the range, and then cancel or are divided.
    Scaled(i32),
    /// Positive, with any exponent of the type.
    Wide,
    /// Ordinary values on an offset that takes nearly all digits of the type, and that may have either sign.
    Offset { signed: bool },
    /// Of any sign or phase, and so large and small that a product of this many spans the range of the type.
    Factors(u64),
}

/// The exponent of the largest number of a floating-point or complex type.
pub fn largest_exponent(dtype: DType) -> i32 {
    match dtype.real() {
        DType::F16 => 15,
        DType::F64 => 1023,
        _ => 127,
    }
}

impl Values {
    /// Values that strain a sum, a variance or a norm of this type.
    pub fn straining(dtype: DType) -> impl Strategy<Value = Self> {
        let top = largest_exponent(dtype);
        let [huge, large, small, tiny] = [top - 3, top / 2 - 3, -top / 2 - 3, -top * 5 / 6].map(Self::Scaled);
        let offsets = [false, true].map(|signed| Self::Offset { signed });
        prop::sample::select(match dtype.is_integral() {
            true => offsets.to_vec(),
            false => vec![huge, huge, huge, large, small, tiny, Self::Wide, Self::Wide, offsets[0]],
        })
    }

    /// The size of the terms where they can cancel, to which rounding errors are then proportional.
    pub fn cancelling(self) -> f64 {
        if let Self::Scaled(exponent) = self { 8.0 * 2f64.powi(exponent) } else { 0.0 }
    }

    pub fn integer(self, dtype: DType, hash: u64) -> i64 {
        let offset = match self {
            Self::Offset { signed } if signed && dtype != DType::U32 && hash >> 63 == 1 => -3,
            Self::Offset { .. } => 3,
            _ => 0,
        };
        (offset << (8 * dtype.size() - 3)) + (hash % 16) as i64 - 4
    }

    /// Each part comes from its own hash.
    pub fn number(self, dtype: DType, hashes: [u64; 2]) -> Complex64 {
        let quarters = hashes.map(|hash| (hash % 64) as f64 / 4.0 - 8.0);
        let uniform = hashes.map(|hash| (hash >> 11) as f64 / 2f64.powi(53));
        let top = f64::from(largest_exponent(dtype));
        let [re, im] = match self {
            Self::Ordinary => quarters,
            Self::Scaled(exponent) => quarters.map(|it| it * 2f64.powi(exponent)),
            Self::Wide => uniform.map(|it| ((2.0 * it - 1.0) * (top - 1.0)).exp2()),
            Self::Offset { .. } => {
                let digits = match dtype.real() {
                    DType::BF16 | DType::F16 => 8,
                    DType::F64 => 53,
                    _ => 24,
                };
                quarters.map(|it| it + 2f64.powi(digits - 3))
            }
            Self::Factors(count) => {
                let size = ((2.0 * uniform[0] - 1.0) * (top - 2.0) / (count.max(1) as f64).sqrt()).exp2();
                let (sin, cos) = (TAU * uniform[1]).sin_cos();
                if dtype.is_complex() { [size * cos, size * sin] } else { [size.copysign(cos), 0.0] }
            }
        };
        Complex64::new(re, im)
    }
}
