{#
Folds taps into results: copies, reductions, and any window. src/plan/strategy/fold/mod.rs has a sketch.

A vector is ITEMS adjacent results, and a microtile is RUN adjacent taps of each. A team of invocations shares out the
microtiles that one vector has in one split, and merges its states in workgroup memory. Axis 0 varies fastest, among
results and among taps.
#}
#set key = traversal
#from "lib/coordinates.wgsl" import coordinates
#if key.windowed
#include "lib/window.wgsl"
#endif

const WORKGROUP = {{ key.workgroup }}u;
const ITEMS = {{ key.items }}u;
const TAP_RANK = {{ key.tap_rank }}u;
const UNROLL = {{ key.unroll }}u;
const WINDOWED = {{ key.windowed | lower }};
const RAGGED_ITEMS = {{ key.ragged_items | lower }};
const RAGGED_RUNS = {{ key.ragged_runs | lower }};
const TEAMWORK = {{ key.teamwork | lower }};
const ADJACENT_TEAMMATES = {{ key.adjacent_teammates | lower }};
const POSITIONS_IN_WINDOW = {{ operator.positions_in_window | lower }};

{{ coordinates("vector_coordinates", key.result_rank) }}
{{ coordinates("microtile_coordinates", key.tap_rank) }}

struct Vector {
    items: u32,
    // How many taps each item has along each axis.
    taps: array<u32, TAP_RANK>,
    // The position of the first item's first tap, and its offset in each operand.
    position: Count,
#for x in operands if not x.plain
    {{ x.name }}: u32,
#endfor
}

fn find_vector(number: u32) -> Vector {
    var at = vector_coordinates(number, params.vectors_along);
    at[0] *= ITEMS;
    var vector: Vector;
    vector.items = select(ITEMS, min(ITEMS, params.result_axes[0].len - at[0]), RAGGED_ITEMS);
    vector.position = params.position;
#for axis in range(key.result_rank)
    vector.position = moved_on(vector.position, at[{{ axis }}], params.result_axes[{{ axis }}].position_stride);
#endfor
#for x in operands if not x.plain
    vector.{{ x.name }} = params.{{ x.name }}.origin;
#for axis in range(key.result_rank)
    vector.{{ x.name }} += at[{{ axis }}] * params.result_axes[{{ axis }}].strides.{{ x.name }};
#endfor
#endfor
#for axis in range(key.tap_rank)
    vector.taps[{{ axis }}] = params.tap_axes[{{ axis }}].len;
#endfor
#for window in key.windows
    {
        let windows = params.windows[{{ loop.index0 }}];
        let result = at[{{ window.result_axis }}];
#if window.rule == "sliding"
        let window = sliding_window(windows, result);
#elif window.rule == "adaptive"
        let window = adaptive_window(windows, result);
#else
        let sample = {{ window.samples }}_read(vector.{{ window.samples }}, 0u, 1u)[0];
        let window = fractional_window(windows, result, sample);
#endif
        let axis = params.tap_axes[{{ window.tap_axis }}];
        let before = select(window.first, window.skipped, POSITIONS_IN_WINDOW);
        vector.x += window.first * axis.pitch;
        vector.position = moved_on(vector.position, before, axis.position_pitch);
        vector.taps[{{ window.tap_axis }}] = window.count;
    }
#endfor
    return vector;
}

fn moved_on(position: Count, steps: u32, stride: Count) -> Count {
    return count_add(position, count_times(stride, steps));
}

struct Microtile {
    // The offset and the position of its first tap.
    x: u32,
    position: Count,
    // The taps of each item. There are none if the microtile lies past the end of a window or of a split.
    count: u32,
}

fn find_microtile(vector: Vector, number: u32) -> Microtile {
    var at = microtile_coordinates(number, params.microtiles_along);
    at[0] *= RUN;
    var microtile = Microtile(vector.x, vector.position, select(RUN, min(RUN, vector.taps[0] - at[0]), RAGGED_RUNS));
#for axis in range(key.tap_rank)
    microtile.x += at[{{ axis }}] * params.tap_axes[{{ axis }}].stride;
    microtile.position = moved_on(microtile.position, at[{{ axis }}], params.tap_axes[{{ axis }}].position_stride);
#endfor
#for window in key.windows
    if at[{{ window.tap_axis }}] >= vector.taps[{{ window.tap_axis }}] { microtile.count = 0u; }
#endfor
    return microtile;
}

const MAY_BE_EMPTY = WINDOWED || UNROLL > 1u;

fn is_empty(microtile: Microtile) -> bool {
    return MAY_BE_EMPTY & (microtile.count == 0u);
}

// Loads are never skipped, so that they all leave before the first is needed. An empty microtile reads one tap at the
// origin of the tile instead.
fn taps_to_load(microtile: Microtile) -> u32 {
    return select(microtile.count, max(microtile.count, 1u), MAY_BE_EMPTY);
}

// The run of each item. Taps and items that are missing repeat others.
fn load_microtile(vector: Vector, microtile: Microtile) -> array<{{ Taken }}, ITEMS> {
    let at = select(microtile.x, params.x.origin, is_empty(microtile));
    let count = taps_to_load(microtile);
    let item_stride = params.result_axes[0].strides.x;
    let tap_stride = params.tap_axes[0].stride;
#if key.loading == "rows"
    return array<{{ Taken }}, ITEMS>(
#for item in range(key.items)
        x_read(at + min({{ item }}u, vector.items - 1u) * item_stride, tap_stride, count),
#endfor
    );
#elif key.loading == "columns"
#for tap in range(run)
    let row{{ tap }} = x_read(at + min({{ tap }}u, count - 1u) * tap_stride, item_stride, vector.items);
#endfor
    return array<{{ Taken }}, ITEMS>(
#for item in range(key.items)
        {{ Taken }}({% for tap in range(run) %}row{{ tap }}[{{ item }}], {% endfor %}),
#endfor
    );
#else
    let dense = x_read(at, 1u, vector.items * count);
    return array<{{ Taken }}, ITEMS>(
#for places in key.dense_places
        {{ Taken }}({% for place in places %}dense[{{ place }}], {% endfor %}),
#endfor
    );
#endif
}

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
    let end = min(start + params.microtiles_per_split, params.microtiles);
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
    return states;
#endif
}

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

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) invocation: u32) {
    let group = divide(workgroup_number(id), params.workgroups_per_split);
    let split = group.quotient;
    let place = find_place(invocation);
    let teams = params.teams_per_workgroup.value;
    let number = group.remainder * teams + place.team;

    // An idle invocation cannot return, since it must reach the barriers.
    let in_a_team = (place.team < teams) & (place.teammate < params.team_size.value);
    let busy = in_a_team & (number < params.vectors) & (split < params.splits);
    let vector = find_vector(select(0u, number, busy));
    var states = identities();
    if busy { states = fold_microtiles(vector, split, place.teammate); }
#if key.teamwork
    states = merge_team(states, invocation, place.teammate);
#endif
    if busy & (place.teammate == 0u) { store_vector(vector, split, states); }
}
