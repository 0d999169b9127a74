{# Finds the microtiles of a scan, loads them, and stores their results. -#}
#from "lib/coordinates.wgsl" import coordinates
#include "lib/row.wgsl"
#set results = outputs | rejectattr("name", "eq", "carry_out") | list

const WORKGROUP = {{ key.workgroup }}u;
const ITEMS = {{ key.items }}u;
const ROWS = {{ key.rows | lower }};
const RAGGED_ITEMS = {{ key.ragged_items | lower }};
const RAGGED_RUNS = {{ key.ragged_runs | lower }};
const SKEWED = {{ key.skewed | lower }};
const REVERSE = {{ key.reverse | lower }};

#include "fold/states.wgsl"

{{ coordinates("vector_coordinates", key.rank) }}

struct Line {
    exists: bool,
    // How many lines of its vector there are, from this one on.
    items: u32,
    // The offset of its first element in each operand.
#for x in operands if not x.is_twin
    {{ x.name }}: u32,
#endfor
}

// A line that does not exist has the offsets of one that does.
fn find_line(vector: u32, item: u32) -> Line {
    var at = vector_coordinates(min(vector, params.vectors - 1u), params.vectors_along);
    let wanted = at[0] * ITEMS + item;
    at[0] = min(wanted, params.axes[0].len - 1u);
    var line: Line;
    line.exists = (vector < params.vectors) & (at[0] == wanted);
    line.items = select(ITEMS, min(ITEMS, params.axes[0].len - at[0]), RAGGED_ITEMS);
#for x in operands if not x.is_twin
    line.{{ x.name }} = params.{{ x.name }}.origin;
#for axis in range(key.rank)
    line.{{ x.name }} += at[{{ axis }}] * params.axes[{{ axis }}].strides.{{ x.name }};
#endfor
#endfor
    return line;
}

// The part of a vector that lies in one split. Its offsets and its position are those of its lowest coordinate.
struct Span {
    len: u32,
    items: u32,
    position: Count,
    x: u32,
#for y in results
    {{ y.name }}: u32,
#endfor
}

fn find_span(vector: u32, split: u32, wanted: bool) -> Span {
    let line = find_line(vector, 0u);
    let met = split * params.split_len;
    let len = min(params.split_len, params.len - met);
    let start = select(met, params.len - met - len, REVERSE);
    return Span(
        select(0u, len, wanted & line.exists),
        line.items,
        count_add(params.position, count_from(start)),
        line.x + start * params.along.x,
#for y in results
        line.{{ y.name }} + start * params.along.{{ y.name }},
#endfor
    );
}

// The run that is met after `met` others. One that lies outside its span is empty, and starts where that does.
fn find_piece(span: Span, met: u32) -> RowPiece {
    let runs = params.steps * params.runs_per_step.value;
    let number = select(met, runs - 1u - met, REVERSE);
    let piece = row_piece(span.y, span.len, number * RUN, RUN, select(1u, RUN, SKEWED));
    if (piece.count == 0u) | (met >= runs) { return RowPiece(0u, 0u); }
    return RowPiece(piece.first, select(RUN, piece.count, RAGGED_RUNS));
}

// Loads are never skipped, so that they all leave before the first is needed.
fn taps_to_load(piece: RowPiece) -> u32 {
    return select(RUN, max(piece.count, 1u), RAGGED_RUNS);
}

// The run of each item.
fn load(span: Span, piece: RowPiece) -> array<{{ Run }}, ITEMS> {
    let at = span.x + piece.first * params.along.x;
#if key.rows
    return array(x_read(at, params.along.x, taps_to_load(piece)));
#else
#for tap in range(run)
    let tap{{ tap }} = x_read(at + min({{ tap }}u, taps_to_load(piece) - 1u) * params.along.x, params.axes[0].strides.x, span.items);
#endfor
    return array<{{ Run }}, ITEMS>(
#for item in range(key.items)
        {{ Run }}({% for tap in range(run) %}tap{{ tap }}[{{ item }}], {% endfor %}),
#endfor
    );
#endif
}

fn position_of(span: Span, piece: RowPiece, tap: u32) -> Count {
    return count_add(span.position, count_from(piece.first + tap));
}

fn totals_of(span: Span, piece: RowPiece, runs: array<{{ Run }}, ITEMS>) -> array<State, ITEMS> {
    if piece.count == 0u { return identities(); }
    return array<State, ITEMS>(
#for item in range(key.items)
        lift(runs[{{ item }}], taps_to_load(piece), position_of(span, piece, 0u), count_from(1u)),
#endfor
    );
}

// The states after one more tap of each run.
fn advanced(states: array<State, ITEMS>, taps: array<{{ Term }}, ITEMS>, position: Count) -> array<State, ITEMS> {
    return array<State, ITEMS>(
#for item in range(key.items)
        combine(states[{{ item }}], lift({{ Run }}({% for tap in range(run) %}taps[{{ item }}], {% endfor %}), 1u, position, Count())),
#endfor
    );
}

// Stores the results of a microtile, from the states of all that is met `before` it. Taps that are missing need
// skipping only where they are met first.
fn store(span: Span, piece: RowPiece, runs: array<{{ Run }}, ITEMS>, before: array<State, ITEMS>) {
    if piece.count == 0u { return; }
    let count = taps_to_load(piece);
    var states = before;
#for tap in (range(run) | reverse if key.reverse else range(run))
#if key.exclusive
    let states{{ tap }} = states;
#endif
    if !REVERSE | ({{ tap }}u < count) {
        let taps = array({% for item in range(key.items) %}runs[{{ item }}][{{ tap }}], {% endfor %});
        states = advanced(states, taps, position_of(span, piece, {{ tap }}u));
    }
#if not key.exclusive
    let states{{ tap }} = states;
#endif
#endfor
#for y in results
#set output = loop.index0
    let at{{ output }} = span.{{ y.name }} + piece.first * params.along.{{ y.name }};
#if key.rows
    {{ y.name }}_write(at{{ output }}, params.along.{{ y.name }}, count, array({% for tap in range(run) %}finish{{ output }}(states{{ tap }}[0]), {% endfor %}));
#else
#for tap in range(run)
    if {{ tap }}u < count {
        let values = array({% for item in range(key.items) %}finish{{ output }}(states{{ tap }}[{{ item }}]), {% endfor %});
        {{ y.name }}_write(at{{ output }} + {{ tap }}u * params.along.{{ y.name }}, params.axes[0].strides.{{ y.name }}, span.items, values);
    }
#endfor
#endif
#endfor
}
