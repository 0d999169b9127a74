const REAL_NAN = U64(0u, 0x7ff80000u);
const REAL_INFINITY = U64(0u, 0x7ff00000u);
const REAL_ONE = U64(0u, 0x3ff00000u);
const REAL_SIGN = U64(0u, 0x80000000u);
const UPPER_DIGITS = U64(0xf8000000u, 0xffffffffu);
const EXPONENT_BIAS = 1023;
const DIGITS = 53;

fn real_from_bits(bits: RealBits) -> Real {
    return bitcast<f64>(u64(bits.x) | (u64(bits.y{{ hidden }}) << 32u));
}

fn real_bits(x: Real) -> RealBits {
    let bits = bitcast<u64>(x);
    return U64(u32(bits), u32(bits >> 32u){{ hidden }});
}

fn real_is_nan(x: Real) -> bool {
    return u64_less(REAL_INFINITY, real_bits(x) & ~REAL_SIGN);
}

fn real_exponent(x: Real) -> i32 {
    return i32((real_bits(x).y >> 20u) & 0x7ffu) - EXPONENT_BIAS;
}

fn power_of_two(exponent: i32) -> Real {
    return real_from_bits(U64(0u, u32(exponent + EXPONENT_BIAS) << 20u));
}

#if features.strict_math
fn real_divide(x: Real, divisor: Real) -> Real { return x / divisor; }
fn real_root(x: Real) -> Real { return sqrt(x); }
#else
// Vulkan promises these two only the precision of f32, so Newton's method doubles it twice. The first estimates are cut
// to half their digits, so that a device with exact ones depends on the steps as much as any other.
fn real_divide(x: Real, divisor: Real) -> Real {
    let estimate = 1.0 / divisor;
    var reciprocal = upper_half(estimate);
#for step in range(2)
    reciprocal = settled(reciprocal + reciprocal * settled(1.0 - divisor * reciprocal));
#endfor
    return x * select(estimate, reciprocal, real_is_finite(reciprocal));
}

fn real_root(x: Real) -> Real {
    let estimate = sqrt(x);
    var root = upper_half(estimate);
    let slope = 0.5 / root;
#for step in range(2)
    root = settled(root + residual(x, root, root) * slope);
#endfor
    return select(estimate, root, real_is_finite(root));
}
#endif

// SPIR-V has no f64 exp or log. ln 2 is split so that its first part times any exponent is exact.
const LN2_HIGH: f64 = 0.693147180369123816490;
const LN2_LOW: f64 = 1.90821492927058770002e-10;

// Of anything but NaN.
fn real_exp(argument: Real) -> Real {
    let x = clamp(argument, Real(-750.0), Real(750.0));
    let exponent = i32(round(f32(x) * 1.442695));
    let rest = fma(-Real(exponent), LN2_LOW, fma(-Real(exponent), LN2_HIGH, x));
    var series = Real(1.0);
#for n in range(13, 0, -1)
    series = fma(series * rest, Real(1.0 / {{ n }}.0), Real(1.0));
#endfor
    let half = exponent >> 1u;
    return fma(series, power_of_two(half), Real(0.0)) * power_of_two(exponent - half);
}

// Of a positive, finite number.
fn real_log(argument: Real) -> Real {
    let subnormal = real_exponent(argument) == -EXPONENT_BIAS;
    let bits = real_bits(select(argument, argument * power_of_two(54), subnormal));
    // Splits off a power of two that leaves a mantissa from sqrt(1/2) to sqrt(2).
    let power = bitcast<i32>(bits.y - 0x3fe6a09eu) >> 20u;
    let mantissa = real_from_bits(U64(bits.x, bits.y - bitcast<u32>(power << 20u)));
    let exponent = Real(power - select(0, 54, subnormal));
    // log m = 2 atanh((m - 1) / (m + 1))
    let ratio = real_divide(mantissa - 1.0, mantissa + 1.0);
    var series = Real(0.0);
#for n in range(21, 0, -2)
    series = fma(series, ratio * ratio, Real(2.0 / {{ n }}.0));
#endfor
    return fma(exponent, LN2_HIGH, fma(exponent, LN2_LOW, series * ratio));
}
