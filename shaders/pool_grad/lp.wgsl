{# Defines `lp_term(grad, element, norm_bits)`: `grad` times the derivative of an Lp norm by one of its elements. #}
#include "lib/scale.wgsl"

fn same_bits(a: RealBits, b: RealBits) -> bool {
#if operator.accumulator == "f64"
    return all(a == b);
#else
    return a == b;
#endif
}

fn is_zero(bits: RealBits) -> bool {
    return same_bits(bits, RealBits());
}

// A norm that would overflow is saved scaled down, which its sign bit marks.
fn saved_norm(norm_bits: RealBits) -> Real {
    return real_from_bits(norm_bits & ~REAL_SIGN);
}

fn halvings_of(norm_bits: RealBits) -> i32 {
    return select(NORM_HALVINGS, 0, is_zero(norm_bits & REAL_SIGN));
}

// The norm has taken a subnormal for 0 if this does.
fn counts_as_zero(x: Real) -> bool {
    return !real_is_nan(x) & (x == 0.0);
}

// `slope` times the sign of `x`, or a NaN if the derivative is undefined.
fn signed_term(slope: Real, x: Real, undefined: bool) -> Real {
    let term = select(-slope, slope, is_zero(real_bits(x) & REAL_SIGN));
    return select(term, real_from_bits(params.constants.nan), undefined);
}

#if key.share.unit_power
fn lp_term(grad: Real, element: Input, norm_bits: RealBits) -> Real {
    let x = value_of(element);
    return select(signed_term(grad, x, real_is_nan(x)), Real(), is_zero(magnitude_bits(element)));
}
#elif key.share.infinite_power
fn lp_term(grad: Real, element: Input, norm_bits: RealBits) -> Real {
    let x = value_of(element);
    let size = magnitude_bits(element);
    let undefined = real_is_nan(saved_norm(norm_bits)) | !real_is_finite(x);
    let vanishes = is_zero(size) | (!undefined & !same_bits(size, norm_bits));
    return select(signed_term(grad, x, undefined), Real(), vanishes);
}
#elif key.share.whole_power
fn lp_term(grad: Real, element: Input, norm_bits: RealBits) -> Real {
    let x = value_of(element);
    let norm = saved_norm(norm_bits);
    let halvings = halvings_of(norm_bits);
    // A window's terms have the same reciprocal, which is of the scaled norm so that it is in range. Where the
    // derivative is undefined, the reciprocal is a NaN, or a zero that meets an infinity.
    let exponent = scale_exponent(norm);
    let beyond = real_from_bits(select(RealBits(), params.constants.nan, real_is_nan(norm)));
    let inverse = real_divide(Real(1.0), pinned(norm * power_of_two(-exponent)));
    let reciprocal = select(beyond, inverse, real_is_finite(norm));
    // The ratio of `x` to the norm can be too small where its product with `grad` is not.
    let lift = max(scale_exponent(grad) - 2, 0);
    let weight = pinned(pinned(grad * power_of_two(-lift)) * reciprocal);
    var term = pinned(times_power_of_two(x, lift - exponent - halvings)) * weight;
    let ratio = pinned(pinned(times_power_of_two(abs(x), -exponent - halvings)) * reciprocal);
#for _ in range(2, key.share.power)
    term = pinned(term) * ratio;
#endfor
    return select(term, Real(), counts_as_zero(x));
}
#else
fn lp_term(grad: Real, element: Input, norm_bits: RealBits) -> Real {
    let x = value_of(element);
    let norm = saved_norm(norm_bits);
    let power = real_from_bits(params.constants.power);
    let is_norm = same_bits(magnitude_bits(element), norm_bits);
    let logarithm = select(log_of_ratio(abs(x), norm, -halvings_of(norm_bits)), Real(), is_norm);
    let product = times_exp(grad, (power - 1.0) * logarithm);
    let unbounded = grad * select(real_from_bits(params.constants.infinity), Real(), power > 1.0);
    let slope = select(unbounded, times_power_of_two(product.fraction, product.exponent), real_is_finite(norm));
    return select(signed_term(slope, x, real_is_nan(norm) | !real_is_finite(x)), Real(), counts_as_zero(x));
}
#endif
