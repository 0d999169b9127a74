//! What a kernel computes from the elements that it visits. Each kind is a file in `shaders/operator`.

use serde::Serialize;

use super::{Param, WORD};
use crate::DType;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Operator {
    pub kind: Kind,
    pub input: DType,
    pub outputs: Vec<DType>,
    /// Positions and counts are u32 pairs.
    pub long: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(tag = "name", rename_all = "snake_case")]
pub(crate) enum Kind {
    Cast,
    Sum {
        term: Term,
        divide: Divide,
    },
    Product,
    Integer {
        multiply: bool,
    },
    Count {
        answer: Answer,
    },
    /// With two outputs, the second is the opposite extreme.
    Extreme {
        smallest: bool,
        magnitudes: bool,
    },
    /// The largest magnitude, and how many elements have it, both in the accumulator's type.
    Peak,
    /// The largest f16, on a device with `native_half`.
    HalfMax,
    /// The last output is the position.
    ArgExtreme {
        smallest: bool,
        last_nan: bool,
    },
    /// Divides by the parameter `divisor`. A second output is the mean.
    Moments {
        root: bool,
    },
    PowerSum {
        power: u32,
    },
    ScaledSum {
        curve: Curve,
    },
}

/// What a sum adds up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Term {
    Value,
    /// Values other than NaN.
    Number,
    /// Values that an earlier pass has halved this many times.
    Halved(u32),
    Magnitude,
    /// The result is the root of the sum.
    SquaredMagnitude,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Divide {
    /// A bare sum of the accumulator's type, which a traversal can make by itself.
    No,
    /// By 2 to this power, which may be 0.
    ByHalving(u32),
    /// By the parameter `divisor`.
    ByConstant,
    ByCount,
}

/// How the elements compare with the accumulator, which decides the form of a sum, a product or a variance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Terms {
    /// They are taken as they are.
    Plain,
    /// They can be as large or as small as it, so partial results need more range.
    FullRange,
    /// Integers that can have more digits than it.
    LongIntegers,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Answer {
    Count,
    Any,
    All,
}

/// The function that is applied to each term of a scaled sum, and undone on the total.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Curve {
    Exp,
    /// To the parameter `power`.
    PositivePower,
    NegativePower,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Cast => "cast",
            Self::Sum { .. } => "sum",
            Self::Product => "product",
            Self::Integer { .. } => "integer",
            Self::Count { .. } => "count",
            Self::Extreme { .. } => "extreme",
            Self::Peak => "peak",
            Self::HalfMax => "half_max",
            Self::ArgExtreme { .. } => "arg_extreme",
            Self::Moments { .. } => "moments",
            Self::PowerSum { .. } => "power_sum",
            Self::ScaledSum { .. } => "scaled_sum",
        }
    }
}

impl Operator {
    pub fn cast(from: DType, to: DType) -> Self {
        match from == to {
            true => Self::moving(from.size()),
            false => Self { kind: Kind::Cast, input: from, outputs: vec![to], long: false },
        }
    }

    /// A copy of bits, for which one kernel serves all types of a size.
    pub fn moving(size: u64) -> Self {
        let dtype = match size {
            1 => DType::Bool,
            2 => DType::F16,
            4 => DType::I32,
            _ => DType::I64,
        };
        Self { kind: Kind::Cast, input: dtype, outputs: vec![dtype], long: false }
    }

    /// The type of the operator's floating-point arithmetic, if it has any.
    pub fn accumulator(&self) -> Option<DType> {
        match self.kind {
            Kind::Cast | Kind::Integer { .. } | Kind::Count { .. } | Kind::ArgExtreme { .. } => None,
            Kind::Extreme { magnitudes: false, .. } | Kind::HalfMax => None,
            Kind::Sum { term: Term::Value | Term::Number | Term::Halved(_), .. } | Kind::Product => {
                Some(self.input.accumulator(self.outputs[0]))
            }
            // The result is real, but made from both parts of a complex input.
            _ if self.input.is_complex() => Some(DType::C64),
            _ => Some(self.input.accumulator(self.outputs[0])),
        }
    }

    pub fn terms(&self) -> Terms {
        match (self.kind, self.input.real(), self.accumulator().map(DType::real)) {
            (Kind::Sum { divide: Divide::No, .. }, ..) | (_, _, None) => Terms::Plain,
            (_, DType::I32 | DType::U32 | DType::I64, _) => Terms::LongIntegers,
            (_, DType::BF16 | DType::F32, Some(DType::F32)) | (_, DType::F64, _) => Terms::FullRange,
            _ => Terms::Plain,
        }
    }

    /// A bound on the size of the shader's `State`: its members, each padded to the widest.
    pub fn state_bytes(&self) -> u64 {
        self.state_bytes_for(self.terms())
    }

    /// The same without the members that only extend its range. Those add little work, so this is the measure of that.
    pub fn bare_state_bytes(&self) -> u64 {
        self.state_bytes_for(if self.terms() == Terms::FullRange { Terms::Plain } else { self.terms() })
    }

    fn state_bytes_for(&self, terms: Terms) -> u64 {
        let element = self.input.size().max(WORD);
        let count = if self.long { 2 * WORD } else { WORD };
        let value = self.accumulator().map_or(element, DType::size);
        // The members of a `Total`, and their size.
        let (total, part) = match terms {
            Terms::Plain => (1, value),
            Terms::FullRange => (2, value),
            Terms::LongIntegers => (2, 2 * WORD),
        };
        let (members, widest) = match self.kind {
            Kind::Cast | Kind::Extreme { .. } => (self.outputs.len(), value),
            Kind::Product => (2, 2 * WORD),
            Kind::Peak => (2, value.max(count)),
            Kind::Sum { divide: Divide::ByCount, .. } => (total + 1, part.max(count)),
            Kind::Sum { .. } => (total, part),
            Kind::Integer { .. } => (1, DType::I64.size()),
            Kind::Count { .. } => (1, count),
            Kind::ArgExtreme { .. } => (1 + self.outputs.len(), element.max(count)),
            Kind::Moments { .. } => {
                (4 + usize::from(terms == Terms::FullRange) + (self.outputs.len() - 1) * total, part.max(count))
            }
            Kind::PowerSum { .. } | Kind::ScaledSum { .. } | Kind::HalfMax => (2, value),
        };
        members as u64 * widest
    }

    /// A parameter of the shader's type `Count`.
    pub fn count(&self, value: u64) -> Param {
        if self.long { Param::Pair(value) } else { Param::Word(value as u32) }
    }

    /// A parameter that divides the shader's type `Count`.
    pub fn divisor(&self, value: u64) -> Param {
        if self.long { Param::LongDivisor(value) } else { Param::divisor(value) }
    }

    /// A parameter of the shader's type `RealBits`.
    pub fn real(&self, value: f64) -> Param {
        match self.accumulator() {
            Some(DType::F64) => Param::Pair(value.to_bits()),
            // A power that rounded to 0 would be divided by.
            _ if value != 0.0 && value.abs() < f32::MIN_POSITIVE.into() => {
                Param::Word(f32::MIN_POSITIVE.copysign(value as f32).to_bits())
            }
            _ => Param::Word((value as f32).to_bits()),
        }
    }
}
