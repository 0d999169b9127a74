// A 64-bit integer as (low word, high word). Arithmetic wraps.
alias U64 = vec2<u32>;
// Other aliases of a word go through this one. naga takes each alias of `u32` itself for a new type, and would define
// the same HLSL function for the zero of each.
alias U32 = u32;

fn u64_add(a: U64, b: U64) -> U64 {
    let low = a.x + b.x;
    return U64(low, a.y + b.y + u32(low < a.x));
}

// `a - b` for a `b` that is a long sum. If FXC has to negate such a sum, it drops all the shader's barriers.
fn subtract(a: u32, b: u32) -> u32 {
    return a + ~b + 1u;
}

fn u64_sub(a: U64, b: U64) -> U64 {
    return U64(subtract(a.x, b.x), subtract(a.y, b.y) - u32(a.x < b.x));
}

fn u64_negate_if(a: U64, negate: bool) -> U64 {
    return select(a, u64_sub(U64(), a), negate);
}

fn u64_less(a: U64, b: U64) -> bool {
    return (a.y < b.y) | ((a.y == b.y) & (a.x < b.x));
}

fn u64_from_i32(a: i32) -> U64 {
    return U64(bitcast<u32>(a), bitcast<u32>(a >> 31u));
}

// The whole product of two words.
fn u64_product(a: u32, b: u32) -> U64 {
#if features.int64
    let product = u64(a) * u64(b);
    return U64(u32(product), u32(product >> 32u));
#else
    let low = (a & 0xffffu) * (b & 0xffffu);
    let middle = (a >> 16u) * (b & 0xffffu) + (low >> 16u);
    let upper = (a & 0xffffu) * (b >> 16u) + (middle & 0xffffu);
    return U64(a * b, (a >> 16u) * (b >> 16u) + (middle >> 16u) + (upper >> 16u));
#endif
}

fn u64_mul(a: U64, b: U64) -> U64 {
    let low = u64_product(a.x, b.x);
    return U64(low.x, low.y + a.x * b.y + a.y * b.x);
}

// The 32 bits of `a` from bit `start`, which is below 32.
fn u64_word_at(a: U64, start: u32) -> u32 {
#if features.int64
    return u32((u64(a.x) | (u64(a.y) << 32u)) >> (start & 31u));
#else
    return (a.x >> (start & 31u)) | ((a.y << 1u) << (~start & 31u));
#endif
}

// Shifts take counts below 64. Word shifts are masked here, because SPIR-V leaves larger counts undefined.
fn u64_shr(a: U64, count: u32) -> U64 {
    let high = a.y >> (count & 31u);
    return select(U64(u64_word_at(a, count), high), U64(high, 0u), count >= 32u);
}

fn u64_shl(a: U64, count: u32) -> U64 {
    let low = a.x << (count & 31u);
    let high = (a.y << (count & 31u)) | ((a.x >> 1u) >> (~count & 31u));
    return select(U64(low, high), U64(0u, low), count >= 32u);
}

fn u64_leading_zeros(a: U64) -> u32 {
    return select(countLeadingZeros(a.y), 32u + countLeadingZeros(a.x), a.y == 0u);
}

struct LongDivision {
    quotient: U64,
    remainder: U64,
}

// One step for each bit of the quotient. `divisor` is not 0.
fn u64_divide(a: U64, divisor: U64) -> LongDivision {
    var quotient = U64();
    var rest = a;
    for (var shift = i32(u64_leading_zeros(divisor)) - i32(u64_leading_zeros(a)); shift >= 0; shift--) {
        let multiple = u64_shl(divisor, u32(shift));
        let fits = !u64_less(rest, multiple);
        quotient = u64_shl(quotient, 1u) | U64(u32(fits), 0u);
        rest = select(rest, u64_sub(rest, multiple), fits);
    }
    return LongDivision(quotient, rest);
}
