{# Where a microtile lies in each operand, and which of its taps and results are inside the tile. #}
#from "lib/coordinates.wgsl" import coordinates
#if key.any_adaptive
#include "lib/window.wgsl"
#endif
{{ coordinates("microtile_coordinates", key.axes | length) }}
// Where a microtile lies along one axis.
struct Along {
    results: u32,
    // The taps from the first microtile to this one.
    moved: u32,
    // The coordinate of the tap at offset 0. Before the tile it wraps, so one comparison tests both ends.
    start: u32,
}

struct Microtile {
    along: array<Along, RANK>,
    // The position of the tap at offset 0, and where the microtile starts in each operand.
    position: Count,
#for operand in operands
    {{ operand.name }}: u32,
#endfor
}

fn find_along(axis: AxisParams, coordinate: u32, width: u32, ragged: bool) -> Along {
    let first = coordinate * width;
    let moved = coordinate * axis.travel;
    return Along(select(width, min(axis.results - first, width), ragged), moved, axis.origin + moved);
}

fn find_microtile(number: u32) -> Microtile {
    let at = microtile_coordinates(number, params.microtiles_along);
    var microtile: Microtile;
    microtile.position = params.position;
    microtile.x = params.x.origin;
#for y in outputs
    microtile.{{ y.name }} = params.{{ y.name }}.origin;
#for axis in key.axes
#set j = loop.index0
    microtile.{{ y.name }} += at[{{ j }}] * {{ axis.width }}u * params.axes[{{ j }}].strides.{{ y.name }};
#endfor
#endfor
#for axis in key.axes
#set j = loop.index0
    {
        let axis = params.axes[{{ j }}];
#if axis.adaptive
        // With this start, the taps past the window's end fail the same test as those past the tile's.
        let window = adaptive_window(params.windows[{{ j }}], at[{{ j }}]);
        let along = Along(1u, window.first, axis.extent - window.count);
#else
        let along = find_along(axis, at[{{ j }}], {{ axis.width }}u, {{ axis.ragged | lower }});
#endif
        microtile.along[{{ j }}] = along;
        microtile.x += along.moved * axis.strides.x;
#if not operator.positions_in_window
        microtile.position = count_add(microtile.position, count_times(axis.position_stride, along.moved));
#elif axis.adaptive
        microtile.position = count_add(microtile.position, count_times(axis.position_stride, window.skipped));
#endif
    }
#endfor
    return microtile;
}

// A `row` holds the constant coordinates of its first result in the microtile, so these fold to a few instructions.
fn has_row(microtile: Microtile, row: array<u32, RANK>) -> bool {
    var inside = true;
#for axis in key.axes
#if axis.ragged and not loop.first
    inside &= (row[{{ loop.index0 }}] == 0u) | (row[{{ loop.index0 }}] < microtile.along[{{ loop.index0 }}].results);
#endif
#endfor
    return inside;
}

#for y in outputs
fn {{ y.name }}_row_start(microtile: Microtile, row: array<u32, RANK>) -> u32 {
    var at = microtile.{{ y.name }};
#for j in range(1, key.axes | length)
    at += row[{{ j }}] * params.axes[{{ j }}].strides.{{ y.name }};
#endfor
    return at;
}

#endfor
