{# The new value of an element, from its old one and the state of its `sources`, of which there is at least one. #}
#set update = t.update
fn with_old(old: Input, state: State) -> State {
#if update.include_self
    return combine(state, lift({{ Run }}({{ (["old"] * run) | join(", ") }}), 1u, Count(), Count()));
#else
    return state;
#endif
}

#if update.mean
fn terms_of(sources: Count) -> Count {
    return count_add(sources, count_from({{ 1 if update.include_self else 0 }}u));
}

#endif
#if operator.kind.name == "sum"
fn times_alpha(x: Value) -> Value {
#if not update.scaled
    return x;
#elif types[operator.input].complex
    // A real factor must not turn an infinity in one part into a NaN in the other.
    let alpha = bitcast<Value>(params.constants.scalar);
    return select(x * alpha.x, x * alpha.x + alpha.y * Value(-x.y, x.x), (params.constants.scalar.y << 1u) != 0u);
#else
    return x * real_from_bits(params.constants.scalar{{ ".x" if operator.accumulator != "f64" }});
#endif
}

fn plain_update(old: Input, sum: Value, sources: Count) -> Value {
    let total = times_alpha(sum){{ " + value_of(old)" if update.include_self }};
    return {{ "value_quotient(total, real_from_count(terms_of(sources)))" if update.mean else "total" }};
}

#if operator.terms == "full_range"
fn new_value(old: Input, folded: State, sources: Count) -> Value {
    var state = folded;
#if update.scaled
    // `alpha` can bring a sum back into range.
    state.sum = Total(times_alpha(folded.sum.plain), value_pinned(times_alpha(folded.sum.shrunk)));
    state.sum.plain = total_value(state.sum, 0);
#endif
    let total = with_old(old, state).sum;
    return {{ "total_over(total, real_from_count(terms_of(sources)))" if update.mean else "total_value(total, 0)" }};
}

#endif
fn updated(old: Input, folded: State, sources: Count) -> Input {
    return output_of({{ "new_value(old, folded, sources)" if operator.terms == "full_range" else "plain_update(old, folded.sum, sources)" }});
}
#else
fn updated(old: Input, folded: State, sources: Count) -> Input {
    var state = folded;
#if update.scaled
    state.total = u64_mul(state.total, params.constants.scalar);
#endif
    state = with_old(old, state);
#if update.mean
    // Rounding down, the quotient of a negative number is the complement of the quotient of its complement.
    let sign = U64(bitcast<u32>(bitcast<i32>(state.total.y) >> 31u));
    state.total = u64_divide(state.total ^ sign, count_to_u64(terms_of(sources))).quotient ^ sign;
#endif
    return result0(state);
}
#endif
