{#
The largest f16, by floating-point instructions: a third of the integer work that `extreme` takes. Every f16 is a normal
f32, so none is flushed. It needs the feature `native_half`, whose devices also order the zeros.

What `max` makes of a NaN is not defined, so the state also has a `witness`: a sum of magnitudes, which is NaN just when a
term is.
#}
fn identity() -> State {
    return lift_one(0xfc00u);
}

fn lift_one(element: Input) -> State {
    let value = bitcast<f32>(f32_from_f16(element));
    return State(value, value);
}

#include "operator/lift_each.wgsl"

fn combine(a: State, b: State) -> State {
    return State(max(a.largest, b.largest), abs(a.witness) + abs(b.witness));
}

fn result0(state: State) -> Output0 {
    let witness = bitcast<u32>(state.witness);
    return f16_from_f32(select(bitcast<u32>(state.largest), witness, (witness & 0x7fffffffu) > 0x7f800000u));
}
