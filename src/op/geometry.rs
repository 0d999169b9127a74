//! Which inputs each output of a pool reads, along one axis.

/// The windows along one axis. Every window holds at least one input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct AxisWindow {
    pub inputs: u64,
    pub outputs: u64,
    pub rule: WindowRule,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum WindowRule {
    Sliding(Sliding),
    /// Output `o` reads from `floor(o * inputs / outputs)` up to `ceil((o + 1) * inputs / outputs)`.
    Adaptive,
    /// Windows start where entry `sample` of the plane's samples puts them.
    Fractional {
        kernel: u64,
        sample: u64,
    },
}

/// Tap `t` of output `o` is input `o * stride + t * dilation - before`. Each field is below 2^63.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Sliding {
    pub kernel: u64,
    pub stride: u64,
    pub dilation: u64,
    pub before: u64,
    pub after: u64,
}
