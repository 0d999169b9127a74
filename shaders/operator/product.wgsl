{# Floating-point products. #}
#from "lib/convert.wgsl" import convert
#include "lib/real.wgsl"
#set complex = types[operator.accumulator].complex

struct State {
    product: Value,
}

fn identity() -> State {
    return State(Value({{ "1.0, 0.0" if complex else "1.0" }}));
}

fn lift_one(element: Input) -> State {
    return State(value_of(element));
}

#include "operator/lift_each.wgsl"

fn combine(a: State, b: State) -> State {
#if complex
    return State(a.product.x * b.product + a.product.y * Value(-b.product.y, b.product.x));
#else
    return State(a.product * b.product);
#endif
}

fn result0(state: State) -> Output0 {
    let bits = value_bits(state.product);
    return {{ convert(operator.accumulator, operator.outputs[0], "bits") }};
}
