{# Floating-point sums and means, and the norms that cannot overflow the accumulator. #}
#from "lib/convert.wgsl" import convert
#include "lib/real.wgsl"
#set kind = operator.kind
#set of_values = kind.term in ["value", "number"]
#set counted = kind.divide == "by_count"

struct State {
    sum: {{ "Value" if of_values else "Real" }},
#if counted
    count: Count,
#endif
}

fn identity() -> State {
    return State();
}

fn lift_one(element: Input) -> State {
    let value = value_of(element);
#if kind.term == "number"
    let missing = value_is_nan(value);
    return State(select(value, Value(), missing){{ ", count_from(u32(!missing))" if counted }});
#else
    return State({{ "value" if of_values else kind.term ~ "(value)" }}{{ ", count_from(1u)" if counted }});
#endif
}

#include "operator/lift_each.wgsl"

fn combine(a: State, b: State) -> State {
    return State(a.sum + b.sum{{ ", count_add(a.count, b.count)" if counted }});
}

fn result0(state: State) -> Output0 {
#if not of_values
    let bits = real_bits({{ "real_sqrt(state.sum)" if kind.term == "squared_magnitude" else "state.sum" }});
#elif counted
    let bits = value_bits(mean_of(state.sum, state.count));
#elif kind.divide == "by_constant"
    let bits = value_bits(value_quotient(state.sum, real_from_bits(params.divisor)));
#else
    let bits = value_bits(state.sum);
#endif
#if operator.input == "bf16" and operator.outputs[0] == "bf16"
    // A NaN that is made of bf16 values shows in its upper half, so it only has to be kept from carrying.
    return round_off(min(bitcast<u32>(min(bitcast<i32>(bits), 0x7fff0000)), 0xffff0000u), 16u);
#else
    return {{ convert(operator.accumulator if of_values else types[operator.accumulator].real, operator.outputs[0], "bits") }};
#endif
}
