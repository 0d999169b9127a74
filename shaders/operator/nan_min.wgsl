{# The smallest value. NaN counts as the largest, as in a sort. #}
#from "lib/order.wgsl" import order
{{ order(operator.input, false) }}

fn identity() -> State {
    return State(~Key());
}

fn lift_one(element: Input) -> State {
    return State(key_of(element));
}

#include "operator/lift_each.wgsl"

fn combine(a: State, b: State) -> State {
    return State(key_min(a.least, b.least));
}

fn result0(state: State) -> Output0 {
    return bits_of_key(state.least);
}
