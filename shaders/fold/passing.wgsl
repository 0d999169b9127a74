{# How teammates pass on the states of a vector. -#}
var<workgroup> passed: array<State, WORKGROUP * ITEMS>;

fn pass_on(place: u32, states: array<State, ITEMS>) {
#for item in range(key.items)
    passed[{{ item }}u * WORKGROUP + place] = states[{{ item }}];
#endfor
}

fn passed_by(place: u32) -> array<State, ITEMS> {
    return array<State, ITEMS>({% for item in range(key.items) %}passed[{{ item }}u * WORKGROUP + place], {% endfor %});
}
