//! Kernel keys, and the WGSL text that each stands for.

use crate::Result;

/// What a device offers beyond plain WebGPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Features {
    pub int64: bool,
    /// f64 arithmetic. Implies `int64`, through which the bits of an f64 are reached.
    pub float64: bool,
    /// `pack2x16float` and `unpack2x16float` round to nearest even and keep subnormals, infinities and NaNs.
    pub native_half: bool,
}

/// Everything that a shader's text depends on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Kernel {}

impl Kernel {
    pub fn label(&self) -> String {
        String::new()
    }

    pub fn source(&self) -> Result<String> {
        Ok(String::new())
    }
}
