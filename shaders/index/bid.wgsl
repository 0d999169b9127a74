{#
A bid is one word that stands for a source, so that integer atomics give the same result in any order. It is a place in
the list, the key of an extreme, or a term of an integer sum; 0 changes nothing.
#}
#set kind = operator.kind.name
#if t.index and kind != "cast"
fn bid_of(state: State) -> u32 {
#if kind == "integer"
    return state.total.x;
#elif t.update.include_self
    return state.best;
#else
    // Even the lowest key must mark its cell. The highest is a NaN's, and so is the one below it.
    return min(state.best, 0xfffffffeu) + 1u;
#endif
}
#endif
#if t.pass != "claim"

fn state_of(bid: u32) -> State {
    return State({{ "U64(bid, 0u)" if kind == "integer" else "bid" if t.update.include_self else "bid - 1u" }});
}
#endif
