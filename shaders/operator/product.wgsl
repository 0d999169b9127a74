{# Floating-point products. Exponents are added up apart, so that no partial product leaves the range. #}
#from "lib/convert.wgsl" import convert
#include "lib/real.wgsl"
#include "lib/scale.wgsl"
#set complex = types[operator.accumulator].complex

// A state is `fraction * 2^exponent`. The exponent is signed, and 2^40 factors can take it past 32 bits.
fn identity() -> State {
    return State(Value({{ "1.0, 0.0" if complex else "1.0" }}), U64());
}

#if complex
struct Factor {
    fraction: Value,
    exponent: i32,
}

fn factor_of(x: Value) -> Factor {
    let re = split(x.x);
    let im = split(x.y);
    let exponent = max(re.exponent, im.exponent);
    let scales = Value(power_or_zero(re.exponent - exponent), power_or_zero(im.exponent - exponent));
    return Factor(select(x, value_settled(Value(re.fraction, im.fraction) * scales), value_is_finite(x)), exponent);
}

fn times(a: Value, b: Value) -> Value { return a.x * b + a.y * Value(-b.y, b.x); }
#else
fn factor_of(x: Value) -> Split { return split(x); }
fn times(a: Value, b: Value) -> Value { return a * b; }
#endif

fn normalized(fraction: Value, exponent: U64) -> State {
    let factor = factor_of(fraction);
    return State(factor.fraction, u64_add(exponent, u64_from_i32(factor.exponent)));
}

{# Four elements of a type with a small range cannot leave that of the accumulator. #}
fn lift(run: {{ Run }}, count: u32, first: Count, step: Count) -> State {
#for group in range(run) | batch(4 if operator.terms == "plain" else 1)
#set i = group[0]
    var product{{ i }} = value_of(run[{{ i }}]);
#for next in group[1:]
    if {{ next }}u < count { product{{ i }} = times(product{{ i }}, value_of(run[{{ next }}])); }
#endfor
    let factor{{ i }} = factor_of(product{{ i }});
#if loop.first
    var fraction = factor0.fraction;
    var exponent = factor0.exponent;
#else
    if {{ i }}u < count {
        fraction = times(fraction, factor{{ i }}.fraction);
        exponent += factor{{ i }}.exponent;
    }
#endif
#endfor
    return normalized(fraction, u64_from_i32(exponent));
}

fn combine(a: State, b: State) -> State {
    return normalized(times(a.fraction, b.fraction), u64_add(a.exponent, b.exponent));
}

fn result0(state: State) -> Output0 {
    let low = bitcast<i32>(state.exponent.x);
    let far = select(INFINITE_EXPONENT, -INFINITE_EXPONENT, state.exponent.y >= 0x80000000u);
    let exponent = select(far, low, all(u64_from_i32(low) == state.exponent));
#if complex
    let bits = value_bits(Value(times_power_of_two(state.fraction.x, exponent), times_power_of_two(state.fraction.y, exponent)));
    return {{ convert(operator.accumulator, operator.outputs[0], "bits") }};
#else
    return scaled_output(state.fraction, exponent);
#endif
}
