//! The operators that reductions, pools and scatters fold elements with.

mod wide;

use std::num::Wrapping;
use std::ops::{Add, Mul, Range};

use num_complex::Complex64;

pub(super) use self::wide::Wide;
use crate::{DType, Scalar};

/// Elements that are folded one after another. Longer runs are halved, so results do not depend on the threads.
pub(super) const BLOCK: u64 = 1 << 10;

/// Halves `range` down to blocks, and combines the states that `block` gives for those, in parallel.
pub(super) fn in_blocks<S: Send>(
    range: Range<u64>,
    block: &(dyn Fn(Range<u64>) -> S + Sync),
    combine: &(dyn Fn(S, S) -> S + Sync),
) -> S {
    if range.end - range.start <= BLOCK {
        return block(range);
    }
    let middle = range.start.midpoint(range.end);
    let half = |range| in_blocks(range, block, combine);
    let (a, b) = rayon::join(|| half(range.start..middle), || half(middle..range.end));
    combine(a, b)
}

/// An associative way to turn elements into one or two results.
pub(super) trait Fold: Sync {
    type State: Copy + Send + Sync;

    fn identity(&self) -> Self::State;
    fn lift(&self, bits: u64, position: u64) -> Self::State;
    fn combine(&self, a: Self::State, b: Self::State) -> Self::State;
    fn finish(&self, state: Self::State) -> [Scalar; 2];

    #[inline]
    fn push(&self, state: Self::State, bits: u64, position: u64) -> Self::State {
        self.combine(state, self.lift(bits, position))
    }
}

/// Two folds over the same elements, with the first result of each.
impl<A: Fold, B: Fold> Fold for (A, B) {
    type State = (A::State, B::State);

    fn identity(&self) -> Self::State {
        (self.0.identity(), self.1.identity())
    }

    fn lift(&self, bits: u64, position: u64) -> Self::State {
        (self.0.lift(bits, position), self.1.lift(bits, position))
    }

    fn combine(&self, a: Self::State, b: Self::State) -> Self::State {
        (self.0.combine(a.0, b.0), self.1.combine(a.1, b.1))
    }

    fn finish(&self, state: Self::State) -> [Scalar; 2] {
        [self.0.finish(state.0)[0], self.1.finish(state.1)[0]]
    }
}

/// What sums and products are held in.
pub(super) trait Accumulator: Copy + Send + Sync + Add<Output = Self> + Mul<Output = Self> {
    fn of(value: Scalar) -> Self;
    /// The value divided by `count`.
    fn over(self, count: u64) -> Self;
    fn scalar(self) -> Scalar;

    fn scaled(self, factor: Self) -> Self {
        self * factor
    }
}

impl Accumulator for Wrapping<i64> {
    fn of(value: Scalar) -> Self {
        Wrapping(value.integer())
    }

    fn over(self, count: u64) -> Self {
        Wrapping(self.0.div_euclid(count as i64))
    }

    fn scalar(self) -> Scalar {
        self.0.into()
    }
}

impl Accumulator for f64 {
    fn of(value: Scalar) -> Self {
        value.real()
    }

    fn over(self, count: u64) -> Self {
        self / count as f64
    }

    fn scalar(self) -> Scalar {
        self.into()
    }
}

impl Accumulator for Wide<f64> {
    fn of(value: Scalar) -> Self {
        Self::new(value.real())
    }

    fn over(self, count: u64) -> Self {
        self / count as f64
    }

    fn scalar(self) -> Scalar {
        self.get().into()
    }
}

impl Accumulator for Wide<Complex64> {
    fn of(value: Scalar) -> Self {
        Self::new(value.complex())
    }

    fn over(self, count: u64) -> Self {
        self / count as f64
    }

    fn scalar(self) -> Scalar {
        self.get().into()
    }

    /// A real factor must not turn an infinity in one part into a NaN in the other.
    fn scaled(self, factor: Self) -> Self {
        self.product(factor, |value, factor| if factor.im == 0.0 { value * factor.re } else { value * factor })
    }
}

