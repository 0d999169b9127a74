{#
An operator has a `State`, whose members are listed in src/kernel/operator.rs, and defines

    fn identity() -> State
    fn lift(run: Run, count: u32, first: Count, step: Count) -> State
    fn combine(a: State, b: State) -> State
    fn result0(state: State) -> Output0, and result1 and so on for further outputs

`lift` folds the first `count` elements of a run, at least one, whose positions are `first + i * step`. An operator
that gains nothing from seeing a whole run defines `lift_one` and includes "operator/lift_each.wgsl". `combine` must
not depend on the order of its arguments, except by rounding.
An operator that `takes_all_terms` gets runs of `Before`, the results of a formula. It has no `lift` if it `merges`.

Traversals call `take` and `finish0`, which stand in for `lift` and `result0` when states are merged or emitted.
#}
#for output in operator.outputs
alias Output{{ loop.index0 }} = {{ types[output].bits | upper }};
#endfor

struct State {
#for name, type in operator.state
    {{ name }}: {{ type.name }},
#endfor
}

#include "operator/" ~ operator.shader ~ ".wgsl"
#if operator.formulas
#include "formula/formulas.wgsl"
#endif

#if merges
// A position in a part of a window counts from the start of that part.
fn from_start(part: State, start: Count) -> State {
    var state = part;
#if operator.positions_in_window
    if !count_equal(state.position, identity().position) { state.position = count_add(state.position, start); }
#endif
    return state;
}

fn take(run: {{ Taken }}, count: u32, first: Count, step: Count) -> State {
    var state = from_start(run[0], first);
#for i in range(1, run)
    if {{ i }}u < count { state = combine(state, from_start(run[{{ i }}], count_add(first, count_times(step, {{ i }}u)))); }
#endfor
    return state;
}
#else
fn take(run: {{ Taken }}, count: u32, first: Count, step: Count) -> State {
    return lift(run, count, first, step);
}
#endif

#if operator.repeated
// The state of the same taps `repeats` times over, by doubling.
fn repeated(once: State) -> State {
    var total = identity();
    var power = once;
    for (var rest = params.constants.repeats; any(rest != U64()); rest = u64_shr(rest, 1u)) {
        if (rest.x & 1u) == 1u { total = combine(total, power); }
        power = combine(power, power);
    }
    return total;
}

#endif
#if "after" in operator.formulas
fn after_state(state: State) -> After {
    return after_values({% for x in operator.formulas.after.inputs %}result{{ x.number }}(state), {% endfor %});
}

#endif
#for x in outputs
fn finish{{ loop.index0 }}(state: State) -> {{ x.element_type }} {
#if x.element_type == "State"
    return state;
#elif "after" in operator.formulas
    return after_state(state).value{{ loop.index0 }};
#else
    return result{{ loop.index0 }}({{ "repeated(state)" if operator.repeated else "state" }});
#endif
}

#endfor
