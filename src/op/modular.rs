//! Number theory that keeps the work for dilated windows logarithmic.

pub(crate) fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

/// The `x` below `modulus` for which `value * x = 1`, where the two arguments have no common factor.
pub(super) fn inverse(value: u64, modulus: u64) -> u64 {
    let (mut this, mut next) = ((value, 1i128), (modulus, 0i128));
    while let Some(quotient) = this.0.checked_div(next.0) {
        (this, next) = (next, (this.0 % next.0, this.1 - i128::from(quotient) * next.1));
    }
    this.1.rem_euclid(modulus.into()) as u64
}

/// The sum of `(slope * k + offset) / divisor`, each rounded down, for `k` below `count`.
pub(super) fn floor_sum(count: u128, slope: u128, offset: u128, divisor: u128) -> u128 {
    if count == 0 {
        return 0;
    }
    let whole = slope / divisor * (count * (count - 1) / 2) + offset / divisor * count;
    // The rest counts the lattice points under a flat line: count them along the other axis.
    let top = slope % divisor * count + offset % divisor;
    whole + floor_sum(top / divisor, divisor, top % divisor, slope % divisor)
}
