{#
Folds the sources of a few short lines into cells in workgroup memory, and then rewrites those lines in order.

A workgroup has one slot, whose items are its lines, and one piece of their span. It reads its sources in bundles that
follow the list, or else lie across the lines, and rewrites its part of the table in rows.

A cell is marked with the highest bid for it. For a sum, the mark counts the terms if that is needed, and its top byte
is the largest of their exponents, which a pass of its own finds first; the total is in two further words.
#}
#set kind = operator.kind.name
#set sums = kind in ["sum", "integer"]
#set scales = kind == "sum"
#set table = operands | selectattr("name", "eq", "table") | first
#set bundle = range(t.bundle)
#set across = t.lines.across
const CELLS = {{ t.lines.cells }}u;
const BUNDLE = {{ t.bundle }}u;
const SWEPT = {{ table.items }}u;
const NO_CELL = CELLS;

var<workgroup> marks: array<atomic<u32>, CELLS>;
#if sums
var<workgroup> lows: array<atomic<u32>, CELLS>;
var<workgroup> highs: array<atomic<u32>, CELLS>;
#endif

#if kind != "cast"
#include "index/update.wgsl"
#endif
#if kind == "sum"
#include "index/fixed_point.wgsl"
#elif kind == "extreme"
#include "index/bid.wgsl"
#endif

struct Piece {
    lines: Slot,
    first: u32,
    len: u32,
}

// The cells of one item lie side by side, which spares the sweep bank conflicts.
fn cell_of(element: u32) -> u32 {
    return element % SWEPT * (CELLS / SWEPT) + element / SWEPT;
}

struct Bundle {
    cells: array<u32, BUNDLE>,
    // Where the last source wins, its place in the list and below that its line.
    values: array<{{ "u32" if kind == "cast" else bits }}, BUNDLE>,
}

// Bundles past the last have no cells.
fn load_bundle(piece: Piece, number: u32) -> Bundle {
    let lens = vec2(params.list_len, piece.lines.items).{{ "yx" if across else "xy" }};
    let split = divide(number, params.row_bundles);
    let wanted = vec2(split.remainder * BUNDLE, split.quotient);
    let first = min(wanted, lens - 1u);
    let count = min(BUNDLE, lens.x - first.x);
    let at = first.{{ "yx" if across else "xy" }};
#for name in ["index"] + ([] if kind == "cast" else ["source"])
    let {{ name }}_at = piece.lines.{{ name }} + at.x * params.{{ name }}_list + at.y * params.{{ name }}_axis0;
    let {{ name }}_run = {{ name }}_read({{ name }}_at, params.{{ name }}_{{ "axis0" if across else "list" }}, count);
#endfor
    var bundle: Bundle;
#for i in bundle
    let found{{ i }} = find({{ to_i64(t.index, "index_run[" ~ i ~ "]") }});
    let along{{ i }} = found{{ i }}.along - piece.first;
    let at{{ i }} = at + vec2({{ "0u, " ~ i if across else i ~ "u, 0" }}u);
    let named{{ i }} = all(wanted == first) & ({{ i }}u < count) & found{{ i }}.inside & (along{{ i }} < piece.len);
    bundle.cells[{{ i }}] = select(NO_CELL, cell_of(at{{ i }}.y * params.line_cells + along{{ i }} * params.span_cells), named{{ i }});
    bundle.values[{{ i }}] = {{ "(at" ~ i ~ ".x + 1u) * CELLS + at" ~ i ~ ".y" if kind == "cast" else "source_run[" ~ i ~ "]" }};
#endfor
    return bundle;
}

#if kind != "cast"
fn state_in(bundle: Bundle, item: u32) -> State {
    return lift({{ Run }}(bundle.values[item]), 1u, Count(), Count());
}

#endif
{# Atomics on one cell queue up, so neighbours that share theirs, as in a sorted list, `merge` first. #}
#macro give_bundle(merge, give)
#for i in bundle
    var given{{ i }} = {{ caller(i) | trim }};
#if i > 0 and not across
    if bundle.cells[{{ i }}] == bundle.cells[{{ i - 1 }}] { given{{ i }} = {{ merge }}(given{{ i }}, given{{ i - 1 }}); }
#endif
#endfor
#for i in bundle
    if (bundle.cells[{{ i }}] != NO_CELL){{ " & (bundle.cells[" ~ i ~ "] != bundle.cells[" ~ (i + 1) ~ "])" if not (across or loop.last) }} { {{ give }}(bundle.cells[{{ i }}], given{{ i }}); }
#endfor
#endmacro
#if scales or not sums
fn mark(cell: u32, bid: u32) {
    atomicMax(&marks[cell], bid);
}

fn mark_bundle(bundle: Bundle) {
#call(i) give_bundle("max", "mark")
#if scales
exponent_of(real_bits(value_of(bundle.values[{{ i }}]))) << 24u
#elif kind == "extreme"
bid_of(state_in(bundle, {{ i }}u))
#else
bundle.values[{{ i }}]
#endif
#endcall
}

#endif
#if sums
// A total and the number of its terms.
fn merged(a: vec3<u32>, b: vec3<u32>) -> vec3<u32> {
    return vec3(u64_add(a.xy, b.xy), a.z + b.z);
}

fn add(cell: u32, terms: vec3<u32>) {
    let before = atomicAdd(&lows[cell], terms.x);
    atomicAdd(&highs[cell], terms.y + u32(before + terms.x < before));
#if t.update.mean or not scales
    atomicAdd(&marks[cell], terms.z);
#endif
}

fn add_bundle(bundle: Bundle) {
#call(i) give_bundle("merged", "add")
#if kind == "integer"
vec3(state_in(bundle, {{ i }}u).total, 1u)
#else
vec3(fixed_term(real_bits(value_of(bundle.values[{{ i }}])), atomicLoad(&marks[bundle.cells[{{ i }}] % CELLS]) >> 24u), 1u)
#endif
#endcall
}

#endif
fn rewritten(piece: Piece, old: Input, cell: u32, mark: u32) -> Input {
#if sums
    let total = U64(atomicLoad(&lows[cell]), atomicLoad(&highs[cell]));
    let state = State({{ "total" if kind == "integer" else "total_of_fixed(total, mark >> 24u)" }});
    return updated(old, state, count_from(max(mark & 0xffffffu, 1u)));
#elif kind == "extreme"
    return updated(old, state_of(mark), count_from(1u));
#elif "source" in bound
    let winner = (max(mark / CELLS, 1u) - 1u) * params.source_list + mark % CELLS * params.source_axis0;
    return source_read(piece.lines.source + winner, 0u, 1u)[0];
#else
    return params.constants.scalar{{ ".x" if bits == "u32" }};
#endif
}

// Items are whole words of the table, so that only the two ends of a row are masked.
fn rewrite(piece: Piece, invocation: u32) {
#if t.lines.rows == "joined"
    let lens = vec2(piece.len * piece.lines.items, 1u);
#else
    let lens = vec2(piece.len, piece.lines.items).{{ "yx" if t.lines.rows == "across" else "xy" }};
#endif
    let steps = vec2(params.table_span0, params.table_axis0).{{ "yx" if t.lines.rows == "across" else "xy" }};
    let failed = check_failed();
    for (var unit = invocation; unit < lens.y * params.row_units.value; unit += WORKGROUP) {
        let split = divide(unit, params.row_units);
        let row = piece.lines.table + piece.first * params.table_span0 + split.quotient * steps.y;
        let skew = {{ "row % SWEPT" if table.masked else "0u" }};
        let first = max(split.remainder * SWEPT, skew) - skew;
        if first >= lens.x { continue; }
        let count = {{ "min((split.remainder + 1u) * SWEPT - skew, lens.x) - first" if table.masked else "SWEPT" }};
#for item in range(table.items)
        let cell{{ item }} = cell_of(split.quotient * params.row_cells + first + min({{ item }}u, count - 1u));
        let mark{{ item }} = select(atomicLoad(&marks[cell{{ item }}]), 0u, failed);
#endfor
#if t.clears
        let old = array<{{ bits }}, SWEPT>();
#else
        if ({% for item in range(table.items) %}{{ " | " if not loop.first }}mark{{ item }}{% endfor %}) == 0u { continue; }
        let old = table_read(row + first * steps.x, steps.x, count);
#endif
        table_write(row + first * steps.x, steps.x, count, array<{{ bits }}, SWEPT>(
#for item in range(table.items)
            select(old[{{ item }}], rewritten(piece, old[{{ item }}], cell{{ item }}, mark{{ item }}), mark{{ item }} != 0u),
#endfor
        ));
    }
}

fn visit(slot: u32, piece_number: u32, invocation: u32) {
    let first = piece_number * params.piece_len;
    let piece = Piece(find_slot(slot, params.slots), first, min(params.piece_len, params.span0_len.x - first));
    let bundles = {{ "params.list_len" if across else "piece.lines.items" }} * params.row_bundles.value;
    // The first bundle arrives while the cells are cleared, and serves both passes.
    let held = load_bundle(piece, invocation);
    for (var cell = invocation; cell < CELLS; cell += WORKGROUP) {
#for plane in ["marks"] + (["lows", "highs"] if sums else [])
        atomicStore(&{{ plane }}[cell], 0u);
#endfor
    }
    workgroupBarrier();
#for pass in (["mark"] if scales or not sums else []) + (["add"] if sums else [])
    {{ pass }}_bundle(held);
    for (var number = invocation + WORKGROUP; number < bundles; number += WORKGROUP) {
        {{ pass }}_bundle(load_bundle(piece, number));
    }
    workgroupBarrier();
#endfor
    rewrite(piece, invocation);
}
