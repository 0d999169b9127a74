//! Kernel keys, and the WGSL text that each stands for.

mod access;
mod accessor;
mod fold;
mod formula;
mod indexed;
mod operator;
mod params;
mod pool_grad;
mod render;
mod role;
mod scan;
mod segments;
mod sort;
mod state;
mod stencil;
#[cfg(test)]
pub(crate) mod tests;
mod transpose;
mod traversal;

pub(crate) use accessor::*;
pub(crate) use fold::*;
pub(crate) use formula::Formulas;
pub(crate) use indexed::*;
pub(crate) use operator::*;
pub(crate) use params::*;
pub(crate) use pool_grad::*;
pub(crate) use role::Role;
pub(crate) use scan::*;
pub(crate) use segments::*;
pub(crate) use sort::*;
pub(crate) use stencil::*;
pub(crate) use transpose::*;
pub(crate) use traversal::*;

use serde::Serialize;

/// What a device offers beyond plain WebGPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Features {
    pub int64: bool,
    /// f64 arithmetic. Implies `int64`, through which the bits of an f64 are reached.
    pub float64: bool,
    /// `pack2x16float` and `unpack2x16float` round to nearest even and keep subnormals, infinities and NaNs, and
    /// `max` puts -0 below +0.
    pub native_half: bool,
    /// The compiler does not assume the NaNs and infinities of f32 away or regroup sums, and it fuses `fma`.
    pub strict_math: bool,
}

/// Everything that a shader's text depends on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Kernel {
    pub traversal: Traversal,
    /// The steps of a sort have none.
    pub operator: Option<Operator>,
    /// In the order of their bindings.
    pub operands: Vec<Accessor>,
    /// Its accessors write nothing once a check has failed.
    pub guarded: bool,
    /// Positions count the taps of a window, rather than the coordinates of the input.
    pub positions_in_window: bool,
    pub params: Vec<Declaration>,
    pub features: Features,
}

impl Kernel {
    /// As it is bound where all its operands lie in one buffer: wgpu refuses one that is both read-only and writable.
    #[cfg(not(target_family = "wasm"))]
    pub fn all_writable(&self) -> Self {
        let mut kernel = self.clone();
        kernel.operands.iter_mut().for_each(|operand| operand.writable = true);
        kernel
    }

    /// A one-line summary for plans, profilers and driver messages.
    pub fn label(&self) -> String {
        let operands: Vec<String> = self.operands.iter().map(Accessor::to_string).collect();
        let operator = self.operator.as_ref().map_or(String::new(), |it| format!("{} ", it.label()));
        format!("{operator}{} ({})", self.traversal, operands.join(", "))
    }
}
