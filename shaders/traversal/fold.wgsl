{#
Folds taps into results: copies, reductions, and any window. src/plan/strategy/fold/mod.rs has a sketch.

A vector is ITEMS adjacent results, and a microtile is RUN adjacent taps of each. A team of invocations shares out the
microtiles that one vector has in one split, and merges its states in workgroup memory. Axis 0 varies fastest, among
results and among taps.
#}
#set key = traversal
#include "fold/microtile.wgsl"
#include "fold/loop.wgsl"
#include "fold/team.wgsl"

#if key.teamwork
#include "fold/merge.wgsl"

#endif
@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) invocation: u32) {
    let group = divide(workgroup_number(id), params.workgroups_per_split);
    let split = group.quotient;
    let place = find_place(invocation);
    let teams = params.teams_per_workgroup.value;
    let number = group.remainder * teams + place.team;

    // An idle invocation cannot return, since it must reach the barriers.
    let in_a_team = (place.team < teams) & (place.teammate < params.team_size.value);
    let busy = in_a_team & (number < params.vectors) & (split < params.splits.value);
    let vector = find_vector(select(0u, number, busy));
    var states = identities();
    if busy { states = fold_microtiles(vector, split, place.teammate); }
#if key.teamwork
    states = merge_team(states, invocation, place.teammate);
#endif
    if busy & (place.teammate == 0u) { store_vector(vector, split, states); }
}
