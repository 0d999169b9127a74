{# Merges the states of a team. Needs "fold/passing.wgsl". -#}
// Leaves the team's states with teammate 0. In each round, the upper half of those left passes its states to the lower.
fn merge_team(own: array<State, ITEMS>, invocation: u32, teammate: u32) -> array<State, ITEMS> {
    let spacing = select(params.teams_per_workgroup.value, 1u, ADJACENT_TEAMMATES);
    var states = own;
    for (var left = params.team_size.value; left > 1u; left = (left + 1u) / 2u) {
        let lower = (left + 1u) / 2u;
        if (teammate >= lower) & (teammate < left) { pass_on(invocation, states); }
        workgroupBarrier();
        if teammate + lower < left { states = combine_items(states, passed_by(invocation + lower * spacing)); }
    }
    return states;
}
