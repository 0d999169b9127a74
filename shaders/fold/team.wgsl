{# The states of a vector, how teammates pass them on, and how their results are stored. -#}
fn identities() -> array<State, ITEMS> {
    return array<State, ITEMS>({% for item in range(key.items) %}identity(), {% endfor %});
}

fn combine_items(a: array<State, ITEMS>, b: array<State, ITEMS>) -> array<State, ITEMS> {
    return array<State, ITEMS>(
#for item in range(key.items)
        combine(a[{{ item }}], b[{{ item }}]),
#endfor
    );
}

#if key.teamwork
var<workgroup> passed: array<State, WORKGROUP * ITEMS>;

fn pass_on(place: u32, states: array<State, ITEMS>) {
#for item in range(key.items)
    passed[{{ item }}u * WORKGROUP + place] = states[{{ item }}];
#endfor
}

fn passed_by(place: u32) -> array<State, ITEMS> {
    return array<State, ITEMS>({% for item in range(key.items) %}passed[{{ item }}u * WORKGROUP + place], {% endfor %});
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
