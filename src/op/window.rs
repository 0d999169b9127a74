//! The windows that a caller asks for, and their checks against an input.

use super::geometry::{AxisWindow, Sliding, WindowRule};
use super::modular::floor_sum;
use crate::layout::PerDim;
use crate::{Error, MAX_ELEMENTS, Result};

/// The most dimensions that a pool can slide over.
pub(crate) const MAX_POOL_RANK: usize = 3;

/// A window that slides over the last one to three dimensions of a tensor.
///
/// It is checked when it is used. Kernel, stride and dilation must be at least 1; stride, dilation and the window's
/// extent, `dilation * (kernel - 1) + 1`, below 2^63; and padding less than the extent. At least one window must fit,
/// and each must have a tap in the input.
///
/// ```
/// use longstride::Window;
///
/// let resnet_stem = Window::new([3, 3]).stride([2, 2]).padding([1, 1]);
/// let tensorflow_same = Window::new([3, 3]).stride([2, 2]).same_upper();
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Window {
    kernel: Vec<u64>,
    stride: Vec<u64>,
    dilation: Vec<u64>,
    padding: Vec<Padding>,
    ceil_mode: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Padding {
    Given([u64; 2]),
    SameUpper,
    SameLower,
}

impl Window {
    /// Windows of `kernel` taps per dimension that lie side by side: the stride is the kernel, with no padding.
    pub fn new(kernel: impl Into<Vec<u64>>) -> Self {
        let kernel = kernel.into();
        let (dilation, padding) = (vec![1; kernel.len()], vec![Padding::Given([0, 0]); kernel.len()]);
        Self { stride: kernel.clone(), kernel, dilation, padding, ceil_mode: false }
    }

    /// Sets the distance between windows.
    pub fn stride(self, stride: impl Into<Vec<u64>>) -> Self {
        Self { stride: stride.into(), ..self }
    }

    /// Sets the distance between the taps of a window.
    pub fn dilation(self, dilation: impl Into<Vec<u64>>) -> Self {
        Self { dilation: dilation.into(), ..self }
    }

    /// Pads both ends of each dimension equally.
    pub fn padding(self, padding: impl Into<Vec<u64>>) -> Self {
        self.asymmetric_padding(padding.into().into_iter().map(|each| [each; 2]).collect::<Vec<_>>())
    }

    /// Pads each dimension by `[before, after]`.
    pub fn asymmetric_padding(self, padding: impl Into<Vec<[u64; 2]>>) -> Self {
        Self { padding: padding.into().into_iter().map(Padding::Given).collect(), ..self }
    }

    /// Pads so that there are `ceil(len / stride)` windows, with any odd element at the end: TensorFlow's `SAME` and
    /// ONNX's `SAME_UPPER`.
    pub fn same_upper(self) -> Self {
        Self { padding: vec![Padding::SameUpper; self.kernel.len()], ..self }
    }

    /// As [`same_upper`](Self::same_upper), with any odd element at the start: ONNX's `SAME_LOWER`.
    pub fn same_lower(self) -> Self {
        Self { padding: vec![Padding::SameLower; self.kernel.len()], ..self }
    }

    /// Whether to keep a last window that reaches past the padding, as long as it starts before the input ends.
    pub fn ceil_mode(self, ceil_mode: bool) -> Self {
        Self { ceil_mode, ..self }
    }

    fn sliding(&self, axis: usize, inputs: u64) -> Result<Sliding> {
        let kernel = positive("kernel", self.kernel[axis])?;
        let stride = positive("stride", self.stride[axis])?;
        let dilation = positive("dilation", self.dilation[axis])?;
        let extent = u128::from(kernel - 1) * u128::from(dilation) + 1;
        let extent = at_most(i64::MAX as u64, "the window's extent", extent)?;
        let same = extent.saturating_sub((inputs - 1) % stride + 1);
        let [before, after] = match self.padding[axis] {
            Padding::Given(padding) => padding,
            Padding::SameUpper => [same / 2, same.div_ceil(2)],
            Padding::SameLower => [same.div_ceil(2), same / 2],
        };
        if before.max(after) >= extent {
            let reason = format!("{} must be less than the window's extent, {extent}", before.max(after));
            return Err(Error::invalid("padding", reason));
        }
        Ok(Sliding { kernel, stride, dilation, before, after })
    }

    fn axis(&self, axis: usize, inputs: u64) -> Result<AxisWindow> {
        let window = self.sliding(axis, inputs)?;
        let [stride, dilation, before, after, extent, len] =
            [window.stride, window.dilation, window.before, window.after, window.extent(), inputs].map(u128::from);
        let padded = before + len + after;
        let overhang = if self.ceil_mode { stride - 1 } else { 0 };
        let Some(room) = (padded + overhang).checked_sub(extent) else {
            let reason = format!("its extent of {extent} does not fit a dimension of {padded}, padding included");
            return Err(Error::invalid("window", reason));
        };
        let outputs = (room / stride + 1).min((before + len).div_ceil(stride));
        let outputs = at_most(MAX_ELEMENTS, "the number of windows", outputs)?;

        // A window that starts in the padding can step over the whole input. Count the taps of those that land in it.
        let early = before.div_ceil(stride).min(outputs.into());
        let landing = dilation - before % dilation;
        let crossings = |offset| floor_sum(early, stride % dilation, offset, dilation);
        if dilation > len && crossings(landing + dilation - len) != crossings(landing) {
            let reason = format!("with dilation {dilation}, some window has no tap in a dimension of {len}");
            return Err(Error::invalid("window", reason));
        }
        Ok(AxisWindow { inputs, outputs, rule: WindowRule::Sliding(window) })
    }
}

/// The three ways to place windows.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Windows {
    Sliding(Window),
    Adaptive { output_size: Vec<u64> },
    Fractional { kernel: Vec<u64>, output_size: Vec<u64> },
}

