//! The folds that find a largest or smallest element. NaN beats every number.

use std::hint::select_unpredictable;

use super::fold::Fold;
use crate::{DType, Scalar};

/// The best element, where -0 is below +0.
#[derive(Clone, Copy)]
pub(super) struct Extreme {
    dtype: DType,
    /// All ones if the smallest is best.
    flip: i64,
    /// For a floating-point type, the number of its sign bit and the bits of infinity.
    float: Option<(u32, i64)>,
}

const NAN_KEY: i64 = i64::MAX;

impl Extreme {
    pub fn new(dtype: DType, smallest: bool) -> Self {
        let float = (8 * dtype.size() as u32 - 1, Scalar::Real(f64::INFINITY).to_bits(dtype) as i64);
        Self { dtype, flip: -i64::from(smallest), float: dtype.is_float().then_some(float) }
    }

    pub fn with_position(self, last_nan_wins: bool) -> Located {
        Located { extreme: self, last_nan_wins: last_nan_wins && self.dtype.is_float() }
    }

    /// The key of an element, where -0 equals +0.
    #[inline]
    pub fn key_with_one_zero(&self, bits: u64) -> i64 {
        let negative_zero = self.float.is_some_and(|(sign, _)| bits == 1 << sign);
        self.lift(if negative_zero { 0 } else { bits }, 0)
    }

    /// The bits of an element that has this key, perhaps with others above them.
    #[inline]
    pub fn bits(&self, key: i64) -> u64 {
        match (self.float, key ^ self.flip) {
            (Some((sign, _)), _) if key == NAN_KEY => (1 << sign) - 1,
            (Some((sign, _)), value @ ..0) => !value as u64 | 1 << sign,
            (_, value) => value as u64,
        }
    }
}

impl Fold for Extreme {
    /// A key that is greater for a better element.
    type State = i64;

    fn identity(&self) -> i64 {
        i64::MIN
    }

    #[inline]
    fn lift(&self, bits: u64, _: u64) -> i64 {
        let Some((sign, infinity)) = self.float else {
            return Scalar::from_bits(self.dtype, bits).integer() ^ self.flip;
        };
        let (magnitude, negative) = ((bits & !(1 << sign)) as i64, -((bits >> sign) as i64));
        if magnitude > infinity { NAN_KEY } else { magnitude ^ negative ^ self.flip }
    }

    #[inline]
    fn combine(&self, a: i64, b: i64) -> i64 {
        a.max(b)
    }

    fn finish(&self, key: i64) -> [Scalar; 2] {
        [Scalar::from_bits(self.dtype, self.bits(key)); 2]
    }
}

/// The best element and its position: the first of equals, where -0 equals +0.
pub(super) struct Located {
    extreme: Extreme,
    last_nan_wins: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Candidate {
    key: i64,
    pub position: u64,
    pub bits: u64,
}

impl Fold for Located {
    type State = Candidate;

    fn identity(&self) -> Candidate {
        Candidate { key: i64::MIN, position: u64::MAX, bits: 0 }
    }

    #[inline]
    fn lift(&self, bits: u64, position: u64) -> Candidate {
        Candidate { key: self.extreme.key_with_one_zero(bits), position, bits }
    }

    #[inline]
    fn combine(&self, a: Candidate, b: Candidate) -> Candidate {
        let last_wins = self.last_nan_wins & (b.key == NAN_KEY);
        let better = (b.key > a.key) | (b.key == a.key) & ((b.position < a.position) != last_wins);
        Candidate {
            key: a.key.max(b.key),
            position: select_unpredictable(better, b.position, a.position),
            bits: select_unpredictable(better, b.bits, a.bits),
        }
    }

    fn finish(&self, best: Candidate) -> [Scalar; 2] {
        [Scalar::from_bits(self.extreme.dtype, best.bits), Scalar::Integer(best.position as i64)]
    }
}
