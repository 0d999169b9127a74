{#
Sums entries that have been partitioned into buckets of neighbouring cells, in fixed point in workgroup memory. A
workgroup has a piece of a bucket, which is often all of it. Each point is an element of the table.

```text
entries   | bucket 0 |          bucket 1           | 2 |
slabs     |       |       |#######|#######|       |       |
```

A bucket may have any share of the entries. So a first dispatch sums each of the `slabs` that lie within one bucket into
`partials`, and finds where the buckets start. The second takes those as terms, with the entries around the slabs.
#}
#include "lib/status.wgsl"
#include "index/update.wgsl"
#include "lib/fixed_point.wgsl"

const CELLS = {{ key.cells }}u;
const SLAB = {{ key.slab }}u;
// The partial sum of no terms. No sum has these bits.
const NO_SUM = 0xffffffffu;

// The largest exponent of the terms of each cell, or 0 if it has none, and the halves of their total.
var<workgroup> tops: array<atomic<u32>, CELLS>;
var<workgroup> lows: array<atomic<u32>, CELLS>;
var<workgroup> highs: array<atomic<u32>, CELLS>;

// The terms of the piece whose cells have the keys from `first_key` on.
struct Terms {
    first_key: u32,
    piece: u32,
    // Ranges of entries: `start..end` without `gap..gap + gap_len`, which is made of whole slabs.
    start: u32,
    end: u32,
    gap: u32,
    gap_len: u32,
}

fn bucket_of(entry: u32) -> u32 {
    return entries[entry].x >> params.bucket_shift;
}

fn partial_at(slab: u32, piece: u32, cell: u32) -> u32 {
    return (slab * params.pieces.value + piece) * params.piece_cells + cell;
}

// A cell, or a number beyond all if the term is another piece's or is not there, and the bits of the term.
fn entry_term(terms: Terms, nth: u32) -> vec2<u32> {
    let skipping = terms.start + nth;
    let at = skipping + select(0u, terms.gap_len, skipping >= terms.gap);
    let entry = entries[min(at, terms.end - 1u)];
    return vec2(select(CELLS, entry.x - terms.first_key, at < terms.end), entry.y);
}

#if not key.slabs
fn partial_term(terms: Terms, nth: u32) -> vec2<u32> {
    let cell = nth & (params.piece_cells - 1u);
    let slab = terms.gap / SLAB + (nth >> countTrailingZeros(params.piece_cells));
    let past = (terms.gap + terms.gap_len) / SLAB;
    let bits = partials[partial_at(min(slab, past - 1u), terms.piece, cell)];
    return vec2(select(CELLS, cell, (slab < past) & (bits != NO_SUM)), bits);
}

#endif
fn note_exponent(term: vec2<u32>) {
    // Looking first keeps the terms of a crowded cell from queueing up.
    if term.x < params.piece_cells && atomicLoad(&tops[term.x]) < exponent_of(term.y) {
        atomicMax(&tops[term.x], exponent_of(term.y));
    }
}

fn add_term(term: vec2<u32>) {
    if term.x < params.piece_cells {
        let fixed = fixed_term(term.y, atomicLoad(&tops[term.x]));
        let before = atomicAdd(&lows[term.x], fixed.x);
        atomicAdd(&highs[term.x], fixed.y + u32(before + fixed.x < before));
    }
}

#macro for_each(term_at, count, action)
    for (var nth = invocation; nth < {{ count }}; nth += {{ key.loaded }}u * WORKGROUP) {
#for i in range(key.loaded)
        let term{{ i }} = {{ term_at }}(terms, nth + {{ i }}u * WORKGROUP);
#endfor
#for i in range(key.loaded)
        {{ action }}(term{{ i }});
#endfor
    }
#endmacro
fn sum_terms(terms: Terms, invocation: u32) {
    for (var cell = invocation; cell < params.piece_cells; cell += WORKGROUP) {
        atomicStore(&tops[cell], 0u);
        atomicStore(&lows[cell], 0u);
        atomicStore(&highs[cell], 0u);
    }
    workgroupBarrier();
#for action in ["note_exponent", "add_term"]
{{ for_each("entry_term", "terms.end - terms.start - terms.gap_len", action) -}}
#if not key.slabs
{{ for_each("partial_term", "terms.gap_len / SLAB * params.piece_cells", action) -}}
#endif
    workgroupBarrier();
#endfor
}

fn sum_in(cell: u32) -> u32 {
    let top = atomicLoad(&tops[cell]);
    return select(NO_SUM, bits_of_fixed(U64(atomicLoad(&lows[cell]), atomicLoad(&highs[cell])), top), top != 0u);
}

#if key.slabs
fn start_of(bucket: u32) -> u32 {
    var start = 0u;
    var most = params.entries;
    while start < most {
        let middle = (start + most) / 2u;
        if bucket_of(middle) < bucket { start = middle + 1u; } else { most = middle; }
    }
    return start;
}

fn visit(number: u32, invocation: u32) {
    // The searches are spread over all workgroups.
    let searched = invocation * params.workgroups + number;
    if searched <= params.buckets { ranges[searched] = start_of(searched); }

    let split = divide(number, params.pieces);
    let start = split.quotient * SLAB;
    let bucket = bucket_of(min(start, params.entries - 1u));
    let is_within = (start + SLAB <= params.entries) & (bucket_of(min(start + SLAB, params.entries) - 1u) == bucket);
    let first_key = (bucket << params.bucket_shift) + split.remainder * params.piece_cells;
    sum_terms(Terms(first_key, split.remainder, start, start + select(0u, SLAB, is_within), 0u, 0u), invocation);
    for (var cell = invocation; cell < select(0u, params.piece_cells, is_within); cell += WORKGROUP) {
        partials[partial_at(split.quotient, split.remainder, cell)] = sum_in(cell);
    }
}
#else
#set Bits = types[operator.input].bits
#set turns = (key.cells + key.workgroup - 1) // key.workgroup
#if key.carries
#include "index/carry.wgsl"
#endif
fn visit(number: u32, invocation: u32) {
    let split = divide(number, params.pieces);
    let first_key = number * params.piece_cells;
#for i in range(turns)
    let cell{{ i }} = {{ i }}u * WORKGROUP + invocation;
    let point{{ i }} = point_of_width(first_key + min(cell{{ i }}, params.piece_cells - 1u), 1u);
#if key.update.include_self and not key.carries
    let old{{ i }} = table_read(point{{ i }}.at.table, 0u, 1u)[0];
#else
    let old{{ i }} = Input();
#endif
#endfor
    // The key of a bad index is out of order, so the ranges then mean nothing.
    let start = ranges[split.quotient];
    let end = select(ranges[split.quotient + 1u], start, check_failed());
    let gap = (start + SLAB - 1u) / SLAB * SLAB;
    sum_terms(Terms(first_key, split.remainder, start, end, gap, max(end / SLAB * SLAB, gap) - gap), invocation);
#for i in range(turns)
    let sum{{ i }} = sum_in(min(cell{{ i }}, params.piece_cells - 1u));
    if point{{ i }}.present & (cell{{ i }} < params.piece_cells) & (sum{{ i }} != NO_SUM) {
        let state = State(real_from_bits(sum{{ i }}));
#if key.carries
        carry(point{{ i }}.at.carried, state, count_from(1u));
#else
        table_write(point{{ i }}.at.table, 0u, 1u, array<{{ Bits }}, 1>(updated(old{{ i }}, state, count_from(1u))));
#endif
    }
#endfor
}
#endif
