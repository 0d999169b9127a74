//! Floating-point numbers whose exponent cannot overflow.

use std::ops::{Add, Div, Mul, Neg};

use num_complex::Complex64;

/// `value * 2^exponent`. The exponent stays 0, and the arithmetic is that of `T`, until a step would leave its range.
#[derive(Clone, Copy, Default)]
pub(in crate::reference) struct Wide<T> {
    value: T,
    exponent: i64,
}

/// `f64`, or a pair of them.
pub(in crate::reference) trait Float:
    Copy + Add<Output = Self> + Mul<Output = Self> + Mul<f64, Output = Self> + Div<f64, Output = Self>
{
    /// Within a factor of two of the magnitude, and finite only if the number is.
    fn size(self) -> f64;
}

impl Float for f64 {
    fn size(self) -> f64 {
        self.abs()
    }
}

impl Float for Complex64 {
    fn size(self) -> f64 {
        self.re.abs() / 2.0 + self.im.abs() / 2.0
    }
}

/// `value * 2^exponent`, in three steps that together span the range from the smallest number to the largest.
fn times_power_of_two<T: Float>(value: T, exponent: i64) -> T {
    let exponent = exponent.clamp(-3000, 3000);
    let power = |exponent: i64| f64::from_bits(((exponent + 1023) as u64) << 52);
    value * power(exponent / 3) * power(exponent / 3) * power(exponent - exponent / 3 * 2)
}

impl<T: Float> Wide<T> {
    pub fn new(value: T) -> Self {
        Self { value, exponent: 0 }
    }

    /// The nearest `T`.
    pub fn get(self) -> T {
        if self.exponent == 0 { self.value } else { times_power_of_two(self.value, self.exponent) }
    }

    /// The same number with a value near 1. A zero, an infinity and a NaN get the exponent 0.
    fn normalized(self) -> Self {
        let size = self.value.size();
        if size == 0.0 || !size.is_finite() {
            return Self::new(self.value);
        }
        let excess = (size.to_bits() >> 52) as i64 - 1023;
        Self { value: times_power_of_two(self.value, -excess), exponent: self.exponent + excess }
    }

    /// The product of two numbers, where `multiply` gives that of their values.
    #[inline]
    pub fn product<U: Float, V: Float>(self, other: Wide<U>, multiply: impl Fn(T, U) -> V) -> Wide<V> {
        let value = multiply(self.value, other.value);
        if value.size().is_normal() {
            return Wide { value, exponent: self.exponent + other.exponent };
        }
        if self.value.size() == 0.0 || other.value.size() == 0.0 {
            return Wide::new(value);
        }
        let (a, b) = (self.normalized(), other.normalized());
        Wide { value: multiply(a.value, b.value), exponent: a.exponent + b.exponent }
    }

    #[cold]
    fn aligned_sum(self, other: Self) -> Self {
        let (a, b) = (self.normalized(), other.normalized());
        let exponents = [a, b].into_iter().filter(|it| it.value.size() != 0.0).map(|it| it.exponent);
        let exponent = exponents.max().unwrap_or(0);
        let [a, b] = [a, b].map(|it| times_power_of_two(it.value, it.exponent - exponent));
        Self { value: a + b, exponent }
    }
}

impl Wide<f64> {
    pub fn sqrt(self) -> Self {
        let Self { value, exponent } = self.normalized();
        Self { value: times_power_of_two(value, exponent & 1).sqrt(), exponent: exponent >> 1 }
    }
}

impl<T: Float> Add for Wide<T> {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        let value = self.value + other.value;
        let is_finite = |value: T| value.size().is_finite();
        match is_finite(value) {
            true if self.exponent == other.exponent => Self { value, ..self },
            false if self.exponent == other.exponent && !(is_finite(self.value) && is_finite(other.value)) => {
                Self { value, ..self }
            }
            _ => self.aligned_sum(other),
        }
    }
}

impl<T: Float> Mul for Wide<T> {
    type Output = Self;

    #[inline]
    fn mul(self, other: Self) -> Self {
        self.product(other, |a, b| a * b)
    }
}

impl<T: Float> Mul<f64> for Wide<T> {
    type Output = Self;

    #[inline]
    fn mul(self, factor: f64) -> Self {
        self.product(Wide::new(factor), |a, b| a * b)
    }
}

/// For a divisor like a count.
impl<T: Float> Div<f64> for Wide<T> {
    type Output = Self;

    fn div(self, divisor: f64) -> Self {
        let Self { value, exponent } = self.normalized();
        Self { value: value / divisor, exponent }
    }
}

impl Div for Wide<f64> {
    type Output = Self;

    fn div(self, divisor: Self) -> Self {
        let (a, b) = (self.normalized(), divisor.normalized());
        Self { value: a.value / b.value, exponent: a.exponent - b.exponent }
    }
}

impl<T: Neg<Output = T>> Neg for Wide<T> {
    type Output = Self;

    fn neg(self) -> Self {
        Self { value: -self.value, ..self }
    }
}
