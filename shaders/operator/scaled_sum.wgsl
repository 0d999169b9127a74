{# logsumexp and the other p-norms in one pass. Terms are summed relative to the dominant one, so none overflows. #}
#from "lib/convert.wgsl" import convert
#from "lib/order.wgsl" import order
#include "lib/real.wgsl"
#if operator.kind.curve != "exp"
#include "lib/scale.wgsl"
#endif
#set curve = operator.kind.curve
#set real = types[operator.accumulator].real
{{ order(real, curve == "negative_power") }}
// A state has a `peak` and a `sum`. A peak that is not finite is the result by itself, and the sum then holds anything.
#if curve == "exp"
fn term_of(element: Input) -> Real { return value_of(element); }
fn weight(term: Real, peak: Real) -> Real { return real_exp(term - peak); }
#else
fn term_of(element: Input) -> Real { return magnitude(value_of(element)); }
fn weight(term: Real, peak: Real) -> Real {
    let power = real_exp(real_from_bits(params.constants.power) * log_of_ratio(term, peak, 0));
    return select(Real(), select(power, Real(1.0), term == peak), (term > 0.0) & real_is_finite(term));
}
#endif

fn peak_of(key: Key) -> Real {
    return real_from_bits(bits_of_key(key));
}

fn identity() -> State {
    return State({{ "Key()" if curve in ["exp", "negative_power"] else "key_of(RealBits())" }}, Real());
}

fn lift(run: {{ Run }}, count: u32, first: Count, step: Count) -> State {
    let term0 = term_of(run[0]);
    var peak = term0;
    // What `max` makes of a NaN differs between devices, but a sum of magnitudes is NaN just when a term is.
    var witness = term0;
#for i in range(1, run)
    let term{{ i }} = term_of(run[{{ i }}]);
    if {{ i }}u < count {
        peak = {{ "min" if curve == "negative_power" else "max" }}(peak, term{{ i }});
        witness = abs(witness) + abs(term{{ i }});
    }
#endfor
    var state = State(key_of(select(real_bits(peak), REAL_NAN, real_is_nan(witness))), Real());
#for i in range(run)
    if {{ i }}u < count { state.sum += weight(term{{ i }}, peak); }
#endfor
#if curve == "exp"
    // A scan lifts each element by itself, and this spares it an exponential.
    if count == 1u { state.sum = 1.0; }
#endif
    return state;
}

fn combine(a: State, b: State) -> State {
    let peak = key_max(a.peak, b.peak);
    let lesser = key_min(a.peak, b.peak);
    let a_leads = key_equal(a.peak, peak);
    let weight = select(weight(peak_of(lesser), peak_of(peak)), Real(1.0), key_equal(lesser, peak));
    // Key 0 is the infinity whose terms all vanish.
    let carried = select(select(a.sum, b.sum, a_leads) * weight, Real(), key_equal(lesser, Key()));
    return State(peak, select(b.sum, a.sum, a_leads) + carried);
}

fn result0(state: State) -> Output0 {
    let peak = peak_of(state.peak);
#if curve == "exp"
    let bits = real_bits(select(peak, peak + real_log(state.sum), real_is_finite(peak)));
    return {{ convert(real, operator.outputs[0], "bits") }};
#else
    // For a small power, the root of the sum can be far out of range.
    let norm = times_exp(peak, real_divide(real_log(state.sum), real_from_bits(params.constants.power)));
    let ordinary = real_is_finite(peak) & (peak > 0.0);
    return norm_output(select(peak, norm.fraction, ordinary), select(0, norm.exponent, ordinary));
#endif
}
