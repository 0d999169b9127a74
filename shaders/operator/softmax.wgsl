{#
The statistics of softmax and cross-entropy in one pass. All are relative to the `peak`, the largest term so far, so
that logits far from zero lose nothing.

A peak is never below the lowest finite number, so a term of minus infinity adds 0 to the `sum`. A NaN or a plus
infinity makes that NaN.
#}
#include "lib/real.wgsl"
#set targets = operator.kind.targets
const LOWEST = {{ "U64(0xffffffffu, 0xffefffffu)" if operator.accumulator == "f64" else "0xff7fffffu" }};

fn identity() -> State {
    var state = State();
    // Fast-math would drop a maximum with this number if it could see it.
    state.peak = real_from_bits(LOWEST);
    return state;
}

#if targets
// A class without a share adds nothing, even at an infinite distance.
fn gap_of(share: Real, distance: Real) -> Real {
    return select(share * distance, Real(), share == 0.0);
}

#endif
#if not merges
fn lift(run: {{ Run }}, count: u32, first: Count, step: Count) -> State {
    var state = identity();
#for i in range(run)
    if {{ i }}u < count { state.peak = max(state.peak, real_from_bits(run[{{ i }}].value0)); }
#endfor
#for i in range(run)
    state.sum += select(Real(), call_exp(settled(real_from_bits(run[{{ i }}].value0) - state.peak)), {{ i }}u < count);
#endfor
#if targets == "label"
    var labelled = RealBits();
    var weight = RealBits();
#for i in range(run)
    let is_labelled{{ i }} = (run[{{ i }}].value1 != 0u) & ({{ i }}u < count);
    labelled = select(labelled, run[{{ i }}].value0, is_labelled{{ i }});
    weight = select(weight, run[{{ i }}].value2, is_labelled{{ i }});
#endfor
    state.weight = real_from_bits(weight);
    state.mass = state.weight;
    state.gap = gap_of(state.mass, settled(state.peak - real_from_bits(labelled)));
#elif targets == "shares"
#for i in range(run)
    let share{{ i }} = select(Real(), real_from_bits(run[{{ i }}].value1), {{ i }}u < count);
    state.mass += share{{ i }};
    state.gap += gap_of(share{{ i }}, settled(state.peak - real_from_bits(run[{{ i }}].value0)));
    state.weight += select(Real(), real_from_bits(run[{{ i }}].value2), {{ i }}u < count);
#endfor
#endif
    return state;
}

#endif
fn combine(a: State, b: State) -> State {
    let a_leads = a.peak > b.peak;
    let rise = settled(abs(a.peak - b.peak));
    var state = State();
    state.peak = select(b.peak, a.peak, a_leads);
    state.sum = select(b.sum, a.sum, a_leads) + select(a.sum, b.sum, a_leads) * call_exp(-rise);
#if targets
    state.mass = a.mass + b.mass;
    state.gap = a.gap + b.gap + gap_of(select(a.mass, b.mass, a_leads), rise);
    state.weight = a.weight + b.weight;
#endif
    return state;
}
#for member, type in operator.state

fn result{{ loop.index0 }}(state: State) -> Output{{ loop.index0 }} {
    return real_bits(state.{{ member }});
}
#endfor
