{#
Sums of f32 in 64-bit integers, whose result does not depend on the order of the terms. The unit is 2^-46 of the largest
term's power of two, which leaves room for 2^16 terms and loses less than 2^-30 of that one in all.
#}
const NOT_FINITE = 255u;
const EXTRA_BITS = 23u;

// Subnormal numbers have the scale of the lowest normal ones.
fn exponent_of(bits: u32) -> u32 {
    return max((bits >> 23u) & 0xffu, 1u);
}

// Where a term is not finite, the halves count the positive and the negative infinities instead, and a NaN is both.
fn fixed_term(bits: u32, top_exponent: u32) -> U64 {
    let negative = bits >= 0x80000000u;
    let magnitude = bits & 0x7fffffffu;
    if top_exponent == NOT_FINITE {
        let infinities = U64(vec2(!negative, negative) | vec2(magnitude > REAL_INFINITY));
        return select(U64(), infinities, magnitude >= REAL_INFINITY);
    }
    let significand = magnitude - ((exponent_of(bits) - 1u) << 23u);
    let below_top = top_exponent - exponent_of(bits);
    let up = EXTRA_BITS - min(below_top, EXTRA_BITS);
    // Digits are dropped before the sign is applied, so that a term and its negative cancel.
    let kept = bitcast<i32>(significand >> min(below_top + up - EXTRA_BITS, 31u));
    let signed = select(kept, -kept, negative);
    return U64(bitcast<u32>(signed) << (up & 31u), bitcast<u32>((signed >> 1u) >> (~up & 31u)));
}

fn bits_of_fixed(total: U64, top_exponent: u32) -> u32 {
    if top_exponent == NOT_FINITE {
        return select(REAL_INFINITY | (u32(total.x == 0u) << 31u), REAL_NAN, all(total != U64()));
    }
    let negative = total.y >= 0x80000000u;
    let magnitude = u64_negate_if(total, negative);
    let scale = i32(top_exponent) - EXPONENT_BIAS - 23 - i32(EXTRA_BITS);
    let unscaled = f32(magnitude.y) * 0x1p32f + f32(magnitude.x);
    let zero = all(total == U64());
    if zero | (abs(real_exponent(unscaled) + scale) < EXPONENT_BIAS) {
        return select((real_bits(unscaled) + (bitcast<u32>(scale) << 23u)) | (total.y & 0x80000000u), 0u, zero);
    }
    return float_from_number(number_from_parts(negative, magnitude, scale), 8u, 23u).x;
}

fn total_of_fixed(total: U64, top_exponent: u32) -> Total {
#if operator.terms == "full_range"
    // Where 2^16 terms could overflow, the sum is taken at a smaller scale.
    let halvings = select(0u, 24u, (top_exponent > NOT_FINITE - 24u) & (top_exponent < NOT_FINITE));
    return total_of_scaled(real_from_bits(bits_of_fixed(total, top_exponent - halvings)), i32(halvings));
#else
    return real_from_bits(bits_of_fixed(total, top_exponent));
#endif
}
