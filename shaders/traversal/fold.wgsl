{#
Folds taps into results: copies, reductions, and any window. src/plan/strategy/fold/mod.rs has a sketch.

A vector is ITEMS adjacent results, and a microtile is RUN adjacent taps of each. A team of invocations shares out the
microtiles that one vector has in one split, and merges its states in workgroup memory. Axis 0 varies fastest, among
results and among taps.
#}
#set key = traversal
#include "fold/microtile.wgsl"

#macro fold_together(name, count, whole)
fn {{ name }}(vector: Vector, first: u32, end: u32) -> array<State, ITEMS> {
#for i in range(count)
    let number{{ i }} = first + {{ i }}u * params.team_size.value;
    var microtile{{ i }} = find_microtile(vector, number{{ i }});
#if whole
    microtile{{ i }}.count = RUN;
#elif i > 0
    if number{{ i }} >= end { microtile{{ i }}.count = 0u; }
#endif
    let runs{{ i }} = load_microtile(vector, microtile{{ i }});
#endfor
    var states = lift_microtile(runs0, microtile0);
#for i in range(1, count)
    states = combine_items(states, lift_microtile(runs{{ i }}, microtile{{ i }}));
#endfor
    return states;
}
#endmacro

// These load a teammate's next few microtiles, and then fold them. `fold_whole` is for where no tap is missing.
{{ fold_together("fold_any", key.unroll, false) }}
#if key.whole_unroll
{{ fold_together("fold_whole", key.whole_unroll, true) }}
#endif

// Folds the microtiles that fall to one teammate in one split.
fn fold_microtiles(vector: Vector, split: u32, teammate: u32) -> array<State, ITEMS> {
#if key.one_microtile
    return fold_any(vector, 0u, 1u);
#else
    let team_size = params.team_size.value;
    let start = split * params.microtiles_per_split;
    let end = min(start + params.microtiles_per_split, params.microtiles);
    var states = identities();
    var number = start + teammate;
#if key.whole_unroll
    const WHOLE_UNROLL = {{ key.whole_unroll }}u;
    let whole_end = select(end, min(end, vector.taps[0] / RUN), RAGGED_RUNS);
    for (; number + (WHOLE_UNROLL - 1u) * team_size < whole_end; number += WHOLE_UNROLL * team_size) {
        states = combine_items(states, fold_whole(vector, number, end));
    }
#endif
    for (; number < end; number += UNROLL * team_size) {
        states = combine_items(states, fold_any(vector, number, end));
    }
    return states;
#endif
}

#include "fold/team.wgsl"

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) invocation: u32) {
    let group = divide(workgroup_number(id), params.workgroups_per_split);
    let split = group.quotient;
    let place = find_place(invocation);
    let teams = params.teams_per_workgroup.value;
    let number = group.remainder * teams + place.team;

    // An idle invocation cannot return, since it must reach the barriers.
    let in_a_team = (place.team < teams) & (place.teammate < params.team_size.value);
    let busy = in_a_team & (number < params.vectors) & (split < params.splits);
    let vector = find_vector(select(0u, number, busy));
    var states = identities();
    if busy { states = fold_microtiles(vector, split, place.teammate); }
#if key.teamwork
    states = merge_team(states, invocation, place.teammate);
#endif
    if busy & (place.teammate == 0u) { store_vector(vector, split, states); }
}
