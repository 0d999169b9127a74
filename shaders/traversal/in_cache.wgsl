{#
Folds whole lines as fold.wgsl does, then reads them again from the cache and applies their results to them.
src/plan/strategy/fold/lines.rs has a sketch.
#}
#set key = traversal
#include "fold/microtile.wgsl"
#include "fold/loop.wgsl"
#include "fold/lines.wgsl"
#include "fold/apply.wgsl"

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) invocation: u32) {
    let place = find_place(invocation);
    let number = workgroup_number(id) * params.teams_per_workgroup.value + place.team;
    let busy = number < params.vectors;
    let vector = vector_or_first(number);
    var states = identities();
    if busy { states = fold_microtiles(vector, 0u, place.teammate); }
    let lines = finish_lines(vector, states, invocation, place, busy);

    // What was read last is the likeliest to be in the cache, so this goes backwards.
    let step = {{ key.applied_together }}u * params.team_size.value;
    let turns = select(0u, (microtiles_of(vector) + step - 1u - place.teammate) / step, busy);
    for (var turn = turns; turn > 0u; turn--) {
        apply_to_microtiles(vector, place.teammate + (turn - 1u) * step, microtiles_of(vector), lines);
    }
#if key.skewed
    if busy { apply_to_edge(vector, place.teammate, lines); }
#endif
}
