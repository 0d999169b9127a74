use longstride::{Divisor, Indices, Window};
use prop::collection::vec;

use super::*;

/// An axis is worked out only if it has this few windows, and this few taps in each.
const SHORT: u128 = 12;

/// The inputs that a window reads, each with its number as a tap, and its taps in the padded input.
#[derive(Clone)]
struct Taps {
    inputs: Vec<(u128, u128)>,
    padded: f64,
}

enum Windows {
    Invalid,
    Long,
    /// With the most taps that one has.
    Listed(Vec<Taps>, u128),
}

#[derive(Clone, Copy, Debug)]
struct Axis {
    len: u64,
    kernel: u64,
    stride: u64,
    dilation: u64,
    padding: [u64; 2],
    outputs: u64,
}

/// Huge windows are valid only with strides and padding of about their size, so those are often drawn from the extent.
fn axes() -> impl Strategy<Value = Axis> {
    let lens = prop_oneof![6 => 1..8u64, 1 => edges().prop_map(|len| len.clamp(1, 1 << 40))];
    let dilations = prop_oneof![Just(1), numbers()];
    (lens, numbers(), dilations, numbers()).prop_flat_map(|(len, kernel, dilation, outputs)| {
        let extent = kernel.wrapping_sub(1).wrapping_mul(dilation).wrapping_add(1);
        let pad =
            || prop_oneof![2 => Just(0), 4 => Just(extent.wrapping_sub(1)), 2 => Just(extent / 2), 1 => numbers()];
        let strides = prop_oneof![numbers(), (1..5u64).prop_map(move |parts| extent.max(len).div_ceil(parts))];
        (strides, [pad(), pad()]).prop_map(move |(stride, padding)| Axis {
            len,
            kernel,
            stride,
            dilation,
            padding,
            outputs,
        })
    })
}

impl Axis {
    fn sliding(&self, ceil_mode: bool, same: Option<bool>) -> Windows {
        let [len, kernel, stride, dilation] = [self.len, self.kernel, self.stride, self.dilation].map(u128::from);
        let extent = kernel.saturating_sub(1) * dilation + 1;
        if ![kernel, stride, dilation, extent].iter().all(|number| (1..1 << 63).contains(number)) {
            return Windows::Invalid;
        }
        let missing = ((len.div_ceil(stride) - 1) * stride + extent).saturating_sub(len);
        let [before, after] = match same {
            Some(true) => [missing / 2, missing - missing / 2],
            Some(false) => [missing - missing / 2, missing / 2],
            None => self.padding.map(u128::from),
        };
        let (end, overhang) = (before + len + after, if ceil_mode { stride - 1 } else { 0 });
        let fits = |start: &u128| start + extent <= end + overhang && *start < before + len;
        if before.max(after) >= extent || !fits(&0) {
            return Windows::Invalid;
        }
        if fits(&(SHORT * stride)) || kernel.min(len) > SHORT {
            return Windows::Long;
        }
        let window = |start: u128| {
            let taps = (before.saturating_sub(start).div_ceil(dilation)..kernel)
                .map(|tap| (start + tap * dilation - before, tap));
            let padded = (end - start).div_ceil(dilation).min(kernel) as f64;
            Taps { inputs: taps.take_while(|&(input, _)| input < len).collect(), padded }
        };
        let windows = Vec::from_iter((0..SHORT).map(|output| output * stride).filter(fits).map(window));
        if windows.iter().any(|taps| taps.inputs.is_empty()) {
            Windows::Invalid
        } else {
            Windows::Listed(windows, kernel)
        }
    }

    /// Windows of adjacent inputs, from where each output's starts and ends.
    fn ranges(&self, range: impl Fn(u128) -> (u128, u128)) -> Windows {
        let ranges = Vec::from_iter((0..SHORT.min(self.outputs.into())).map(range));
        let longest = ranges.iter().map(|(start, end)| end - start).max().unwrap_or(1);
        let window = |&(start, end): &(u128, u128)| Taps {
            inputs: (start..end).zip(0..).collect(),
            padded: (end - start) as f64,
        };
        match longest.max(self.outputs.into()) {
            ..=SHORT => Windows::Listed(ranges.iter().map(window).collect(), longest),
            _ => Windows::Long,
        }
    }

    fn adaptive(&self) -> Windows {
        let [len, outputs] = [self.len, self.outputs].map(u128::from);
        self.ranges(|output| (output * len / outputs, ((output + 1) * len).div_ceil(outputs)))
    }

