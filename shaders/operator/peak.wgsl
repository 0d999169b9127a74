{# The largest magnitude, and how many elements have it. #}
#from "lib/order.wgsl" import order
#include "lib/real.wgsl"
{{ order(operator.accumulator, false) }}

fn identity() -> State {
    return State();
}

fn lift_one(element: Input) -> State {
    return State(key_of(magnitude_bits(element)), count_from(1u));
}

#include "operator/lift_each.wgsl"

fn combine(a: State, b: State) -> State {
    let key = key_max(a.key, b.key);
    return State(key, count_add(select(Count(), a.ties, key_equal(a.key, key)), select(Count(), b.ties, key_equal(b.key, key))));
}

fn result0(state: State) -> Output0 {
    return bits_of_key(state.key);
}

fn result1(state: State) -> Output1 {
    return real_bits(real_from_count(state.ties));
}
