//! Element types, and the Rust types that hold them on the host.

use std::ops::Deref;
use std::{fmt, iter, slice};

use half::{bf16, f16};
use num_complex::Complex;

/// The type of a tensor's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum DType {
    /// One byte; any value but zero is true.
    Bool,
    /// Unsigned 8-bit integer.
    U8,
    /// Signed 8-bit integer.
    I8,
    /// Signed 32-bit integer.
    I32,
    /// Unsigned 32-bit integer.
    U32,
    /// Signed 64-bit integer.
    I64,
    /// IEEE half precision.
    F16,
    /// The upper half of an `f32`.
    BF16,
    /// IEEE single precision.
    F32,
    /// IEEE double precision.
    F64,
    /// A complex number of two `f16`.
    C32,
    /// A complex number of two `f32`.
    C64,
}

impl DType {
    /// Every element type.
    pub const ALL: DTypes = {
        use DType::*;
        DTypes(&[Bool, U8, I8, I32, U32, I64, F16, BF16, F32, F64, C32, C64])
    };

    /// Bytes per element.
    #[must_use]
    pub const fn size(self) -> u64 {
        match self {
            Self::Bool | Self::U8 | Self::I8 => 1,
            Self::F16 | Self::BF16 => 2,
            Self::I32 | Self::U32 | Self::F32 | Self::C32 => 4,
            Self::I64 | Self::F64 | Self::C64 => 8,
        }
    }

    /// The lower-case name, such as `bf16`.
    #[must_use]
    pub const fn name(self) -> &'static str {
        match self {
            Self::Bool => "bool",
            Self::U8 => "u8",
            Self::I8 => "i8",
            Self::I32 => "i32",
            Self::U32 => "u32",
            Self::I64 => "i64",
            Self::F16 => "f16",
            Self::BF16 => "bf16",
            Self::F32 => "f32",
            Self::F64 => "f64",
            Self::C32 => "c32",
            Self::C64 => "c64",
        }
    }

    /// Whether this is a real floating-point type.
    #[must_use]
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::BF16 | Self::F32 | Self::F64)
    }

    /// Whether this is a complex type.
    #[must_use]
    pub const fn is_complex(self) -> bool {
        matches!(self, Self::C32 | Self::C64)
    }

    /// Whether this is an integer type or `bool`.
    #[must_use]
    pub const fn is_integral(self) -> bool {
        !self.is_float() && !self.is_complex()
    }

    /// The type of one part of a complex type; any other type itself.
    #[must_use]
    pub const fn real(self) -> DType {
        match self {
            Self::C32 => Self::F16,
            Self::C64 => Self::F32,
            other => other,
        }
    }

    /// The type in which sums and products of `self` are held until they are rounded to `output`.
    #[must_use]
    pub const fn accumulator(self, output: DType) -> DType {
        match (self, output) {
            _ if output.is_integral() => Self::I64,
            _ if output.is_complex() => Self::C64,
            (Self::F64, _) | (_, Self::F64) => Self::F64,
            _ => Self::F32,
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// The type of [`DType::ALL`]. It reads like an array, but has no length in its type, so that types can be added.
///
/// ```
/// use longstride::DType;
///
/// let floats: Vec<DType> = DType::ALL.into_iter().filter(|dtype| dtype.is_float()).collect();
/// assert!(floats.contains(&DType::BF16) && floats.len() < DType::ALL.len());
/// assert!(DType::ALL.map(DType::name).join(" ").starts_with("bool u8"));
/// ```
#[derive(Clone, Copy, Debug)]
pub struct DTypes(&'static [DType]);

impl DTypes {
    /// What `convert` gives for each type, in order.
    #[must_use]
    pub fn map<T>(self, convert: impl FnMut(DType) -> T) -> Vec<T> {
        self.into_iter().map(convert).collect()
    }
}

impl Deref for DTypes {
    type Target = [DType];

    fn deref(&self) -> &[DType] {
        self.0
    }
}

impl IntoIterator for DTypes {
    type Item = DType;
    type IntoIter = iter::Copied<slice::Iter<'static, DType>>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.iter().copied()
    }
}

/// A Rust type that tensors can be made from and read into.
pub trait Element: bytemuck::NoUninit + Send + Sync + sealed::Sealed {
    /// The matching element type.
    const DTYPE: DType;
}

pub(crate) mod sealed {
    pub trait Sealed: Sized {
        /// A type of the same size for which every bit pattern is valid.
        type Stored: bytemuck::Pod + Send + Sync;

        fn from_stored(stored: Vec<Self::Stored>) -> Vec<Self>;
    }
}

macro_rules! plain_elements {
    ($($rust:ty => $dtype:ident),*) => {$(
        impl Element for $rust {
            const DTYPE: DType = DType::$dtype;
        }

        impl sealed::Sealed for $rust {
            type Stored = Self;

            fn from_stored(stored: Vec<Self>) -> Vec<Self> {
                stored
            }
        }
    )*};
}

plain_elements!(
    u8 => U8, i8 => I8, i32 => I32, u32 => U32, i64 => I64, f16 => F16, bf16 => BF16, f32 => F32, f64 => F64,
    Complex<f16> => C32, Complex<f32> => C64
);

impl Element for bool {
    const DTYPE: DType = DType::Bool;
}

impl sealed::Sealed for bool {
    type Stored = u8;

    fn from_stored(stored: Vec<u8>) -> Vec<bool> {
        stored.into_iter().map(|byte| byte != 0).collect()
    }
}