/// Evaluates `$body` with `$name` as the [`Accumulator`] for results of type `$dtype`.
macro_rules! with_accumulator {
    ($dtype:expr, |$name:ident| $body:expr) => {
        if $dtype.is_integral() {
            type $name = std::num::Wrapping<i64>;
            $body
        } else if $dtype.is_complex() {
            type $name = $crate::reference::fold::Wide<num_complex::Complex64>;
            $body
        } else {
            type $name = $crate::reference::fold::Wide<f64>;
            $body
        }
    };
}
pub(super) use with_accumulator;

/// Evaluates `$body` with `$name` as the [`Fold`] that does `$combine` to elements of type `$dtype`.
macro_rules! with_combining_fold {
    ($combine:expr, $dtype:expr, |$name:ident| $body:expr) => {{
        use $crate::Combine;
        use $crate::reference::extreme::Extreme;
        use $crate::reference::fold::{Total, Totalling, with_accumulator};
        let extreme = |smallest| {
            let $name = Extreme::new($dtype, smallest);
            $body
        };
        let total = |kind| {
            with_accumulator!($dtype, |T| {
                let $name = Total::<T>::new($dtype, kind);
                $body
            })
        };
        match $combine {
            Combine::Sum => total(Totalling::Sum),
            Combine::Prod => total(Totalling::Product),
            Combine::Mean => total(Totalling::Mean),
            Combine::Amax => extreme(false),
            Combine::Amin => extreme(true),
        }
    }};
}
pub(super) use with_combining_fold;

/// A sum, mean or product.
pub(super) struct Total<T> {
    dtype: DType,
    kind: Totalling,
    skip_nan: bool,
    neutral: T,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Totalling {
    Sum,
    Mean,
    Product,
}

impl<T: Accumulator> Total<T> {
    pub fn new(dtype: DType, kind: Totalling) -> Self {
        Self { dtype, kind, skip_nan: false, neutral: T::of((kind == Totalling::Product).into()) }
    }

    pub fn skip_nan(self, skip_nan: bool) -> Self {
        Self { skip_nan, ..self }
    }
}

impl<T: Accumulator> Fold for Total<T> {
    /// The total, and the number of its terms.
    type State = (T, u64);

    fn identity(&self) -> (T, u64) {
        (self.neutral, 0)
    }

    #[inline]
    fn lift(&self, bits: u64, _: u64) -> (T, u64) {
        let value = Scalar::from_bits(self.dtype, bits);
        if self.skip_nan && value.complex().is_nan() { self.identity() } else { (T::of(value), 1) }
    }

    #[inline]
    fn combine(&self, a: (T, u64), b: (T, u64)) -> (T, u64) {
        (if self.kind == Totalling::Product { a.0 * b.0 } else { a.0 + b.0 }, a.1 + b.1)
    }

    fn finish(&self, (total, count): (T, u64)) -> [Scalar; 2] {
        [if self.kind == Totalling::Mean { total.over(count) } else { total }.scalar(); 2]
    }
}

/// The exact sum of integers, or their `mean`, for a floating-point result.
pub(super) struct ExactTotal {
    pub dtype: DType,
    pub mean: bool,
}

impl Fold for ExactTotal {
    /// The total, and the number of its terms.
    type State = (i128, u64);

    fn identity(&self) -> (i128, u64) {
        (0, 0)
    }

    #[inline]
    fn lift(&self, bits: u64, _: u64) -> (i128, u64) {
        (Scalar::from_bits(self.dtype, bits).integer().into(), 1)
    }

    #[inline]
    fn combine(&self, a: (i128, u64), b: (i128, u64)) -> (i128, u64) {
        (a.0 + b.0, a.1 + b.1)
    }

    fn finish(&self, (total, count): (i128, u64)) -> [Scalar; 2] {
        [if self.mean { total as f64 / count as f64 } else { total as f64 }.into(); 2]
    }
}
