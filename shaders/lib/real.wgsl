{# Floating-point arithmetic in the operator's accumulator type. #}
#from "lib/convert.wgsl" import convert
#set value = types[operator.accumulator]
#set real = types[value.real]
alias Real = {{ real.name }};
alias Value = {{ "vec2<Real>" if value.complex else "Real" }};
alias RealBits = {{ real.bits | upper }};

#if real.name == "f64"
#include "lib/f64.wgsl"
#else
const REAL_NAN = 0x7fc00000u;
const REAL_INFINITY = 0x7f800000u;
const EXPONENT_BIAS = 127;

{#
Fast-math takes every result for finite, and so deletes tests of its bits. Adding a zero that no compiler can know hides
from it where the bits come from and go to.
#}
#set hidden = "" if features.strict_math else " + (params.grid_width >> 31u)"
fn real_from_bits(bits: RealBits) -> Real { return bitcast<f32>(bits{{ hidden }}); }
fn real_bits(x: Real) -> RealBits { return bitcast<u32>(x){{ hidden }}; }
fn real_is_nan(x: Real) -> bool { return (real_bits(x) & 0x7fffffffu) > REAL_INFINITY; }
fn real_exponent(x: Real) -> i32 { return i32((real_bits(x) >> 23u) & 0xffu) - EXPONENT_BIAS; }
fn power_of_two(exponent: i32) -> Real { return bitcast<f32>(u32(exponent + EXPONENT_BIAS) << 23u); }
fn real_exp(x: Real) -> Real { return exp(x); }
fn real_log(x: Real) -> Real { return log(x); }
#endif

// Keeps fast-math from regrouping the operations that make `x` with those that use it.
fn settled(x: Real) -> Real {
    return real_from_bits(real_bits(x));
}

fn real_is_finite(x: Real) -> bool {
    return real_exponent(x) <= EXPONENT_BIAS;
}

// An exponent near that of `x` for which both 2^e and 2^-e are normal numbers.
fn scale_exponent(x: Real) -> i32 {
    return clamp(real_exponent(x), 1 - EXPONENT_BIAS, EXPONENT_BIAS - 1);
}

// Of a value that is not negative. WGSL does not define the root of an infinity or a NaN.
fn real_sqrt(x: Real) -> Real {
    return select(x, sqrt(x), real_is_finite(x));
}

// For a divisor like a count, whose reciprocal is a normal number and serves many results. One correction makes the
// mean of equal values come out as that value.
fn quotient(x: Real, divisor: Real) -> Real {
    let reciprocal = 1.0 / divisor;
    let estimate = x * reciprocal;
#if types[operator.outputs[0]].real in ["f32", "f64"]
    let corrected = fma(fma(-estimate, divisor, x), reciprocal, estimate);
    return select(estimate, corrected, real_is_finite(corrected));
#else
    return estimate;
#endif
}

fn real_from_count(count: Count) -> Real {
#if operator.long
    return Real(count.y) * 4294967296.0 + Real(count.x);
#else
    return Real(count);
#endif
}

fn value_of(element: Input) -> Value {
    let bits = {{ convert(operator.input, value.name, "element") }};
    return {{ "real_from_bits" if real.name == "f64" else "bitcast<Value>" }}(bits);
}

#if value.complex
fn value_bits(x: Value) -> U64 { return U64(real_bits(x.x), real_bits(x.y)); }
fn value_settled(x: Value) -> Value { return Value(settled(x.x), settled(x.y)); }
fn value_is_nan(x: Value) -> bool { return real_is_nan(x.x) | real_is_nan(x.y); }
fn value_is_finite(x: Value) -> bool { return real_is_finite(x.x) & real_is_finite(x.y); }
fn value_quotient(x: Value, divisor: Real) -> Value { return Value(quotient(x.x, divisor), quotient(x.y, divisor)); }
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
fn value_is_nan(x: Value) -> bool { return real_is_nan(x); }
fn value_is_finite(x: Value) -> bool { return real_is_finite(x); }
fn value_quotient(x: Value, divisor: Real) -> Value { return quotient(x, divisor); }
fn squared_magnitude(x: Value) -> Real { return x * x; }
fn magnitude(x: Value) -> Real { return abs(x); }
#endif

// The mean of nothing is NaN.
fn mean_of(sum: Value, count: Count) -> Value {
    let mean = value_quotient(sum, real_from_count(count));
    return select(mean, Value(real_from_bits(REAL_NAN)), count_equal(count, Count()));
}
