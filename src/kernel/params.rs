//! A kernel's parameters: one list from which both the WGSL struct and its bytes are made.

use std::cmp::Reverse;

use serde::Serialize;

/// The value of one parameter.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Param {
    Word(u32),
    Pair(u64),
    /// From 1 to 2^31.
    Divisor(u32),
    /// From 1 up.
    LongDivisor(u64),
}

impl Param {
    /// An offset or stride for wrapping u32 arithmetic, in which its high bits do not matter.
    pub fn wrapping(value: i64) -> Self {
        Self::Word(value as u32)
    }

    /// A value that the planner has proved to fit.
    pub fn word(value: u64) -> Self {
        debug_assert!(value <= u64::from(u32::MAX));
        Self::Word(value as u32)
    }

    /// An empty range is never divided by, so 0 stands for 1.
    pub fn divisor(value: u64) -> Self {
        debug_assert!(value <= 1 << 31);
        Self::Divisor(value.max(1) as u32)
    }

    fn wgsl_type(self) -> &'static str {
        match self {
            Self::Word(_) => "u32",
            Self::Pair(_) => "U64",
            Self::Divisor(_) => "Divisor",
            Self::LongDivisor(_) => "LongDivisor",
        }
    }

    fn words(self) -> Vec<u32> {
        match self {
            Self::Word(value) => vec![value],
            Self::Pair(value) => vec![value as u32, (value >> 32) as u32],
            Self::LongDivisor(value) => [value, u64::MAX / value].map(|pair| Self::Pair(pair).words()).concat(),
            Self::Divisor(value) => {
                let rounded_up = u64::from(value).next_power_of_two();
                let multiplier = ((rounded_up - u64::from(value)) << 32) / u64::from(value) + 1;
                vec![value, multiplier as u32, rounded_up.ilog2(), 0]
            }
        }
    }
}

/// A member of the shader's `Params`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Field {
    name: String,
    r#type: &'static str,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Params(Vec<(String, Param)>);

impl Params {
    pub fn set(&mut self, name: impl Into<String>, value: Param) {
        self.0.push((name.into(), value));
    }

    /// The value of a parameter that holds the bits of a float.
    pub fn real(&self, name: &str) -> Option<f64> {
        match self.0.iter().find(|(other, _)| other == name)?.1 {
            Param::Word(bits) => Some(f32::from_bits(bits).into()),
            Param::Pair(bits) => Some(f64::from_bits(bits)),
            Param::Divisor(_) | Param::LongDivisor(_) => None,
        }
    }

    /// The struct's members and its words. Wide members come first, so that none needs padding.
    pub fn lay_out(mut self) -> (Vec<Field>, Vec<u32>) {
        self.0.sort_by_cached_key(|(_, value)| Reverse(value.words().len()));
        let mut words: Vec<u32> = self.0.iter().flat_map(|(_, value)| value.words()).collect();
        words.resize(words.len().next_multiple_of(4), 0);
        (self.0.into_iter().map(|(name, value)| Field { name, r#type: value.wgsl_type() }).collect(), words)
    }
}

#[cfg(test)]
impl super::Kernel {
    /// The word or pair that the shader finds as `params.NAME`.
    pub fn param(&self, mut words: &[u32], name: &str) -> u64 {
        for field in &self.params {
            let len = match field.r#type {
                "u32" => 1,
                "U64" => 2,
                _ => 4,
            };
            let own = words.split_off(..len).unwrap();
            if field.name == name {
                return own.iter().rfold(0, |value, &word| value << 32 | u64::from(word));
            }
        }
        panic!("{} has no parameter {name}", self.label())
    }
}
