{# Variance or standard deviation in one pass, by Chan's rule for merging, and with two outputs the mean too. #}
#from "lib/convert.wgsl" import convert
#include "lib/real.wgsl"
#include "lib/scale.wgsl"
#include "lib/total.wgsl"
#set with_mean = operator.outputs | length == 2 and not operator.kind.centres
#set scaled = operator.terms == "full_range"
#set integers = operator.terms == "long_integers"
#set skip_nan = operator.kind.skip_nan
#set leader = "leader" if skip_nan else "run[0]"
#set taken = "numbers" if skip_nan else "count"

{# `lift` folds `taken` elements: the `leader`, and each later one that `follows`. -#}
{% macro follows(i) %}{{ "follows" ~ i if skip_nan else i ~ "u < count" }}{% endmacro -%}
// A state holds the mean as an `offset` from a `pivot`, which is one of the values, so that data far from zero loses no
// precision. Both count in units of 2^unit_of(state), the scale of the largest value, which keeps `squares` in range.
fn unit_of(state: State) -> i32 {
    return {{ "state.unit" if scaled else 32 if integers else 0 }};
}

fn identity() -> State {
    var state = State();
#if scaled
    state.unit = 1 - EXPONENT_BIAS;
#endif
    return state;
}

fn deviation(term: Term, pivot: Term) -> Value {
#if integers
    // Integers are subtracted before they are rounded.
    let sign = U64(0u, 0x80000000u);
    let below = u64_less(term ^ sign, pivot ^ sign);
    let size = real_from_u64(u64_negate_if(u64_sub(term, pivot), below)) * power_of_two(-unit_of(State()));
    return value_settled(select(size, -size, below));
#else
    return value_settled(term - pivot);
#endif
}

fn in_units(element: Input, state: State) -> Term {
    return {{ "value_settled(term_of(element) * power_of_two(-state.unit))" if scaled else "term_of(element)" }};
}

fn lift(run: {{ Run }}, count: u32, first: Count, step: Count) -> State {
#if skip_nan
    // The first number leads, so that the pivot is still one of the values.
    var leader = run[0];
    var numbers = u32(!value_is_nan(value_of(leader)));
#for i in range(1, run)
    let is_number{{ i }} = ({{ i }}u < count) & !value_is_nan(value_of(run[{{ i }}]));
    let follows{{ i }} = is_number{{ i }} & (numbers > 0u);
    leader = select(leader, run[{{ i }}], numbers == 0u);
    numbers += u32(is_number{{ i }});
#endfor
    if numbers == 0u { return identity(); }
#endif
    var state = State();
    state.count = count_from({{ taken }});
#if scaled
    var largest = largest_part(term_of({{ leader }}));
#for i in range(1, run)
    if {{ follows(i) }} { largest = max(largest, largest_part(term_of(run[{{ i }}]))); }
#endfor
    state.unit = scale_exponent(largest);
#endif
    let leading = in_units({{ leader }}, state);
#if integers
    let finite = true;
    state.pivot = leading;
    var total = Value();
#else
    // The pivot is finite, so that an infinity reaches the mean as itself and the variance as NaN.
    let finite = value_is_finite(leading);
    state.pivot = select(Value(), leading, finite);
    var total = select(leading, Value(), finite);
#endif
#for i in range(1, run)
    let deviation{{ i }} = deviation(in_units(run[{{ i }}], state), state.pivot);
    if {{ follows(i) }} { total += deviation{{ i }}; }
#endfor
    state.offset = {{ "total / Real(" ~ taken ~ ")" if types[operator.accumulator].complex else "real_divide(total, Real(" ~ taken ~ "))" }};
#if types[types[operator.input].real].size <= 2
    // The accumulator has more digits to spare than this difference can cancel.
    var squares = select(real_from_bits(REAL_NAN), Real(), finite);
#for i in range(1, run)
    if {{ follows(i) }} { squares += squared_magnitude(deviation{{ i }}); }
#endfor
    state.squares = abs(squares - squared_magnitude(state.offset) * Real({{ taken }}));
#if with_mean
    state.sum = total_of_scaled({{ "value_pinned" if scaled else "value_settled" }}(state.pivot * Real({{ taken }}) + total), unit_of(state));
#endif
#else
    state.squares = select(real_from_bits(REAL_NAN), squared_magnitude(state.offset), finite);
#for i in range(1, run)
    if {{ follows(i) }} { state.squares += squared_magnitude(deviation{{ i }} - state.offset); }
#endfor
#for i in range(run) if with_mean
    if {{ follows(i) }} { state.sum = total_add(state.sum, total_of(term_of(run[{{ i }}]))); }
#endfor
#endif
    return state;
}

// The state in the larger of two units. What this flushes is negligible beside the value that set that unit.
fn aligned(own: State, other: State) -> State {
    var state = own;
#if scaled
    state.unit = max(own.unit, other.unit);
    let factor = power_or_zero(own.unit - state.unit);
    state.pivot = value_settled(own.pivot * factor);
    state.offset *= factor;
    state.squares *= factor * factor;
#endif
    return state;
}

fn combine(first: State, second: State) -> State {
    let a = aligned(first, second);
    let b = aligned(second, first);
    let a_empty = count_equal(a.count, Count());
    let either_empty = a_empty | count_equal(b.count, Count());
    var state = a;
    state.count = count_add(a.count, b.count);
    let share = real_divide(real_from_count(b.count), max(real_from_count(state.count), Real(1.0)));
    let distance = select(deviation(b.pivot, a.pivot) + (b.offset - a.offset), Value(), either_empty);
    state.pivot = select(a.pivot, b.pivot, a_empty);
    state.offset = select(a.offset + distance * share, b.offset, a_empty);
    state.squares = a.squares + b.squares + squared_magnitude(distance) * (share * real_from_count(a.count));
#if with_mean
    state.sum = total_add(a.sum, b.sum);
#endif
    return state;
}

fn result0(state: State) -> Output0 {
#if skip_nan
    // Counts are subtracted before they are rounded, since the correction can cancel most of their digits.
    let least = count_of(params.constants.scalar);
    let surplus = real_from_count(count_excess(state.count, least));
    let freedom = select(surplus + real_from_bits(params.constants.divisor), Real(), count_less(state.count, least));
#else
    let freedom = real_from_bits(params.constants.divisor);
#endif
    let unbounded = select(REAL_INFINITY, REAL_NAN, real_is_nan(state.squares) | (state.squares == 0.0));
    let variance = select(quotient(state.squares, freedom), real_from_bits(unbounded), freedom == 0.0);
#if operator.kind.root
    return scaled_output(real_sqrt(variance), unit_of(state));
#else
    return scaled_output(variance, 2 * unit_of(state));
#endif
}

#if with_mean
fn result1(state: State) -> Output1 {
    let bits = value_bits(mean_of(state.sum, state.count));
    return {{ convert(operator.accumulator, operator.outputs[1], "bits") }};
}
#elif operator.kind.centres
fn result1(state: State) -> Output1 {
    let mean = times_power_of_two(state.pivot + state.offset, unit_of(state));
    return select(real_bits(mean), REAL_NAN, count_equal(state.count, Count()));
}
#endif
