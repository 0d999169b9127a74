{# Teams merge their states, and store their results. -#}
// The number of an invocation's team in its workgroup, and its own number in that team.
struct Place {
    team: u32,
    teammate: u32,
}

fn find_place(invocation: u32) -> Place {
    if !TEAMWORK { return Place(invocation, 0u); }
    if ADJACENT_TEAMMATES {
        let division = divide(invocation, params.team_size);
        // Invocations left over after the last whole team must not take part in a merge.
        let in_a_team = division.quotient < params.teams_per_workgroup.value;
        return Place(division.quotient, select(WORKGROUP, division.remainder, in_a_team));
    }
    let division = divide(invocation, params.teams_per_workgroup);
    return Place(division.remainder, division.quotient);
}

#if key.teamwork
var<workgroup> passed: array<State, WORKGROUP * ITEMS>;

// Leaves the team's states with teammate 0. In each round, the upper half of those left passes its states to the lower.
fn merge_team(own: array<State, ITEMS>, invocation: u32, teammate: u32) -> array<State, ITEMS> {
    let spacing = select(params.teams_per_workgroup.value, 1u, ADJACENT_TEAMMATES);
    var states = own;
    for (var left = params.team_size.value; left > 1u; left = (left + 1u) / 2u) {
        let lower = (left + 1u) / 2u;
        if (teammate >= lower) & (teammate < left) {
#for item in range(key.items)
            passed[{{ item }}u * WORKGROUP + invocation] = states[{{ item }}];
#endfor
        }
        workgroupBarrier();
        if teammate + lower < left {
            let partner = invocation + lower * spacing;
#for item in range(key.items)
            states[{{ item }}] = combine(states[{{ item }}], passed[{{ item }}u * WORKGROUP + partner]);
#endfor
        }
    }
    return states;
}
#endif

fn store_vector(vector: Vector, split: u32, states: array<State, ITEMS>) {
    let strides = params.result_axes[0].strides;
#for y in outputs
#set output = loop.index0
    let values{{ output }} = array<{{ y.element_type }}, ITEMS>(
#for item in range(key.items)
        finish{{ output }}(states[{{ item }}]),
#endfor
    );
    let at{{ output }} = vector.{{ y.name }} + split * params.split_stride;
    {{ y.name }}_write(at{{ output }}, strides.{{ y.name }}, vector.items, values{{ output }});
#endfor
}
