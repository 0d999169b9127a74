{# The new value of an element, from its old one and the state of its `sources`, of which there is at least one. #}
const INCLUDE_SELF = {{ key.update.include_self | lower }};

fn with_old(old: Input, state: State) -> State {
#if key.update.include_self
    return combine(state, lift({{ Run }}({% for i in range(run) %}old, {% endfor %}), 1u, Count(), Count()));
#else
    return state;
#endif
}

// What a mean divides by.
fn terms_of(sources: Count) -> Count {
    return count_add(sources, count_from(u32(INCLUDE_SELF)));
}

#if operator.kind.name == "sum"
fn times_alpha(x: Value) -> Value {
#if not key.update.scaled
    return x;
#elif types[operator.input].complex
    // A real factor must not turn an infinity in one part into a NaN in the other.
    let alpha = bitcast<Value>(params.constants.scalar);
    return select(x * alpha.x, x * alpha.x + alpha.y * Value(-x.y, x.x), (params.constants.scalar.y << 1u) != 0u);
#elif operator.accumulator == "f64"
    return x * real_from_bits(params.constants.scalar);
#else
    return x * real_from_bits(params.constants.scalar.x);
#endif
}

// For a sum that has not overflowed.
fn plain_update(old: Input, sum: Value, sources: Count) -> Value {
    var total = times_alpha(sum);
    if INCLUDE_SELF { total += value_of(old); }
#if key.update.mean
    total = value_quotient(total, real_from_count(terms_of(sources)));
#endif
    return total;
}

fn new_value(old: Input, folded: State, sources: Count) -> Value {
#if operator.terms != "full_range"
    return plain_update(old, folded.sum, sources);
#else
    var state = folded;
#if key.update.scaled
    // `alpha` can bring a sum back into range.
    state.sum = Total(times_alpha(folded.sum.plain), value_pinned(times_alpha(folded.sum.shrunk)));
    state.sum.plain = total_value(state.sum, 0);
#endif
#if key.update.mean
    return total_over(with_old(old, state).sum, real_from_count(terms_of(sources)));
#else
    return total_value(with_old(old, state).sum, 0);
#endif
#endif
}

fn updated(old: Input, folded: State, sources: Count) -> Input {
    return output_of(new_value(old, folded, sources));
}
#else
fn updated(old: Input, folded: State, sources: Count) -> Input {
    var state = folded;
#if key.update.scaled
    state.total = u64_mul(state.total, params.constants.scalar);
#endif
    state = with_old(old, state);
#if key.update.mean
    // Rounding down, the quotient of a negative number is the complement of the quotient of its complement.
    let sign = U64(bitcast<u32>(bitcast<i32>(state.total.y) >> 31u));
    state.total = u64_divide(state.total ^ sign, count_to_u64(terms_of(sources))).quotient ^ sign;
#endif
    return result0(state);
}
#endif