    fn fractional(&self, sample: f32) -> Windows {
        let [len, kernel, outputs] = [self.len, self.kernel, self.outputs].map(u128::from);
        if kernel == 0 || outputs == 0 || kernel + outputs - 1 > len {
            return Windows::Invalid;
        }
        let halves = (2.0 * sample.clamp(0.0, 1.0)) as u128;
        let place = |output: u128| (2 * output + halves) * (len - kernel) / (2 * (outputs - 1));
        let start = |output: u128| if output == outputs - 1 { len - kernel } else { place(output) - place(0) };
        self.ranges(|output| (start(output), start(output) + kernel))
    }
}

#[derive(Clone, Copy, Debug)]
enum Pooling {
    Max(Indices),
    Average(Divisor),
    Lp(f64),
}

fn index_forms() -> impl Strategy<Value = Indices> {
    prop::sample::select(&[Indices::I64, Indices::I32, Indices::U32, Indices::Compact])
}

fn poolings() -> impl Strategy<Value = Pooling> {
    let divisors =
        prop_oneof![Just(Divisor::TapsInInput), Just(Divisor::TapsInPaddedInput), signed().prop_map(Divisor::Fixed)];
    prop_oneof![
        index_forms().prop_map(Pooling::Max),
        divisors.prop_map(Pooling::Average),
        reals().prop_map(Pooling::Lp)
    ]
}

impl Pooling {
    fn is_valid(self, inputs: u128, taps: u128) -> bool {
        match self {
            Self::Max(Indices::I32) => inputs <= 1 << 31,
            Self::Max(Indices::U32) => inputs <= 1 << 32,
            Self::Max(form) => form == Indices::I64 || taps < 1 << 63,
            Self::Average(divisor) => divisor != Divisor::Fixed(0),
            Self::Lp(p) => p > 0.0,
        }
    }

    /// The result of a window with these values, its index, and its derivative by each value.
    fn apply(self, taps: &Taps, values: &[f64]) -> (f64, Option<u128>, Vec<f64>) {
        match self {
            Self::Max(form) => {
                let best = (0..values.len()).fold(0, |best, at| if values[at] > values[best] { at } else { best });
                let index = if form == Indices::Compact { taps.inputs[best].1 } else { taps.inputs[best].0 };
                (values[best], Some(index), (0..values.len()).map(|at| f64::from(at == best)).collect())
            }
            Self::Average(divisor) => {
                let divisor = match divisor {
                    Divisor::TapsInInput => values.len() as f64,
                    Divisor::TapsInPaddedInput => taps.padded,
                    Divisor::Fixed(divisor) => divisor as f64,
                    other => panic!("the model lacks {other:?}"),
                };
                (values.iter().sum::<f64>() / divisor, None, vec![divisor.recip(); values.len()])
            }
            Self::Lp(p) => {
                let (norm, peak) = (norm(values, p), norm(values, f64::INFINITY));
                let power = |value: &f64| (value.abs() / peak).powf(p);
                let total: f64 = values.iter().map(power).sum();
                (norm, None, values.iter().map(|value| power(value) / total * norm / value).collect())
            }
        }
    }
}

