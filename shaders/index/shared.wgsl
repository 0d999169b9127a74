{#
Folds the sources of a few short lines into cells in workgroup memory, and then stores those lines in order.

A workgroup holds a box: one piece of each line of a point. It loads its indices in runs that follow the list, or else
lie across the lines.

Each cell has a mark, which is 0 unless an index names it:

| Operator | Mark |
| --- | --- |
| a copy | the place in the list of the last source, and below that its line |
| an extreme | the word of `cell.wgsl` |
| an integer sum | the number of the terms |
| a float sum | that number for a mean, below a byte with the largest exponent, which a first pass finds |

The total of a sum is in two further words.
#}
#include "index/find.wgsl"
#set Bits = types[operator.input].bits
#set kind = operator.kind.name
#set sums = kind == "sum" or kind == "integer"

const CELLS = {{ key.cells }}u;
const NO_CELL = CELLS;
const LOADED = {{ key.loaded }}u;
const STORED = {{ key.stored }}u;
const LOADS_ACROSS = {{ key.across | lower }};
const STORES_ACROSS = {{ (key.rows == "across") | lower }};
const STORES_JOINED = {{ (key.rows == "joined") | lower }};
const SKEWED_ROWS = {{ key.skewed_rows | lower }};

var<workgroup> marks: array<atomic<u32>, CELLS>;
#if sums
var<workgroup> lows: array<atomic<u32>, CELLS>;
var<workgroup> highs: array<atomic<u32>, CELLS>;
#endif

// The elements `first..first + len` of so many `lines`, of which the first is `at` these offsets.
struct Box {
    at: Offsets,
    lines: u32,
    first: u32,
    len: u32,
}

// The cells of one stored item lie side by side, which spares the stores bank conflicts.
fn cell_of(element: u32) -> u32 {
    return element % STORED * (CELLS / STORED) + element / STORED;
}

// Turns a pair (along the lines or lists, across them) into (along the rows, across them), and back.
fn swapped_if(pair: vec2<u32>, across: bool) -> vec2<u32> {
    return select(pair, pair.yx, across);
}

// A run of sources. For a copy, their values are their marks.
struct Sources {
    cells: array<u32, LOADED>,
#if kind == "move"
    values: array<u32, LOADED>,
#else
    values: array<{{ Bits }}, LOADED>,
#endif
}

// `place` is that in the list, and the line.
fn named_cell(box: Box, index: U64, place: vec2<u32>, present: bool) -> u32 {
    let found = find(index);
    let along = found.at.along - box.first;
    let cell = cell_of(place.y * params.line_cells + along * params.element_cells);
    return select(NO_CELL, cell, present & found.inside & (along < box.len));
}

// Runs past the last have no cells.
fn load_sources(box: Box, number: u32) -> Sources {
    let lens = swapped_if(vec2(params.list_len, box.lines), LOADS_ACROSS);
    let split = divide(number, params.row_loads);
    let wanted = vec2(split.remainder * LOADED, split.quotient);
    let first = min(wanted, lens - 1u);
    let count = min(LOADED, lens.x - first.x);
    let present = all(wanted == first);

    var sources: Sources;
    let index_strides = swapped_if(vec2(params.index_list_stride, item_strides().index), LOADS_ACROSS);
    let index_at = box.at.index + first.x * index_strides.x + first.y * index_strides.y;
    let indices = index_read(index_at, index_strides.x, count);
#if kind != "move"
    let source_strides = swapped_if(vec2(params.source_list_stride, item_strides().source), LOADS_ACROSS);
    let source_at = box.at.source + first.x * source_strides.x + first.y * source_strides.y;
    sources.values = source_read(source_at, source_strides.x, count);
#endif
#for i in range(key.loaded)
    let place{{ i }} = swapped_if(first + vec2({{ i }}u, 0u), LOADS_ACROSS);
    sources.cells[{{ i }}] = named_cell(box, widened(indices[{{ i }}]), place{{ i }}, present & ({{ i }}u < count));
#if kind == "move"
    sources.values[{{ i }}] = (place{{ i }}.x + 1u) * CELLS + place{{ i }}.y;
#endif
#endfor
    return sources;
}

// Atomics on one cell queue up. So a source whose cell is that of the next, as in a sorted list, joins that one first.
fn joins_next(sources: Sources, item: u32) -> bool {
    let next = min(item + 1u, LOADED - 1u);
    return !LOADS_ACROSS & (item != next) & (sources.cells[item] == sources.cells[next]);
}

// Each operator defines `new_element` for a cell that is marked, and `mark_of` or `total_of_source` or both.
#if kind == "move"
fn mark_of(value: u32) -> u32 {
    return value;
}

fn new_element(box: Box, old: Input, cell: u32, mark: u32) -> Input {
#if key.has_source
    let winner = (max(mark / CELLS, 1u) - 1u) * params.source_list_stride + mark % CELLS * item_strides().source;
    return source_read(box.at.source + winner, 0u, 1u)[0];
#else
    return fill_value();
#endif
}
#elif kind == "extreme"
#include "index/update.wgsl"
#include "index/cell.wgsl"

fn mark_of(value: Input) -> u32 {
    return word_of(lift({{ Run }}(value), 1u, Count(), Count()));
}

fn new_element(box: Box, old: Input, cell: u32, mark: u32) -> Input {
    return updated(old, state_of(mark), count_from(1u));
}
#elif kind == "integer"
#include "index/update.wgsl"

fn total_of_source(value: Input, cell: u32) -> U64 {
    return lift({{ Run }}(value), 1u, Count(), Count()).total;
}

fn new_element(box: Box, old: Input, cell: u32, mark: u32) -> Input {
    return updated(old, State(total_in(cell)), terms_in(mark));
}
#else
#include "index/update.wgsl"
#include "lib/fixed_point.wgsl"

fn mark_of(value: Input) -> u32 {
    return exponent_of(real_bits(value_of(value))) << 24u;
}

fn total_of_source(value: Input, cell: u32) -> U64 {
    return fixed_term(real_bits(value_of(value)), atomicLoad(&marks[cell % CELLS]) >> 24u);
}

fn new_element(box: Box, old: Input, cell: u32, mark: u32) -> Input {
    return updated(old, State(total_of_fixed(total_in(cell), mark >> 24u)), terms_in(mark));
}
#endif

#if kind != "integer"
// Marks a cell with a source and those that have `joined` it, or else returns their mark for the next.
fn mark_cell(sources: Sources, item: u32, joined: u32) -> u32 {
    let mark = max(mark_of(sources.values[item]), joined);
    let joins = joins_next(sources, item);
    if (sources.cells[item] != NO_CELL) & !joins { atomicMax(&marks[sources.cells[item]], mark); }
    return select(0u, mark, joins);
}

fn mark_cells(sources: Sources) {
    var joined = 0u;
#for i in range(key.loaded)
    joined = mark_cell(sources, {{ i }}u, joined);
#endfor
}
#endif

#if sums
fn total_in(cell: u32) -> U64 {
    return U64(atomicLoad(&lows[cell]), atomicLoad(&highs[cell]));
}

fn terms_in(mark: u32) -> Count {
    return count_from(max(mark & 0xffffffu, 1u));
}

// As `mark_cell`. What has joined is a total and the number of its terms.
fn add_to_cell(sources: Sources, item: u32, term: U64, joined: vec3<u32>) -> vec3<u32> {
    let sum = vec3(u64_add(term, joined.xy), joined.z + 1u);
    let cell = sources.cells[item];
    let joins = joins_next(sources, item);
    if (cell != NO_CELL) & !joins {
        let before = atomicAdd(&lows[cell], sum.x);
        atomicAdd(&highs[cell], sum.y + u32(before + sum.x < before));
#if key.update.mean or kind == "integer"
        atomicAdd(&marks[cell], sum.z);
#endif
    }
    return select(vec3(0u), sum, joins);
}

fn add_to_cells(sources: Sources) {
#for i in range(key.loaded)
    let term{{ i }} = total_of_source(sources.values[{{ i }}], sources.cells[{{ i }}]);
#endfor
    var joined = vec3(0u);
#for i in range(key.loaded)
    joined = add_to_cell(sources, {{ i }}u, term{{ i }}, joined);
#endfor
}
#endif

fn element_to_store(box: Box, old: Input, cell: u32, mark: u32) -> Input {
    return select(old, new_element(box, old, cell, mark), mark != 0u);
}

fn store_box(box: Box, invocation: u32) {
    var lens = swapped_if(vec2(box.len, box.lines), STORES_ACROSS);
    if STORES_JOINED { lens = vec2(box.len * box.lines, 1u); }
    let line_stride = params.indexed_axes[0].strides.table;
    let strides = swapped_if(vec2(line_stride, item_strides().table), STORES_ACROSS);
    let failed = check_failed();
    for (var number = invocation; number < lens.y * params.row_stores.value; number += WORKGROUP) {
        let split = divide(number, params.row_stores);
        let row = box.at.table + box.first * line_stride + split.quotient * strides.y;
        var piece = RowPiece(split.remainder * STORED, STORED);
        if SKEWED_ROWS { piece = row_piece(row, lens.x, piece.first, STORED, STORED); }
        if piece.first >= lens.x { continue; }
        let first_cell = split.quotient * params.row_cells + piece.first;
        let at = row + piece.first * strides.x;
        var any_mark = 0u;
#for item in range(key.stored)
        let cell{{ item }} = cell_of(first_cell + min({{ item }}u, piece.count - 1u));
        let mark{{ item }} = select(atomicLoad(&marks[cell{{ item }}]), 0u, failed);
        any_mark |= mark{{ item }};
#endfor
#if key.clears
        let old = array<{{ Bits }}, STORED>();
#else
        if any_mark == 0u { continue; }
        let old = table_read(at, strides.x, piece.count);
#endif
        table_write(at, strides.x, piece.count, array<{{ Bits }}, STORED>(
#for item in range(key.stored)
            element_to_store(box, old[{{ item }}], cell{{ item }}, mark{{ item }}),
#endfor
        ));
    }
}

fn fold_box(box: Box, invocation: u32) {
    let runs = select(box.lines, params.list_len, LOADS_ACROSS) * params.row_loads.value;
    // The first run arrives while the cells are cleared, and serves both passes.
    let held = load_sources(box, invocation);
    for (var cell = invocation; cell < CELLS; cell += WORKGROUP) {
        atomicStore(&marks[cell], 0u);
#if sums
        atomicStore(&lows[cell], 0u);
        atomicStore(&highs[cell], 0u);
#endif
    }
    workgroupBarrier();
#if kind != "integer"
    mark_cells(held);
    for (var number = invocation + WORKGROUP; number < runs; number += WORKGROUP) {
        mark_cells(load_sources(box, number));
    }
    workgroupBarrier();
#endif
#if sums
    add_to_cells(held);
    for (var number = invocation + WORKGROUP; number < runs; number += WORKGROUP) {
        add_to_cells(load_sources(box, number));
    }
    workgroupBarrier();
#endif
}

fn visit(number: u32, invocation: u32) {
    let split = divide(number, params.pieces);
    if split.quotient < params.points {
        let point = point_of_width(split.quotient, params.box_lines);
        let first = split.remainder * params.piece_len;
        let box = Box(point.at, point.items, first, min(params.piece_len, params.indexed_axes[0].len.x - first));
        fold_box(box, invocation);
        store_box(box, invocation);
    }
}
