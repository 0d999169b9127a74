{#
Each line has a team. Each invocation sorts what it holds with a network, and then the team merges those lists in pairs
until one is left. A merge stops after the entries that are kept.

If those are no more than an invocation holds, it can go through any number of rounds first, and keep the best of each.
#}
#include "sort/source.wgsl"

var<workgroup> lists: array<Entry, WORKGROUP * HELD>;

// Spreads the entries that neighbouring invocations store at once over the banks.
fn slot_of(place: u32) -> u32 {
#set bits = 5 if key.words == 1 else 4
    return place ^ ((place >> {{ bits }}u) & {{ 2 ** bits - 1 }}u);
}

#macro through(network)
#for low, high in network
    {
        let pair = array(held[{{ low }}], held[{{ high }}]);
        held[{{ low }}] = earlier(pair[0], pair[1]);
        held[{{ high }}] = later(pair[0], pair[1]);
    }
#endfor
#endmacro
fn in_order(given: array<Entry, HELD>) -> array<Entry, HELD> {
    var held = given;
{{ through(networks.sorting) -}}
    return held;
}

// The earlier half of two sorted lists. Taking them in opposite directions gives it as a bitonic sequence.
fn best_of(a: array<Entry, HELD>, b: array<Entry, HELD>) -> array<Entry, HELD> {
    var held: array<Entry, HELD>;
#for i in range(key.held)
    held[{{ i }}] = earlier(a[{{ i }}], b[{{ key.held - 1 - i }}]);
#endfor
{{ through(networks.bitonic) -}}
    return held;
}

// A sorted range of places in workgroup memory.
struct List {
    start: u32,
    len: u32,
}

fn nth_of(list: List, nth: u32) -> Entry {
    return lists[slot_of(list.start + nth)];
}

// The entries from `rank` on in the merge of two lists. A search along the merge path finds where they start in each.
fn merged(a: List, b: List, rank: u32) -> array<Entry, HELD> {
    var from_a = rank - min(rank, b.len);
    var most = min(rank, a.len);
    while from_a < most {
        let middle = (from_a + most) / 2u;
        if precedes(nth_of(a, middle), nth_of(b, rank - 1u - middle)) { from_a = middle + 1u; } else { most = middle; }
    }
    // What is read past the end of a list is not used.
    let last = WORKGROUP * HELD - 1u;
    var next: array<array<Entry, HELD>, 2>;
#for i in range(key.held)
    next[0][{{ i }}] = select(PADDING, lists[slot_of(min(a.start + from_a + {{ i }}u, last))], from_a + {{ i }}u < a.len);
    next[1][{{ i }}] = select(PADDING, lists[slot_of(min(b.start + rank - from_a + {{ i }}u, last))], rank - from_a + {{ i }}u < b.len);
#endfor
    return best_of(next[0], next[1]);
}

fn share(held: array<Entry, HELD>, start: u32) {
#for i in range(key.held)
    lists[slot_of(start + {{ i }}u)] = held[{{ i }}];
#endfor
}

fn visit(number: u32, invocation: u32) {
    // Neighbouring invocations load what lies side by side, which may be different lines.
    let by_team = divide(invocation, params.team);
    let by_line = divide(invocation, params.teams);
    let interleaved = params.loads_across != 0u;
    let team = select(by_team.quotient, by_line.remainder, interleaved);
    let member = select(by_team.remainder, by_line.quotient, interleaved);
    let size = params.team.value;
    let first_line = number * params.teams.value;
    let lines = min(params.teams.value, params.lines.count - first_line);
    let takes_part = (team < lines) & (member < size);

    var held: array<Entry, HELD>;
    if takes_part {
        let line = line_of(first_line + team);
        held = in_order(load_held(line, member, size));
#if key.in_rounds
        for (var run = member + size * (HELD / RUN); run * RUN < params.entries; run += size * (HELD / RUN)) {
            held = best_of(held, in_order(load_held(line, run, size)));
        }
#endif
        share(held, (team * size + member) * HELD);
    }
    workgroupBarrier();

    let kept = params.lines.kept;
    for (var width = 1u; width < size; width *= 2u) {
        let leader = member & ~(2u * width - 1u);
        let rank = (member - leader) * HELD;
        let merges = takes_part & (leader + width < size) & (rank < kept);
        if merges {
            let a = List((team * size + leader) * HELD, min(width * HELD, kept));
            let b = List(a.start + width * HELD, min(min(width, size - leader - width) * HELD, kept));
            held = merged(a, b, rank);
        }
        workgroupBarrier();
        if merges { share(held, (team * size + member) * HELD); }
        workgroupBarrier();
    }

    for (var result = invocation; result < params.teams.value * kept; result += WORKGROUP) {
        let along = divide(result, params.results);
        let across = divide(result, params.teams);
        let nth = select(along.quotient, across.remainder, params.stores_across != 0u);
        let rank = select(along.remainder, across.quotient, params.stores_across != 0u);
        if nth < lines { store_result(line_of(first_line + nth), rank, nth_of(List(nth * size * HELD, kept), rank)); }
    }
}
