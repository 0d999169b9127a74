{# Finds vectors and their microtiles. -#}
#from "fold/load.wgsl" import tap_stride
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

struct Vector {
    items: u32,
    // How many taps each item has along each axis.
    taps: array<u32, TAP_RANK>,
    // The position of the first item's first tap, and its offset in each operand.
    position: Count,
#for x in operands if not x.plain and not x.is_twin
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
#for x in operands if not x.plain and not x.is_twin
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
#for x in key.tapped
    {{ x.name }}: u32,
#endfor
    position: Count,
    // The taps of each item. There are none if the microtile lies past the end of a window or of a split.
    count: u32,
}

#if key.skewed
// The whole microtiles of a row start where the vec4s of `z` do. The taps before and after them are its two edges.
//
//     vec4s     |. . x x|x x x x|x x x x|x . . .|
//                edge 0     0       1    edge 1
fn first_edge_len(vector: Vector) -> u32 {
    return (RUN - vector.z % RUN) % RUN;
}

fn microtiles_of(vector: Vector) -> u32 {
    return (vector.taps[0] - first_edge_len(vector)) / RUN;
}

fn find_microtile(vector: Vector, number: u32) -> Microtile {
    var microtile = microtile_at(vector, array(first_edge_len(vector) + number * RUN), RUN);
    // This changes no offset, but shows the compiler that no shift is needed.
#for x in key.tapped if x.in_step
    microtile.{{ x.name }} = microtile.{{ x.name }} / RUN * RUN;
#endfor
    return microtile;
}

// An edge may have no taps, and those after the second have none.
fn find_edge(vector: Vector, number: u32) -> Microtile {
    let last = (vector.taps[0] - first_edge_len(vector)) % RUN;
    let count = select(select(0u, last, number == 1u), first_edge_len(vector), number == 0u);
    return microtile_at(vector, array(select(0u, vector.taps[0] - last, (number == 1u) & (last > 0u))), count);
}
#else
fn microtiles_of(vector: Vector) -> u32 {
    return params.microtiles;
}

fn find_microtile(vector: Vector, number: u32) -> Microtile {
    var at = microtile_coordinates(number, params.microtiles_along);
    at[0] *= RUN;
    return microtile_at(vector, at, select(RUN, min(RUN, vector.taps[0] - at[0]), RAGGED_RUNS));
}
#endif

fn microtile_at(vector: Vector, at: array<u32, TAP_RANK>, count: u32) -> Microtile {
    var microtile = Microtile({% for x in key.tapped %}vector.{{ x.name }}, {% endfor %}vector.position, count);
#for axis in range(key.tap_rank)
#for x in key.tapped
    microtile.{{ x.name }} += at[{{ axis }}] * {{ tap_stride(x, axis) }};
#endfor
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

#if "before" in operator.formulas
#include "fold/inputs.wgsl"
#endif
