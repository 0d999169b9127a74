{# `Count`, the type of positions and of numbers of taps. It is a pair of words if the operator is `long`. #}
#from "lib/integer.wgsl" import integer
{{ integer("count", operator.long) }}
#if operator.long
alias CountDivisor = LongDivisor;

fn count_divide(a: Count, b: CountDivisor) -> LongDivision { return long_divide(a, b); }
fn count_mul(a: Count, b: Count) -> Count { return u64_mul(a, b); }
fn count_of(a: U64) -> Count { return a; }
#else
alias CountDivisor = Divisor;

fn count_divide(a: Count, b: CountDivisor) -> Division { return divide(a, b); }
fn count_mul(a: Count, b: Count) -> Count { return a * b; }
fn count_of(a: U64) -> Count { return a.x; }
#endif

fn count_low_word(a: Count) -> u32 {
    return count_to_u64(a).x;
}

fn count_divide_up(a: Count, b: CountDivisor) -> Count {
    let division = count_divide(a, b);
    return count_add(division.quotient, count_from(u32(!count_equal(division.remainder, Count()))));
}

// `a - b`, or zero if that would be negative.
fn count_excess(a: Count, b: Count) -> Count {
    return count_sub(count_max(a, b), b);
}
