{# p-norms for a small whole p. Terms are scaled by a power of two, which is exact, so that none overflows. #}
#include "lib/real.wgsl"
#include "lib/scale.wgsl"
const POWER = {{ operator.kind.power }};

// A state has the `sum` of the powers of `term * 2^-exponent`. An infinity or a NaN stays in it, as no factor is zero.
fn identity() -> State {
    return State(1 - EXPONENT_BIAS, Real());
}

fn power_of(term: Real, exponent: i32) -> Real {
    let scaled = settled(term * power_of_two(-exponent));
    var power = scaled;
#for factor in range(1, operator.kind.power)
    power *= scaled;
#endfor
    return power;
}

fn lift(run: {{ Run }}, count: u32, first: Count, step: Count) -> State {
    var largest = Real();
#for i in range(run)
    let term{{ i }} = select(Real(), magnitude(value_of(run[{{ i }}])), {{ i }}u < count);
    largest = max(largest, term{{ i }});
#endfor
    let exponent = scale_exponent(largest);
    var sum = power_of(term0, exponent);
#for i in range(1, run)
    sum += power_of(term{{ i }}, exponent);
#endfor
    return State(exponent, sum);
}

fn rescaled(state: State, exponent: i32) -> Real {
    return state.sum * power_of_two(max(POWER * (state.exponent - exponent), 1 - EXPONENT_BIAS));
}

fn combine(a: State, b: State) -> State {
    let exponent = max(a.exponent, b.exponent);
    return State(exponent, rescaled(a, exponent) + rescaled(b, exponent));
}

fn root_of(sum: Real) -> Real {
    if POWER == 1 { return sum; }
    if POWER == 2 { return real_root(sum); }
    return real_exp(real_divide(real_log(sum), Real(POWER)));
}

fn result0(state: State) -> Output0 {
    let ordinary = real_is_finite(state.sum) & (state.sum > 0.0);
    return norm_output(select(state.sum, root_of(state.sum), ordinary), state.exponent);
}
