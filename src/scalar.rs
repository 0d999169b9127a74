//! Single values of any element type, and the casts between types.

use std::fmt;

use half::{bf16, f16};
use num_complex::{Complex, Complex64};

use crate::DType;

/// One value that holds an element of any type exactly. Made with `into()` from any [`Element`](crate::Element).
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Scalar {
    /// An integer, or a `bool` as 0 or 1.
    Integer(i64),
    /// A real number.
    Real(f64),
    /// A complex number.
    Complex(Complex64),
}

impl Scalar {
    /// The element of type `dtype` in the low end of `bits`.
    #[inline]
    pub(crate) fn from_bits(dtype: DType, bits: u64) -> Self {
        let half = |bits: u64| f16::from_bits(bits as u16);
        let single = |bits: u64| f32::from_bits(bits as u32);
        match dtype {
            DType::Bool => (bits != 0).into(),
            DType::U8 | DType::U32 | DType::I64 => Self::Integer(bits as i64),
            DType::I8 => (bits as i8).into(),
            DType::I32 => (bits as i32).into(),
            DType::F16 => half(bits).into(),
            DType::BF16 => bf16::from_bits(bits as u16).into(),
            DType::F32 => single(bits).into(),
            DType::F64 => f64::from_bits(bits).into(),
            DType::C32 => Complex::new(half(bits), half(bits >> 16)).into(),
            DType::C64 => Complex::new(single(bits), single(bits >> 32)).into(),
        }
    }

    /// The bits of this value cast to `dtype`, with at most one rounding, extended with zeros.
    #[inline]
    pub(crate) fn to_bits(self, dtype: DType) -> u64 {
        let part_bits = 8 * dtype.real().size();
        match dtype {
            DType::Bool => self.is_nonzero().into(),
            DType::F16 => f16::from_f32(self.rounded_to_odd()).to_bits().into(),
            DType::BF16 => bf16::from_f32(self.rounded_to_odd()).to_bits().into(),
            DType::F32 => self.single().to_bits().into(),
            DType::F64 => self.real().to_bits(),
            DType::C32 | DType::C64 => {
                self.to_bits(dtype.real()) | Self::Real(self.complex().im).to_bits(dtype.real()) << part_bits
            }
            _ => self.integer() as u64 & u64::MAX >> (64 - part_bits),
        }
    }

    /// The real part, truncated and saturated; 0 for NaN.
    #[inline]
    pub(crate) fn integer(self) -> i64 {
        if let Self::Integer(value) = self { value } else { self.real() as i64 }
    }

    #[inline]
    pub(crate) fn real(self) -> f64 {
        self.complex().re
    }

    #[inline]
    pub(crate) fn complex(self) -> Complex64 {
        match self {
            Self::Integer(value) => (value as f64).into(),
            Self::Real(value) => value.into(),
            Self::Complex(value) => value,
        }
    }

    #[inline]
    pub(crate) fn is_nonzero(self) -> bool {
        self.complex() != Complex64::ZERO
    }

    fn single(self) -> f32 {
        if let Self::Integer(value) = self { value as f32 } else { self.real() as f32 }
    }

    /// Truncates to `f32` and sets the last bit if anything was lost, so that a second rounding to a narrower type
    /// gives what a single one would.
    fn rounded_to_odd(self) -> f32 {
        let nearest = self.single();
        let error = match self {
            Self::Integer(value) => (nearest.abs() as u64).partial_cmp(&value.unsigned_abs()),
            _ => f64::from(nearest.abs()).partial_cmp(&self.real().abs()),
        };
        match error {
            Some(error) if error.is_ne() => f32::from_bits((nearest.to_bits() - u32::from(error.is_gt())) | 1),
            _ => nearest,
        }
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(value) => value.fmt(f),
            Self::Real(value) => value.fmt(f),
            Self::Complex(value) => value.fmt(f),
        }
    }
}

macro_rules! scalars_from {
    ($variant:ident: $($rust:ty),*) => {$(
        impl From<$rust> for Scalar {
            #[inline]
            fn from(value: $rust) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

scalars_from!(Integer: bool, u8, i8, i32, u32, i64);
scalars_from!(Real: f16, bf16, f32, f64);

impl<T: Into<f64>> From<Complex<T>> for Scalar {
    fn from(value: Complex<T>) -> Self {
        Self::Complex(Complex::new(value.re.into(), value.im.into()))
    }
}
