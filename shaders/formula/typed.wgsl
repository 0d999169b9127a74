{# The functions of formulas, as `TYPE_NAME` on bits. Floats are compared as integers, which fast-math cannot touch. #}
#from "lib/convert.wgsl" import convert
const PAIR_SIGN = U64(0u, 0x80000000u);

fn signed_less(a: U64, b: U64) -> bool {
    return u64_less(a ^ PAIR_SIGN, b ^ PAIR_SIGN);
}

#if features.strict_math
// As `bf16_from_f32`, for a sum or a product. The only NaN that those give here is 0x7fffffff, which must not carry.
fn bf16_from_result(result: u32) -> u32 {
    let bits = bitcast<u32>(min(bitcast<i32>(result), 0x7fff0000));
    return select(bits, bits + 0x8000u, (bits & 0x17fffu) != 0u) >> 16u;
}

#endif
#if "bool" in operator.called_types
fn bool_not(a: u32) -> u32 { return u32(a == 0u); }
fn bool_and(a: u32, b: u32) -> u32 { return u32((a != 0u) & (b != 0u)); }
fn bool_or(a: u32, b: u32) -> u32 { return a | b; }

#endif
#if "i64" in operator.called_types
fn i64_add(a: U64, b: U64) -> U64 { return u64_add(a, b); }
fn i64_sub(a: U64, b: U64) -> U64 { return u64_sub(a, b); }
fn i64_mul(a: U64, b: U64) -> U64 { return u64_mul(a, b); }
fn i64_neg(a: U64) -> U64 { return u64_sub(U64(), a); }
fn i64_abs(a: U64) -> U64 { return u64_negate_if(a, a.y >= PAIR_SIGN.y); }
fn i64_min(a: U64, b: U64) -> U64 { return select(a, b, signed_less(b, a)); }
fn i64_max(a: U64, b: U64) -> U64 { return select(a, b, signed_less(a, b)); }
fn i64_less(a: U64, b: U64) -> u32 { return u32(signed_less(a, b)); }
fn i64_less_equal(a: U64, b: U64) -> u32 { return u32(!signed_less(b, a)); }
fn i64_equal(a: U64, b: U64) -> u32 { return u32(all(a == b)); }
fn i64_not_equal(a: U64, b: U64) -> u32 { return u32(any(a != b)); }

#endif
#for type in ["f32", "f64"] if type in operator.called_types
#set Bits = types[type].bits
#if type == "f32"
fn f32_neg(a: u32) -> u32 { return a ^ PAIR_SIGN.y; }
fn f32_abs(a: u32) -> u32 { return a & ~PAIR_SIGN.y; }
fn f32_is_nan(a: u32) -> bool { return f32_abs(a) > {{ types.f32.infinity | word }}; }
fn f32_rank(a: u32) -> U64 { return U64(0u, select(a, subtract(PAIR_SIGN.y, a), a >= PAIR_SIGN.y)); }
#else
fn f64_neg(a: U64) -> U64 { return a ^ PAIR_SIGN; }
fn f64_abs(a: U64) -> U64 { return a & ~PAIR_SIGN; }
fn f64_is_nan(a: U64) -> bool { return u64_less({{ types.f64.infinity | pair }}, f64_abs(a)); }
fn f64_rank(a: U64) -> U64 { return u64_negate_if(f64_abs(a), a.y >= PAIR_SIGN.y); }
#endif

// Ranks are signed integers in the order of the numbers, and both zeros have the same.
fn {{ type }}_below(a: {{ Bits }}, b: {{ Bits }}) -> bool { return signed_less({{ type }}_rank(a), {{ type }}_rank(b)); }
fn {{ type }}_ordered(a: {{ Bits }}, b: {{ Bits }}) -> bool { return !{{ type }}_is_nan(a) & !{{ type }}_is_nan(b); }
fn {{ type }}_less(a: {{ Bits }}, b: {{ Bits }}) -> u32 { return u32({{ type }}_ordered(a, b) & {{ type }}_below(a, b)); }
fn {{ type }}_less_equal(a: {{ Bits }}, b: {{ Bits }}) -> u32 { return u32({{ type }}_ordered(a, b) & !{{ type }}_below(b, a)); }
fn {{ type }}_not_equal(a: {{ Bits }}, b: {{ Bits }}) -> u32 { return 1u ^ {{ type }}_equal(a, b); }

fn {{ type }}_equal(a: {{ Bits }}, b: {{ Bits }}) -> u32 {
    return u32({{ type }}_ordered(a, b) & all({{ type }}_rank(a) == {{ type }}_rank(b)));
}

fn {{ type }}_min(a: {{ Bits }}, b: {{ Bits }}) -> {{ Bits }} {
    return select(a, b, ({{ type }}_less(b, a) != 0u) | {{ type }}_is_nan(b));
}

fn {{ type }}_max(a: {{ Bits }}, b: {{ Bits }}) -> {{ Bits }} {
    return select(a, b, ({{ type }}_less(a, b) != 0u) | {{ type }}_is_nan(b));
}

#if operator.accumulator and types[type].size <= types[types[operator.accumulator].real].size
#set real = types[operator.accumulator].real
fn {{ type }}_as_real(bits: {{ Bits }}) -> Real {
    return real_from_bits({{ convert(type, real, "bits") }});
}

fn {{ type }}_from_real(x: Real) -> {{ Bits }} {
    let bits = real_bits(x);
    return {{ convert(real, type, "bits") }};
}

#for name in ["add", "sub", "mul", "div", "hypot", "pow"]
fn {{ type }}_{{ name }}(a: {{ Bits }}, b: {{ Bits }}) -> {{ Bits }} {
    return {{ type }}_from_real(call_{{ name }}({{ type }}_as_real(a), {{ type }}_as_real(b)));
}

#endfor
#for name in ["reciprocal", "exp", "log", "sqrt", "rsqrt", "tanh", "erf", "sigmoid"]
fn {{ type }}_{{ name }}(a: {{ Bits }}) -> {{ Bits }} { return {{ type }}_from_real(call_{{ name }}({{ type }}_as_real(a))); }
#endfor
#endif
#endfor
