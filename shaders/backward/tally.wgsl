{#
Sums of f32 values that do not depend on the order of their terms, so that invocations can add at once. A first round
finds each cell's largest exponent, and a second adds the terms as integers: 40 bits from that exponent down, in two
words that have room for 2^11 terms. Every f16 fits below one exponent, so it needs no first round.
#}
#set fixed = operator.input == "f16"
// The low byte is the biased exponent. A NaN sets both flags.
var<workgroup> scales: array<atomic<u32>, {{ t.capacity }}>;
const POSITIVE_INFINITY = 0x100u;
const NEGATIVE_INFINITY = 0x200u;
var<workgroup> highs: array<atomic<i32>, {{ t.capacity }}>;
var<workgroup> lows: array<atomic<i32>, {{ t.capacity }}>;

fn clear(cell: u32) {
    atomicStore(&scales[cell], {{ 127 + 15 if fixed else 1 }}u);
    atomicStore(&highs[cell], 0);
    atomicStore(&lows[cell], 0);
}

fn add(cell: u32, term: Real, turn: u32) {
    let bits = real_bits(term);
    let exponent = (bits >> 23u) & 0xffu;
    let negative = bits >= 0x80000000u;
    if !real_is_finite(term) {
#if not fixed
        if turn == 0u { return; }
#endif
        let infinity = select(POSITIVE_INFINITY, NEGATIVE_INFINITY, negative);
        atomicOr(&scales[cell], select(infinity, POSITIVE_INFINITY | NEGATIVE_INFINITY, real_is_nan(term)));
#if not fixed
    } else if turn == 0u {
        atomicMax(&scales[cell], exponent);
#endif
    } else {
        let significand = (bits & 0x7fffffu) | (min(exponent, 1u) << 23u);
        let below = {{ "127u + 15u" if fixed else "(atomicLoad(&scales[cell]) & 0xffu)" }} - max(exponent, 1u);
        let scaled = u64_shr(U64(significand << 16u, significand >> 16u), min(below, 63u));
        let sign = select(1, -1, negative);
        atomicAdd(&highs[cell], sign * i32(u64_word_at(scaled, 20u)));
        atomicAdd(&lows[cell], sign * i32(scaled.x & 0xfffffu));
    }
}

fn sum_in(cell: u32) -> Real {
    let scale = atomicLoad(&scales[cell]);
    let scaled = fma(f32(atomicLoad(&highs[cell])), 0x1p-19f, f32(atomicLoad(&lows[cell])) * 0x1p-39f);
    let infinity = REAL_INFINITY | ((scale & NEGATIVE_INFINITY) << 22u);
    let unbounded = select(infinity, REAL_NAN, scale >= (POSITIVE_INFINITY | NEGATIVE_INFINITY));
    return real_from_bits(select(real_bits(settled(scaled) * real_from_bits(scale << 23u)), unbounded, scale > 0xffu));
}
