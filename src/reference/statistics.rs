//! The folds that measure elements rather than select or total them.

use num_complex::Complex64;

use super::fold::{Fold, Wide};
use crate::{DType, Scalar};

/// How many elements are not zero, then passed through `result`.
pub(super) struct Count {
    pub dtype: DType,
    pub result: fn(nonzero: u64, zero: u64) -> i64,
}

impl Fold for Count {
    type State = (u64, u64);

    fn identity(&self) -> (u64, u64) {
        (0, 0)
    }

    fn lift(&self, bits: u64, _: u64) -> (u64, u64) {
        let nonzero = u64::from(Scalar::from_bits(self.dtype, bits).is_nonzero());
        (nonzero, 1 - nonzero)
    }

    fn combine(&self, a: (u64, u64), b: (u64, u64)) -> (u64, u64) {
        (a.0 + b.0, a.1 + b.1)
    }

    fn finish(&self, (nonzero, zero): (u64, u64)) -> [Scalar; 2] {
        [(self.result)(nonzero, zero).into(); 2]
    }
}

/// The variance or its `root`, and then the mean of finite elements.
pub(super) struct Variance {
    pub dtype: DType,
    pub correction: f64,
    pub root: bool,
    pub skip_nan: bool,
}

/// The mean is held as an offset from one of the elements, so that data far from zero loses no precision.
#[derive(Clone, Copy, Default)]
pub(super) struct Moments {
    count: f64,
    pivot: u64,
    offset: Wide<Complex64>,
    squared_deviations: Wide<f64>,
}

impl Variance {
    /// Of two elements. Integers are subtracted before they are rounded.
    #[inline]
    fn difference(&self, a: u64, b: u64) -> Wide<Complex64> {
        match [a, b].map(|bits| Scalar::from_bits(self.dtype, bits)) {
            [Scalar::Integer(a), Scalar::Integer(b)] => {
                Wide::new((a.abs_diff(b) as f64 * if a < b { -1.0 } else { 1.0 }).into())
            }
            [a, b] => Wide::new(a.complex()) + Wide::new(-b.complex()),
        }
    }
}

impl Fold for Variance {
    type State = Moments;

    fn identity(&self) -> Moments {
        Moments::default()
    }

    fn lift(&self, bits: u64, _: u64) -> Moments {
        let value = Scalar::from_bits(self.dtype, bits).complex();
        if self.skip_nan && value.is_nan() {
            return self.identity();
        }
        let squares = if value.is_finite() { 0.0 } else { f64::NAN };
        Moments { count: 1.0, pivot: bits, offset: Wide::default(), squared_deviations: Wide::new(squares) }
    }

    fn combine(&self, a: Moments, b: Moments) -> Moments {
        if a.count == 0.0 || b.count == 0.0 {
            return if a.count == 0.0 { b } else { a };
        }
        let (count, gap) = (a.count + b.count, self.difference(b.pivot, a.pivot) + (b.offset + -a.offset));
        let (share, square) = (b.count / count, gap.product(gap, |gap, _| gap.norm_sqr()));
        Moments {
            count,
            pivot: a.pivot,
            offset: a.offset + gap * share,
            squared_deviations: a.squared_deviations + b.squared_deviations + square * (a.count * share),
        }
    }

    fn finish(&self, Moments { count, pivot, offset, squared_deviations }: Moments) -> [Scalar; 2] {
        if count == 0.0 {
            return [f64::NAN.into(); 2];
        }
        let variance = squared_deviations / (count - self.correction).max(0.0);
        let mean = Wide::new(Scalar::from_bits(self.dtype, pivot).complex()) + offset;
        [if self.root { variance.sqrt() } else { variance }.get().into(), mean.get().into()]
    }
}

/// The vector `p`-norm.
pub(super) struct Norm {
    pub dtype: DType,
    pub p: f64,
}

