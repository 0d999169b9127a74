{#
Folds each segment into its result, or makes one level of the tree that long segments take their middles from.
src/plan/strategy/segments/mod.rs has a sketch. Vectors and teams are those of fold.wgsl.
#}
#from "lib/coordinates.wgsl" import coordinates
#set key = traversal
#set offsets = operands | rejectattr("name", "in", ["starts", "ends", "order", "partials", "status"]) | list
const WORKGROUP = {{ key.workgroup }}u;
const ITEMS = {{ key.items }}u;
const RAGGED_ITEMS = {{ key.ragged_items | lower }};
const ADJACENT_TEAMMATES = {{ key.adjacent_teammates | lower }};

{{ coordinates("vector_coordinates", key.rank) }}

struct Vector {
    // Its segment in the tile, or its node in the level.
    number: u32,
    items: u32,
    partials: u32,
#for x in offsets
    {{ x.name }}: u32,
#endfor
}

fn find_vector(number: u32) -> Vector {
    var at = vector_coordinates(number, params.vectors_along);
    at[0] *= ITEMS;
    var vector: Vector;
    vector.number = at[{{ key.range_axis }}];
    vector.items = select(ITEMS, min(ITEMS, params.axes[0].len - at[0]), RAGGED_ITEMS);
#for x in offsets
    vector.{{ x.name }} = params.{{ x.name }}.origin;
#for axis in range(key.rank)
    vector.{{ x.name }} += at[{{ axis }}] * params.axes[{{ axis }}].strides.{{ x.name }};
#endfor
#endfor
#for axis in range(key.rank)
    vector.partials += at[{{ axis }}] * params.axes[{{ axis }}].partials_stride;
#endfor
    return vector;
}

#include "fold/states.wgsl"
#if key.teamwork
#include "fold/passing.wgsl"
#include "fold/merge.wgsl"
#endif
#include "segments/offsets.wgsl"
#include "segments/range.wgsl"

// An offset as a place in the tile's part of the list.
fn clipped(offset: U64) -> u32 {
    let place = u64_sub(offset, params.list_start);
    let within = select(params.list_len, min(place.x, params.list_len), place.y == 0u);
    return select(within, 0u, u64_less(offset, params.list_start));
}

#if key.makes_nodes
// Whether one segment has all of these taps. No other node is ever read.
fn in_one_segment(taps: Range) -> bool {
    if (clipped(start_of(0u)) > taps.start) | (clipped(end_of(params.segments - 1u)) < taps.end) { return false; }
    var low = 0u;
    for (var left = params.segments; left > 1u; left = (left + 1u) / 2u) {
        let middle = low + left / 2u;
        if clipped(start_of(middle)) <= taps.start { low = middle; }
    }
    return clipped(end_of(low)) >= taps.end;
}

fn range_of(vector: Vector) -> Range {
    let taps = Range(vector.number * params.node_taps, (vector.number + 1u) * params.node_taps);
    if vector.number >= params.unsearched_nodes {
        if !in_one_segment(taps) { return Range(); }
    }
    return taps;
}

fn store(vector: Vector, range: Range, states: array<State, ITEMS>) {
    if range.end == 0u { return; }
#for item in range(key.items)
    if {{ item }}u < vector.items { partials[node_at(vector, params.first_node + vector.number, {{ item }}u)] = states[{{ item }}]; }
#endfor
}
#else
fn range_of(vector: Vector) -> Range {
    return Range(clipped(start_of(vector.number)), clipped(end_of(vector.number)));
}

fn with_carried(vector: Vector, states: array<State, ITEMS>) -> array<State, ITEMS> {
#if key.resumes
    return combine_items(carried_read(vector.carried, params.axes[0].strides.carried, vector.items), states);
#else
    return states;
#endif
}

#if outputs[0].name == "carried"
fn store(vector: Vector, range: Range, states: array<State, ITEMS>) {
#if key.resumes
    if range.start >= range.end { return; }
#endif
    carried_write(vector.carried, params.axes[0].strides.carried, vector.items, with_carried(vector, states));
}
#else
#include "index/update.wgsl"

fn store(vector: Vector, range: Range, states: array<State, ITEMS>) {
    let taps = count_of(u64_sub(end_of(vector.number), start_of(vector.number)));
    var values = array<{{ Term }}, ITEMS>();
    if !count_equal(taps, Count()) {
        let all_states = with_carried(vector, states);
#for item in range(key.items)
        values[{{ item }}] = updated(Input(), all_states[{{ item }}], taps);
#endfor
    }
    y_write(vector.y, params.axes[0].strides.y, vector.items, values);
}
#endif
#endif

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) invocation: u32) {
    let place = divide(invocation, params.{{ "team_size" if key.adjacent_teammates else "teams_per_workgroup" }});
    let team = select(place.remainder, place.quotient, ADJACENT_TEAMMATES);
    let teammate = select(place.quotient, place.remainder, ADJACENT_TEAMMATES);
    let number = workgroup_number(id) * params.teams_per_workgroup.value + team;

    // An idle invocation cannot return, since it must reach the barriers.
    let busy = number < params.vectors;
    let vector = find_vector(select(0u, number, busy));
    var range = Range();
    if busy { range = range_of(vector); }
    var states = fold_range(vector, range, teammate);
#if key.teamwork
    states = merge_team(states, invocation, teammate);
#endif
    if busy & (teammate == 0u) { store(vector, range, states); }
}
