{# The loop in which a teammate loads its microtiles and folds them. -#}
#from "fold/load.wgsl" import load, term_at

// The run of each item. Taps and items that are missing repeat others.
#if "before" in operator.formulas
fn load_microtile(vector: Vector, microtile: Microtile) -> array<{{ Taken }}, ITEMS> {
    let loaded = load_inputs(vector, microtile);
    return array<{{ Taken }}, ITEMS>(
#for item in range(key.items)
        {{ Taken }}(
#for tap in range(run)
            {{ term_at("loaded", item, tap) }},
#endfor
        ),
#endfor
    );
}
#else
{{ load("load_microtile", key.tapped[0], Taken) }}
#endif

fn lift_microtile(runs: array<{{ Taken }}, ITEMS>, microtile: Microtile) -> array<State, ITEMS> {
    let count = taps_to_load(microtile);
    let item_step = params.result_axes[0].position_stride;
    let tap_step = params.tap_axes[0].position_stride;
    var states = array<State, ITEMS>(
#for item in range(key.items)
        take(runs[{{ item }}], count, moved_on(microtile.position, {{ item }}u, item_step), tap_step),
#endfor
    );
    if is_empty(microtile) { states = identities(); }
    return states;
}

#macro fold_together(name, count, whole)
fn {{ name }}(vector: Vector, first: u32, end: u32) -> array<State, ITEMS> {
#for i in range(count)
    let number{{ i }} = first + {{ i }}u * params.team_size.value;
    var microtile{{ i }} = find_microtile(vector, number{{ i }});
#if whole
    microtile{{ i }}.count = RUN;
#elif i > 0
    if number{{ i }} >= end { microtile{{ i }}.count = 0u; }
#endif
    let runs{{ i }} = load_microtile(vector, microtile{{ i }});
#endfor
    var states = lift_microtile(runs0, microtile0);
#for i in range(1, count)
    states = combine_items(states, lift_microtile(runs{{ i }}, microtile{{ i }}));
#endfor
    return states;
}
#endmacro

// These load a teammate's next few microtiles, and then fold them. `fold_whole` is for where no tap is missing.
{{ fold_together("fold_any", key.unroll, false) }}
#if key.whole_unroll
{{ fold_together("fold_whole", key.whole_unroll, true) }}
#endif

// Folds the microtiles that fall to one teammate in one split.
fn fold_microtiles(vector: Vector, split: u32, teammate: u32) -> array<State, ITEMS> {
#if key.one_microtile
    return fold_any(vector, 0u, 1u);
#else
    let team_size = params.team_size.value;
    let start = split * params.microtiles_per_split;
    let end = min(start + params.microtiles_per_split, microtiles_of(vector));
    var states = identities();
    var number = start + teammate;
#if key.whole_unroll
    const WHOLE_UNROLL = {{ key.whole_unroll }}u;
    let whole_end = select(end, min(end, vector.taps[0] / RUN), RAGGED_RUNS);
    for (; number + (WHOLE_UNROLL - 1u) * team_size < whole_end; number += WHOLE_UNROLL * team_size) {
        states = combine_items(states, fold_whole(vector, number, end));
    }
#endif
    for (; number < end; number += UNROLL * team_size) {
        states = combine_items(states, fold_any(vector, number, end));
    }
#if key.skewed
    let edge = find_edge(vector, teammate);
    if edge.count > 0u { states = combine_items(states, lift_microtile(load_microtile(vector, edge), edge)); }
#endif
    return states;
#endif
}