impl Fold for Norm {
    /// The magnitude that dominates, and the sum of the powers relative to it. For an infinite `p` that counts its ties.
    type State = (f64, f64);

    fn identity(&self) -> (f64, f64) {
        (if self.p < 0.0 { f64::INFINITY } else { 0.0 }, 0.0)
    }

    fn lift(&self, bits: u64, _: u64) -> (f64, f64) {
        let magnitude = match Scalar::from_bits(self.dtype, bits) {
            Scalar::Complex(value) => value.norm_sqr().sqrt(),
            value => value.real().abs(),
        };
        // These cannot overflow, and scaling would only round them.
        match self.p {
            0.0 => (1.0, (magnitude != 0.0).into()),
            1.0 => (1.0, magnitude),
            2.0 if self.dtype != DType::F64 => (1.0, magnitude * magnitude),
            _ => (magnitude, 1.0),
        }
    }

    fn combine(&self, a: (f64, f64), b: (f64, f64)) -> (f64, f64) {
        if a.0 == b.0 || a.1 == 0.0 {
            return (b.0, a.1 + b.1);
        }
        let (lead, other) =
            if a.0.is_nan() || if self.p < 0.0 { a.0 < b.0 } else { a.0 > b.0 } { (a, b) } else { (b, a) };
        let weight = match other.0 / lead.0 {
            ratio if ratio.is_normal() => ratio.powf(self.p),
            // The ratio of the fourth roots is always in range.
            _ => (other.0.powf(0.25) / lead.0.powf(0.25)).powf(4.0 * self.p),
        };
        (lead.0, lead.1 + other.1 * weight)
    }

    fn finish(&self, (lead, sum): (f64, f64)) -> [Scalar; 2] {
        let norm = match self.p {
            0.0 => sum,
            _ if lead == 0.0 || !lead.is_finite() => lead,
            p => match sum.powf(p.recip()) {
                root if root.is_normal() => lead * root,
                // A quarter of the way at a time, the product leaves the range only if the result does.
                _ => [sum.powf(0.25 / p); 4].iter().fold(lead, |norm, step| norm * step),
            },
        };
        [norm.into(); 2]
    }
}

/// The two numbers of [`LogSumExp`] for `f64` values. The sum is NaN unless the largest is finite.
pub(super) struct ExpSum;

const OF_F64: LogSumExp = LogSumExp { dtype: DType::F64 };

impl Fold for ExpSum {
    type State = (f64, f64);

    fn identity(&self) -> (f64, f64) {
        OF_F64.identity()
    }

    fn lift(&self, bits: u64, position: u64) -> (f64, f64) {
        OF_F64.lift(bits, position)
    }

    fn combine(&self, a: (f64, f64), b: (f64, f64)) -> (f64, f64) {
        OF_F64.combine(a, b)
    }

    fn finish(&self, (largest, sum): (f64, f64)) -> [Scalar; 2] {
        [largest, if largest.is_finite() { sum } else { f64::NAN }].map(Scalar::from)
    }
}

pub(super) struct LogSumExp {
    pub dtype: DType,
}

impl Fold for LogSumExp {
    /// The largest element, and the sum of `exp(element - largest)`.
    type State = (f64, f64);

    fn identity(&self) -> (f64, f64) {
        (f64::NEG_INFINITY, 0.0)
    }

    fn lift(&self, bits: u64, _: u64) -> (f64, f64) {
        (Scalar::from_bits(self.dtype, bits).real(), 1.0)
    }

    fn combine(&self, a: (f64, f64), b: (f64, f64)) -> (f64, f64) {
        let (high, low) = if a.0 < b.0 { (b, a) } else { (a, b) };
        // Equal infinities have no difference.
        (high.0, high.1 + if low.0 == high.0 { low.1 } else { low.1 * (low.0 - high.0).exp() })
    }

    fn finish(&self, (largest, sum): (f64, f64)) -> [Scalar; 2] {
        [(largest + sum.ln()).into(); 2]
    }
}