impl Windows {
    /// The windows along each of the last dimensions of `shape`.
    pub fn axes(&self, shape: &[u64]) -> Result<PerDim<AxisWindow>> {
        let plane = match self {
            Self::Sliding(Window { kernel, stride, dilation, padding, .. }) => {
                let others = [("stride", stride.len()), ("dilation", dilation.len()), ("padding", padding.len())];
                plane(shape, "kernel", kernel.len(), &others)
            }
            Self::Adaptive { output_size } => plane(shape, "output_size", output_size.len(), &[]),
            Self::Fractional { kernel, output_size } => {
                plane(shape, "kernel", kernel.len(), &[("output_size", output_size.len())])
            }
        }?;
        let axis = |(axis, &inputs): (usize, &u64)| match self {
            Self::Sliding(window) => window.axis(axis, inputs),
            Self::Adaptive { output_size } => {
                Ok(AxisWindow { inputs, outputs: output_size[axis], rule: WindowRule::Adaptive })
            }
            Self::Fractional { kernel, output_size } => {
                let (kernel, outputs) =
                    (positive("kernel", kernel[axis])?, positive("output_size", output_size[axis])?);
                if outputs + kernel - 1 > inputs {
                    let reason = format!("{outputs} different windows of {kernel} do not fit a dimension of {inputs}");
                    return Err(Error::invalid("output_size", reason));
                }
                // PyTorch orders samples as (W, H) in two dimensions, but as (D, H, W) in three.
                let sample = if plane.len() == 2 { 1 - axis } else { axis } as u64;
                Ok(AxisWindow { inputs, outputs, rule: WindowRule::Fractional { kernel, sample } })
            }
        };
        plane.iter().enumerate().map(axis).collect()
    }
}

/// The last `rank` dimensions of `shape`, where `argument` has that many entries and the `others` must too.
pub(super) fn plane<'a>(
    shape: &'a [u64],
    argument: &'static str,
    rank: usize,
    others: &[(&'static str, usize)],
) -> Result<&'a [u64]> {
    if !(1..=MAX_POOL_RANK).contains(&rank) {
        return Err(Error::invalid(argument, format!("it has {rank} entries, but must have 1 to {MAX_POOL_RANK}")));
    }
    if let Some((other, len)) = others.iter().find(|other| other.1 != rank) {
        return Err(Error::invalid(other, format!("it has {len} entries, but {argument} has {rank}")));
    }
    match shape.len().checked_sub(rank).map(|batch| &shape[batch..]) {
        Some(plane) if !plane.contains(&0) => Ok(plane),
        _ => Err(Error::invalid("input", format!("shape {shape:?} must end in a {rank}-D plane that is not empty"))),
    }
}

