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

// Long grids are folded into rows, so the last row may hold workgroups that have nothing to do.
fn workgroup_number(id: vec3<u32>) -> u32 {
    return id.y * params.grid_width + id.x;
}
