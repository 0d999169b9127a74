{# What a window gives to its inputs, in each of a few planes that are neighbours along line 0. #}
struct Share {
#for x in operands if x.name in ["x", "index", "norm", "ties"]
    {{ x.name }}: array<{{ x.element_type }}, {{ x.items }}>,
#endfor
}

fn load_share(window: Window, items: u32) -> Share {
    return Share(
#for x in operands if x.name in ["x", "index", "norm", "ties"]
        {{ x.name }}_read(window.{{ x.name }}, params.{{ x.name }}_line0, items),
#endfor
    );
}

#for i in t.plane
#set p = "params.line" ~ i
// The tile's first window that can reach `input`.
fn first_reaching{{ i }}(input: Count) -> u32 {
    var distance = count_min(count_excess(input, {{ p }}_reach), {{ p }}_travel);
#if t.lines[i].rule != "sliding"
    distance = count_excess(count_mul(distance, {{ p }}_parts.value), {{ p }}_slack);
#endif
    return count_to_u64(count_divide_up(distance, {{ p }}_distance)).x;
}

fn taps_before{{ i }}(span: Span, end: Count) -> Count {
    let distance = count_excess(end, span.start);
    return count_min(span.taps, {{ "count_divide_up(distance, " ~ p ~ "_dilation)" if t.lines[i].dilated else "distance" }});
}

#endfor
// The window's gradient, divided among the taps that share it.
fn grad_of(window: Window, share: Share, item: u32) -> Real {
    let grad = value_of(share.x[item]);
#if t.share == "by_constant"
    return quotient(grad, real_from_bits(params.constants.divisor));
#elif t.share == "by_count"
    var taps = real_from_bits(params.constants.divisor);
#for i in t.plane
#set span = "window.span" ~ i
#if t.lines[i].rule == "sliding"
    taps *= real_from_count(count_sub(taps_before{{ i }}({{ span }}, params.line{{ i }}_counted_end), taps_before{{ i }}({{ span }}, params.line{{ i }}_counted_start)));
#else
    taps *= real_from_count({{ span }}.taps);
#endif
#endfor
    return quotient(grad, taps);
#elif operands | selectattr("name", "eq", "ties") | list
    return quotient(grad, real_from_bits(share.ties[item]));
#else
    return grad;
#endif
}

#if t.share is mapping
#include "lib/scale.wgsl"

fn same_bits(a: RealBits, b: RealBits) -> bool {
    return {{ "all(a == b)" if operator.accumulator == "f64" else "a == b" }};
}

fn is_zero(bits: RealBits) -> bool {
    return same_bits(bits, RealBits());
}

// `grad` times the derivative of the norm by one of its elements.
fn lp_term(grad: Real, element: Input, norm_bits: RealBits) -> Real {
    let x = value_of(element);
    let size = magnitude_bits(element);
    let norm = real_from_bits(norm_bits & ~REAL_SIGN);
    let halvings = select(NORM_HALVINGS, 0, is_zero(norm_bits & REAL_SIGN));
#if t.share.lp in ["one", "infinite"]
    var vanishes = is_zero(size);
#else
    // The norm has taken a subnormal for 0 if this does.
    let vanishes = !real_is_nan(x) & (x == 0.0);
#endif
#if t.share.lp is mapping
    // A window's terms share the reciprocal, which is of the scaled norm so that it is in range. Where the derivative is
    // undefined, the reciprocal is a NaN, or a zero that meets an infinity.
    let exponent = scale_exponent(norm);
    let beyond = real_from_bits(select(RealBits(), params.constants.nan, real_is_nan(norm)));
    let reciprocal = select(beyond, real_divide(Real(1.0), pinned(norm * power_of_two(-exponent))), real_is_finite(norm));
    // The ratio of `x` to the norm can be too small where its product with `grad` is not.
    let lift = max(scale_exponent(grad) - 2, 0);
    let weight = pinned(pinned(grad * power_of_two(-lift)) * reciprocal);
    var term = pinned(times_power_of_two(x, lift - exponent - halvings)) * weight;
    let ratio = pinned(pinned(times_power_of_two(abs(x), -exponent - halvings)) * reciprocal);
#for power in range(2, t.share.lp.whole)
    term = pinned(term) * ratio;
#endfor
#else
    let undefined = {{ "real_is_nan(x)" if t.share.lp == "one" else "real_is_nan(norm) | !real_is_finite(x)" }};
#if t.share.lp == "other"
    let power = real_from_bits(params.constants.power);
    let logarithm = select(log_of_ratio(abs(x), norm, -halvings), Real(), same_bits(size, norm_bits));
    let product = times_exp(grad, (power - 1.0) * logarithm);
    let unbounded = grad * select(real_from_bits(params.constants.infinity), Real(), power > 1.0);
    let sloped = select(unbounded, times_power_of_two(product.fraction, product.exponent), real_is_finite(norm));
#else
    let sloped = grad;
#endif
#if t.share.lp == "infinite"
    vanishes |= !undefined & !same_bits(size, norm_bits);
#endif
    let term = select(select(-sloped, sloped, is_zero(real_bits(x) & REAL_SIGN)), real_from_bits(params.constants.nan), undefined);
#endif
    return select(term, Real(), vanishes);
}
#endif
