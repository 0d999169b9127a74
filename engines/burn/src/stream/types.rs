//! burn's types and layouts in longstride's terms.

use burn::tensor::DType as Theirs;
use longstride::{DType as Ours, TensorSpec};

const TYPES: [(Theirs, Ours); 10] = [
    (Theirs::F32, Ours::F32),
    (Theirs::Flex32, Ours::F32),
    (Theirs::F16, Ours::F16),
    (Theirs::BF16, Ours::BF16),
    (Theirs::F64, Ours::F64),
    (Theirs::I32, Ours::I32),
    (Theirs::U32, Ours::U32),
    (Theirs::I64, Ours::I64),
    (Theirs::I8, Ours::I8),
    (Theirs::U8, Ours::U8),
];

pub fn our_type(dtype: Theirs) -> Option<Ours> {
    TYPES.iter().find(|types| types.0 == dtype).map(|types| types.1)
}

pub fn burn_type(dtype: Ours) -> Option<Theirs> {
    TYPES.iter().find(|types| types.1 == dtype).map(|types| types.0)
}

pub fn widened(values: &[usize]) -> Vec<u64> {
    values.iter().map(|&value| value as u64).collect()
}

/// `None` for a tensor that is left to burn: one that is empty, or of a type or rank that longstride lacks.
pub fn row_major(dtype: Theirs, shape: &[usize]) -> Option<TensorSpec> {
    TensorSpec::new(our_type(dtype)?, &widened(shape)).ok().filter(|_| !shape.contains(&0))
}
