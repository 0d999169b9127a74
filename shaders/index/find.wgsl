{# From an index to what it names, or else to the report of a bad one. #}
#from "lib/convert.wgsl" import to_i64
#include "lib/status.wgsl"

const IGNORES = {{ key.ignores | lower }};

fn widened(stored: {{ types[key.index_type].bits }}) -> U64 {
    return {{ to_i64(key.index_type, "stored") }};
}

fn find(index: U64) -> Found {
    let indices = params.indices;
#if key.short
    let sign = u64_from_i32(bitcast<i32>(index.x)).y;
    let place = U64(index.x + (sign & indices.wrap.x), 0u);
    let good = (index.y == sign) & (place.x < indices.len.x);
#else
    let place = select(index, u64_add(index, indices.wrap), index.y >= 0x80000000u);
    let good = u64_less(place, indices.len);
#endif
    let ignored = IGNORES & all(index == indices.ignore);
    var found = locate(place, good & !ignored);
    found.ignored = ignored;
    found.bad = !good & !ignored;
    return found;
}

fn index_of(point: Point) -> U64 {
    return widened(index_read(point.at.index, 0u, 1u)[0]);
}

#if reports
// In row-major order, among the indices as they were given.
fn position_of(point: Point) -> U64 {
    var position = params.indices.first_position;
#for axis in range(key.rank)
    let step{{ axis }} = params.axes[{{ axis }}].position_stride;
    position = u64_add(position, u64_mul(step{{ axis }}, U64(point.coordinates[{{ axis }}], 0u)));
#endfor
    return position;
}

// Reads the indices again, which leaves their registers free while all is well.
fn note_bad_indices(first: u32) {
    for (var nth = 0u; nth < POINTS; nth++) {
        let point = nth_point(first, nth);
        let index = index_of(point);
        if point.present & find(index).bad {
            note_bad_index(position_of(point), index, params.indices.first_round_done != 0u);
        }
    }
}
#endif
