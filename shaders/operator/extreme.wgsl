{# The largest or smallest value, or both; or the largest or smallest magnitude. #}
#from "lib/convert.wgsl" import convert
#from "lib/order.wgsl" import order
#set kind = operator.kind
#set both = operator.outputs | length == 2
#set type = types[operator.accumulator].real if kind.magnitudes else operator.input
#if kind.magnitudes
#include "lib/real.wgsl"
#endif
{{ order(type, kind.smallest) }}

fn identity() -> State {
    return State(Key(){{ ", ~Key()" if both }});
}

fn lift_one(element: Input) -> State {
    let key = key_of({{ "magnitude_bits(element)" if kind.magnitudes else "element" }});
    return State(key{{ ", key" if both }});
}

#include "operator/lift_each.wgsl"

fn combine(a: State, b: State) -> State {
    return State(key_max(a.best, b.best){{ ", key_min(a.worst, b.worst)" if both }});
}

fn result0(state: State) -> Output0 {
    let bits = bits_of_key(state.best);
    return {{ convert(type, operator.outputs[0], "bits") }};
}

#if both
fn result1(state: State) -> Output1 {
    let bits = bits_of_key({{ "select(state.worst, state.best, key_is_nan(state.best))" if types[type].float else "state.worst" }});
    return {{ convert(type, operator.outputs[1], "bits") }};
}
#endif
