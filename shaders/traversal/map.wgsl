{#
Evaluates a formula for each element. src/plan/strategy/fold/map.rs says which axes count as taps here. Teams share out
microtiles as in fold.wgsl, and have nothing to merge.
#}
#set key = traversal
#include "fold/microtile.wgsl"
#include "fold/apply.wgsl"

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) invocation: u32) {
    let workgroups = params.workgroups_per_split.value * params.splits.value;
    if workgroup_number(id) >= workgroups { return; }
    // The cache still has the end of what the previous kernel read or wrote, so this one goes backwards through memory.
    let group = workgroups - 1u - workgroup_number(id);
#if key.tapped[0].loading == "rows"
    let division = divide(group, params.splits);
    let split = division.remainder;
    let first_team = division.quotient * params.teams_per_workgroup.value;
#else
    let division = divide(group, params.workgroups_per_split);
    let split = division.quotient;
    let first_team = division.remainder * params.teams_per_workgroup.value;
#endif
    let place = find_place(invocation);
    let number = first_team + place.team;
    if (place.teammate < params.team_size.value) & (number < params.vectors) {
        let vector = find_vector(number);
        let start = split * params.microtiles_per_split;
        let end = min(start + params.microtiles_per_split, microtiles_of(vector));
        if start + place.teammate < end { apply_to_microtiles(vector, start + place.teammate, end); }
#if key.skewed
        apply_to_edge(vector, start + place.teammate);
#endif
    }
#if key.staged
    store_staged(first_team, invocation);
#endif
}
