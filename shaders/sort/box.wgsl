{#
Sorts a box on one digit in workgroup memory. The step that includes this defines `kept_at`: the places of the sorted
box whose entries each invocation gets.

A team takes consecutive entries, one for each of its invocations in each round, and has a counter for each digit. The
high half of a counter counts that digit in earlier rounds. The low half has a bit for each invocation that has it now.
#}
#set teams = 16
const TEAM = WORKGROUP / {{ teams }}u;
const WORDS = {{ teams }}u * WORKGROUP;
#include "lib/atomics.wgsl"
#include "sort/source.wgsl"
#include "sort/digit.wgsl"

// The entries that an invocation has.
struct Held {
    entries: array<{{ Entry }}, HELD>,
    // After a sort, the place at which the digit with the invocation's number starts.
    digit_start: u32,
}

// The places of the entries that an invocation brings to a sort.
fn brought_at(invocation: u32, round: u32) -> u32 {
    return (invocation / TEAM * HELD + round) * TEAM + invocation % TEAM;
}

fn load_box(line: Line, first: u32, invocation: u32) -> Held {
    var held: Held;
#for i in range(key.held)
    held.entries[{{ i }}] = load_run(line, first + brought_at(invocation, {{ i }}u))[0];
#endfor
    return held;
}

// Neighbouring teams have their counters of one digit in different banks.
fn team_counter(team: u32, digit: u32) -> u32 {
    return team * WORKGROUP + (digit ^ (team % 2u * TEAM));
}

// Counts an entry. One word holds its counter, and above that how many of its team come before it with the same digit.
fn count_in_team(digit: u32, invocation: u32) -> u32 {
    let counter = team_counter(invocation / TEAM, digit % WORKGROUP);
    let bit = 1u << (invocation % TEAM);
    let marked = atomicAdd(&words[counter], bit);
    workgroupBarrier();
    let seen = atomicLoad(&words[counter]);
    workgroupBarrier();
    let sharing = seen % (1u << TEAM);
    let before = countOneBits(seen & (bit - 1u));
    // The last of those that share a digit counts them all. The others add nothing elsewhere, so as not to queue up.
    let is_last = sharing < 2u * bit;
    let increase = select(0u, ((before + 1u) << TEAM) - sharing, is_last);
    let counted = atomicAdd(&words[select(invocation, counter, is_last)], increase);
    return ((seen >> TEAM) + before) * WORDS + counter + as_if_used(marked | counted);
}

// Turns the counters of a digit into the places at which the teams start, and returns the first of those.
fn counters_to_places(digit: u32) -> u32 {
    var in_box = 0u;
#for team in range(teams)
    let before{{ team }} = in_box;
    in_box += atomicLoad(&words[team_counter({{ team }}u, digit)]) >> TEAM;
#endfor
    let start = sum_before(in_box, digit);
    workgroupBarrier();
#for team in range(teams)
    atomicStore(&words[team_counter({{ team }}u, digit)], start + before{{ team }});
#endfor
    return start;
}

fn sort_box(brought: Held, digit: Digit, invocation: u32) -> Held {
    var held = brought;
#for team in range(teams)
    atomicStore(&words[{{ team }}u * WORKGROUP + invocation], 0u);
#endfor
    workgroupBarrier();
#for i in range(key.held)
    let ranked{{ i }} = count_in_team(digit_of(held.entries[{{ i }}], digit), invocation);
#endfor
    workgroupBarrier();
    held.digit_start = counters_to_places(invocation);
    workgroupBarrier();
#for i in range(key.held)
    let place{{ i }} = (atomicLoad(&words[ranked{{ i }} % WORDS]) + ranked{{ i }} / WORDS) % WORDS;
#endfor

    // There is room for one word of each entry.
#for part in ([".x", ".y", ".z"][:key.words] if key.words > 1 else [""])
    workgroupBarrier();
#for i in range(key.held)
    atomicStore(&words[place{{ i }}], held.entries[{{ i }}]{{ part }});
#endfor
    workgroupBarrier();
#for i in range(key.held)
    held.entries[{{ i }}]{{ part }} = atomicLoad(&words[kept_at(invocation, {{ i }}u)]);
#endfor
#endfor
    workgroupBarrier();
    return held;
}
