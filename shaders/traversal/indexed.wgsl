{#
Walks the points of a tile for one pass of an index operation. Each pass is a file in `index/` that defines `visit`.

A point is ITEMS elements of a row that share one index. Rows lie along axis 0, which varies fastest. An invocation
takes TURNS turns that lie WORKGROUP apart, and JOINED neighbouring points in each.

A tile has only part of the axes that indices address, and leaves the indices outside that to other tiles.
#}
#from "lib/coordinates.wgsl" import coordinates
#set key = traversal
#include "lib/row.wgsl"

const WORKGROUP = {{ key.workgroup }}u;
const ITEMS = {{ key.items }}u;
const JOINED = {{ key.joined }}u;
const TURNS = {{ key.turns }}u;
const POINTS = TURNS * JOINED;
const RAGGED = {{ key.ragged | lower }};
const SHORT = {{ key.short | lower }};

{{ coordinates("coordinates_of", key.rank) }}

fn moved(start: Offsets, strides: Offsets, count: u32) -> Offsets {
    var at = start;
#for offset in key.offsets
    at.{{ offset }} += count * strides.{{ offset }};
#endfor
    return at;
}

// From one item of a point to the next.
fn item_strides() -> Offsets {
    return params.axes[0].strides;
}

// Points past the last are not present. They repeat the last, so that loads need no branch.
struct Point {
    present: bool,
    number: u32,
    items: u32,
    coordinates: array<u32, {{ key.rank }}>,
    at: Offsets,
}

// Each point covers `width` coordinates of its row.
fn point_of_width(number: u32, width: u32) -> Point {
    var point: Point;
    point.present = number < params.points;
    point.number = min(number, params.points - 1u);
    point.coordinates = coordinates_of(point.number, params.lens);
    point.coordinates[0] *= width;
    point.items = select(width, min(width, params.row_len - point.coordinates[0]), RAGGED);
    point.at = params.origins;
#for axis in range(key.rank)
    point.at = moved(point.at, params.axes[{{ axis }}].strides, point.coordinates[{{ axis }}]);
#endfor
    return point;
}

// The points of the invocation whose first turn is `first`.
fn nth_point(first: u32, nth: u32) -> Point {
    return point_of_width((first + nth / JOINED * WORKGROUP) * JOINED + nth % JOINED, ITEMS);
}

#if key.skewed
// Moves back a point that would be stored at `offset`, so that only the two ends of its row fill part of a word.
fn in_whole_words(given: Point, offset: u32) -> Point {
    const PER_WORD = {{ 4 // types[operator.input].size }}u;
    let piece = row_piece(offset, params.row_len, given.coordinates[0], ITEMS, PER_WORD);
    var point = given;
    point.present &= piece.count != 0u;
    point.items = max(piece.count, 1u);
    point.at = moved(given.at, item_strides(), min(piece.first, params.row_len - 1u) - given.coordinates[0]);
    return point;
}
#else
fn in_whole_words(given: Point, offset: u32) -> Point {
    return given;
}
#endif

// What an index names. Its offsets add to those of its point, and stay in the tile even if it is not `inside`.
struct Found {
    inside: bool,
    ignored: bool,
    bad: bool,
    at: Offsets,
}

fn along_axis(outer: Found, coordinate: U64, axis: IndexedAxis) -> Found {
    var found = outer;
    let along = u64_sub(coordinate, axis.first);
    found.inside &= select(u64_less(along, axis.len), along.x < axis.len.x, SHORT);
    found.at = moved(found.at, axis.strides, select(0u, along.x, found.inside));
    return found;
}

// Finds the element that has this `place` along a line.
fn locate(place: U64, wanted: bool) -> Found {
    var found = Found(wanted, false, false, Offsets());
    var split = LongDivision(place, U64());
#for axis in range(key.indexed_rank - 1)
    split = u64_divide(split.quotient, params.indexed_axes[{{ axis }}].whole);
    found = along_axis(found, split.remainder, params.indexed_axes[{{ axis }}]);
#endfor
    return along_axis(found, split.quotient, params.indexed_axes[{{ key.indexed_rank - 1 }}]);
}

// The value of a fill.
fn fill_value() -> Input {
#if types[operator.input].size > 4
    return params.constants.scalar;
#else
    return params.constants.scalar.x;
#endif
}

#include "index/" ~ key.pass ~ ".wgsl"

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) invocation: u32) {
#if key.pass in ["partition", "buckets"]
    if workgroup_number(id) < params.workgroups { visit(workgroup_number(id), invocation % WORKGROUP); }
#elif key.pass == "shared"
    visit(workgroup_number(id), invocation);
#else
    visit(workgroup_number(id) * WORKGROUP * TURNS + invocation);
#endif
}
