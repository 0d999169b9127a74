{# Variance or standard deviation in one pass, by Chan's rule for merging, and with two outputs the mean too. #}
#from "lib/convert.wgsl" import convert
#include "lib/real.wgsl"
#set with_mean = operator.outputs | length == 2

// The mean is held as an offset from one of the values, so that data far from zero loses no precision.
struct State {
    pivot: Value,
    offset: Value,
    squares: Real,
    count: Count,
#if with_mean
    sum: Value,
#endif
}

fn identity() -> State {
    return State();
}

fn lift(run: {{ Run }}, count: u32, first: Count, step: Count) -> State {
    var state = State();
    state.count = count_from(count);
    // The pivot is finite, so that an infinity reaches the mean as itself and the variance as NaN.
    let leading = value_of(run[0]);
    let finite = value_is_finite(leading);
    state.pivot = select(Value(), leading, finite);
    var total = select(leading, Value(), finite);
#for i in range(1, run)
    let deviation{{ i }} = value_settled(value_of(run[{{ i }}]) - state.pivot);
    if {{ i }}u < count { total += deviation{{ i }}; }
#endfor
    state.offset = total / Real(count);
#if types[types[operator.input].real].size <= 2
    // The accumulator has more digits to spare than this difference can cancel.
    var squares = select(real_from_bits(REAL_NAN), Real(), finite);
#for i in range(1, run)
    if {{ i }}u < count { squares += squared_magnitude(deviation{{ i }}); }
#endfor
    // Squares that overflow stay infinite, unless a value was.
    let excess = select(squared_magnitude(state.offset) * Real(count), Real(), value_is_finite(total) & !real_is_finite(squares));
    state.squares = abs(squares - excess);
#if with_mean
    state.sum = state.pivot * Real(count) + total;
#endif
#else
    state.squares = select(real_from_bits(REAL_NAN), squared_magnitude(state.offset), finite);
#for i in range(1, run)
    if {{ i }}u < count { state.squares += squared_magnitude(deviation{{ i }} - state.offset); }
#endfor
#for i in range(run) if with_mean
    if {{ i }}u < count { state.sum += value_of(run[{{ i }}]); }
#endfor
#endif
    return state;
}

fn combine(a: State, b: State) -> State {
    let a_empty = count_equal(a.count, Count());
    let either_empty = a_empty | count_equal(b.count, Count());
    var state = State();
    state.count = count_add(a.count, b.count);
    let share = real_from_count(b.count) / max(real_from_count(state.count), Real(1.0));
    let distance = select(value_settled(b.pivot - a.pivot) + (b.offset - a.offset), Value(), either_empty);
    state.pivot = select(a.pivot, b.pivot, a_empty);
    state.offset = select(a.offset + distance * share, b.offset, a_empty);
    state.squares = a.squares + b.squares + squared_magnitude(distance) * (share * real_from_count(a.count));
#if with_mean
    state.sum = a.sum + b.sum;
#endif
    return state;
}

fn result0(state: State) -> Output0 {
    let freedom = real_from_bits(params.divisor);
    let unbounded = select(REAL_INFINITY, REAL_NAN, real_is_nan(state.squares) | (state.squares == 0.0));
    let variance = select(quotient(state.squares, freedom), real_from_bits(unbounded), freedom == 0.0);
    let bits = real_bits({{ "real_sqrt(variance)" if operator.kind.root else "variance" }});
    return {{ convert(types[operator.accumulator].real, operator.outputs[0], "bits") }};
}

#if with_mean
fn result1(state: State) -> Output1 {
    let bits = value_bits(mean_of(state.sum, state.count));
    return {{ convert(operator.accumulator, operator.outputs[1], "bits") }};
}
#endif
