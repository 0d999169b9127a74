{#
Folds whole lines as fold.wgsl does, keeps them in registers meanwhile, and then applies their results to them.
src/plan/strategy/fold/on_chip.rs has a sketch. Teams fill their workgroup, and there is one split.
#}
#set key = traversal
#set apply = operator.formulas.apply
#set held_inputs = operator.formulas.before.inputs | map(attribute="name") | list
#set fed_inputs = key.feeds | map(attribute="1") | list
#include "fold/microtile.wgsl"

#include "fold/team.wgsl"

#if key.teamwork
// Gives every teammate the states of teammate 0, whose place in `passed` the merge has not used.
fn share_with_team(own: array<State, ITEMS>, place: Place) -> array<State, ITEMS> {
    let leader = place.team * select(1u, params.team_size.value, ADJACENT_TEAMMATES);
    if place.teammate == 0u {
#for item in range(key.items)
        passed[{{ item }}u * WORKGROUP + leader] = own[{{ item }}];
#endfor
    }
    workgroupBarrier();
    return array<State, ITEMS>({% for item in range(key.items) %}passed[{{ item }}u * WORKGROUP + leader], {% endfor %});
}
#endif

fn apply_to_microtile(vector: Vector, microtile: Microtile, loaded: Loaded, lines: array<After, ITEMS>) {
#for x in apply.inputs if x.name not in fed_inputs
#if x.name in held_inputs
    let {{ x.name }} = loaded.{{ x.name }};
#else
    let {{ x.name }} = {{ x.name }}_microtile(vector, microtile);
#endif
#endfor
#for item in range(key.items)
#for tap in range(run)
    let values{{ item }}_{{ tap }} = apply_values(
#for x in apply.inputs
#for result, name in key.feeds if name == x.name
        lines[{{ item }}].value{{ result }},
#else
        {{ x.name }}[{{ item }}][{{ tap }}],
#endfor
#endfor
    );
#endfor
#endfor
#for z in key.tapped[-(apply.results | length):]
#set output = loop.index0
#set Element = types[apply.steps[apply.results[output]].type].bits
    {
        let item_stride = params.result_axes[0].strides.{{ z.name }};
        let tap_stride = params.tap_axes[0].strides.{{ z.name }};
#if z.loading == "rows"
#for item in range(key.items)
        if {{ item }}u < vector.items {
            let row = array<{{ Element }}, {{ run }}>({% for tap in range(run) %}values{{ item }}_{{ tap }}.value{{ output }}, {% endfor %});
            {{ z.name }}_write(microtile.{{ z.name }} + {{ item }}u * item_stride, tap_stride, microtile.count, row);
        }
#endfor
#else
#for tap in range(run)
        if {{ tap }}u < microtile.count {
            let row = array<{{ Element }}, {{ key.items }}>({% for item in range(key.items) %}values{{ item }}_{{ tap }}.value{{ output }}, {% endfor %});
            {{ z.name }}_write(microtile.{{ z.name }} + {{ tap }}u * tap_stride, item_stride, vector.items, row);
        }
#endfor
#endif
    }
#endfor
}

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) invocation: u32) {
    let place = find_place(invocation);
    let number = workgroup_number(id) * params.teams_per_workgroup.value + place.team;
    let busy = number < params.vectors;
    let vector = find_vector(select(0u, number, busy));

    // Loads are never skipped, so that they all leave before the first is needed.
#for i in range(key.held)
    let number{{ i }} = place.teammate + {{ i }}u * params.team_size.value;
    let owns{{ i }} = busy & (number{{ i }} < params.microtiles);
    let microtile{{ i }} = find_microtile(vector, select(0u, number{{ i }}, owns{{ i }}));
    let loaded{{ i }} = load_inputs(vector, microtile{{ i }});
#endfor
    var states = identities();
    if owns0 { states = lift_microtile(terms_of(loaded0), microtile0); }
#for i in range(1, key.held)
    if owns{{ i }} { states = combine_items(states, lift_microtile(terms_of(loaded{{ i }}), microtile{{ i }})); }
#endfor
#if key.teamwork
    states = share_with_team(merge_team(states, invocation, place.teammate), place);
#endif
#if outputs
    if busy & (place.teammate == 0u) { store_vector(vector, 0u, states); }
#endif

    let lines = array<After, ITEMS>({% for item in range(key.items) %}after_state(states[{{ item }}]), {% endfor %});
#for i in range(key.held)
    if owns{{ i }} { apply_to_microtile(vector, microtile{{ i }}, loaded{{ i }}, lines); }
#endfor
}
