//! Tensors and scalars to and from JSON.

use std::num::NonZeroU64;

use anyhow::{Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use half::{bf16, f16};
use longstride::{DType, Device, Scalar, Tensor};
use rayon::prelude::*;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::operations::{dtype, scalar};

/// A view of a storage that is given as base64 `data` or generated from a `pattern`.
#[derive(Deserialize)]
pub struct Input {
    dtype: String,
    shape: Vec<u64>,
    strides: Vec<i64>,
    offset: u64,
    data: Option<String>,
    pattern: Option<Pattern>,
}

#[derive(Deserialize)]
struct Pattern {
    len: u64,
    seed: u64,
    modulo: Option<NonZeroU64>,
    /// With `modulo`: a uniform or rising fraction is raised to this power, so that low values are frequent.
    skew: Option<i32>,
    /// With `modulo`: values rise, with jitter, in each run of this many elements.
    ramp: Option<NonZeroU64>,
    /// Values are fractions in `0..1`.
    #[serde(default)]
    unit: bool,
    /// Values lie on a bell curve, from -8 to 8.
    #[serde(default)]
    bell: bool,
    /// Values lie within 1/64 above 1, so they differ only in their low bits.
    #[serde(default)]
    crowded: bool,
    /// Only this many elements are generated. The device repeats them, which is far quicker than an upload.
    period: Option<NonZeroU64>,
    /// Single elements to overwrite.
    #[serde(default)]
    poke: Vec<(u64, Value)>,
}

impl Input {
    pub fn upload(&self, device: &Device) -> Result<Tensor> {
        let dtype = dtype(&self.dtype)?;
        let storage = match (&self.data, &self.pattern) {
            (Some(data), None) => {
                let bytes = BASE64_STANDARD.decode(data)?;
                Tensor::from_bytes(device, dtype, &[bytes.len() as u64 / dtype.size()], &bytes)?
            }
            (None, Some(pattern)) => repeated(pattern.upload(device, dtype)?, pattern.len)?,
            _ => bail!("a tensor needs either data or a pattern"),
        };
        Ok(storage.as_strided(&self.shape, &self.strides, self.offset)?)
    }
}

impl Pattern {
    fn below(&self, modulo: u64, at: u64, hash: u64) -> u64 {
        if self.skew.is_none() && self.ramp.is_none() {
            return hash % modulo;
        }
        let fraction = as_fraction(hash);
        let fraction = self.ramp.map_or(fraction, |ramp| ((at % ramp) as f64 + fraction) / ramp.get() as f64);
        let fraction = fraction.powi(self.skew.unwrap_or(1));
        ((fraction * modulo as f64) as u64).min(modulo - 1)
    }

    fn upload(&self, device: &Device, dtype: DType) -> Result<Tensor> {
        let poke = |(at, value): &(u64, Value)| Ok((*at, encode(dtype, scalar(value)?)));
        let pokes: Vec<(u64, u64)> = self.poke.iter().map(poke).collect::<Result<_>>()?;
        let by_byte: [u64; 256] = std::array::from_fn(|byte| encode(dtype.real(), from_byte(dtype, byte as i64)));
        let element = |at: u64| {
            let hash = splitmix(at.wrapping_add(self.seed));
            let part = |shift: u32| by_byte[usize::from((hash >> shift) as u8)];
            match self.modulo {
                Some(modulo) => encode(dtype, Scalar::Integer(self.below(modulo.get(), at, hash) as i64)),
                None if self.bell => encode(dtype, on_bell_curve(hash).into()),
                None if self.crowded => encode(dtype, (1.0 + as_fraction(hash) / 64.0).into()),
                None if self.unit => encode(dtype, ((hash >> 56) as f64 / 256.0).into()),
                None if dtype.is_complex() => part(56) | part(48) << (4 * dtype.size()),
                None => part(56),
            }
        };
        let fill = match dtype.size() {
            1 => fill::<1>,
            2 => fill::<2>,
            4 => fill::<4>,
            _ => fill::<8>,
        };
        Tensor::from_pieces(device, dtype, &[self.len.min(self.period.map_or(u64::MAX, u64::from))], |first, bytes| {
            fill(first, bytes, &element, &pokes);
            Ok(())
        })
    }
}

/// `len` elements that start with `period`, over and over.
fn repeated(period: Tensor, len: u64) -> Result<Tensor> {
    if period.len() == len {
        return Ok(period);
    }
    let shape = [len.div_ceil(period.len()), period.len()];
    Ok(period.broadcast(&shape)?.cast(period.dtype())?)
}

/// Fills `bytes` with the elements from `first` on.
fn fill<const SIZE: usize>(first: u64, bytes: &mut [u8], element: &(impl Fn(u64) -> u64 + Sync), pokes: &[(u64, u64)]) {
    let elements = bytes.as_chunks_mut::<SIZE>().0;
    let set = |slot: &mut [u8; SIZE], bits: u64| *slot = std::array::from_fn(|byte| (bits >> (8 * byte)) as u8);
    let slots = elements.par_iter_mut().enumerate().with_min_len(1 << 14);
    slots.for_each(|(at, slot)| set(slot, element(first + at as u64)));
    for &(at, bits) in pokes {
        if let Some(slot) = at.checked_sub(first).and_then(|at| elements.get_mut(at as usize)) {
            set(slot, bits);
        }
    }
}

pub fn splitmix(counter: u64) -> u64 {
    let z = counter.wrapping_mul(0x9E37_79B9_7F4A_7C15);
    let z = (z ^ z >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let z = (z ^ z >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
    z ^ z >> 31
}

/// A number in `0..1`.
fn as_fraction(hash: u64) -> f64 {
    (hash >> 11) as f64 / (1u64 << 53) as f64
}

/// The centred sum of the hash's four quarters.
fn on_bell_curve(hash: u64) -> f64 {
    let sum: u64 = [0, 16, 32, 48].iter().map(|shift| hash >> shift & 0xffff).sum();
    (sum as f64 - 131_070.0) / 16_384.0
}

/// The element, or part of a complex one, that one byte of the hash stands for.
fn from_byte(dtype: DType, byte: i64) -> Scalar {
    match dtype {
        DType::Bool => (byte & 1).into(),
        DType::U8 => (byte >> 1).into(),
        DType::U32 => byte.into(),
        DType::I8 | DType::I32 | DType::I64 => (byte - 128).into(),
        _ => ((byte - 128) as f64 / 16.0).into(),
    }
}

/// An element's bits, in the low end of the result.
fn encode(dtype: DType, value: Scalar) -> u64 {
    let (integer, re, im) = match value {
        Scalar::Integer(value) => (value, value as f64, 0.0),
        Scalar::Real(value) => (value as i64, value, 0.0),
        Scalar::Complex(value) => (value.re as i64, value.re, value.im),
        other => unreachable!("no case has a value like {other}"),
    };
    match dtype {
        DType::F16 => f16::from_f64(re).to_bits().into(),
        DType::BF16 => bf16::from_f64(re).to_bits().into(),
        DType::F32 => (re as f32).to_bits().into(),
        DType::F64 => re.to_bits(),
        DType::C32 | DType::C64 => encode(dtype.real(), value) | encode(dtype.real(), im.into()) << (4 * dtype.size()),
        _ => integer as u64,
    }
}

/// An output, with the `bytes` of all or some of its elements.
pub fn describe(tensor: &Tensor, bytes: &[u8]) -> Value {
    json!({ "dtype": tensor.dtype().name(), "shape": tensor.shape(), "data": BASE64_STANDARD.encode(bytes) })
}

/// Collects the elements on the device, so that one small read fetches them all.
pub fn pick(tensor: &Tensor, positions: &[u64]) -> Result<Tensor> {
    let picked = Tensor::zeros(tensor.device(), tensor.dtype(), &[positions.len() as u64])?;
    for (slot, &position) in (0..).zip(positions) {
        ensure!(position < tensor.len(), "sample {position} is outside {:?}", tensor.shape());
        let (mut element, mut rest) = (tensor.clone(), position);
        for (dim, &len) in tensor.shape().iter().enumerate().rev() {
            element = element.slice(dim as isize, rest % len..=rest % len, 1)?;
            rest /= len;
        }
        picked.slice(0, slot..=slot, 1)?.copy_from(&element.reshape(&[1])?)?;
    }
    Ok(picked)
}
