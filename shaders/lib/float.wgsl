// Conversions on bit patterns. Integer code rounds to nearest even and keeps subnormals on every device.

fn f32_from_f16(bits: u32) -> u32 {
#if features.native_half
    return bitcast<u32>(unpack2x16float(bits).x);
#else
    let magnitude = bits & 0x7fffu;
    let normal = bitcast<f32>((magnitude << 13u) + 0x38000000u);
    // A subnormal has no leading one. Taking it away is exact, and gives the smaller value just for those.
    let finite = bitcast<u32>(min(normal, fma(normal, 2.0, -0x1p-14f)));
    return finite | select(0u, 0x7f800000u, magnitude >= 0x7c00u) | ((bits & 0x8000u) << 16u);
#endif
}

// Drops from 1 to 31 low bits of a value that is far enough from 2^32 not to wrap.
fn round_off(value: u32, dropped: u32) -> u32 {
    return (value + ((1u << (dropped - 1u)) - 1u) + ((value >> dropped) & 1u)) >> dropped;
}

fn f16_from_f32(bits: u32) -> u32 {
#if features.native_half
    return pack2x16float(vec2(bitcast<f32>(bits), 0.0));
#else
    let magnitude = bits & 0x7fffffffu;
    let exponent = magnitude >> 23u;
    let normal = min(round_off(magnitude - 0x38000000u, 13u), 0x7c00u);
    let subnormal = round_off((magnitude & 0x7fffffu) | 0x800000u, 126u - clamp(exponent, 100u, 112u));
    let number = select(normal, subnormal, exponent < 113u);
    return select(number, 0x7e00u, magnitude > 0x7f800000u) | ((bits >> 16u) & 0x8000u);
#endif
}

fn bf16_from_f32(bits: u32) -> u32 {
    return select(round_off(bits, 16u), (bits >> 16u) | 0x40u, (bits & 0x7fffffffu) > 0x7f800000u);
}

// Any integer or float, exactly: `significand * 2^(exponent - 63)`, with the top bit set unless it is zero.
struct Number {
    negative: bool,
    nan: bool,
    exponent: i32,
    significand: U64,
}

// Past the range of every format.
const INFINITE_EXPONENT = 4096;

fn number_from_parts(negative: bool, magnitude: U64, scale: i32) -> Number {
    let zeros = u64_leading_zeros(magnitude);
    let exponent = select(63 - i32(zeros) + scale, -INFINITE_EXPONENT, zeros == 64u);
    return Number(negative, false, exponent, u64_shl(magnitude, zeros & 63u));
}

fn number_from_i64(bits: U64) -> Number {
    let negative = bits.y >= 0x80000000u;
    return number_from_parts(negative, u64_negate_if(bits, negative), 0);
}

fn number_from_float(bits: U64, exponent_bits: u32, fraction_bits: u32) -> Number {
    let top = u64_shr(bits, fraction_bits).x;
    let largest = (1u << exponent_bits) - 1u;
    let exponent = top & largest;
    let negative = top > largest;
    let one = u64_shl(U64(1u, 0u), fraction_bits);
    let fraction = bits & u64_sub(one, U64(1u, 0u));
    if exponent == largest {
        return Number(negative, any(fraction != U64()), INFINITE_EXPONENT, U64(0u, 0x80000000u));
    }
    let scale = i32(max(exponent, 1u)) - i32(largest >> 1u) - i32(fraction_bits);
    return number_from_parts(negative, select(fraction | one, fraction, exponent == 0u), scale);
}

fn float_from_number(number: Number, exponent_bits: u32, fraction_bits: u32) -> U64 {
    let largest = (1u << exponent_bits) - 1u;
    let exponent = number.exponent + i32(largest >> 1u);
    let dropped = 63u - fraction_bits + u32(max(1 - exponent, 0));
    var magnitude = U64();
    if exponent >= i32(largest) {
        magnitude = u64_shl(U64(2u * largest + u32(number.nan), 0u), fraction_bits - 1u);
    } else if dropped <= 64u {
        let kept = u64_shr(u64_shr(number.significand, dropped - 1u), 1u);
        let rest = u64_shl(number.significand, 64u - dropped) | U64(kept.x & 1u, 0u);
        let rounded = u64_add(kept, U64(u32(u64_less(U64(0u, 0x80000000u), rest)), 0u));
        // The leading one of a normal number, and any carry of the rounding, add to the exponent.
        magnitude = u64_add(rounded, u64_shl(U64(u32(max(exponent - 1, 0)), 0u), fraction_bits));
    }
    return magnitude | u64_shl(U64(u32(number.negative), 0u), exponent_bits + fraction_bits);
}

// To f32, bf16 or f16.
fn float_from_i64(bits: U64, exponent_bits: u32, fraction_bits: u32) -> u32 {
    // Most integers are small enough to be an f32, and then that is rounded at most once.
    if !u64_less(u64_add(bits, U64(1u << 24u, 0u)), U64(1u << 25u, 0u)) {
        return float_from_number(number_from_i64(bits), exponent_bits, fraction_bits).x;
    }
    let exact = bitcast<u32>(f32(bitcast<i32>(bits.x)));
    return select(select(exact, bf16_from_f32(exact), fraction_bits == 7u), f16_from_f32(exact), fraction_bits == 10u);
}

// Truncates and saturates; NaN gives 0.
fn i64_from_number(number: Number) -> U64 {
    if number.nan | (number.exponent < 0) {
        return U64();
    }
    if number.exponent >= 63 {
        return select(U64(0xffffffffu, 0x7fffffffu), U64(0u, 0x80000000u), number.negative);
    }
    return u64_negate_if(u64_shr(number.significand, u32(63 - number.exponent)), number.negative);
}

fn i64_from_f32(bits: u32) -> U64 {
    // Below 2^31 the hardware's conversion is defined.
    if (bits & 0x7fffffffu) < 0x4f000000u {
        return u64_from_i32(i32(bitcast<f32>(bits)));
    }
    return i64_from_number(number_from_float(U64(bits, 0u), 8u, 23u));
}
