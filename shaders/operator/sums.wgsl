{# A plain sum of each result of a formula, in one pass. #}
#include "lib/real.wgsl"
#set sums = range(operator.outputs | length)

fn identity() -> State {
    return State();
}

#if not merges
fn lift_one(terms: Before) -> State {
    return State({% for sum in sums %}real_from_bits(terms.value{{ sum }}), {% endfor %});
}

#include "operator/lift_each.wgsl"
#endif

fn combine(a: State, b: State) -> State {
    return State({% for sum in sums %}a.sum{{ sum }} + b.sum{{ sum }}, {% endfor %});
}
#for sum in sums

fn result{{ sum }}(state: State) -> Output{{ sum }} {
    return real_bits(state.sum{{ sum }});
}
#endfor
