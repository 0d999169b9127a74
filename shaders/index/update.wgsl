{# The new value of an element, from its old one and the state of its `sources`, of which there is at least one. #}
#set integer = operator.kind.name == "integer"
fn updated(old: Input, folded: State, sources: Count) -> Input {
    var state = folded;
#if t.update.scaled and integer
    state.total = u64_mul(state.total, params.scalar);
#elif t.update.scaled and types[operator.input].complex
    // A real factor must not turn an infinity in one part into a NaN in the other.
    let alpha = bitcast<Value>(params.scalar);
    state.sum *= alpha.x;
    if (params.scalar.y << 1u) != 0u { state.sum += alpha.y * Value(-folded.sum.y, folded.sum.x); }
#elif t.update.scaled
    state.sum *= real_from_bits(params.scalar{{ ".x" if operator.accumulator != "f64" }});
#endif
#if t.update.include_self
    state = combine(state, lift({{ Run }}({{ (["old"] * run) | join(", ") }}), 1u, Count(), Count()));
#endif
#if t.update.mean
    let terms = count_add(sources, count_from({{ 1 if t.update.include_self else 0 }}u));
#if integer
    // Rounding down, the quotient of a negative number is the complement of the quotient of its complement.
    let sign = U64(bitcast<u32>(bitcast<i32>(state.total.y) >> 31u));
    state.total = u64_divide(state.total ^ sign, count_to_u64(terms)).quotient ^ sign;
#else
    state.sum = value_quotient(state.sum, real_from_count(terms));
#endif
#endif
    return result0(state);
}
