{#
Each line has a team. Each invocation sorts what it holds with a network, and then the team merges those lists in pairs
until one is left. A merge stops after the entries that are kept.

If those are no more than an invocation holds, it can go through any number of rounds first, and keep the best of each.
#}
#include "sort/source.wgsl"

var<workgroup> lists: array<{{ Entry }}, WORKGROUP * HELD>;

// Spreads the entries that neighbouring invocations store at once over the banks.
fn slot_of(place: u32) -> u32 {
#set bits = 5 if key.words == 1 else 4
    return (place ^ ((place >> {{ bits }}u) & {{ 2 ** bits - 1 }}u)) % (WORKGROUP * HELD);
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
fn in_order(given: array<{{ Entry }}, HELD>) -> array<{{ Entry }}, HELD> {
    var held = given;
{{ through(networks.sorting) -}}
    return held;
}

// The earlier half of two sorted lists. Taking them in opposite directions gives it as a bitonic sequence.
fn best_of(a: array<{{ Entry }}, HELD>, b: array<{{ Entry }}, HELD>) -> array<{{ Entry }}, HELD> {
    var held: array<{{ Entry }}, HELD>;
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

// The next entry of a list. The low half of a cursor is its place, and the high half counts up to 0 at the end of the list.
struct Head {
    entry: Entry,
    cursor: u32,
}

const ONE_ON = 0x10001u;

fn cursor_at(list: List, nth: u32) -> u32 {
    return ((nth - list.len) << 16u) + list.start + nth;
}

fn head_of(cursor: u32) -> Head {
    return Head(select(PADDING, lists[slot_of(cursor)], cursor >= 0x80000000u), cursor);
}

// The entries from `rank` on in the merge of two lists. A search along the merge path finds where they start in each.
fn merged(a: List, b: List, rank: u32) -> array<{{ Entry }}, HELD> {
    var from_a = rank - min(rank, b.len);
    var most = min(rank, a.len);
    while from_a < most {
        let middle = (from_a + most) / 2u;
        if precedes(nth_of(a, middle), nth_of(b, rank - 1u - middle)) { from_a = middle + 1u; } else { most = middle; }
    }
    var held: array<{{ Entry }}, HELD>;
    var fresh = head_of(cursor_at(a, from_a));
    var waiting = head_of(cursor_at(b, rank - from_a));
#for i in range(key.held)
    {
        let swaps = precedes(waiting.entry, fresh.entry);
        let taken = select(fresh.cursor, waiting.cursor, swaps);
        held[{{ i }}] = select(fresh.entry, waiting.entry, swaps);
        waiting = Head(select(waiting.entry, fresh.entry, swaps), select(waiting.cursor, fresh.cursor, swaps));
        fresh = head_of(taken + ONE_ON);
    }
#endfor
    return held;
}

fn share(held: array<{{ Entry }}, HELD>, start: u32) {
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
    let line = line_of(first_line + min(team, lines - 1u));
    // A short list needs only the first members.
    let members = {{ "min(size, (line.entries + HELD - 1u) / HELD)" if "listed" in names else "size" }};
    let takes_part = (team < lines) & (member < members);

    var held: array<{{ Entry }}, HELD>;
    if takes_part {
        held = in_order(load_held(line, member, members));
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
        let merges = takes_part & (leader + width < members) & (rank < kept);
        if merges {
            let a = List((team * size + leader) * HELD, min(width * HELD, kept));
            let b = List(a.start + width * HELD, min(min(width, members - leader - width) * HELD, kept));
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
