//! Replacements for the modules of the same names in `burn::nn`. Change the import, and nothing else.
//!
//! Each holds burn's own module and derefs to it, so its fields, records and checkpoints are burn's. On a device without
//! longstride, and for what longstride does not take, it runs that module.

mod loss;
mod norm;
mod wrapper;

pub use loss::{CrossEntropyLoss, CrossEntropyLossConfig};
pub use norm::{
    BatchNorm, BatchNormConfig, GroupNorm, GroupNormConfig, LayerNorm, LayerNormConfig, RmsNorm, RmsNormConfig,
};
