{#
A map whose one input and output run differently through memory. A workgroup reads a box in the order of the input into its
own memory, and writes it from there in the order of the output. src/plan/strategy/transpose.rs has a sketch.
#}
#set key = traversal
#from "lib/coordinates.wgsl" import coordinates
#include "lib/row.wgsl"
#set Element = types[operator.formulas.before.inputs[0].type].bits

const WORKGROUP = {{ key.workgroup }}u;
const RANK = {{ key.extents | length }}u;
const X_ITEMS = {{ key.input.items }}u;
const X_RUN_WORDS = {{ key.run_words }}u;
const X_ROW_RUNS = {{ key.input.row_runs }}u;
const X_RUNS = {{ key.input.runs }}u;
const Y_ITEMS = {{ key.output.items }}u;
const Y_ROW_LEN = {{ key.output.row_len }}u;
const Y_ROW_RUNS = {{ key.output.row_runs }}u;
const Y_RUNS = {{ key.output.runs }}u;
const SKEWED = {{ key.skewed | lower }};
const GAPS = {{ key.gaps | lower }};
const GAP_SHIFT = {{ key.gap_shift }}u;
const HAS_INT64 = {{ features.int64 | lower }};

var<workgroup> held: array<u32, {{ key.words }}>;

// FXC can lose a digit of a number whose low bits it knows. Any device without 64-bit integers may have that compiler.
fn unforeseen(number: u32) -> u32 {
    return select(number + params.zero, number, HAS_INT64);
}

// With gaps, the words that neighbouring invocations read lie in different banks.
fn padded(word: u32) -> u32 {
    return select(word, word + (unforeseen(word) >> GAP_SHIFT), GAPS);
}

#if key.pairs
fn hold_run(number: u32, values: array<U64, X_ITEMS>) {
#for item in range(key.input.items)
    held[padded(number * X_RUN_WORDS + 2u * {{ item }}u)] = values[{{ item }}].x;
    held[padded(number * X_RUN_WORDS + 2u * {{ item }}u + 1u)] = values[{{ item }}].y;
#endfor
}

fn held_element(at: u32) -> U64 {
    return U64(held[padded(2u * at)], held[padded(2u * at + 1u)]);
}
#else
const PER_WORD = X_ITEMS / X_RUN_WORDS;
const BITS = 32u / PER_WORD;

fn hold_run(number: u32, values: array<u32, X_ITEMS>) {
    var words = array<u32, X_RUN_WORDS>();
#for item in range(key.input.items)
    words[{{ item }}u / PER_WORD] |= values[{{ item }}] << ({{ item }}u % PER_WORD * BITS);
#endfor
#for word in range(key.run_words)
    held[padded(number * X_RUN_WORDS + {{ word }}u)] = words[{{ word }}];
#endfor
}

fn held_element(at: u32) -> u32 {
    return (held[padded(at / PER_WORD)] >> (at % PER_WORD * BITS)) & (0xffffffffu >> (32u - BITS));
}
#endif

{{ coordinates("box_coordinates", key.extents | length) }}

struct Box {
    // The offsets of its first element.
    x: u32,
    y: u32,
    // The coordinates from there to the end of the tile, along each axis.
    left: array<u32, RANK>,
}

fn find_box(number: u32) -> Box {
    var start = box_coordinates(number, params.boxes_along);
    var box = Box(params.x.origin, params.y.origin, array<u32, RANK>());
#for extent in key.extents
#set axis = loop.index0
    start[{{ axis }}] *= {{ extent }}u;
    box.x += start[{{ axis }}] * params.axes[{{ axis }}].x_stride;
    box.y += start[{{ axis }}] * params.axes[{{ axis }}].y_stride;
    box.left[{{ axis }}] = params.axes[{{ axis }}].len - start[{{ axis }}];
#endfor
    return box;
}

// A coordinate within the box. Unlike the divisors of `box_coordinates`, these are constants.
fn digit(number: u32, unit: u32, extent: u32, highest: bool) -> u32 {
    return select(number / unit % extent, number / unit, highest);
}

// A run that lies outside the tile repeats another, so that loads need no branch.
fn load_run(box: Box, number: u32) -> array<{{ Element }}, X_ITEMS> {
#set outermost = key.input.in_row | last
    let row_left = box.left[{{ outermost.axis }}] * {{ outermost.unit }}u;
    let stride = params.axes[{{ key.input.in_row[0].axis }}].x_stride;
    let first = min(number % X_ROW_RUNS, (row_left - 1u) / X_ITEMS) * X_ITEMS;
    var at = box.x + first * stride;
#for it in key.input.of_row
    let along{{ it.axis }} = digit(number / X_ROW_RUNS, {{ it.unit }}u, {{ it.extent }}u, {{ loop.last | lower }});
    at += min(along{{ it.axis }}, box.left[{{ it.axis }}] - 1u) * params.axes[{{ it.axis }}].x_stride;
#endfor
    return x_read(at, stride, min(X_ITEMS, row_left - first));
}

struct OutputRow {
    // Where it starts in the output, and in workgroup memory.
    y: u32,
    held: u32,
    // The elements from there to the end of the tile, which may lie beyond the box.
    left: u32,
    in_tile: bool,
}

fn find_output_row(box: Box, number: u32) -> OutputRow {
#set outermost = key.output.in_row | last
    var row = OutputRow(box.y, 0u, box.left[{{ outermost.axis }}] * {{ outermost.unit }}u, true);
#for it in key.output.of_row
    let along{{ it.axis }} = digit(number, {{ it.unit }}u, {{ it.extent }}u, {{ loop.last | lower }});
    row.y += along{{ it.axis }} * params.axes[{{ it.axis }}].y_stride;
    row.held += along{{ it.axis }} * {{ it.held_stride }}u;
    row.in_tile &= along{{ it.axis }} < box.left[{{ it.axis }}];
#endfor
    return row;
}

fn output_element(row: OutputRow, wanted: u32) -> {{ outputs[0].element_type }} {
    // The last run of a skewed row may reach past its end.
    let place = unforeseen(select(wanted, min(wanted, Y_ROW_LEN - 1u), SKEWED));
    var at = row.held;
#for it in key.output.in_row
    at += digit(place, {{ it.unit }}u, {{ it.extent }}u, {{ loop.last | lower }}) * {{ it.held_stride }}u;
#endfor
    return before_values(held_element(at)).value0;
}

fn output_run(row: OutputRow, first: u32) -> array<{{ outputs[0].element_type }}, Y_ITEMS> {
    return array<{{ outputs[0].element_type }}, Y_ITEMS>(
#for item in range(key.output.items)
        output_element(row, first + {{ item }}u),
#endfor
    );
}

fn store_run(box: Box, number: u32) {
    let row = find_output_row(box, number / Y_ROW_RUNS);
    let along = number % Y_ROW_RUNS * Y_ITEMS;
#if key.skewed
    // Runs are words of the output, so that only the two ends of a row are masked.
    let piece = row_piece(row.y, min(row.left, Y_ROW_LEN), along, Y_ITEMS, Y_ITEMS);
    if !row.in_tile | (piece.count == 0u) { return; }
    let values = output_run(row, piece.first);
    if piece.count < Y_ITEMS {
        y_write(row.y + piece.first, 1u, piece.count, values);
    } else {
        // Showing that the word is whole lets the compiler drop the masks.
        y_write((row.y + piece.first) & ~(Y_ITEMS - 1u), 1u, Y_ITEMS, values);
    }
#else
    if row.in_tile & (along < row.left) { y_write(row.y + along, 1u, Y_ITEMS, output_run(row, along)); }
#endif
}

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) invocation: u32) {
    if workgroup_number(id) >= params.boxes { return; }
    let box = find_box(workgroup_number(id));
#for i in range(key.loads)
    let number{{ i }} = invocation + {{ i }}u * WORKGROUP;
    let run{{ i }} = load_run(box, number{{ i }});
#endfor
#for i in range(key.loads)
    if number{{ i }} < X_RUNS { hold_run(number{{ i }}, run{{ i }}); }
#endfor
    workgroupBarrier();
    for (var number = invocation; number < Y_RUNS; number += WORKGROUP) {
        store_run(box, number);
    }
}
