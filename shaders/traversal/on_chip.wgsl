{#
Folds whole lines as fold.wgsl does, keeps them in registers meanwhile, and then applies their results to them.
src/plan/strategy/fold/lines.rs has a sketch.
#}
#from "fold/load.wgsl" import term_at
#set key = traversal
#include "fold/microtile.wgsl"
#include "fold/lines.wgsl"
#include "fold/apply.wgsl"

#set held = key.held + (1 if key.skewed else 0)
const HELD = {{ held }}u;

// The microtiles of one teammate, and then any edge. Those that it lacks have no taps.
struct Held {
    microtiles: array<Microtile, HELD>,
    loaded: array<Loaded, HELD>,
}

// Loads are never skipped, so that they all leave before the first is needed.
fn hold(vector: Vector, teammate: u32) -> Held {
#for i in range(key.held)
    let number{{ i }} = teammate + {{ i }}u * params.team_size.value;
#if i < key.whole
    var microtile{{ i }} = find_microtile(vector, number{{ i }});
    microtile{{ i }}.count = RUN;
    let loaded{{ i }} = load_inputs(vector, microtile{{ i }});
#else
    var microtile{{ i }} = find_microtile(vector, select(0u, number{{ i }}, number{{ i }} < microtiles_of(vector)));
    let loaded{{ i }} = load_inputs(vector, microtile{{ i }});
    if number{{ i }} >= microtiles_of(vector) { microtile{{ i }}.count = 0u; }
#endif
#endfor
#if key.skewed
    let microtile{{ key.held }} = find_edge(vector, teammate);
    var edge = microtile{{ key.held }};
    edge.count = max(edge.count, 1u);
    let loaded{{ key.held }} = load_inputs(vector, edge);
#endif
    return Held(
        array<Microtile, HELD>({% for i in range(held) %}microtile{{ i }}, {% endfor %}),
        array<Loaded, HELD>({% for i in range(held) %}loaded{{ i }}, {% endfor %}),
    );
}

// Lifting several microtiles at once saves combining their states.
fn fold_held(held: Held) -> array<State, ITEMS> {
    var states = identities();
#for together in range(held) | batch(key.lifted)
    let count{{ loop.index0 }} = 0u{% for i in together %} + held.microtiles[{{ i }}].count{% endfor %};
#set count = "count" ~ loop.index0
    if {{ count }} > 0u {
        let lifted = array<State, ITEMS>(
#for item in range(key.items)
            lift(array<{{ Term }}, {{ key.lifted * run }}>(
#for i in together
#for tap in range(run)
                {{ term_at("held.loaded[" ~ i ~ "]", item, tap) }},
#endfor
#endfor
            ), {{ count }}, Count(), Count()),
#endfor
        );
        states = {{ "lifted" if loop.first else "combine_items(states, lifted)" }};
    }
#endfor
    return states;
}

fn normalize_held(vector: Vector, held: Held, invocation: u32, place: Place, busy: bool) {
    let lines = finish_lines(vector, fold_held(held), invocation, place, busy);
#for i in range(held)
    if busy & (held.microtiles[{{ i }}].count > 0u) {
        apply_to_microtile(vector, held.microtiles[{{ i }}], held.loaded[{{ i }}], lines);
    }
#endfor
}

#if "across" in operator.formulas
#include "fold/across.wgsl"
#else
@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) invocation: u32) {
    let place = find_place(invocation);
    let number = workgroup_number(id) * params.teams_per_workgroup.value + place.team;
    let busy = number < params.vectors;
    let vector = vector_or_first(number);
    normalize_held(vector, hold(vector, place.teammate), invocation, place, busy);
#if key.staged
    store_staged(workgroup_number(id) * WORKGROUP, invocation);
#endif
}
#endif
