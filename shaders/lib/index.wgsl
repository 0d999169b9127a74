// A divisor with the constants that turn division into multiplication.
struct Divisor {
    value: u32,
    multiplier: u32,
    shift: u32,
    unused: u32,
}

struct Division {
    quotient: u32,
    remainder: u32,
}

// Exact for dividends below 2^31.
fn divide(dividend: u32, divisor: Divisor) -> Division {
    let quotient = (u64_product(dividend, divisor.multiplier).y + dividend) >> divisor.shift;
    return Division(quotient, dividend - quotient * divisor.value);
}

fn divide_up(dividend: u32, divisor: Divisor) -> u32 {
    let division = divide(dividend, divisor);
    return division.quotient + u32(division.remainder != 0u);
}

// The same for u32 pairs. `reciprocal` is `(2^64 - 1) / value`.
struct LongDivisor {
    value: U64,
    reciprocal: U64,
}

fn long_divide(dividend: U64, divisor: LongDivisor) -> LongDivision {
    // The upper half of the product with the reciprocal is at most one too small.
    let factor = divisor.reciprocal;
    let middle = u64_add(u64_product(dividend.y, factor.x), U64(u64_product(dividend.x, factor.x).y, 0u));
    let upper = u64_add(u64_product(dividend.x, factor.y), U64(middle.x, 0u));
    let estimate = u64_add(u64_add(u64_product(dividend.y, factor.y), U64(middle.y, 0u)), U64(upper.y, 0u));
    let rest = u64_sub(dividend, u64_mul(estimate, divisor.value));
    let short = !u64_less(rest, divisor.value);
    return LongDivision(u64_add(estimate, U64(u32(short), 0u)), select(rest, u64_sub(rest, divisor.value), short));
}

// Long grids are folded into rows, so the last row may hold workgroups that have nothing to do.
fn workgroup_number(id: vec3<u32>) -> u32 {
    return id.y * params.grid_width + id.x;
}
