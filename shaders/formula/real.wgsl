{#
The arithmetic of formulas, for any argument: WGSL defines its own functions only for some. Needs "lib/real.wgsl".
There are no loops, since lavapipe allows an invocation few turns.
#}
#set double = operator.accumulator == "f64"
{# The polynomial with these coefficients, the highest first. #}
#macro polynomial(name, x, coefficients)
    var {{ name }} = Real({{ coefficients[0] }});
#for coefficient in coefficients[1:]
    {{ name }} = fma({{ name }}, {{ x }}, Real({{ coefficient }}));
#endfor
#endmacro
fn call_add(a: Real, b: Real) -> Real { return a + b; }
fn call_sub(a: Real, b: Real) -> Real { return a - b; }

// A product that one kernel fused with the next sum, and another did not, would give a value two meanings.
fn call_mul(a: Real, b: Real) -> Real {
#if features.strict_math and not double
    // Adding a -0 that the compiler cannot see changes no product, and takes no instruction of its own.
    return fma(a, b, -bitcast<f32>(params.zero));
#else
    return pinned(a * b);
#endif
}

fn call_reciprocal(x: Real) -> Real {
#if features.strict_math and not double
    return pinned(real_divide(1.0, x));
#else
    // Fast-math may refine an estimate, which turns those of 0 and of infinity into NaN.
    let is_zero = real_exponent(x) == -EXPONENT_BIAS;
    let special = (real_bits(x) & REAL_SIGN) | select(RealBits(), REAL_INFINITY, is_zero);
    let is_special = is_zero | (!real_is_finite(x) & !real_is_nan(x));
    return real_from_bits(select(real_bits(real_divide(Real(1.0), x)), special, is_special));
#endif
}

fn call_div(a: Real, b: Real) -> Real {
    // Both are scaled until the reciprocal is a normal number.
    const MARGIN = 48;
    let size = real_exponent(b);
    let factor = power_of_two(select(select(0, MARGIN, size < MARGIN - EXPONENT_BIAS), -MARGIN, size > EXPONENT_BIAS - MARGIN));
    let x = pinned(a * factor);
    let divisor = pinned(b * factor);
    let reciprocal = call_reciprocal(divisor);
    let estimate = pinned(x * reciprocal);
    // One correction makes the quotient exact wherever the type can hold it.
    let corrected = fma(residual(x, estimate, divisor), reciprocal, estimate);
    return select(estimate, corrected, real_is_finite(corrected) & (real_exponent(estimate) > -EXPONENT_BIAS));
}

fn call_exp(x: Real) -> Real {
#if features.strict_math and not double
    return exp(x);
#else
    let overflows = x > {{ 709.782712893384 if double else 88.72283 }};
    let number = select(real_exp(max(x, Real(-1000.0))), real_from_bits(REAL_INFINITY), overflows);
    return select(settled(number), x, real_is_nan(x));
#endif
}

fn call_log(x: Real) -> Real {
    var number = real_log(x);
#if not double
    // Near 1, the hardware's error is small only beside 1. log x = 2 atanh((x - 1) / (x + 1))
    let ratio = real_divide(settled(x - 1.0), x + 1.0);
    var series = Real();
#for n in range(15, 0, -2)
    series = fma(series, ratio * ratio, Real(2.0 / {{ n }}.0));
#endfor
    number = select(number, series * ratio, abs(x - 1.25) < 0.75);
#endif
    let special = select(select(real_bits(x), REAL_NAN, x < 0.0), REAL_SIGN | REAL_INFINITY, !real_is_nan(x) & (x == 0.0));
    return pinned(real_from_bits(select(special, real_bits(number), real_is_finite(x) & (x > 0.0))));
}

fn call_sqrt(x: Real) -> Real {
    return pinned(real_from_bits(select(real_bits(real_sqrt(x)), REAL_NAN, x < 0.0)));
}

fn call_hypot(a: Real, b: Real) -> Real {
    let exponent = scale_exponent(max(a, b));
    let scaled = vec2(pinned(a * power_of_two(-exponent)), pinned(b * power_of_two(-exponent)));
    return select(a, pinned(pinned(real_root(dot(scaled, scaled))) * power_of_two(exponent)), real_is_finite(a));
}

fn call_rsqrt(x: Real) -> Real { return call_reciprocal(call_sqrt(x)); }
fn call_sigmoid(x: Real) -> Real { return call_reciprocal(1.0 + call_exp(-x)); }

// `size`, which is not negative, with the sign of `x`. A NaN stays one.
fn signed_like(size: Real, x: Real) -> Real {
    return pinned(real_from_bits(select(real_bits(size) | (real_bits(x) & REAL_SIGN), REAL_NAN, real_is_nan(x))));
}

fn call_tanh(x: Real) -> Real {
    let twice = 2.0 * min(abs(x), Real(20.0));
    // exp(twice) - 1 would cancel for a small argument.
    var series = Real(1.0);
#for n in range(19 if double else 11, 1, -1)
    series = fma(series * twice, Real(1.0 / {{ n }}.0), Real(1.0));
#endfor
    let excess = settled(select(real_exp(twice) - 1.0, series * twice, twice < 1.0));
    return signed_like(select(real_divide(excess, excess + 2.0), Real(1.0), twice > Real(DIGITS) * 0.75), x);
}

fn call_erf(x: Real) -> Real {
#if double
    // erf x = 2 / sqrt(pi) * exp(-x^2) * (x + 2x^3 / 3 + 4x^5 / 15 + ...), in which nothing cancels.
    let size = min(abs(x), Real(6.0));
    let square = settled(size * size);
    var series = Real(1.0);
#for n in range(201, 1, -2)
    series = fma(series * square, Real(2.0 / {{ n }}.0), Real(1.0));
#endfor
    let value = min(1.1283791670955126 * size * series * real_exp(-square), Real(1.0));
    return signed_like(select(Real(1.0), value, size < 6.0), x);
#else
    // Least-squares fits of erf(x) / x up to 1, and of log(1 - erf(x)) from there to 4.
    let size = min(abs(x), 4.0);
{{ polynomial("inner", "x * x", [7.88249711e-05, -0.000801885499, 0.00518931194, -0.0268543288, 0.112835975, -0.376126269, 1.12837917]) -}}
{{ polynomial("outer", "size", [-2.09401366e-05, 0.000432280738, -0.00415859084, 0.0250815594, -0.108213714, -0.633414386, -1.12947795, 0.000166235102]) }}
#if features.strict_math
    // A NaN fails the comparison, and passes through the product.
    return select(call_mul(inner, x), real_from_bits(real_bits(1.0 - exp(outer)) | (real_bits(x) & REAL_SIGN)), abs(x) >= 1.0);
#else
    return signed_like(select(1.0 - exp(outer), inner * size, size < 1.0), x);
#endif
#endif
}

fn call_pow(a: Real, b: Real) -> Real {
    let base = abs(a);
    let size = abs(b);
    let whole = !real_is_nan(b) & (floor(size) == size);
    let odd = whole & (floor(size * 0.5) < size * 0.5);

    // A small whole power is a product, and so is exact where it can be.
    let digits = u32(f32(min(size, Real(63.0))));
    var product = Real(1.0);
    var power = base;
#for digit in range(6)
    product = select(product, pinned(product * power), (digits & {{ 2 ** digit }}u) != 0u);
    power = pinned(power * power);
#endfor
    let inverts = b < 0.0;
    let is_product = whole & (size < 64.0) & (!inverts | (abs(real_exponent(product)) < EXPONENT_BIAS - 1));
    product = select(product, call_reciprocal(product), inverts);
    let is_one = all(vec2(real_bits(base)) == vec2(REAL_ONE)) & (!real_is_nan(b) | (a > 0.0));
    let general = select(call_exp(settled(b * call_log(base))), Real(1.0), is_one);

    let bits = real_bits(select(general, product, is_product));
    let undefined = real_is_finite(a) & (a < 0.0) & !whole;
    return real_from_bits(select(select(bits, bits | (real_bits(a) & REAL_SIGN), odd), REAL_NAN, undefined));
}
