{#
A stable radix sort of entries (key, payload) in which no workgroup waits for another; each step is a file in `sort/`.

For each digit, workgroups count their tiles, the counts are scanned, and the workgroups place their entries. `histogram`
has a row for each value of the digit, with a column for each tile and a last one for the total.
Tiles that have ranges of keys to themselves need no counts, and are sorted on all digits at once.
#}
#set t = traversal
#set rounds = range(t.rounds)
// Also the most values that a digit has.
const WORKGROUP = 256u;
const ROUNDS = {{ t.rounds }}u;

#if t.step != "ranges"
var<workgroup> cells: array<atomic<u32>, {{ "ROUNDS * " if t.step == "place" }}WORKGROUP>;

// The sum of the values of the invocations before this one.
fn sum_before(value: u32, invocation: u32) -> u32 {
    var sum = value;
    for (var reach = 1u; reach < WORKGROUP; reach *= 2u) {
        atomicStore(&cells[invocation], sum);
        workgroupBarrier();
        if invocation >= reach { sum += atomicLoad(&cells[invocation - reach]); }
        workgroupBarrier();
    }
    return subtract(sum, value);
}

fn row_of(digit: u32) -> u32 {
    return digit * (params.tiles + 1u);
}

fn tile_len(tile: u32) -> u32 {
    return min(params.tile_entries, params.entries - tile * params.tile_entries);
}

// Keys count from the first of the tile. A short tile is filled up with entries that sort to its very end.
fn entry_at(tile: u32, at: u32) -> vec2<u32> {
    let entry = entries[tile * params.tile_entries + min(at, tile_len(tile) - 1u)];
    return select(vec2(0xffffffffu), entry - vec2(tile * params.tile_keys, 0u), at < tile_len(tile));
}

fn digit_of(entry: vec2<u32>, shift: u32) -> u32 {
    return (entry.x >> shift) & params.mask;
}

#endif
#include "sort/" ~ t.step ~ ".wgsl"

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) invocation: u32) {
    if workgroup_number(id) < params.workgroups { visit(workgroup_number(id), invocation); }
}