fn positive(argument: &'static str, value: u64) -> Result<u64> {
    if value == 0 {
        return Err(Error::invalid(argument, "it has an entry of 0, but each must be at least 1"));
    }
    at_most(i64::MAX as u64, argument, value.into())
}

pub(super) fn at_most(limit: u64, what: &str, value: u128) -> Result<u64> {
    if value > limit.into() {
        return Err(Error::TooLarge { what: format!("{what}, {value},"), limit });
    }
    Ok(value as u64)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Checks everything that an axis can say against the list of inputs that each output reads.
    fn check(axis: AxisWindow, phase: u64, windows: &[Vec<u64>]) {
        assert_eq!(axis.outputs, windows.len() as u64);
        for (output, window) in (0..).zip(windows) {
            assert_eq!(&axis.taps(output, phase).positions().collect::<Vec<_>>(), window);
            assert!(window.iter().all(|input| axis.inputs_read(output..output + 1).contains(input)));
            assert!(window.iter().all(|&input| axis.tap_number(output, input, phase) < axis.longest()));
        }
        for input in 0..axis.inputs {
            let readers: Vec<u64> = (0..axis.outputs).filter(|&at| windows[at as usize].contains(&input)).collect();
            assert_eq!(axis.readers(input, phase).positions().collect::<Vec<_>>(), readers);
            assert!(readers.iter().all(|output| axis.outputs_reading(input..input + 1).contains(output)));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 5000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn sliding_windows_match_their_definition(
            (len, kernel, stride, dilation) in (1..12u64, 1..6u64, 1..8u64, 1..10u64),
            padding: [u8; 2],
            ceil_mode: bool,
        ) {
            let extent = (kernel - 1) * dilation + 1;
            let [before, after] = padding.map(|padding| u64::from(padding) % extent);
            let reach = before + len + after + if ceil_mode { stride - 1 } else { 0 };
            let starts = (0..before + len).step_by(stride as usize).filter(|start| start + extent <= reach);
            let taps = |start| (0..kernel).filter_map(move |tap| u64::checked_sub(start + tap * dilation, before));
            let windows: Vec<Vec<u64>> = starts.map(|start| taps(start).filter(|&at| at < len).collect()).collect();

            let window = Window::new([kernel]).stride([stride]).dilation([dilation]).ceil_mode(ceil_mode);
            let axis = window.asymmetric_padding([[before, after]]).axis(0, len);
            assert_eq!(axis.is_err(), windows.is_empty() || windows.iter().any(Vec::is_empty));
            if let Ok(axis) = axis {
                check(axis, 0, &windows);
            }
        }

        #[test]
        fn adaptive_windows_match_their_definition(inputs in 1..30u64, outputs in 1..30u64) {
            let window = |at: u64| (at * inputs / outputs..((at + 1) * inputs).div_ceil(outputs)).collect();
            let windows: Vec<Vec<u64>> = (0..outputs).map(window).collect();
            let axis = AxisWindow { inputs, outputs, rule: WindowRule::Adaptive };
            assert_eq!(windows.iter().map(Vec::len).max(), Some(axis.longest() as usize));
            check(axis, 0, &windows);
        }

        #[test]
        fn fractional_windows_match_their_definition(kernel in 1..5u64, gaps in 0..9u64, spare in 0..9u64, sixteenths in 0..=16u64) {
            let slack = gaps + spare;
            let place = |at: u64| (16 * at + sixteenths) * slack / (16 * gaps);
            let starts = (0..gaps).map(|at| place(at) - place(0)).chain([slack]);
            let windows: Vec<Vec<u64>> = starts.map(|start| (start..start + kernel).collect()).collect();
            let rule = WindowRule::Fractional { kernel, sample: 0 };
            let axis = AxisWindow { inputs: slack + kernel, outputs: gaps + 1, rule };
            check(axis, axis.phase(sixteenths as f32 / 16.0), &windows);
        }
    }
}
