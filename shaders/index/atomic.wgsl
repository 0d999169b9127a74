{#
Folds a word for each index into its cell in scratch.

Atomics on one address queue up, so they are privatised: a workgroup has a small hash table of cells, and sends one word
to scratch for each cell that gets an entry there.
#}
#include "index/look_up.wgsl"

var<workgroup> private_owners: array<atomic<u32>, WORKGROUP>;
var<workgroup> private_words: array<atomic<u32>, WORKGROUP>;

// A word on its way to a cell. The word 0 changes nothing.
struct Contribution {
    cell: u32,
    hash: u32,
    word: u32,
}

#if operator.kind.name == "move"
// The last in the list wins.
fn word_at(point: Point) -> u32 {
    return point.at.order + 1u;
}
#else
#include "index/cell.wgsl"

fn word_at(point: Point) -> u32 {
    return word_of(lift(source_read(point.at.source, 0u, 1u), 1u, Count(), Count()));
}
#endif

#if operator.kind.name == "integer"
fn fold_privately(hash: u32, word: u32) { atomicAdd(&private_words[hash], word); }
fn fold_into_cell(cell: u32, word: u32) { atomicAdd(&cells[cell], word); }
#else
fn fold_privately(hash: u32, word: u32) { atomicMax(&private_words[hash], word); }
fn fold_into_cell(cell: u32, word: u32) { atomicMax(&cells[cell], word); }
#endif

#if key.bounded
// No more than the cell holds. The bounds are few enough to stay in the nearest cache, which atomics pass by.
fn bound_of(cell: u32) -> u32 {
    let group = cell >> params.bounds_shift;
    return select(0u, bounds[min(group, params.bounds_len - 1u)], group < params.bounds_len);
}

// By now most words lose, and a load is cheaper than an atomic.
fn word_to_beat(it: Contribution) -> u32 {
    var word = 0u;
    if it.word != 0u { word = atomicLoad(&cells[it.cell]); }
    return word;
}
#else
fn bound_of(cell: u32) -> u32 { return 0u; }
fn word_to_beat(it: Contribution) -> u32 { return 0u; }
#endif

fn contribution(lookup: Lookup, first: u32) -> Contribution {
    let cell = lookup.point.at.cells + lookup.found.at.cells;
    // Workgroups hash differently, so that two busy cells do not collide in all of them.
    let multiplier = (first / WORKGROUP * 2u + 1u) * 0x9e3779b9u;
    let word = select(0u, word_at(lookup.point), lookup.point.present & lookup.found.inside);
    return Contribution(cell, (cell * multiplier) >> 24u, select(0u, word, word > bound_of(cell)));
}

// Returns whether the cell has an entry. One that nobody took has any owner, but the same for all who look.
fn privatise(it: Contribution) -> bool {
    let owns = it.word != 0u && atomicLoad(&private_owners[it.hash]) == it.cell;
    if owns { fold_privately(it.hash, it.word); }
    return owns;
}

fn visit(first: u32) {
    let lookups = look_up(first);
#for i in range(key.turns)
    var it{{ i }} = contribution(lookups[{{ i }}], first);
#endfor
    atomicStore(&private_words[first % WORKGROUP], 0u);
    atomicStore(&private_owners[it0.hash], it0.cell);
    workgroupBarrier();
#for i in range(key.turns)
    let privatised{{ i }} = privatise(it{{ i }});
#endfor
    workgroupBarrier();
    // The first to come for a private word takes all of it.
#for i in range(key.turns)
    if privatised{{ i }} { it{{ i }}.word = atomicExchange(&private_words[it{{ i }}.hash], 0u); }
#endfor
#for i in range(key.turns)
    let to_beat{{ i }} = word_to_beat(it{{ i }});
#endfor
#for i in range(key.turns)
    if it{{ i }}.word > to_beat{{ i }} { fold_into_cell(it{{ i }}.cell, it{{ i }}.word); }
#endfor
    check(first, lookups);
}
