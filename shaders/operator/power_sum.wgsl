{# p-norms for a small whole p. Terms are scaled by a power of two, which is exact, so that none overflows. #}
#include "lib/real.wgsl"
#include "lib/scale.wgsl"
#set p = operator.kind.power

// A state has the `sum` of the powers of `term * 2^-exponent`. An infinity or a NaN stays in it, as no factor is zero.
fn identity() -> State {
    return State(1 - EXPONENT_BIAS, Real());
}

fn lift(run: {{ Run }}, count: u32, first: Count, step: Count) -> State {
    var exponent = -EXPONENT_BIAS;
#for i in range(run)
    let term{{ i }} = select(Real(), magnitude(value_of(run[{{ i }}])), {{ i }}u < count);
    exponent = max(exponent, real_exponent(term{{ i }}));
#endfor
    var state = State(clamp(exponent, 1 - EXPONENT_BIAS, EXPONENT_BIAS - 1), Real());
#for i in range(run)
    let scaled{{ i }} = settled(term{{ i }} * power_of_two(-state.exponent));
    state.sum {{ "+" if i > 0 }}= {{ (["scaled" ~ i] * p) | join(" * ") }};
#endfor
    return state;
}

fn rescaled(state: State, exponent: i32) -> Real {
    return state.sum * power_of_two(max({{ p }} * (state.exponent - exponent), 1 - EXPONENT_BIAS));
}

fn combine(a: State, b: State) -> State {
    let exponent = max(a.exponent, b.exponent);
    return State(exponent, rescaled(a, exponent) + rescaled(b, exponent));
}

fn result0(state: State) -> Output0 {
    let root = {{ "state.sum" if p == 1 else "real_root(state.sum)" if p == 2 else "real_exp(real_divide(real_log(state.sum), Real(" ~ p ~ ".0)))" }};
    let ordinary = real_is_finite(state.sum) & (state.sum > 0.0);
    return norm_output(select(state.sum, root, ordinary), state.exponent);
}
