// `floor(sample * distance) % parts`, exactly, with the f32 `sample` clamped to [0, 1] and NaN as 0.
fn phase(sample: u32, distance: Count, parts: CountDivisor) -> Count {
    let bits = select(min(sample, 0x3f800000u), 0u, sample > 0x7f800000u);
    let dropped = 150u - (bits >> 23u);
    let scaled = u64_mul(U64((bits & 0x7fffffu) | 0x800000u, 0u), count_to_u64(distance));
    let whole = select(U64(), u64_shr(scaled, dropped & 63u), dropped < 64u);
#if operator.long
    return count_divide(whole, parts).remainder;
#else
    return count_divide(whole.x, parts).remainder;
#endif
}
