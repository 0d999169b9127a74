{# Sums and products of integers, which wrap at 64 bits. #}
#from "lib/convert.wgsl" import convert, to_i32
#set multiply = operator.kind.multiply

fn identity() -> State {
    return State(U64({{ 1 if multiply else 0 }}u, 0u));
}

#if types[operator.input].size == 1
fn byte_of(run_element: Input, present: bool) -> i32 {
    return select({{ 1 if multiply else 0 }}, {{ to_i32(operator.input, "run_element") }}, present);
}

// A word holds the sum of a whole run of bytes, or the product of three.
fn lift(run: {{ Run }}, count: u32, first: Count, step: Count) -> State {
    var state = identity();
#for group in range(run) | batch(3 if multiply else run)
    state = combine(state, State(u64_from_i32(
#for i in group
        {{ ("* " if multiply else "+ ") if not loop.first }}byte_of(run[{{ i }}], {{ i }}u < count)
#endfor
    )));
#endfor
    return state;
}
#else
fn lift_one(element: Input) -> State {
    return State({{ convert(operator.input, "i64", "element") }});
}

#include "operator/lift_each.wgsl"
#endif

fn combine(a: State, b: State) -> State {
    return State({{ "u64_mul" if multiply else "u64_add" }}(a.total, b.total));
}

fn result0(state: State) -> Output0 {
    return {{ convert("i64", operator.outputs[0], "state.total") }};
}
