{# Sums and means with a floating-point result, and the norms that cannot overflow the accumulator. #}
#from "lib/convert.wgsl" import convert
#include "lib/real.wgsl"
#set term = operator.kind.term
#set divide = operator.kind.divide
#set of_values = term.name not in ["magnitude", "squared_magnitude"]
#set counted = divide.name == "by_count"
#if of_values
#include "lib/total.wgsl"
#endif

fn identity() -> State {
    return State();
}

fn lift_one(element: Input) -> State {
#if term.name == "number"
    let value = value_of(element);
    let missing = value_is_nan(value);
    return State(total_of(select(value, Value(), missing)){{ ", count_from(u32(!missing))" if counted }});
#elif term.name == "halved"
    return State(total_of_scaled(value_of(element), {{ term.halvings }}));
#elif of_values
    return State(total_of(term_of(element)){{ ", count_from(1u)" if counted }});
#else
    return State({{ term.name }}(value_of(element)));
#endif
}

#include "operator/lift_each.wgsl"

fn combine(a: State, b: State) -> State {
    return State({{ "total_add(a.sum, b.sum)" if of_values else "a.sum + b.sum" }}{{ ", count_add(a.count, b.count)" if counted }});
}

#set Result = "Value" if of_values else "Real"
fn unrounded(state: State) -> {{ Result }} {
#if term.name == "squared_magnitude"
    return real_sqrt(state.sum);
#elif counted
    return mean_of(state.sum, state.count);
#elif divide.name == "by_constant"
    return total_over(state.sum, real_from_bits(params.constants.divisor));
#elif divide.name == "no"
    return state.sum;
#else
    return total_value(state.sum, -{{ divide.halvings }});
#endif
}

fn output_of(result: {{ Result }}) -> Output0 {
    let bits = {{ "value_bits" if of_values else "real_bits" }}(result);
#if operator.input == "bf16" and operator.outputs[0] == "bf16"
    // A NaN that is made of bf16 values shows in its upper half, so it only has to be kept from carrying.
    return round_off(min(bitcast<u32>(min(bitcast<i32>(bits), 0x7fff0000)), 0xffff0000u), 16u);
#else
    return {{ convert(operator.accumulator if of_values else types[operator.accumulator].real, operator.outputs[0], "bits") }};
#endif
}

fn result0(state: State) -> Output0 {
    return output_of(unrounded(state));
}
