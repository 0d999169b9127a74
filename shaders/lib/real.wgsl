{# Floating-point arithmetic in the operator's accumulator type. #}
#from "lib/convert.wgsl" import convert
#set value = types[operator.accumulator]
#set real = types[value.real]
alias Real = {{ real.name }};
alias Value = {{ "vec2<Real>" if value.complex else "Real" }};
alias RealBits = {{ real.bits | upper }};

{#
Fast-math takes every result for finite, and so deletes tests of its bits. Adding a zero that no compiler can know hides
from it where the bits come from and go to. NVIDIA's Vulkan compiler needs that only for f64.

The zero is a parameter of its own. If it is the top bit of another, that compiler adds it by a wide multiplication, and
then takes two of those for the same although they add it to different values.
#}
#set strict = features.strict_math and real.name != "f64"
#set hidden = "" if strict else " + params.zero"
#if real.name == "f64"
#include "lib/f64.wgsl"
#else
const REAL_NAN = 0x7fc00000u;
const REAL_INFINITY = 0x7f800000u;
const REAL_ONE = 0x3f800000u;
const REAL_SIGN = 0x80000000u;
const UPPER_DIGITS = 0xfffff000u;
const EXPONENT_BIAS = 127;
const DIGITS = 24;

fn real_from_bits(bits: RealBits) -> Real { return bitcast<f32>(bits{{ hidden }}); }
fn real_bits(x: Real) -> RealBits { return bitcast<u32>(x){{ hidden }}; }
fn real_is_nan(x: Real) -> bool { return (real_bits(x) & 0x7fffffffu) > REAL_INFINITY; }
fn real_exponent(x: Real) -> i32 { return i32((real_bits(x) >> 23u) & 0xffu) - EXPONENT_BIAS; }
fn power_of_two(exponent: i32) -> Real { return bitcast<f32>(u32(exponent + EXPONENT_BIAS) << 23u); }
fn real_exp(x: Real) -> Real { return exp(x); }
fn real_log(x: Real) -> Real { return log(x); }
fn real_divide(x: Real, divisor: Real) -> Real { return x / divisor; }
fn real_root(x: Real) -> Real { return sqrt(x); }
#endif

// Keeps fast-math from regrouping the operations that make `x` with those that use it.
fn settled(x: Real) -> Real {
    return real_from_bits(real_bits(x));
}

// The same on every device, for a step whose range depends on it. NVIDIA's Vulkan compiler keeps infinities and NaNs, but
// regroups products.
fn pinned(x: Real) -> Real {
#if strict
    return real_from_bits(real_bits(x) + params.zero);
#else
    return settled(x);
#endif
}

fn real_is_finite(x: Real) -> bool {
    return real_exponent(x) <= EXPONENT_BIAS;
}

// An exponent near that of `x` for which both 2^e and 2^-e are normal numbers.
fn scale_exponent(x: Real) -> i32 {
    return clamp(real_exponent(x), 1 - EXPONENT_BIAS, EXPONENT_BIAS - 1);
}

// Like `power_of_two`, but the exponent may be below the range.
fn power_or_zero(exponent: i32) -> Real {
    return power_of_two(max(exponent, -EXPONENT_BIAS));
}

// Of a value that is not negative. WGSL does not define the root of an infinity or a NaN.
fn real_sqrt(x: Real) -> Real {
    return select(x, real_root(x), real_is_finite(x));
}

#if features.strict_math
// `x - a * b`, for a product that is near `x`. These devices round an `fma` once.
fn residual(x: Real, a: Real, b: Real) -> Real {
    return fma(-a, b, x);
}
#else
fn upper_half(x: Real) -> Real {
    return real_from_bits(real_bits(x) & UPPER_DIGITS);
}

// `x - a * b`, for a product that is near `x`. An `fma` may round its product, so this multiplies halves, which is exact
// (Dekker's method). It gives 0 where some of those products could be flushed.
fn residual(x: Real, a: Real, b: Real) -> Real {
    let upper = vec2(upper_half(a), upper_half(b));
    let lower = vec2(settled(a - upper.x), settled(b - upper.y));
    var rest = settled(x - upper.x * upper.y);
    rest = settled(rest - upper.x * lower.y);
    rest = settled(rest - lower.x * upper.y);
    return select(Real(), rest - lower.x * lower.y, real_exponent(a) > 2 * DIGITS - EXPONENT_BIAS);
}
#endif

// For a divisor like a count, whose reciprocal is a normal number and serves many results. One correction makes the
// quotient exact wherever the type can hold it. It also turns an infinity into NaN.
fn finite_quotient(x: Real, divisor: Real) -> Real {
    let reciprocal = real_divide(Real(1.0), divisor);
    let estimate = x * reciprocal;
#set corrects = types[operator.outputs[0]].real in ["f32", "f64"]
    return {{ "fma(residual(x, settled(estimate), divisor), reciprocal, settled(estimate))" if corrects else "estimate" }};
}

fn quotient(x: Real, divisor: Real) -> Real {
    let result = finite_quotient(x, divisor);
    return {{ "select(x * real_divide(Real(1.0), divisor), result, real_is_finite(result))" if corrects else "result" }};
}

fn real_from_u64(x: U64) -> Real {
    return Real(x.y) * 4294967296.0 + Real(x.x);
}

fn real_from_count(count: Count) -> Real {
    return {{ "real_from_u64" if operator.long else "Real" }}(count);
}

fn value_of(element: Input) -> Value {
    let bits = {{ convert(operator.input, value.name, "element") }};
    return {{ "real_from_bits" if real.name == "f64" else "bitcast<Value>" }}(bits);
}

#if value.complex
fn value_bits(x: Value) -> U64 { return U64(real_bits(x.x), real_bits(x.y)); }
fn value_settled(x: Value) -> Value { return Value(settled(x.x), settled(x.y)); }
fn value_pinned(x: Value) -> Value { return Value(pinned(x.x), pinned(x.y)); }
fn value_is_nan(x: Value) -> bool { return real_is_nan(x.x) | real_is_nan(x.y); }
fn value_is_finite(x: Value) -> bool { return real_is_finite(x.x) & real_is_finite(x.y); }
fn value_quotient(x: Value, divisor: Real) -> Value { return Value(quotient(x.x, divisor), quotient(x.y, divisor)); }
fn largest_part(x: Value) -> Real { return max(abs(x.x), abs(x.y)); }
fn squared_magnitude(x: Value) -> Real { return dot(x, x); }

fn magnitude(x: Value) -> Real {
    let parts = value_bits(x) & U64(0x7fffffffu);
    let larger = real_from_bits(max(parts.x, parts.y));
    let exponent = scale_exponent(larger);
    let scaled = sqrt(squared_magnitude(value_settled(x * power_of_two(-exponent)))) * power_of_two(exponent);
    return select(larger, scaled, real_is_finite(larger));
}
#else
fn value_bits(x: Value) -> RealBits { return real_bits(x); }
fn value_settled(x: Value) -> Value { return settled(x); }
fn value_pinned(x: Value) -> Value { return pinned(x); }
fn value_is_nan(x: Value) -> bool { return real_is_nan(x); }
fn value_is_finite(x: Value) -> bool { return real_is_finite(x); }
fn value_quotient(x: Value, divisor: Real) -> Value { return quotient(x, divisor); }
fn largest_part(x: Value) -> Real { return abs(x); }
fn squared_magnitude(x: Value) -> Real { return x * x; }
fn magnitude(x: Value) -> Real { return abs(x); }
#endif

// The same for comparisons, in which a subnormal must not be flushed.
fn magnitude_bits(element: Input) -> RealBits {
    let bits = {{ convert(operator.input, value.name, "element") }};
#if value.complex
    // The bits of a subnormal count steps of one size.
    let parts = bits & U64(~REAL_SIGN);
    let subnormal = u32(round(sqrt(squared_magnitude(Value(parts & U64(0x7fffffu))))));
    return select(real_bits(magnitude(value_of(element))), subnormal, (parts.x | parts.y) <= 0x7fffffu);
#else
    return bits & ~REAL_SIGN;
#endif
}
