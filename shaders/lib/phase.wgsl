// How far its sample shifts the windows of a fractional pool: `floor(sample * distance) % parts`, exactly.
// `sample` has the bits of an f32, which is clamped to [0, 1]. A NaN counts as 0.
fn phase(sample: u32, distance: Count, parts: CountDivisor) -> Count {
    let bits = select(min(sample, 0x3f800000u), 0u, sample > 0x7f800000u);
    let dropped = 150u - (bits >> 23u);
    let scaled = u64_mul(U64((bits & 0x7fffffu) | 0x800000u, 0u), count_to_u64(distance));
    let whole = select(U64(), u64_shr(scaled, dropped & 63u), dropped < 64u);
    return count_divide(count_of(whole), parts).remainder;
}
