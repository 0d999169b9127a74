{# Gives all of a team the results of its lines. Teams fill their workgroup. -#}
#include "fold/team.wgsl"

// An idle team takes the first line, since it must reach the barriers.
fn vector_or_first(number: u32) -> Vector {
    return find_vector(select(0u, number, number < params.vectors));
}

#if key.teamwork
{# Small states are cheap to combine, so that barriers take most of the time. #}
#set fan_in = 8 if operator.state | length <= 2 and key.items == 1 else 4
// States lie in workgroup memory with the teams interleaved, so each round keeps only the first few warps busy.
fn merge_for_all(own: array<State, ITEMS>, invocation: u32, place: Place) -> array<State, ITEMS> {
    let teams = params.teams_per_workgroup.value;
    pass_on(place.teammate * teams + place.team, own);
    workgroupBarrier();
    for (var left = WORKGROUP; left > teams; left /= {{ fan_in }}u) {
        let kept = max(left / {{ fan_in }}u, teams);
        if invocation < kept {
            var states = passed_by(invocation);
#for i in range(1, fan_in)
            if {{ i }}u * kept < left { states = combine_items(states, passed_by(invocation + {{ i }}u * kept)); }
#endfor
            pass_on(invocation, states);
        }
        workgroupBarrier();
    }
    return passed_by(place.team);
}

#endif

// Also stores the statistics that the caller wants, unless the team is idle.
fn finish_lines(vector: Vector, own: array<State, ITEMS>, invocation: u32, place: Place, busy: bool) -> array<After, ITEMS> {
    let states = {{ "merge_for_all(own, invocation, place)" if key.teamwork else "own" }};
#if outputs
    if busy & (place.teammate == 0u) { store_vector(vector, 0u, states); }
#endif
    return array<After, ITEMS>({% for item in range(key.items) %}after_state(states[{{ item }}]), {% endfor %});
}
