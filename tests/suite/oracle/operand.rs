//! Tensors of any layout and contents, described so that they can be made on each device.

use longstride::{DType, Device, Tensor};
use num_complex::Complex;
use proptest::prelude::*;

use super::Values;

/// How a shape is laid out in its storage. Entries beyond the rank are not used.
#[derive(Clone, Debug, Default)]
pub struct Arrangement {
    /// Dimensions with a higher key are further inside; equal keys give row-major order.
    pub order: [u8; 8],
    pub dims: [Spacing; 8],
    pub offset: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Spacing {
    #[default]
    Dense,
    Flipped,
    EveryOther,
    /// Followed by this many unused positions.
    Padded(u64),
    Broadcast,
}

impl Arrangement {
    pub fn channels_last() -> Self {
        Self { order: [0, 1, 0, 0, 0, 0, 0, 0], ..Self::default() }
    }

    /// Mostly the layouts that have fast paths, and sometimes any that an output can have.
    pub fn for_outputs() -> impl Strategy<Value = Self> {
        let spacing = prop_oneof![
            5 => Just(Spacing::Dense),
            1 => Just(Spacing::Flipped),
            1 => Just(Spacing::EveryOther),
            1 => (1..9u64).prop_map(Spacing::Padded),
        ];
        let order = prop_oneof![Just([0; 8]), Just(Self::channels_last().order), any::<[u8; 8]>()];
        let dims = prop_oneof![Just([Spacing::Dense; 8]), prop::array::uniform8(spacing)];
        (order, dims, prop_oneof![2 => Just(0), 1 => 1..20u64]).prop_map(|(order, dims, offset)| Self {
            order,
            dims,
            offset,
        })
    }

    pub fn for_inputs() -> impl Strategy<Value = Self> {
        (Self::for_outputs(), 0..24usize).prop_map(|(mut arrangement, broadcast)| {
            arrangement.dims.iter_mut().skip(broadcast).take(1).for_each(|dim| *dim = Spacing::Broadcast);
            arrangement
        })
    }
}

#[derive(Clone, Debug)]
pub struct Operand {
    pub dtype: DType,
    pub shape: Vec<u64>,
    pub strides: Vec<i64>,
    pub offset: u64,
    pub storage_len: u64,
    pub seed: u64,
    /// Whether some elements are NaN, infinite or negative zero.
    pub special: bool,
    pub values: Values,
}

pub fn mix(value: u64) -> u64 {
    let value = value.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let value = (value ^ value >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93);
    value ^ value >> 32
}

impl Operand {
    /// No finite, ordinary element is larger.
    pub const LARGEST: f64 = 16.0;

    pub fn new(dtype: DType, shape: &[u64], arrangement: &Arrangement, seed: u64, special: bool) -> Self {
        let mut order: Vec<usize> = (0..shape.len()).collect();
        order.sort_by_key(|&dim| arrangement.order[dim]);
        let (mut strides, mut offset, mut pitch) = (vec![0; shape.len()], arrangement.offset, 1);
        for dim in order.into_iter().rev() {
            let len = shape[dim].max(1);
            let (step, room) = match arrangement.dims[dim] {
                Spacing::Dense => (1, len),
                Spacing::Flipped => (-1, len),
                Spacing::EveryOther => (2, 2 * len),
                Spacing::Padded(unused) => (1, len + unused),
                Spacing::Broadcast => (0, 1),
            };
            strides[dim] = step * pitch as i64;
            offset += if step < 0 { (len - 1) * pitch } else { 0 };
            pitch *= room;
        }
        let storage_len = pitch + 2 * arrangement.offset;
        Self { dtype, shape: shape.into(), strides, offset, storage_len, seed, special, values: Values::Ordinary }
    }

    pub fn upload(&self, device: &Device) -> Tensor {
        self.upload_with_storage(device).1
    }

    /// The whole storage, and the view of it.
    pub fn upload_with_storage(&self, device: &Device) -> (Tensor, Tensor) {
        let (cpu, shape, places) = (Device::cpu(), [self.storage_len], 0..self.storage_len);
        let values = if self.dtype.is_integral() {
            Tensor::from_slice(&cpu, &shape, &Vec::from_iter(places.map(|at| self.integer(at))))
        } else if self.dtype.is_complex() {
            let numbers = places.map(|at| self.number(at)).map(|it| Complex::new(it.re as f32, it.im as f32));
            Tensor::from_slice(&cpu, &shape, &Vec::from_iter(numbers))
        } else {
            Tensor::from_slice(&cpu, &shape, &Vec::from_iter(places.map(|at| self.number(at).re)))
        };
        let bytes = values.unwrap().cast(self.dtype).unwrap().to_bytes().unwrap();
        let storage = Tensor::from_bytes(device, self.dtype, &[self.storage_len], &bytes).unwrap();
        let view = storage.as_strided(&self.shape, &self.strides, self.offset).unwrap();
        (storage, view)
    }

    fn hashes(&self, at: u64) -> [u64; 2] {
        [2 * at, 2 * at + 1].map(|part| mix(mix(part) ^ self.seed))
    }

    fn special_value(&self, hash: u64) -> Option<f64> {
        match (hash >> 8) % 64 {
            0 if self.special => Some([f64::NAN, -f64::NAN, f64::INFINITY, f64::NEG_INFINITY][hash as usize % 4]),
            1..8 if self.special => Some([0.0, -0.0][hash as usize % 2]),
            _ => None,
        }
    }

    /// Special values become the ends of the range, or 0.
    fn integer(&self, at: u64) -> i64 {
        let [hash, _] = self.hashes(at);
        self.special_value(hash).map_or(self.values.integer(self.dtype, hash), |special| special as i64)
    }

    fn number(&self, at: u64) -> Complex<f64> {
        let hashes = self.hashes(at);
        let (number, [re, im]) = (self.values.number(self.dtype, hashes), hashes.map(|it| self.special_value(it)));
        Complex::new(re.unwrap_or(number.re), im.unwrap_or(number.im))
    }
}

pub fn operands(
    dtypes: impl Strategy<Value = DType>,
    shapes: impl Strategy<Value = Vec<u64>>,
) -> impl Strategy<Value = Operand> {
    (dtypes, shapes, Arrangement::for_inputs(), any::<u64>(), prop::bool::weighted(0.3))
        .prop_map(|(dtype, shape, arrangement, seed, special)| Operand::new(dtype, &shape, &arrangement, seed, special))
}

pub fn dtypes(wanted: fn(&DType) -> bool) -> impl Strategy<Value = DType> {
    prop::sample::select(DType::ALL.into_iter().filter(wanted).collect::<Vec<_>>())
}

/// Lengths around those at which kernels change: tiny, whole accesses, and ragged.
pub fn lengths() -> impl Strategy<Value = u64> {
    prop_oneof![4 => 1..9u64, 2 => (1..9u64).prop_map(|multiple| 8 * multiple), 2 => 9..80u64, 1 => 80..1200u64]
}

pub fn shapes() -> impl Strategy<Value = Vec<u64>> {
    let ordinary = prop::collection::vec(lengths(), 1..=4);
    let odd = prop::collection::vec(prop_oneof![1 => Just(0), 20 => 1..4u64], 0..=8);
    let tall = (1000..2500u64, 2..9u64).prop_map(|(rows, columns)| vec![rows, columns]);
    prop_oneof![8 => ordinary, 1 => tall, 1 => odd]
        .prop_filter("too large", |shape| shape.iter().product::<u64>() <= 20_000)
}
