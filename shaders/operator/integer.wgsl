{# Sums and products of integers, which wrap at 64 bits. #}
#from "lib/convert.wgsl" import convert, to_i32
#if operator.kind.multiply
const NEUTRAL = 1;
fn small_total(a: i32, b: i32) -> i32 { return a * b; }
fn wide_total(a: U64, b: U64) -> U64 { return u64_mul(a, b); }
#else
const NEUTRAL = 0;
fn small_total(a: i32, b: i32) -> i32 { return a + b; }
fn wide_total(a: U64, b: U64) -> U64 { return u64_add(a, b); }
#endif

fn identity() -> State {
    return State(u64_from_i32(NEUTRAL));
}

#if types[operator.input].size == 1
fn byte_of(element: Input, present: bool) -> i32 {
    return select(NEUTRAL, {{ to_i32(operator.input, "element") }}, present);
}

// A word holds the sum of a whole run of bytes, or the product of three.
fn lift(run: {{ Run }}, count: u32, first: Count, step: Count) -> State {
    var state = identity();
    var small: i32;
#for group in range(run) | batch(3 if operator.kind.multiply else run)
    small = NEUTRAL;
#for i in group
    small = small_total(small, byte_of(run[{{ i }}], {{ i }}u < count));
#endfor
    state = combine(state, State(u64_from_i32(small)));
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
    return State(wide_total(a.total, b.total));
}

fn result0(state: State) -> Output0 {
    return {{ convert("i64", operator.outputs[0], "state.total") }};
}
