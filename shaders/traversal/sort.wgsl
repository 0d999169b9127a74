{#
A stable radix sort of entries (key, payload) in which no workgroup waits for another. For each digit, workgroups count
their tiles, the counts are scanned, and the workgroups place their entries. `counts` has a row for each value of the
digit, with a column for each tile and a last one for the total. A few tiles need no scan, and one no counts.
#}
#set t = traversal
#set rounds = range(t.rounds)
// Also the most values that a digit has.
const WORKGROUP = 256u;
const ROUNDS = {{ t.rounds }}u;
const TEAM = 16u;
const TEAMS = WORKGROUP / TEAM;

#if t.step != "starts"
var<workgroup> cells: array<atomic<u32>, {{ "TEAMS * " if t.step == "place" }}WORKGROUP>;

// The sum of the values of the invocations before this one.
fn sum_before(value: u32, invocation: u32) -> u32 {
    var sum = value;
    for (var reach = 1u; reach < WORKGROUP; reach *= 2u) {
        atomicStore(&cells[invocation], sum);
        workgroupBarrier();
        if invocation >= reach { sum += atomicLoad(&cells[invocation - reach]); }
        workgroupBarrier();
    }
    return sum - value;
}

fn row_of(digit: u32) -> u32 {
    return digit * (params.tiles + 1u);
}

#endif
#if t.step in ["count", "place"]
// The last tile is filled up with entries that sort to the very end.
fn entry_at(at: u32) -> vec2<u32> {
    return select(vec2(0xffffffffu), entries[min(at, params.entries - 1u)], at < params.entries);
}

fn digit_of(entry: vec2<u32>) -> u32 {
    return (entry.x >> params.shift) & params.mask;
}

#elif t.step == "starts"
#include "lib/status.wgsl"

#endif
@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) invocation: u32) {
    let workgroup_at = workgroup_number(id);
#if t.step == "count"
    if workgroup_at >= params.tiles { return; }
#for i in rounds
    let entry{{ i }} = entry_at((workgroup_at * ROUNDS + {{ i }}u) * WORKGROUP + invocation);
#endfor
    atomicStore(&cells[invocation], 0u);
    workgroupBarrier();
#for i in rounds
    atomicAdd(&cells[digit_of(entry{{ i }})], 1u);
#endfor
    workgroupBarrier();
    if invocation <= params.mask { counts[row_of(invocation) + workgroup_at] = atomicLoad(&cells[invocation]); }
#elif t.step == "scan"
    if workgroup_at > params.mask { return; }
    let share = params.tiles / WORKGROUP + 1u;
    let row = row_of(workgroup_at);
    let start = invocation * share;
    var sum = 0u;
    for (var tile = start; tile < min(start + share, params.tiles); tile++) {
        sum += counts[row + tile];
    }
    sum = sum_before(sum, invocation);
    for (var tile = start; tile < min(start + share, params.tiles + 1u); tile++) {
        let count = counts[row + tile];
        counts[row + tile] = sum;
        sum += count;
    }
#elif t.step == "place"
    if workgroup_at >= params.tiles { return; }
    // A team takes consecutive entries, and has a cell for each digit. Its high half counts that digit in earlier
    // rounds, and its low half has a bit for each member that holds the digit now.
    let team = invocation / TEAM;
    let bit = 1u << (invocation % TEAM);
#for i in rounds
    let entry{{ i }} = entry_at(((workgroup_at * TEAMS + team) * ROUNDS + {{ i }}u) * TEAM + invocation % TEAM);
#endfor
    let row = row_of(min(invocation, params.mask));
#if t.after == "scan"
    let total = counts[row + params.tiles];
    let in_earlier_tiles = counts[row + workgroup_at];
#elif t.after == "count"
    var total = 0u;
    var in_earlier_tiles = 0u;
    for (var tile = 0u; tile < params.tiles; tile++) {
        total += counts[row + tile];
        if tile + 1u == workgroup_at { in_earlier_tiles = total; }
    }
#endif
#for team in range(16)
    atomicStore(&cells[{{ team }}u * WORKGROUP + invocation], 0u);
#endfor
    workgroupBarrier();
#for i in rounds
    let cell{{ i }} = team * WORKGROUP + digit_of(entry{{ i }});
    atomicAdd(&cells[cell{{ i }}], bit);
    workgroupBarrier();
    let seen{{ i }} = atomicLoad(&cells[cell{{ i }}]);
    let rank{{ i }} = (seen{{ i }} >> TEAM) + countOneBits(seen{{ i }} & (bit - 1u));
    workgroupBarrier();
    atomicAdd(&cells[cell{{ i }}], (1u << TEAM) - bit);
#endfor
    workgroupBarrier();
    // Each invocation turns the cells of one digit into the places at which the teams start.
    var in_tile = 0u;
#for team in range(16)
    let in_teams_before{{ team }} = in_tile;
    in_tile += atomicLoad(&cells[{{ team }}u * WORKGROUP + invocation]) >> TEAM;
#endfor
    // Entries are sorted in workgroup memory first, so that neighbours store side by side.
    let local_start = sum_before(in_tile, invocation);
    let start = {{ "sum_before(total, invocation) + in_earlier_tiles" if t.after else "local_start" }};
#for team in range(16)
    atomicStore(&cells[{{ team }}u * WORKGROUP + invocation], local_start + in_teams_before{{ team }});
#endfor
    workgroupBarrier();
#for i in rounds
    let local{{ i }} = atomicLoad(&cells[cell{{ i }}]) + rank{{ i }};
#endfor
#for part in ["x", "y"]
    workgroupBarrier();
#for i in rounds
    atomicStore(&cells[local{{ i }}], entry{{ i }}.{{ part }});
#endfor
    workgroupBarrier();
#for i in rounds
    let {{ part }}{{ i }} = atomicLoad(&cells[{{ i }}u * WORKGROUP + invocation]);
#endfor
#endfor
    workgroupBarrier();
    atomicStore(&cells[invocation], start - local_start);
    workgroupBarrier();
#for i in rounds
    let place{{ i }} = atomicLoad(&cells[digit_of(vec2(x{{ i }}))]) + {{ i }}u * WORKGROUP + invocation;
    if place{{ i }} < params.entries { sorted[place{{ i }}] = vec2(x{{ i }}, y{{ i }}); }
#endfor
#else
    // Group `g` is the entries from `starts[g]` to `starts[g + 1]`. There is one for each key or, where entries are
    // fewer, for each entry; then all but the last of equal keys get an empty one. After a failed check all are empty.
    let group = workgroup_at * WORKGROUP + invocation;
    if group > params.groups { return; }
    var key = group;
    var low = 0u;
    var high = params.entries;
    if params.by_entry != 0u {
        key = entries[min(group, high - 1u)].x + u32(group == high);
        high = group;
        if entries[max(group, 1u) - 1u].x < key { low = group; }
    }
    while low < high {
        let middle = (low + high) / 2u;
        if entries[middle].x < key { low = middle + 1u; } else { high = middle; }
    }
    starts[group] = select(low, 0u, check_failed());
#endif
}
