{# Finds vectors and their microtiles, loads those, and lifts them into states. -#}
#from "fold/load.wgsl" import load, tap_stride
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
#for x in key.tapped
    {{ x.name }}: u32,
#endfor
    position: Count,
    // The taps of each item. There are none if the microtile lies past the end of a window or of a split.
    count: u32,
}

fn find_microtile(vector: Vector, number: u32) -> Microtile {
    var at = microtile_coordinates(number, params.microtiles_along);
    at[0] *= RUN;
    var microtile = Microtile({% for x in key.tapped %}vector.{{ x.name }}, {% endfor %}vector.position, select(RUN, min(RUN, vector.taps[0] - at[0]), RAGGED_RUNS));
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
#else
// The run of each item. Taps and items that are missing repeat others.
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
