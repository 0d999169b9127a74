{#
Folds the sources of a few short lines into cells in workgroup memory, and then rewrites those lines in order.

A cell is marked with the highest bid for it. For a sum, the mark has the count of the terms and, in its top byte, the
largest of their exponents, which a pass of its own finds first; the total is in two further words.
#}
#set kind = operator.kind.name
#set sums = kind in ["sum", "integer"]
#set table = operands | selectattr("name", "eq", "table") | first
const CELLS = {{ t.cells }}u;
const SWEPT = {{ table.lanes }}u;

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

// The cells of one lane lie side by side, which spares the sweep bank conflicts.
fn cell_of(element: u32) -> u32 {
    return element % SWEPT * (CELLS / SWEPT) + element / SWEPT;
}

#macro for_each_source()
    for (var first = start + invocation; first < end; first += BATCH * WORKGROUP) {
{{ look_up() }}
#for i in range(t.batch)
#if sums
        let state{{ i }} = lift(source_read(slot{{ i }}.source, 0u, 1u), 1u, Count(), Count());
#else
        let bid{{ i }} = {{ "slot" ~ i ~ ".number - start + 1u" if kind == "cast" else "bid_of(slot" ~ i ~ ")" }};
#endif
#endfor
#for i in range(t.batch)
        if slot{{ i }}.present & found{{ i }}.inside {
            let cell = cell_of(slot{{ i }}.table - origin + found{{ i }}.table);
            {{ caller(i) | trim }}
        }
#endfor
    }
    workgroupBarrier();
#endmacro
#if sums
fn add_term(cell: u32, term: U64) {
    let before = atomicAdd(&lows[cell], term.x);
    atomicAdd(&highs[cell], term.y + u32(before + term.x < before));
#if kind == "integer" or t.update.mean
    atomicAdd(&marks[cell], 1u);
#endif
}

#endif
fn rewritten(old: Input, cell: u32, mark: u32, start: u32, end: u32) -> Input {
#if sums
    let total = U64(atomicLoad(&lows[cell]), atomicLoad(&highs[cell]));
    let state = State({{ "total" if kind == "integer" else "real_from_bits(bits_of_fixed(total, mark >> 24u))" }});
    return updated(old, state, count_from(max(mark & 0xffffffu, 1u)));
#elif kind == "extreme"
    return updated(old, state_of(mark), count_from(1u));
#elif "source" in bound
    return source_read(find_slot(start + max(mark, 1u) - 1u, end).source, 0u, 1u)[0];
#else
    return params.scalar{{ ".x" if bits == "u32" }};
#endif
}

// The lines of the slots `start..end`, which are `len` adjacent elements of the table.
fn visit_lines(start: u32, end: u32, len: u32, invocation: u32) {
    let origin = find_slot(start, end).table;
    for (var cell = invocation; cell < CELLS; cell += WORKGROUP) {
#for plane in ["marks"] + (["lows", "highs"] if sums else [])
        atomicStore(&{{ plane }}[cell], 0u);
#endfor
    }
    workgroupBarrier();
#if kind == "sum"
#call(i) for_each_source()
atomicMax(&marks[cell], exponent_of(real_bits(state{{ i }}.sum)) << 24u);
#endcall
#endif
#call(i) for_each_source()
#if kind == "sum"
add_term(cell, fixed_term(real_bits(state{{ i }}.sum), atomicLoad(&marks[cell]) >> 24u));
#elif kind == "integer"
add_term(cell, state{{ i }}.total);
#else
atomicMax(&marks[cell], bid{{ i }});
#endif
#endcall
    // Not earlier, since FXC refuses barriers behind a branch on a buffer.
    if check_failed() { return; }

    // Lanes are whole words of the table, so that only the two ends are masked.
    let skew = {{ "origin % SWEPT" if table.masked else "0u" }};
    for (var at = invocation * SWEPT; at < len + skew; at += WORKGROUP * SWEPT) {
        let first = max(at, skew) - skew;
        let count = {{ "min(at + SWEPT - skew, len) - first" if table.masked else "SWEPT" }};
#for lane in range(table.lanes)
        let cell{{ lane }} = cell_of(first + min({{ lane }}u, count - 1u));
        let mark{{ lane }} = atomicLoad(&marks[cell{{ lane }}]);
#endfor
        if ({% for lane in range(table.lanes) %}{{ " | " if not loop.first }}mark{{ lane }}{% endfor %}) == 0u { continue; }
        let old = table_read(origin + first, 1u, count);
        table_write(origin + first, 1u, count, array<{{ bits }}, SWEPT>(
#for lane in range(table.lanes)
            select(old[{{ lane }}], rewritten(old[{{ lane }}], cell{{ lane }}, mark{{ lane }}, start, end), mark{{ lane }} != 0u),
#endfor
        ));
    }
}
