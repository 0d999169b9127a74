//! Tensors in messages. Elements are left out: reading them would wait for the device, and could use up a late error.

use std::fmt;

use crate::{Tensor, TensorSpec};

/// The type and shape, as in `f32[2, 3]`.
impl fmt::Display for TensorSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.dtype(), self.shape())
    }
}

/// The type, shape and device, whatever the size. `Debug` adds the strides and the offset.
///
/// ```
/// # use longstride::{DType, Device, Tensor};
/// let x = Tensor::zeros(&Device::cpu(), DType::F16, &[3])?.broadcast(&[1 << 32, 3])?;
/// assert_eq!(x.to_string(), format!("f16[4294967296, 3] on {}", x.device().info().name));
/// assert!(format!("{x:?}").starts_with("Tensor { dtype: F16, shape: [4294967296, 3], strides: [0, 1], offset: 0, "));
/// # Ok::<(), longstride::Error>(())
/// ```
impl fmt::Display for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} on {}", self.spec(), self.device().info().name)
    }
}
