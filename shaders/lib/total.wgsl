{#
A running sum, in the form that `operator.terms` calls for. Needs "lib/real.wgsl". Each form defines

    Term and Total, whose zero is the empty sum
    fn term_of(element: Input) -> Term
    fn total_of(term: Term) -> Total
    fn total_add(a: Total, b: Total) -> Total
    fn total_value(total: Total, exponent: i32) -> Value, which is the sum times 2^exponent
    fn total_over(total: Total, divisor: Real) -> Value
#}
#from "lib/convert.wgsl" import convert
#set complex = types[operator.accumulator].complex
{# The `Value` whose parts the caller gives, from the accessor of each. #}
#macro each_part()
Value({% for part in ([".x", ".y"] if complex else [""]) %}{{ caller(part) | trim }}, {% endfor %})
#endmacro
#if operator.terms == "long_integers"
alias Term = U64;

// 128 bits, so that the sum is exact.
struct Total {
    low: U64,
    high: U64,
}

fn term_of(element: Input) -> Term {
    return {{ convert(operator.input, "i64", "element") }};
}

fn total_of(term: Term) -> Total {
    return Total(term, U64(bitcast<u32>(bitcast<i32>(term.y) >> 31u)));
}

fn total_add(a: Total, b: Total) -> Total {
    let low = u64_add(a.low, b.low);
    return Total(low, u64_add(u64_add(a.high, b.high), U64(u32(u64_less(low, a.low)), 0u)));
}

fn total_value(total: Total, exponent: i32) -> Value {
    let negative = total.high.y >= 0x80000000u;
    let flip = U64(0u - u32(negative));
    let size = total_add(Total(total.low ^ flip, total.high ^ flip), total_of(U64(u32(negative), 0u)));
    let rounded = real_from_u64(size.high) * power_of_two(64) + real_from_u64(size.low);
    return Value(select(rounded, -rounded, negative) * power_of_two(exponent){{ ", 0.0" if complex }});
}
#else
alias Term = Value;

fn term_of(element: Input) -> Term {
    return value_of(element);
}
#endif

#if operator.terms == "full_range"
// Room for 2^40 terms of any size.
const HEADROOM = 48;

// `shrunk` is the same sum over 2^HEADROOM. It loses tiny terms, so it serves only where `plain` is not finite.
struct Total {
    plain: Value,
    shrunk: Value,
}

// Of the term `x * 2^exponent`.
fn total_of_scaled(x: Value, exponent: i32) -> Total {
    return Total(x * power_of_two(exponent), value_pinned(x * power_or_zero(exponent - HEADROOM)));
}

fn total_of(term: Term) -> Total {
    return Total(term, total_of_scaled(term, 0).shrunk);
}

fn total_add(a: Total, b: Total) -> Total {
    return Total(a.plain + b.plain, a.shrunk + b.shrunk);
}

fn total_value(total: Total, exponent: i32) -> Value {
    let plain = total.plain * power_of_two(exponent);
    let regrown = value_pinned(total.shrunk) * power_of_two(exponent + HEADROOM);
    return {% call(part) each_part() %}select(regrown{{ part }}, plain{{ part }}, real_is_finite(total.plain{{ part }})){% endcall %};
}

fn part_over(plain: Real, shrunk: Real, divisor: Real) -> Real {
    let fits = real_is_finite(plain);
    var mean = pinned(quotient(select(shrunk, plain, fits), divisor));
#if types[operator.accumulator].real == "f32"
    // A count past 2^24 has been rounded, which must not carry a mean of the largest numbers to infinity.
    let largest = real_from_bits(REAL_INFINITY - 1u - (u32(HEADROOM) << 23u));
    let carried = !fits & (divisor >= 0x1p24f) & real_is_finite(mean) & (abs(mean) < largest * 1.000001);
    mean = pinned(select(mean, clamp(mean, -largest, largest), carried));
#endif
    return select(mean * power_of_two(HEADROOM), mean, fits);
}

fn total_over(total: Total, divisor: Real) -> Value {
    return {% call(part) each_part() %}part_over(total.plain{{ part }}, total.shrunk{{ part }}, divisor){% endcall %};
}
#else
#if operator.terms == "plain"
alias Total = Value;

fn total_of_scaled(x: Value, exponent: i32) -> Total { return x * power_of_two(exponent); }
fn total_of(term: Term) -> Total { return term; }
fn total_add(a: Total, b: Total) -> Total { return a + b; }
fn total_value(total: Total, exponent: i32) -> Value { return total * power_of_two(exponent); }
#endif

fn total_over(total: Total, divisor: Real) -> Value {
    return value_quotient(total_value(total, 0), divisor);
}
#endif

// The mean of nothing is NaN.
fn mean_of(total: Total, count: Count) -> Value {
    let mean = total_over(total, real_from_count(count));
    return select(mean, Value(real_from_bits(REAL_NAN)), count_equal(count, Count()));
}