/// Checks a pool of one plane, which repeats itself along huge axes, and its backward pass if it has none of those.
fn check_pool(pool: &Operation, pooling: Pooling, axes: &[Axis], windows: Vec<Windows>, sample: f32) -> TestCaseResult {
    let shape = Vec::from_iter(axes.iter().map(|axis| axis.len));
    let stored = Vec::from_iter(shape.iter().map(|&len| if len < FEW { len } else { 1 }));
    let Ok(spec) = longstride::TensorSpec::new(DType::F32, &shape) else { return Ok(()) };
    let inputs = |device: &Device| {
        let samples = typed(device, DType::F32, &[axes.len() as u64], &vec![sample; axes.len()]);
        [values(device, DType::F32, &stored).broadcast(&shape).unwrap(), samples][..pool.inputs().len()].to_vec()
    };
    let (mut all, mut taps) = (vec![Taps { inputs: vec![(0, 0)], padded: 1.0 }], 1u128);
    if windows.iter().any(|windows| matches!(windows, Windows::Invalid)) {
        return check(pool, inputs, None);
    }
    for (axis, windows) in axes.iter().zip(windows) {
        let Windows::Listed(windows, longest) = windows else {
            let specs = Vec::from_iter(inputs(&CPU).iter().map(Tensor::spec));
            let few =
                pool.outputs(&Vec::from_iter(&specs)).is_ok_and(|it| it[0].shape().iter().product::<u64>() < TOO_MANY);
            return if few { Ok(()) } else { check(pool, inputs, None) };
        };
        let joined = |outer: &Taps, inner: &Taps| {
            let both = |&(input, tap): &(u128, u128)| {
                inner.inputs.iter().map(move |it| (input * u128::from(axis.len) + it.0, tap * longest + it.1))
            };
            Taps { inputs: outer.inputs.iter().flat_map(both).collect(), padded: outer.padded * inner.padded }
        };
        all = all.iter().flat_map(|outer| windows.iter().map(|inner| joined(outer, inner))).collect();
        taps *= longest;
    }
    if !pooling.is_valid(shape.iter().product::<u64>().into(), taps) {
        return check(pool, inputs, None);
    }

    let place = |input: u128| {
        let coordinates =
            (0..shape.len()).map(|dim| input as u64 / shape[dim + 1..].iter().product::<u64>() % shape[dim]);
        coordinates.zip(&stored).fold(0, |place, (at, len)| place * len + at % len)
    };
    let (mut results, mut indices) = (Vec::new(), Vec::new());
    let mut gradient = vec![0.0; stored.iter().product::<u64>() as usize];
    for taps in &all {
        let places = Vec::from_iter(taps.inputs.iter().map(|&(input, _)| place(input)));
        let (result, index, slopes) = pooling.apply(taps, &Vec::from_iter(places.iter().copied().map(value)));
        results.push(result);
        indices.extend(index.map(|index| Scalar::Integer(index as i64)));
        places.iter().zip(slopes).for_each(|(&place, slope)| gradient[place as usize] += slope);
    }
    check(pool, inputs, Some(results.iter().map(|&result| result.into()).chain(indices).collect()))?;
    if stored != shape || results.iter().any(|result| result.is_infinite()) {
        return Ok(());
    }
    let backward = pool.backward(&spec)?;
    let saved = |device: &Device| {
        let (inputs, count) = (inputs(device), backward.inputs().len());
        let mut saved = pool.run(&Vec::from_iter(&inputs)).unwrap();
        saved[0] = typed(device, DType::F32, &[], &[1.0]).broadcast(saved[0].shape()).unwrap();
        saved.into_iter().chain(inputs.last().cloned()).take(count).collect()
    };
    check(&backward, saved, Some(gradient.into_iter().map(Scalar::Real).collect()))
}

fn each(axes: &[Axis], field: fn(&Axis) -> u64) -> Vec<u64> {
    axes.iter().map(field).collect()
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn sliding_windows(axes in vec(axes(), 1..3), ceil_mode: bool, same in prop::option::weighted(0.2, any::<bool>()), pooling in poolings()) {
        let window = Window::new(each(&axes, |it| it.kernel)).stride(each(&axes, |it| it.stride));
        let window = window.dilation(each(&axes, |it| it.dilation)).ceil_mode(ceil_mode);
        let window = match same {
            Some(true) => window.same_upper(),
            Some(false) => window.same_lower(),
            None => window.asymmetric_padding(Vec::from_iter(axes.iter().map(|axis| axis.padding))),
        };
        let pool = match pooling {
            Pooling::Max(form) => Operation::max_pool(&window, Some(form)),
            Pooling::Average(divisor) => Operation::avg_pool(&window, divisor),
            Pooling::Lp(p) => Operation::lp_pool(&window, p),
        };
        check_pool(&pool, pooling, &axes, axes.iter().map(|axis| axis.sliding(ceil_mode, same)).collect(), 0.0)?;
    }

    #[test]
    fn adaptive_windows(axes in vec(axes(), 1..3), form in prop::option::of(index_forms())) {
        let size = each(&axes, |it| it.outputs);
        let pool = form.map_or(Operation::adaptive_avg_pool(&size), |_| Operation::adaptive_max_pool(&size, form));
        let pooling = form.map_or(Pooling::Average(Divisor::TapsInInput), Pooling::Max);
        check_pool(&pool, pooling, &axes, axes.iter().map(Axis::adaptive).collect(), 0.0)?;
    }

    #[test]
    fn fractional_windows(axes in vec(axes(), 1..3), form in index_forms(), sample in reals()) {
        let pool = Operation::fractional_max_pool(&each(&axes, |it| it.kernel), &each(&axes, |it| it.outputs), Some(form));
        let windows = axes.iter().map(|axis| axis.fractional(sample as f32)).collect();
        check_pool(&pool, Pooling::Max(form), &axes, windows, sample as f32)?;
    }
}
