{# Numbers with an exponent of their own, for steps whose values can leave the range of `Real`. Needs "lib/real.wgsl". #}
#from "lib/convert.wgsl" import convert
#set real = types[operator.accumulator].real
const LN2: Real = 0.69314718055994530942;

// `fraction * 2^exponent`. The exponent of a zero, an infinity or a NaN does not matter.
struct Split {
    fraction: Real,
    exponent: i32,
}

// With a fraction from 1 to 2, and the sign of `x`.
fn split(x: Real) -> Split {
    // Arithmetic may flush a subnormal. Under the exponent of 1, its digits are a normal number.
    let bits = real_bits(x);
    let subnormal = real_exponent(x) == -EXPONENT_BIAS;
    let raised = real_from_bits(bits | REAL_ONE) - real_from_bits((bits & REAL_SIGN) | REAL_ONE);
    let normal = select(x, raised, subnormal);
    let exponent = real_exponent(normal);
    let ordinary = (exponent > -EXPONENT_BIAS) & (exponent <= EXPONENT_BIAS);
    let fraction = real_from_bits((real_bits(normal) & ~REAL_INFINITY) | REAL_ONE);
    return Split(select(x, fraction, ordinary), exponent + select(0, 1 - EXPONENT_BIAS, subnormal));
}

// Two steps in one direction, so that the first leaves the range only if the result does.
fn times_power_of_two(x: Real, exponent: i32) -> Real {
    let whole = clamp(exponent, 2 - 2 * EXPONENT_BIAS, 2 * EXPONENT_BIAS - 2);
    let half = whole >> 1u;
    return pinned(pinned(x) * power_of_two(half)) * power_of_two(whole - half);
}

// The logarithm of `a / b * 2^exponent`, for positive and finite numbers.
fn log_of_ratio(a: Real, b: Real, exponent: i32) -> Real {
    let exponents = vec2(scale_exponent(a), scale_exponent(b));
    let ratio = real_divide(pinned(a * power_of_two(-exponents.x)), pinned(b * power_of_two(-exponents.y)));
    return real_log(ratio) + Real(exponent + exponents.x - exponents.y) * LN2;
}

// `factor * exp(x)`. Doublings are taken out of `x` only far from 0, since that rounds it.
fn times_exp(factor: Real, x: Real) -> Split {
    let doublings = i32(f32(clamp(x, Real(-4096.0), Real(4096.0)) * (1.0 / LN2)));
    let taken = select(0, doublings, abs(doublings) > EXPONENT_BIAS / 2);
    let parts = split(factor);
    return Split(parts.fraction * real_exp(x - Real(taken) * LN2), parts.exponent + taken);
}

// `x * 2^exponent`, for an `x` that is not far from 1.
fn scaled_output(x: Real, exponent: i32) -> Output0 {
#if operator.outputs[0] == "f64" and real == "f32"
    var number = number_from_float(U64(real_bits(x), 0u), {{ types.f32.format }});
    number.exponent += select(0, exponent, abs(number.exponent) < INFINITE_EXPONENT);
    return float_from_number(number, {{ types.f64.format }});
#else
    let bits = real_bits(times_power_of_two(x, exponent));
    return {{ convert(real, operator.outputs[0], "bits") }};
#endif
}

// The gradient of an Lp pool can fit where its norms do not. A saved norm that is negative is this many halvings of one.
const NORM_HALVINGS = 2 * EXPONENT_BIAS;

fn norm_output(x: Real, exponent: i32) -> Output0 {
#if operator.saves_norm
    let beyond = real_is_finite(x) & (x > 0.0) & (real_exponent(x) + exponent > EXPONENT_BIAS);
    return scaled_output(select(x, -x, beyond), exponent - select(0, NORM_HALVINGS, beyond));
#else
    return scaled_output(x, exponent);
#endif
}
