{#
Sums entries that have been partitioned into buckets of neighbouring cells, in fixed point in workgroup memory. A
workgroup has a piece of a bucket, which is often all of it. Each point is an element of the table.

```text
entries   | bucket 0 |          bucket 1           | 2 |
slabs     |       |       |#######|#######|       |       |
```

A bucket may have any share of the entries. So a first dispatch sums each of the `slabs` that lie within one bucket into
`partials`, and finds where the buckets start. The second sums the entries around the slabs, and adds those.
#}
#include "lib/atomics.wgsl"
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
    return entries[entry].x >> (params.bucket_shift & 31u);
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

// This and `add_term` return what their last atomic does.
fn note_exponent(term: vec2<u32>) -> u32 {
    // Looking first keeps the terms of a crowded cell from queueing up.
    if term.x >= params.piece_cells || atomicLoad(&tops[term.x % CELLS]) >= exponent_of(term.y) { return 0u; }
    return atomicMax(&tops[term.x % CELLS], exponent_of(term.y));
}

fn add_term(term: vec2<u32>) -> u32 {
    if term.x >= params.piece_cells { return 0u; }
    let fixed = fixed_term(term.y, atomicLoad(&tops[term.x % CELLS]));
    let before = atomicAdd(&lows[term.x % CELLS], fixed.x);
    return atomicAdd(&highs[term.x % CELLS], fixed.y + u32(before + fixed.x < before));
}

fn sum_terms(terms: Terms, invocation: u32) {
    for (var cell = invocation; cell < params.piece_cells; cell += WORKGROUP) {
        atomicStore(&tops[cell], 0u);
        atomicStore(&lows[cell], 0u);
        atomicStore(&highs[cell], 0u);
    }
    workgroupBarrier();
    var results = 0u;
#for action in ["note_exponent", "add_term"]
    for (var nth = invocation; nth < terms.end - terms.start - terms.gap_len; nth += {{ key.loaded }}u * WORKGROUP) {
#for i in range(key.loaded)
        let term{{ i }} = entry_term(terms, nth + {{ i }}u * WORKGROUP);
#endfor
#for i in range(key.loaded)
        results |= {{ action }}(term{{ i }});
#endfor
    }
    workgroupBarrier();
#endfor
    if as_if_used(results) != 0u { atomicStore(&tops[0], 0u); }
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
    let first_key = (bucket << (params.bucket_shift & 31u)) + split.remainder * params.piece_cells;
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
// The slabs that are loaded at once, and those that are added up before they join the older ones.
#set batch = 16
const RECENT_SLABS = {{ 8 * batch }}u;

fn real_of(sum: u32) -> Real {
    return real_from_bits(select(sum, 0u, sum == NO_SUM));
}

// The sum of a cell, with its partial sums from the slabs in the gap.
fn with_partials(sum: u32, terms: Terms, cell: u32) -> u32 {
    if terms.gap_len == 0u { return sum; }
    let slabs = terms.gap_len / SLAB;
    var shared_bits = sum;
    var older = Real();
    var recent = real_of(sum);
    for (var first = 0u; first < slabs; first += {{ batch }}u) {
#for i in range(batch)
        let loaded{{ i }} = partials[partial_at(terms.gap / SLAB + min(first + {{ i }}u, slabs - 1u), terms.piece, cell)];
#endfor
        var in_batch = Real();
#for i in range(batch)
        shared_bits &= loaded{{ i }};
        in_batch += real_of(select(NO_SUM, loaded{{ i }}, first + {{ i }}u < slabs));
#endfor
        recent += settled(in_batch);
        if first % RECENT_SLABS == 0u {
            older += recent;
            recent = Real();
        }
    }
    // The lowest bit of a NaN is cleared, so that it is not taken for no sum.
    return select(min(real_bits(older + recent), NO_SUM - 1u), NO_SUM, shared_bits == NO_SUM);
}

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
    let terms = Terms(first_key, split.remainder, start, end, gap, max(end / SLAB * SLAB, gap) - gap);
    sum_terms(terms, invocation);
#for i in range(turns)
    let own{{ i }} = min(cell{{ i }}, params.piece_cells - 1u);
    let sum{{ i }} = with_partials(sum_in(own{{ i }}), terms, own{{ i }});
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
